//! The target's rows that have certain keys, for a comparison with only those of the source.

use tabdelta_core::{
    Diff, Options, Result, RowStore, Rows, Source, Stage, Summary, fold_name, read_all,
};

use super::stage::Staged;
use super::{Mode, Target};
use crate::column::Class;
use crate::connection::{Access, connect};
use crate::dialect::Dialect;
use crate::error::Refusal;
use crate::source::DatabaseSource;

impl Target<'_> {
    /// Keeps a source's keys, which can then be read again in the same order, and counts them.
    pub fn keep_keys(&self, keys: &dyn Source) -> Result<(Rows, u64)> {
        let (kept, mut count) =
            (Rows::new(keys.name(), keys.schema(), false, self.comparison()), 0);
        for batch in read_all(keys) {
            let table = tabdelta_core::TableName {
                side: tabdelta_core::Side::New,
                name: keys.name().into(),
            };
            let batch = batch.map_err(|error| tabdelta_core::Error::Read { table, error })?;
            count += batch.num_rows() as u64;
            kept.push(batch)?;
        }
        Ok((kept, count))
    }

    /// The live rows that the server finds under the keys of some sources, each with its number of rows.
    pub fn rows_with_keys(&self, sources: &[(&dyn Source, u64)]) -> Result<DatabaseSource> {
        match self.joined_with(sources)? {
            Some(from) => self.attempt(Stage::Open, || {
                self.read(from, self.columns.iter().map(|column| column.to.clone()).collect())
            }),
            None => self.without_rows(),
        }
    }

    /// How many those are.
    pub fn count_with_keys(&self, keys: &dyn Source, count: u64) -> Result<u64> {
        let from = self.joined_with(&[(keys, count)])?;
        self.attempt(Stage::Open, || {
            from.map_or(Ok(0), |from| self.session.connection.lock().count(&from))
        })
    }

    fn joined_with(&self, sources: &[(&dyn Source, u64)]) -> Result<Option<String>> {
        self.attempt(Stage::Load, || {
            let stage = |&(keys, count): &(&dyn Source, u64)| {
                let staged = Staged::create(self, "keys", keys, count, true);
                staged.map_err(|cause| {
                    if self.session.read.progress.check().is_ok() {
                        Refusal::Drift(format!("a changed key does not fit it ({cause})")).into()
                    } else {
                        cause
                    }
                })
            };
            let staged = sources
                .iter()
                .filter(|(_, count)| *count > 0)
                .map(stage)
                .collect::<crate::error::Result<Vec<_>>>()?;
            let Some(last) = staged.last() else { return Ok(None) };
            let selects: Vec<String> = staged
                .iter()
                .map(|keys| format!("SELECT DISTINCT {} FROM {}", self.key_list(""), keys.name))
                .collect();
            let matches = last.matches(self, "t", "s");
            Ok(Some(format!(
                "({}) s, {} t WHERE {matches} AND {}",
                selects.join(" UNION "),
                self.table.sql,
                self.is_live()
            )))
        })
    }

    /// Whether the server may take two spellings for one key, or one key for two.
    pub fn has_spelled_key(&self) -> bool {
        let is_spelled = |class: &Class| match class {
            Class::Integer(_) => false,
            Class::Text | Class::Padded | Class::Other | Class::Any | Class::Json => true,
            _ => self.dialect() == Dialect::Sqlite,
        };
        self.key_columns().any(|column| is_spelled(&column.class))
    }

    /// Whether the deletes of a comparison would be loaded.
    pub fn takes_deletes(&self) -> bool {
        self.options.mode != Mode::Upsert
    }

    /// Compares the live rows' keys with all of the source's. The deletes are in the store.
    pub fn compare_keys(&self, source: &dyn Source) -> Result<(RowStore, Summary)> {
        let own = self.attempt(Stage::Open, || {
            let (connection, key) =
                (connect(&self.address, Access::Read)?, self.key_columns().cloned().collect());
            DatabaseSource::of_table(
                self.address.to_string(),
                connection,
                &self.table,
                key,
                &self.is_live(),
                &self.session.read,
            )
        })?;
        let options = Options {
            no_before: true,
            sample_rows: 0,
            ..self.keyed_by(self.comparison().key.clone(), &own.schema())
        };
        let diff = Diff::new(&own, source, &options)?;
        let store = RowStore::new(&diff);
        diff.run(Some(&store), &self.session.read.progress).map(|summary| (store, summary))
    }

    /// How many of some rows have a key that is not among `keys`, by the rules of comparison.
    pub fn count_strangers(&self, rows: &dyn Source, keys: &dyn Source) -> Result<u64> {
        let (schema, key) = (rows.schema(), &self.comparison().key);
        let others = schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .filter(|name| key.iter().all(|key| fold_name(key) != fold_name(name)));
        let options = Options {
            no_key: true,
            exclude: others.collect(),
            ..self.keyed_by(Vec::new(), &keys.schema())
        };
        self.attempt(Stage::Load, || Ok(self.compare(rows, keys, options)?.counts.deletes))
    }

    /// The error that has a sync start again with a full comparison.
    pub fn drifted(&self, why: &str) -> tabdelta_core::Error {
        super::session::failed(&self.address, Refusal::Drift(why.into()).into())
    }
}
