//! An open file that many threads read at once.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tabdelta_core::{Budget, FileContent, Options, Place, ReadError};

use crate::remote::{Mirror, Remote};

const BUFFER_BYTES: usize = 256 << 10;

/// Reads by position, so that clones share no offset and no pages are mapped.
#[derive(Clone)]
pub(crate) struct Input {
    name: Arc<str>,
    file: Arc<File>,
    stamp: Stamp,
    pub budget: Budget,
    content: Arc<OnceLock<FileContent>>,
    /// The file that this one was unpacked or converted from.
    origin: Option<Arc<Input>>,
    /// What fills the file, if it stands for an object.
    mirror: Option<Arc<Mirror>>,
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
        if let Some(remote) = Remote::at(path)? {
            let object = remote
                .find()?
                .ok_or(io::Error::new(io::ErrorKind::NotFound, "there is no such object"))?;
            return Input::of_object(path, Mirror::new(remote, object, false), options);
        }
        let spool =
            |pipe: &mut dyn Read| temporary(options, |copy| Ok(io::copy(pipe, copy).map(drop)?));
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
        Input::of_file(path, file, options)
    }

    pub fn of_object(path: &Path, mirror: Mirror, options: &Options) -> Result<Input, ReadError> {
        let file = temporary(options, |_| Ok(()))?;
        file.set_len(mirror.object.length)?;
        Ok(Input { mirror: Some(Arc::new(mirror)), ..Input::of_file(path, file, options)? })
    }

    fn of_file(path: &Path, file: File, options: &Options) -> Result<Input, ReadError> {
        let (name, stamp) = (path.to_string_lossy().into(), file.metadata()?.into());
        Ok(Input {
            name,
            stamp,
            file: Arc::new(file),
            budget: options.memory,
            content: Arc::default(),
            origin: None,
            mirror: None,
        })
    }

    /// Another form of this file, which `convert` writes to a temporary one.
    pub fn converted(
        &self,
        options: &Options,
        convert: impl FnOnce(&mut dyn Write) -> Result<(), ReadError>,
    ) -> Result<Input, ReadError> {
        let file = temporary(options, convert)?;
        Ok(Input {
            stamp: file.metadata()?.into(),
            file: Arc::new(file),
            origin: Some(Arc::new(self.clone())),
            mirror: None,
            ..self.clone()
        })
    }

    /// The checksum, unless the file's length is known not to be the one that matters.
    pub fn content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        if let Some(origin) = &self.origin {
            return origin.content(length);
        }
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
        self.mirror
            .iter()
            .try_for_each(|mirror| mirror.fill(&self.file, offset..offset + length as u64))?;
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
        Reader { file: self.file.clone(), mirror: self.mirror.clone(), offset }
    }

    /// The offset that follows UTF-8's byte order mark, if there is one.
    pub fn after_mark(&self) -> io::Result<u64> {
        Ok(if self.read(0, self.len().min(3) as usize)? == "\u{feff}".as_bytes() { 3 } else { 0 })
    }

    pub fn buffered(&self) -> BufReader<Reader> {
        BufReader::with_capacity(BUFFER_BYTES, self.reader_from(0))
    }

    /// The line of a byte, as an editor counts. Only messages need lines, so parsers count none.
    pub fn line_at(&self, offset: u64) -> Option<Place> {
        let mut line = 1;
        let count = |end| {
            line += u64::from(end < offset);
            end < offset
        };
        self.visit_line_ends(count).ok()?;
        Some(Place::Line(line))
    }

    /// The offset that follows the first byte of the nth line end, or else the file's end.
    pub fn after_lines(&self, mut lines: usize) -> io::Result<u64> {
        let mut after = 0;
        self.visit_line_ends(|end| {
            (after, lines) = if lines > 0 { (end + 1, lines - 1) } else { (after, 0) };
            lines > 0
        })?;
        Ok(if lines > 0 { self.len() } else { after })
    }

    /// Gives `visit` the offset of each LF, CRLF or CR, for as long as it returns `true`.
    fn visit_line_ends(&self, mut visit: impl FnMut(u64) -> bool) -> io::Result<()> {
        let (mut reader, mut offset, mut previous) = (self.buffered(), 0, 0);
        loop {
            let block = reader.fill_buf()?;
            let ends_line = |&at: &usize| {
                block[at] == b'\r' || at.checked_sub(1).map_or(previous, |at| block[at]) != b'\r'
            };
            let mut ends = memchr::memchr2_iter(b'\n', b'\r', block).filter(ends_line);
            let Some(&last) = block.last().filter(|_| ends.all(|at| visit(offset + at as u64)))
            else {
                return Ok(());
            };
            let length = block.len();
            (offset, previous) = (offset + length as u64, last);
            reader.consume(length);
        }
    }

    /// An error at a byte's line.
    pub fn error(&self, offset: u64, cause: impl Into<String>) -> ReadError {
        ReadError { place: self.line_at(offset), cause: cause.into().into() }
    }

    pub fn confirm_unchanged(&self) -> Result<(), ReadError> {
        if let Some(mirror) = &self.mirror {
            return Ok(mirror.confirm_unchanged()?);
        }
        match Stamp::from(self.file.metadata()?) == self.stamp {
            true => self.origin.as_ref().map_or(Ok(()), |origin| origin.confirm_unchanged()),
            false => Err("the file changed while it was being read".into()),
        }
    }
}

/// A file that has no name, so that no other user can open it, and it goes when the process does.
fn temporary(
    options: &Options,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), ReadError>,
) -> Result<File, ReadError> {
    let folder = options.temp_dir();
    let file = tempfile::tempfile_in(&folder).map_err(|cause| unwritable(&folder, cause))?;
    let mut writer =
        BufWriter::with_capacity(BUFFER_BYTES, Temporary { file: &file, folder: &folder });
    fill(&mut writer)?;
    writer.flush()?;
    drop(writer);
    Ok(file)
}

/// Tells its own failures from those of what is being copied.
struct Temporary<'a> {
    file: &'a File,
    folder: &'a Path,
}

impl Write for Temporary<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write_all(bytes)
            .map(|()| bytes.len())
            .map_err(|cause| unwritable(self.folder, cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unwritable(folder: &Path, cause: io::Error) -> io::Error {
    let message =
        format!("it can't be copied to {} (--temp-dir moves that): {cause}", folder.display());
    io::Error::new(io::ErrorKind::StorageFull, message)
}

#[derive(Clone)]
pub(crate) struct Reader {
    file: Arc<File>,
    mirror: Option<Arc<Mirror>>,
    offset: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.offset..self.offset.saturating_add(buffer.len() as u64);
        self.mirror.iter().try_for_each(|mirror| mirror.fill(&self.file, wanted.clone()))?;
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
