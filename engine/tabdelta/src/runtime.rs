//! What a job may use, and how it starts again.

use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::{Error, Progress, Result};

/// What a job may use. None of it changes a result.
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    /// The default is one per core.
    pub threads: Option<NonZeroUsize>,
    /// The most connections that one database table is read on. The default is one per thread, up
    /// to four.
    pub connections: Option<NonZeroUsize>,
    /// Through this, another thread can watch or cancel the job.
    pub progress: Arc<Progress>,
}

impl Runtime {
    /// A diff keeps every thread of its pool until it ends, so it must not take the global one.
    pub(crate) fn install<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or(0, NonZeroUsize::get))
            .build();
        let no_threads = |cause| {
            Error::InvalidOptions(format!(
                "cannot start the threads ({cause}); ask for fewer with --threads"
            ))
        };
        pool.map_err(no_threads)?.install(job)
    }
}

/// How each side's database is read in one attempt at a job.
///
/// Dates and decimals are read as Arrow's own types. In the rare table that holds a value beyond
/// those, such as infinity, the job starts again with that column as text.
pub(crate) struct Attempt<'a> {
    pub runtime: &'a Runtime,
    #[cfg(feature = "db")]
    as_text: [tabdelta_db::AsText; 2],
    /// The snapshots that several tables share, by their database.
    #[cfg(feature = "db")]
    snapshots: Vec<(String, tabdelta_db::Snapshot)>,
}

impl<'a> Attempt<'a> {
    /// Runs `job` until it needs no other attempt. Unless it `can_repeat`, it runs once.
    pub fn run<T>(
        runtime: &'a Runtime,
        can_repeat: bool,
        mut job: impl FnMut(&Attempt<'a>) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = Attempt::first(runtime, can_repeat);
        loop {
            match job(&attempt) {
                Err(error) if can_repeat && attempt.learn(&error) => {}
                outcome => return outcome,
            }
        }
    }
}

#[cfg(feature = "db")]
impl<'a> Attempt<'a> {
    fn first(runtime: &'a Runtime, can_repeat: bool) -> Self {
        Attempt {
            runtime,
            as_text: [(); 2]
                .map(|()| if can_repeat { Default::default() } else { tabdelta_db::AsText::All }),
            snapshots: Vec::new(),
        }
    }

    /// The same attempt, in which every table takes a snapshot of its own.
    pub fn apart(&self) -> Self {
        Attempt { runtime: self.runtime, as_text: self.as_text.clone(), snapshots: Vec::new() }
    }

    /// The same attempt, in which those of these tables that share a database share a snapshot.
    pub fn together(&self, tables: &[&tabdelta_db::Address]) -> Result<Self> {
        let (mut attempt, mut tables) = (self.apart(), tables.to_vec());
        tables.sort_by_key(|table| table.database_url());
        for shared in tables
            .chunk_by(|a, b| a.database_url() == b.database_url())
            .filter(|shared| shared.len() > 1)
        {
            let name = shared[0].database_url().to_string();
            let table = crate::TableName { side: crate::Side::New, name: name.clone() };
            attempt.snapshots.push((
                name,
                tabdelta_db::Snapshot::take(shared)
                    .map_err(|error| Error::Read { table, error })?,
            ));
        }
        Ok(attempt)
    }

    /// The snapshot that a database's table shares with others, or else a new one.
    pub fn snapshot_of(
        &self,
        address: &tabdelta_db::Address,
    ) -> Result<tabdelta_db::Snapshot, crate::ReadError> {
        let shared = self.snapshots.iter().find(|(database, _)| database == address.database_url());
        shared.map_or_else(
            || tabdelta_db::Snapshot::take(&[address]),
            |(_, snapshot)| Ok(snapshot.clone()),
        )
    }

    pub fn open(
        &self,
        address: &tabdelta_db::Address,
        side: crate::Side,
        budget: crate::Budget,
    ) -> Result<tabdelta_db::DatabaseSource, crate::ReadError> {
        let options = self.read_options(side, budget);
        match self.snapshots.iter().find(|(database, _)| database == address.database_url()) {
            Some((_, snapshot)) => snapshot.open(address, &options),
            None => tabdelta_db::DatabaseSource::open(address, &options),
        }
    }

    fn learn(&mut self, error: &Error) -> bool {
        let Error::Read { table, error } = error else { return false };
        error
            .cause
            .downcast_ref()
            .is_some_and(|misfit| self.as_text[table.side as usize].add(misfit))
    }

    pub fn read_options(
        &self,
        side: crate::Side,
        budget: crate::Budget,
    ) -> tabdelta_db::ReadOptions {
        /// A driver holds 32 rows at a time, however large they are.
        const BUDGET_PER_CONNECTION: usize = 192 << 20;
        tabdelta_db::ReadOptions {
            connections: self.runtime.connections.map_or(
                rayon::current_num_threads()
                    .min(budget.bytes() / BUDGET_PER_CONNECTION)
                    .clamp(1, 4),
                NonZeroUsize::get,
            ),
            as_text: self.as_text[side as usize].clone(),
            progress: self.runtime.progress.clone(),
        }
    }
}

#[cfg(not(feature = "db"))]
impl<'a> Attempt<'a> {
    fn first(runtime: &'a Runtime, _: bool) -> Self {
        Attempt { runtime }
    }

    #[cfg(feature = "sql")]
    pub fn apart(&self) -> Self {
        Attempt { runtime: self.runtime }
    }

    fn learn(&mut self, _: &Error) -> bool {
        false
    }
}
