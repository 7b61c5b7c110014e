//! How MySQL tells which rows have moved.

mod binlog;
mod binlog_events;
mod binlog_keys;
mod binlog_reader;
mod cascades;
mod horizon;
mod trigger;

use std::time::Duration;

use super::catalog::innodb_ids;
use super::types::follows_the_session;
use super::{BACKEND, MySql};
use crate::Result;
use crate::capture::{Capture, Cascades, Horizon, Log, Triggers, Watched, Watcher, time_literal};
use crate::catalog::Relation;
use crate::column::Column;
use crate::connection::{Connection, Row, texts};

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

    fn facts(
        &self,
        watched: &Watched,
        table: &Relation,
        connection: &mut dyn Connection,
    ) -> Result<Vec<Row>> {
        let mut tables = vec![table.clone()];
        match watched.pair.method {
            // The binlog has every definition.
            Capture::Log => return innodb_ids(connection, table),
            Capture::Trigger => {
                let ancestors = cascades::ancestors(watched, connection)?.into_iter();
                tables.extend(
                    ancestors.map(|parent| Relation::named(BACKEND, &parent.schema, &parent.name)),
                );
                tables.push(Relation::named(BACKEND, &table.schema, &watched.name));
            }
            _ => {}
        }
        let mut facts =
            if table.unfit.is_none() { innodb_ids(connection, table)? } else { Vec::new() };
        for table in &tables {
            facts.extend(definition_times(watched, table, connection)?);
        }
        Ok(facts)
    }

    /// A cascade neither fires triggers nor sets a column to the time. Hidden rules count as cascades.
    fn cascades(&self, table: &Relation, connection: &mut dyn Connection) -> Result<Cascades> {
        connection.values(&format!(
            "SELECT max(delete_rule = 'CASCADE'), max(coalesce(delete_rule LIKE 'SET%' OR update_rule NOT IN ('RESTRICT', 'NO ACTION'), 1))
            FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
                ON r.constraint_schema = {0} AND r.table_name = {1} AND r.constraint_name = k.constraint_name
            WHERE k.table_schema = {0} AND k.table_name = {1} AND k.referenced_table_name IS NOT NULL",
            BACKEND.text(&table.schema),
            BACKEND.text(&table.name)
        )).map(Cascades::from_flags)
    }

    fn is_period(&self, column: &Column) -> bool {
        column.default.is_empty()
    }

    fn triggers(&self) -> &dyn Triggers {
        &MySql
    }

    fn log(&self) -> Option<&dyn Log> {
        Some(&MySql)
    }
}

/// When a table was last altered, and its triggers made. The first is in whole seconds, so this waits
/// until a later change would show another.
fn definition_times(
    watched: &Watched,
    table: &Relation,
    connection: &mut dyn Connection,
) -> Result<Vec<Row>> {
    /// The clock of a file system lags by a tick.
    const SECOND: f64 = 1.05;
    let (schema, name) = (BACKEND.text(&table.schema), BACKEND.text(&table.name));
    let altered = format!(
        "SELECT unix_timestamp(create_time), unix_timestamp(now(6)) - unix_timestamp(create_time)
        FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}"
    );
    let [time, age] = texts(connection.query(&altered)?.concat());
    if let Some(age) = age.parse().ok().filter(|age| (0.0..SECOND).contains(age)) {
        watched.patience.progress.sleep(Duration::from_secs_f64(SECOND - age))?;
    }
    // Another capture's triggers say nothing of this one.
    let mut times = connection.query(&format!(
        "SELECT trigger_name, unix_timestamp(created) FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table = {name}
            AND (trigger_name LIKE '{}%' OR {} AND trigger_name NOT LIKE 'tabdelta%')",
        watched.name,
        watched.pair.method != Capture::Trigger
    ))?;
    times.push(vec![Some(table.sql.clone()), Some(time)]);
    Ok(times)
}
