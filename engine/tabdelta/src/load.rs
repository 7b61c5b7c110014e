//! The jobs that change a database's table: sync and apply.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use tabdelta_core::RowStore;
use tabdelta_db::{Address, Changes, Load, LoadOptions, Mode, Session, Target};

use crate::runtime::Attempt;
use crate::table::Location;
use crate::{
    ChangeKind, ChangeSet, Error, Options, Result, Runtime, Side, Source, Stage, Summary, Table,
};

/// Loads changes into one table of a database, in one transaction.
///
/// ```no_run
/// use tabdelta::{LoadOptions, Loader, Options, Table};
///
/// let options = LoadOptions { create: true, ..LoadOptions::default() };
/// let loader = Loader::new(Table::at("sqlite://dw.db#orders")?, options)?;
/// let loaded = loader.sync(Table::file("orders.csv"), &Options::keyed(["order_id"]))?;
/// println!("{} rows changed", loaded.changes.counts.updates);
/// # Ok::<(), tabdelta::Error>(())
/// ```
pub struct Loader {
    to: Address,
    options: LoadOptions,
    runtime: Runtime,
}

/// What a load did, or in a dry run would do.
#[derive(Clone, Debug, Serialize)]
pub struct LoadSummary {
    /// The changes made to the table, which is OLD here.
    #[serde(flatten)]
    pub changes: Summary,
    /// How they were loaded.
    pub mode: Mode,
    /// Rows that the source lacks, and that an upsert left in the table.
    pub kept: u64,
    /// Whether the table was made.
    pub created: bool,
    /// The columns that the table gained.
    pub added_columns: Vec<String>,
    /// The table's columns that the source does not fill.
    pub target_only_columns: Vec<String>,
    /// Whether the table had the change set already.
    pub already_applied: bool,
    /// Whether the result was compared again before the commit.
    pub verified: bool,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// The statements that change the table.
    pub plan: Vec<String>,
}

impl Loader {
    /// Fails unless `to` is a database's table.
    pub fn new(to: Table<'_>, options: LoadOptions) -> Result<Self> {
        match to.0 {
            Location::Database(to) if to.has_table() => {
                Ok(Loader { to: *to, options, runtime: Runtime::default() })
            }
            _ => Err(Error::InvalidOptions(
                "--to must be a database's table, such as sqlite://dw.db#orders".into(),
            )),
        }
    }

    /// What the load may use.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Loader { runtime, ..self }
    }

    /// Compares the table with `from`, and loads the difference.
    pub fn sync(&self, from: Table<'_>, comparison: &Options) -> Result<LoadSummary> {
        if self.options.verify && !from.can_reopen() {
            return Err(Error::InvalidOptions(
                "--verify needs a source that can be read twice".into(),
            ));
        }
        self.runtime.install(|| {
            Attempt::run(&self.runtime, from.can_reopen(), |attempt| {
                self.try_sync(&from, comparison, attempt)
            })
        })
    }

    fn try_sync(
        &self,
        from: &Table<'_>,
        comparison: &Options,
        attempt: &Attempt<'_>,
    ) -> Result<LoadSummary> {
        let progress = &self.runtime.progress;
        let session = Session::open(&self.to, &self.options, attempt.read_options(Side::Old))?;
        let locked = session.lock(&self.to, &self.options)?;
        progress.enter(Stage::Open);
        let source = from.open(
            Side::New,
            if comparison.key.is_empty() { locked.primary_key() } else { &comparison.key },
            attempt,
        )?;
        let target = Target::new(&session, locked, &*source, comparison, &self.options)?;
        let rows = target.rows()?;
        let diff = tabdelta_core::Diff::new(&rows, &*source, target.comparison())?;
        let store = RowStore::new(&diff);
        let summary = diff.run(Some(&store), progress)?;
        // An open snapshot holds back a server's cleaning, and keeps a SQLite file from committing.
        drop(rows);
        let source = self.options.verify.then_some(source);
        let [inserts, updates, deletes, before] = ChangeKind::ALL.map(|kind| store.source(kind));
        let before = (!comparison.no_before).then_some(before);
        let changes =
            Changes { inserts, updates, deletes, before, counts: summary.counts, are_fresh: true };
        let loaded = self.load(&session, &target, changes, summary, |_| {
            source.map_or(Ok(()), |source| target.verify(&*source))
        })?;
        self.conclude(session, loaded)
    }

    /// Loads a change set, without the `exclude`d columns. If the table has the changes already,
    /// nothing happens; if it has neither them nor the rows that they replace, they are refused.
    pub fn apply(&self, folder: impl AsRef<Path>, exclude: &[String]) -> Result<LoadSummary> {
        self.with_change_set(folder.as_ref(), exclude, None)
    }

    /// Checks a change set as a dry run does, and writes the script that would load it.
    pub fn write_script(
        mut self,
        folder: impl AsRef<Path>,
        exclude: &[String],
        out: &mut (dyn Write + Send),
    ) -> Result<LoadSummary> {
        (self.options.dry_run, self.options.verify) = (true, false);
        self.with_change_set(folder.as_ref(), exclude, Some(out))
    }

    fn with_change_set(
        &self,
        folder: &Path,
        exclude: &[String],

        script: Option<&mut (dyn Write + Send)>,
    ) -> Result<LoadSummary> {
        self.runtime.install(|| {
            self.runtime.progress.enter(Stage::Open);
            let change_set = ChangeSet::open(folder)?;
            let summary = Summary {
                new: folder.display().to_string(),
                ..change_set.manifest().summary.clone()
            };
            let changes = stored_changes(&change_set, self.options.mode)?;
            let schema = changes.inserts.schema();
            let ignore = summary
                .rules
                .ignore
                .iter()
                .filter(|name| schema.index_of(name).is_ok())
                .cloned()
                .collect();
            let comparison = Options {
                ignore,
                exclude: exclude.into(),
                timezone: summary.rules.timezone.clone(),
                ..Options::keyed(&summary.rules.key)
            };
            let read =
                Attempt::run(&self.runtime, false, |attempt| Ok(attempt.read_options(Side::Old)))?;
            let session = Session::open(&self.to, &self.options, read)?;
            let target = Target::new(
                &session,
                session.lock(&self.to, &self.options)?,
                changes.inserts,
                &comparison,
                &self.options,
            )?;
            let mut loaded =
                self.load(&session, &target, changes, summary, |load| match script {
                    Some(out) => load.write_script(out),
                    None if self.options.verify => load.verify(),
                    None => Ok(()),
                })?;
            let unfilled =
                loaded.changes.schema.only_in_new.iter().filter(|name| !exclude.contains(name));
            let notes: Vec<String> = unfilled
                .map(|name| {
                    format!(
                        "the change set has {name:?} only for its own rows; sync fills the rest"
                    )
                })
                .collect();
            loaded.changes.notes.extend(notes);
            self.conclude(session, loaded)
        })
    }

    /// Runs every phase but the commit. `last` runs while the transaction is still open.
    fn load(
        &self,
        session: &Session,
        target: &Target<'_>,
        changes: Changes<'_>,
        summary: Summary,
        last: impl FnOnce(&Load<'_>) -> Result<()>,
    ) -> Result<LoadSummary> {
        let LoadOptions { mode, dry_run, verify, .. } = self.options;
        let mut load = Load::stage(target, changes)?;
        session.begin()?;
        load.check()?;
        if !dry_run {
            load.alter()?;
            load.write()?;
            load.finish()?;
        }
        if !(dry_run && verify) {
            last(&load)?;
        }
        let mut changes = Summary { old: self.to.to_string(), counts: load.counts(), ..summary };
        if load.is_applied() {
            changes.changed_columns = None;
        }
        let kept = if mode == Mode::Upsert { summary.counts.deletes } else { 0 };
        changes.sample.deletes.retain(|_| kept == 0);
        changes.schema.retyped.retain(|change| change.old != "Null");
        Ok(LoadSummary {
            changes,
            mode,
            kept,
            created: target.is_missing(),
            added_columns: target.added_columns(),
            target_only_columns: target.own_columns(),
            already_applied: load.is_applied(),
            verified: verify && !dry_run,
            dry_run,
            plan: load.plan(),
        })
    }

    fn conclude(&self, session: Session, loaded: LoadSummary) -> Result<LoadSummary> {
        if self.options.dry_run { Ok(loaded) } else { session.commit().map(|()| loaded) }
    }
}

fn stored_changes(change_set: &ChangeSet, mode: Mode) -> Result<Changes<'_>> {
    let summary = &change_set.manifest().summary;
    let [inserts, updates, deletes, before]: [Option<&dyn Source>; 4] =
        ChangeKind::ALL.map(|kind| change_set.source(kind));
    match (inserts, updates, deletes) {
        _ if mode == Mode::Reload => Err(Error::InvalidOptions(
            "a change set has only the changed rows, so a reload needs sync".into(),
        )),
        (Some(inserts), Some(updates), Some(deletes)) if !summary.rules.key.is_empty() => {
            Ok(Changes {
                inserts,
                updates,
                deletes,
                before,
                counts: summary.counts,
                are_fresh: false,
            })
        }
        _ => Err(Error::InvalidOptions(
            "the change set was made with --no-key, so nothing says which rows to change".into(),
        )),
    }
}
