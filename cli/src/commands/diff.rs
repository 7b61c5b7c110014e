//! `tabdelta diff`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::RangedU64ValueParser;
use tabdelta::{Diff, Options, Progress, Table};

use super::{Failure, SAMPLE_ROWS, print_summary};
use crate::{meter, render, signals};

/// Compare two Parquet, CSV or Arrow IPC files, in any pairing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta diff old.csv new.parquet -k id
  tabdelta diff old.parquet new.parquet -k order_id,line -o changes/
  tabdelta diff old.csv new.csv -k id --ignore exported_at --json
  tabdelta diff old.csv new.csv --no-key

Exit status: 0 if the tables are the same, 1 if they differ, 2 on trouble.
Memory: about 40 bytes for each row of OLD and each inserted row, however wide the rows are.")]
pub struct Args {
    /// The earlier snapshot
    old: PathBuf,
    /// The later snapshot
    new: PathBuf,

    /// The columns that identify a row, separated by commas (write \, for a comma in a name)
    #[arg(short, long, value_name = "COLS", help_heading = "Comparison")]
    key: Vec<String>,
    /// Compare whole rows, counting repeats; a changed row is a delete and an insert
    #[arg(long, conflicts_with = "key", help_heading = "Comparison")]
    no_key: bool,
    /// Carry these columns, but don't compare them
    #[arg(long, value_name = "COLS", help_heading = "Comparison")]
    ignore: Vec<String>,
    /// Leave these columns out altogether
    #[arg(long, value_name = "COLS", help_heading = "Comparison")]
    exclude: Vec<String>,
    /// The zone of times that have none, where they meet instants (UTC, Europe/Oslo, +01:00)
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, help_heading = "Comparison")]
    timezone: Option<String>,

    /// Write the changed rows to this folder, as a change set
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Replace an earlier change set in that folder
    #[arg(long, requires = "output", help_heading = "Output")]
    overwrite: bool,
    /// Skip the old versions of updated rows, and with them the changes per column
    #[arg(long, help_heading = "Output")]
    no_before: bool,
    /// Print the summary as one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Show the first N changed rows of each kind [default: 5, or 0 with -o]
    #[arg(long, value_name = "N", conflicts_with = "json", help_heading = "Output")]
    rows: Option<usize>,
    /// Exit 0 even when the tables differ
    #[arg(long, help_heading = "Output")]
    exit_zero: bool,

    /// How many threads to use [default: one per core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024), help_heading = "Speed")]
    threads: Option<usize>,
    /// Print the time of each stage to standard error
    #[arg(long, help_heading = "Speed")]
    timings: bool,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let options = Options {
        key: column_names(&args.key),
        no_key: args.no_key,
        ignore: column_names(&args.ignore),
        exclude: column_names(&args.exclude),
        timezone: args.timezone,
        no_before: args.no_before,
        sample_rows: args.rows.unwrap_or(if args.json || args.output.is_some() {
            0
        } else {
            SAMPLE_ROWS
        }),
        ..Options::default()
    };
    let progress = Arc::<Progress>::default();
    signals::cancel_on_signal(progress.clone())
        .map_err(|cause| Failure::Io { doing: "watch for signals", cause })?;
    let diff = Diff::new(Table::file(args.old), Table::file(args.new), options)
        .threads(args.threads.and_then(NonZeroUsize::new))
        .overwrite(args.overwrite)
        .progress(progress.clone());
    let summary = meter::while_running(&progress, || match &args.output {
        Some(folder) => diff.write(folder),
        None => diff.summarise(),
    })?;
    let timings = progress.timings();
    print_summary(
        &summary,
        args.json,
        &args.output.as_deref().map(render::written_to).unwrap_or_default(),
    )?;
    if args.timings {
        let _ = write!(anstream::stderr(), "{}", render::timings(&timings, &summary.counts));
    }
    Ok(ExitCode::from(u8::from(!summary.is_same() && !args.exit_zero)))
}

fn column_names(lists: &[String]) -> Vec<String> {
    // No argument can hold a NUL, so it is free to stand for an escaped comma.
    let names = |list: &String| {
        list.replace("\\,", "\0").split(',').map(|name| name.replace('\0', ",")).collect::<Vec<_>>()
    };
    lists.iter().flat_map(names).collect()
}
