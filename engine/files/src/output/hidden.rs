//! Makes a file appear whole or not at all.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tabdelta_core::{BoxError, Error, Result};
use tempfile::NamedTempFile;

/// A file beside its target, under a hidden name. Dropped unpublished, it removes itself.
pub struct Hidden {
    file: NamedTempFile,
    target: PathBuf,
}

impl Hidden {
    /// It will have the permissions of the file that it replaces. A link to that stays a link.
    pub fn beside(target: &Path) -> Result<Hidden> {
        let create = || -> Result<Hidden, BoxError> {
            let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
            let permissions = match target.metadata() {
                Ok(existing) if !existing.is_file() => {
                    return Err("it is not a file, so it is never replaced".into());
                }
                existing => {
                    existing.map_or(Permissions::from_mode(0o666), |file| file.permissions())
                }
            };
            let folder = target.parent().ok_or("it has no parent folder")?;
            let file = tempfile::Builder::new()
                .prefix(".tabdelta-")
                .permissions(permissions)
                .tempfile_in(folder);
            Ok(Hidden {
                file: file.map_err(|cause| {
                    format!("its folder can't be written to ({})", cause.kind())
                })?,
                target,
            })
        };
        create().map_err(|cause| Error::write(target, cause))
    }

    /// A handle to write through.
    pub fn file(&self) -> Result<File> {
        self.file.as_file().try_clone().map_err(|cause| self.failed(cause))
    }

    /// A failure to write it.
    pub fn failed(&self, cause: impl Into<BoxError>) -> Error {
        Error::write(&self.target, cause)
    }

    /// Makes it durable, and puts it in place in one step.
    pub fn publish(self) -> Result<()> {
        let Hidden { file, target } = self;
        let publish = || -> Result<(), BoxError> {
            file.as_file().sync_all()?;
            file.persist(&target)?;
            Ok(target.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?)
        };
        publish().map_err(|cause| Error::write(&target, cause))
    }
}
