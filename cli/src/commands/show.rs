//! `tabdelta show`.

use std::path::PathBuf;

use super::{Failure, SAMPLE_ROWS, print};

/// Verify a change set, and show its counts and first rows
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta show changes/
  tabdelta show changes/ --rows 50

Exit status: 0 if the change set is whole, 2 if not.")]
pub struct Args {
    /// A folder that `tabdelta diff -o` wrote
    dir: PathBuf,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Show the first N changed rows of each kind
    #[arg(long, value_name = "N", default_value_t = SAMPLE_ROWS, conflicts_with = "json")]
    rows: usize,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let summary = tabdelta::show(&args.dir, if args.json { 0 } else { args.rows })?;
    print(&summary, args.json, || crate::render::summary(&summary))?;
    Ok(0)
}
