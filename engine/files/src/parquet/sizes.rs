//! How much memory a row group takes to read, which its footer does not say.

use std::io::{self, BufRead, BufReader};

use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::thrift::{Member, STRUCT, Thrift};
use crate::input::Input;

/// Decoded bytes per batch, to stay near the L2 cache.
const BATCH_BYTES: usize = 2 << 20;
const MOST_BATCH_ROWS: usize = 8192;
/// With fewer rows per batch, a wide table's time goes to each column's fixed costs.
const WIDE_BATCH_ROWS: usize = 4096;

/// A column's reader, apart from its pages.
const READER_BYTES: usize = 12 << 10;

pub(super) const PAGE_HEADER_BYTES: usize = 256;

/// The bytes of a page before and after compression. Its header starts with its type and those two.
pub(super) fn page_bytes(header: &mut Thrift<impl BufRead>) -> io::Result<[usize; 2]> {
    header.count()?;
    Ok([header.count()?, header.count()?])
}

fn header_at(input: &Input, offset: u64) -> Thrift<impl BufRead> {
    Thrift::new(BufReader::with_capacity(PAGE_HEADER_BYTES, input.reader_from(offset)))
}

/// What a reader of every column holds at once, judged by a row group's first pages.
pub(super) fn reader_bytes(input: &Input, group: &RowGroupMetaData) -> usize {
    let page = |offset: i64| page_bytes(&mut header_at(input, offset.try_into().ok()?)).ok();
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
        (kept + READER_BYTES, passing + if has_more { kept } else { 0 })
    };
    let columns: Vec<_> = group.columns().iter().map(held).collect();
    columns.iter().map(|(kept, _)| kept).sum::<usize>()
        + columns.iter().map(|(_, passing)| passing).max().unwrap_or(&0)
}

/// How a row group is read.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub rows: usize,
    pub batch_rows: usize,
    /// Whether its text would take much of the budget. A batch keeps each page that it has a value
    /// of, so a batch of scattered rows could keep all of them.
    pub is_heavy: bool,
}

impl Pace {
    pub fn of(input: &Input, group: &RowGroupMetaData) -> Pace {
        let (rows, most_bytes) =
            (group.num_rows() as usize, 2 * input.budget.batch().max(BATCH_BYTES));
        let size = |count: i64| count.max(0) as usize;
        // A list's items may take next to nothing in the file.
        let decoded = |chunk: &ColumnChunkMetaData| {
            let per_value = if chunk.column_descr().max_rep_level() > 0 { 16 } else { 8 };
            size(chunk.num_values()).saturating_mul(per_value).max(size(chunk.uncompressed_size()))
        };
        let per_row =
            group.columns().iter().map(decoded).fold(0, usize::saturating_add) / rows.max(1);
        let for_cache = (BATCH_BYTES / (16 * group.num_columns().max(1)))
            .clamp(WIDE_BATCH_ROWS, MOST_BATCH_ROWS);
        let mut batch_rows = for_cache.min(most_bytes / per_row.max(1)).max(1);
        let texts =
            || group.columns().iter().filter(|chunk| chunk.column_type() == Physical::BYTE_ARRAY);
        let text_bytes =
            texts().map(|chunk| size(chunk.uncompressed_size())).fold(0, usize::saturating_add);
        let is_heavy = text_bytes > input.budget.bytes() / 8;
        // Large values may lie together among small ones. Damage is left for the decoder to report.
        for chunk in
            texts().filter(|chunk| is_heavy && size(chunk.uncompressed_size()) > most_bytes)
        {
            let per_row = (size(chunk.num_values()) / rows.max(1)).max(1);
            let values = fewest_values_in(most_bytes, input, chunk).unwrap_or(usize::MAX);
            batch_rows = batch_rows.min(values / per_row).max(1);
        }
        Pace { rows, batch_rows, is_heavy }
    }
}

/// The fewest consecutive values of a column that take about this many bytes.
fn fewest_values_in(
    most_bytes: usize,
    input: &Input,
    chunk: &ColumnChunkMetaData,
) -> io::Result<usize> {
    /// The members of a header that describe a page of data, in its two versions.
    const DATA: [i64; 2] = [5, 8];
    let (mut offset, mut left) = (chunk.data_page_offset() as u64, chunk.num_values());
    let (mut bytes, mut values, mut fewest) = (0, 0, usize::MAX);
    while left > 0 {
        let (mut header, mut member) = (header_at(input, offset), Member(3, 0));
        let [plain, compressed] = page_bytes(&mut header)?;
        while let Some(next) = header.member(member)? {
            member = next;
            if DATA.contains(&member.0) && member.1 == STRUCT {
                let count = header.count()?;
                (bytes, values, left) = (bytes + plain, values + count, left - count as i64);
            }
            header.skip(member.1)?;
        }
        offset += header.offset + compressed as u64;
        if bytes >= most_bytes {
            fewest = fewest.min(values.saturating_mul(most_bytes) / bytes);
            (bytes, values) = (0, 0);
        }
    }
    Ok(fewest)
}
