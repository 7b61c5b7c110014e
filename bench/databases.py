"""Time loads and diffs of databases through the command and through Python, beside the databases' clients.

A WORD picks the jobs that have it in their names. Only the word `scale` picks the syncs of 2 and 20
million rows. The inputs are made in DIR if they are missing. A wrong count stops the run.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import servers
import snapshots
import tabdelta
from generate import LINEITEM, make
from race import KINDS, TABDELTA, in_turns, measure
from servers import Server
from snapshots import EVERYWHERE, Change, Snapshots

MILLION = Change("million", *EVERYWHERE, kept="place < 1 / 3")
SMALL_TABLES = 200


@dataclass
class Job:
    """A sync, or a diff that writes its changes. `prepare` runs before each contestant, and is not timed."""

    verb: str
    tables: tuple[str, str]
    options: dict[str, str | bool]
    counts: list[int]
    peer: Callable[[], None]
    prepare: Callable[[], None] = lambda: None

    def by_command(self) -> None:
        first, second = self.tables
        tables = ["--from", first, "--to", second] if self.verb == "sync" else [first, second]
        flags = [f"--{name}" + ("" if value is True else f"={value}") for name, value in self.options.items()]
        _, printed = measure([TABDELTA, self.verb, *tables, *flags, "--json"], int(self.verb == "diff"))
        check(json.loads(printed), self.counts)

    def by_python(self) -> None:
        check(getattr(tabdelta, self.verb)(*self.tables, **self.options).summary, self.counts)


def check(summary: dict[str, object], counts: list[int]) -> None:
    if [summary[kind] for kind in KINDS] != counts:
        sys.exit(f"tabdelta is wrong: {summary}, and not {counts}")


class Jobs:
    def __init__(self, data: Snapshots, server: Server) -> None:
        self.data, self.server = data, server
        types = data.db.sql("DESCRIBE SELECT * EXCLUDE (lot, place) FROM drawn").fetchall()
        columns = ", ".join(f"{name} {kind.replace('VARCHAR', 'VARCHAR(120)')}" for name, kind, *_ in types)
        self.columns = f"{columns}, PRIMARY KEY ({data.key})"

    def refill(self, table: str, side: str) -> None:
        self.server.drop(table)
        self.server.fill(table, self.columns, self.data.side(MILLION, side, "csv"))

    def first_load(self, form: str) -> Job:
        """A CSV file goes into a typed table that is there, and Parquet into one that is made for it."""
        data, server = self.data, self.server
        file, csv = data.side(MILLION, "new", form), data.side(MILLION, "new", "csv")
        rows = data.db.sql("SELECT count(*) FROM read_csv(?)", params=[str(csv)]).fetchall()[0][0]
        tables, drop = (str(file), f"{server.url}#first"), partial(server.drop, "first")
        if form == "parquet":
            peer = partial(server.fill, "first", self.columns, csv)
            return Job("sync", tables, {"key": data.key, "create": True}, [rows, 0, 0], peer, drop)
        empty = partial(server.run, f"DROP TABLE IF EXISTS first; CREATE TABLE first ({self.columns});")
        peer = partial(server.run, server.load.format(table="first", file=csv))
        return Job("sync", tables, {}, [rows, 0, 0], peer, empty)

    def diff(self) -> Job:
        self.refill("earlier", "old")
        self.refill("later", "new")
        dump = partial(
            self.server.run, *(self.server.dump.format(table=name) for name in ("earlier", "later"))
        )
        dump()
        tables = (f"{self.server.url}#earlier", f"{self.server.url}#later")
        options: dict[str, str | bool] = {"output": str(self.data.folder / "changes"), "overwrite": True}
        return Job("diff", tables, options, self.data.counts(MILLION), dump)

    def nightly(self) -> Job:
        """The peer loads the whole file into a temporary table, and merges it there."""
        data, server, key = self.data, self.server, self.data.key
        values = [name for name in data.columns if name != key]
        ours, theirs = (", ".join(f"{table}.{name}" for name in values) for table in "ts")
        merge = f"""BEGIN; SET work_mem = '256MB'; CREATE TEMP TABLE s (LIKE nightly);
            {server.load.format(table="s", file=data.side(MILLION, "new", "csv"))}
            ANALYZE s; DELETE FROM nightly t WHERE NOT EXISTS (SELECT FROM s WHERE s.{key} = t.{key});
            MERGE INTO nightly t USING s ON s.{key} = t.{key}
            WHEN MATCHED AND ({ours}) IS DISTINCT FROM ({theirs}) THEN UPDATE SET ({", ".join(values)}) = ({theirs})
            WHEN NOT MATCHED THEN INSERT VALUES (s.*); COMMIT;"""

        def yesterday() -> None:
            self.refill("nightly", "old")
            server.run("VACUUM ANALYZE nightly;")

        tables = (str(data.side(MILLION, "new")), f"{server.url}#nightly")
        return Job("sync", tables, {}, data.counts(MILLION), partial(server.run, merge), yesterday)

    def all(self) -> Iterator[tuple[str, Callable[[], Job]]]:
        yield "first load", partial(self.first_load, "parquet")
        yield "CSV into a typed table", partial(self.first_load, "csv")
        yield "diff", self.diff
        if self.server.name == "PostgreSQL":
            yield "nightly sync", self.nightly


def small_tables(server: Server, folder: Path, runs: int) -> None:
    """A job that copies tables of 100 rows within a database, and finds nothing to do."""
    rows = ", ".join(f"({n}, 'name {n}', {n}.25, '2026-01-01 12:00:00')" for n in range(100))
    columns = "id int PRIMARY KEY, name varchar(40), amount decimal(12, 2), seen timestamp NULL"
    server.run(
        "".join(
            f"CREATE TABLE small_{n} ({columns}); INSERT INTO small_{n} VALUES {rows};\n"
            for n in range(SMALL_TABLES)
        )
    )
    job = folder / "small.toml"
    job.write_text('[tables.all]\nfrom = "${URL}#small_*"\nto = "${URL}#copy_*"\ncreate = true\n')
    timed = [measure(["env", f"URL={server.url}", TABDELTA, "run", job], 0) for _ in range(1 + runs)][1:]
    if any(printed.count("up to date") != SMALL_TABLES for _, printed in timed):
        sys.exit(f"tabdelta found something to do: {timed[0][1]}")
    print(f"{server.name + ': small tables':36} {median(run.seconds for run, _ in timed):5.2f} s", flush=True)


def scale(server: Server, folder: Path) -> None:
    """A first load of lineitem, and the next night's sync with 2% changed."""
    for rows in (2_000_000, 20_000_000):
        pair = folder / f"lineitem-{rows}"
        if not (pair / "job.json").exists():
            make(replace(LINEITEM, rows=rows), pair)
        job = json.loads((pair / "job.json").read_text())
        server.drop("lineitem")
        for name, file in (("first load", "old.parquet"), ("nightly sync", "new.parquet")):
            target = ["--to", f"{server.url}#lineitem", "-k", ",".join(job["key"]), "--create", "--json"]
            run, printed = measure([TABDELTA, "sync", "--from", pair / file, *target], 0)
            server.run("VACUUM ANALYZE lineitem; CHECKPOINT;")
            cost = f"{run.seconds / rows * 1e6:5.2f} us per row, {run.megabytes:4.0f} MB"
            print(f"{f'{server.name}: {name}, {rows:,} rows':42} {cost}", flush=True)
        check(json.loads(printed), [job[kind] for kind in KINDS])
    server.drop("lineitem")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--table", choices=snapshots.TABLES, default="orders")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    data = Snapshots(args.dir.absolute(), args.table, "pyarrow")
    file = data.folder / "bench.db"
    file.unlink(missing_ok=True)

    def is_wanted(name: str) -> bool:
        return not args.words or any(word in name for word in args.words)

    for server in (servers.postgres(), servers.mariadb(), servers.sqlite(file)):
        if is_wanted(f"{server.name}: small tables"):
            small_tables(server, data.folder, args.runs)
        for name, make_job in Jobs(data, server).all():
            if is_wanted(f"{server.name}: {name}"):
                job = make_job()
                field: dict[str, Callable[[], object]] = {
                    "peer": job.peer,
                    "command": job.by_command,
                    "Python": job.by_python,
                }
                in_turns(f"{server.name}: {name}", field, job.prepare, args.runs)
    if "scale" in args.words:
        scale(servers.postgres(), args.dir)


if __name__ == "__main__":
    main()
