//! What the items of an array in text mean, or the bounds of a range. A field's metadata names it
//! in words of our own, which outlast Arrow's way of printing a type.

use arrow_schema::{DataType, Field};

use super::tags::with_entry;
use super::{PACKED_INTERVAL, Tag};

const ITEMS: &str = "tabdelta:items";

/// It joins the names in an array of ranges: `range of integer`.
const OF: &str = " of ";

/// A file can claim any depth. No database's type needs more than this.
const DEEPEST: usize = 8;

/// The meanings that no tag on text has.
const TYPES: [(&str, DataType); 5] = [
    ("boolean", DataType::Boolean),
    ("integer", DataType::Int64),
    ("float32", DataType::Float32),
    ("date", DataType::Date32),
    ("binary", DataType::Binary),
];

/// Records what the items or bounds mean in a field that is tagged [`Tag::Array`], [`Tag::Range`]
/// or [`Tag::Multirange`]. Without it they are text.
pub fn with_items(field: Field, item: &Field) -> Field {
    let name = match item.metadata().get(ITEMS) {
        Some(inner) => format!("{}{OF}{inner}", name_of(item)),
        None => name_of(item).into(),
    };
    with_entry(field, (ITEMS, &name))
}

/// A field with the meaning that [`with_items`] recorded, though maybe not of the same type.
pub fn items_of(field: &Field) -> Field {
    let text = Field::new("item", DataType::Utf8, true);
    let names = field.metadata().get(ITEMS).filter(|names| names.matches(OF).count() < DEEPEST);
    let Some(names) = names else { return text };
    let (name, text) = match names.split_once(OF) {
        Some((name, inner)) => (name, with_entry(text, (ITEMS, inner))),
        None => (names.as_str(), text),
    };
    match (TYPES.iter().find(|(known, _)| *known == name), Tag::named(name)) {
        (Some((_, data_type)), _) => text.with_data_type(data_type.clone()),
        (_, Some(tag)) => tag.on(text),
        _ if name == "uuid" => Tag::Uuid.on(text.with_data_type(DataType::FixedSizeBinary(16))),
        _ => text,
    }
}

fn name_of(item: &Field) -> &'static str {
    use DataType::*;
    let tag = match (Tag::of(item), item.data_type()) {
        (_, integer) if integer.is_integer() => return "integer",
        (Some(tag), _) => tag,
        _ if item.extension_type_name() == Some(PACKED_INTERVAL) => Tag::Interval,
        (_, Boolean) => return "boolean",
        (_, Float32) => return "float32",
        (_, Date32 | Date64) => return "date",
        (_, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => return "binary",
        (_, Float16 | Float64) => Tag::Float,
        (_, decimal) if decimal.is_decimal() => Tag::Number,
        (_, Timestamp(_, None)) => Tag::WallClock,
        (_, Timestamp(_, Some(_))) => Tag::Instant,
        (_, Time32(_) | Time64(_)) => Tag::TimeOfDay,
        (_, Duration(_)) => Tag::Elapsed,
        (_, Interval(_)) => Tag::Interval,
        _ => return "text",
    };
    tag.name().unwrap_or("uuid")
}
