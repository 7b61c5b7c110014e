//! Opens a change set, and trusts nothing in it that the manifest does not confirm.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use rayon::prelude::*;
use tabdelta_core::{
    BoxError, ChangeKind, Error, Options, ReadError, Result, Source, Splits, read_all,
};

use super::manifest::{Manifest, Part};
use crate::input::Input;
use crate::output::checksum_of;
use crate::parquet::ParquetSource;

/// A change set whose files all match its manifest.
pub struct ChangeSet {
    folder: PathBuf,
    manifest: Manifest,
    /// Indexed by kind.
    tables: Vec<Option<Arc<dyn Source>>>,
}

/// The files of one kind, as one table. There is at least one.
struct Parts {
    files: Vec<ParquetSource>,
    empty_is_null: bool,
}

impl ChangeSet {
    /// Reads the manifest, and verifies each file's length, checksum and number of rows.
    pub fn open(folder: impl AsRef<Path>) -> Result<ChangeSet> {
        Self::open_within(folder, &Options::default())
    }

    /// As `open`, to be read within the memory that `options` allows.
    pub fn open_within(folder: impl AsRef<Path>, options: &Options) -> Result<ChangeSet> {
        let folder = folder.as_ref();
        let verified = Manifest::read(folder, options).and_then(|manifest| {
            manifest.check_counts()?;
            let tables = ChangeKind::ALL.into_par_iter().map(|kind| {
                Ok::<_, BoxError>(
                    Parts::open(folder, &manifest, kind, options)?
                        .map(|parts| Arc::new(parts) as _),
                )
            });
            Ok(ChangeSet {
                tables: tables.collect::<Result<_, _>>()?,
                folder: folder.into(),
                manifest,
            })
        });
        verified.map_err(|cause| Error::ChangeSet { path: folder.into(), cause })
    }

    /// The manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The rows of a kind, as a table for the engine. Only the old versions can be absent.
    pub fn source(&self, kind: ChangeKind) -> Option<&dyn Source> {
        self.tables[kind as usize].as_deref()
    }

    /// The same, to keep.
    pub fn shared(&self, kind: ChangeKind) -> Option<Arc<dyn Source>> {
        self.tables[kind as usize].clone()
    }

    /// The rows of a kind, in order.
    pub fn batches(&self, kind: ChangeKind) -> impl Iterator<Item = Result<RecordBatch>> {
        let batches = self.source(kind).into_iter().flat_map(read_all);
        batches.map(|batch| {
            batch
                .map_err(|error| Error::ChangeSet { path: self.folder.clone(), cause: error.cause })
        })
    }
}

impl Parts {
    fn open(
        folder: &Path,
        manifest: &Manifest,
        kind: ChangeKind,
        options: &Options,
    ) -> Result<Option<Parts>, BoxError> {
        let open = |part: &Part| {
            verify(folder, part, options).map_err(|error| format!("{}: {}", part.path, error.cause))
        };
        let files = manifest.parts(kind).iter().map(open).collect::<Result<Vec<_>, _>>()?;
        if files.windows(2).any(|pair| pair[0].schema() != pair[1].schema()) {
            return Err(format!("the files of its {} differ in their columns", kind.name()).into());
        }
        Ok((!files.is_empty())
            .then_some(Parts { files, empty_is_null: manifest.summary.rules.empty_is_null }))
    }
}

fn verify(folder: &Path, part: &Part, options: &Options) -> Result<ParquetSource, ReadError> {
    if !Path::new(&part.path).components().all(|step| matches!(step, Component::Normal(_))) {
        return Err("the path leads out of the folder".into());
    }
    let input = Input::open(&folder.join(&part.path), options)?;
    let read = checksum_of(&input, input.len())?;
    if read.bytes != part.bytes || read.xxh3_128 != part.xxh3_128 {
        return Err(
            "its checksum is not the one in the manifest, so it was changed or damaged".into()
        );
    }
    let source = ParquetSource::open(input)?;
    match source.row_count().unwrap_or(0) {
        rows if rows == part.rows => Ok(source),
        rows => Err(format!("it has {rows} rows, but the manifest says {}", part.rows).into()),
    }
}

impl Source for Parts {
    fn name(&self) -> &str {
        self.files[0].name()
    }

    fn schema(&self) -> SchemaRef {
        self.files[0].schema()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let splits =
            self.files.iter().map(|file| file.splits(columns)).collect::<Result<Vec<_>, _>>()?;
        Ok(Box::new(splits.into_iter().flatten()))
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.files.iter().try_for_each(Source::confirm_intact)
    }

    fn row_count(&self) -> Option<u64> {
        self.files.iter().map(Source::row_count).sum()
    }

    fn reader_bytes(&self) -> usize {
        self.files.iter().map(Source::reader_bytes).max().unwrap_or(0)
    }

    fn empty_is_null(&self) -> bool {
        self.empty_is_null
    }
}
