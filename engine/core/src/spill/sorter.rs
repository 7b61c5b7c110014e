//! Sorts rows by an id, in bounded memory: sorted runs are put aside in pieces, and merged on the
//! way out.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{RecordBatch, UInt64Array};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;

use super::Spool;
use crate::{Error, Options, Result, RowId};

/// A merge holds one piece of every run.
const PIECES_PER_RUN: usize = 256;

pub(crate) struct Sorter {
    /// The rows' columns, and then the id.
    schema: SchemaRef,
    open: Vec<RecordBatch>,
    open_bytes: usize,
    run_bytes: usize,
    spool: Spool,
    runs: Vec<Run>,
}

struct Run {
    /// What is left of the piece in hand.
    rows: RecordBatch,
    later_pieces: Range<u32>,
}

impl Sorter {
    pub fn new(rows: &Schema, options: &Options) -> Self {
        let id = Arc::new(Field::new("", DataType::UInt64, false));
        let schema =
            Arc::new(Schema::new(rows.fields().iter().cloned().chain([id]).collect::<Vec<_>>()));
        Sorter {
            spool: Spool::new((0..schema.fields().len()).collect(), 0, options),
            schema,
            open: Vec::new(),
            open_bytes: 0,
            run_bytes: options.memory.buffer().min(options.tuning.spill_after),
            runs: Vec::new(),
        }
    }

    /// Call it only before the first [`Sorter::take_through`].
    pub fn push(&mut self, ids: impl Iterator<Item = u64>, rows: &RecordBatch) -> Result<()> {
        let columns = rows
            .columns()
            .iter()
            .cloned()
            .chain([Arc::new(UInt64Array::from_iter_values(ids)) as _]);
        let rows =
            RecordBatch::try_new(self.schema.clone(), columns.collect()).map_err(unsortable)?;
        self.open_bytes += rows.get_array_memory_size();
        self.open.push(rows);
        if self.open_bytes < self.run_bytes {
            return Ok(());
        }
        let (run, first) =
            (self.close_run()?, self.runs.last().map_or(0, |run| run.later_pieces.end));
        let (step, mut piece) = (run.num_rows().div_ceil(PIECES_PER_RUN), first);
        for start in (0..run.num_rows()).step_by(step) {
            self.spool.keep(
                RowId { split: piece, row: 0 },
                &run.slice(start, step.min(run.num_rows() - start)),
            )?;
            piece += 1;
        }
        self.runs.push(Run {
            rows: RecordBatch::new_empty(self.schema.clone()),
            later_pieces: first..piece,
        });
        Ok(())
    }

    /// Removes the rows with ids up to `last`, and returns them in order.
    pub fn take_through(&mut self, last: u64) -> Result<RecordBatch> {
        if !self.open.is_empty() {
            let rows = self.close_run()?;
            self.runs.push(Run { rows, later_pieces: 0..0 });
        }
        let columns: Vec<usize> = (0..self.schema.fields().len()).collect();
        let mut taken = vec![RecordBatch::new_empty(self.schema.clone())];
        for Run { rows, later_pieces } in &mut self.runs {
            loop {
                let due = ids(rows).partition_point(|&id| id <= last);
                taken.extend((due > 0).then(|| rows.slice(0, due)));
                *rows = rows.slice(due, rows.num_rows() - due);
                let Some(split) = (rows.num_rows() == 0).then(|| later_pieces.next()).flatten()
                else {
                    break;
                };
                *rows = self.spool.batch_with(RowId { split, row: 0 }, &columns)?.1;
            }
        }
        sorted(&taken)?.project(&columns[..columns.len() - 1]).map_err(unsortable)
    }

    fn close_run(&mut self) -> Result<RecordBatch> {
        self.open_bytes = 0;
        sorted(&std::mem::take(&mut self.open))
    }
}

fn ids(rows: &RecordBatch) -> &[u64] {
    rows.column(rows.num_columns() - 1).as_primitive::<UInt64Type>().values()
}

fn sorted(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let numbered = batches.iter().enumerate();
    let mut order: Vec<_> = numbered
        .flat_map(|(batch, rows)| {
            ids(rows).iter().enumerate().map(move |(row, id)| (*id, (batch, row)))
        })
        .collect();
    order.sort_by_key(|(id, _)| *id);
    let places: Vec<_> = order.into_iter().map(|(_, place)| place).collect();
    interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &places).map_err(unsortable)
}

fn unsortable(cause: ArrowError) -> Error {
    Error::Internal(format!("the changed rows can't be put in order ({cause})"))
}
