//! `tabdelta capture`.

use std::ffi::OsString;
use std::process::ExitCode;

use tabdelta::flags::{CaptureFlags, column_names};
use tabdelta::{CaptureSetup, Runtime, Table};

use super::{Failure, print};
use crate::render;

/// Set up, inspect or remove the triggers or the log slot that `sync --capture` reads
#[derive(clap::Args)]
#[command(mut_arg("capture", |capture| capture.required(true)), after_help = "\
Examples:
  tabdelta capture install --from \"$SHOP#orders\" --to \"$DW#stage.orders\" --capture trigger
  tabdelta capture status --from \"$SHOP#orders\" --to \"$DW#stage.orders\" --capture log

Each target has a capture of its own, so name it as sync does.
Exit status: 0 or 2, and for status 1 if the capture can't be used.")]
pub struct Args {
    action: Action,
    /// The source's table
    #[arg(long, value_name = "TABLE")]
    from: OsString,
    /// The table that follows it
    #[arg(long, value_name = "TABLE")]
    to: OsString,
    /// The source's columns that identify a row [default: its primary key]
    #[arg(short, long, value_name = "COLS")]
    key: Vec<String>,
    /// Print the statements, and run none
    #[arg(long, conflicts_with = "json")]
    print_sql: bool,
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

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let method = args
        .method
        .method()?
        .ok_or(tabdelta::Error::InvalidOptions("name a method with --capture".into()))?;
    let setup = CaptureSetup::new(
        &Table::at(&args.from)?,
        Table::at(&args.to)?,
        method,
        column_names(&args.key),
        Runtime::default(),
    )?;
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
            let status = setup.status()?;
            return print(&status, args.json, || render::capture(&status))
                .map(|()| ExitCode::from(u8::from(status.problem.is_some())));
        }
    };
    let screen = || match args.print_sql {
        true => statements.iter().fold(String::new(), |script, sql| script + sql + ";\n"),
        false => format!("{}\n", if statements.is_empty() { idle } else { done }),
    };
    print(&serde_json::json!({"statements": statements}), args.json, screen)
        .map(|()| ExitCode::SUCCESS)
}
