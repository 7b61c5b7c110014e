//! Hashed rows, radix-partitioned by key, so that each part can be joined on its own.

use std::hash::{BuildHasherDefault, Hasher};

use crate::fingerprint::Key;
use crate::spill::Buckets;
use crate::{Options, Result, RowId};

pub(crate) const FAN_OUT: usize = 256;

/// In a record's first word, beside the row: that the key has a second word.
const WIDE_KEY: u64 = 1 << 63;

/// The rows of one side. A record is its row, its fingerprint, and one or two words of key.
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
    pub fn add(&self, rows: impl Iterator<Item = (RowId, Key, u64)> + Clone) -> Result<()> {
        // A different multiplier at each depth keeps the parts independent of each other, and of
        // the bits that the join's table uses.
        let multiplier = 0x9E37_79B9_7F4A_7C15u64
            .wrapping_mul(2 * u64::from(self.depth) + 1)
            .wrapping_pow(self.depth + 1);
        let part = |key: &Key| ((key[0] ^ key[1]).wrapping_mul(multiplier) >> 56) as usize;
        let words = |key: &Key| 3 + usize::from(key[1] != 0);
        let mut ends = [0; FAN_OUT];
        rows.clone().for_each(|(_, key, _)| ends[part(&key)] += words(&key));
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut sorted = vec![0; total];
        for (id, key, fingerprint) in rows {
            let end = &mut ends[part(&key)];
            sorted[*end..][..3].copy_from_slice(&[
                id.to_word() | if key[1] == 0 { 0 } else { WIDE_KEY },
                fingerprint,
                key[0],
            ]);
            if key[1] != 0 {
                sorted[*end + 3] = key[1];
            }
            *end += words(&key);
        }
        let starts = [0].into_iter().chain(ends);
        let mut parts = starts.zip(ends).enumerate().filter(|(_, (start, end))| start < end);
        parts.try_for_each(|(part, (start, end))| self.buckets.append(part, &sorted[start..end]))
    }

    /// At least the number of rows in a part.
    pub fn most_rows(&self, part: usize) -> usize {
        self.buckets.words(part) / 3
    }

    /// Gives `visit` a part's rows a few at a time, for as long as it returns `true`.
    pub fn read(&self, part: usize, mut visit: impl FnMut(&Rows) -> Result<bool>) -> Result<()> {
        let mut rows = Rows::default();
        self.buckets.read(part, |mut words| {
            rows.ids.clear();
            rows.keys.clear();
            rows.fingerprints.clear();
            while let [id, fingerprint, key, rest @ ..] = words {
                let is_wide = id & WIDE_KEY != 0;
                rows.ids.push(RowId::from_word(id & !WIDE_KEY));
                rows.keys.push([*key, if is_wide { rest[0] } else { 0 }]);
                rows.fingerprints.push(*fingerprint);
                words = &rest[usize::from(is_wide)..];
            }
            visit(&rows)
        })
    }

    /// Partitions one part again.
    pub fn divide(&self, part: usize, options: &Options) -> Result<Partitions> {
        let finer = Partitions { depth: self.depth + 1, ..Partitions::new(0, options) };
        self.read(part, |rows| finer.add(rows.iter()).map(|()| true))?;
        Ok(finer)
    }
}

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = (RowId, Key, u64)> + Clone {
        self.ids
            .iter()
            .zip(&self.keys)
            .zip(&self.fingerprints)
            .map(|((id, key), fingerprint)| (*id, *key, *fingerprint))
    }
}

/// For maps whose keys are hashes already.
pub(super) type Unhashed = BuildHasherDefault<FirstWord>;

#[derive(Default)]
pub(super) struct FirstWord(u64);

impl Hasher for FirstWord {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |&word| u64::from_ne_bytes(word));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
