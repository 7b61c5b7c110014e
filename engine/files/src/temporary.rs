//! Temporary files that have no names, so that no other user can open them, and they go when the process does.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use tabdelta_core::{Options, ReadError};

const BUFFER_BYTES: usize = 256 << 10;

/// Some bytes of a file.
#[derive(Clone)]
pub(crate) struct Region {
    pub file: Arc<File>,
    pub start: u64,
    pub length: u64,
}

/// Hands out regions of a few files, one for each thread that writes. A file for each part of a
/// folder would pass the limit on open files.
#[derive(Default)]
pub(crate) struct Temporaries {
    /// The last region of each file that nobody is writing to.
    idle: Mutex<Vec<Region>>,
}

impl Temporaries {
    /// A region with what `fill` writes.
    pub fn written(
        &self,
        options: &Options,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), ReadError>,
    ) -> Result<Region, ReadError> {
        self.append(options, |region, folder| {
            let mut writer = BufWriter::with_capacity(BUFFER_BYTES, Appender { region, folder });
            fill(&mut writer)?;
            Ok(writer.flush()?)
        })
    }

    /// A region that takes no room until it is written.
    pub fn sparse(&self, options: &Options, length: u64) -> Result<Region, ReadError> {
        self.append(options, |region, folder| {
            region.length = length;
            Ok(region
                .file
                .set_len(region.start + length)
                .map_err(|cause| unwritable(folder, cause))?)
        })
    }

    fn append(
        &self,
        options: &Options,
        grow: impl FnOnce(&mut Region, &Path) -> Result<(), ReadError>,
    ) -> Result<Region, ReadError> {
        let (folder, idle) =
            (options.temp_dir(), || self.idle.lock().unwrap_or_else(PoisonError::into_inner));
        let last = idle().pop();
        let mut region = match last {
            Some(last) => Region { start: last.start + last.length, length: 0, ..last },
            None => {
                let file =
                    tempfile::tempfile_in(&folder).map_err(|cause| unwritable(&folder, cause))?;
                Region { file: file.into(), start: 0, length: 0 }
            }
        };
        grow(&mut region, &folder)?;
        idle().push(region.clone());
        Ok(region)
    }
}

/// Tells its own failures from those of what is being copied.
struct Appender<'a> {
    region: &'a mut Region,
    folder: &'a Path,
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Region { file, start, length } = self.region;
        file.write_all_at(bytes, *start + *length)
            .map_err(|cause| unwritable(self.folder, cause))?;
        *length += bytes.len() as u64;
        Ok(bytes.len())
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
