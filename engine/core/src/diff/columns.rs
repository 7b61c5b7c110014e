//! Counts the changes in each column from hashes.
//!
//! The two versions of an updated row are read in different passes. So the new version waits as
//! one 64-bit hash per column, filed under the row of OLD that holds the old version.

use arrow_array::RecordBatch;

use super::{Findings, Job};
use crate::cell::hash_cells;
use crate::fingerprint::RowHasher;
use crate::spill::ByRow;
use crate::{Result, RowId};

pub(super) struct ColumnCounter<'a> {
    job: &'a Job<'a>,
    new_versions: ByRow,
}

impl<'a> ColumnCounter<'a> {
    /// There is none where columns are counted another way, or not at all. OLD must have been read.
    pub fn new(job: &'a Job<'a>, output: &Findings<'_>) -> Option<Self> {
        let columns = job.plan.values.len();
        output.counts_by_hash.then(|| ColumnCounter { job, new_versions: job.old.notes(columns) })
    }

    pub fn add_new(
        &self,
        old_rows: &[RowId],
        rows: &RecordBatch,
        hasher: &mut RowHasher<'_>,
    ) -> Result<()> {
        self.new_versions.add(old_rows.iter().copied(), &self.hashes(rows, hasher))
    }

    /// Takes all the old versions between two rows of a split.
    pub fn add_old(
        &self,
        split: u32,
        [first, last]: [u32; 2],
        rows: &RecordBatch,
        hasher: &mut RowHasher<'_>,
    ) -> Result<()> {
        let old = self.hashes(rows, hasher);
        let (mut old, mut changes) = (old.iter(), vec![0; self.job.plan.values.len()]);
        self.new_versions.read(split, first..=last, |_, new| {
            new.iter()
                .zip(&mut old)
                .zip(&mut changes)
                .for_each(|((new, old), count)| *count += u64::from(new != old));
        })?;
        changes.into_iter().enumerate().for_each(|(at, count)| self.job.columns.add(at, count));
        Ok(())
    }

    /// The hash of each compared non-key cell, row by row.
    fn hashes(&self, rows: &RecordBatch, hasher: &mut RowHasher<'_>) -> Vec<u64> {
        let columns = self.job.plan.values.len();
        let mut hashes = vec![0; columns * rows.num_rows()];
        for column in 0..columns {
            for (hash, cell) in hashes
                .iter_mut()
                .skip(column)
                .step_by(columns)
                .zip(hasher.value_cells(rows, column))
            {
                *hash = hash_cells(&[cell], self.job.plan.seed) as u64;
            }
        }
        hashes
    }
}
