//! Makes a folder appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tabdelta_core::{BoxError, ChangeKind, Options};
use tempfile::TempDir;

use super::manifest::FILE_NAME;
use super::storage::{Storage, UNFINISHED};

/// A hidden folder beside the target. Dropped unpublished, it removes itself.
pub(super) struct Staging {
    folder: TempDir,
    target: PathBuf,
    overwrite: bool,
}

impl Staging {
    pub fn beside(target: &Path, overwrite: bool, options: &Options) -> Result<Staging, BoxError> {
        let place = Storage::at(target)?;
        if let Storage::Remote(_) = place {
            place.replaceable(overwrite)?;
            return Ok(Staging { overwrite, ..Staging::apart(target, options)? });
        }
        // A link to a folder stays a link: the folder itself is replaced.
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        place.replaceable(overwrite)?;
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

    /// In the temporary folder, for files that will be copied to the target one by one.
    pub fn apart(target: &Path, options: &Options) -> Result<Staging, BoxError> {
        let folder = tempfile::Builder::new()
            .prefix(".tabdelta-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(options.temp_dir())?;
        Ok(Staging { folder, target: target.into(), overwrite: false })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn publish(self) -> Result<(), BoxError> {
        let place = Storage::at(&self.target)?;
        let earlier = place.replaceable(self.overwrite)?;
        if let Storage::Remote(_) = place {
            // Objects can't be renamed together, so the manifest goes first and comes last.
            let mut names = Storage::Local(self.path().into()).names()?;
            names.sort_by_key(|name| name == FILE_NAME);
            let marker = [UNFINISHED.to_string()];
            place.put(UNFINISHED, tempfile::tempfile_in(self.path())?)?;
            place.remove(
                &earlier.into_iter().filter(|name| name != UNFINISHED).collect::<Vec<_>>(),
            )?;
            names
                .iter()
                .try_for_each(|name| place.put(name, File::open(self.path().join(name))?))?;
            return Ok(place.remove(&marker)?);
        }
        File::open(self.path())?.sync_all()?;
        let parent = self.target.parent().ok_or("it has no parent folder")?;
        fs::create_dir_all(parent)?;
        if !earlier.is_empty() {
            self.replace(parent)?;
        } else {
            // A writer of parts may have left the folders of the kinds, and only empty ones can go.
            ChangeKind::ALL
                .iter()
                .for_each(|kind| drop(fs::remove_dir(self.target.join(kind.name()))));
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
