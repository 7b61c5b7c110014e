//! Writes a rebuilt table's rows, on every thread.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::ArrowError;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use tabdelta_core::{Emit, Pipeline, declared_batches};
use tabdelta_files::StoredGroup;

use super::base::{Base, Removal};
use super::columns::Columns;
use crate::table_file::{Piece, TableFile, TableWriter};
use crate::{Error, Progress, ReadError, Result, Side, Source, Split, TableName};

pub(super) struct Rewrite<'a> {
    pub file: &'a TableFile,
    pub writer: &'a TableWriter<'a>,
    pub columns: &'a Columns<'a>,
    pub progress: &'a Progress,
}

enum Output {
    Written(Piece),
    /// With the number of their removal.
    Removed(usize, RecordBatch),
}

/// What all splits of one table share.
struct Pass<'a> {
    source: &'a dyn Source,
    side: Side,
    removals: &'a [Removal],
    /// The row groups that lose no row, in order.
    copied: &'a [StoredGroup],
}

impl Pass<'_> {
    fn failed(&self, error: impl Into<ReadError>) -> Error {
        unreadable(error.into(), self.side, self.source)
    }

    fn copy_with(&self, split: u32) -> Option<&StoredGroup> {
        let next = self.copied.get(self.copied.partition_point(|group| group.splits.end <= split));
        next.filter(|group| group.splits.contains(&split))
    }
}

impl Rewrite<'_> {
    /// Writes the rows that stay, and gives the others to their removals. Returns how many row
    /// groups it copied.
    pub fn base(&self, base: &Base<'_>, removals: &[Removal]) -> Result<usize> {
        let source = &*base.rows;
        let groups = match (self.writer, self.columns.in_base(&source.schema())) {
            (TableWriter::Parquet(writer), Some(columns)) => writer.copyable(source, &columns)?,
            _ => Vec::new(),
        };
        let mut untouched = Vec::new();
        for group in groups {
            let mut is_touched = false;
            for split in group.splits.clone() {
                for removal in removals {
                    is_touched = is_touched || !removal.places.in_split(split)?.is_empty();
                }
            }
            untouched.extend((!is_touched).then_some(group));
        }
        let written = self.table(&Pass { source, side: Side::Old, removals, copied: &untouched });
        // A file that changed under the pass is the cause of whatever else went wrong in it.
        base.confirm_intact().and(written).map(|()| untouched.len())
    }

    pub fn changes(&self, source: &dyn Source) -> Result<()> {
        let pass = Pass { source, side: Side::New, removals: &[], copied: &[] };
        self.table(&pass)?;
        source.confirm_intact().map_err(|error| pass.failed(error))
    }

    fn table(&self, pass: &Pass<'_>) -> Result<()> {
        let (source, schema) = (pass.source, pass.source.schema());
        let (recoded, read) =
            self.columns.only(pass.copied.first().map_or(&[], StoredGroup::recoded));
        let read_schema = Arc::new(schema.project(&read).map_err(|cause| pass.failed(cause))?);
        let work = |_: &mut (), number, split: Split<'_>, emit: Emit<'_, Output>| {
            let Some(group) = pass.copy_with(number) else {
                return self.split(pass, number, split, emit);
            };
            // The copied columns are decoded too, since nothing else would find damage in them.
            for batch in split.read(None).map_err(|error| pass.failed(error))? {
                let batch = batch.map_err(|error| pass.failed(error))?;
                if read.is_empty() {
                    continue;
                }
                let own = batch.project(&read).map_err(|cause| pass.failed(cause))?;
                for rows in
                    declared_batches(Box::new(std::iter::once(Ok(own))), read_schema.clone())
                {
                    let rows =
                        recoded.convert(&rows.map_err(|error| pass.failed(error))?, Side::Old);
                    Output::Written(Piece::Recoded(rows.map_err(|cause| self.file.failed(cause))?))
                        .send(emit)?;
                }
            }
            if number + 1 < group.splits.end {
                return Ok(());
            }
            Output::Written(Piece::Copy(group.clone())).send(emit)
        };
        let commit = |output| {
            match output {
                Output::Written(piece) => self.writer.append(piece),
                Output::Removed(at, rows) => pass.removals[at].rows.push(rows),
            }
            .map(ControlFlow::Continue)
        };
        let splits = source
            .splits(&Vec::from_iter(0..schema.fields().len()))
            .map_err(|error| pass.failed(error))?;
        let splits = splits.map(|split| split.map_err(|error| pass.failed(error)));
        let between = || self.progress.check().and_then(|()| self.writer.work());
        Pipeline::within(self.columns.options.memory, source.reader_bytes()).run(
            splits,
            || (),
            work,
            commit,
            between,
        )
    }

    fn split(
        &self,
        pass: &Pass<'_>,
        number: u32,
        split: Split<'_>,
        emit: Emit<'_, Output>,
    ) -> Result<()> {
        let places = pass.removals.iter().map(|removal| removal.places.in_split(number));
        let (places, mut first) = (places.collect::<Result<Vec<_>>>()?, 0);
        for batch in split.read(None).map_err(|error| pass.failed(error))? {
            let batch = batch.map_err(|error| pass.failed(error))?;
            let rows = first..first + batch.num_rows() as u32;
            first = rows.end;
            let parts = sort_out(&batch, rows, &places).map_err(|cause| pass.failed(cause))?;
            for (at, part) in parts.into_iter().enumerate() {
                for rows in
                    declared_batches(Box::new(std::iter::once(Ok(part))), pass.source.schema())
                {
                    let rows = rows.map_err(|error| pass.failed(error))?;
                    if at < places.len() {
                        Output::Removed(at, rows).send(emit)?;
                        continue;
                    }
                    let rows = self
                        .columns
                        .convert(&rows, pass.side)
                        .map_err(|cause| self.file.failed(cause))?;
                    Output::Written(self.writer.prepare(rows)?).send(emit)?;
                }
            }
        }
        Ok(())
    }
}

impl Output {
    fn send(self, emit: Emit<'_, Output>) -> Result<()> {
        let bytes = match &self {
            Output::Written(piece) => piece.bytes(),
            Output::Removed(_, rows) => rows.get_array_memory_size(),
        };
        emit(self, bytes)
    }
}

/// A batch's rows in each list of places, and last those in none. `rows` are its own places.
fn sort_out(
    batch: &RecordBatch,
    rows: Range<u32>,
    places: &[Vec<u32>],
) -> Result<Vec<RecordBatch>, ArrowError> {
    let (mut parts, mut stays) = (Vec::new(), BooleanBufferBuilder::new(rows.len()));
    stays.append_n(rows.len(), true);
    for places in places {
        let later = places[places.partition_point(|&row| row < rows.start)..].iter();
        let own: Vec<u32> =
            later.take_while(|row| rows.contains(row)).map(|row| row - rows.start).collect();
        own.iter().for_each(|&row| stays.set_bit(row as usize, false));
        parts.push(take_record_batch(batch, &UInt32Array::from(own))?);
    }
    parts.push(filter_record_batch(batch, &BooleanArray::from(stays.finish()))?);
    Ok(parts)
}

pub(super) fn unreadable(error: ReadError, side: Side, source: &dyn Source) -> Error {
    Error::Read { table: TableName { side, name: source.name().into() }, error }
}
