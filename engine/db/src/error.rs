//! Why a load is refused.

use tabdelta_core::BoxError;

pub(crate) type Result<T, E = BoxError> = std::result::Result<T, E>;

/// A guard that stopped a load. It is the `cause` of [`tabdelta_core::Error::Load`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it")]
pub enum Refusal {
    #[error("the table does not exist; pass --create to make it")]
    MissingTable,

    #[error("{0}")]
    UnfitTarget(String),

    #[error(
        "the table lacks the source's columns {0:?}; pass --add-columns to add them, or --exclude to leave them out"
    )]
    MissingColumns(Vec<String>),

    #[error(
        "this would remove {deletes} of the table's {rows} rows, which is more than {limit}. Check that the source is complete; to go ahead, pass --max-deletes {deletes}"
    )]
    TooManyDeletes { deletes: u64, rows: u64, limit: String },

    #[error("the deletes would cascade into rows of {0}; pass --allow-cascade to let them")]
    Cascade(String),

    #[error(
        "this user can't see every table of the database, so nothing can tell whether the deletes would cascade; grant it SELECT on the whole database, or pass --allow-cascade"
    )]
    UnseenReferences,

    #[error(
        "the table has no row that matches {example} as the source has it. Another writer may have changed it, or its key may be spelled otherwise there"
    )]
    Unmatched { example: String },

    #[error("only a full comparison can tell what has changed, because {0}")]
    Drift(String),

    #[error("rows of {0} would be left referring to rows that do not exist")]
    Orphans(String),

    #[error(
        "a reload would renumber or lose the table's own columns {0:?}; use --mode mirror to keep them, or pass --allow-reset"
    )]
    Reset(Vec<String>),

    #[error("column {column:?} can't hold the source's value exactly: {detail}")]
    Inexact { column: String, detail: String },

    #[error(
        "the table takes keys that differ in the source for one key, in {columns:?}, such as {example}; its collation may ignore case, accents or trailing spaces"
    )]
    MergedKeys { columns: Vec<String>, example: String },

    #[error(
        "the changes are stale: the table no longer holds the rows that they were computed from, such as {example}. Compare again"
    )]
    Stale { example: String },

    #[error(
        "the table has {0} of the inserted keys already, so the changes are stale, or a key only changed its spelling. Compare with the table itself"
    )]
    Present(u64),

    #[error(
        "a statement touched {touched} rows where {expected} were expected, perhaps because of a trigger, a rule or another writer: {statement}"
    )]
    RowCount { statement: String, expected: u64, touched: u64 },

    #[error(
        "--verify found that the table would still differ from the source, such as at {example}; a trigger may be changing rows"
    )]
    Unverified { example: String },
}
