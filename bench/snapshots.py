"""Snapshots of a TPC-H table that differ in known ways, in the formats that people keep them in."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq

from generate import quoted

# Each table's key, a column of text, a column of money, and the scale that gives three million rows.
TABLES = {
    "orders": ("o_orderkey", "o_comment", "o_totalprice", 2),
    "customer": ("c_custkey", "c_address", "c_acctbal", 20),
    "part": ("p_partkey", "p_name", "p_retailprice", 15),
}
WRITERS = ("pyarrow", "polars", "duckdb")
GROUP_ROWS = 1 << 17


@dataclass(frozen=True)
class Change:
    """Conditions on `lot`, which is random, and on `place`. Both run from 0 to 1."""

    name: str
    inserted: str = "false"
    updated: str = "false"
    deleted: str = "false"
    kept: str = "true"


EVERYWHERE = ("lot < 0.005", "lot > 0.99", "lot BETWEEN 0.5 AND 0.505")
SCATTERED = Change("scattered", *EVERYWHERE)
NOTHING = Change("nothing")
LATEST = Change("latest", "place > 0.99", "place BETWEEN 0.97 AND 0.99 AND lot < 0.1")
TEXT_ONLY = Change("text", updated="lot > 0.99")
SHEET = Change("sheet", *EVERYWHERE, kept="place < 1 / 30")
TINY = Change("tiny", *EVERYWHERE, kept="place < 1 / 3000")


class Snapshots:
    def __init__(self, folder: Path, table: str, writer: str) -> None:
        self.key, self.text, self.money, scale = TABLES[table]
        self.folder, self.writer, self.db = folder / f"{table}-{writer}", writer, duckdb.connect()
        self.folder.mkdir(parents=True, exist_ok=True)
        whole = folder / f"{table}.parquet"
        if not whole.exists():
            options = ["-s", str(scale), f"--tables={table}", f"--output-dir={folder}"]
            tpchgen = Path(sys.executable).with_name("tpchgen-cli")
            subprocess.run([tpchgen, "parquet", *options], check=True, capture_output=True)
        self.db.sql("SET enable_progress_bar = false")
        self.columns = self.db.sql(f"FROM {quoted(whole)}").columns
        last = self.db.sql(f"SELECT max({self.key}) FROM {quoted(whole)}").fetchall()[0][0]
        self.db.sql(f"""CREATE VIEW drawn AS
            SELECT *, hash({self.key}) / 2 ** 64 AS lot, {self.key} / {last + 1} AS place FROM {quoted(whole)}""")

    def counts(self, change: Change) -> list[int]:
        fates = ", ".join(f"countif({fate})" for fate in (change.inserted, change.updated, change.deleted))
        return list(self.db.sql(f"SELECT {fates} FROM drawn WHERE {change.kept}").fetchall()[0])

    def pair(self, change: Change, form: str = "parquet", shape: str = "") -> list[Path]:
        """OLD and NEW, which are made if they are missing."""
        return [self.side(change, side, form, shape) for side in ("old", "new")]

    def side(self, change: Change, side: str, form: str = "parquet", shape: str = "") -> Path:
        path = self.folder / f"{change.name}{shape}-{side}.{form}"
        if path.exists():
            return path
        edited = f"CASE WHEN {change.updated} THEN {self.text} || '!' ELSE {self.text} END AS {self.text}"
        columns = {"old": "*", "new": f"* REPLACE ({edited})"}[side]
        absent = {"old": change.inserted, "new": change.deleted}[side]
        others = ", ".join(name for name in self.columns if name != self.key)
        shaped = {
            "": "* EXCLUDE (lot, place)",
            "-nested": f"{self.key}, split({self.text}, ' ') AS words, struct_pack({others}) AS others",
            "-drifted": f"* EXCLUDE (lot, place) REPLACE (({self.money} + 0.01)::DECIMAL(15, 2) AS {self.money})",
        }[shape]
        rows = f"(SELECT {columns} FROM drawn WHERE {change.kept} AND NOT ({absent}))"
        query = f"SELECT {shaped} FROM {rows}"
        if form == "parts":
            path.mkdir()
            self.db.sql(f"CREATE OR REPLACE TABLE whole AS FROM {rows}")
            for part in range(200):
                own = f"SELECT {shaped} FROM whole WHERE floor(place * 200) = {part}"
                self.save(own, path / f"{part:03}.parquet")
        elif form == "parquet":
            self.save(query, path)
        elif form == "xlsx":
            self.db.sql(query).pl().write_excel(path)
        else:
            self.db.sql(f"COPY ({query}) TO {quoted(path)}")
        return path

    def save(self, query: str, path: Path) -> None:
        if self.writer == "duckdb":
            self.db.sql(f"COPY ({query}) TO {quoted(path)}")
            return
        rows = self.db.sql(query).to_arrow_table().combine_chunks()
        if self.writer == "polars":
            pl.DataFrame(rows).write_parquet(path)
        else:
            pq.write_table(rows, path, row_group_size=GROUP_ROWS)
