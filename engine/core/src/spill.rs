//! Bytes put aside for later: in memory up to a limit, then in a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, OnceLock};

use xxhash_rust::xxh3::xxh3_64;

use crate::pipeline::lock;
use crate::{BoxError, Error, Result};

pub(crate) struct Spill {
    /// It has no name, so no other user can open it, and it goes when the process does.
    file: OnceLock<File>,
    space: Mutex<Space>,
}

struct Space {
    memory_left: usize,
    file_end: u64,
}

/// The receipt for some bytes.
pub(crate) enum Stored {
    Memory(Vec<u8>),
    File { offset: u64, length: usize, checksum: u64 },
}

impl Spill {
    pub fn new(memory: usize) -> Self {
        Spill {
            file: OnceLock::new(),
            space: Mutex::new(Space { memory_left: memory, file_end: 0 }),
        }
    }

    pub fn put(&self, mut bytes: Vec<u8>) -> Result<Stored> {
        let mut space = lock(&self.space);
        if let Some(left) = space.memory_left.checked_sub(bytes.len()) {
            space.memory_left = left;
            bytes.shrink_to_fit();
            return Ok(Stored::Memory(bytes));
        }
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let created = tempfile::tempfile().map_err(failed)?;
                self.file.get_or_init(|| created)
            }
        };
        let offset = space.file_end;
        space.file_end += bytes.len() as u64;
        drop(space);
        file.write_all_at(&bytes, offset).map_err(failed)?;
        Ok(Stored::File { offset, length: bytes.len(), checksum: xxh3_64(&bytes) })
    }

    pub fn get<'a>(&self, stored: &'a Stored) -> Result<Cow<'a, [u8]>> {
        match *stored {
            Stored::Memory(ref bytes) => Ok(bytes.into()),
            Stored::File { offset, length, checksum } => {
                let mut bytes = vec![0; length];
                let file = self.file.get().ok_or_else(|| failed("it is gone"))?;
                file.read_exact_at(&mut bytes, offset).map_err(failed)?;
                match xxh3_64(&bytes) == checksum {
                    true => Ok(bytes.into()),
                    false => Err(failed("it no longer holds what was written")),
                }
            }
        }
    }
}

pub(crate) fn failed(cause: impl Into<BoxError>) -> Error {
    Error::TempFile { cause: cause.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_to_the_file_is_noticed() {
        let spill = Spill::new(4);
        let stored = [b"abc", b"def", b"ghi"].map(|bytes| spill.put(bytes.to_vec()).unwrap());
        spill.file.get().unwrap().write_all_at(b"E", 1).unwrap();
        assert_eq!(*spill.get(&stored[0]).unwrap(), *b"abc");
        assert!(matches!(spill.get(&stored[1]), Err(Error::TempFile { .. })));
        assert_eq!(*spill.get(&stored[2]).unwrap(), *b"ghi");
    }
}
