//! One stream of a server's binlog, which goes on as far as each table's snapshot.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use mysql::binlog::events::Event;
use mysql::prelude::Queryable;
use mysql::{BinlogRequest, BinlogStream};
use tabdelta_core::Budget;

use super::binlog::{end_of_log, files};
use super::binlog_events::{Decoder, Effect, TableKey};
use super::binlog_keys::TableKeys;
use crate::Result;
use crate::capture::{Bookmark, Follower, KeySet, LogPoint, LogReader, NO_START, Watched};
use crate::connection::Connection;
use crate::mysql::connect::Settings;
use crate::mysql::explain;

const FORMAT_DESCRIPTION: u8 = 15;
const HEARTBEATS: [u8; 2] = [27, 41];

/// Where a file's first event starts.
const FIRST_EVENT: u64 = 4;

/// By its heartbeats, the server soon notices that a reader has gone.
const HEARTBEAT: Duration = Duration::from_millis(50);

/// How long the server may have nothing but heartbeats, where it has said that there are events.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

const RESET: &str = "the binlog was purged or reset";

/// A file, by its number among those that the reader has met, and an offset in it.
type Place = (usize, u64);

pub(super) struct BinlogReader {
    /// The first stands for all, for its server and its patience.
    followers: Vec<Follower>,
    budget: Budget,
    /// Each follower's keys, and the place from which they count. The first catching up makes them.
    tables: Vec<(TableKeys, Place)>,
    /// The followers that each table matters to.
    listeners: HashMap<TableKey, Vec<usize>>,
    files: Vec<String>,
    /// When each file that was entered was begun.
    created: HashMap<usize, u32>,
    stream: Option<BinlogStream>,
    decoder: Decoder,
    /// Where the last event that was read ends.
    place: Place,
    /// A place before which the last snapshot has every transaction.
    next: Place,
}

impl BinlogReader {
    pub fn new(followers: Vec<Follower>, budget: Budget) -> BinlogReader {
        BinlogReader {
            followers,
            budget,
            tables: Vec::new(),
            listeners: HashMap::new(),
            files: Vec::new(),
            created: HashMap::new(),
            stream: None,
            decoder: Decoder::default(),
            place: (0, 0),
            next: (0, 0),
        }
    }

    fn source(&self) -> &Watched {
        &self.followers[0].watched
    }

    fn place_of(&mut self, point: &LogPoint, connection: &mut dyn Connection) -> Result<Place> {
        if !self.files.contains(&point.name) {
            let listed = files(connection)?.into_iter().map(|file| file.name);
            self.files.extend(Vec::from_iter(listed.filter(|name| !self.files.contains(name))));
        }
        let file = self.files.iter().position(|name| *name == point.name);
        Ok((file.ok_or("the binlog was purged during the run")?, point.offset))
    }

    /// Gives each follower its start, and goes to the earliest.
    fn begin(&mut self, end: Place, connection: &mut dyn Connection) -> Result<()> {
        let [longest] = connection.values("SELECT @@max_allowed_packet DIV 2")?;
        let (longest, sizes) = (longest.parse()?, files(connection)?);
        for (at, follower) in self.followers.iter().enumerate() {
            let mut keys = KeySet::new(longest, self.budget, self.followers.len());
            let start = match &follower.last {
                Some(Bookmark::Binlog { file, offset, .. }) => {
                    let mut since = sizes.iter().skip_while(|known| known.name != *file).peekable();
                    let number = self.files.iter().position(|name| name == file);
                    match number
                        .filter(|_| since.peek().is_some_and(|known| known.offset >= *offset))
                    {
                        _ if since.any(|file| file.offset > u32::MAX.into()) => {
                            Err("a binlog is over 4 GB, where events no longer tell their place")
                        }
                        number => number.map(|number| (number, *offset)).ok_or(RESET),
                    }
                }
                _ => Err(NO_START),
            };
            let start = start.inspect_err(|why| keys.give_up(why)).unwrap_or(end);
            let table = TableKeys::new(follower.clone(), keys);
            for name in &table.tables {
                let listeners = self.listeners.entry(name.clone()).or_default();
                listeners.extend((listeners.last() != Some(&at)).then_some(at));
            }
            self.tables.push((table, start));
        }
        self.place = self.tables.iter().map(|(_, start)| *start).fold(end, Place::min);
        Ok(())
    }

    /// Starts a stream at a place. It has the file's first event before any other.
    fn open(&mut self, (file, offset): Place) -> Result<BinlogStream> {
        let mut connection = Settings::resolve(&self.source().pair.from)?.connect()?;
        // MariaDB would otherwise disguise its own kinds of event as statements.
        let settings = format!(
            "SET @mariadb_slave_capability = 4, @master_heartbeat_period = {}",
            HEARTBEAT.as_nanos()
        );
        connection.query_drop(settings).map_err(explain)?;
        // A server drops the earlier of two readers that have one id.
        let id = RandomState::new().hash_one(0) as u32 | 1 << 31;
        let request =
            BinlogRequest::new(id).with_filename(self.files[file].as_bytes()).with_pos(offset);
        let mut stream = connection.get_binlog_stream(request).map_err(explain)?;
        loop {
            let header = next_event(&mut stream)?.header();
            if header.event_type_raw() == FORMAT_DESCRIPTION {
                self.created.insert(file, header.timestamp());
                return Ok(stream);
            }
        }
    }

    fn read_until(&mut self, end: Place) -> Result<()> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.open(self.place)?,
        };
        let mut heard = Instant::now();
        while self.place < end {
            self.source().patience.progress.check()?;
            let event = next_event(&mut stream)?;
            match event.header().event_type_raw() {
                kind if !HEARTBEATS.contains(&kind) => heard = Instant::now(),
                _ if heard.elapsed() < LONGEST_SILENCE => continue,
                _ => return Err("it ended early".into()),
            }
            self.take(&event);
        }
        self.stream = Some(stream);
        Ok(())
    }

    fn take(&mut self, event: &Event) {
        let header = event.header();
        if header.event_type_raw() == FORMAT_DESCRIPTION {
            self.place = (self.place.0 + 1, FIRST_EVENT);
            self.created.insert(self.place.0, header.timestamp());
        }
        // Some events within a transaction do not tell where they end.
        let (file, start) = self.place;
        self.place.1 = start.max(header.log_pos().into());
        let within = (file, self.place.1.max(start + 1));
        let effect = self.decoder.decode(event, |table| self.listeners.contains_key(table));
        let count = self.tables.len();
        let tell = |at: usize| {
            let (table, start) = &mut self.tables[at];
            if within > *start {
                table.take(&effect);
            }
        };
        match &effect {
            Effect::Nothing => {}
            Effect::Rows(table, _) => self.listeners[*table].iter().copied().for_each(tell),
            _ => (0..count).for_each(tell),
        }
    }

    /// A file of the same name may have been begun since a follower read it.
    fn is_same_file(&self, follower: usize) -> bool {
        let (table, (file, _)) = &self.tables[follower];
        matches!(table.follower.last, Some(Bookmark::Binlog { created, .. }) if self.created.get(file) == Some(&created))
    }
}

impl LogReader for BinlogReader {
    fn catch_up(&mut self, connection: &mut dyn Connection, settled: &[LogPoint]) -> Result<()> {
        let next = self.place_of(
            settled.first().ok_or("the server has only just begun a binlog")?,
            connection,
        )?;
        let end = self.place_of(&end_of_log(connection)?, connection)?;
        if self.tables.is_empty() {
            self.begin(end, connection)?;
        }
        if self.tables.iter().any(|(table, _)| table.keys.is_open()) {
            // The server ends a stream that has not been read for a while, so it gets a second try.
            if let Err(cause) = self.read_until(end).or_else(|_| self.read_until(end)) {
                self.source().patience.progress.check()?;
                // If this works, the server is there, and it is an event that can't be passed.
                self.open((next.0, FIRST_EVENT))?;
                let why = format!("the binlog can't be read ({cause})");
                self.tables.iter_mut().for_each(|(table, _)| table.keys.give_up(&why));
            }
        }
        if !self.created.contains_key(&next.0) {
            self.open((next.0, FIRST_EVENT))?;
        }
        self.next = next;
        Ok(())
    }

    fn is_quiet(&self, follower: usize) -> bool {
        self.tables[follower].0.keys.is_empty() && self.is_same_file(follower)
    }

    fn found(&self, follower: usize) -> (Result<String, String>, Bookmark) {
        let keys = self.tables[follower].0.as_table();
        let keys =
            keys.and_then(|keys| self.is_same_file(follower).then_some(keys).ok_or(RESET.into()));
        let (file, offset) = self.next;
        (
            keys,
            Bookmark::Binlog {
                file: self.files[file].clone(),
                offset,
                created: self.created[&file],
            },
        )
    }
}

fn next_event(stream: &mut BinlogStream) -> Result<Event> {
    stream.next().ok_or("the server ended the stream")?.map_err(explain)
}
