//! Reads a binary COPY through connectorx's parser into Arrow builders.
//!
//! connectorx would round decimals and clamp dates, so those columns are declared to it as the
//! integers and bytes that they are on the wire, and decoded here.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal64Type, Decimal128Type, Int32Type, Int64Type};
use arrow_schema::{DataType, Field};
use connectorx::sources::postgres::{
    PostgresBinarySourcePartitionParser, PostgresSourceError, PostgresTypeSystem,
};
use connectorx::sources::{PartitionParser, Produce};
use postgres::binary_copy::BinaryCopyOutIter;
use postgres::types::Type;
use tabdelta_core::BoxError;

use super::odd_values::{lists, times_as_text};
use super::session::Session;
use super::{BACKEND, explain};
use crate::Result;
use crate::batcher::{Batcher, Builder};
use crate::column::{Class, Column, Misfit};
use crate::connection::{Emit, Select};

/// Days from 1970 to 2000, where PostgreSQL counts from.
const EPOCH_DAYS: i64 = 10_957;
pub(super) const DAY_MICROSECONDS: i64 = 86_400_000_000;

/// The years 1 to 9999, in days from 2000. Other programs disagree about the rest.
const PLAIN_DAYS: Range<i64> = -730_119..2_921_940;

pub(super) fn read(session: &mut Session, select: &Select, emit: Emit<'_>) -> Result<()> {
    let (fields, statement) = (select.schema.fields(), statement(session, select)?);
    let columns = select.columns.iter().zip(fields);
    let wire: Vec<Type> = columns.map(|(column, field)| layout(column, field).0).collect();
    let rows =
        BinaryCopyOutIter::new(session.login.client.copy_out(&statement).map_err(explain)?, &wire);
    let mut parser = PostgresBinarySourcePartitionParser::new(
        rows,
        &wire.iter().map(PostgresTypeSystem::from).collect::<Vec<_>>(),
    );
    let mut batcher = Batcher::new(select, |column, field| layout(column, field).1, convert, emit);
    loop {
        let (rows, is_last) = parser.fetch_next().map_err(unwrap)?;
        for _ in 0..rows {
            let mut bytes = 0;
            for (builder, field) in batcher.builders.iter_mut().zip(fields) {
                bytes += append(&mut parser, builder, field)?;
            }
            batcher.bytes += bytes;
            batcher.end_row()?;
        }
        if is_last {
            return batcher.flush();
        }
    }
}

fn statement(session: &mut Session, select: &Select) -> Result<String> {
    let (mut expressions, mut switches_settings) = (Vec::new(), false);
    for (column, field) in select.columns.iter().zip(select.schema.fields()) {
        let name = format!("t.{}", BACKEND.quote(&column.name));
        let is_text = layout(column, field).0 == Type::TEXT;
        expressions.push(match column.class {
            Class::Decimal(..) if is_text => format!("{name}::numeric::text"),
            Class::Decimal(..) if column.base_type == "money" => format!("{name}::numeric"),
            Class::Array(_) if column.base_type == "money[]" => format!("{name}::numeric[]::text"),
            // A cast is not always the type's own text: inet gains a mask, and xml keeps a declaration.
            Class::Other
            | Class::Array(_)
            | Class::Range(_)
            | Class::Multirange(_)
            | Class::Interval => {
                let plain = session.text_forms()?.shaping([column].into_iter()).plain_text(&name);
                switches_settings |= plain.is_some();
                let text = plain.unwrap_or(format!("concat({name})"));
                format!("CASE WHEN num_nonnulls({name}) = 1 THEN {text} END")
            }
            _ if is_text => format!("{name}::text"),
            _ => name,
        });
    }
    let from = match switches_settings {
        // The OFFSET has a view's expressions worked out first.
        true => {
            let names = BACKEND.list("t.", select.columns.iter().map(|column| &column.name));
            &format!("(SELECT {names} FROM {} OFFSET 0) t", select.from)
        }
        false => &select.from,
    };
    Ok(format!("COPY (SELECT {} FROM {from}) TO STDOUT (FORMAT binary)", expressions.join(", ")))
}

/// What a field's values look like on the wire, and what collects them.
fn layout(column: &Column, field: &Field) -> (Type, Builder) {
    let data_type = match column.class {
        Class::Date => &DataType::Int32,
        Class::Timestamp | Class::Instant => &DataType::Int64,
        Class::Array(_) => &DataType::Utf8,
        _ => field.data_type(),
    };
    match data_type {
        DataType::Boolean => (Type::BOOL, Builder::Boolean(BooleanBuilder::new())),
        DataType::Int16 => (Type::INT2, Builder::Int16(Int16Builder::new())),
        DataType::Int32 => (Type::INT4, Builder::Int32(Int32Builder::new())),
        DataType::Int64 | DataType::Time64(_) => (Type::INT8, Builder::Int64(Int64Builder::new())),
        DataType::Float32 => (Type::FLOAT4, Builder::Float32(Float32Builder::new())),
        DataType::Float64 => (Type::FLOAT8, Builder::Float64(Float64Builder::new())),
        DataType::Decimal128(..) => (Type::BYTEA, Builder::Decimal(Decimal128Builder::new())),
        DataType::Utf8 => (Type::TEXT, Builder::Text(StringBuilder::new())),
        _ => (Type::BYTEA, Builder::Bytes(BinaryBuilder::new())),
    }
}

/// Returns the length of a value that has one.
#[inline(always)]
fn append(
    parser: &mut PostgresBinarySourcePartitionParser<'_>,
    builder: &mut Builder,
    field: &Field,
) -> Result<usize> {
    match builder {
        Builder::Boolean(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Int16(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Int32(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Int64(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Float32(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Float64(builder) => builder.append_option(parser.produce().map_err(unwrap)?),
        Builder::Decimal(builder) => match Produce::<Option<Vec<u8>>>::produce(parser)
            .map_err(unwrap)?
        {
            Some(wire) => builder.append_value(
                decimal(&wire, field.data_type()).ok_or_else(|| Misfit(field.name().clone()))?,
            ),
            None => builder.append_null(),
        },
        Builder::Text(builder) => {
            let text: Option<&str> = parser.produce().map_err(unwrap)?;
            builder.append_option(text);
            return Ok(text.map_or(0, str::len));
        }
        Builder::Bytes(builder) => {
            let bytes: Option<Vec<u8>> = parser.produce().map_err(unwrap)?;
            builder.append_option(bytes.as_ref());
            return Ok(bytes.map_or(0, |bytes| bytes.len()));
        }
        Builder::UInt64(_) => unreachable!("PostgreSQL has no unsigned integers"),
    }
    Ok(0)
}

/// A numeric is four 16-bit words (count, weight, sign, scale) and then digits in base 10,000.
#[inline]
fn decimal(wire: &[u8], data_type: &DataType) -> Option<i128> {
    let (&DataType::Decimal128(_, scale), [_, weight, sign, _, digits @ ..]) =
        (data_type, wire.as_chunks::<2>().0)
    else {
        return None;
    };
    const POWERS: [i128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    // The column's precision bounds the sum, so nothing here overflows.
    let (mut units, mut places) =
        (0i128, 4 * i32::from(i16::from_be_bytes(*weight)) + i32::from(scale));
    for digit in digits.iter().map(|digit| u16::from_be_bytes(*digit)) {
        // What lies past the scale is zeros.
        let worth = match places {
            -3 => i128::from(digit / 1000),
            -2 => i128::from(digit / 100),
            -1 => i128::from(digit / 10),
            _ => POWERS.get(places as usize)?.wrapping_mul(digit.into()),
        };
        units = units.checked_add(worth)?;
        places -= 4;
    }
    match u16::from_be_bytes(*sign) {
        0 => Some(units),
        0x4000 => Some(-units),
        _ => None,
    }
}

fn convert(array: ArrayRef, column: &Column, field: &Field) -> Result<ArrayRef> {
    let misfit = || Misfit(field.name().clone());
    let shifted = |unit: i64, range: Range<i64>, epoch: i64| {
        move |count: i64| {
            (range.start * unit <= count && count < range.end * unit).then(|| count + epoch * unit)
        }
    };
    let integers: ArrayRef = match *field.data_type() {
        DataType::List(ref item) => return Ok(lists(&array, item).ok_or_else(misfit)?),
        DataType::Utf8 if array.data_type().is_integer() => {
            return Ok(times_as_text(&array, &column.class));
        }
        DataType::Date32 => {
            let shift = shifted(1, PLAIN_DAYS, EPOCH_DAYS);
            Arc::new(array.as_primitive::<Int32Type>().try_unary::<_, Int32Type, _>(|days| {
                shift(days.into()).map(|days| days as i32).ok_or_else(misfit)
            })?)
        }
        DataType::Timestamp(..) | DataType::Time64(_) => {
            let is_time = matches!(field.data_type(), DataType::Time64(_));
            let shift = if is_time {
                shifted(DAY_MICROSECONDS, 0..1, 0)
            } else {
                shifted(DAY_MICROSECONDS, PLAIN_DAYS, EPOCH_DAYS)
            };
            Arc::new(
                array
                    .as_primitive::<Int64Type>()
                    .try_unary::<_, Int64Type, _>(|count| shift(count).ok_or_else(misfit))?,
            )
        }
        DataType::Decimal128(precision, scale) => {
            let units = array.as_primitive::<Decimal128Type>().clone();
            // The narrow layout halves what a large table spools.
            return Ok(match precision <= 18 {
                true => Arc::new(
                    units
                        .try_unary::<_, Decimal64Type, _>(|units| {
                            i64::try_from(units).map_err(|_| misfit())
                        })?
                        .with_precision_and_scale(precision, scale)?,
                ),
                false => Arc::new(units.with_precision_and_scale(precision, scale)?),
            });
        }
        _ => array,
    };
    Ok(arrow_cast::cast(&integers, field.data_type())?)
}

#[cold]
fn unwrap(error: PostgresSourceError) -> BoxError {
    match error {
        PostgresSourceError::PostgresError(error) => explain(error),
        other => other.into(),
    }
}
