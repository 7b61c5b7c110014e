//! A table, view or query as a source for the engine.

use std::collections::VecDeque;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tabdelta_core::{Progress, ReadError, Source, Split, Splits, catch_panic, pick_rows};

use crate::address::Address;
use crate::column::{AsText, Column};
use crate::connection::{Access, Connection, POLL, Ranges, Select, Shared, Table, connect};
use crate::error::Result;

/// Batches that a connection may read ahead of the engine.
const READ_AHEAD: usize = 2;

/// How to read a database.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The most connections that one table is read on.
    pub connections: usize,
    /// The columns that are read as text.
    pub as_text: AsText,
    /// Lets a cancellation end the wait for a slow server.
    pub progress: Arc<Progress>,
}

/// Rows from one snapshot of a database. Each pass sees the same rows, in any order.
pub struct DatabaseSource {
    name: String,
    columns: Vec<Column>,
    /// The fields of those columns, and then of any that are NULL throughout.
    schema: SchemaRef,
    primary_key: Vec<String>,
    /// Each connection, and what it selects from.
    parts: Vec<(Shared, String)>,
    progress: Arc<Progress>,
}

impl DatabaseSource {
    /// Connects, and takes the snapshot.
    pub fn open(address: &Address, options: &ReadOptions) -> Result<Self, ReadError> {
        let mut connection = connect(address, Access::Read)?;
        if let Some(from) = address.query_as_table() {
            connection.begin_snapshot(&from)?;
            let columns = connection.describe(&from)?;
            return Ok(Self::within(
                address.to_string(),
                Shared::new(connection),
                from,
                columns,
                options,
            )?);
        }
        let table = find_table(&mut *connection, address)?;
        Ok(Self::of_table(
            address.to_string(),
            connection,
            &table,
            table.columns.clone(),
            "TRUE",
            options,
        )?)
    }

    /// The rows of a table that meet `filter`, on as many connections as help.
    pub(crate) fn of_table(
        name: String,
        mut connection: Box<dyn Connection>,
        table: &Table,
        columns: Vec<Column>,
        filter: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        connection.begin_snapshot(&format!("{} t WHERE {filter}", table.sql))?;
        Self::in_snapshot(name, Shared::new(connection), table, columns, filter, options)
    }

    /// The same, for a connection that has its snapshot already.
    pub(crate) fn in_snapshot(
        name: String,
        connection: Shared,
        table: &Table,
        columns: Vec<Column>,
        filter: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        let from = format!("{} t WHERE {filter}", table.sql);
        let Ranges { helpers, predicates } = connection.lock().split(table, options.connections)?;
        let source = Self::within(name, connection, from, columns, options)?;
        let mut source = DatabaseSource { primary_key: table.primary_key.clone(), ..source };
        let from = source.parts[0].1.clone();
        source.parts.extend(helpers.into_iter().map(|helper| (Shared::new(helper), from.clone())));
        source
            .parts
            .iter_mut()
            .zip(predicates)
            .for_each(|((_, from), range)| *from += &format!(" AND {range}"));
        Ok(source)
    }

    /// Rows as one connection sees them, in whatever transaction it has.
    pub(crate) fn within(
        name: String,
        connection: Shared,
        from: String,
        columns: Vec<Column>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let fields = connection.lock().fields(&from, &columns, &options.as_text)?;
        let empty = Self::empty(name, options);
        Ok(DatabaseSource {
            columns,
            schema: Arc::new(Schema::new(fields)),
            parts: vec![(connection, from)],
            ..empty
        })
    }

    pub(crate) fn empty(name: String, options: &ReadOptions) -> Self {
        DatabaseSource {
            name,
            columns: Vec::new(),
            schema: Arc::new(Schema::empty()),
            primary_key: Vec::new(),
            parts: Vec::new(),

            progress: options.progress.clone(),
        }
    }

    /// Adds columns that the table does not have yet.
    pub(crate) fn with_null_columns<'a>(self, names: impl Iterator<Item = &'a String>) -> Self {
        let nulls = names.map(|name| Arc::new(Field::new(name, DataType::Null, true)));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain(nulls).collect();
        DatabaseSource { schema: Arc::new(Schema::new(fields)), ..self }
    }

    fn start(
        &self,
        (connection, from): (Shared, String),
        wanted: &[usize],
    ) -> Result<Receiver<Result<Option<RecordBatch>>>> {
        let (read, absent) = wanted.split_at(wanted.partition_point(|&at| at < self.columns.len()));
        let columns = read.iter().map(|&at| self.columns[at].clone()).collect();
        let select = Select { from, columns, schema: Arc::new(self.schema.project(read)?) };
        let absent: Vec<String> =
            absent.iter().map(|&at| self.schema.field(at).name().clone()).collect();
        let (sender, receiver) = sync_channel(READ_AHEAD);

        // It is not joined, so that a failed job never waits for a slow server.
        std::thread::Builder::new().spawn(move || {
            let mut emit = |batch| {
                Ok(sender
                    .send(Ok(Some(with_nulls(batch, &absent)?)))
                    .map_err(|_| "nobody is listening")?)
            };
            let ended = catch_panic(|| connection.lock().read(&select, &mut emit));
            // The owner may now close the connection, which frees a SQLite file for a writer.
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
                Ok(Err(cause)) => return Err(cause),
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

pub(crate) fn find_table(connection: &mut dyn Connection, address: &Address) -> Result<Table> {
    let name = address.table.as_ref().ok_or("name a table after #, or give a --query")?;
    Ok(connection
        .find_table(name)?
        .1
        .ok_or("there is no such table or view, or this user may not see it")?)
}

fn with_nulls(batch: RecordBatch, names: &[String]) -> Result<RecordBatch> {
    let read = batch
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name())
        .zip(batch.columns().iter().cloned());
    let nulls = names.iter().map(|name| (name, new_null_array(&DataType::Null, batch.num_rows())));
    Ok(RecordBatch::try_from_iter_with_nullable(
        read.chain(nulls).map(|(name, array)| (name, array, true)),
    )?)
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
        Ok(())
    }

    fn primary_key(&self) -> Vec<String> {
        self.primary_key.clone()
    }
}
