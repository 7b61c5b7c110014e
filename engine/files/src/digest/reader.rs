//! A digest as OLD.

use std::sync::OnceLock;

use arrow_schema::{DataType, SchemaRef};
use tabdelta_core::{DigestInfo, FileContent, ReadError, Source, Splits};

use super::{DIGEST_VERSION, Description, decode_schema};
use crate::output::checksum_of;
use crate::parquet::ParquetSource;

pub(crate) struct DigestSource {
    file: ParquetSource,
    info: DigestInfo,
    columns: SchemaRef,
    data: FileContent,
    is_whole: OnceLock<bool>,
}

impl DigestSource {
    pub fn open(file: ParquetSource, description: &str) -> Result<Self, ReadError> {
        let damaged = |cause: &dyn std::fmt::Display| format!("the digest is damaged ({cause})");
        let description: serde_json::Value =
            serde_json::from_str(description).map_err(|cause| damaged(&cause))?;
        let version = &description["format_version"];
        if *version != DIGEST_VERSION {
            return Err(format!("the digest has format version {version}, and this release reads version {DIGEST_VERSION}; use the release that made it, or make a new digest").into());
        }
        let Description { info, arrow_schema, data, .. } =
            serde_json::from_value(description).map_err(|cause| damaged(&cause))?;
        let (columns, stored) =
            (decode_schema(&arrow_schema).map_err(|cause| damaged(&cause))?, file.schema());
        let key = info.rules.key.len();
        if stored.fields().len() != key + 1
            || columns.fields().len() < key
            || *stored.field(key).data_type() != DataType::UInt64
        {
            return Err(damaged(&"its columns are not its key and a fingerprint").into());
        }
        // The key's types are the file's own, which may be what Parquet made of the table's.
        let fields = stored.fields()[..key].iter().chain(&columns.fields()[key..]).cloned();
        let columns = arrow_schema::Schema::new(fields.collect::<Vec<_>>()).into();
        Ok(DigestSource { file, info, columns, data, is_whole: OnceLock::new() })
    }
}

impl Source for DigestSource {
    fn name(&self) -> &str {
        self.file.name()
    }

    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let key = self.info.rules.key.len();
        self.file.splits(&columns.iter().map(|&at| at.min(key)).collect::<Vec<_>>())
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.file.confirm_intact()?;
        match self.is_whole.get_or_init(|| {
            checksum_of(&self.file.input, self.data.bytes).is_ok_and(|found| found == self.data)
        }) {
            true => Ok(()),
            false => Err("the digest is damaged (its checksum does not match)".into()),
        }
    }

    fn row_count(&self) -> Option<u64> {
        self.file.row_count()
    }

    fn reader_bytes(&self) -> usize {
        self.file.reader_bytes()
    }

    fn digest(&self) -> Option<&DigestInfo> {
        Some(&self.info)
    }

    fn primary_key(&self) -> Vec<String> {
        self.info.rules.key.clone()
    }

    fn empty_is_null(&self) -> bool {
        self.info.rules.empty_is_null
    }
}
