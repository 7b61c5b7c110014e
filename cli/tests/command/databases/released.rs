//! Change sets, digests, state and captures that an earlier release made still give right answers.

use std::fs;

use super::backends::{Backend, mysql, postgres, sqlite};
use super::{Database, parts};
use crate::support::{ROOT, Ran, run};

/// The database of `testdata/released`, in which `t` is a copy of `s`.
struct Recorded {
    database: Database,
    /// As it was recorded, with the login left to the environment.
    address: &'static str,
    files: String,
}

impl Recorded {
    fn new(backend: Backend, address: &'static str) -> Recorded {
        let mut database = Database::named(backend, "released", "SELECT 1");
        database.url = database.url.replace("test.db", "released.db");
        Recorded { database, address, files: format!("{ROOT}/testdata/released/{}", backend.name) }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(format!("{}/{name}", self.files)).unwrap()
    }

    fn reset(&self) {
        self.database.sql(&format!(
            "DROP TABLE IF EXISTS s; DROP TABLE IF EXISTS t; {} INSERT INTO t SELECT * FROM s",
            self.read("tables.sql")
        ));
    }

    fn edit(&self) {
        self.database.sql(&self.read("edits.sql"));
    }

    fn copy_folder(&self, name: &str) {
        let _ = fs::remove_dir_all(self.database.folder.path(name));
        for file in fs::read_dir(format!("{}/{name}", self.files)).unwrap().map(Result::unwrap) {
            let copy = format!("{name}/{}", file.file_name().to_str().unwrap());
            self.database.folder.write(&copy, fs::read(file.path()).unwrap());
        }
    }

    fn run(&self, arguments: &str) -> Ran {
        let mut command =
            self.database.command(&arguments.replace('#', &format!("{}#", self.address)));
        if self.database.backend.server.is_some() {
            let [user, password, port, _] = parts(&self.database.url);
            command.envs([
                ("PGHOST", "127.0.0.1"),
                ("PGPORT", port),
                ("PGUSER", user),
                ("PGPASSWORD", password),
            ]);
            command.envs([
                ("MYSQL_HOST", "127.0.0.1"),
                ("MYSQL_TCP_PORT", port),
                ("MYSQL_PWD", password),
            ]);
        }
        run(&mut command)
    }

    #[track_caller]
    fn assert_same(&self) {
        assert_eq!(self.database.rows("t"), self.database.rows("s"));
        assert_eq!(self.database.diff("#t #s"), [0; 3]);
    }

    fn a_digest_finds_exactly_the_changes(&self) {
        self.reset();
        fs::copy(format!("{}/s.digest", self.files), self.database.folder.path("s.digest"))
            .unwrap();
        assert_eq!(self.run("diff s.digest #s --json").counts(), [0; 3]);
        self.edit();
        let found = self.run("diff s.digest #s -o found --save-digest s.digest --json");
        assert_eq!(found.counts(), [1, 7, 1]);
        assert_eq!(self.run("apply found --to #t --json").counts(), [1, 7, 1]);
        self.assert_same();
        assert_eq!(self.run("diff s.digest #s --json").counts(), [0; 3]);
    }

    fn a_change_set_applies_exactly(&self) {
        self.reset();
        self.edit();
        self.copy_folder("changes");
        assert_eq!(self.run("show changes --json").counts(), [1, 7, 1]);
        assert_eq!(self.run("apply changes --to #t --verify --json").counts(), [1, 7, 1]);
        self.assert_same();
        assert_eq!(self.run("apply changes --to #t --json").json()["already_applied"], true);
    }

    fn state_leads_to_a_right_table(&self) {
        self.reset();
        self.copy_folder("state");
        self.database.sql(&format!(
            "CREATE TABLE tabdelta_state (table_key char(32) PRIMARY KEY, table_name text NOT NULL, generation text NOT NULL);
            INSERT INTO tabdelta_state VALUES ('{}')",
            self.read("mark.txt").trim().replace('|', "', '")
        ));
        self.edit();
        for counts in [[1, 7, 1], [0; 3]] {
            assert_eq!(self.run("sync --from #s --to #t --state state --json").counts(), counts);
            self.assert_same();
        }
    }

    fn a_capture_keeps_its_name(&self) {
        let name = self.read("capture.txt");
        let ran = self.run("capture install --from #s --to #t --capture trigger --print-sql");
        assert!(ran.stdout.contains(name.trim()), "{name}{}{}", ran.stdout, ran.stderr);
    }

    /// The checks take turns, since the recorded addresses name one database.
    fn check(&self) {
        self.a_digest_finds_exactly_the_changes();
        self.a_change_set_applies_exactly();
        self.state_leads_to_a_right_table();
        self.a_capture_keeps_its_name();
    }
}

#[test]
fn files_from_postgres_still_hold() {
    Database::new(&postgres::PROFILE, "DROP DATABASE IF EXISTS released");
    Recorded::new(&postgres::PROFILE, "postgresql:///released").check();
}

#[test]
fn files_from_mariadb_still_hold() {
    Database::new(&mysql::PROFILE, "DROP DATABASE IF EXISTS released");
    Recorded::new(&mysql::PROFILE, "mysql://tester@/released").check();
}

#[test]
fn files_from_sqlite_still_hold() {
    Recorded::new(&sqlite::PROFILE, "sqlite://released.db").check();
}
