//! A column's values as text and as JSON. Nothing is rounded.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field};
use serde::de::IgnoredAny;
use serde_json::Value;
use tabdelta_core::{Mixed, PACKED_INTERVAL, Tag, ValuePrinter, value_text};

pub(crate) struct Printer<'a> {
    field: &'a Field,
    array: &'a ArrayRef,
    nulls: Option<arrow_buffer::NullBuffer>,
    /// For a type that Arrow prints as it should be read.
    formatter: Option<ValuePrinter<'a>>,
    tag: Option<Tag>,
}

impl<'a> Printer<'a> {
    pub fn all(batch: &'a RecordBatch) -> Vec<Printer<'a>> {
        batch
            .schema_ref()
            .fields()
            .iter()
            .zip(batch.columns())
            .map(|(field, array)| Printer::new(field, array))
            .collect()
    }

    fn new(field: &'a Field, array: &'a ArrayRef) -> Self {
        let is_plain =
            !array.data_type().is_nested() && field.extension_type_name() != Some(PACKED_INTERVAL);
        let formatter = is_plain.then(|| ValuePrinter::new(array));
        Printer { field, array, nulls: array.logical_nulls(), formatter, tag: Tag::of(field) }
    }

    /// `None` is NULL. A nested value is JSON.
    pub fn text(&self, row: usize) -> Option<String> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let Some(text) = self.formatter.as_ref().and_then(|plain| plain.text(row)) else {
            return self.nested(row);
        };
        Some(match self.tag {
            Some(Tag::Uuid) => {
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &text[part]).join("-")
            }
            Some(Tag::Mixed) if let Mixed::Text(inner) = Mixed::parse(&text) => inner.into(),
            _ => text,
        })
    }

    /// As `text`, but a JSON string in a column of several kinds loses its quotes.
    pub fn unquoted(&self, row: usize) -> Option<String> {
        let text = self.text(row)?;
        Some(if self.tag == Some(Tag::JsonValue) {
            serde_json::from_str(&text).unwrap_or(text)
        } else {
            text
        })
    }

    /// A number that JSON has no form for, such as NaN, is a string.
    pub fn json(&self, row: usize) -> String {
        let Some(text) = self.text(row) else { return "null".into() };
        let may_be_json = match self.tag {
            Some(Tag::Json | Tag::JsonValue) => true,
            Some(Tag::Mixed) => !self
                .formatter
                .as_ref()
                .and_then(|raw| raw.text(row))
                .is_some_and(|raw| raw.ends_with('\'')),
            _ => {
                is_number(self.field)
                    || self.array.data_type().is_nested()
                    || *value_type(self.field) == DataType::Boolean
            }
        };
        match may_be_json && serde_json::from_str::<IgnoredAny>(&text).is_ok() {
            // In JSON a line break is only ever layout.
            true => text.replace(['\n', '\r'], " "),
            false => Value::from(text).to_string(),
        }
    }

    fn nested(&self, row: usize) -> Option<String> {
        let each = |field: &Field, items: &ArrayRef| {
            let printer = Printer::new(field, items);
            (0..items.len()).map(|at| (printer.text(at), printer.json(at))).collect::<Vec<_>>()
        };
        let object = |members: Vec<(String, String)>| {
            let members =
                members.into_iter().map(|(name, json)| format!("{}:{json}", Value::from(name)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        };
        let one = self.array.slice(row, 1);
        Some(match self.array.data_type() {
            DataType::Struct(fields) => {
                let members = fields.iter().zip(one.as_struct().columns());
                object(
                    members
                        .map(|(field, array)| {
                            (field.name().clone(), Printer::new(field, array).json(0))
                        })
                        .collect(),
                )
            }
            DataType::Map(..) => {
                let entries = one.as_map().value(0);
                let [keys, values] =
                    [0, 1].map(|at| each(&entries.fields()[at], entries.column(at)));
                object(
                    keys.into_iter()
                        .zip(values)
                        .map(|((key, _), (_, value))| (key.unwrap_or_default(), value))
                        .collect(),
                )
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::ListView(item)
            | DataType::LargeListView(item) => {
                let items = arrow_cast::cast(&one, &DataType::LargeList(item.clone()))
                    .ok()?
                    .as_list::<i64>()
                    .value(0);
                format!(
                    "[{}]",
                    each(item, &items)
                        .into_iter()
                        .map(|(_, json)| json)
                        .collect::<Vec<_>>()
                        .join(",")
                )
            }
            _ => {
                let schema = arrow_schema::Schema::new(vec![self.field.clone()]);
                value_text(&RecordBatch::try_new(schema.into(), vec![one]).ok()?, 0, 0)?
            }
        })
    }
}

fn value_type(field: &Field) -> &DataType {
    match field.data_type() {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        other => other,
    }
}

pub(crate) fn is_number(field: &Field) -> bool {
    value_type(field).is_numeric()
        || matches!(Tag::of(field), Some(Tag::Number | Tag::Numeral | Tag::Float))
}
