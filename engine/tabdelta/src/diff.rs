//! The diff job.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatch;
use tabdelta_files::{ChangeSetWriter, FinishedDigest};

use crate::digest::run_and_digest;
use crate::runtime::Attempt;
use crate::{ChangeKind, Error, Options, Result, Runtime, Side, Sink, Stage, Summary, Table};

/// A comparison of two tables, to be run in one of four ways.
#[must_use = "a diff does nothing until it is run"]
pub struct Diff<'a> {
    old: Table<'a>,
    new: Table<'a>,
    options: Options,
    overwrite: bool,
    save_digest: Option<PathBuf>,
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
        Diff { old, new, options, overwrite: false, save_digest: None, runtime: Runtime::default() }
    }

    /// What the diff may use.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Diff { runtime, ..self }
    }

    /// Lets [`Diff::write`] replace an earlier change set.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Diff { overwrite, ..self }
    }

    /// Also writes NEW's digest, once everything else has succeeded.
    pub fn save_digest(self, file: impl Into<Option<PathBuf>>) -> Self {
        Diff { save_digest: file.into(), ..self }
    }

    /// Runs for the summary alone.
    pub fn summarise(self) -> Result<Summary> {
        self.run(true, |diff| self.compare(diff, None))
    }

    /// Runs, and writes a change set. The folder appears whole or not at all.
    pub fn write(self, folder: impl AsRef<Path>) -> Result<Summary> {
        let folder = folder.as_ref();
        if self.save_digest.as_ref().is_some_and(|file| file.starts_with(folder)) {
            return Err(Error::InvalidOptions(
                "a digest can't be saved inside the change set".into(),
            ));
        }
        self.run(true, |diff| {
            let writer = ChangeSetWriter::create(folder, self.overwrite, &diff)?;
            let (summary, digest) = self.compare(diff, Some(&writer))?;
            self.runtime.progress.enter(Stage::Publish);
            writer.publish(&summary, &self.runtime.progress)?;
            Ok((summary, digest))
        })
    }

    /// Runs, and hands the changed rows to `sink`. They count only if this returns `Ok`.
    pub fn stream(self, sink: &dyn Sink) -> Result<Summary> {
        // A sink can't take rows back, so this must never start again.
        self.run(false, |diff| self.compare(diff, Some(sink)))
    }

    /// Runs, and keeps every changed row in memory.
    pub fn collect(self) -> Result<Changes> {
        self.run(true, |diff| {
            let collector = Collector::default();
            let (summary, digest) = self.compare(diff, Some(&collector))?;
            let [inserts, updates, deletes, before] =
                collector.0.into_inner().unwrap_or_else(PoisonError::into_inner);
            Ok((Changes { summary, inserts, updates, deletes, before }, digest))
        })
    }

    fn compare(
        &self,
        diff: tabdelta_core::Diff<'_>,
        sink: Option<&dyn Sink>,
    ) -> Result<(Summary, Option<FinishedDigest>)> {
        let progress = &self.runtime.progress;
        match (&self.save_digest, self.old.path()) {
            (None, _) => Ok((diff.run(sink, progress)?, None)),
            (Some(file), Some(old)) if self.old.can_reopen() && diff.is_unchanged_file()? => {
                let copy = FinishedDigest::copy(old, file, &self.options)?;
                Ok((diff.run(sink, progress)?, Some(copy)))
            }
            (Some(file), _) => run_and_digest(diff, sink, file, progress)
                .map(|(summary, digest, _)| (summary, Some(digest))),
        }
    }

    /// The digest is published last: if it were ahead of the changes, they would be lost for good.
    fn run<T: Send>(
        &self,
        can_repeat: bool,
        job: impl Fn(tabdelta_core::Diff<'_>) -> Result<(T, Option<FinishedDigest>)> + Sync,
    ) -> Result<T> {
        let Diff { old, new, options, runtime, .. } = self;
        let attempt = |attempt: &Attempt<'_>| {
            attempt.runtime.progress.enter(Stage::Open);
            // A database is opened first, so that a file can be read with its key in mind.
            let mut order = [(Side::Old, old), (Side::New, new)];
            order.sort_by_key(|(_, table)| table.path().is_some());
            let first = order[0].1.open(order[0].0, &options.key, options, attempt)?;
            let key = if options.key.is_empty() && !options.no_key {
                first.primary_key()
            } else {
                options.key.clone()
            };
            let second = order[1].1.open(order[1].0, &key, options, attempt)?;
            let (old, new) =
                if order[0].0 == Side::Old { (first, second) } else { (second, first) };
            let (outcome, digest) = job(tabdelta_core::Diff::new(&*old, &*new, options)?)?;
            digest.map_or(Ok(()), FinishedDigest::publish).map(|()| outcome)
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
