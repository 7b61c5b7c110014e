//! Rows as whole records, for a diff of two files with one layout. Hashing a record's bytes costs
//! far less than cutting it into columns, and few rows are ever needed as columns.
//!
//! A row's *image* is its values joined by the delimiter, with each delimiter inside a value
//! replaced by a byte that UTF-8 never uses. So rows are equal exactly when their images are, and
//! a record without quotes is its own image.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::Buffer;

use super::columns::view_of;
use super::scan::{Records, undouble};

const DELIMITER_IN_VALUE: u8 = 0xFF;

/// The images of the rows that start at the given marks, and their records as they were written.
pub(super) fn build(
    text: &Buffer,
    records: &Records,
    rows: &[u32],
    columns: usize,
    delimiter: u8,
) -> [ArrayRef; 2] {
    let span = |row: u32| records.span(row as usize..row as usize + columns);
    let written: Vec<u128> = rows
        .iter()
        .map(|&row| span(row))
        .map(|span| view_of(text, span.start, span.len()))
        .collect();
    let (mut images, mut unquoted) = (written.clone(), Vec::new());
    let mut next_quote = 0;
    for (image, &row) in images.iter_mut().zip(rows) {
        let record = span(row);
        if next_quote <= record.start {
            next_quote = memchr::memchr(b'"', &text[record.start..])
                .map_or(text.len(), |at| record.start + at);
        }
        if next_quote >= record.end {
            continue;
        }
        let (start, mut copied) = (unquoted.len(), record.start);
        let fields =
            (row as usize..row as usize + columns).map(|mark| records.span(mark..mark + 1));
        for field in fields.filter(|field| text[field.start] == b'"') {
            unquoted.extend_from_slice(&text[copied..field.start]);
            let value = unquoted.len();
            let content = text[field.start + 1..field.end - 1].iter();
            unquoted.extend(
                content.map(|&byte| if byte == delimiter { DELIMITER_IN_VALUE } else { byte }),
            );
            if records.has_doubled_quotes {
                let length = undouble(&mut unquoted[value..]);
                unquoted.truncate(value + length);
            }
            copied = field.end;
        }
        unquoted.extend_from_slice(&text[copied..record.end]);
        *image = make_view(&unquoted[start..], 1, start as u32);
    }
    let buffers: Arc<[Buffer]> = Arc::new([text.clone(), unquoted.into()]);
    [images, written].map(|views| {
        // SAFETY: each view was made from the very bytes that it points to.
        Arc::new(unsafe { BinaryViewArray::new_unchecked(views.into(), buffers.clone(), None) })
            as ArrayRef
    })
}
