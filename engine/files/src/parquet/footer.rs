//! A file's metadata. Decoded, that of a row group takes about 500 bytes for each column, so a large
//! footer stays in the file, and each row group's part is decoded when it is needed.

use std::io::{BufReader, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use tabdelta_core::BoxError;

use super::thrift::{Member, STRUCT, Thrift};
use crate::input::Input;

/// A footer is kept whole if the budget is this many times its stored size.
const BUDGET_PER_BYTE: u64 = 200;

/// The number of the member that lists the row groups.
const ROW_GROUPS: i64 = 4;

pub(super) struct Footer {
    /// Without its row groups, if those are left in the file.
    whole: Arc<ParquetMetaData>,
    left: Option<Left>,
}

struct Left {
    input: Input,
    /// The footer up to its list of row groups.
    start: Vec<u8>,
    groups: Vec<Range<u64>>,
}

/// One row group's metadata.
#[derive(Clone)]
pub(super) struct Group {
    pub file: Arc<ParquetMetaData>,
    at: usize,
}

impl Deref for Group {
    type Target = RowGroupMetaData;

    fn deref(&self) -> &RowGroupMetaData {
        self.file.row_group(self.at)
    }
}

/// Statistics prove nothing about equality. Those of the encodings are kept, as a mask.
fn without_statistics() -> ParquetMetaDataOptions {
    ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
}

impl Footer {
    pub fn read(input: &Input) -> Result<Footer, BoxError> {
        let end = input.len().saturating_sub(8);
        let length = match input.read(end, 8)?.split_first_chunk() {
            Some((&length, b"PAR1")) => u64::from(u32::from_le_bytes(length)),
            _ => 0,
        };
        // A folder may have any number of footers.
        let share =
            input.budget.bytes() as u64 / BUDGET_PER_BYTE / if input.is_part { 1000 } else { 1 };
        if length <= share {
            let reader =
                ParquetMetaDataReader::new().with_metadata_options(Some(without_statistics()));
            return Ok(Footer { whole: reader.parse_and_finish(input)?.into(), left: None });
        }
        let offset = end.checked_sub(length).ok_or("it is longer than the file")?;
        let (mut footer, mut member) = (
            Thrift::new(BufReader::new(input.reader_from(offset).take(length))),
            Member::default(),
        );
        loop {
            member = footer.member(member)?.ok_or("it lists no row groups")?;
            if member.0 == ROW_GROUPS && member.is_list() {
                break;
            }
            footer.skip(member.1)?;
        }
        let (start, mut groups) = (input.read(offset, footer.offset as usize)?, Vec::new());
        for _ in 0..footer.list()?.0 {
            let first = offset + footer.offset;
            footer.skip(STRUCT)?;
            groups.push(first..offset + footer.offset);
        }
        let rest = input.read(offset + footer.offset, (length - footer.offset) as usize)?;
        let whole =
            ParquetMetaDataReader::decode_metadata(&[&start[..], &[STRUCT], &rest].concat())?;
        Ok(Footer { whole: whole.into(), left: Some(Left { input: input.clone(), start, groups }) })
    }

    pub fn file(&self) -> &FileMetaData {
        self.whole.file_metadata()
    }

    /// Whether it is small enough to be held whole.
    pub fn is_whole(&self) -> bool {
        self.left.is_none()
    }

    pub fn group_count(&self) -> usize {
        self.left.as_ref().map_or(self.whole.num_row_groups(), |left| left.groups.len())
    }

    pub fn group(&self, at: usize) -> Result<Group, BoxError> {
        let Some(Left { input, start, groups }) = &self.left else {
            return Ok(Group { file: self.whole.clone(), at });
        };
        // A footer with this one row group: the start of a list of one struct, and a zero to end all.
        let own = input.read(groups[at].start, (groups[at].end - groups[at].start) as usize)?;
        let (bytes, options) =
            ([&start[..], &[1 << 4 | STRUCT], &own, &[0]].concat(), without_statistics());
        let options = options.with_schema(self.file().schema_descr_ptr());
        Ok(Group {
            file: ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?
                .into(),
            at: 0,
        })
    }
}
