//! Watching and stopping a job from another thread.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, Result, Side};

/// A step of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Opening both tables and matching their columns.
    Open,
    /// A pass over a table's key alone.
    ReadKeys(Side),
    /// A pass over a whole table.
    Read(Side),
    /// Building the join's table, or checking keys.
    Join,
    /// The second pass over a table, for its changed rows.
    Fetch(Side),
    /// Finishing the output.
    Publish,
    /// Waiting for another load of the same table.
    Lock,
    /// Staging, checking and writing changes.
    Load,
    /// Comparing again before the commit.
    Verify,
    /// Committing.
    Commit,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stage::Open => f.write_str("open"),
            Stage::ReadKeys(side) => write!(f, "keys of {side}"),
            Stage::Read(side) => write!(f, "read {side}"),
            Stage::Join => f.write_str("join"),
            Stage::Fetch(side) => write!(f, "fetch from {side}"),
            Stage::Publish => f.write_str("publish"),
            Stage::Lock => f.write_str("wait for lock"),
            Stage::Load => f.write_str("load"),
            Stage::Verify => f.write_str("verify"),
            Stage::Commit => f.write_str("commit"),
        }
    }
}

/// The live state of one job.
#[derive(Debug, Default)]
pub struct Progress {
    clock: Mutex<Clock>,
    rows: AtomicU64,
    splits_done: AtomicU64,
    splits_expected: AtomicU64,
    cancelled: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct Clock {
    running: Option<(Stage, Instant)>,
    spent: Vec<(Stage, Duration)>,
}

impl Progress {
    /// Asks the job to stop soon, with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// For a step within a stage: it is cancelled with the job, but reports nothing.
    pub fn unreported(&self) -> Progress {
        Progress { cancelled: self.cancelled.clone(), ..Progress::default() }
    }

    /// Fails once the job has been cancelled.
    pub fn check(&self) -> Result<()> {
        match self.cancelled.load(Relaxed) {
            true => Err(Error::Cancelled),
            false => Ok(()),
        }
    }

    /// Ends the running stage and starts the next.
    pub fn enter(&self, stage: Stage) {
        let spent = self.timings();
        *self.clock() = Clock { running: Some((stage, Instant::now())), spent };
        self.expect_splits(0);
        self.rows.store(0, Relaxed);
    }

    /// The running stage, and how long it has run.
    pub fn stage(&self) -> Option<(Stage, Duration)> {
        self.clock().running.map(|(stage, since)| (stage, since.elapsed()))
    }

    /// Rows that the running stage has read.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// The share of the running stage that is done, where that is known.
    pub fn fraction(&self) -> Option<f64> {
        let expected = self.splits_expected.load(Relaxed);
        (expected > 0).then(|| self.splits_done.load(Relaxed) as f64 / expected as f64)
    }

    /// The time spent in each stage so far.
    pub fn timings(&self) -> Vec<(Stage, Duration)> {
        let mut spent = self.clock().spent.clone();
        if let Some((stage, time)) = self.stage() {
            match spent.iter_mut().find(|(earlier, _)| *earlier == stage) {
                Some((_, total)) => *total += time,
                None => spent.push((stage, time)),
            }
        }
        spent
    }

    pub(crate) fn expect_splits(&self, count: usize) {
        self.splits_done.store(0, Relaxed);
        self.splits_expected.store(count as u64, Relaxed);
    }

    pub(crate) fn finish_split(&self, rows: u32) {
        self.splits_done.fetch_add(1, Relaxed);
        self.rows.fetch_add(rows.into(), Relaxed);
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        self.clock.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
