//! A stream that has been read to its end, as a table that can be read again.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::{Options, ReadError, Result, Rows, Source, Splits, StreamSource};

/// Batches that are held as they are, without a copy, and past a limit in a temporary file.
pub struct BufferedTable {
    batches: Vec<RecordBatch>,
    bytes_left: usize,
    rest: Rows,
    rows: u64,
}

impl BufferedTable {
    /// An empty table that holds on to `most_bytes`. `name` is what messages call it.
    pub fn new(
        name: &str,
        schema: SchemaRef,
        most_bytes: usize,
        options: &Options,
    ) -> BufferedTable {
        BufferedTable {
            batches: Vec::new(),
            bytes_left: most_bytes,
            rest: Rows::new(name, schema, false, options),
            rows: 0,
        }
    }

    /// Adds rows at the end.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.bytes_left = self.bytes_left.saturating_sub(batch.get_array_memory_size());
        if self.bytes_left == 0 {
            return self.rest.push(batch);
        }
        self.batches.push(batch);
        Ok(())
    }
}

impl Source for BufferedTable {
    fn name(&self) -> &str {
        self.rest.name()
    }

    fn schema(&self) -> SchemaRef {
        self.rest.schema()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let held = StreamSource::split_batches(
            self.batches.iter().cloned().map(Ok),
            self.schema(),
            columns,
        );
        Ok(Box::new(held.chain(self.rest.splits(columns)?)))
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        Ok(())
    }

    fn row_count(&self) -> Option<u64> {
        Some(self.rows)
    }
}
