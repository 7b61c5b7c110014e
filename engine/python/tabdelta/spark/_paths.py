"""Parquet tables that the executors read with the engine, and the way to compare two.

Each row's hashes and place are shuffled. The places of those that differ go back to tasks that read
just those rows. The driver sees only the files' footers.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from .. import _tabdelta
from .._options import Setting
from . import _tasks
from ._job import HASHES, Job, Task, batches_of, column_name
from ._packets import PACKET, Addressed, Partition, notes, packed
from ._result import filled
from ._types import for_packets, spark_field

ROWS_PER_TASK = 2_000_000
#: A row's place is its split's number among all, and then this many bits for the row in that.
ROW_BITS = 32
PLACES = pa.schema({"place": pa.int64(), "unchanged": pa.int64()})


class Split(NamedTuple):
    side: int
    #: The engine's description of one version of a file.
    file: str
    number: int
    #: Splits whose keys are stored as the same bytes have the same of this.
    glimpse: int


@dataclass
class Files:
    """Opens files on an executor, and keeps the latest of each side open."""

    schemas: dict[int, pa.Schema]
    flags: list[tuple[str, Setting]]

    def __post_init__(self) -> None:
        self.latest: dict[int, tuple[str, _tabdelta.ParquetFile]] = {}

    def of(self, split: Split) -> _tabdelta.ParquetFile:
        if split.side not in self.latest or self.latest[split.side][0] != split.file:
            columns = pa.RecordBatchReader.from_batches(self.schemas[split.side], [])
            opened = _tabdelta.ParquetFile(split.file, columns, split.side == 1, self.flags)
            self.latest[split.side] = split.file, opened
        return self.latest[split.side][1]

    def read(
        self, split: Split, columns: list[int] | None = None, rows: list[int] | None = None
    ) -> pa.RecordBatchReader:
        every = list(range(len(self.schemas[split.side])))
        return batches_of(self.of(split).read(split.number, columns or every, rows))


class Parquet:
    """A file, a folder or a glob as one side of a diff."""

    def __init__(self, spark: SparkSession, path: str, at: int, flags: list[tuple[str, Setting]]) -> None:
        self.spark, self.name, self.at, self.flags = spark, path, at, flags
        self.table = _tabdelta.ParquetTable(path, at == 1, flags)
        stored = batches_of(self.table.columns()).schema
        self.schema = pa.schema(field.with_type(for_packets(field.type)) for field in stored)
        self.fields = [spark_field(column_name(at, n), field) for n, field in enumerate(self.schema)]

    def splits(self, key: list[int]) -> list[Split]:
        files = self.table.files(key)
        return [
            Split(self.at, file, *numbered) for file, glimpses in files for numbered in enumerate(glimpses)
        ]

    def mapped(self, task: Task, result: str, columns: list[int] | None = None) -> DataFrame:
        """Gives `task` the rows of some splits at a time, with some of their columns or all."""
        splits, files = self.splits([0]), Files({self.at: self.schema}, self.flags)
        tasks = _task_count(self.table.rows(), len(splits))

        def run(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            own = (splits[at] for at in _numbers(numbers))
            return task(batch for split in own for batch in files.read(split, columns))

        return self.spark.range(0, len(splits), numPartitions=tasks).mapInArrow(run, result)

    def confirm_intact(self) -> None:
        self.table.confirm_intact()


def _task_count(rows: int, items: int) -> int:
    return max(1, min(items, -(-rows // ROWS_PER_TASK)))


def _numbers(batches: Iterable[pa.RecordBatch]) -> Iterator[int]:
    return (number for batch in batches for number in batch.column(0).to_pylist())


def candidates(job: Job, old: Parquet, new: Parquet) -> DataFrame:
    """The packets of the rows whose fingerprints differ."""
    keys = job.hasher().key_positions()
    splits = old.splits(keys[0]) + new.splits(keys[1])
    groups = _paired(splits)
    tasks = _task_count(old.table.rows() + new.table.rows(), len(groups))
    numbers = old.spark.range(0, len(groups), numPartitions=tasks)
    hashes = numbers.mapInArrow(partial(_scatter_hashes, job, splits, groups), PACKET)
    places = hashes.repartition("bucket").mapInArrow(
        partial(_moved_places, job), "place long, unchanged long"
    )
    # Left to itself, Spark would judge the work by the size of the places, and not of their splits.
    by_split = places.repartition(tasks, F.shiftright("place", ROW_BITS)).sortWithinPartitions("place")
    return by_split.mapInArrow(partial(_scatter_rows, job, splits), PACKET)


def _paired(splits: list[Split]) -> list[list[int]]:
    """The numbers of all splits. One of OLD has one of NEW beside it if their keys look the same."""
    groups: list[list[int]] = []
    waiting: defaultdict[int, deque[list[int]]] = defaultdict(deque)
    for at, split in enumerate(splits):
        if split.side == 1 and waiting[split.glimpse]:
            waiting[split.glimpse].popleft().append(at)
        else:
            groups.append([at])
            waiting[split.glimpse].extend(groups[-1:] if split.side == 0 else [])
    return groups


def _hash_schema(side: int) -> pa.Schema:
    return HASHES.append(pa.field(column_name(side, 0), pa.int64()))


def _scatter_hashes(
    job: Job, splits: list[Split], groups: list[list[int]], numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    hasher, files = job.hasher(), Files(dict(enumerate(job.schemas)), job.flags)

    def hashes_of(group: list[int]) -> Iterator[Addressed]:
        first, last = splits[group[0]], splits[group[-1]]
        are_twins = len(group) == 2 and hasher.are_twins(
            files.of(first), files.of(last), (first.number, last.number)
        )
        hashes = None
        for at in group:
            split = splits[at]
            # Of twins only one's key is decoded, since it may yet be repeated elsewhere.
            if hashes is None or not are_twins:
                stream = hasher.hash_split(files.of(split), split.number, are_twins, job.buckets)
                hashes = batches_of(stream).read_next_batch()
            files.of(split).confirm_intact()
            places = pc.cumulative_sum(pa.repeat(1, len(hashes)), start=(at << ROW_BITS) - 1)
            rows = pa.record_batch([*hashes.columns, places], schema=_hash_schema(split.side))
            yield split.side, rows, hashes["bucket"]

    return packed(addressed for at in _numbers(numbers) for addressed in hashes_of(groups[at]))


def _moved_places(job: Job, packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with Partition([_hash_schema(0), _hash_schema(1)], packets) as partition:
        for _, batch in partition.moved(job):
            yield filled(PLACES, len(batch), {"place": batch.column(len(HASHES))})
    yield filled(PLACES, 1, {}, unchanged=partition.unchanged)


def _scatter_rows(
    job: Job, splits: list[Split], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    files, unchanged = Files(dict(enumerate(job.schemas)), job.flags), 0

    def places() -> Iterator[int]:
        nonlocal unchanged
        for batch in batches:
            unchanged += pc.sum(batch["unchanged"]).as_py() or 0
            yield from batch["place"].drop_null().to_pylist()

    def rows() -> Iterator[Addressed]:
        for at, own in groupby(places(), lambda place: place >> ROW_BITS):
            wanted = [place - (at << ROW_BITS) for place in own]
            yield from _tasks.addressed(job, splits[at].side, files.read(splits[at], rows=wanted))

    yield from packed(rows())
    yield notes([0], unchanged, [0])
