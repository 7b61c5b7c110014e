//! Sorts rows by an id, in bounded memory: sorted runs are put aside in pieces, and merged on the
//! way out.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;

use super::Spool;
use crate::{Error, Options, Result, RowId};

/// A merge may hold one piece of every run.
const PIECES_PER_RUN: usize = 256;

/// Each column of a piece has a fixed cost. From this many on, rows are sorted as one column of bytes.
const PACKED_COLUMNS: usize = 128;

pub(crate) struct Sorter {
    own_schema: SchemaRef,
    packer: Option<RowConverter>,
    /// The rows' columns or their bytes, and then the id.
    schema: SchemaRef,
    open: Vec<RecordBatch>,
    open_bytes: usize,
    run_bytes: usize,
    spool: Spool,
    pieces: u32,
    runs: Vec<Run>,
}

#[derive(Default)]
struct Run {
    /// What is left of a piece that has been begun.
    in_hand: Option<RecordBatch>,
    /// The number and the first id of each of the others.
    later: VecDeque<(u32, u64)>,
}

impl Sorter {
    pub fn new(rows: &SchemaRef, options: &Options) -> Self {
        let types = || rows.fields().iter().map(|field| field.data_type());
        let is_packed = rows.fields().len() >= PACKED_COLUMNS
            && types().all(|own| {
                own.is_primitive()
                    || own.is_string()
                    || matches!(own, DataType::Boolean | DataType::Null | DataType::Binary)
            });
        let packer = is_packed
            .then(|| RowConverter::new(types().cloned().map(SortField::new).collect()).ok())
            .flatten();
        let mut fields = match packer {
            Some(_) => vec![Arc::new(Field::new("", DataType::LargeBinary, false))],
            None => rows.fields().to_vec(),
        };
        fields.push(Field::new("", DataType::UInt64, false).into());
        Sorter {
            own_schema: rows.clone(),
            packer,
            spool: Spool::new((0..fields.len()).collect(), 0, options),
            schema: Arc::new(Schema::new(fields)),
            open: Vec::new(),
            open_bytes: 0,
            run_bytes: options.memory.buffer().min(options.tuning.spill_after),
            pieces: 0,
            runs: Vec::new(),
        }
    }

    /// Call it only before the first [`Sorter::take_through`].
    pub fn push(&mut self, ids: impl Iterator<Item = u64>, rows: &RecordBatch) -> Result<()> {
        let mut columns: Vec<ArrayRef> = match &self.packer {
            Some(packer) => {
                let packed = packer.convert_columns(rows.columns()).map_err(unsortable)?;
                vec![Arc::new(LargeBinaryArray::from_iter_values(&packed))]
            }
            None => rows.columns().to_vec(),
        };
        columns.push(Arc::new(UInt64Array::from_iter_values(ids)));
        let rows = RecordBatch::try_new(self.schema.clone(), columns).map_err(unsortable)?;
        self.open_bytes += rows.get_array_memory_size();
        self.open.push(rows);
        if self.open_bytes < self.run_bytes {
            return Ok(());
        }
        let (rows, mut run) = (self.close_run()?, Run::default());
        let step = rows.num_rows().div_ceil(PIECES_PER_RUN);
        for start in (0..rows.num_rows()).step_by(step) {
            let piece = rows.slice(start, step.min(rows.num_rows() - start));
            self.spool.keep(RowId { split: self.pieces, row: 0 }, &piece)?;
            run.later.push_back((self.pieces, self::ids(&piece)[0]));
            self.pieces += 1;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Removes the rows with ids up to `last`, and returns them in order.
    pub fn take_through(&mut self, last: u64) -> Result<RecordBatch> {
        if !self.open.is_empty() {
            let in_hand = Some(self.close_run()?);
            self.runs.push(Run { in_hand, ..Run::default() });
        }
        let columns: Vec<usize> = (0..self.schema.fields().len()).collect();
        let mut taken = vec![RecordBatch::new_empty(self.schema.clone())];
        for Run { in_hand, later } in &mut self.runs {
            loop {
                let rows = match in_hand.take() {
                    Some(rows) => rows,
                    None => match later.pop_front_if(|(_, first)| *first <= last) {
                        Some((split, _)) => {
                            self.spool.batch_with(RowId { split, row: 0 }, &columns)?
                        }
                        None => break,
                    },
                };
                let due = ids(&rows).partition_point(|&id| id <= last);
                taken.extend((due > 0).then(|| rows.slice(0, due)));
                if due < rows.num_rows() {
                    *in_hand = Some(rows.slice(due, rows.num_rows() - due));
                    break;
                }
            }
        }
        let rows = sorted(&taken)?;
        let own = match &self.packer {
            Some(packer) => {
                let (parser, packed) = (packer.parser(), rows.column(0).as_binary::<i64>());
                packer.convert_rows(packed.iter().flatten().map(|row| parser.parse(row)))
            }
            None => Ok(rows.columns()[..columns.len() - 1].to_vec()),
        };
        own.and_then(|own| RecordBatch::try_new(self.own_schema.clone(), own)).map_err(unsortable)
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
