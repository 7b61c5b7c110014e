//! Reads SQLite. Any column can hold any kind of value, so a first pass sees which kinds it does.

use std::borrow::Cow;

use arrow_array::builder::*;
use arrow_schema::{DataType, Field};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use tabdelta_core::{Mixed, Tag, loosely_typed, may_have_fractions, verbatim};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{BACKEND, explain};
use crate::Result;
use crate::batcher::{Batcher, Builder};
use crate::column::{Class, Column};
use crate::connection::{Emit, Select};

const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 4;
const BLOB: u8 = 8;

fn prepare<'a>(
    connection: &'a Connection,
    from: &str,
    columns: &[Column],
) -> Result<Statement<'a>> {
    let names = BACKEND.list("t.", columns.iter().map(|column| &column.name));
    connection.prepare(&format!("SELECT {names} FROM {from}")).map_err(explain)
}

pub(super) fn checksum(
    connection: &Connection,
    from: &str,
    columns: &[Column],
) -> Result<[u64; 2]> {
    let mut statement = prepare(connection, from, columns)?;
    let (mut rows, mut count, mut sum) = (statement.raw_query(), 0, 0u64);
    while let Some(row) = rows.next()? {
        let mut hash = 0u64;
        for at in 0..columns.len() {
            let mix =
                |kind: u8, bytes: &[u8]| xxh3_64_with_seed(bytes, hash.wrapping_add(kind.into()));
            hash = match row.get_ref(at)? {
                ValueRef::Null => mix(0, &[]),
                ValueRef::Integer(integer) => mix(INTEGER, &integer.to_le_bytes()),
                ValueRef::Real(real) => mix(REAL, &real.to_le_bytes()),
                ValueRef::Text(text) => mix(TEXT, text),
                ValueRef::Blob(bytes) => mix(BLOB, bytes),
            };
        }
        (count, sum) = (count + 1, sum.wrapping_add(hash));
    }
    Ok([count, sum])
}

pub(super) fn fields(
    connection: &Connection,
    from: &str,
    columns: &[Column],
) -> Result<Vec<Field>> {
    let mut statement = prepare(connection, from, columns)?;
    let (mut rows, mut kinds) = (statement.raw_query(), vec![0; columns.len()]);
    while let Some(row) = rows.next()? {
        for (at, kinds) in kinds.iter_mut().enumerate() {
            *kinds |= match row.get_ref(at)? {
                ValueRef::Null => 0,
                ValueRef::Integer(_) => INTEGER,
                ValueRef::Real(_) => REAL,
                ValueRef::Text(_) => TEXT,
                ValueRef::Blob(_) => BLOB,
            };
        }
    }
    Ok(columns.iter().zip(kinds).map(|(column, kinds)| field(column, kinds)).collect())
}

fn field(column: &Column, kinds: u8) -> Field {
    let has_no_affinity = matches!(column.class, Class::Any | Class::Binary);
    let (data_type, tag) = match (&column.class, kinds) {
        (Class::Other, _) if kinds & BLOB == 0 => (DataType::Utf8, None),
        (Class::Any, 0) => (DataType::Null, None),
        (Class::Flag, 0 | INTEGER) => (DataType::Int64, Some(Tag::Flag)),
        (Class::Integer(_), 0) | (_, INTEGER) => (DataType::Int64, None),
        (Class::Float64, 0 | REAL) | (Class::Any | Class::Binary, REAL) => {
            (DataType::Float64, None)
        }
        (Class::Binary, 0) | (_, BLOB) => (DataType::Binary, None),
        (_, 0 | TEXT) => (DataType::Utf8, None),
        // Only here can the number 1 and the text 1 both occur.
        _ if has_no_affinity || kinds & BLOB != 0 => (DataType::Utf8, Some(Tag::Mixed)),
        (Class::Float64, _) => (DataType::Utf8, Some(Tag::Float)),
        _ => (DataType::Utf8, Some(Tag::Number)),
    };
    let field =
        tag.into_iter().fold(Field::new(&column.name, data_type, true), |field, tag| tag.on(field));
    let field = if column.class == Class::Text && tag.is_none() { verbatim(field) } else { field };
    let is_whole = column.class == Class::Number && kinds == INTEGER;
    let field = if is_whole { may_have_fractions(field) } else { field };
    loosely_typed(column.label(BACKEND, field))
}

pub(super) fn read(connection: &Connection, select: &Select, emit: Emit<'_>) -> Result<()> {
    let builder = |_: &Column, field: &Field| match field.data_type() {
        DataType::Int64 | DataType::Null => Builder::Int64(Int64Builder::new()),
        DataType::Float64 => Builder::Float64(Float64Builder::new()),
        DataType::Binary => Builder::Bytes(BinaryBuilder::new()),
        _ => Builder::Text(StringBuilder::new()),
    };
    let convert = |array: arrow_array::ArrayRef, _: &Column, field: &Field| match field.data_type()
    {
        DataType::Null if array.null_count() < array.len() => Err(unsteady(field).into()),
        DataType::Null => Ok(arrow_array::new_null_array(&DataType::Null, array.len())),
        _ => Ok(array),
    };
    let mut batcher = Batcher::new(select, builder, convert, emit);
    let fields: Vec<_> = select
        .schema
        .fields()
        .iter()
        .map(|field| (field, Tag::of(field) == Some(Tag::Mixed)))
        .collect();
    let mut statement = prepare(connection, &select.from, &select.columns)?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        for (at, (builder, &(field, is_mixed))) in
            batcher.builders.iter_mut().zip(&fields).enumerate()
        {
            let value = row.get_ref(at)?;
            batcher.bytes += value.as_bytes().map_or(0, <[u8]>::len);
            match builder {
                Builder::Int64(builder) => {
                    builder.append_option(value.as_i64_or_null().map_err(|_| unsteady(field))?)
                }
                Builder::Float64(builder) => {
                    builder.append_option(value.as_f64_or_null().map_err(|_| unsteady(field))?)
                }
                Builder::Bytes(builder) => {
                    builder.append_option(value.as_blob_or_null().map_err(|_| unsteady(field))?)
                }
                Builder::Text(builder) => builder.append_option(text(value, is_mixed, field)?),
                _ => unreachable!("SQLite's columns have no other builder"),
            }
        }
        batcher.end_row()?;
    }
    batcher.flush()
}

fn text<'a>(value: ValueRef<'a>, is_mixed: bool, field: &Field) -> Result<Option<Cow<'a, str>>> {
    Ok(Some(match value {
        ValueRef::Null => return Ok(None),
        ValueRef::Integer(integer) => integer.to_string().into(),
        ValueRef::Real(real) if real.is_infinite() => {
            if real < 0.0 { "-Infinity" } else { "Infinity" }.into()
        }
        ValueRef::Real(real) => format!("{real:?}").into(),
        ValueRef::Blob(bytes) if is_mixed => Mixed::Blob(bytes.into()).to_string().into(),
        ValueRef::Blob(_) => return Err(unsteady(field).into()),
        ValueRef::Text(bytes) => {
            let text = str::from_utf8(bytes)
                .map_err(|_| format!("column {:?} holds text that is not UTF-8", field.name()))?;
            if is_mixed { Mixed::Text(text.into()).to_string().into() } else { text.into() }
        }
    }))
}

fn unsteady(field: &Field) -> String {
    format!("column {:?} changes its kind of value from one reading to the next", field.name())
}
