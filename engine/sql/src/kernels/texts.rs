//! Values as the text that PostgreSQL casts them to, and JSON in one spelling.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal256Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::i256;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use datafusion::error::Result;
use serde_json::Value;
use serde_json::value::RawValue;
use tabdelta_core::{DEEPEST_JSON, Mixed, Tag, Zone, interval_texts};

use super::Values;
use super::exact::Exact;
use super::numbers::exacts;
use super::times::{SECOND, calendar, nanoseconds, wall_clock};
use crate::types::Class;

/// A value that has no text is NULL. An instant is shown in its type's zone.
pub(super) fn print(array: &ArrayRef) -> Result<ArrayRef> {
    let texts: StringArray = match (Class::of(array.data_type()), array.data_type()) {
        (Class::Decimal, _) => exacts(array)?.map(|exact| Some(exact?.to_string())).collect(),
        (_, DataType::Float32) => {
            array.as_primitive::<Float32Type>().iter().map(|own| Some(float(own?, 6))).collect()
        }
        (_, DataType::Float64) => {
            array.as_primitive::<Float64Type>().iter().map(|own| Some(float(own?, 15))).collect()
        }
        (Class::Date, _) => {
            nanoseconds(array)?.map(|day| Some(calendar(day?)?.date().to_string())).collect()
        }
        (Class::Time, _) => {
            nanoseconds(array)?.map(|time| Some(clock(calendar(time?)?.time()))).collect()
        }
        (_, DataType::Timestamp(_, zone)) => {
            let zone = zone.as_deref().map(str::parse::<Zone>).transpose()?;
            nanoseconds(array)?.map(|time| timestamp(time?, zone.as_ref())).collect()
        }
        (Class::Uuid, _) => {
            let text =
                |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
            array.as_fixed_size_binary().iter().map(text).collect()
        }
        (Class::Interval, data_type)
            if let Some(texts) =
                interval_texts(array, &Field::new("", data_type.clone(), true)) =>
        {
            texts
        }
        _ => return Ok(cast(array, &DataType::Utf8)?),
    };
    Ok(Arc::new(texts))
}

/// Its shortest digits, with an exponent if it is small, or has more digits than `most` before the point.
fn float<F: std::fmt::LowerExp + std::fmt::Display>(float: F, most: i32) -> String {
    let scientific = format!("{float:e}");
    match scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) if !(-4..most).contains(&power) => {
            format!("{digits}e{power:+03}")
        }
        _ => float.to_string().replace("inf", "Infinity"),
    }
}

/// Without zeros at the end of a fraction.
fn clock(time: impl ToString) -> String {
    let text = time.to_string();
    if text.contains('.') { text.trim_end_matches('0').into() } else { text }
}

fn timestamp(time: i128, zone: Option<&Zone>) -> Option<String> {
    let Some(zone) = zone else { return Some(clock(calendar(time)?)) };
    let wall = wall_clock(time, zone)?;
    let (sign, offset) = (if wall < time { '-' } else { '+' }, (wall - time).abs() / SECOND);
    let offset = format!("{:02}:{:02}:{:02}", offset / 3600, offset / 60 % 60, offset % 60);
    Some(format!("{}{sign}{}", clock(calendar(wall)?), offset.trim_end_matches(":00")))
}

/// Text without the quotes or the padding that its tag stands for.
pub(super) fn unwrapped(tag: Tag, array: &ArrayRef) -> Result<ArrayRef> {
    let bare = |text: &str| match tag {
        Tag::Mixed if let Mixed::Text(inner) = Mixed::parse(text) => inner.into(),
        Tag::JsonValue => serde_json::from_str(text).unwrap_or_else(|_| text.to_string()),
        _ => text.trim_end_matches(' ').into(),
    };
    let texts = cast(array, &DataType::Utf8View)?;
    Ok(Arc::new(texts.as_string_view().iter().map(|text| text.map(bare)).collect::<StringArray>()))
}

/// The hexadecimal digits of 256 bits.
pub(crate) const RANK_LENGTH: usize = 64;

/// Text without a meaning comes last.
pub(super) fn ranked(texts: &ArrayRef, meanings: &ArrayRef) -> Result<ArrayRef> {
    let meanings: Values<'_, i256> = match meanings.as_primitive_opt::<Decimal256Type>() {
        Some(numbers) => Box::new(numbers.iter()),
        None => Box::new(nanoseconds(meanings)?.map(|time| time.map(i256::from_i128))),
    };
    let ranked = |(text, meaning): (Option<&str>, Option<i256>)| {
        // With its sign flipped, a number sorts as its bits do.
        let (low, high) = (meaning.unwrap_or(i256::MAX) ^ i256::MIN).to_parts();
        Some(format!("{high:032x}{low:032x}{}", text?))
    };
    let texts = cast(texts, &DataType::Utf8View)?;
    Ok(Arc::new(texts.as_string_view().iter().zip(meanings).map(ranked).collect::<StringArray>()))
}

/// `\&` is the match, `\\` a backslash, and a `$` that names no group is itself.
pub(super) fn replacements(array: &ArrayRef) -> Result<ArrayRef> {
    let respelled = |mut rest: &str| {
        let mut text = String::new();
        while let Some(letter) = rest.chars().next() {
            let (own, length) = match rest.as_bytes() {
                [b'\\', b'&', ..] => ("${0}".into(), 2),
                // DataFusion's own manual doubles the backslash.
                [b'\\', b'\\', b'0'..=b'9', ..] => (String::new(), 1),
                [b'\\', b'\\', ..] => ("\\".into(), 2),
                &[b'\\', group @ b'0'..=b'9', ..] => (format!("${{{}}}", group as char), 2),
                [b'$', b'$' | b'{' | b'1'..=b'9', ..] => (rest[..2].into(), 2),
                [b'$', ..] => ("$$".into(), 1),
                _ => (letter.to_string(), letter.len_utf8()),
            };
            text += &own;
            rest = &rest[length..];
        }
        text
    };
    let texts = cast(array, &DataType::Utf8View)?;
    Ok(Arc::new(
        texts.as_string_view().iter().map(|text| text.map(respelled)).collect::<StringArray>(),
    ))
}

/// The spelling that all equal JSON values share.
pub(super) fn canonical_json(text: &str) -> Option<String> {
    canonical(serde_json::from_str(text).ok()?, 0)
}

fn canonical(value: &RawValue, depth: usize) -> Option<String> {
    let (text, child) = (value.get(), |value| canonical(value, depth + 1));
    Some(match text.as_bytes()[0] {
        _ if depth > DEEPEST_JSON => return None,
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let member =
                |(name, value)| Some(format!("{}: {}", Value::String(name), child(value)?));
            format!(
                "{{{}}}",
                members.into_iter().map(member).collect::<Option<Vec<_>>>()?.join(", ")
            )
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            format!("[{}]", items.into_iter().map(child).collect::<Option<Vec<_>>>()?.join(", "))
        }
        b'"' => Value::String(serde_json::from_str(text).ok()?).to_string(),
        b'-' | b'0'..=b'9' => {
            // Doubles end within 400 digits of the point, and a few bytes must not become thousands.
            Exact::parse(text).filter(|exact| exact.scale.abs() < 400)?.trimmed().to_string()
        }
        _ => text.into(),
    })
}
