//! Proves that neither side repeats a key, without a table of them.
//!
//! Where a batch's keys rise and no other batch overlaps it, that is the proof. Elsewhere it looks
//! for a repeat among OLD's keys and the inserted ones, since every other key of NEW has claimed one
//! of OLD's. It holds 64 bits of each, so a repeat is only a suspicion, which a hash join then settles.

use std::sync::Mutex;

use rayon::prelude::*;

use super::Job;
use crate::Result;
use crate::fingerprint::{Hashes, Span, scramble};
use crate::join::{FAN_OUT, Partitions};
use crate::pipeline::lock;
use crate::spill::{Buckets, Spill, Stored};

/// A gap of this size or more is followed by all its bytes.
const LONG_GAP: u8 = u8::MAX;

pub(super) struct Ledger {
    /// The span of each batch of each side.
    spans: [Mutex<Vec<Span>>; 2],
    /// Keys that rise will likely never be looked at again, so they are kept small and not partitioned.
    rising: Mutex<Vec<(Span, Stored)>>,
    spill: Spill,
    parts: Buckets,
}

/// The keys of one batch of OLD.
pub(super) struct KeyBlock {
    pub span: Span,
    /// If they rise, the gap from each to the next.
    gaps: Vec<u8>,
    /// If not, a word of each, in the order of their parts.
    words: Vec<u64>,
}

impl KeyBlock {
    pub fn of(hashes: &Hashes, span: Span) -> Self {
        if !span.is_rising {
            return KeyBlock {
                span,
                gaps: Vec::new(),
                words: by_part(hashes.keys.iter().map(|key| key[0])),
            };
        }
        let all = hashes.packed.windows(2).map(|pair| pair[1] - pair[0]);
        let long = all.clone().filter(|&gap| gap >= LONG_GAP.into()).count();
        let (mut gaps, mut length) = (vec![0; all.len() + 8 * (long + 1)], 0);
        for gap in all {
            // Writing both forms spares a branch that composite keys would often mispredict.
            gaps[length] = gap.min(LONG_GAP.into()) as u8;
            gaps[length + 1..length + 9].copy_from_slice(&gap.to_le_bytes());
            length += if gap < LONG_GAP.into() { 1 } else { 9 };
        }
        gaps.truncate(length);
        KeyBlock { span, gaps, words: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.gaps.len() + size_of_val(&self.words[..])
    }
}

/// The packed keys that some gaps lead through.
fn rising_from(least: u64, mut gaps: &[u8]) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(least), move |last| match *gaps.split_off_first()? {
        LONG_GAP => Some(last + u64::from_le_bytes(gaps.split_off(..8)?.try_into().ok()?)),
        short => Some(last + u64::from(short)),
    })
}

impl Ledger {
    pub fn new(job: &Job<'_>) -> Self {
        let memory = job.join_memory / 8;
        Ledger {
            spans: Default::default(),
            rising: Mutex::default(),
            spill: Spill::new(memory, job.options),
            parts: Buckets::new(FAN_OUT, memory, job.options),
        }
    }

    pub fn add_old(&self, KeyBlock { span, gaps, words }: KeyBlock) -> Result<()> {
        lock(&self.spans[0]).push(span);
        if !span.is_rising {
            return self.distribute(&words);
        }
        let stored = self.spill.put(&gaps)?;
        lock(&self.rising).push((span, stored));
        Ok(())
    }

    pub fn add_new(&self, span: Span) {
        lock(&self.spans[1]).push(span);
    }

    /// The ranges of packed keys outside which no key can repeat, in order and apart.
    fn doubtful_ranges(&self) -> Vec<[u64; 2]> {
        let mut ranges = Vec::new();
        for spans in &self.spans {
            let (mut spans, mut reached) = (lock(spans), None::<u64>);
            spans.sort_unstable_by_key(|span| span.least);
            for &Span { least, greatest, is_rising } in spans.iter() {
                let doubtful_to = if is_rising { reached } else { Some(greatest) };
                ranges.extend(
                    doubtful_to.filter(|&end| end >= least).map(|end| [least, end.min(greatest)]),
                );
                reached = reached.max(Some(greatest));
            }
        }
        ranges.sort_unstable();
        ranges.dedup_by(|later, earlier| {
            let overlap = later[0] <= earlier[1];
            earlier[1] = if overlap { earlier[1].max(later[1]) } else { earlier[1] };
            overlap
        });
        ranges
    }

    fn distribute(&self, words: &[u64]) -> Result<()> {
        let mut parts = words.chunk_by(|a, b| part_of(*a) == part_of(*b));
        parts.try_for_each(|words| self.parts.append(part_of(words[0]), words))
    }

    /// Every batch must have been added.
    pub fn proves_unique(self, job: &Job<'_>, inserted: &Partitions) -> Result<bool> {
        let doubtful = self.doubtful_ranges();
        if doubtful.is_empty() {
            return Ok(true);
        }
        let mut rising = std::mem::take(&mut *lock(&self.rising));
        rising.retain(|(span, _)| {
            let next = doubtful.get(doubtful.partition_point(|[_, end]| *end < span.least));
            next.is_some_and(|[start, _]| *start <= span.greatest)
        });
        rising.into_par_iter().try_for_each(|(span, stored)| {
            job.progress.check()?;
            let mut gaps = vec![0; stored.len()];
            self.spill.get_into(&stored, &mut gaps)?;
            let words: Vec<u64> =
                rising_from(span.least, &gaps).map(|word| scramble(word, job.plan.seed)).collect();
            self.distribute(&by_part(words.iter().copied()))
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
