//! A change set's folder, on disk or in object storage.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tabdelta_core::{BoxError, ChangeKind, Options};

use super::manifest::{FILE_NAME, Manifest};
use super::parts::PART_PREFIX;
use crate::remote::Remote;

/// It lies beside files that are being uploaded, and tells them from a user's own.
pub(super) const UNFINISHED: &str = "_tabdelta_unfinished";

pub(super) enum Storage {
    Local(PathBuf),
    Remote(Remote),
}

impl Storage {
    pub fn at(folder: &Path) -> io::Result<Storage> {
        Ok(Remote::at(folder)?.map_or_else(|| Storage::Local(folder.into()), Storage::Remote))
    }

    /// The paths of its files within it.
    pub fn names(&self) -> io::Result<Vec<String>> {
        fn walk(folder: &Path, prefix: &str, names: &mut Vec<String>) -> io::Result<()> {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
                // Only the folders of a change set's kinds are looked into.
                match entry.file_type()?.is_dir()
                    && ChangeKind::ALL.iter().any(|kind| kind.name() == name)
                {
                    true => walk(&entry.path(), &format!("{name}/"), names)?,
                    false => names.push(if entry.path().is_dir() { name + "/" } else { name }),
                }
            }
            Ok(())
        }
        let mut names = Vec::new();
        match self {
            Storage::Remote(remote) => {
                names.extend(remote.list()?.into_iter().map(|(name, _)| name))
            }
            Storage::Local(folder) if folder.is_file() => {
                return Err(io::Error::other("it is a file, and a change set is a folder"));
            }
            Storage::Local(folder) => walk(folder, "", &mut names).or_else(|cause| {
                if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) }
            })?,
        }
        Ok(names)
    }

    /// The files of an earlier change set here, its manifest first. Fails if they may not be replaced.
    pub fn replaceable(&self, overwrite: bool) -> Result<Vec<String>, BoxError> {
        let mut names = self.names()?;
        names.sort_by_key(|name| name != FILE_NAME);
        if names.is_empty() {
            return Ok(names);
        }
        let folder = match self {
            Storage::Local(folder) => folder.clone(),
            Storage::Remote(remote) => remote.path(),
        };
        let listed: Vec<String> = match Manifest::read(&folder, &Options::default()) {
            Ok(manifest) => manifest
                .files
                .into_values()
                .flatten()
                .map(|part| part.path)
                .chain([FILE_NAME.into()])
                .collect(),
            Err(_) if names.iter().all(|name| is_leftover(name, &names)) => Vec::new(),
            Err(_) => {
                return Err(
                    "the folder is not empty and is not a change set, so it is never replaced"
                        .into(),
                );
            }
        };
        match names.iter().find(|name| !listed.contains(name) && !is_leftover(name, &names)) {
            Some(other) => Err(format!("the folder holds {other:?}, which is no part of a change set, so it is never replaced").into()),
            None if overwrite => Ok(names),
            None => Err("it holds a change set already; pass --overwrite to replace it".into()),
        }
    }

    /// Copies a file in. It appears whole or not at all.
    pub fn put(&self, name: &str, mut content: File) -> Result<(), BoxError> {
        match self {
            Storage::Remote(remote) => Ok(remote.bucket.put(&remote.child(name).key, &content)?),
            Storage::Local(folder) => {
                let target = folder.join(name);
                target.parent().map_or(Ok(()), fs::create_dir_all)?;
                // A part counts only once a manifest lists it, and a kill must leave nothing under another name.
                if name != FILE_NAME {
                    let mut copy = File::create(&target)?;
                    return Ok(io::copy(&mut content, &mut copy).and_then(|_| copy.sync_all())?);
                }
                let hidden = crate::PendingFile::beside(&target)?;
                io::copy(&mut content, &mut hidden.file()?)?;
                Ok(hidden.publish()?)
            }
        }
    }

    pub fn remove(&self, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| match self {
            Storage::Remote(remote) => remote.bucket.delete(&remote.child(name).key),
            Storage::Local(folder) => fs::remove_file(folder.join(name)),
        })
    }
}

/// Whether a writer that could not publish in one step has left this among a folder's files.
fn is_leftover(name: &str, names: &[String]) -> bool {
    let mut endings = ChangeKind::ALL.iter().filter_map(|kind| name.strip_prefix(kind.name()));
    let is_unfinished = names.iter().any(|name| name == UNFINISHED);
    name == UNFINISHED
        || endings.any(|rest| {
            rest.starts_with(&format!("/{PART_PREFIX}")) || rest == ".parquet" && is_unfinished
        })
}
