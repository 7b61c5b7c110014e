//! `tabdelta diff`.

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tabdelta::flags::{Comparison, column_names};
use tabdelta::{Diff, FeedFormat, Options, Table};

use super::shared::{Resources, table};
use super::{Failure, SAMPLE_ROWS, print};
use crate::render;

/// Compare two tables: Parquet, CSV, JSON, Excel, XML or Arrow files, or databases, in any pairing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta diff old.csv new.parquet -k id
  tabdelta diff old.parquet new.parquet -k order_id,line -o changes/
  tabdelta diff old.csv new.csv -k id --ignore exported_at --json
  tabdelta diff old.csv new.csv --no-key
  tabdelta diff 'book.xlsx#Sales' exports/ -k id --abs-tol price=0.01 --report changes.html
  tabdelta diff old.json new.jsonl.gz -k id --format csv
  tabdelta diff 'postgresql://etl@dw/main#stage.orders' 'mysql://etl@shop/shop#orders'

Exit status: 0 if the tables are the same, 1 if they differ, 2 on trouble.
Memory: 24 to 32 bytes for each row, however wide the rows are, up to --memory.")]
pub struct Args {
    /// The earlier snapshot: a file, a folder, a glob, a digest, a database's URL with #table, or - for standard input
    old: OsString,
    /// The later snapshot
    new: OsString,
    /// Read this query's result from each database that has no #table
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// The query for OLD alone
    #[arg(long, value_name = "SQL")]
    old_query: Option<String>,
    /// The query for NEW alone
    #[arg(long, value_name = "SQL")]
    new_query: Option<String>,

    #[command(flatten)]
    comparison: Comparison,
    /// Compare whole rows, counting repeats; a changed row is a delete and an insert
    #[arg(long, conflicts_with = "key")]
    no_key: bool,

    /// Write the changed rows to this folder, as a change set
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Write a report for people: FILE.html or FILE.xlsx
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    report: Vec<PathBuf>,
    /// Keep the values of these columns out of the report, and off the screen
    #[arg(
        long,
        value_name = "COLS",
        requires = "report",
        conflicts_with = "rows",
        help_heading = "Output"
    )]
    mask: Vec<String>,
    /// Write the changed rows to standard output, and the summary to standard error
    #[arg(long, conflicts_with_all = ["json", "rows"], help_heading = "Output", value_parser = PossibleValuesParser::new(FeedFormat::NAMES).try_map(|name| name.parse::<FeedFormat>()))]
    format: Option<FeedFormat>,
    /// Replace an earlier change set, or a file that has the report's name
    #[arg(long, help_heading = "Output")]
    overwrite: bool,
    /// Also save the digest of NEW, to stand in for OLD next time
    #[arg(long, value_name = "FILE", conflicts_with = "no_key", help_heading = "Output")]
    save_digest: Option<PathBuf>,
    /// Skip the old versions of updated rows, and with them the changes per column
    #[arg(long, help_heading = "Output")]
    no_before: bool,
    /// Print the summary as one JSON object
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Show the first N changed rows of each kind [default: 5, or 0 with other output]
    #[arg(long, value_name = "N", conflicts_with = "json", help_heading = "Output")]
    rows: Option<usize>,
    /// Exit 0 even when the tables differ
    #[arg(long, help_heading = "Output")]
    exit_zero: bool,

    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let awaits_query = [Table::at(&args.old)?.awaits_query(), Table::at(&args.new)?.awaits_query()];
    // With no side to take it, the query goes to both, which then say why they can't.
    let shared = |side: usize| {
        args.query.as_deref().filter(|_| awaits_query[side] || awaits_query == [false; 2])
    };
    let old = table(&args.old, args.old_query.as_deref().or(shared(0)))?;
    let new = table(&args.new, args.new_query.as_deref().or(shared(1)))?;
    let options = Options {
        no_key: args.no_key,
        no_before: args.no_before,
        sample_rows: args.rows.unwrap_or(
            if args.json
                || args.output.is_some()
                || args.format.is_some()
                || !args.report.is_empty()
            {
                0
            } else {
                SAMPLE_ROWS
            },
        ),
        ..args.comparison.options(args.resources.options())?
    };
    let job = |runtime| {
        let diff = Diff::new(old, new, options)
            .runtime(runtime)
            .overwrite(args.overwrite)
            .save_digest(args.save_digest)
            .mask(column_names(&args.mask));
        let diff = args.report.iter().fold(diff, Diff::report);
        let diff = args
            .format
            .into_iter()
            .fold(diff, |diff, format| diff.feed(format, BufWriter::new(std::io::stdout())));
        match &args.output {
            Some(folder) => diff.write(folder),
            None => diff.summarise(),
        }
    };
    let summary =
        args.resources.run(job, |summary| summary.counts.old_rows() + summary.counts.new_rows())?;
    let reports = args.report.iter().map(|file| ("report", file));
    let written = args.output.iter().map(|folder| ("change set", folder)).chain(reports);
    let screen = || {
        written.fold(render::summary(&summary), |screen, (what, path)| {
            screen + &render::written_to(what, path)
        })
    };
    match args.format {
        Some(_) => drop(write!(anstream::stderr(), "{}", screen())),
        None => print(&summary, args.json, screen)?,
    }
    Ok(ExitCode::from(u8::from(!summary.is_same() && !args.exit_zero)))
}
