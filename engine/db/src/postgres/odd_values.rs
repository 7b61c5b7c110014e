//! Values that take a second step after the wire: arrays, and times that Arrow's types can't hold.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, ListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, FieldRef};
use chrono::{Datelike, Days, NaiveDate};
use tabdelta_core::array_items;

use crate::batcher::cast_exactly;
use crate::column::Class;
use crate::exact::DAY_MICROSECONDS;

/// Arrays' texts as lists. `None` if one has other dimensions or bounds, or an item does not fit.
pub(super) fn lists(literals: &ArrayRef, item: &FieldRef) -> Option<ArrayRef> {
    let (mut texts, mut lengths) = (StringBuilder::new(), Vec::with_capacity(literals.len()));
    for literal in literals.as_string::<i32>() {
        let items = literal.map_or(Some(Vec::new()), array_items)?;
        lengths.push(items.len());
        texts.extend(items);
    }
    let texts = texts.finish();
    let values: ArrayRef = match item.data_type() {
        DataType::Binary => {
            let bytes = |text: &str| hex::decode(text.strip_prefix("\\x")?).ok();
            let items =
                texts.iter().map(|text| text.map_or(Some(None), |text| bytes(text).map(Some)));
            Arc::new(items.collect::<Option<BinaryArray>>()?)
        }
        data_type => cast_exactly(&(Arc::new(texts) as _), data_type).ok()?,
    };
    let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), literals.nulls().cloned());
    Some(Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls).ok()?))
}

/// Days or microseconds from 2000, as the server prints them under its plain settings.
pub(super) fn times_as_text(counts: &ArrayRef, class: &Class) -> ArrayRef {
    use std::fmt::Write;
    /// The calendar repeats after 400 years, and the server's goes on for longer than chrono's.
    const CYCLE_DAYS: i64 = 146_097;
    const EPOCH: NaiveDate = NaiveDate::from_ymd_opt(2000, 1, 1).unwrap();
    let mut texts = StringBuilder::with_capacity(counts.len(), counts.len() * 24);
    let mut append = |count: Option<i64>, [least, most]: [i64; 2], per_day: i64| match count {
        None => texts.append_null(),
        Some(count) if count == most => texts.append_value("infinity"),
        Some(count) if count == least => texts.append_value("-infinity"),
        Some(count) => {
            let (days, micros) = (count.div_euclid(per_day), count.rem_euclid(per_day));
            let date = EPOCH + Days::new(days.rem_euclid(CYCLE_DAYS) as u64);
            let year = i64::from(date.year()) + 400 * days.div_euclid(CYCLE_DAYS);
            let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
            // Writing to memory can't fail.
            let _ = write!(texts, "{year:04}-{:02}-{:02}", date.month(), date.day());
            if per_day > 1 {
                let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
                let _ = write!(
                    texts,
                    " {:02}:{:02}:{:02}",
                    seconds / 3600,
                    seconds / 60 % 60,
                    seconds % 60
                );
                if fraction > 0 {
                    let _ = texts.write_str(format!(".{fraction:06}").trim_end_matches('0'));
                }
            }
            let _ = texts.write_str(if *class == Class::Instant { "+00" } else { "" });
            texts.append_value(era);
        }
    };
    match counts.as_primitive_opt::<Int32Type>() {
        Some(days) => {
            let ends = [i32::MIN, i32::MAX].map(i64::from);
            days.iter().for_each(|days| append(days.map(i64::from), ends, 1));
        }
        None => {
            let micros = counts.as_primitive::<Int64Type>().iter();
            micros.for_each(|micros| append(micros, [i64::MIN, i64::MAX], DAY_MICROSECONDS));
        }
    }
    Arc::new(texts.finish())
}
