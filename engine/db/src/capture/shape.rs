//! What must stay the same in a source for a position to hold.

use super::{Capture, Watched, database_name};
use crate::Result;
use crate::catalog::Relation;
use crate::connection::Connection;

/// A hash of it all. Call it in the snapshot.
pub(super) fn of(
    watched: &Watched,
    log_table: Option<&Relation>,
    connection: &mut dyn Connection,
) -> Result<String> {
    let (table, address) = (&watched.table, &watched.pair.from);
    let mut facts = watched.watcher.facts(watched, table, connection)?;
    if let Some(log) = log_table {
        facts.extend(watched.watcher.facts(watched, log, connection)?);
    }
    facts.sort();
    let method = match &watched.pair.method {
        Capture::Timestamp { cursor, .. } => Some(cursor.clone()),
        Capture::LogTable { table, cursor } => {
            Some(format!("{table} {}", cursor.as_deref().unwrap_or_default()))
        }
        _ => None,
    };
    // A file is the same wherever its folder is moved, and from wherever it is named.
    let database = match address.has_one_writer() {
        true => database_name(address),
        false => Some(address.database_identity()),
    };
    let own = [
        Some(watched.pair.method.name()),
        method.as_deref(),
        Some(&table.rows),
        Some(&watched.key_list("")),
        database,
    ];
    facts.push(own.map(|fact| fact.map(String::from)).into());
    facts.extend(
        table
            .columns
            .iter()
            .map(|column| vec![Some(column.name.clone()), Some(column.sql_type.clone())]),
    );
    Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&facts)?)))
}
