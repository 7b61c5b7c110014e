//! Gives a column another type, where the rules find that its values stay the same.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StringArray, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, FieldRef};

use crate::rules::{Compared, is_untyped_text};
use crate::{
    BoxError, Options, Side, Spelling, Tag, ValuePrinter, array_items, cell::Encoder,
    plainly_spelled, quoted,
};

/// The values of `from` as `to`, which spells them plainly. `options` has the zone of times.
pub fn convert_exactly(
    array: &ArrayRef,
    from: &Field,
    to: &Field,
    empty_is_null: bool,
    options: &Options,
) -> Result<ArrayRef, BoxError> {
    let (mut array, from) = (plainly_spelled(from, array)?, Spelling::removed(from.clone()));
    if from.data_type() == to.data_type() && Tag::of(&from) == Tag::of(to) {
        return Ok(array);
    } else if array.logical_null_count() == array.len() {
        return Ok(new_null_array(to.data_type(), array.len()));
    }
    let original = array.clone();
    if let DataType::List(item) = to.data_type()
        && from.data_type().is_string()
        && let Some(lists) = lists_of(&array, item, options)?
    {
        array = lists;
    } else if is_untyped_text(&from) && !is_untyped_text(to) {
        let is_json = Tag::of(to) == Some(Tag::JsonValue);
        let literal = |text: &str| {
            if is_json { serde_json::Value::from(text).to_string() } else { text.trim().into() }
        };
        let texts = arrow_cast::cast(&array, &DataType::Utf8)?;
        array = Arc::new(
            texts.as_string::<i32>().iter().map(|text| text.map(literal)).collect::<StringArray>(),
        );
    }
    let converted = arrow_cast::cast(&array, to.data_type())?;
    let column = Compared::plain([from, to.clone()], empty_is_null, options)?;
    let [before, after] = [(Side::Old, &original), (Side::New, &converted)].map(|(side, array)| {
        Encoder::of_column(&column, side, options.tuning.seed).cells(array, 0..array.len())
    });
    match before.iter().zip(&after).position(|(before, after)| before != after) {
        None => Ok(converted),
        Some(row) => Err(format!(
            "{} can't hold {}",
            to.data_type(),
            quoted(ValuePrinter::new(&original).text(row).as_deref())
        )
        .into()),
    }
}

/// The lists that the texts spell, if each is a one-dimensional array literal.
fn lists_of(
    texts: &ArrayRef,
    item: &FieldRef,
    options: &Options,
) -> Result<Option<ArrayRef>, BoxError> {
    let texts = arrow_cast::cast(texts, &DataType::Utf8)?;
    let rows =
        texts.as_string::<i32>().iter().map(|text| text.map_or(Some(Vec::new()), array_items));
    let Some(rows) = rows.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let items: ArrayRef =
        Arc::new(rows.iter().flatten().map(Option::as_deref).collect::<StringArray>());
    let items =
        convert_exactly(&items, &Field::new("", DataType::Utf8, true), item, false, options)?;
    let offsets = OffsetBuffer::from_lengths(rows.iter().map(Vec::len));
    Ok(Some(Arc::new(ListArray::try_new(item.clone(), offsets, items, texts.nulls().cloned())?)))
}
