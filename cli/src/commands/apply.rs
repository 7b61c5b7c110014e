//! `tabdelta apply`.

use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use super::Failure;
use super::load::Loading;
use super::shared::{Resources, column_names};

/// Load a change set into a database's table
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tabdelta apply changes/ --to 'postgresql://etl@dw/main#stage.orders'
  tabdelta apply changes/ --to 'sqlite://dw.db#orders' --print-sql > load.sql

Exit status: 0 if the table has the changes, now or already; 2 if it does not.")]
pub struct Args {
    /// A folder that `tabdelta diff -o` wrote
    dir: PathBuf,
    /// Leave these columns out
    #[arg(long, value_name = "COLS")]
    exclude: Vec<String>,
    /// Check as --dry-run does, and print a script that loads the changes
    #[arg(long, conflicts_with_all = ["json", "verify"])]
    print_sql: bool,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let (loader, options) = (
        args.loading.loader()?,
        tabdelta::Options { exclude: column_names(&args.exclude), ..args.resources.options() },
    );
    let job = |runtime| match args.print_sql {
        true => loader.runtime(runtime).write_script(
            &args.dir,
            &options,
            &mut BufWriter::new(std::io::stdout()),
        ),
        false => loader.runtime(runtime).apply(&args.dir, &options),
    };
    let loaded = args.resources.run(job, |loaded| {
        let counts = loaded.changes.counts;
        counts.inserts + counts.updates + counts.deletes
    })?;
    if args.print_sql { Ok(ExitCode::SUCCESS) } else { args.loading.report(&loaded) }
}
