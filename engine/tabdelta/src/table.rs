//! From an address to a source.

use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use tabdelta_core::StreamSource;
use tabdelta_files::ReadOptions;

use crate::{Error, Options, Result, Side, Source, TableName};

/// One side of a diff. Nothing is opened until the diff runs.
pub struct Table<'a>(Address<'a>);

enum Address<'a> {
    File(PathBuf),
    Source(Box<dyn Source + 'a>),
}

impl<'a> Table<'a> {
    /// A Parquet, CSV or Arrow IPC file.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Table(Address::File(path.into()))
    }

    /// An Arrow stream, which messages call `name`. It is read once, and what the diff needs again
    /// is spooled, to a temporary file if it is large. The reader must report a failure as an
    /// error, never as an early end.
    pub fn reader(name: impl Into<String>, reader: impl RecordBatchReader + Send + 'a) -> Self {
        Table::source(StreamSource::new(name, reader))
    }

    /// A source of your own.
    pub fn source(source: impl Source + 'a) -> Self {
        Table(Address::Source(Box::new(source)))
    }

    pub(crate) fn open(self, side: Side, options: &Options) -> Result<Box<dyn Source + 'a>> {
        match self.0 {
            Address::Source(source) => Ok(source),
            Address::File(path) => {
                tabdelta_files::open(&path, &ReadOptions { key: options.key.clone() }).map_err(
                    |error| Error::Read {
                        table: TableName { side, name: path.display().to_string() },
                        error,
                    },
                )
            }
        }
    }
}
