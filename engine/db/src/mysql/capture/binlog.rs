//! Capture by MySQL's row binlog: what it takes, and where it ends.

use std::collections::BTreeSet;
use std::time::Duration;

use tabdelta_core::Budget;
use tabdelta_load::Patience;

use super::binlog_keys::check_key;
use super::binlog_reader::BinlogReader;
use super::cascades::ancestors;
use super::horizon::is_replica;
use crate::Result;
use crate::capture::{
    Bookmark, Flaw, Follower, Log, LogPoint, LogReader, RowLayout, Step, Watched,
};
use crate::connection::{Connection, texts};
use crate::mysql::catalog::innodb_ids;
use crate::mysql::{BACKEND, MySql, is_mariadb};

/// The file, the offset, and the databases that are logged and that are not.
fn log_status(connection: &mut dyn Connection) -> Result<[String; 4]> {
    let renamed = connection.query("SHOW BINARY LOG STATUS");
    Ok(texts(renamed.or_else(|_| connection.query("SHOW MASTER STATUS"))?.concat()))
}

pub(super) fn end_of_log(connection: &mut dyn Connection) -> Result<LogPoint> {
    let [file, offset, ..] = log_status(connection)?;
    Ok(LogPoint { name: file, offset: offset.parse()? })
}

/// Where MariaDB's last commit ends. Sessions that ask at once can get each other's answers, so a
/// snapshot can't be asked for its own place. Here any will do, unless it has parts of two.
fn last_commit(connection: &mut dyn Connection) -> Result<LogPoint> {
    let mut ask = || {
        connection
            .query("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")
            .map(|rows| texts(rows.concat()))
    };
    let mut earlier: [String; 4] = ask()?;
    loop {
        match (ask()?, earlier) {
            ([_, name, _, offset], [_, same, _, other]) if name == same => {
                return Ok(LogPoint { name, offset: offset.parse::<u64>()?.min(other.parse()?) });
            }
            (latest, _) => earlier = latest,
        }
    }
}

/// The end of each file that the server still has, in order.
pub(super) fn files(connection: &mut dyn Connection) -> Result<Vec<LogPoint>> {
    let listed = connection.query("SHOW BINARY LOGS")?.into_iter().map(texts);
    listed.map(|[name, size]| Ok(LogPoint { name, offset: size.parse()? })).collect()
}

/// Where a table's rows have these columns, if this user sees them. The catalog counts the hidden ones too.
fn places<'a>(
    connection: &mut dyn Connection,
    [schema, table]: [&str; 2],
    columns: impl Iterator<Item = &'a String>,
) -> Result<Option<Vec<usize>>> {
    let listed = connection.query(&format!(
        "SELECT table_name, column_name, ordinal_position - 1 FROM information_schema.columns WHERE table_schema = {} AND table_name = {}",
        BACKEND.text(schema),
        BACKEND.text(table)
    ))?;
    let listed: Vec<[String; 3]> = listed.into_iter().map(texts).collect();
    let place = |column: &String| {
        listed.iter().find(|[own, name, _]| own == table && name == column)?[2].parse().ok()
    };
    Ok(columns.map(place).collect())
}

impl Log for MySql {
    fn flaw(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Option<Flaw>> {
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
        check_key(watched).map(|()| None)
    }

    fn creation(&self, tables: &[&Watched], connection: &mut dyn Connection) -> Result<Vec<Step>> {
        for watched in tables {
            innodb_ids(connection, &watched.table)
                .and_then(|_| self.layout(watched, connection))?;
        }
        Ok(Vec::new())
    }

    fn layout(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<RowLayout> {
        let (table, key) = (&watched.table, watched.key.iter().map(|column| &column.name));
        let key = places(connection, [&table.schema, &table.name], key)?
            .ok_or("its key has just changed")?;
        let placed = ancestors(watched, connection)?.into_iter().map(|parent| {
            let places =
                places(connection, [&parent.schema, &parent.name], parent.referenced.iter())?;
            Ok((parent, places))
        });
        Ok(RowLayout { key, ancestors: placed.collect::<Result<_>>()? })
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
                .position(|end| end.name == *file)
                .and_then(|at| bytes(&files[at..]).checked_sub(*offset)),
            _ => None,
        };
        Ok([unread, Some(bytes(&files))])
    }

    fn settled_points(
        &self,
        connection: &mut dyn Connection,
        patience: &Patience,
    ) -> Result<Vec<LogPoint>> {
        if connection.value("SELECT @@log_bin")?.as_deref() != Some("1") {
            return Ok(Vec::new());
        } else if is_mariadb(connection)? {
            return last_commit(connection).map(|point| vec![point]);
        }
        // A transaction is in the binlog before InnoDB commits it.
        let point = end_of_log(connection)?;
        let mut committing = || {
            let asked = "SELECT id FROM information_schema.processlist WHERE state LIKE '%commit%' OR state LIKE '%semi-sync%' OR state = 'query end'";
            connection.query(asked).map(BTreeSet::from_iter)
        };
        let mut awaited = committing()?;
        while !awaited.is_empty() {
            patience.progress.sleep(Duration::from_millis(50))?;
            awaited = &awaited & &committing()?;
        }
        Ok(vec![point])
    }

    fn reader(&self, followers: Vec<Follower>, budget: Budget) -> Box<dyn LogReader> {
        Box::new(BinlogReader::new(followers, budget))
    }
}
