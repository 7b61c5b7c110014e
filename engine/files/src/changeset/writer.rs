//! The sink that writes a change set.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use rayon::prelude::*;
use tabdelta_core::{
    BoxError, ChangeKind, Diff, Error, FileContent, Progress, Result, Side, Sink, Summary,
};

use super::folder::Staging;
use super::manifest::{self, FORMAT, FORMAT_VERSION, Manifest, Part, Schemas};
use crate::output::PartWriter;

/// Collects a diff's rows out of sight. Unless it is published, it leaves nothing behind.
pub struct ChangeSetWriter {
    target: PathBuf,
    schemas: Schemas,
    parts: BTreeMap<ChangeKind, PartWriter>,
    staging: Staging,
}

impl ChangeSetWriter {
    /// Fails at once if `target` is taken, or if Parquet can't hold one of the columns.
    pub fn create(target: &Path, overwrite: bool, diff: &Diff<'_>) -> Result<Self> {
        let staging =
            Staging::beside(target, overwrite).map_err(|cause| Error::write(target, cause))?;
        let part = |&kind: &ChangeKind| {
            Ok((
                kind,
                PartWriter::create(
                    File::create_new(staging.path().join(file_name(kind)))?,
                    &diff.schema(kind.side()),
                    diff.options().memory,
                )?,
            ))
        };
        let parts = diff
            .kinds()
            .iter()
            .map(part)
            .collect::<Result<_, BoxError>>()
            .map_err(|cause| Error::write(target, cause))?;
        let [old, new] = [Side::Old, Side::New].map(|side| manifest::columns(&diff.schema(side)));
        Ok(ChangeSetWriter { target: target.into(), schemas: Schemas { old, new }, parts, staging })
    }

    /// Finishes the files, and moves the whole folder into place in one step.
    pub fn publish(self, summary: &Summary, progress: &Progress) -> Result<()> {
        let ChangeSetWriter { target, schemas, parts, staging } = self;
        let finished = parts.into_par_iter().map(|(kind, part)| {
            let (rows, FileContent { bytes, xxh3_128 }) = part
                .finish(|_| Ok(None))
                .map_err(|cause| Error::write(target.join(file_name(kind)), cause))?;
            Ok((kind.name().into(), vec![Part { path: file_name(kind), rows, bytes, xxh3_128 }]))
        });
        let manifest = Manifest {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            created_by: concat!("tabdelta ", env!("CARGO_PKG_VERSION")).into(),
            summary: summary.clone(),
            schemas,
            files: finished.collect::<Result<_>>()?,
        };
        manifest.check_counts().map_err(|cause| Error::Internal(cause.to_string()))?;
        write_manifest(&staging.path().join(manifest::FILE_NAME), &manifest)
            .map_err(|cause| Error::write(target.join(manifest::FILE_NAME), cause))?;
        progress.check()?;
        staging.publish().map_err(|cause| Error::write(&target, cause))
    }

    fn part_failed(&self, kind: ChangeKind, cause: BoxError) -> Error {
        Error::write(self.target.join(file_name(kind)), cause)
    }
}

impl Sink for ChangeSetWriter {
    fn write(&self, kind: ChangeKind, rows: RecordBatch) -> Result<()> {
        self.parts[&kind].push(rows).map_err(|cause| self.part_failed(kind, cause))
    }

    fn work(&self) -> Result<()> {
        self.parts.iter().try_for_each(|(&kind, part)| {
            part.work().map_err(|cause| self.part_failed(kind, cause))
        })
    }
}

fn write_manifest(path: &Path, manifest: &Manifest) -> Result<(), BoxError> {
    let mut file = File::create_new(path)?;
    file.write_all((serde_json::to_string_pretty(manifest)? + "\n").as_bytes())?;
    Ok(file.sync_all()?)
}

fn file_name(kind: ChangeKind) -> String {
    format!("{}.parquet", kind.name())
}
