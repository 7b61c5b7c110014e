//! A chunk of CSV, described by its bytes.

use std::sync::{Mutex, PoisonError};

use tabdelta_core::{Batches, Chained, Content, Extent, ReadError};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::landmarks::Landmarks;
use super::text::Text;
use super::{CsvSource, Outcome};

pub(super) struct StoredChunk<'a> {
    source: &'a CsvSource,
    number: usize,
    /// What was read for its identities, in case its rows are wanted next.
    text: Mutex<Option<Box<Text<'a>>>>,
}

impl<'a> StoredChunk<'a> {
    pub fn new(source: &'a CsvSource, number: usize) -> Self {
        StoredChunk { source, number, text: Mutex::default() }
    }

    fn reaches_end(&self) -> bool {
        self.source.bytes_of(self.number).end == self.source.input.len()
    }
}

impl Content for StoredChunk<'_> {
    fn glimpse(&self, _: &[usize]) -> Result<u64, ReadError> {
        Ok(self.source.input.glimpse(self.source.bytes_of(self.number))?)
    }

    fn identities(&self, columns: &[usize], seed: u64) -> Result<Vec<u128>, ReadError> {
        let (source, header) = (self.source, &self.source.header);
        let text = source.text_of(self.number)?;
        let meaning = format!(
            "{:?}",
            (
                (header.delimiter, header.width, &header.unnamed, source.keeps_empty_rows),
                (source.edge(self.number) - text.offset, source.chunk_bytes, self.reaches_end()),
            )
        );
        let of_text = [meaning.as_bytes(), text.bytes()].map(|part| xxh3_128_with_seed(part, seed));
        *self.text.lock().unwrap_or_else(PoisonError::into_inner) = Some(text.into());
        let of_column = |&at: &usize| {
            let column = &source.columns[at];
            let meaning = format!("{:?}", (of_text, column.position, &column.nulls));
            xxh3_128_with_seed(meaning.as_bytes(), seed)
        };
        Ok(columns.iter().map(of_column).collect())
    }

    fn read(&self, columns: &[usize], rows: Option<&[u32]>) -> Result<Batches<'_>, ReadError> {
        let own: Vec<_> = columns.iter().map(|&at| self.source.columns[at].clone()).collect();
        let chunk = match (rows, self.text.lock().unwrap_or_else(PoisonError::into_inner).take()) {
            (None, Some(text)) => self.source.scan_chunk(self.number, *text)?,
            _ => self.source.chunk(self.number, rows)?,
        };
        self.source.batches(chunk, &own, self.source.batch_schema(columns, &[]))
    }

    fn chain(&self) -> Option<&dyn Chained> {
        Some(self)
    }
}

impl Chained for StoredChunk<'_> {
    fn extent(&self) -> Option<Extent> {
        let (source, edge) = (self.source, self.source.edge(self.number));
        let &Outcome { next_seam, empty_rows, .. } = source.slots[self.number].known()?;
        let start = source.seam(self.number).ok()?.checked_sub(edge)?;
        let is_covered = next_seam <= source.bytes_of(self.number).end || self.reaches_end();
        is_covered.then(|| Extent { start, end: next_seam - edge, empty_rows })
    }

    fn adopt(&self, Extent { start, end, empty_rows }: Extent) -> Result<bool, ReadError> {
        let (source, edge) = (self.source, self.source.edge(self.number));
        let starts_alike = source.seam(self.number)? == edge + start;
        if starts_alike {
            let outcome =
                Outcome { next_seam: edge + end, empty_rows, landmarks: Landmarks::default() };
            source.slots[self.number].start().0.get_or_init(|| Some(outcome));
        }
        Ok(starts_alike)
    }
}
