//! Tables that SQL has changed, and queries on change sets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tabdelta_core::{RowFilter, read_all};
use tabdelta_files::PendingFile;
use tabdelta_sql::{Condition, INPUT, REASON, Transformed};

use crate::runtime::Attempt;
use crate::table::Location;
use crate::table_file::TableFile;
use crate::{
    ChangeKind, ChangeSet, Error, Options, ReadError, Result, Side, Source, Table, TableName,
};

/// What happens to a table before it is compared. It runs on this machine, never on the source.
#[derive(Clone, Default)]
pub struct Transform {
    /// One SELECT, which calls the table `input`.
    pub sql: Option<String>,
    /// More tables for it, each with its name.
    pub inputs: Vec<(String, Table<'static>)>,
    /// Named conditions that each row of the result must meet.
    pub checks: Vec<(String, String)>,
    /// A file for the rows that do not, which are then left as they are in OLD. Without it they are an error.
    pub rejects: Option<PathBuf>,
}

/// A condition in SQL, for [`Options::filter`].
pub fn condition(sql: impl Into<String>) -> Arc<dyn RowFilter> {
    Arc::new(Condition(sql.into()))
}

/// The result of SQL on a change set's `inserts`, `updates`, `deletes` and `before`.
pub fn query(
    folder: impl AsRef<Path>,
    sql: &str,
    options: &Options,
) -> Result<impl Source + 'static> {
    let changes = ChangeSet::open_within(folder, options)?;
    let tables = ChangeKind::ALL
        .into_iter()
        .filter_map(|kind| Some((kind.name().into(), changes.shared(kind)?)));
    let transform = tabdelta_sql::Transform { sql: Some(sql.into()), ..Default::default() };
    Transformed::new(tables.collect(), &transform, Side::New, &[], options)
        .map_err(|error| Error::Sql { place: None, cause: error.cause })
}

impl Table<'static> {
    /// This table's rows after a transform.
    pub fn transform(self, transform: Transform) -> Self {
        Table(Location::Transformed(Arc::new((self, transform))))
    }
}

impl Transform {
    pub(crate) fn open(
        &self,
        main: &Table<'static>,
        side: Side,
        key: &[String],
        options: &Options,
        attempt: &Attempt<'_>,
    ) -> Result<Transformed> {
        let mut inputs = vec![(INPUT.to_string(), main.open(side, key, options, attempt)?)];
        let mut for_others = options.clone();
        for_others.reading[side as usize].null.retain(|null| null.column.is_none());
        for (name, table) in &self.inputs {
            // A query reads its tables at once, so these need connections of their own.
            inputs.push((name.clone(), table.open(side, key, &for_others, &attempt.apart())?));
        }
        let table = TableName { side, name: inputs[0].1.name().into() };
        if inputs.iter().any(|(_, source)| source.digest().is_some()) {
            return Err(Error::Read {
                table,
                error: "a digest has no values for SQL to read".into(),
            });
        }
        self.rejects_file(options)?;
        Transformed::new(inputs, &self.without_tables(), side, key, options).map_err(
            |ReadError { place, cause }| match cause.downcast::<Error>() {
                // It names its own table.
                Ok(error) => *error,
                Err(cause) => Error::Read { table, error: ReadError { place, cause } },
            },
        )
    }

    pub(crate) fn without_tables(&self) -> tabdelta_sql::Transform {
        let Transform { sql, checks, rejects, .. } = self.clone();
        tabdelta_sql::Transform { sql, checks, rejects: rejects.is_some() }
    }

    /// It replaces earlier rejects, and nothing else.
    fn rejects_file(&self, options: &Options) -> Result<Option<TableFile>> {
        let Some(path) = &self.rejects else { return Ok(None) };
        let plainly = Options { reading: Default::default(), ..options.clone() };
        let is_rejects = |file: Box<dyn Source>| file.schema().index_of(REASON).is_ok();
        match path.metadata().is_ok_and(|file| file.len() > 0)
            && !tabdelta_files::open(path, &[], Side::Old, &plainly).is_ok_and(is_rejects)
        {
            true => {
                Err(Error::write(path, "it does not hold rejected rows, so it is never replaced"))
            }
            false => TableFile::create(path, "--rejects").map(Some),
        }
    }

    /// The file of rejected rows, once `source` has been read.
    pub(crate) fn write_rejects(
        &self,
        source: &dyn Source,
        options: &Options,
    ) -> Result<Option<PendingFile>> {
        let write = |(file, rows): (TableFile, &dyn Source)| {
            file.write(
                &rows.schema(),
                options.memory,
                read_all(rows).map(|batch| batch.map_err(|ReadError { cause, .. }| cause)),
            )
        };
        self.rejects_file(options)?.zip(source.derivation().withheld).map(write).transpose()
    }
}
