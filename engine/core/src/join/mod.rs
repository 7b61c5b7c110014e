//! The joins. They hold hashes and positions, never rows.

mod entries;
mod index;
mod multiset;

pub use entries::Block;
pub(crate) use entries::Fate;
pub(crate) use index::Repeat;
pub use index::{Index, Matches};
pub(crate) use multiset::Partitions;
