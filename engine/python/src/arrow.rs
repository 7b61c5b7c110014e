//! Tables in and out, through the Arrow C stream interface.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tabdelta::internal::BufferedTable;
use tabdelta::{Error, Options, Side, Table, TableName};

use crate::job::raise;

const CAPSULE: &std::ffi::CStr = c"arrow_array_stream";

/// The classes whose rows are in memory already, so that holding on to them costs nothing.
const FRAMES: [&str; 3] = ["DataFrame", "Table", "RecordBatch"];

pub fn import(object: &Bound<'_, PyAny>, side: Side) -> PyResult<RecordBatchStreamReader> {
    let Some(export) = object.getattr_opt("__arrow_c_stream__")? else {
        let class = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "{side} must be an address, or have __arrow_c_stream__, which a {class} does not"
        )));
    };
    let capsule = export.call0()?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(CAPSULE))?.cast();
    // SAFETY: a capsule of this name holds a valid stream, which its consumer may move out.
    unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }
        .map_err(|cause| unreadable(side, "a stream", cause))
}

pub fn unreadable(side: Side, name: &str, cause: ArrowError) -> PyErr {
    raise(Error::Read { table: TableName { side, name: name.into() }, error: cause.into() })
}

/// An address, or the streams of a table, read to their end. The next table's are asked for only then,
/// because DuckDB ends one result when its connection starts another.
pub fn table(
    pieces: &[Bound<'_, PyAny>],
    side: Side,
    options: &Options,
) -> PyResult<Table<'static>> {
    let (first, others) =
        pieces.split_first().ok_or(PyTypeError::new_err("a table needs a piece"))?;
    if let Ok(address) = first.extract::<PathBuf>() {
        return Table::at(address).map_err(raise);
    }
    let (python, name, reader) =
        (first.py(), first.get_type().name()?.to_string(), import(first, side)?);
    let most_bytes =
        if FRAMES.contains(&&*name) { usize::MAX } else { options.memory.bytes() / 16 };
    let mut held = BufferedTable::new(&name, reader.schema(), most_bytes, options);
    for reader in [Ok(reader)].into_iter().chain(others.iter().map(|piece| import(piece, side))) {
        let mut reader = reader?;
        while let Some(batch) = python.detach(|| reader.next()) {
            python.check_signals()?;
            let batch = batch.map_err(|cause| unreadable(side, &name, cause))?;
            python.detach(|| held.push(batch)).map_err(raise)?;
        }
    }
    Ok(Table::source(held))
}

/// Rows that any Arrow library can read, as often as it likes.
#[pyclass(frozen, module = "tabdelta")]
pub struct Stream {
    schema: SchemaRef,
    /// The nth batch, if there are that many.
    batch: Arc<dyn Fn(u32) -> tabdelta::Result<Option<RecordBatch>> + Send + Sync>,
    rows: usize,
}

impl Stream {
    pub fn new(
        schema: SchemaRef,
        rows: usize,
        batch: impl Fn(u32) -> tabdelta::Result<Option<RecordBatch>> + Send + Sync + 'static,
    ) -> Stream {
        Stream { schema, batch: Arc::new(batch), rows }
    }

    /// Only the columns.
    pub fn empty(schema: SchemaRef) -> Stream {
        Stream::new(schema, 0, |_| Ok(None))
    }
}

#[pymethods]
impl Stream {
    /// The interface lets a producer keep to its own schema.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        python: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batch = self.batch.clone();
        let batches = (0..).map_while(move |at| {
            batch(at).map_err(|error| ArrowError::ExternalError(error.into())).transpose()
        });
        let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(
            batches,
            self.schema.clone(),
        )));
        PyCapsule::new_with_value(python, stream, CAPSULE)
    }

    fn __len__(&self) -> usize {
        self.rows
    }

    fn __repr__(&self) -> String {
        format!(
            "<tabdelta.Stream of {} rows and {} columns>",
            self.rows,
            self.schema.fields().len()
        )
    }
}
