//! How MySQL tells which rows have moved.

mod binlog;
mod binlog_keys;
mod cascades;
mod horizon;
mod trigger;

use super::catalog::innodb_ids;
use super::types::follows_the_session;
use super::{BACKEND, MySql};
use crate::Result;
use crate::capture::{Capture, Horizon, Log, Triggers, Watched, Watcher, time_literal};
use crate::column::Column;
use crate::connection::{Connection, Row};

impl Watcher for MySql {
    fn now(&self, connection: &mut dyn Connection) -> Result<f64> {
        let micros = connection
            .value("SELECT timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6))")?;
        Ok(micros.unwrap_or_default().parse::<f64>()? / 1e6)
    }

    fn horizon(&self, connection: &mut dyn Connection) -> Result<Horizon> {
        horizon::observe(connection)
    }

    fn latest(&self, column: &Column) -> String {
        let latest = format!("max(t.{})", BACKEND.quote(&column.name));
        match follows_the_session(column) {
            true => format!("floor(unix_timestamp({latest}))"),
            false => format!("timestampdiff(SECOND, '1970-01-01', {latest})"),
        }
    }

    fn compare_time(&self, column: &Column, operator: &str, seconds: i64) -> String {
        let name = format!("t.{}", BACKEND.quote(&column.name));
        if !follows_the_session(column) {
            return format!("{name} {operator} '{}'", time_literal(column, seconds));
        }
        // An index needs a time on the session's clock, which can show an hour twice.
        let roughly = (seconds + if operator == "<" { 3600 } else { -3600 }).max(1);
        format!(
            "({name} {operator} from_unixtime({roughly}) AND coalesce(unix_timestamp({name}), 0) {operator} {seconds})"
        )
    }

    fn facts(&self, watched: &Watched, connection: &mut dyn Connection) -> Result<Vec<Row>> {
        if !matches!(watched.method, Capture::Trigger | Capture::Log) {
            return Ok(Vec::new());
        }
        let triggers = connection.query(&format!(
            "SELECT trigger_name, created FROM information_schema.triggers WHERE event_object_schema = {} AND trigger_name LIKE '{}%'",
            BACKEND.text(&watched.table.schema),
            watched.name
        ))?;
        Ok([innodb_ids(connection, &watched.table)?, triggers].concat())
    }

    fn triggers(&self) -> &dyn Triggers {
        &MySql
    }

    fn log(&self) -> Option<&dyn Log> {
        Some(&MySql)
    }
}
