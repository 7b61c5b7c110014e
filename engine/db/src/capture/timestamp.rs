//! Capture by a column that every write sets to the time.

use std::time::Duration;

use chrono::DateTime;

use super::{Bookmark, Found, Horizon, NO_START, Watched, column};
use crate::Result;
use crate::column::{Class, Column};
use crate::connection::Connection;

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
            _ if watched.backend().traits().is_loosely_typed => OVERLAP + CLOCK_CHANGE,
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
        last: Option<&Bookmark>,
    ) -> Result<Found> {
        let (watcher, table, column) = (watched.watcher, &watched.table.rows, &self.column);
        let is = |operator, seconds| watcher.compare_time(column, operator, seconds);
        let mark = if let Some(Bookmark::Timestamp { mark }) = last { *mark } else { None };
        // A time in the future must not carry the mark along.
        let day = if column.class == Class::Date { 86_400 } else { 0 };
        let future = watcher.now(connection)? as i64 + 2 + day;
        let since = format!(
            "{} AND {}",
            is(">=", mark.unwrap_or(EARLIEST)),
            is("<", future - future.checked_rem(day).unwrap_or(0))
        );
        let highest = connection
            .value(&format!("SELECT {} FROM {table} t WHERE {since}", watcher.latest(column)))?
            .map(|seconds| seconds.parse::<i64>())
            .transpose()?;
        let now = watcher.now(connection)?;
        let reached = highest
            .zip(horizon.0.ok())
            .map(|(highest, oldest)| highest - (now - oldest).ceil() as i64);
        let moved = mark.map_or("TRUE".into(), |mark| {
            let start = mark.saturating_sub(self.overlap.as_secs_f64().ceil() as i64);
            let name = watched.backend().quote(&column.name);
            format!("{} OR t.{name} IS NULL OR {}", is(">=", start), is("<", EARLIEST))
        });
        let keys = last.map(|_| watched.keys_of(table, &moved)).ok_or(NO_START.into());
        Ok(Found {
            hides_deletes: self.finds_deletes,
            note: horizon.note(),
            ..Found::new(keys, Bookmark::Timestamp { mark: mark.max(reached) })
        })
    }
}

/// Seconds from 1970 as the text of a time in UTC, or of its day for a column of dates.
pub(crate) fn time_literal(column: &Column, seconds: i64) -> String {
    let time = DateTime::from_timestamp(seconds.max(0), 0).unwrap_or_default().naive_utc();
    if column.class == Class::Date { time.date().to_string() } else { time.to_string() }
}
