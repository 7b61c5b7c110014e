//! Frees rows from the buffers of the batch that they came from, so that keeping a few rows never
//! keeps a whole table in memory.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::dictionary::garbage_collect_any_dictionary;
use arrow_select::take::take;
use std::sync::Arc;

/// Text per batch that is handed on, well under the 2 GiB that 32-bit offsets reach.
const TEXT_PER_BATCH: usize = 64 << 20;

/// Compacts a batch and gives its columns their declared types.
pub(crate) fn conform(
    batch: &RecordBatch,
    declared: &SchemaRef,
) -> Result<Vec<RecordBatch>, ArrowError> {
    let rows = batch.num_rows();
    if rows > 1 && batch.columns().iter().map(viewed_bytes).sum::<usize>() > TEXT_PER_BATCH {
        let mut halves = conform(&batch.slice(0, rows / 2), declared)?;
        halves.extend(conform(&batch.slice(rows / 2, rows - rows / 2), declared)?);
        return Ok(halves);
    }
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(declared.fields()).map(|(column, field)| {
        match column.data_type() == field.data_type() {
            true => compact(column),
            false => cast_with_options(column, field.data_type(), &exact),
        }
    });
    Ok(vec![RecordBatch::try_new(declared.clone(), columns.collect::<Result<_, _>>()?)?])
}

/// The batches as one, unless their dictionaries don't fit together.
pub fn join_batches(batches: Vec<RecordBatch>) -> Vec<RecordBatch> {
    let joined =
        crate::catch_panic(|| concat_batches(batches.first()?.schema_ref(), &batches).ok());
    joined.ok().flatten().map_or(batches, |batch| vec![batch])
}

pub(crate) fn compact_batch(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new(
        batch.schema(),
        batch.columns().iter().map(compact).collect::<Result<_, _>>()?,
    )
}

fn viewed_bytes(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::Utf8View => array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => array.as_binary_view().total_buffer_bytes_used(),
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
        // A slice of a nested array still has its parent's children; taking its rows trims them.
        nested if nested.is_nested() => compact_children(&take(
            array,
            &UInt64Array::from_iter_values(0..array.len() as u64),
            None,
        )?),
        _ => Ok(array.clone()),
    }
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
