"""The changed rows as a DataFrame."""

from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ..errors import ReadError
from ._job import CHANGE_TYPE, FEED, Job, batches_of, column_name
from ._tasks import compared
from ._types import MOST_DIGITS, for_spark

WALL_CLOCK = "yyyy-MM-dd HH:mm:ss.SSSSSS"
INSTANT = f"{WALL_CLOCK}XXX"


def filled(schema: pa.Schema, rows: int, columns: dict[str, pa.Array], **constants: object) -> pa.RecordBatch:
    """A batch in which every column that is not given is constant, or NULL."""

    def column(field: pa.Field) -> pa.Array:
        if field.name in constants:
            return pa.repeat(pa.scalar(constants[field.name], field.type), rows)
        return columns[field.name] if field.name in columns else pa.nulls(rows, field.type)

    return pa.RecordBatch.from_arrays([column(field) for field in schema], schema=schema)


def changes(shuffled: DataFrame, job: Job, fields: list[list[T.StructField]]) -> DataFrame:
    """Compares each partition of packets. `fields` are each side's columns, as Spark has them."""
    both = T.StructType([T.StructField(CHANGE_TYPE, T.StringType()), *fields[0], *fields[1]])
    merged = (_merged(job, pair, fields) for pair in job.hasher().carried_columns())
    return shuffled.mapInArrow(partial(_changed_rows, job), both).select(CHANGE_TYPE, *merged)


def _changed_rows(job: Job, packets: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    kept, _ = compared(job, packets)
    types = {
        column_name(side, n): for_spark(own)
        for side in (0, 1)
        for n, own in enumerate(job.schemas[side].types)
    }
    schema = pa.schema({CHANGE_TYPE: pa.string(), **types})
    carried = [
        sorted(n for n in side if n is not None) for side in zip(*job.hasher().carried_columns(), strict=True)
    ]
    for kind, (change_type, side) in FEED.items():
        for batch in batches_of(kept.rows(kind)):
            own = zip(carried[side], batch.schema.names, batch.columns, strict=True)
            columns = {column_name(side, n): _in_sparks_type(name, values) for n, name, values in own}
            yield filled(schema, len(batch), columns, **{CHANGE_TYPE: change_type})


def _in_sparks_type(name: str, values: pa.Array) -> pa.Array:
    try:
        return values.cast(for_spark(values.type))
    except pa.ArrowInvalid as cause:
        raise ReadError(f"Spark has no type for the values of {name!r} ({cause}); use output=") from None


def _merged(job: Job, pair: list[int | None], fields: list[list[T.StructField]]) -> Column:
    """One column for both sides. Where their types differ, it has the wider exact number, or else text."""
    own = [(side, n) for side, n in enumerate(pair) if n is not None]
    types = [fields[side][n].dataType for side, n in own]
    values = [F.col(column_name(side, n)) for side, n in own]
    are_alike = types[0].simpleString() == types[-1].simpleString()
    if not (are_alike or all(isinstance(each, T.IntegralType) for each in types) or _fit_one_decimal(types)):
        values = list(map(_as_text, values, types))
    side, n = own[-1]
    return F.coalesce(*values).alias(job.schemas[side].names[n])


def _as_text(value: Column, own: T.DataType) -> Column:
    """A plain cast would drop an instant's offset and the names of a struct's members."""
    if isinstance(own, T.StructType | T.ArrayType | T.MapType):
        return F.to_json(value, {"timestampFormat": INSTANT, "timestampNTZFormat": WALL_CLOCK})
    return F.date_format(value, INSTANT) if isinstance(own, T.TimestampType) else value.cast("string")


def _fit_one_decimal(types: list[T.DataType]) -> bool:
    long_digits = 20
    exact = [
        (each.precision - each.scale, each.scale) if isinstance(each, T.DecimalType) else (long_digits, 0)
        for each in types
    ]
    are_exact = all(isinstance(each, T.DecimalType | T.IntegralType) for each in types)
    return are_exact and sum(map(max, zip(*exact, strict=True))) <= MOST_DIGITS
