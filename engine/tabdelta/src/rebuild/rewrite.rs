//! Writes a rebuilt table's rows, on every thread.

use std::ops::{ControlFlow, Range};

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

impl Rewrite<'_> {
    /// Writes the rows that stay, and gives the others to their removals.
    pub fn base(&self, base: &Base<'_>, removals: &[Removal]) -> Result<()> {
        let source = &*base.rows;
        let groups = match (self.writer, self.columns.unconverted(&source.schema())) {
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
        self.table(source, Side::Old, &untouched, removals)
            .map_err(|error| base.confirm_intact().err().unwrap_or(error))
    }

    pub fn changes(&self, rows: &dyn Source) -> Result<()> {
        self.table(rows, Side::New, &[], &[])
    }

    fn table(
        &self,
        source: &dyn Source,
        side: Side,
        copied: &[StoredGroup],
        removals: &[Removal],
    ) -> Result<()> {
        let (schema, failed) = (source.schema(), |error| unreadable(error, side, source));
        let work = |_: &mut (), number: u32, split: Split<'_>, emit: Emit<'_, Output>| {
            let group = copied.get(copied.partition_point(|group| group.splits.end <= number));
            match group.filter(|group| group.splits.contains(&number)) {
                Some(group) if group.splits.start == number => {
                    return emit(Output::Written(Piece::Copy(group.clone())), 0);
                }
                Some(_) => return Ok(()),
                None => {}
            }
            let places = removals.iter().map(|removal| removal.places.in_split(number));
            let (places, mut first) = (places.collect::<Result<Vec<_>>>()?, 0);
            for batch in split.read(None).map_err(failed)? {
                let batch = batch.map_err(failed)?;
                let rows = first..first + batch.num_rows() as u32;
                first = rows.end;
                let parts =
                    sort_out(&batch, rows, &places).map_err(|cause| failed(cause.into()))?;
                for (at, part) in parts.into_iter().enumerate() {
                    for rows in
                        declared_batches(Box::new(std::iter::once(Ok(part))), schema.clone())
                    {
                        let rows = rows.map_err(failed)?;
                        if at < removals.len() {
                            let bytes = rows.get_array_memory_size();
                            emit(Output::Removed(at, rows), bytes)?;
                            continue;
                        }
                        let converted = self
                            .columns
                            .convert(&rows, side)
                            .map_err(|cause| self.file.failed(cause))?;
                        let piece = self.writer.prepare(converted)?;
                        let bytes = piece.bytes();
                        emit(Output::Written(piece), bytes)?;
                    }
                }
            }
            Ok(())
        };
        let commit = |output| {
            match output {
                Output::Written(piece) => self.writer.append(piece),
                Output::Removed(at, rows) => removals[at].rows.push(rows),
            }
            .map(ControlFlow::Continue)
        };
        let splits =
            source.splits(&(0..schema.fields().len()).collect::<Vec<_>>()).map_err(failed)?;
        Pipeline::within(self.columns.options.memory, source.reader_bytes()).run(
            splits.map(|split| split.map_err(failed)),
            || (),
            work,
            commit,
            || self.progress.check().and_then(|()| self.writer.work()),
        )?;
        source.confirm_intact().map_err(failed)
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
