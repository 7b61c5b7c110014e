//! Helps a person find a key: names the duplicates of a bad one, and suggests a missing one.

use std::collections::{BTreeSet, HashSet};

use super::{Job, abridged, value_text};
use crate::cell::Cell;
use crate::join::Repeat;
use crate::table::Table;
use crate::{Duplicate, Error, Result, RowId};

/// How many duplicate keys, or candidates for a key, a message lists.
pub(super) const EXAMPLES: usize = 5;

pub(super) fn duplicates(job: &Job<'_>, table: &Table<'_>, mut repeats: Vec<Repeat>) -> Error {
    repeats.iter_mut().for_each(|repeat| repeat.sort_unstable());
    repeats.sort_unstable();
    repeats.dedup_by_key(|[first, _]| *first);
    repeats.truncate(EXAMPLES);
    match key_texts(job, table, repeats.iter().map(|[first, _]| *first).collect()) {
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

fn key_texts(job: &Job<'_>, table: &Table<'_>, rows: BTreeSet<RowId>) -> Result<Vec<String>> {
    let mut columns = job.plan.key_positions(table.side);
    columns.sort_unstable();
    let mut texts = Vec::new();
    table.fetch(
        &columns,
        &table.by_split(rows),
        |_, batches, _| Ok(batches),
        |batches| {
            for batch in batches {
                texts.extend((0..batch.num_rows()).map(|row| {
                    let parts = batch.schema_ref().fields().iter().zip(batch.columns()).map(
                        |(field, column)| {
                            let value = value_text(column, row)
                                .map_or("NULL".into(), |text| format!("{:?}", abridged(text)));
                            format!("{}={value}", field.name())
                        },
                    );
                    parts.collect::<Vec<_>>().join(", ")
                }));
            }
            Ok(())
        },
    )?;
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
