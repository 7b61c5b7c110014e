//! The mark by which saved state is known to describe a table.
//!
//! A sync with state writes a new mark in the same transaction as its changes, and any other load
//! removes the mark. So a restore, another load or a crash before the state was saved all show.

use tabdelta_core::Stage;

use super::Target;
use crate::address::TableName;
use crate::dialect::Dialect;
use crate::error::Result;

/// The table of marks, in each schema that has a target with state.
const MARKS: &str = "tabdelta_state";

impl Target<'_> {
    /// The mark that the last sync with state left, if no other load has come since.
    pub fn generation(&self) -> tabdelta_core::Result<Option<String>> {
        self.attempt(Stage::Open, || match self.has_marks()? {
            true => self
                .session
                .connection
                .lock()
                .value(&format!("SELECT generation FROM {}", self.own_mark())),
            false => Ok(None),
        })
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
            if self.has_marks()? {
                session.execute(&format!("DELETE FROM {}", self.own_mark()))?;
            } else if generation.is_some() {
                let columns = "table_key char(32) PRIMARY KEY, table_name text NOT NULL, generation varchar(64) NOT NULL";
                if dialect == Dialect::Postgres {
                    // Of two transactions that both make the table, one would fail.
                    session.execute(&format!("SELECT pg_advisory_xact_lock(hashtext('{MARKS}'))"))?;
                }
                // Other tables' syncs may come to rely on it, so it is never taken back.
                session.define(&format!("CREATE TABLE IF NOT EXISTS {marks} ({columns}){}", dialect.engine()), None)?;
            }
            generation.map_or(Ok(()), |generation| {
                let values = [&self.mark_key(), &self.table.name, generation].map(|text| dialect.text(text));
                session.execute(&format!("INSERT INTO {marks} VALUES ({})", values.join(", "))).map(drop)
            })
        })
    }

    /// The statement that removes the mark, if there may be one.
    pub(super) fn mark_removal(&self) -> Result<Option<String>> {
        Ok(self.has_marks()?.then(|| format!("DELETE FROM {}", self.own_mark())))
    }

    fn has_marks(&self) -> Result<bool> {
        let name = TableName { schema: Some(self.table.schema.clone()), name: MARKS.into() };
        Ok(self.session.connection.lock().find_table(&name)?.1.is_some())
    }

    fn own_mark(&self) -> String {
        format!(
            "{} WHERE table_key = '{}'",
            self.dialect().qualified(&self.table.schema, MARKS),
            self.mark_key()
        )
    }

    /// A hash of the name, which no collation can merge with another's.
    fn mark_key(&self) -> String {
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(self.table.name.as_bytes()))
    }
}
