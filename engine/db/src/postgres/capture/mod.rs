//! How PostgreSQL tells which rows have moved.

mod pgoutput;
mod slot;
mod trigger;

use super::catalog::family;
use super::{BACKEND, Postgres};
use crate::Result;
use crate::capture::{Horizon, Log, Triggers, Watched, Watcher, time_literal};
use crate::column::{Class, Column};
use crate::connection::{Connection, Row};

impl Watcher for Postgres {
    fn now(&self, connection: &mut dyn Connection) -> Result<f64> {
        Ok(connection
            .value("SELECT extract(epoch FROM clock_timestamp())")?
            .unwrap_or_default()
            .parse()?)
    }

    fn horizon(&self, connection: &mut dyn Connection) -> Result<Horizon> {
        let [oldest, is_hidden, is_prepared, is_standby] = connection.values(
            "SELECT extract(epoch FROM least(now(), min(xact_start))), bool_or(query = '<insufficient privilege>' OR state = 'disabled'),
                EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()), pg_is_in_recovery()
            FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL",
        )?;
        Ok(Horizon(match () {
            _ if is_standby == "t" => {
                return Err(
                    "a standby can't see the primary's open transactions; capture from the primary"
                        .into(),
                );
            }
            _ if is_hidden == "t" => {
                Err("this user can't see every open transaction; grant it pg_read_all_stats")
            }
            _ if is_prepared == "t" => Err("a prepared transaction is waiting"),
            _ => Ok(oldest.parse()?),
        }))
    }

    fn latest(&self, column: &Column) -> String {
        format!("floor(extract(epoch FROM max(t.{})))", BACKEND.quote(&column.name))
    }

    fn compare_time(&self, column: &Column, operator: &str, seconds: i64) -> String {
        let offset = if column.class == Class::Instant { "+00" } else { "" };
        format!(
            "t.{} {operator} '{}{offset}'",
            BACKEND.quote(&column.name),
            time_literal(column, seconds)
        )
    }

    /// A truncation changes the file, and a catalog row's xmin changes whenever the row does.
    fn facts(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        let name = BACKEND.text(&watched.name);
        connection.query(&format!(
            "{} SELECT concat_ws(' ', oid, relfilenode, relnatts, relreplident) FROM pg_class WHERE oid IN (TABLE family)
            UNION ALL SELECT concat_ws(' ', e.oid, enumlabel) FROM pg_enum e WHERE enumtypid IN (
                SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_type t, pg_attribute WHERE t.oid = atttypid AND attrelid IN (TABLE family))
            UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_trigger WHERE tgname = {name}
            UNION ALL SELECT concat_ws(' ', r.oid, r.xmin, p.xmin) FROM pg_publication p, pg_publication_rel r WHERE p.oid = prpubid AND pubname = {name}",
            family(&watched.table)
        ))
    }

    /// The planner's default would scan a cached table rather than use its key.
    fn expect_lookups(&self, connection: &mut dyn Connection) -> Result<()> {
        connection.execute("SET LOCAL random_page_cost = 1.1").map(drop)
    }

    fn names_span_databases(&self) -> bool {
        true
    }

    fn triggers(&self) -> &dyn Triggers {
        &Postgres
    }

    fn log(&self) -> Option<&dyn Log> {
        Some(&Postgres)
    }
}
