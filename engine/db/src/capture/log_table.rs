//! Capture by a table in which the application notes each changed key under a rising number.

use super::{Bookmark, Found, Horizon, NO_START, Watched, column};
use crate::Result;
use crate::address::TableName;
use crate::catalog::Relation;
use crate::column::Class;
use crate::connection::{Connection, texts};

pub(super) struct LogTable {
    pub table: Relation,
    sequence: String,
    /// Whether an entry that was read can't be told from a later one with its number.
    reuses_numbers: bool,
    /// The highest number before the snapshot, and a time by which it had been given out.
    candidate: Option<(i64, f64)>,
    horizon: Horizon,
}

impl LogTable {
    pub fn observe(
        watched: &Watched,
        connection: &mut dyn Connection,
        name: &str,
        cursor: Option<&str>,
    ) -> Result<LogTable> {
        let mut find =
            |schema: &str, name: &str| connection.find_table(&TableName::exact(schema, name));
        let found: Result<_> = match (find(&watched.table.schema, name), name.split_once('.')) {
            (Ok(None), Some((schema, name))) => find(schema, name),
            (found, _) => found,
        };
        let log = found?.ok_or(format!("there is no log table {name:?}"))?;
        watched.key.iter().try_for_each(|key| column(&log, "-k", &key.name).map(drop))?;
        let sequence = match (cursor, &log.primary_key[..]) {
            (Some(name), _) => column(&log, "--cursor", name)?,
            (None, [only])
                if watched.key.iter().all(|key| !key.name.eq_ignore_ascii_case(only)) =>
            {
                column(&log, "--cursor", only)?
            }
            _ => return Err("name the log table's rising number with --cursor".into()),
        };
        if !matches!(sequence.class, Class::Integer(_) | Class::Decimal(_, 0)) {
            return Err(format!(
                "a log table's --cursor must be a whole number, and {:?} is {}",
                sequence.name, sequence.sql_type
            )
            .into());
        }
        let reuses_numbers = watched.watcher.reuses_numbers(&log, sequence, connection)?;
        let sequence = format!("t.{}", watched.backend().quote(&sequence.name));
        let highest = connection
            .value(&format!("SELECT max({sequence}) FROM {} t", log.sql))?
            .map(|number| number.parse())
            .transpose()?;
        let candidate = highest.zip(Some(watched.watcher.now(connection)?));
        Ok(LogTable {
            table: log,
            sequence,
            reuses_numbers,
            candidate,
            horizon: watched.watcher.horizon(connection)?,
        })
    }

    pub fn find(
        self,
        watched: &Watched,
        connection: &mut dyn Connection,
        last: Option<&Bookmark>,
    ) -> Result<Found> {
        let (table, sequence) = (&self.table.sql, &self.sequence);
        let ends: [String; 2] = texts(connection.query(&format!("SELECT (SELECT min({sequence}) FROM {table} t), (SELECT max({sequence}) FROM {table} t)"))?.concat());
        let [lowest, highest] = ends.map(|number| number.parse::<i64>().ok());
        let has_gap = |read: Option<i64>| {
            highest < read || lowest > Some(read.unwrap_or(0).saturating_add(1))
        };
        let mut checksum = |number: i64| {
            let entry = format!("{table} t WHERE {sequence} = {number}");
            connection
                .checksum(&entry, &self.table.columns)
                .map(|[rows, sum]| (rows > 0).then_some(sum))
        };
        let is_refilled = match last {
            Some(&Bookmark::LogTable { anchor: Some((number, known)), .. }) => {
                checksum(number)?.is_some_and(|sum| sum != known)
            }
            _ => false,
        };
        let anchor = highest.zip(highest.map(checksum).transpose()?.flatten());
        let (keys, safe, waiting) = match last {
            Some(Bookmark::LogTable { anchor: None, .. }) if highest.is_some() => (
                Err("the log table was empty, so nothing shows that it was not reset".into()),
                None,
                None,
            ),
            Some(&Bookmark::LogTable { safe, candidate, .. })
                if is_refilled || has_gap(safe.or(candidate.map(|(number, _)| number))) =>
            {
                let why = "the log table was reset, or pruned past the last entry that was read";
                (Err(why.into()), None, None)
            }
            Some(&Bookmark::LogTable { safe, candidate, .. }) => {
                let read = safe.filter(|_| !self.reuses_numbers);
                let unread = read.map_or("TRUE".into(), |read| format!("{sequence} > {read}"));
                (Ok(watched.keys_of(table, &unread)), safe, candidate)
            }
            _ => (Err(NO_START.into()), None, None),
        };
        let is_settled =
            |&(_, time): &(i64, f64)| self.horizon.0.is_ok_and(|oldest| oldest >= time);
        let candidates = || waiting.into_iter().chain(self.candidate);
        let next = Bookmark::LogTable {
            safe: candidates().filter(is_settled).map(|(number, _)| number).chain(safe).max(),
            candidate: candidates().find(|candidate| !is_settled(candidate)),
            anchor,
        };
        Ok(Found { note: self.horizon.note(), ..Found::new(keys, next) })
    }
}
