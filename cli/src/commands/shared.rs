//! Flags that several commands have.

use std::ffi::OsStr;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use tabdelta::{Budget, Options, Runtime, Table};

use super::Failure;
use crate::{meter, render, signals};

#[derive(clap::Args)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// The most memory to use, such as 512M or 8G; past it, work spills to disk
    /// [default: half of what the machine or its cgroup allows]
    #[arg(long, value_name = "SIZE", value_parser = budget)]
    memory: Option<Budget>,
    /// Where spilled work goes [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR", value_parser = folder)]
    temp_dir: Option<PathBuf>,
    /// How many threads to use [default: one per core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    threads: Option<usize>,
    /// The most connections to read one table on [default: one per thread, up to 4]
    #[arg(long, value_name = "N")]
    connections: Option<NonZeroUsize>,
    /// Print the time of each stage to standard error
    #[arg(long)]
    timings: bool,
}

fn budget(size: &str) -> Result<Budget, String> {
    let bytes = parse_size::Config::new()
        .with_binary()
        .parse_size(size)
        .map_err(|_| "give a size, such as 512M or 8G")?;
    Budget::new(bytes as usize).map_err(|error| error.to_string())
}

fn folder(path: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(path)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}

impl Resources {
    pub fn options(&self) -> Options {
        Options {
            memory: self.memory.unwrap_or_default(),
            temp_dir: self.temp_dir.clone(),
            ..Options::default()
        }
    }

    /// Runs a job with a progress bar, and stops it on a signal.
    pub fn run<T>(
        &self,
        job: impl FnOnce(Runtime) -> tabdelta::Result<T>,
        rows: impl FnOnce(&T) -> u64,
    ) -> Result<T, Failure> {
        let runtime = Runtime {
            threads: self.threads.and_then(NonZeroUsize::new),
            connections: self.connections,
            ..Runtime::default()
        };
        let progress = runtime.progress.clone();
        signals::cancel_on_signal(progress.clone())
            .map_err(|cause| Failure::Io { doing: "watch for signals", cause })?;
        let outcome = meter::while_running(&progress, || job(runtime))?;
        signals::job_succeeded();
        if self.timings {
            let _ = write!(
                anstream::stderr(),
                "{}",
                render::timings(&progress.timings(), rows(&outcome))
            );
        }
        Ok(outcome)
    }
}

pub fn table(address: &OsStr, query: Option<&str>) -> tabdelta::Result<Table<'static>> {
    query.into_iter().try_fold(Table::at(address)?, Table::query)
}
