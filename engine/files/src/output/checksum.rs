//! The checksum of a file.

use std::io::{self, BufReader, Read, Write};

use tabdelta_core::FileContent;
use xxhash_rust::xxh3::Xxh3Default;

use crate::input::Input;

/// Of a file's first bytes.
pub(crate) fn checksum_of(input: &Input, length: u64) -> io::Result<FileContent> {
    let mut read = Checksummed::new(io::sink());
    io::copy(&mut BufReader::with_capacity(1 << 18, input.reader_from(0).take(length)), &mut read)?;
    Ok(read.content())
}

/// Hashes what is written through it.
pub(crate) struct Checksummed<W> {
    pub inner: W,
    hasher: Xxh3Default,
    bytes: u64,
}

impl<W> Checksummed<W> {
    pub fn new(inner: W) -> Self {
        Checksummed { inner, hasher: Xxh3Default::new(), bytes: 0 }
    }

    pub fn content(&self) -> FileContent {
        FileContent { bytes: self.bytes, xxh3_128: format!("{:032x}", self.hasher.digest128()) }
    }
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
