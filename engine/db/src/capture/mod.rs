//! Incremental capture: which keys of a source's table have moved since the last sync.
//!
//! Every method yields only keys. Their rows are then read from one snapshot of the table, which folds
//! any number of events into each key's final state, and has every value that a log leaves out. A key
//! too many does no harm, so a method has just one duty: never to pass a change that the snapshot
//! can't see yet.

mod captured;
mod key_set;
mod log_table;
mod position;
mod setup;
mod shape;
mod timestamp;
pub(crate) mod trigger;
mod watcher;

use std::time::Duration;

pub use captured::{Captured, Consumption, Moved, Prepared};
pub(crate) use key_set::KeySet;
pub(crate) use position::Bookmark;
pub use position::Position;
pub use setup::CaptureStatus;
use tabdelta_core::find_column;
use tabdelta_load::Patience;
pub(crate) use timestamp::time_literal;
pub(crate) use watcher::{Horizon, Log, LogPoint, Triggers, Watcher};

use crate::Result;
use crate::address::Address;
use crate::backend::Backend;
use crate::catalog::Relation;
use crate::column::Column;
use crate::connection::{Access, Connection, connect};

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
    /// By the database's own log of changes.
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
pub(crate) struct Watched {
    pub address: Address,
    pub method: Capture,
    pub table: Relation,
    pub key: Vec<Column>,
    /// The name of whatever is installed for it.
    pub name: String,
    pub patience: Patience,
    watcher: &'static dyn Watcher,
}

/// What a method found in a snapshot.
pub(crate) struct Found {
    /// What follows FROM to give rows `t` with the moved keys, or why they can't be known.
    pub keys: Result<String, String>,
    pub next: Bookmark,
    /// Whether rows can have gone without their keys being among those.
    pub hides_deletes: bool,
    pub note: Option<String>,
    /// What to run on the source once the target has committed.
    pub consumption: Box<dyn Iterator<Item = String> + Send>,
}

impl Found {
    pub fn new(keys: Result<String, String>, next: Bookmark) -> Found {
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
pub(crate) const NO_START: &str = "there is no position to start from";

fn watcher_of(backend: &'static dyn Backend) -> Result<&'static dyn Watcher> {
    Ok(backend.watcher().ok_or("changes can't be captured from this kind of database")?)
}

impl Watched {
    /// Without a `key`, the table's primary key is taken. The connection is in no transaction.
    fn open(
        [from, to]: [&Address; 2],
        method: &Capture,
        key: &[String],
        access: Access,
        patience: &Patience,
    ) -> Result<(Watched, Box<dyn Connection>)> {
        let watcher = watcher_of(from.backend)?;
        let (table, connection) = patience.persist(&format!("a lock on {from}"), |_| {
            let mut connection = connect(from, access, &patience.progress)?;
            let table = connection.find_table(from.named_table()?)?;
            connection.commit().map(|()| (table, connection))
        })?;
        let table = table.ok_or(crate::snapshot::NO_TABLE)?;
        if *method == Capture::Log && watcher.log().is_none() {
            return Err("this kind of database has no log to read; use --capture trigger".into());
        } else if matches!(method, Capture::Log | Capture::Trigger) && table.unfit.is_some() {
            return Err(format!(
                "--capture {} needs a table with transactions, and no view",
                method.name()
            )
            .into());
        }
        let key = if key.is_empty() { &table.primary_key } else { key };
        if key.is_empty() {
            return Err("it has no primary key, so capture needs -k".into());
        }
        let key =
            key.iter().map(|name| column(&table, "-k", name).cloned()).collect::<Result<_>>()?;
        let (name, patience) =
            (installed_name([from, to], &table.schema, &table.name), patience.clone());
        Ok((
            Watched {
                address: from.clone(),
                method: method.clone(),
                table,
                key,
                name,
                patience,
                watcher,
            },
            connection,
        ))
    }

    fn backend(&self) -> &'static dyn Backend {
        self.address.backend
    }

    /// The log that it is captured by, if it is.
    fn log(&self) -> Option<&'static dyn Log> {
        self.watcher.log().filter(|_| self.method == Capture::Log)
    }

    /// The key's columns in SQL, each behind `prefix`.
    pub fn key_list(&self, prefix: &str) -> String {
        self.backend().list(prefix, self.key.iter().map(|column| &column.name))
    }

    /// The keys of the rows `t` of a table that meet a condition.
    fn keys_of(&self, table: &str, condition: &str) -> String {
        format!("(SELECT {} FROM {table} t WHERE {condition}) t", self.key_list("t."))
    }
}

fn column<'a>(table: &'a Relation, option: &'static str, name: &str) -> Result<&'a Column> {
    let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    Ok(&table.columns[find_column(option, name, &names, &table.name)?])
}

/// The path of a file depends on where a command runs, so only its last part counts.
fn database_name(address: &Address) -> Option<&str> {
    address.database.as_deref()?.rsplit('/').next()
}

/// Each target consumes its own changes. Logins are left out, since an owner may install for another user.
fn installed_name([from, to]: [&Address; 2], schema: &str, table: &str) -> String {
    let spans = from.backend.watcher().is_some_and(|watcher| watcher.names_span_databases());
    let database = from.database.as_deref().filter(|_| spans);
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

pub(crate) fn not_installed(what: impl std::fmt::Display) -> tabdelta_core::BoxError {
    format!("{what}; run `tabdelta capture install` with the same --from, --to, --capture and -k")
        .into()
}
