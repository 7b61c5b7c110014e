//! An object's copy in a sparse temporary file, which is filled as it is read. So Parquet's unread
//! columns are not fetched, and a second pass fetches nothing.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::{Object, Remote};
use crate::temporary::Region;

const BLOCK_BYTES: u64 = 2 << 20;

/// How many blocks a reader fetches at once when it lacks one.
const BLOCKS_AT_ONCE: usize = 8;

pub(crate) struct Mirror {
    remote: Remote,
    pub object: Object,
    /// Whether each block has been fetched.
    blocks: Vec<Mutex<bool>>,
    /// Whether a folder's listing vouches for it, which saves a request for each of its objects.
    is_listed: bool,
}

impl Mirror {
    pub fn new(remote: Remote, object: Object, is_listed: bool) -> Mirror {
        let blocks = (0..object.length.div_ceil(BLOCK_BYTES)).map(|_| Mutex::new(false)).collect();
        Mirror { remote, object, blocks, is_listed }
    }

    /// Makes sure that the copy has these bytes.
    pub fn fill(&self, copy: &Region, bytes: Range<u64>) -> io::Result<()> {
        let fetch = |block: usize| {
            let mut is_there = self.blocks[block].lock().unwrap_or_else(PoisonError::into_inner);
            let start = block as u64 * BLOCK_BYTES;
            if !*is_there {
                self.remote.bucket.fetch(
                    &self.object,
                    start..self.object.length.min(start + BLOCK_BYTES),
                    copy,
                )?;
                *is_there = true;
            }
            io::Result::Ok(())
        };
        for block in (bytes.start / BLOCK_BYTES) as usize
            ..self.blocks.len().min(bytes.end.div_ceil(BLOCK_BYTES) as usize)
        {
            let is_unclaimed =
                |block: &usize| self.blocks[*block].try_lock().is_ok_and(|is_there| !*is_there);
            let ahead = if is_unclaimed(&block) {
                block + 1..self.blocks.len().min(block + BLOCKS_AT_ONCE)
            } else {
                0..0
            };
            std::thread::scope(|scope| {
                // A block that fails here is tried again by whoever needs it.
                for next in ahead.filter(is_unclaimed) {
                    let _ = std::thread::Builder::new().spawn_scoped(scope, move || fetch(next));
                }
                fetch(block)
            })?;
        }
        Ok(())
    }

    pub fn confirm_unchanged(&self) -> io::Result<()> {
        match self.is_listed || self.remote.find()?.as_ref() == Some(&self.object) {
            true => Ok(()),
            false => Err(io::Error::other("the object was replaced while it was being read")),
        }
    }
}
