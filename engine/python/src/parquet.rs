//! A Parquet table that a cluster's driver describes, and whose files its executors read.

use std::path::PathBuf;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatchReader;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use serde_json::json;
use tabdelta::internal::catch_panic;
use tabdelta::{Error, Progress, ReadError, Side, Source, TableName};
use tabdelta_core::{Content, declared_batches};

use crate::arrow::{Stream, import};
use crate::buckets::{options_of, side_of};
use crate::job::{raise, run};
use crate::settings::Settings;

fn failed(side: Side, name: &str, error: ReadError) -> Error {
    Error::Read { table: TableName { side, name: name.into() }, error }
}

fn confirm(source: &dyn Source, side: Side) -> PyResult<()> {
    source.confirm_intact().map_err(|error| raise(failed(side, source.name(), error)))
}

/// A file, a folder or a glob, of which only the footers have been read.
#[pyclass(frozen)]
pub struct ParquetTable {
    source: Arc<dyn Source>,
    side: Side,
}

#[pymethods]
impl ParquetTable {
    #[new]
    fn new(
        python: Python<'_>,
        address: PathBuf,
        is_new: bool,
        settings: Settings,
    ) -> PyResult<Self> {
        let (side, options) = (side_of(is_new), options_of(settings, 0)?);
        let source = run(python, &Progress::default(), move || {
            tabdelta_files::open(&address, &options.key, side, &options)
                .map_err(|error| failed(side, &address.to_string_lossy(), error))
        })?;
        Ok(ParquetTable { source: source.into(), side })
    }

    fn columns(&self) -> Stream {
        Stream::empty(self.source.schema())
    }

    fn rows(&self) -> u64 {
        self.source.row_count().unwrap_or(0)
    }

    /// What [`ParquetFile`] takes for each file, and a glimpse of the key in each of its splits.
    fn files(&self, python: Python<'_>, mut key: Vec<usize>) -> PyResult<Vec<(String, Vec<u64>)>> {
        key.sort_unstable();
        let files = python.detach(|| tabdelta_files::ParquetFile::all_of(&*self.source, &key));
        let files = files.map_err(|error| raise(failed(self.side, self.source.name(), error)))?;
        Ok(files.into_iter().map(|(file, glimpses)| (json!(file).to_string(), glimpses)).collect())
    }

    /// Fails if a file has come, gone or changed since.
    fn confirm_intact(&self, python: Python<'_>) -> PyResult<()> {
        python.detach(|| confirm(&*self.source, self.side))
    }
}

/// One file, under the columns of its whole table.
#[pyclass(frozen)]
pub struct ParquetFile {
    pub source: Arc<dyn Source>,
    pub side: Side,
}

impl ParquetFile {
    pub fn split(&self, number: usize) -> PyResult<Box<dyn Content + '_>> {
        let split = self.source.storage().contents().into_iter().nth(number);
        split.ok_or(PyIndexError::new_err("the file has no such split"))
    }
}

#[pymethods]
impl ParquetFile {
    /// Only the columns of `table` are read.
    #[new]
    fn new(
        file: &str,
        table: &Bound<'_, PyAny>,
        is_new: bool,
        settings: Settings,
    ) -> PyResult<Self> {
        let (side, options) = (side_of(is_new), options_of(settings, 0)?);
        let file: tabdelta_files::ParquetFile = serde_json::from_str(file)
            .map_err(|cause| raise(Error::Internal(cause.to_string())))?;
        let source = file.open(import(table, side)?.schema(), side, &options);
        let source = source.map_err(|error| raise(failed(side, file.path(), error)))?;
        Ok(ParquetFile { source: source.into(), side })
    }

    /// Some columns of a split's rows, or of all of them. Both rise. The stream can be read once.
    fn read(&self, split: usize, columns: Vec<usize>, rows: Option<Vec<u32>>) -> PyResult<Stream> {
        let (source, side, (sender, receiver)) = (self.source.clone(), self.side, sync_channel(1));
        let projected = source.schema().project(&columns);
        let schema = Arc::new(projected.map_err(|cause| PyIndexError::new_err(cause.to_string()))?);
        let declared = schema.clone();
        std::thread::Builder::new().spawn(move || {
            let read = || -> Result<(), ReadError> {
                let split = source.splits(&columns)?.nth(split).ok_or("it has no such split")??;
                declared_batches(split.read(rows.as_deref())?, declared).try_for_each(|batch| {
                    Ok(sender.send(Ok(Some(batch?))).map_err(|_| "nobody is listening")?)
                })
            };
            let ended = catch_panic(read).unwrap_or_else(|panic| Err(panic.into()));
            let ended = source.confirm_intact().and(ended).map(|()| None);
            let _ = sender.send(ended.map_err(|error| failed(side, source.name(), error)));
        })?;
        let receiver = Mutex::new(receiver);
        Ok(Stream::new(schema, 0, move |_| {
            let next = receiver.lock().unwrap_or_else(PoisonError::into_inner).recv();
            next.unwrap_or_else(|_| Err(Error::Internal("the stream has been read already".into())))
        }))
    }

    /// Fails if it has changed since it was opened.
    fn confirm_intact(&self) -> PyResult<()> {
        confirm(&*self.source, self.side)
    }
}
