//! The job that rebuilds a snapshot from the one before it and their change set.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};
use tabdelta_core::{
    Relabelled, Rows, Spelling, convert_exactly, find_column, first_difference, fold_name,
    partners, plainly_spelled, read_all,
};
use tabdelta_files::PendingFile;

use crate::runtime::Attempt;
use crate::table::{key_names, with_names};
use crate::table_file::TableFile;
use crate::{
    ChangeKind, ChangeSet, Error, Options, Result, Rules, Runtime, Side, Sink, Source, Stage,
    Summary, Table,
};

/// Applies a change set to a file's or a database's rows, and writes the result as a new file.
#[must_use = "nothing is rebuilt until it is written"]
pub struct Rebuild<'a> {
    /// The table that the change set's diff had as OLD.
    pub base: Table<'a>,
    /// Of these, it uses the excluded columns, the reading of OLD and the memory.
    pub options: Options,
    /// Whether an existing file may be replaced.
    pub overwrite: bool,
    /// What the job may use.
    pub runtime: Runtime,
}

impl Rebuild<'_> {
    /// Writes Parquet, CSV, TSV or JSON Lines, as `file`'s extension says: the unchanged rows, then the
    /// updates, then the inserts. It refuses a base that the changes do not fit.
    pub fn write(&self, folder: impl AsRef<Path>, file: impl AsRef<Path>) -> Result<Summary> {
        let (folder, file) = (folder.as_ref(), file.as_ref());
        if file.exists() && !self.overwrite {
            return Err(Error::write(file, "it exists already; pass --overwrite to replace it"));
        }
        let attempt = |attempt: &Attempt<'_>| {
            let (file, changes) =
                (TableFile::create(file, "-o")?, ChangeSet::open_within(folder, &self.options)?);
            let kept = self.unchanged_rows(&changes, attempt)?;
            self.runtime.progress.enter(Stage::Publish);
            let hidden = self.write_rows(&changes, &kept, file)?;
            hidden
                .publish_at(&mut self.runtime.progress.commit_point())
                .map(|()| changes.manifest().summary.clone())
        };
        self.runtime.install(|| Attempt::run(&self.runtime, self.base.can_reopen(), attempt))
    }

    /// The base without the rows that the changes delete or replace.
    fn unchanged_rows(&self, changes: &ChangeSet, attempt: &Attempt<'_>) -> Result<Rows> {
        let Summary { rules, counts, old, .. } = &changes.manifest().summary;
        let mut options = self.options.clone().under(rules);
        if options.reading[0] == Default::default() && self.base.path() == Some(Path::new(old)) {
            options.reading[0] = rules.old_reading.clone();
        }
        #[cfg(feature = "db")]
        let attempt = &changes
            .source(ChangeKind::Deletes)
            .map_or(attempt.clone(), |rows| attempt.against(rows.schema()));
        let base = self.base.open(
            Side::Old,
            &key_names(&rules.key, Side::Old, &options),
            &options,
            attempt,
        )?;
        let names: Vec<&String> =
            changes.manifest().schemas.old.iter().map(|column| &column.name).collect();
        let base = with_names(base, &names);
        let misfit = |why: String| {
            Error::InvalidOptions(format!(
                "{} is not the table that the changes were computed from: {why}",
                base.name()
            ))
        };
        if base.digest().is_some() {
            return Err(misfit("it is a digest, which has no values".into()));
        }
        let rows = |kind| {
            changes
                .source(kind)
                .ok_or_else(|| Error::Internal("a change set lacks its rows".into()))
        };
        let replaced = changes.source(ChangeKind::Before).map_or_else(
            || rows(ChangeKind::Updates).map(|rows| (rows, Side::New)),
            |rows| Ok((rows, Side::Old)),
        )?;
        let (kept, found) =
            self.without(&*base, (rows(ChangeKind::Deletes)?, Side::Old), rules, &options)?;
        let (kept, found_too) = self.without(&kept, replaced, rules, &options)?;
        if rules.filter.is_none()
            && !rules.is_partial
            && found.counts.old_rows() != counts.old_rows()
        {
            return Err(misfit(format!(
                "it has {} rows, and that had {}",
                found.counts.old_rows(),
                counts.old_rows()
            )));
        }
        for mut found in [found, found_too] {
            found.sample.deletes.clear();
            first_difference(&found)
                .map_or(Ok(()), |example| Err(misfit(format!("they differ at {example}"))))?;
        }
        if rules.key.is_empty() {
            return Ok(kept);
        }
        match self.without(&kept, (rows(ChangeKind::Inserts)?, Side::New), rules, &options)? {
            (kept, Summary { counts, .. }) if counts.unchanged == 0 => Ok(kept),
            (_, found) => Err(misfit(format!(
                "it has {} of the inserted keys already",
                found.counts.unchanged
            ))),
        }
    }

    /// The rows whose keys are not among some changed ones. Old versions are compared by value too.
    fn without(
        &self,
        table: &dyn Source,
        (rows, side): (&dyn Source, Side),
        rules: &Rules,
        given: &Options,
    ) -> Result<(Rows, Summary)> {
        let to_old: BTreeMap<_, _> =
            rules.map.iter().map(|(old, new)| (new.clone(), old.clone())).collect();
        let rows = Relabelled::mapped(
            rows,
            if side == Side::New { &to_old } else { const { &BTreeMap::new() } },
        );
        let mut options =
            Options { no_before: true, sample_rows: 1, exclude: Vec::new(), ..given.clone() }
                .renamed(&to_old)
                .within(&rows.schema());
        options.reading[0] = given.reading[0].clone();
        if side == Side::New {
            let is_key =
                |name: &String| options.key.iter().any(|key| fold_name(key) == fold_name(name));
            options.ignore = rows
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .filter(|name| !is_key(name))
                .collect();
        }
        let diff = tabdelta_core::Diff::new(table, &rows, &options)?;
        let kept = Deletes(Rows::of_side(&diff, Side::Old));
        diff.run(Some(&kept), &self.runtime.progress).map(|summary| (kept.0, summary))
    }

    fn write_rows(&self, changes: &ChangeSet, kept: &Rows, file: TableFile) -> Result<PendingFile> {
        let Summary { rules, counts, .. } = &changes.manifest().summary;
        let changed: Vec<&dyn Source> = [ChangeKind::Updates, ChangeKind::Inserts]
            .into_iter()
            .filter_map(|kind| changes.source(kind))
            .collect();
        let (old, new) = (kept.schema(), changed[0].schema());
        let names: Vec<&str> = new.fields().iter().map(|field| field.name().as_str()).collect();
        let excluded = self
            .options
            .exclude
            .iter()
            .map(|name| find_column("--exclude", name, &names, "the change set"));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;
        let columns: Vec<usize> = (0..names.len()).filter(|at| !excluded.contains(at)).collect();
        let in_old = partners(&old, &new, rules);
        if let Some(&at) = columns
            .iter()
            .find(|&&at| in_old[at].is_none() && (counts.unchanged > 0 || rules.is_partial))
        {
            return Err(Error::InvalidOptions(format!(
                "the base lacks the column {:?}, and the change set has it only for changed rows; leave it out with --exclude",
                names[at]
            )));
        }
        let fields =
            columns.iter().map(|&at| Spelling::removed(new.field(at).clone()).with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = self.options.clone().under(rules);
        let (in_base, in_changes): (Vec<_>, Vec<_>) =
            columns.iter().map(|&at| (in_old[at], Some(at))).unzip();
        let parts = [(kept as &dyn Source, &in_base)]
            .into_iter()
            .chain(changed.into_iter().map(|rows| (rows, &in_changes)));
        let (batches, is_text) = (
            parts.flat_map(|(rows, positions)| read_all(rows).map(move |batch| (batch, positions))),
            file.format.is_some(),
        );
        let batches = batches.map(|(batch, positions)| {
            self.runtime.progress.check()?;
            conformed(
                &batch.map_err(|error| error.cause)?,
                positions,
                &schema,
                is_text,
                rules,
                &options,
            )
        });
        file.write(&schema, options.memory, batches)
    }
}

/// Some of a batch's columns, plainly spelled, in the schema's types or else in their own.
pub(crate) fn conformed(
    batch: &RecordBatch,
    positions: &[Option<usize>],
    schema: &SchemaRef,
    keeps_types: bool,
    rules: &Rules,
    options: &Options,
) -> Result<RecordBatch, crate::BoxError> {
    let column = |(position, to): (&Option<usize>, &Arc<Field>)| {
        let Some(at) = *position else {
            return Ok((to.as_ref().clone(), new_null_array(to.data_type(), batch.num_rows())));
        };
        let (from, array) = (batch.schema_ref().field(at), batch.column(at));
        if keeps_types {
            return Ok((from.clone(), plainly_spelled(from, array)?));
        }
        let converted = convert_exactly(array, from, to, rules.empty_is_null, options);
        Ok((
            to.as_ref().clone(),
            converted.map_err(|cause| {
                format!("column {:?} does not fit its new type: {cause}", to.name())
            })?,
        ))
    };
    let (fields, arrays): (Vec<_>, _) = positions
        .iter()
        .zip(schema.fields())
        .map(column)
        .collect::<Result<_, crate::BoxError>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

/// Keeps the rows that only OLD has.
struct Deletes(Rows);

impl Sink for Deletes {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        if kind == ChangeKind::Deletes { self.0.push(rows) } else { Ok(()) }
    }
}
