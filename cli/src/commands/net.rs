//! `tabdelta net`.

use std::path::PathBuf;

use tabdelta::flags::column_names;
use tabdelta::{Net, Options};

use super::shared::Resources;
use super::{Failure, print};
use crate::render;

/// Fold change sets, or Debezium's events, into one change for each key
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta net monday/ tuesday/ wednesday/ -o week/
  tabdelta net events.jsonl -k id -o changes/")]
pub struct Args {
    /// Change sets, or JSON Lines files of one table's events, the earliest first
    #[arg(required = true, value_name = "DIR|FILE")]
    inputs: Vec<PathBuf>,
    /// The folder of the change set to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The columns that identify a row in the events
    #[arg(short, long, value_name = "COLS")]
    key: Vec<String>,
    /// Replace an earlier change set
    #[arg(long)]
    overwrite: bool,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let options = Options { key: column_names(&args.key), ..args.resources.options() };
    let job = |runtime| {
        Net { inputs: args.inputs, options, overwrite: args.overwrite, runtime }.write(&args.output)
    };
    let summary = args.resources.run(job, |summary| {
        summary.counts.inserts + summary.counts.updates + summary.counts.deletes
    })?;
    let screen = || render::summary(&summary) + &render::written_to("change set", &args.output);
    print(&summary, args.json, screen).map(|()| 0)
}
