//! What the keyed join keeps of each row: its key's hash, and one word of state.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::RowId;
use crate::fingerprint::Key;

/// A state starts with these bits once a row of NEW has claimed its entry.
const CLAIMED: u64 = 0b11 << 62;
const UPDATED: u64 = 1 << 61;

/// The entries of some consecutive rows.
pub struct Block {
    pub(crate) first: RowId,
    /// Words per entry: two where every key is packed in one, else three.
    pub(super) stride: usize,
    pub(super) words: Box<[AtomicU64]>,
}

/// One row: its state, then its key. The state is the row's fingerprint until `CLAIMED`, `UPDATED`
/// and the claimant's position replace it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a>(pub(super) &'a [AtomicU64]);

/// What a row's entry says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Unchanged,
    Updated,
    Unmatched,
}

impl Block {
    /// An entry and its share of the table, with a packed key and with a hashed one.
    pub(crate) const FEWEST_BYTES_PER_ROW: usize = 24;
    pub(crate) const MOST_BYTES_PER_ROW: usize = 32;

    /// Entries that no row has claimed.
    pub fn new(first: RowId, keys: &[Key], fingerprints: &[u64]) -> Block {
        let rows = keys.iter().zip(fingerprints).map(|(key, &print)| (unclaimed(print), key));
        let (stride, words) = if keys.iter().all(|key| key[1] == 0) {
            let entries = rows.map(|(state, key)| [state, key[0]].map(AtomicU64::new));
            (2, entries.collect::<Vec<_>>().into_flattened())
        } else {
            let entries = rows.map(|(state, key)| [state, key[0], key[1]].map(AtomicU64::new));
            (3, entries.collect::<Vec<_>>().into_flattened())
        };
        Block { first, stride, words: words.into() }
    }

    /// Its size once it is in the join's table.
    pub(crate) fn indexed_bytes(&self) -> usize {
        8 * (self.words.len() + self.len()) + 2 * size_of::<Block>()
    }

    /// Each row's id, key and fingerprint, before any is claimed.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (RowId, Key, u64)> + Clone {
        let rows = self.words.chunks_exact(self.stride).zip(self.first.row..);
        rows.map(|(entry, row)| {
            (RowId { row, ..self.first }, Entry(entry).key(), entry[0].load(Relaxed))
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.words.len() / self.stride
    }

    /// Compares the deposits from the `skip`th entry on with their own rows' fingerprints.
    pub(crate) fn fates_against(
        &self,
        skip: usize,
        fingerprints: &[u64],
    ) -> impl Iterator<Item = Fate> {
        let entries = self.words.chunks_exact(self.stride).skip(skip);
        entries.zip(fingerprints).map(|(entry, &fingerprint)| match entry[0].load(Relaxed) {
            0 => Fate::Unmatched,
            deposit if deposit == fingerprint.max(1) => Fate::Unchanged,
            _ => Fate::Updated,
        })
    }

    /// The rows that were updated or deleted, within their split.
    pub(crate) fn changed_rows(&self) -> impl Iterator<Item = (u32, Fate)> {
        let fates = self.words.iter().step_by(self.stride).map(|state| match state.load(Relaxed) {
            ..CLAIMED => Fate::Unmatched,
            state if state & UPDATED != 0 => Fate::Updated,
            _ => Fate::Unchanged,
        });
        (self.first.row..).zip(fates).filter(|(_, fate)| *fate != Fate::Unchanged)
    }
}

impl Entry<'_> {
    #[inline(always)]
    pub fn key(self) -> Key {
        [self.0[1].load(Relaxed), self.0.get(2).map_or(0, |word| word.load(Relaxed))]
    }

    /// Leaves the other side's fingerprint. A second deposit shows only in the final count.
    #[inline(always)]
    pub fn deposit(self, fingerprint: u64) {
        self.0[0].store(fingerprint.max(1), Relaxed);
    }

    /// Returns whether the fingerprints differ, or the row that claimed the entry first.
    #[inline(always)]
    pub fn claim(self, by: RowId, fingerprint: u64) -> Result<bool, RowId> {
        let updated = self.0[0].load(Relaxed) != unclaimed(fingerprint);

        match self.0[0].swap(CLAIMED | (u64::from(updated) * UPDATED) | by.to_word(), Relaxed) {
            ..CLAIMED => Ok(updated),
            claim => Err(RowId::from_word(claim & (UPDATED - 1))),
        }
    }
}

/// Moves a fingerprint out of the range of claims, which costs less than one of its 64 bits.
#[inline(always)]
fn unclaimed(fingerprint: u64) -> u64 {
    std::hint::select_unpredictable(fingerprint >= CLAIMED, !fingerprint, fingerprint)
}
