//! The `tabdelta` command: arguments in, rendering out.

mod allocator;
mod commands;
mod meter;
mod render;
mod signals;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use commands::{Failure, diff, show};

const TROUBLE: u8 = 2;

/// Find the inserts, updates and deletes between two snapshots of a table.
#[derive(Parser)]
#[command(
    name = "tabdelta",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  tabdelta diff old.csv new.csv -k id                        See what changed
  tabdelta diff old.parquet new.parquet -k id -o changes/    Write a change set
  tabdelta show changes/                                     Verify it and look inside
  tabdelta sync --from new.csv --to 'sqlite://dw.db#t' -k id Load only what changed"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    Diff(diff::Args),
    Show(show::Args),
    Digest(commands::digest::Args),
    #[cfg(feature = "db")]
    Sync(commands::sync::Args),
    Apply(commands::apply::Args),
    Net(commands::net::Args),
    #[cfg(feature = "db")]
    Capture(commands::capture::Args),
    #[cfg(feature = "db")]
    Run(commands::run::Args),
    #[cfg(feature = "db")]
    Init(commands::init::Args),
    #[cfg(feature = "sql")]
    Query(commands::query::Args),
}

fn main() -> ExitCode {
    allocator::configure();
    // Every file of a folder stays open, so that a replaced one is noticed.
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        let message = error.to_string();
        if error.use_stderr() && render::without_secrets(&message) != message {
            let _ = write!(anstream::stderr(), "{}", render::without_secrets(&message));
            std::process::exit(TROUBLE.into());
        }
        error.exit()
    });
    // Every panic is caught and reported as an error, such as a decoder's on a damaged file.
    std::panic::set_hook(Box::new(|_| {}));
    let ended = tabdelta::catch_panic(|| match cli.command {
        Command::Diff(args) => diff::run(args),
        Command::Show(args) => show::run(args),
        Command::Digest(args) => commands::digest::run(args),
        #[cfg(feature = "db")]
        Command::Sync(args) => commands::sync::run(args),
        Command::Apply(args) => commands::apply::run(args),
        Command::Net(args) => commands::net::run(args),
        #[cfg(feature = "db")]
        Command::Capture(args) => commands::capture::run(args),
        #[cfg(feature = "db")]
        Command::Run(args) => commands::run::run(args),
        #[cfg(feature = "db")]
        Command::Init(args) => commands::init::run(args),
        #[cfg(feature = "sql")]
        Command::Query(args) => commands::query::run(args),
    });
    ended.unwrap_or_else(|panic| Err(tabdelta::Error::Internal(panic).into())).unwrap_or_else(
        |failure| {
            let _ = writeln!(anstream::stderr(), "{}", render::error(&failure.to_string()));
            ExitCode::from(match failure {
                Failure::Job(tabdelta::Error::Cancelled) => signals::exit_status(),
                _ => TROUBLE,
            })
        },
    )
}
