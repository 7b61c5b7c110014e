"""Race tabdelta against DuckDB, Polars and compara, in turns.

NAME is a folder in DIR that generate.py made, or one of the standard pairs, which is made if it
is missing. The default is all of the standard pairs. A wrong count stops the race.
The floor is no diff: it only decodes both sides, or splits and hashes their lines.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import duckdb
import pyarrow.parquet as pq

import chart
from generate import STANDARD, make, quoted

KINDS = ("inserts", "updates", "deletes")
SCRIPTED = ("duckdb-join", "duckdb-hash", "polars-join", "polars-hash")
PEERS = (*SCRIPTED, "compara")
TABDELTA = os.environ.get("TABDELTA", "tabdelta")
FLOOR = os.environ.get("TABDELTA_FLOOR")

Job = dict[str, Any]
Command = list[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float


def measure(command: Command, status: int) -> tuple[Run, str]:
    """One run's wall time and peak resident memory, and what it printed."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed: Command = ["/usr/bin/time", "-qf%M", "-o", peak.name, *command]
        done = subprocess.run(timed, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode != status:
            sys.exit(f"{command} exited with {done.returncode}: {done.stderr.strip()[-300:]}")
        return Run(seconds, int(peak.read()) / 1024), done.stdout


def in_turns(
    name: str, field: dict[str, Callable[[], object]], prepare: Callable[[], object], runs: int
) -> None:
    """Prints each contestant's median time against that of the one called "peer". `prepare` is not timed."""
    times: dict[str, list[float]] = {who: [] for who in field}
    for who in list(field) * runs:
        prepare()
        start = time.perf_counter()
        field[who]()
        times[who].append(time.perf_counter() - start)
    peer = median(times.pop("peer"))
    ours = (f"{who} {median(own):6.3f} s {peer / median(own):5.2f}x" for who, own in times.items())
    print(f"{name:36} peer {peer:6.3f} s", *ours, sep="   ", flush=True)


def sides(pair: Path, job: Job) -> list[Path]:
    return [pair / f"{side}.{job['ext']}" for side in ("old", "new")]


def run_once(who: str, pair: Path, job: Job, flags: list[str]) -> Run:
    """Runs a contestant and checks the rows that it wrote."""
    inputs: Command = [*sides(pair, job), "-k", ",".join(job["key"])]
    if who == "floor":
        return measure([str(FLOOR), *sides(pair, job)], 0)[0]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        if who == "tabdelta":
            run, _ = measure([TABDELTA, "diff", *inputs, "-o", out, *flags], 1)
            counts = [pq.read_metadata(out / f"{kind}.parquet").num_rows for kind in KINDS]
        elif who == "compara":
            compara = Path(sys.executable).with_name("compara")
            run, _ = measure([compara, "compare", *inputs, "--export-dir", out], 1)
            files = (out / f"{name}.csv" for name in ("added", "changed", "removed"))
            counts = [file.read_bytes().count(b"\n") - 1 for file in files]
        else:
            script = Path(__file__).with_name("peers.py")
            run, printed = measure([sys.executable, script, who, pair, out], 0)
            run = Run(float(printed), run.megabytes)
            by_kind = f"SELECT op, count(*) FROM {quoted(out / 'changes.parquet')} GROUP BY op"
            counts = [dict(duckdb.execute(by_kind).fetchall()).get(kind, 0) for kind in KINDS]
    if counts != [job[kind] for kind in KINDS]:
        sys.exit(f"{who} is wrong on {pair.name}: it wrote {counts}")
    return run


def typical(runs: list[Run]) -> Run:
    return Run(median(run.seconds for run in runs), max(run.megabytes for run in runs))


def prepared(folder: Path, name: str) -> tuple[Path, Job]:
    """A pair that exists and is in the page cache, so that the first to run doesn't pay."""
    pair = folder / name
    if not (pair / "job.json").exists():
        if name not in STANDARD:
            sys.exit(f"{pair} holds no pair, and the standard ones are {', '.join(STANDARD)}")
        make(STANDARD[name], pair)
    job = json.loads((pair / "job.json").read_text())
    subprocess.run(["cat", *sides(pair, job)], stdout=subprocess.DEVNULL, check=True)
    return pair, job


def race(pair: Path, job: Job, peers: list[str], runs: int, flags: list[str]) -> dict[str, Run]:
    # As installed, only Polars reads Arrow IPC, and compara reads no JSON Lines.
    readers = {"arrow": ("polars",), "jsonl": ("duckdb", "polars")}.get(job["ext"], ("",))
    field = ["floor"] * bool(FLOOR) + peers
    field = ["tabdelta", *(who for who in field if who.startswith(readers))]
    rounds = [{who: run_once(who, pair, job, flags) for who in field} for _ in range(runs)]
    results = {who: typical([each[who] for each in rounds]) for who in field}
    ours = results["tabdelta"]
    print(pair.name)
    for who, run in results.items():
        ratios = f"{run.seconds / ours.seconds:5.2f}x time {run.megabytes / ours.megabytes:5.2f}x memory"
        print(f"  {who:12} {run.seconds:6.2f} s {run.megabytes:6.0f} MB  {ratios}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--no-before", action="store_true", help="as the peers, write no old versions")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    args = parser.parse_args()
    speedups, memory, panels = [], [], {}
    for name in args.names or STANDARD:
        results = race(*prepared(args.dir, name), args.peers, args.runs, ["--no-before"] * args.no_before)
        panels[name] = {who: run.seconds for who, run in results.items()}
        ours, peers = results["tabdelta"], [run for who, run in results.items() if who in PEERS]
        speedups.append(min(run.seconds for run in peers) / ours.seconds)
        memory.append(ours.megabytes / min(run.megabytes for run in peers))
    if args.chart:
        chart.save(panels, args.chart)
    print(
        f"speed against the fastest peer: {geometric_mean(speedups):.2f}x in the geometric mean,"
        f" {min(speedups):.2f}x at worst; memory at most {max(memory):.2f}x the leanest peer's"
    )


if __name__ == "__main__":
    main()
