//! What a caller can choose.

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
    /// Switches that never change a result.
    pub tuning: Tuning,
}

impl Options {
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
    /// Bytes that a spool keeps in memory before it turns to a temporary file.
    pub spill_after: usize,
    /// Whether keys may be read first, and records hashed whole.
    pub shortcuts: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Tuning {
            seed: rand::random(),
            index_hash_mask: u64::MAX,
            spill_after: 64 << 20,
            shortcuts: true,
        }
    }
}
