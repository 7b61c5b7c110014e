//! Rows as text with tabs and backslash escapes, which servers load in bulk.

use std::io::Write;

use crate::datum::Datum;

/// A binary value is written as `blob_prefix` and then hexadecimal.
pub(crate) fn encode(columns: &[Vec<Datum<'_>>], blob_prefix: &str) -> Vec<u8> {
    let mut text = Vec::new();
    for row in 0..columns.first().map_or(0, Vec::len) {
        for column in columns {
            // Writing to memory can't fail.
            let _ = match &column[row] {
                Datum::Null => text.write_all(b"\\N"),
                Datum::Integer(integer) => write!(text, "{integer}"),
                Datum::Real(real) => write!(text, "{real:e}"),
                Datum::Blob(bytes) => write!(text, "{blob_prefix}{}", hex::encode(bytes)),
                Datum::Text(value) => value.bytes().try_for_each(|byte| match byte {
                    b'\\' => text.write_all(b"\\\\"),
                    b'\t' => text.write_all(b"\\t"),
                    b'\n' => text.write_all(b"\\n"),
                    b'\r' => text.write_all(b"\\r"),
                    _ => text.write_all(&[byte]),
                }),
            };
            text.push(b'\t');
        }
        text.pop();
        text.push(b'\n');
    }
    text
}
