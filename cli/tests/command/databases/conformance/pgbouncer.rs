//! The sessions of a pool are other clients' too.

use super::*;
use crate::databases::backends::{pgbouncer, postgres};
use crate::support::Scratch;

#[test]
fn nothing_is_left_in_the_pools_sessions() {
    let database = Database::twins(&pgbouncer::PROFILE, PLAIN, "(1, 'a'), (2, 'b')", "(1, 'z')");
    let pool = Database {
        backend: &postgres::PROFILE,
        url: database.url.clone(),
        folder: Scratch::with_pair("", ""),
    };
    for command in [
        "diff #t #s",
        "diff #t #absent",
        "sync --from #s --to #t --dry-run",
        "sync --from #s --to #t --state state",
    ] {
        database.run(command);
        let count = database.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
        // Open transactions keep each client on a session of its own.
        let mut sessions: Vec<_> =
            (0..count.parse().unwrap()).map(|_: u32| pool.session("BEGIN")).collect();
        for session in &mut sessions {
            let traces = session.run(
                "SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val AND name NOT IN ('application_name', 'client_encoding');
                SELECT relname FROM pg_class WHERE relpersistence = 't';
                SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
                SELECT statement FROM pg_prepared_statements WHERE name NOT LIKE 'PGBOUNCER%'",
            );
            assert_eq!(traces, [""; 0], "after {command}");
        }
        sessions.iter_mut().for_each(|session| drop(session.run("COMMIT")));
    }
    assert_eq!(database.rows("t"), "1|a 2|b");
}

#[test]
fn a_sync_is_right_while_other_clients_share_the_pool() {
    let database = Database::twins(&pgbouncer::PROFILE, "id int PRIMARY KEY, v text", "", "");
    database.sql("INSERT INTO s SELECT n, repeat('x', 1200) FROM generate_series(1, 8000) n; INSERT INTO t SELECT * FROM s");
    let is_over = std::sync::atomic::AtomicBool::new(false);
    let order = std::sync::atomic::Ordering::SeqCst;
    let runs = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_over.load(order) {
                    answer(submit(
                        postgres::client(&database.url),
                        &"SELECT pg_sleep(0.003);".repeat(50),
                    ));
                }
            });
        }
        let runs = [(); 3].map(|()| database.run("sync --from #s --to #t --connections 3 --json"));
        is_over.store(true, order);
        runs
    });
    assert_eq!(runs.map(|ran| ran.counts()), [[0; 3]; 3]);
    assert_eq!(database.sql("SELECT count(*) FROM t"), "8000");
}
