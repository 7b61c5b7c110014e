//! How large a file's pages are, which its footer does not say.

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::input::Input;

/// Enough for a header's first three fields.
pub(super) const HEADER_START: usize = 18;

/// The bytes of a page before and after compression. Its header starts with its type and those two,
/// each a marker and a zigzag integer in Thrift's compact protocol.
pub(super) fn page_bytes(mut header: &[u8]) -> Option<[usize; 2]> {
    let mut field = || {
        let digits = header.strip_prefix(&[0x15])?;
        let length = digits.iter().take(5).position(|digit| digit & 0x80 == 0)? + 1;
        header = &digits[length..];
        Some(
            digits[..length]
                .iter()
                .rev()
                .fold(0, |value, digit| value << 7 | usize::from(digit & 0x7F))
                / 2,
        )
    };
    field()?;
    Some([field()?, field()?])
}

/// What a reader of every column holds at once, judged by the first pages of the largest row group.
pub(super) fn reader_bytes(input: &Input, metadata: &ParquetMetaData) -> usize {
    let page = |offset: i64| page_bytes(&input.read(offset.try_into().ok()?, HEADER_START).ok()?);
    let held = |chunk: &ColumnChunkMetaData| {
        let pages = [chunk.dictionary_page_offset(), Some(chunk.data_page_offset())]
            .into_iter()
            .flatten()
            .filter_map(page);
        let (kept, passing) = pages.fold((0, 0), |(kept, passing), [plain, compressed]| {
            (kept + plain, compressed.max(passing))
        });
        // While the next page is decompressed, the last batch still points into this one.
        let has_more = chunk.uncompressed_size() as usize > kept + kept / 8;
        (kept, passing + if has_more { kept } else { 0 })
    };
    let largest = metadata.row_groups().iter().max_by_key(|group| group.total_byte_size());
    let columns: Vec<_> = largest.iter().flat_map(|group| group.columns()).map(held).collect();
    columns.iter().map(|(kept, _)| kept).sum::<usize>()
        + columns.iter().map(|(_, passing)| passing).max().unwrap_or(&0)
}
