//! Incremental capture: which keys of a source's table have moved since the last sync.
//!
//! Every method yields only keys. Their rows are then read from one snapshot of the table, which folds
//! any number of events into each key's final state, and has every value that a log leaves out. A key
//! too many does no harm, so a method has just one duty: never to pass a change that the snapshot
//! can't see yet.

mod binlog;
mod binlog_keys;
mod captured;
mod cascades;
mod horizon;
mod key_set;
mod log_table;
mod pgoutput;
mod position;
mod setup;
mod shape;
mod slot;
mod timestamp;
mod trigger;

use std::time::Duration;

pub use captured::{Captured, Consumption, Moved, Prepared};
pub use position::Position;
pub use setup::CaptureStatus;
use tabdelta_core::find_column;

use crate::address::Address;
use crate::column::Column;
use crate::connection::{Access, Connection, Table, connect};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::source::find_table;

/// How to learn which rows of a source have moved.
#[derive(Clone, Debug, PartialEq)]
pub enum Capture {
    /// By a column that every write sets to the time.
    Timestamp {
        /// That column.
        cursor: String,
        /// How far before the last high mark to start. The default is a minute, and an hour more
        /// where the column has no zone, for the night on which clocks go back.
        overlap: Option<Duration>,
        /// Whether to pass over all keys, for the deletes.
        finds_deletes: bool,
    },
    /// By a table in which the application notes each changed key.
    LogTable {
        /// Its name, in the schema of the source's table.
        table: String,
        /// Its rising number. The default is its primary key.
        cursor: Option<String>,
    },
    /// By triggers that fill a table of tabdelta's.
    Trigger,
    /// By PostgreSQL's logical decoding, or MySQL's row binlog.
    Log,
}

impl Capture {
    /// The method's name on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Capture::Timestamp { .. } => "timestamp",
            Capture::LogTable { .. } => "log-table",
            Capture::Trigger => "trigger",
            Capture::Log => "log",
        }
    }
}

/// A source's table, as one target captures it.
struct Watched {
    address: Address,
    method: Capture,
    table: Table,
    key: Vec<Column>,
    /// The name of whatever is installed for it.
    name: String,
    progress: std::sync::Arc<tabdelta_core::Progress>,
}

/// What a method found in a snapshot.
struct Found {
    /// What follows FROM to give rows `t` with the moved keys, or why they can't be known.
    keys: Result<String, String>,
    next: position::Place,
    /// Whether rows can have gone without their keys being among those.
    hides_deletes: bool,
    note: Option<String>,
    /// What to run on the source once the target has committed.
    consumption: Box<dyn Iterator<Item = String> + Send>,
}

impl Found {
    fn new(keys: Result<String, String>, next: position::Place) -> Found {
        Found {
            keys,
            next,
            hides_deletes: false,
            note: None,
            consumption: Box::new(std::iter::empty()),
        }
    }
}

/// Why a method has no keys when it was given no place to start from. The caller knows better.
const NO_START: &str = "there is no position to start from";

impl Watched {
    /// Without a `key`, the table's primary key is taken.
    fn open(
        [from, to]: [&Address; 2],
        method: &Capture,
        key: &[String],
        access: Access,
        progress: &std::sync::Arc<tabdelta_core::Progress>,
    ) -> Result<(Watched, Box<dyn Connection>)> {
        let mut connection = connect(from, access)?;
        let table = find_table(&mut *connection, from)?;
        match (method, from.dialect) {
            (Capture::Log, Dialect::Sqlite) => {
                return Err("SQLite has no log to read; use --capture trigger".into());
            }
            (Capture::Log | Capture::Trigger, _) if table.unfit.is_some() => {
                return Err(format!(
                    "--capture {} needs a table with transactions, and no view",
                    method.name()
                )
                .into());
            }
            _ => {}
        }
        let key = if key.is_empty() { &table.primary_key } else { key };
        if key.is_empty() {
            return Err("it has no primary key, so capture needs -k".into());
        }
        let key =
            key.iter().map(|name| column(&table, "-k", name).cloned()).collect::<Result<_>>()?;
        let name = installed_name([from, to], &table.schema, &table.name);
        Ok((
            Watched {
                address: from.clone(),
                method: method.clone(),
                table,
                key,
                name,
                progress: progress.clone(),
            },
            connection,
        ))
    }

    fn dialect(&self) -> Dialect {
        self.address.dialect
    }

    /// The key's columns in SQL, each behind `prefix`.
    fn key_list(&self, prefix: &str) -> String {
        self.dialect().list(prefix, self.key.iter().map(|column| &column.name))
    }

    /// The keys of the rows `t` of a table that meet a condition.
    fn keys_of(&self, table: &str, condition: &str) -> String {
        format!("(SELECT {} FROM {table} t WHERE {condition}) t", self.key_list("t."))
    }
}

fn column<'a>(table: &'a Table, option: &'static str, name: &str) -> Result<&'a Column> {
    let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    Ok(&table.columns[find_column(option, name, &names, &table.name)?])
}

/// The path of a SQLite file depends on where a command runs, so only its last part counts.
fn database_name(address: &Address) -> Option<&str> {
    address.database.as_deref()?.rsplit('/').next()
}

/// Each target consumes its own changes. Logins are left out, since an owner may install for another user.
fn installed_name([from, to]: [&Address; 2], schema: &str, table: &str) -> String {
    let database = from.database.as_deref().filter(|_| from.dialect == Dialect::Postgres);
    let (port, target) = (to.port.map(|port| port.to_string()), to.table.as_ref());
    let parts = [
        database,
        Some(schema),
        Some(table),
        to.host.as_deref(),
        port.as_deref(),
        database_name(to),
        target.and_then(|table| table.schema.as_deref()),
        target.map(|table| table.name.as_str()),
    ];
    let pair = parts.map(Option::unwrap_or_default).join("\0").to_lowercase();
    format!("tabdelta_{:016x}", xxhash_rust::xxh3::xxh3_64(pair.as_bytes()))
}

fn not_installed(what: impl std::fmt::Display) -> tabdelta_core::BoxError {
    format!("{what}; run `tabdelta capture install` with the same --from, --to, --capture and -k")
        .into()
}
