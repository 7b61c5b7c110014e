//! A later pass, over some rows of a table.

use std::ops::ControlFlow;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::{Guarded, Operand};
use crate::compact::conform;
use crate::fingerprint::RowHasher;
use crate::pipeline::{Emit, lock};
use crate::spill::ByRow;
use crate::{Result, Split, Stage};

/// One batch of a fetch.
pub(crate) struct Fetched<'a> {
    pub split: u32,
    /// Each row's place in the split, and its note.
    pub rows: &'a [u32],
    pub notes: &'a [u64],
    /// It may still be in the layout that it was decoded in.
    pub batch: RecordBatch,
}

impl<'a> Operand<'a> {
    /// Reads the given carried columns of the rows that have a one-word note in `wanted`.
    /// `visit` turns each batch into an output and its size, and `commit` takes those in order.
    pub fn fetch<Output: Send>(
        &self,
        columns: &[usize],
        wanted: &ByRow,
        visit: impl Fn(Fetched<'_>, &mut RowHasher<'a>) -> Result<(Output, usize)> + Sync,
        mut commit: impl FnMut(Output) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let (progress, split_rows) = (self.context.progress, lock(&self.split_rows).clone());
        progress.enter(Stage::Fetch(self.side));
        let splits: Guarded<'_, Option<Split<'_>>> = match self.spool.get() {
            Some(_) => Box::new(std::iter::repeat_with(|| Ok(None))),
            None => Box::new(
                self.splits(columns)?
                    .map(|split| split.map(Some))
                    .chain(std::iter::once_with(|| Err(self.changed()))),
            ),
        };
        progress.expect_splits(split_rows.len());
        let work = |hasher: &mut RowHasher<'a>,
                    split: u32,
                    reader: Option<Split<'a>>,
                    emit: Emit<'_, Output>| {
            progress.check()?;
            let (mut rows, mut notes, mut done) = (Vec::new(), Vec::new(), 0);
            wanted.read(split, 0..=u32::MAX, |row, note| {
                rows.push(row);
                notes.push(note[0]);
            })?;
            let batches = match (reader, self.spool.get()) {
                _ if columns.len() == self.schema().fields().len()
                    && let Some(kept) = self.kept.take(split, &rows) =>
                {
                    self.bounded(kept.into_iter().map(Ok))
                }
                (Some(reader), _) => self.read(reader, Some(&rows))?,
                (None, spool) => self.bounded(
                    spool.into_iter().flat_map(|spool| spool.fetch(split, &rows, columns)),
                ),
            };
            for batch in batches {
                let batch = batch?;
                let span = done..done + batch.num_rows();
                let (rows, notes) = rows
                    .get(span.clone())
                    .zip(notes.get(span.clone()))
                    .ok_or_else(|| self.changed())?;
                let (output, bytes) = visit(Fetched { split, rows, notes, batch }, hasher)?;
                emit(output, bytes)?;
                done = span.end;
            }
            progress.finish_split(split_rows[split as usize]);
            if done == rows.len() { Ok(()) } else { Err(self.changed()) }
        };
        let splits = splits.take(split_rows.len());
        let pass =
            self.pipeline().run(splits, || self.hasher(), work, &mut commit, || self.help_sinks());
        // The table is confirmed once more when the diff ends.
        pass.or_else(|error| self.conclude(Err(error)))
    }

    /// A fetched batch of the given columns, with their declared types.
    pub fn declared(&self, batch: &RecordBatch, columns: &[usize]) -> Result<RecordBatch> {
        let schema = self.schema().project(columns).map(SchemaRef::new);
        schema.and_then(|schema| conform(batch, &schema)).map_err(|cause| self.failed(cause))
    }
}
