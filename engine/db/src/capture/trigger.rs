//! Capture by triggers that note each changed key in a change table.
//!
//! A run reads all the entries that its snapshot can see, and deletes exactly those. So one that
//! commits late is simply there next time, whatever its number.

use std::hash::{BuildHasher, RandomState};

use super::{Bookmark, Found, NO_START, Triggers, Watched, not_installed, watcher_of};
use crate::Result;
use crate::address::TableName;
use crate::column::Column;
use crate::connection::{Connection, texts};
use crate::syntax::joined;

/// The change table's own columns, before the key's. The row numbered -1 holds only the mark.
pub(crate) const ID: &str = "tabdelta_id";
pub(crate) const OPERATION: &str = "tabdelta_operation";
const MARK: &str = "tabdelta_mark";

/// The operation of an entry that stands for rows which no trigger saw.
pub(crate) const CASCADE: &str = "'C'";

pub(crate) fn change_table(watched: &Watched) -> String {
    watched.backend().qualified(&watched.table.schema, &watched.name)
}

fn fresh_mark() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

/// Each kind of write, and the statement by which its trigger notes a row's key in `into`.
/// An update notes both keys, since a collation can't be trusted to tell whether they differ.
pub(crate) fn notes(watched: &Watched, into: &str) -> [(&'static str, String); 3] {
    [("INSERT", &["NEW."][..]), ("UPDATE", &["OLD.", "NEW."]), ("DELETE", &["OLD."])].map(
        |(event, rows)| {
            let values =
                rows.iter().map(|row| format!("('{}', {})", &event[..1], watched.key_list(row)));
            (
                event,
                format!(
                    "INSERT INTO {into} ({OPERATION}, {}) VALUES {}",
                    watched.key_list(""),
                    joined(values, ", ")
                ),
            )
        },
    )
}

pub(super) fn creation(watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
    let (triggers, changes) = (watched.watcher.triggers(), change_table(watched));
    let roomy = |column: &Column| {
        let sql_type = triggers.roomy(column).into();
        watched.backend().definition(&Column {
            sql_type,
            nullable: true,
            comment: String::new(),
            ..column.clone()
        })
    };
    let table = format!(
        "CREATE TABLE {changes} ({ID} {}, {OPERATION} char(1), {MARK} char(16), {}){}",
        triggers.numbering(),
        joined(watched.key.iter().map(roomy), ", "),
        triggers.table_options()
    );
    let marking = format!("INSERT INTO {changes} ({ID}, {MARK}) VALUES (-1, 'installed')");
    Ok([vec![table], triggers.creation(watched, connection)?, vec![marking]].concat())
}

pub(super) fn removal(
    connection: &mut dyn Connection,
    schema: &str,
    name: &str,
) -> Result<Vec<String>> {
    let (backend, has_table) =
        (connection.backend(), connection.resolve(&TableName::exact(schema, name))?.1.is_some());
    let mut statements = watcher_of(backend)?.triggers().removal(connection, schema, name)?;
    statements.extend(has_table.then(|| format!("DROP TABLE {}", backend.qualified(schema, name))));
    Ok(statements)
}

pub(super) fn check(watched: &Watched, connection: &mut dyn Connection) -> Result<()> {
    let (triggers, name) =
        (watched.watcher.triggers(), TableName::exact(&watched.table.schema, &watched.name));
    let table = connection
        .find_table(&name)?
        .ok_or_else(|| not_installed("it has no change table for this target"))?;
    let described = |column: &Column| (column.name.clone(), triggers.roomy(column).to_string());
    if !table.columns.iter().skip(3).map(described).eq(watched.key.iter().map(described)) {
        return Err(not_installed("its change table was made for another key"));
    }
    match triggers.are_incomplete(watched, connection)? {
        true => Err(not_installed("a trigger is missing, disabled, or hidden from this user")),
        false => Ok(()),
    }
}

/// The entries that wait.
pub(super) fn pending(watched: &Watched, connection: &mut dyn Connection) -> Result<u64> {
    connection.count(&format!("{} WHERE {ID} > 0", change_table(watched)))
}

pub(super) fn find(
    watched: &Watched,
    connection: &mut dyn Connection,
    last: Option<&Bookmark>,
) -> Result<Found> {
    let (triggers, changes) = (watched.watcher.triggers(), change_table(watched));
    let mark = connection.value(&format!("SELECT {MARK} FROM {changes} WHERE {ID} = -1"))?;
    let mark = mark.ok_or_else(|| not_installed("its change table was emptied"))?;
    let keys = match last {
        Some(Bookmark::Trigger { mark: known }) if *known != mark => {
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
    let hides_deletes = triggers.miss_deletes(watched, connection)?;
    if runs.is_empty() && keys.is_ok() {
        return Ok(Found { hides_deletes, ..Found::new(keys, Bookmark::Trigger { mark }) });
    }
    // The mark goes first, so that no entry is ever gone while an earlier position still passes.
    let mark = fresh_mark();
    let marking = format!("UPDATE {changes} SET {MARK} = '{mark}' WHERE {ID} = -1");
    let consumption = Box::new([marking].into_iter().chain(deletions(triggers, changes, runs)));
    Ok(Found { hides_deletes, consumption, ..Found::new(keys, Bookmark::Trigger { mark }) })
}

/// Statements that delete these runs of entries, a modest number at a time.
fn deletions(
    triggers: &'static dyn Triggers,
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
        Some(triggers.deletion(&changes, &some))
    })
}
