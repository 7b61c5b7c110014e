//! The joins. They hold hashes and positions, never rows.

mod index;
mod multiset;

pub use index::{Entry, Index, Matches};
pub(crate) use index::{Fate, Repeat};
pub(crate) use multiset::Partitions;
