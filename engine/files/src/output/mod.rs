//! Writing files, and Parquet above all.

mod checksum;
mod part;
mod pending;
mod storable;
mod table;

pub(crate) use checksum::checksum_of;
pub(crate) use part::PartWriter;
pub use pending::PendingFile;
pub use table::ParquetWriter;
