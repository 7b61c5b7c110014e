//! Shares one large row group among threads.
//!
//! Pages can only be decoded in order, but columns are independent. So each column has its own
//! reader, and each split takes one batch from every reader, starting with those that are free.
//! A split that overtakes another decodes that one's batch for it, so no page is decoded twice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_array::RecordBatch;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tabdelta_core::{ReadError, Split, pick_rows};

use super::footer::Group;
use super::pages::next_batch;
use super::{ParquetSource, miscounted};

struct SharedGroup<'a> {
    source: &'a ParquetSource,
    group: usize,
    batch_rows: usize,
    /// It is decoded for the first batch.
    metadata: OnceLock<Group>,
    levels: Arc<[FieldLevels]>,
    columns: Vec<Mutex<Column>>,
}

#[derive(Default)]
struct Column {
    /// It is opened for the first batch, and dropped after the last one or an error.
    reader: Option<ParquetRecordBatchReader>,
    decoded: usize,
    /// Batches that their own splits have not come for yet.
    waiting: BTreeMap<usize, Result<RecordBatch, ReadError>>,
}

pub(super) fn splits<'a>(
    source: &'a ParquetSource,
    group: usize,
    levels: &Arc<[FieldLevels]>,
) -> impl Iterator<Item = Split<'a>> {
    let shared = Arc::new(SharedGroup {
        source,
        group,
        batch_rows: source.groups[group].batch_rows,
        metadata: OnceLock::new(),
        levels: levels.clone(),
        columns: levels.iter().map(|_| Mutex::default()).collect(),
    });
    (0..source.rows_in(group).div_ceil(shared.batch_rows)).map(move |batch| {
        let shared = shared.clone();
        Split::new(move |wanted| pick_rows(shared.read(batch)?, wanted))
    })
}

impl SharedGroup<'_> {
    fn read(&self, batch: usize) -> Result<RecordBatch, ReadError> {
        let (mut parts, mut busy) = (Vec::with_capacity(self.columns.len()), Vec::new());
        for (at, column) in self.columns.iter().enumerate() {
            match column.try_lock() {
                Ok(mut column) => parts.push((at, self.take(at, &mut column, batch))),
                Err(_) => busy.push(at),
            }
        }
        for at in busy {
            let mut column = self.columns[at].lock().unwrap_or_else(PoisonError::into_inner);
            parts.push((at, self.take(at, &mut column, batch)));
        }
        parts.sort_unstable_by_key(|(at, _)| *at);
        let named = parts.into_iter().map(|(_, part)| {
            part.map(|part| (part.schema_ref().field(0).name().clone(), part.column(0).clone()))
        });
        Ok(RecordBatch::try_from_iter(named.collect::<Result<Vec<_>, _>>()?)?)
    }

    fn take(&self, at: usize, column: &mut Column, batch: usize) -> Result<RecordBatch, ReadError> {
        loop {
            if let Some(part) = column.waiting.remove(&batch) {
                return part;
            }
            let part = self.decode_next(at, column);
            column.waiting.insert(column.decoded, part);
            column.decoded += 1;
        }
    }

    fn decode_next(&self, at: usize, column: &mut Column) -> Result<RecordBatch, ReadError> {
        let mut reader = match column.reader.take() {
            Some(reader) => reader,
            None if column.decoded == 0 => {
                let metadata = match self.metadata.get() {
                    Some(known) => known,
                    None => self
                        .source
                        .metadata(self.group)
                        .map(|own| self.metadata.get_or_init(|| own))?,
                };
                self.source.reader(self.group, metadata, &self.levels[at], None)?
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
