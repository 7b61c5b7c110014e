//! A source as a table that DataFusion streams.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;
use tabdelta_core::{Error, Options, ReadError, Rows, Source, catch_panic, read_all};

/// Batches that an input may read ahead of the query.
const READ_AHEAD: usize = 2;

pub(crate) struct Input {
    pub source: Arc<dyn Source>,
    /// The source's columns under the names that DataFusion sees.
    pub schema: SchemaRef,
    /// For a source that is read once and that the query names twice.
    pub copy: Mutex<Copy>,
    /// A read's own error, which would lose its place and its type on the way through the query.
    pub failure: Mutex<Option<ReadError>>,
    pub options: Options,
}

pub(crate) enum Copy {
    Unneeded,
    Needed,
    Made(Arc<dyn Source>),
}

impl Input {
    fn rows(&self) -> Result<Arc<dyn Source>, ReadError> {
        let mut copy = self.copy.lock().unwrap_or_else(PoisonError::into_inner);
        if matches!(*copy, Copy::Needed) {
            let rows = Rows::new(self.source.name(), self.source.schema(), false, &self.options);
            read_all(&*self.source)
                .try_for_each(|batch| rows.push(batch?).map_err(ReadError::from))?;
            *copy = Copy::Made(Arc::new(rows));
        }
        Ok(if let Copy::Made(rows) = &*copy { rows.clone() } else { self.source.clone() })
    }

    /// Gives `send` each batch, for as long as it returns `true`.
    fn read(&self, send: impl Fn(RecordBatch) -> bool) -> Result<(), ReadError> {
        for batch in read_all(&*self.rows()?) {
            if !send(RecordBatch::try_new(self.schema.clone(), batch?.columns().to_vec())?) {
                break;
            }
        }
        Ok(())
    }
}

pub(crate) struct Partition(pub Arc<Input>);

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.source.name())
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (input, mut stream) =
            (self.0.clone(), RecordBatchReceiverStream::builder(self.0.schema.clone(), READ_AHEAD));
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            let read = catch_panic(|| input.read(|batch| sender.blocking_send(Ok(batch)).is_ok()));
            read.unwrap_or_else(|panic| Err(Error::Internal(panic).into())).map_err(|error| {
                input.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
                DataFusionError::Execution("an input can't be read".into())
            })
        });
        stream.build()
    }
}
