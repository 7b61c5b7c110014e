//! The diff job.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use tabdelta_files::ChangeSetWriter;

use crate::{ChangeKind, Error, Options, Progress, Result, Side, Sink, Stage, Summary, Table};

/// A comparison of two tables, to be run in one of four ways.
#[must_use = "a diff does nothing until it is run"]
pub struct Diff<'a> {
    old: Table<'a>,
    new: Table<'a>,
    options: Options,
    threads: Option<NonZeroUsize>,
    overwrite: bool,
    progress: Arc<Progress>,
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
        Diff { old, new, options, threads: None, overwrite: false, progress: Arc::default() }
    }

    /// How many threads to use. The default is one per core.
    pub fn threads(self, threads: impl Into<Option<NonZeroUsize>>) -> Self {
        Diff { threads: threads.into(), ..self }
    }

    /// Lets [`Diff::write`] replace an earlier change set.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Diff { overwrite, ..self }
    }

    /// Reports to `progress`, through which another thread can watch or cancel the run.
    pub fn progress(self, progress: Arc<Progress>) -> Self {
        Diff { progress, ..self }
    }

    /// Runs for the summary alone.
    pub fn summarise(self) -> Result<Summary> {
        self.run(|diff, progress| diff.run(None, progress))
    }

    /// Runs, and writes a change set. The folder appears whole or not at all.
    pub fn write(self, folder: impl AsRef<Path>) -> Result<Summary> {
        let (folder, overwrite) = (folder.as_ref(), self.overwrite);
        self.run(|diff, progress| {
            let writer = ChangeSetWriter::create(folder, overwrite, &diff)?;
            let summary = diff.run(Some(&writer), progress)?;
            progress.enter(Stage::Publish);
            writer.publish(&summary, progress)?;
            Ok(summary)
        })
    }

    /// Runs, and hands the changed rows to `sink`. They count only if this returns `Ok`.
    pub fn stream(self, sink: &dyn Sink) -> Result<Summary> {
        self.run(|diff, progress| diff.run(Some(sink), progress))
    }

    /// Runs, and keeps every changed row in memory.
    pub fn collect(self) -> Result<Changes> {
        let collector = Collector::default();
        let summary = self.stream(&collector)?;
        let [inserts, updates, deletes, before] =
            collector.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Changes { summary, inserts, updates, deletes, before })
    }

    fn run(
        self,
        job: impl FnOnce(tabdelta_core::Diff<'_>, &Progress) -> Result<Summary> + Send,
    ) -> Result<Summary> {
        let Diff { old, new, options, threads, progress, .. } = self;
        in_own_pool(threads, || {
            progress.enter(Stage::Open);
            let (old, new) =
                rayon::join(|| old.open(Side::Old, &options), || new.open(Side::New, &options));
            job(tabdelta_core::Diff::new(&*old?, &*new?, &options)?, &progress)
        })
    }
}

/// A diff keeps every thread of its pool until it ends, so it must not take the global one.
pub(crate) fn in_own_pool<T: Send>(
    threads: Option<NonZeroUsize>,
    job: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, NonZeroUsize::get)).build();
    pool.map_err(|cause| {
        Error::InvalidOptions(format!(
            "cannot start the threads ({cause}); ask for fewer with --threads"
        ))
    })?
    .install(job)
}

#[derive(Default)]
struct Collector(Mutex<[Vec<RecordBatch>; 4]>);

impl Sink for Collector {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[kind as usize].push(rows);
        Ok(())
    }
}
