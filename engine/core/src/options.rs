//! What a caller can choose.

use std::path::PathBuf;

use crate::Budget;

/// How to compare two tables. Fields are named after the command's flags.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The columns that identify a row.
    pub key: Vec<String>,
    /// Compare whole rows as multisets, in place of a key.
    pub no_key: bool,
    /// Columns that are carried but not compared.
    pub ignore: Vec<String>,
    /// Columns that are left out altogether.
    pub exclude: Vec<String>,
    /// The zone of times that have none, where they meet instants: `Europe/Oslo` or `+01:00`.
    pub timezone: Option<String>,
    /// Skip the old versions of updated rows, and with them the changes per column.
    pub no_before: bool,
    /// How many of the first inserts, updates and deletes the summary shows.
    pub sample_rows: usize,
    /// The most memory to hold. Past it, the join spills to temporary files.
    pub memory: Budget,
    /// Where those files go. The default is the system's temporary folder.
    pub temp_dir: Option<PathBuf>,
    /// Switches that never change a result.
    pub tuning: Tuning,
}

impl Options {
    /// The folder for temporary files.
    pub fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    /// The defaults, with the given key.
    pub fn keyed<S: Into<String>>(key: impl IntoIterator<Item = S>) -> Self {
        Options { key: key.into_iter().map(Into::into).collect(), ..Options::default() }
    }
}

/// Switches that let small tests reach the paths that otherwise only big data would.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The seed of every hash. Random by default, so that no two runs share a collision.
    pub seed: u64,
    /// The bits of a key's hash that the join's table may use. Fewer bits force collisions.
    pub index_hash_mask: u64,
    /// The most bytes that the join's table, and each thing that can spill, keeps in memory.
    pub spill_after: usize,
    /// How many words are spilled at a time, in place of a share of the budget.
    pub piece_words: Option<usize>,
    /// Whether keys may be read first, and records hashed whole.
    pub shortcuts: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Tuning {
            seed: rand::random(),
            index_hash_mask: u64::MAX,
            spill_after: usize::MAX,
            piece_words: None,
            shortcuts: true,
        }
    }
}
