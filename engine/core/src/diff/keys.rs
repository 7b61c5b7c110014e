//! Checks that a key is unique, names its duplicates, and suggests one where none is given.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::{Job, quoted, value_text};
use crate::cell::Cell;
use crate::fingerprint::Hashing;
use crate::join::{Partitions, Repeat};
use crate::table::{Fetched, Operand};
use crate::{Duplicate, Error, Result, RowId, Stage};

/// How many duplicate keys, or candidates for a key, a message lists.
pub(super) const EXAMPLES: usize = 5;

/// Fails if there are `repeats`, or if `unmatched` has some: its keys were in no table.
pub(super) fn require_unique(
    job: &Job<'_>,
    table: &Operand<'_>,
    unmatched: &Partitions,
    mut repeats: Vec<Repeat>,
    memory: usize,
) -> Result<()> {
    job.progress.enter(Stage::Join);
    if repeats.is_empty() {
        repeats = job.part_join(memory.max(job.join_memory / 8)).repeats(unmatched)?;
    }
    if repeats.is_empty() { Ok(()) } else { Err(duplicates(table, repeats)) }
}

/// Reads a table's keys again, and fails if it repeats one.
pub(super) fn require_all_unique(job: &Job<'_>, table: &Operand<'_>) -> Result<()> {
    let all = Partitions::new(0, job.options);
    table.scan(
        Hashing::KeysOnly,
        |rows, _| all.add(rows.all_entries()).map(|()| ((), 0)),
        |()| Ok(ControlFlow::Continue(())),
    )?;
    require_unique(job, table, &all, Vec::new(), job.join_memory)
}

pub(super) fn duplicates(table: &Operand<'_>, mut repeats: Vec<Repeat>) -> Error {
    repeats.iter_mut().for_each(|repeat| repeat.sort_unstable());
    repeats.sort_unstable();
    repeats.dedup_by_key(|[first, _]| *first);
    repeats.truncate(EXAMPLES);
    match key_texts(table, repeats.iter().map(|[first, _]| *first).collect()) {
        Ok(keys) => {
            let mut seen = HashSet::new();
            let distinct =
                keys.into_iter().zip(repeats).filter(|(key, _)| seen.insert(key.clone()));
            let examples = distinct
                .map(|(key, rows)| Duplicate { key, places: rows.map(|row| table.locate(row)) });
            Error::DuplicateKeys { table: table.name(), examples: examples.collect() }
        }
        Err(error) => error,
    }
}

fn key_texts(table: &Operand<'_>, rows: Vec<RowId>) -> Result<Vec<String>> {
    let (columns, wanted, mut texts) = (table.key_columns(), table.notes(1), Vec::new());
    wanted.add(rows.iter().copied(), &vec![0; rows.len()])?;
    let declared = |fetched: Fetched<'_>, _: &mut _| {
        table.declared(&fetched.batch, &columns).map(|batch| (batch, 0))
    };
    table.fetch(&columns, &wanted, declared, |batch| {
        let cell = |at: usize, row| {
            format!(
                "{}={}",
                batch.schema_ref().field(at).name(),
                quoted(value_text(&batch, at, row).as_deref())
            )
        };
        texts.extend(
            (0..batch.num_rows()).map(|row| {
                (0..columns.len()).map(|at| cell(at, row)).collect::<Vec<_>>().join(", ")
            }),
        );
        Ok(if texts.len() < rows.len() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(texts)
}

/// Shared columns, or else pairs of them, that are unique in NEW's first batch.
pub(super) fn candidates(job: &Job<'_>) -> Result<Vec<String>> {
    /// Keys stand near the front, and the number of pairs grows with the square.
    const PAIRED_COLUMNS: usize = 12;
    let Some(batch) = job.new.first_batch()? else { return Ok(Vec::new()) };
    let mut hasher = job.new.hasher();
    let name = |at: usize| job.plan.values[at].name.as_str();
    let cells: Vec<Vec<Cell>> =
        (0..job.plan.values.len()).map(|at| hasher.value_cells(&batch, at)).collect();
    let is_unique = |a: usize, b: usize| {
        cells[a].iter().zip(&cells[b]).collect::<HashSet<_>>().len() == batch.num_rows()
    };
    let singles: Vec<String> = (0..cells.len())
        .filter(|&at| is_unique(at, at))
        .map(|at| name(at).into())
        .take(EXAMPLES)
        .collect();
    if !singles.is_empty() {
        return Ok(singles);
    }
    let paired = cells.len().min(PAIRED_COLUMNS);
    let pairs = (0..paired).flat_map(|a| (a + 1..paired).map(move |b| (a, b)));
    Ok(pairs
        .filter(|&(a, b)| is_unique(a, b))
        .map(|(a, b)| format!("{},{}", name(a), name(b)))
        .take(EXAMPLES)
        .collect())
}
