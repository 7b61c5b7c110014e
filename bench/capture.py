"""Time each way to keep a PostgreSQL table current, after a small share of its rows has changed.

TABDELTA_TEST_PG is the URL of a throwaway database, which bench/run starts. The source holds lineitem.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import servers
from generate import LINEITEM, make
from race import KINDS, TABDELTA, Run, measure, typical

METHODS = {
    "full": [],
    "reload": ["--mode", "reload"],
    "timestamp": ["--capture", "timestamp", "--cursor", "changed_at"],
    "timestamp, no key pass": ["--capture", "timestamp", "--cursor", "changed_at", "--no-key-pass"],
    "log-table": ["--capture", "log-table", "--log-table", "source_log"],
    "trigger": ["--capture", "trigger"],
    "log": ["--capture", "log"],
}
SERVER = servers.postgres()
URL = SERVER.url
TABLES = ["--from", f"{URL}#source", "--to", f"{URL}#target"]
KEY = "l_orderkey, l_linenumber"
COLUMNS = """l_orderkey bigint, l_partkey bigint, l_suppkey bigint, l_linenumber int,
    l_quantity numeric(15,2), l_extendedprice numeric(15,2), l_discount numeric(15,2), l_tax numeric(15,2),
    l_returnflag text, l_linestatus text, l_shipdate date, l_commitdate date, l_receiptdate date,
    l_shipinstruct text, l_shipmode text, l_comment text"""


def run_sql(*statements: str) -> None:
    SERVER.run("".join(f"{statement};\n" for statement in statements))


def change(rows: int, seed: int, deletes: bool) -> list[int]:
    """Updates half of this many scattered rows, and moves a quarter to other keys. Returns the counts."""
    moved = rows // 4 * deletes
    updated = rows - 2 * moved
    picked = (
        f"SELECT {KEY}, row_number() OVER () AS n FROM source TABLESAMPLE BERNOULLI (1) REPEATABLE ({seed})"
    )
    picked = f"SELECT {KEY}, row_number() OVER (ORDER BY md5(n::text)) AS n FROM ({picked}) s ORDER BY n LIMIT {updated + moved}"
    new_key = f"l_orderkey + CASE WHEN n <= {moved} THEN {seed}000000000 ELSE 0 END"
    run_sql(
        f"CREATE TEMPORARY TABLE picked AS {picked}",
        f"""UPDATE source s SET l_orderkey = s.{new_key}, l_quantity = l_quantity + 1, changed_at = now()
            FROM picked p WHERE (s.l_orderkey, s.l_linenumber) = (p.l_orderkey, p.l_linenumber)""",
        f"INSERT INTO source_log ({KEY}) SELECT {KEY} FROM picked UNION SELECT {new_key}, l_linenumber FROM picked",
        "CHECKPOINT",
    )
    return [moved, updated, moved]


def race(flags: list[str], rows: int, seeds: range) -> Run:
    if "--capture" in flags:
        measure([TABDELTA, "capture", "install", *TABLES, *flags], 0)
        measure([TABDELTA, "sync", *TABLES, *flags], 0)
    runs = []
    for seed in seeds:
        expected = change(rows, seed, deletes="--no-key-pass" not in flags)
        run, printed = measure([TABDELTA, "sync", *TABLES, *flags, "--json"], 0)
        summary = json.loads(printed)
        is_right = "reload" in flags or [summary[kind] for kind in KINDS] == expected
        if not is_right or summary["incremental"] != ("--capture" in flags):
            raise SystemExit(f"tabdelta is wrong: {summary}")
        runs.append(run)
    if "--capture" in flags:
        measure([TABDELTA, "capture", "remove", *TABLES, *flags], 0)
    return typical(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    pair = args.dir / f"postgres-{args.rows}"
    if not (pair / "job.json").exists():
        make(replace(LINEITEM, rows=args.rows, format="csv"), pair)
    for table in ("source", "target"):
        SERVER.drop(table)
        SERVER.fill(table, COLUMNS, pair / "old.csv")
        run_sql(f"ALTER TABLE {table} ADD PRIMARY KEY ({KEY})", f"VACUUM ANALYZE {table}", "CHECKPOINT")
        run_sql(f"ALTER TABLE {table} ADD changed_at timestamptz DEFAULT '2020-01-01'")
    run_sql(
        "CREATE INDEX ON source (changed_at)",
        "CREATE TABLE source_log (seq bigserial PRIMARY KEY, l_orderkey bigint, l_linenumber int)",
        "UPDATE source SET changed_at = now() WHERE l_orderkey = 1",
    )
    measure([TABDELTA, "sync", *TABLES], 0)
    results = {}
    for at, (name, flags) in enumerate(METHODS.items()):
        run_sql("VACUUM ANALYZE")
        first = 1 + at * args.runs
        run = results[name] = race(flags, args.rows // 1000, range(first, first + args.runs))
        speedup = results["full"].seconds / run.seconds
        print(
            f"{name:23} {run.seconds:6.2f} s {run.megabytes:5.0f} MB {speedup:6.1f}x as fast as full",
            flush=True,
        )
    measure([TABDELTA, "diff", f"{URL}#target", f"{URL}#source"], 0)


if __name__ == "__main__":
    main()
