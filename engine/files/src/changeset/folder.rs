//! Makes a folder appear whole or not at all.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tabdelta_core::BoxError;
use tempfile::TempDir;

use super::manifest::{FILE_NAME, Manifest};

/// A hidden folder beside the target. Dropped unpublished, it removes itself.
pub(super) struct Staging {
    folder: TempDir,
    target: PathBuf,
    overwrite: bool,
}

impl Staging {
    pub fn beside(target: &Path, overwrite: bool) -> Result<Staging, BoxError> {
        // A link to a folder stays a link: the folder itself is replaced.
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        holds_change_set(&target, overwrite)?;
        let home = target
            .ancestors()
            .skip(1)
            .find(|folder| folder.exists())
            .ok_or("it has no parent folder")?;
        let folder = tempfile::Builder::new().prefix(".tabdelta-").tempdir_in(home)?;
        if let Ok(existing) = target.metadata() {
            fs::set_permissions(&folder, existing.permissions())?;
        }
        Ok(Staging { folder, target, overwrite })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn publish(self) -> Result<(), BoxError> {
        File::open(self.path())?.sync_all()?;
        let parent = self.target.parent().ok_or("it has no parent folder")?;
        fs::create_dir_all(parent)?;
        if holds_change_set(&self.target, self.overwrite)? {
            self.replace(parent)?;
        } else {
            // This fails unless the target is still absent or empty.
            fs::rename(self.path(), &self.target)?;
        }
        Ok(File::open(parent)?.sync_all()?)
    }

    fn replace(&self, parent: &Path) -> Result<(), BoxError> {
        // After an exchange the staging folder holds the earlier change set, and takes it along.
        if renameat_with(CWD, self.path(), CWD, &self.target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        // Network file systems can't exchange, so there the target is absent for a moment.
        let earlier = tempfile::Builder::new().prefix(".tabdelta-").tempdir_in(parent)?;
        fs::rename(&self.target, &earlier)?;
        fs::rename(self.path(), &self.target)
            .or_else(|cause| fs::rename(&earlier, &self.target).and(Err(cause)))?;
        Ok(())
    }
}

/// Whether the target holds an earlier change set. Fails if it may not be replaced.
fn holds_change_set(target: &Path, overwrite: bool) -> Result<bool, BoxError> {
    let entries = match fs::read_dir(target) {
        Ok(entries) => entries.collect::<Result<Vec<_>, _>>()?,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
        Err(_) if target.is_file() => {
            return Err("it is a file, and a change set is a folder".into());
        }
        Err(cause) => return Err(cause.into()),
    };
    if entries.is_empty() {
        return Ok(false);
    }
    let manifest = Manifest::read(target)
        .map_err(|_| "the folder is not empty and is not a change set, so it is never replaced")?;
    let is_listed = |entry: &fs::DirEntry| {
        let mut names =
            manifest.files.values().flatten().map(|part| part.path.as_str()).chain([FILE_NAME]);
        names.any(|name| entry.file_name() == name) && !entry.path().is_dir()
    };
    match entries.iter().find(|entry| !is_listed(entry)) {
        Some(other) => Err(format!(
            "the folder holds {:?}, which is no part of a change set, so it is never replaced",
            other.file_name()
        )
        .into()),
        None if overwrite => Ok(true),
        None => Err("it holds a change set already; pass --overwrite to replace it".into()),
    }
}
