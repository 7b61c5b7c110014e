//! A whole table as one file.

use std::io::{BufWriter, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use tabdelta_files::{ParquetWriter, PendingFile};
use tabdelta_report::{RowFormat, RowWriter};

use crate::{BoxError, Budget, Error, Result};

/// Claimed before the work starts, so that a bad path costs nothing.
pub(crate) struct TableFile {
    /// `None` is Parquet.
    pub format: Option<RowFormat>,
    file: PendingFile,
}

impl TableFile {
    /// The extension says what to write. `flag` is for an error.
    pub fn create(path: &Path, flag: &str) -> Result<TableFile> {
        let format =
            match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
                "parquet" => None,
                "csv" => Some(RowFormat::Delimited(',')),
                "tsv" => Some(RowFormat::Delimited('\t')),
                "jsonl" | "ndjson" => Some(RowFormat::JsonLines),
                _ => {
                    return Err(Error::InvalidOptions(format!(
                        "{flag} needs a name that ends in .parquet, .csv, .tsv or .jsonl"
                    )));
                }
            };
        Ok(TableFile { format, file: PendingFile::beside(path)? })
    }

    /// The whole file, which has yet to take its name. For text, only the schema's names matter.
    pub fn write(
        self,
        schema: &Schema,
        budget: Budget,
        batches: impl Iterator<Item = Result<RecordBatch, BoxError>>,
    ) -> Result<PendingFile> {
        let file = &self.file;
        let mut batches = batches.map(|batch| {
            batch.map_err(|cause| {
                cause.downcast().map_or_else(|cause| file.failed(cause), |error| *error)
            })
        });
        if let Some(format) = self.format {
            let writer = RowWriter::new(
                format,
                schema.fields().iter().map(|field| field.name().clone()).collect(),
            );
            let mut out = BufWriter::new(file.file()?);
            writer.write_header(&mut out).map_err(|cause| file.failed(cause))?;
            batches.try_for_each(|batch| {
                writer.write(&batch?, &mut out).map_err(|cause| file.failed(cause))
            })?;
            out.flush().map_err(|cause| file.failed(cause))?;
        } else {
            let writer = ParquetWriter::create(file, schema, budget)?;
            batches.try_for_each(|batch| writer.write(batch?))?;
            writer.finish()?;
        }
        Ok(self.file)
    }
}
