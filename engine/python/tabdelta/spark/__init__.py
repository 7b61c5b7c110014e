"""Diffs on Spark, which schedules, shuffles and retries. The engine runs on its executors.

Every diff ends alike: the rows that may have changed are shuffled by key, and the engine compares each
partition. `_paths` and `_frames` each have a way to leave most unchanged rows out of that.
"""

import os
import secrets
import weakref
from dataclasses import replace
from functools import partial
from typing import Literal

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from .. import _tabdelta
from .._options import Address, Option, settings
from ..errors import OptionsError
from . import _frames, _paths, _result, _tasks
from ._frames import Frame
from ._job import CHANGE_TYPE, Job
from ._packets import PACKET
from ._paths import Parquet

__all__ = ["diff"]


def diff(
    old: DataFrame | Address,
    new: DataFrame | Address,
    key: Option,
    *,
    output: Address | None = None,
    overwrite: bool = False,
    shuffle: Literal["auto", "rows", "fingerprints"] = "auto",
    memory: str = "512M",
    **options: Option,
) -> DataFrame:
    """The changed rows, each with its `_change_type` as in Delta's change feed.

    A table is a DataFrame, or the path of Parquet files that every executor sees, which is faster.
    With `output`, it first writes a change set there, in a folder that every executor sees.
    `memory` is for each task. `options` are those of the comparison, such as `ignore`.
    """
    if shuffle not in ("auto", "rows", "fingerprints"):
        raise OptionsError('shuffle is "auto", "rows" or "fingerprints"')
    frames = [table for table in (old, new) if not isinstance(table, str | os.PathLike)]
    spark = frames[0].sparkSession if frames else SparkSession.active()
    threads = spark.conf.get("spark.task.cpus", "1")
    flags = settings(key=key, memory=memory, threads=threads, **options)
    sides = [
        Parquet(spark, _absolute(table), at, flags)
        if isinstance(table, str | os.PathLike)
        else Frame(table, at)
        for at, table in enumerate((old, new))
    ]
    if any(CHANGE_TYPE in side.schema.names for side in sides):
        raise OptionsError(f"a table has a column {CHANGE_TYPE}, which the result needs for itself")
    job = Job(
        schemas=(sides[0].schema, sides[1].schema),
        names=(sides[0].name, sides[1].name),
        flags=flags,
        seed=secrets.randbits(64),
        buckets=int(spark.conf.get("spark.sql.shuffle.partitions") or 200),
    )
    # This checks the options before any task starts.
    job.hasher()
    folder = None if output is None else _absolute(output)
    if folder:
        _tabdelta.clear_for_parts(folder, overwrite)
    job = replace(job, schemas=(_settled(job, sides[0]), _settled(job, sides[1])))

    packets = cached = None
    match sides:
        case [Parquet() as first, Parquet() as second] if shuffle != "rows":
            packets = _paths.candidates(job, first, second)
        case [Frame() as first_frame, Frame() as second_frame] if shuffle != "rows":
            packets, cached = _frames.candidates(job, (first_frame, second_frame), shuffle == "auto")
    if packets is None:
        scattered = [side.mapped(partial(_tasks.scatter, job, side.at), PACKET) for side in sides]
        packets = scattered[0].unionAll(scattered[1])
    shuffled = packets.repartition("bucket")
    if folder:
        _write(shuffled, job, folder, sides)
    result = _result.changes(shuffled, job, [side.fields for side in sides])
    if cached is not None:
        weakref.finalize(result, _release, cached).atexit = False
    return result


def _absolute(path: Address) -> str:
    address = os.fspath(path).removeprefix("file://")
    return address.replace("s3a://", "s3://", 1) if "://" in address else os.path.abspath(address)


def _release(frame: DataFrame) -> None:
    if frame.sparkSession.getActiveSession():
        frame.unpersist()


def _settled(job: Job, side: Frame | Parquet) -> pa.Schema:
    """A side's columns with the conventions of their text, which all its rows decide together."""
    hasher = job.hasher()
    columns = hasher.columns_to_survey(side.at == 1)
    if not columns:
        return side.schema
    survey = partial(_tasks.telling_values, job, side.at)
    found = side.mapped(survey, "texts array<array<string>>", columns).collect()
    values = [[text for part in found for text in part.texts[at]] for at in range(len(columns))]
    return pa.RecordBatchReader.from_stream(hasher.settled(side.at == 1, values)).schema


def _write(shuffled: DataFrame, job: Job, folder: str, sides: list[Frame | Parquet]) -> None:
    write = partial(_tasks.write_part, job, folder)
    parts = shuffled.mapInArrow(write, "manifest string, unchanged long").collect()
    for side in sides:
        side.confirm_intact()
    # Without any row, no task has run.
    manifests = [part.manifest for part in parts] or [
        job.diff(*job.empty_sides()).write_part(folder, "empty")
    ]
    _tabdelta.join_parts(folder, manifests, sum(part.unchanged for part in parts))
