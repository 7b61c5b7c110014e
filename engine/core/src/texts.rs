//! Spells values for a column that lacks their type, so that the rules read the same values back.
//! A report prints for people instead, and keeps an instant's zone.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, StringArray, make_array};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::syntax::Interval;
use crate::{BoxError, PACKED_INTERVAL, Tag};

/// One text for each row, or `None` for NULL.
type Texts = Vec<Option<String>>;

/// Lists, structs and maps as JSON. Binary is a string such as `\x0102`, and so is any other value
/// that JSON has no form for. It fails on a union, or a date beyond the calendar.
pub fn json_texts(array: &dyn Array, field: &Field) -> Result<StringArray, BoxError> {
    let texts = json(array, field)?;
    if texts.iter().flatten().map(String::len).sum::<usize>() > i32::MAX as usize {
        return Err("one batch holds more than 2 GiB of JSON".into());
    }
    Ok(texts.into())
}

/// Durations, intervals and text that spells them, as PostgreSQL reads them under any IntervalStyle.
/// One without months or days is `[-]H:MM:SS[.ffffff]`, with nine places if it needs them. Other
/// text stays as it is, and other types give `None`.
pub fn interval_texts(array: &dyn Array, field: &Field) -> Option<StringArray> {
    let (array, field) = unpacked(array, field).ok()?;
    if !array.data_type().is_string() {
        let is_time = matches!(array.data_type(), DataType::Time32(_) | DataType::Time64(_));
        return intervals(&array, &field).filter(|_| !is_time).map(Into::into);
    }
    matches!(Tag::of(&field), None | Some(Tag::Interval | Tag::Elapsed)).then_some(())?;
    let plain = |text: &str| Interval::parse(text).map_or_else(|| text.into(), |it| it.to_string());
    let texts = cast(&array, &DataType::Utf8View).ok()?;
    Some(texts.as_string_view().iter().map(|text| text.map(plain)).collect())
}

/// The values of a dictionary or of runs, one for each row.
fn unpacked(array: &dyn Array, field: &Field) -> Result<(ArrayRef, Field), BoxError> {
    let values = match array.data_type() {
        DataType::Dictionary(_, values) => field.clone().with_data_type(values.as_ref().clone()),
        DataType::RunEndEncoded(_, values) => values.as_ref().clone(),
        _ => return Ok((make_array(array.to_data()), field.clone())),
    };
    unpacked(&cast(array, values.data_type())?, &values)
}

fn intervals(array: &dyn Array, field: &Field) -> Option<Texts> {
    use DataType::{Duration, FixedSizeBinary, Time32, Time64};
    let intervals: Vec<Option<Interval>> = match array.data_type() {
        FixedSizeBinary(12) if field.extension_type_name() == Some(PACKED_INTERVAL) => {
            array.as_fixed_size_binary().iter().map(|bytes| bytes.map(Interval::unpacked)).collect()
        }
        DataType::Interval(_) => {
            let array = cast(array, &DataType::Interval(IntervalUnit::MonthDayNano)).ok()?;
            let values = array.as_primitive::<IntervalMonthDayNanoType>().iter();
            let parts = values
                .map(|it| it.map(|it| [it.months.into(), it.days.into(), it.nanoseconds.into()]));
            parts.map(|parts| parts.map(Interval::Finite)).collect()
        }
        Duration(unit) | Time32(unit) | Time64(unit) => {
            let size: i128 = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1_000,
                TimeUnit::Nanosecond => 1,
            };
            let counts = match array.data_type() {
                Time32(_) => cast(&cast(array, &DataType::Int32).ok()?, &DataType::Int64),
                _ => cast(array, &DataType::Int64),
            };
            let interval = |count: i64| Interval::of_nanoseconds(i128::from(count) * size);
            counts.ok()?.as_primitive::<Int64Type>().iter().map(|it| it.map(interval)).collect()
        }
        _ => return None,
    };
    Some(intervals.iter().map(|interval| interval.as_ref().map(Interval::to_string)).collect())
}

fn json(array: &dyn Array, field: &Field) -> Result<Texts, BoxError> {
    let (array, field) = unpacked(array, field)?;
    let (data_type, texts) = (array.data_type(), text(&array, &field)?);
    let may_be_json = data_type.is_numeric()
        || *data_type == DataType::Boolean
        || matches!(
            Tag::of(&field),
            Some(Tag::Json | Tag::JsonValue | Tag::Number | Tag::Numeral | Tag::Float)
        );
    let value = |text: String| {
        let is_json = data_type.is_nested()
            || (may_be_json && serde_json::from_str::<IgnoredAny>(&text).is_ok());
        if is_json { text } else { Value::from(text).to_string() }
    };
    Ok(texts.into_iter().map(|text| text.map(value)).collect())
}

/// A nested value's text is JSON.
fn text(array: &dyn Array, field: &Field) -> Result<Texts, BoxError> {
    use DataType::*;
    let (array, field) = unpacked(array, field)?;
    let nulls = array.logical_nulls();
    let each_row = |text: &dyn Fn(usize) -> Result<String, BoxError>| {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        (0..array.len()).map(|row| is_valid(row).then(|| text(row)).transpose()).collect()
    };
    let printed = |array: &dyn Array| {
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        each_row(&|row| Ok(formatter.value(row).try_to_string()?))
    };
    match array.data_type() {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => {
            let lists = cast(&array, &LargeList(item.clone()))?;
            let (offsets, items) =
                (lists.as_list::<i64>().offsets(), lists.as_list::<i64>().values());
            let at = |row: usize| (offsets[row] - offsets[0]) as usize;
            let items = json(&items.slice(offsets[0] as usize, at(array.len())), item)?;
            each_row(&|row| {
                let items: Vec<_> = items[at(row)..at(row + 1)].iter().map(or_null).collect();
                Ok(format!("[{}]", items.join(",")))
            })
        }
        Map(..) => {
            let offsets = array.as_map().offsets();
            let at = |row: usize| (offsets[row] - offsets[0]) as usize;
            let entries = array.as_map().entries().slice(offsets[0] as usize, at(array.len()));
            let keys = text(entries.column(0), &entries.fields()[0])?;
            let values = json(entries.column(1), &entries.fields()[1])?;
            each_row(&|row| {
                Ok(object((at(row)..at(row + 1)).map(|at| (or_null(&keys[at]), &values[at]))))
            })
        }
        Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns: Vec<Texts> =
                columns.map(|(array, field)| json(array, field)).collect::<Result<_, _>>()?;
            let names = || fields.iter().map(|field| field.name().as_str());
            each_row(&|row| Ok(object(names().zip(columns.iter().map(|values| &values[row])))))
        }
        Union(..) => Err(format!("JSON has no form for {}", array.data_type()).into()),
        _ if let Some(texts) = intervals(&array, &field) => Ok(texts),
        FixedSizeBinary(16) if Tag::of(&field) == Some(Tag::Uuid) => each_row(&|row| {
            Ok(uuid::Uuid::from_bytes(array.as_fixed_size_binary().value(row).try_into()?)
                .to_string())
        }),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let bytes = cast(&array, &LargeBinary)?;
            each_row(&|row| Ok(format!("\\x{}", hex::encode(bytes.as_binary::<i64>().value(row)))))
        }
        // An old offset has seconds, which Arrow would round away.
        Timestamp(unit, Some(_)) => {
            printed(&cast(&array, &Timestamp(*unit, Some(Arc::from("+00:00"))))?)
        }
        _ => printed(&array),
    }
}

fn or_null(json: &Option<String>) -> &str {
    json.as_deref().unwrap_or("null")
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a Option<String>)>) -> String {
    let members = members.map(|(name, json)| format!("{}:{}", Value::from(name), or_null(json)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
