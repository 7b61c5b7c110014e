//! Frees rows from the buffers of the batch that they came from, so that keeping a few rows never
//! keeps a whole table in memory.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::dictionary::garbage_collect_any_dictionary;
use arrow_select::take::take;
use std::sync::Arc;

/// Cuts a batch into ones that have rows, and at most about this much text where rows allow.
pub(crate) fn slices(batch: RecordBatch, most_bytes: usize) -> Vec<RecordBatch> {
    let (rows, bytes) = (batch.num_rows(), variable_bytes(&batch));
    match rows {
        0 => Vec::new(),
        _ if rows == 1 || bytes <= most_bytes => vec![batch],
        _ => [batch.slice(0, rows / 2), batch.slice(rows / 2, rows - rows / 2)]
            .into_iter()
            .flat_map(|half| slices(half, most_bytes))
            .collect(),
    }
}

/// Compacts a batch and gives its columns their declared types.
pub(crate) fn conform(
    batch: &RecordBatch,
    declared: &SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(declared.fields()).map(|(column, field)| {
        match column.data_type() == field.data_type() {
            true => compact(column),
            false if column.data_type().is_nested() && field.data_type().is_nested() => {
                compact_children(&cast_with_options(&trimmed(column)?, field.data_type(), &exact)?)
            }
            false => cast_with_options(column, field.data_type(), &exact),
        }
    });
    RecordBatch::try_new(declared.clone(), columns.collect::<Result<_, _>>()?)
}

/// The batches as one, unless their dictionaries don't fit together.
pub fn join_batches(batches: Vec<RecordBatch>) -> Vec<RecordBatch> {
    let joined =
        crate::catch_panic(|| concat_batches(batches.first()?.schema_ref(), &batches).ok());
    joined.ok().flatten().map_or(batches, |batch| vec![batch])
}

/// The same rows, without the buffers of any others.
pub fn compact_batch(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(
        batch.schema(),
        batch.columns().iter().map(compact).collect::<Result<_, _>>()?,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )
}

/// The bytes that don't follow from the number of rows.
pub(crate) fn variable_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(text_bytes).sum()
}

/// Views and keys count in full, since many can point at one value that a copy would repeat.
fn text_bytes(array: &ArrayRef) -> usize {
    let viewed = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
    // An item takes a cell of 16 bytes while it is hashed.
    let items = |all: &ArrayRef, start: usize, end: usize| {
        text_bytes(&all.slice(start, end - start)) + 16 * (end - start)
    };
    match array.data_type() {
        DataType::Utf8View if !array.as_string_view().data_buffers().is_empty() => {
            viewed(array.as_string_view().views())
        }
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => {
            array.to_data().get_slice_memory_size().unwrap_or(0)
        }
        DataType::Dictionary(..)
            if let Some(keyed) = array.as_dictionary_opt::<Int32Type>()
                && let Some(texts) = keyed.values().as_string_opt::<i32>() =>
        {
            /// Up to this length, the longest value serves for all.
            const SHORT: usize = 64;
            let length = |key: usize| {
                texts
                    .value_offsets()
                    .get(key..=key.saturating_add(1))
                    .map_or(0, |ends| ends[1] - ends[0]) as usize
            };
            match texts.offsets().lengths().max().unwrap_or(0) {
                longest @ ..=SHORT => longest * keyed.len(),
                _ => keyed.keys_iter().flatten().map(length).sum(),
            }
        }
        DataType::List(_) => {
            let (list, ends) = (array.as_list::<i32>(), array.as_list::<i32>().offsets());
            items(list.values(), ends[0] as usize, ends[list.len()] as usize)
        }
        DataType::LargeList(_) => {
            let (list, ends) = (array.as_list::<i64>(), array.as_list::<i64>().offsets());
            items(list.values(), ends[0] as usize, ends[list.len()] as usize)
        }
        DataType::Map(..) => {
            let (map, ends) = (array.as_map(), array.as_map().offsets());
            [map.keys(), map.values()]
                .into_iter()
                .map(|part| items(part, ends[0] as usize, ends[map.len()] as usize))
                .sum()
        }
        DataType::FixedSizeList(..) => {
            let values = array.as_fixed_size_list().values();
            items(values, 0, values.len())
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(text_bytes).sum(),
        _ => 0,
    }
}

fn compact(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Utf8View => Ok(Arc::new(array.as_string_view().gc())),
        DataType::BinaryView => Ok(Arc::new(array.as_binary_view().gc())),
        DataType::Dictionary(..) => {
            compact_children(&garbage_collect_any_dictionary(array.as_any_dictionary())?)
        }
        DataType::ListView(item) => through(array, DataType::List(item.clone())),
        DataType::LargeListView(item) => through(array, DataType::LargeList(item.clone())),
        nested if nested.is_nested() => compact_children(&trimmed(array)?),
        _ => Ok(array.clone()),
    }
}

/// A slice of a nested array still has its parent's children; taking its rows trims them.
fn trimmed(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    take(array, &UInt64Array::from_iter_values(0..array.len() as u64), None)
}

/// Only a cast drops the items that no list view refers to.
fn through(array: &ArrayRef, list: DataType) -> Result<ArrayRef, ArrowError> {
    arrow_cast::cast(&compact_children(&arrow_cast::cast(array, &list)?)?, array.data_type())
}

fn compact_children(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let data = array.to_data();
    let children =
        data.child_data().iter().map(|child| Ok(compact(&make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_, ArrowError>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
