//! A locked table, matched column by column with the source that it will take.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use tabdelta_core::{
    Diff, Error, Options, Source, Stage, Summary, Tag, Zone, find_column, first_difference,
    match_columns, parse_zone,
};

use super::markers::Markers;
use super::session::{Locked, failed};
use super::{LoadOptions, Mode, Session, create};
use crate::address::Address;
use crate::column::{AsText, Class, Column, Role};
use crate::connection::{Access, ForeignKey, Table, connect};
use crate::dialect::Dialect;
use crate::error::{Refusal, Result};
use crate::source::{DatabaseSource, ReadOptions};

/// A table that is ready to be compared with a source, and loaded from it.
pub struct Target<'a> {
    pub(super) session: &'a Session,
    pub(super) options: &'a LoadOptions,
    pub(super) address: Address,
    pub(super) table: Table,
    pub(super) exists: bool,
    pub(super) foreign_keys: Vec<ForeignKey>,
    pub(super) sees_all_references: bool,
    /// The source's columns that are loaded, in its order.
    pub(super) columns: Vec<Loaded>,
    /// The positions of the key's columns among those.
    pub(super) key: Vec<usize>,
    pub(super) markers: Markers,
    /// The columns that the table does not have yet.
    pub(super) added: Vec<Column>,
    comparison: Options,
}

pub(super) struct Loaded {
    pub from: FieldRef,
    pub to: Column,
    pub is_ignored: bool,
    pub zone: Option<Zone>,
}

impl<'a> Target<'a> {
    /// Matches the columns, and settles the key: the one given, else the source's, else the table's.
    pub fn new(
        session: &'a Session,
        locked: Locked,
        source: &dyn Source,
        comparison: &Options,
        options: &'a LoadOptions,
    ) -> tabdelta_core::Result<Self> {
        let address = locked.address.clone();
        Self::align(session, locked, source, comparison, options)
            .map_err(|cause| failed(&address, cause))
    }

    fn align(
        session: &'a Session,
        locked: Locked,
        source: &dyn Source,
        comparison: &Options,
        options: &'a LoadOptions,
    ) -> Result<Self> {
        let Locked { address, table, exists, foreign_keys, sees_all_references } = locked;
        if let Some(why) = &table.unfit {
            return Err(Refusal::UnfitTarget(why.clone()).into());
        } else if !exists && !options.create {
            return Err(Refusal::MissingTable.into());
        }
        let schema = source.schema();
        let theirs: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let ours: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let find = |option, name: &String| find_column(option, name, &theirs, source.name());
        // A column that only the table has is never compared, so naming it changes nothing.
        let find_all = |option, names: &[String]| -> tabdelta_core::Result<Vec<usize>> {
            let is_ours_alone =
                |name| find(option, name).is_err() && find_column(option, name, &ours, "").is_ok();
            names
                .iter()
                .filter(|name| !is_ours_alone(name))
                .map(|name| find(option, name))
                .collect()
        };
        let (mut excluded, ignored) = (
            find_all("--exclude", &comparison.exclude)?,
            find_all("--ignore", &comparison.ignore)?,
        );
        let marker_fields = Markers::fields(options, address.dialect);
        let is_marker = |name: &String| {
            marker_fields.iter().any(|marker| marker.name().eq_ignore_ascii_case(name))
        };
        let usable = |names: Vec<String>| {
            let found: Vec<usize> = names
                .iter()
                .map(|name| {
                    find("-k", name)
                        .ok()
                        .filter(|at| !excluded.contains(at) && !ignored.contains(at))
                })
                .collect::<Option<_>>()?;
            Some(found).filter(|found| !found.is_empty())
        };
        let key = match &comparison.key[..] {
            [] => usable(source.primary_key())
                .or_else(|| {
                    usable(
                        table.primary_key.iter().filter(|name| !is_marker(name)).cloned().collect(),
                    )
                })
                .unwrap_or_default(),
            given => {
                given.iter().map(|name| find("-k", name)).collect::<tabdelta_core::Result<_>>()?
            }
        };

        let partners = match_columns(&ours, &theirs, source.name())?;
        let is_generated = |at: usize| {
            partners[at].is_some_and(|ours| table.columns[ours].role == Role::Generated)
        };
        excluded.extend((0..theirs.len()).filter(|at| is_generated(*at) && !key.contains(at)));
        let kept: Vec<usize> = (0..theirs.len()).filter(|at| !excluded.contains(at)).collect();
        if let Some(&at) = kept.iter().find(|&&at| is_marker(&theirs[at].into())) {
            return Err(format!("the source has a column {:?}, which this mode keeps for itself; exclude it, or give the mode another", theirs[at]).into());
        }
        let missing: Vec<String> = kept
            .iter()
            .filter(|&&at| partners[at].is_none())
            .map(|&at| theirs[at].into())
            .collect();
        if exists && !options.add_columns && !missing.is_empty() {
            return Err(Refusal::MissingColumns(missing).into());
        }

        let mut added = Vec::new();
        let mut column_for = |field: &arrow_schema::Field,
                              existing: Option<usize>,
                              key_columns: usize| match existing {
            Some(at) => Ok(table.columns[at].clone()),
            None => {
                create::column_for(&mut **session.connection.lock(), field, key_columns, &schema)
                    .inspect(|column| added.push(column.clone()))
            }
        };
        let mut columns = Vec::new();
        for &at in &kept {
            let from = Arc::new(comparison.declare(schema.field(at), key.contains(&at)));
            let to =
                column_for(&from, partners[at], if key.contains(&at) { key.len() } else { 0 })?;
            let zone = comparison.timezone_of(from.name()).map(parse_zone).transpose()?;
            columns.push(Loaded { from, to, is_ignored: ignored.contains(&at), zone });
        }
        let mut markers = Vec::new();
        for field in &marker_fields {
            let existing = find_column("", field.name(), &ours, "").ok();
            if existing.is_none()
                && exists
                && !(options.add_columns && options.mode == Mode::SoftDelete)
            {
                let remedy = if options.mode == Mode::Scd2 {
                    "name its own with --valid-from-column, --valid-to-column and --current-column"
                } else {
                    "name its own with --deleted-column, or pass --add-columns"
                };
                return Err(Refusal::UnfitTarget(format!(
                    "this mode needs a column {:?}, which the table lacks; {remedy}",
                    field.name()
                ))
                .into());
            }
            let column = column_for(field, existing, 0)?;
            if let Some(odd) =
                existing.and_then(|_| Markers::odd_values(&column, field, address.dialect))
                && session.connection.lock().any(&format!("{} t WHERE {odd}", table.sql))?
            {
                return Err(Refusal::UnfitTarget(format!("column {:?} is text, so it must hold times, or Y and N as a flag of one character", column.name)).into());
            }
            markers.push(column);
        }

        let names =
            |positions: &[usize]| positions.iter().map(|&at| theirs[at].to_string()).collect();
        Ok(Target {
            key: key.iter().filter_map(|at| kept.iter().position(|kept| kept == at)).collect(),
            markers: Markers::new(markers, address.dialect),
            comparison: Options {
                key: names(&key),
                no_key: key.is_empty() && options.mode == Mode::Reload,
                ignore: names(&ignored),
                exclude: names(&excluded),
                ..comparison.clone()
            },
            session,
            options,
            address,
            table,
            exists,
            foreign_keys,
            sees_all_references,
            columns,
            added,
        })
    }

    /// The options under which [`Target::rows`] is compared with the source.
    pub fn comparison(&self) -> &Options {
        &self.comparison
    }

    /// The live rows, with the loaded columns. For a reload there are none to compare with.
    pub fn rows(&self) -> tabdelta_core::Result<DatabaseSource> {
        let (name, read) = (self.address.to_string(), &self.session.read);
        let (present, absent): (Vec<&Loaded>, Vec<_>) =
            self.columns.iter().partition(|column| self.has(&column.to));
        if present.is_empty() || self.options.mode == Mode::Reload {
            return self.without_rows();
        }
        self.attempt(Stage::Open, || {
            let (connection, present) = (
                connect(&self.address, Access::Read)?,
                present.iter().map(|column| column.to.clone()).collect(),
            );
            let rows = DatabaseSource::of_table(
                name,
                connection,
                &self.table,
                present,
                &self.is_live(),
                read,
            )?;
            Ok(rows.with_null_columns(absent.iter().map(|column| &column.to.name)))
        })
    }

    /// The loaded columns that exist already, as what text has to be parsed for them. SQLite may hold
    /// a date or a decimal as text, but only its plain spelling means one.
    pub fn parsed_columns(&self) -> tabdelta_core::Result<Schema> {
        let present = self.columns.iter().filter(|column| self.has(&column.to));
        let schema = self.without_rows()?.schema();
        let fields = present
            .zip(schema.fields())
            .filter(|(column, _)| self.comparison.kind_of(column.from.name(), false).is_none());
        let field = |(column, field): (&Loaded, &FieldRef)| {
            let text = Field::new(field.name(), DataType::Utf8, true);
            match column.to.class {
                Class::Number => Tag::Number.on(text),
                Class::Date | Class::Timestamp => Tag::WallClock.on(text),
                _ => field.as_ref().clone(),
            }
        };
        Ok(Schema::new(fields.map(field).collect::<Vec<_>>()))
    }

    /// An empty table with the loaded columns: first those that exist already.
    pub fn without_rows(&self) -> tabdelta_core::Result<DatabaseSource> {
        let present: Vec<Column> = self
            .columns
            .iter()
            .map(|column| &column.to)
            .filter(|column| self.has(column))
            .cloned()
            .collect();
        let absent =
            self.columns.iter().map(|column| &column.to).filter(|column| !self.has(column));
        let rows = match present.is_empty() {
            true => Ok(DatabaseSource::empty(self.address.to_string(), &self.session.read)),
            false => self.attempt(Stage::Open, || {
                self.read(format!("{} t WHERE 1 = 0", self.table.sql), present)
            }),
        };
        Ok(rows?.with_null_columns(absent.map(|column| &column.name)))
    }

    /// Compares the table, as the open transaction sees it, with the whole source.
    pub fn verify(&self, source: &dyn Source) -> tabdelta_core::Result<()> {
        self.attempt(Stage::Verify, || {
            let from = format!(
                "{} t WHERE {}",
                self.table.sql,
                self.markers.is_live().unwrap_or("TRUE".into())
            );
            let rows =
                self.read(from, self.columns.iter().map(|column| column.to.clone()).collect())?;
            let mut summary = self.compare(&rows, source, self.comparison.clone())?;
            if self.options.mode == Mode::Upsert {
                summary.sample.deletes.clear();
            }
            first_difference(&summary)
                .map_or(Ok(()), |example| Err(Refusal::Unverified { example }.into()))
        })
    }

    /// Whether the table has to be made.
    pub fn is_missing(&self) -> bool {
        !self.exists
    }

    /// The columns that an existing table gains.
    pub fn added_columns(&self) -> Vec<String> {
        self.added.iter().filter(|_| self.exists).map(|column| column.name.clone()).collect()
    }

    /// The columns that the source does not fill.
    pub fn own_columns(&self) -> Vec<String> {
        self.unloaded().map(|column| column.name.clone()).collect()
    }

    pub(super) fn unloaded(&self) -> impl Iterator<Item = &Column> {
        let used = || self.columns.iter().map(|column| &column.to).chain(&self.markers.columns);
        self.table.columns.iter().filter(move |column| used().all(|used| used.name != column.name))
    }

    pub(super) fn has(&self, column: &Column) -> bool {
        self.added.iter().all(|added| added.name != column.name)
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.address.dialect
    }

    pub(super) fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&at| &self.columns[at].to)
    }

    /// The key's columns in SQL, each behind `prefix`.
    pub(super) fn key_list(&self, prefix: &str) -> String {
        self.dialect().list(prefix, self.key_columns().map(|column| &column.name))
    }

    /// That the row `t` is live, in the table as it is before any column is added.
    pub(super) fn is_live(&self) -> String {
        self.markers
            .is_live()
            .filter(|_| self.markers.columns.iter().all(|column| self.has(column)))
            .unwrap_or("TRUE".into())
    }

    /// Rows as the session sees them. There is no starting again here, so odd values must fit.
    pub(super) fn read(&self, from: String, columns: Vec<Column>) -> Result<DatabaseSource> {
        let options = ReadOptions { as_text: AsText::All, ..self.session.read.clone() };
        DatabaseSource::within(
            self.address.to_string(),
            self.session.connection.clone(),
            from,
            columns,
            &options,
        )
    }

    /// The counts, and one changed row of each kind.
    pub(super) fn compare(
        &self,
        old: &dyn Source,
        new: &dyn Source,
        options: Options,
    ) -> Result<Summary> {
        let options = Options { no_before: true, sample_rows: 1, ..options };
        Ok(Diff::new(old, new, &options)?.run(None, &self.session.read.progress.unreported())?)
    }

    /// The options for comparing these of the loaded columns by this key.
    pub(super) fn keyed_by(&self, key: Vec<String>, columns: &Schema) -> Options {
        Options {
            key,
            no_key: false,
            ignore: Vec::new(),
            exclude: Vec::new(),
            ..self.comparison.clone().within(columns)
        }
    }

    pub(super) fn attempt<T>(
        &self,
        stage: Stage,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T, Error> {
        self.session.read.progress.enter(stage);
        step().map_err(|cause| failed(&self.address, cause))
    }
}
