//! Capture by PostgreSQL's logical decoding: a publication of the table, and a slot that is only
//! peeked at until the target has committed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema};
use tabdelta_core::Budget;

use super::pgoutput::{self, Cell, Message};
use crate::Result;
use crate::capture::{Bookmark, Found, KeySet, Log, LogPoint, NO_START, Watched, not_installed};
use crate::column::{Class, Column, Role};
use crate::connection::{Connection, Select, texts};
use crate::postgres::catalog::family;
use crate::postgres::{BACKEND, Postgres};

/// Well within what the server parses.
const LONGEST_KEYS: usize = 128 << 20;

/// How long to wait for the server to notice that a killed run has left the slot.
const PATIENCE: Duration = Duration::from_secs(60);

fn lsn(position: u64) -> String {
    format!("'{:X}/{:X}'", position >> 32, position as u32)
}

/// Published without an identity, a table would refuse the application's updates and deletes.
fn check_table(watched: &Watched, connection: &mut dyn Connection) -> Result<()> {
    if connection.value("SHOW wal_level")?.as_deref() != Some("logical") {
        return Err("--capture log needs wal_level = logical on the server".into());
    } else if watched.key.iter().any(|column| column.role == Role::Generated) {
        return Err(
            "the log leaves out generated columns, and the key has one; use --capture trigger"
                .into(),
        );
    }
    let key: Vec<String> = watched.key.iter().map(|column| BACKEND.text(&column.name)).collect();
    let unfit = connection.value(&format!(
        "{} SELECT c.oid::regclass FROM pg_class c WHERE c.oid IN (TABLE family) AND relkind <> 'p' AND (relpersistence <> 'p' OR relkind <> 'r' OR relreplident <> 'f'
            AND {} <> (SELECT count(*) FROM pg_index, pg_attribute WHERE indrelid = c.oid AND attrelid = c.oid AND indimmediate
                AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) AND attname IN ({})
                AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))",
        family(&watched.table),
        key.len(),
        key.join(", ")
    ))?;
    unfit.map_or(Ok(()), |table| Err(format!("the log would not have the key of {table}, which must be a logged table; run ALTER TABLE {table} REPLICA IDENTITY FULL").into()))
}

impl Log for Postgres {
    fn is_installed(&self) -> bool {
        true
    }

    fn creation(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<String>> {
        check_table(watched, connection)?;
        // A slot can't decode what was written before its publication was made.
        Ok(vec![
            format!("CREATE PUBLICATION {} FOR TABLE {}", watched.name, watched.table.sql),
            format!("SELECT pg_create_logical_replication_slot('{}', 'pgoutput')", watched.name),
        ])
    }

    fn removal(&self, connection: &mut dyn Connection, name: &str) -> Result<Vec<String>> {
        let slot = connection.any(&format!("pg_replication_slots WHERE slot_name = '{name}'"))?;
        let publication = connection.any(&format!("pg_publication WHERE pubname = '{name}'"))?;
        let statements = [
            slot.then(|| format!("SELECT pg_drop_replication_slot('{name}')")),
            publication.then(|| format!("DROP PUBLICATION {name}")),
        ];
        Ok(statements.into_iter().flatten().collect())
    }

    fn check(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<()> {
        check_table(watched, connection)?;
        let name = &watched.name;
        let is_unpublished = connection.any(&format!(
        "({} SELECT FROM pg_class WHERE oid IN (TABLE family) AND relkind = 'r' AND oid NOT IN (
            SELECT format('%I.%I', schemaname, tablename)::regclass FROM pg_publication_tables JOIN pg_publication USING (pubname)
            WHERE pubname = '{name}' AND pubinsert AND pubupdate AND pubdelete)) unpublished",
        family(&watched.table)
    ))?;
        match connection.value(&format!("SELECT coalesce(wal_status, 'lost') FROM pg_replication_slots WHERE slot_name = '{name}'"))?.as_deref() {
        None => Err(not_installed("it has no replication slot for this target")),
        Some("lost") => Err(not_installed("the server has dropped log that the slot needed")),
        _ if is_unpublished => Err(not_installed("its publication is missing or was changed")),
        _ => Ok(()),
    }
    }

    fn backlog(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        _: Option<&Bookmark>,
    ) -> Result<[Option<u64>; 2]> {
        let bytes: [String; 2] = texts(
        connection
            .query(&format!(
                "SELECT pg_current_wal_lsn() - confirmed_flush_lsn, pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = '{}'",
                watched.name
            ))?
            .concat(),
    );
        Ok(bytes.map(|bytes| bytes.parse().ok()))
    }

    fn find(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        _: Option<LogPoint>,
        last: Option<&Bookmark>,
        budget: Budget,
    ) -> Result<Found> {
        let (name, asked) = (&watched.name, Instant::now());
        let slot = format!("pg_replication_slots WHERE slot_name = '{name}'");
        while asked.elapsed() < PATIENCE && connection.any(&format!("{slot} AND active"))? {
            watched.patience.progress.sleep(Duration::from_millis(50))?;
        }
        let [confirmed, flushed, snapshot] = texts(
        connection.query(&format!("SELECT confirmed_flush_lsn - '0/0', pg_current_wal_flush_lsn() - '0/0', txid_current_snapshot() FROM {slot}"))?.concat(),
    );
        let (confirmed, flushed): (u64, u64) = (confirmed.parse()?, flushed.parse()?);
        let start = match last {
            Some(Bookmark::Slot { lsn }) if (confirmed..=flushed).contains(lsn) => Ok(()),
            Some(_) => {
                Err("the slot has moved on without the table, which may have been restored".into())
            }
            None => Err(NO_START.into()),
        };
        // Only the low 32 bits of a transaction's id are in the log.
        let ids = snapshot
            .split([':', ','])
            .filter(|id| !id.is_empty())
            .map(|id| Ok(id.parse::<u64>()? as u32))
            .collect::<Result<Vec<_>>>()?;
        let [_, next_id, running @ ..] = &ids[..] else {
            return Err("the server's snapshot can't be read".into());
        };
        let mut decoder = Decoder {
            watched,
            is_visible: &|xid| (xid.wrapping_sub(*next_id) as i32) < 0 && !running.contains(&xid),
            keys: KeySet::new(start, LONGEST_KEYS, budget),
            relations: HashMap::new(),
            settled: confirmed,
            is_held_back: false,
        };
        let select = Select {
            from: format!(
                "pg_logical_slot_peek_binary_changes('{name}', {}, NULL, 'proto_version', '1', 'publication_names', '{name}') t",
                lsn(flushed)
            ),
            columns: vec![Column::new("data", Class::Binary, "bytea")],
            schema: Arc::new(Schema::new(vec![Field::new("data", DataType::Binary, true)])),
        };
        // The log's keys are text, which has to read back exactly.
        let own_settings = connection.value("SELECT format('SET LOCAL DateStyle = %L; SET LOCAL extra_float_digits = %L', current_setting('DateStyle'), current_setting('extra_float_digits'))")?;
        connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1")?;
        connection.read(&select, &mut |batch| decoder.take(&batch))?;
        connection.execute(&own_settings.unwrap_or_default())?;

        let reached = if decoder.is_held_back { decoder.settled } else { flushed.max(confirmed) };
        let typed = watched.key.iter().enumerate().map(|(at, column)| {
            format!("(k.value ->> {at})::{} AS {}", column.sql_type, BACKEND.quote(&column.name))
        });
        let typed = typed.collect::<Vec<_>>().join(", ");
        let keys = decoder.keys.finish().map(|keys| {
            format!("(SELECT {typed} FROM json_array_elements({}) k) t", BACKEND.text(&keys))
        });
        let advance = format!(
            "SELECT pg_replication_slot_advance(slot_name, {0}) FROM {slot} AND confirmed_flush_lsn < {0}",
            lsn(reached)
        );
        Ok(Found {
            consumption: Box::new([advance].into_iter()),
            ..Found::new(keys, Bookmark::Slot { lsn: reached })
        })
    }
}

struct Decoder<'a> {
    watched: &'a Watched,
    /// A commit is in the log a moment before any snapshot sees it.
    is_visible: &'a dyn Fn(u32) -> bool,
    keys: KeySet,
    /// Where each table has the key's columns, if it has them all.
    relations: HashMap<u32, Option<Vec<usize>>>,
    /// The end of the last commit before the first that the snapshot can't see.
    settled: u64,
    is_held_back: bool,
}

impl Decoder<'_> {
    fn take(&mut self, batch: &RecordBatch) -> Result<()> {
        self.watched.patience.progress.check()?;
        for message in batch.column(0).as_binary::<i32>().iter().flatten() {
            match pgoutput::parse(message).ok_or("the log has a message that can't be read")? {
                Message::Begin { xid } => self.is_held_back |= !(self.is_visible)(xid),
                Message::Commit { end } if !self.is_held_back => self.settled = end,
                Message::Relation { id, columns } => {
                    let position =
                        |key: &Column| columns.iter().position(|name| *name == key.name.as_bytes());
                    self.relations.insert(id, self.watched.key.iter().map(position).collect());
                }
                Message::Change { relation, old, new } if self.keys.is_open() => {
                    let positions = self.relations.get(&relation).and_then(Option::as_ref);
                    for row in old.iter().chain(&new) {
                        let text = |&at: &usize| match (
                            row.get(at)?,
                            old.as_ref().and_then(|old| old.get(at)),
                        ) {
                            (Cell::Text(text), _) | (Cell::Unchanged, Some(Cell::Text(text))) => {
                                String::from_utf8(text.to_vec()).ok()
                            }
                            _ => None,
                        };
                        self.keys.add(
                            positions.and_then(|positions| positions.iter().map(text).collect()),
                        );
                    }
                }
                Message::Truncate => self.keys.give_up("the source's table was truncated"),
                _ => {}
            }
        }
        Ok(())
    }
}
