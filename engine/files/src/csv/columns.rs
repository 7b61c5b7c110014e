//! Turns scanned records into Arrow text columns that point into the text, without copying it.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::scan::{Records, undouble};

/// A view holds this many bytes itself. Past that it holds four, and an offset.
const INLINE: usize = 12;

/// For each length, the bits of a view that its first bytes fill. The last serves longer values.
const DATA_BITS: [u128; INLINE + 2] = {
    let mut masks = [(u32::MAX as u128) << 32; INLINE + 2];
    let mut length = 0;
    while length <= INLINE {
        masks[length] = ((1 << (8 * length)) - 1) << 32;
        length += 1;
    }
    masks
};

/// A column to build.
#[derive(Clone)]
pub(super) struct Column {
    /// Its field in each record.
    pub position: usize,
    /// The bare fields that are NULL. If none is given, the empty one is.
    pub nulls: Vec<String>,
}

/// Builds the given columns of the rows that start at the given marks.
///
/// # Safety
///
/// `records` must come from a scan of `text`, and the bytes of those rows must be UTF-8.
pub(super) unsafe fn build(
    text: &Buffer,
    records: &Records,
    rows: &[u32],
    columns: &[Column],
) -> Vec<ArrayRef> {
    let mut undoubled = Vec::new();
    let mut build_views = |Column { position, nulls }: &Column| {
        let marks = &records.marks[*position..];
        let (views, empty) = match records.has_doubled_quotes {
            true => views::<true>(text, &mut undoubled, marks, rows),
            false => views::<false>(text, &mut undoubled, marks, rows),
        };
        let is_value = |at: usize| {
            let field =
                &text[marks[rows[at] as usize] as usize..marks[rows[at] as usize + 1] as usize - 1];
            nulls.iter().all(|null| null.as_bytes() != field)
        };
        (
            views,
            if nulls.is_empty() {
                empty
            } else {
                Some(BooleanBuffer::collect_bool(rows.len(), is_value).into())
            },
        )
    };
    let built: Vec<_> = columns.iter().map(&mut build_views).collect();
    let buffers: Arc<[Buffer]> = Arc::new([text.clone(), undoubled.into()]);
    let array = |(views, nulls): (Vec<u128>, _)| {
        // SAFETY: each view covers one field's value, and its unused bytes are zero.
        // Fields are cut from UTF-8 at ASCII bytes and lose only ASCII quotes, so they are UTF-8.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.clone(), nulls) })
            as ArrayRef
    };
    built.into_iter().map(array).collect()
}

fn views<const UNDOUBLE: bool>(
    padded: &[u8],
    undoubled: &mut Vec<u8>,
    marks: &[u32],
    rows: &[u32],
) -> (Vec<u128>, Option<NullBuffer>) {
    let bounds = |row: u32| (marks[row as usize] as usize, marks[row as usize + 1] as usize - 1);
    let mut has_null = false;
    let view = |&row: &u32| {
        let (start, end) = bounds(row);
        has_null |= start == end;
        let quoted = usize::from(padded[start] == b'"');
        let (start, length) = (start + quoted, end - start - 2 * quoted);
        if UNDOUBLE && quoted == 1 && padded[start..start + length].contains(&b'"') {
            let value = undoubled.len();
            undoubled.extend_from_slice(&padded[start..start + length]);
            let length = undouble(&mut undoubled[value..]);
            undoubled.truncate(value + length);
            return make_view(&undoubled[value..], 1, value as u32);
        }
        view_of(padded, start, length)
    };
    let views = rows.iter().map(view).collect();
    let is_filled = |at: usize| {
        let (start, end) = bounds(rows[at]);
        start != end
    };
    (views, has_null.then(|| BooleanBuffer::collect_bool(rows.len(), is_filled).into()))
}

/// The view of some bytes of the first buffer, without `make_view`'s branches and calls.
#[inline(always)]
pub(super) fn view_of(padded: &[u8], start: usize, length: usize) -> u128 {
    let data = padded[start..].first_chunk().map_or(0, |&bytes| u128::from_le_bytes(bytes));
    let offset = std::hint::select_unpredictable(length > INLINE, start, 0);
    (data << 32) & DATA_BITS[length.min(INLINE + 1)] | (offset as u128) << 96 | length as u128
}
