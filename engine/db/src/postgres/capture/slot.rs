//! Capture by PostgreSQL's logical decoding: a publication of a job's tables, and a slot that is only
//! peeked at until every target has committed.

use std::collections::BTreeSet;

use tabdelta_core::Budget;
use tabdelta_load::Patience;

use super::decoding::SlotReader;
use super::publication::{self, HAS_ALL_CHANGES, IDENTITY, IS_UNFILTERED, Member, OUR_NAMES, Slot};
use crate::Result;
use crate::capture::{
    Bookmark, Consumer, Flaw, Follower, Installed, Log, LogPoint, LogReader, Step, Watched,
};
use crate::column::Role;
use crate::connection::{Connection, texts};
use crate::postgres::catalog::family;
use crate::postgres::{BACKEND, Postgres};
use crate::syntax::joined;

pub(super) fn lsn(position: u64) -> String {
    format!("'{:X}/{:X}'", position >> 32, position as u32)
}

/// Why a table can't be published, or would not have its key in the log.
fn unfitness(watched: &Watched, connection: &mut dyn Connection) -> Result<Option<String>> {
    let key = joined(watched.key.iter().map(|column| BACKEND.text(&column.name)), ", ");
    let [table, is_logged, has_key] = connection.values(&format!(
        "{} SELECT * FROM (SELECT c.oid::regclass, relpersistence = 'p' AND relkind = 'r' AS is_logged,
            {} = (SELECT count(*) FROM {IDENTITY} AND attname IN ({key})) AS has_key, {} AS is_unwritable
            FROM pg_class c WHERE c.oid = ANY (ARRAY(TABLE family)) AND relkind <> 'p') t
        WHERE NOT is_logged OR NOT has_key OR is_unwritable LIMIT 1",
        family(&watched.table),
        watched.key.len(),
        publication::is_unwritable()
    ))?;
    Ok(match () {
        _ if table.is_empty() => None,
        _ if is_logged == "f" => {
            Some(format!("{table} is not in the log, since it is unlogged or foreign"))
        }
        _ if has_key == "f" => Some(format!(
            "the log would not have the key of {table}; run ALTER TABLE {table} REPLICA IDENTITY FULL"
        )),
        _ => Some(format!(
            "the replica identity of {table} has a generated column, so the server would refuse its updates once it is published; use --capture trigger"
        )),
    })
}

impl Log for Postgres {
    fn flaw(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Option<Flaw>> {
        if !publication::is_supported(connection)? {
            return Err("--capture log needs PostgreSQL 13 or later; use --capture trigger".into());
        }
        let [level, name, status, is_guarded, is_published] = connection.values(&format!(
            "{} SELECT current_setting('wal_level'), pubname, (SELECT coalesce(wal_status, 'lost') FROM pg_replication_slots WHERE slot_name = pubname),
                EXISTS (SELECT FROM pg_event_trigger WHERE evtname = pubname AND evtenabled = 'A'),
                {HAS_ALL_CHANGES} AND NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = ANY (ARRAY(TABLE family))
                    AND (NOT relispartition OR c.oid = {}::regclass)
                    AND NOT EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND prrelid = c.oid AND {IS_UNFILTERED}))
            FROM (SELECT) always LEFT JOIN pg_publication p ON {} ORDER BY pubname LIMIT 1",
            family(&watched.table),
            BACKEND.text(&watched.table.sql),
            publication::serves(&watched.name)
        ))?;
        if level != "logical" {
            return Err("--capture log needs wal_level = logical on the server".into());
        } else if watched.key.iter().any(|column| column.role == Role::Generated) {
            return Err(
                "the log leaves out generated columns, and the key has one; use --capture trigger"
                    .into(),
            );
        }
        let blind = |why: &str| Some(Flaw::Blind(why.into()));
        Ok(match () {
            _ if name.is_empty() => {
                Some(Flaw::Absent("it has no replication slot for this target"))
            }
            _ if status.is_empty() => blind("its replication slot is gone"),
            _ if status == "lost" => blind("the server has dropped log that its slot needed"),
            _ if let Some(why) = unfitness(watched, connection)? => blind(&why),
            _ if is_published != "t" => {
                blind("its publication lacks the table, or some of its changes")
            }
            _ if is_guarded != "t" => Some(Flaw::Hazard(
                "the server would refuse updates and deletes if the table lost its primary key, until a superuser has installed the guard against that",
            )),
            _ => None,
        })
    }

    fn slot(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Option<String>> {
        connection.value(&format!(
            "SELECT min(pubname::text) FROM pg_publication p WHERE {}",
            publication::serves(&watched.name)
        ))
    }

    fn creation(&self, tables: &[&Watched], connection: &mut dyn Connection) -> Result<Vec<Step>> {
        for watched in tables {
            unfitness(watched, connection)?.map_or(Ok(()), Err)?;
        }
        publication::creation(tables, connection)
    }

    fn removal(&self, names: &[String], connection: &mut dyn Connection) -> Result<Vec<Step>> {
        publication::removal(names, connection)
    }

    fn list(&self, connection: &mut dyn Connection) -> Result<Vec<Installed>> {
        let database = connection.value("SELECT current_database()")?.unwrap_or_default();
        let shown = |Member { table, database }: &Member| {
            if database.is_empty() { table.clone() } else { format!("{table} into {database}") }
        };
        let own = publication::all(connection)?.into_iter().map(|one| Installed {
            method: "log",
            place: database.clone(),
            tables: one.members.values().map(shown).collect::<BTreeSet<_>>().into_iter().collect(),
            problem: match one.slot {
                _ if one.members.is_empty() => Some("its tables are gone".into()),
                Slot::Missing => Some("its replication slot is gone".into()),
                Slot::Lost => Some("the server has dropped log that it needed".into()),
                Slot::Usable => None,
            },
            name: one.name,
            ..Installed::default()
        });
        let mut found: Vec<Installed> = own.collect();
        let slots = connection.query(&format!(
            "SELECT slot_name, database, pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name ~ {OUR_NAMES} ORDER BY 1"
        ))?;
        for [name, place, held] in slots.into_iter().map(texts) {
            let held_bytes = held.parse().ok();
            match found.iter_mut().find(|one| one.name == name) {
                Some(own) => own.held_bytes = held_bytes,
                None => found.push(Installed {
                    name,
                    method: "log",
                    place,
                    held_bytes,
                    ..Installed::default()
                }),
            }
        }
        Ok(found)
    }

    fn consumers(&self, connection: &mut dyn Connection) -> Result<Vec<(String, Vec<Consumer>)>> {
        let served = publication::all(connection)?.into_iter().map(|one| {
            let members = one.members.into_iter();
            (
                one.name,
                members
                    .map(|(name, member)| Consumer {
                        name,
                        table: member.table,
                        database: member.database,
                    })
                    .collect(),
            )
        });
        Ok(served.collect())
    }

    fn advance(&self, slot: &str, place: u64, connection: &mut dyn Connection) -> Result<()> {
        let advancing = format!(
            "SELECT pg_replication_slot_advance(slot_name, {0}) FROM pg_replication_slots
            WHERE slot_name = '{slot}' AND confirmed_flush_lsn < {0} AND {0} <= pg_current_wal_flush_lsn() AND wal_status <> 'lost'",
            lsn(place)
        );
        connection.execute(&advancing).map(drop)
    }

    fn backlog(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        last: Option<&Bookmark>,
    ) -> Result<[Option<u64>; 2]> {
        let slot = self.slot(watched, connection)?.unwrap_or_default();
        let reached = if let Some(Bookmark::Slot { lsn }) = last { *lsn } else { 0 };
        let bytes: [String; 2] = connection.values(&format!(
            "SELECT pg_current_wal_lsn() - greatest(confirmed_flush_lsn, {}), pg_current_wal_lsn() - restart_lsn
            FROM pg_replication_slots WHERE slot_name = '{slot}'",
            lsn(reached)
        ))?;
        Ok(bytes.map(|bytes| bytes.parse().ok()))
    }

    /// A slot moves only past what some snapshot has seen.
    fn settled_points(
        &self,
        connection: &mut dyn Connection,
        _: &Patience,
    ) -> Result<Vec<LogPoint>> {
        let slots = connection.query(&format!(
            "SELECT slot_name, confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE slot_name ~ {OUR_NAMES} AND confirmed_flush_lsn IS NOT NULL"
        ))?;
        slots
            .into_iter()
            .map(texts)
            .map(|[name, offset]| Ok(LogPoint { name, offset: offset.parse()? }))
            .collect()
    }

    fn reader(&self, followers: Vec<Follower>, budget: Budget) -> Box<dyn LogReader> {
        Box::new(SlotReader::new(followers, budget))
    }
}
