//! The keyed join: a lock-free hash table over OLD, which NEW is streamed past.
//!
//! Entries stay in OLD's order, so their position is their row and the table's leftovers come out
//! sorted. The table itself is an array of 64-bit slots with linear probing. A slot holds an
//! entry's position under a tag of hash bits, so a wrong entry is almost never loaded.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::RowId;
use crate::fingerprint::{Hashes, Key};

/// Slots per 100 entries. Fewer lengthen the probes, and more only cost memory.
const SLOTS_PER_100: usize = 170;

/// Rows between a prefetch and its use: enough to cover a load from main memory.
const LOOKAHEAD: usize = 32;

/// Rows per step of a probe. Their entries are all in L1 by the time they are compared.
const STEP: usize = 256;

/// An entry's state starts with these bits once a row of NEW has claimed it.
const CLAIMED: u64 = 0b11 << 62;
const UPDATED: u64 = 1 << 61;

/// One row of OLD.
pub struct Entry {
    key: Key,
    /// Its fingerprint, until `CLAIMED`, `UPDATED` and the claimant's row replace it.
    state: AtomicU64,
}

/// What became of a row of OLD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Unchanged,
    Updated,
    Deleted,
}

impl Entry {
    /// An entry that no row has claimed.
    #[inline]
    pub fn new(key: Key, fingerprint: u64) -> Self {
        Entry { key, state: AtomicU64::new(unclaimed(fingerprint)) }
    }

    pub(crate) fn fate(&self) -> Fate {
        match self.state.load(Relaxed) {
            state if state < CLAIMED => Fate::Deleted,
            state if state & UPDATED != 0 => Fate::Updated,
            _ => Fate::Unchanged,
        }
    }
}

/// Moves a fingerprint out of the range of claims, which costs less than one of its 64 bits.
#[inline]
fn unclaimed(fingerprint: u64) -> u64 {
    if fingerprint >= CLAIMED { !fingerprint } else { fingerprint }
}

/// Two rows with one key.
pub(crate) type Repeat = [RowId; 2];

/// What a probe found. Rows are counted within the batch, and unchanged ones are not listed.
#[derive(Default)]
pub struct Matches {
    pub(crate) inserted: Vec<u32>,
    pub(crate) updated: Vec<u32>,
    /// For each updated row, the row of OLD.
    pub(crate) updated_from: Vec<RowId>,
    pub(crate) repeats: Vec<Repeat>,
}

/// A hash table over the entries of every split.
pub struct Index<'a> {
    splits: &'a [Vec<Entry>],
    slots: Vec<AtomicU64>,
    row_bits: u32,
    /// The bits of a slot that hold a position plus one. Zero is an empty slot.
    position_mask: u64,
    hash_mask: u64,
}

impl<'a> Index<'a> {
    /// The most repeats that one thread collects before it stops.
    const REPEATS: usize = 16;

    /// Builds the table in parallel, or returns some of the repeated keys.
    pub fn build(splits: &'a [Vec<Entry>], hash_mask: u64) -> Result<Self, Vec<Repeat>> {
        let bits = |count: usize| usize::BITS - count.leading_zeros();
        let row_bits = bits(splits.iter().map(Vec::len).max().unwrap_or(0));
        let capacity = splits.iter().map(Vec::len).sum::<usize>() * SLOTS_PER_100 / 100 + 1;
        let index = Index {
            splits,
            slots: (0..capacity)
                .into_par_iter()
                .with_min_len(1 << 16)
                .map(|_| AtomicU64::new(0))
                .collect(),
            row_bits,
            position_mask: (1 << (row_bits + bits(splits.len()))) - 1,
            hash_mask,
        };
        let repeats: Vec<Repeat> = (0..splits.len())
            .into_par_iter()
            .flat_map_iter(|split| index.insert_split(split))
            .collect();
        if repeats.is_empty() { Ok(index) } else { Err(repeats) }
    }

    fn insert_split(&self, split: usize) -> Vec<Repeat> {
        let entries = &self.splits[split];
        let mut repeats = Vec::new();
        for (row, entry) in entries.iter().enumerate() {
            if let Some(ahead) = entries.get(row + LOOKAHEAD) {
                prefetch(&self.slots[self.home(&ahead.key)]);
            }
            let id = RowId { split: split as u32, row: row as u32 };
            if let Some(earlier) = self.insert(&entry.key, id) {
                repeats.push([earlier, id]);
                if repeats.len() == Self::REPEATS {
                    break;
                }
            }
        }
        repeats
    }

    /// Returns the row that has the key already, if one does.
    #[inline]
    fn insert(&self, key: &Key, id: RowId) -> Option<RowId> {
        let tag = self.tag(key);
        let filled = tag | ((u64::from(id.split) << self.row_bits | u64::from(id.row)) + 1);
        let mut at = self.home(key);
        loop {
            let mut slot = self.slots[at].load(Relaxed);
            if slot == 0 {
                slot = self.slots[at].compare_exchange(0, filled, Relaxed, Relaxed).err()?;
            }
            if slot & !self.position_mask == tag && self.entry(self.row_in(slot)).key == *key {
                return Some(self.row_in(slot));
            }
            at = self.after(at);
        }
    }

    /// Claims the entry of each row of a batch that starts at `first`, and replaces `out`.
    pub fn probe(&self, hashes: &Hashes, first: RowId, out: &mut Matches) {
        *out = Matches::default();
        let keys = &hashes.keys[..];
        keys.iter().take(LOOKAHEAD).for_each(|key| prefetch(&self.slots[self.home(key)]));
        let mut candidates = [None; STEP];
        for start in (0..keys.len()).step_by(STEP) {
            let rows = start..keys.len().min(start + STEP);
            for (row, candidate) in rows.clone().zip(&mut candidates) {
                if let Some(ahead) = keys.get(row + LOOKAHEAD) {
                    prefetch(&self.slots[self.home(ahead)]);
                }
                *candidate = self.find(&keys[row], |_| true);
                if let Some((_, entry)) = candidate {
                    // An entry can straddle two cache lines.
                    prefetch(&entry.key);
                    prefetch(&entry.state);
                }
            }
            for (row, &candidate) in rows.zip(&candidates) {
                let key = &keys[row];
                let found = match candidate {
                    Some((_, entry)) if entry.key != *key => {
                        self.find(key, |entry| entry.key == *key)
                    }
                    settled => settled,
                };
                let Some((old, entry)) = found else {
                    out.inserted.push(row as u32);
                    continue;
                };
                let new = RowId { row: first.row + row as u32, ..first };
                let updated = entry.state.load(Relaxed) != unclaimed(hashes.fingerprints[row]);
                let claim = CLAIMED
                    | (u64::from(updated) * UPDATED)
                    | u64::from(new.split) << 32
                    | u64::from(new.row);
                let previous = entry.state.swap(claim, Relaxed);
                if previous >= CLAIMED {
                    let split = ((previous & (UPDATED - 1)) >> 32) as u32;
                    out.repeats.push([RowId { split, row: previous as u32 }, new]);
                } else if updated {
                    out.updated.push(row as u32);
                    out.updated_from.push(old);
                }
            }
        }
    }

    /// The first entry on the key's path that has its tag and is accepted.
    #[inline(always)]
    fn find(&self, key: &Key, accept: impl Fn(&Entry) -> bool) -> Option<(RowId, &'a Entry)> {
        let (tag, mut at) = (self.tag(key), self.home(key));
        loop {
            let slot = self.slots[at].load(Relaxed);
            if slot == 0 {
                return None;
            }
            if slot & !self.position_mask == tag {
                let id = self.row_in(slot);
                if accept(self.entry(id)) {
                    return Some((id, self.entry(id)));
                }
            }
            at = self.after(at);
        }
    }

    #[inline]
    fn home(&self, key: &Key) -> usize {
        ((u128::from(key[0] & self.hash_mask) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline]
    fn tag(&self, key: &Key) -> u64 {
        key[1] & self.hash_mask & !self.position_mask
    }

    #[inline]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    #[inline]
    fn row_in(&self, slot: u64) -> RowId {
        let position = (slot & self.position_mask) - 1;
        RowId {
            split: (position >> self.row_bits) as u32,
            row: (position & ((1 << self.row_bits) - 1)) as u32,
        }
    }

    #[inline]
    fn entry(&self, id: RowId) -> &'a Entry {
        &self.splits[id.split as usize][id.row as usize]
    }
}

#[inline(always)]
fn prefetch<T>(_target: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_target).cast());
    }
}
