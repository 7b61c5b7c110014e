//! Finds the rows in which two arrays of one layout do not hold the very same bytes.
//!
//! Such rows may still be equal, as 0.0 and -0.0 are. All others are certain to be.

use std::collections::{HashMap, VecDeque};

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType, Int32Type};
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericByteViewArray, StringArray, downcast_primitive_array,
};
use arrow_buffer::bit_chunk_iterator::BitChunks;
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use xxhash_rust::xxh3::xxh3_64;

use super::align::Run;
use crate::join::Unhashed;

/// A view holds this many bytes itself.
const INLINE: u32 = 12;

/// Those of the runs' new rows, in order. `None` for a layout that it does not know.
pub(super) fn unequal(
    old: &dyn Array,
    new: &dyn Array,
    runs: &[Run],
    known: &mut Translations,
) -> Option<Vec<u32>> {
    use DataType::*;
    if old.data_type() != new.data_type() {
        return None;
    }
    let sides = Sides { runs, nulls: [old.nulls(), new.nulls()] };
    Some(match old.data_type() {
        Null => Vec::new(),
        Boolean => {
            let [old, new] = [old, new].map(|array| array.as_boolean().values());
            sides.find(|run| bits(old, run.old, run.rows) ^ bits(new, run.new, run.rows))
        }
        Utf8View => sides.views(old.as_string_view(), new.as_string_view()),
        BinaryView => sides.views(old.as_binary_view(), new.as_binary_view()),
        Utf8 => sides.bytes(old.as_string::<i32>(), new.as_string()),
        LargeUtf8 => sides.bytes(old.as_string::<i64>(), new.as_string()),
        Binary => sides.bytes(old.as_binary::<i32>(), new.as_binary()),
        LargeBinary => sides.bytes(old.as_binary::<i64>(), new.as_binary()),
        FixedSizeBinary(_) => {
            let [old, new] = [old, new].map(|array| array.as_fixed_size_binary());
            sides.find(|run| {
                mask((0..run.rows).map(|at| old.value(run.old + at) != new.value(run.new + at)))
            })
        }
        List(_) => {
            let lists = [old, new].map(|array| array.as_list::<i32>());
            sides.lists(
                lists.map(|list| list.value_offsets()),
                lists.map(|list| &**list.values()),
                known,
            )?
        }
        LargeList(_) => {
            let lists = [old, new].map(|array| array.as_list::<i64>());
            sides.lists(
                lists.map(|list| list.value_offsets()),
                lists.map(|list| &**list.values()),
                known,
            )?
        }
        Map(..) => {
            let maps = [old, new].map(|array| array.as_map());
            sides.lists(
                maps.map(|map| map.value_offsets()),
                maps.map(|map| map.entries() as _),
                known,
            )?
        }
        Dictionary(..) => {
            let (old, new) =
                (old.as_dictionary_opt::<Int32Type>()?, new.as_dictionary_opt::<Int32Type>()?);
            let in_new = known.between([old.values(), new.values()])?;
            let (old, new) = (old.keys().values(), new.keys().values());
            sides.find(|run| {
                let pairs = old[run.old..][..run.rows].iter().zip(&new[run.new..][..run.rows]);
                // The key under a NULL may be out of range.
                let differ = |(&old, new): (&i32, &i32)| in_new.get(old as usize) != Some(new);
                if pairs.clone().fold(false, |any, pair| any | differ(pair)) {
                    mask(pairs.map(differ))
                } else {
                    0
                }
            })
        }
        Struct(_) => {
            let members = old.as_struct().columns().iter().zip(new.as_struct().columns());
            let mut rows = sides.find(|_| 0);
            for (old, new) in members {
                rows.extend(unequal(old, new, runs, known)?);
            }
            in_order(rows)
        }
        other => {
            let (width, values) =
                (other.primitive_width()?, [primitive_bytes(old)?, primitive_bytes(new)?]);
            match width {
                1 => sides.fixed::<1>(values),
                2 => sides.fixed::<2>(values),
                4 => sides.fixed::<4>(values),
                8 => sides.fixed::<8>(values),
                16 => sides.fixed::<16>(values),
                32 => sides.fixed::<32>(values),
                _ => return None,
            }
        }
    })
}

fn primitive_bytes(array: &dyn Array) -> Option<&[u8]> {
    downcast_primitive_array! {
        array => Some(array.values().inner().as_slice()),
        _ => None
    }
}

/// For the pairs of dictionaries that a column has lately had, where the new one has each old value.
#[derive(Default)]
pub(super) struct Translations(VecDeque<([ArrayRef; 2], Vec<i32>)>);

impl Translations {
    /// A column can have this many dictionaries inside it before they push each other out.
    const MOST: usize = 16;

    fn between(&mut self, values: [&ArrayRef; 2]) -> Option<&[i32]> {
        let [Some(old), Some(new)] = values
            .map(|values| values.as_string_opt::<i32>().filter(|texts| texts.null_count() == 0))
        else {
            return None;
        };
        let is_same = |known: &ArrayRef, texts: &StringArray| {
            let known = known.as_string::<i32>();
            known.offsets().ptr_eq(texts.offsets()) && known.values().ptr_eq(texts.values())
        };
        let known = self.0.iter().position(|([a, b], _)| is_same(a, old) && is_same(b, new));
        if known.is_none() {
            let hash = |text: Option<&str>| xxh3_64(text.unwrap_or_default().as_bytes());
            let places: HashMap<u64, usize, Unhashed> = new.iter().map(hash).zip(0..).collect();
            let place = |text| places.get(&hash(text)).filter(|&&at| Some(new.value(at)) == text);
            let in_new = old.iter().map(|text| place(text).map_or(-1, |&at| at as i32));
            self.0.truncate(Self::MOST - 1);
            self.0.push_front((values.map(ArrayRef::clone), in_new.collect()));
        }
        Some(&self.0[known.unwrap_or(0)].1)
    }
}

struct Sides<'a> {
    runs: &'a [Run],
    nulls: [Option<&'a NullBuffer>; 2],
}

impl Sides<'_> {
    /// `differ` gives a bit for each row of a run of up to 64, whatever lies under its NULLs.
    #[inline(always)]
    fn find(&self, mut differ: impl FnMut(Run) -> u64) -> Vec<u32> {
        let mut found = Vec::new();
        let nulls = self.nulls.map(|nulls| nulls.filter(|nulls| nulls.null_count() > 0));
        for run in self.runs {
            for start in (0..run.rows).step_by(64) {
                let rows = 64.min(run.rows - start);
                let (old, new) = (run.old + start, run.new + start);
                let mut unequal = differ(Run { old, new, rows });
                if nulls.iter().any(Option::is_some) {
                    let [in_old, in_new] = [(nulls[0], old), (nulls[1], new)].map(|(nulls, at)| {
                        nulls.map_or(u64::MAX >> (64 - rows), |nulls| bits(nulls.inner(), at, rows))
                    });
                    unequal = (unequal & in_old) | (in_old ^ in_new);
                }
                found.extend(set_bits(unequal).map(|at| (new + at) as u32));
            }
        }
        found
    }

    fn fixed<const WIDTH: usize>(&self, values: [&[u8]; 2]) -> Vec<u32> {
        let [old, new] = values.map(|bytes| bytes.as_chunks::<WIDTH>().0);
        self.find(|run| {
            let (old, new) = (&old[run.old..][..run.rows], &new[run.new..][..run.rows]);
            if old == new { 0 } else { mask(old.iter().zip(new).map(|(old, new)| old != new)) }
        })
    }

    fn views<T: ByteViewType>(
        &self,
        old: &GenericByteViewArray<T>,
        new: &GenericByteViewArray<T>,
    ) -> Vec<u32> {
        if old.data_buffers().is_empty() && new.data_buffers().is_empty() {
            return self.fixed::<16>([old, new].map(|array| array.views().inner().as_slice()));
        }
        // The view under a NULL may point anywhere.
        let viewed = |view: u128, side: usize| {
            let (buffer, offset) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
            [old, new][side].data_buffers().get(buffer)?.get(offset..offset + view as u32 as usize)
        };
        self.find(|run| {
            let (old, new) =
                (&old.views()[run.old..][..run.rows], &new.views()[run.new..][..run.rows]);
            // Long values are found first, because a branch on each length would often be mispredicted.
            let long = mask(old.iter().map(|&view| view as u32 > INLINE));
            let mut unequal = match long.count_ones() as usize {
                all if all == run.rows => 0,
                _ => mask(old.iter().zip(new).map(|(old, new)| old != new)) & !long,
            };
            for at in set_bits(long) {
                let is_same =
                    old[at] as u64 == new[at] as u64 && viewed(old[at], 0) == viewed(new[at], 1);
                unequal |= u64::from(!is_same) << at;
            }
            unequal
        })
    }

    fn bytes<T: ByteArrayType>(
        &self,
        old: &GenericByteArray<T>,
        new: &GenericByteArray<T>,
    ) -> Vec<u32> {
        let sides = [old, new].map(|array| (array.value_offsets(), array.value_data()));
        let text = |side: usize, start: usize, rows: usize| {
            let (offsets, data) = sides[side];
            &data[offsets[start].as_usize()..offsets[start + rows].as_usize()]
        };
        self.find(|run| {
            let lengths = unequal_lengths([sides[0].0, sides[1].0], run);
            if lengths == 0 && text(0, run.old, run.rows) == text(1, run.new, run.rows) {
                return 0;
            }
            mask((0..run.rows).map(|at| text(0, run.old + at, 1) != text(1, run.new + at, 1)))
        })
    }

    /// Between lists of unequal length, the items make runs of their own.
    fn lists<O: ArrowNativeType>(
        &self,
        offsets: [&[O]; 2],
        items: [&dyn Array; 2],
        known: &mut Translations,
    ) -> Option<Vec<u32>> {
        let mut item_runs = Vec::<Run>::new();
        let mut rows = self.find(|run| {
            let (lengths, mut start) = (unequal_lengths(offsets, run), 0);
            for end in set_bits(lengths).chain([run.rows]) {
                let [old, new] =
                    [offsets[0][run.old + start], offsets[1][run.new + start]].map(O::as_usize);
                let rows = offsets[1][run.new + end].as_usize() - new;
                match item_runs.last_mut() {
                    Some(last) if [last.old + last.rows, last.new + last.rows] == [old, new] => {
                        last.rows += rows
                    }
                    _ => item_runs.push(Run { old, new, rows }),
                }
                start = end + 1;
            }
            lengths
        });
        u32::try_from(items[1].len()).ok()?;
        let holder = |item: u32| {
            offsets[1].partition_point(|start| start.as_usize() <= item as usize) as u32 - 1
        };
        rows.extend(unequal(items[0], items[1], &item_runs, known)?.into_iter().map(holder));
        Some(in_order(rows))
    }
}

#[inline(always)]
fn unequal_lengths<O: ArrowNativeType>(offsets: [&[O]; 2], run: Run) -> u64 {
    let (old, new) = (&offsets[0][run.old..][..=run.rows], &offsets[1][run.new..][..=run.rows]);
    let shift = |(old, new): (&O, &O)| old.as_usize().wrapping_sub(new.as_usize());
    let first = shift((&old[0], &new[0]));
    if old.iter().zip(new).fold(0, |any, ends| any | (shift(ends) ^ first)) == 0 {
        return 0;
    }
    mask((0..run.rows).map(|at| shift((&old[at], &new[at])) != shift((&old[at + 1], &new[at + 1]))))
}

/// The first answer is the lowest bit.
#[inline(always)]
fn mask(answers: impl DoubleEndedIterator<Item = bool>) -> u64 {
    answers.rev().fold(0, |bits, answer| bits << 1 | u64::from(answer))
}

/// Up to 64 bits.
#[inline(always)]
fn bits(buffer: &BooleanBuffer, start: usize, count: usize) -> u64 {
    BitChunks::new(buffer.values(), buffer.offset() + start, count)
        .iter_padded()
        .next()
        .unwrap_or(0)
}

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

fn in_order(mut rows: Vec<u32>) -> Vec<u32> {
    rows.sort();
    rows.dedup();
    rows
}
