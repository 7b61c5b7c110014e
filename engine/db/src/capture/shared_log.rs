//! One reading of a database's log for all the tables of a job that follow it.

use std::sync::{Mutex, PoisonError};

use tabdelta_core::Budget;
use tabdelta_load::Patience;

use super::release::stored_places;
use super::{Bookmark, Follower, Found, Log, LogPoint, LogReader, connect_idle};
use crate::Result;
use crate::address::Address;
use crate::connection::{Access, Connection, Moment, connect};
use crate::snapshot::SharedMoment;

/// What a log's reader must know of a table, as [`CapturePair::check`](super::CapturePair::check) found it.
#[derive(Clone)]
pub struct LogTap(pub(super) Follower, pub(super) &'static dyn Log);

impl LogTap {
    /// The source's table.
    pub fn source(&self) -> &Address {
        &self.0.watched.pair.from
    }

    /// The name of its capture.
    pub fn name(&self) -> &str {
        &self.0.watched.name
    }
}

/// The log is read when the first table needs it. Where tables can share a snapshot, all are read
/// in one. Elsewhere the reader goes on as far as each table's own.
pub struct SharedLog {
    taps: Vec<LogTap>,
    budget: Budget,
    moment: Option<SharedMoment>,
    reading: Mutex<Option<Reading>>,
}

struct Reading {
    /// Each with the position that its target had before the snapshot.
    followers: Vec<Follower>,
    settled: Vec<LogPoint>,
    reader: Box<dyn LogReader>,
}

impl Reading {
    fn find(&self, name: &str) -> Option<usize> {
        self.followers.iter().position(|known| known.watched.name == name)
    }
}

impl SharedLog {
    /// There must be a table, and all must be in one database.
    pub fn new(taps: Vec<LogTap>, budget: Budget) -> SharedLog {
        let source = taps[0].source();
        let moment = source.shares_snapshots().then(|| SharedMoment::new(source, None));
        SharedLog { taps, budget, moment, reading: Mutex::default() }
    }

    fn source(&self) -> &Address {
        self.taps[0].source()
    }

    /// The state of the database in which its tables are read, if they share one.
    pub fn moment(&self) -> Option<&SharedMoment> {
        self.moment.as_ref()
    }

    fn with<T>(
        &self,
        patience: &Patience,
        step: impl FnOnce(&mut Reading) -> Result<T>,
    ) -> Result<T> {
        let mut reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(reading) = &mut *reading {
            return step(reading);
        }
        let mut followers: Vec<Follower> = self.taps.iter().map(|tap| tap.0.clone()).collect();
        // A target that can't be reached fails by itself, when its turn comes.
        let (mut places, _) =
            stored_places(followers.iter().map(|follower| &follower.watched.pair.to), patience);
        for follower in &mut followers {
            follower.last = places.remove(&follower.watched.name);
        }
        let log = self.taps[0].1;
        let settled = log
            .settled_points(&mut *connect_idle(self.source(), Access::Read, patience)?, patience)?;
        let reader = log.reader(followers.clone(), self.budget);
        step(reading.insert(Reading { followers, settled, reader }))
    }

    /// The names of the captures for which the log has nothing.
    pub fn quiet(&self, patience: &Patience) -> Result<Vec<String>> {
        self.with(patience, |Reading { followers, settled, reader }| {
            let shared = self.moment.as_ref().map(|moment| moment.name(patience)).transpose()?;
            let mut connection = connect(self.source(), Access::Read, &patience.progress)?;
            connection.hold(&[], shared.as_deref().map_or(Moment::Logged, Moment::Shared))?;
            reader.catch_up(&mut *connection, settled)?;
            let quiet = followers.iter().enumerate().filter(|(at, _)| reader.is_quiet(*at));
            Ok(quiet.map(|(_, follower)| follower.watched.name.clone()).collect())
        })
    }

    /// If it serves a table that is locked at this position, the points that were settled before its
    /// snapshot. It does not once another run has loaded the table, whose rows may be newer.
    pub(super) fn serves(
        &self,
        to: &Address,
        last: Option<&Bookmark>,
        patience: &Patience,
    ) -> Result<Option<Vec<LogPoint>>> {
        let Some(tap) = self.taps.iter().find(|tap| tap.0.watched.pair.to.is_same_table(to)) else {
            return Ok(None);
        };
        self.with(patience, |reading| {
            let is_unmoved = reading
                .find(tap.name())
                .is_some_and(|at| reading.followers[at].last.as_ref() == last);
            Ok(is_unmoved.then(|| reading.settled.clone()))
        })
    }

    /// What the log has for a table, unless that is no longer as it was tapped.
    pub(super) fn find(
        &self,
        Follower { watched, layout, .. }: &Follower,
        connection: &mut dyn Connection,
        settled: &[LogPoint],
    ) -> Result<Option<Found>> {
        self.with(&watched.patience, |reading| {
            let is_same = |&at: &usize| {
                let known = &reading.followers[at];
                (&known.watched.table, &known.watched.key, &known.layout)
                    == (&watched.table, &watched.key, layout)
            };
            let Some(at) = reading.find(&watched.name).filter(is_same) else {
                return Ok(None);
            };
            reading.reader.catch_up(connection, settled)?;
            let (keys, next) = reading.reader.found(at);
            Ok(Some(Found::new(keys, next)))
        })
    }
}
