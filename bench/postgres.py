"""Time a PostgreSQL diff and load beside psql's own copies of the same tables.

TABDELTA_TEST_PG is the URL of a throwaway database, which bench/run starts. The tables hold the
lineitem pair of --rows rows with 2% changed, which is made in DIR.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median

from generate import LINEITEM, make
from race import KINDS, TABDELTA, Command, Run, measure, typical

URL = os.environ["TABDELTA_TEST_PG"]
KEY = "PRIMARY KEY (l_orderkey, l_linenumber)"
COLUMNS = """l_orderkey bigint, l_partkey bigint, l_suppkey bigint, l_linenumber int,
    l_quantity numeric(15,2), l_extendedprice numeric(15,2), l_discount numeric(15,2), l_tax numeric(15,2),
    l_returnflag text, l_linestatus text, l_shipdate date, l_commitdate date, l_receiptdate date,
    l_shipinstruct text, l_shipmode text, l_comment text"""


def psql(*statements: str) -> list[str]:
    return ["psql", URL, "-Xq", "-v", "ON_ERROR_STOP=1", *(f"--command={sql}" for sql in statements)]


def timed(step: Callable[[], None]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def copy_out(table: str, into: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(psql(f"COPY {table} TO STDOUT (FORMAT binary)"), stdout=into)


def copy_both() -> None:
    for copy in [copy_out(table, subprocess.DEVNULL) for table in ("target", "source")]:
        if copy.wait():
            raise RuntimeError("COPY failed")


def reload() -> None:
    with copy_out("source", subprocess.PIPE) as rows:
        load = psql("BEGIN", "TRUNCATE target", "COPY target FROM STDIN (FORMAT binary)", "COMMIT")
        subprocess.run(load, stdin=rows.stdout, check=True)


def fill(table: str, csv: Path) -> None:
    make_table = [f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} ({COLUMNS})"]
    load = f"COPY {table} FROM STDIN (FORMAT csv, HEADER)"
    settle = [f"ALTER TABLE {table} ADD {KEY}", f"VACUUM ANALYZE {table}", "CHECKPOINT"]
    with csv.open() as rows:
        subprocess.run(
            psql("SET client_min_messages = error", *make_table, load, *settle), stdin=rows, check=True
        )


def with_disk_use(command: Command, status: int, scratch: str) -> tuple[Run, str, float]:
    """Also the most MB that the run took on the disk, whose temporary files have no names."""
    free, done = [shutil.disk_usage(scratch).free], threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            free.append(shutil.disk_usage(scratch).free)

    threading.Thread(target=watch).start()
    try:
        return *measure(command, status), (free[0] - min(free)) / 2**20
    finally:
        done.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--diff-only", action="store_true")
    args = parser.parse_args()
    pair = args.dir / f"postgres-{args.rows}"
    if not (pair / "job.json").exists():
        make(replace(LINEITEM, rows=args.rows, format="csv"), pair)
    job = json.loads((pair / "job.json").read_text())
    fill("source", pair / "new.csv")
    copies, diffs, disk, applies, reloads = [], [], [], [], []
    for run_number in range(args.runs):
        if run_number == 0 or not args.diff_only:
            fill("target", pair / "old.csv")
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "out")
            copies.append(timed(copy_both))
            diff: Command = [TABDELTA, "diff", f"{URL}#target", f"{URL}#source", "-o", out, "--json"]
            run, printed, megabytes = with_disk_use(diff, 1, scratch)
            diffs.append(run)
            disk.append(megabytes)
            summaries = [printed]
            if not args.diff_only:
                run, printed = measure([TABDELTA, "apply", out, "--to", f"{URL}#target", "--json"], 0)
                applies.append(run)
                summaries.append(printed)
                reloads.append(timed(reload))
        if any(json.loads(summary)[kind] != job[kind] for summary in summaries for kind in KINDS):
            raise SystemExit(f"tabdelta is wrong: {summaries}")

    def report(name: str, runs: list[Run], peer: str, seconds: list[float]) -> None:
        ours, theirs = typical(runs), median(seconds)
        print(
            f"{name:6} {ours.seconds:6.2f} s {ours.megabytes:5.0f} MB  {ours.seconds / theirs:.2f}x {peer} ({theirs:.2f} s)"
        )

    report("diff", diffs, "two concurrent COPYs", copies)
    print(
        f"       {typical(diffs).seconds / job['rows'] * 1e6:.2f} us per row, {max(disk):.0f} MB of temporary disk"
    )
    if applies:
        report("apply", applies, "a reload through a COPY pipe", reloads)


if __name__ == "__main__":
    main()
