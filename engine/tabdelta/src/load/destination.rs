//! From an address to a destination. A new kind of destination is a variant here.

use std::fmt;

use tabdelta_db::{Address, DatabaseDestination};
use tabdelta_load::Destination;

use super::Loader;
use crate::runtime::Attempt;
use crate::table::Location;
use crate::{Budget, Error, Result, Side, Table};

/// A table that can be loaded.
#[derive(Clone)]
pub(crate) enum TargetAddress {
    Database(Address),
}

impl TargetAddress {
    pub fn of(table: Table<'_>) -> Result<Self> {
        match table.0 {
            Location::Database(address) if address.has_table() => {
                Ok(TargetAddress::Database(*address))
            }
            _ => Err(Error::InvalidOptions(
                "--to must be a database's table, such as sqlite://dw.db#orders".into(),
            )),
        }
    }

    pub fn database(&self) -> &Address {
        let TargetAddress::Database(address) = self;
        address
    }

    /// What tells it from every other table, without a secret.
    pub fn identity(&self) -> String {
        let address = self.database();
        format!(
            "{} {}",
            address.database_identity(),
            address.to_string().split_once('#').unwrap_or_default().1
        )
    }
}

impl fmt::Display for TargetAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database().fmt(f)
    }
}

/// Opens the tables of loaders that share a transaction. Without `locks`, they are only looked at.
pub(super) fn open(
    loaders: &[&Loader],
    locks: bool,
    attempt: &Attempt<'_>,
    memory: Budget,
) -> Result<Box<dyn Destination>> {
    let tables: Vec<_> =
        loaders.iter().map(|loader| (loader.to.database(), &loader.options)).collect();
    Ok(Box::new(DatabaseDestination::open(
        &tables,
        locks,
        attempt.read_options(Side::Old, memory),
    )?))
}
