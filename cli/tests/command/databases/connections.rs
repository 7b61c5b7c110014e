//! Passwords, TLS, and how many connections a read takes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Engine::*;
use super::{Database, PLAIN, from_environment, parts};
use crate::support::run;

#[test]
fn a_password_is_found_where_users_keep_it_and_shown_nowhere() {
    for (engine, variable) in [(Postgres, "PGPASSWORD"), (MySql, "MYSQL_PWD")] {
        let database = Database::twins(engine, PLAIN, "(1, 'a')", "");
        let [user, password, port, _] = parts(&database.url);
        let without = format!(
            "diff {0} {0} --json",
            database.table("s").replace(&format!(":{password}"), "")
        );
        database.run(&without).assert_refused(&["password"]);
        assert_eq!(run(database.command(&without).env(variable, password)).counts(), [0; 3]);
        if engine == Postgres {
            database.folder.write(".pgpass", format!("127.0.0.1:{port}:*:{user}:{password}\n"));
            fs::set_permissions(database.folder.path(".pgpass"), fs::Permissions::from_mode(0o600))
                .unwrap();
            assert_eq!(
                run(database.command(&without).env("HOME", database.folder.path(""))).counts(),
                [0; 3]
            );
        }
        for arguments in [
            "diff #t #s -o changes",
            "sync --from #s --to #t --dry-run",
            "diff #t #absent",
            "diff #t #s #s",
            "show #s",
            "sync --from #s --to #t -k #s",
        ] {
            let ran = database.run(arguments);
            assert!(!(ran.stdout + &ran.stderr).contains(password), "{arguments}");
        }
        assert!(
            !fs::read_to_string(database.folder.path("changes/manifest.json"))
                .unwrap()
                .contains(password)
        );
    }
}

#[test]
fn tls_verifies_as_much_as_its_mode_says() {
    let certificates = from_environment("TABDELTA_TEST_CERTS");
    let modes = [
        ["sslmode=require", "sslmode=verify-ca&sslrootcert", "sslmode=verify-full&sslrootcert"],
        ["ssl-mode=REQUIRED", "ssl-mode=VERIFY_CA&ssl-ca", "ssl-mode=VERIFY_IDENTITY&ssl-ca"],
    ];
    for (engine, [required, chain, full]) in [Postgres, MySql].into_iter().zip(modes) {
        let database = Database::twins(engine, PLAIN, "", "");
        let connects = |host, parameters: &str| {
            let table = format!("{}?{parameters}#s", database.url.replace("127.0.0.1", host));
            database.run(&format!("diff {table} #s")).status == Some(0)
        };
        let trusting = |mode, authority| format!("{mode}={certificates}/{authority}.pem");
        assert!(
            connects("127.0.0.1", required)
                && connects("127.0.0.1", &trusting(chain, "ca"))
                && connects("localhost", &trusting(full, "ca"))
        );
        assert!(
            !connects("127.0.0.1", &trusting(full, "ca"))
                && !connects("localhost", &trusting(chain, "stranger"))
        );
        assert!(!connects("localhost", "ssl_mod=required"));
    }
}

#[test]
fn parallel_ranges_see_one_snapshot_while_a_writer_moves_rows() {
    let database = Database::twins(Postgres, "id int PRIMARY KEY, v text", "", "");
    database.sql("INSERT INTO s SELECT n, repeat('x', 1500) FROM generate_series(1, 8000) n; INSERT INTO t SELECT * FROM s");
    let mut writer = database.client().args(["-c", "DO $$ BEGIN FOR i IN 1..1000000 LOOP UPDATE s SET v = v WHERE id = i % 8000 + 1; COMMIT; END LOOP; END $$"]).spawn().unwrap();
    let summaries = [1, 3, 3]
        .map(|connections| database.run(&format!("diff #t #s --json --connections {connections}")));
    database.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'DO %'");
    writer.wait().unwrap();
    for summary in summaries {
        assert_eq!((summary.counts(), summary.json()["unchanged"].as_u64()), ([0; 3], Some(8000)));
    }
}

#[test]
fn mysql_loads_without_load_data_where_the_server_forbids_it() {
    let database = Database::twins(
        MySql,
        "id int PRIMARY KEY, v text, raw blob, bits bit(9)",
        r"(1, 'a\\''\n', X'00ff', 300), (2, NULL, NULL, NULL)",
        "",
    );
    let was = database.sql("SELECT @@local_infile; SET GLOBAL local_infile = 0");
    let counts = database.sync("");
    database.sql(&format!("SET GLOBAL local_infile = {was}"));
    assert_eq!((counts, database.rows("t")), ([2, 0, 0], database.rows("s")));
}
