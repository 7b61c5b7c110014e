//! Cells of text and binary arrays, including text that is read as another kind of value.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{Array, GenericByteArray, GenericByteViewArray};
use arrow_schema::DataType;

use super::{Cell, Encoder, INVALID, NULL, hash_bytes, number, time};
use crate::rules::Domain;

/// Arrow's views hold this many bytes inline, in the very layout of a cell.
const INLINE: usize = 12;

const EMPTY: Cell = 0;

impl Encoder<'_> {
    pub(super) fn encode_bytes(&self, array: &dyn Array, rows: Range<usize>, out: &mut [Cell]) {
        let seed = self.seed;
        match (self.domain, array.data_type()) {
            (Domain::Uuid, DataType::FixedSizeBinary(_)) => {
                map_bytes(array, rows, out, |uuid| hash_bytes(uuid, seed))
            }
            (Domain::Uuid, _) => self.parse(array, rows, out, |text| {
                Some(hash_bytes(uuid::Uuid::try_parse_ascii(text).ok()?.as_bytes(), seed))
            }),
            (Domain::Interval, _) => {
                map_bytes(array, rows, out, |packed| time::packed_interval(packed, seed))
            }
            (Domain::Boolean, _) => self.parse(array, rows, out, parse_boolean),
            (&Domain::Number { scale, .. }, _) => {
                self.parse(array, rows, out, |text| number::parse_exact(text, scale, seed))
            }
            (&Domain::Float { text_as }, _) => {
                self.parse(array, rows, out, |text| number::parse_float(text, text_as, seed))
            }
            (Domain::TimeOfDay, _) => {
                self.parse(array, rows, out, |text| time::parse_time_of_day(text, seed))
            }
            (Domain::WallClock | Domain::Instant(_), _) => {
                self.parse(array, rows, out, |text| time::parse_timestamp(text, self.domain, seed))
            }
            (_, DataType::Utf8View) => self.encode_views(array.as_string_view(), rows, out),
            (_, DataType::BinaryView) => self.encode_views(array.as_binary_view(), rows, out),
            _ => {
                let empty = self.empty();
                map_bytes(array, rows, out, |bytes| match bytes.len() {
                    0 => empty,
                    1..=INLINE => inline(bytes),
                    _ => hash_bytes(bytes, seed),
                })
            }
        }
    }

    fn empty(&self) -> Cell {
        if self.empty_is_null { NULL } else { EMPTY }
    }

    fn parse(
        &self,
        array: &dyn Array,
        rows: Range<usize>,
        out: &mut [Cell],
        parse: impl Fn(&[u8]) -> Option<Cell>,
    ) {
        let empty = if self.empty_is_null { NULL } else { INVALID };
        map_bytes(array, rows, out, |text| match text {
            [] => empty,
            _ => parse(text.trim_ascii()).unwrap_or(INVALID),
        });
    }

    /// Lists the long values first and hashes them after, so that no branch depends on a length.
    fn encode_views<T: ByteViewType>(
        &self,
        array: &GenericByteViewArray<T>,
        rows: Range<usize>,
        out: &mut [Cell],
    ) {
        const STEP: usize = 256;
        let buffers = array.data_buffers();
        let mut long = [0u8; STEP];
        for (views, out) in array.views()[rows].chunks(STEP).zip(out.chunks_mut(STEP)) {
            out.copy_from_slice(views);
            let (mut count, mut has_empty) = (0, false);
            for (at, &view) in views.iter().enumerate() {
                long[count % STEP] = at as u8;
                count += usize::from(view as u32 > INLINE as u32);
                has_empty |= view as u32 == 0;
            }
            for &at in &long[..count] {
                let view = views[usize::from(at)];
                let (length, buffer, offset) =
                    (view as u32 as usize, (view >> 64) as u32 as usize, (view >> 96) as usize);
                // The view under a NULL may point anywhere.
                if let Some(bytes) =
                    buffers.get(buffer).and_then(|buffer| buffer.get(offset..offset + length))
                {
                    out[usize::from(at)] = hash_bytes(bytes, self.seed);
                }
            }
            if has_empty && self.empty_is_null {
                out.iter_mut().filter(|cell| **cell == EMPTY).for_each(|cell| *cell = NULL);
            }
        }
    }
}

/// The cell of 1 to 12 bytes, from overlapping loads in place of a call to `memcpy`.
#[inline(always)]
fn inline(bytes: &[u8]) -> Cell {
    let length = bytes.len();
    let data = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let middle = (length - 4) / 2;
            let word = |bytes, at: usize| Cell::from(u32::from_le_bytes(bytes)) << (8 * at);
            word(first, 0)
                | word(std::array::from_fn(|at| bytes[middle + at]), middle)
                | word(last, length - 4)
        }
        _ => [0, length / 2, length - 1]
            .iter()
            .fold(0, |data, &at| data | Cell::from(bytes[at]) << (8 * at)),
    };
    data << 32 | length as Cell
}

#[inline(always)]
fn map_bytes(
    array: &dyn Array,
    rows: Range<usize>,
    out: &mut [Cell],
    cell: impl Fn(&[u8]) -> Cell,
) {
    fn offsets<T: ByteArrayType>(
        array: &GenericByteArray<T>,
        rows: Range<usize>,
        out: &mut [Cell],
        cell: impl Fn(&[u8]) -> Cell,
    ) {
        out.iter_mut().zip(rows).for_each(|(out, row)| *out = cell(array.value(row).as_ref()));
    }
    fn views<T: ByteViewType>(
        array: &GenericByteViewArray<T>,
        rows: Range<usize>,
        out: &mut [Cell],
        cell: impl Fn(&[u8]) -> Cell,
    ) {
        let valid = out.iter_mut().zip(rows).filter(|(_, row)| array.is_valid(*row));
        valid.for_each(|(out, row)| *out = cell(array.value(row).as_ref()));
    }
    match array.data_type() {
        DataType::Utf8 => offsets(array.as_string::<i32>(), rows, out, cell),
        DataType::LargeUtf8 => offsets(array.as_string::<i64>(), rows, out, cell),
        DataType::Binary => offsets(array.as_binary::<i32>(), rows, out, cell),
        DataType::LargeBinary => offsets(array.as_binary::<i64>(), rows, out, cell),
        DataType::Utf8View => views(array.as_string_view(), rows, out, cell),
        DataType::BinaryView => views(array.as_binary_view(), rows, out, cell),
        _ => {
            let array = array.as_fixed_size_binary();
            out.iter_mut().zip(rows).for_each(|(out, row)| *out = cell(array.value(row)));
        }
    }
}

fn parse_boolean(text: &[u8]) -> Option<Cell> {
    let spells =
        |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if spells(["true", "t", "1", "yes", "y"]) {
        Some(1)
    } else {
        spells(["false", "f", "0", "no", "n"]).then_some(0)
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::BinaryViewArray;

    use super::*;

    #[test]
    fn short_bytes_have_the_layout_of_a_view() {
        for length in 1..=INLINE {
            let bytes: Vec<u8> = (0..length as u8).map(|at| 0xF1 - at * 7).collect();
            assert_eq!(inline(&bytes), BinaryViewArray::from_iter_values([&bytes]).views()[0]);
        }
    }
}
