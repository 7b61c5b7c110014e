//! Conversions of lists and structs. Arrow's own would turn a part that does not fit into NULL.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::{Conversion, Manner};
use crate::types::item_of;

pub(super) fn convert(conversion: &Conversion, array: &ArrayRef) -> Result<ArrayRef> {
    let (from, to) = (array.data_type(), &conversion.to);
    let Some((own, wanted)) = item_of(from).zip(item_of(to)) else {
        let converted = cast(array, to)?;
        return match conversion.manner == Manner::TryCast
            || cast(&converted, from)? == array.clone()
        {
            true => Ok(converted),
            false => exec_err!("a part of {from} would be rounded or lost as {to}; cast that part"),
        };
    };
    let lists = cast(array, &DataType::List(own.clone()))?;
    let lists = lists.as_list::<i32>();
    let items = match own.data_type() == wanted.data_type() {
        true => lists.values().clone(),
        false => Conversion { to: wanted.data_type().clone(), ..conversion.clone() }
            .run(lists.values())?,
    };
    let (before, after) = (lists.values().logical_nulls(), items.logical_nulls());
    let is_null =
        |nulls: &Option<NullBuffer>, at| nulls.as_ref().is_some_and(|own| own.is_null(at));
    let is_whole = |(row, ends): (usize, &[i32])| {
        lists.is_valid(row)
            && (ends[0] as usize..ends[1] as usize)
                .all(|at| is_null(&before, at) || !is_null(&after, at))
    };
    let whole = lists.offsets().windows(2).enumerate().map(is_whole).collect();
    let item = Arc::new((**wanted).clone().with_nullable(true));
    Ok(cast(&ListArray::try_new(item, lists.offsets().clone(), items, Some(whole))?, to)?)
}
