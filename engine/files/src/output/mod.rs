//! Writing Parquet, for change sets and digests alike.

mod checksum;
mod part;
mod storable;

pub(crate) use checksum::checksum_of;
pub(crate) use part::PartWriter;
