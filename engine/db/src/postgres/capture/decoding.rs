//! One peek at a slot, which gathers the moved keys of all its tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema};
use tabdelta_core::Budget;
use tabdelta_load::Setback;

use super::pgoutput::{self, Cell, Message};
use super::publication::{self, Slot};
use super::slot::lsn;
use crate::Result;
use crate::capture::{Bookmark, Follower, KeySet, Log, LogPoint, LogReader, NO_START, Watched};
use crate::column::{Class, Column};
use crate::connection::{Access, Connection, Select, connect, texts};
use crate::postgres::{BACKEND, Postgres};
use crate::syntax::joined;

/// Well within what the server parses.
const LONGEST_KEYS: usize = 128 << 20;

/// How long to wait for the server to notice that a killed run has left the slot.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct SlotReader {
    followers: Vec<Follower>,
    budget: Budget,
    /// Each follower's keys and next position, once the slots have been read.
    found: Vec<(KeySet, u64)>,
}

impl SlotReader {
    pub fn new(followers: Vec<Follower>, budget: Budget) -> SlotReader {
        SlotReader { followers, budget, found: Vec::new() }
    }

    /// The followers that want the rows of each table, partitions and heirs included.
    fn listeners(
        &self,
        served: &[usize],
        connection: &mut dyn Connection,
    ) -> Result<HashMap<u32, Vec<usize>>> {
        let roots = served
            .iter()
            .map(|&at| format!("({at}, {})", BACKEND.text(&self.followers[at].watched.table.sql)));
        let rows = connection.query(&format!(
            "WITH RECURSIVE family (follower, id) AS (SELECT follower, to_regclass(name)::oid FROM (VALUES {}) roots (follower, name)
                UNION SELECT follower, inhrelid FROM pg_inherits, family WHERE inhparent = id)
            SELECT * FROM family WHERE id IS NOT NULL",
            joined(roots, ", ")
        ))?;
        let mut listeners = HashMap::<u32, Vec<usize>>::new();
        for [follower, id] in rows.into_iter().map(texts) {
            listeners.entry(id.parse()?).or_default().push(follower.parse()?);
        }
        Ok(listeners)
    }

    fn read_slot(
        &self,
        slot: &str,
        served: &[usize],
        connection: &mut dyn Connection,
        (snapshot, settled): (&Visibility, &[LogPoint]),
        found: &mut [(KeySet, u64)],
    ) -> Result<()> {
        let (progress, asked) = (&self.followers[0].watched.patience.progress, Instant::now());
        let own_row = format!("pg_replication_slots WHERE slot_name = '{slot}'");
        while asked.elapsed() < PATIENCE && connection.any(&format!("{own_row} AND active"))? {
            progress.sleep(Duration::from_millis(10))?;
        }
        let mut decoder = Decoder {
            followers: &self.followers,
            listeners: self.listeners(served, connection)?,
            found,
            snapshot,
            places: HashMap::new(),
            commit: 0,
            first_unseen: None,
        };
        let select = Select {
            from: format!(
                "pg_logical_slot_peek_binary_changes('{slot}', {}, NULL, 'proto_version', '1', 'publication_names', '{slot}') t",
                lsn(snapshot.flushed)
            ),
            columns: vec![Column::new("data", Class::Binary, "bytea")],
            schema: Arc::new(Schema::new(vec![Field::new("data", DataType::Binary, true)])),
        };
        // The log's keys are text, which has to read back exactly.
        connection.execute(
            "SAVEPOINT peeking; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1",
        )?;
        let peeked = connection.read(&select, &mut |batch| {
            progress.check().map_err(Into::into).and_then(|()| decoder.take(&batch))
        });
        let reached = decoder.first_unseen.unwrap_or(snapshot.flushed);
        let restored = connection.execute("ROLLBACK TO peeking; RELEASE peeking");
        if let Err(cause) = peeked {
            if restored.is_err() || Setback::is_busy(&cause) || progress.check().is_err() {
                return Err(cause);
            }
            // As after a restore of the publication. The same would stop every later run, so the slot
            // moves past it, and no table gets a position until one has been read from there.
            Postgres.advance(slot, snapshot.flushed, connection)?;
            served
                .iter()
                .for_each(|&at| found[at].0.give_up(&format!("the log can't be read ({cause})")));
            return Ok(());
        }
        restored?;

        // Another run may have moved the slot since the snapshot, past commits that this one can't see.
        let [confirmed] =
            connection.values(&format!("SELECT confirmed_flush_lsn - '0/0' FROM {own_row}"))?;
        let confirmed: u64 = confirmed.parse()?;
        let before =
            settled.iter().find(|point| point.name == slot).map_or(0, |point| point.offset);
        for &at in served {
            let (keys, next) = &mut found[at];
            *next = match self.followers[at].last {
                Some(Bookmark::Slot { lsn }) if (confirmed..=snapshot.flushed).contains(&lsn) => {
                    reached
                }
                _ => {
                    keys.give_up("the slot has moved on without the table, which was restored or kept failing");
                    if confirmed == before { reached } else { before }
                }
            };
        }
        Ok(())
    }
}

impl LogReader for SlotReader {
    fn catch_up(&mut self, connection: &mut dyn Connection, settled: &[LogPoint]) -> Result<()> {
        if !self.found.is_empty() {
            return Ok(());
        }
        let snapshot = Visibility::of(&self.followers[0].watched, connection)?;
        let (mut found, mut slots) = (Vec::new(), BTreeMap::<&str, Vec<usize>>::new());
        let publications = publication::all(connection)?;
        for (at, Follower { watched, last, .. }) in self.followers.iter().enumerate() {
            let mut keys = KeySet::new(LONGEST_KEYS, self.budget, self.followers.len());
            let own = publications.iter().find(|one| one.members.contains_key(&watched.name));
            let own = own.filter(|one| one.slot == Slot::Usable);
            own.inspect(|one| slots.entry(&one.name).or_default().push(at));
            if own.is_none() || last.is_none() {
                keys.give_up(NO_START);
            }
            found.push((keys, 0));
        }
        for (slot, served) in slots {
            self.read_slot(slot, &served, connection, (&snapshot, settled), &mut found)?;
        }
        self.found = found;
        Ok(())
    }

    fn is_quiet(&self, follower: usize) -> bool {
        self.found[follower].0.is_empty()
    }

    fn found(&self, follower: usize) -> (Result<String, String>, Bookmark) {
        let ((keys, next), watched) = (&self.found[follower], &self.followers[follower].watched);
        let typed = watched.key.iter().enumerate().map(|(at, column)| {
            format!("(k.value ->> {at})::{} AS {}", column.sql_type, BACKEND.quote(&column.name))
        });
        let select = |keys: String| {
            format!(
                "(SELECT {} FROM json_array_elements({}) k) t",
                joined(typed, ", "),
                BACKEND.text(&keys)
            )
        };
        (keys.to_json().map(select), Bookmark::Slot { lsn: *next })
    }
}

/// What a snapshot sees. A commit is in the log a moment before any snapshot sees it.
struct Visibility {
    /// Only the low 32 bits of a transaction's id are in the log.
    next_id: u32,
    running: Vec<u32>,
    /// Every commit that it sees is before this place.
    flushed: u64,
}

impl Visibility {
    fn of(watched: &Watched, connection: &mut dyn Connection) -> Result<Visibility> {
        const FLUSHED: &str = "pg_current_wal_flush_lsn()";
        let [snapshot, has_tail] = connection.values(&format!(
            "SELECT txid_current_snapshot(), pg_current_wal_insert_lsn() > {FLUSHED}"
        ))?;
        // Without synchronous_commit, a commit is seen before it is flushed, and only then decoded.
        if has_tail == "t" {
            let mut flusher =
                connect(&watched.pair.from, Access::Write, &watched.patience.progress)?;
            flusher.execute("SET LOCAL synchronous_commit = local; SELECT pg_logical_emit_message(true, 'tabdelta', '')")?;
            flusher.commit()?;
        }
        let [flushed] = connection.values(&format!("SELECT {FLUSHED} - '0/0'"))?;
        let ids = snapshot.split([':', ',']).filter(|id| !id.is_empty());
        match &ids.map(|id| Ok(id.parse::<u64>()? as u32)).collect::<Result<Vec<_>>>()?[..] {
            [_, next_id, running @ ..] => Ok(Visibility {
                next_id: *next_id,
                running: running.into(),
                flushed: flushed.parse()?,
            }),
            _ => Err("the server's snapshot can't be read".into()),
        }
    }

    fn sees(&self, id: u32) -> bool {
        (id.wrapping_sub(self.next_id) as i32) < 0 && !self.running.contains(&id)
    }
}

struct Decoder<'a> {
    followers: &'a [Follower],
    listeners: HashMap<u32, Vec<usize>>,
    found: &'a mut [(KeySet, u64)],
    snapshot: &'a Visibility,
    /// Where a table has the columns of a follower's key, if it has them all.
    places: HashMap<(u32, usize), Option<Vec<usize>>>,
    /// Where the present transaction commits.
    commit: u64,
    /// The same for the first that the snapshot can't see.
    first_unseen: Option<u64>,
}

impl Decoder<'_> {
    fn take(&mut self, batch: &RecordBatch) -> Result<()> {
        let Decoder { followers, listeners, found, snapshot, places, commit, first_unseen } = self;
        let listening = |relation: u32| listeners.get(&relation).into_iter().flatten().copied();
        let is_new = |at: usize, commit: u64| matches!(followers[at].last, Some(Bookmark::Slot { lsn }) if lsn <= commit);
        for message in batch.column(0).as_binary::<i32>().iter().flatten() {
            match pgoutput::parse(message).ok_or("the log has a message that can't be read")? {
                Message::Begin { commit: place, xid } => {
                    *commit = place;
                    *first_unseen = first_unseen.or((!snapshot.sees(xid)).then_some(place));
                }
                Message::Relation { id, columns } => {
                    let place =
                        |key: &Column| columns.iter().position(|name| *name == key.name.as_bytes());
                    for at in listening(id) {
                        places.insert(
                            (id, at),
                            followers[at].watched.key.iter().map(place).collect(),
                        );
                    }
                }
                Message::Change { relation, old, new } => {
                    for at in listening(relation).filter(|&at| is_new(at, *commit)) {
                        let places = places.get(&(relation, at)).and_then(Option::as_ref);
                        for row in old.iter().chain(&new) {
                            found[at]
                                .0
                                .add(places.and_then(|places| key_in(row, old.as_deref(), places)));
                        }
                    }
                }
                Message::Truncate { relations } => {
                    for at in
                        relations.into_iter().flat_map(listening).filter(|&at| is_new(at, *commit))
                    {
                        found[at].0.give_up("the source's table was truncated");
                    }
                }
                Message::Other => {}
            }
        }
        Ok(())
    }
}

fn key_in(row: &[Cell<'_>], old: Option<&[Cell<'_>]>, places: &[usize]) -> Option<Vec<String>> {
    let text = |&at: &usize| match (row.get(at)?, old.and_then(|old| old.get(at))) {
        (Cell::Text(text), _) | (Cell::Unchanged, Some(Cell::Text(text))) => {
            String::from_utf8(text.to_vec()).ok()
        }
        _ => None,
    };
    places.iter().map(text).collect()
}
