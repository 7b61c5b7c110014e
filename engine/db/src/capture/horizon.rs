//! The source's oldest open transaction, whose rows may yet appear with early times and low numbers.

use std::time::{Duration, SystemTime};

use crate::connection::{Connection, texts};
use crate::dialect::Dialect;
use crate::error::Result;

/// When the oldest open transaction began, or else the time of asking, by [`now`].
/// If that can't be known, it has the reason.
pub(super) struct Horizon(pub Result<f64, &'static str>);

/// The server's clock, in seconds from 1970.
pub(super) fn now(connection: &mut dyn Connection) -> Result<f64> {
    let sql = match connection.dialect() {
        Dialect::Postgres => "SELECT extract(epoch FROM clock_timestamp())",
        Dialect::MySql => "SELECT unix_timestamp(now(6))",
        Dialect::Sqlite => return Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64()),
    };
    Ok(connection.value(sql)?.unwrap_or_default().parse()?)
}

impl Horizon {
    /// Call it before the snapshot: whatever has ended by then is in the snapshot.
    pub fn observe(connection: &mut dyn Connection) -> Result<Horizon> {
        match connection.dialect() {
            Dialect::Postgres => postgres(connection),
            Dialect::MySql => mysql(connection),
            // With one writer at a time, nothing commits out of turn.
            Dialect::Sqlite => Ok(Horizon(Ok(now(connection)?))),
        }
    }

    pub fn note(&self) -> Option<String> {
        self.0.err().map(|why| format!("the position was held back, because {why}"))
    }
}

fn postgres(connection: &mut dyn Connection) -> Result<Horizon> {
    let [oldest, is_hidden, is_prepared, is_standby] = texts(
        connection
            .query(
                "SELECT extract(epoch FROM least(now(), min(xact_start))), bool_or(query = '<insufficient privilege>' OR state = 'disabled'),
                    EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database()), pg_is_in_recovery()
                FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL",
            )?
            .concat(),
    );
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

fn mysql(connection: &mut dyn Connection) -> Result<Horizon> {
    /// InnoDB refreshes its list only when nobody has read it for a tenth of a second.
    const QUIET: Duration = Duration::from_millis(110);
    if is_replica(connection)? {
        return Err(
            "a replica can't see the primary's open transactions; capture from the primary".into(),
        );
    }
    let asked = now(connection)?;
    // A statement has its time from its start, but no transaction while it waits for a table.
    let waiting = connection.value("SELECT max(time) + 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock'")?;
    // A list that has this transaction is a fresh one.
    connection.begin_snapshot("")?;
    let mut horizon = Err("the server's list of transactions is out of date");
    for attempt in 1..=8 {
        let listed = connection.query(
            "SELECT max(trx_mysql_thread_id = connection_id()), max(CASE WHEN trx_mysql_thread_id <> connection_id() THEN
                timestampdiff(SECOND, trx_started, convert_tz(utc_timestamp(), '+00:00', 'SYSTEM')) + 1 END)
            FROM information_schema.innodb_trx",
        );
        let [is_fresh, age] = texts(
            listed
                .map_err(|cause| {
                    format!("it takes the PROCESS privilege to see open transactions ({cause})")
                })?
                .concat(),
        );
        if is_fresh == "1" {
            let ages =
                [Some(age), waiting].into_iter().flatten().filter_map(|age| age.parse().ok());
            horizon = Ok(asked - ages.fold(0.0, f64::max));
            break;
        }
        std::thread::sleep(QUIET * attempt);
    }
    connection.execute("COMMIT").map(|_| Horizon(horizon))
}

pub(super) fn is_replica(connection: &mut dyn Connection) -> Result<bool> {
    connection.any("information_schema.processlist WHERE command LIKE 'Slave%' OR user = 'system user' AND command IN ('Connect', 'Query')")
}
