"""What every task of a diff is told."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from .. import _tabdelta
from .._options import ArrowStream, Setting, settings

CHANGE_TYPE = "_change_type"
#: Each kind of rows, with its change type and its side.
FEED = {
    "inserts": ("insert", 1),
    "before": ("update_preimage", 0),
    "updates": ("update_postimage", 1),
    "deletes": ("delete", 0),
}
#: What the engine gives for each row.
HASHES = pa.schema(
    {"key_low": pa.int64(), "key_high": pa.int64(), "fingerprint": pa.int64(), "bucket": pa.int32()}
)

#: What an executor does with the rows of a partition.
Task: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]


def column_name(side: int, position: int) -> str:
    """A name that no table's own can clash with, or Spark misread."""
    return f"{('old', 'new')[side]}_{position}"


def batches_of(stream: object) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_stream(stream)


@dataclass(frozen=True)
class Job:
    schemas: tuple[pa.Schema, pa.Schema]
    #: What messages call the tables.
    names: tuple[str, str]
    flags: list[tuple[str, Setting]]
    seed: int
    buckets: int

    def empty_sides(self) -> list[pa.RecordBatchReader]:
        return [pa.RecordBatchReader.from_batches(schema, []) for schema in self.schemas]

    def hasher(self) -> _tabdelta.Hasher:
        old, new = self.empty_sides()
        return _tabdelta.Hasher(old, new, self.names, self.seed, self.flags)

    def diff(self, old: ArrowStream, new: ArrowStream) -> _tabdelta.StoredDiff:
        return _tabdelta.diff([old], [new], 0, self.flags)

    def diff_hashes(self, old: ArrowStream, new: ArrowStream) -> _tabdelta.StoredDiff:
        """For tables of `HASHES`, each with further columns that the other lacks."""
        resources = [flag for flag in self.flags if flag[0] in ("memory", "threads", "temp_dir")]
        return _tabdelta.diff([old], [new], 0, settings(key=HASHES.names[:2]) + resources)
