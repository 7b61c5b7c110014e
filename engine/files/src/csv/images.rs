//! Rows as whole records, for a diff of two files with one layout. Comparing a record's bytes costs
//! far less than cutting it into columns, and few rows are ever needed as columns.
//!
//! A row's *image* is its record with quotes around just those values that hold a delimiter, a line
//! end or a quote. So rows are equal exactly when their images are, and most records are their own.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, ScalarBuffer};

use super::columns::view_of;
use super::scan::Records;

/// The images of the rows that start at the given marks, and their records as they were written.
pub(super) fn build(
    text: &Buffer,
    records: &Records,
    rows: &[u32],
    columns: usize,
) -> [ArrayRef; 2] {
    let spans = rows.iter().map(|&row| records.span(row as usize..row as usize + columns));
    let written: ScalarBuffer<u128> =
        spans.map(|span| view_of(text, span.start, span.len())).collect();
    let (images, requoted) = match records.odd_quoting.is_empty() {
        true => (written.clone(), Vec::new()),
        false => requote(text, records, rows, columns, &written),
    };
    let buffers: Arc<[Buffer]> = Arc::new([text.clone(), requoted.into()]);
    [images, written].map(|views| {
        // SAFETY: each view was made from the very bytes that it points to.
        Arc::new(unsafe { BinaryViewArray::new_unchecked(views, buffers.clone(), None) })
            as ArrayRef
    })
}

/// The views of the images, and the text of those that are not their records.
fn requote(
    text: &[u8],
    records: &Records,
    rows: &[u32],
    columns: usize,
    written: &[u128],
) -> (ScalarBuffer<u128>, Vec<u8>) {
    let (mut images, mut requoted) = (written.to_vec(), Vec::new());
    let mut odd = records.odd_quoting.iter().map(|&at| at as usize).peekable();
    for (image, &row) in images.iter_mut().zip(rows) {
        let (row, start) = (row as usize, requoted.len());
        let record = records.span(row..row + columns);
        while odd.next_if(|&at| at < record.start).is_some() {}
        if odd.peek().is_none_or(|&at| at > record.end) {
            continue;
        }
        let mut copied = record.start;
        for field in (row..row + columns).map(|mark| records.span(mark..mark + 1)) {
            let Some(first) = odd.next_if(|&at| at <= field.end) else { continue };
            requoted.extend_from_slice(&text[copied..field.start]);
            copied = field.end;
            if first == field.end {
                requoted.extend_from_slice(&text[field.start + 1..field.end - 1]);
                continue;
            }
            while odd.next_if(|&at| at < field.end).is_some() {}
            requoted.push(b'"');
            for &byte in &text[field] {
                requoted.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
            }
            requoted.push(b'"');
        }
        requoted.extend_from_slice(&text[copied..record.end]);
        *image = make_view(&requoted[start..], 1, start as u32);
    }
    (images.into(), requoted)
}
