//! One snapshot, on one connection or several.
//!
//! The server finds tables by its live catalog, but their rows by the snapshot. If another client
//! swaps, refills or alters a table between the two, its rows are missing or misread. The snapshot
//! still has the catalog's rows as they were, so such a change shows there.

use tabdelta_load::Setback;

use super::BACKEND;
use super::session::Session;
use crate::Result;
use crate::catalog::Relation;
use crate::connection::{Connection, Moment, Ranges, texts};

/// Below this many pages, about 4 MB, another connection costs more than it saves.
const PAGES_PER_RANGE: u64 = 512;

/// Takes the snapshot, and then the locks.
fn begin(session: &mut Session, froms: &[String], moment: Moment<'_>) -> Result<()> {
    let import = match moment {
        Moment::Shared(name) => format!("SET TRANSACTION SNAPSHOT {};", BACKEND.text(name)),
        Moment::Any | Moment::Logged => String::new(),
    };
    // In one exchange, a pooler never sees the session outside a transaction.
    session.run(&format!(
        "ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {import} {}",
        session.opening
    ))?;
    // A prepared statement can't be several, whatever a user's query holds.
    let lock =
        |from| session.login.client.execute(&format!("SELECT FROM {from} LIMIT 0"), &[]).map(drop);
    froms.iter().try_for_each(lock).map_err(super::explain)
}

pub(super) fn hold(session: &mut Session, froms: &[String], moment: Moment<'_>) -> Result<()> {
    begin(session, froms, moment).and_then(|()| confirm(session))
}

/// Looks at every relation that the transaction has locked. One that has passed before can since
/// have changed only in what takes no exclusive lock: its partitions, and its schema's name.
pub(super) fn confirm(session: &mut Session) -> Result<()> {
    let found = session.query(&format!(
        "WITH own (id) AS MATERIALIZED (SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384),
        locked AS MATERIALIZED (SELECT id FROM own WHERE pg_get_indexdef(id) IS NULL),
        fresh AS (SELECT id FROM locked WHERE id <> ALL ('{{{}}}'::oid[])),
        ended (xid) AS (
            SELECT xmax FROM pg_class WHERE oid = ANY (ARRAY(TABLE fresh))
            UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = ANY (ARRAY(TABLE fresh))
            UNION ALL SELECT xmax FROM pg_rewrite WHERE ev_class = ANY (ARRAY(TABLE fresh))
            UNION ALL SELECT xmax FROM pg_inherits WHERE inhparent = ANY (ARRAY(TABLE locked))
            UNION ALL SELECT n.xmax FROM pg_namespace n, pg_class c WHERE n.oid = relnamespace AND c.oid = ANY (ARRAY(TABLE locked)))
        SELECT (SELECT string_agg(id::text, ',') FROM locked),
            EXISTS (SELECT FROM fresh WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = id))
            OR EXISTS (SELECT FROM ended, txid_snapshot_xmin(txid_current_snapshot()) oldest, LATERAL (SELECT (xid::text::bigint - oldest) & 4294967295) a (age)
                WHERE CASE WHEN xid::text <> '0' AND age < 2147483648 THEN txid_status(oldest + age) = 'committed' END)",
        session.held.join(",")
    ))?;
    let [locked, is_changed] = texts(found.concat());
    if is_changed == "t" {
        return Err(Setback::Changed(
            "it keeps being swapped, rebuilt or altered while it is read",
        )
        .into());
    }
    session.held = locked.split_terminator(',').map(String::from).collect();
    Ok(())
}

/// Divides a table's pages among connections. That needs no index, and misses no row.
pub(super) fn share(session: &mut Session, table: &Relation, connections: usize) -> Result<Ranges> {
    if connections < 2 {
        return Ok(Ranges::default());
    }
    let (address, oid) =
        (session.address.clone(), format!("{}::regclass", BACKEND.text(&table.sql)));
    let leader: &mut dyn Connection = session;
    // Before version 14, each range would scan the whole table.
    let pages = leader.value(&format!(
        "SELECT max(pg_relation_size(oid)) / current_setting('block_size')::int FROM pg_class
        WHERE oid = ANY ({oid}::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree({oid})))
        HAVING bool_and(relkind IN ('r', 'm') AND NOT relhassubclass OR relkind = 'p')
            AND current_setting('server_version_num')::int >= 140000"
    ))?;
    let pages: u64 = pages.map_or(Ok(0), |pages| pages.parse())?;
    let wanted = connections.min((pages / PAGES_PER_RANGE) as usize);
    if wanted < 2 {
        return Ok(Ranges::default());
    }
    let snapshot = leader.export_snapshot()?;
    let helper = |_| -> Result<Box<dyn Connection>> {
        let mut helper = Session::open(&address)?;
        begin(&mut helper, std::slice::from_ref(&table.rows), Moment::Shared(&snapshot))?;
        Ok(Box::new(helper))
    };
    // With no connection to spare, or behind a client that waits for the leader, it is read on fewer.
    let helpers: Vec<_> = (1..wanted).map(helper).map_while(Result::ok).collect();
    let ranges = helpers.len() as u64 + 1;
    let bound = |range: u64| format!("'({},0)'::tid", pages * range / ranges);
    let predicate = |range| match range + 1 == ranges {
        true => format!("t.ctid >= {}", bound(range)),
        false => format!("t.ctid >= {} AND t.ctid < {}", bound(range), bound(range + 1)),
    };
    Ok(Ranges { helpers, predicates: (0..ranges).map(predicate).collect() })
}
