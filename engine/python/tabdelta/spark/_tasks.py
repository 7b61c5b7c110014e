"""What runs on the executors.

Rows cross the shuffle as packets of Arrow data, so Spark converts each row only once. All that is
known of keys and values comes from the engine.
"""

import json
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from .. import _tabdelta
from .._options import Setting, settings
from ..errors import DuplicateKeyError

CHANGE_TYPE = "_change_type"
#: Each kind of rows, with its change type and its side.
FEED = {
    "inserts": ("insert", 1),
    "before": ("update_preimage", 0),
    "updates": ("update_postimage", 1),
    "deletes": ("delete", 0),
}
UNCHANGED, REPEATED = "unchanged", "repeated"
PACKET = "bucket int, side int, data binary"
PACKETS = pa.schema({"bucket": pa.int32(), "side": pa.int32(), "data": pa.binary()})

#: What a task gathers before it divides rows among the buckets.
GATHERED_BYTES = 48 << 20
#: Spark hands a task 10,000 packets at a time, whatever their size.
PACKET_BYTES = 32 << 10
#: What the engine gets at a time.
BATCH_BYTES = 4 << 20
HASHES = [pa.field(name, pa.int64()) for name in ("key_low", "key_high", "fingerprint")]


def column_name(side: int, position: int) -> str:
    """A name that no table's own can clash with, or Spark misread."""
    return f"{('old', 'new')[side]}_{position}"


@dataclass(frozen=True)
class Job:
    schemas: tuple[pa.Schema, pa.Schema]
    comparison: list[tuple[str, Setting]]
    resources: list[tuple[str, Setting]]
    seed: int
    buckets: int

    def empty_sides(self) -> list[pa.Table]:
        return [schema.empty_table() for schema in self.schemas]

    def hasher(self) -> _tabdelta.Hasher:
        old, new = self.empty_sides()
        return _tabdelta.Hasher(old, new, self.seed, self.comparison)

    def diff(self, old: pa.RecordBatchReader, new: pa.RecordBatchReader) -> _tabdelta.StoredDiff:
        return _tabdelta.diff([old], [new], 0, self.comparison + self.resources)

    def carried_columns(self) -> list[list[int | None]]:
        """For each column of the result, its position on each side."""
        return self.hasher().carried_columns()

    def is_wide(self) -> bool:
        """Whether a row is so much more than its key and its hashes that it pays to read it twice."""
        return len(self.schemas[1]) > len(self.hasher().key_positions()[1]) + len(HASHES) + 1

    def result_schema(self, columns: list[str]) -> pa.Schema:
        types = {
            column_name(side, n): own for side in (0, 1) for n, own in enumerate(self.schemas[side].types)
        }
        types |= {CHANGE_TYPE: pa.string(), "rows": pa.int64()}
        return pa.schema([(name, types[name]) for name in columns])

    def packet_schema(self, side: int, fingerprints: bool) -> pa.Schema:
        if not fingerprints:
            return self.schemas[side]
        key = self.hasher().key_positions()[side]
        return pa.schema(
            [*HASHES, *(self.schemas[side].field(n).with_name(column_name(side, n)) for n in key)]
        )


def gathered(batches: Iterable[pa.RecordBatch], most_bytes: int) -> Iterator[pa.RecordBatch]:
    """Small batches joined into larger ones."""
    some, size = [], 0
    for batch in batches:
        some.append(batch)
        size += batch.get_total_buffer_size()
        if size >= most_bytes:
            yield from pa.Table.from_batches(some).combine_chunks().to_batches()
            some, size = [], 0
    if some:
        yield from pa.Table.from_batches(some).combine_chunks().to_batches()


def scatter(
    job: Job, side: int, fingerprints: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A side's rows, or only their hashes and keys, as packets for the buckets.

    They wait in a file until the input has ended. With tens of megabytes under way in both directions,
    the socket to the JVM can stall for good.
    """
    with tempfile.TemporaryFile() as file:
        for batch in packed(job, side, fingerprints, batches):
            file.write(batch.serialize())
        file.seek(0)
        yield from unpacked(file, PACKETS)


def packed(
    job: Job, side: int, fingerprints: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    hasher, schema = job.hasher(), job.packet_schema(side, fingerprints)
    key = hasher.key_positions()[side]

    def with_bucket(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = pa.RecordBatch.from_arrays(batch.columns, schema=job.schemas[side])
        hashed = pa.RecordBatchReader.from_stream(hasher.hash(batch, side == 1, job.buckets))
        *hashes, buckets = hashed.read_next_batch().columns
        columns = [*hashes, *batch.select(key).columns] if fingerprints else batch.columns
        return pa.RecordBatch.from_arrays(
            [*columns, buckets], schema=schema.append(pa.field("bucket", pa.int32()))
        )

    for rows in gathered((with_bucket(batch) for batch in batches if len(batch)), GATHERED_BYTES):
        buckets, data = [], []
        order = pc.sort_indices(rows.column(len(schema)))
        runs = pc.run_end_encode(rows.column(len(schema)).take(order))
        rows, start = rows.remove_column(len(schema)).take(order), 0
        step = max(1, PACKET_BYTES * len(rows) // max(1, rows.nbytes))
        for bucket, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            for first in range(start, end, step):
                buckets.append(bucket)
                data.append(rows.slice(first, min(step, end - first)).serialize().to_pybytes())
            start = end
        yield pa.record_batch([buckets, [side] * len(data), data], schema=PACKETS)


@contextmanager
def sides_of(
    job: Job, fingerprints: bool, packets: Iterable[pa.RecordBatch]
) -> Iterator[list[pa.RecordBatchReader]]:
    """A partition's two tables. They wait in files that have no names, so they need not fit in memory."""
    with tempfile.TemporaryFile() as old, tempfile.TemporaryFile() as new:
        for batch in packets:
            for side, data in zip(batch["side"].to_pylist(), batch["data"], strict=True):
                (old, new)[side].write(data.as_buffer())
        readers = []
        for side, file in enumerate((old, new)):
            file.seek(0)
            schema = job.packet_schema(side, fingerprints)
            readers.append(
                pa.RecordBatchReader.from_batches(schema, gathered(unpacked(file, schema), BATCH_BYTES))
            )
        yield readers


def unpacked(file: IO[bytes], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for message in pa.ipc.MessageReader.open_stream(file):
        yield pa.ipc.read_record_batch(message, schema)


def feed(
    kept: _tabdelta.StoredDiff, schema: pa.Schema, names: list[list[str]], constants: dict[str, Any]
) -> Iterator[pa.RecordBatch]:
    """The changed rows. `names` are what `schema` calls the columns of each side's."""
    for kind, (change_type, side) in FEED.items():
        for batch in pa.RecordBatchReader.from_stream(kept.rows(kind)):
            columns = dict(zip(names[side], batch.columns, strict=True))
            yield filled(schema, len(batch), columns, {CHANGE_TYPE: change_type, **constants})


def filled(
    schema: pa.Schema, rows: int, columns: dict[str, pa.Array], constants: dict[str, Any]
) -> pa.RecordBatch:
    """A batch in which every column that is not given is constant, or NULL."""

    def column(field: pa.Field) -> pa.Array:
        if field.name in constants:
            return pa.repeat(pa.scalar(constants[field.name], field.type), rows)
        return columns[field.name] if field.name in columns else pa.nulls(rows, field.type)

    return pa.RecordBatch.from_arrays([column(field) for field in schema], schema=schema)


def moved_keys(job: Job, columns: list[str], packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = job.result_schema(columns)
    with sides_of(job, True, packets) as (old, new):
        names = [old.schema.names, new.schema.names]
        flags = settings(key=[field.name for field in HASHES[:2]])
        try:
            kept = _tabdelta.diff([old], [new], 0, flags + job.resources)
        except DuplicateKeyError:
            yield filled(schema, 1, {}, {CHANGE_TYPE: REPEATED, "rows": 1})
            return
    yield filled(schema, 1, {}, {CHANGE_TYPE: UNCHANGED, "rows": json.loads(kept.summary())["unchanged"]})
    yield from feed(kept, schema, names, {"rows": 1})


def changed_rows(job: Job, columns: list[str], packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = job.result_schema(columns)
    with sides_of(job, False, packets) as (old, new):
        kept = job.diff(old, new)
    positions = [
        sorted(n for n in side if n is not None) for side in zip(*job.carried_columns(), strict=True)
    ]
    yield from feed(kept, schema, [[column_name(side, n) for n in positions[side]] for side in (0, 1)], {})


def write_part(job: Job, folder: str, packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yields the part's manifest, and how many rows it was made from. Each attempt has its own name."""
    with sides_of(job, False, packets) as (old, new):
        kept = job.diff(old, new)
    counts = json.loads(kept.summary())
    rows = counts["inserts"] + counts["deletes"] + 2 * (counts["updates"] + counts["unchanged"])
    yield pa.record_batch({"manifest": [kept.write_part(folder, uuid.uuid4().hex)], "rows": [rows]})
