//! The server's oldest open transaction.

use std::time::Duration;

use crate::Result;
use crate::capture::{Horizon, Watcher};
use crate::connection::{Connection, texts};
use crate::mysql::MySql;

pub(super) fn observe(connection: &mut dyn Connection) -> Result<Horizon> {
    /// InnoDB refreshes its list only when nobody has read it for a tenth of a second.
    const QUIET: Duration = Duration::from_millis(110);
    if is_replica(connection)? {
        return Err(
            "a replica can't see the primary's open transactions; capture from the primary".into(),
        );
    }
    let asked = MySql.now(connection)?;
    // A statement has its time from its start, but no transaction while it waits for a table.
    let waiting = connection.value("SELECT max(time) + 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for%lock'")?;
    // A list that has this transaction is a fresh one.
    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
    connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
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
