//! The jobs that change a database's table: sync and apply.

mod apply;
mod captured;
mod compare;
mod final_state;
mod setup;
mod sync;

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Serialize;
use tabdelta_db::{Address, Capture, Load, LoadOptions, Mode, Session, Target, write_together};

use crate::table::Location;
use crate::{Error, Result, Runtime, State, Summary, Table};
pub use setup::CaptureSetup;
pub(crate) use sync::{Sync, sync_together};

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
#[derive(Clone)]
pub struct Loader {
    pub(crate) to: Address,
    pub(crate) options: LoadOptions,
    runtime: Runtime,
    state: Option<State>,
    pub(crate) capture: Option<Capture>,
    full_every: Option<NonZeroU32>,
    output: Option<Output>,
}

/// Where a sync also writes its changes, just before it commits them.
#[derive(Clone, Debug)]
pub struct Output {
    /// The change set's folder.
    pub folder: PathBuf,
    /// Whether an earlier change set may be replaced.
    pub overwrite: bool,
    /// Whether a run without changes writes none.
    pub skips_empty: bool,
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
    /// Whether only the keys that a capture named were compared.
    pub incremental: bool,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// The statements that change the table.
    pub plan: Vec<String>,
}

impl Loader {
    /// Fails unless `to` is a database's table.
    pub fn new(to: Table<'_>, options: LoadOptions) -> Result<Self> {
        match to.0 {
            Location::Database(to) if to.has_table() => Ok(Loader {
                to: *to,
                options,
                runtime: Runtime::default(),
                state: None,
                capture: None,
                full_every: None,
                output: None,
            }),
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

    /// Lets [`Loader::sync`] read only what has moved in its source, and all of it every so many runs.
    pub fn capture(
        self,
        capture: impl Into<Option<Capture>>,
        full_every: Option<NonZeroU32>,
    ) -> Self {
        Loader { capture: capture.into(), full_every, ..self }
    }

    /// Has [`Loader::sync`] write a change set too.
    pub fn output(self, output: impl Into<Option<Output>>) -> Self {
        Loader { output: output.into(), ..self }
    }

    /// What a load did, given the summary of its changes.
    fn summarise(&self, target: &Target<'_>, load: &Load<'_>, summary: Summary) -> LoadSummary {
        let LoadOptions { mode, dry_run, verify, .. } = self.options;
        let mut changes = Summary { old: self.to.to_string(), counts: load.counts(), ..summary };
        if load.is_applied() {
            changes.changed_columns = None;
        }
        let kept = if mode == Mode::Upsert { summary.counts.deletes } else { 0 };
        changes.sample.deletes.retain(|_| kept == 0);
        changes.schema.retyped.retain(|change| change.old != "Null");
        LoadSummary {
            changes,
            mode,
            kept,
            created: target.is_missing(),
            added_columns: target.added_columns(),
            target_only_columns: target.own_columns(),
            already_applied: load.is_applied(),
            verified: verify && !dry_run,
            used_state: false,
            incremental: false,
            dry_run,
            plan: load.plan(),
        }
    }

    fn conclude(&self, session: Session) -> Result<()> {
        if self.options.dry_run { Ok(()) } else { session.commit() }
    }

    /// Runs every phase between staging and the commit. Each table gets its generation, if it has one.
    fn write(
        &self,
        session: &Session,
        targets: &[Target<'_>],
        loads: &mut [Load<'_>],
        generations: &[Option<String>],
    ) -> Result<()> {
        session.begin()?;
        loads.iter_mut().try_for_each(|load| load.check(targets))?;
        if self.options.dry_run {
            return Ok(());
        }
        loads.iter().try_for_each(Load::alter)?;
        for ((target, load), generation) in targets.iter().zip(&*loads).zip(generations) {
            if generation.is_some() || !load.is_idle() {
                target.set_generation(generation.as_deref())?;
            }
        }
        write_together(loads)?;
        loads.iter().try_for_each(Load::finish)
    }
}
