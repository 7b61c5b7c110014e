//! Flags that several commands have.

use std::io::Write;

use tabdelta::flags::ResourceFlags;
use tabdelta::{Options, Runtime};

use super::Failure;
use crate::{allocator, meter, render, signals};

#[derive(clap::Args)]
pub struct Resources {
    #[command(flatten)]
    pub flags: ResourceFlags,
    /// Print the time of each stage to standard error
    #[arg(long, help_heading = "Resources")]
    timings: bool,
}

impl Resources {
    pub fn options(&self) -> Options {
        self.flags.options()
    }

    /// Runs a job with a progress bar, and stops it on a signal.
    pub fn run<T>(
        &self,
        job: impl FnOnce(Runtime) -> tabdelta::Result<T>,
        rows: impl FnOnce(&T) -> u64,
    ) -> Result<T, Failure> {
        allocator::keep_within(self.options().memory.bytes());
        let runtime = self.flags.runtime();
        let progress = runtime.progress.clone();
        signals::attend(progress.clone())?;
        let outcome = meter::while_running(&progress, || job(runtime))?;
        signals::job_succeeded();
        if self.timings {
            let _ = write!(anstream::stderr(), "{}", render::timings(&progress, rows(&outcome)));
        }
        Ok(outcome)
    }
}
