//! Capture by a column that every write sets to the time.

use std::time::Duration;

use chrono::{DateTime, Offset, TimeZone, Utc};
use tabdelta_core::parse_zone;

use super::{Bookmark, Found, Horizon, NO_START, Watched, column};
use crate::Result;
use crate::column::{Class, Column};
use crate::connection::Connection;

const OVERLAP: Duration = Duration::from_secs(60);

/// How far a local clock goes back in the autumn.
const CLOCK_CHANGE: Duration = Duration::from_secs(3600);

/// The offsets from UTC of the world's westmost and eastmost clocks, in seconds.
const ANY_ZONE: [i64; 2] = [-12 * 3600, 14 * 3600];

/// Before this, a time only stands for none, as MySQL's zero date does.
const EARLIEST: i64 = 86_400;

pub(super) struct Cursor {
    column: Column,
    overlap: Duration,
    /// The least and the most by which its clock may be ahead of UTC.
    offsets: [i64; 2],
    finds_deletes: bool,
}

impl Cursor {
    pub fn new(
        watched: &Watched,
        name: &str,
        overlap: Option<Duration>,
        zone: Option<&str>,
        finds_deletes: bool,
    ) -> Result<Cursor> {
        let column = column(&watched.table, "--cursor", name)?.clone();
        let has_zone = match column.class {
            _ if watched.backend().traits().is_loosely_typed => false,
            Class::Instant => true,
            Class::Timestamp | Class::Date => false,
            _ => {
                return Err(format!(
                    "--cursor needs a timestamp or a date, and {name:?} is {}",
                    column.sql_type
                )
                .into());
            }
        };
        let offsets = match zone {
            _ if has_zone => [0; 2],
            Some(zone) => {
                let offset = parse_zone(zone)?.offset_from_utc_datetime(&Utc::now().naive_utc());
                let offset = i64::from(offset.fix().local_minus_utc());
                // Where a column has no type, some of its values may be instants after all.
                [
                    if watched.backend().traits().is_loosely_typed {
                        offset.min(0)
                    } else {
                        offset
                    },
                    offset,
                ]
            }
            None => ANY_ZONE,
        };
        let overlap = overlap.unwrap_or(if has_zone { OVERLAP } else { OVERLAP + CLOCK_CHANGE });
        Ok(Cursor { column, overlap, offsets, finds_deletes })
    }

    /// The column's clock may be slow, so the mark comes from its own values, but never passes the
    /// earliest time that it can show now. No transaction that is still open can have written a time
    /// before that less the transaction's age.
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
        let future = watcher.now(connection)? as i64 + self.offsets[1] + 2 + day;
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
        let reached = highest.zip(horizon.0.ok()).map(|(highest, oldest)| {
            highest.min(now as i64 + self.offsets[0]) - (now - oldest).ceil() as i64
        });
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
