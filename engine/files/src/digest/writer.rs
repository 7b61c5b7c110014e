//! The sink that writes a digest.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::file::metadata::KeyValue;
use tabdelta_core::{BoxError, ChangeKind, DigestPlan, Error, Options, Result, Sink};
use tempfile::TempPath;

use super::{DIGEST_VERSION, Description, METADATA_KEY, encode_schema};
use crate::output::PartWriter;

/// Collects a digest's rows in a hidden file. Unless it is published, it leaves nothing behind.
pub struct DigestWriter<'a> {
    plan: &'a DigestPlan,
    part: PartWriter,
    file: FinishedDigest,
}

/// A whole digest that has yet to take its name.
pub struct FinishedDigest {
    hidden: TempPath,
    target: PathBuf,
}

impl<'a> DigestWriter<'a> {
    /// Fails at once if `target` is anything but absent or a digest.
    pub fn create(target: &Path, plan: &'a DigestPlan, options: &Options) -> Result<Self> {
        let create = || -> Result<Self, BoxError> {
            let (file, finished) = FinishedDigest::beside(target, options)?;
            Ok(DigestWriter {
                plan,
                part: PartWriter::create(file, &plan.rows, options.memory)?,
                file: finished,
            })
        };
        create().map_err(|cause| Error::write(target, cause))
    }

    /// Ends the file and makes it durable.
    pub fn finish(self) -> Result<FinishedDigest> {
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
        part.finish(describe).map_err(|cause| Error::write(&file.target, cause))?;
        Ok(file)
    }
}

impl FinishedDigest {
    /// A copy of a digest that still holds.
    pub fn copy(digest: &Path, target: &Path, options: &Options) -> Result<Self> {
        let copy = || -> Result<Self, BoxError> {
            let (mut file, finished) = Self::beside(target, options)?;
            std::io::copy(&mut File::open(digest)?, &mut file)?;
            file.sync_all()?;
            Ok(finished)
        };
        copy().map_err(|cause| Error::write(target, cause))
    }

    fn beside(target: &Path, options: &Options) -> Result<(File, Self), BoxError> {
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let existing = target.metadata().ok();
        if existing.as_ref().is_some_and(|file| {
            !file.is_file()
                || !crate::open(&target, &[], options).is_ok_and(|source| source.digest().is_some())
        }) {
            return Err(
                "something that is not a digest has that name, so it is never replaced".into()
            );
        }
        let folder = target.parent().ok_or("it has no parent folder")?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |file| file.permissions());
        let (file, hidden) = tempfile::Builder::new()
            .prefix(".tabdelta-")
            .permissions(permissions)
            .tempfile_in(folder)
            .map_err(|cause| cause.kind().to_string())?
            .into_parts();
        Ok((file, FinishedDigest { hidden, target }))
    }

    /// Puts it in place of any earlier digest, in one step.
    pub fn publish(self) -> Result<()> {
        let FinishedDigest { hidden, target } = self;
        let synced = |()| target.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all());
        hidden
            .persist(&target)
            .map_err(Into::into)
            .and_then(synced)
            .map_err(|cause| Error::write(&target, cause))
    }
}

impl Sink for DigestWriter<'_> {
    fn write(&self, _: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.part.push(rows).map_err(|cause| Error::write(&self.file.target, cause))
    }

    fn work(&self) -> Result<()> {
        self.part.work().map_err(|cause| Error::write(&self.file.target, cause))
    }
}
