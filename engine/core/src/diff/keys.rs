//! Checks that a key is unique, names its duplicates, and suggests one where none is given.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use super::{Job, quoted, value_text};
use crate::cell::Cell;
use crate::fingerprint::{Hashes, Hashing, Key};
use crate::join::{Block, Index, Repeat};
use crate::table::Table;
use crate::{Duplicate, Error, Result, RowId, Stage};

/// How many duplicate keys, or candidates for a key, a message lists.
pub(super) const EXAMPLES: usize = 5;

/// The entries of a whole table.
pub(super) fn blocks(table: &Table<'_>, hashing: Hashing) -> Result<Vec<Block>> {
    let mut all = Vec::new();
    table.scan(
        hashing,
        |blocks: &mut Vec<Block>, rows, _| {
            blocks.push(Block::new(rows.first, &rows.hashes.keys, &rows.hashes.fingerprints));
            Ok(())
        },
        |blocks| {
            all.extend(blocks);
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(all)
}

/// The rows of one split whose keys are not in the join's table, and so may repeat unseen.
#[derive(Default)]
pub(super) struct Unmatched {
    keys: Vec<Key>,
    pub rows: Vec<u32>,
}

impl Unmatched {
    pub fn add(&mut self, first: RowId, rows: &[u32], hashes: &Hashes) {
        self.keys.extend(rows.iter().map(|&row| hashes.keys[row as usize]));
        self.rows.extend(rows.iter().map(|row| first.row + row));
    }
}

/// Counts the unmatched rows of every split, unless they repeat or `repeats` has others that do.
pub(super) fn count_unique(
    job: &Job<'_>,
    table: &Table<'_>,
    splits: Vec<Unmatched>,
    mut repeats: Vec<Repeat>,
) -> Result<u64> {
    job.progress.enter(Stage::Join);
    let block = |(split, Unmatched { keys, rows })| {
        (Block::new(RowId { split, row: 0 }, &keys, &vec![0; keys.len()]), rows)
    };
    let (blocks, rows): (Vec<Block>, Vec<Vec<u32>>) = (0..).zip(splits).map(block).unzip();
    if let Err(among_these) = Index::build(&blocks, job.options.tuning.index_hash_mask) {
        let in_table = |id: RowId| RowId { row: rows[id.split as usize][id.row as usize], ..id };
        repeats.extend(among_these.into_iter().map(|repeat| repeat.map(in_table)));
    }
    match repeats.is_empty() {
        true => Ok(rows.iter().map(|rows| rows.len() as u64).sum()),
        false => Err(duplicates(job, table, repeats)),
    }
}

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
                            format!(
                                "{}={}",
                                field.name(),
                                quoted(value_text(column, row).as_deref())
                            )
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
