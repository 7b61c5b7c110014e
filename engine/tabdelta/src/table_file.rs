//! A whole table as one file.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use tabdelta_files::{ParquetWriter, PendingFile, StoredGroup};
use tabdelta_report::{RowFormat, RowWriter};

use crate::{BoxError, Budget, Error, Result};

/// Claimed before the work starts, so that a bad path costs nothing.
pub(crate) struct TableFile {
    /// `None` is Parquet.
    pub format: Option<RowFormat>,
    pub file: PendingFile,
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

    /// Starts the file. For text, only the schema's names matter.
    pub fn writer(&self, schema: &Schema, budget: Budget) -> Result<TableWriter<'_>> {
        let file = &self.file;
        let Some(format) = self.format else {
            return Ok(TableWriter::Parquet(ParquetWriter::create(file, schema, budget)?.into()));
        };
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        let (rows, mut out) = (RowWriter::new(format, names), file.file()?);
        rows.write_header(&mut out).map_err(|cause| file.failed(cause))?;
        Ok(TableWriter::Text { rows, out, file })
    }

    /// A failure to make its rows, unless that is an error of its own.
    pub fn failed(&self, cause: BoxError) -> Error {
        cause.downcast().map_or_else(|cause| self.file.failed(cause), |error| *error)
    }

    /// The whole file, which has yet to take its name.
    #[cfg(feature = "sql")]
    pub fn write(
        self,
        schema: &Schema,
        budget: Budget,
        mut batches: impl Iterator<Item = Result<RecordBatch, BoxError>>,
    ) -> Result<PendingFile> {
        let writer = self.writer(schema, budget)?;
        batches.try_for_each(|batch| {
            writer.append(writer.prepare(batch.map_err(|cause| self.failed(cause))?)?)?;
            writer.work()
        })?;
        writer.finish().map(|()| self.file)
    }
}

/// Writes pieces in order, and lets any thread do the slow parts.
pub(crate) enum TableWriter<'a> {
    Parquet(Box<ParquetWriter<'a>>),
    Text { rows: RowWriter, out: File, file: &'a PendingFile },
}

/// Some rows on their way to a [`TableWriter`].
pub(crate) enum Piece {
    Rows(RecordBatch),
    Text(Vec<u8>),
    /// Those columns of the next copy that can't be copied.
    Recoded(RecordBatch),
    Copy(StoredGroup),
}

impl Piece {
    pub fn bytes(&self) -> usize {
        match self {
            Piece::Rows(rows) | Piece::Recoded(rows) => rows.get_array_memory_size(),
            Piece::Text(text) => text.len(),
            Piece::Copy(_) => 0,
        }
    }
}

impl TableWriter<'_> {
    pub fn prepare(&self, batch: RecordBatch) -> Result<Piece> {
        let TableWriter::Text { rows, file, .. } = self else { return Ok(Piece::Rows(batch)) };
        let mut text = Vec::new();
        rows.write(&batch, &mut text).map_err(|cause| file.failed(cause))?;
        Ok(Piece::Text(text))
    }

    pub fn append(&self, piece: Piece) -> Result<()> {
        match (self, piece) {
            (TableWriter::Parquet(writer), Piece::Rows(rows)) => writer.push(rows),
            (TableWriter::Parquet(writer), Piece::Recoded(rows)) => writer.push_recoded(rows),
            (TableWriter::Parquet(writer), Piece::Copy(group)) => writer.copy(group),
            (TableWriter::Text { out, file, .. }, Piece::Text(text)) => {
                (&*out).write_all(&text).map_err(|cause| file.failed(cause))
            }
            _ => Err(Error::Internal("rows were prepared for another format".into())),
        }
    }

    /// Does the work that `append` put off.
    pub fn work(&self) -> Result<()> {
        if let TableWriter::Parquet(writer) = self { writer.work() } else { Ok(()) }
    }

    pub fn finish(self) -> Result<()> {
        if let TableWriter::Parquet(writer) = self { writer.finish() } else { Ok(()) }
    }
}
