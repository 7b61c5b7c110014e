//! Partitions, heirs, views and snapshots.

use super::super::reads::{SOURCE, assert_before_or_after, staged, start_sync, totals};
use super::*;

#[test]
fn rows_that_a_policy_would_hide_are_an_error() {
    let database = Database::twins(Postgres, PLAIN, "(1, 'a'), (2, 'b')", "(1, 'a'), (2, 'b')");
    let [_, password, _, name] = parts(&database.url);
    database.sql(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD '{password}'; GRANT SELECT ON s TO {name};
        ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON s USING (id = 1)"
    ));
    database.refuses(
        &format!("sync --to #t --from {}", database.table("s").replace("tester", name)),
        &["row-level security"],
    );
}

/// Starts a sync while a transaction that has run `change` is open, and then commits that.
fn assert_read_whole(backend: Backend, tables: &str, change: &str, table: Option<&str>) {
    println!("{change}, read as {table:?}");
    let [source, target] = staged(backend, tables);
    let before = totals(&source, "s");
    let mut changer = source.session(&format!("BEGIN; {change}"));
    let mut sync = start_sync(&source, &target, table);
    sync.until_blocked(&source);
    changer.run("COMMIT");
    assert_before_or_after(sync, &target, [before, totals(&source, "s")]);
}

const REFILL: &str =
    "INSERT INTO s SELECT n, n * 5 FROM generate_series(1, 40) n ON CONFLICT DO NOTHING";

on_postgres!(
    fn a_table_that_is_being_replaced_is_read_whole(backend: Backend) {
        for replace in ["DROP TABLE s", "ALTER TABLE s RENAME TO yesterday"] {
            for table in [Some("s"), None] {
                assert_read_whole(
                    backend,
                    SOURCE,
                    &format!("{replace}; {SOURCE}; {REFILL}"),
                    table,
                );
            }
        }
    }
);

on_postgres!(
    fn a_table_under_a_view_or_a_query_that_is_being_refilled_is_read_whole(backend: Backend) {
        let tables = format!(
            "{SOURCE}; CREATE VIEW inner_view AS TABLE s; CREATE VIEW v AS TABLE inner_view"
        );
        for table in [Some("s"), Some("v"), None] {
            assert_read_whole(backend, &tables, &format!("TRUNCATE s; {REFILL}"), table);
        }
    }
);

on_postgres!(
    fn a_column_that_is_being_retyped_is_read_in_one_type(backend: Backend) {
        // The two types are equally wide.
        for table in [Some("s"), None] {
            assert_read_whole(
                backend,
                SOURCE,
                "ALTER TABLE s ALTER n TYPE real USING n + 0.5",
                table,
            );
        }
    }
);

on_postgres!(
    fn a_partition_that_is_being_replaced_is_read_whole(backend: Backend) {
        let odd = "CREATE TABLE odd PARTITION OF s FOR VALUES WITH (MODULUS 2, REMAINDER 1)";
        let tables = format!(
            "{SOURCE} PARTITION BY HASH (id); CREATE TABLE even PARTITION OF s FOR VALUES WITH (MODULUS 2, REMAINDER 0); {odd}"
        );
        for change in [
            format!("DROP TABLE odd; {odd}"),
            format!(
                "ALTER TABLE s DETACH PARTITION odd; ALTER TABLE odd RENAME TO archived; {odd}"
            ),
            "TRUNCATE odd".into(),
        ] {
            assert_read_whole(backend, &tables, &format!("{change}; {REFILL}"), Some("s"));
        }
    }
);

fn copy_all(source: &Database, target: &Database) {
    target.folder.write(
        "job.toml",
        format!("[tables.all]\nfrom = '{}#*'\nto = '{}#*'\ncreate = true", source.url, target.url),
    );
}

on_postgres!(
    fn a_pattern_reads_inherited_rows_once(backend: Backend) {
        let tables = format!(
            "CREATE TABLE vehicle ({PLAIN}); CREATE TABLE bus (seats int, PRIMARY KEY (id)) INHERITS (vehicle);"
        );
        let source = Database::new(
            backend,
            &format!(
                "{tables} INSERT INTO vehicle VALUES (1, 'van'); INSERT INTO bus VALUES (2, 'coach', 50), (3, 'mini', 9)"
            ),
        );
        let target = Database::new(backend, &tables);
        copy_all(&source, &target);
        for _ in 0..2 {
            target.succeeds("run job.toml");
            for table in ["vehicle", "ONLY vehicle", "bus"] {
                assert_eq!(target.rows(table), source.rows(table), "{table}");
            }
        }
    }
);

on_postgres!(
    fn a_jobs_tables_come_from_one_snapshot(backend: Backend) {
        for link in ["REFERENCES invoice", ""] {
            let tables = format!(
                "CREATE TABLE invoice (id int PRIMARY KEY); CREATE TABLE item (id int PRIMARY KEY {link}); CREATE TABLE payment (id int PRIMARY KEY {link})"
            );
            let [source, target] = [(); 2].map(|()| Database::new(backend, &tables));
            copy_all(&source, &target);
            let mut writer = submit(source.client(), "DO $$ BEGIN FOR n IN 1..20000 LOOP
                INSERT INTO invoice VALUES (n); INSERT INTO item VALUES (n); INSERT INTO payment VALUES (n); COMMIT; PERFORM pg_sleep(0.003);
                END LOOP; END $$");
            within(10, || source.sql("SELECT count(*) FROM item") != "0");
            let runs = ["--parallel 1", "--parallel 3"].map(|flags| {
                let ran = target.run(&format!("run job.toml {flags}"));
                (ran, target.sql("SELECT count(*) FROM invoice UNION SELECT count(*) FROM item UNION SELECT count(*) FROM payment"))
            });
            source.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'DO %'");
            writer.wait().unwrap();
            for (ran, sizes) in runs {
                assert_eq!(ran.status, Some(0), "{}", ran.stderr);
                assert!(
                    sizes.parse::<u32>().is_ok_and(|rows| rows > 0),
                    "the tables have {sizes} rows"
                );
            }
        }
    }
);
