//! Hashed rows, radix-partitioned by key, so that each part can be joined on its own.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Mutex;

use crate::fingerprint::Key;
use crate::pipeline::lock;
use crate::spill::{Buckets, Spill};
use crate::{Options, Result, RowId};

pub(crate) const FAN_OUT: usize = 256;

/// Flags in a run's second word, beside its number of rows.
const WIDE_KEYS: u64 = 1 << 63;
const WHOLE_IDS: u64 = 1 << 62;

type Row = (RowId, Key, u64);

/// The rows of one side. The rows that one call adds to a part are stored as a run: see `encode`.
pub(crate) struct Partitions {
    buckets: Buckets,
    /// How many times these rows have been partitioned before.
    depth: u32,
}

/// Some rows, in the order in which they were added.
#[derive(Default)]
pub(crate) struct Rows {
    pub ids: Vec<RowId>,
    pub keys: Vec<Key>,
    pub fingerprints: Vec<u64>,
}

impl Partitions {
    /// It keeps `memory` bytes before it turns to a file.
    pub fn new(memory: usize, options: &Options) -> Self {
        Partitions { buckets: Buckets::new(FAN_OUT, memory, options), depth: 0 }
    }

    /// Many threads can add at once.
    pub fn add(&self, rows: impl Iterator<Item = Row> + Clone) -> Result<()> {
        // A different multiplier at each depth keeps the parts independent of each other, and of
        // the bits that the join's table uses.
        let multiplier = 0x9E37_79B9_7F4A_7C15u64
            .wrapping_mul(2 * u64::from(self.depth) + 1)
            .wrapping_pow(self.depth + 1);
        let part = |key: &Key| ((key[0] ^ key[1]).wrapping_mul(multiplier) >> 56) as usize;
        if rows.clone().next().is_none() {
            return Ok(());
        }
        let mut ends = [0; FAN_OUT];
        rows.clone().for_each(|(_, key, _)| ends[part(&key)] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut sorted = vec![(RowId::from_word(0), [0; 2], 0); total];
        for row in rows {
            let end = &mut ends[part(&row.1)];
            sorted[*end] = row;
            *end += 1;
        }
        let (starts, mut words) = ([0].into_iter().chain(ends), Vec::new());
        let mut parts = starts.zip(ends).enumerate().filter(|(_, (start, end))| start < end);
        parts.try_for_each(|(part, (start, end))| {
            encode(&sorted[start..end], &mut words);
            self.buckets.append(part, &words)
        })
    }

    pub fn is_empty(&self, part: usize) -> bool {
        self.buckets.words(part) == 0
    }

    /// Gives `visit` a part's rows a few at a time, for as long as it returns `true`.
    pub fn read(&self, part: usize, mut visit: impl FnMut(&Rows) -> Result<bool>) -> Result<()> {
        let mut rows = Rows::default();
        self.buckets.read(part, |words| {
            rows.decode(words);
            visit(&rows)
        })
    }

    /// Frees the buffers, and leaves only the files.
    pub fn into_spill(self) -> Spill {
        self.buckets.into_spill()
    }

    /// Partitions one part again.
    pub fn divide(&self, part: usize, options: &Options) -> Result<Partitions> {
        let finer = Partitions { depth: self.depth + 1, ..Partitions::new(0, options) };
        self.read(part, |rows| finer.add(rows.iter()).map(|()| true))?;
        Ok(finer)
    }
}

/// Partitions for rows that come a few at a time. Adding to a part has a fixed cost, so they are
/// gathered first.
pub(crate) struct Gathered {
    waiting: Mutex<Vec<Row>>,
    partitions: Partitions,
}

impl Gathered {
    const ROWS: usize = 32 * FAN_OUT;

    pub fn new(memory: usize, options: &Options) -> Self {
        Gathered { waiting: Mutex::default(), partitions: Partitions::new(memory, options) }
    }

    pub fn add(&self, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        waiting.extend(rows);
        if waiting.len() < Self::ROWS {
            return Ok(());
        }
        let full = std::mem::take(&mut *waiting);
        drop(waiting);
        self.partitions.add(full.iter().copied())
    }

    pub fn finish(self) -> Result<Partitions> {
        self.partitions.add(lock(&self.waiting).iter().copied())?;
        Ok(self.partitions)
    }
}

/// Replaces `words` with a run: its least id, its length and flags, and then the ids, fingerprints
/// and keys. Rows of one batch lie close together, so an id is mostly 16 bits above the least.
fn encode(rows: &[Row], words: &mut Vec<u64>) {
    let ids = rows.iter().map(|(id, ..)| id.to_word());
    let least = ids.clone().min().unwrap_or(0);
    let has_whole_ids = ids.clone().any(|id| id - least > u64::from(u16::MAX));
    let has_wide_keys = rows.iter().any(|(_, key, _)| key[1] != 0);
    let flags = (u64::from(has_whole_ids) * WHOLE_IDS) | (u64::from(has_wide_keys) * WIDE_KEYS);
    words.clear();
    words.extend([least, rows.len() as u64 | flags]);
    if has_whole_ids {
        words.extend(ids);
    } else {
        words.resize(2 + rows.len().div_ceil(4), 0);
        let offsets: &mut [u16] = bytemuck::cast_slice_mut(&mut words[2..]);
        offsets.iter_mut().zip(ids).for_each(|(offset, id)| *offset = (id - least) as u16);
    }
    words.extend(rows.iter().map(|(.., fingerprint)| fingerprint));
    if has_wide_keys {
        words.extend(rows.iter().flat_map(|(_, key, _)| key));
    } else {
        words.extend(rows.iter().map(|(_, key, _)| key[0]));
    }
}

impl Rows {
    /// Replaces the rows with those of some runs.
    fn decode(&mut self, mut words: &[u64]) {
        self.ids.clear();
        self.keys.clear();
        self.fingerprints.clear();
        while let [least, header, rest @ ..] = words {
            let rows = (header & !(WHOLE_IDS | WIDE_KEYS)) as usize;
            words = rest;
            let mut take = |count| {
                let taken;
                (taken, words) = words.split_at(count);
                taken
            };
            if header & WHOLE_IDS != 0 {
                self.ids.extend(take(rows).iter().map(|&id| RowId::from_word(id)));
            } else {
                let offsets: &[u16] = &bytemuck::cast_slice(take(rows.div_ceil(4)))[..rows];
                self.ids.extend(
                    offsets.iter().map(|&offset| RowId::from_word(least + u64::from(offset))),
                );
            }
            self.fingerprints.extend_from_slice(take(rows));
            if header & WIDE_KEYS != 0 {
                self.keys.extend_from_slice(take(2 * rows).as_chunks().0);
            } else {
                self.keys.extend(take(rows).iter().map(|&key| [key, 0]));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Row> + Clone {
        self.ids
            .iter()
            .zip(&self.keys)
            .zip(&self.fingerprints)
            .map(|((id, key), fingerprint)| (*id, *key, *fingerprint))
    }
}

/// For maps whose keys are hashes already.
pub(crate) type Unhashed = BuildHasherDefault<FirstWord>;

#[derive(Default)]
pub(crate) struct FirstWord(u64);

impl Hasher for FirstWord {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&word| u64::from_ne_bytes(word));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_keep_near_and_far_ids_and_both_widths_of_key() {
        let id = |split, row| RowId { split, row };
        let runs: [&[Row]; 4] = [
            &[(id(3, 65_544), [1, 0], 5), (id(3, 9), [2, 0], u64::MAX)],
            &[(id(3, 9), [3, 0], 6), (id(3, 65_545), [4, 7], 0)],
            &[(id(4, 0), [5, 0], 7), (id(3, u32::MAX), [6, 0], 8), (id(9, 1), [0, 0], 9)],
            &[(id(0, 0), [0, 1], 1); 5],
        ];
        let (mut all, mut words, mut decoded) = (Vec::new(), Vec::new(), Rows::default());
        for run in runs {
            encode(run, &mut words);
            all.extend_from_slice(&words);
        }
        decoded.decode(&all);
        assert_eq!(decoded.iter().collect::<Vec<_>>(), runs.concat());
    }
}
