//! One value on its way to a database that takes rows and not Arrow.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Datum<'_> {
    /// Its literal in standard SQL, given how text is written.
    pub fn standard_literal(&self, text: impl Fn(&str) -> String) -> String {
        match self {
            Datum::Null => "NULL".into(),
            Datum::Integer(integer) => integer.to_string(),
            Datum::Real(real) => format!("{real:e}"),
            Datum::Blob(bytes) => format!("X'{}'", hex::encode(bytes)),
            Datum::Text(value) => text(value),
        }
    }

    /// The length of a value that has one.
    pub fn bytes(&self) -> usize {
        match self {
            Datum::Text(text) => text.len(),
            Datum::Blob(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// An array of these items, in the text that the standard's arrays are read from.
    pub fn array(items: &[Datum<'_>]) -> Datum<'static> {
        let items = items.iter().map(|item| match item {
            Datum::Blob(bytes) => format!("\"\\\\x{}\"", hex::encode(bytes)),
            other => other.standard_literal(|text| {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }),
        });
        Datum::Text(format!("{{{}}}", crate::syntax::joined(items, ",")).into())
    }
}
