//! The keyed join: a lock-free hash table over OLD, which NEW is streamed past.
//!
//! Entries stay in OLD's order, so their position is their row and the table's leftovers come out
//! sorted. The table holds only positions, in buckets of half a cache line. One word of a bucket
//! has a byte of hash for each of its slots, so a few integer operations find the right one.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::entries::{Block, Entry};
use crate::RowId;
use crate::fingerprint::{Hashes, Key};

const SLOTS: usize = 6;

/// The mean number of entries in a bucket. At this load, one in twenty overflows to the next.
const LOAD: usize = 4;

/// Rows between a prefetch and its use: enough to cover a load from main memory.
const LOOKAHEAD: usize = 32;

/// A look-up without prefetching costs about as much as this many with it.
const ROWS_PER_SURPRISE: usize = 16;
const FREE_SURPRISES: usize = 4;

/// The most repeats that are collected from one run of entries.
const REPEATS: usize = 16;

/// The lowest bit of each slot's byte.
const LANES: u64 = 0x0101_0101_0101;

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

#[derive(Default)]
#[repr(align(32))]
struct Bucket {
    /// A non-zero byte for each taken slot. Slots are taken from the lowest up.
    tags: AtomicU64,
    /// Each entry's position plus one. It follows the tag by an instant.
    slots: [AtomicU32; SLOTS],
}

/// A piece of a block, short enough for `offset_bits` to count its entries.
struct Run<'a> {
    first: RowId,
    stride: usize,
    words: &'a [AtomicU64],
}

/// A hash table over the entries of some blocks.
pub struct Index<'a> {
    runs: Vec<Run<'a>>,
    buckets: Vec<Bucket>,
    offset_bits: u32,
    hash_mask: u64,
}

impl<'a> Index<'a> {
    /// Positions have 32 bits, and cutting blocks into runs can waste two of them.
    pub(crate) const MOST_ROWS: usize = (1 << 30) - 1;

    /// Builds the table in parallel, or returns some of the repeated keys.
    pub fn build(blocks: &'a [Block], hash_mask: u64) -> Result<Self, Vec<Repeat>> {
        let rows: usize = blocks.iter().map(Block::len).sum();
        assert!(rows <= Self::MOST_ROWS, "the join's table has too many rows");
        let run_rows = (rows / blocks.len().max(1)).next_power_of_two();
        let runs = blocks.iter().flat_map(|&Block { first, stride, ref words }| {
            let firsts = (first.row..).step_by(run_rows).map(move |row| RowId { row, ..first });
            words.chunks(run_rows * stride).zip(firsts).map(move |(words, first)| Run {
                first,
                stride,
                words,
            })
        });
        let buckets = (0..rows / LOAD + 1).into_par_iter().with_min_len(1 << 16);
        let index = Index {
            runs: runs.collect(),
            buckets: buckets.map(|_| Bucket::default()).collect(),
            offset_bits: run_rows.ilog2(),
            hash_mask,
        };
        let runs = (0..index.runs.len()).into_par_iter();
        let repeats: Vec<Repeat> = runs.flat_map_iter(|run| index.insert_run(run)).collect();
        if repeats.is_empty() { Ok(index) } else { Err(repeats) }
    }

    fn insert_run(&self, run: usize) -> Vec<Repeat> {
        let Run { stride, words, .. } = self.runs[run];
        let keys = || words.chunks_exact(stride).map(|entry| Entry(entry).key());
        let mut ahead = keys().map(|key| prefetch(&self.buckets[self.home(&key)]));
        ahead.by_ref().take(LOOKAHEAD).for_each(drop);
        let mut repeats = Vec::new();
        for (key, position) in keys().zip((run as u32) << self.offset_bits..) {
            ahead.next();
            if let Some(earlier) = self.insert(&key, position) {
                repeats.push([earlier, position].map(|position| self.row_at(position)));
                if repeats.len() == REPEATS {
                    break;
                }
            }
        }
        repeats
    }

    /// Returns the position that has the key already, if one does.
    #[inline(always)]
    fn insert(&self, key: &Key, position: u32) -> Option<u32> {
        let (tag, mut at) = (self.tag(key), self.home(key));
        loop {
            let bucket = &self.buckets[at];
            let tags = bucket.tags.load(Relaxed);
            if let Some(earlier) = self.find_in(bucket, tags, key) {
                return Some(earlier);
            }
            let free = (lanes_with(tags, 0).trailing_zeros() / 8) as usize;
            if free >= SLOTS {
                at = self.after(at);
            } else if bucket
                .tags
                .compare_exchange(tags, tags | tag << (8 * free), Relaxed, Relaxed)
                .is_ok()
            {
                bucket.slots[free].store(position + 1, Relaxed);
                return None;
            }
        }
    }

    /// Claims the entry of each row of a batch that starts at `first`, and replaces `out`.
    pub fn probe(&self, hashes: &Hashes, first: RowId, out: &mut Matches) {
        *out = Matches::default();
        self.look_up(&hashes.keys, |row, found| {
            let Some((position, entry)) = found else { return out.inserted.push(row as u32) };
            let new = RowId { row: first.row + row as u32, ..first };
            match entry.claim(new, hashes.fingerprints[row]) {
                Ok(false) => {}
                Ok(true) => {
                    out.updated.push(row as u32);
                    out.updated_from.push(self.row_at(position));
                }
                Err(earlier) => out.repeats.push([earlier, new]),
            }
        });
    }

    /// Gives `visit` each key's number, and its position and entry if it has one.
    #[inline(always)]
    pub(crate) fn look_up(
        &self,
        keys: &[Key],
        mut visit: impl FnMut(usize, Option<(u32, Entry<'a>)>),
    ) {
        let followed = self.follow(keys, &mut visit);
        self.scatter(&keys[followed..], |row, found| visit(followed + row, found));
    }

    /// Two exports of a table are often in nearly one order, so a key's entry is the one after the
    /// last, and no bucket is loaded. Returns how many keys it served before that stopped paying.
    #[inline(always)]
    fn follow(
        &self,
        keys: &[Key],
        visit: &mut impl FnMut(usize, Option<(u32, Entry<'a>)>),
    ) -> usize {
        let (mut ahead, mut stride, mut position, mut surprises) = (&[][..], 1, 0, 0);
        for (row, key) in keys.iter().enumerate() {
            if ahead.get(..stride).is_none_or(|next| Entry(next).key() != *key) {
                surprises += 1;
                if surprises > FREE_SURPRISES + row / ROWS_PER_SURPRISE {
                    return row;
                }
                let Some(found) = self.find(key) else {
                    visit(row, None);
                    continue;
                };
                let (run, offset) = self.run_at(found);
                (ahead, stride, position) =
                    (&run.words[offset as usize * run.stride..], run.stride, found);
            }
            visit(row, Some((position, Entry(&ahead[..stride]))));
            (ahead, position) = (&ahead[stride..], position + 1);
        }
        keys.len()
    }

    /// Looks up keys in any order.
    #[inline(always)]
    fn scatter(&self, keys: &[Key], mut visit: impl FnMut(usize, Option<(u32, Entry<'a>)>)) {
        keys.iter().take(LOOKAHEAD).for_each(|key| prefetch(&self.buckets[self.home(key)]));
        // Three stages run in one loop, so that each one's wait for memory overlaps the others' work.
        let mut candidates = [None; LOOKAHEAD];
        for next in 0..keys.len() + LOOKAHEAD {
            let candidate = &mut candidates[next % LOOKAHEAD];
            if let Some(row) = next.checked_sub(LOOKAHEAD) {
                visit(
                    row,
                    match *candidate {
                        Some((_, entry)) if Entry::key(entry) != keys[row] => {
                            self.find(&keys[row]).map(|at| (at, self.entry(at)))
                        }
                        settled => settled,
                    },
                );
            }
            if let Some(ahead) = keys.get(next + LOOKAHEAD) {
                prefetch(&self.buckets[self.home(ahead)]);
            }
            *candidate =
                keys.get(next).and_then(|key| self.candidate(key)).map(|at| (at, self.entry(at)));
            if let Some((_, Entry([state, rest @ ..]))) = candidate {
                prefetch(state);
                // Only an entry of three words can straddle two cache lines.
                rest.get(1).map(prefetch);
            }
        }
    }

    /// The first position on the key's path that has its tag. No entry is loaded.
    #[inline(always)]
    fn candidate(&self, key: &Key) -> Option<u32> {
        self.search(key, |bucket, tags| {
            let slot = lanes_with(tags, self.tag(key)).trailing_zeros() / 8;
            bucket.slots.get(slot as usize).map(|slot| slot.load(Relaxed) - 1)
        })
    }

    #[inline(never)]
    fn find(&self, key: &Key) -> Option<u32> {
        self.search(key, |bucket, tags| self.find_in(bucket, tags, key))
    }

    /// Visits the key's bucket, and the next for as long as they are full.
    #[inline(always)]
    fn search(&self, key: &Key, visit: impl Fn(&Bucket, u64) -> Option<u32>) -> Option<u32> {
        let mut at = self.home(key);
        loop {
            let bucket = &self.buckets[at];
            let tags = bucket.tags.load(Relaxed);
            match visit(bucket, tags) {
                None if lanes_with(tags, 0) == 0 => at = self.after(at),
                outcome => return outcome,
            }
        }
    }

    #[inline(always)]
    fn find_in(&self, bucket: &Bucket, tags: u64, key: &Key) -> Option<u32> {
        let mut lanes = lanes_with(tags, self.tag(key));
        while lanes != 0 {
            match bucket.slots[lanes.trailing_zeros() as usize / 8].load(Relaxed).checked_sub(1) {
                Some(position) if self.entry(position).key() == *key => return Some(position),
                Some(_) => lanes &= lanes - 1,
                None => std::thread::yield_now(),
            }
        }
        None
    }

    #[inline(always)]
    fn home(&self, key: &Key) -> usize {
        ((u128::from(key[0] & self.hash_mask) * self.buckets.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn tag(&self, key: &Key) -> u64 {
        (key[0] & self.hash_mask & 0xFF).max(1)
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        if at + 1 == self.buckets.len() { 0 } else { at + 1 }
    }

    #[inline(always)]
    fn run_at(&self, position: u32) -> (&Run<'a>, u32) {
        (
            &self.runs[(position >> self.offset_bits) as usize],
            position & ((1 << self.offset_bits) - 1),
        )
    }

    #[inline(always)]
    fn entry(&self, position: u32) -> Entry<'a> {
        let (run, offset) = self.run_at(position);
        Entry(&run.words[offset as usize * run.stride..][..run.stride])
    }

    pub(crate) fn row_at(&self, position: u32) -> RowId {
        let (run, offset) = self.run_at(position);
        RowId { row: run.first.row + offset, ..run.first }
    }
}

/// The top bit of each slot's byte that equals `tag`.
#[inline(always)]
fn lanes_with(tags: u64, tag: u64) -> u64 {
    let (differences, low_bits) = (tags ^ (tag * LANES), 0x7F * LANES);
    !(((differences & low_bits) + low_bits) | differences) & (0x80 * LANES)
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
