"""Time the Spark diff beside a plain full outer join, on two executors of one core each.

Each writes the changed rows to Parquet. The change sets are compared with the command's own.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from pathlib import Path
from statistics import median
from typing import Literal
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import tabdelta.spark
from race import KINDS, prepared, sides
from tabdelta.testing import assert_same


def by_join(old: DataFrame, new: DataFrame, key: list[str], out: Path) -> None:
    values = [name for name in new.columns if name not in key]
    both = (
        old.withColumn("here", F.lit(True))
        .alias("o")
        .join(new.withColumn("here", F.lit(True)).alias("n"), key, "full")
    )
    differs = reduce(or_, (~F.col(f"o.{name}").eqNullSafe(F.col(f"n.{name}")) for name in [*values, "here"]))
    kind = (
        F.when(F.col("o.here").isNull(), "inserts")
        .when(F.col("n.here").isNull(), "deletes")
        .otherwise("updates")
    )
    latest = (
        F.when(F.col("n.here"), F.col(f"n.{name}")).otherwise(F.col(f"o.{name}")).alias(name)
        for name in values
    )
    both.where(differs).select(kind.alias("op"), *key, *latest).write.parquet(str(out))


def ours(
    old: DataFrame | Path,
    new: DataFrame | Path,
    key: list[str],
    out: Path,
    shuffle: Literal["auto", "rows"] = "auto",
) -> None:
    tabdelta.spark.diff(old, new, key, output=out, shuffle=shuffle)


def without_broadcast(old: DataFrame, new: DataFrame, key: list[str], out: Path) -> None:
    """What the default does once the changed keys are too many to broadcast."""
    with patch("tabdelta.spark._frames.MOST_BROADCAST_KEYS", 0):
        ours(old, new, key, out)


def shuffled_bytes(spark: SparkSession) -> int:
    """All that the executors have written to the shuffle, once their reports have come in."""
    time.sleep(1)
    context = spark.sparkContext
    with build_opener(ProxyHandler({})).open(
        f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages"
    ) as stages:
        return sum(stage["shuffleWriteBytes"] for stage in json.load(stages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path)
    parser.add_argument("name", nargs="?", default="lineitem-shuffled")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=["paths", "DataFrames", "many keys", "rows"])
    args = parser.parse_args()
    pair, job = prepared(args.dir, args.name)
    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.executor.memory": "2g",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    spark = SparkSession.builder.master("local-cluster[2,1,2048]").config(map=dict(settings)).getOrCreate()
    old, new = (spark.read.parquet(str(side.absolute())) for side in sides(pair, job))
    rows = old.count() + new.count()
    old_file, new_file = sides(pair, job)
    field: dict[str, Callable[[list[str], Path], None]] = {
        "spark-join": partial(by_join, old, new),
        "paths": partial(ours, old_file, new_file),
        "DataFrames": partial(ours, old, new),
        "many keys": partial(without_broadcast, old, new),
        "rows": partial(ours, old, new, shuffle="rows"),
    }
    field = {who: run for who, run in field.items() if who == "spark-join" or who in (args.only or field)}
    seconds: dict[str, list[float]] = {who: [] for who in field}
    volume = {}
    alone = tabdelta.diff(old_file, new_file, job["key"])
    for who, run in [*field.items()] * args.runs:
        with tempfile.TemporaryDirectory() as scratch:
            out, earlier, start = Path(scratch, "out"), shuffled_bytes(spark), time.perf_counter()
            run(job["key"], out)
            seconds[who].append(time.perf_counter() - start)
            volume[who] = (shuffled_bytes(spark) - earlier) / rows
            if who == "spark-join":
                counts = dict(
                    tuple(row) for row in spark.read.parquet(str(out)).groupBy("op").count().collect()
                )
                assert counts == {kind: job[kind] for kind in KINDS}, counts
                continue
            assert tabdelta.Counts.of(json.loads((out / "manifest.json").read_text())) == alone.counts
            for kind in (*KINDS, "before"):
                assert_same(getattr(alone, kind), out / kind, job["key"])
    for who, times in seconds.items():
        speedup = median(seconds["spark-join"]) / median(times)
        print(
            f"{who:13} {median(times):6.1f} s {speedup:5.2f}x as fast as the join, {volume[who]:6.1f} bytes shuffled per row read"
        )
    spark.stop()


if __name__ == "__main__":
    main()
