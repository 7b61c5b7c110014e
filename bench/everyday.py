"""Time everyday jobs through the command and through Python, beside DuckDB or Polars.

A WORD picks the jobs that have it in their names. The inputs are made in DIR if they are missing.
A wrong count stops the run.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import duckdb
import polars as pl

import peers
import snapshots
import tabdelta
from generate import quoted
from race import KINDS, TABDELTA, Command, in_turns
from snapshots import LATEST, NOTHING, SCATTERED, SHEET, TEXT_ONLY, TINY, Change, Snapshots


@dataclass
class Job:
    """`options` are the command's flags, spelled as Python's."""

    verb: str
    inputs: list[Path]
    options: Mapping[str, str | bool]
    counts: list[int]
    peer: Callable[[], object]

    def by_command(self) -> None:
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in self.options.items()
        ]
        command: Command = [TABDELTA, self.verb, *self.inputs, *flags, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.check([json.loads(done.stdout)[kind] for kind in KINDS] if done.stdout else done.stderr)

    def by_python(self) -> None:
        old, new = self.inputs
        summary = tabdelta.diff(old, new, rows=0, **self.options).summary
        self.check([summary[kind] for kind in KINDS])

    def check(self, found: object) -> None:
        if found != self.counts:
            sys.exit(f"tabdelta is wrong on {self.inputs}: {found}, and not {self.counts}")


class Jobs:
    def __init__(self, data: Snapshots) -> None:
        self.data, self.out = data, data.folder / "out"

    def clear_output(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()

    def scan(self, path: Path) -> str:
        if path.is_dir():
            return quoted(path / "*.parquet")
        return f"read_csv({quoted(path)}, all_varchar = true)" if ".csv" in path.name else quoted(path)

    def hash_join(self, old: str, new: str) -> Callable[[], None]:
        return lambda: peers.duckdb_hash(
            self.out, {"key": [self.data.key], "ext": "", "old": old, "new": new}, self.out
        )

    def query(self, sql: str) -> Callable[[], object]:
        return lambda: duckdb.connect().sql(f"COPY ({sql}) TO {quoted(self.out / 'peer.parquet')}")

    def diff(
        self,
        change: Change,
        inputs: list[Path],
        peer: Callable[[], object] | None = None,
        **options: str | bool,
    ) -> Job:
        all_options = {"key": self.data.key, "output": str(self.out / "changes")} | options
        given = {name: value for name, value in all_options.items() if value is not False}
        return Job(
            "diff", inputs, given, self.data.counts(change), peer or self.hash_join(*map(self.scan, inputs))
        )

    def plain(self, change: Change, form: str = "parquet", shape: str = "") -> Job:
        return self.diff(change, self.data.pair(change, form, shape))

    def report(self) -> Job:
        return self.diff(
            SCATTERED, self.data.pair(SCATTERED), output=False, report=str(self.out / "report.html")
        )

    def across_formats(self) -> Job:
        old, new = self.data.side(SCATTERED, "old"), self.data.side(SCATTERED, "new", "csv")
        typed = self.data.db.sql(f"FROM {quoted(old)}")
        types = {name: str(kind) for name, kind in zip(typed.columns, typed.types)}
        return self.diff(
            SCATTERED, [old, new], self.hash_join(quoted(old), f"read_csv({quoted(new)}, types = {types})")
        )

    def workbooks(self) -> Job:
        books = self.data.pair(SHEET, "xlsx")

        def by_polars() -> None:
            old, new = (pl.read_excel(book) for book in books)
            changed, gone = (
                new.join(old, on=new.columns, how="anti"),
                old.join(new, on=self.data.key, how="anti"),
            )
            changed.vstack(gone).write_parquet(self.out / "peer.parquet")

        return self.diff(SHEET, books, by_polars)

    def keyless(self) -> Job:
        inputs = self.data.pair(SCATTERED)
        old, new = (f"FROM {quoted(path)}" for path in inputs)
        peer = self.query(f"({old} EXCEPT ALL {new}) UNION ALL ({new} EXCEPT ALL {old})")
        job = self.diff(SCATTERED, inputs, peer, key=False, no_key=True)
        inserts, updates, deletes = job.counts
        job.counts = [inserts + updates, 0, deletes + updates]
        return job

    def tolerant(self) -> Job:
        data = self.data
        old, new = data.side(SCATTERED, "old"), data.side(SCATTERED, "new", shape="-drifted")
        unequal = [f"o.{name} IS DISTINCT FROM n.{name}" for name in data.columns if name != data.money]
        differs = " OR ".join([*unequal, f"abs(o.{data.money} - n.{data.money}) > 0.02"])
        join = (
            f"FROM {quoted(old)} o FULL JOIN {quoted(new)} n ON o.{data.key} = n.{data.key} WHERE {differs}"
        )
        return self.diff(SCATTERED, [old, new], self.query(join), abs_tol=f"{data.money}=0.02")

    def transformed(self) -> Job:
        data, inputs = self.data, self.data.pair(SCATTERED)
        select = f"SELECT {data.key}, lower(trim({data.text})) AS text, {data.money} * 3 AS money FROM"
        peer = self.hash_join(*(f"({select} {quoted(path)})" for path in inputs))
        return self.diff(SCATTERED, inputs, peer, sql=f"{select} input")

    def rebuilt(self, change: Change) -> Job:
        (old, new), changes = self.data.pair(change), self.data.folder / f"{change.name}-changes"
        tabdelta.diff(old, new, self.data.key, output=changes, overwrite=True)
        inserts, updates, deletes = (f"FROM {quoted(changes / f'{kind}.parquet')}" for kind in KINDS)
        stays = f"FROM {quoted(old)} ANTI JOIN ({deletes} UNION ALL {updates}) USING ({self.data.key})"
        options: dict[str, str | bool] = {"base": str(old), "output": str(self.out / "rebuilt.parquet")}
        peer = self.query(f"{stays} UNION ALL {updates} UNION ALL {inserts}")
        return Job("apply", [changes], options, self.data.counts(change), peer)

    def all(self) -> dict[str, Callable[[], Job]]:
        return {
            "scattered changes": lambda: self.plain(SCATTERED),
            "nothing changed": lambda: self.plain(NOTHING),
            "the latest rows changed": lambda: self.plain(LATEST),
            "the same in 200 parts": lambda: self.plain(LATEST, "parts"),
            "the same in CSV": lambda: self.plain(LATEST, "csv"),
            "one column changed": lambda: self.plain(TEXT_ONLY),
            "gzipped CSV": lambda: self.plain(SCATTERED, "csv.gz"),
            "CSV against Parquet": self.across_formats,
            "workbooks": self.workbooks,
            "lists and structs": lambda: self.plain(SCATTERED, shape="-nested"),
            "no key": self.keyless,
            "a tolerance on every row": self.tolerant,
            "an HTML report": self.report,
            "SQL on every row": self.transformed,
            "rebuild, scattered changes": lambda: self.rebuilt(SCATTERED),
            "rebuild, latest rows": lambda: self.rebuilt(LATEST),
            "1,000 rows": lambda: self.plain(TINY),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--table", choices=snapshots.TABLES, default="orders")
    parser.add_argument("--writer", choices=snapshots.WRITERS, default="pyarrow", help="of Parquet")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    jobs = Jobs(Snapshots(args.dir, args.table, args.writer))
    for name, make in jobs.all().items():
        if args.words and not any(word in name for word in args.words):
            continue
        job = make()
        field = {"peer": job.peer, "command": job.by_command} | (
            {"Python": job.by_python} if job.verb == "diff" else {}
        )
        in_turns(name, field, jobs.clear_output, args.runs)


if __name__ == "__main__":
    main()
