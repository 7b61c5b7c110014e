"""Race the Python package against datacompy, diffly and a Polars join, on two frames in memory.

Each contestant runs in its own process, which first reads the pair into Polars. The time runs from
there until it has the inserted, updated and deleted rows as frames.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import polars as pl

Frames = tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]
Contestant = Callable[[pl.DataFrame, pl.DataFrame, list[str]], Frames]


def contestant(name: str) -> Contestant:
    """Imports what it needs, so that this is not timed."""
    if name == "tabdelta":
        import tabdelta

        def ours(old: pl.DataFrame, new: pl.DataFrame, key: list[str]) -> Frames:
            changes = tabdelta.diff(old, new, key)
            return pl.DataFrame(changes.inserts), pl.DataFrame(changes.updates), pl.DataFrame(changes.deletes)

        return ours
    if name == "datacompy":
        from datacompy import PolarsCompare

        def by_datacompy(old: pl.DataFrame, new: pl.DataFrame, key: list[str]) -> Frames:
            found = PolarsCompare(old, new, join_columns=key)
            return found.df2_unq_rows, found.all_mismatch(), found.df1_unq_rows

        return by_datacompy
    if name == "diffly":
        from diffly import compare_frames

        def by_diffly(old: pl.DataFrame, new: pl.DataFrame, key: list[str]) -> Frames:
            found = compare_frames(old, new, primary_key=key, abs_tol=0, rel_tol=0)
            return found.right_only(), found.joined_unequal(), found.left_only()

        return by_diffly
    return by_join


def by_join(old: pl.DataFrame, new: pl.DataFrame, key: list[str]) -> Frames:
    values = [name for name in new.columns if name not in key]
    both = (
        new.lazy()
        .with_columns(in_new=True)
        .join(old.lazy().with_columns(in_old=True), on=key, how="full", coalesce=True)
    )
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in values)
    changed = both.filter(differs | pl.col("in_old").is_null() | pl.col("in_new").is_null()).collect()
    in_old, in_new = pl.col("in_old").is_not_null(), pl.col("in_new").is_not_null()
    return changed.filter(~in_old), changed.filter(in_old & in_new), changed.filter(~in_new)


def run_alone(name: str, pair: Path) -> None:
    job, compare = json.loads((pair / "job.json").read_text()), contestant(name)
    old, new = (pl.read_parquet(pair / f"{side}.parquet") for side in ("old", "new"))
    start = time.perf_counter()
    counts = [frame.height for frame in compare(old, new, job["key"])]
    print(time.perf_counter() - start)
    if counts != [job["inserts"], job["updates"], job["deletes"]]:
        sys.exit(f"{name} is wrong: it found {counts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("name", nargs="?", default="lineitem")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.alone:
        return run_alone(args.alone, args.dir / args.name)
    from race import measure, prepared

    prepared(args.dir, args.name)
    field = ["tabdelta", "polars-join", "datacompy", "diffly"]
    rounds = [
        {who: measure([sys.executable, __file__, args.dir, args.name, "--alone", who], 0) for who in field}
        for _ in range(args.runs)
    ]
    seconds = {who: median(float(each[who][1]) for each in rounds) for who in field}
    for who in field:
        megabytes = max(each[who][0].megabytes for each in rounds)
        print(
            f"{who:12} {seconds[who]:6.2f} s {megabytes:6.0f} MB  {seconds[who] / seconds['tabdelta']:5.2f}x time"
        )


if __name__ == "__main__":
    main()
