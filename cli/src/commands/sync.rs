//! `tabdelta sync`.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use tabdelta::{Options, State};

use super::load::{Loading, report};
use tabdelta::flags::Comparison;

use super::shared::{Resources, table};
use super::{Failure, SAMPLE_ROWS};

/// Make a database's table equal to a source, by touching only the rows that differ
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta sync --from orders.csv --to 'sqlite://dw.db#orders' -k order_id --create
  tabdelta sync --from 'mysql://etl@shop/shop#orders' --to 'postgresql://etl@dw/main#stage.orders'
  tabdelta sync --from people.parquet --to 'postgresql://etl@dw/main#dim.people' -k id --mode scd2

In messages, the table is OLD and the source is NEW.
Exit status: 0 if the table was loaded, 2 if it was not.")]
pub struct Args {
    /// The source: a file, or a database's URL with #table
    #[arg(long, value_name = "TABLE")]
    from: OsString,
    /// The table to change, such as sqlite://dw.db#orders
    #[arg(long, value_name = "TABLE")]
    to: OsString,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Read this query's result from the source's database
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// Keep a digest in this folder, and compare with it in place of reading the table
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// With --state, read the table in full every N runs, to mend what was edited by hand
    #[arg(long, value_name = "N", requires = "state", default_value_t = State::FULL_EVERY)]
    full_every: NonZeroU32,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    comparison: Comparison,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let (from, loader) =
        (table(&args.from, args.query.as_deref())?, args.loading.loader(&args.to)?);
    let loader =
        loader.state(args.state.map(|folder| State { folder, full_every: args.full_every }));
    let sample_rows = if args.loading.dry_run && !args.json { SAMPLE_ROWS } else { 0 };
    let options = Options { sample_rows, ..args.comparison.options(args.resources.options())? };
    let loaded = args.resources.run(
        |runtime| loader.runtime(runtime).sync(from, &options),
        |loaded| loaded.changes.counts.old_rows() + loaded.changes.counts.new_rows(),
    )?;
    report(&loaded, args.json)
}
