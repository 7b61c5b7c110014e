//! The diff with a key when no old versions are wanted and NEW's key is cheap to read alone.
//!
//! NEW's keys are read first. OLD is streamed past them, which yields the deletes and leaves each
//! surviving row's fingerprint. NEW is then read in order beside those. So the other columns are
//! decoded once on each side, and OLD is never read again.

use std::ops::ControlFlow;

use arrow_array::RecordBatch;

use super::keys::Unmatched;
use super::{Job, Output, keys};
use crate::fingerprint::Hashing;
use crate::join::{Block, Fate, Index};
use crate::table::Hashed;
use crate::{ChangeKind, Counts, Result, Side, Stage};

/// Reading OLD again costs about this share of a full pass, so a dearer key gains nothing.
const SECOND_PASS_SHARE: f64 = 0.55;

pub(super) fn pays(job: &Job<'_>) -> bool {
    let needs_old_versions = !job.options.no_before || job.options.sample_rows > 0;
    let key_share = job.new.share_of(&job.plan.key_positions(Side::New));
    job.options.tuning.shortcuts
        && !needs_old_versions
        && job.old.is_repeatable()
        && key_share.is_some_and(|share| share < SECOND_PASS_SHARE)
}

pub(super) fn run(job: &Job<'_>, output: &mut Output<'_>) -> Result<Counts> {
    let entries = keys::blocks(&job.new, Hashing::KeysOnly)?;
    let deletes = stream_old(job, &entries, output)?;
    let (inserts, updates) = stream_new(job, &entries, output)?;
    Ok(Counts { inserts, updates, deletes, unchanged: job.new.rows() - inserts - updates })
}

fn stream_old(job: &Job<'_>, new: &[Block], output: &mut Output<'_>) -> Result<u64> {
    job.progress.enter(Stage::Join);
    let index = Index::build(new, job.options.tuning.index_hash_mask)
        .map_err(|repeats| keys::duplicates(job, &job.new, repeats))?;
    let wants_rows = output.rows_wanted() > 0;
    let (mut deleted, mut repeated) = (Vec::new(), false);
    job.old.scan(
        Hashing::Whole,
        |(rows, unmatched, repeated): &mut (Vec<RecordBatch>, Unmatched, bool),
         Hashed { first, batch, hashes },
         _| {
            let mut missing = Vec::new();
            index.look_up(&hashes.keys, |row, entry| match entry {
                Some((_, entry)) => *repeated |= !entry.deposit(hashes.fingerprints[row]),
                None => missing.push(row as u32),
            });
            unmatched.add(first, &missing, hashes);
            rows.extend(job.old.pick(batch, if wants_rows { &missing } else { &[] })?);
            Ok(())
        },
        |(rows, unmatched, repeats)| {
            output.write(ChangeKind::Deletes, rows)?;
            deleted.push(unmatched);
            repeated |= repeats;
            Ok(if repeated { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        },
    )?;
    drop(index);
    if !repeated {
        return keys::count_unique(job, &job.old, deleted, Vec::new());
    }
    // An entry has no room for the row that came first, so OLD's own table must tell.
    Err(match Index::build(&keys::blocks(&job.old, Hashing::KeysOnly)?, u64::MAX) {
        Err(repeats) => keys::duplicates(job, &job.old, repeats),
        Ok(_) => job.old.changed(),
    })
}

fn stream_new(job: &Job<'_>, entries: &[Block], output: &mut Output<'_>) -> Result<(u64, u64)> {
    let wants_rows = output.rows_wanted() > 0;
    let mut counts = [0; 2];
    job.new.scan(
        Hashing::ValuesOnly,
        |changed: &mut [(u64, Vec<RecordBatch>); 2], Hashed { first, batch, hashes }, _| {
            // A repeatable source may cut a split into other batches when it reads fewer columns.
            let from = entries.partition_point(|block| block.first <= first).saturating_sub(1);
            let (mut rows, mut done) = ([Vec::new(), Vec::new()], 0);
            for block in entries[from..].iter().take_while(|block| block.first.split == first.split)
            {
                let Some(skip) = (first.row + done as u32).checked_sub(block.first.row) else {
                    break;
                };
                for fate in block.fates_against(skip as usize, &hashes.fingerprints[done..]) {
                    match fate {
                        Fate::Unchanged => {}
                        Fate::Unmatched => rows[0].push(done as u32),
                        Fate::Updated => rows[1].push(done as u32),
                    }
                    done += 1;
                }
            }
            if done != batch.num_rows() {
                return Err(job.new.changed());
            }
            for ((count, batches), rows) in changed.iter_mut().zip(rows) {
                *count += rows.len() as u64;
                batches.extend(job.new.pick(batch, if wants_rows { &rows } else { &[] })?);
            }
            Ok(())
        },
        |[(inserts, inserted), (updates, updated)]| {
            counts = [counts[0] + inserts, counts[1] + updates];
            output.write(ChangeKind::Inserts, inserted)?;
            output.write(ChangeKind::Updates, updated).map(ControlFlow::Continue)
        },
    )?;
    match job.new.rows() == entries.iter().map(|block| block.len() as u64).sum::<u64>() {
        true => Ok(counts.into()),
        false => Err(job.new.changed()),
    }
}
