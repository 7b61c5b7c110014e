//! The jobs that change a database's table: sync and apply.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use tabdelta_core::{Relabelled, RowStore, find_column, fold_name, settle_against};
use tabdelta_db::{Address, Changes, Load, LoadOptions, Mode, Refusal, Session, Target};

use crate::digest::run_and_digest;
use crate::runtime::Attempt;
use crate::state::Memory;
use crate::table::{Location, key_names, with_names};
use crate::{
    ChangeKind, ChangeSet, Error, Options, Result, Runtime, Side, Source, Stage, State, Summary,
    Table,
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
    state: Option<State>,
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
    /// Whether saved state stood in for the table's rows.
    pub used_state: bool,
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
                Ok(Loader { to: *to, options, runtime: Runtime::default(), state: None })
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

    /// Lets [`Loader::sync`] compare with a saved digest, in place of reading the table.
    pub fn state(self, state: impl Into<Option<State>>) -> Self {
        Loader { state: state.into(), ..self }
    }

    /// Compares the table with `from`, and loads the difference.
    pub fn sync(&self, from: Table<'_>, comparison: &Options) -> Result<LoadSummary> {
        if self.options.verify && !from.can_reopen() {
            return Err(Error::InvalidOptions(
                "--verify needs a source that can be read twice".into(),
            ));
        }
        if self.state.is_some() && self.options.mode == Mode::Reload {
            return Err(Error::InvalidOptions(
                "a reload compares nothing, so it has no use for --state".into(),
            ));
        }
        let attempt = |attempt: &Attempt<'_>| {
            let mut used_state = false;
            match self.try_sync(&from, comparison, attempt, None, &mut used_state) {
                Err(Error::Load { cause, .. })
                    if used_state && from.can_reopen() && shows_drift(&cause) =>
                {
                    self.try_sync(
                        &from,
                        comparison,
                        attempt,
                        Some("the changes since the saved state do not fit it"),
                        &mut used_state,
                    )
                }
                outcome => outcome,
            }
        };
        self.runtime.install(|| Attempt::run(&self.runtime, from.can_reopen(), attempt))
    }

    /// With a reason to `distrust` the state, the table is read whatever the state says.
    fn try_sync(
        &self,
        from: &Table<'_>,
        comparison: &Options,
        attempt: &Attempt<'_>,
        distrust: Option<&'static str>,
        was_recalled: &mut bool,
    ) -> Result<LoadSummary> {
        let progress = &self.runtime.progress;
        let session = Session::open(
            &self.to,
            &self.options,
            attempt.read_options(Side::Old, comparison.memory),
        )?;
        let locked = session.lock(&self.to, &self.options)?;
        progress.enter(Stage::Open);
        let key = if comparison.key.is_empty() { locked.primary_key() } else { &comparison.key };
        let source =
            from.open(Side::New, &key_names(key, Side::New, comparison), comparison, attempt)?;
        let (source, comparison) =
            under_target_names(with_names(source, &locked.column_names()), comparison)?;
        let target = Target::new(&session, locked, &*source, &comparison, &self.options)?;
        let options = target.comparison();
        let spelled = settle_against(&[&*source], Side::New, &target.parsed_columns()?, options)?;
        let source: Arc<dyn Source> = Arc::new(Relabelled::new(source, spelled));

        let memory = self
            .state
            .as_ref()
            .map(|state| Memory::open(state, self.to.to_string()))
            .transpose()?;
        let recalled = match (&memory, distrust) {
            (Some(memory), None) => memory.recall(&target, options)?,
            _ => Err(distrust.unwrap_or_default()),
        };
        let fits = |digest: &Arc<dyn Source>| {
            tabdelta_core::Diff::new(&**digest, &*source, options).is_ok()
        };
        let recalled = recalled.and_then(|digest| {
            Some(digest).filter(fits).ok_or("the source's columns or the rules have changed")
        });
        let (used_state, why_read) =
            (recalled.is_ok(), recalled.as_ref().err().copied().filter(|_| memory.is_some()));
        *was_recalled = used_state;
        let rows = recalled.or_else(|_| target.rows().map(|rows| Arc::new(rows) as _))?;
        let memory = memory.filter(|_| !self.options.dry_run);

        let diff = tabdelta_core::Diff::new(&*rows, &*source, options)?;
        let (store, has_before) =
            (RowStore::new(&diff), diff.kinds().contains(&ChangeKind::Before));
        let (mut summary, digest, seed) = match &memory {
            Some(memory) if !diff.is_unchanged_file()? => {
                memory.prepare(options)?;
                run_and_digest(diff, Some(&store), &memory.digest, progress)
                    .map(|(summary, digest, seed)| (summary, Some(digest), seed))?
            }
            _ => (
                diff.run(Some(&store), progress)?,
                None,
                rows.digest().map_or(0, |digest| digest.seed),
            ),
        };
        summary
            .notes
            .extend(why_read.map(|why| format!("the table was read in full, because {why}")));
        // An open snapshot holds back a server's cleaning, and keeps a SQLite file from committing.
        drop(rows);
        let source = self.options.verify.then_some(source);

        let [inserts, updates, deletes, before] = ChangeKind::ALL.map(|kind| store.source(kind));
        let changes = Changes {
            inserts,
            updates,
            deletes,
            before: has_before.then_some(before),
            counts: summary.counts,
            are_fresh: true,
        };
        let generation = memory.as_ref().map(Memory::next_generation);
        let verify = |_: &Load<'_>| source.map_or(Ok(()), |source| target.verify(&*source));
        let loaded = LoadSummary {
            used_state,
            ..self.load(&session, &target, changes, summary, generation.as_deref(), verify)?
        };
        let record = memory
            .as_ref()
            .zip(generation)
            .map(|(memory, generation)| memory.describe(&target, generation, seed, used_state))
            .transpose()?;
        let mut loaded = self.conclude(session, loaded)?;
        // The load has happened, and without its state the next one is only slower.
        let unsaved =
            memory.zip(record).and_then(|(memory, record)| memory.save(digest, &record).err());
        loaded.changes.notes.extend(unsaved.map(|error| {
            format!("the state was not saved, so the next run reads the table: {error}")
        }));
        Ok(loaded)
    }

    /// Loads a change set. Of `options`, it uses the excluded columns, the conventions and the
    /// memory. If the table has the changes already, nothing happens;
    /// if it has neither them nor the rows that they replace, they are refused.
    pub fn apply(&self, folder: impl AsRef<Path>, options: &Options) -> Result<LoadSummary> {
        self.with_change_set(folder.as_ref(), options, None)
    }

    /// Checks a change set as a dry run does, and writes the script that would load it.
    pub fn write_script(
        mut self,
        folder: impl AsRef<Path>,
        options: &Options,
        out: &mut (dyn Write + Send),
    ) -> Result<LoadSummary> {
        (self.options.dry_run, self.options.verify) = (true, false);
        self.with_change_set(folder.as_ref(), options, Some(out))
    }

    fn with_change_set(
        &self,
        folder: &Path,
        options: &Options,

        script: Option<&mut (dyn Write + Send)>,
    ) -> Result<LoadSummary> {
        self.runtime.install(|| {
            self.runtime.progress.enter(Stage::Open);
            let change_set = ChangeSet::open_within(folder, options)?;
            let summary = Summary {
                new: folder.display().to_string(),
                ..change_set.manifest().summary.clone()
            };
            let stored = stored_changes(&change_set, self.options.mode)?;
            let read = Attempt::run(&self.runtime, false, |attempt| {
                Ok(attempt.read_options(Side::Old, options.memory))
            })?;
            let session = Session::open(&self.to, &self.options, read)?;
            let locked = session.lock(&self.to, &self.options)?;
            let (names, map) = (locked.column_names(), &summary.rules.map);
            let has_old_name =
                |old: &String| names.iter().any(|name| fold_name(name) == fold_name(old));
            let renaming = |(old, new): (&String, &String)| {
                if has_old_name(old) {
                    (new.clone(), old.clone())
                } else {
                    (old.clone(), new.clone())
                }
            };
            let renames: BTreeMap<String, String> = map.iter().map(renaming).collect();
            let [inserts, updates, deletes] = [stored.inserts, stored.updates, stored.deletes]
                .map(|rows| Relabelled::mapped(rows, &renames));
            let before = stored.before.map(|rows| Relabelled::mapped(rows, &renames));
            let comparison =
                options.clone().under(&summary.rules).renamed(&renames).within(&inserts.schema());
            let comparison = Options { exclude: options.exclude.clone(), ..comparison };
            let target = Target::new(&session, locked, &inserts, &comparison, &self.options)?;

            // Between two texts the diff had no need to learn how they spell numbers and dates.
            let typed = target.parsed_columns()?;
            let old_rows: Vec<&dyn Source> =
                [&deletes].into_iter().chain(&before).map(|rows| rows as _).collect();
            let old = settle_against(&old_rows, Side::Old, &typed, options)?;
            let new = settle_against(&[&inserts, &updates], Side::New, &typed, options)?;
            let [inserts, updates] =
                [&inserts, &updates].map(|rows| Relabelled::new(rows, new.clone()));
            let (deletes, before) = (
                Relabelled::new(&deletes, old.clone()),
                before.as_ref().map(|rows| Relabelled::new(rows, old)),
            );
            let changes = Changes {
                inserts: &inserts,
                updates: &updates,
                deletes: &deletes,
                before: before.as_ref().map(|rows| rows as _),
                ..stored
            };
            let mut loaded =
                self.load(&session, &target, changes, summary, None, |load| match script {
                    Some(out) => load.write_script(out),
                    None if self.options.verify => load.verify(),
                    None => Ok(()),
                })?;
            let unfilled = loaded
                .changes
                .schema
                .only_in_new
                .iter()
                .filter(|name| !options.exclude.contains(name));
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
        generation: Option<&str>,
        last: impl FnOnce(&Load<'_>) -> Result<()>,
    ) -> Result<LoadSummary> {
        let LoadOptions { mode, dry_run, verify, .. } = self.options;
        let mut load = Load::stage(target, changes)?;
        session.begin()?;
        load.check()?;
        if !dry_run {
            load.alter()?;
            if generation.is_some() || !load.is_idle() {
                target.set_generation(generation)?;
            }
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
            used_state: false,
            dry_run,
            plan: load.plan(),
        })
    }

    fn conclude(&self, session: Session, loaded: LoadSummary) -> Result<LoadSummary> {
        if self.options.dry_run { Ok(loaded) } else { session.commit().map(|()| loaded) }
    }
}

/// The source with the names that `--map` gives its columns in the target, and the options to match.
fn under_target_names<'a>(
    source: Arc<dyn Source + 'a>,
    options: &Options,
) -> Result<(Arc<dyn Source + 'a>, Options)> {
    let schema = source.schema();
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let inverted = |(old, new): (&String, &String)| {
        Ok((names[find_column("--map", new, &names, source.name())?].into(), old.clone()))
    };
    let renames = options.map.iter().map(inverted).collect::<Result<BTreeMap<_, _>>>()?;
    let mut options = options.clone().renamed(&renames);
    // What was loaded is spelled plainly, however its source was.
    options.reading[Side::Old as usize] = Default::default();
    Ok((Arc::new(Relabelled::mapped(source, &renames)), options))
}

/// Whether a load from saved state may have been refused only because the table itself was not read.
fn shows_drift(cause: &crate::BoxError) -> bool {
    matches!(
        cause.downcast_ref(),
        Some(
            Refusal::Unmatched { .. }
                | Refusal::Present(_)
                | Refusal::TooManyDeletes { .. }
                | Refusal::Unverified { .. }
        )
    )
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
