//! Counts the changes in each column.
//!
//! The two versions of an updated row are read in different passes. So the new version waits as
//! one 64-bit hash per column, filed under the split of OLD that holds the old version.

use arrow_array::RecordBatch;

use super::Job;
use crate::cell::hash_cells;
use crate::fingerprint::RowHasher;
use crate::spill::{Spill, Stored};
use crate::{Result, RowId};

/// The hash of each compared non-key cell of some rows, row by row.
#[derive(Default)]
pub(super) struct CellHashes(Vec<u64>);

impl CellHashes {
    pub fn append(&mut self, job: &Job<'_>, hasher: &mut RowHasher<'_>, rows: &RecordBatch) {
        let (start, columns) = (self.0.len(), job.plan.values.len());
        self.0.resize(start + columns * rows.num_rows(), 0);
        for column in 0..columns {
            let hashes = self.0[start..].iter_mut().skip(column).step_by(columns);
            for (hash, cell) in hashes.zip(hasher.value_cells(rows, column)) {
                *hash = hash_cells(&[cell], job.options.tuning.seed) as u64;
            }
        }
    }
}

/// The new versions of all updated rows. A record is the row in OLD's split, then the hashes.
pub(super) struct NewVersions {
    columns: usize,
    splits: Vec<Records>,
    buffered: usize,
    buffer_limit: usize,
    spill: Spill,
}

#[derive(Default)]
struct Records {
    buffered: Vec<u8>,
    spilled: Vec<Stored>,
}

impl NewVersions {
    pub fn new(job: &Job<'_>, old_splits: usize) -> Self {
        NewVersions {
            columns: job.plan.values.len(),
            splits: std::iter::repeat_with(Records::default).take(old_splits).collect(),
            buffered: 0,
            buffer_limit: job.options.tuning.spill_after,
            spill: Spill::new(0),
        }
    }

    pub fn add(&mut self, old_rows: &[RowId], cells: &CellHashes) -> Result<()> {
        for (at, id) in old_rows.iter().enumerate() {
            let buffer = &mut self.splits[id.split as usize].buffered;
            buffer.extend(id.row.to_be_bytes());
            buffer.extend(bytemuck::cast_slice(&cells.0[at * self.columns..][..self.columns]));
        }
        self.buffered += old_rows.len() * self.record_bytes();
        if self.buffered > self.buffer_limit {
            self.buffered = 0;
            for records in self.splits.iter_mut().filter(|records| !records.buffered.is_empty()) {
                records.spilled.push(self.spill.put(std::mem::take(&mut records.buffered))?);
            }
        }
        Ok(())
    }

    /// Compares a split's records with the old versions of its updated rows, which are in order.
    pub fn count_changes(&self, split: u32, old: &CellHashes) -> Result<Vec<u64>> {
        let Records { buffered, spilled } = &self.splits[split as usize];
        let mut parts =
            spilled.iter().map(|stored| self.spill.get(stored)).collect::<Result<Vec<_>>>()?;
        parts.push(buffered.into());
        let records = parts.iter().flat_map(|part| part.chunks_exact(self.record_bytes()));
        let mut records: Vec<(u32, &[u8])> = records
            .filter_map(<[u8]>::split_first_chunk)
            .map(|(row, new)| (u32::from_be_bytes(*row), new))
            .collect();
        records.sort_unstable_by_key(|(row, _)| *row);
        let mut counts = vec![0; self.columns];
        for (at, (_, new)) in records.into_iter().enumerate() {
            let cells = new.as_chunks().0.iter().zip(&old.0[at * self.columns..]);
            for (count, (new, old)) in counts.iter_mut().zip(cells) {
                *count += u64::from(u64::from_ne_bytes(*new) != *old);
            }
        }
        Ok(counts)
    }

    fn record_bytes(&self) -> usize {
        size_of::<u32>() + self.columns * size_of::<u64>()
    }
}
