//! MySQL and MariaDB.

mod catalog;
mod connect;
mod read;
mod tunnel;

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use arrow_array::RecordBatch;
use mysql::binlog::events::Event;
use mysql::prelude::Queryable;
use mysql::{BinlogDumpFlags, BinlogRequest, Conn, LocalInfileHandler, Value};
use tabdelta_core::BoxError;

use crate::address::{Address, TableName};
use crate::column::{Class, Column};
use crate::connection::{Access, Connection, ForeignKey, Row, Select, Table};
use crate::datum::Datum;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::tab_separated;

pub(crate) use catalog::class;

const DIALECT: Dialect = Dialect::MySql;

/// A server's default `sql_select_limit` would cut a table short without a word.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, sql_select_limit = 18446744073709551615,
    net_write_timeout = 86400, wait_timeout = 604800, sql_safe_updates = 0";

/// Strict, but for the odd dates and the zero in an auto-increment column that a source may hold.
pub(crate) const WRITE_MODE: &str = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";

/// The errors of a server that forbids LOAD DATA LOCAL: old ones, MySQL 8 and MariaDB.
const LOCAL_DATA_FORBIDDEN: [u16; 3] = [1148, 3948, 4166];

/// Warnings about deprecated syntax and about the binary log, which say nothing of the data.
const HARMLESS_WARNINGS: [&str; 3] = ["1287", "1592", "1681"];

pub(crate) struct MySql {
    connection: Conn,
    may_load_data: bool,
}

impl MySql {
    pub fn connect(address: &Address, access: Access) -> Result<Self> {
        let mut connection = connect::Settings::resolve(address)?.connect()?;
        connection.query_drop(SESSION).map_err(explain)?;
        if access != Access::Read {
            connection.query_drop(WRITE_MODE).map_err(explain)?;
            // Its reads lock what they see, so a check still holds when the write follows.
            connection
                .query_drop("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE")
                .map_err(explain)?;
        }
        Ok(MySql { connection, may_load_data: true })
    }

    /// Returns `false` if the server forbids it.
    fn load_data(
        &mut self,
        table: &str,
        columns: &[Column],
        values: &[Vec<Datum<'_>>],
    ) -> Result<bool> {
        let (mut targets, mut assignments) = (Vec::new(), Vec::new());
        for (at, column) in columns.iter().enumerate() {
            let decoded = (column.class == Class::Binary || column.sql_type.starts_with("bit"))
                .then(|| format!("UNHEX(@v{at})"));
            targets.push(if decoded.is_some() {
                format!("@v{at}")
            } else {
                DIALECT.quote(&column.name)
            });
            assignments
                .extend(decoded.map(|value| format!("{} = {value}", DIALECT.quote(&column.name))));
        }
        let set = if assignments.is_empty() { "" } else { " SET " };
        let load = format!(
            "LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({}){set}{}",
            targets.join(", "),
            assignments.join(", ")
        );
        // Whatever file the server asks for, it gets these rows and nothing from the disk.
        let text = tab_separated::encode(values, "");
        self.connection.set_local_infile_handler(Some(LocalInfileHandler::new(
            // Each flush ends a packet, which must fit the server's `max_allowed_packet`.
            move |_, server| {
                text.chunks(16_000)
                    .try_for_each(|part| server.write_all(part).and_then(|()| server.flush()))
            },
        )));
        let loaded = self.connection.query_drop(load);
        self.connection.set_local_infile_handler(None);
        match loaded {
            Err(mysql::Error::MySqlError(error)) if LOCAL_DATA_FORBIDDEN.contains(&error.code) => {
                Ok(false)
            }
            other => other.map_err(explain).and_then(|()| self.refuse_warnings()).map(|()| true),
        }
    }

    fn refuse_warnings(&mut self) -> Result<()> {
        if self.connection.warnings() == 0 {
            return Ok(());
        }
        let warnings = self.query("SHOW WARNINGS")?.into_iter().map(crate::connection::texts);
        let mut serious = warnings.filter(|[level, code, _]| {
            level != "Note" && !HARMLESS_WARNINGS.contains(&code.as_str())
        });
        serious.next().map_or(Ok(()), |[_, _, message]| Err(message.into()))
    }
}

impl Connection for MySql {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.connection.query_drop(sql).map_err(explain)?;
        let matched = self.connection.affected_rows();
        self.refuse_warnings().map(|()| matched)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        self.connection
            .query_map(sql, |row: mysql::Row| row.unwrap().into_iter().map(text).collect())
            .map_err(explain)
    }

    fn find_table(&mut self, name: &TableName) -> Result<(String, Option<Table>)> {
        catalog::find_table(self, name)
    }

    fn describe(&mut self, from: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prep(format!("SELECT * FROM {from}")).map_err(explain)?;
        Ok(statement.columns().iter().map(catalog::describe).collect())
    }

    fn foreign_keys(&mut self, table: &Table) -> Result<Vec<ForeignKey>> {
        catalog::foreign_keys(self, table)
    }

    /// The catalog hides tables without a word. But only a user with rights on the whole database
    /// is told that a table is missing, and not that it is forbidden.
    fn sees_whole_schema(&mut self, schema: &str) -> bool {
        const FORBIDDEN: u16 = 1142;
        let probe = self.connection.query_drop(format!(
            "SELECT 1 FROM {}",
            DIALECT.qualified(schema, "tabdelta no such table")
        ));
        !matches!(probe, Err(mysql::Error::MySqlError(error)) if error.code == FORBIDDEN)
    }

    fn begin_snapshot(&mut self, _: &str) -> Result<()> {
        self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").map(drop)
    }

    fn read(
        &mut self,
        select: &Select,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        read::read(&mut self.connection, select, emit)
    }

    fn copy_in(
        &mut self,
        table: &str,
        columns: &[Column],
        values: &[Vec<Datum<'_>>],
    ) -> Result<()> {
        self.may_load_data = self.may_load_data && self.load_data(table, columns, values)?;
        match self.may_load_data {
            true => Ok(()),
            false => DIALECT
                .inserts(table, values)
                .iter()
                .try_for_each(|insert| self.execute(insert).map(drop)),
        }
    }

    fn try_lock(&mut self, table: &str) -> Result<bool> {
        // A lock's name has at most 64 characters.
        let name = xxhash_rust::xxh3::xxh3_128(table.to_lowercase().as_bytes());
        Ok(self.query(&format!("SELECT GET_LOCK('tabdelta {name:x}', 0)"))? == [[Some("1".into())]])
    }
}

/// The events of a binlog from an offset on, and then those of later files, as far as they go now.
pub(crate) fn binlog_events(
    address: &Address,
    file: &str,
    offset: u64,
) -> Result<impl Iterator<Item = Result<Event>> + use<>> {
    let mut connection = connect::Settings::resolve(address)?.connect()?;
    // MariaDB would otherwise disguise its own kinds of event as statements.
    connection.query_drop("SET @mariadb_slave_capability = 4").map_err(explain)?;
    // A server drops the earlier of two readers that have one id.
    let id = RandomState::new().hash_one(0) as u32 | 1 << 31;
    let request = BinlogRequest::new(id)
        .with_filename(file.as_bytes())
        .with_pos(offset)
        .with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
    Ok(connection.get_binlog_stream(request).map_err(explain)?.map(|event| event.map_err(explain)))
}

/// The driver wraps every message in the name of its own type.
fn explain(error: mysql::Error) -> BoxError {
    match error {
        mysql::Error::MySqlError(server) => server.message.into(),
        mysql::Error::IoError(cause) => cause.into(),
        mysql::Error::CodecError(cause) => format!("the connection was lost ({cause})").into(),
        mysql::Error::DriverError(cause) => cause.into(),
        mysql::Error::TlsError(cause) => format!("TLS failed: {cause}").into(),
        other => other.into(),
    }
}
