//! The flags that `sync` and `apply` share.

use std::ffi::OsStr;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tabdelta::{LoadOptions, LoadSummary, Loader, MaxDeletes, Mode, Table};

use super::{Failure, print};
use crate::render;

#[derive(clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct Loading {
    /// Mirror the source, never delete, flag deleted rows, keep every version, or replace all rows
    #[arg(long, default_value = "mirror", value_parser = PossibleValuesParser::new(Mode::NAMES).try_map(|name| name.parse::<Mode>()))]
    mode: Mode,
    /// Make the table if it is missing, with the source's types and key
    #[arg(long)]
    create: bool,
    /// Add the columns that only the source has
    #[arg(long)]
    add_columns: bool,
    /// For soft-delete: a time that is NULL in live rows, or a flag that is false in them
    #[arg(long, value_name = "COL", default_value_t = LoadOptions::default().deleted_column)]
    deleted_column: String,
    /// For scd2: when a version began
    #[arg(long, value_name = "COL", default_value_t = LoadOptions::default().valid_from_column)]
    valid_from_column: String,
    /// For scd2: when a version ended
    #[arg(long, value_name = "COL", default_value_t = LoadOptions::default().valid_to_column)]
    valid_to_column: String,
    /// For scd2: whether a version is the current one
    #[arg(long, value_name = "COL", default_value_t = LoadOptions::default().current_column)]
    current_column: String,

    /// Run every check, show the plan and the counts, and change nothing
    #[arg(long, help_heading = "Safety")]
    pub dry_run: bool,
    /// Compare again before the commit, and roll back if anything differs
    #[arg(long, help_heading = "Safety")]
    verify: bool,
    /// The most rows to remove, such as 5000 or 25% [default: half, and past 100 rows a tenth]
    #[arg(long, value_name = "N|P%", help_heading = "Safety")]
    max_deletes: Option<MaxDeletes>,
    /// Let deletes cascade into other rows
    #[arg(long, help_heading = "Safety")]
    allow_cascade: bool,
    /// Let a reload renumber or lose the table's own columns
    #[arg(long, help_heading = "Safety")]
    allow_reset: bool,
}

impl Loading {
    pub fn loader(&self, to: &OsStr) -> tabdelta::Result<Loader> {
        let options = LoadOptions {
            mode: self.mode,
            create: self.create,
            add_columns: self.add_columns,
            max_deletes: self.max_deletes.unwrap_or(MaxDeletes::Default),
            allow_cascade: self.allow_cascade,
            allow_reset: self.allow_reset,
            dry_run: self.dry_run,
            verify: self.verify,
            deleted_column: self.deleted_column.clone(),
            valid_from_column: self.valid_from_column.clone(),
            valid_to_column: self.valid_to_column.clone(),
            current_column: self.current_column.clone(),
        };
        Loader::new(Table::at(to)?, options)
    }
}

pub fn report(loaded: &LoadSummary, json: bool) -> Result<ExitCode, Failure> {
    print(loaded, json, || render::load(loaded)).map(|()| ExitCode::SUCCESS)
}
