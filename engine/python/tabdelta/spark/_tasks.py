"""What runs on the executors in any diff. All that is known of keys and values comes from the engine."""

import uuid
from collections.abc import Iterable, Iterator

import pyarrow as pa

from .. import _tabdelta
from ..errors import ReadError
from ._job import Job, batches_of
from ._packets import Addressed, Partition, packed


def telling_values(job: Job, side: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """One row, with the few values of each surveyed column that say how it is spelled."""
    hasher = job.hasher()
    schema = pa.schema(job.schemas[side].field(at) for at in hasher.columns_to_survey(side == 1))
    rows = (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in batches)
    texts = hasher.telling_values(pa.RecordBatchReader.from_batches(schema, rows), side == 1)
    yield pa.record_batch({"texts": pa.array([texts], pa.list_(pa.list_(pa.string())))})


def hashes_of(job: Job, hasher: _tabdelta.Hasher, side: int, columns: list[pa.Array]) -> pa.RecordBatch:
    rows = pa.RecordBatch.from_arrays(columns, schema=job.schemas[side])
    return batches_of(hasher.hash(rows, side == 1, job.buckets)).read_next_batch()


def addressed(job: Job, side: int, batches: Iterable[pa.RecordBatch]) -> Iterator[Addressed]:
    hasher = job.hasher()
    for batch in batches:
        rows = pa.RecordBatch.from_arrays(batch.columns, schema=job.schemas[side])
        yield side, rows, hashes_of(job, hasher, side, rows.columns)["bucket"]


def scatter(job: Job, side: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return packed(addressed(job, side, batches))


def compared(job: Job, packets: Iterable[pa.RecordBatch]) -> tuple[_tabdelta.StoredDiff, int]:
    """A partition's diff, and how many more rows earlier steps have found unchanged."""
    with Partition(job.schemas, packets) as partition:
        if partition.checksum % 2**64:
            raise ReadError(
                'a table gave other rows when it was read again; cache it, or pass shuffle="rows"'
            )
        return job.diff(partition.rows(0), partition.rows(1)), partition.unchanged


def write_part(job: Job, folder: str, packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields the part's manifest. Each attempt has its own name."""
    kept, unchanged = compared(job, packets)
    yield pa.record_batch({"manifest": [kept.write_part(folder, uuid.uuid4().hex)], "unchanged": [unchanged]})
