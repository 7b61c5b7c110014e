//! `tabdelta apply`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tabdelta::flags::{ReadingFlags, column_names};
use tabdelta::{Options, Rebuild, Table};

use super::shared::Resources;
use super::{Failure, print};
use crate::render;

/// Load a change set into a database's table, or rebuild a snapshot from it
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true), after_help = "\
Examples:
  tabdelta apply changes/ --to 'postgresql://etl@dw/main#stage.orders'
  tabdelta apply changes/ --to 'sqlite://dw.db#orders' --print-sql > load.sql
  tabdelta apply changes/ --base monday.csv -o tuesday.parquet

Exit status: 0 if the table has the changes, now or already; 2 if it does not.")]
pub struct Args {
    /// A folder that `tabdelta diff -o` wrote
    dir: PathBuf,
    /// The table to change, such as sqlite://dw.db#orders
    #[cfg(feature = "db")]
    #[arg(long, value_name = "TABLE", group = "destination")]
    to: Option<OsString>,
    /// Rebuild NEW from this table, which was OLD
    #[arg(long, value_name = "TABLE", group = "destination", requires = "output")]
    #[cfg_attr(feature = "db", arg(conflicts_with = "Loading"))]
    base: Option<OsString>,
    /// The file to rebuild: .parquet, .csv, .tsv or .jsonl
    #[arg(short, long, value_name = "FILE", requires = "base")]
    #[cfg_attr(feature = "db", arg(conflicts_with = "to"))]
    output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// Leave these columns out
    #[arg(long, value_name = "COLS")]
    exclude: Vec<String>,
    /// Print the summary as one JSON object
    #[arg(long)]
    json: bool,
    /// Check as --dry-run does, and print a script that loads the changes
    #[cfg(feature = "db")]
    #[arg(long, conflicts_with_all = ["json", "verify", "base"])]
    print_sql: bool,
    #[cfg(feature = "db")]
    #[command(flatten)]
    loading: tabdelta::flags::Loading,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let options = Options {
        exclude: column_names(&args.exclude),
        reading: args.reading.sides()?,
        ..args.resources.options()
    };
    #[cfg(feature = "db")]
    if let Some(to) = &args.to {
        return load(&args, to, &options);
    }
    let (base, file) = (
        Table::at(args.base.as_deref().unwrap_or_default())?,
        args.output.as_deref().unwrap_or(Path::new("")),
    );
    let job = |runtime| {
        Rebuild { base, options, overwrite: args.overwrite, runtime }.write(&args.dir, file)
    };
    let summary = args.resources.run(job, |summary| summary.counts.new_rows())?;
    print(&summary, args.json, || render::rebuilt(&summary, file)).map(|()| 0)
}

#[cfg(feature = "db")]
fn load(args: &Args, to: &OsString, options: &Options) -> Result<u8, Failure> {
    let loader = args.loading.loader(Table::at(to)?)?;
    let job = |runtime| match args.print_sql {
        true => loader.runtime(runtime).write_script(
            &args.dir,
            options,
            &mut std::io::BufWriter::new(std::io::stdout()),
        ),
        false => loader.runtime(runtime).apply(&args.dir, options),
    };
    let loaded = args.resources.run(job, |loaded| {
        let counts = loaded.changes.counts;
        counts.inserts + counts.updates + counts.deletes
    })?;
    if args.print_sql {
        Ok(0)
    } else {
        print(&loaded, args.json, || render::load(&loaded)).map(|()| 0)
    }
}
