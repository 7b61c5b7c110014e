//! Feeds the parquet crate one row group's pages. Its own builder would trust the footer's count
//! of rows, and share one file offset among threads.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use tabdelta_core::{ReadError, catch_panic};

use super::damaged;
use super::footer::Group;
use super::sizes::{PAGE_HEADER_BYTES, page_bytes};
use super::thrift::Thrift;
use crate::input::{Input, Reader};

impl Length for Input {
    fn len(&self) -> u64 {
        Input::len(self)
    }
}

impl ChunkReader for Input {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut header = BufReader::with_capacity(PAGE_HEADER_BYTES, self.reader_from(start));
        if let Ok([plain, compressed]) = page_bytes(&mut Thrift::new(header.fill_buf()?)) {
            self.budget
                .admit("a page", plain + compressed)
                .map_err(|refusal| ParquetError::External(refusal.into()))?;
        }
        Ok(header)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.read(start, length)?.into())
    }
}

pub(super) struct RowGroupPages<'a> {
    pub input: &'a Input,
    pub group: &'a Group,
}

impl RowGroupPages<'_> {
    pub fn pages(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let chunk = self.group.column(leaf);
        let pages = |chunk: &_| {
            SerializedPageReader::new(Arc::new(self.input.clone()), chunk, self.num_rows(), None)
        };
        #[cfg(target_arch = "x86_64")]
        if chunk.compression() == parquet::basic::Compression::SNAPPY
            && let Some(decompress) = super::snappy::decoder()
        {
            let as_stored = chunk
                .clone()
                .into_builder()
                .set_compression(parquet::basic::Compression::UNCOMPRESSED)
                .build()?;
            let (stored, most_bytes) = (pages(&as_stored)?, self.input.budget.bytes());
            return Ok(Box::new(super::snappy_pages::SnappyPages {
                stored,
                decompress,
                most_bytes,
            }));
        }
        Ok(Box::new(pages(chunk)?))
    }
}

impl RowGroups for RowGroupPages<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let chunk = self.group.column(leaf);
        // Writers give a chunk without values any offset at all.
        let is_empty = self.num_rows() == 0 && chunk.num_values() == 0;
        Ok(Box::new(OneChunk(if is_empty { None } else { Some(self.pages(leaf)?) })))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(&**self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.group.file
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// The decoder answers some damage with a panic, which must still name its row group.
pub(super) fn next_batch(
    reader: &mut ParquetRecordBatchReader,
    group: usize,
) -> Result<Option<RecordBatch>, ReadError> {
    let next = catch_panic(|| reader.next().transpose()).map_err(|panic| damaged(group, panic))?;
    next.map_err(|cause| damaged(group, cause))
}
