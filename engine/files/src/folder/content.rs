//! A split of one of a folder's files, described in the whole table's columns.

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use tabdelta_core::{Batches, Chained, Content, ReadError};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{FolderSource, Origin, Part, within};

pub(super) struct PartContent<'a> {
    pub folder: &'a FolderSource,
    pub part: &'a Part,
    pub own: Box<dyn Content + 'a>,
}

impl PartContent<'_> {
    fn has_any(&self, columns: &[usize]) -> bool {
        columns.iter().any(|&at| matches!(self.part.origins.get(at), Some(Origin::Column(_))))
    }
}

impl Content for PartContent<'_> {
    fn glimpse(&self, columns: &[usize]) -> Result<u64, ReadError> {
        self.own.glimpse(&self.part.own_columns(columns))
    }

    fn identities(&self, columns: &[usize], seed: u64) -> Result<Vec<u128>, ReadError> {
        let read = self.part.own_columns(columns);
        let stored = self.own.identities(&read, seed)?;
        // A constant says nothing of the number of rows, so some stored column has to.
        let rows = if self.has_any(columns) { 0 } else { stored[0] };
        let identity = |&at: &usize| match self.part.origins.get(at) {
            Some(Origin::Column(own)) => stored[read.partition_point(|other| other < own)],
            Some(Origin::Constant(Some(value))) => {
                xxh3_128_with_seed(value.as_bytes(), seed) ^ rows
            }
            _ => rows,
        };
        Ok(columns.iter().map(identity).collect())
    }

    fn read(&self, columns: &[usize], rows: Option<&[u32]>) -> Result<Batches<'_>, ReadError> {
        let (read, columns) = (self.part.own_columns(columns), columns.to_vec());
        let batches = match rows.filter(|_| !self.has_any(&columns)) {
            Some(rows) => {
                let length = RecordBatchOptions::new().with_row_count(Some(rows.len()));
                let bare =
                    RecordBatch::try_new_with_options(Schema::empty().into(), vec![], &length);
                Box::new(std::iter::once(Ok(bare?)))
            }
            None => self.own.read(&read, rows).map_err(|error| within(&self.part.name, error))?,
        };
        Ok(Box::new(batches.map(move |batch| {
            batch
                .and_then(|batch| self.folder.assemble(self.part, &batch, &read, &columns))
                .map_err(|error| within(&self.part.name, error))
        })))
    }

    fn chain(&self) -> Option<&dyn Chained> {
        self.own.chain()
    }
}
