//! A whole table as one Parquet file.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use tabdelta_core::{Budget, Result};

use super::{PartWriter, PendingFile};

/// Writes rows to a hidden file, with the types that a change set would give them.
pub struct ParquetWriter<'a> {
    file: &'a PendingFile,
    part: PartWriter,
}

impl<'a> ParquetWriter<'a> {
    /// Fails at once if Parquet can't hold one of the columns.
    pub fn create(file: &'a PendingFile, schema: &Schema, budget: Budget) -> Result<Self> {
        Ok(ParquetWriter {
            part: PartWriter::create(file.file()?, schema, budget)
                .map_err(|cause| file.failed(cause))?,
            file,
        })
    }

    /// Adds rows at the end.
    pub fn write(&self, rows: RecordBatch) -> Result<()> {
        self.part
            .push(rows)
            .and_then(|()| self.part.work())
            .map_err(|cause| self.file.failed(cause))
    }

    /// Ends the file.
    pub fn finish(self) -> Result<()> {
        self.part.finish(|_| Ok(None)).map(drop).map_err(|cause| self.file.failed(cause))
    }
}
