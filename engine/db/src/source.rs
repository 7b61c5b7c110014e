//! A table, view or query as a source for the engine.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tabdelta_core::{
    Progress, ReadError, Reading, Source, Split, Splits, Tag, catch_panic, fold_name, pick_rows,
};
use tabdelta_load::{Patience, Setback};

use crate::Result;
use crate::backend::Backend;
use crate::column::{AsText, Column};
use crate::connection::{Ranges, Select, SharedConnection};
use crate::snapshot::Snapshot;

/// Batches that a connection may read ahead of the engine.
const READ_AHEAD: usize = 2;

/// How often the wait for a batch looks for a cancellation.
const POLL: Duration = Duration::from_millis(50);

/// How to read a database.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The most connections that one table is read on.
    pub connections: usize,
    /// The columns that are read as text.
    pub as_text: AsText,
    /// Of these, only `null` counts, and only for dates that are no day of the calendar.
    pub reading: Reading,
    /// The columns of the digest that the rows will be compared with, if there is one.
    pub digest: Option<SchemaRef>,
    /// How to wait for locks.
    pub patience: Patience,
}

impl ReadOptions {
    pub(crate) fn as_stored(&self, backend: &dyn Backend, column: &Column) -> Column {
        let mut stored = self.digest.iter().flat_map(|schema| schema.fields());
        let stored = stored.find(|field| fold_name(field.name()) == fold_name(&column.name));
        stored.map_or(column.clone(), |field| column.as_stored(backend, field))
    }
}

/// Rows from one snapshot of a database. Each pass sees the same rows, in any order.
pub struct DatabaseSource {
    name: String,
    columns: Vec<Column>,
    /// The fields of those columns, and then of any that are NULL throughout.
    schema: SchemaRef,
    primary_key: Vec<String>,
    /// Each connection, and what it selects from.
    parts: Vec<(SharedConnection, String)>,
    snapshot: Option<Snapshot>,
    reading: Reading,
    progress: Arc<Progress>,
    /// Whether a read has ended in an error.
    has_failed: AtomicBool,
}

impl DatabaseSource {
    /// Rows as one connection sees them, in whatever transaction it has.
    pub(crate) fn new(
        name: String,
        connection: SharedConnection,
        from: String,
        columns: Vec<Column>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let fields = connection.lock().fields(&from, &columns, &options.as_text)?;
        let (schema, parts) = (Arc::new(Schema::new(fields)), vec![(connection, from)]);
        Ok(DatabaseSource { columns, schema, parts, ..Self::empty(name, options) })
    }

    pub(crate) fn empty(name: String, options: &ReadOptions) -> Self {
        DatabaseSource {
            name,
            columns: Vec::new(),
            schema: Arc::new(Schema::empty()),
            primary_key: Vec::new(),
            parts: Vec::new(),
            snapshot: None,
            reading: options.reading.clone(),
            progress: options.patience.progress.clone(),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Has the snapshot vouch for what is read.
    pub(crate) fn within(self, snapshot: Snapshot) -> Self {
        DatabaseSource { snapshot: Some(snapshot), ..self }
    }

    /// Gives it a table's key, and shares its rows among more connections.
    pub(crate) fn of_table(mut self, primary_key: Vec<String>, ranges: Ranges) -> Self {
        let from = self.parts[0].1.clone();
        for helper in ranges.helpers {
            helper.interrupt().inspect(|interrupt| self.progress.on_cancel(interrupt));
            self.parts.push((SharedConnection::new(helper), from.clone()));
        }
        for ((_, from), range) in self.parts.iter_mut().zip(ranges.predicates) {
            *from += &format!(" AND {range}");
        }
        DatabaseSource { primary_key, ..self }
    }

    /// Adds columns that the table does not have yet.
    pub(crate) fn with_null_columns<'a>(self, names: impl Iterator<Item = &'a String>) -> Self {
        let nulls = names.map(|name| Arc::new(Field::new(name, DataType::Null, true)));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain(nulls).collect();
        DatabaseSource { schema: Arc::new(Schema::new(fields)), ..self }
    }

    fn start(
        &self,
        (connection, from): (SharedConnection, String),
        wanted: &[usize],
    ) -> Result<Receiver<Result<Option<RecordBatch>>>> {
        let (read, absent) = wanted.split_at(wanted.partition_point(|&at| at < self.columns.len()));
        let columns = read.iter().map(|&at| self.columns[at].clone()).collect();
        let select = Select { from, columns, schema: Arc::new(self.schema.project(read)?) };
        let absent: Vec<String> =
            absent.iter().map(|&at| self.schema.field(at).name().clone()).collect();
        let (reading, (sender, receiver)) = (self.reading.clone(), sync_channel(READ_AHEAD));

        // It is not joined, so that a failed job never waits for a slow server.
        std::thread::Builder::new().spawn(move || {
            let mut emit = |batch| {
                let batch = with_nulls(&batch, &select.schema, &reading, &absent)?;
                Ok(sender.send(Ok(Some(batch))).map_err(|_| "nobody is listening")?)
            };
            let ended = catch_panic(|| connection.lock().read(&select, &mut emit));
            // The owner may now close the connection, which frees a file for its writer.
            drop(connection);
            let _ = sender.send(ended.unwrap_or_else(|panic| Err(panic.into())).map(|()| None));
        })?;
        Ok(receiver)
    }

    /// Takes batches from the connections in turn, so that their order is the same on every run.
    fn next_batch(
        &self,
        readers: &mut VecDeque<Receiver<Result<Option<RecordBatch>>>>,
    ) -> Result<Option<RecordBatch>> {
        while let Some(reader) = readers.pop_front() {
            match reader.recv_timeout(POLL) {
                Ok(Ok(Some(batch))) => {
                    readers.push_back(reader);
                    return Ok(Some(batch));
                }
                Ok(Ok(None)) => {}
                Ok(Err(cause)) => {
                    self.has_failed.store(true, Relaxed);
                    return Err(cause);
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err("the read stopped before its end".into());
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.progress.check()?;
                    readers.push_front(reader);
                }
            }
        }
        Ok(None)
    }
}

/// Makes NULL of the odd dates that stand for it, and adds the columns that are `absent`.
fn with_nulls(
    batch: &RecordBatch,
    schema: &Schema,
    reading: &Reading,
    absent: &[String],
) -> Result<RecordBatch> {
    let read = schema.fields().iter().zip(batch.columns()).map(|(field, array)| {
        let nulls = reading.nulls(field.name());
        let is_odd =
            !nulls.is_empty() && matches!(Tag::of(field), Some(Tag::WallClock | Tag::Instant));
        (field.name(), if is_odd { without(array, &nulls) } else { array.clone() })
    });
    let nulls = absent.iter().map(|name| (name, new_null_array(&DataType::Null, batch.num_rows())));
    Ok(RecordBatch::try_from_iter_with_nullable(
        read.chain(nulls).map(|(name, array)| (name, array, true)),
    )?)
}

/// `0000-00-00` names the zero date with or without its time. A real date is never made NULL, since
/// it is text only while its column happens to hold an odd one.
fn without(dates: &ArrayRef, nulls: &[String]) -> ArrayRef {
    let day = |text: &'_ str| text.split(' ').next().unwrap_or_default().to_string();
    let is_odd = |day: &String| day.contains("-00") || day.ends_with("infinity");
    let days: Vec<String> = nulls.iter().map(|null| day(null)).filter(is_odd).collect();
    let dates = dates.as_string::<i32>().iter();
    Arc::new(StringArray::from_iter(
        dates.map(|date| date.filter(|date| !days.contains(&day(date)))),
    ))
}

impl Source for DatabaseSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let mut readers = self
            .parts
            .iter()
            .map(|part| self.start(part.clone(), columns))
            .collect::<Result<_>>()?;
        let batches = std::iter::from_fn(move || {
            self.next_batch(&mut readers).inspect_err(|_| readers.clear()).transpose()
        });
        Ok(Box::new(
            batches.map(|batch| {
                Ok(batch.map(|batch| Split::new(move |rows| pick_rows(batch, rows)))?)
            }),
        ))
    }

    fn is_repeatable(&self) -> bool {
        false
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        match self.snapshot.as_ref().map_or(Ok(()), Snapshot::confirm) {
            // A failed read may leave its connection useless, and its own error says more.
            Err(cause) if self.has_failed.load(Relaxed) && !cause.is::<Setback>() => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn primary_key(&self) -> Vec<String> {
        self.primary_key.clone()
    }
}
