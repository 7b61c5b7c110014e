//! PostgreSQL.

mod catalog;
mod connect;
mod parameters;
mod passfile;
mod read;
mod service;
mod settings;
mod snapshot;
mod tls;

use std::io::Write;

use arrow_array::RecordBatch;
use postgres::{Client, SimpleQueryMessage};
use tabdelta_core::BoxError;

use crate::address::{Address, TableName};
use crate::column::Column;
use crate::connection::{Connection, ForeignKey, Ranges, Row, Select, Table};
use crate::datum::Datum;
use crate::dialect::Dialect;
use crate::error::Result;
use crate::tab_separated;

const DIALECT: Dialect = Dialect::Postgres;

/// Pins every setting that shapes a value's text.
pub(crate) const TEXT_FORMS: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres';
SET extra_float_digits = 3; SET bytea_output = 'hex'; SET lc_monetary = 'C'; SET xmloption = 'content';
SET standard_conforming_strings = on; SET array_nulls = on";

/// Turns hidden rows into an error, keeps the order of rows steady, and lets a session wait.
const SESSION: &str = "SET row_security = off; SET jit = off; SET synchronize_seqscans = off;
    SET idle_in_transaction_session_timeout = 0;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'";

pub(crate) struct Postgres {
    client: Client,
    address: Address,
    _canceller: connect::Canceller,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Self> {
        let (client, _canceller) =
            connect::Settings::resolve(address)?.connect(&format!("{TEXT_FORMS}; {SESSION}"))?;
        Ok(Postgres { client, address: address.clone(), _canceller })
    }
}

impl Connection for Postgres {
    fn dialect(&self) -> Dialect {
        DIALECT
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.client.execute(sql, &[]).map_err(explain)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).map(String::from)).collect())
            }
            _ => None,
        };
        Ok(self.client.simple_query(sql).map_err(explain)?.into_iter().filter_map(row).collect())
    }

    fn find_table(&mut self, name: &TableName) -> Result<(String, Option<Table>)> {
        catalog::find_table(self, name)
    }

    fn describe(&mut self, from: &str) -> Result<Vec<Column>> {
        let statement = self.client.prepare(&format!("SELECT * FROM {from}")).map_err(explain)?;
        catalog::describe(self, statement.columns())
    }

    fn foreign_keys(&mut self, table: &Table) -> Result<Vec<ForeignKey>> {
        catalog::foreign_keys(self, table)
    }

    fn begin_snapshot(&mut self, from: &str) -> Result<()> {
        snapshot::begin(self, from)
    }

    fn split(&mut self, table: &Table, connections: usize) -> Result<Ranges> {
        snapshot::share(self, table, connections)
    }

    fn read(
        &mut self,
        select: &Select,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        read::read(&mut self.client, select, emit)
    }

    fn copy_in(&mut self, table: &str, _: &[Column], values: &[Vec<Datum<'_>>]) -> Result<()> {
        let mut copy = self.client.copy_in(&format!("COPY {table} FROM STDIN")).map_err(explain)?;
        copy.write_all(&tab_separated::encode(values, "\\\\x"))?;
        copy.finish().map(drop).map_err(explain)
    }

    fn try_lock(&mut self, table: &str) -> Result<bool> {
        let key = xxhash_rust::xxh3::xxh3_64(format!("tabdelta {table}").as_bytes()) as i64;
        Ok(self
            .client
            .query_one("SELECT pg_try_advisory_lock($1)", &[&key])
            .map_err(explain)?
            .get(0))
    }
}

/// The driver's own message is only "db error".
fn explain(error: postgres::Error) -> BoxError {
    match (error.as_db_error(), std::error::Error::source(&error)) {
        (Some(server), _) => {
            let details = [server.detail(), server.where_().and_then(|place| place.lines().next())];
            details
                .into_iter()
                .flatten()
                .fold(server.message().to_string(), |text, detail| format!("{text} ({detail})"))
                .into()
        }
        (None, Some(cause)) => format!("{error}: {cause}").into(),
        (None, None) => error.into(),
    }
}
