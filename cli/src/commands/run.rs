//! `tabdelta run`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tabdelta::{JobFlags, Outcome, Progress, Status, TimeTolerance};

use super::follow::{follow, report};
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
    /// Run again every so often, such as 10s, until a signal or a failure
    #[arg(long, value_name = "INTERVAL", conflicts_with_all = ["check_only", "dry_run"])]
    follow: Option<TimeTolerance>,
    #[command(flatten)]
    flags: JobFlags,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let progress = Arc::new(Progress::default());
    signals::attend(progress.clone())?;
    let severity = |outcomes: &[Outcome]| {
        outcomes.iter().map(|outcome| outcome.status.severity()).max().unwrap_or(0)
    };
    if let Some(interval) = args.follow {
        let (mut has_failed, mut unfed) = (false, Vec::new());
        follow(interval.0, &progress, |is_first| {
            let outcomes = tabdelta::run_job(&args.job, args.flags.clone(), &progress, |_| {})?;
            has_failed = severity(&outcomes) == 2 && progress.check().is_ok();
            let columns =
                outcomes.iter().map(|outcome| outcome.target_only_columns.clone()).collect();
            if std::mem::replace(&mut unfed, columns) != unfed
                || is_first
                || outcomes
                    .iter()
                    .any(|outcome| !matches!(outcome.status, Status::UpToDate | Status::Same))
            {
                print_failures(&outcomes);
                report(&serde_json::json!({"tables": outcomes}), args.json, || {
                    render::job(&outcomes)
                });
            }
            Ok(!has_failed)
        })?;
        return Ok(if has_failed { 2 } else { 0 });
    }
    let announce = |outcome: &Outcome| {
        if std::io::stderr().is_terminal() {
            let _ = writeln!(anstream::stderr(), "{}", render::finished(outcome));
        }
    };
    let outcomes = tabdelta::run_job(&args.job, args.flags, &progress, announce)?;
    signals::job_succeeded();
    print_failures(&outcomes);
    print(&serde_json::json!({"tables": outcomes}), args.json, || render::job(&outcomes))?;
    Ok(match severity(&outcomes) {
        2 if progress.check().is_err() => signals::exit_status(),
        1 if args.exit_zero => 0,
        severity => severity,
    })
}

fn print_failures(outcomes: &[Outcome]) {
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
}
