//! Whatever is done to a table, nothing that was installed makes a write fail.

use super::{FILE, Pair, installed};
use crate::databases::Database;
use crate::databases::Engine::*;

#[test]
fn writes_go_on_after_any_change_to_the_key() {
    let setup = "CREATE TABLE s (tenant int, id varchar(4), v int, PRIMARY KEY (tenant, id)); INSERT INTO s VALUES (1, '1', 1)";
    for (engine, method) in installed().filter(|(engine, _)| *engine != Sqlite) {
        let pick = |postgres, mysql| Database::pick(engine, [postgres, mysql, ""]);
        for (change, row) in [
            ("RENAME COLUMN id TO code", "2, '2', 2"),
            (
                pick("ALTER id TYPE varchar(40)", "MODIFY id varchar(40)"),
                "2, 'longer than four', 2",
            ),
            (pick("ALTER tenant TYPE text", "MODIFY tenant varchar(9)"), "'two', '2', 2"),
            (pick("DROP tenant", "DROP PRIMARY KEY, DROP tenant"), "'2', 2"),
            (pick("DROP CONSTRAINT s_pkey", "DROP PRIMARY KEY"), "2, '2', 2"),
        ] {
            let pair = Pair::new(engine, method, setup, FILE);
            // One session writes before and after, as an application's pool does.
            let left = pair.source.sql(&format!(
                "UPDATE s SET v = 0; ALTER TABLE s {change}; INSERT INTO s VALUES ({row}); UPDATE s SET v = v + 1; DELETE FROM s WHERE v = 1; SELECT v FROM s"
            ));
            assert_eq!(left, "3", "{change}");
        }
    }
}

#[test]
fn a_write_whose_key_was_not_noted_leads_to_a_full_comparison() {
    for engine in [Postgres, MySql] {
        let pair = Pair::loaded(engine, "trigger", FILE);
        pair.source.sql("ALTER TABLE s RENAME COLUMN id TO away; UPDATE s SET v = 0 WHERE away = 1; ALTER TABLE s RENAME COLUMN away TO id");
        assert_eq!([pair.sync(""), pair.sync("")], [([0, 1, 0], false), ([0; 3], true)]);

        let name = pair.capture("status").json()["name"].as_str().unwrap().to_string();
        pair.source.sql(&format!("ALTER TABLE {name} RENAME TO away; UPDATE s SET v = 0 WHERE id = 2; ALTER TABLE away RENAME TO {name}"));
        assert_eq!(pair.sync("").0, [0, 1, 0]);
        pair.source.sql(&format!("DROP TABLE {name}; UPDATE s SET v = 0 WHERE id = 3"));
        pair.capture("install").json();
        assert_eq!(pair.sync(""), ([0, 1, 0], false));
    }
}

#[test]
fn install_mends_a_change_table_that_was_emptied() {
    for engine in [Postgres, MySql, Sqlite] {
        let pair = Pair::loaded(engine, "trigger", FILE);
        let name = pair.capture("status").json()["name"].as_str().unwrap().to_string();
        pair.source.sql(&format!("UPDATE s SET v = 0 WHERE id = 1; DELETE FROM {name}"));
        assert_eq!(pair.compares_all("", "emptied"), [0, 1, 0]);
        pair.capture("install").json();
        assert_eq!([pair.sync(""), pair.sync("")], [([0; 3], false), ([0; 3], true)]);
    }
}

#[test]
fn a_job_is_installed_whole_or_not_at_all() {
    for method in ["trigger", "log"] {
        let source = Database::new(
            Postgres,
            "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE z (v int)",
        );
        let job = format!(
            "[tables.all]\nfrom = '{}'\nto = 'sqlite://dw.db#*'\ncapture = '{method}'\n",
            source.table("*")
        );
        source.folder.write("job.toml", job);
        let left =
            "SELECT (SELECT count(*) FROM pg_trigger) + (SELECT count(*) FROM pg_publication)
            + (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())";
        source.run("capture install job.toml").assert_refused(&["#z", "no primary key"]);
        assert_eq!(source.sql(left), "0");

        source.sql("DROP TABLE z");
        let mut holder = source.client().spawn().unwrap();
        super::begin(&mut holder, "LOCK TABLE b");
        source
            .run("capture install job.toml --lock-timeout 1ms")
            .assert_refused(&["--lock-timeout"]);
        drop(holder.stdin.take());
        holder.wait().unwrap();
        assert_eq!(source.sql(left), "0");
    }
}
