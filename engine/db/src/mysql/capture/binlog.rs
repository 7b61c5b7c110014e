//! Capture by MySQL's row binlog: which stretch of it a run reads.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use mysql::binlog::events::Event;
use mysql::prelude::Queryable;
use mysql::{BinlogDumpFlags, BinlogRequest};
use tabdelta_core::Budget;

use super::binlog_keys::{KeyReader, check_key};
use super::cascades::ancestors;
use super::horizon::is_replica;
use crate::Result;
use crate::address::Address;
use crate::capture::{Bookmark, Found, KeySet, Log, LogPoint, NO_START, Watched};
use crate::connection::{Connection, texts};
use crate::mysql::catalog::innodb_ids;
use crate::mysql::connect::Settings;
use crate::mysql::{MySql, explain, is_mariadb};

/// Where a file's first event starts.
const FIRST_EVENT: u64 = 4;

/// The file, the offset, and the databases that are logged and that are not.
fn log_status(connection: &mut dyn Connection) -> Result<[String; 4]> {
    let renamed = connection.query("SHOW BINARY LOG STATUS");
    Ok(texts(renamed.or_else(|_| connection.query("SHOW MASTER STATUS"))?.concat()))
}

fn end_of_log(connection: &mut dyn Connection) -> Result<LogPoint> {
    let [file, offset, ..] = log_status(connection)?;
    Ok(LogPoint { file, offset: offset.parse()? })
}

/// The end of each file that the server still has, in order.
fn files(connection: &mut dyn Connection) -> Result<Vec<LogPoint>> {
    let listed = connection.query("SHOW BINARY LOGS")?.into_iter().map(texts);
    listed.map(|[file, size]| Ok(LogPoint { file, offset: size.parse()? })).collect()
}

impl Log for MySql {
    fn check(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<()> {
        let [is_on, format, logs_replicated] = texts(
            connection
                .query("SELECT @@log_bin, @@global.binlog_format, @@log_slave_updates")?
                .concat(),
        );
        if is_on != "1" || format != "ROW" {
            return Err("--capture log needs log_bin and binlog_format = ROW on the server".into());
        }
        let [_, _, only, except] = log_status(connection)?;
        let lists = |names: &str| names.split(',').any(|name| name == watched.table.schema);
        if lists(&except) || !(only.is_empty() || lists(&only)) {
            return Err(
                "binlog_do_db or binlog_ignore_db keeps its database out of the binlog".into()
            );
        } else if logs_replicated != "1" && is_replica(connection)? {
            return Err("on a replica, --capture log needs log_slave_updates".into());
        }
        ancestors(watched, connection)?;
        innodb_ids(connection, &watched.table).and_then(|_| check_key(watched))
    }

    fn backlog(
        &self,
        _: &Watched,
        connection: &mut dyn Connection,
        last: Option<&Bookmark>,
    ) -> Result<[Option<u64>; 2]> {
        let files = files(connection)?;
        let bytes = |files: &[LogPoint]| files.iter().map(|end| end.offset).sum::<u64>();
        let unread = match last {
            Some(Bookmark::Binlog { file, offset, .. }) => files
                .iter()
                .position(|end| end.file == *file)
                .and_then(|at| bytes(&files[at..]).checked_sub(*offset)),
            _ => None,
        };
        Ok([unread, Some(bytes(&files))])
    }

    /// MariaDB needs none, because its snapshots know their own.
    fn settled_point(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
    ) -> Result<Option<LogPoint>> {
        if is_mariadb(connection)? {
            return Ok(None);
        }
        // A transaction is in the binlog before InnoDB commits it.
        let point = end_of_log(connection)?;
        let mut committing = || {
            let asked = "SELECT id FROM information_schema.processlist WHERE state LIKE '%commit%' OR state LIKE '%semi-sync%' OR state = 'query end'";
            connection.query(asked).map(BTreeSet::from_iter)
        };
        let mut awaited = committing()?;
        while !awaited.is_empty() {
            watched.patience.progress.sleep(Duration::from_millis(50))?;
            awaited = &awaited & &committing()?;
        }
        Ok(Some(point))
    }

    fn find(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        settled: Option<LogPoint>,
        last: Option<&Bookmark>,
        budget: Budget,
    ) -> Result<Found> {
        let (next, end) = match settled {
            Some(settled) => (settled, end_of_log(connection)?),
            None => {
                let status = connection.query("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")?;
                let [_, file, _, offset] = texts(status.concat());
                let point = LogPoint { file, offset: offset.parse()? };
                (point.clone(), point)
            }
        };
        let mut stretches = files(connection)?;
        stretches.truncate(
            stretches
                .iter()
                .position(|known| known.file == end.file)
                .ok_or("the binlog was purged during the run")?,
        );
        stretches.push(end);
        let (mut offset, begun) = (FIRST_EVENT, created(watched, &next.file)?);
        let start = match last {
            Some(Bookmark::Binlog { file, offset: reached, created: known }) => {
                stretches.drain(
                    ..stretches.iter().position(|end| end.file == *file).unwrap_or(stretches.len()),
                );
                offset = *reached;
                let is_same = stretches.first().is_some_and(|end| end.offset >= offset)
                    && *known == if *file == next.file { begun } else { created(watched, file)? };
                if is_same { Ok(()) } else { Err("the binlog was purged or reset".into()) }
            }
            _ => Err(NO_START.into()),
        };
        let longest: usize =
            connection.value("SELECT @@max_allowed_packet DIV 2")?.unwrap_or_default().parse()?;
        let mut reader = KeyReader::new(watched, connection, KeySet::new(start, longest, budget))?;
        for end in stretches {
            if end.offset > u32::MAX.into() {
                reader
                    .keys
                    .give_up("a binlog is over 4 GB, where events no longer tell their place");
            }
            if reader.keys.is_open() && offset < end.offset {
                read_until(watched, offset, &end, &mut reader)?;
            }
            offset = FIRST_EVENT;
        }
        Ok(Found::new(
            reader.finish(),
            Bookmark::Binlog { file: next.file, offset: next.offset, created: begun },
        ))
    }
}

/// The events of a binlog from an offset on, and then those of later files, as far as they go now.
fn binlog_events(
    address: &Address,
    file: &str,
    offset: u64,
) -> Result<impl Iterator<Item = Result<Event>> + use<>> {
    let mut connection = Settings::resolve(address)?.connect()?;
    // MariaDB would otherwise disguise its own kinds of event as statements.
    connection.query_drop("SET @mariadb_slave_capability = 4").map_err(explain)?;
    // A server drops the earlier of two readers that have one id.
    let id = RandomState::new().hash_one(0) as u32 | 1 << 31;
    let request = BinlogRequest::new(id)
        .with_filename(file.as_bytes())
        .with_pos(offset)
        .with_flags(BinlogDumpFlags::BINLOG_DUMP_NON_BLOCK);
    Ok(connection.get_binlog_stream(request).map_err(explain)?.map(|event| event.map_err(explain)))
}

/// When a file was begun.
fn created(watched: &Watched, file: &str) -> Result<u32> {
    const FORMAT_DESCRIPTION: u8 = 15;
    let is_first = |event: &Result<Event>| {
        event.as_ref().map_or(true, |event| event.header().event_type_raw() == FORMAT_DESCRIPTION)
    };
    Ok(binlog_events(&watched.address, file, FIRST_EVENT)?
        .find(is_first)
        .ok_or("a binlog has no first event")??
        .header()
        .timestamp())
}

fn read_until(
    watched: &Watched,
    offset: u64,
    end: &LogPoint,
    reader: &mut KeyReader<'_>,
) -> Result<()> {
    for event in binlog_events(&watched.address, &end.file, offset)? {
        let event = event?;
        watched.patience.progress.check()?;
        reader.take(&event);
        if u64::from(event.header().log_pos()) >= end.offset || !reader.keys.is_open() {
            return Ok(());
        }
    }
    Err(format!("the binlog {} ended early", end.file).into())
}
