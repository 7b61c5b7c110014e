//! What the readers and the loader need of a database.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::{Field, SchemaRef};
use tabdelta_core::{Progress, fold_name};

use crate::address::{Address, TableName};
use crate::column::{AsText, Column};
use crate::datum::Datum;
use crate::dialect::Dialect;
use crate::error::Result;

/// How often a wait looks for a cancellation.
pub(crate) const POLL: Duration = Duration::from_millis(50);

pub(crate) type Row = Vec<Option<String>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    /// As `Write`, and a missing SQLite file is made.
    Create,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// Its quoted and qualified name.
    pub sql: String,
    pub schema: String,
    pub name: String,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    /// Why it can't be a target, if it can't.
    pub unfit: Option<String>,
}

#[derive(Debug)]
pub(crate) struct ForeignKey {
    /// The quoted names of the referring table and of the referred one.
    pub child: String,
    pub parent: String,
    /// Each referring column and the column that it refers to.
    pub columns: Vec<(String, String)>,
    /// Whether deleting a parent deletes or changes its children.
    pub cascades: bool,
}

/// One read. `from` follows the word FROM, and calls the rows `t`.
#[derive(Clone)]
pub(crate) struct Select {
    pub from: String,
    pub columns: Vec<Column>,
    pub schema: SchemaRef,
}

/// What reading a table in parallel takes: more connections, and a predicate for each of all.
#[derive(Default)]
pub(crate) struct Ranges {
    pub helpers: Vec<Box<dyn Connection>>,
    pub predicates: Vec<String>,
}

pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// Runs one statement, and returns the number of rows that it matched.
    fn execute(&mut self, sql: &str) -> Result<u64>;

    /// Runs a small query, and returns its values as text.
    fn query(&mut self, sql: &str) -> Result<Vec<Row>>;

    /// The schema of an unqualified new table, and the table if it exists.
    fn find_table(&mut self, name: &TableName) -> Result<(String, Option<Table>)>;

    /// The columns of `SELECT * FROM from`.
    fn describe(&mut self, from: &str) -> Result<Vec<Column>>;

    /// The foreign keys from and to a table.
    fn foreign_keys(&mut self, table: &Table) -> Result<Vec<ForeignKey>>;

    /// Whether `foreign_keys` can see those of every table in a schema.
    fn sees_whole_schema(&mut self, _schema: &str) -> bool {
        true
    }

    /// Starts a read-only transaction in which every read of `from` sees one state.
    fn begin_snapshot(&mut self, from: &str) -> Result<()>;

    /// Shares the snapshot among at most this many connections.
    fn split(&mut self, _table: &Table, _connections: usize) -> Result<Ranges> {
        Ok(Ranges::default())
    }

    /// The fields that will carry these columns.
    fn fields(&mut self, _from: &str, columns: &[Column], as_text: &AsText) -> Result<Vec<Field>> {
        Ok(columns.iter().map(|column| column.field(self.dialect(), as_text)).collect())
    }

    /// Streams rows to `emit`. It returns `Ok` only after the server has said that there are no more.
    fn read(
        &mut self,
        select: &Select,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()>;

    /// Adds rows, given column by column, to a staging table in the fastest way that there is.
    fn copy_in(&mut self, table: &str, columns: &[Column], values: &[Vec<Datum<'_>>])
    -> Result<()>;

    /// Takes the lock that keeps other loads of this table out, until the connection closes.
    fn try_lock(&mut self, table: &str) -> Result<bool>;

    /// Returns `false` if readers are in the way and it should be tried again.
    fn try_commit(&mut self) -> Result<bool> {
        self.execute("COMMIT").map(|_| true)
    }
}

impl dyn Connection + '_ {
    /// The first value of a query's first row.
    pub fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.query(sql)?.into_iter().flatten().next().flatten())
    }

    pub fn count(&mut self, from: &str) -> Result<u64> {
        Ok(self.value(&format!("SELECT count(*) FROM {from}"))?.unwrap_or_default().parse()?)
    }

    pub fn any(&mut self, from: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT 1 FROM {from} LIMIT 1"))?.is_empty())
    }
}

/// A connection that a reader's thread and its owner take turns on.
#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<Box<dyn Connection>>>);

impl Shared {
    pub fn new(connection: Box<dyn Connection>) -> Self {
        Shared(Arc::new(Mutex::new(connection)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Box<dyn Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn connect(address: &Address, access: Access) -> Result<Box<dyn Connection>> {
    Ok(match address.dialect {
        Dialect::Postgres => Box::new(crate::postgres::Postgres::connect(address)?),
        Dialect::MySql => Box::new(crate::mysql::MySql::connect(address, access)?),
        Dialect::Sqlite => Box::new(crate::sqlite::Sqlite::open(address, access)?),
    })
}

/// Tries until `attempt` succeeds, fails, or the job is cancelled.
pub(crate) fn persist(
    progress: &Progress,
    mut attempt: impl FnMut() -> Result<bool>,
) -> Result<()> {
    while !attempt()? {
        progress.check()?;
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Of catalog rows that start with a schema and a name, the one that was meant: the exact match,
/// else the only one that differs in case.
pub(crate) fn choose_table(rows: Vec<Row>, typed: &TableName) -> Result<Option<Row>> {
    let matching = |same: &dyn Fn(&str, &str) -> bool| -> Vec<&Row> {
        let is =
            |found: &Option<String>, typed: &str| same(found.as_deref().unwrap_or_default(), typed);
        rows.iter()
            .filter(|row| {
                is(&row[1], &typed.name) && typed.schema.iter().all(|schema| is(&row[0], schema))
            })
            .collect()
    };
    match (&matching(&|a, b| a == b)[..], &matching(&|a, b| fold_name(a) == fold_name(b))[..]) {
        ([row], _) | (_, [row]) => Ok(Some((*row).clone())),
        (_, []) => Ok(None),
        _ => Err("several tables have that name but for its case; spell it exactly".into()),
    }
}

/// A catalog row's values, with NULL as empty text.
pub(crate) fn texts<const N: usize>(row: Row) -> [String; N] {
    let mut values = row.into_iter();
    std::array::from_fn(|_| values.next().flatten().unwrap_or_default())
}

/// Gathers rows of: the constraint, the child's schema and name, the parent's, a column of each,
/// and 1 if it cascades. A constraint's rows come together.
pub(crate) fn group_foreign_keys(dialect: Dialect, rows: Vec<Row>) -> Vec<ForeignKey> {
    let rows: Vec<[String; 8]> = rows.into_iter().map(texts).collect();
    let key = |rows: &[[String; 8]]| ForeignKey {
        child: dialect.qualified(&rows[0][1], &rows[0][2]),
        parent: dialect.qualified(&rows[0][3], &rows[0][4]),
        columns: rows.iter().map(|row| (row[5].clone(), row[6].clone())).collect(),
        cascades: rows[0][7] == "1",
    };
    rows.chunk_by(|a, b| a[..3] == b[..3]).map(key).collect()
}
