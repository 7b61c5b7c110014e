//! Passes changed rows to the sink, and keeps the first of them for the sample.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;

use crate::{ChangeKind, Result, RowId, Sink};

pub(super) struct Output<'a> {
    sink: Option<&'a dyn Sink>,
    pub sample_rows: usize,
    /// The first rows of each kind, one to a batch.
    pub first: [Vec<RecordBatch>; 4],
    /// Where OLD has each of the first updates.
    pub first_updated_from: Vec<RowId>,
    /// The rows at those places.
    pub old_versions: BTreeMap<RowId, RecordBatch>,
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

    pub fn write(&mut self, kind: ChangeKind, batches: Vec<RecordBatch>) -> Result<()> {
        for batch in batches {
            let first = &mut self.first[kind as usize];
            let missing = self.sample_rows - first.len();
            first.extend((0..batch.num_rows().min(missing)).map(|row| batch.slice(row, 1)));
            if let Some(sink) = self.sink {
                sink.write(kind, batch)?;
            }
        }
        Ok(())
    }

    pub fn note_updated_from(&mut self, old_rows: &[RowId]) {
        let missing = self.sample_rows - self.first_updated_from.len();
        self.first_updated_from.extend(old_rows.iter().take(missing));
    }
}
