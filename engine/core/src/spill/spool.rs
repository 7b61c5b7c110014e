//! Keeps the batches of a source that can be read only once, for the second pass.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use arrow_select::take::take_record_batch;

use super::{Spill, Stored};
use crate::compact::compact_batch;
use crate::pipeline::lock;
use crate::{Options, Result, RowId};

pub(crate) struct Spool {
    /// The carried columns that the second pass can ask for.
    columns: Vec<usize>,
    spill: Spill,
    /// Each batch as an Arrow IPC stream, by its first row.
    batches: Mutex<BTreeMap<RowId, Arc<Stored>>>,
}

impl Spool {
    pub fn new(columns: Vec<usize>, memory: usize, options: &Options) -> Self {
        Spool { columns, spill: Spill::new(memory, options), batches: Mutex::default() }
    }

    pub fn keep(&self, first: RowId, batch: &RecordBatch) -> Result<()> {
        let encode = || -> Result<Vec<u8>, ArrowError> {
            let batch = compact_batch(&batch.project(&self.columns)?)?;
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            writer.write(&batch)?;
            writer.into_inner()
        };
        let stored = self.spill.put(&encode().map_err(|cause| self.spill.failed(cause))?)?;
        lock(&self.batches).insert(first, Arc::new(stored));
        Ok(())
    }

    /// The given carried columns of the batch that holds a row, and the batch's first row.
    pub fn batch_with(&self, row: RowId, columns: &[usize]) -> Result<(u32, RecordBatch)> {
        let columns =
            columns.iter().map(|column| self.columns.partition_point(|kept| kept < column));
        let holder = lock(&self.batches)
            .range(..=row)
            .next_back()
            .map(|(first, stored)| (first.row, stored.clone()));
        let (first, stored) = holder.ok_or_else(|| self.spill.failed("it lacks a batch"))?;
        let mut bytes = vec![0; stored.len()];
        self.spill.get_into(&stored, &mut bytes)?;
        let batch = StreamReader::try_new(Cursor::new(bytes), Some(columns.collect()))
            .and_then(|mut reader| reader.next().transpose());
        Ok((
            first,
            batch
                .map_err(|cause| self.spill.failed(cause))?
                .ok_or_else(|| self.spill.failed("it lacks a batch"))?,
        ))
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
            Some(self.batch_with(RowId { split, row: *wanted.first()? }, columns).and_then(
                |(first, batch)| {
                    let held = wanted
                        .partition_point(|&row| ((row - first) as usize) < batch.num_rows())
                        .max(1);
                    rows = &wanted[held..];
                    let within: UInt32Array =
                        wanted[..held].iter().map(|row| row - first).collect();
                    take_record_batch(&batch, &within).map_err(|cause| self.spill.failed(cause))
                },
            ))
        })
    }
}
