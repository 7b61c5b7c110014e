//! Turns scanned records into Arrow text columns that point into the text, without copying it.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use super::scan::{Records, undouble};

/// A view holds this many bytes itself. Past that it holds four, and an offset.
const INLINE: usize = 12;

const TILE_ROWS: usize = 128;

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
    let (mut undoubled, mut has_empty) = (Vec::new(), vec![false; columns.len()]);
    let mut views: Vec<Vec<u128>> =
        columns.iter().map(|_| Vec::with_capacity(rows.len())).collect();
    // Every column is cut from a few rows while their text is in the first cache.
    for tile in rows.chunks(TILE_ROWS) {
        for ((column, views), has_empty) in columns.iter().zip(&mut views).zip(&mut has_empty) {
            let marks = &records.marks[column.position..];
            *has_empty |= match records.has_doubled_quotes {
                true => add_views::<true>(text, &mut undoubled, marks, tile, views),
                false => add_views::<false>(text, &mut undoubled, marks, tile, views),
            };
        }
    }
    let nulls = columns.iter().zip(has_empty).map(|(Column { position, nulls }, has_empty)| {
        let field = |at: usize| {
            let mark = rows[at] as usize + position;
            records.span(mark..mark + 1)
        };
        let is_value = |at: usize| nulls.iter().all(|null| *null.as_bytes() != text[field(at)]);
        match nulls.is_empty() {
            true => has_empty
                .then(|| BooleanBuffer::collect_bool(rows.len(), |at| !field(at).is_empty())),
            false => Some(BooleanBuffer::collect_bool(rows.len(), is_value)),
        }
        .map(NullBuffer::from)
    });
    let buffers: Arc<[Buffer]> = Arc::new([text.clone(), undoubled.into()]);
    let array = |(views, nulls): (Vec<u128>, _)| {
        // SAFETY: each view covers one field's value, and its unused bytes are zero.
        // Fields are cut from UTF-8 at ASCII bytes and lose only ASCII quotes, so they are UTF-8.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.clone(), nulls) })
            as ArrayRef
    };
    views.into_iter().zip(nulls).map(array).collect()
}

/// Returns whether any of the fields is empty.
fn add_views<const UNDOUBLE: bool>(
    padded: &[u8],
    undoubled: &mut Vec<u8>,
    marks: &[u32],
    rows: &[u32],
    views: &mut Vec<u128>,
) -> bool {
    let mut has_empty = false;
    let view = |&row: &u32| {
        let ends = &marks[row as usize..row as usize + 2];
        let (start, end) = (ends[0] as usize, ends[1] as usize - 1);
        has_empty |= start == end;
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
    views.extend(rows.iter().map(view));
    has_empty
}

/// The view of some bytes of the first buffer, without `make_view`'s branches and calls.
#[inline(always)]
pub(super) fn view_of(padded: &[u8], start: usize, length: usize) -> u128 {
    // The text starts at byte 4 of a view. Two words are far cheaper to shift than one of 128 bits.
    let bytes = &padded[start..start + INLINE];
    let (head, tail) = (
        bytes.first_chunk().map_or(0, |&own| u32::from_le_bytes(own)),
        bytes.last_chunk().map_or(0, |&own| u64::from_le_bytes(own)),
    );
    let kept = DATA_BITS[length.min(INLINE + 1)];
    let low = u64::from(head) << 32 & kept as u64 | length as u64;
    let high = std::hint::select_unpredictable(
        length > INLINE,
        (start as u64) << 32,
        tail & (kept >> 64) as u64,
    );
    u128::from(high) << 64 | u128::from(low)
}
