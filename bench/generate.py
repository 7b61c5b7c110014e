"""Stream a seeded pair of snapshots of any size, with known changes.

The pair lands in DIR as old.EXT and new.EXT, beside job.json, which holds the key and the true
counts. They come from how the pair was made, not from a diff.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import duckdb
import pyarrow as pa

LOTS = 1_000_000


@dataclass(frozen=True)
class Pair:
    table: str = "mixed"
    rows: int = 1_000_000
    columns: int = 8
    key: str = "int"
    inserts: float = 0.005
    updates: float = 0.01
    deletes: float = 0.005
    order: str = "same"
    format: str = "parquet"
    row_group_rows: int = 122_880
    codec: str = "snappy"
    seed: int = 1


CHOICES = {
    "table": ["mixed", "narrow", "contacts", "lineitem"],
    "key": ["int", "uuid", "composite"],
    "order": ["same", "shuffled"],
    "format": ["parquet", "csv", "jsonl", "arrow"],
}

LINEITEM = Pair(table="lineitem", rows=6_000_000)
STANDARD = {
    "lineitem": LINEITEM,
    "lineitem-shuffled": replace(LINEITEM, order="shuffled"),
    "lineitem-churn": replace(LINEITEM, order="shuffled", updates=0.5),
    "lineitem-csv": replace(LINEITEM, format="csv"),
    "lineitem-csv-shuffled": replace(LINEITEM, format="csv", order="shuffled"),
    "lineitem-jsonl": replace(LINEITEM, rows=3_000_000, format="jsonl", order="shuffled"),
    "narrow": Pair(table="narrow", rows=20_000_000, order="shuffled"),
    "uuid": Pair(table="contacts", rows=4_000_000, key="uuid", order="shuffled"),
    "wide": Pair(rows=500_000, columns=200),
}

KEYS = {
    "int": {"id": "i"},
    "uuid": {"id": "md5(i::TEXT)::UUID::TEXT"},
    "composite": {"region": "'r' || i % 50", "id": "i // 50"},
}

# Columns as (value of row i, edit). `{h}` is a hash of the row and column, `{c}` the column.
MIXED = [
    ("({h} % 100000)::INT", "{c} + 1"),
    ("({h} % 100000) / 3.0", "{c} + 1"),
    ("'v' || {h} % 200", "{c} || 'z'"),
    ("DATE '2020-01-01' + ({h} % 2000)::INT", "{c} + 1"),
]
FIXED = {
    "narrow": {
        "n": ("({h} % 1000000)::INT", "n + 1"),
        "x": ("({h} % 1000000) / 7.0", "x + 1"),
        "seen": (
            "TIMESTAMP '2020-01-01' + to_seconds(({h} % 100000000)::BIGINT)",
            "seen + INTERVAL 1 SECOND",
        ),
    },
    "contacts": {
        "email": ("'u' || {h} % 100000000 || '@example.org'", "'x' || email"),
        "city": ("'city ' || {h} % 500", "NULL"),
        "balance": ("({h} % 10000000 / 100)::DECIMAL(12,2)", "(balance + 1)::DECIMAL(12,2)"),
        "note": (
            "CASE WHEN {h} % 3 > 0 THEN repeat(md5((-i)::TEXT), (1 + {h} // 3 % 3)::INT) END",
            "coalesce(note, '') || '.'",
        ),
    },
}
LINEITEM_EDITS = {
    "l_comment": "l_comment || '!'",
    "l_extendedprice": "(l_extendedprice + 0.01)::DECIMAL(15,2)",
    "l_shipdate": "l_shipdate + 1",
    "l_shipmode": "NULL",
}


@dataclass(frozen=True)
class Table:
    in_order: str
    shuffled: str
    key: list[str]
    edits: dict[str, str]


def permutation(rows: int, seed: int) -> str:
    """The numbers below `rows` in a random order, without a sort: each step is a bijection."""
    bits = max(rows.bit_length(), 2)
    query = f"FROM range({1 << bits}) t(i)"
    for factor in (0x1E3779B1, 0x05EBCA6B, 0x12B2AE35):
        mixed = f"((i + {seed % 1000}) * {factor}) & {(1 << bits) - 1}"
        query = f"SELECT xor(m, m >> {bits // 2}) AS i FROM (SELECT {mixed} AS m FROM ({query}))"
    return f"FROM ({query}) WHERE i < {rows}"


def synthetic(pair: Pair) -> Table:
    mixed = {f"c{n}": MIXED[n % len(MIXED)] for n in range(pair.columns)}
    columns = FIXED.get(pair.table, mixed)
    select = [f"{value} AS {name}" for name, value in KEYS[pair.key].items()]
    for n, (name, (value, _)) in enumerate(columns.items()):
        select.append(f"{value.format(h=f'hash(i, {n}, {pair.seed})')} AS {name}")
    return Table(
        in_order=f"SELECT {', '.join(select)} FROM range({pair.rows}) t(i)",
        shuffled=f"SELECT {', '.join(select)} FROM ({permutation(pair.rows, pair.seed)})",
        key=list(KEYS[pair.key]),
        edits={name: edit.format(c=name) for name, (_, edit) in columns.items()},
    )


def lineitem(pair: Pair, scratch: str) -> Table:
    tpchgen = Path(sys.executable).with_name("tpchgen-cli")
    options = ["-s", str(pair.rows / 6e6), "--tables=lineitem", f"--output-dir={scratch}"]
    subprocess.run([tpchgen, "parquet", *options], check=True, capture_output=True)
    rows, key = f"FROM {quoted(Path(scratch, 'lineitem.parquet'))}", ["l_orderkey", "l_linenumber"]
    return Table(rows, f"{rows} ORDER BY hash({', '.join(key)})", key, LINEITEM_EDITS)


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def save(db: duckdb.DuckDBPyConnection, query: str, path: Path, pair: Pair) -> None:
    if pair.format == "arrow":
        batches = db.sql(query).to_arrow_reader(pair.row_group_rows)
        with pa.ipc.new_file(path, batches.schema) as file:
            for batch in batches:
                file.write_batch(batch)
        return
    parquet = f"(ROW_GROUP_SIZE {pair.row_group_rows}, COMPRESSION {pair.codec})"
    options = {"parquet": parquet, "jsonl": "(FORMAT json)"}.get(pair.format, "")
    db.sql(f"COPY ({query}) TO {quoted(path)} {options}")


def make(pair: Pair, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        db = duckdb.connect(config={"temp_directory": scratch})
        db.sql("SET enable_progress_bar = false")
        table = lineitem(pair, scratch) if pair.table == "lineitem" else synthetic(pair)
        # A row's lot decides its fate, and which one of its columns an update edits.
        draw = f"md5_number_lower(concat_ws('|', {', '.join(table.key)}, {pair.seed}))"
        ends = [pair.inserts, pair.inserts + pair.deletes, pair.inserts + pair.deletes + pair.updates]
        inserted, deleted, updated = (
            f"(draw % {LOTS} BETWEEN {round(start * LOTS)} AND {round(end * LOTS) - 1})"
            for start, end in zip([0.0, *ends], ends)
        )
        edits = ", ".join(
            f"CASE WHEN {updated} AND draw // {LOTS} % {len(table.edits)} = {n}"
            f" THEN {edit} ELSE {column} END AS {column}"
            for n, (column, edit) in enumerate(table.edits.items())
        )
        old, new = (
            f"(SELECT *, {draw} AS draw FROM ({rows}))"
            for rows in (table.in_order, table.in_order if pair.order == "same" else table.shuffled)
        )
        queries = {
            "old": f"SELECT * EXCLUDE draw FROM {old} WHERE NOT {inserted}",
            "new": f"SELECT * EXCLUDE draw REPLACE ({edits}) FROM {new} WHERE NOT {deleted}",
        }
        for side, query in queries.items():
            save(db, query, out / f"{side}.{pair.format}", pair)
        fates = f"count(*), countif({inserted}), countif({updated}), countif({deleted})"
        counts = db.sql(f"SELECT {fates} FROM {old}").fetchall()[0]
    job = dict(zip(("rows", "inserts", "updates", "deletes"), counts))
    job |= {"key": table.key, "ext": pair.format, "made_from": asdict(pair)}
    (out / "job.json").write_text(json.dumps(job))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    for field in fields(Pair):
        parser.add_argument(
            f"--{field.name.replace('_', '-')}",
            type=type(field.default),
            default=field.default,
            choices=CHOICES.get(field.name),
            help="default: %(default)s",
        )
    options = vars(parser.parse_args())
    out, pair = options.pop("dir"), Pair(**options)
    if pair.columns < 1 or pair.inserts + pair.updates + pair.deletes > 1:
        parser.error("a pair needs a column to change, and rates that add up to at most 1")
    make(pair, out)
    print((out / "job.json").read_text())


if __name__ == "__main__":
    main()
