//! Proof that a column will hold some values exactly, so that they need not be read back.
//!
//! It covers only values that are plainly of the column's kind, and within its length, precision and
//! range. Of any others nothing is known here, and the engine judges what the server makes of them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, StringArray,
};
use arrow_schema::DataType;
use tabdelta_core::{Spelling, Tag, parse_boolean, read_times};

use crate::batcher::cast_exactly;
use crate::column::{Class, source_type};
use crate::feed::{Feed, in_plain_layout};

pub(crate) const DAY_MICROSECONDS: i64 = 86_400_000_000;

/// The years 1 to 9999, in days from 1970. Programs disagree about the rest.
pub(crate) const PLAIN_DAYS: Range<i64> = -719_162..2_932_897;

/// Every decimal of this many digits comes back from the nearest double.
pub(crate) const DOUBLE_DIGITS: usize = 15;

/// The values that a column either stores as they are or refuses aloud.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Capacity {
    Booleans,
    Integers(RangeInclusive<i64>),
    /// The most digits before the point, after it, and in all.
    Decimals {
        whole: usize,
        places: usize,
        digits: usize,
    },
    Float32,
    Float64,
    Text {
        characters: usize,
        bytes: usize,
    },
    /// JSON that a server has normalised before.
    Json,
    Bytes(usize),
    Uuids,
    /// Multiples of so many microseconds.
    Times(i64),
}

impl Capacity {
    pub const ANY_TEXT: Capacity = Capacity::Text { characters: usize::MAX, bytes: usize::MAX };

    /// What follows from a class alone, where a time has so many `places` unless its type says.
    pub fn usual(class: &Class, sql_type: &str, places: u32) -> Option<Capacity> {
        Some(match class {
            Class::Boolean | Class::Flag => Capacity::Booleans,
            Class::Integer(integer) => {
                let bits = 8 * integer.primitive_width()? as u32;
                let [least, most] = match integer.is_signed_integer() {
                    true => [i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)],
                    false => [0, i64::MAX >> 63u32.saturating_sub(bits)],
                };
                Capacity::Integers(least..=most)
            }
            &Class::Decimal(digits, places) => {
                let (digits, places) = (usize::from(digits), usize::try_from(places).ok()?);
                Capacity::Decimals { whole: digits.checked_sub(places)?, places, digits }
            }
            Class::Float32 => Capacity::Float32,
            Class::Float64 => Capacity::Float64,
            Class::Date => Capacity::Times(DAY_MICROSECONDS),
            Class::Timestamp | Class::Instant | Class::Time => {
                let own = sql_type.split(['(', ')']).nth(1);
                let places = own.map_or(Some(places), |places| places.parse().ok())?;
                Capacity::Times(10i64.pow(6u32.checked_sub(places)?))
            }
            _ => return None,
        })
    }

    /// The values, if it is sure to hold them all. They come as booleans, 64-bit integers, floats,
    /// text or bytes. Times are counts of microseconds, and decimals are 128-bit ones or plain digits.
    pub fn admit(&self, feed: &Feed, array: &ArrayRef) -> Option<ArrayRef> {
        let (array, tag) = (in_plain_layout(array).ok()?, Tag::of(&feed.from));
        let values = match self {
            _ if array.null_count() == array.len() => array,
            _ if Spelling::foreign(&feed.from).is_some() => return None,
            Capacity::Times(step) => times(*step, feed, &array)?,
            _ if array.data_type().is_string() => self.admit_text(feed, tag, &array)?,
            _ if tag.is_some_and(|tag| !matches!(tag, Tag::Flag | Tag::Uuid)) => return None,
            _ => self.admit_typed(feed, tag, array)?,
        };
        (feed.to.nullable || values.null_count() == 0).then_some(values)
    }

    fn admit_typed(&self, feed: &Feed, tag: Option<Tag>, array: ArrayRef) -> Option<ArrayRef> {
        use DataType::*;
        let integers = || array.as_primitive::<Int64Type>().iter().flatten();
        let lengths = || array.as_binary::<i32>().offsets().lengths();
        let (is_uuid, is_flag) =
            (tag == Some(Tag::Uuid), tag == Some(Tag::Flag) || feed.to.class == Class::Flag);
        let fits = match (self, array.data_type()) {
            (_, UInt64) => return self.admit_typed(feed, tag, cast_exactly(&array, &Int64).ok()?),
            (Capacity::Booleans, Boolean) => true,
            (Capacity::Booleans, Int64) if is_flag && integers().all(|it| matches!(it, 0 | 1)) => {
                return cast_exactly(&array, &Boolean).ok();
            }
            (Capacity::Integers(range), Int64) => integers().all(|it| range.contains(&it)),
            (Capacity::Decimals { .. }, Int64) => {
                return self.admit_text(feed, None, &cast_exactly(&array, &Utf8).ok()?);
            }
            (&Capacity::Decimals { whole, places, digits }, &Decimal128(_, scale @ 0..)) => {
                let precision = digits.min(whole + scale as usize).min(38) as u8;
                let decimals = array.as_primitive::<Decimal128Type>();
                scale as usize <= places && decimals.validate_decimal_precision(precision).is_ok()
            }
            (Capacity::Float32, Float32) => {
                array.as_primitive::<Float32Type>().iter().flatten().all(f32::is_finite)
            }
            (Capacity::Float64, Float64) => {
                array.as_primitive::<Float64Type>().iter().flatten().all(f64::is_finite)
            }
            (Capacity::Bytes(most), Binary) => lengths().all(|length| length <= *most),
            (Capacity::Uuids, Binary) if is_uuid => {
                array.as_binary::<i32>().iter().flatten().all(|bytes| bytes.len() == 16)
            }
            (Capacity::Text { .. }, Binary) if is_uuid => {
                let print = |bytes| uuid::Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string());
                let texts: StringArray = each(array.as_binary::<i32>(), print)?;
                return self.admit_text(feed, None, &(Arc::new(texts) as _));
            }
            _ => false,
        };
        fits.then_some(array)
    }

    fn admit_text(&self, feed: &Feed, tag: Option<Tag>, array: &ArrayRef) -> Option<ArrayRef> {
        let texts = array.as_string::<i32>();
        let filled = texts.iter().map(|text| text.filter(|text| !feed.is_blank(text)));
        let is_number = matches!(tag, None | Some(Tag::Number | Tag::Numeral));
        let lacks_nul = || {
            let ends = texts.value_offsets();
            !texts.value_data()[ends[0] as usize..ends[texts.len()] as usize].contains(&0)
        };
        Some(match *self {
            // In a column of JSON or of an enum, blank text has to become NULL.
            Capacity::Text { .. }
                if !feed.to.class.is_text()
                    && texts.iter().flatten().any(|it| feed.is_blank(it)) =>
            {
                return None;
            }
            Capacity::Text { characters, bytes } => {
                let fits = |text: &str| text.len() <= bytes && text.chars().count() <= characters;
                let is_short = texts.offsets().lengths().all(|it| it <= characters.min(bytes));
                let is_text = is_number || matches!(tag, Some(Tag::Padded | Tag::Json));
                (is_text && lacks_nul() && (is_short || texts.iter().flatten().all(fits)))
                    .then(|| array.clone())?
            }
            Capacity::Json => {
                let is_normal = matches!(source_type(&feed.from), Some((_, "jsonb" | "json")));
                (tag == Some(Tag::Json) && is_normal && lacks_nul()).then(|| array.clone())?
            }
            _ if !is_number => return None,
            Capacity::Booleans if tag.is_none() => {
                Arc::new(each::<_, _, BooleanArray>(filled, |text| parse_boolean(text.as_bytes()))?)
            }
            Capacity::Integers(ref range) => {
                let parse = |text: &str| {
                    plain_digits(text).and(text.parse().ok()).filter(|it| range.contains(it))
                };
                Arc::new(each::<_, _, Int64Array>(filled, parse)?)
            }
            Capacity::Decimals { whole, places, digits } => {
                let fits = |[before, after]: [&str; 2]| {
                    let before = before.trim_start_matches('0').len();
                    before <= whole && after.len() <= places && before + after.len() <= digits
                };
                let check = |text| plain_digits(text).is_some_and(fits).then_some(text);
                Arc::new(each::<_, _, StringArray>(filled, check)?)
            }
            Capacity::Float64 => {
                let is_short =
                    |[before, after]: &[&str; 2]| before.len() + after.len() <= DOUBLE_DIGITS;
                let parse = |text: &str| plain_digits(text).filter(is_short).and(text.parse().ok());
                Arc::new(each::<_, _, Float64Array>(filled, parse)?)
            }
            Capacity::Uuids if tag.is_none() => {
                let parse =
                    |text: &str| uuid::Uuid::try_parse(text).ok().filter(|_| text.len() == 36);
                Arc::new(each::<_, _, BinaryArray>(filled, parse)?)
            }
            _ => return None,
        })
    }
}

impl Feed {
    /// Whether some text stands for NULL in a column that is not of text.
    fn is_blank(&self, text: &str) -> bool {
        self.empty_is_null && text.is_empty()
    }
}

/// Converts every value that is not NULL, unless one can't be.
fn each<From, To, Converted: FromIterator<Option<To>>>(
    values: impl IntoIterator<Item = Option<From>>,
    convert: impl Fn(From) -> Option<To>,
) -> Option<Converted> {
    let converted =
        values.into_iter().map(|value| value.map_or(Some(None), |it| convert(it).map(Some)));
    Some(converted.collect::<Option<Vec<_>>>()?.into_iter().collect())
}

/// The digits before and after the point, of a number without a plus, an exponent or a leading zero.
pub(crate) fn plain_digits(number: &str) -> Option<[&str; 2]> {
    let unsigned = number.strip_prefix('-').unwrap_or(number);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let is_digits = |text: &&str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let fraction = if rest.is_empty() { rest } else { rest.strip_prefix('.').filter(is_digits)? };
    (whole.len() == 1 || whole.starts_with(|first| first != '0')).then_some([whole, fraction])
}

fn times(step: i64, feed: &Feed, array: &ArrayRef) -> Option<ArrayRef> {
    let texts = array.as_string_opt::<i32>();
    // Where the clocks go back, two instants share a local time.
    let tag = match feed.to.class {
        _ if feed.zone.is_some() => return None,
        _ if texts.is_none() && !array.data_type().is_temporal() => return None,
        _ if matches!(array.data_type(), DataType::Duration(_) | DataType::Interval(_)) => {
            return None;
        }
        _ if matches!(Tag::of(&feed.from), Some(Tag::Mixed | Tag::JsonValue)) => return None,
        Class::Instant => Tag::Instant,
        Class::Time => Tag::TimeOfDay,
        _ => Tag::WallClock,
    };
    let range = PLAIN_DAYS.start * DAY_MICROSECONDS..PLAIN_DAYS.end * DAY_MICROSECONDS;
    let times = read_times(array, &feed.from, tag, None)?.into_iter().enumerate();
    let filled = times.map(|(row, time)| {
        let text = texts.map(|texts| texts.value(row));
        (array.is_valid(row) && !text.is_some_and(|text| feed.is_blank(text)))
            .then_some((time, text))
    });
    let microseconds = |(nanoseconds, text): (Option<i128>, Option<&str>)| {
        // A loosely typed column would take 20240101 for a number.
        text.is_none_or(|text| text.contains(':') || text.matches('-').count() > 1).then_some(())?;
        let count = i64::try_from(nanoseconds? / 1000).ok()?;
        (i128::from(count) * 1000 == nanoseconds? && count % step == 0 && range.contains(&count))
            .then_some(count)
    };
    Some(Arc::new(each::<_, _, Int64Array>(filled, microseconds)?))
}
