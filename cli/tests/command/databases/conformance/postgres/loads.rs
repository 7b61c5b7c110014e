//! Partitions, indexes, triggers and roles of a target.

use super::super::constraints::assert_values_move;
use super::*;

on_postgres!(
    fn cascades_and_columns_that_belong_to_partitions_or_heirs_are_guarded_too(backend: Backend) {
        let database = Database::new(backend, &format!(
            "CREATE TABLE s ({PLAIN}); CREATE TABLE t ({PLAIN}) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT;
            CREATE TABLE fact (id int REFERENCES part ON DELETE CASCADE);
            INSERT INTO s VALUES (1, 'a'); INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO fact VALUES (2)"
        ));
        database.refuses_sync("", &["fact"]);
        database
            .sql("CREATE TABLE heir (own int) INHERITS (s); INSERT INTO heir VALUES (2, 'b', 7)");
        database.refuses("sync --from #t --to #s --mode reload", &["heir", "--allow-reset"]);
    }
);

on_postgres!(
    fn a_trigger_that_skips_rows_is_caught(backend: Backend) {
        let database = Database::twins(backend, PLAIN, "(1, 'b'), (2, 'c')", "(1, 'a')");
        database.sql(
            "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip()",
        );
        database.refuses_sync("", &["touched 0 rows where 1 were expected"]);
    }
);

on_postgres!(
    fn an_identity_that_is_always_generated_takes_the_sources_values(backend: Backend) {
        let database = Database::twins(
            backend,
            "id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int",
            "",
            "",
        );
        database.sql("INSERT INTO s OVERRIDING SYSTEM VALUE VALUES (0, 1), (1, 5), (50, 6); INSERT INTO t (n) VALUES (4)");
        assert_eq!(database.sync(""), [2, 1, 0]);
        database.sql("INSERT INTO t (n) VALUES (7)");
        assert_eq!(database.rows("t"), "0|1 1|5 50|6 51|7");
    }
);

on_postgres!(
    fn unique_values_move_under_deferrable_partial_and_expression_indexes(backend: Backend) {
        let database = Database::new(backend, "SELECT 1");
        for nulls in ["", "NOT NULL"] {
            for index in [
                "ALTER TABLE t ADD UNIQUE (login) DEFERRABLE",
                "CREATE UNIQUE INDEX ON t (login) WHERE id < 100",
                "CREATE UNIQUE INDEX ON t (lower(login))",
            ] {
                assert_values_move(&database, &format!("login text {nulls}"), index, |place| {
                    format!("'User{place}'")
                });
            }
        }
    }
);

#[test]
fn a_role_loads_beside_a_table_of_ours_that_it_may_not_touch() {
    let database = Database::twins(Postgres, PLAIN, "(1, 'a')", "");
    let [user, password, _, name] = parts(&database.url);
    database.sql(&format!(
        "CREATE TABLE tabdelta_state (table_key char(32) PRIMARY KEY, table_name text NOT NULL, generation text NOT NULL);
        CREATE ROLE {name} LOGIN PASSWORD '{password}'; GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {name}"
    ));
    let sync = format!("--from #s --to {}", database.table("t").replacen(user, name, 1));
    assert_eq!(database.settle(&sync), [1, 0, 0]);
    database.sql("UPDATE s SET v = 'b'");
    assert_eq!(database.settle(&format!("{sync} --state state")), [0, 1, 0]);
}

#[test]
fn a_name_outside_ascii_is_found_where_the_database_knows_its_case() {
    let mut database = Database::new(Postgres, "SELECT 1");
    let name = parts(&database.url)[3];
    database.sql(&format!("CREATE DATABASE {name}_de TEMPLATE template0 ENCODING 'UTF8' LC_CTYPE 'de_DE.UTF-8' LC_COLLATE 'de_DE.UTF-8'"));
    database.url += "_de";
    database.folder.write("new.csv", "id,Größe\n1,a\n");
    assert_eq!(database.settle("--from new.csv --to #Ämter -k id --create"), [1, 0, 0]);
    assert_eq!(database.rows("\"Ämter\""), "1|a");
}

on_postgres!(
    fn a_row_that_moves_to_another_partition_takes_no_children_with_it(backend: Backend) {
        let database = Database::new(backend,
            "CREATE TABLE t (id int, state text) PARTITION BY LIST (state); CREATE TABLE rest PARTITION OF t DEFAULT;
            CREATE TABLE open PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('open');
            CREATE TABLE child (id int REFERENCES open ON DELETE CASCADE); INSERT INTO t VALUES (1, 'open'); INSERT INTO child VALUES (1)");
        database.folder.write("s.csv", "id,state\n1,closed\n");
        database.refuses("sync --from s.csv --to #t -k id", &["child", "--allow-cascade"]);
    }
);
