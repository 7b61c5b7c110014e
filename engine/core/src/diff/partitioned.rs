//! The diffs that partition both sides, join part by part, and then fetch the changed rows of each:
//! the one whose key outgrows memory, the one without a key, and the fold of events.

use std::ops::ControlFlow;

use rayon::prelude::*;

use super::changed::{Changed, NO_PARTNER};
use super::columns::ColumnCounter;
use super::{Findings, Job, keys};
use crate::fingerprint::Hashing;
use crate::join::{Block, Found, Partitions};
use crate::table::Operand;
use crate::{Counts, Result, Stage};

/// Takes over from a pass over OLD that overflowed. Returns the number of inserts.
pub(super) fn keyed(
    job: &Job<'_>,
    blocks: Vec<Block>,
    old_rows: Partitions,
    old: &Changed<'_>,
    columns: Option<&ColumnCounter<'_>>,
    output: &mut Findings<'_>,
) -> Result<u64> {
    blocks.into_par_iter().try_for_each(|block| old_rows.add(block.entries()))?;
    let (new_rows, inserted) = (Partitions::new(0, job.options), Partitions::new(0, job.options));
    job.new.will_fetch(job.new.all_columns());
    job.new.scan(
        Hashing::Whole,
        |rows, _| new_rows.add(rows.all_entries()).map(|()| ((), 0)),
        |()| Ok(ControlFlow::Continue(())),
    )?;

    job.progress.enter(Stage::Join);
    let (new, mut repeats) = (Changed::new(job, &job.new), [Vec::new(), Vec::new()]);
    job.part_join(job.join_memory).keyed([&old_rows, &new_rows], &inserted, |mut found| {
        repeats.iter_mut().zip(&mut found.repeats).for_each(|(all, some)| all.append(some));
        note(found, old, &new)
    })?;
    let [in_old, in_new] = repeats;
    if !in_old.is_empty() {
        return Err(keys::duplicates(&job.old, in_old));
    }
    std::thread::scope(|scope| {
        // Closing gigabytes of file waits for the disk.
        scope.spawn(|| drop([old_rows, new_rows].map(Partitions::into_spill)));
        keys::require_unique(job, &job.new, &inserted, in_new, job.join_memory)?;
        drop(inserted);
        let [inserts, _] = new.counts();
        new.fetch_new(columns, output).map(|()| inserts)
    })
}

pub(super) fn keyless(job: &Job<'_>, output: &mut Findings<'_>) -> Result<Counts> {
    let rows = [in_order(job, &job.old, Hashing::Whole)?, in_order(job, &job.new, Hashing::Whole)?];
    job.progress.enter(Stage::Join);
    let (old, new) = (Changed::new(job, &job.old), Changed::new(job, &job.new));
    job.part_join(job.join_memory / 2)
        .multisets(rows.each_ref(), |found| note(found, &old, &new))?;
    drop(rows);
    let ([deletes, _], [inserts, _]) = (old.counts(), new.counts());
    new.fetch_new(None, output)?;
    old.fetch_old(job, None, output)?;
    Ok(Counts { inserts, updates: 0, deletes, unchanged: job.old.rows() - deletes })
}

/// Folds two tables of events. See [`Diff::fold`](crate::Diff::fold).
pub(super) fn folded(job: &Job<'_>, output: &mut Findings<'_>) -> Result<Counts> {
    let events =
        [in_order(job, &job.old, Hashing::Stored)?, in_order(job, &job.new, Hashing::Stored)?];
    job.progress.enter(Stage::Join);
    let (old, new) = (Changed::new(job, &job.old), Changed::new(job, &job.new));
    job.part_join(job.join_memory / 2)
        .fold(events.each_ref(), &mut |found| note(found, &old, &new))?;
    drop(events);
    let ([deletes, _], [inserts, updates]) = (old.counts(), new.counts());
    new.fetch_new(None, output)?;
    old.fetch_old(job, None, output)?;
    Ok(Counts { inserts, updates, deletes, unchanged: 0 })
}

/// Equal rows pair up in the order in which they were added, so that must be the table's.
fn in_order(job: &Job<'_>, table: &Operand<'_>, hashing: Hashing) -> Result<Partitions> {
    let partitions = Partitions::new(job.join_memory / 4, job.options);
    table.will_fetch(table.all_columns());
    table.scan(
        hashing,
        |rows, _| Ok((rows.all_entries().collect::<Vec<_>>(), 32 * rows.batch.num_rows())),
        |entries| partitions.add(entries.iter().copied()).map(ControlFlow::Continue),
    )?;
    Ok(partitions)
}

fn note(
    Found { unmatched, updated, .. }: Found,
    old: &Changed<'_>,
    new: &Changed<'_>,
) -> Result<()> {
    let [deleted, inserted] = unmatched.map(|rows| rows.into_iter().map(|id| (id, NO_PARTNER)));
    old.add(deleted.chain(updated.iter().map(|[old, _]| (*old, 0))))?;
    new.add(inserted.chain(updated.iter().map(|[old, new]| (*new, old.to_word()))))
}
