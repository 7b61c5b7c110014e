//! Options as people type them. The command takes them as they are, and everything else that has
//! named options goes through them, so that all have the same names and meanings.

#[cfg(feature = "db")]
mod capture;
mod comparison;
mod diff;
pub mod named;
mod reading;
mod resources;
#[cfg(feature = "db")]
mod sync;
mod transforms;

#[cfg(feature = "db")]
pub use capture::CaptureFlags;
pub use comparison::Comparison;
pub use diff::DiffFlags;
pub use reading::ReadingFlags;
pub use resources::ResourceFlags;
#[cfg(feature = "db")]
pub use sync::{Loading, SyncFlags};
pub use transforms::Transforms;

use crate::{Error, Result, Scoped};

/// The names in lists that are separated by commas, where `\,` is a comma in a name.
pub fn column_names(lists: &[String]) -> Vec<String> {
    // No argument can hold a NUL, so it is free to stand for an escaped comma.
    let names = |list: &String| {
        list.replace("\\,", "\0").split(',').map(|name| name.replace('\0', ",")).collect::<Vec<_>>()
    };
    lists.iter().flat_map(names).collect()
}

/// Reads each `VALUE` or `COLUMN=VALUE`. An empty name means all columns, so a value can hold `=`.
fn scoped<T>(
    flag: &str,
    given: &[String],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<Scoped<T>>> {
    let read = |text: &String| {
        let parts = if flag == "--null" { text.split_once('=') } else { text.rsplit_once('=') };
        let (column, value) = parts.unwrap_or(("", text));
        let value = parse(value).map_err(|why| Error::InvalidOptions(format!("{flag}: {why}")))?;
        Ok(Scoped { column: (!column.is_empty()).then(|| column.into()), value })
    };
    given.iter().map(read).collect()
}
