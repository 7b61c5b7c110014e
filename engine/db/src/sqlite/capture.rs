//! How SQLite tells which rows have moved.

use std::time::SystemTime;

use super::{BACKEND, Sqlite};
use crate::Result;
use crate::capture::trigger::{EVENTS, OPERATION};
use crate::capture::{Cascades, Horizon, Triggers, Watched, Watcher};
use crate::catalog::Relation;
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

    /// Nothing else tells a table or a trigger from one that was made again with the same words.
    fn facts(
        &self,
        _: &Watched,
        _: &Relation,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Row>> {
        Ok(vec![vec![connection.schema_version()?]])
    }

    fn cascades(&self, table: &Relation, connection: &mut dyn Connection) -> Result<Cascades> {
        connection.values(&format!(
            "SELECT max(on_delete = 'CASCADE'), max(on_delete LIKE 'SET%' OR on_update LIKE 'SET%' OR on_update = 'CASCADE')
            FROM pragma_foreign_key_list({})",
            BACKEND.text(&table.name)
        )).map(Cascades::from_flags)
    }

    fn reuses_numbers(
        &self,
        table: &Relation,
        _: &Column,
        connection: &mut dyn Connection,
    ) -> Result<bool> {
        let name = BACKEND.text(&table.name);
        Ok(!connection
            .any(&format!("sqlite_schema WHERE name = {name} AND sql LIKE '%AUTOINCREMENT%'"))?)
    }

    fn triggers(&self) -> &dyn Triggers {
        &Sqlite
    }
}

/// The name and the table of each trigger of a capture.
fn present(connection: &mut dyn Connection, name: &str) -> Result<Vec<[String; 2]>> {
    let all = Sqlite.list(connection)?.into_iter().map(texts);
    Ok(all
        .filter(|[own, _, _]| own.starts_with(name))
        .map(|[own, _, table]| [own, table])
        .collect())
}

impl Triggers for Sqlite {
    fn numbering(&self) -> &'static str {
        "INTEGER PRIMARY KEY AUTOINCREMENT"
    }

    /// Within a trigger, a table takes no schema.
    fn creation(&self, watched: &Watched, _: &mut dyn Connection) -> Result<Vec<String>> {
        let on = BACKEND.quote(&watched.table.name);
        let trigger = |(event, rows): (&str, &[&str])| {
            let values = joined(
                rows.iter().map(|row| format!("('{}', {})", &event[..1], watched.key_list(row))),
                ", ",
            );
            let action = format!(
                "INSERT INTO {} ({OPERATION}, {}) VALUES {values}",
                watched.name,
                watched.key_list("")
            );
            let name = BACKEND.qualified(
                &watched.table.schema,
                &format!("{}_{}", watched.name, event.to_lowercase()),
            );
            format!("CREATE TRIGGER {name} AFTER {event} ON {on} FOR EACH ROW BEGIN {action}; END")
        };
        Ok(EVENTS.map(trigger).into())
    }

    fn removal(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>> {
        let dropping =
            |[name, _]: [String; 2]| format!("DROP TRIGGER {}", BACKEND.qualified(schema, &name));
        Ok(present(connection, name)?.into_iter().map(dropping).collect())
    }

    /// A table that is renamed takes its triggers along.
    fn are_complete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        let mut present = present(connection, &watched.name)?;
        present.retain(|[_, table]| table.eq_ignore_ascii_case(&watched.table.name));
        Ok(present.len() == EVENTS.len())
    }

    fn list(&self, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        connection.query("SELECT name, 'main', tbl_name FROM sqlite_schema WHERE type = 'trigger' AND name GLOB 'tabdelta_*'")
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
