//! Shares one large row group among threads.
//!
//! Pages can only be decoded in order, but columns are independent. So each column has its own
//! reader, and each split takes one batch from every reader and passes the reader on. A split
//! runs a column or more behind the one before it, and no page is decoded twice.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use arrow_array::RecordBatch;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use tabdelta_core::{Split, pick_rows};

use super::pages::next_batch;
use super::{ParquetSource, miscounted};

pub(super) fn splits<'a>(
    source: &'a ParquetSource,
    group: usize,
    columns: &Arc<[FieldLevels]>,
) -> impl Iterator<Item = Split<'a>> {
    let (rows, step) = (source.rows_in(group), source.batch_rows(group));
    let mut next_inbox: Option<Receiver<ParquetRecordBatchReader>> = None;
    (0..rows).step_by(step).map(move |start| {
        let (outbox, receiver) = channel();
        let (inbox, columns) = (next_inbox.replace(receiver), columns.clone());
        Split::new(move |wanted| {
            let mut arrays = Vec::with_capacity(columns.len());
            for levels in columns.iter() {
                let mut reader = match &inbox {
                    Some(inbox) => {
                        inbox.recv().map_err(|_| "the rows before these could not be read")?
                    }
                    None => source.reader(group, levels, None)?,
                };
                let batch = next_batch(&mut reader, group)?
                    .filter(|batch| batch.num_rows() == step.min(rows - start));
                let batch = batch.ok_or_else(|| miscounted(group))?;
                if start + step >= rows && next_batch(&mut reader, group)?.is_some() {
                    return Err(miscounted(group));
                }
                // Nobody listens after the last split that a pass needs.
                let _ = outbox.send(reader);
                arrays.push((batch.schema_ref().field(0).name().clone(), batch.column(0).clone()));
            }
            pick_rows(RecordBatch::try_from_iter(arrays)?, wanted)
        })
    })
}
