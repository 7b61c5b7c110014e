//! How one job's memory is shared out.

use crate::{Error, Result};

const MB: usize = 1 << 20;

/// The most memory that a job may hold, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(usize);

/// A page, batch or record that can't be read within the budget.
#[derive(Debug, thiserror::Error)]
#[error("{what} of {} MB must be held at once, which needs --memory {}M or more", bytes.div_ceil(MB), Budget::for_reader(*bytes).div_ceil(MB))]
pub struct TooLarge {
    what: &'static str,
    bytes: usize,
}

impl Default for Budget {
    /// Half of what the machine, or the process's control group, allows.
    fn default() -> Self {
        static ALLOWED: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
            let pid = sysinfo::get_current_pid().ok();
            let mut system = sysinfo::System::new();
            system.refresh_memory();
            system.refresh_processes_specifics(
                sysinfo::ProcessesToUpdate::Some(pid.as_slice()),
                false,
                sysinfo::ProcessRefreshKind::nothing(),
            );
            let groups =
                [system.cgroup_limits(), pid.and_then(|pid| system.process(pid)?.cgroup_limits())];
            groups
                .iter()
                .flatten()
                .map(|limits| limits.total_memory)
                .fold(system.total_memory(), u64::min)
        });
        Budget((*ALLOWED as usize / 2).max(Self::SMALLEST))
    }
}

impl Budget {
    /// Below this, the program and its buffers alone would not fit.
    pub const SMALLEST: usize = 64 * MB;

    /// Fails below [`Budget::SMALLEST`].
    pub fn new(bytes: usize) -> Result<Budget> {
        let too_small =
            || Error::InvalidOptions(format!("--memory must be at least {}M", Self::SMALLEST / MB));
        (bytes >= Self::SMALLEST).then_some(Budget(bytes)).ok_or_else(too_small)
    }

    /// The whole budget.
    pub fn bytes(self) -> usize {
        self.0
    }

    /// Fails if one thread's reader can't hold this much.
    pub fn admit(self, what: &'static str, bytes: usize) -> Result<(), TooLarge> {
        if Self::for_reader(bytes) <= self.0 { Ok(()) } else { Err(TooLarge { what, bytes }) }
    }

    fn for_reader(bytes: usize) -> usize {
        bytes.saturating_mul(5) / 3
    }

    /// The text in one batch.
    pub fn batch(self) -> usize {
        (self.0 / 128).min(16 * MB)
    }

    /// The rows that one output file holds before it encodes them.
    pub fn row_group(self) -> usize {
        (self.0 / 40).min(32 * MB)
    }

    /// Results that wait for their turn, and likewise each spool or set of buffers.
    pub(crate) fn buffer(self) -> usize {
        (self.0 / 20).min(128 * MB)
    }

    /// Rows that are kept as they are, to spare them a temporary file.
    pub(crate) fn held_rows(self) -> usize {
        (self.0 / 40).min(256 * MB)
    }

    /// How many threads can read at once, when each reader holds this much.
    pub(crate) fn workers(self, reader: usize) -> usize {
        (self.0 / 2 / (reader + Self::PER_WORKER)).clamp(1, rayon::current_num_threads())
    }

    /// The batches, and the readers beyond one a side, that reading in step holds ahead of its place.
    pub(crate) fn read_ahead(self, workers: usize) -> usize {
        let cores = std::thread::available_parallelism().map_or(workers, usize::from);
        (self.0 / 16).min(workers.min(cores) * 2 * Self::PER_WORKER)
    }

    /// The batches that reading in step compares at one time.
    pub(crate) fn comparisons(self) -> usize {
        self.0 / 16
    }

    /// What is left for the join's table.
    pub(crate) fn join(self, reader: usize) -> usize {
        (self.0 / 3 * 2)
            .saturating_sub(self.workers(reader) * (reader + Self::PER_WORKER))
            .max(self.0 / 16)
    }

    /// A batch, its hashes and its changed rows.
    const PER_WORKER: usize = 12 * MB;
}
