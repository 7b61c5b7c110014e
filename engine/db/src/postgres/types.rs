//! PostgreSQL's types: what each holds, which is made for a source's column, and how it is written.

use std::sync::LazyLock;

use arrow_array::types::Decimal128Type;
use arrow_schema::DataType;
use regex::Regex;

use super::catalog;
use crate::Result;
use crate::column::{Class, Column, NewColumn, length_of};
use crate::connection::Connection;
use crate::datum::Datum;
use crate::exact::Capacity;

/// A file can claim any text as a column's type, so only this shape is repeated in SQL.
static TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^([\w.]|"[\w ]+")+( varying| precision)?(\([0-9]+(,-?[0-9]+)?\)|\(\w+,[0-9]+\))?( with(out)? time zone|( (year|month|day|hour|minute|second|to))+(\([0-9]\))?)?(\[\])*$"#).unwrap()
});

/// The class of a type that is no domain. `money_scale` is the places of the database's currency.
pub(super) fn class(base_type: &str, money_scale: i8) -> Class {
    if let Some(item) = base_type.strip_suffix("[]") {
        return match item {
            // Its items are parted by semicolons.
            "box" => Class::Other,
            _ => Class::Array(class(item, money_scale).into()),
        };
    }
    let (name, rest) = base_type.split_once('(').unwrap_or((base_type, ")"));
    let (modifier, suffix) = rest.split_once(')').unwrap_or_default();
    let bounds = |prefix: &str| match prefix {
        "int4" => Some(Class::Integer(DataType::Int32)),
        "int8" => Some(Class::Integer(DataType::Int64)),
        "num" => Some(Class::Number),
        "date" => Some(Class::Date),
        "ts" => Some(Class::Timestamp),
        "tstz" => Some(Class::Instant),
        _ => None,
    };
    match &*format!("{name}{suffix}") {
        "boolean" => Class::Boolean,
        "smallint" => Class::Integer(DataType::Int16),
        "integer" => Class::Integer(DataType::Int32),
        "bigint" => Class::Integer(DataType::Int64),
        "real" => Class::Float32,
        "double precision" => Class::Float64,
        "numeric" => {
            match modifier.split_once(',').map(|(all, places)| (all.parse(), places.parse())) {
                Some((Ok(precision @ ..=38), Ok(scale @ 0..))) if scale as u8 <= precision => {
                    Class::Decimal(precision, scale)
                }
                _ => Class::Number,
            }
        }
        "money" => Class::Decimal(19, money_scale),
        "text" | "character varying" | "name" | "citext" => Class::Text,
        "character" | "bpchar" => Class::Padded,
        "jsonb" => Class::Json,
        "bit" | "bit varying" if modifier != "1" => Class::BitString,
        "bytea" => Class::Binary,
        "uuid" => Class::Uuid,
        "date" => Class::Date,
        "timestamp without time zone" => Class::Timestamp,
        "timestamp with time zone" => Class::Instant,
        "time without time zone" => Class::Time,
        "time with time zone" => Class::ZonedTime,
        name if name == "interval" || name.starts_with("interval ") => Class::Interval,
        name if let Some(class) = name.strip_suffix("multirange").and_then(bounds) => {
            Class::Multirange(class.into())
        }
        name if let Some(class) = name.strip_suffix("range").and_then(bounds) => {
            Class::Range(class.into())
        }
        _ => Class::Other,
    }
}

/// The source's own type if this database has it, and else the usual one for its class.
pub(super) fn plan(connection: &mut dyn Connection, new: &NewColumn) -> Result<Column> {
    let own = new.own_type.as_deref().filter(|own| TYPE.is_match(own));
    let usual = new.class.as_ref().map(|class| usual_type(class, new.length));
    for sql_type in own.into_iter().chain(usual.as_deref()) {
        let Some(column) = catalog::of_type(connection, &new.name, sql_type)? else { continue };
        // This database's currency may have fewer places than the source's.
        if !matches!((&column.class, &new.class), (Class::Decimal(_, has), Some(Class::Decimal(_, needs))) if has < needs)
        {
            return Ok(Column { comment: new.comment.clone(), ..column });
        }
    }
    Err(new.unfit())
}

fn usual_type(class: &Class, length: Option<u32>) -> String {
    use DataType::*;
    match (class, length) {
        (Class::Decimal(precision, scale), _) => return format!("numeric({precision},{scale})"),
        (Class::Padded, Some(length)) => return format!("character({length})"),
        (Class::Text, Some(length)) => return format!("character varying({length})"),
        (Class::Array(item), _) => return format!("{}[]", usual_type(item, None)),
        (Class::Boolean, _) => "boolean",
        (Class::Integer(Int8 | UInt8 | Int16) | Class::Flag, _) => "smallint",
        (Class::Integer(UInt16 | Int32), _) => "integer",
        (Class::Integer(UInt64), _) => "numeric(20,0)",
        (Class::Integer(_), _) => "bigint",
        (Class::Number, _) => "numeric",
        (Class::Float32, _) => "real",
        (Class::Float64, _) => "double precision",
        (Class::Json, _) => "jsonb",
        (Class::Binary, _) => "bytea",
        (Class::Uuid, _) => "uuid",
        (Class::Date, _) => "date",
        (Class::Timestamp, _) => "timestamp without time zone",
        (Class::Instant, _) => "timestamp with time zone",
        (Class::Time, _) => "time without time zone",
        (Class::ZonedTime, _) => "time with time zone",
        (Class::Interval | Class::Elapsed, _) => "interval",
        _ => "text",
    }
    .into()
}

/// Text is stored as it is only in UTF-8.
pub(super) fn capacity(column: &Column, stores_utf8: bool) -> Option<Capacity> {
    /// The most digits that a numeric can be declared with.
    const DIGITS: usize = 1000;
    match (&column.class, &*column.base_type) {
        (_, "money" | "name") => None,
        (Class::Number, "numeric") => {
            Some(Capacity::Decimals { whole: DIGITS, places: DIGITS, digits: DIGITS })
        }
        (Class::Binary, _) => Some(Capacity::Bytes(usize::MAX)),
        (Class::Uuid, _) => Some(Capacity::Uuids),
        (Class::Json, _) => stores_utf8.then_some(Capacity::Json),
        (Class::Text | Class::Padded, sized) if sized.contains('(') => {
            stores_utf8.then_some(Capacity::Text {
                characters: length_of(sized)? as usize,
                bytes: usize::MAX,
            })
        }
        (Class::Text, _) | (Class::Other, "anyenum" | "json") => {
            stores_utf8.then_some(Capacity::ANY_TEXT)
        }
        (class, sql_type) => Capacity::usual(class, sql_type, 6),
    }
}

/// For a column that takes text under the plain settings.
pub(super) fn adapt<'a>(column: &Column, datum: Datum<'a>) -> Result<Datum<'a>, &'static str> {
    match (&column.class, &datum) {
        (_, Datum::Text(text)) if text.contains('\0') => {
            Err("PostgreSQL's text can't hold the character NUL")
        }
        (Class::Date | Class::Timestamp | Class::Instant, Datum::Text(text))
            if text.starts_with("0000-00-00") =>
        {
            Err("0000-00-00 is no date; to load it as NULL, pass --null 0000-00-00")
        }
        (Class::Date | Class::Timestamp | Class::Instant, Datum::Text(text)) => {
            Ok(in_eras(text).map_or(datum, |text| Datum::Text(text.into())))
        }
        (_, Datum::Null) => Ok(datum),
        (&Class::Decimal(_, scale), amount) if column.base_type == "money" => {
            Ok(Datum::Text(plain_money(&amount.standard_literal(str::to_string), scale)?.into()))
        }
        (Class::Array(item), Datum::Text(array))
            if let ("money[]", &Class::Decimal(_, scale)) = (&*column.base_type, &**item) =>
        {
            let (bounds, items) = array.split_at(array.find('{').unwrap_or(0));
            let convert = |piece: &str| {
                let (amount, end) = piece.split_at(piece.trim_end_matches(['{', '}', ',']).len());
                Ok(match amount.trim_matches('"') {
                    "" | "NULL" => piece.to_string(),
                    amount => plain_money(amount, scale)? + end,
                })
            };
            let items = items
                .split_inclusive(['{', '}', ','])
                .map(convert)
                .collect::<Result<String, &str>>()?;
            Ok(Datum::Text(format!("{bounds}{items}").into()))
        }
        _ => Ok(datum),
    }
}

/// Plain money has two places, whatever the database's has. Only the count of units is stored.
fn plain_money(amount: &str, scale: i8) -> Result<String, &'static str> {
    let units = arrow_cast::parse::parse_decimal::<Decimal128Type>(amount.trim(), 38, scale);
    let units = units.map_err(|_| "it takes only amounts")?;
    let (sign, units) = (if units < 0 { "-" } else { "" }, units.unsigned_abs());
    Ok(format!("{sign}{}.{:02}", units / 100, units % 100))
}

/// A time whose year is not from 1 to 9999 as the server spells it: without a sign, or as a year BC.
pub(super) fn in_eras(time: &str) -> Option<String> {
    if !time.starts_with(['+', '-']) && !time.starts_with("0000") || time.contains("-00-") {
        return None;
    }
    let (year, rest) = time.split_at(1 + time[1..].find('-')?);
    Some(match year.parse::<i32>().ok()? {
        year @ 1.. => format!("{year:04}{rest}"),
        year => format!("{:04}{rest} BC", 1 - i64::from(year)),
    })
}
