//! `tabdelta capture`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::{Value, json};
use tabdelta::flags::{CaptureFlags, column_names};
use tabdelta::{CaptureSetup, Error, Runtime, Table, TimeTolerance};

use super::{Failure, print};
use crate::{render, signals};

/// Set up, inspect or remove the triggers or the log slot that `sync --capture` reads
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta capture install --from \"$SHOP#orders\" --to \"$DW#stage.orders\" --capture trigger
  tabdelta capture status --from \"$SHOP#orders\" --to \"$DW#stage.orders\" --capture log
  tabdelta capture install nightly.toml --print-sql

Each target has a capture of its own, so name it as sync does.
Exit status: 0 or 2, and for status 1 if the capture can't be used.")]
pub struct Args {
    action: Action,
    /// A job file, for all of its entries that have a capture
    #[arg(conflicts_with_all = ["from", "to", "key", "capture"])]
    job: Option<PathBuf>,
    /// The source's table
    #[arg(long, value_name = "TABLE")]
    from: Option<OsString>,
    /// The table that follows it
    #[arg(long, value_name = "TABLE")]
    to: Option<OsString>,
    /// The source's columns that identify a row [default: its primary key]
    #[arg(short, long, value_name = "COLS")]
    key: Vec<String>,
    /// Print the statements, and run none
    #[arg(long, conflicts_with = "json")]
    print_sql: bool,
    /// The longest wait for a lock on the source, such as 30s or 2h [default: 10m]
    #[arg(long, value_name = "TIME")]
    lock_timeout: Option<TimeTolerance>,
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    method: CaptureFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Make what the method needs on the source, or mend it
    Install,
    /// Say whether it works, and what waits
    Status,
    /// Take it away again
    Remove,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let runtime =
        Runtime { lock_timeout: args.lock_timeout.map(|time| time.0), ..Runtime::default() };
    signals::attend(runtime.progress.clone())?;
    let setups = match (&args.job, &args.from, &args.to, args.method.method()?) {
        (Some(job), ..) => tabdelta::job_captures(job, &runtime)?,
        (_, Some(from), Some(to), Some(method)) => {
            vec![(
                String::new(),
                CaptureSetup::new(
                    &Table::at(from)?,
                    Table::at(to)?,
                    method,
                    column_names(&args.key),
                    runtime,
                )?,
            )]
        }
        _ => {
            return Err(Error::InvalidOptions(
                "give a job file, or --from, --to and --capture".into(),
            )
            .into());
        }
    };
    let (mut outcomes, mut screen, mut status) = (serde_json::Map::new(), String::new(), 0);
    for (name, setup) in &setups {
        let (outcome, lines) = act(&args, setup)?;
        status |= u8::from(outcome["problem"].is_string());
        screen +=
            &if name.is_empty() || args.print_sql { lines } else { render::entry(name, &lines) };
        outcomes.insert(name.clone(), outcome);
    }
    print(&outcomes.remove("").unwrap_or(json!({"tables": outcomes})), args.json, || screen)
        .map(|()| status)
}

/// The outcome as JSON, and for people.
fn act(args: &Args, setup: &CaptureSetup) -> Result<(Value, String), Failure> {
    let (statements, [done, idle]) = match args.action {
        Action::Install => (
            setup.install(args.print_sql)?,
            [
                "Installed. The next sync compares every row.",
                "The source has all that this capture needs.",
            ],
        ),
        Action::Remove => {
            (setup.remove(args.print_sql)?, ["Removed.", "The source has nothing of this capture."])
        }
        Action::Status => {
            return Ok(setup.status().map(|status| (json!(status), render::capture(&status)))?);
        }
    };
    let screen = match args.print_sql {
        true => statements.iter().fold(String::new(), |script, sql| script + sql + ";\n"),
        false => format!("{}\n", if statements.is_empty() { idle } else { done }),
    };
    Ok((json!({"statements": statements}), screen))
}
