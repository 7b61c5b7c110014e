//! Finds the rows of a large table that have the keys of a smaller one, by reading only keys.

use std::ops::ControlFlow;

use super::ledger::{KeyBlock, Ledger};
use super::{Diff, keys};
use crate::fingerprint::{Hashing, Key, RowHasher};
use crate::join::{FAN_OUT, Gathered, Partitions};
use crate::spill::ByRow;
use crate::table::Hashed;
use crate::{Progress, Result, Stage};

/// Some rows of a table, by their places.
pub struct RowSet {
    /// A row is in the set if it has one note. A second takes it out again.
    notes: ByRow,
    /// How many it has.
    pub rows: u64,
    /// How many the table has.
    pub table_rows: u64,
}

impl RowSet {
    /// Its rows in one split, in order.
    pub fn in_split(&self, split: u32) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        self.notes.read(split, 0..=u32::MAX, |row, _| {
            if rows.pop_if(|last| *last == row).is_none() {
                rows.push(row);
            }
        })?;
        Ok(rows)
    }
}

impl Diff<'_> {
    /// The rows of OLD whose keys NEW has. Without a key, that is the earliest copies of NEW's rows.
    /// OLD must be repeatable. If it is `checked`, it fails where OLD repeats a key.
    pub fn old_rows_in_new(&self, checked: bool, progress: &Progress) -> Result<RowSet> {
        /// One in so many of the other keys passes the filter.
        const BITS_PER_KEY: usize = 64;
        let (job, options) = (self.job(None, progress), self.options);
        let hashing = if options.no_key { Hashing::KeysOfWhole } else { Hashing::KeysOnly };
        let entries = [(); 2].map(|()| Gathered::new(job.join_memory / 8, options));
        let wanted = job.new.source.row_count().unwrap_or(0) as usize;
        let words = (wanted * BITS_PER_KEY / 64).min(job.join_memory / 64).next_power_of_two();
        let (mut filter, bit) = (vec![0u64; words], |key: &Key| {
            ((key[0] >> 6) as usize & (words - 1), 1 << (key[0] & 63))
        });
        let all = |rows: Hashed<'_>, _: &mut RowHasher<'_>| {
            Ok((rows.all_entries().collect::<Vec<_>>(), 32 * rows.batch.num_rows()))
        };
        job.new.scan(hashing, all, |rows| {
            rows.iter().map(|(_, key, _)| bit(key)).for_each(|(word, bit)| filter[word] |= bit);
            entries[1].add(rows).map(ControlFlow::Continue)
        })?;
        let ledger = (checked && !options.no_key).then(|| Ledger::new(&job));
        let candidates = |rows: Hashed<'_>, _: &mut RowHasher<'_>| {
            ledger.iter().try_for_each(|ledger| {
                ledger.add_old(KeyBlock::of(rows.hashes, rows.hashes.span()))
            })?;
            let keys = (0..).zip(rows.hashes.keys.iter().map(bit));
            let passed: Vec<u32> = keys
                .filter(|(_, (word, bit))| filter[*word] & bit != 0)
                .map(|(row, _)| row)
                .collect();
            let passed: Vec<_> = rows.entries(passed.iter().copied()).collect();
            let bytes = size_of_val(&passed[..]);
            Ok((passed, bytes))
        };
        job.old
            .scan(hashing, candidates, |rows| entries[0].add(rows).map(ControlFlow::Continue))?;
        progress.enter(Stage::Join);
        let [in_old, in_new] = entries.map(Gathered::finish);
        let entries = [in_old?, in_new?];
        if let Some(ledger) = ledger
            && !ledger.proves_unique(&job, &Partitions::new(0, options))?
        {
            keys::require_all_unique(&job, &job.old)?;
        }
        let mut set = RowSet { notes: job.old.notes(0), rows: 0, table_rows: job.old.rows() };
        for part in 0..FAN_OUT {
            entries[0].read(part, |rows| {
                set.rows += rows.ids.len() as u64;
                set.notes.add(rows.ids.iter().copied(), &[]).map(|()| true)
            })?;
        }
        job.part_join(job.join_memory / 2).multisets(entries.each_ref(), |found| {
            set.rows -= found.unmatched[0].len() as u64;
            set.notes.add(found.unmatched[0].iter().copied(), &[])
        })?;
        Ok(set)
    }
}
