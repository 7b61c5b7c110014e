//! SQLite, which is built in.

mod catalog;
mod locks;
mod open;
mod read;

use std::path::PathBuf;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, params_from_iter};

use crate::address::{Address, TableName};
use crate::column::{AsText, Column};
use crate::connection::{Access, Connection, ForeignKey, Row, Select, Table};
use crate::datum::Datum;
use crate::dialect::Dialect;
use crate::error::Result;

pub(crate) use catalog::column;
pub use locks::share_process_with_another_sqlite;

const DIALECT: Dialect = Dialect::Sqlite;

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    /// A file that this connection made. It is removed unless something is committed to it.
    made: Option<PathBuf>,
}

impl Sqlite {
    pub fn open(address: &Address, access: Access) -> Result<Self> {
        let (connection, made) = open::open(address, access)?;
        Ok(Sqlite { connection, made })
    }

    /// Returns `false` if another connection is in the way.
    fn attempt(&mut self, sql: &str) -> Result<bool> {
        // The caller waits instead, where it can be cancelled.
        self.connection.busy_timeout(Duration::ZERO)?;
        match self.connection.execute_batch(sql) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        let _ = self.connection.execute_batch("ROLLBACK");
        if let Some(path) = self.made.take()
            && self.attempt("BEGIN IMMEDIATE").is_ok_and(|locked| locked)
            && path.metadata().is_ok_and(|file| file.len() == 0)
        {
            let _ = std::fs::remove_file(path);
        }
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        Ok(self.connection.execute(sql, [])? as u64)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut statement = self.connection.prepare(sql)?;
        let columns = 0..statement.column_count();
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Null => None,
            ValueRef::Integer(integer) => Some(integer.to_string()),
            ValueRef::Real(real) => Some(real.to_string()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                Some(String::from_utf8_lossy(bytes).into_owned())
            }
        };
        let rows = statement
            .query_map([], |row| columns.clone().map(|at| row.get_ref(at).map(text)).collect())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn find_table(&mut self, name: &TableName) -> Result<(String, Option<Table>)> {
        Ok(("main".into(), catalog::find_table(self, name)?))
    }

    fn describe(&mut self, from: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prepare(&format!("SELECT * FROM {from}"))?;
        let column = |column: &rusqlite::Column<'_>| {
            catalog::column(column.name(), column.decl_type().unwrap_or_default())
        };
        Ok(statement.columns().iter().map(column).collect())
    }

    fn foreign_keys(&mut self, table: &Table) -> Result<Vec<ForeignKey>> {
        catalog::foreign_keys(self, table)
    }

    fn begin_snapshot(&mut self, _: &str) -> Result<()> {
        self.execute("BEGIN").map(drop)
    }

    fn fields(&mut self, from: &str, columns: &[Column], _: &AsText) -> Result<Vec<Field>> {
        read::fields(&self.connection, from, columns)
    }

    fn read(
        &mut self,
        select: &Select,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        read::read(&self.connection, select, emit)
    }

    fn copy_in(&mut self, table: &str, _: &[Column], values: &[Vec<Datum<'_>>]) -> Result<()> {
        let mut insert = self.connection.prepare(&format!(
            "INSERT INTO {table} VALUES ({})",
            vec!["?"; values.len()].join(", ")
        ))?;
        for row in 0..values.first().map_or(0, Vec::len) {
            insert.execute(params_from_iter(values.iter().map(|column| {
                ToSqlOutput::Borrowed(match &column[row] {
                    Datum::Null => ValueRef::Null,
                    Datum::Integer(integer) => ValueRef::Integer(*integer),
                    Datum::Real(real) => ValueRef::Real(*real),
                    Datum::Text(text) => ValueRef::Text(text.as_bytes()),
                    Datum::Blob(bytes) => ValueRef::Blob(bytes),
                })
            })))?;
        }
        Ok(())
    }

    /// SQLite's only lock is the write transaction itself, so this begins it.
    fn try_lock(&mut self, _: &str) -> Result<bool> {
        Ok(!self.connection.is_autocommit() || self.attempt("BEGIN IMMEDIATE")?)
    }

    fn try_commit(&mut self) -> Result<bool> {
        self.attempt("COMMIT")
    }
}
