//! Runs the command in a scratch folder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_tabdelta");
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Scratch(tempfile::TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    /// A folder with `old.csv` and `new.csv`.
    pub fn with_pair(old: &str, new: &str) -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        fs::write(scratch.path("old.csv"), old).unwrap();
        fs::write(scratch.path("new.csv"), new).unwrap();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The variable `TABDELTA` names another build to stand in for [`BINARY`].
    pub fn command(&self, program: &str) -> Command {
        let other = std::env::var_os("TABDELTA").filter(|_| program == BINARY);
        let mut command = Command::new(other.unwrap_or_else(|| program.into()));
        command.current_dir(&self.0).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        command
    }

    /// Runs tabdelta with arguments that are separated by spaces.
    pub fn run(&self, arguments: &str) -> Ran {
        run(self.command(BINARY).args(arguments.split(' ')))
    }

    /// The inserts, updates and deletes that `diff` finds.
    #[track_caller]
    pub fn diff(&self, arguments: &str) -> [u64; 3] {
        self.run(&format!("diff --json {arguments}")).counts()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies a file of `testdata`, under its own name.
    pub fn with_sample(self, path: &str) -> Scratch {
        fs::copy(format!("{ROOT}/testdata/{path}"), self.path(path.rsplit('/').next().unwrap()))
            .unwrap();
        self
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(matches!(self.status, Some(0 | 1)), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The inserts, updates and deletes.
    #[track_caller]
    pub fn counts(&self) -> [u64; 3] {
        let summary = self.json();
        ["inserts", "updates", "deletes"].map(|kind| summary[kind].as_u64().unwrap())
    }

    /// Exit status 2, no result, and a message with all of the words.
    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
        assert!(
            words.iter().all(|word| self.stderr.contains(word))
                && !self.stderr.contains("panicked"),
            "{}",
            self.stderr
        );
    }
}
