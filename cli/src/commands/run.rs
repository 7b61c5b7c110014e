//! `tabdelta run`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use tabdelta::{JobFlags, Outcome, Progress, Status};

use super::{Failure, print};
use crate::{render, signals};

/// Sync or compare the many tables of a job file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta run nightly.toml --check-only
  tabdelta run nightly.toml --only orders,order_lines
  tabdelta run migration.toml --report sign-off.html

Exit status: 0 if all is well, 1 if a diff entry differs or a table is on one side only, 2 if an
entry failed.")]
pub struct Args {
    /// A job file, such as `tabdelta init` writes
    job: PathBuf,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
    /// Exit 0 even when tables differ
    #[arg(long)]
    exit_zero: bool,
    #[command(flatten)]
    flags: JobFlags,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let progress = Arc::new(Progress::default());
    signals::cancel_on_signal(progress.clone())
        .map_err(|cause| Failure::Io { doing: "watch for signals", cause })?;
    let announce = |outcome: &Outcome| {
        if std::io::stderr().is_terminal() {
            let _ = writeln!(anstream::stderr(), "{}", render::finished(outcome));
        }
    };
    let outcomes = tabdelta::run_job(&args.job, args.flags, &progress, announce)?;
    signals::job_succeeded();
    let mut failures: Vec<&Outcome> =
        outcomes.iter().filter(|outcome| outcome.status == Status::Failed).collect();
    // The tables of one transaction share their error.
    failures.dedup_by_key(|outcome| outcome.error.clone());
    for Outcome { name, error, .. } in failures {
        let _ = writeln!(
            anstream::stderr(),
            "{}",
            render::error(&format!("{name}: {}", error.as_deref().unwrap_or_default()))
        );
    }
    print(&serde_json::json!({"tables": outcomes}), args.json, || render::job(&outcomes))?;
    Ok(ExitCode::from(
        match outcomes.iter().map(|outcome| outcome.status.severity()).max().unwrap_or(0) {
            2 if progress.check().is_err() => signals::exit_status(),
            1 if args.exit_zero => 0,
            severity => severity,
        },
    ))
}
