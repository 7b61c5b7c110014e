//! Turns Arrow values into what a target's column takes. Nothing here has to be lossless: the
//! loader reads the staged values back, and the engine judges whether they are the same.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};
use chrono::{DateTime, NaiveTime};
use tabdelta_core::{Mixed, Tag, Zone, parse_boolean, read_times};

use crate::column::{Class, Column, source_type};
use crate::dialect::Dialect;
use crate::error::{Refusal, Result};

const SECOND: i128 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

/// Converts one of the source's columns for one of the target's.
pub(crate) struct Converter<'a> {
    pub from: &'a Field,
    pub to: &'a Column,
    pub dialect: Dialect,
    pub zone: Option<Zone>,
    /// Whether the source could not tell NULL from empty text.
    pub empty_is_null: bool,
}

/// The array in one of the few layouts that a [`Converter`] reads.
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    let layout = match array.data_type() {
        Dictionary(_, values) => return plain(&arrow_cast::cast(array, values)?),
        RunEndEncoded(_, values) => return plain(&arrow_cast::cast(array, values.data_type())?),
        Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 => Int64,
        Float16 => Float32,
        Null | LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        other => other.clone(),
    };
    Ok(arrow_cast::cast(array, &layout)?)
}

impl Converter<'_> {
    /// Converts a [`plain`] array.
    pub fn convert<'a>(&self, array: &'a ArrayRef) -> Result<Vec<Datum<'a>>> {
        let times = self.times(array);
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        let (tag, printed) = (Tag::of(self.from), |row| formatter.value(row).try_to_string());
        let datum = |row: usize| -> Result<Datum<'a>> {
            if array.is_null(row) {
                return self.null();
            }
            if let Some(time) =
                times.as_ref().and_then(|(times, as_class)| self.time(times[row]?, as_class))
            {
                return Ok(Datum::Text(time.into()));
            }
            match array.data_type() {
                DataType::Boolean if self.takes_text() => self.text(printed(row)?.into()),
                DataType::Boolean => Ok(Datum::Integer(array.as_boolean().value(row).into())),
                DataType::Int64 => Ok(self.integer(array.as_primitive::<Int64Type>().value(row))),
                DataType::Float32 => Ok(self.float(array.as_primitive::<Float32Type>().value(row))),
                DataType::Float64 => Ok(self.float(array.as_primitive::<Float64Type>().value(row))),
                DataType::Binary => {
                    self.bytes(array.as_binary::<i32>().value(row).into(), tag == Some(Tag::Uuid))
                }
                DataType::Utf8 if tag == Some(Tag::Mixed) => {
                    self.mixed(array.as_string::<i32>().value(row))
                }
                DataType::Utf8 if tag == Some(Tag::JsonValue) && self.to.class != Class::Json => {
                    let json = array.as_string::<i32>().value(row);
                    self.text(serde_json::from_str::<String>(json).map_or(json.into(), Into::into))
                }
                DataType::Utf8 => self.text(array.as_string::<i32>().value(row).into()),
                _ => self.text(printed(row)?.into()),
            }
        };
        let is_bit_field = self.dialect == Dialect::MySql && self.to.sql_type.starts_with("bit");
        (0..array.len())
            .map(|row| if is_bit_field { self.bits(datum(row)?) } else { datum(row) })
            .collect()
    }

    /// MySQL would take a number's text for the bits of its characters.
    fn bits(&self, number: Datum<'_>) -> Result<Datum<'static>> {
        let bits: Option<u64> = match number {
            Datum::Null => return Ok(Datum::Null),
            Datum::Integer(integer) => integer.try_into().ok(),
            Datum::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        bits.map_or_else(
            || self.refuse("it takes only whole numbers from 0"),
            |bits| Ok(Datum::Blob(bits.to_be_bytes().to_vec().into())),
        )
    }

    fn takes_text(&self) -> bool {
        matches!(self.to.class, Class::Text | Class::Padded | Class::Json | Class::Other)
    }

    fn refuse<T>(&self, detail: &str) -> Result<T> {
        Err(Refusal::Inexact { column: self.to.name.clone(), detail: detail.into() }.into())
    }

    fn null(&self) -> Result<Datum<'static>> {
        match self.to.class {
            _ if self.to.nullable => Ok(Datum::Null),
            Class::Text | Class::Padded if self.empty_is_null => Ok(Datum::Text("".into())),
            Class::Binary if self.empty_is_null => Ok(Datum::Blob(Cow::Borrowed(&[]))),
            // Left to the server, NULL could become the next number or the current time.
            _ => self.refuse("it does not allow NULL"),
        }
    }

    fn integer(&self, integer: i64) -> Datum<'static> {
        match self.to.class {
            // MySQL reads the text 0 as the year 2000.
            Class::Integer(_) if self.to.sql_type.starts_with("year") => {
                Datum::Text(format!("{integer:04}").into())
            }
            _ if self.takes_text() => Datum::Text(integer.to_string().into()),
            _ => Datum::Integer(integer),
        }
    }

    fn float(&self, float: impl Into<f64> + std::fmt::Display + Copy) -> Datum<'static> {
        let wide: f64 = float.into();
        let text = match self.to.class {
            _ if wide.is_nan() => "NaN".into(),
            Class::Float32 | Class::Float64 | Class::Any
                if wide.is_finite() || self.dialect == Dialect::Sqlite =>
            {
                return Datum::Real(wide);
            }
            _ if wide.is_infinite() => (if wide < 0.0 { "-Infinity" } else { "Infinity" }).into(),
            Class::Integer(_) | Class::Flag | Class::Boolean if wide.fract() == 0.0 => {
                format!("{:.0}", wide + 0.0)
            }
            _ => float.to_string(),
        };
        self.for_sqlite(text.into())
    }

    fn bytes<'a>(&self, bytes: Cow<'a, [u8]>, is_uuid: bool) -> Result<Datum<'a>> {
        let keeps_bytes = self.to.class == Class::Binary
            || (self.dialect == Dialect::Sqlite
                && !is_uuid
                && (!self.takes_text() || Tag::of(self.from).is_some()));
        match uuid::Uuid::from_slice(&bytes) {
            _ if keeps_bytes => Ok(Datum::Blob(bytes)),
            Ok(uuid) if is_uuid || self.to.class == Class::Uuid => {
                Ok(Datum::Text(uuid.hyphenated().encode_lower(&mut [0; 36]).to_string().into()))
            }
            _ => match String::from_utf8(bytes.into_owned()) {
                Ok(text) => self.text(text.into()),
                Err(not_text) if self.dialect == Dialect::Sqlite => {
                    Ok(Datum::Blob(not_text.into_bytes().into()))
                }
                Err(_) => self.refuse("the source has bytes that are not text"),
            },
        }
    }

    fn mixed<'a>(&self, literal: &'a str) -> Result<Datum<'a>> {
        match Mixed::parse(literal) {
            Mixed::Number(number) if self.to.class == Class::Any => {
                Ok(sqlite_number(number).unwrap_or(Datum::Text(number.into())))
            }
            Mixed::Number(number) => self.text(number.into()),
            Mixed::Text(text) => self.text(text),
            Mixed::Blob(bytes) => self.bytes(bytes.into(), false),
        }
    }

    fn text<'a>(&self, text: Cow<'a, str>) -> Result<Datum<'a>> {
        if text.is_empty()
            && self.empty_is_null
            && !matches!(self.to.class, Class::Text | Class::Padded | Class::Binary | Class::Any)
        {
            return self.null();
        }
        if self.dialect == Dialect::Postgres
            && self.to.class != Class::Binary
            && text.contains('\0')
        {
            return self.refuse("PostgreSQL's text can't hold the character NUL");
        }
        let (trimmed, is_number) = (
            text.trim_ascii(),
            matches!(Tag::of(self.from), Some(Tag::Number | Tag::Numeral | Tag::Float)),
        );
        let value = match self.to.class {
            // Only SQLite's own text may stay text in a BLOB column.
            Class::Binary
                if self.dialect != Dialect::Sqlite
                    || source_type(self.from)
                        .is_none_or(|(from, _)| from != Dialect::Sqlite.name()) =>
            {
                Some(Datum::Blob(text.as_bytes().to_vec().into()))
            }
            Class::Boolean | Class::Flag if let Some(truth) = parse_boolean(trimmed.as_bytes()) => {
                Some(Datum::Integer(truth.into()))
            }
            Class::Integer(_) | Class::Flag => {
                whole_part(trimmed).parse().ok().map(|integer| self.integer(integer))
            }
            Class::Instant if self.dialect == Dialect::MySql => trimmed
                .strip_suffix("+00:00")
                .map(|zero_date| Datum::Text(zero_date.to_string().into())),
            Class::Float32 => trimmed
                .parse::<f32>()
                .ok()
                .filter(|float| float.is_finite())
                .map(|float| Datum::Real(float.into())),
            Class::Float64 => {
                trimmed.parse::<f64>().ok().filter(|float| float.is_finite()).map(Datum::Real)
            }
            Class::Any | Class::Binary if is_number => sqlite_number(trimmed),
            _ => None,
        };
        Ok(value.unwrap_or_else(|| self.for_sqlite(text)))
    }

    /// SQLite's own reading of a decimal is not always the nearest double.
    fn for_sqlite<'a>(&self, text: Cow<'a, str>) -> Datum<'a> {
        let is_numeric = self.dialect == Dialect::Sqlite
            && !matches!(self.to.class, Class::Text | Class::Any | Class::Binary);
        is_numeric.then(|| sqlite_number(&text)).flatten().unwrap_or(Datum::Text(text))
    }

    /// The values as nanoseconds, if they are times or the column takes times, and as what class.
    fn times(&self, array: &ArrayRef) -> Option<(Vec<Option<i128>>, Class)> {
        let class = match (&self.to.class, array.data_type()) {
            (class @ (Class::Date | Class::Timestamp | Class::Instant | Class::Time), _)
                if self.dialect != Dialect::Sqlite =>
            {
                class.clone()
            }
            (_, DataType::Date32 | DataType::Date64) => Class::Date,
            (_, DataType::Timestamp(_, None)) => Class::Timestamp,
            (_, DataType::Timestamp(_, Some(_))) => Class::Instant,
            (_, DataType::Time32(_) | DataType::Time64(_)) => Class::Time,
            _ => return None,
        };
        let tag = match class {
            Class::Instant => Tag::Instant,
            Class::Time => Tag::TimeOfDay,
            _ => Tag::WallClock,
        };
        Some((read_times(array, self.from, tag, self.zone)?, class))
    }

    fn time(&self, nanoseconds: i128, class: &Class) -> Option<String> {
        let time = DateTime::from_timestamp(
            nanoseconds.div_euclid(SECOND).try_into().ok()?,
            nanoseconds.rem_euclid(SECOND) as u32,
        )?
        .naive_utc();
        Some(match class {
            Class::Time if nanoseconds == 86_400 * SECOND => "24:00:00".into(),
            Class::Time => time.time().to_string(),
            Class::Date if time.time() == NaiveTime::MIN => time.date().to_string(),
            // MariaDB takes no offset, and its session is in UTC.
            Class::Instant
                if !(self.dialect == Dialect::MySql && self.to.class == Class::Instant) =>
            {
                format!("{time}+00:00")
            }
            _ => time.to_string(),
        })
    }
}

/// `5.00` as `5`.
fn whole_part(number: &str) -> &str {
    number
        .split_once('.')
        .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'))
        .map_or(number, |(whole, _)| whole)
}

fn sqlite_number(text: &str) -> Option<Datum<'static>> {
    let real = || {
        text.parse()
            .ok()
            .filter(|real: &f64| real.is_finite() || matches!(text, "Infinity" | "-Infinity"))
    };
    text.parse().ok().map(Datum::Integer).or_else(|| real().map(Datum::Real))
}
