//! One snapshot, on one connection or several.

use super::{DIALECT, Postgres, explain};
use crate::connection::{Connection, Ranges, Table};
use crate::error::Result;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Below this many pages, about 4 MB, another connection costs more than it saves.
const PAGES_PER_RANGE: u64 = 512;

/// A table that is truncated or rewritten between a snapshot and its lock reads as empty. Its row
/// in the snapshot's catalog then names another file than the live catalog does.
const REWRITTEN: &str =
    "pg_class WHERE relfilenode <> 0 AND relfilenode <> pg_relation_filenode(oid)
    AND oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid())";

pub(super) fn begin(postgres: &mut Postgres, from: &str) -> Result<()> {
    let connection: &mut dyn Connection = postgres;
    for _ in 0..5 {
        connection.execute(BEGIN)?;
        connection.execute(&format!("SELECT FROM {from} LIMIT 0"))?;
        if !connection.any(REWRITTEN)? {
            return Ok(());
        }
        connection.execute("ROLLBACK")?;
    }
    Err("the table keeps being truncated or rewritten".into())
}

/// Divides a table's pages among connections. That needs no index, and misses no row.
pub(super) fn share(postgres: &mut Postgres, table: &Table, connections: usize) -> Result<Ranges> {
    let (address, oid) =
        (postgres.address.clone(), format!("{}::regclass", DIALECT.text(&table.sql)));
    let leader: &mut dyn Connection = postgres;
    // Before version 14, each range would scan the whole table.
    let pages = leader.value(&format!(
        "SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int FROM pg_class
        WHERE oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid}))
        HAVING bool_and(relkind IN ('r', 'm') AND NOT relhassubclass OR relkind = 'p')
            AND current_setting('server_version_num')::int >= 140000"
    ))?;
    let pages: u64 = pages.map_or(Ok(0), |pages| pages.parse())?;
    let wanted = connections.min((pages / PAGES_PER_RANGE) as usize);
    if wanted < 2 {
        return Ok(Ranges::default());
    }
    let snapshot = DIALECT.text(&leader.value("SELECT pg_export_snapshot()")?.unwrap_or_default());
    // Without a timeout, a helper could queue behind a writer that waits for the leader.
    let join = format!(
        "{BEGIN}; SET TRANSACTION SNAPSHOT {snapshot}; SET LOCAL lock_timeout = '2s'; SELECT FROM {} LIMIT 0",
        table.sql
    );
    let helper = |_| -> Result<Box<dyn Connection>> {
        let mut helper = Postgres::connect(&address)?;
        helper.client.batch_execute(&join).map_err(explain)?;
        Ok(Box::new(helper))
    };
    // A server with no connection to spare is read on fewer.
    let helpers: Vec<_> = (1..wanted).map(helper).map_while(Result::ok).collect();
    let ranges = helpers.len() as u64 + 1;
    let bound = |range: u64| format!("'({},0)'::tid", pages * range / ranges);
    let predicate = |range| match range + 1 == ranges {
        true => format!("t.ctid >= {}", bound(range)),
        false => format!("t.ctid >= {} AND t.ctid < {}", bound(range), bound(range + 1)),
    };
    Ok(Ranges { helpers, predicates: (0..ranges).map(predicate).collect() })
}
