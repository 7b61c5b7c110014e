//! Writing files, and Parquet above all.

mod checksum;
mod hidden;
mod part;
mod storable;
mod table;

pub(crate) use checksum::checksum_of;
pub use hidden::Hidden;
pub(crate) use part::PartWriter;
pub use table::ParquetWriter;
