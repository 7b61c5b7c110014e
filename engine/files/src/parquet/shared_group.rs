//! Shares one large row group among threads.
//!
//! Pages can only be decoded in order, but columns are independent. So each column has its own
//! reader, and each split takes one batch from every reader, starting with those that are free.
//! A split that overtakes another decodes that one's batch for it, so no page is decoded twice.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tabdelta_core::ReadError;

use super::footer::Group;
use super::pages::next_batch;
use super::{ParquetSource, miscounted};

pub(super) struct SharedGroup<'a> {
    source: &'a ParquetSource,
    group: usize,
    batch_rows: usize,
    /// These are made when they are first needed.
    metadata: OnceLock<Group>,
    columns: OnceLock<Vec<Mutex<Column>>>,
    /// For each batch, whether its split is gone.
    is_over: Vec<AtomicBool>,
}

#[derive(Default)]
struct Column {
    /// It is opened for the first batch, and dropped after the last one or an error.
    reader: Option<ParquetRecordBatchReader>,
    decoded: usize,
    /// Batches that their own splits have not come for yet.
    waiting: BTreeMap<usize, Result<RecordBatch, ReadError>>,
    identity: Option<u128>,
}

/// The right to one batch of each column. Once it is dropped, nothing is held for it.
pub(super) struct Turn<'a> {
    pub group: Arc<SharedGroup<'a>>,
    pub batch: usize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.group.is_over[self.batch].store(true, Relaxed);
    }
}

impl Turn<'_> {
    pub fn read(&self, columns: &[usize]) -> Result<RecordBatch, ReadError> {
        let parts =
            self.group.visit(columns, |at, column| self.group.take(at, column, self.batch))?;
        let named =
            parts.iter().map(|part| (part.schema_ref().field(0).name(), part.column(0).clone()));
        Ok(RecordBatch::try_from_iter(named)?)
    }
}

impl<'a> SharedGroup<'a> {
    pub fn turns(source: &'a ParquetSource, group: usize) -> impl Iterator<Item = Turn<'a>> {
        let batch_rows = source.groups[group].batch_rows;
        let batches = 0..source.rows_in(group).div_ceil(batch_rows);
        let shared = Arc::new(SharedGroup {
            source,
            group,
            batch_rows,
            metadata: OnceLock::new(),
            columns: OnceLock::new(),
            is_over: batches.clone().map(|_| AtomicBool::new(false)).collect(),
        });
        batches.map(move |batch| Turn { group: shared.clone(), batch })
    }

    pub fn metadata(&self) -> Result<&Group, ReadError> {
        match self.metadata.get() {
            Some(known) => Ok(known),
            None => self.source.metadata(self.group).map(|own| self.metadata.get_or_init(|| own)),
        }
    }

    /// Has `of` work out each column's identity once, for all splits.
    pub fn identities(
        &self,
        columns: &[usize],
        of: impl Fn(usize) -> Result<u128, ReadError>,
    ) -> Result<Vec<u128>, ReadError> {
        self.visit(columns, |at, column| match column.identity {
            Some(known) => Ok(known),
            None => Ok(*column.identity.insert(of(at)?)),
        })
    }

    /// Visits the free columns first, and returns the results in order.
    fn visit<T>(
        &self,
        columns: &[usize],
        visit: impl Fn(usize, &mut Column) -> Result<T, ReadError>,
    ) -> Result<Vec<T>, ReadError> {
        let all = self.columns.get_or_init(|| {
            self.source.types.declared.fields().iter().map(|_| Mutex::default()).collect()
        });
        let free =
            columns.iter().map(|&at| all[at].try_lock().ok().map(|mut own| visit(at, &mut own)));
        let results = columns.iter().zip(free.collect::<Vec<_>>()).map(|(&at, done)| {
            done.unwrap_or_else(|| {
                visit(at, &mut all[at].lock().unwrap_or_else(PoisonError::into_inner))
            })
        });
        results.collect()
    }

    fn take(&self, at: usize, column: &mut Column, batch: usize) -> Result<RecordBatch, ReadError> {
        while column.decoded <= batch {
            let part = self.decode_next(at, column);
            column.waiting.insert(column.decoded, part);
            column.decoded += 1;
            column.waiting.retain(|&waiting, _| !self.is_over[waiting].load(Relaxed));
        }
        column.waiting.remove(&batch).unwrap_or_else(|| Err("a column was read twice".into()))
    }

    fn decode_next(&self, at: usize, column: &mut Column) -> Result<RecordBatch, ReadError> {
        let mut reader = match column.reader.take() {
            Some(reader) => reader,
            None if column.decoded == 0 => {
                self.source.reader(&self.source.input, self.group, self.metadata()?, &[at], None)?
            }
            None => return Err("the rows before these could not be read".into()),
        };
        let rows_left = self.source.rows_in(self.group) - column.decoded * self.batch_rows;
        let part = next_batch(&mut reader, self.group)?
            .filter(|part| part.num_rows() == self.batch_rows.min(rows_left))
            .ok_or_else(|| miscounted(self.group))?;
        if rows_left > self.batch_rows {
            column.reader = Some(reader);
        } else if next_batch(&mut reader, self.group)?.is_some() {
            return Err(miscounted(self.group));
        }
        Ok(part)
    }
}
