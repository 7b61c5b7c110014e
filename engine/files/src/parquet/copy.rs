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
    /// Each leaf of the new file, with the number of the old file's that fills it.
    leaves: Vec<(ColumnDescPtr, usize)>,
}

impl StoredGroup {
    /// The row groups of `source`, if it is one Parquet file and stores each of `columns` just as
    /// `target` stores the column at that place. Otherwise there are none.
    pub(crate) fn all(
        source: &dyn Source,
        columns: &[usize],
        target: &SchemaDescriptor,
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
        groups.filter(|group| file.rows_in(group.number) > 0).collect()
    }

    pub(crate) fn append_to<W: Write + Send>(
        &self,
        writer: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        let Route { input, footer, leaves } = &*self.route;
        let group = footer.row_group(self.number);
        for (leaf, own) in leaves {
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
    fn of(file: &ParquetSource, columns: &[usize], target: &SchemaDescriptor) -> Option<Route> {
        let own = file.footer.file().schema_descr();
        let [ours, theirs] = [own, target].map(|schema| parquet_to_arrow_schema(schema, None).ok());
        let (ours, theirs) = (ours?, theirs?);
        let mut types = columns.iter().map(|&at| ours.field(at).data_type()).zip(theirs.fields());
        let leaves: Vec<usize> = columns.iter().flat_map(|&at| file.leaves_of(at)).collect();
        let layout = |leaf: &ColumnDescPtr| {
            let length = (leaf.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY)
                .then(|| leaf.type_length());
            (leaf.physical_type(), length, leaf.max_def_level(), leaf.max_rep_level())
        };
        let is_alike = types.all(|(ours, theirs)| ours.equals_datatype(theirs.data_type()))
            && leaves
                .iter()
                .map(|&at| layout(&own.columns()[at]))
                .eq(target.columns().iter().map(layout));
        if !is_alike || !file.footer.is_whole() {
            return None;
        }
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file.input).ok()?;
        let leaves = target.columns().iter().cloned().zip(leaves).collect();
        Some(Route { input: file.input.clone(), footer, leaves })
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
