//! Where changed rows go.

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;

use crate::{Result, Side};

/// The four streams of rows that a diff yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    /// Rows that only NEW has.
    Inserts,
    /// The new versions of changed rows.
    Updates,
    /// Rows that only OLD has.
    Deletes,
    /// The old versions of changed rows.
    Before,
}

impl ChangeKind {
    /// Every kind, in the order of the enum.
    pub const ALL: [ChangeKind; 4] = [Self::Inserts, Self::Updates, Self::Deletes, Self::Before];

    /// The kind's name in a change set.
    pub fn name(self) -> &'static str {
        ["inserts", "updates", "deletes", "before"][self as usize]
    }

    /// The side whose rows and columns this kind has.
    pub fn side(self) -> Side {
        match self {
            Self::Inserts | Self::Updates => Side::New,
            Self::Deletes | Self::Before => Side::Old,
        }
    }
}

/// Updated rows, with their two versions side by side.
#[derive(Clone, Debug)]
pub struct Pairs {
    /// The old versions, in OLD's order.
    pub old: RecordBatch,
    /// The new version of each.
    pub new: RecordBatch,
    /// One for each compared column that is not part of the key.
    pub cells: Vec<ChangedCells>,
}

/// Where one column of some [`Pairs`] changed.
#[derive(Clone, Debug)]
pub struct ChangedCells {
    /// The column's position in the old and in the new versions.
    pub positions: [usize; 2],
    /// Whether it differs in each row.
    pub rows: BooleanBuffer,
}

/// Takes the changed rows while a diff runs.
///
/// They are provisional: a sink must publish nothing until the diff has returned `Ok`.
pub trait Sink: Sync {
    /// Takes the next rows of a kind. Calls come one at a time, in the order of the rows' table;
    /// under a tolerance or a condition, updates come in OLD's order.
    /// Other threads wait meanwhile, so slow work belongs in [`Sink::work`].
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()>;

    /// Whether [`Sink::write_pairs`] is wanted, which costs a sort of the updates.
    fn wants_pairs(&self) -> bool {
        false
    }

    /// Takes the updates once more, beside their old versions, if the diff has those.
    fn write_pairs(&self, _pairs: &Pairs) -> Result<()> {
        Ok(())
    }

    /// Does the work that `write` put off. Many threads call this at once.
    fn work(&self) -> Result<()> {
        Ok(())
    }
}

/// Each of several sinks gets every row.
impl Sink for Vec<&dyn Sink> {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.iter().try_for_each(|sink| sink.write(kind, rows.clone()))
    }

    fn wants_pairs(&self) -> bool {
        self.iter().any(|sink| sink.wants_pairs())
    }

    fn write_pairs(&self, pairs: &Pairs) -> Result<()> {
        self.iter().try_for_each(|sink| sink.write_pairs(pairs))
    }

    fn work(&self) -> Result<()> {
        self.iter().try_for_each(|sink| sink.work())
    }
}
