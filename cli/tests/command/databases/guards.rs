//! What a load refuses by default. Each refusal leaves the table as it was.

use super::Engine::*;
use super::{Database, ENGINES, PLAIN};

#[test]
fn a_mass_delete_needs_a_flag() {
    for engine in ENGINES {
        let database = Database::twins(engine, PLAIN, "", "");
        database.sql(&format!("INSERT INTO t SELECT n, 'a' FROM {}", Database::numbers(1000)));
        database.refuses_sync("", &["1000 of the table's 1000 rows", "--max-deletes"]);
        database.sql("INSERT INTO s SELECT * FROM t WHERE id > 101");
        database.run("diff #t #s -o changes");
        database.refuses_sync("", &["101", "a tenth"]);
        database.refuses_sync("--mode soft-delete --add-columns", &["a tenth"]);
        database.refuses("apply changes --to #t", &["101 of the table's 1000 rows"]);
        database.refuses_sync("--max-deletes 10%", &["10%"]);
        assert_eq!(database.sync("--max-deletes 101"), [0, 0, 101]);
    }
}

#[test]
fn a_cascade_needs_a_flag_and_a_plain_reference_always_holds() {
    for engine in ENGINES {
        let database =
            Database::twins(engine, PLAIN, "(1, 'a'), (2, 'b')", "(1, 'a'), (2, 'b'), (3, 'c')");
        database.sql("CREATE TABLE fact (id int, n int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE SET NULL); INSERT INTO fact VALUES (3, 7);
            CREATE TABLE firm (id int, FOREIGN KEY (id) REFERENCES t (id)); INSERT INTO firm VALUES (3)");
        database.refuses_sync("", &["fact", "--allow-cascade"]);
        database.refuses_sync("--allow-cascade", &["which is unchanged"]);
        database.sql("DELETE FROM firm");
        assert_eq!(
            (database.sync("--allow-cascade"), database.rows("fact")),
            ([0, 0, 1], "NULL|7".into())
        );
    }
}

#[test]
fn a_value_that_would_not_survive_is_refused_by_its_column() {
    let cases = [
        (Postgres, "varchar(3)", "abcdef"),
        (Postgres, "varchar(3)", "abc "),
        (Postgres, "numeric(6,2)", "1.239"),
        (Postgres, "smallint", "70000"),
        (Postgres, "int", "1.5"),
        (Postgres, "date", "2024-03-01 12:00"),
        (Postgres, "timestamp(0)", "2024-03-01 12:00:00.5"),
        (Postgres, "text", "a\0b"),
        (MySql, "varchar(3)", "abcdef"),
        (MySql, "varchar(3)", "abc "),
        (MySql, "varchar(3) CHARACTER SET latin1", "🙂"),
        (MySql, "decimal(6,2)", "1.239"),
        (MySql, "tinyint unsigned", "-1"),
        (MySql, "datetime", "2024-03-01 12:00:00.5"),
        (MySql, "enum('a','b')", "A"),
        (MySql, "double", "NaN"),
        (MySql, "int NOT NULL", ""),
        (Sqlite, "decimal(30,2)", "12345678901234567890.12"),
        (Sqlite, "integer", "18446744073709551615"),
        (Sqlite, "integer NOT NULL", ""),
        (Sqlite, "string", "007"),
    ];
    for (engine, sql_type, value) in cases {
        let database = Database::new(
            engine,
            &format!("CREATE TABLE t (id int PRIMARY KEY, victim {sql_type})"),
        );
        database.folder.write("new.csv", format!("id,victim\n1,{value}\n"));
        database.refuses("sync --from new.csv --to #t", &["victim"]);
    }
}

#[test]
fn keys_that_a_collation_would_merge_are_refused() {
    for engine in ENGINES {
        let blind = Database::pick(
            engine,
            ["citext", "varchar(9) COLLATE utf8mb4_general_ci", "text COLLATE NOCASE"],
        );
        let prelude = Database::pick(engine, ["CREATE EXTENSION citext;", "", ""]);
        let database = Database::new(
            engine,
            &format!(
                "{prelude} CREATE TABLE t (code {blind}, v int); INSERT INTO t VALUES ('a', 1), ('z', 0)"
            ),
        );
        for rows in ["a,1\nA,2", "a,1\nb,2\nB,3"] {
            database.folder.write("new.csv", format!("code,v\nz,0\n{rows}\n"));
            database.refuses("sync --from new.csv --to #t -k code", &["\"code\"", "collation"]);
        }
        database.folder.write("new.csv", "code,v\nz,0\nA,1\n");
        assert_eq!(database.settle("--from new.csv --to #t -k code"), [1, 0, 1]);
    }
}

#[test]
fn a_trigger_that_skips_or_alters_rows_is_caught() {
    let pair = |engine| Database::twins(engine, PLAIN, "(1, 'b'), (2, 'c')", "(1, 'a')");
    let (postgres, mysql, sqlite) = (pair(Postgres), pair(MySql), pair(Sqlite));
    postgres.sql(
        "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip()",
    );
    sqlite.sql("CREATE TRIGGER skip BEFORE INSERT ON t BEGIN SELECT RAISE(IGNORE); END");
    for database in [postgres, sqlite] {
        database.refuses_sync("", &["touched 0 rows where 1 were expected"]);
    }
    mysql.sql("CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW SET NEW.v = upper(NEW.v); ALTER TABLE s ADD extra int");
    mysql.refuses_sync("--verify --add-columns", &["--verify", "id=\"2\", column \"v\""]);
}

#[test]
fn a_target_that_cannot_roll_back_is_refused() {
    let database = Database::twins(MySql, PLAIN, "(1, 'a')", "");
    database.sql("ALTER TABLE t ENGINE = MyISAM");
    database.refuses_sync("", &["MyISAM", "roll back"]);
}

#[test]
fn rows_that_a_policy_would_hide_are_an_error() {
    let database = Database::twins(Postgres, PLAIN, "(1, 'a'), (2, 'b')", "(1, 'a'), (2, 'b')");
    let [_, password, _, name] = super::parts(&database.url);
    database.sql(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD '{password}'; GRANT SELECT ON s TO {name};
        ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON s USING (id = 1)"
    ));
    database.refuses(
        &format!("sync --to #t --from {}", database.table("s").replace("tester", name)),
        &["row-level security"],
    );
}

#[test]
fn a_source_that_fails_part_way_is_never_a_short_table() {
    for engine in ENGINES {
        let database = Database::twins(engine, PLAIN, "", "");
        database.sql(&format!(
            "INSERT INTO s SELECT n, '1' FROM {}; INSERT INTO t SELECT * FROM s",
            Database::numbers(9000)
        ));
        let failing = Database::pick(
            engine,
            [
                "0 / (id - 8990)",
                "(SELECT 1 FROM s o WHERE o.id >= 8991 AND o.id <= s.id + 1)",
                "CASE WHEN id = 8990 THEN abs(-9223372036854775807 - id / id) END",
            ],
        );
        database.sql(&format!("CREATE VIEW failing AS SELECT id, {failing} AS v FROM s"));
        database.refuses(
            "sync --from #failing --to #t",
            &["NEW (", Database::pick(engine, ["division by zero", "more than 1 row", "overflow"])],
        );
    }
}

#[test]
fn cascades_that_the_catalog_hides_or_files_elsewhere_are_refused_too() {
    let mysql = Database::twins(MySql, PLAIN, "(1, 'a')", "(1, 'a'), (2, 'b')");
    let [_, password, _, name] = super::parts(&mysql.url);
    mysql.sql(&format!(
        "CREATE TABLE fact (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); INSERT INTO fact VALUES (2);
        CREATE USER {name} IDENTIFIED BY '{password}'; GRANT ALL ON t TO {name}; GRANT CREATE TEMPORARY TABLES ON {name}.* TO {name}"
    ));
    let as_user = format!("sync --from #s --to {}", mysql.table("t").replace("tester", name));
    mysql.refuses(&as_user, &["can't see every table", "--allow-cascade"]);
    mysql.sql(&format!("GRANT SELECT ON {name}.* TO {name}"));
    mysql.refuses(&as_user, &["fact"]);

    let postgres = Database::new(Postgres, &format!(
        "CREATE TABLE s ({PLAIN}); CREATE TABLE t ({PLAIN}) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE TABLE fact (id int REFERENCES part ON DELETE CASCADE);
        INSERT INTO s VALUES (1, 'a'); INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO fact VALUES (2)"
    ));
    postgres.refuses_sync("", &["fact"]);
    postgres.sql("CREATE TABLE heir (own int) INHERITS (s); INSERT INTO heir VALUES (2, 'b', 7)");
    postgres.refuses("sync --from #t --to #s --mode reload", &["heir", "--allow-reset"]);
}

#[test]
fn a_text_flag_must_be_y_or_n() {
    for engine in ENGINES {
        let database = Database::twins(engine, PLAIN, "(1, 'a')", "(1, 'a'), (2, 'b')");
        database.sql("ALTER TABLE t ADD gone varchar(1) DEFAULT '0'");
        database.refuses_sync("--mode soft-delete --deleted-column gone", &["\"gone\"", "Y and N"]);
        database.sql("UPDATE t SET gone = 'N'");
        assert_eq!(
            (database.sync("--mode soft-delete --deleted-column gone"), database.rows("t")),
            ([0, 0, 1], "1|a|N 2|b|Y".into())
        );
    }
}
