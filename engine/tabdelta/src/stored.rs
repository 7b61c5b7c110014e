//! A diff's changed rows, put aside to be read or written later.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tabdelta_core::{Rows, read_all};
use tabdelta_files::ChangeSetWriter;

use crate::{ChangeKind, Error, Manifest, Options, Progress, Result, Sink, Source, Summary};

/// A diff's changed rows, in memory and past its budget in temporary files.
pub struct StoredDiff {
    /// The counts and the rest.
    pub summary: Summary,
    pub(crate) rows: StoredRows,
    pub(crate) options: Options,
}

/// In the order of the kinds. The old versions may be absent.
pub(crate) struct StoredRows(Vec<Arc<Rows>>);

impl StoredRows {
    pub fn new(diff: &tabdelta_core::Diff<'_>) -> StoredRows {
        StoredRows(
            diff.kinds().iter().map(|kind| Arc::new(Rows::of_side(diff, kind.side()))).collect(),
        )
    }

    /// A load looks at its inserts before it sends them, and in a first load they are all there is.
    #[cfg(feature = "db")]
    pub fn for_a_load(diff: &tabdelta_core::Diff<'_>) -> StoredRows {
        let (mut all, kind) = (StoredRows::new(diff), ChangeKind::Inserts);
        all.0[kind as usize] =
            Arc::new(Rows::of_side(diff, kind.side()).holding_some(diff.options()));
        all
    }

    #[cfg(feature = "db")]
    pub fn into_sources<'a>(self) -> Vec<Arc<dyn Source + 'a>> {
        self.0.into_iter().map(|rows| rows as _).collect()
    }
}

impl Sink for StoredRows {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.0[kind as usize].push(rows)
    }
}

impl StoredDiff {
    /// The rows of a kind. Only the old versions can be absent.
    pub fn rows(&self, kind: ChangeKind) -> Option<Arc<Rows>> {
        self.rows.0.get(kind as usize).cloned()
    }

    /// Writes them as a change set.
    pub fn write(&self, folder: &Path, overwrite: bool, progress: &Progress) -> Result<()> {
        self.fill(
            ChangeSetWriter::with_schemas(folder, overwrite, &self.schemas(), &self.options)?,
            progress,
        )?
        .publish(&self.summary, progress)
    }

    /// Writes them as one part of a change set, for [`join_parts`](crate::internal::join_parts). No other part may have its name.
    pub fn write_part(&self, folder: &Path, name: &str, progress: &Progress) -> Result<Manifest> {
        self.fill(
            ChangeSetWriter::for_part(folder, name, &self.schemas(), &self.options)?,
            progress,
        )?
        .publish_part(&self.summary)
    }

    fn schemas(&self) -> Vec<SchemaRef> {
        self.rows.0.iter().map(|rows| rows.schema()).collect()
    }

    fn fill(&self, writer: ChangeSetWriter, progress: &Progress) -> Result<ChangeSetWriter> {
        for (kind, rows) in ChangeKind::ALL.into_iter().zip(&self.rows.0) {
            for batch in read_all(&**rows) {
                progress.check()?;
                writer.write(
                    kind,
                    batch.map_err(|error| Error::TempFile {
                        folder: self.options.temp_dir(),
                        cause: error.cause,
                    })?,
                )?;
                writer.work()?;
            }
        }
        Ok(writer)
    }
}
