//! `sync --capture`: each method, and each way in which it could miss a change.

mod application;
mod evidence;
mod released;
mod service;
mod stress;
#[cfg(feature = "sql")]
mod transforms;

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use super::Engine::{self, *};
use super::{Database, ENGINES};
use crate::support::Ran;

pub const METHODS: [&str; 4] =
    ["timestamp --cursor at --overlap 0s", "log-table --log-table log", "trigger", "log"];

/// A table `s` that is captured into the table `t` of a SQLite file, or of its own database.
pub struct Pair {
    pub engine: Engine,
    pub source: Database,
    pub arguments: String,
    target: String,
}

/// The methods that write to their source or read its log.
fn installed() -> impl Iterator<Item = (Engine, &'static str)> {
    all().filter(|(_, method)| METHODS[2..].contains(method))
}

pub fn all() -> impl Iterator<Item = (Engine, &'static str)> {
    ENGINES
        .into_iter()
        .flat_map(|engine| METHODS.map(|method| (engine, method)))
        .filter(|pair| *pair != (Sqlite, "log"))
}

pub fn now(engine: Engine) -> &'static str {
    Database::pick(engine, ["now()", "now(6)", "datetime('now', 'subsec')"])
}

impl Pair {
    pub fn new(engine: Engine, method: &str, setup: &str, target: &str) -> Pair {
        println!("{method}");
        let pair = Pair {
            engine,
            source: Database::new(engine, setup),
            arguments: format!("--from #s --to {target} --capture {method}"),
            target: target.into(),
        };
        pair.capture("install").json();
        pair
    }

    /// Twenty rows of long ago, already loaded.
    pub fn loaded(engine: Engine, method: &str, target: &str) -> Pair {
        let time = Database::pick(engine, ["timestamptz", "timestamp(6) NULL", "text"]);
        let number = Database::pick(
            engine,
            [
                "serial PRIMARY KEY",
                "int AUTO_INCREMENT PRIMARY KEY",
                "integer PRIMARY KEY AUTOINCREMENT",
            ],
        );
        let rows = format!("SELECT n, n, '2020-01-01 00:00:00' FROM {}", Database::numbers(20));
        let setup = format!(
            "CREATE TABLE s (id int PRIMARY KEY, v int, at {time}); INSERT INTO s {rows}; CREATE TABLE log (seq {number}, op char(1), id int); INSERT INTO log VALUES (-1, 'I', 20)"
        );
        let pair = Pair::new(engine, method, &setup, target);
        assert_eq!(pair.sync("--create"), ([20, 0, 0], false));
        pair
    }

    pub fn capture(&self, action: &str) -> Ran {
        self.source.run(&format!("capture {action} --json {}", self.arguments))
    }

    pub fn run(&self, flags: &str) -> Ran {
        self.source.run(&format!("sync --json {} {flags}", self.arguments))
    }

    /// The counts, and whether only the moved keys were compared.
    #[track_caller]
    pub fn sync(&self, flags: &str) -> ([u64; 3], bool) {
        let ran = self.run(flags);
        println!("{}", ran.json()["notes"]);
        (ran.counts(), ran.json()["incremental"].as_bool().unwrap())
    }

    /// The counts of a run that compares every row, for a reason with these words.
    #[track_caller]
    pub fn compares_all(&self, flags: &str, why: &str) -> [u64; 3] {
        let ran = self.run(flags);
        assert!(ran.json()["notes"].to_string().contains(why), "{}", ran.stdout);
        assert_eq!(ran.json()["incremental"], false);
        ran.counts()
    }

    /// Runs a statement, and notes its keys as an application would.
    fn write(&self, sql: &str, keys: &[u32]) {
        let notes: String = keys
            .iter()
            .map(|key| format!("INSERT INTO log (op, id) VALUES ('U', {key});"))
            .collect();
        self.source.sql(&format!("{}; {notes}", sql.replace("NOW", now(self.engine))));
    }

    #[track_caller]
    pub fn assert_same(&self) {
        assert_eq!(self.source.run(&format!("diff --json {} #s", self.target)).counts(), [0; 3]);
    }

    /// A transaction that has run a statement, and stays open.
    fn begin(&self, sql: &str) -> Child {
        let mut client = self.source.client().spawn().unwrap();
        begin(&mut client, &sql.replace("NOW", now(self.engine)));
        client
    }
}

/// Has a client run a statement in a transaction that stays open.
fn begin(client: &mut Child, sql: &str) {
    writeln!(client.stdin.as_ref().unwrap(), "BEGIN; {sql}; SELECT 1;").unwrap();
    BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
}

impl Drop for Pair {
    /// The server has only so many slots.
    fn drop(&mut self) {
        self.capture("remove");
    }
}

const FILE: &str = "sqlite://dw.db#t";

#[test]
fn events_fold_into_one_change_for_each_key() {
    for (engine, method) in all() {
        let pair = Pair::loaded(engine, method, "#t");
        // In one file, making the target counts as a change to the source.
        assert_eq!(pair.sync(""), ([0; 3], engine != Sqlite));
        pair.write("INSERT INTO s VALUES (21, 0, NOW), (22, 0, NOW); UPDATE s SET v = 5 WHERE id = 21; DELETE FROM s WHERE id = 22", &[21, 22, 21, 22]);
        pair.write("DELETE FROM s WHERE id = 1; INSERT INTO s VALUES (1, 9, NOW); UPDATE s SET id = 23, at = NOW WHERE id = 2", &[1, 1, 2, 23]);
        pair.write(
            "UPDATE s SET v = 0, at = NULL WHERE id = 3; DELETE FROM s WHERE id = 4",
            &[3, 4],
        );
        assert_eq!(pair.sync("--dry-run"), ([2, 2, 2], true));
        assert_eq!(pair.sync("--verify -o changes"), ([2, 2, 2], true));
        assert_eq!(pair.source.run("show changes --json").json()["unchanged"], 16);
        assert_eq!(pair.sync(""), ([0; 3], true));
        assert_eq!(pair.source.rows("t"), pair.source.rows("s"));
        assert_eq!(pair.sync("--full-every 2"), ([0; 3], false));
    }
}

#[test]
fn a_transaction_that_commits_late_is_not_skipped() {
    for (engine, method) in all().filter(|(engine, _)| *engine != Sqlite) {
        let pair = Pair::loaded(engine, method, FILE);
        pair.write("SELECT 1", &[9]);
        pair.sync("");
        let mut late = pair.begin(
            "UPDATE s SET v = 0, at = NOW WHERE id = 1; INSERT INTO log (op, id) VALUES ('U', 1)",
        );
        std::thread::sleep(std::time::Duration::from_millis(if method == METHODS[0] {
            2100
        } else {
            0
        }));
        pair.write("UPDATE s SET v = 0, at = NOW WHERE id = 2", &[2]);
        assert_eq!([pair.sync(""), pair.sync("")], [([0, 1, 0], true), ([0; 3], true)]);
        writeln!(late.stdin.take().unwrap(), "COMMIT;").unwrap();
        assert!(late.wait().unwrap().success());
        assert_eq!(pair.sync(""), ([0, 1, 0], true));
    }
}

#[test]
fn what_leaves_no_event_leads_to_a_full_comparison() {
    for (engine, method) in installed() {
        let pair = Pair::loaded(engine, method, FILE);
        let saved = std::fs::read(pair.source.folder.path("dw.db")).unwrap();
        pair.write("UPDATE s SET v = 0 WHERE id = 1", &[]);
        assert_eq!(pair.sync(""), ([0, 1, 0], true));
        pair.source.folder.write("dw.db", saved);
        // The binlog is still there to be read again.
        assert_eq!(pair.sync(""), ([0, 1, 0], (engine, method) == (MySql, "log")));

        crate::support::run(pair.source.folder.command("sqlite3").args(["dw.db", "DELETE FROM t"]));
        assert_eq!(pair.sync(""), ([20, 0, 0], false));
        pair.source.sql("ALTER TABLE s ADD extra int DEFAULT 7");
        assert_eq!(pair.sync("--add-columns"), ([0, 20, 0], false));
        pair.source.sql(if engine == Sqlite { "DELETE FROM s" } else { "TRUNCATE s" });
        pair.run("").assert_refused(&["--max-deletes 20"]);
        assert_eq!(pair.sync("--max-deletes 20"), ([0, 0, 20], engine == Sqlite));
    }
}

#[test]
fn nothing_is_made_on_a_source_but_by_install() {
    for (engine, method) in installed().filter(|pair| *pair != (MySql, "log")) {
        let pair = Pair::loaded(engine, method, FILE);
        assert_eq!(pair.capture("install").json()["statements"], serde_json::json!([]));
        pair.write("UPDATE s SET v = 0 WHERE id = 1", &[]);
        let waiting = |pair: &Pair| {
            pair.capture("status").json()
                [if method == "log" { "lag_bytes" } else { "pending_entries" }]
            .as_u64()
            .unwrap()
        };
        assert!(waiting(&pair) > 0);
        assert_eq!(pair.sync(""), ([0, 1, 0], true));
        assert!(method == "log" || waiting(&pair) == 0);

        pair.capture("remove").json();
        pair.write("UPDATE s SET v = 0 WHERE id = 2", &[]);
        let script =
            pair.source.run(&format!("capture install --print-sql {}", pair.arguments)).stdout;
        pair.run("").assert_refused(&["capture install"]);
        assert_eq!(pair.capture("status").status, Some(1));
        pair.source.sql(&script);
        assert_eq!([pair.sync(""), pair.sync("")], [([0, 1, 0], false), ([0; 3], true)]);
    }
}

#[test]
fn a_cascade_or_a_replace_is_not_missed() {
    for (engine, method) in installed() {
        let setup = "CREATE TABLE g (id int PRIMARY KEY); CREATE TABLE p (id int PRIMARY KEY, g int, v int, FOREIGN KEY (g) REFERENCES g (id) ON DELETE CASCADE);
            CREATE TABLE s (id int PRIMARY KEY, p int, u int UNIQUE, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
            INSERT INTO g VALUES (1), (2); INSERT INTO p VALUES (1, 1, 0), (2, 2, 0); INSERT INTO s VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3)";
        let pair = Pair::new(engine, method, setup, FILE);
        pair.sync("--create");
        let write = |sql: &str| {
            pair.source.sql(&format!(
                "{}{sql}",
                Database::pick(engine, ["", "", "PRAGMA foreign_keys = ON;"])
            ))
        };
        for (sql, counts, is_seen) in [
            ("UPDATE p SET v = 1", [0; 3], true),
            ("UPDATE p SET id = 9 WHERE id = 1", [0, 1, 0], engine != MySql),
            ("DELETE FROM g WHERE id = 1", [0, 0, 1], engine != MySql),
        ] {
            write(sql);
            assert_eq!(pair.sync(""), (counts, is_seen), "{sql}");
        }
        if (engine, method) == (MySql, "log") {
            let [.., port, name] = super::parts(&pair.source.url);
            write(&format!(
                "CREATE USER {name} IDENTIFIED BY 'word'; GRANT SELECT ON s TO {name}; GRANT PROCESS, REPLICATION CLIENT ON *.* TO {name}"
            ));
            let from = format!("mysql://{name}:word@127.0.0.1:{port}/{name}#s");
            pair.source
                .run(&format!("sync --from {from} --to {FILE} --capture log"))
                .assert_refused(&["needs SELECT"]);
        }
        if engine != Postgres {
            write("REPLACE INTO s VALUES (4, 2, 3)");
            assert_eq!(pair.sync(""), ([1, 0, 1], true));
        }
    }
}

#[test]
fn keys_of_every_usual_type_and_large_values_come_through() {
    for (engine, method) in installed() {
        let types = Database::pick(
            engine,
            [
                "n bigint, d numeric(9, 2), b bytea, w timestamptz, \"a 'b\" varchar(9), big text",
                "n mediumint unsigned, d decimal(9, 2), b binary(3), w timestamp(3), \"a 'b\" varchar(9) CHARACTER SET latin1, big longtext",
                "n integer, d text, b blob, w text, \"a 'b\" text, big text",
            ],
        );
        let big = Database::pick(
            engine,
            [
                "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n)",
                "repeat('x', 99999)",
                "hex(zeroblob(9999))",
            ],
        );
        let setup = format!(
            "CREATE TABLE s ({types}, v int, PRIMARY KEY (n, d, b, w, \"a 'b\"));
            INSERT INTO s VALUES (16777215, -1.50, 'ab', '2024-02-29 10:00:00.120', 'é\"''', {big}, 0), (1, 0, 'c', '2024-01-01 00:00:00', 'a', '', 0)"
        );
        let pair = Pair::new(engine, method, &setup, "#t");
        pair.sync("--create");
        pair.sync("");
        pair.source.sql(&format!(
            "{} UPDATE s SET v = 1",
            Database::pick(engine, ["", "SET binlog_row_image = MINIMAL;", ""])
        ));
        assert_eq!(pair.sync(""), ([0, 2, 0], true));
        pair.source.sql("UPDATE s SET \"a 'b\" = 'A' WHERE n = 1");
        assert_eq!(pair.sync(""), ([1, 0, 1], true));
        pair.assert_same();
    }
}

#[test]
fn a_key_that_the_target_takes_for_another_deletes_nothing() {
    let target = Database::new(MySql, "CREATE TABLE t (id varchar(9) PRIMARY KEY, v int)");
    let pair = Pair::new(
        Postgres,
        "trigger",
        "CREATE TABLE s (id text PRIMARY KEY, v int); INSERT INTO s VALUES ('A', 1), ('b', 2), ('c', 3)",
        &target.table("t"),
    );
    pair.sync("");
    for passing in ["a", "too long for it"] {
        pair.source
            .sql(&format!("INSERT INTO s VALUES ('{passing}', 0); DELETE FROM s WHERE v = 0"));
        assert_eq!(pair.sync(""), ([0; 3], false));
    }
    let id = "0f0f0f0f-0f0f-0f0f-0f0f-0f0f0f0f0f0f";
    let setup = format!(
        "CREATE TABLE s (id uuid PRIMARY KEY); CREATE TABLE t (id text); INSERT INTO s VALUES ('{id}'); INSERT INTO t VALUES (upper('{id}'))"
    );
    let pair = Pair::new(Postgres, "trigger", &setup, "#t");
    assert_eq!(pair.sync(""), ([0; 3], false));
    pair.source.sql("DELETE FROM s");
    assert_eq!(pair.sync("--max-deletes 1").0, [0, 0, 1]);
    assert_eq!(pair.source.sql("SELECT id FROM t"), "");

    pair.source.sql(&format!(
        "ALTER TABLE t ADD deleted_at timestamptz; INSERT INTO t VALUES (upper('{id}'), NULL)"
    ));
    let flags = "--mode soft-delete --max-deletes 1";
    pair.sync(flags);
    for (write, counts) in
        [(&*format!("INSERT INTO s VALUES ('{id}')"), [1, 0, 0]), ("DELETE FROM s", [0, 0, 1])]
    {
        pair.source.sql(write);
        assert_eq!(pair.sync(flags), (counts, true));
    }
}

#[test]
fn a_gap_in_a_method_of_its_own_kind_is_noticed() {
    let pair = Pair::loaded(Postgres, "trigger", FILE);
    pair.source.sql("ALTER TABLE s DISABLE TRIGGER USER; UPDATE s SET v = 0 WHERE id = 1");
    assert_eq!(pair.compares_all("", "disabled"), [0, 1, 0]);
    pair.source.sql("ALTER TABLE s ENABLE TRIGGER USER");
    pair.compares_all("", "disabled for some writers");

    let setup = "CREATE TYPE e AS ENUM ('x'); CREATE TABLE s (k int PRIMARY KEY, v e[]); INSERT INTO s VALUES (1, '{x}')";
    let pair = Pair::new(Postgres, "log", setup, FILE);
    assert_eq!([pair.sync("--create"), pair.sync("")], [([1, 0, 0], false), ([0; 3], true)]);
    pair.source.sql("ALTER TYPE e RENAME VALUE 'x' TO 'z'");
    assert_eq!(pair.sync(""), ([0, 1, 0], false));

    let pair = Pair::loaded(Postgres, "log", FILE);
    let slot = pair.capture("status").json()["name"].as_str().unwrap().to_string();
    pair.source.sql(&format!(
        "UPDATE s SET v = 0 WHERE id = 1; SELECT pg_drop_replication_slot('{slot}')"
    ));
    assert_eq!(pair.compares_all("", "slot is gone"), [0, 1, 0]);
    pair.source.sql("UPDATE s SET v = 0 WHERE id = 2");
    pair.source.sql(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    assert_eq!(pair.sync(""), ([0, 1, 0], false));
    pair.source.sql("CREATE TABLE bare (id int)");
    pair.source
        .run("capture install --from #bare --to #t --capture log -k id")
        .assert_refused(&["REPLICA IDENTITY FULL"]);
    pair.source.sql("UPDATE bare SET id = 1");

    let pair = Pair::loaded(MySql, "log", FILE);
    pair.source
        .sql("UPDATE s SET v = 0 WHERE id = 1; FLUSH BINARY LOGS; UPDATE s SET v = 0 WHERE id = 2");
    assert_eq!(pair.sync(""), ([0, 2, 0], true));
    let file = crate::support::run(pair.source.folder.command("sqlite3").args([
        "dw.db",
        "UPDATE tabdelta_state SET generation = replace(generation, 'binlog.', 'purged.')",
    ]));
    assert_eq!((file.status, pair.sync("")), (Some(0), ([0; 3], false)));

    let pair = Pair::loaded(Sqlite, METHODS[1], FILE);
    pair.write("UPDATE s SET v = 7 WHERE id IN (8, 9)", &[8, 9]);
    pair.source.sql("DELETE FROM log WHERE seq < 2");
    assert_eq!(pair.sync(""), ([0, 2, 0], false));
    pair.write("UPDATE s SET v = 0 WHERE id = 1", &[1]);
    assert_eq!(pair.sync(""), ([0, 1, 0], true));
    pair.write("UPDATE s SET v = 0 WHERE id < 4", &[2, 3]);
    pair.source.sql("DELETE FROM log WHERE seq < 5");
    assert_eq!(pair.sync(""), ([0, 2, 0], false));

    let pair = Pair::loaded(Sqlite, METHODS[0], FILE);
    pair.write("INSERT INTO s VALUES (21, 0, '2019-01-01'), (22, 0, '2999-01-01')", &[]);
    assert_eq!(pair.sync(""), ([2, 0, 0], false));
    pair.write("UPDATE s SET v = 1, at = NOW WHERE id = 21; DELETE FROM s WHERE id = 1", &[]);
    assert_eq!([pair.sync("--no-key-pass"), pair.sync("")], [([0, 1, 0], true), ([0, 0, 1], true)]);
}

#[test]
fn a_partitioned_table_is_captured_through_its_partitions() {
    for method in ["trigger", "log"] {
        let setup = "CREATE TABLE s (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF s FOR VALUES FROM (0) TO (9);
            CREATE TABLE b (v int, id int NOT NULL); ALTER TABLE s ATTACH PARTITION b DEFAULT; INSERT INTO s VALUES (1, 1), (2, 2), (3, 3), (4, 4)";
        let pair = Pair::new(Postgres, method, setup, FILE);
        pair.sync("--create");
        pair.source.sql("UPDATE s SET id = 10 WHERE id = 1");
        assert_eq!(pair.sync(""), ([1, 0, 1], true));
        pair.source.sql("ALTER TABLE s DETACH PARTITION b");
        assert_eq!(pair.sync(""), ([0, 0, 1], false));
    }
}
