//! The hour that comes twice.
//!
//! MySQL copies a TIMESTAMP, and gives one to a view or a derived table, by way of the session's
//! local time. Where the clocks go back, two instants then become one. MariaDB does neither.

use super::{BACKEND, is_mariadb, types};
use crate::Result;
use crate::column::Column;
use crate::connection::Connection;
use crate::syntax::joined;

/// Whether the session's zone may have changed its offset.
pub(super) fn has_rules(connection: &mut dyn Connection) -> Result<bool> {
    connection.any("DUAL WHERE replace(@@session.time_zone, 'SYSTEM', @@system_time_zone) NOT REGEXP '^([-+].*:|UTC$)'")
}

/// Fails if any of these columns has, in a row `t`, an instant that its local time does not tell.
pub(super) fn refuse_repeated_hour<'a>(
    connection: &mut dyn Connection,
    from: &str,
    columns: impl Iterator<Item = &'a Column>,
) -> Result<()> {
    let columns: Vec<_> = columns.filter(|column| types::follows_the_session(column)).collect();
    if columns.is_empty() || !has_rules(connection)? || is_mariadb(connection)? {
        return Ok(());
    }
    let neighbours = [-3600, -1800, 1800, 3600]
        .map(|shift| format!("from_unixtime(unix_timestamp(at) + {shift})"));
    let is_repeated =
        joined(neighbours.map(|time| format!("{time} = CAST(at AS DATETIME(6))")), " OR ");
    for Column { name, .. } in columns {
        let values = format!("(SELECT t.{} AS at FROM {from}) times", BACKEND.quote(name));
        if let Some(time) =
            connection.value(&format!("SELECT at FROM {values} WHERE {is_repeated} LIMIT 1"))?
        {
            return Err(format!(
                "column {name:?} has {time}, which comes twice in the server's time zone, and MySQL would not keep the two apart; add ?time-zone=UTC to the URL, so that its views, defaults and triggers run in UTC"
            )
            .into());
        }
    }
    Ok(())
}
