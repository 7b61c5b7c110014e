//! The one way in which a value changes its type. A value that can't is NULL.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, FixedSizeBinaryArray, LargeBinaryArray,
    StringArray, new_null_array,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use datafusion::error::Result;
use tabdelta_core::{
    PACKED_INTERVAL, Spelling, Zone, interval_texts, parse_boolean, parse_interval, parse_moment,
    parse_time,
};

use super::exact::{Exact, Rounding};
use super::times::{DAY, nanoseconds, of_nanoseconds, unit_of};
use super::{Values, nested, numbers, texts, times};
use crate::origin::Origin;
use crate::types::{Class, NANOSECONDS, NUMBER, type_name};

/// Past any time that a type holds. Infinite and zero dates, and text that is no date, count from it.
const BEYOND: i128 = 10i128.pow(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Manner {
    /// The value stays the same, or is the nearest float.
    Exact,
    /// As `CAST`, which may round.
    Cast,
    /// The same, but a value that can't be cast is NULL.
    TryCast,
    /// As `CAST`, of text that must have no offset from UTC.
    WithoutOffset,
    /// To [`NANOSECONDS`], as if to the type.
    Count,
    /// The same, where only equality is asked, so that text that is no time just differs.
    CountIfTime,
    /// The same, with an interval's years of 365.25 days in place of 360.
    Epoch,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    pub to: DataType,
    pub manner: Manner,
    /// Where an instant and a time without a zone meet.
    pub zone: Arc<str>,
    /// The columns whose conventions text follows.
    pub origins: Vec<Origin>,
    /// Whether text stands for a column of numbers, which a cast to an integer rounds.
    pub is_number: bool,
}

/// A date and time, on its own clock.
struct Moment {
    nanoseconds: i128,
    /// How far that clock is ahead of UTC, if that is known.
    offset: Option<i128>,
}

impl Conversion {
    pub fn result(&self) -> DataType {
        if self.counts() { NANOSECONDS } else { self.to.clone() }
    }

    fn counts(&self) -> bool {
        matches!(self.manner, Manner::Count | Manner::CountIfTime | Manner::Epoch)
    }

    fn casts(&self) -> bool {
        matches!(self.manner, Manner::Cast | Manner::TryCast | Manner::WithoutOffset)
    }

    fn rounding(&self) -> Rounding {
        if self.casts() { Rounding::Nearest } else { Rounding::Never }
    }

    pub fn run(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let (from, to) = (Class::of(array.data_type()), Class::of(&self.to));
        match (from, to) {
            (Class::Null, _) => Ok(new_null_array(&self.result(), array.len())),
            (Class::Text, Class::Text) if self.is_number => {
                let texts = cast(array, &DataType::Utf8View)?;
                let plain = self.plain(texts.as_string_view().iter(), Class::Decimal);
                Ok(cast(&plain.collect::<StringArray>(), &self.to)?)
            }
            (Class::Text, Class::Text | Class::Other) => Ok(cast(array, &self.to)?),
            (Class::Text, _) => self.read(array),
            (_, Class::Text) => Ok(cast(&texts::print(array)?, &self.to)?),
            (Class::Boolean, _) if to.is_number() => self.run(&cast(array, &DataType::Int8)?),
            _ if from.is_number() && to.is_number() => {
                numbers::convert(array, &self.to, self.rounding())
            }
            (Class::Integer, Class::Timestamp | Class::Instant) => {
                of_nanoseconds(nanoseconds(array)?, &self.to)
            }
            _ if from.has_date() && (to.has_date() || to == Class::Time) => {
                let offset = (from == Class::Instant).then_some(0);
                let moment = move |nanoseconds| Moment { nanoseconds, offset };
                self.of_moments(nanoseconds(array)?.map(|time| time.map(moment)), false)
            }
            (Class::Time, Class::Time) => self.of_times(nanoseconds(array)?),
            (Class::Time, Class::Interval) => {
                self.of_intervals(nanoseconds(array)?.map(|time| Some([0, 0, time?])))
            }
            (Class::Interval, Class::Interval) => {
                self.of_intervals(times::parts(&cast(array, &self.to)?))
            }
            // Only a packed interval is still binary by now.
            (Class::Other, Class::Interval) => {
                let field = Field::new("", array.data_type().clone(), true)
                    .with_metadata([("ARROW:extension:name", PACKED_INTERVAL)]);
                let texts = interval_texts(array, &field).map(|texts| Arc::new(texts) as ArrayRef);
                self.read(texts.as_ref().unwrap_or(array))
            }
            (Class::Json, _) if to.is_number() || to == Class::Boolean => self.read(array),
            (Class::Other, Class::Other) if array.data_type().is_nested() => {
                nested::convert(self, array)
            }
            _ => Ok(cast(array, &self.to)?),
        }
    }

    fn read(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let (array, to) = (cast(array, &DataType::Utf8View)?, Class::of(&self.to));
        let texts = self.plain(array.as_string_view().iter(), to);
        Ok(match to {
            Class::Integer | Class::Decimal => {
                let rounds = to == Class::Decimal || self.is_number;
                let rounding = if rounds { self.rounding() } else { Rounding::Never };
                numbers::of_exacts(texts.map(|text| Exact::parse(&text?)), &self.to, rounding)?
            }
            Class::Float => numbers::floats_of_texts(texts, &self.to),
            Class::Boolean => Arc::new(
                texts.map(|text| parse_boolean(text?.as_bytes())).collect::<BooleanArray>(),
            ),
            Class::Uuid => {
                let uuids =
                    texts.map(|text| Some(uuid::Uuid::try_parse(&text?).ok()?.into_bytes()));
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
            }
            Class::Json => Arc::new(
                texts.map(|text| texts::canonical_json(&text?)).collect::<LargeBinaryArray>(),
            ),
            Class::Interval => self.of_intervals(texts.map(|text| parse_interval(&text?)))?,
            Class::Time => self.of_times(texts.map(|text| parse_time(&text?)))?,
            _ => self.of_moments(texts.map(|text| self.moment(&text?)), true)?,
        })
    }

    /// Text from several columns must mean the same under each one's convention.
    fn plain<'a>(
        &self,
        texts: impl Iterator<Item = Option<&'a str>> + 'a,
        to: Class,
    ) -> Values<'a, Cow<'a, str>> {
        let origins = self.origins.iter().filter(|_| has_conventions(to));
        let mut spellings: Vec<_> = origins.map(|origin| origin.spelling(to.is_number())).collect();
        spellings.dedup();
        let texts = texts.map(|text| text.map(str::trim_ascii).filter(|text| !text.is_empty()));
        if spellings.iter().all(|spelling| *spelling == Spelling::Plain) {
            return Box::new(texts.map(|text| text.map(Cow::Borrowed)));
        }
        Box::new(texts.map(move |text| {
            let mut readings = spellings.iter().map(|spelling| spelling.plain(text?));
            let first = readings.next()??;
            readings.all(|other| other.as_ref() == Some(&first)).then_some(first.into())
        }))
    }

    fn moment(&self, text: &str) -> Option<Moment> {
        if let Some((nanoseconds, offset)) = parse_moment(text) {
            return Some(Moment { nanoseconds, offset });
        }
        let nanoseconds = match text {
            _ if !self.counts() || self.manner == Manner::Epoch => return None,
            "infinity" => BEYOND,
            "-infinity" => -BEYOND - 1,
            _ if text.starts_with("0000-00-00") => -BEYOND,
            _ if self.manner == Manner::CountIfTime => BEYOND + 1,
            _ => return None,
        };
        Some(Moment { nanoseconds, offset: None })
    }

    fn of_moments(
        &self,
        moments: impl Iterator<Item = Option<Moment>>,
        is_from_text: bool,
    ) -> Result<ArrayRef> {
        let (zone, to) = (self.zone.parse::<Zone>()?, Class::of(&self.to));
        let fit = |time: i128| match to {
            Class::Date if self.casts() => time - time.rem_euclid(DAY),
            Class::Time => time.rem_euclid(DAY),
            _ => time,
        };
        let time = |Moment { nanoseconds, offset }| match (offset, to) {
            _ if nanoseconds.abs() >= BEYOND => Some(nanoseconds),
            (Some(_), _) if self.manner == Manner::WithoutOffset => None,
            (Some(offset), Class::Instant) => Some(nanoseconds - offset),
            (None, Class::Instant) => times::instant(nanoseconds, &zone),
            (None, _) => Some(fit(nanoseconds)),
            // Some databases drop such an offset and some apply it, so both must give one result.
            (Some(offset), _) => Some(fit(times::wall_clock(nanoseconds - offset, &zone)?))
                .filter(|&time| !(is_from_text && self.casts()) || time == fit(nanoseconds)),
        };
        self.of_times(moments.map(|moment| time(moment?)))
    }

    fn of_times(&self, times: impl Iterator<Item = Option<i128>>) -> Result<ArrayRef> {
        if self.counts() {
            return Ok(Arc::new(times.collect::<Decimal128Array>().with_data_type(NANOSECONDS)));
        }
        if !self.casts() || Class::of(&self.to) == Class::Date {
            return of_nanoseconds(times, &self.to);
        }
        let unit = unit_of(&self.to);
        of_nanoseconds(times.map(|time| Some((time? + unit / 2).div_euclid(unit) * unit)), &self.to)
    }

    fn of_intervals(&self, intervals: impl Iterator<Item = Option<[i128; 3]>>) -> Result<ArrayRef> {
        let leap = if self.manner == Manner::Epoch { 21 * DAY / 4 } else { 0 };
        let length = |[months, days, time]: [i128; 3]| {
            (30 * months + days) * DAY + time + months / 12 * leap
        };
        match self.counts() {
            true => self.of_times(intervals.map(|parts| parts.map(length))),
            false => Ok(cast(&times::of_parts(intervals), &self.to)?),
        }
    }

    /// Why a value could not be converted, or `None` if NULL is its result.
    pub fn explain(&self, from: &DataType, value: &str) -> Option<String> {
        let is_blank = value.trim().is_empty() && self.origins.iter().any(|own| own.blank_is_null);
        if is_blank {
            return None;
        }
        let wanted = if self.is_number && self.to.is_string() { &NUMBER } else { &self.to };
        let to = Class::of(wanted);
        let moment = parse_moment(value.trim()).filter(|_| to.has_date());
        let advice = match moment {
            Some((_, Some(_))) if from.is_string() && self.casts() && (to != Class::Instant || self.manner == Manner::WithoutOffset) => {
                ". It has an offset, so cast it to TIMESTAMPTZ first".into()
            }
            Some((time, None)) if to == Class::Instant && time % 1000 == 0 => {
                format!(". The clocks in {} never showed it; see --timezone", self.zone)
            }
            Some(_) => " without rounding; cast it".into(),
            _ if !from.is_string() => String::new(),
            _ if to == Class::Decimal && self.plain([Some(value)].into_iter(), to).flatten().any(|plain| plain.parse::<f64>().is_ok()) => {
                ". Cast it to DOUBLE, or to a DECIMAL that holds it".into()
            }
            _ if to.is_number() => {
                ". Name another convention with --decimal, another type with --type, or text that means NULL with --null".into()
            }
            _ if has_conventions(to) => {
                ". Name another convention with --date-format, or text that means NULL with --null".into()
            }
            _ => String::new(),
        };
        let column = self.origins.first().map(|origin| format!(" in column {origin:?}"));
        let wanted = if self.counts() && to.has_date() {
            "a date or a time".into()
        } else {
            type_name(wanted)
        };
        let value = tabdelta_core::quoted(Some(value));
        Some(format!("{value}{} is not {wanted}{advice}", column.unwrap_or_default()))
    }
}

/// Whether files differ in how they spell such values.
pub(crate) fn has_conventions(class: Class) -> bool {
    class.is_number() || class.has_date() || class == Class::Time
}
