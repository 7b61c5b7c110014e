//! What the methods of capture ask of a kind of database.

use std::fmt;

use tabdelta_core::Budget;
use tabdelta_load::Patience;

use super::position::Bookmark;
use super::{Installed, Watched};
use crate::Result;
use crate::catalog::Relation;
use crate::column::Column;
use crate::connection::{Connection, Row};

/// What is wrong with an installation. `capture install` mends each.
pub(crate) enum Flaw {
    /// There is none.
    Absent(&'static str),
    /// It can miss changes.
    Blind(String),
    /// It misses nothing, but a change to the table could make it fail the application's writes.
    Hazard(&'static str),
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Flaw::Absent(what) | Flaw::Hazard(what) => what,
            Flaw::Blind(what) => what.as_str(),
        };
        write!(
            f,
            "{what}; run `tabdelta capture install` with the same job file, or the same --from, --to, --capture and -k"
        )
    }
}

/// Part of an installation or a removal.
pub(crate) enum Step {
    /// Statements that take effect together, where the database can do that for definitions.
    Together(Vec<String>),
    /// One that can't be in a transaction.
    Alone(String),
}

/// What foreign keys do to a table's rows, unseen by whatever sets its times or fills its log table.
pub(crate) struct Cascades {
    pub deletes: bool,
    pub updates: bool,
}

impl Cascades {
    /// From a query's two truth values, in that order.
    pub fn from_flags(flags: [String; 2]) -> Cascades {
        let [deletes, updates] = flags.map(|flag| matches!(&*flag, "t" | "1"));
        Cascades { deletes, updates }
    }
}

/// When the oldest open transaction began, or else the time of asking, by [`Watcher::now`]. Its rows
/// may yet appear with early times and low numbers. If that can't be known, it has the reason.
pub(crate) struct Horizon(pub Result<f64, &'static str>);

impl Horizon {
    pub fn note(&self) -> Option<String> {
        self.0.err().map(|why| format!("the position was held back, because {why}"))
    }
}

/// A place in a log: in one of its files, or as one of its slots has it.
#[derive(Clone)]
pub(crate) struct LogPoint {
    pub name: String,
    pub offset: u64,
}

/// A table from which changes cascade into a watched one, past both its triggers and the log.
#[derive(Clone, PartialEq)]
pub(crate) struct Ancestor {
    pub schema: String,
    pub name: String,
    pub cascades_deletes: bool,
    /// The columns whose updates cascade.
    pub referenced: Vec<String>,
}

/// Where columns are in the rows of a log that does not name them.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct RowLayout {
    pub key: Vec<usize>,
    /// Each with the places of the columns whose updates cascade, if this user can see them.
    pub ancestors: Vec<(Ancestor, Option<Vec<usize>>)>,
}

/// A table whose keys are wanted from a log.
#[derive(Clone)]
pub(crate) struct Follower {
    pub watched: Watched,
    pub layout: RowLayout,
    pub last: Option<Bookmark>,
}

/// A capture for which a server keeps its log.
pub(crate) struct Consumer {
    pub name: String,
    /// The source's table, in SQL.
    pub table: String,
    /// Its target's [`database_label`](super::database_label).
    pub database: String,
}

pub(crate) trait Watcher: Sync {
    /// The server's clock, in seconds from 1970.
    fn now(&self, connection: &mut dyn Connection) -> Result<f64>;

    /// Call it before the snapshot: whatever has ended by then is in the snapshot.
    fn horizon(&self, connection: &mut dyn Connection) -> Result<Horizon>;

    /// An aggregate over rows `t`: a column's latest time, in whole seconds from 1970.
    fn latest(&self, column: &Column) -> String;

    /// That a column of the row `t` is `>=` or `<` a time in those seconds.
    fn compare_time(&self, column: &Column, operator: &str, seconds: i64) -> String;

    /// What must stay the same in the watched table, or in its log table, for a position to hold.
    /// Rows can change along with any of it, and leave no event. None of it may come back to an
    /// earlier value. Call it in the snapshot.
    fn facts(
        &self,
        watched: &Watched,
        table: &Relation,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Row>>;

    fn cascades(&self, table: &Relation, connection: &mut dyn Connection) -> Result<Cascades>;

    /// Whether a generated column is the start or the end of a row's period in system time.
    fn is_period(&self, _column: &Column) -> bool {
        false
    }

    /// Whether a table that was emptied gives out the same numbers again, and shows no sign of that.
    fn reuses_numbers(
        &self,
        _table: &Relation,
        _column: &Column,
        _connection: &mut dyn Connection,
    ) -> Result<bool> {
        Ok(false)
    }

    /// Readies a snapshot for finding rows by their keys.
    fn expect_lookups(&self, _connection: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    /// Whether what is installed is seen from the server's other databases, so that its name must
    /// tell them apart.
    fn names_span_databases(&self) -> bool {
        false
    }

    fn triggers(&self) -> &dyn Triggers;

    /// Its own log of changes, if it has one that can be read.
    fn log(&self) -> Option<&dyn Log> {
        None
    }
}

/// Triggers that note each changed key in a change table.
pub(crate) trait Triggers: Sync {
    /// The type of the change table's first column, which numbers its entries. Those that share a number
    /// are committed together.
    fn numbering(&self) -> &'static str;

    /// A key's column as it is there: of a type that still serves if the table's own is widened.
    fn roomy(&self, column: &Column) -> Column {
        column.clone()
    }

    /// What turns such a value back into one that can be compared with the table's.
    fn restored(&self, _column: &Column, value: String) -> String {
        value
    }

    /// What follows the change table's columns in its definition.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// The statements that make them, once the change table is there. A trigger that can't note a
    /// key notes [`LOST`](super::trigger::LOST), and lets the write go on.
    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>>;

    /// The statements that remove those that have this name.
    fn removal(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>>;

    /// Whether all are on this very table, and fire for every writer.
    fn are_complete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool>;

    /// How they could make a write fail, if they are not such as `creation` would best make them now.
    fn hazard(
        &self,
        _watched: &Watched,
        _connection: &mut dyn Connection,
    ) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// For each of ours in the database: its name, and its table's schema and name.
    fn list(&self, connection: &mut dyn Connection) -> Result<Vec<Row>>;

    /// A statement as the database's own client reads it.
    fn scripted(&self, sql: &str) -> String {
        format!("{sql};\n")
    }

    /// Whether a row can go without firing any.
    fn miss_deletes(&self, _watched: &Watched, _connection: &mut dyn Connection) -> Result<bool> {
        Ok(false)
    }

    /// Deletes the entries of a change table that have these numbers, which commas part.
    fn deletion(&self, changes: &str, numbers: &str) -> String {
        format!("DELETE FROM {changes} WHERE {} IN ({numbers})", super::trigger::ID)
    }
}

/// A database's own log of changes.
pub(crate) trait Log: Sync {
    /// Fails if the server's log can't serve this table at all.
    fn flaw(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Option<Flaw>>;

    /// The name of what serves it, if anything has to be made for that.
    fn slot(&self, _watched: &Watched, _connection: &mut dyn Connection) -> Result<Option<String>> {
        Ok(None)
    }

    /// What makes one slot serve all these tables of a database.
    fn creation(
        &self,
        _tables: &[&Watched],
        _connection: &mut dyn Connection,
    ) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// What takes away the captures of these names, and any slot that then serves nobody.
    fn removal(&self, _names: &[String], _connection: &mut dyn Connection) -> Result<Vec<Step>> {
        Ok(Vec::new())
    }

    /// Each of our slots on the server.
    fn list(&self, _connection: &mut dyn Connection) -> Result<Vec<Installed>> {
        Ok(Vec::new())
    }

    /// Each of the database's slots that can move on, and the captures that it waits for.
    fn consumers(&self, _connection: &mut dyn Connection) -> Result<Vec<(String, Vec<Consumer>)>> {
        Ok(Vec::new())
    }

    /// Lets the server drop what a slot has kept from before this place.
    fn advance(&self, _slot: &str, _place: u64, _connection: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    /// The bytes that a target has yet to follow, and those that the server keeps.
    fn backlog(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        last: Option<&Bookmark>,
    ) -> Result<[Option<u64>; 2]>;

    fn layout(&self, _watched: &Watched, _connection: &mut dyn Connection) -> Result<RowLayout> {
        Ok(RowLayout::default())
    }

    /// Before a snapshot: points before which every transaction will be in it.
    fn settled_points(
        &self,
        connection: &mut dyn Connection,
        patience: &Patience,
    ) -> Result<Vec<LogPoint>>;

    /// One reader for tables of one database, of which there is at least one.
    fn reader(&self, followers: Vec<Follower>, budget: Budget) -> Box<dyn LogReader>;
}

/// Reads a log once for all its followers, which it knows by their place in the list.
pub(crate) trait LogReader: Send {
    /// Reads at least as far as a connection's snapshot sees. If the database can share snapshots,
    /// each call has the same one.
    fn catch_up(&mut self, connection: &mut dyn Connection, settled: &[LogPoint]) -> Result<()>;

    /// Whether the log has nothing for a follower.
    fn is_quiet(&self, follower: usize) -> bool;

    /// What follows FROM to give a follower's moved keys, or why they can't be known; and where its
    /// target is once it has the last snapshot's rows.
    fn found(&self, follower: usize) -> (Result<String, String>, Bookmark);
}
