//! Keeps the batches of a source that can be read only once, for the second pass.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, UInt32Array};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use arrow_select::take::take_record_batch;

use super::{Spill, Stored};
use crate::compact::{compact_batch, variable_bytes};
use crate::pipeline::lock;
use crate::{Options, Result, RowId};

pub(crate) struct Spool {
    /// The carried columns that the second pass can ask for.
    columns: Vec<usize>,
    spill: Spill,
    /// By the first row of the batch that each came from.
    pieces: Mutex<BTreeMap<RowId, Arc<Piece>>>,
}

struct Piece {
    /// An Arrow IPC stream of one batch.
    batch: Stored,
    /// If that has only some of the rows, the place of each among all.
    places: Option<Stored>,
}

impl Spool {
    pub fn new(columns: Vec<usize>, memory: usize, options: &Options) -> Self {
        Spool { columns, spill: Spill::new(memory, options), pieces: Mutex::default() }
    }

    pub fn keep(&self, first: RowId, batch: &RecordBatch) -> Result<()> {
        self.put(first, batch, None)
    }

    /// Keeps only some rows of a batch. They count from `first`, and rise.
    pub fn keep_some(&self, first: RowId, rows: &[u32], picked: &RecordBatch) -> Result<()> {
        self.put(first, picked, Some(self.spill.put(bytemuck::cast_slice(rows))?))
    }

    fn put(&self, first: RowId, batch: &RecordBatch, places: Option<Stored>) -> Result<()> {
        let encode = || -> Result<Vec<u8>, ArrowError> {
            let batch = compact_batch(&batch.project(&self.columns)?)?;
            let room =
                variable_bytes(&batch) + (1024 + 16 * batch.num_rows()) * batch.num_columns();
            let mut writer = StreamWriter::try_new(Vec::with_capacity(room), batch.schema_ref())?;
            writer.write(&batch)?;
            writer.into_inner()
        };
        let batch = self.spill.put(&encode().map_err(|cause| self.spill.failed(cause))?)?;
        lock(&self.pieces).insert(first, Arc::new(Piece { batch, places }));
        Ok(())
    }

    /// The piece that holds a row, and the first row of the batch that it came from.
    fn piece_with(&self, row: RowId) -> Result<(u32, Arc<Piece>)> {
        let pieces = lock(&self.pieces);
        let holder = pieces.range(..=row).next_back();
        let (first, piece) = holder.ok_or_else(|| self.spill.failed("it lacks a batch"))?;
        Ok((first.row, piece.clone()))
    }

    fn load(&self, stored: &Stored) -> Result<Buffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(stored.len());
        self.spill.get_into(stored, &mut bytes).map(|()| bytes.into())
    }

    /// The given carried columns of a piece.
    fn decode(&self, piece: &Piece, columns: &[usize]) -> Result<RecordBatch> {
        let place = |column: &usize| self.columns.partition_point(|kept| kept < column);
        let places: Vec<usize> = columns.iter().map(place).collect();
        let decoded = StreamDecoder::new().decode(&mut self.load(&piece.batch)?);
        let batch = decoded.and_then(|batch| batch.map(|batch| batch.project(&places)).transpose());
        batch
            .map_err(|cause| self.spill.failed(cause))?
            .ok_or_else(|| self.spill.failed("it lacks a batch"))
    }

    /// The given carried columns of the whole batch that holds a row.
    pub fn batch_with(&self, row: RowId, columns: &[usize]) -> Result<RecordBatch> {
        self.decode(&self.piece_with(row)?.1, columns)
    }

    /// The given rows and carried columns of a split.
    pub fn fetch(
        &self,
        split: u32,
        mut rows: &[u32],
        columns: &[usize],
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        std::iter::from_fn(move || {
            let wanted = std::mem::take(&mut rows);
            let taken = (!wanted.is_empty()).then(|| self.take_first(split, wanted, columns))?;
            Some(taken.inspect(|batch| rows = &wanted[batch.num_rows()..]))
        })
    }

    /// As many of some rows as one piece has.
    fn take_first(&self, split: u32, rows: &[u32], columns: &[usize]) -> Result<RecordBatch> {
        let (first, piece) = self.piece_with(RowId { split, row: rows[0] })?;
        let batch = self.decode(&piece, columns)?;
        let places = piece.places.as_ref().map(|places| self.load(places)).transpose()?;
        let (mut next, places) = (0, places.as_ref().map(Buffer::typed_data::<u32>));
        let find = |row: &u32| match places {
            Some(places) => {
                next += places[next..].iter().position(|&place| place == row - first)?;
                Some(next as u32)
            }
            None => Some(row - first).filter(|&at| (at as usize) < batch.num_rows()),
        };
        match rows.iter().map_while(find).collect::<Vec<u32>>() {
            found if found.is_empty() => Err(self.spill.failed("it lacks a row")),
            found => take_record_batch(&batch, &UInt32Array::from(found))
                .map_err(|cause| self.spill.failed(cause)),
        }
    }
}
