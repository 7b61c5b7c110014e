//! The change set: a folder of Parquet files and their manifest. `docs/change-set.md` is the
//! specification.

mod folder;
mod manifest;
mod parts;
mod reader;
mod storage;
mod writer;

pub use manifest::{Column, FORMAT_VERSION, Manifest, Part, Schemas};
pub use parts::{clear_for_parts, join_parts};
pub use reader::ChangeSet;
pub use writer::ChangeSetWriter;
