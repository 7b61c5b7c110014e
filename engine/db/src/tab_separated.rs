//! Rows as text with tabs and backslash escapes, which servers load in bulk.

use std::io::Write;

use crate::datum::Datum;

/// A binary value is written as `blob_prefix` and then hexadecimal.
pub(crate) fn encode(columns: &[Vec<Datum<'_>>], blob_prefix: &str) -> Vec<u8> {
    let rows = columns.first().map_or(0, Vec::len);
    let bytes: usize = columns.iter().flatten().map(Datum::bytes).sum();
    let mut text = Vec::with_capacity(bytes + 8 * rows * columns.len());
    for row in 0..rows {
        for column in columns {
            match &column[row] {
                Datum::Null => text.extend(b"\\N"),
                Datum::Integer(integer) => {
                    text.extend(itoa::Buffer::new().format(*integer).as_bytes())
                }
                // Writing to memory can't fail.
                Datum::Real(real) => drop(write!(text, "{real:e}")),
                Datum::Blob(bytes) => drop(write!(text, "{blob_prefix}{}", hex::encode(bytes))),
                Datum::Text(value) => escape(value.as_bytes(), &mut text),
            }
            text.push(b'\t');
        }
        text.pop();
        text.push(b'\n');
    }
    text
}

fn escape(value: &[u8], text: &mut Vec<u8>) {
    // Without an early exit, this takes many bytes at a time.
    if value.iter().fold(true, |is_plain, &byte| is_plain & (byte > b'\r') & (byte != b'\\')) {
        return text.extend(value);
    }
    for &byte in value {
        match byte {
            b'\\' => text.extend(b"\\\\"),
            b'\t' => text.extend(b"\\t"),
            b'\n' => text.extend(b"\\n"),
            b'\r' => text.extend(b"\\r"),
            _ => text.push(byte),
        }
    }
}
