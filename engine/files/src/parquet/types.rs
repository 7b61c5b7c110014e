//! The Arrow types of a Parquet file, where the parquet crate's choice is slow or loses data.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, FieldLevels, ProjectionMask, parquet_to_arrow_field_levels,
    parquet_to_arrow_schema,
};
use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;
use tabdelta_core::{BoxError, PACKED_INTERVAL, ReadError};

use super::damaged;
use super::footer::Footer;
use super::pages::RowGroupPages;
use crate::input::Input;
use crate::leaves::{annotate_intervals, map_arrow_leaves};

pub(super) struct Types {
    /// The file's schema, as the decoder should see it.
    pub stored: SchemaDescriptor,
    /// The types that the file's rows have.
    pub declared: SchemaRef,
}

impl Types {
    pub fn of(input: &Input, footer: &Footer) -> Result<Types, ReadError> {
        let file = footer.file();
        let leaves = file.schema_descr().columns();
        // Unless Arrow wrote an interval, and so knows its unit, the decoder would drop its months.
        let is_from_arrow = file
            .key_value_metadata()
            .into_iter()
            .flatten()
            .any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
        let is_packed = |&leaf: &usize| {
            !is_from_arrow && leaves[leaf].converted_type() == ConvertedType::INTERVAL
        };
        let intervals: Vec<usize> = (0..leaves.len()).filter(is_packed).collect();
        let stored = annotate_intervals(file.schema_descr(), &intervals, ConvertedType::NONE)?;

        let is_int96 = |&leaf: &usize| leaves[leaf].physical_type() == Physical::INT96;
        let units = (0..leaves.len())
            .filter(is_int96)
            .map(|leaf| Ok((leaf, int96_unit(input, footer, leaf)?)));
        let units = units.collect::<Result<Vec<_>, ReadError>>()?;

        // The writer's own Arrow types may be ones that only it knows, such as Polars' Int128.
        let inferred = parquet_to_arrow_schema(&stored, file.key_value_metadata())
            .or_else(|_| parquet_to_arrow_schema(&stored, None))?;
        let declared = map_arrow_leaves(inferred.fields(), |leaf, field| {
            let unit = units.iter().find(|(int96, _)| *int96 == leaf);
            match (field.data_type(), unit) {
                (DataType::Timestamp(_, zone), Some((_, unit))) => {
                    field.clone().with_data_type(DataType::Timestamp(*unit, zone.clone()))
                }
                _ if intervals.contains(&leaf) => {
                    field.clone().with_metadata([(EXTENSION_TYPE_NAME_KEY, PACKED_INTERVAL)])
                }
                _ => field.clone(),
            }
        });
        Ok(Types { stored, declared: Arc::new(Schema::new(declared)) })
    }

    /// How to decode some columns of a row group, in the layouts that are fastest for it.
    pub fn levels(
        &self,
        columns: &[usize],
        group: &RowGroupMetaData,
        leaves_of: impl Fn(usize) -> Range<usize>,
    ) -> Result<FieldLevels, ReadError> {
        let mut fields = self.declared.fields().to_vec();
        for &column in columns.iter().filter(|&&at| casts_back(self.declared.field(at).data_type()))
        {
            let (own, chunks) =
                (Fields::from([fields[column].clone()]), &group.columns()[leaves_of(column)]);
            let fastest = |leaf: usize, field: &Field| fastest_layout(field, chunks.get(leaf));
            fields[column] = map_arrow_leaves(&own, fastest)[0].clone();
        }
        let mask = ProjectionMask::roots(&self.stored, columns.iter().copied());
        Ok(parquet_to_arrow_field_levels(&self.stored, mask, Some(&fields.into()))?)
    }
}

/// Whether a column can be cast back from other layouts of its leaves.
fn casts_back(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(inner) | LargeList(inner) | Map(inner, _) => casts_back(inner.data_type()),
        Struct(members) => members.iter().all(|member| casts_back(member.data_type())),
        Dictionary(..) | RunEndEncoded(..) => false,
        other => !other.is_nested(),
    }
}

fn fastest_layout(field: &Field, chunk: Option<&ColumnChunkMetaData>) -> Field {
    let Some(chunk) = chunk else { return field.clone() };
    let is_integer = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64);
    // Plain text takes four bytes a value and more, so a smaller chunk is keys into a small dictionary.
    let is_keyed = chunk.dictionary_page_offset().is_some()
        && chunk.column_type() == Physical::BYTE_ARRAY
        && chunk.uncompressed_size() / 5 < chunk.num_values() / 2
        && !leaves_dictionary(chunk);
    let keyed = |values: DataType| DataType::Dictionary(DataType::Int32.into(), values.into());
    field.clone().with_data_type(match *field.data_type() {
        DataType::Utf8 | DataType::LargeUtf8 if is_keyed => keyed(DataType::Utf8),
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Decimal128(precision @ ..=18, scale) if is_integer => {
            DataType::Decimal64(precision, scale)
        }
        ref other => other.clone(),
    })
}

/// Whether the writer gave up on the dictionary part of the way. The decoder would then spell out
/// every key of a batch, however long its text.
fn leaves_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE_DICTIONARY};
    match chunk.page_encoding_stats_mask() {
        Some(used) => !used.is_only(RLE_DICTIONARY) && !used.is_only(PLAIN_DICTIONARY),
        // Beside RLE_DICTIONARY, PLAIN is listed for the dictionary's own page.
        None => chunk.encodings_mask().all_set([PLAIN_DICTIONARY, PLAIN].iter()),
    }
}

/// The unit that holds every value of an INT96 column. Nanoseconds reach only the years 1677 to
/// 2262, and microseconds drop digits, so the values have to decide.
fn int96_unit(input: &Input, footer: &Footer, leaf: usize) -> Result<TimeUnit, ReadError> {
    const UNIX_EPOCH_JULIAN_DAY: i128 = 2_440_588;
    const DAY: i128 = 86_400_000_000_000;
    let column = footer.file().schema_descr().column(leaf);
    let survey = |group: usize| -> Result<(bool, bool), BoxError> {
        let group = &footer.group(group)?;
        let (mut far, mut fine) = (false, false);
        if group.num_rows() == 0 {
            return Ok((far, fine));
        }
        let mut reader = ColumnReaderImpl::<Int96Type>::new(
            column.clone(),
            RowGroupPages { input, group }.pages(leaf)?,
        );
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while reader
            .read_records(8192, Some(&mut definitions), Some(&mut repetitions), &mut values)?
            .0
            > 0
        {
            for value in values.drain(..) {
                let words = value.data();
                let nanoseconds = i64::from(words[1]) << 32 | i64::from(words[0]);
                far |= i64::try_from(
                    (i128::from(words[2] as i32) - UNIX_EPOCH_JULIAN_DAY) * DAY
                        + i128::from(nanoseconds),
                )
                .is_err();
                fine |= nanoseconds % 1000 != 0;
            }
            definitions.clear();
            repetitions.clear();
        }
        Ok((far, fine))
    };
    let groups = (0..footer.group_count())
        .into_par_iter()
        .map(|group| survey(group).map_err(|cause| damaged(group, cause)));
    match groups.try_reduce(|| (false, false), |a, b| Ok((a.0 | b.0, a.1 | b.1)))? {
        // Another of a folder's files may have far years.
        (far, false) if far || input.is_part => Ok(TimeUnit::Microsecond),
        (false, _) => Ok(TimeUnit::Nanosecond),
        (true, _) => Err(format!(
            "column {} holds both nanoseconds and years outside 1677 to 2262, and no Arrow type can hold both",
            column.path()
        )
        .into()),
    }
}
