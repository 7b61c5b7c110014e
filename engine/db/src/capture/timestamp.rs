//! Capture by a column that every write sets to the time.

use std::time::Duration;

use chrono::DateTime;

use super::horizon::{Horizon, now};
use super::position::Place;
use super::{Found, NO_START, Watched, column};
use crate::column::{Class, Column};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::error::Result;

const OVERLAP: Duration = Duration::from_secs(60);

/// How far a local clock goes back in the autumn.
const CLOCK_CHANGE: Duration = Duration::from_secs(3600);

/// Before this, a time only stands for none, as MySQL's zero date does.
const EARLIEST: i64 = 86_400;

pub(super) struct Cursor {
    column: Column,
    overlap: Duration,
    finds_deletes: bool,
}

impl Cursor {
    pub fn new(
        watched: &Watched,
        name: &str,
        overlap: Option<Duration>,
        finds_deletes: bool,
    ) -> Result<Cursor> {
        let column = column(&watched.table, "--cursor", name)?.clone();
        let default = match column.class {
            _ if watched.dialect() == Dialect::Sqlite => OVERLAP + CLOCK_CHANGE,
            Class::Instant => OVERLAP,
            Class::Timestamp | Class::Date => OVERLAP + CLOCK_CHANGE,
            _ => {
                return Err(format!(
                    "--cursor needs a timestamp or a date, and {name:?} is {}",
                    column.sql_type
                )
                .into());
            }
        };
        Ok(Cursor { column, overlap: overlap.unwrap_or(default), finds_deletes })
    }

    /// The column's clock may be in any zone, so the mark comes from its own values. No transaction
    /// that is still open can have written a time before the highest one less the transaction's age.
    pub fn find(
        &self,
        watched: &Watched,
        connection: &mut dyn Connection,
        horizon: &Horizon,
        last: Option<&Place>,
    ) -> Result<Found> {
        let (dialect, table) = (watched.dialect(), &watched.table.sql);
        let name = format!("t.{}", dialect.quote(&self.column.name));
        let (time, highest) = match dialect {
            Dialect::Postgres => (name.clone(), format!("floor(extract(epoch FROM max({name})))")),
            Dialect::MySql => {
                (name.clone(), format!("timestampdiff(SECOND, '1970-01-01', max({name}))"))
            }
            Dialect::Sqlite => {
                (format!("unixepoch({name}, 'auto')"), format!("max(unixepoch({name}, 'auto'))"))
            }
        };
        let literal = |seconds: i64| match (
            dialect,
            DateTime::from_timestamp(seconds.max(0), 0).unwrap_or_default().naive_utc(),
        ) {
            (Dialect::Sqlite, _) if self.column.class == Class::Date => {
                (seconds - seconds.rem_euclid(86_400)).to_string()
            }
            (Dialect::Sqlite, _) => seconds.to_string(),
            (_, time) if self.column.class == Class::Date => format!("'{}'", time.date()),
            (_, time) => format!("'{time}'"),
        };
        let mark = if let Some(Place::Timestamp { mark }) = last { *mark } else { None };
        // A time in the future must not carry the mark along.
        let since = format!(
            "{time} BETWEEN {} AND {}",
            literal(mark.unwrap_or(EARLIEST)),
            literal(now(connection)? as i64 + 1)
        );
        let highest = connection
            .value(&format!("SELECT {highest} FROM {table} t WHERE {since}"))?
            .map(|seconds| seconds.parse::<i64>())
            .transpose()?;
        let now = now(connection)?;
        let reached = highest
            .zip(horizon.0.ok())
            .map(|(highest, oldest)| highest - (now - oldest).ceil() as i64);
        let moved = mark.map_or("TRUE".into(), |mark| {
            let start = mark.saturating_sub(self.overlap.as_secs_f64().ceil() as i64);
            format!(
                "{time} >= {} OR {time} IS NULL OR {time} < {}",
                literal(start),
                literal(EARLIEST)
            )
        });
        let keys = last.map(|_| watched.keys_of(table, &moved)).ok_or(NO_START.into());
        Ok(Found {
            hides_deletes: self.finds_deletes,
            note: horizon.note(),
            ..Found::new(keys, Place::Timestamp { mark: mark.max(reached) })
        })
    }
}
