//! Row groups as bytes, for a new file that has them unchanged.

use std::any::Any;
use std::io::{BufReader, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use tabdelta_core::Source;

use super::ParquetSource;
use super::piece::Piece;
use crate::input::{Input, Reader};

/// One row group of a Parquet file, ready to be copied into another.
#[derive(Clone)]
pub struct StoredGroup {
    /// The splits that have its rows.
    pub splits: Range<u32>,
    number: usize,
    route: Arc<Route>,
}

struct Route {
    input: Input,
    footer: ParquetMetaData,
    /// For each column of the new file, its leaves with the numbers of the old file's that fill them.
    /// It has none if the two files store it differently.
    leaves: Vec<Vec<(ColumnDescPtr, usize)>>,
    recoded: Vec<usize>,
}

impl StoredGroup {
    /// The row groups of `source`, if it is one Parquet file and some of its columns can be copied.
    /// `columns` gives the position in it of each of `target`'s, and whether that has the same type.
    /// A group is left out if its other columns would take more than `most_bytes`.
    pub(crate) fn all(
        source: &dyn Source,
        columns: &[(usize, bool)],
        target: &SchemaDescriptor,
        most_bytes: usize,
    ) -> Vec<Self> {
        let Some(file) = (source.storage() as &dyn Any).downcast_ref::<ParquetSource>() else {
            return Vec::new();
        };
        let Some(route) = Route::of(file, columns, target).map(Arc::new) else { return Vec::new() };
        let (numbers, mut first): (Vec<usize>, _) =
            (Piece::all(file).map(|piece| piece.group).collect(), 0);
        let groups = numbers.chunk_by(|a, b| a == b).map(|pieces| {
            let splits = first..first + pieces.len() as u32;
            first = splits.end;
            StoredGroup { splits, number: pieces[0], route: route.clone() }
        });
        let recoded_bytes = |group: &StoredGroup| {
            let leaves = route.recoded.iter().flat_map(|&at| file.leaves_of(columns[at].0));
            let chunks = leaves.map(|leaf| route.footer.row_group(group.number).column(leaf));
            chunks
                .map(|chunk| {
                    chunk.uncompressed_size().max(chunk.num_values().saturating_mul(16)) as usize
                })
                .fold(0, usize::saturating_add)
        };
        groups
            .filter(|group| file.rows_in(group.number) > 0 && recoded_bytes(group) <= most_bytes)
            .collect()
    }

    /// The columns of the new file that have to be decoded and encoded again, in order.
    pub fn recoded(&self) -> &[usize] {
        &self.route.recoded
    }

    /// Appends the chunks of one of the other columns.
    pub(crate) fn append_to<W: Write + Send>(
        &self,
        column: usize,
        writer: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        let Route { input, footer, leaves, .. } = &*self.route;
        let group = footer.row_group(self.number);
        for (leaf, own) in &leaves[column] {
            let chunk = group.column(*own);
            let mut metadata = ColumnChunkMetaData::builder(leaf.clone())
                .set_compression(chunk.compression())
                .set_encodings_mask(*chunk.encodings_mask())
                .set_num_values(chunk.num_values())
                .set_total_compressed_size(chunk.compressed_size())
                .set_total_uncompressed_size(chunk.uncompressed_size())
                .set_dictionary_page_offset(chunk.dictionary_page_offset())
                .set_data_page_offset(chunk.data_page_offset());
            // Writers have disagreed on the order of other values, and readers allow for that by
            // the name of the writer, which is now ours.
            let is_integer = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64);
            if let Some(bounds) =
                chunk.statistics().filter(|own| is_integer && !own.is_min_max_deprecated())
            {
                metadata = metadata.set_statistics(bounds.clone());
            }
            let copied = ColumnCloseResult {
                bytes_written: chunk.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: metadata.build()?,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            writer.append_column(&Sequential(input), copied)?;
        }
        Ok(())
    }
}

impl Route {
    fn of(
        file: &ParquetSource,
        columns: &[(usize, bool)],
        target: &SchemaDescriptor,
    ) -> Option<Route> {
        let own = file.footer.file().schema_descr();
        let [ours, theirs] = [own, target].map(|schema| parquet_to_arrow_schema(schema, None).ok());
        let (ours, theirs) = (ours?, theirs?);
        let layout = |leaf: &ColumnDescPtr| {
            let length = (leaf.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY)
                .then(|| leaf.type_length());
            (leaf.physical_type(), length, leaf.max_def_level(), leaf.max_rep_level())
        };
        let mut wanted = vec![Vec::new(); columns.len()];
        for (at, leaf) in target.columns().iter().enumerate() {
            wanted[target.get_column_root_idx(at)].push(leaf.clone());
        }
        let leaves = wanted.into_iter().zip(columns).zip(theirs.fields()).map(
            |((wanted, &(at, has_its_type)), field)| {
                let is_alike = has_its_type
                    && ours.field(at).data_type().equals_datatype(field.data_type())
                    && own.columns()[file.leaves_of(at)]
                        .iter()
                        .map(layout)
                        .eq(wanted.iter().map(layout));
                wanted.into_iter().zip(file.leaves_of(at)).filter(|_| is_alike).collect()
            },
        );
        let leaves: Vec<Vec<_>> = leaves.collect();
        let recoded: Vec<usize> = (0..leaves.len()).filter(|&at| leaves[at].is_empty()).collect();
        if recoded.len() == leaves.len() || !file.footer.is_whole() {
            return None;
        }
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file.input).ok()?;
        Some(Route { input: file.input.clone(), footer, leaves, recoded })
    }
}

/// A file that is read in long runs.
struct Sequential<'a>(&'a Input);

impl Length for Sequential<'_> {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for Sequential<'_> {
    type T = BufReader<Reader>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(256 << 10, self.0.reader_from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.0.get_bytes(start, length)
    }
}
