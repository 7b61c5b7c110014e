"""Diffs of Spark DataFrames. Spark schedules, shuffles and retries; the engine runs on its executors."""

import os
import secrets
import weakref
from functools import partial, reduce
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from .. import _tabdelta
from .._options import Address, Option, settings
from ..errors import OptionsError, ReadError
from . import _tasks
from ._tasks import CHANGE_TYPE, FEED, Job, column_name

__all__ = ["diff"]

BUCKETS_PER_CACHED_PARTITION = 50


def diff(
    old: DataFrame,
    new: DataFrame,
    key: Option,
    *,
    output: Address | None = None,
    overwrite: bool = False,
    shuffle: Literal["auto", "rows", "fingerprints"] = "auto",
    memory: str = "512M",
    **options: Option,
) -> DataFrame:
    """The changed rows, each with its `_change_type` as in Delta's change feed.

    With `output`, it first writes a change set there, in a folder that every executor sees.
    `memory` is for each task. `options` are those of the comparison, such as `ignore`.
    """
    if shuffle not in ("auto", "rows", "fingerprints"):
        raise OptionsError('shuffle is "auto", "rows" or "fingerprints"')
    if CHANGE_TYPE in old.columns + new.columns:
        raise OptionsError(f"a table has a column {CHANGE_TYPE}, which the result needs for itself")
    spark = old.sparkSession
    job = Job(
        schemas=(old.limit(0).toArrow().schema, new.limit(0).toArrow().schema),
        comparison=settings(key=key, **options),
        resources=settings(memory=memory, threads=spark.conf.get("spark.task.cpus", "1")),
        seed=secrets.randbits(64),
        buckets=int(spark.conf.get("spark.sql.shuffle.partitions") or 200),
    )
    # This checks the options before any task starts.
    carried = job.carried_columns()
    folder = None if output is None else _absolute(output)
    if folder:
        _tabdelta.clear_for_parts(folder, overwrite)

    sides = [
        side.toDF(*(column_name(at, n) for n in range(len(side.columns))))
        for at, side in enumerate((old, new))
    ]
    fields = [[T.StructField(f.name, f.dataType) for f in side.schema] for side in sides]
    moved = (
        _moved_keys(job, sides, fields)
        if shuffle == "fingerprints" or shuffle == "auto" and job.is_wide()
        else None
    )
    counted = (
        {}
        if moved is None
        else {row[0]: row[1] for row in moved.groupBy(CHANGE_TYPE).agg(F.sum("rows")).collect()}
    )
    # The diff of whole rows can say which keys repeat.
    if moved is not None and _tasks.REPEATED not in counted:
        sides = [_only(side, moved, job, at) for at, side in enumerate(sides)]
    else:
        counted = {}

    shuffled = _shuffled(sides, job, fingerprints=False)
    if folder:
        _write(shuffled, job, folder, counted)
    wide = T.StructType([T.StructField(CHANGE_TYPE, T.StringType()), *fields[0], *fields[1]])
    changes = shuffled.mapInArrow(partial(_tasks.changed_rows, job, wide.names), wide)
    result = changes.select(CHANGE_TYPE, *_merged(carried, job, fields))
    if moved is not None:
        weakref.finalize(result, _release, moved).atexit = False
    return result


def _absolute(output: Address) -> str:
    address = os.fspath(output)
    return address.replace("s3a://", "s3://", 1) if "://" in address else os.path.abspath(address)


def _release(frame: DataFrame) -> None:
    if frame.sparkSession.getActiveSession():
        frame.unpersist()


def _shuffled(sides: list[DataFrame], job: Job, fingerprints: bool) -> DataFrame:
    """Both sides as packets of Arrow data, with all those of a bucket in one partition."""
    packets = (
        side.mapInArrow(partial(_tasks.scatter, job, at, fingerprints), _tasks.PACKET)
        for at, side in enumerate(sides)
    )
    return reduce(DataFrame.unionAll, packets).repartition("bucket")


def _moved_keys(job: Job, sides: list[DataFrame], fields: list[list[T.StructField]]) -> DataFrame:
    """The keys whose fingerprints differ, as each side spells them, and the number of the others."""
    keys = (fields[at][n] for at, positions in enumerate(job.hasher().key_positions()) for n in positions)
    schema = T.StructType(
        [T.StructField(CHANGE_TYPE, T.StringType()), T.StructField("rows", T.LongType()), *keys]
    )
    moved = _shuffled(sides, job, fingerprints=True).mapInArrow(
        partial(_tasks.moved_keys, job, schema.names), schema
    )
    # Spark joins small partitions in every stage but the one that it caches, so that must be another.
    return moved.repartition(max(1, job.buckets // BUCKETS_PER_CACHED_PARTITION)).persist()


def _only(side: DataFrame, moved: DataFrame, job: Job, at: int) -> DataFrame:
    """A side's rows that have a moved key. Each key meets only its own spelling here."""
    names = [column_name(at, n) for n in job.hasher().key_positions()[at]]
    kinds = [change_type for change_type, own in FEED.values() if own == at]

    def spelled(name: str) -> Column:
        # A collation would take other spellings for it.
        return (
            F.col(name).cast("binary")
            if isinstance(side.schema[name].dataType, T.StringType)
            else F.col(name)
        )

    keys = moved.where(F.col(CHANGE_TYPE).isin(kinds)).select(
        *(spelled(name).alias(f"key_{name}") for name in names)
    )
    return side.join(keys, [spelled(name).eqNullSafe(F.col(f"key_{name}")) for name in names], "left_semi")


def _write(shuffled: DataFrame, job: Job, folder: str, counted: dict[str, int]) -> None:
    parts = shuffled.mapInArrow(
        partial(_tasks.write_part, job, folder), "manifest string, rows long"
    ).collect()
    expected = sum(counted.get(change_type, 0) for change_type, _ in FEED.values())
    if counted and sum(part.rows for part in parts) != expected:
        raise ReadError('a table gave other rows when it was read again; cache it, or pass shuffle="rows"')
    # Without any row, no task has run.
    manifests = [part.manifest for part in parts] or [
        job.diff(*job.empty_sides()).write_part(folder, "empty")
    ]
    _tabdelta.join_parts(folder, manifests, counted.get(_tasks.UNCHANGED, 0))


def _merged(carried: list[list[int | None]], job: Job, fields: list[list[T.StructField]]) -> list[Column]:
    """One column for both sides. Where their types differ, it has the wider exact number, or else text."""
    columns = []
    for pair in carried:
        own = [(at, n) for at, n in enumerate(pair) if n is not None]
        types = [fields[at][n].dataType for at, n in own]
        values = [F.col(column_name(at, n)) for at, n in own]
        if types[0].simpleString() != types[-1].simpleString() and not all(
            isinstance(each, T.IntegralType) for each in types
        ):
            values = values if _fit_one_decimal(types) else [value.cast("string") for value in values]
        columns.append(F.coalesce(*values).alias(job.schemas[own[-1][0]].names[own[-1][1]]))
    return columns


def _fit_one_decimal(types: list[T.DataType]) -> bool:
    most_digits, long_digits = 38, 20
    exact = [
        (each.precision - each.scale, each.scale) if isinstance(each, T.DecimalType) else (long_digits, 0)
        for each in types
    ]
    are_exact = all(isinstance(each, T.DecimalType | T.IntegralType) for each in types)
    return are_exact and sum(map(max, zip(*exact, strict=True))) <= most_digits
