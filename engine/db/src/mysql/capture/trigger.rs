//! A trigger for each kind of write, and more on the tables that cascade into the watched one.

use super::cascades::ancestors;
use crate::Result;
use crate::capture::trigger::{CASCADE, ID, OPERATION, change_table, notes};
use crate::capture::{Triggers, Watched};
use crate::column::{Class, Column};
use crate::connection::{Connection, texts};
use crate::mysql::catalog::innodb_ids;
use crate::mysql::{BACKEND, MySql};
use crate::syntax::joined;

/// The name and the definition of each.
fn triggers(watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<[String; 2]>> {
    let (table, into) = (&watched.table, change_table(watched));
    let trigger = |suffix: &str, schema: &str, event: &str, on: &str, action: String| {
        let name = format!("{}_{suffix}", watched.name);
        let definition = format!(
            "CREATE TRIGGER {} AFTER {event} ON {on} FOR EACH ROW {action}",
            BACKEND.qualified(schema, &name)
        );
        [name, definition]
    };
    let own = notes(watched, &into).map(|(event, action)| {
        trigger(&event.to_lowercase(), &table.schema, event, &table.sql, action)
    });
    let mut triggers = Vec::from(own);
    for parent in ancestors(watched, connection)? {
        let on = BACKEND.qualified(&parent.schema, &parent.name);
        let flag = format!("INSERT INTO {into} ({OPERATION}) SELECT {CASCADE} FROM DUAL");
        let hash = xxhash_rust::xxh3::xxh3_64(
            format!("{on} {}", BACKEND.list("", &parent.referenced)).as_bytes(),
        );
        if parent.cascades_deletes {
            triggers.push(trigger(
                &format!("delete_{hash:016x}"),
                &parent.schema,
                "DELETE",
                &on,
                flag.clone(),
            ));
        }
        let is_same = |name: &String| {
            format!("CAST(OLD.{0} AS BINARY) <=> CAST(NEW.{0} AS BINARY)", BACKEND.quote(name))
        };
        if !parent.referenced.is_empty() {
            let action = format!(
                "{flag} WHERE NOT ({})",
                joined(parent.referenced.iter().map(is_same), " AND ")
            );
            triggers.push(trigger(
                &format!("update_{hash:016x}"),
                &parent.schema,
                "UPDATE",
                &on,
                action,
            ));
        }
    }
    Ok(triggers)
}

/// The schema and name of each that is there.
fn present(connection: &mut dyn Connection, name: &str) -> Result<Vec<[String; 2]>> {
    let asked = format!(
        "SELECT trigger_schema, trigger_name FROM information_schema.triggers WHERE trigger_name LIKE '{name}%'"
    );
    Ok(connection.query(&asked)?.into_iter().map(texts).collect())
}

impl Triggers for MySql {
    fn numbering(&self) -> &'static str {
        "bigint AUTO_INCREMENT PRIMARY KEY"
    }

    fn roomy<'a>(&self, column: &'a Column) -> &'a str {
        match column.class {
            Class::Integer(_)
                if column.sql_type.contains("int") && column.sql_type.contains("unsigned") =>
            {
                "bigint unsigned"
            }
            Class::Integer(_) if column.sql_type.contains("int") => "bigint",
            _ => &column.sql_type,
        }
    }

    fn table_options(&self) -> &'static str {
        " ENGINE = InnoDB"
    }

    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
        innodb_ids(connection, &watched.table)?;
        Ok(triggers(watched, connection)?.into_iter().map(|[_, definition]| definition).collect())
    }

    fn removal(&self, connection: &mut dyn Connection, _: &str, name: &str) -> Result<Vec<String>> {
        let dropping = |[schema, name]: [String; 2]| {
            format!("DROP TRIGGER {}", BACKEND.qualified(&schema, &name))
        };
        Ok(present(connection, name)?.into_iter().map(dropping).collect())
    }

    fn are_incomplete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        let present = present(connection, &watched.name)?;
        Ok(triggers(watched, connection)?
            .iter()
            .any(|[wanted, _]| present.iter().all(|[_, name]| name != wanted)))
    }

    /// A scan would wait for every writer whose entry it met.
    fn deletion(&self, changes: &str, numbers: &str) -> String {
        format!(
            "DELETE c FROM JSON_TABLE('[{numbers}]', '$[*]' COLUMNS (id bigint PATH '$')) j STRAIGHT_JOIN {changes} c FORCE INDEX (PRIMARY) ON c.{ID} = j.id"
        )
    }
}
