//! The heart of tabdelta: what "the same" means, row fingerprints and the join.
//! It knows no file format and never prints.
//!
//! Three types cooperate. A [`Source`] yields a table's Arrow batches in splits that can be read
//! in parallel. A [`Diff`] matches the columns of two sources under [`Options`], then runs on the
//! current rayon pool. It hands the changed rows to a [`Sink`] and returns a [`Summary`].
//!
//! Programs should depend on the `tabdelta` crate, which adds files and change sets.

mod budget;
mod cell;
mod compact;
mod diff;
mod digest;
mod error;
mod fingerprint;
mod join;
mod options;
mod pipeline;
mod progress;
mod rules;
mod sink;
mod source;
mod spill;

mod stream;
mod summary;
mod table;

pub use budget::{Budget, TooLarge};
pub use cell::{parse_boolean, read_times};
pub use compact::join_batches;
pub use diff::{Diff, first_rows, quoted};
pub use digest::{DigestInfo, DigestPlan, FINGERPRINT, FileContent};
pub use error::{BoxError, Duplicate, Error, Place, ReadError, Result, TableName, catch_panic};
pub use options::{Options, Tuning};
pub use progress::{Progress, Stage};
pub use rules::{
    Mixed, PACKED_INTERVAL, Tag, Zone, find_column, fold_name, loosely_typed, match_columns,
    parse_zone,
};
pub use sink::{ChangeKind, Sink};
pub use source::{Batches, RecordSource, RowId, Side, Source, Split, Splits, pick_rows, read_all};
pub use spill::RowStore;
pub use stream::StreamSource;
pub use summary::{
    CellChange, ChangedRow, ColumnChanges, Counts, Retyped, Rules, Sample, SchemaChanges, Summary,
};

/// The hot loops, exposed for benchmarks alone.
#[doc(hidden)]
pub mod kernels {
    pub use crate::fingerprint::{Hashes, RowHasher};
    pub use crate::join::{Block, Index, Matches};
    pub use crate::rules::Plan;
}
