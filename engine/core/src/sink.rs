//! Where changed rows go.

use arrow_array::RecordBatch;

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

/// Takes the changed rows while a diff runs.
///
/// They are provisional: a sink must publish nothing until the diff has returned `Ok`.
pub trait Sink: Sync {
    /// Takes the next rows of a kind. Calls come one at a time, in the order of the rows' table.
    /// Other threads wait meanwhile, so slow work belongs in [`Sink::work`].
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()>;

    /// Does the work that `write` put off. Many threads call this at once.
    fn work(&self) -> Result<()> {
        Ok(())
    }
}
