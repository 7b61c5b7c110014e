//! The types that values have inside a query. A type alone says what its values mean.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use tabdelta_core::{Kind, PACKED_INTERVAL, Spelling, Tag, declared};

/// An exact number without a declared scale, like PostgreSQL's plain `numeric`.
pub(crate) const NUMBER: DataType = DataType::Decimal256(76, 38);
/// JSON in the one spelling that equal values share. Other large binaries become plain ones.
pub(crate) const JSON: DataType = DataType::LargeBinary;
/// Other values of 16 bytes become plain binaries too.
pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);
/// Nanoseconds would end in the year 2262.
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// A count of nanoseconds, in which any two times or intervals can be compared.
pub(crate) const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

pub(crate) fn instant(zone: &Arc<str>) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone()))
}

/// Among numbers, and among dates and times, the later class holds the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Null,
    Text,
    Boolean,
    Integer,
    Decimal,
    Float,
    Date,
    Timestamp,
    Instant,
    Time,
    Interval,
    Uuid,
    Json,
    Other,
}

impl Class {
    pub fn of(data_type: &DataType) -> Class {
        use DataType::*;
        match data_type {
            Null => Class::Null,
            Utf8 | LargeUtf8 | Utf8View => Class::Text,
            Boolean => Class::Boolean,
            Date32 | Date64 => Class::Date,
            Timestamp(_, None) => Class::Timestamp,
            Timestamp(_, Some(_)) => Class::Instant,
            Time32(_) | Time64(_) => Class::Time,
            Duration(_) | Interval(_) => Class::Interval,
            &UUID => Class::Uuid,
            &JSON => Class::Json,
            _ if data_type.is_integer() => Class::Integer,
            _ if data_type.is_floating() => Class::Float,
            _ if data_type.is_numeric() => Class::Decimal,
            _ => Class::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Class::Integer | Class::Decimal | Class::Float)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Class::Date | Class::Timestamp | Class::Instant)
    }

    /// Whether a value of one can stand for a value of the other.
    pub fn is_like(self, other: Class) -> bool {
        self == other
            || (self.is_number() && other.is_number())
            || (self.has_date() && other.has_date())
    }
}

/// What a list holds.
pub(crate) fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// A type as a message names it.
pub(crate) fn type_name(data_type: &DataType) -> String {
    String::from(match (Class::of(data_type), data_type) {
        (_, &NUMBER) => "a number of up to 38 digits on each side of the point",
        (Class::Null, _) => "NULL",
        (Class::Text, _) => "text",
        (Class::Boolean, _) => "a boolean",
        (Class::Integer, _) => {
            return format!("an integer of {} bits", 8 * data_type.primitive_width().unwrap_or(8));
        }
        (Class::Decimal, _) => {
            let (digits, scale) = digits_of(data_type);
            return format!("a DECIMAL({digits}, {scale})");
        }
        (Class::Float, _) => "a float",
        (Class::Date, _) => "a date",
        (Class::Timestamp, _) => "a timestamp",
        (Class::Instant, _) => "an instant",
        (Class::Time, _) => "a time of day",
        (Class::Interval, _) => "an interval",
        (Class::Uuid, _) => "a UUID",
        (Class::Json, _) => "JSON",
        (Class::Other, _) => return data_type.to_string(),
    })
}

/// The digits and the scale of an exact type.
pub(crate) fn digits_of(data_type: &DataType) -> (i32, i32) {
    use DataType::*;
    match *data_type {
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => (digits.into(), scale.into()),
        Boolean | Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        _ => (20, 0),
    }
}

/// The type that a column's values have, however its source stores them. Instants are shown in
/// `zone`, if there is one.
pub(crate) fn true_type(field: &Field, zone: Option<&Arc<str>>) -> DataType {
    use DataType::*;
    let in_zone = || instant(zone.unwrap_or(&"UTC".into()));
    let kind = declared(field).or(Spelling::foreign(field).map(|spelling| spelling.kind()));
    match (Tag::of(field), kind) {
        (Some(Tag::Number | Tag::Numeral), _) | (_, Some(Kind::Decimal)) => NUMBER,
        (Some(Tag::Float), _) | (_, Some(Kind::Float)) => Float64,
        (Some(Tag::WallClock), _) | (_, Some(Kind::Timestamp)) => TIMESTAMP,
        (Some(Tag::Instant), _) | (_, Some(Kind::Instant)) => in_zone(),
        (Some(Tag::TimeOfDay), _) | (_, Some(Kind::Time)) => TIME,
        (Some(Tag::Elapsed | Tag::Interval), _) => INTERVAL,
        (Some(Tag::Json), _) | (_, Some(Kind::Json)) => JSON,
        (Some(Tag::Uuid), _) | (_, Some(Kind::Uuid)) => UUID,
        (_, Some(Kind::Integer)) => Int64,
        (_, Some(Kind::Boolean)) => DataType::Boolean,
        (_, Some(Kind::Date)) => Date32,
        _ if field.extension_type_name() == Some(PACKED_INTERVAL) => INTERVAL,
        _ => match field.data_type() {
            Dictionary(_, values) => true_type(&Field::new("", (**values).clone(), true), zone),
            RunEndEncoded(_, values) => true_type(&values.as_ref().clone(), zone),
            Timestamp(unit, Some(own)) => Timestamp(*unit, Some(zone.unwrap_or(own).clone())),
            &(Decimal32(digits, scale) | Decimal64(digits, scale)) => Decimal128(digits, scale),
            Duration(_) | Interval(_) => INTERVAL,
            &(JSON | UUID) => Binary,
            Float16 => Float32,
            other => match item_of(other).map(|item| (item, true_type(item, zone))) {
                // Other items are read as they are taken out.
                Some((item, own))
                    if item.data_type().is_string() && (own.is_numeric() || own.is_temporal()) =>
                {
                    DataType::new_list(own, true)
                }
                _ => other.clone(),
            },
        },
    }
}
