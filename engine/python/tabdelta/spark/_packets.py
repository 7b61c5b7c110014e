"""Rows cross the shuffle as packets of Arrow data, which Spark moves without a look inside."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import DuplicateKeyError
from ._job import FEED, Job, batches_of

PACKET = "bucket int, side int, data binary"
PACKETS = pa.schema({"bucket": pa.int32(), "side": pa.int32(), "data": pa.binary()})
#: The side of a packet that holds two numbers as text: some unchanged rows, and a checksum.
NOTE = 2

#: What a task gathers before it divides rows among the buckets.
GATHERED_BYTES = 48 << 20
#: Spark hands a task 10,000 packets at a time, whatever their size.
PACKET_BYTES = 32 << 10
#: What the engine gets at a time.
BATCH_BYTES = 4 << 20

#: A side, some of its rows, and the bucket of each.
Addressed = tuple[int, pa.RecordBatch, pa.Array]


def packed(batches: Iterable[Addressed]) -> Iterator[pa.RecordBatch]:
    """The packets wait in a file until the input has ended.

    With tens of megabytes under way in both directions, the socket to the JVM can stall for good.
    """
    waiting: list[list[Addressed]] = [[], []]
    sizes = [0, 0]
    with tempfile.TemporaryFile() as file:
        for side, rows, buckets in (addressed for addressed in batches if len(addressed[1])):
            waiting[side].append((side, rows, buckets))
            sizes[side] += rows.nbytes
            if sizes[side] >= GATHERED_BYTES:
                file.write(_packets(waiting[side]).serialize())
                waiting[side], sizes[side] = [], 0
        for rest in filter(None, waiting):
            file.write(_packets(rest).serialize())
        file.seek(0)
        yield from _unpacked(file, PACKETS)


def _packets(batches: list[Addressed]) -> pa.RecordBatch:
    sides, pieces, addresses = zip(*batches, strict=True)
    of_rows = pa.concat_arrays(addresses)
    order = pc.sort_indices(of_rows)
    runs = pc.run_end_encode(of_rows.take(order))
    (rows,) = _joined(pieces).take(order).to_batches()
    step = max(1, PACKET_BYTES * len(rows) // max(1, rows.nbytes))
    buckets, data, start = [], [], 0
    for bucket, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        for first in range(start, end, step):
            buckets.append(bucket)
            data.append(rows.slice(first, min(step, end - first)).serialize().to_pybytes())
        start = end
    return pa.record_batch([buckets, [sides[0]] * len(data), data], schema=PACKETS)


def notes(buckets: list[int], unchanged: int, checksums: list[int]) -> pa.RecordBatch:
    data = [f"{unchanged} {checksum}".encode() for checksum in checksums]
    return pa.record_batch([buckets, [NOTE] * len(data), data], schema=PACKETS)


class Partition(ExitStack):
    """What one task has received. Its rows wait in files that have no names, and need not fit in memory."""

    def __init__(self, schemas: Sequence[pa.Schema], packets: Iterable[pa.RecordBatch]) -> None:
        super().__init__()
        self.schemas = schemas
        self.files = [self.enter_context(tempfile.TemporaryFile()) for _ in schemas]  # noqa: SIM115
        self.unchanged = self.checksum = 0
        for batch in packets:
            for side, data in zip(batch["side"].to_pylist(), batch["data"], strict=True):
                if side == NOTE:
                    unchanged, checksum = map(int, data.as_py().split())
                    self.unchanged += unchanged
                    self.checksum += checksum
                else:
                    self.files[side].write(data.as_buffer())

    def rows(self, side: int) -> pa.RecordBatchReader:
        self.files[side].seek(0)
        batches = _gathered(_unpacked(self.files[side], self.schemas[side]))
        return pa.RecordBatchReader.from_batches(self.schemas[side], batches)

    def moved(self, job: Job) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Of a partition of hashes, the rows that differ and their sides. It counts the others."""
        try:
            kept = job.diff_hashes(self.rows(0), self.rows(1))
        except DuplicateKeyError:
            # The diff of the whole rows can say which keys repeat.
            return ((side, batch) for side in (0, 1) for batch in self.rows(side))
        self.unchanged += json.loads(kept.summary())["unchanged"]
        return ((side, batch) for kind, (_, side) in FEED.items() for batch in batches_of(kept.rows(kind)))


def _unpacked(file: IO[bytes], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for message in pa.ipc.MessageReader.open_stream(file):
        yield pa.ipc.read_record_batch(message, schema)


def _joined(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    return pa.Table.from_batches(batches).combine_chunks()


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches joined into larger ones."""
    some, size = [], 0
    for batch in batches:
        some.append(batch)
        size += batch.get_total_buffer_size()
        if size >= BATCH_BYTES:
            yield from _joined(some).to_batches()
            some, size = [], 0
    if some:
        yield from _joined(some).to_batches()
