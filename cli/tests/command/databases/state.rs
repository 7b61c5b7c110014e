//! `sync --state`: when a digest may stand in for the table, and when it may not.

use std::fs;

use super::{Database, ENGINES, Engine, PLAIN};

fn synced(engine: Engine) -> Database {
    let database = Database::twins(engine, PLAIN, "(1, 'a'), (2, 'b'), (3, 'c')", "");
    assert_eq!(sync(&database, ""), ([3, 0, 0], false));
    database
}

/// The counts, and whether the state was used.
#[track_caller]
fn sync(database: &Database, flags: &str) -> ([u64; 3], bool) {
    let ran = database.run(&format!("sync --from #s --to #t --state state --json {flags}"));
    (ran.counts(), ran.json()["used_state"].as_bool().unwrap())
}

#[test]
fn state_stands_in_until_the_seventh_run_mends_an_edit() {
    for database in ENGINES.map(synced) {
        database.sql("DELETE FROM s WHERE id = 1; UPDATE s SET v = 'B' WHERE id = 2; INSERT INTO s VALUES (4, 'd'); UPDATE t SET v = 'edited' WHERE id = 3");
        assert_eq!(sync(&database, "--dry-run"), ([1, 1, 1], true));
        assert_eq!(sync(&database, ""), ([1, 1, 1], true));
        for _ in 0..5 {
            assert_eq!(sync(&database, ""), ([0; 3], true));
        }
        assert_eq!(sync(&database, ""), ([0, 1, 0], false));
        assert_eq!(database.rows("t"), database.rows("s"));
    }
}

#[test]
fn whatever_else_touched_the_table_leads_to_a_full_comparison() {
    for database in ENGINES.map(synced) {
        database.sql("DELETE FROM t WHERE id = 1");
        assert_eq!(sync(&database, ""), ([1, 0, 0], false));

        database.sql("UPDATE tabdelta_state SET generation = 'restored'; UPDATE t SET v = 'old' WHERE id = 1");
        assert_eq!(sync(&database, ""), ([0, 1, 0], false));

        database.folder.write("other.csv", "id,v\n1,x\n2,b\n3,c\n");
        database.settle("--from other.csv --to #t");
        assert_eq!(sync(&database, ""), ([0, 1, 0], false));

        database.sql("UPDATE t SET id = 9 WHERE id = 2; UPDATE s SET v = 'B' WHERE id = 2");
        assert_eq!(sync(&database, ""), ([1, 0, 1], false));

        database.sql("ALTER TABLE s ADD extra int DEFAULT 7");
        assert_eq!(sync(&database, "--add-columns"), ([0, 3, 0], false));
        assert_eq!((sync(&database, ""), database.rows("t")), (([0; 3], true), database.rows("s")));
    }
}

#[test]
fn a_crash_between_the_commit_and_the_state_loses_nothing() {
    for database in ENGINES.map(synced) {
        let files: Vec<_> = fs::read_dir(database.folder.path("state"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect();
        let earlier: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
        // Neither file was saved, or only one of the two.
        for unsaved in [&[0, 1][..], &[0], &[1]] {
            database.sql("UPDATE s SET v = 'new' WHERE id = 1");
            sync(&database, "");
            unsaved.iter().for_each(|&at| fs::write(&files[at], &earlier[at]).unwrap());
            database.sql("UPDATE s SET v = 'a' WHERE id = 1");
            assert_eq!(sync(&database, ""), ([0, 1, 0], false));
        }
    }
}

#[test]
fn a_refused_run_does_not_advance_the_state() {
    for database in ENGINES.map(synced) {
        database.sql("DELETE FROM s WHERE id > 1");
        database.refuses_sync("--state state", &["--max-deletes"]);
        assert_eq!(sync(&database, "--max-deletes 2"), ([0, 0, 2], true));
    }
}

#[test]
fn a_key_that_a_text_file_respells_keeps_its_row() {
    for engine in ENGINES {
        let database = Database::new(engine, &format!("CREATE TABLE t ({PLAIN}, own varchar(9))"));
        database.folder.write("old.csv", "id,v\n1,a\n2,b\n3,c\n");
        database.folder.write("new.csv", "id,v\n1.0,a\n2,b\n3,c\n");
        database.run("sync --from old.csv --to #t --state state");
        database.sql("UPDATE t SET own = 'mine'");
        database.run("diff old.csv new.csv -k id -o changes");
        database.refuses("apply changes --to #t", &["spelling"]);
        assert_eq!(
            database.run("sync --from new.csv --to #t --state state --json").counts(),
            [0; 3]
        );
        assert_eq!(database.rows("t"), "1|a|mine 2|b|mine 3|c|mine");
    }
}
