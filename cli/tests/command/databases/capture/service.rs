//! A job's tables on one slot or binlog, and `--follow` as a service.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{FILE, Pair};
use crate::databases::Database;
use crate::databases::Engine::{self, *};

const SLOTS: &str = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()";

/// Tables `a`, `b` and `c`, which a job's pattern has loaded into PostgreSQL.
struct Job {
    source: Database,
    target: Database,
}

impl Job {
    fn new(engine: Engine) -> Job {
        let tables = ["a", "b", "c"].map(|name| {
            format!(
                "CREATE TABLE {name} (id int PRIMARY KEY, v int); INSERT INTO {name} VALUES (1, 0);"
            )
        });
        let job = Job {
            source: Database::new(engine, &tables.concat()),
            target: Database::new(Postgres, "SELECT 1"),
        };
        let [from, to] = [&job.source, &job.target].map(|database| database.table("*"));
        job.source.folder.write(
            "job.toml",
            format!("[tables.all]\nfrom = '{from}'\nto = '{to}'\ncapture = 'log'\ncreate = true\n"),
        );
        job.source.succeeds("capture install job.toml");
        job.source.succeeds("run job.toml");
        job
    }

    /// Each table's updates, with a `!` if every row was compared.
    #[track_caller]
    fn run(&self, flags: &str) -> String {
        let ran = self.source.succeeds(&format!("run job.toml --json {flags}")).json();
        let table = |table: &Value| {
            format!("{}{}", table["updates"], if table["incremental"] == true { "" } else { "!" })
        };
        ran["tables"].as_array().unwrap().iter().map(table).collect::<Vec<_>>().join(" ")
    }

    fn pair(&self, table: &str) -> String {
        format!("--from #{table} --to {} --capture log", self.target.table(table))
    }
}

impl Drop for Job {
    /// The server has only so many slots.
    fn drop(&mut self) {
        self.source.run("capture remove job.toml");
    }
}

struct Follower {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Follower {
    fn start(database: &Database, arguments: &str) -> Follower {
        let mut child = database.command(arguments).stdout(Stdio::piped()).spawn().unwrap();
        Follower { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn next(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    /// The next outcome of a job's table in which a field has a value.
    fn until(&mut self, name: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let mut rounds = (0..200).map(|_| serde_json::from_str::<Value>(&self.next()).unwrap());
        let is_it = |table: &&Value| table["name"] == name && table[field] == value;
        let found = rounds.find_map(|round| {
            assert!(round["time"].is_string() && round["lag_seconds"].is_number(), "{round}");
            round["tables"].as_array()?.iter().find(is_it).cloned()
        });
        found.unwrap()
    }

    fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn one_slot_serves_a_job_and_waits_for_each_of_its_tables() {
    for engine in [Postgres, MySql] {
        let job = Job::new(engine);
        job.source.sql("UPDATE a SET v = 1; UPDATE b SET v = 1; UPDATE c SET v = 1");
        assert_eq!(job.run("--only a"), "1");
        assert_eq!(job.source.run(&format!("sync --json {}", job.pair("b"))).counts(), [0, 1, 0]);
        job.source.sql("UPDATE a SET v = 2");
        assert_eq!(job.run(""), "1 0 1");

        job.source.sql("CREATE TABLE d (id int PRIMARY KEY, v int); INSERT INTO d VALUES (1, 0); UPDATE b SET v = 2");
        assert_eq!(job.run(""), "0 1 0 0!");
        job.source.sql("UPDATE c SET v = 2");
        job.source.succeeds("capture install job.toml");
        assert!(job.run("").starts_with("0 0 1 "));
        let written =
            job.source.sql(Database::pick(engine, ["SELECT pg_current_wal_lsn()", "SELECT 1", ""]));
        job.source.sql("UPDATE d SET v = 1; TRUNCATE a; INSERT INTO a VALUES (1, 3)");
        assert_eq!(job.run(""), "1! 0 0 1");
        if engine == Postgres {
            assert_eq!(
                job.source.sql(&format!("{SLOTS} AND confirmed_flush_lsn > '{written}'; {SLOTS}")),
                "1 1"
            );
            job.source.sql("DROP TABLE d");
            job.source.succeeds(&format!("capture remove {}", job.pair("a")));
            job.source.sql("UPDATE b SET v = 3");
            assert_eq!(job.run(""), "0! 1 0");
            job.source.succeeds("capture remove job.toml");
            assert_eq!(job.source.sql(&format!("{SLOTS}; SELECT count(*) FROM pg_publication; SELECT count(*) FROM pg_event_trigger")), "0 0 0");
        }
    }
}

#[test]
fn a_table_joins_a_slot_only_once_its_open_writes_have_ended() {
    let job = Job::new(Postgres);
    job.source.sql("CREATE TABLE d (id int PRIMARY KEY, v int)");
    let mut writer = job.source.client().spawn().unwrap();
    super::begin(&mut writer, "INSERT INTO d VALUES (1, 1)");
    job.source
        .run("capture install job.toml --lock-timeout 1ms")
        .assert_refused(&["--lock-timeout"]);
    drop(writer.stdin.take());
    writer.wait().unwrap();
    assert_eq!(job.run(""), "0 0 0 0!");
}

#[test]
fn install_moves_the_tables_of_several_slots_to_one() {
    let job = Job::new(Postgres);
    job.source.succeeds("capture remove job.toml");
    for table in ["a", "b", "c"] {
        job.source.succeeds(&format!("capture install {}", job.pair(table)));
    }
    job.run("");
    let change = "UPDATE a SET v = v + 1; UPDATE b SET v = v + 1; UPDATE c SET v = v + 1";
    assert_eq!(job.source.sql(&format!("{change}; {SLOTS}")), "3");
    assert_eq!(job.run(""), "1 1 1");
    job.source.sql(change);
    job.source.succeeds("capture install job.toml");
    assert_eq!(job.run("").replace('!', ""), "1 1 1");
    assert_eq!(job.source.sql(&format!("{change}; {SLOTS}")), "1");
    assert_eq!(job.run(""), "1 1 1");
}

#[test]
fn a_followed_job_outlives_a_failing_table_a_new_one_and_lost_connections() {
    for engine in [Postgres, MySql] {
        let job = Job::new(engine);
        let mut follower = Follower::start(&job.source, "run job.toml --follow 50ms --json");
        follower.until("a", "status", "up_to_date");
        job.target.sql("ALTER TABLE a ADD CONSTRAINT small CHECK (v < 1)");
        job.source.sql("UPDATE a SET v = 1");
        assert!(follower.until("a", "status", "failed")["error"].to_string().contains("small"));
        job.source.sql("UPDATE b SET v = 1; CREATE TABLE keyless (v int)");
        follower.until("b", "updates", 1);
        job.source.succeeds("capture install job.toml");
        job.source.sql("CREATE TABLE d (id int PRIMARY KEY)");
        follower.until("d", "status", "created");
        assert_eq!(job.target.sql("SELECT count(*) FROM keyless"), "0");
        job.target.sql("ALTER TABLE a DROP CONSTRAINT small");
        assert_eq!(follower.until("a", "updates", 1)["incremental"], true);

        let name = crate::databases::parts(&job.target.url)[3];
        let file = std::fs::read_to_string(job.source.folder.path("job.toml")).unwrap();
        job.source.folder.write("job.toml", file + "[tables.gone]\nignore = 'v'\n");
        follower.until("the job file", "status", "failed");
        let admin = Database::new(
            Postgres,
            &format!(
                "ALTER DATABASE {name} ALLOW_CONNECTIONS false; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
            ),
        );
        job.source.sql("UPDATE c SET v = 1");
        follower.until("c", "status", "failed");
        admin.sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
        assert_eq!(follower.until("c", "updates", 1)["incremental"], true);
        follower.stop();
    }
}

/// The server picks a deadlock's victim by its own timing, so a trigger makes sure that it is the load.
#[test]
fn a_single_run_tries_again_after_a_deadlock() {
    let pair = Pair::loaded(Postgres, "log", "#t");
    pair.source.sql(
        "CREATE SEQUENCE tries; CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
            $$BEGIN IF nextval('tries') < 3 THEN RAISE deadlock_detected; END IF; RETURN NULL; END$$;
        CREATE TRIGGER fail AFTER UPDATE ON t EXECUTE FUNCTION fail(); UPDATE s SET v = 0 WHERE id = 1",
    );
    assert_eq!(pair.sync(""), ([0, 1, 0], true));
    assert_eq!(pair.source.sql("SELECT last_value FROM tries"), "3");
}

#[test]
fn a_followed_sync_gives_each_line_its_time_and_tries_again() {
    let pair = Pair::new(
        Postgres,
        "log",
        "CREATE TABLE s (id int PRIMARY KEY, v int); INSERT INTO s VALUES (1, 1)",
        FILE,
    );
    pair.run("--follow 50ms").assert_refused(&["--create"]);
    let arguments = format!("sync {} --mode scd2 --create -o rounds --follow 50ms", pair.arguments);
    let mut follower = Follower::start(&pair.source, &arguments);
    let mut expect = |words: &str| {
        let line = follower.next();
        let (time, rest) = line.split_once("  ").unwrap();
        assert!(
            chrono::DateTime::parse_from_rfc3339(time).is_ok() && rest.contains(words),
            "{line}"
        );
    };
    expect("1 insert");
    expect("every row was compared");
    pair.source.sql("ALTER TABLE s RENAME TO away; UPDATE away SET v = 2; SELECT pg_sleep(0.5); ALTER TABLE away RENAME TO s");
    expect("1 update");
    follower.stop();
    assert_eq!(std::fs::read_dir(pair.source.folder.path("rounds")).unwrap().count(), 2);
}
