//! The diff without a key: hash both sides whole, match equal rows, then fetch the rest.

use std::ops::ControlFlow;

use super::{Job, Output};
use crate::fingerprint::{Hashing, Key};
use crate::join::Partitions;
use crate::table::Table;
use crate::{ChangeKind, Counts, Result, Stage};

pub(super) fn run(job: &Job<'_>, output: &mut Output<'_>) -> Result<Counts> {
    let (old, new) = (partition(&job.old)?, partition(&job.new)?);
    job.progress.enter(Stage::Join);
    let [deleted, inserted] = Partitions::unmatched(old, new);
    let (inserts, deletes) = (inserted.len() as u64, deleted.len() as u64);
    for (table, kind, rows) in
        [(&job.new, ChangeKind::Inserts, inserted), (&job.old, ChangeKind::Deletes, deleted)]
    {
        let wanted = table.by_split(rows.into_iter().take(output.rows_wanted()));
        table.fetch(
            &table.all_columns(),
            &wanted,
            |_, batches, _| Ok(batches),
            |batches| output.write(kind, batches),
        )?;
    }
    Ok(Counts { inserts, updates: 0, deletes, unchanged: job.old.rows() - deletes })
}

fn partition(table: &Table<'_>) -> Result<Partitions> {
    let (mut partitions, mut split) = (Partitions::new(), 0);
    table.scan(
        Hashing::Whole,
        |keys: &mut Vec<Key>, rows, _| {
            keys.extend(&rows.hashes.keys);
            Ok(())
        },
        |keys| {
            partitions.add_split(split, &keys);
            split += 1;
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(partitions)
}
