//! The files that DataFusion spills to. Unlike its own they have no names, so none outlives a kill.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

/// A merge holds this much of each of its files.
const READ_BYTES: usize = 64 << 10;

/// Makes them in this folder.
pub(crate) struct NamelessFiles(pub PathBuf);

#[derive(Clone)]
struct Nameless {
    file: Arc<File>,
    folder: PathBuf,
}

fn failed(folder: &Path, cause: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot write a temporary file in {} (--temp-dir moves that): {cause}",
        folder.display()
    ))
}

impl TempFileFactory for NamelessFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile_in(&self.0).map_err(|cause| failed(&self.0, cause))?;
        Ok(Arc::new(Nameless { file: file.into(), folder: self.0.clone() }))
    }
}

impl SpillFile for Nameless {
    fn size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|file| file.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let (file, mut offset) = (self.file.clone(), 0);
        Ok(Box::pin(futures::stream::iter(std::iter::from_fn(move || {
            let mut bytes = vec![0; READ_BYTES];
            let read = file.read_at(&mut bytes, offset).map(|read| bytes.truncate(read));
            offset += bytes.len() as u64;
            (!bytes.is_empty()).then(|| Ok(read.map(|()| bytes.into())?))
        }))))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Nameless {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write_all(bytes)
            .map(|()| bytes.len())
            .map_err(|cause| failed(&self.folder, cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Nameless {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
