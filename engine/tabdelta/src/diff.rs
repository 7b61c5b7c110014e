//! The diff job.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use tabdelta_files::ChangeSetWriter;

use crate::runtime::Attempt;
use crate::{ChangeKind, Options, Progress, Result, Runtime, Side, Sink, Stage, Summary, Table};

/// A comparison of two tables, to be run in one of four ways.
#[must_use = "a diff does nothing until it is run"]
pub struct Diff<'a> {
    old: Table<'a>,
    new: Table<'a>,
    options: Options,
    overwrite: bool,
    runtime: Runtime,
}

/// A diff's changed rows in memory, each kind in its table's order.
#[derive(Clone, Debug)]
pub struct Changes {
    /// The counts and the rest.
    pub summary: Summary,
    /// Rows that only NEW has.
    pub inserts: Vec<RecordBatch>,
    /// The new versions of changed rows.
    pub updates: Vec<RecordBatch>,
    /// Rows that only OLD has.
    pub deletes: Vec<RecordBatch>,
    /// The old versions of changed rows, unless [`Options::no_before`] is set.
    pub before: Vec<RecordBatch>,
}

impl<'a> Diff<'a> {
    /// The diff that turns `old` into `new`.
    pub fn new(old: Table<'a>, new: Table<'a>, options: Options) -> Self {
        Diff { old, new, options, overwrite: false, runtime: Runtime::default() }
    }

    /// What the diff may use.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Diff { runtime, ..self }
    }

    /// Lets [`Diff::write`] replace an earlier change set.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Diff { overwrite, ..self }
    }

    /// Runs for the summary alone.
    pub fn summarise(self) -> Result<Summary> {
        self.run(true, |diff, progress| diff.run(None, progress))
    }

    /// Runs, and writes a change set. The folder appears whole or not at all.
    pub fn write(self, folder: impl AsRef<Path>) -> Result<Summary> {
        let (folder, overwrite) = (folder.as_ref(), self.overwrite);
        self.run(true, |diff, progress| {
            let writer = ChangeSetWriter::create(folder, overwrite, &diff)?;
            let summary = diff.run(Some(&writer), progress)?;
            progress.enter(Stage::Publish);
            writer.publish(&summary, progress)?;
            Ok(summary)
        })
    }

    /// Runs, and hands the changed rows to `sink`. They count only if this returns `Ok`.
    pub fn stream(self, sink: &dyn Sink) -> Result<Summary> {
        // A sink can't take rows back, so this must never start again.
        self.run(false, |diff, progress| diff.run(Some(sink), progress))
    }

    /// Runs, and keeps every changed row in memory.
    pub fn collect(self) -> Result<Changes> {
        self.run(true, |diff, progress| {
            let collector = Collector::default();
            let summary = diff.run(Some(&collector), progress)?;
            let [inserts, updates, deletes, before] =
                collector.0.into_inner().unwrap_or_else(PoisonError::into_inner);
            Ok(Changes { summary, inserts, updates, deletes, before })
        })
    }

    fn run<T: Send>(
        self,
        can_repeat: bool,
        job: impl Fn(tabdelta_core::Diff<'_>, &Progress) -> Result<T> + Sync,
    ) -> Result<T> {
        let Diff { old, new, options, runtime, .. } = &self;
        let attempt = |attempt: &Attempt<'_>| {
            attempt.runtime.progress.enter(Stage::Open);
            // A database is opened first, so that a file can be read with its key in mind.
            let mut order = [(Side::Old, old), (Side::New, new)];
            order.sort_by_key(|(_, table)| table.is_file());
            let first = order[0].1.open(order[0].0, &options.key, attempt)?;
            let key = if options.key.is_empty() && !options.no_key {
                first.primary_key()
            } else {
                options.key.clone()
            };
            let second = order[1].1.open(order[1].0, &key, attempt)?;
            let (old, new) =
                if order[0].0 == Side::Old { (first, second) } else { (second, first) };
            job(tabdelta_core::Diff::new(&*old, &*new, options)?, &attempt.runtime.progress)
        };
        runtime.install(|| {
            Attempt::run(runtime, can_repeat && old.can_reopen() && new.can_reopen(), attempt)
        })
    }
}

#[derive(Default)]
struct Collector(Mutex<[Vec<RecordBatch>; 4]>);

impl Sink for Collector {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[kind as usize].push(rows);
        Ok(())
    }
}
