"""Measure how tabdelta scales: past its memory, against a digest, and with threads.

The pairs are made in DIR if they are missing. The largest takes 8 GB, and spills 8 GB more.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

import chart
from generate import STANDARD, make
from race import KINDS, TABDELTA, Command, Job, Run, measure, prepared, sides, typical

BUDGET = "512M"


def diff(old: Path, new: Path, job: Job, *flags: str) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        command: Command = [TABDELTA, "diff", old, new, "-k", ",".join(job["key"]), "--json", *flags]
        run, printed = measure([*command, "-o", Path(scratch, "out")], 1)
    if any(json.loads(printed)[kind] != job[kind] for kind in KINDS):
        sys.exit(f"tabdelta is wrong on {new}: {printed}")
    return run


def in_turns(job: Job, runs: int, cases: dict[str, tuple[Path, Path, list[str]]]) -> dict[str, Run]:
    rounds = [
        {name: diff(old, new, job, *flags) for name, (old, new, flags) in cases.items()} for _ in range(runs)
    ]
    return {name: typical([each[name] for each in rounds]) for name in cases}


def duckdb_within_budget(pair: Path) -> Run | None:
    """Its full join under the same limit, or `None` if it runs out of memory."""
    with tempfile.TemporaryDirectory() as out:
        script = Path(__file__).with_name("peers.py")
        try:
            return measure([sys.executable, script, "duckdb-join", pair, out, BUDGET + "iB"], 0)[0]
        except SystemExit as failure:
            print(f"  {str(failure)[-200:]}")
            return None


def spilling(folder: Path, rows: int, runs: int) -> dict[str, Run]:
    name = f"narrow-{rows}"
    if not (folder / name / "job.json").exists():
        make(replace(STANDARD["narrow"], rows=rows), folder / name)
    pair, job = prepared(folder, name)
    old, new = sides(pair, job)
    results = in_turns(job, runs, {"tabdelta": (old, new, ["--no-before", "--memory", BUDGET])})
    print(f"  {results['tabdelta'].seconds / rows * 1e9:.0f} ns per row at {rows:,} rows")
    peer = duckdb_within_budget(pair)
    return results | ({"DuckDB": peer} if peer else {})


def digests(folder: Path, runs: int) -> dict[str, Run]:
    pair, job = prepared(folder, "lineitem-shuffled")
    old, new = sides(pair, job)
    with tempfile.TemporaryDirectory() as scratch:
        digest = Path(scratch, "old.digest")
        measure([TABDELTA, "digest", old, "-k", ",".join(job["key"]), "-o", digest], 0)
        cases = {"file": (old, new, []), "file, --no-before": (old, new, ["--no-before"])}
        return in_turns(job, runs, {**cases, "tabdelta on a digest": (digest, new, [])})


def threads(folder: Path, name: str, runs: int) -> dict[str, Run]:
    pair, job = prepared(folder, name)
    old, new = sides(pair, job)
    labels = {"1 thread": "1", "tabdelta on 2": "2"}
    return in_turns(
        job, runs, {label: (old, new, ["--no-before", "--threads", n]) for label, n in labels.items()}
    )


def with_one_row_group(folder: Path, name: str) -> str:
    pair, job = prepared(folder, name)
    copy = folder / f"{name}-one-group"
    if not (copy / "job.json").exists():
        copy.mkdir(exist_ok=True)
        for side in sides(pair, job):
            pq.write_table(pq.read_table(side), copy / side.name, row_group_size=job["rows"])
        shutil.copy(pair / "job.json", copy)
    return copy.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--most-rows", type=int, default=200_000_000)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    args = parser.parse_args()
    small, large, lineitem = args.most_rows // 10, args.most_rows, "lineitem-shuffled"
    cases: dict[str, Callable[[], dict[str, Run]]] = {
        f"{small:,} narrow rows in {BUDGET}": lambda: spilling(args.dir, small, args.runs),
        f"{large:,} narrow rows in {BUDGET}": lambda: spilling(args.dir, large, 1),
        f"{lineitem}, by threads": lambda: threads(args.dir, lineitem, args.runs),
        "the same in one row group": lambda: threads(
            args.dir, with_one_row_group(args.dir, lineitem), args.runs
        ),
        f"{lineitem}, against the file or a digest": lambda: digests(args.dir, args.runs),
    }
    panels = {}
    for title, case in cases.items():
        print(title, flush=True)
        results = case()
        ours = next(run for label, run in results.items() if label.startswith("tabdelta"))
        for label, run in results.items():
            print(
                f"  {label:22} {run.seconds:6.2f} s {run.megabytes:5.0f} MB {run.seconds / ours.seconds:5.2f}x",
                flush=True,
            )
        panels[title] = {label: run.seconds for label, run in results.items()}
    if args.chart:
        chart.save(panels, args.chart)


if __name__ == "__main__":
    main()
