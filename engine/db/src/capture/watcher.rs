//! What the methods of capture ask of a kind of database.

use tabdelta_core::Budget;

use super::position::Bookmark;
use super::{Found, Watched};
use crate::Result;
use crate::column::Column;
use crate::connection::{Connection, Row};

/// When the oldest open transaction began, or else the time of asking, by [`Watcher::now`]. Its rows
/// may yet appear with early times and low numbers. If that can't be known, it has the reason.
pub(crate) struct Horizon(pub Result<f64, &'static str>);

impl Horizon {
    pub fn note(&self) -> Option<String> {
        self.0.err().map(|why| format!("the position was held back, because {why}"))
    }
}

/// A place in a log that is kept in files.
#[derive(Clone)]
pub(crate) struct LogPoint {
    pub file: String,
    pub offset: u64,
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

    /// What must stay the same in the table for a position to hold, beside its columns.
    /// Rows can change along with any of it, and leave no event. Call it in the snapshot.
    fn facts(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Row>>;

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
    /// The type of the change table's first column, which is its key and numbers its entries.
    fn numbering(&self) -> &'static str;

    /// A type for a key's column there. An application's write must not fail because its own was widened.
    fn roomy<'a>(&self, column: &'a Column) -> &'a str {
        &column.sql_type
    }

    /// What follows the change table's columns in its definition.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// The statements that make them, once the change table is there.
    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>>;

    /// The statements that remove those that have this name.
    fn removal(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>>;

    /// Whether one is missing, or does not fire.
    fn are_incomplete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool>;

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
    /// Fails unless it can be read for this table.
    fn check(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<()>;

    /// Whether anything has to be made for it.
    fn is_installed(&self) -> bool {
        false
    }

    /// The statements that make that. Each needs a transaction of its own.
    fn creation(
        &self,
        _watched: &Watched,
        _connection: &mut dyn Connection,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn removal(&self, _connection: &mut dyn Connection, _name: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The bytes that a target has yet to follow, and those that the server keeps.
    fn backlog(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        last: Option<&Bookmark>,
    ) -> Result<[Option<u64>; 2]>;

    /// Before the snapshot: a point before which every transaction is in it, if it can't tell its own.
    fn settled_point(
        &self,
        _watched: &Watched,
        _connection: &mut dyn Connection,
    ) -> Result<Option<LogPoint>> {
        Ok(None)
    }

    /// In the snapshot: the keys that have moved since `last`.
    fn find(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        settled: Option<LogPoint>,
        last: Option<&Bookmark>,
        budget: Budget,
    ) -> Result<Found>;
}
