//! Comparing tables with their sources and loading the difference, in one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use tabdelta_core::{Diff, Relabelled, RowStore, find_column, settle_against};
use tabdelta_db::{Changes, Load, Locked, Mode, Refusal, Session, Target};
use tabdelta_files::Hidden;

use super::{LoadSummary, Loader};
use crate::digest::run_and_digest;
use crate::runtime::Attempt;
use crate::state::Memory;
use crate::table::{key_names, with_names};
use crate::{ChangeKind, Error, Options, Result, Side, Source, Stage, Summary, Table};

/// One table to keep equal to its source.
pub(crate) struct Sync<'a> {
    pub loader: &'a Loader,
    pub from: Table<'a>,
    pub comparison: &'a Options,
}

/// A table's changes, ready to be staged.
struct Compared<'a> {
    store: RowStore,
    has_before: bool,
    summary: Summary,
    /// It is kept only to be verified against.
    source: Option<Arc<dyn Source + 'a>>,
    rejects: Option<Hidden>,
    /// The state to advance, with the next digest unless the last still holds, and its seed.
    state: Option<(Memory, Option<Hidden>, u64)>,
    used_state: bool,
}

impl Loader {
    /// Compares the table with `from`, and loads the difference.
    pub fn sync(&self, from: Table<'_>, comparison: &Options) -> Result<LoadSummary> {
        Ok(sync_together(&[Sync { loader: self, from, comparison }])?.remove(0))
    }
}

/// The tables are in one database. The first one's runtime and dry run serve all.
pub(crate) fn sync_together(syncs: &[Sync<'_>]) -> Result<Vec<LoadSummary>> {
    syncs.iter().try_for_each(Sync::check_options)?;
    let (runtime, can_reopen) =
        (&syncs[0].loader.runtime, syncs.iter().all(|sync| sync.from.can_reopen()));
    let attempt = |attempt: &Attempt<'_>| {
        let mut used_state = false;
        match try_sync(syncs, attempt, None, &mut used_state) {
            Err(Error::Load { cause, .. }) if used_state && can_reopen && shows_drift(&cause) => {
                try_sync(
                    syncs,
                    attempt,
                    Some("the changes since the saved state do not fit it"),
                    &mut used_state,
                )
            }
            outcome => outcome,
        }
    };
    runtime.install(|| Attempt::run(runtime, can_reopen, attempt))
}

/// With a reason to `distrust` the state, the tables are read whatever the state says.
fn try_sync(
    syncs: &[Sync<'_>],
    attempt: &Attempt<'_>,
    distrust: Option<&'static str>,
    used_state: &mut bool,
) -> Result<Vec<LoadSummary>> {
    let (leader, may_create) =
        (syncs[0].loader, syncs.iter().any(|sync| sync.loader.options.create));
    let session = Session::open(
        &leader.to,
        may_create,
        attempt.read_options(Side::Old, syncs[0].comparison.memory),
    )?;
    let locked = session.lock(
        &syncs.iter().map(|sync| (&sync.loader.to, &sync.loader.options)).collect::<Vec<_>>(),
    )?;
    let attempt = attempt.together(
        &syncs.iter().filter_map(|sync| sync.from.inputs()[0].address()).collect::<Vec<_>>(),
    )?;
    let (mut targets, mut compared) = (Vec::new(), Vec::new());
    for (sync, locked) in syncs.iter().zip(locked) {
        let (target, source) = sync.align(&session, locked, &attempt)?;
        compared.push(sync.compare(&target, source, distrust, used_state)?);
        targets.push(target);
    }
    // An open snapshot holds back a server's cleaning, and keeps a SQLite file from committing.
    drop(attempt);
    let sources: Vec<_> = compared.iter_mut().map(|table| table.source.take()).collect();

    let generations: Vec<_> = compared
        .iter()
        .map(|table| table.state.as_ref().map(|(memory, ..)| memory.next_generation()))
        .collect();
    let mut loads = targets
        .iter()
        .zip(&compared)
        .map(|(target, table)| Load::stage(target, table.changes()))
        .collect::<Result<Vec<_>>>()?;
    leader.write(&session, &targets, &mut loads, &generations)?;
    for (target, source) in targets.iter().zip(sources) {
        source
            .filter(|_| !leader.options.dry_run)
            .map_or(Ok(()), |source| target.verify(&*source))?;
    }
    let mut outcomes = Vec::new();
    for (at, (table, generation)) in compared.iter().zip(generations).enumerate() {
        let loaded = syncs[at].loader.summarise(&targets[at], &loads[at], table.summary.clone());
        let state = table.state.as_ref().zip(generation);
        let record = state.map(|((memory, _, seed), generation)| {
            memory.describe(&targets[at], generation, *seed, table.used_state)
        });
        outcomes
            .push((LoadSummary { used_state: table.used_state, ..loaded }, record.transpose()?));
    }
    drop(loads);
    drop(targets);
    compared.iter_mut().filter_map(|table| table.rejects.take()).try_for_each(Hidden::publish)?;
    leader.conclude(session)?;
    // The load has happened, and without its state the next one is only slower.
    let save = |((mut loaded, record), table): ((LoadSummary, Option<_>), Compared<'_>)| {
        let unsaved = table
            .state
            .zip(record)
            .and_then(|((memory, digest, _), record)| memory.save(digest, &record).err());
        loaded.changes.notes.extend(unsaved.map(|error| {
            format!("the state was not saved, so the next run reads the table: {error}")
        }));
        loaded
    };
    Ok(outcomes.into_iter().zip(compared).map(save).collect())
}

impl<'a> Sync<'a> {
    /// Checks the connections, columns and key, and writes nothing. Returns the table's qualified
    /// name, and those of the tables that it refers to.
    pub fn check(&self) -> Result<(String, Vec<String>)> {
        let Loader { to, options, runtime, .. } = self.loader;
        let attempt = |attempt: &Attempt<'_>| {
            let session = Session::open(
                to,
                options.create,
                attempt.read_options(Side::Old, self.comparison.memory),
            )?;
            let table = session.look(to)?;
            let references = table.references();
            let (target, source) = self.align(&session, table, attempt)?;
            Diff::new(&target.without_rows()?, &*source, target.comparison()).map(|_| references)
        };
        self.check_options()
            .and_then(|()| runtime.install(|| Attempt::run(runtime, false, attempt)))
    }

    fn check_options(&self) -> Result<()> {
        let (Loader { options, state, .. }, refuse) =
            (self.loader, |why: &str| Err(Error::InvalidOptions(why.into())));
        match options.mode {
            _ if options.verify && !self.from.can_reopen() => {
                refuse("--verify needs a source that can be read twice")
            }
            Mode::Reload if state.is_some() => {
                refuse("a reload compares nothing, so it has no use for --state")
            }
            Mode::Reload if self.comparison.filter.is_some() => refuse(
                "a reload replaces every row, so it can't keep to --where; filter with --sql",
            ),
            _ => Ok(()),
        }
    }

    /// Opens the source under the table's names, with the conventions that the table's types call for.
    fn align<'s>(
        &'s self,
        session: &'s Session,
        table: Locked,
        attempt: &Attempt<'_>,
    ) -> Result<(Target<'s>, Arc<dyn Source + 'a>)> {
        let (Sync { loader, from, comparison }, progress) = (self, &attempt.runtime.progress);
        progress.enter(Stage::Open);
        let key = if comparison.key.is_empty() { table.primary_key() } else { &comparison.key };
        let source =
            from.open(Side::New, &key_names(key, Side::New, comparison), comparison, attempt)?;
        if source.withheld().is_some() && loader.options.mode == Mode::Reload {
            return Err(Error::InvalidOptions(
                "a reload would delete the rows that --rejects keeps".into(),
            ));
        }
        let (source, comparison) =
            under_target_names(with_names(source, &table.column_names()), comparison)?;
        let target = Target::new(session, table, &*source, &comparison, &loader.options)?;
        let spelled =
            settle_against(&[&*source], Side::New, &target.parsed_columns()?, target.comparison())?;
        Ok((target, Arc::new(Relabelled::new(source, spelled))))
    }

    fn compare(
        &self,
        target: &Target<'_>,
        source: Arc<dyn Source + 'a>,
        distrust: Option<&'static str>,
        any_used_state: &mut bool,
    ) -> Result<Compared<'a>> {
        let (loader, options) = (self.loader, target.comparison());
        let memory = loader
            .state
            .as_ref()
            .map(|state| Memory::open(state, loader.to.to_string()))
            .transpose()?;
        let recalled = match (&memory, distrust) {
            (Some(memory), None) => memory.recall(target, options)?,
            _ => Err(distrust.unwrap_or_default()),
        };
        let fits = |digest: &Arc<dyn Source>| Diff::new(&**digest, &*source, options).is_ok();
        let recalled = recalled.and_then(|digest| {
            Some(digest).filter(fits).ok_or("the source's columns or the rules have changed")
        });
        let (used_state, why_read) =
            (recalled.is_ok(), recalled.as_ref().err().copied().filter(|_| memory.is_some()));
        *any_used_state |= used_state;
        let rows = recalled.or_else(|_| target.rows().map(|rows| Arc::new(rows) as _))?;
        let (memory, progress) =
            (memory.filter(|_| !loader.options.dry_run), &loader.runtime.progress);

        let diff = Diff::new(&*rows, &*source, options)?;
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
        Ok(Compared {
            store,
            has_before,
            summary,
            rejects: self
                .from
                .write_rejects(&*source, options)?
                .filter(|_| !loader.options.dry_run),
            source: loader.options.verify.then_some(source),
            state: memory.map(|memory| (memory, digest, seed)),
            used_state,
        })
    }
}

impl Compared<'_> {
    fn changes(&self) -> Changes<'_> {
        let [inserts, updates, deletes, before] =
            ChangeKind::ALL.map(|kind| self.store.source(kind));
        Changes {
            inserts,
            updates,
            deletes,
            before: self.has_before.then_some(before),
            counts: self.summary.counts,
            are_fresh: true,
        }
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
