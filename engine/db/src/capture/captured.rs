//! One run of a capture: before its snapshot, in it, and after the target's commit.

use tabdelta_core::Budget;
use tabdelta_load::Patience;

use super::log_table::LogTable;
use super::position::Position;
use super::{Capture, Found, Horizon, Log, LogPoint, Watched, shape, timestamp, trigger};
use crate::Result;
use crate::address::Address;
use crate::column::Column;
use crate::connection::{Access, Connection, connect};
use crate::snapshot::Snapshot;
use crate::source::{DatabaseSource, ReadOptions};

/// Below this many moved keys, a full comparison is never worth falling back on for speed.
const FEW_KEYS: u64 = 10_000;

/// A capture that has learnt what it must know from before its snapshot.
pub struct Prepared {
    watched: Watched,
    before: Before,
}

enum Before {
    Timestamp(timestamp::Cursor, Horizon),
    LogTable(LogTable),
    Trigger,
    Log(&'static dyn Log, Option<LogPoint>),
}

/// What a capture found in its snapshot.
pub struct Captured {
    /// The rows of the moved keys, or else every row.
    pub rows: DatabaseSource,
    /// The moved keys, or why they can't be known.
    pub moved: Result<Moved, String>,
    /// Where the target is once it has those rows.
    pub next: Position,
    /// What a person should know.
    pub note: Option<String>,
    /// What to do after the target's commit.
    pub consumption: Consumption,
}

/// The keys that may have changed.
pub struct Moved {
    /// Those keys, some of them more than once.
    pub keys: DatabaseSource,
    /// Every key of the table, if it takes those to find the deletes.
    pub all_keys: Option<DatabaseSource>,
}

/// Frees what the source has kept for a target.
pub struct Consumption {
    address: Address,
    patience: Patience,
    statements: Box<dyn Iterator<Item = String> + Send>,
}

impl Prepared {
    /// Checks that the method can work. Take the snapshot after this.
    pub fn new(
        pair: [&Address; 2],
        method: &Capture,
        key: &[String],
        patience: &Patience,
    ) -> Result<Prepared> {
        let (watched, mut connection) = Watched::open(pair, method, key, Access::Read, patience)?;
        let connection = &mut *connection;
        watched.check_installed(connection)?;
        let before = match method {
            Capture::Timestamp { cursor, overlap, finds_deletes } => Before::Timestamp(
                timestamp::Cursor::new(&watched, cursor, *overlap, *finds_deletes)?,
                watched.watcher.horizon(connection)?,
            ),
            Capture::LogTable { table, cursor } => {
                Before::LogTable(LogTable::observe(&watched, connection, table, cursor.as_deref())?)
            }
            Capture::Trigger | Capture::Log => match watched.log() {
                Some(log) => Before::Log(log, log.settled_point(&watched, connection)?),
                None => Before::Trigger,
            },
        };
        Ok(Prepared { watched, before })
    }

    /// The source's table.
    pub fn address(&self) -> &Address {
        &self.watched.address
    }

    /// The names of the key's columns in the source.
    pub fn key(&self) -> Vec<String> {
        self.watched.key.iter().map(|column| column.name.clone()).collect()
    }

    /// Finds what has moved since `last`, which is otherwise the reason to read every row.
    pub fn read(
        self,
        snapshot: &Snapshot,
        last: Result<&Position, String>,
        options: &ReadOptions,
        budget: Budget,
    ) -> Result<Captured> {
        let Prepared { watched, before } = self;
        let table = snapshot.table(&watched.address).ok_or("it is not in the snapshot")?;
        let watched = Watched { table: table.clone(), ..watched };
        let mut guard = snapshot.connection.lock();
        let connection = &mut **guard;
        let source = shape::of(&watched, connection)?;
        let last = last.and_then(|last| match last.source == source {
            true => Ok(last),
            false => Err("the source was altered or truncated, or its capture has changed".into()),
        });
        let place = last.as_ref().ok().map(|last| &last.place);
        let Found { keys, next, hides_deletes, note, consumption } = match before {
            Before::Timestamp(cursor, horizon) => {
                cursor.find(&watched, connection, &horizon, place)?
            }
            Before::LogTable(log) => log.find(&watched, connection, place)?,
            Before::Trigger => trigger::find(&watched, connection, place)?,
            Before::Log(log, point) => log.find(&watched, connection, point, place, budget)?,
        };
        let keys = match last.and_then(|last| Ok((keys?, last.rows))) {
            Ok((keys, rows)) => match unfit_keys(&watched, connection, &keys, rows)? {
                Some(why) => Err(why.into()),
                None if watched.method == Capture::Log => Ok((watched.key.clone(), keys)),
                None => {
                    // The table says more about its columns than a query's result does.
                    let own = |(found, own): (Column, &Column)| {
                        if found.sql_type == own.sql_type { own.clone() } else { found }
                    };
                    Ok((
                        connection
                            .describe(&keys)?
                            .into_iter()
                            .zip(&watched.key)
                            .map(own)
                            .collect(),
                        keys,
                    ))
                }
            },
            Err(why) => Err(why),
        };
        drop(guard);

        let (name, table) = (watched.address.to_string(), &watched.table);
        let read = |columns, filter: &str, options: &ReadOptions| {
            snapshot.rows(name.clone(), table, columns, filter, options)
        };
        let (rows, moved) = match keys {
            Err(why) => (read(table.columns.clone(), "TRUE", options)?, Err(why)),
            Ok((columns, keys)) => {
                let filter = format!("({0}) IN (SELECT {0} FROM {keys})", watched.key_list("t."));
                let rows = read(
                    table.columns.clone(),
                    &filter,
                    &ReadOptions { connections: 1, ..options.clone() },
                )?;
                let keys = snapshot.select(name.clone(), keys, columns, options)?;
                let all_keys = hides_deletes
                    .then(|| read(watched.key.clone(), "TRUE", options))
                    .transpose()?;
                (rows, Ok(Moved { keys, all_keys }))
            }
        };
        let (address, patience) = (watched.address.clone(), watched.patience.clone());
        let consumption = Consumption { address, patience, statements: consumption };
        Ok(Captured { rows, moved, next: Position::new(source, next), note, consumption })
    }
}

/// Why every row must be read after all, if it must.
fn unfit_keys(
    watched: &Watched,
    connection: &mut dyn Connection,
    keys: &str,
    rows: u64,
) -> Result<Option<&'static str>> {
    watched.watcher.expect_lookups(connection)?;
    let is_whole = watched
        .key
        .iter()
        .map(|column| format!("t.{} IS NOT NULL", watched.backend().quote(&column.name)));
    let is_whole = is_whole.collect::<Vec<_>>().join(" AND ");
    let [all, whole] = connection
        .values(&format!("SELECT count(*), count(CASE WHEN {is_whole} THEN 1 END) FROM {keys}"))?;
    Ok(match all.parse::<u64>()? {
        _ if all != whole => Some("a changed row has NULL in its key"),
        moved if moved > FEW_KEYS.max(rows / 2) => Some("so many rows have changed"),
        _ => None,
    })
}

impl Consumption {
    /// Call it only once the target has committed.
    pub fn run(self) -> Result<()> {
        let mut statements = self.statements.peekable();
        if statements.peek().is_none() {
            return Ok(());
        }
        // The load has happened, so a signal no longer stops this.
        let patience = Patience { progress: Default::default(), ..self.patience };
        let mut connection = connect(&self.address, Access::Write, &patience.progress)?;
        connection.commit()?;
        let what = format!("a lock on {}", self.address);
        statements
            .try_for_each(|sql| patience.persist(&what, |_| connection.execute(&sql).map(drop)))
    }
}
