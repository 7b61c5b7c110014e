//! Reads Parquet: each row group is a split, unless it is too large to be one.

mod page_sizes;
mod pages;
mod shared_group;
mod types;

use std::sync::Arc;

use ::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use ::parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use arrow_schema::SchemaRef;
use tabdelta_core::{Batches, FileContent, Place, ReadError, Source, Split, Splits};

use crate::input::Input;
use pages::RowGroupPages;
use types::Types;

/// Decoded bytes per batch, to stay near the L2 cache.
const BATCH_BYTES: usize = 2 << 20;
const MOST_BATCH_ROWS: usize = 8192;
/// With fewer rows per batch, a wide table's time goes to each column's fixed costs.
const WIDE_BATCH_ROWS: usize = 2048;

/// A row group with more rows than this is shared among threads when groups are few.
const LARGE_GROUP_ROWS: usize = 1 << 18;
/// One always is if a selection of its rows could take much of the budget.
const BUDGET_PER_ROW: usize = 512;

pub(crate) struct ParquetSource {
    pub input: Input,
    reader_bytes: usize,
    metadata: ParquetMetaData,
    types: Types,
    threads: usize,
}

impl ParquetSource {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&input).map_err(|cause| {
            format!("its footer can't be read, so the file is cut short or damaged ({cause})")
        })?;
        let mut counts = metadata.row_groups().iter().map(|group| u32::try_from(group.num_rows()));
        let in_groups = counts
            .try_fold(0, |sum, rows| rows.map(|rows| sum + i64::from(rows)))
            .map_err(|_| "a row group's count of rows is damaged")?;
        // Some writers leave the footer's count at 0, so only a higher one means damage.
        let in_footer = metadata.file_metadata().num_rows();
        if in_footer > in_groups {
            return Err(format!("its footer counts {in_footer} rows but its row groups hold {in_groups}, so it is damaged").into());
        }
        let reader_bytes = page_sizes::reader_bytes(&input, &metadata);
        input.budget.admit("a set of pages, one for each column,", reader_bytes)?;
        let types = Types::of(&input, &metadata)?;
        Ok(ParquetSource {
            input,
            reader_bytes,
            metadata,
            types,
            threads: rayon::current_num_threads(),
        })
    }

    pub fn metadata_value(&self, key: &str) -> Option<String> {
        self.metadata
            .file_metadata()
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == key)?
            .value
            .clone()
    }

    fn rows_in(&self, group: usize) -> usize {
        self.metadata.row_group(group).num_rows() as usize
    }

    fn batch_rows(&self, group: usize) -> usize {
        let metadata = self.metadata.row_group(group);
        let decoded = (BATCH_BYTES / (16 * metadata.num_columns().max(1)))
            .clamp(WIDE_BATCH_ROWS, MOST_BATCH_ROWS);
        let stored_per_row =
            metadata.total_byte_size().max(1) as usize / self.rows_in(group).max(1);
        decoded.min(self.input.budget.batch().max(BATCH_BYTES) * 2 / stored_per_row.max(1)).max(1)
    }

    fn is_shared(&self, group: usize) -> bool {
        let groups_are_few = self.threads > 1 && self.metadata.num_row_groups() < 2 * self.threads;
        (groups_are_few && self.rows_in(group) > LARGE_GROUP_ROWS)
            || self.rows_in(group) > self.input.budget.bytes() / BUDGET_PER_ROW
    }

    fn levels(&self, columns: &[usize]) -> Result<FieldLevels, ReadError> {
        let mask = ProjectionMask::roots(&self.types.stored, columns.iter().copied());
        Ok(parquet_to_arrow_field_levels(&self.types.stored, mask, Some(&self.types.decoded))?)
    }

    fn reader(
        &self,
        group: usize,
        levels: &FieldLevels,
        selection: Option<RowSelection>,
    ) -> Result<ParquetRecordBatchReader, ReadError> {
        let pages = RowGroupPages { input: &self.input, metadata: &self.metadata, group };
        ParquetRecordBatchReader::try_new_with_row_groups(
            levels,
            &pages,
            self.batch_rows(group),
            selection,
        )
        .map_err(|cause| damaged(group, cause))
    }

    fn read_group(
        &self,
        group: usize,
        levels: &FieldLevels,
        rows: Option<&[u32]>,
    ) -> Result<Batches<'_>, ReadError> {
        if rows.is_some_and(<[u32]>::is_empty) {
            return Ok(Box::new(std::iter::empty()));
        }
        let selection = rows.map(|rows| {
            RowSelection::from_consecutive_ranges(
                rows.iter().map(|&row| row as usize..row as usize + 1),
                self.rows_in(group),
            )
        });
        let mut missing = rows.map_or(self.rows_in(group), <[u32]>::len);
        let mut reader = self.reader(group, levels, selection)?;
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = match pages::next_batch(&mut reader, group) {
                Ok(None) if missing == 0 => return None,
                Ok(Some(batch)) if batch.num_rows() <= missing => batch,
                Ok(_) => return Some(Err(miscounted(group))),
                Err(error) => return Some(Err(error)),
            };
            missing -= batch.num_rows();
            Some(Ok(batch))
        })))
    }
}

impl Source for ParquetSource {
    fn name(&self) -> &str {
        self.input.name()
    }

    fn schema(&self) -> SchemaRef {
        self.types.declared.clone()
    }

    fn splits(&self, columns: &[usize]) -> Result<Splits<'_>, ReadError> {
        let together = Arc::new(self.levels(columns)?);
        let groups = 0..self.metadata.num_row_groups();
        let apart: Arc<[FieldLevels]> = match groups.clone().any(|group| self.is_shared(group)) {
            true => {
                columns.iter().map(|&column| self.levels(&[column])).collect::<Result<_, _>>()?
            }
            false => Arc::default(),
        };
        let mut splits = Vec::new();
        for group in groups {
            if self.is_shared(group) {
                splits.extend(shared_group::splits(self, group, &apart));
            } else {
                let levels = together.clone();
                splits.push(Split::new(move |rows| self.read_group(group, &levels, rows)));
            }
        }
        Ok(Box::new(splits.into_iter().map(Ok)))
    }

    fn share_of(&self, columns: &[usize]) -> Option<f64> {
        let chunks = || {
            self.metadata.row_groups().iter().flat_map(|group| group.columns().iter().enumerate())
        };
        let is_wanted = |leaf| columns.contains(&self.types.stored.get_column_root_idx(leaf));
        let bytes = |all: bool| -> f64 {
            chunks()
                .filter(|(leaf, _)| all || is_wanted(*leaf))
                .map(|(_, chunk)| chunk.uncompressed_size() as f64)
                .sum()
        };
        Some(bytes(false) / bytes(true))
    }

    fn row_count(&self) -> Option<u64> {
        Some((0..self.metadata.num_row_groups()).map(|group| self.rows_in(group) as u64).sum())
    }

    fn reader_bytes(&self) -> usize {
        self.reader_bytes
    }

    fn file_content(&self, length: Option<u64>) -> Result<Option<FileContent>, ReadError> {
        self.input.content(length)
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.input.confirm_unchanged()
    }
}

fn damaged(group: usize, cause: impl std::fmt::Display) -> ReadError {
    let cause = format!("its data is damaged or can't be decoded ({cause})");
    ReadError::at(Place::RowGroup(group + 1), cause)
}

fn miscounted(group: usize) -> ReadError {
    damaged(group, "the pages do not hold the number of rows that the footer gives")
}
