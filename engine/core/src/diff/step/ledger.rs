//! Proves that neither side repeats a key, without a table of them.
//!
//! If each batch's keys rise and no two batches overlap, that is the proof. Otherwise it looks for
//! a repeat among OLD's keys and the inserted ones, since every other key of NEW has claimed one of
//! OLD's. It holds 64 bits of each, so a repeat is only a suspicion, which the hash join then settles.

use std::sync::Mutex;

use rayon::prelude::*;

use super::Job;
use crate::Result;
use crate::fingerprint::{Hashes, Span};
use crate::join::{FAN_OUT, Partitions};
use crate::pipeline::lock;
use crate::spill::{Buckets, Spill, Stored};

pub(super) struct Ledger {
    /// The span of each batch of each side, for as long as every one has risen.
    spans: [Mutex<Option<Vec<Span>>>; 2],
    /// Keys that rise will likely never be looked at again, so they are not partitioned yet.
    rising: Mutex<Vec<Stored>>,
    spill: Spill,
    parts: Buckets,
}

/// The keys of one batch of OLD. Unless they rise, they are in the order of their parts.
pub(super) struct KeyBlock {
    words: Vec<u64>,
    pub rising: Option<Span>,
}

impl KeyBlock {
    pub fn of(hashes: &Hashes) -> Self {
        let words = hashes.keys.iter().map(|key| key[0]);
        let words = if hashes.rising.is_some() { words.collect() } else { by_part(words) };
        KeyBlock { words, rising: hashes.rising }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}

impl Ledger {
    pub fn new(job: &Job<'_>) -> Self {
        let memory = job.join_memory / 8;
        Ledger {
            spans: [(); 2].map(|()| Mutex::new(Some(Vec::new()))),
            rising: Mutex::default(),
            spill: Spill::new(memory, job.options),
            parts: Buckets::new(FAN_OUT, memory, job.options),
        }
    }

    pub fn add_old(&self, KeyBlock { words, rising }: KeyBlock) -> Result<()> {
        self.add_span(0, rising);
        if rising.is_none() {
            return self.distribute(&words);
        }
        let stored = self.spill.put(bytemuck::cast_slice(&words))?;
        lock(&self.rising).push(stored);
        Ok(())
    }

    pub fn add_new(&self, rising: Option<Span>) {
        self.add_span(1, rising);
    }

    fn add_span(&self, side: usize, rising: Option<Span>) {
        let mut spans = lock(&self.spans[side]);
        match (&mut *spans, rising) {
            (Some(spans), Some(span)) => spans.push(span),
            _ => *spans = None,
        }
    }

    fn distribute(&self, words: &[u64]) -> Result<()> {
        let mut parts = words.chunk_by(|a, b| part_of(*a) == part_of(*b));
        parts.try_for_each(|words| self.parts.append(part_of(words[0]), words))
    }

    /// Every batch must have been added.
    pub fn proves_unique(self, job: &Job<'_>, inserted: &Partitions) -> Result<bool> {
        let lie_apart = |spans: &Mutex<Option<Vec<Span>>>| {
            lock(spans).as_mut().is_some_and(|spans| {
                spans.sort_unstable();
                spans.windows(2).all(|pair| pair[0][1] < pair[1][0])
            })
        };
        if self.spans.iter().all(lie_apart) {
            return Ok(true);
        }
        let rising = std::mem::take(&mut *lock(&self.rising));
        rising.into_par_iter().try_for_each(|stored| {
            job.progress.check()?;
            self.distribute(&by_part(self.spill.words(&stored)?.iter().copied()))
        })?;
        (0..FAN_OUT).into_par_iter().try_for_each(|part| {
            inserted.read(part, |rows| {
                self.distribute(&by_part(rows.keys.iter().map(|key| key[0]))).map(|()| true)
            })
        })?;
        let most_slots = (job.join_memory / 2 / rayon::current_num_threads() / 8).max(1 << 12);
        let parts = (0..FAN_OUT).into_par_iter().map_init(Vec::new, |slots, part| {
            job.progress.check().and_then(|()| self.is_unique(part, slots, most_slots))
        });
        parts.try_reduce(|| true, |a, b| Ok(a && b))
    }

    /// A part that is too large for one table is read several times, for a share of its keys each.
    fn is_unique(&self, part: usize, slots: &mut Vec<u64>, most_slots: usize) -> Result<bool> {
        let needed = (3 * self.parts.words(part)).next_power_of_two();
        let size = needed.min(1 << most_slots.ilog2());
        let (shares, mut is_unique) = (needed / size, true);
        for share in 0..shares {
            slots.clear();
            slots.resize(size, 0);
            self.parts.read(part, |words| {
                let mut own =
                    words.iter().filter(|&&word| (word >> 32) as usize & (shares - 1) == share);
                is_unique &= own.all(|&word| insert(slots, word));
                Ok(is_unique)
            })?;
        }
        Ok(is_unique)
    }
}

/// Returns `false` if the word may be there already. The number of slots is a power of two.
#[inline(always)]
fn insert(slots: &mut [u64], word: u64) -> bool {
    let (word, last) = (word.max(1), slots.len() - 1);
    for step in 0..=last {
        match &mut slots[(word as usize).wrapping_add(step) & last] {
            free @ 0 => {
                *free = word;
                return true;
            }
            taken if *taken == word => break,
            _ => {}
        }
    }
    false
}

fn part_of(word: u64) -> usize {
    (word >> (64 - FAN_OUT.ilog2())) as usize
}

fn by_part(words: impl ExactSizeIterator<Item = u64> + Clone) -> Vec<u64> {
    let (mut sorted, mut places, mut total) = (vec![0; words.len()], [0; FAN_OUT], 0);
    words.clone().for_each(|word| places[part_of(word)] += 1);
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    for word in words {
        sorted[places[part_of(word)]] = word;
        places[part_of(word)] += 1;
    }
    sorted
}
