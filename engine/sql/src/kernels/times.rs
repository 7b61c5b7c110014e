//! Columns of dates, times and intervals. A result that does not fit is NULL.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, Int64Array, IntervalMonthDayNanoArray};
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use tabdelta_core::Zone;

use super::Values;
use crate::types::{Class, TIME};

pub(super) const SECOND: i128 = 1_000_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;

/// The nanoseconds in one unit of a date's or a time's type.
pub(super) fn unit_of(data_type: &DataType) -> i128 {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        Date32 => DAY,
        Date64 => 1_000_000,
        // An integer that is cast to a time counts seconds.
        _ => SECOND,
    }
}

/// Arrow casts between a time and an integer only at one width.
fn integer_for(data_type: &DataType) -> DataType {
    if data_type.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 }
}

/// Since 1970, or since midnight.
pub(super) fn nanoseconds(array: &ArrayRef) -> Result<Values<'static, i128>> {
    let counts = cast(&cast(array, &integer_for(array.data_type()))?, &DataType::Int64)?;
    let (counts, unit) = (counts.as_primitive::<Int64Type>().clone(), unit_of(array.data_type()));
    let each = move |row| counts.is_valid(row).then(|| i128::from(counts.value(row)) * unit);
    Ok(Box::new((0..array.len()).map(each)))
}

/// The opposite, for values that are whole units.
pub(super) fn of_nanoseconds(
    values: impl Iterator<Item = Option<i128>>,
    to: &DataType,
) -> Result<ArrayRef> {
    let unit = unit_of(to);
    let count = |value: Option<i128>| {
        let (value, count) = (value?, value? / unit);
        count.try_into().ok().filter(|_| count * unit == value)
    };
    Ok(cast(&cast(&values.map(count).collect::<Int64Array>(), &integer_for(to))?, to)?)
}

pub(super) fn calendar(nanoseconds: i128) -> Option<NaiveDateTime> {
    let (seconds, rest) = (nanoseconds.div_euclid(SECOND), nanoseconds.rem_euclid(SECOND));
    Some(DateTime::from_timestamp(seconds.try_into().ok()?, rest as u32)?.naive_utc())
}

pub(super) fn wall_clock(instant: i128, zone: &Zone) -> Option<i128> {
    let offset = zone.offset_from_utc_datetime(&calendar(instant)?).fix();
    Some(instant + i128::from(offset.local_minus_utc()) * SECOND)
}

/// The first at which the zone's clocks showed this time, as in a comparison.
pub(super) fn instant(wall_clock: i128, zone: &Zone) -> Option<i128> {
    let offset = zone.offset_from_local_datetime(&calendar(wall_clock)?).earliest()?.fix();
    Some(wall_clock - i128::from(offset.local_minus_utc()) * SECOND)
}

pub(super) fn interval([months, days, time]: [i128; 3]) -> Option<Interval> {
    Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, time.try_into().ok()?))
}

pub(super) fn parts(array: &dyn Array) -> impl Iterator<Item = Option<[i128; 3]>> {
    let parts = |own: Interval| [own.months.into(), own.days.into(), own.nanoseconds.into()];
    array.as_primitive::<IntervalMonthDayNanoType>().iter().map(move |own| own.map(parts))
}

pub(super) fn of_parts(values: impl Iterator<Item = Option<[i128; 3]>>) -> ArrayRef {
    Arc::new(values.map(|parts| interval(parts?)).collect::<IntervalMonthDayNanoArray>())
}

/// The intervals that Arrow puts in the right order, which it does part by part.
pub(super) fn orderable(array: &ArrayRef) -> ArrayRef {
    let is_plain = |&[months, days, time]: &[i128; 3]| {
        months == 0 && time.abs() < DAY && days * time.signum() >= 0
    };
    of_parts(parts(array).map(|parts| parts.filter(is_plain)))
}

/// An interval is only ever on the right, unless it is scaled or meets another.
pub(super) fn calculate(
    operator: Operator,
    [left, right]: [&ArrayRef; 2],
    to: &DataType,
) -> Result<ArrayRef> {
    let sign = if operator == Operator::Minus { -1 } else { 1 };
    Ok(match [left, right].map(|operand| Class::of(operand.data_type())) {
        [Class::Interval, Class::Float] => {
            let factors = right.as_primitive::<Float64Type>().iter();
            of_parts(parts(left).zip(factors).map(|(parts, by)| scaled(parts?, operator, by?)))
        }
        [Class::Time, Class::Interval] => {
            let times = nanoseconds(left)?.zip(parts(right));
            let moved = times.map(|(time, by)| Some((time? + sign * by?[2]).rem_euclid(DAY)));
            of_nanoseconds(moved, &TIME)?
        }
        [_, Class::Interval] if sign < 0 => numeric::sub(left, right)?,
        [_, Class::Interval] => numeric::add(left, right)?,
        [from, by] => {
            // An integer counts days here.
            let factor = sign * if by == Class::Integer { DAY / SECOND } else { 1 };
            let pairs = nanoseconds(left)?.zip(nanoseconds(right)?);
            let sums = pairs.map(|(left, right)| Some(left? + factor * right?));
            match Class::of(to) {
                Class::Interval if from == Class::Time => {
                    of_parts(sums.map(|sum| Some([0, 0, sum?])))
                }
                Class::Interval => of_parts(sums.map(|sum| Some([0, sum? / DAY, sum? % DAY]))),
                Class::Integer => cast(&of_nanoseconds(sums, &DataType::Date32)?, to)?,
                _ => of_nanoseconds(sums, to)?,
            }
        }
    })
}

/// A fraction of a day goes to the time. A fraction of a month has no length.
fn scaled(parts: [i128; 3], operator: Operator, by: f64) -> Option<[i128; 3]> {
    let scale =
        |part: i128| if operator == Operator::Divide { part as f64 / by } else { part as f64 * by };
    let [months, days, time] = parts.map(scale);
    let microseconds = ((days.fract() * DAY as f64 + time) / 1000.0).round_ties_even();
    (months.fract() == 0.0 && microseconds.abs() < 2f64.powi(53))
        .then(|| [months as i128, days as i128, microseconds as i128 * 1000])
}

/// The start of each time's year, day or the like. DataFusion's own ends in the year 2262.
pub(super) fn truncate(unit: &str, array: &ArrayRef, zone: Option<Zone>) -> Result<ArrayRef> {
    enum Period {
        Nanoseconds(i128),
        Week,
        Months(i32),
    }
    let period = match unit.to_lowercase().trim_end_matches('s') {
        "microsecond" => Period::Nanoseconds(1_000),
        "millisecond" => Period::Nanoseconds(1_000_000),
        "second" => Period::Nanoseconds(SECOND),
        "minute" => Period::Nanoseconds(60 * SECOND),
        "hour" => Period::Nanoseconds(3600 * SECOND),
        "day" => Period::Nanoseconds(DAY),
        "week" => Period::Week,
        "month" => Period::Months(1),
        "quarter" => Period::Months(3),
        "year" => Period::Months(12),
        _ => return exec_err!("date_trunc takes a unit from microsecond to year, not {unit:?}"),
    };
    let start = |time: i128| {
        let wall = zone.as_ref().map_or(Some(time), |zone| wall_clock(time, zone))?;
        let start = match period {
            // Within the day the offset stays, also in an hour that the clocks show twice.
            Period::Nanoseconds(size) if size < DAY => return Some(time - wall.rem_euclid(size)),
            Period::Nanoseconds(size) => wall - wall.rem_euclid(size),
            // 1970 began on a Thursday.
            Period::Week => wall - (wall + 3 * DAY).rem_euclid(7 * DAY),
            Period::Months(months) => {
                let date = calendar(wall)?;
                let month = date.month0() as i32 / months * months + 1;
                i128::from(NaiveDate::from_ymd_opt(date.year(), month as u32, 1)?.to_epoch_days())
                    * DAY
            }
        };
        zone.as_ref().map_or(Some(start), |zone| instant(start, zone))
    };
    of_nanoseconds(nanoseconds(array)?.map(|time| start(time?)), array.data_type())
}
