//! The rows of one side that a join found changed, and the pass that fetches them.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::columns::ColumnCounter;
use super::output::Picked;
use super::scope::Spared;
use super::{Findings, Job};
use crate::fingerprint::RowHasher;
use crate::spill::ByRow;
use crate::table::{Fetched, Operand};
use crate::{ChangeKind, Result, RowId, Side};

/// The note on an inserted or deleted row. An update in NEW has its row of OLD as its note.
pub(super) const NO_PARTNER: u64 = u64::MAX;

pub(super) struct Changed<'a> {
    table: &'a Operand<'a>,
    rows: ByRow,
    keeps_updates: bool,
    /// The rows without a partner, and the updated ones.
    counts: [AtomicU64; 2],
}

impl<'a> Changed<'a> {
    /// The table must have been read.
    pub fn new(job: &Job<'_>, table: &'a Operand<'a>) -> Self {
        Changed {
            table,
            rows: table.notes(1),
            keeps_updates: table.side == Side::New || job.plan.has_before,
            counts: Default::default(),
        }
    }

    pub fn add(&self, rows: impl Iterator<Item = (RowId, u64)>) -> Result<()> {
        let mut counts = [0; 2];
        let counted = rows.inspect(|(_, note)| counts[usize::from(*note != NO_PARTNER)] += 1);
        let (ids, notes): (Vec<_>, Vec<_>) =
            counted.filter(|(_, note)| self.keeps_updates || *note == NO_PARTNER).unzip();
        for (total, count) in self.counts.iter().zip(counts) {
            total.fetch_add(count, Relaxed);
        }
        self.rows.add(ids, &notes)
    }

    /// The rows without a partner, and the updated ones.
    pub fn counts(&self) -> [u64; 2] {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn fetch_new(
        self,
        columns: Option<&ColumnCounter<'_>>,
        output: &mut Findings<'_>,
    ) -> Result<()> {
        let sort_out = |fetched: Fetched<'_>, hasher: &mut RowHasher<'_>| {
            let mut picked = self.pick(&fetched, [ChangeKind::Inserts, ChangeKind::Updates])?;
            picked.updated_from.extend(
                fetched
                    .notes
                    .iter()
                    .filter(|&&note| note != NO_PARTNER)
                    .map(|&note| RowId::from_word(note)),
            );
            if let (Some(columns), Some((ChangeKind::Updates, rows))) =
                (columns, picked.rows.last())
            {
                columns.add_new(&picked.updated_from, rows, hasher)?;
            }
            Ok(picked)
        };
        let [inserts, updates] = self.counts();
        self.fetch(sort_out, output, |output| {
            (inserts > 0 && output.wants(ChangeKind::Inserts))
                || (updates > 0 && (columns.is_some() || output.wants(ChangeKind::Updates)))
        })
    }

    pub fn fetch_old(
        self,
        job: &'a Job<'a>,
        columns: Option<&ColumnCounter<'_>>,
        output: &mut Findings<'a>,
    ) -> Result<()> {
        output.spared = Spared::new(job)?;
        let mut sampled = if job.old.source.digest().is_some() {
            Vec::new()
        } else {
            output.first_updated_from.clone()
        };
        sampled.sort_unstable();
        if !self.keeps_updates {
            self.rows.add(sampled.iter().copied(), &vec![0; sampled.len()])?;
        }
        let sort_out = |fetched: Fetched<'_>, hasher: &mut RowHasher<'_>| {
            let mut picked = self.pick(&fetched, [ChangeKind::Deletes, ChangeKind::Before])?;
            let Some((_, rows)) = picked.rows.pop_if(|(kind, _)| *kind == ChangeKind::Before)
            else {
                return Ok(picked);
            };
            let updated =
                fetched.rows.iter().zip(fetched.notes).filter(|(_, note)| **note != NO_PARTNER);
            let ids = updated.map(|(&row, _)| RowId { split: fetched.split, row }).enumerate();
            picked.sampled.extend(
                ids.filter(|(_, id)| sampled.binary_search(id).is_ok())
                    .map(|(at, id)| (id, rows.slice(at, 1))),
            );
            if let Some(columns) = columns {
                columns.add_old(
                    fetched.split,
                    [fetched.rows[0], fetched.rows[fetched.rows.len() - 1]],
                    &rows,
                    hasher,
                )?;
            }
            if self.keeps_updates {
                picked.last_before =
                    fetched.rows.last().map(|&row| RowId { split: fetched.split, row });
                picked.add(ChangeKind::Before, Some(rows));
            }
            Ok(picked)
        };
        let [deletes, updates] = self.counts();
        self.fetch(sort_out, output, |output| {
            (deletes > 0 && output.wants(ChangeKind::Deletes))
                || (updates > 0 && self.keeps_updates)
                || output.old_versions.len() < sampled.len()
        })
    }

    /// Reads for as long as `is_needed`.
    fn fetch(
        &self,
        sort_out: impl Fn(Fetched<'_>, &mut RowHasher<'_>) -> Result<Picked> + Sync,
        output: &mut Findings<'_>,
        is_needed: impl Fn(&Findings<'_>) -> bool + Sync,
    ) -> Result<()> {
        if !is_needed(output) {
            return Ok(());
        }
        let sized = |fetched: Fetched<'_>, hasher: &mut RowHasher<'_>| {
            sort_out(fetched, hasher).map(Picked::sized)
        };
        self.table.fetch(&self.table.all_columns(), &self.rows, sized, |picked| {
            output.write(picked).map(|()| {
                if is_needed(output) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
        })
    }

    /// The rows without a partner as the first kind, and the updated ones as the second.
    fn pick(&self, fetched: &Fetched<'_>, kinds: [ChangeKind; 2]) -> Result<Picked> {
        let (mut picked, rows) = (Picked::default(), 0..fetched.notes.len() as u32);
        let (unmatched, updated): (Vec<u32>, Vec<u32>) =
            rows.partition(|&at| fetched.notes[at as usize] == NO_PARTNER);
        picked.add(kinds[0], self.table.pick(&fetched.batch, &unmatched)?);
        picked.add(kinds[1], self.table.pick(&fetched.batch, &updated)?);
        Ok(picked)
    }
}
