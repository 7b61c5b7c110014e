//! Reads a prepared statement's rows through connectorx's parser into Arrow builders.
//!
//! connectorx would round decimals and panic on zero dates, so those are selected as text.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use connectorx::sources::mysql::{MySQLBinarySourceParser, MySQLSourceError, MySQLTypeSystem};
use connectorx::sources::{PartitionParser, Produce};
use mysql::Conn;
use mysql::prelude::Queryable;
use tabdelta_core::BoxError;

use super::{DIALECT, explain};
use crate::builder::{Batcher, Builder};
use crate::column::{Class, Column, Misfit};
use crate::connection::Select;
use crate::error::Result;

pub(super) fn read(
    connection: &mut Conn,
    select: &Select,
    emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let expressions: Vec<String> = select.columns.iter().map(expression).collect();
    let rows = connection
        .exec_iter(format!("SELECT {} FROM {}", expressions.join(", "), select.from), ())
        .map_err(explain)?;
    // The parser uses the types only to count the columns.
    let mut parser =
        MySQLBinarySourceParser::new(rows, &vec![MySQLTypeSystem::Blob(true); expressions.len()]);
    let mut batcher = Batcher::new(&select.schema, builder, convert, emit);
    loop {
        let (rows, is_last) = parser.fetch_next().map_err(unwrap)?;
        for _ in 0..rows {
            for builder in &mut batcher.builders {
                batcher.bytes += append(&mut parser, builder).map_err(unwrap)?;
            }
            batcher.end_row()?;
        }
        if is_last {
            return batcher.flush();
        }
    }
}

fn expression(column: &Column) -> String {
    let name = format!("t.{}", DIALECT.quote(&column.name));
    match column.class {
        _ if column.sql_type.starts_with("bit") => format!("CAST({name} AS UNSIGNED)"),
        Class::Date | Class::Timestamp | Class::Time => format!("CAST({name} AS CHAR)"),
        Class::Instant => format!("CONCAT({name}, '+00:00')"),
        _ => name,
    }
}

fn builder(field: &Field) -> Builder {
    match field.data_type() {
        DataType::UInt64 => Builder::UInt64(UInt64Builder::new()),
        DataType::Float32 => Builder::Float32(Float32Builder::new()),
        DataType::Float64 => Builder::Float64(Float64Builder::new()),
        integer if integer.is_integer() => Builder::Int64(Int64Builder::new()),
        _ => Builder::Bytes(BinaryBuilder::new()),
    }
}

#[inline(always)]
fn append(
    parser: &mut MySQLBinarySourceParser<'_>,
    builder: &mut Builder,
) -> Result<usize, MySQLSourceError> {
    match builder {
        Builder::Int64(builder) => builder.append_option(parser.produce()?),
        Builder::UInt64(builder) => builder.append_option(parser.produce()?),
        Builder::Float32(builder) => builder.append_option(parser.produce()?),
        Builder::Float64(builder) => builder.append_option(parser.produce()?),
        Builder::Bytes(builder) => {
            let bytes: Option<Vec<u8>> = parser.produce()?;
            builder.append_option(bytes.as_ref());
            return Ok(bytes.map_or(0, |bytes| bytes.len()));
        }
        _ => unreachable!("MySQL's columns have no other builder"),
    }
    Ok(0)
}

fn convert(array: ArrayRef, field: &Field) -> Result<ArrayRef> {
    let cast = |array: &ArrayRef, data_type| {
        cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let unreadable = |cause| format!("column {:?} can't be read: {cause}", field.name());
    match (array.data_type(), field.data_type()) {
        (DataType::Binary, DataType::FixedSizeBinary(_)) => {
            let parse = |text: Option<&[u8]>| {
                text.map(|text| uuid::Uuid::try_parse_ascii(text).map(uuid::Uuid::into_bytes))
                    .transpose()
            };
            let uuids: Vec<_> = array
                .as_binary::<i32>()
                .iter()
                .map(parse)
                .collect::<Result<_, _>>()
                .map_err(|_| "a UUID can't be read")?;
            Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                uuids.into_iter(),
                16,
            )?))
        }
        (DataType::Binary, time) if time.is_temporal() => {
            Ok(cast(&cast(&array, &DataType::Utf8)?, time)
                .map_err(|_| Misfit(field.name().clone()))?)
        }
        (DataType::Binary, decimal) if decimal.is_numeric() => {
            Ok(cast(&cast(&array, &DataType::Utf8)?, decimal).map_err(unreadable)?)
        }
        (_, declared) => Ok(cast(&array, declared).map_err(unreadable)?),
    }
}

fn unwrap(error: MySQLSourceError) -> BoxError {
    match error {
        MySQLSourceError::MySQLError(error) => explain(error),
        other => other.into(),
    }
}
