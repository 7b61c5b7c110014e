//! `tabdelta sync`.

use std::ffi::OsString;
use std::process::ExitCode;

use tabdelta::flags::SyncFlags;
use tabdelta::{Options, Table};

use super::shared::Resources;
use super::{Failure, SAMPLE_ROWS, print};
use crate::render;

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
    #[command(flatten)]
    flags: SyncFlags,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let sample_rows = if args.flags.loading.dry_run && !args.json { SAMPLE_ROWS } else { 0 };
    let options = Options { sample_rows, ..args.resources.options() };
    let (loader, from, options) =
        args.flags.sync(Table::at(&args.from)?, Table::at(&args.to)?, options)?;
    let loaded = args.resources.run(
        |runtime| loader.runtime(runtime).sync(from, &options),
        |loaded| loaded.changes.counts.old_rows() + loaded.changes.counts.new_rows(),
    )?;
    print(&loaded, args.json, || render::load(&loaded)).map(|()| ExitCode::SUCCESS)
}
