//! The type of a column of JSON values, and its array.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, NullArray, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Field};
use tabdelta_core::{ReadError, Tag, loosely_typed};

use super::scan::{Token, integer};
use super::survey::Kinds;

/// A value, and where it is in its chunk.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub token: Token,
    pub bytes: [u32; 2],
}

impl Value {
    pub const ABSENT: Value = Value { token: Token::Null, bytes: [0; 2] };

    fn span(self) -> Range<usize> {
        self.bytes[0] as usize..self.bytes[1] as usize
    }
}

/// Its type comes from this file's values alone, so another file's misfit is a difference and no error.
pub(super) fn field(text: Field, kinds: Kinds) -> Field {
    let is_all = |tokens: &[Token]| {
        kinds & !tokens.iter().fold(1 << Token::Null as u8, |all, &token| all | 1 << token as u8)
            == 0
    };
    if is_all(&[]) {
        text.with_data_type(DataType::Null)
    } else if is_all(&[Token::String, Token::EscapedString]) {
        text
    } else {
        loosely_typed(if is_all(&[Token::Boolean]) {
            text.with_data_type(DataType::Boolean)
        } else if is_all(&[Token::Integer]) {
            text.with_data_type(DataType::Int64)
        } else if is_all(&[Token::Integer, Token::Number]) {
            Tag::Numeral.on(text)
        } else if is_all(&[Token::Nested]) {
            Tag::Json.on(text)
        } else {
            Tag::JsonValue.on(text)
        })
    }
}

/// # Safety
///
/// `text` must be UTF-8, and `values` must come from a scan of it.
pub(super) unsafe fn build(
    field: &Field,
    text: &Buffer,
    values: impl ExactSizeIterator<Item = Value> + Clone,
) -> Result<ArrayRef, ReadError> {
    let is_valid = values.clone().map(|value| value.token != Token::Null);
    let nulls =
        (!is_valid.clone().all(|is_valid| is_valid)).then(|| is_valid.collect::<NullBuffer>());
    let (mut unescaped, unquotes) = (Vec::new(), Tag::of(field).is_none());
    Ok(match field.data_type() {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => Arc::new(BooleanArray::new(
            values.map(|value| text[value.span()].starts_with(b"t")).collect(),
            nulls,
        )),
        DataType::Int64 => {
            let parse = |value: Value| {
                if value.token == Token::Integer {
                    integer(&text[value.span()]).unwrap_or(0)
                } else {
                    0
                }
            };
            Arc::new(Int64Array::new(values.map(parse).collect(), nulls))
        }
        _ => {
            let mut views = Vec::with_capacity(values.len());
            for value in values {
                let Range { start, end } = value.span();
                views.push(match value.token {
                    Token::Null => 0,
                    Token::String if unquotes => {
                        make_view(&text[start + 1..end - 1], 0, start as u32 + 1)
                    }
                    Token::EscapedString if unquotes => {
                        let offset = unescaped.len();
                        unescaped
                            .extend(serde_json::from_slice::<String>(&text[start..end])?.bytes());
                        make_view(&unescaped[offset..], 1, offset as u32)
                    }
                    _ => make_view(&text[start..end], 0, start as u32),
                });
            }
            let buffers: Arc<[Buffer]> = Arc::new([text.clone(), unescaped.into()]);
            // SAFETY: each view is of a whole `String`, or of UTF-8 that was cut at ASCII bytes.
            Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) })
        }
    })
}
