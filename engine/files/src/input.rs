//! An open file that many threads read at once.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use tabdelta_core::ReadError;

/// Reads by position, so that clones share no offset and no pages are mapped.
#[derive(Clone)]
pub(crate) struct Input {
    name: Arc<str>,
    file: Arc<File>,
    stamp: Stamp,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    length: u64,
    /// Unlike the time of modification, a writer can't set this back.
    changed: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        Stamp { length: metadata.len(), changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }
}

impl Input {
    pub fn open(path: &Path) -> Result<Input, ReadError> {
        // Asked before opening, because opening a pipe waits for its writer.
        let kind = path.metadata()?.file_type();
        if !kind.is_file() {
            let what = if kind.is_dir() { "a folder" } else { "a pipe or a device" };
            return Err(format!("it is {what}, and only regular files can be compared").into());
        }
        let file = File::open(path)?;
        Ok(Input {
            name: path.to_string_lossy().into(),
            stamp: file.metadata()?.into(),
            file: Arc::new(file),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length when the file was opened.
    pub fn len(&self) -> u64 {
        self.stamp.length
    }

    /// Exactly these bytes. A damaged length fails before anything is allocated.
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.read_with_room(offset, length, 0)
    }

    /// As `read`, with capacity for `room` more bytes.
    pub fn read_with_room(&self, offset: u64, length: usize, room: usize) -> io::Result<Vec<u8>> {
        let cut_short =
            || io::Error::new(io::ErrorKind::UnexpectedEof, "it refers to bytes past its end");
        if offset.checked_add(length as u64).is_none_or(|end| end > self.len()) {
            return Err(cut_short());
        }
        let mut bytes = Vec::with_capacity(length + room);
        while bytes.len() < length {
            let at = offset + bytes.len() as u64;
            let read = rustix::io::retry_on_intr(|| {
                rustix::io::pread(&self.file, rustix::buffer::spare_capacity(&mut bytes), at)
            })?;
            if read == 0 {
                return Err(cut_short());
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn reader_from(&self, offset: u64) -> Reader {
        Reader { file: self.file.clone(), offset }
    }

    pub fn confirm_unchanged(&self) -> Result<(), ReadError> {
        match Stamp::from(self.file.metadata()?) == self.stamp {
            true => Ok(()),
            false => Err("the file changed while it was being read".into()),
        }
    }
}

pub(crate) struct Reader {
    file: Arc<File>,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
