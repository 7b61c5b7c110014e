//! An open file that many threads read at once.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tabdelta_core::{Budget, FileContent, Options, ReadError};

/// Reads by position, so that clones share no offset and no pages are mapped.
#[derive(Clone)]
pub(crate) struct Input {
    name: Arc<str>,
    file: Arc<File>,
    stamp: Stamp,
    pub budget: Budget,
    content: Arc<OnceLock<FileContent>>,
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
    /// A pipe, and `-` for standard input, are copied to a temporary file that has no name.
    pub fn open(path: &Path, options: &Options) -> Result<Input, ReadError> {
        let spool = |pipe: &mut dyn Read| {
            let copy = tempfile::tempfile_in(options.temp_dir())
                .and_then(|mut file| io::copy(pipe, &mut file).map(|_| file));
            copy.map_err(|cause| {
                format!(
                    "it can't be copied to {} (--temp-dir moves that): {cause}",
                    options.temp_dir().display()
                )
            })
        };
        let file = match path == Path::new("-") {
            true => spool(&mut io::stdin())?,
            false => match (File::open(path)?, path.metadata()?.file_type()) {
                (file, kind) if kind.is_file() => file,
                (mut pipe, kind) if kind.is_fifo() => spool(&mut pipe)?,
                (_, kind) => {
                    return Err(format!(
                        "it is {}, not a file",
                        if kind.is_dir() { "a folder" } else { "a device" }
                    )
                    .into());
                }
            },
        };
        let (name, stamp) = (path.to_string_lossy().into(), file.metadata()?.into());
        Ok(Input {
            name,
            stamp,
            file: Arc::new(file),
            budget: options.memory,
            content: Arc::default(),
        })
    }

    /// The checksum, unless the file's length is known not to be the one that matters.
    pub fn content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        if self.content.get().is_none() && length.is_none_or(|length| length == self.len()) {
            let content = crate::output::checksum_of(self, self.len())?;
            self.content.get_or_init(|| content);
        }
        Ok(self.content.get().cloned())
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
