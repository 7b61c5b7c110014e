//! The diff with a key, in three passes: hash OLD; stream NEW past it, which yields the inserts
//! and updates; then fetch from OLD the rows that were deleted or replaced.

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::changed::{Changed, NO_PARTNER};
use super::columns::ColumnCounter;
use super::output::{Picked, at_most};
use super::{Findings, Job, Strategy, keys, partitioned};
use crate::fingerprint::{Hashing, RowHasher};
use crate::join::{Block, Fate, Index, Matches, Partitions};
use crate::table::Hashed;
use crate::{ChangeKind, Counts, Result, RowId, Stage};

/// If OLD's entries turn out not to fit in memory, the partitioned join takes over.
pub(super) fn run<'a>(job: &'a Job<'a>, output: &mut Findings<'a>) -> Result<Counts> {
    job.old.will_fetch(job.old.all_columns());
    let (blocks, overflow) = hash_old(job)?;
    if let Some(old_rows) = overflow {
        job.progress.choose(Strategy::Partitioned);
        blocks.into_par_iter().try_for_each(|block| old_rows.add(block.entries()))?;
        return partitioned::keyed_after(job, old_rows, output);
    }
    let (old, columns) = (Changed::new(job, &job.old), ColumnCounter::new(job, output));
    let inserts = stream_new(job, &blocks, columns.as_ref(), output)?;
    blocks.into_par_iter().try_for_each(|block| {
        let note = |(row, fate)| {
            (RowId { row, ..block.first }, if fate == Fate::Unmatched { NO_PARTNER } else { 0 })
        };
        old.add(block.changed_rows().map(note))
    })?;
    let [deletes, updates] = old.counts();
    old.fetch_old(job, columns.as_ref(), output)?;
    Ok(Counts { inserts, updates, deletes, unchanged: job.old.rows() - updates - deletes })
}

/// The entries that fit in memory, and the rest if there are more.
fn hash_old(job: &Job<'_>) -> Result<(Vec<Block>, Option<Partitions>)> {
    let (mut blocks, overflow) = (Vec::new(), OnceLock::new());
    let used = AtomicUsize::new(0);
    let keep = |rows: Hashed<'_>, _: &mut RowHasher<'_>| {
        if used.load(Relaxed) >= job.join_memory {
            return overflow
                .get_or_init(|| Partitions::new(0, job.options))
                .add(rows.all_entries())
                .map(|()| (None, 0));
        }
        let block = Block::new(rows.first, &rows.hashes.keys, &rows.hashes.fingerprints);
        used.fetch_add(block.indexed_bytes(), Relaxed);
        Ok((Some(block), 0))
    };
    job.old.scan(Hashing::Whole, keep, |block| {
        blocks.extend(block);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((blocks, overflow.into_inner()))
}

/// Returns the number of inserts.
fn stream_new(
    job: &Job<'_>,
    old: &[Block],
    columns: Option<&ColumnCounter<'_>>,
    output: &mut Findings<'_>,
) -> Result<u64> {
    job.progress.enter(Stage::Join);
    let index = Index::build(old, job.options.tuning.index_hash_mask)
        .map_err(|repeats| keys::duplicates(&job.old, repeats))?;
    job.new.will_fetch(job.new.key_columns());
    let spare = job.join_memory.saturating_sub(old.iter().map(Block::indexed_bytes).sum());
    let [inserts_wanted, updates_wanted] =
        [ChangeKind::Inserts, ChangeKind::Updates].map(|kind| output.rows_wanted(kind));
    let inserted = Partitions::new(spare / 2, job.options);
    let probe = |rows: Hashed<'_>, hasher: &mut RowHasher<'_>| {
        let (mut found, mut picked) = (Matches::default(), Picked::default());
        index.probe(rows.hashes, rows.first, &mut found);
        inserted.add(rows.entries(found.inserted.iter().copied()))?;
        picked.add(
            ChangeKind::Inserts,
            job.new.pick(rows.batch, at_most(&found.inserted, inserts_wanted))?,
        );
        let updates = job.new.pick(
            rows.batch,
            at_most(&found.updated, columns.map_or(updates_wanted, |_| usize::MAX)),
        )?;
        if let (Some(columns), Some(updates)) = (columns, &updates) {
            columns.add_new(&found.updated_from, updates, hasher)?;
        }
        picked.add(ChangeKind::Updates, updates);
        picked.updated_from = found.updated_from;
        found.repeats.truncate(keys::EXAMPLES);
        let (picked, bytes) = picked.sized();
        Ok(((picked, found.inserted.len(), found.repeats), bytes))
    };
    let (mut inserts, mut repeats) = (0, Vec::new());
    job.new.scan(Hashing::Whole, probe, |(picked, inserted, found)| {
        inserts += inserted as u64;
        repeats.extend(found);
        output.write(picked).map(|()| {
            if repeats.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    })?;
    drop(index);
    keys::require_unique(job, &job.new, &inserted, repeats, spare / 2).map(|()| inserts)
}
