//! Real servers, which `scripts/with-servers` starts. Each database's own client judges the result.

mod capture;
mod capture_stress;
mod change_sets;
mod connections;
mod conventions;
mod failures;
mod guards;
#[cfg(feature = "sql")]
mod jobs;
mod modes;
mod related;
mod schemas;
mod state;
mod types;

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::{BINARY, Ran, Scratch, run};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
}
use Engine::*;

pub const ENGINES: [Engine; 3] = [Postgres, MySql, Sqlite];

/// A fresh database, with a folder for files.
pub struct Database {
    pub engine: Engine,
    pub url: String,
    pub folder: Scratch,
}

pub fn from_environment(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run scripts/test, which starts the servers"))
}

/// The user, password, port and database of a server's URL.
pub fn parts(url: &str) -> [&str; 4] {
    let parts: Vec<&str> = url.split([':', '/', '@']).collect();
    [parts[3], parts[4], parts[6], parts[7]]
}

impl Database {
    pub fn new(engine: Engine, setup: &str) -> Database {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (folder, name) = (
            Scratch::with_pair("", ""),
            format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Relaxed)),
        );
        let url = match engine {
            Postgres => from_environment("TABDELTA_TEST_PG"),
            MySql => from_environment("TABDELTA_TEST_MYSQL"),
            Sqlite => format!("sqlite://{}", folder.path("test.db").display()),
        };
        let mut database = Database { engine, url, folder };
        database.sql(&if engine == Sqlite {
            "VACUUM".into()
        } else {
            format!("CREATE DATABASE {name}")
        });
        if engine != Sqlite {
            database.url = format!("{}/{name}", database.url.rsplit_once('/').unwrap().0);
        }
        println!("{engine:?}: {setup}");
        database.sql(setup);
        database
    }

    /// Tables `s` and `t` with the same columns, and the given rows.
    pub fn twins(engine: Engine, columns: &str, source: &str, target: &str) -> Database {
        let fill = |table, rows: &str| {
            if rows.is_empty() {
                String::new()
            } else {
                format!("INSERT INTO {table} VALUES {rows};")
            }
        };
        Database::new(
            engine,
            &format!(
                "CREATE TABLE s ({columns}); CREATE TABLE t ({columns}); {} {}",
                fill("s", source),
                fill("t", target)
            ),
        )
    }

    /// Of one text for each engine, this one's.
    pub fn pick(engine: Engine, texts: [&str; 3]) -> &str {
        texts[engine as usize]
    }

    pub fn client(&self) -> Command {
        let mut client = Command::new(["psql", "mariadb", "sqlite3"][self.engine as usize]);
        match self.engine {
            Postgres => client
                .args([&self.url, "-XqAt", "-v", "ON_ERROR_STOP=1", "-P", "null=NULL"])
                .env("PGCLIENTENCODING", "UTF8"),
            Sqlite => client.args([
                "-bail",
                "-nullvalue",
                "NULL",
                "-cmd",
                ".timeout 60000",
                &self.url["sqlite://".len()..],
            ]),
            MySql => {
                let [user, password, port, name] = parts(&self.url);
                let modes = "--init-command=SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00'";
                client.args([
                    "--no-defaults",
                    "-Nsn",
                    "--default-character-set=utf8mb4",
                    "-h127.0.0.1",
                    "-P",
                    port,
                    "-u",
                    user,
                    modes,
                    name,
                ]);
                client.env("MYSQL_PWD", password)
            }
        };
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        client
    }

    /// What the client prints, with `|` between values and a space between rows.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        let mut client = self.client().spawn().unwrap();
        writeln!(
            client.stdin.take().unwrap(),
            "{script}{}",
            if script.trim_end().ends_with(';') { "" } else { ";" }
        )
        .unwrap();
        let output = client.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "{:?}: {}",
            self.engine,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).trim_end().replace('\t', "|").replace('\n', " ")
    }

    pub fn rows(&self, table: &str) -> String {
        self.sql(&format!("SELECT * FROM {table} ORDER BY 1, 2"))
    }

    pub fn table(&self, name: &str) -> String {
        format!("{}#{name}", self.url)
    }

    /// Runs tabdelta with arguments that are separated by spaces. `#name` stands for a table here.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.folder.command(BINARY);
        command.args(
            arguments
                .split_whitespace()
                .map(|word| word.strip_prefix('#').map_or(word.into(), |name| self.table(name))),
        );
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments))
    }

    /// Syncs `s` into `t`, and checks that a second run has nothing to do.
    #[track_caller]
    pub fn sync(&self, flags: &str) -> [u64; 3] {
        self.settle(&format!("--from #s --to #t {flags}"))
    }

    #[track_caller]
    pub fn settle(&self, arguments: &str) -> [u64; 3] {
        let counts = self.run(&format!("sync --json --verify {arguments}")).counts();
        assert_eq!(
            self.run(&format!("sync --json {arguments}")).counts(),
            [0; 3],
            "a second run found more to do"
        );
        counts
    }

    /// Checks that a command is refused with these words, and leaves `t` as it was.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let before = self.rows("t");
        self.run(arguments).assert_refused(words);
        assert_eq!(self.rows("t"), before);
    }

    #[track_caller]
    pub fn refuses_sync(&self, flags: &str, words: &[&str]) {
        self.refuses(&format!("sync --from #s --to #t {flags}"), words);
    }

    /// A query of the numbers from 1 in a column `n`, up to 100,000.
    pub fn numbers(count: u32) -> String {
        let digits = format!(
            "({})",
            (0..10)
                .map(|digit| format!("SELECT {digit} AS d"))
                .collect::<Vec<_>>()
                .join(" UNION ALL ")
        );
        let number = "1 + a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d";
        format!(
            "(SELECT {number} AS n FROM {digits} a, {digits} b, {digits} c, {digits} d, {digits} e WHERE {number} <= {count}) numbers"
        )
    }
}

pub const PLAIN: &str = "id int PRIMARY KEY, v varchar(20)";
