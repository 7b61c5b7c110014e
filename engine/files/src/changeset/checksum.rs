//! The checksum of a change set's file.

use std::io::{self, Write};

use xxhash_rust::xxh3::Xxh3Default;

/// Hashes what is written through it.
pub(super) struct Checksummed<W> {
    pub inner: W,
    hasher: Xxh3Default,
    pub bytes: u64,
}

impl<W> Checksummed<W> {
    pub fn new(inner: W) -> Self {
        Checksummed { inner, hasher: Xxh3Default::new(), bytes: 0 }
    }

    /// The unseeded XXH3-128, as `xxh128sum` prints it.
    pub fn checksum(&self) -> String {
        format!("{:032x}", self.hasher.digest128())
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
