//! The connection that holds a target's lock and its one transaction.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use tabdelta_core::{BoxError, Error, Stage};

use super::LoadOptions;
use crate::address::Address;
use crate::connection::{Access, ForeignKey, Shared, Table, connect, persist};
use crate::dialect::Dialect;
use crate::error::Result;
use crate::source::ReadOptions;

/// A connection to a target's database. Dropped before [`Session::commit`], it changes nothing.
pub struct Session {
    pub(super) address: Address,
    pub(super) connection: Shared,
    pub(super) read: ReadOptions,
    /// Whether the server has been told not to enforce foreign keys.
    pub(super) is_unenforced: AtomicBool,
    /// The kind of each staging table so far.
    staging_tables: Mutex<Vec<String>>,
    /// What takes back the definitions that MySQL has committed by itself.
    undo: Mutex<Vec<String>>,
}

/// A table that no other load can touch while the session lasts. It may not exist yet.
pub struct Locked {
    pub(super) address: Address,
    pub(super) table: Table,
    pub(super) exists: bool,
    pub(super) foreign_keys: Vec<ForeignKey>,
    /// Whether the user can see every table in the schema that might refer to it.
    pub(super) sees_all_references: bool,
}

impl Locked {
    /// The columns of its primary key.
    pub fn primary_key(&self) -> &[String] {
        &self.table.primary_key
    }

    /// Its qualified name, and those of the tables that it refers to.
    pub fn references(&self) -> (String, Vec<String>) {
        let own = self
            .foreign_keys
            .iter()
            .filter(|key| key.child == self.table.sql && !key.is_to_itself());
        (self.table.sql.clone(), own.map(|key| key.parent.clone()).collect())
    }

    /// The names of its columns, in order.
    pub fn column_names(&self) -> Vec<&str> {
        self.table.columns.iter().map(|column| column.name.as_str()).collect()
    }
}

impl Session {
    /// Connects to the database of `address`.
    pub fn open(
        address: &Address,
        may_create: bool,
        read: ReadOptions,
    ) -> tabdelta_core::Result<Session> {
        let connection = connect(address, if may_create { Access::Create } else { Access::Write });
        Ok(Session {
            connection: Shared::new(connection.map_err(|cause| failed(address, cause))?),
            address: address.clone(),
            read,
            is_unenforced: AtomicBool::new(false),
            staging_tables: Mutex::default(),
            undo: Mutex::default(),
        })
    }

    /// Waits until no other load has any of the tables. Take the sources' snapshots after this, so
    /// that a load that waited never writes older data.
    pub fn lock(&self, tables: &[(&Address, &LoadOptions)]) -> tabdelta_core::Result<Vec<Locked>> {
        self.read.progress.enter(Stage::Lock);
        let look = || {
            tables
                .iter()
                .map(|(address, _)| self.look(address))
                .collect::<tabdelta_core::Result<Vec<_>>>()
        };
        let unlocked = look()?;
        let lock = || {
            // These check each row as it is written, which no order of statements can satisfy.
            let switch_off = match self.address.dialect {
                Dialect::Postgres => None,
                Dialect::MySql => Some("SET foreign_key_checks = 0"),
                Dialect::Sqlite => Some("PRAGMA foreign_keys = OFF"),
            };
            if let Some(sql) = switch_off.filter(|_| {
                tables.iter().all(|(_, options)| !options.allow_cascade)
                    && unlocked.iter().all(|table| table.sees_all_references)
                    && unlocked
                        .iter()
                        .flat_map(|table| &table.foreign_keys)
                        .any(ForeignKey::is_to_itself)
            }) {
                self.execute(sql)?;
                self.is_unenforced.store(true, Relaxed);
            }
            // One order for all, so that two loads never wait for each other.
            let names: BTreeSet<&String> = unlocked.iter().map(|table| &table.table.sql).collect();
            names.into_iter().try_for_each(|name| {
                persist(&self.read.progress, || self.connection.lock().try_lock(name))
            })
        };
        lock().map_err(|cause| failed(&self.address, cause))?;
        look()
    }

    /// Describes a table without locking it, for a check that writes nothing.
    pub fn look(&self, address: &Address) -> tabdelta_core::Result<Locked> {
        self.inspect(address).map_err(|cause| failed(address, cause))
    }

    fn inspect(&self, address: &Address) -> Result<Locked> {
        let name =
            address.table.as_ref().ok_or("name the table after #, as in sqlite://dw.db#orders")?;
        let mut connection = self.connection.lock();
        let (default_schema, found) = connection.find_table(name)?;
        let foreign_keys =
            found.as_ref().map_or(Ok(Vec::new()), |table| connection.foreign_keys(table))?;
        let schema = name.schema.clone().unwrap_or(default_schema);
        let sees_all_references = connection.sees_whole_schema(&schema);
        let sql = address.dialect.qualified(&schema, &name.name);
        let planned = Table {
            sql,
            schema,
            name: name.name.clone(),
            columns: Vec::new(),
            primary_key: Vec::new(),
            unfit: None,
        };
        Ok(Locked {
            address: address.clone(),
            exists: found.is_some(),
            table: found.unwrap_or(planned),
            foreign_keys,
            sees_all_references,
        })
    }

    /// Starts the transaction.
    pub fn begin(&self) -> tabdelta_core::Result<()> {
        let statements = self
            .address
            .dialect
            .begin()
            .iter()
            .skip(usize::from(self.address.dialect == Dialect::Sqlite));
        // SQLite's transaction began with its lock.
        statements
            .into_iter()
            .try_for_each(|sql| self.execute(sql).map(drop))
            .map_err(|cause| failed(&self.address, cause))
    }

    /// Makes every load of the session take effect at once.
    pub fn commit(self) -> tabdelta_core::Result<()> {
        if self.address.dialect == Dialect::Postgres {
            // A deferred constraint then fails here, where the outcome is certain.
            self.execute("SET CONSTRAINTS ALL IMMEDIATE")
                .map_err(|cause| failed(&self.address, cause))?;
        }
        self.read.progress.enter(Stage::Commit);
        self.read.progress.check()?;
        self.undo.lock().unwrap_or_else(PoisonError::into_inner).clear();
        persist(&self.read.progress, || self.connection.lock().try_commit()).map_err(|cause| {
            match failed(&self.address, cause) {
                Error::Load { target, cause } if self.address.dialect != Dialect::Sqlite => {
                    Error::Commit { target, cause }
                }
                certain => certain,
            }
        })
    }

    pub(super) fn execute(&self, sql: &str) -> Result<u64> {
        self.read.progress.check()?;
        self.connection.lock().execute(sql)
    }

    /// Runs a statement that defines a table.
    pub(super) fn define(&self, sql: &str, undo: Option<String>) -> Result<()> {
        self.execute(sql)?;
        if self.address.dialect == Dialect::MySql {
            self.undo.lock().unwrap_or_else(PoisonError::into_inner).extend(undo);
            self.begin()?;
        }
        Ok(())
    }

    pub(super) fn staging_name(&self, kind: &str) -> String {
        let mut kinds = self.staging_tables.lock().unwrap_or_else(PoisonError::into_inner);
        kinds.push(kind.into());
        match kinds.iter().filter(|earlier| *earlier == kind).count() - 1 {
            0 => format!("tabdelta_{kind}"),
            earlier => format!("tabdelta_{kind}_{earlier}"),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let undo = self.undo.get_mut().unwrap_or_else(PoisonError::into_inner);
        if !undo.is_empty() {
            let mut connection = self.connection.lock();
            let _ = connection.query("ROLLBACK").and_then(|_| {
                undo.iter().rev().try_for_each(|sql| connection.execute(sql).map(drop))
            });
        }
    }
}

impl Dialect {
    pub(super) fn begin(self) -> &'static [&'static str] {
        match self {
            // The planner's default would scan a cached table rather than use its key.
            Dialect::Postgres => &[
                "BEGIN ISOLATION LEVEL READ COMMITTED",
                "SET CONSTRAINTS ALL DEFERRED",
                "SET LOCAL random_page_cost = 1.1",
            ],
            Dialect::MySql => &["START TRANSACTION"],
            Dialect::Sqlite => &["BEGIN IMMEDIATE", "PRAGMA defer_foreign_keys = ON"],
        }
    }
}

/// The engine's own errors pass through, but for those of reading the target back.
pub(super) fn failed(address: &Address, cause: BoxError) -> Error {
    let target = address.to_string();
    match cause.downcast().map(|error| *error) {
        Ok(Error::Read { table, error }) if table.name == target => {
            Error::Load { target, cause: error.cause }
        }
        Ok(error) => error,
        Err(cause) => Error::Load { target, cause },
    }
}
