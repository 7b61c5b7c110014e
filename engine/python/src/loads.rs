//! `sync` and `apply`.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde_json::json;
use tabdelta::flags::{Loading, ReadingFlags, SyncFlags, column_names};
use tabdelta::{Options, Side, Table};

use crate::arrow::table;
use crate::job::{raise, run};
use crate::settings::{Flags, Settings, parse};

#[derive(clap::Args)]
struct ApplyFlags {
    #[arg(long)]
    exclude: Vec<String>,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[pyfunction]
pub fn sync(
    python: Python<'_>,
    source: Vec<Bound<'_, PyAny>>,
    to: PathBuf,
    settings: Settings,
) -> PyResult<String> {
    let Flags::<SyncFlags> { own: flags, resources } = parse(settings)?;
    let (options, runtime) = (resources.options(), resources.runtime());
    let from = table(&source, Side::New, &options)?;
    run(python, &runtime.progress.clone(), move || {
        let (loader, from, options) = flags.sync(from, Table::at(to)?, options)?;
        Ok(json!(loader.runtime(runtime).sync(from, &options)?).to_string())
    })
}

#[pyfunction]
pub fn apply(
    python: Python<'_>,
    folder: PathBuf,
    to: PathBuf,
    settings: Settings,
) -> PyResult<String> {
    let Flags::<ApplyFlags> { own: flags, resources } = parse(settings)?;
    let options = Options {
        exclude: column_names(&flags.exclude),
        reading: flags.reading.sides().map_err(raise)?,
        ..resources.options()
    };
    let runtime = resources.runtime();
    run(python, &runtime.progress.clone(), move || {
        Ok(json!(flags.loading.loader(Table::at(to)?)?.runtime(runtime).apply(folder, &options)?)
            .to_string())
    })
}
