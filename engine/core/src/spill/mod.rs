//! Bytes put aside for later: in memory up to a limit, then in temporary files.

mod buckets;
mod by_row;
mod sorter;
mod spool;
mod store;

use std::fs::{File, Permissions};
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use rustix::fs::{Advice, fadvise};
use xxhash_rust::xxh3::xxh3_64;

use crate::pipeline::lock;
use crate::{BoxError, Error, Options, Result};
pub(crate) use buckets::Buckets;
pub(crate) use by_row::ByRow;
pub(crate) use sorter::Sorter;
pub(crate) use spool::Spool;
pub use store::Rows;

/// A file takes one write at a time, so threads have their own, up to this many.
const FILES: usize = 8;

pub(crate) struct Spill {
    /// They have no names, so no other user can open them, and they go when the process does.
    files: [OnceLock<File>; FILES],
    folder: PathBuf,
    space: Mutex<Space>,
}

struct Space {
    memory_left: usize,
    file_ends: [u64; FILES],
}

/// The receipt for some bytes.
pub(crate) enum Stored {
    Memory(Box<[u8]>),
    File { number: u8, offset: u64, length: usize, checksum: u64 },
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Stored::Memory(bytes) => bytes.len(),
            Stored::File { length, .. } => *length,
        }
    }
}

impl Spill {
    pub fn new(memory: usize, options: &Options) -> Self {
        let space =
            Space { memory_left: memory.min(options.tuning.spill_after), file_ends: [0; FILES] };
        Spill { files: Default::default(), folder: options.temp_dir(), space: Mutex::new(space) }
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Stored> {
        let mut space = lock(&self.space);
        if let Some(left) = space.memory_left.checked_sub(bytes.len()) {
            space.memory_left = left;
            drop(space);
            return Ok(Stored::Memory(bytes.into()));
        }
        let number = rayon::current_thread_index().unwrap_or(0) % FILES;
        let file = match self.files[number].get() {
            Some(file) => file,
            None => {
                let private =
                    |file: File| file.set_permissions(Permissions::from_mode(0o600)).map(|()| file);
                let created = tempfile::tempfile_in(&self.folder)
                    .and_then(private)
                    .map_err(|cause| self.failed(cause))?;
                self.files[number].get_or_init(|| created)
            }
        };
        let offset = space.file_ends[number];
        space.file_ends[number] += bytes.len() as u64;
        drop(space);
        file.write_all_at(bytes, offset).map_err(|cause| self.failed(cause))?;
        Ok(Stored::File {
            number: number as u8,
            offset,
            length: bytes.len(),
            checksum: xxh3_64(bytes),
        })
    }

    /// Has the kernel start to read these bytes, which it can't foresee, since they lie scattered.
    pub fn will_get(&self, stored: &Stored) {
        if let Stored::File { number, offset, length, .. } = *stored
            && let Some(file) = self.files[usize::from(number)].get()
        {
            // The read itself reports any trouble.
            let _ = fadvise(file, offset, NonZeroU64::new(length as u64), Advice::WillNeed);
        }
    }

    /// Fills `bytes`, which has the stored length.
    pub fn get_into(&self, stored: &Stored, bytes: &mut [u8]) -> Result<()> {
        match *stored {
            Stored::Memory(ref kept) => bytes.copy_from_slice(kept),
            Stored::File { number, offset, checksum, .. } => {
                let file = self.files[usize::from(number)]
                    .get()
                    .ok_or_else(|| self.failed("it is gone"))?;
                file.read_exact_at(bytes, offset).map_err(|cause| self.failed(cause))?;
                if xxh3_64(bytes) != checksum {
                    return Err(self.failed("it no longer holds what was written"));
                }
            }
        }
        Ok(())
    }

    fn failed(&self, cause: impl Into<BoxError>) -> Error {
        Error::TempFile { folder: self.folder.clone(), cause: cause.into() }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_file_has_no_name_and_damage_to_it_is_noticed() {
        let spill = Spill::new(4, &Options::default());
        let stored = [b"abc", b"def", b"ghi"].map(|bytes| spill.put(bytes).unwrap());
        let file = spill.files[0].get().unwrap();
        assert_eq!(
            (file.metadata().unwrap().nlink(), file.metadata().unwrap().mode() & 0o077),
            (0, 0)
        );
        file.write_all_at(b"E", 1).unwrap();
        let read = stored.map(|stored| {
            let mut bytes = [0; 3];
            spill.get_into(&stored, &mut bytes).ok().map(|()| bytes)
        });
        assert_eq!(read, [Some(*b"abc"), None, Some(*b"ghi")]);
    }
}
