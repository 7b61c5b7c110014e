//! The sink that writes a change set.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use rayon::prelude::*;
use tabdelta_core::{
    BoxError, ChangeKind, CommitPoint, Diff, Error, FileContent, Options, Progress, Result, Sink,
    Summary,
};

use super::folder::Staging;
use super::manifest::{self, FORMAT, FORMAT_VERSION, Manifest, Part, Schemas};
use super::parts::PART_PREFIX;
use super::storage::Storage;
use crate::output::PartWriter;

/// Collects a diff's rows out of sight. Unless it is published, it leaves nothing behind.
pub struct ChangeSetWriter {
    target: PathBuf,
    /// What follows a kind's name in the path of its file.
    suffix: String,
    schemas: Schemas,
    parts: BTreeMap<ChangeKind, PartWriter>,
    staging: Staging,
}

impl ChangeSetWriter {
    /// Fails at once if `target` is taken, or if Parquet can't hold one of the columns.
    pub fn create(target: &Path, overwrite: bool, diff: &Diff<'_>) -> Result<Self> {
        let schemas: Vec<_> = diff.kinds().iter().map(|kind| diff.schema(kind.side())).collect();
        Self::with_schemas(target, overwrite, &schemas, diff.options())
    }

    /// The same, given the columns of each kind in order, with or without the old versions.
    pub fn with_schemas(
        target: &Path,
        overwrite: bool,
        schemas: &[SchemaRef],
        options: &Options,
    ) -> Result<Self> {
        Self::within(
            Staging::beside(target, overwrite, options),
            target,
            ".parquet".into(),
            schemas,
            options,
        )
    }

    /// For one of the parts that [`join_parts`](crate::join_parts) makes a change set of.
    pub fn for_part(
        target: &Path,
        name: &str,
        schemas: &[SchemaRef],
        options: &Options,
    ) -> Result<Self> {
        Self::within(
            Staging::apart(target, options),
            target,
            format!("/{PART_PREFIX}{name}.parquet"),
            schemas,
            options,
        )
    }

    fn within(
        staging: Result<Staging, BoxError>,
        target: &Path,
        suffix: String,
        schemas: &[SchemaRef],
        options: &Options,
    ) -> Result<Self> {
        let staging = staging.map_err(|cause| Error::write(target, cause))?;
        let part = |(kind, schema): (ChangeKind, &SchemaRef)| {
            Ok((
                kind,
                PartWriter::create(
                    File::create_new(staging.path().join(file_name(kind)))?,
                    schema,
                    options.memory,
                )?,
            ))
        };
        let parts = ChangeKind::ALL
            .into_iter()
            .zip(schemas)
            .map(part)
            .collect::<Result<_, BoxError>>()
            .map_err(|cause| Error::write(target, cause))?;
        let [old, new] = [ChangeKind::Deletes, ChangeKind::Inserts]
            .map(|kind| manifest::columns(&schemas[kind as usize]));
        Ok(ChangeSetWriter {
            target: target.into(),
            suffix,
            schemas: Schemas { old, new },
            parts,
            staging,
        })
    }

    /// Finishes the files, and moves the whole folder into place in one step.
    pub fn publish(self, summary: &Summary, progress: &Progress) -> Result<()> {
        self.publish_at(summary, &mut progress.commit_point())
    }

    /// Publishes it as one of the steps by which a job takes effect.
    pub fn publish_at(self, summary: &Summary, point: &mut CommitPoint<'_>) -> Result<()> {
        let (target, staging, manifest) = self.finish(summary)?;
        write_manifest(&staging.path().join(manifest::FILE_NAME), &manifest)
            .map_err(|cause| Error::write(target.join(manifest::FILE_NAME), cause))?;
        point.step(format!("writing the change set to {}", target.display()), || {
            staging.publish().map_err(|cause| Error::write(&target, cause))
        })
    }

    /// Finishes a part's files, and copies them into the folders of their kinds.
    pub fn publish_part(self, summary: &Summary) -> Result<Manifest> {
        let (target, staging, manifest) = self.finish(summary)?;
        let copy = |(kind, part): (ChangeKind, &Part)| {
            Storage::at(&target)?.put(&part.path, File::open(staging.path().join(file_name(kind)))?)
        };
        let mut parts = ChangeKind::ALL
            .into_iter()
            .flat_map(|kind| manifest.parts(kind).iter().map(move |part| (kind, part)));
        parts.try_for_each(copy).map_err(|cause| Error::write(&target, cause))?;
        Ok(manifest)
    }

    fn finish(self, summary: &Summary) -> Result<(PathBuf, Staging, Manifest)> {
        let ChangeSetWriter { target, suffix, schemas, parts, staging } = self;
        let finished = parts.into_par_iter().map(|(kind, part)| {
            let (rows, FileContent { bytes, xxh3_128 }) = part
                .finish(|_| Ok(None))
                .map_err(|cause| Error::write(target.join(file_name(kind)), cause))?;
            Ok((
                kind.name().into(),
                vec![Part { path: format!("{}{suffix}", kind.name()), rows, bytes, xxh3_128 }],
            ))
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
        Ok((target, staging, manifest))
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
    file.write_all(manifest.to_json()?.as_bytes())?;
    Ok(file.sync_all()?)
}

fn file_name(kind: ChangeKind) -> String {
    format!("{}.parquet", kind.name())
}
