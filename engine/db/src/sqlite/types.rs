//! SQLite's declared types: what each holds by convention, and which is made for a source's column.

use std::sync::LazyLock;

use arrow_schema::DataType;
use regex::Regex;

use crate::Result;
use crate::column::{Class, Column, NewColumn};
use crate::exact::{Capacity, DOUBLE_DIGITS};

/// Nothing, or one word and perhaps a length or a precision. A declared type can be any text at all.
pub(super) static SIMPLE_TYPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([A-Za-z][A-Za-z0-9]*(\([0-9]+(,[0-9]+)?\))?)?$").unwrap());

/// Classes follow SQLite's rules of affinity, and then the conventions of declared types.
pub(super) fn column(name: &str, declared: &str) -> Column {
    let upper = declared.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let class = match () {
        _ if has(&["INT"]) => Class::Integer(DataType::Int64),
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Class::Text,
        _ if upper.is_empty() => Class::Any,
        _ if has(&["BLOB"]) => Class::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Class::Float64,
        _ if has(&["BOOL"]) => Class::Flag,
        _ if has(&["TIMESTAMPTZ", "WITH TIME ZONE"]) => Class::Instant,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Class::Timestamp,
        _ if has(&["DATE"]) => Class::Date,
        _ if has(&["TIME"]) => Class::Time,
        _ if has(&["NUM", "DEC", "MONEY"]) => Class::Number,
        // SQLite turns 007 into 7 in a STRING or a UUID column too, where that is a loss.
        _ => Class::Other,
    };
    Column::new(name, class, declared)
}

/// What the values of a column of this type stand for, where they say less than it does: a date is
/// text, and a price may be whole.
pub(super) fn implied_class(declared: &str, held: &DataType) -> Option<Class> {
    let is_decimal =
        ["DEC", "NUMERIC"].iter().any(|word| declared.to_uppercase().starts_with(word));
    match (column("", declared).class, held) {
        (
            time @ (Class::Date | Class::Timestamp | Class::Instant | Class::Time),
            DataType::Utf8,
        ) => Some(time),
        (_, DataType::Utf8 | DataType::Int64) if is_decimal => Some(Class::Number),
        _ => None,
    }
}

/// A column that is not of text turns what looks like a number into an integer or a double.
pub(super) fn capacity(column: &Column, stores_utf8: bool) -> Option<Capacity> {
    const DIGITS: usize = DOUBLE_DIGITS;
    match &column.class {
        Class::Text => stores_utf8.then_some(Capacity::ANY_TEXT),
        Class::Binary => Some(Capacity::Bytes(usize::MAX)),
        Class::Number => Some(Capacity::Decimals { whole: DIGITS, places: DIGITS, digits: DIGITS }),
        class => Capacity::usual(class, "", 6),
    }
}

pub(super) fn plan(new: &NewColumn) -> Result<Column> {
    let own = new.own_type.clone().filter(|own| SIMPLE_TYPE.is_match(&own.replace(' ', "")));
    let sql_type = own.or_else(|| new.class.as_ref().map(|class| usual_type(class, new.length)));
    Ok(Column {
        comment: new.comment.clone(),
        ..column(&new.name, &sql_type.ok_or_else(|| new.unfit())?)
    })
}

fn usual_type(class: &Class, length: Option<u32>) -> String {
    match (class.clone(), length) {
        // SQLite keeps 15 digits of a fraction and 63 bits of an integer, so more must be text.
        (Class::Decimal(precision @ ..=15, scale), _) => {
            return format!("DECIMAL({precision},{scale})");
        }
        (Class::Padded, Some(length)) => return format!("CHAR({length})"),
        (Class::Text, Some(length)) => return format!("VARCHAR({length})"),
        (Class::Boolean | Class::Flag, _) => "BOOLEAN",
        (Class::Integer(integer), _) if integer != DataType::UInt64 => "INTEGER",
        (Class::Float32 | Class::Float64, _) => "REAL",
        (Class::Binary, _) => "BLOB",
        (Class::Date, _) => "DATE",
        (Class::Timestamp, _) => "DATETIME",
        (Class::Instant, _) => "TIMESTAMPTZ",
        (Class::Time | Class::Elapsed, _) => "TIME",
        _ => "TEXT",
    }
    .into()
}
