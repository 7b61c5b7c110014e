//! The diff with a key when no old versions are wanted and NEW's key is cheap to read alone.
//!
//! NEW's keys are read first. OLD is streamed past them, which yields the deletes and leaves each
//! surviving row's fingerprint. NEW is then read in order beside those. So the other columns are
//! decoded once on each side, and OLD is never read again.

use std::ops::ControlFlow;

use super::output::Picked;
use super::{Findings, Job, keys};
use crate::fingerprint::{Hashing, RowHasher};
use crate::join::{Block, Fate, Index, Partitions};
use crate::table::Hashed;
use crate::{ChangeKind, Counts, Result, Stage};

pub(super) fn run(job: &Job<'_>, output: &mut Findings<'_>) -> Result<Counts> {
    let mut entries = Vec::new();
    let block = |rows: Hashed<'_>, _: &mut RowHasher<'_>| {
        Ok((Block::new(rows.first, &rows.hashes.keys, &rows.hashes.fingerprints), 0))
    };
    job.new.scan(Hashing::KeysOnly, block, |block| {
        entries.push(block);
        Ok(ControlFlow::Continue(()))
    })?;
    let deletes = stream_old(job, &entries, output)?;
    let [inserts, updates] = stream_new(job, &entries, output)?;
    if job.old.rows() - deletes != job.new.rows() - inserts {
        // More rows of OLD found a key than keys were found, so OLD repeats one.
        drop(entries);
        return keys::require_all_unique(job, &job.old).and(Err(job.old.changed()));
    }
    Ok(Counts { inserts, updates, deletes, unchanged: job.new.rows() - inserts - updates })
}

fn stream_old(job: &Job<'_>, new: &[Block], output: &mut Findings<'_>) -> Result<u64> {
    job.progress.enter(Stage::Join);
    let index = Index::build(new, job.options.tuning.index_hash_mask)
        .map_err(|repeats| keys::duplicates(&job.new, repeats))?;
    let spare = job.join_memory.saturating_sub(new.iter().map(Block::indexed_bytes).sum());
    let (wants_rows, deleted) =
        (output.wants(ChangeKind::Deletes), Partitions::new(spare / 2, job.options));
    let probe = |rows: Hashed<'_>, _: &mut RowHasher<'_>| {
        let (mut missing, mut picked) = (Vec::new(), Picked::default());
        index.look_up(&rows.hashes.keys, |row, entry| match entry {
            Some((_, entry)) => entry.deposit(rows.hashes.fingerprints[row]),
            None => missing.push(row as u32),
        });
        deleted.add(rows.entries(missing.iter().copied()))?;
        picked.add(
            ChangeKind::Deletes,
            job.old.pick(rows.batch, if wants_rows { &missing } else { &[] })?,
        );
        let (picked, bytes) = picked.sized();
        Ok(((picked, missing.len()), bytes))
    };
    let mut deletes = 0;
    job.old.scan(Hashing::Whole, probe, |(picked, deleted)| {
        deletes += deleted as u64;
        output.write(picked).map(ControlFlow::Continue)
    })?;
    drop(index);
    keys::require_unique(job, &job.old, &deleted, Vec::new(), spare / 2).map(|()| deletes)
}

/// Returns the numbers of inserts and updates.
fn stream_new(job: &Job<'_>, entries: &[Block], output: &mut Findings<'_>) -> Result<[u64; 2]> {
    let wants_rows = output.wants(ChangeKind::Inserts);
    let compare = |Hashed { first, batch, hashes }: Hashed<'_>, _: &mut RowHasher<'_>| {
        // A split may be cut into other batches when it has more columns.
        let from = entries.partition_point(|block| block.first <= first).saturating_sub(1);
        let (mut rows, mut done, mut picked) = ([Vec::new(), Vec::new()], 0, Picked::default());
        for block in entries[from..].iter().take_while(|block| block.first.split == first.split) {
            let Some(skip) = (first.row + done as u32).checked_sub(block.first.row) else { break };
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
        for (kind, rows) in
            [ChangeKind::Inserts, ChangeKind::Updates].into_iter().zip(&rows).filter(|_| wants_rows)
        {
            picked.add(kind, job.new.pick(batch, rows)?);
        }
        let (picked, bytes) = picked.sized();
        Ok(((picked, rows.map(|rows| rows.len() as u64)), bytes))
    };
    let mut counts = [0; 2];
    job.new.scan(Hashing::ValuesOnly, compare, |(picked, [inserts, updates])| {
        counts = [counts[0] + inserts, counts[1] + updates];
        output.write(picked).map(ControlFlow::Continue)
    })?;
    match job.new.rows() == entries.iter().map(|block| block.len() as u64).sum::<u64>() {
        true => Ok(counts),
        false => Err(job.new.changed()),
    }
}
