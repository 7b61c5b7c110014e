//! Any Arrow stream as a source.

use std::sync::Mutex;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use crate::pipeline::lock;
use crate::{Place, ReadError, Source, Split, Splits, pick_rows};

/// Rows per split, so that one huge batch still keeps every thread busy.
const SPLIT_ROWS: usize = 32 * 1024;

/// A table that is read once, from a [`RecordBatchReader`].
///
/// The reader must report a failure as an error, never as an early end.
pub struct StreamSource<'a> {
    name: String,
    schema: SchemaRef,
    empty_is_null: bool,
    reader: Mutex<Option<Box<dyn RecordBatchReader + Send + 'a>>>,
}

impl<'a> StreamSource<'a> {
    /// `name` is what messages call the table.
    pub fn new(name: impl Into<String>, reader: impl RecordBatchReader + Send + 'a) -> Self {
        StreamSource {
            name: name.into(),
            schema: reader.schema(),
            empty_is_null: false,
            reader: Mutex::new(Some(Box::new(reader))),
        }
    }

    /// Says whether the rows came from a format that can't tell NULL from empty text.
    pub fn with_empty_as_null(self, empty_is_null: bool) -> Self {
        StreamSource { empty_is_null, ..self }
    }

    /// Cuts a stream's batches into splits of the given columns.
    pub fn split_batches<'b>(
        batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'b,
        schema: SchemaRef,
        columns: &[usize],
    ) -> Splits<'b> {
        let columns = columns.to_vec();
        Box::new(batches.enumerate().flat_map(move |(number, batch)| {
            let checked = batch.and_then(|batch| {
                RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?.project(&columns)
            });
            match checked {
                Ok(batch) => Self::split_batch(batch).map(Ok).collect(),
                Err(cause) => vec![Err(ReadError::at(Place::Batch(number + 1), cause))],
            }
        }))
    }

    fn split_batch<'b>(batch: RecordBatch) -> impl Iterator<Item = Split<'b>> {
        (0..batch.num_rows()).step_by(SPLIT_ROWS).map(move |start| {
            let slice = batch.slice(start, SPLIT_ROWS.min(batch.num_rows() - start));
            Split::new(move |rows| pick_rows(slice, rows))
        })
    }
}

impl Source for StreamSource<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let reader = lock(&self.reader).take().ok_or("the stream has been read already")?;
        Ok(Self::split_batches(reader, self.schema(), columns))
    }

    fn empty_is_null(&self) -> bool {
        self.empty_is_null
    }

    fn is_repeatable(&self) -> bool {
        false
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        Ok(())
    }
}
