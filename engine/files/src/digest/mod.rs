//! The digest: each key of a table with its row's fingerprint, in Parquet. `docs/digests.md` is
//! the specification.

mod reader;
mod writer;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tabdelta_core::{BoxError, DigestInfo, FileContent};

pub(crate) use reader::DigestSource;
pub use writer::DigestWriter;

/// The version of the format that this release writes and reads. It covers the
/// canonical encoding and the fingerprint too.
pub const DIGEST_VERSION: u32 = 2;

/// The key of the Parquet metadata that makes a file a digest.
pub(crate) const METADATA_KEY: &str = "tabdelta.digest";

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    #[serde(flatten)]
    info: DigestInfo,
    /// The names of the key and of the fingerprinted columns, for people.
    columns: Vec<String>,
    /// Their fields, as an Arrow IPC stream in hexadecimal.
    arrow_schema: String,
    /// The file up to its footer's indexes, since Parquet's pages have no checksum here.
    data: FileContent,
}

fn encode_schema(schema: &Schema) -> Result<String, BoxError> {
    Ok(hex::encode(StreamWriter::try_new(Vec::new(), schema)?.into_inner()?))
}

fn decode_schema(text: &str) -> Result<SchemaRef, BoxError> {
    Ok(StreamReader::try_new(&hex::decode(text)?[..], None)?.schema())
}
