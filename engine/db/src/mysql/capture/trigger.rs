//! A trigger for each kind of write, and more on the tables that cascade into the watched one.

use super::cascades::ancestors;
use crate::Result;
use crate::capture::trigger::{CASCADE, ID, LOST, OPERATION, change_table, notes};
use crate::capture::{Triggers, Watched};
use crate::column::{Class, Column};
use crate::connection::{Connection, Row, texts};
use crate::mysql::catalog::innodb_ids;
use crate::mysql::{BACKEND, MySql};
use crate::syntax::joined;

const HANDLER: &str = "DECLARE CONTINUE HANDLER";

struct Trigger {
    name: String,
    /// Its table's schema and name.
    on: [String; 2],
    definition: String,
}

fn triggers(watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Trigger>> {
    const NO_SUCH_TABLE: u16 = 1146;
    let (table, into) = (&watched.table, change_table(watched));
    let trigger = |suffix: &str, event: &str, [schema, table]: [&str; 2], action: String| {
        let (name, on) = (format!("{}_{suffix}", watched.name), BACKEND.qualified(schema, table));
        // The server lets no handler hide a deadlock, which has ended the application's transaction.
        let definition = format!(
            "CREATE TRIGGER {} AFTER {event} ON {on} FOR EACH ROW BEGIN {HANDLER} FOR SQLEXCEPTION \
            BEGIN {HANDLER} FOR {NO_SUCH_TABLE} BEGIN END; INSERT INTO {into} ({OPERATION}) VALUES ({LOST}); END; {action}; END",
            BACKEND.qualified(schema, &name)
        );
        Trigger { name, on: [schema.into(), table.into()], definition }
    };
    let own = notes(watched, &into).map(|(event, action)| {
        trigger(&event.to_lowercase(), event, [&table.schema, &table.name], action)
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
                "DELETE",
                [&parent.schema, &parent.name],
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
                "UPDATE",
                [&parent.schema, &parent.name],
                action,
            ));
        }
    }
    Ok(triggers)
}

/// The name, the schema and the table of each whose name starts so.
fn present(connection: &mut dyn Connection, name: &str) -> Result<Vec<Row>> {
    connection.query(&format!(
        "SELECT trigger_name, trigger_schema, event_object_table FROM information_schema.triggers WHERE trigger_name LIKE '{name}%'"
    ))
}

/// The name and the table of each on one table, and whether it catches errors. This opens no other table.
fn present_on(
    connection: &mut dyn Connection,
    [schema, table]: &[String; 2],
) -> Result<Vec<[String; 3]>> {
    let rows = connection.query(&format!(
        "SELECT trigger_name, event_object_table, action_statement LIKE '%{HANDLER}%' FROM information_schema.triggers
        WHERE event_object_schema = {} AND event_object_table = {}",
        BACKEND.text(schema),
        BACKEND.text(table)
    ))?;
    Ok(rows.into_iter().map(texts).filter(|[_, on, _]| on == table).collect())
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
        Ok(triggers(watched, connection)?.into_iter().map(|trigger| trigger.definition).collect())
    }

    fn removal(&self, connection: &mut dyn Connection, _: &str, name: &str) -> Result<Vec<String>> {
        let dropping = |[name, schema]: [String; 2]| {
            format!("DROP TRIGGER {}", BACKEND.qualified(&schema, &name))
        };
        Ok(present(connection, name)?.into_iter().map(texts).map(dropping).collect())
    }

    /// A table that is renamed takes its triggers along.
    fn are_complete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        for wanted in triggers(watched, connection)?.chunk_by(|a, b| a.on == b.on) {
            let present = present_on(connection, &wanted[0].on)?;
            if wanted.iter().any(|wanted| present.iter().all(|[name, ..]| *name != wanted.name)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn are_current(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        let present =
            present_on(connection, &[watched.table.schema.clone(), watched.table.name.clone()])?;
        Ok(present
            .iter()
            .all(|[name, _, catches]| !name.starts_with(&watched.name) || catches == "1"))
    }

    fn list(&self, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        present(connection, "tabdelta")
    }

    fn scripted(&self, sql: &str) -> String {
        if sql.contains(HANDLER) {
            format!("DELIMITER //\n{sql}//\nDELIMITER ;\n")
        } else {
            format!("{sql};\n")
        }
    }

    /// A scan would wait for every writer whose entry it met.
    fn deletion(&self, changes: &str, numbers: &str) -> String {
        format!(
            "DELETE c FROM JSON_TABLE('[{numbers}]', '$[*]' COLUMNS (id bigint PATH '$')) j STRAIGHT_JOIN {changes} c FORCE INDEX (PRIMARY) ON c.{ID} = j.id"
        )
    }
}
