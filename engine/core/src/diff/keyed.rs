//! The diff with a key, in three passes: hash OLD; stream NEW past it, which yields the inserts
//! and updates; then fetch from OLD the rows that were deleted or replaced.

use std::ops::ControlFlow;

use arrow_array::RecordBatch;
use rayon::prelude::*;

use super::columns::{CellHashes, NewVersions};
use super::keys::Unmatched;
use super::{Job, Output, keys};
use crate::fingerprint::{Hashing, RowHasher};
use crate::join::{Block, Fate, Index, Matches, Repeat};
use crate::table::Hashed;
use crate::{ChangeKind, ColumnChanges, Counts, Result, RowId, Stage};

pub(super) fn run(
    job: &Job<'_>,
    output: &mut Output<'_>,
) -> Result<(Counts, Option<Vec<ColumnChanges>>)> {
    let entries = keys::blocks(&job.old, Hashing::Whole)?;
    let mut new_versions =
        (!job.options.no_before).then(|| NewVersions::new(job, job.old.split_count()));
    let inserts = stream_new(job, &entries, new_versions.as_mut(), output)?;
    let changed = changed_rows(entries, job.old.split_count());
    let count = |fate| changed.iter().flatten().filter(|(_, met)| *met == fate).count() as u64;
    let (updates, deletes) = (count(Fate::Updated), count(Fate::Unmatched));
    let counts =
        Counts { inserts, updates, deletes, unchanged: job.old.rows() - updates - deletes };
    let per_column = fetch_old(job, changed, new_versions.as_ref(), output)?;
    let changed_columns = job.plan.values.iter().zip(per_column).filter(|(_, rows)| *rows > 0);
    let changed_columns =
        changed_columns.map(|(column, rows)| ColumnChanges { column: column.name.clone(), rows });
    Ok((counts, new_versions.map(|_| changed_columns.collect())))
}

/// What one split of NEW holds.
#[derive(Default)]
struct Probed {
    inserts: Vec<RecordBatch>,
    updates: Vec<RecordBatch>,
    inserted: Unmatched,
    updated_from: Vec<RowId>,
    updated_cells: CellHashes,
    repeats: Vec<Repeat>,
}

/// Returns the number of inserts.
fn stream_new(
    job: &Job<'_>,
    old: &[Block],
    mut new_versions: Option<&mut NewVersions>,
    output: &mut Output<'_>,
) -> Result<u64> {
    let hash_mask = job.options.tuning.index_hash_mask;
    job.progress.enter(Stage::Join);
    let index =
        Index::build(old, hash_mask).map_err(|repeats| keys::duplicates(job, &job.old, repeats))?;

    let (rows_wanted, counts_columns) = (output.rows_wanted(), new_versions.is_some());
    let probe = |split: &mut Probed,
                 Hashed { first, batch, hashes }: Hashed<'_>,
                 hasher: &mut RowHasher<'_>| {
        let mut found = Matches::default();
        index.probe(hashes, first, &mut found);
        let still_wanted =
            |rows: &[u32], taken: usize| rows.len().min(rows_wanted.saturating_sub(taken));
        let inserts = still_wanted(&found.inserted, split.inserted.rows.len());
        split.inserts.extend(job.new.pick(batch, &found.inserted[..inserts])?);
        split.inserted.add(first, &found.inserted, hashes);
        let updates = match counts_columns {
            true => found.updated.len(),
            false => still_wanted(&found.updated, split.updated_from.len()),
        };
        for rows in job.new.pick(batch, &found.updated[..updates])? {
            if counts_columns {
                split.updated_cells.append(job, hasher, &rows);
            }
            split.updates.push(rows);
        }
        split.updated_from.extend(found.updated_from);
        split.repeats.extend(found.repeats.into_iter().take(keys::EXAMPLES));
        Ok(())
    };
    let (mut inserted, mut repeats) = (Vec::new(), Vec::new());
    job.new.scan(Hashing::Whole, probe, |split| {
        output.write(ChangeKind::Inserts, split.inserts)?;
        output.write(ChangeKind::Updates, split.updates)?;
        output.note_updated_from(&split.updated_from);
        if let Some(new_versions) = &mut new_versions {
            new_versions.add(&split.updated_from, &split.updated_cells)?;
        }
        inserted.push(split.inserted);
        repeats.extend(split.repeats);
        Ok(if repeats.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;

    drop(index);
    keys::count_unique(job, &job.new, inserted, repeats)
}

/// The updated and deleted rows of each split.
fn changed_rows(blocks: Vec<Block>, splits: usize) -> Vec<Vec<(u32, Fate)>> {
    let per_block: Vec<(u32, Vec<_>)> = blocks
        .into_par_iter()
        .map(|block| (block.first.split, block.changed_rows().collect()))
        .collect();
    let mut changed = vec![Vec::new(); splits];
    per_block.into_iter().for_each(|(split, rows)| changed[split as usize].extend(rows));
    changed
}

/// What one split of OLD gave up.
#[derive(Default)]
struct Fetched {
    deletes: Vec<RecordBatch>,
    before: Vec<RecordBatch>,
    sampled: Vec<(RowId, RecordBatch)>,
    changes_per_column: Vec<u64>,
}

/// Returns how often each compared column changed, if `new_versions` can tell.
fn fetch_old(
    job: &Job<'_>,
    mut changed: Vec<Vec<(u32, Fate)>>,
    new_versions: Option<&NewVersions>,
    output: &mut Output<'_>,
) -> Result<Vec<u64>> {
    let mut sampled = output.first_updated_from.clone();
    sampled.sort_unstable();
    let is_sampled = |split, row| sampled.binary_search(&RowId { split, row }).is_ok();
    let (mut deletes, deletes_wanted) = (0, output.rows_wanted());
    for (split, rows) in (0..).zip(&mut changed) {
        rows.retain(|&(row, fate)| match fate {
            Fate::Unmatched => {
                deletes += 1;
                deletes <= deletes_wanted
            }
            _ => new_versions.is_some() || is_sampled(split, row),
        });
    }
    let wanted: Vec<Vec<u32>> =
        changed.iter().map(|rows| rows.iter().map(|(row, _)| *row).collect()).collect();

    let sort_out = |split: u32, batches: Vec<RecordBatch>, hasher: &mut RowHasher<'_>| {
        let mut fetched = Fetched::default();
        let mut rows = changed[split as usize].iter();
        for batch in batches {
            let (mut deleted, mut updated) = (Vec::new(), Vec::new());
            for (at, &(row, fate)) in (0..batch.num_rows() as u32).zip(&mut rows) {
                if fate == Fate::Unmatched { &mut deleted } else { &mut updated }.push(at);
                if is_sampled(split, row) {
                    fetched.sampled.push((RowId { split, row }, batch.slice(at as usize, 1)));
                }
            }
            fetched.deletes.extend(job.old.pick(&batch, &deleted)?);
            if new_versions.is_some() {
                fetched.before.extend(job.old.pick(&batch, &updated)?);
            }
        }
        if let Some(new_versions) = new_versions {
            let mut old_cells = CellHashes::default();
            fetched.before.iter().for_each(|rows| old_cells.append(job, hasher, rows));
            fetched.changes_per_column = new_versions.count_changes(split, &old_cells)?;
        }
        Ok(fetched)
    };
    let mut per_column = vec![0; job.plan.values.len()];
    job.old.fetch(&job.old.all_columns(), &wanted, sort_out, |split| {
        per_column
            .iter_mut()
            .zip(split.changes_per_column)
            .for_each(|(total, rows)| *total += rows);
        output.old_versions.extend(split.sampled);
        output.write(ChangeKind::Deletes, split.deletes)?;
        output.write(ChangeKind::Before, split.before)
    })?;
    Ok(per_column)
}
