//! Puts our Snappy decoder between the parquet crate's pages and its columns.

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

use super::snappy::Decompress;

pub(super) struct SnappyPages<R> {
    /// It takes the pages for uncompressed, so it checks their checksums and leaves them as they are.
    pub stored: R,
    pub decompress: Decompress,
    /// The largest page that the budget allows.
    pub most_bytes: usize,
}

impl<R> SnappyPages<R> {
    fn decompressed(&self, mut page: Page) -> Result<Page> {
        let (bytes, plain_bytes) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let damaged = || ParquetError::General("a page is not sound Snappy".into());
        let (levels, stream) = bytes.split_at_checked(plain_bytes).ok_or_else(damaged)?;
        // A page without values may have no stream at all.
        if !stream.is_empty() {
            let mut content = levels.to_vec();
            (self.decompress)(stream, self.most_bytes, &mut content).ok_or_else(damaged)?;
            *bytes = content.into();
        }
        Ok(page)
    }
}

impl<R: PageReader> PageReader for SnappyPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.stored.get_next_page()?.map(|page| self.decompressed(page)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.stored.at_record_boundary()
    }
}

impl<R: PageReader> Iterator for SnappyPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
