//! The limits on files, each well above real use. `docs/files.md` lists them.

use tabdelta_core::Budget;

/// A spreadsheet has 16,384.
pub(crate) const MOST_COLUMNS: usize = 20_000;

pub(crate) const DEEPEST: usize = tabdelta_core::DEEPEST_JSON;

pub(crate) const MOST_UNPACKED_BYTES: u64 = 4 << 30;

/// The longest record under any budget. Offsets in a chunk have 32 bits.
const LONGEST_RECORD: usize = 1 << 30;

/// A record is held about this many times over on its way to a change set.
const COPIES: usize = 16;

/// Without a limit, one unclosed quote would pull the whole file into memory.
pub(crate) fn longest_record(budget: Budget) -> usize {
    (budget.bytes() / COPIES).min(LONGEST_RECORD)
}

/// `suspicion` is a question about what else may be wrong.
pub(crate) fn too_long(budget: Budget, suspicion: &str) -> String {
    let limit = longest_record(budget) >> 20;
    format!(
        "a record here is longer than {limit} MB; {suspicion} Each MB of a record, up to {} MB, needs {COPIES} MB of --memory: try --memory {}M",
        LONGEST_RECORD >> 20,
        2 * limit * COPIES
    )
}

pub(crate) fn too_wide() -> String {
    format!("the table has more than {MOST_COLUMNS} columns, which is the limit")
}

pub(crate) fn too_deep() -> String {
    format!("values here are nested more than {DEEPEST} deep, which is the limit")
}
