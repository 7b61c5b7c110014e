//! Finds each key's first and last event, one part at a time and in bounded memory.

use std::collections::HashMap;

use super::partitions::{FAN_OUT, Unhashed};
use super::{Found, PartJoin, Partitions};
use crate::fingerprint::Key;
use crate::{Result, RowId, Side};

/// A key and two events, in a map that has just grown.
const BYTES_PER_KEY: usize = 256;

#[derive(Clone, Copy)]
struct Event {
    sequence: u64,
    side: Side,
    row: RowId,
}

impl PartJoin<'_> {
    /// The sides are the versions that events replace and those that they make, and a row's fingerprint
    /// is its place in the order of both. A key was there before if its first version is an old one,
    /// and is there afterwards if its last is a new one.
    pub fn fold(
        &self,
        sides: [&Partitions; 2],
        commit: &mut dyn FnMut(Found) -> Result<()>,
    ) -> Result<()> {
        for part in 0..FAN_OUT {
            self.progress.check()?;
            let mut ends: HashMap<Key, [Event; 2], Unhashed> = HashMap::default();
            let most_keys = (self.memory / BYTES_PER_KEY).max(1);
            for side in [Side::Old, Side::New] {
                sides[side as usize].read(part, |rows| {
                    for (row, key, sequence) in rows.iter() {
                        let event = Event { sequence, side, row };
                        let [first, last] = ends.entry(key).or_insert([event; 2]);
                        *first = if sequence < first.sequence { event } else { *first };
                        *last = if sequence > last.sequence { event } else { *last };
                    }
                    Ok(ends.len() <= most_keys)
                })?;
            }
            if ends.len() > most_keys {
                drop(ends);
                self.fold(
                    [&sides[0].divide(part, self.options)?, &sides[1].divide(part, self.options)?],
                    commit,
                )?;
                continue;
            }
            let mut found = Found::default();
            for [first, last] in ends.into_values() {
                match (first.side, last.side) {
                    (Side::Old, Side::New) => found.updated.push([first.row, last.row]),
                    (Side::Old, Side::Old) => found.unmatched[0].push(first.row),
                    (Side::New, Side::New) => found.unmatched[1].push(last.row),
                    (Side::New, Side::Old) => {}
                }
            }
            commit(found)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, Progress};

    #[test]
    fn parts_that_outgrow_the_memory_fold_alike() {
        let (options, progress) = (Options::default(), Progress::default());
        let sides = [(); 2].map(|()| Partitions::new(0, &options));
        // By its remainder, a key is deleted, inserted, updated, or inserted and then deleted.
        let histories: [&[usize]; 4] = [&[0, 1, 0], &[1, 0, 1], &[0, 1, 0, 1], &[1, 0]];
        for key in 0..400u64 {
            for (sequence, &side) in histories[key as usize % 4].iter().enumerate().rev() {
                let event = (
                    RowId { split: sequence as u32, row: key as u32 },
                    [key.wrapping_mul(0x2545_F491_4F6C_DD1D), 0],
                    sequence as u64,
                );
                sides[side].add([event].into_iter()).unwrap();
            }
        }
        for memory in [BYTES_PER_KEY, usize::MAX] {
            let mut ends = [0; 3];
            let mut count = |Found { unmatched: [deleted, inserted], updated, .. }| {
                ends[0] += deleted.iter().filter(|id| (id.row % 4, id.split) == (0, 0)).count();
                ends[1] += inserted.iter().filter(|id| (id.row % 4, id.split) == (1, 2)).count();
                ends[2] +=
                    updated.iter().filter(|[old, new]| (old.split, new.split) == (0, 3)).count();
                Ok(())
            };
            PartJoin { options: &options, progress: &progress, memory }
                .fold(sides.each_ref(), &mut count)
                .unwrap();
            assert_eq!(ends, [100; 3]);
        }
    }
}
