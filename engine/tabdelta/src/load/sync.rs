//! Comparing tables with their sources and loading the difference, in one transaction.

use tabdelta_core::Diff;
use tabdelta_db::{Load, Mode, Refusal, Session};
use tabdelta_files::Hidden;

use super::compare::Compared;
use super::{LoadSummary, Loader};
use crate::runtime::Attempt;
use crate::state::Record;
use crate::{Error, Options, Result, Side, Table};

/// One table to keep equal to its source.
pub(crate) struct Sync<'a> {
    pub loader: &'a Loader,
    pub from: Table<'a>,
    pub comparison: &'a Options,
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
        let mut took_shortcut = false;
        match try_sync(syncs, attempt, None, &mut took_shortcut) {
            Err(Error::Load { ref cause, .. })
                if took_shortcut
                    && can_reopen
                    && let Some(why) = drift(cause) =>
            {
                try_sync(syncs, attempt, Some(why), &mut took_shortcut)
            }
            outcome => outcome,
        }
    };
    runtime.install(|| Attempt::run(runtime, can_reopen, attempt))
}

/// With a reason to `distrust` their state and their positions, the tables are read in full.
fn try_sync(
    syncs: &[Sync<'_>],
    attempt: &Attempt<'_>,
    distrust: Option<&str>,
    took_shortcut: &mut bool,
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
    let captures = syncs.iter().map(|sync| sync.prepare(attempt)).collect::<Result<Vec<_>>>()?;
    let attempt = attempt.together(
        &syncs.iter().filter_map(|sync| sync.from.inputs()[0].address()).collect::<Vec<_>>(),
    )?;
    let (mut targets, mut compared) = (Vec::new(), Vec::new());
    for ((sync, locked), capture) in syncs.iter().zip(locked).zip(captures) {
        let (target, table) = match capture {
            Some(capture) => {
                sync.capture((&session, locked), capture, &attempt, distrust, took_shortcut)?
            }
            None => {
                let (target, source) = sync.open(&session, locked, &attempt)?;
                sync.compare_whole(&target, source, distrust, took_shortcut)
                    .map(|table| (target, table))?
            }
        };
        targets.push(target);
        compared.push(table);
    }
    // An open snapshot holds back a server's cleaning, and keeps a SQLite file from committing.
    drop(attempt);
    let sources: Vec<_> = compared.iter_mut().map(|table| table.source.take()).collect();

    let generations: Vec<_> = compared.iter().map(Compared::next_generation).collect();
    let mut loads = targets
        .iter()
        .zip(&compared)
        .map(|(target, table)| Load::stage(target, table.changes()))
        .collect::<Result<Vec<_>>>()?;
    leader.write(&session, &targets, &mut loads, &generations)?;
    let mut outcomes = Vec::new();
    for (at, (source, generation)) in sources.into_iter().zip(generations).enumerate() {
        let (table, target, load) = (&compared[at], &targets[at], &loads[at]);
        match source.filter(|_| !leader.options.dry_run) {
            Some(_) if table.is_partial => load.verify()?,
            Some(source) => target.verify(&*source)?,
            None => {}
        }
        let loaded = syncs[at].loader.summarise(target, load, table.summary.clone());
        let state = table.state.as_ref().zip(generation);
        let record = state.map(|((memory, _, seed), generation)| {
            memory.describe(target, generation, *seed, table.used_state)
        });
        outcomes.push((
            LoadSummary { used_state: table.used_state, incremental: table.is_partial, ..loaded },
            record.transpose()?,
        ));
    }
    drop(loads);
    drop(targets);
    for (table, sync) in compared.iter_mut().zip(syncs) {
        table.rejects.take().map_or(Ok(()), Hidden::publish)?;
        // After the commit, no later run would find these changes again.
        let is_wanted = |_: &_| {
            !table.summary.is_same()
                || sync.loader.output.as_ref().is_some_and(|output| !output.skips_empty)
        };
        table
            .output
            .take()
            .filter(is_wanted)
            .map_or(Ok(()), |writer| writer.publish(&table.summary, &leader.runtime.progress))?;
    }
    leader.conclude(session)?;
    let follow_up = |((mut loaded, record), table): ((LoadSummary, _), Compared<'_>)| {
        loaded.changes.notes.extend(table.follow_commit(record, loaded.dry_run));
        loaded
    };
    Ok(outcomes.into_iter().zip(compared).map(follow_up).collect())
}

impl Compared<'_> {
    fn next_generation(&self) -> Option<String> {
        let position = self.receipt.as_ref().map(|receipt| receipt.position.to_mark());
        position.or(self.state.as_ref().map(|(memory, ..)| memory.next_generation()))
    }

    /// The load has happened, so a failure here is only a note: it makes the next run slower.
    fn follow_commit(self, record: Option<Record>, is_dry_run: bool) -> Option<String> {
        if let Some(((memory, digest, _), record)) = self.state.zip(record) {
            return memory.save(digest, &record).err().map(|error| {
                format!("the state was not saved, so the next run reads the table: {error}")
            });
        }
        let cause = self.receipt.filter(|_| !is_dry_run)?.consumption.run().err()?;
        Some(format!("the source still holds the changes that were loaded: {cause}"))
    }
}

impl Sync<'_> {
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
            self.prepare(attempt)?;
            let (target, source) = self.open(&session, table, attempt)?;
            Diff::new(&target.without_rows()?, &*source, target.comparison()).map(|_| references)
        };
        self.check_options()
            .and_then(|()| runtime.install(|| Attempt::run(runtime, false, attempt)))
    }

    fn check_options(&self) -> Result<()> {
        let (Loader { options, state, capture, output, .. }, refuse) =
            (self.loader, |why: &str| Err(Error::InvalidOptions(why.into())));
        let is_plain_table = self.from.address().is_some_and(|from| from.has_table())
            && self.comparison.filter.is_none();
        match options.mode {
            _ if options.verify && !self.from.can_reopen() => {
                refuse("--verify needs a source that can be read twice")
            }
            Mode::Reload if state.is_some() || capture.is_some() || output.is_some() => {
                refuse("a reload compares nothing, so it has no use for --state, --capture or -o")
            }
            Mode::Reload if self.comparison.filter.is_some() => refuse(
                "a reload replaces every row, so it can't keep to --where; filter with --sql",
            ),
            _ if capture.is_some() && !is_plain_table => refuse(
                "--capture needs a database's table as --from, without --query, --sql, --where or --check",
            ),
            _ if capture.is_some() && state.is_some() => {
                refuse("--capture reads little of the table, so it has no use for --state")
            }
            _ => Ok(()),
        }
    }
}

/// Why a load may have been refused only because not all of the table was read.
fn drift(cause: &crate::BoxError) -> Option<&str> {
    match cause.downcast_ref()? {
        Refusal::Drift(why) => Some(why),
        Refusal::Unmatched { .. }
        | Refusal::Stale { .. }
        | Refusal::Present(_)
        | Refusal::TooManyDeletes { .. }
        | Refusal::Unverified { .. } => Some("the changes since the last run do not fit it"),
        _ => None,
    }
}
