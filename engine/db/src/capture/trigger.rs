//! Capture by triggers that note each changed key in a change table.
//!
//! A run reads all the entries that its snapshot can see, and deletes exactly those. So one that
//! commits late is simply there next time, whatever its number.

use std::hash::{BuildHasher, RandomState};

use super::cascades::ancestors;
use super::position::Place;
use super::shape::{family, innodb_ids};
use super::{Found, NO_START, Watched, not_installed};
use crate::address::TableName;
use crate::column::{Class, Column};
use crate::connection::{Connection, texts};
use crate::dialect::Dialect;
use crate::error::Result;

/// The change table's own columns, before the key's. The row numbered -1 holds only the mark.
const ID: &str = "tabdelta_id";
const OPERATION: &str = "tabdelta_operation";
const MARK: &str = "tabdelta_mark";

/// The operation of an entry that stands for rows which no trigger saw.
const CASCADE: &str = "'C'";

struct Trigger {
    name: String,
    definition: String,
}

fn changes(watched: &Watched) -> String {
    watched.dialect().qualified(&watched.table.schema, &watched.name)
}

fn fresh_mark() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

/// An application's write must not fail because its key's column was widened.
fn roomy(column: &Column, dialect: Dialect) -> Column {
    let sql_type = match (dialect, &column.class) {
        (Dialect::Postgres, Class::Integer(_)) => "bigint",
        (Dialect::Postgres, _) if column.sql_type.starts_with("character varying") => "text",
        (Dialect::MySql, Class::Integer(_)) if column.sql_type.contains("int") => {
            if column.sql_type.contains("unsigned") { "bigint unsigned" } else { "bigint" }
        }
        _ => &column.sql_type,
    };
    Column { sql_type: sql_type.into(), nullable: true, ..column.clone() }
}

fn triggers(watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Trigger>> {
    let (dialect, table) = (watched.dialect(), &watched.table);
    // SQLite takes no schema in a trigger.
    let [on, into] = match dialect {
        Dialect::Sqlite => [dialect.quote(&table.name), watched.name.clone()],
        _ => [table.sql.clone(), changes(watched)],
    };
    if dialect == Dialect::Postgres {
        let definition = format!(
            "CREATE TRIGGER {} AFTER INSERT OR UPDATE OR DELETE ON {on} FOR EACH ROW EXECUTE FUNCTION {into}()",
            watched.name
        );
        return Ok(vec![Trigger { name: watched.name.clone(), definition }]);
    }
    let trigger = |suffix: &str, schema: &str, event: &str, on: &str, action: String| {
        let name = format!("{}_{suffix}", watched.name);
        let action =
            if dialect == Dialect::Sqlite { format!("BEGIN {action}; END") } else { action };
        Trigger {
            definition: format!(
                "CREATE TRIGGER {} AFTER {event} ON {on} FOR EACH ROW {action}",
                dialect.qualified(schema, &name)
            ),
            name,
        }
    };
    // An update notes both keys, since a collation can't be trusted to tell whether they differ.
    let own = [("INSERT", &["NEW."][..]), ("UPDATE", &["OLD.", "NEW."]), ("DELETE", &["OLD."])]
        .map(|(event, rows)| {
            let values: Vec<String> = rows
                .iter()
                .map(|row| format!("('{}', {})", &event[..1], watched.key_list(row)))
                .collect();
            let action = format!(
                "INSERT INTO {into} ({OPERATION}, {}) VALUES {}",
                watched.key_list(""),
                values.join(", ")
            );
            trigger(&event.to_lowercase(), &table.schema, event, &on, action)
        });
    let mut triggers = Vec::from(own);
    for parent in ancestors(watched, connection)? {
        let (on, flag) = (
            dialect.qualified(&parent.schema, &parent.name),
            format!("INSERT INTO {into} ({OPERATION}) SELECT {CASCADE} FROM DUAL"),
        );
        let suffix = |event| {
            format!(
                "{event}_{:016x}",
                xxhash_rust::xxh3::xxh3_64(
                    format!("{on} {}", dialect.list("", &parent.referenced)).as_bytes()
                )
            )
        };
        if parent.cascades_deletes {
            triggers.push(trigger(&suffix("delete"), &parent.schema, "DELETE", &on, flag.clone()));
        }
        let is_same = |name: &String| {
            format!("CAST(OLD.{0} AS BINARY) <=> CAST(NEW.{0} AS BINARY)", dialect.quote(name))
        };
        if let Some(same) =
            parent.referenced.iter().map(is_same).reduce(|all, one| format!("{all} AND {one}"))
        {
            triggers.push(trigger(
                &suffix("update"),
                &parent.schema,
                "UPDATE",
                &on,
                format!("{flag} WHERE NOT ({same})"),
            ));
        }
    }
    Ok(triggers)
}

pub(super) fn creation(watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
    let (dialect, changes) = (watched.dialect(), changes(watched));
    let id = [
        "bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
        "bigint AUTO_INCREMENT PRIMARY KEY",
        "INTEGER PRIMARY KEY AUTOINCREMENT",
    ][dialect as usize];
    let key: Vec<String> =
        watched.key.iter().map(|column| roomy(column, dialect).definition(dialect)).collect();
    let mut statements = vec![format!(
        "CREATE TABLE {changes} ({ID} {id}, {OPERATION} char(1), {MARK} char(16), {}){}",
        key.join(", "),
        dialect.engine()
    )];
    let definitions = triggers(watched, connection)?.into_iter().map(|trigger| trigger.definition);
    match dialect {
        Dialect::Postgres => {
            let note = |row| {
                format!(
                    "INSERT INTO {changes} ({OPERATION}, {}) VALUES (left(TG_OP, 1), {});",
                    watched.key_list(""),
                    watched.key_list(row)
                )
            };
            let [old, new] =
                ["OLD.", "NEW."].map(|row| format!("ROW({})::text", watched.key_list(row)));
            let body = format!(
                "BEGIN IF TG_OP <> 'INSERT' THEN {} END IF; IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND {old} <> {new} THEN {} END IF; RETURN NULL; END",
                note("OLD."),
                note("NEW.")
            );
            // Those who write the table need no rights on the change table.
            statements.push(format!(
                "CREATE FUNCTION {changes}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {}",
                dialect.text(&body)
            ));
            statements.extend(definitions);
            statements.push(format!("REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC"));
            statements.push(format!(
                "ALTER TABLE {} ENABLE ALWAYS TRIGGER {}",
                watched.table.sql, watched.name
            ));
        }
        Dialect::MySql => statements.extend(innodb_ids(watched, connection).map(|_| definitions)?),
        Dialect::Sqlite => statements.extend(definitions),
    }
    statements.push(format!("INSERT INTO {changes} ({ID}, {MARK}) VALUES (-1, 'installed')"));
    Ok(statements)
}

/// The schema and name of each trigger that is there and fires.
fn present(connection: &mut dyn Connection, name: &str) -> Result<Vec<[String; 2]>> {
    let sql = match connection.dialect() {
        Dialect::Postgres => format!("SELECT '', tgname FROM pg_trigger WHERE tgname = '{name}'"),
        Dialect::MySql => format!(
            "SELECT trigger_schema, trigger_name FROM information_schema.triggers WHERE trigger_name LIKE '{name}%'"
        ),
        Dialect::Sqlite => format!(
            "SELECT 'main', name FROM sqlite_schema WHERE type = 'trigger' AND name LIKE '{name}%'"
        ),
    };
    Ok(connection.query(&sql)?.into_iter().map(texts).collect())
}

pub(super) fn removal(
    connection: &mut dyn Connection,
    schema: &str,
    name: &str,
) -> Result<Vec<String>> {
    let (dialect, changes) = (connection.dialect(), connection.dialect().qualified(schema, name));
    let has_table = connection
        .find_table(&TableName { schema: Some(schema.into()), name: name.into() })?
        .1
        .is_some();
    let triggers = present(connection, name)?;
    let mut statements: Vec<String> = match dialect {
        Dialect::Postgres if has_table || !triggers.is_empty() => {
            vec![format!("DROP FUNCTION IF EXISTS {changes}() CASCADE")]
        }
        _ => triggers
            .iter()
            .map(|[schema, name]| format!("DROP TRIGGER {}", dialect.qualified(schema, name)))
            .collect(),
    };
    statements.extend(has_table.then(|| format!("DROP TABLE {changes}")));
    Ok(statements)
}

pub(super) fn check(watched: &Watched, connection: &mut dyn Connection) -> Result<()> {
    let name = TableName { schema: Some(watched.table.schema.clone()), name: watched.name.clone() };
    let table = connection
        .find_table(&name)?
        .1
        .ok_or_else(|| not_installed("it has no change table for this target"))?;
    let described =
        |column: &Column| (column.name.clone(), roomy(column, watched.dialect()).sql_type);
    if !table.columns.iter().skip(3).map(described).eq(watched.key.iter().map(described)) {
        return Err(not_installed("its change table was made for another key"));
    }
    let present = present(connection, &watched.name)?;
    let is_missing = match watched.dialect() {
        Dialect::Postgres => connection.any(&format!(
            "({} SELECT FROM family WHERE id NOT IN (SELECT tgrelid FROM pg_trigger WHERE tgname = '{}' AND tgenabled IN ('O', 'A'))) bare",
            family(watched),
            watched.name
        ))?,
        _ => triggers(watched, connection)?.iter().any(|trigger| present.iter().all(|[_, name]| *name != trigger.name)),
    };
    match is_missing {
        true => Err(not_installed("a trigger is missing, disabled, or hidden from this user")),
        false => Ok(()),
    }
}

/// The entries that wait.
pub(super) fn pending(watched: &Watched, connection: &mut dyn Connection) -> Result<u64> {
    connection.count(&format!("{} WHERE {ID} > 0", changes(watched)))
}

pub(super) fn find(
    watched: &Watched,
    connection: &mut dyn Connection,
    last: Option<&Place>,
) -> Result<Found> {
    let (dialect, changes) = (watched.dialect(), changes(watched));
    let mark = connection.value(&format!("SELECT {MARK} FROM {changes} WHERE {ID} = -1"))?;
    let mark = mark.ok_or_else(|| not_installed("its change table was emptied"))?;
    let keys = match last {
        Some(Place::Trigger { mark: known }) if *known != mark => {
            Err("the source or the table was restored, or the last run was cut short".into())
        }
        Some(_) if connection.any(&format!("{changes} WHERE {OPERATION} = {CASCADE}"))? => {
            Err("a change may have cascaded into the source's table".into())
        }
        Some(_) => Ok(watched.keys_of(&changes, &format!("{ID} > 0"))),
        None => Err(NO_START.into()),
    };
    let runs = connection.query(&format!(
        "SELECT min({ID}), max({ID}) FROM (SELECT {ID}, {ID} - row_number() OVER (ORDER BY {ID}) AS run FROM {changes} WHERE {ID} > 0) t GROUP BY run"
    ))?;
    let runs = runs
        .into_iter()
        .map(texts)
        .map(|[first, last]| Ok([first.parse()?, last.parse()?]))
        .collect::<Result<Vec<[u64; 2]>>>()?;
    let hides_deletes = dialect == Dialect::Sqlite && can_be_replaced(watched, connection)?;
    if runs.is_empty() && keys.is_ok() {
        return Ok(Found { hides_deletes, ..Found::new(keys, Place::Trigger { mark }) });
    }
    // The mark goes first, so that no entry is ever gone while an earlier position still passes.
    let mark = fresh_mark();
    let marking = format!("UPDATE {changes} SET {MARK} = '{mark}' WHERE {ID} = -1");
    let consumption = Box::new([marking].into_iter().chain(deletions(dialect, changes, runs)));
    Ok(Found { hides_deletes, consumption, ..Found::new(keys, Place::Trigger { mark }) })
}

/// SQLite's REPLACE removes the row that holds a unique value without firing its triggers.
fn can_be_replaced(watched: &Watched, connection: &mut dyn Connection) -> Result<bool> {
    let text = |name: &String| watched.dialect().text(name);
    let (table, key) = (
        text(&watched.table.name),
        watched.key.iter().map(|column| text(&column.name)).collect::<Vec<_>>().join(", "),
    );
    let is_primary =
        watched.table.primary_key.iter().eq(watched.key.iter().map(|column| &column.name));
    Ok(!is_primary && !watched.table.primary_key.is_empty()
        || connection.any(&format!(
            "pragma_index_list({table}) i WHERE i.\"unique\" AND {} <> (SELECT count(*) FROM pragma_index_xinfo(i.name) WHERE key AND name IN ({key}) AND coll = 'BINARY')",
            watched.key.len()
        ))?)
}

/// Statements that delete these runs of entries, a modest number at a time.
fn deletions(
    dialect: Dialect,
    changes: String,
    runs: Vec<[u64; 2]>,
) -> impl Iterator<Item = String> {
    const AT_ONCE: usize = 20_000;
    let mut ids = runs.into_iter().flat_map(|[first, last]| first..=last);
    std::iter::from_fn(move || {
        let some = ids
            .by_ref()
            .take(AT_ONCE)
            .map(|id| id.to_string())
            .reduce(|all, id| all + "," + &id)?;
        Some(match dialect {
            // A scan would wait for every writer whose entry it met.
            Dialect::MySql => format!(
                "DELETE c FROM JSON_TABLE('[{some}]', '$[*]' COLUMNS (id bigint PATH '$')) j STRAIGHT_JOIN {changes} c FORCE INDEX (PRIMARY) ON c.{ID} = j.id"
            ),
            _ => format!("DELETE FROM {changes} WHERE {ID} IN ({some})"),
        })
    })
}
