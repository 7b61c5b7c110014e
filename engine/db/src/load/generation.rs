//! The mark by which saved state is known to describe a table, or that holds a capture's position.
//!
//! Such a sync writes a new mark in the same transaction as its changes, and any other load removes
//! the mark. So a restore, another load or a crash before the state was saved all show.

use tabdelta_core::Stage;

use super::session::failed;
use super::{Locked, Session, Target};
use crate::address::TableName;
use crate::connection::Table;
use crate::dialect::Dialect;
use crate::error::Result;

/// The table of marks, in each schema that has a target with state or a capture.
const MARKS: &str = "tabdelta_state";

impl Target<'_> {
    /// The mark that the last sync with state left, if no other load has come since.
    pub fn generation(&self) -> tabdelta_core::Result<Option<String>> {
        self.attempt(Stage::Open, || self.session.mark(&self.table))
    }

    /// Counts the live rows, as the session sees them.
    pub fn count_rows(&self, is_altered: bool) -> tabdelta_core::Result<u64> {
        let live = if is_altered {
            self.markers.is_live().unwrap_or("TRUE".into())
        } else {
            self.is_live()
        };
        self.attempt(Stage::Load, || {
            self.session.connection.lock().count(&format!("{} t WHERE {live}", self.table.sql))
        })
    }

    /// What must stay the same for a saved digest to stand in for the table's rows.
    pub fn shape(&self) -> Vec<String> {
        let columns = self.columns.iter().map(|column| &column.to).chain(&self.markers.columns);
        let zone = self.comparison().timezone.iter().map(|zone| format!("timezone {zone}"));
        [format!("mode {}", self.options.mode)]
            .into_iter()
            .chain(zone)
            .chain(columns.map(|column| format!("{} {:?}", column.name, column.class)))
            .collect()
    }

    /// Replaces the mark, or removes it. Like [`Load::alter`](super::Load::alter), call it before writing.
    pub fn set_generation(&self, generation: Option<&str>) -> tabdelta_core::Result<()> {
        let (dialect, session) = (self.dialect(), self.session);
        self.attempt(Stage::Load, || {
            let marks = dialect.qualified(&self.table.schema, MARKS);
            if self.session.has_marks(&self.table)? {
                session.execute(&format!("DELETE FROM {}", self.session.own_mark(&self.table)))?;
            } else if generation.is_some() {
                let columns = "table_key char(32) PRIMARY KEY, table_name text NOT NULL, generation text NOT NULL";
                if dialect == Dialect::Postgres {
                    // Of two transactions that both make the table, one would fail.
                    session.execute(&format!("SELECT pg_advisory_xact_lock(hashtext('{MARKS}'))"))?;
                }
                // Other tables' syncs may come to rely on it, so it is never taken back.
                session.define(&format!("CREATE TABLE IF NOT EXISTS {marks} ({columns}){}", dialect.engine()), None)?;
            }
            generation.map_or(Ok(()), |generation| {
                let values = [&mark_key(&self.table), &self.table.name, generation].map(|text| dialect.text(text));
                session.execute(&format!("INSERT INTO {marks} VALUES ({})", values.join(", "))).map(drop)
            })
        })
    }

    /// The statement that removes the mark, if there may be one.
    pub(super) fn mark_removal(&self) -> Result<Option<String>> {
        Ok(self
            .session
            .has_marks(&self.table)?
            .then(|| format!("DELETE FROM {}", self.session.own_mark(&self.table))))
    }
}

impl Session {
    /// A table's mark, if it exists and has one.
    pub fn generation(&self, locked: &Locked) -> tabdelta_core::Result<Option<String>> {
        let mark = if locked.exists { self.mark(&locked.table) } else { Ok(None) };
        mark.map_err(|cause| failed(&locked.address, cause))
    }

    /// Whether a table that exists has no row.
    pub fn is_empty(&self, locked: &Locked) -> tabdelta_core::Result<bool> {
        let has_rows = self.connection.lock().any(&locked.table.sql);
        has_rows.map(|has_rows| !has_rows).map_err(|cause| failed(&locked.address, cause))
    }

    fn mark(&self, table: &Table) -> Result<Option<String>> {
        match self.has_marks(table)? {
            true => self
                .connection
                .lock()
                .value(&format!("SELECT generation FROM {}", self.own_mark(table))),
            false => Ok(None),
        }
    }

    fn has_marks(&self, table: &Table) -> Result<bool> {
        let name = TableName { schema: Some(table.schema.clone()), name: MARKS.into() };
        Ok(self.connection.lock().find_table(&name)?.1.is_some())
    }

    fn own_mark(&self, table: &Table) -> String {
        format!(
            "{} WHERE table_key = '{}'",
            self.address.dialect.qualified(&table.schema, MARKS),
            mark_key(table)
        )
    }
}

/// A hash of the name, which no collation can merge with another's.
fn mark_key(table: &Table) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(table.name.as_bytes()))
}
