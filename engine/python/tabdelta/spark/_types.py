"""Arrow's types in the forms that a shuffle and Spark can take."""

from collections.abc import Callable

import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

MOST_DIGITS = 38
VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
#: Types that Spark lacks, each with one that holds the same values.
WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}


def _with_members(own: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    def field(member: pa.Field) -> pa.Field:
        return member.with_type(change(member.type))

    match own:
        case pa.MapType():
            return pa.map_(field(own.key_field), field(own.item_field))
        case pa.LargeListType():
            return pa.large_list(field(own.value_field))
        case pa.FixedSizeListType():
            return pa.list_(field(own.value_field), own.list_size)
        case pa.ListType():
            return pa.list_(field(own.value_field))
        case pa.StructType():
            return pa.struct(map(field, own))
        case _:
            return own


def for_packets(own: pa.DataType) -> pa.DataType:
    """The same type without dictionaries and views, whose values lie outside their rows."""
    match own:
        case pa.BaseExtensionType():
            return own
        case pa.DictionaryType():
            return for_packets(own.value_type)
        case _:
            return VIEWS.get(own, _with_members(own, for_packets))


def for_spark(own: pa.DataType) -> pa.DataType:
    """A cast to it fails if it would lose anything, such as a time's nanoseconds."""
    match own:
        case pa.BaseExtensionType():
            return for_spark(own.storage_type)
        case pa.TimestampType():
            return pa.timestamp("us", own.tz)
        case pa.DurationType():
            return pa.duration("us")
        case pa.Time32Type() | pa.Time64Type():
            return pa.string()
        case _ if pa.types.is_decimal(own):
            return pa.decimal128(own.precision, own.scale) if own.precision <= MOST_DIGITS else pa.string()
        case pa.FixedSizeBinaryType():
            return pa.binary()
        case pa.LargeListType() | pa.FixedSizeListType():
            return for_spark(pa.list_(own.value_field))
        case _:
            return WIDER.get(own, _with_members(own, for_spark))


def spark_field(name: str, field: pa.Field) -> T.StructField:
    return T.StructField(name, from_arrow_type(for_spark(field.type), prefer_timestamp_ntz=True))
