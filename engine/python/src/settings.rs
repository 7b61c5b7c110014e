//! Keyword arguments as the command's flags.

use pyo3::prelude::*;
use tabdelta::Error;
use tabdelta::flags::ResourceFlags;
use tabdelta::flags::named::{self, Setting};

use crate::job::raise;

#[derive(FromPyObject)]
pub enum Value {
    Switch(bool),
    Text(String),
    List(Vec<String>),
    Table(Vec<(String, String)>),
}

pub type Settings = Vec<(String, Value)>;

/// A job's own flags, and those that every job has.
#[derive(clap::Args)]
pub struct Flags<Own: clap::Args> {
    #[command(flatten)]
    pub own: Own,
    #[command(flatten)]
    pub resources: ResourceFlags,
}

pub fn parse<Own: clap::Args>(settings: Settings) -> PyResult<Flags<Own>> {
    let setting = |(name, value)| {
        let setting = match value {
            Value::Switch(is_set) => Setting::Switch(is_set),
            Value::Text(text) => Setting::Text(text),
            Value::List(items) => Setting::List(items),
            Value::Table(pairs) => Setting::Table(pairs),
        };
        (name, setting)
    };
    named::parse(&settings.into_iter().map(setting).collect::<Vec<_>>(), |_| Ok(()))
        .map_err(|error| raise(Error::InvalidOptions(error.cause)))
}
