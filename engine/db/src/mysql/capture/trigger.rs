//! A trigger for each kind of write, and more on the tables that cascade into the watched one.
//!
//! Where several triggers name one table, MariaDB refuses writes under LOCK TABLES once that table
//! has been read. So there they note their keys through one procedure, if the installer may make one.

use super::cascades::ancestors;
use crate::Result;
use crate::capture::trigger::{CASCADE, EVENTS, ID, LOST, OPERATION, OUTDATED, change_table};
use crate::capture::{Triggers, Watched};
use crate::column::{Class, Column};
use crate::connection::{Connection, Row, texts};
use crate::mysql::catalog::innodb_ids;
use crate::mysql::{BACKEND, MySql, is_mariadb};
use crate::syntax::joined;

const HANDLER: &str = "DECLARE CONTINUE HANDLER";
const CALL: &str = "; CALL ";

struct Trigger {
    name: String,
    /// Its table's schema and name.
    on: [String; 2],
    definition: String,
}

/// What notes an operation, with the key of a row such as `NEW.` or with none.
fn note(watched: &Watched, has_procedure: bool, operation: &str, row: Option<&str>) -> String {
    let nulls = || joined(watched.key.iter().map(|_| "NULL".into()), ", ");
    let (changes, values) =
        (change_table(watched), row.map_or_else(nulls, |row| watched.key_list(row)));
    match has_procedure {
        true => format!("CALL {changes}({operation}, {values})"),
        false => format!(
            "INSERT INTO {changes} ({OPERATION}, {}) VALUES ({operation}, {values})",
            watched.key_list("")
        ),
    }
}

fn procedure(watched: &Watched) -> String {
    let changes = change_table(watched);
    let parameters = watched.key.iter().enumerate().map(|(at, column)| {
        format!("tabdelta_{at} TYPE OF {changes}.{}", BACKEND.quote(&column.name))
    });
    format!(
        "CREATE PROCEDURE {changes}(tabdelta_kind char(1), {}) MODIFIES SQL DATA SQL SECURITY INVOKER \
        INSERT INTO {changes} ({OPERATION}, {}) VALUES (tabdelta_kind, {})",
        joined(parameters, ", "),
        watched.key_list(""),
        joined((0..watched.key.len()).map(|at| format!("tabdelta_{at}")), ", ")
    )
}

fn sees_procedure(connection: &mut dyn Connection, schema: &str, name: &str) -> Result<bool> {
    connection.any(&format!(
        "information_schema.routines WHERE routine_schema = {} AND routine_name = '{name}'",
        BACKEND.text(schema)
    ))
}

/// Whether this is MariaDB, and this user may make routines in a database.
fn may_have_procedure(connection: &mut dyn Connection, schema: &str) -> Result<bool> {
    let allows = |grant: &String| {
        let (rights, scope) = grant.split_once(" ON ").unwrap_or_default();
        let scope = scope.replace('\\', "");
        (rights.contains("ALL PRIVILEGES") || rights.contains("CREATE ROUTINE"))
            && (scope.starts_with("*.*")
                || scope.starts_with(&format!("{}.*", BACKEND.quote(schema))))
    };
    Ok(is_mariadb(connection)?
        && connection.query("SHOW GRANTS")?.concat().iter().flatten().any(allows))
}

fn triggers(
    watched: &Watched,
    has_procedure: bool,
    connection: &mut dyn Connection,
) -> Result<Vec<Trigger>> {
    /// The errors of a table that is gone, and of such a procedure.
    const GONE: &str = "1146, 1305";
    let (table, note) =
        (&watched.table, |operation: &str, row| note(watched, has_procedure, operation, row));
    // MySQL keeps no trace of a table that was renamed and renamed back, so a write that went unnoted
    // meanwhile would be missed. The table's comment tells that from one that was dropped.
    let if_gone = match is_mariadb(connection)? {
        true => String::new(),
        false => format!(
            "IF EXISTS (SELECT 1 FROM information_schema.tables WHERE table_comment = '{}') THEN RESIGNAL; END IF; ",
            watched.name
        ),
    };
    let trigger = |suffix: &str, event: &str, [schema, table]: [&str; 2], action: String| {
        let (name, on) = (format!("{}_{suffix}", watched.name), BACKEND.qualified(schema, table));
        // A value that is cut counts as a warning even where it fails the statement. The server lets no
        // handler hide a deadlock, which has ended the application's transaction.
        let definition = format!(
            "CREATE TRIGGER {} AFTER {event} ON {on} FOR EACH ROW BEGIN {HANDLER} FOR SQLEXCEPTION, SQLWARNING \
            BEGIN {HANDLER} FOR {GONE} BEGIN {if_gone}END; {}; END; {action}; END",
            BACKEND.qualified(schema, &name),
            note(LOST, None)
        );
        Trigger { name, on: [schema.into(), table.into()], definition }
    };
    let own = EVENTS.map(|(event, rows)| {
        let action =
            joined(rows.iter().map(|row| note(&format!("'{}'", &event[..1]), Some(row))), "; ");
        trigger(&event.to_lowercase(), event, [&table.schema, &table.name], action)
    });
    let mut triggers = Vec::from(own);
    for parent in ancestors(watched, connection)? {
        let on = BACKEND.qualified(&parent.schema, &parent.name);
        let flag = note(CASCADE, None);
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
                "IF NOT ({}) THEN {flag}; END IF",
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

/// The name and the table of each on one table, and its body. This opens no other table.
fn present_on(
    connection: &mut dyn Connection,
    [schema, table]: &[String; 2],
) -> Result<Vec<[String; 3]>> {
    let rows = connection.query(&format!(
        "SELECT trigger_name, event_object_table, action_statement FROM information_schema.triggers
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

    fn roomy(&self, column: &Column) -> Column {
        let sql_type = match column.class {
            Class::Integer(_)
                if column.sql_type.contains("int") && column.sql_type.contains("unsigned") =>
            {
                "bigint unsigned"
            }
            Class::Integer(_) if column.sql_type.contains("int") => "bigint",
            _ => &column.sql_type,
        };
        Column { sql_type: sql_type.into(), ..column.clone() }
    }

    fn table_options(&self) -> &'static str {
        " ENGINE = InnoDB"
    }

    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
        innodb_ids(connection, &watched.table)?;
        let has_procedure = may_have_procedure(connection, &watched.table.schema)?;
        let triggers = triggers(watched, has_procedure, connection)?
            .into_iter()
            .map(|trigger| trigger.definition);
        let comment = format!("ALTER TABLE {} COMMENT = '{}'", change_table(watched), watched.name);
        Ok([comment]
            .into_iter()
            .chain(has_procedure.then(|| procedure(watched)))
            .chain(triggers)
            .collect())
    }

    fn removal(
        &self,
        connection: &mut dyn Connection,
        schema: &str,
        name: &str,
    ) -> Result<Vec<String>> {
        let dropping = |[name, schema]: [String; 2]| {
            format!("DROP TRIGGER {}", BACKEND.qualified(&schema, &name))
        };
        let procedure = sees_procedure(connection, schema, name)?
            .then(|| format!("DROP PROCEDURE {}", BACKEND.qualified(schema, name)));
        Ok(present(connection, name)?
            .into_iter()
            .map(texts)
            .map(dropping)
            .chain(procedure)
            .collect())
    }

    /// A table that is renamed takes its triggers along.
    fn are_complete(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
        let mut has_procedure = false;
        for wanted in triggers(watched, false, connection)?.chunk_by(|a, b| a.on == b.on) {
            let present = present_on(connection, &wanted[0].on)?;
            for Trigger { name, .. } in wanted {
                let Some([.., body]) = present.iter().find(|[own, ..]| own == name) else {
                    return Ok(false);
                };
                has_procedure |= body.contains(CALL);
            }
        }
        Ok(!has_procedure || sees_procedure(connection, &watched.table.schema, &watched.name)?)
    }

    fn hazard(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
    ) -> Result<Option<&'static str>> {
        let mut own =
            present_on(connection, &[watched.table.schema.clone(), watched.table.name.clone()])?;
        own.retain(|[name, ..]| name.starts_with(&watched.name));
        let all_have = |words: &str| own.iter().all(|[.., body]| body.contains(words));
        Ok(match () {
            _ if !all_have(HANDLER) => Some(OUTDATED),
            _ if !all_have(CALL) && is_mariadb(connection)? => Some(
                "writes under LOCK TABLES can fail until a user with CREATE ROUTINE has installed it",
            ),
            _ => None,
        })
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
