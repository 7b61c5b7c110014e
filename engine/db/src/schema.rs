//! The tables of a schema, and one snapshot of several.

use tabdelta_core::{Error, ReadError, Result};

use crate::address::{Address, TableName};
use crate::connection::{Access, Shared, Table, connect, texts};
use crate::dialect::Dialect;
use crate::source::{DatabaseSource, ReadOptions, find_table};

/// A table that a listing found.
pub struct Listed {
    /// Its address.
    pub address: Address,
    /// Its name, without the schema.
    pub name: String,
    /// The names of its columns.
    pub columns: Vec<String>,
}

/// The tables in the schema of an address, or else in the default one, in order of name. Views,
/// partitions and tabdelta's own tables are left out.
pub fn list_tables(address: &Address, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Listed>> {
    let list = || -> crate::error::Result<Vec<Listed>> {
        let (mut connection, dialect) = (connect(address, Access::Read)?, address.dialect);
        let schema = address.table.as_ref().and_then(|table| table.schema.as_deref());
        let named = |default: &str| schema.map_or(default.into(), |schema| dialect.text(schema));
        let rows = connection.query(&match dialect {
            Dialect::Postgres => format!(
                "SELECT relname FROM pg_class c, pg_namespace n WHERE n.oid = relnamespace AND relkind IN ('r', 'p')
                AND NOT relispartition AND lower(nspname) = lower({})",
                named("current_schema()")
            ),
            Dialect::MySql => format!(
                "SELECT table_name FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND table_schema = {}",
                named("DATABASE()")
            ),
            Dialect::Sqlite => "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND substr(name, 1, 7) <> 'sqlite_'".into(),
        })?;
        let mut names: Vec<String> = rows.into_iter().map(texts).map(|[name]| name).collect();
        names.retain(|name| !name.starts_with("tabdelta_") && is_wanted(name));
        names.sort_unstable();
        let describe = |name: String| {
            let address = address.with_table(&name);
            let columns = find_table(&mut *connection, &address)?
                .columns
                .into_iter()
                .map(|column| column.name)
                .collect();
            Ok(Listed { address, name, columns })
        };
        names.into_iter().map(describe).collect()
    };
    list().map_err(|cause| {
        Error::InvalidOptions(format!("cannot list the tables of {address}: {cause}"))
    })
}

/// One state of some tables in one database. They are read one after another.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) connection: Shared,
    tables: Vec<(String, Table)>,
}

impl Snapshot {
    /// Takes the snapshot. There must be at least one address.
    pub fn take(addresses: &[&Address]) -> Result<Snapshot, ReadError> {
        let mut connection = connect(addresses[0], Access::Read)?;
        let named = addresses.iter().filter(|address| address.has_table());
        let tables =
            named.map(|address| Ok((address.to_string(), find_table(&mut *connection, address)?)));
        let tables = tables.collect::<Result<Vec<_>, ReadError>>()?;
        let from = tables
            .iter()
            .enumerate()
            .map(|(at, (_, table))| format!(", (SELECT FROM {} LIMIT 0) t{at}", table.sql));
        connection
            .begin_snapshot(&from.fold("(SELECT 1) t".to_string(), |all, table| all + &table))?;
        Ok(Snapshot { connection: Shared::new(connection), tables })
    }

    pub(crate) fn table(&self, address: &Address) -> Option<&Table> {
        self.tables.iter().find(|(known, _)| *known == address.to_string()).map(|(_, table)| table)
    }

    /// One of its tables, or a query.
    pub fn open(
        &self,
        address: &Address,
        options: &ReadOptions,
    ) -> Result<DatabaseSource, ReadError> {
        let (name, connection) = (address.to_string(), self.connection.clone());
        Ok(match self.table(address) {
            Some(table) => DatabaseSource::in_snapshot(
                name,
                connection,
                table,
                table.columns.clone(),
                "TRUE",
                options,
            )?,
            None => {
                let from =
                    address.query_as_table().ok_or("name a table after #, or give a --query")?;
                let columns = connection.lock().describe(&from)?;
                DatabaseSource::within(name, connection, from, columns, options)?
            }
        })
    }
}

impl Address {
    /// The name after `#`, without its schema.
    pub fn table_name(&self) -> Option<&str> {
        self.table.as_ref().map(|table| table.name.as_str())
    }

    /// Another table in the same schema.
    pub fn with_table(&self, name: &str) -> Address {
        let schema = self.table.as_ref().and_then(|table| table.schema.clone());
        let spelled = |name: &str| {
            if name.contains(['.', '"']) {
                format!("\"{}\"", name.replace('"', "\"\""))
            } else {
                name.into()
            }
        };
        let fragment = schema
            .iter()
            .map(String::as_str)
            .chain([name])
            .map(spelled)
            .collect::<Vec<_>>()
            .join(".");
        Address {
            shown: format!("{}#{fragment}", self.database_url()),
            table: Some(TableName { schema, name: name.into() }),
            ..self.clone()
        }
    }

    /// The URL without a password, parameters or a table. It is the same for two tables that one
    /// connection reaches, if both were typed alike.
    pub fn database_url(&self) -> &str {
        let url = self.shown.strip_prefix("a query on ").unwrap_or(&self.shown);
        url.split_once('#').map_or(url, |(database, _)| database)
    }

    /// Whether one writer locks the whole database.
    pub fn has_one_writer(&self) -> bool {
        self.dialect == Dialect::Sqlite
    }

    /// The longest name of a table, in bytes.
    pub fn longest_name(&self) -> usize {
        [63, 64, usize::MAX][self.dialect as usize]
    }
}
