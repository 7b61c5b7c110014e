//! What must stay the same in a source for a position to hold. Rows can change along with any of it,
//! and leave no event.

use super::{Capture, Watched, database_name};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::error::Result;

/// The table, with its partitions and heirs, as `family (id)`.
pub(super) fn family(watched: &Watched) -> String {
    format!(
        "WITH RECURSIVE family (id) AS (SELECT {}::regclass::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = id)",
        watched.dialect().text(&watched.table.sql)
    )
}

/// A hash of it all. Call it in the snapshot.
pub(super) fn of(watched: &Watched, connection: &mut dyn Connection) -> Result<String> {
    let (dialect, table) = (watched.dialect(), &watched.table);
    let (name, is_installed) =
        (dialect.text(&watched.name), matches!(watched.method, Capture::Trigger | Capture::Log));
    let mut facts = Vec::new();
    match dialect {
        // A truncation changes the file, and a catalog row's xmin changes whenever the row does.
        Dialect::Postgres => facts.extend(connection.query(&format!(
            "{} SELECT concat_ws(' ', oid, relfilenode, relnatts, relreplident) FROM pg_class WHERE oid IN (TABLE family)
            UNION ALL SELECT concat_ws(' ', e.oid, enumlabel) FROM pg_enum e WHERE enumtypid IN (
                SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_type t, pg_attribute WHERE t.oid = atttypid AND attrelid IN (TABLE family))
            UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_trigger WHERE tgname = {name}
            UNION ALL SELECT concat_ws(' ', r.oid, r.xmin, p.xmin) FROM pg_publication p, pg_publication_rel r WHERE p.oid = prpubid AND pubname = {name}",
            family(watched)
        ))?),
        Dialect::MySql if is_installed => {
            // From here on, nobody can alter or truncate it.
            connection.any(&table.sql)?;
            facts.extend(innodb_ids(watched, connection)?);
            facts.extend(connection.query(&format!(
                "SELECT trigger_name, created FROM information_schema.triggers WHERE event_object_schema = {} AND trigger_name LIKE '{}%'",
                dialect.text(&table.schema),
                watched.name
            ))?);
        }
        Dialect::MySql => {}
        Dialect::Sqlite => facts.extend(connection.query(&format!(
            "SELECT sql FROM sqlite_schema WHERE tbl_name = {} AND type IN ('table', 'view')",
            dialect.text(&table.name)
        ))?),
    }
    facts.sort();
    let method = match &watched.method {
        Capture::Timestamp { cursor, .. } => Some(cursor.clone()),
        Capture::LogTable { table, cursor } => {
            Some(format!("{table} {}", cursor.as_deref().unwrap_or_default()))
        }
        _ => None,
    };
    let server = [watched.address.host.clone(), database_name(&watched.address).map(String::from)];
    facts.push(
        [
            Some(watched.method.name().into()),
            method,
            Some(table.sql.clone()),
            Some(watched.key_list("")),
        ]
        .into_iter()
        .chain(server)
        .collect(),
    );
    facts.extend(
        table
            .columns
            .iter()
            .map(|column| vec![Some(column.name.clone()), Some(column.sql_type.clone())]),
    );
    Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&facts)?)))
}

/// InnoDB gives a table or a partition a new id when it is truncated.
pub(super) fn innodb_ids(
    watched: &Watched,
    connection: &mut dyn Connection,
) -> Result<Vec<crate::connection::Row>> {
    // It spells other characters in a code of its own. To match too many tables does no harm.
    let pattern = |name: &str| {
        name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '_', "%")
    };
    let name = format!("{}/{}", pattern(&watched.table.schema), pattern(&watched.table.name))
        .to_lowercase();
    let catalog = if is_mariadb(connection)? { "innodb_sys_tables" } else { "innodb_tables" };
    let ids = connection
        .query(&format!("SELECT table_id FROM information_schema.{catalog} WHERE lower(name) LIKE '{name}' OR lower(name) LIKE '{name}#p#%'"))
        .map_err(|cause| format!("it takes the PROCESS privilege to notice a TRUNCATE ({cause})"))?;
    match ids.is_empty() {
        true => {
            Err("capture needs an InnoDB table, and the PROCESS privilege to notice a TRUNCATE"
                .into())
        }
        false => Ok(ids),
    }
}

pub(super) fn is_mariadb(connection: &mut dyn Connection) -> Result<bool> {
    Ok(connection.value("SELECT version()")?.is_some_and(|version| version.contains("MariaDB")))
}
