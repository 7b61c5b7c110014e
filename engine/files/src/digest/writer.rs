//! The sink that writes a digest.

use std::path::Path;

use arrow_array::RecordBatch;
use parquet::file::metadata::KeyValue;
use tabdelta_core::{ChangeKind, DigestPlan, Error, Options, Result, Sink};

use super::{DIGEST_VERSION, Description, METADATA_KEY, encode_schema};
use crate::input::Input;
use crate::output::{PartWriter, PendingFile};
use crate::remote::Remote;

/// Collects a digest's rows in a hidden file. Unless it is published, it leaves nothing behind.
pub struct DigestWriter<'a> {
    plan: &'a DigestPlan,
    part: PartWriter,
    file: PendingFile,
}

impl<'a> DigestWriter<'a> {
    /// Fails at once if `target` is anything but absent or a digest.
    pub fn create(target: &Path, plan: &'a DigestPlan, options: &Options) -> Result<Self> {
        let file = beside(target, options)?;
        let part = PartWriter::create(file.file()?, &plan.rows, options.memory)
            .map_err(|cause| file.failed(cause))?;
        Ok(DigestWriter { plan, part, file })
    }

    /// A copy of a digest that still holds.
    pub fn copy(digest: &Path, target: &Path, options: &Options) -> Result<PendingFile> {
        let file = beside(target, options)?;
        let mut copy = file.file()?;
        let digest = Input::open(digest, options).map_err(|error| file.failed(error.cause))?;
        std::io::copy(&mut digest.buffered(), &mut copy).map_err(|cause| file.failed(cause))?;
        Ok(file)
    }

    /// Ends the file, which has yet to take its name.
    pub fn finish(self) -> Result<PendingFile> {
        let DigestWriter { plan, part, file } = self;
        let describe = |data| {
            let description = Description {
                format_version: DIGEST_VERSION,
                info: plan.info.clone(),
                columns: plan.columns.fields().iter().map(|field| field.name().clone()).collect(),
                arrow_schema: encode_schema(&plan.columns)?,
                data,
            };
            Ok(Some(KeyValue::new(METADATA_KEY.into(), serde_json::to_string(&description)?)))
        };
        part.finish(describe).map_err(|cause| file.failed(cause))?;
        Ok(file)
    }
}

fn beside(target: &Path, options: &Options) -> Result<PendingFile> {
    let remote = Remote::at(target).map_err(|cause| Error::write(target, cause))?;
    let exists = remote
        .as_ref()
        .map_or(Ok(target.exists()), |remote| remote.find().map(|object| object.is_some()));
    match exists.map_err(|cause| Error::write(target, cause))?
        && crate::open_digest(target, options).is_none()
    {
        true => Err(Error::write(
            target,
            "something that is not a digest has that name, so it is never replaced",
        )),
        false => remote.map_or_else(
            || PendingFile::beside(target),
            |remote| PendingFile::for_object(remote, options),
        ),
    }
}

impl Sink for DigestWriter<'_> {
    fn write(&self, _: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.part.push(rows).map_err(|cause| self.file.failed(cause))
    }

    fn work(&self) -> Result<()> {
        self.part.work().map_err(|cause| self.file.failed(cause))
    }
}
