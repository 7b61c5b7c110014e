//! How SQLite tells which rows have moved.

use std::time::SystemTime;

use super::{BACKEND, Sqlite};
use crate::Result;
use crate::capture::trigger::notes;
use crate::capture::{Horizon, Triggers, Watched, Watcher};
use crate::column::{Class, Column};
use crate::connection::{Connection, Row, texts};
use crate::syntax::joined;

fn seconds_of(column: &Column) -> String {
    format!("unixepoch(t.{}, 'auto')", BACKEND.quote(&column.name))
}

impl Watcher for Sqlite {
    fn now(&self, _: &mut dyn Connection) -> Result<f64> {
        Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64())
    }

    /// With one writer at a time, nothing commits out of turn.
    fn horizon(&self, connection: &mut dyn Connection) -> Result<Horizon> {
        Ok(Horizon(Ok(self.now(connection)?)))
    }

    fn latest(&self, column: &Column) -> String {
        format!("max({})", seconds_of(column))
    }

    /// Text that is no time counts as the earliest.
    fn compare_time(&self, column: &Column, operator: &str, seconds: i64) -> String {
        let past_midnight = if column.class == Class::Date && operator != "<" {
            seconds.rem_euclid(86_400)
        } else {
            0
        };
        format!("coalesce({}, 0) {operator} {}", seconds_of(column), seconds - past_midnight)
    }

    fn facts(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        let name = BACKEND.text(&watched.table.name);
        connection.query(&format!(
            "SELECT sql FROM sqlite_schema WHERE tbl_name = {name} AND type IN ('table', 'view')"
        ))
    }

    fn triggers(&self) -> &dyn Triggers {
        &Sqlite
    }
}

fn present(connection: &mut dyn Connection, name: &str) -> Result<Vec<[String; 1]>> {
    let asked =
        format!("SELECT name FROM sqlite_schema WHERE type = 'trigger' AND name LIKE '{name}%'");
    Ok(connection.query(&asked)?.into_iter().map(texts).collect())
}

impl Triggers for Sqlite {
    fn numbering(&self) -> &'static str {
        "INTEGER PRIMARY KEY AUTOINCREMENT"
    }

    /// Within a trigger, a table takes no schema.
    fn creation(&self, watched: &Watched, _: &mut dyn Connection) -> Result<Vec<String>> {
        let on = BACKEND.quote(&watched.table.name);
        let trigger = |(event, action): (&str, String)| {
            let name = BACKEND.qualified(
                &watched.table.schema,
                &format!("{}_{}", watched.name, event.to_lowercase()),
            );
            format!("CREATE TRIGGER {name} AFTER {event} ON {on} FOR EACH ROW BEGIN {action}; END")
        };
        Ok(notes(watched, &watched.name).map(trigger).into())
    }

    fn removal(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>> {
        let dropping =
            |[name]: [String; 1]| format!("DROP TRIGGER {}", BACKEND.qualified(schema, &name));
        Ok(present(connection, name)?.into_iter().map(dropping).collect())
    }

    fn are_incomplete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        Ok(present(connection, &watched.name)?.len() < notes(watched, "").len())
    }

    /// REPLACE removes the row that holds a unique value without firing its triggers.
    fn miss_deletes(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        let (table, names) = (&watched.table, watched.key.iter().map(|column| &column.name));
        let key = joined(names.clone().map(|name| BACKEND.text(name)), ", ");
        Ok(!table.primary_key.iter().eq(names) && !table.primary_key.is_empty()
            || connection.any(&format!(
                "pragma_index_list({}) i WHERE i.\"unique\" AND {} <> (SELECT count(*) FROM pragma_index_xinfo(i.name) WHERE key AND name IN ({key}) AND coll = 'BINARY')",
                BACKEND.text(&table.name),
                watched.key.len()
            ))?)
    }
}
