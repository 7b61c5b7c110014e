//! Passes changed rows to the sink, and keeps the first of them for the sample.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;

use crate::{ChangeKind, Result, RowId, Sink};

pub(super) struct Output<'a> {
    sink: Option<&'a dyn Sink>,
    sample_rows: usize,
    /// The first rows of each kind, one to a batch.
    pub first: [Vec<RecordBatch>; 4],
    /// Where OLD has each of the first updates.
    pub first_updated_from: Vec<RowId>,
    /// The rows at those places.
    pub old_versions: BTreeMap<RowId, RecordBatch>,
}

/// The changed rows of one batch.
#[derive(Default)]
pub(super) struct Picked {
    pub rows: Vec<(ChangeKind, RecordBatch)>,
    /// For each of the updates among them, the row of OLD.
    pub updated_from: Vec<RowId>,
    /// Old versions that the sample shows.
    pub sampled: Vec<(RowId, RecordBatch)>,
}

impl Picked {
    pub fn add(&mut self, kind: ChangeKind, rows: Option<RecordBatch>) {
        self.rows.extend(rows.map(|rows| (kind, rows)));
    }

    /// With the bytes that it holds.
    pub fn sized(self) -> (Self, usize) {
        let bytes = self.rows.iter().map(|(_, rows)| rows.get_array_memory_size()).sum::<usize>()
            + size_of_val(&self.updated_from[..]);
        (self, bytes)
    }
}

impl<'a> Output<'a> {
    pub fn new(sink: Option<&'a dyn Sink>, sample_rows: usize) -> Self {
        Output {
            sink,
            sample_rows,
            first: Default::default(),
            first_updated_from: Vec::new(),
            old_versions: BTreeMap::new(),
        }
    }

    /// How many rows of a kind anyone will look at.
    pub fn rows_wanted(&self) -> usize {
        if self.sink.is_some() { usize::MAX } else { self.sample_rows }
    }

    /// Whether rows of this kind are still of any use.
    pub fn wants(&self, kind: ChangeKind) -> bool {
        self.first[kind as usize].len() < self.rows_wanted()
    }

    pub fn write(&mut self, picked: Picked) -> Result<()> {
        let missing = self.sample_rows - self.first_updated_from.len();
        self.first_updated_from.extend(picked.updated_from.iter().take(missing));
        self.old_versions.extend(picked.sampled);
        for (kind, batch) in picked.rows {
            let first = &mut self.first[kind as usize];
            let missing = self.sample_rows - first.len();
            first.extend((0..batch.num_rows().min(missing)).map(|row| batch.slice(row, 1)));
            if let Some(sink) = self.sink {
                sink.write(kind, batch)?;
            }
        }
        Ok(())
    }
}

/// The first `most` of some rows.
pub(super) fn at_most(rows: &[u32], most: usize) -> &[u32] {
    &rows[..rows.len().min(most)]
}
