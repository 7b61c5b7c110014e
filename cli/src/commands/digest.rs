//! `tabdelta digest`.

use std::ffi::OsString;
use std::path::PathBuf;

use tabdelta::Table;
use tabdelta::flags::{Comparison, Transforms};

use super::shared::Resources;
use super::{Failure, print};
use crate::render;

/// Save each key with its row's fingerprint, to stand in for OLD in a later diff
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta digest monday.parquet -k id -o orders.digest
  tabdelta diff orders.digest tuesday.parquet -o changes/ --save-digest orders.digest")]
pub struct Args {
    /// A file, or a database's URL with #table
    table: OsString,
    /// The digest to write. It replaces an earlier digest, and nothing else
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Read this query's result from the database
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// Print the number of rows and the rules as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    transforms: Transforms,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let table =
        args.query.iter().try_fold(Table::at(&args.table)?, |table, sql| table.query(sql))?;
    let table = args.transforms.of_new(table, None)?;
    let options = args.transforms.options(args.comparison.options(args.resources.options())?)?;
    let summary = args.resources.run(
        |runtime| tabdelta::digest(table, &options, &args.output, &runtime),
        |summary| summary.counts.inserts,
    )?;
    let json = serde_json::json!({"rows": summary.counts.inserts, "rules": summary.rules, "notes": summary.notes});
    print(&json, args.json, || render::digest(&summary, &args.output)).map(|()| 0)
}
