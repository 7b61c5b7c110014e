//! Collects a server's rows into Arrow batches.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::types::ArrowPrimitiveType;
use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};

use crate::Result;
use crate::column::Column;
use crate::connection::{Emit, Select};

/// A batch ends with the row that brings it to this size, which suits a core's own cache.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// One column, in the form in which a driver hands it over.
pub(crate) enum Builder {
    Int64(Int64Builder),
    UInt64(UInt64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Bytes(BinaryBuilder),
}

impl Builder {
    /// Takes the values, and leaves room for as many again.
    fn finish(&mut self) -> ArrayRef {
        fn renew<T: ArrowPrimitiveType>(builder: &mut PrimitiveBuilder<T>) -> ArrayRef {
            Arc::new(
                std::mem::replace(builder, PrimitiveBuilder::with_capacity(builder.len())).finish(),
            )
        }
        match self {
            Builder::Int64(builder) => renew(builder),
            Builder::UInt64(builder) => renew(builder),
            Builder::Float32(builder) => renew(builder),
            Builder::Float64(builder) => renew(builder),
            Builder::Bytes(builder) => {
                let room = (builder.values_slice().len() * 9 / 8).min(BATCH_BYTES);
                let renewed = BinaryBuilder::with_capacity(builder.len(), room);
                Arc::new(std::mem::replace(builder, renewed).finish())
            }
        }
    }
}

pub(crate) struct Batcher<'a> {
    pub builders: Vec<Builder>,
    /// Bytes of text and binary values in the open batch.
    pub bytes: usize,
    rows: usize,
    select: &'a Select,
    convert: Convert,
    emit: Emit<'a>,
}

/// Gives an array as it was received the type of its field.
type Convert = fn(ArrayRef, &Column, &Field) -> Result<ArrayRef>;

impl<'a> Batcher<'a> {
    pub fn new(
        select: &'a Select,
        builder: impl Fn(&Column, &Field) -> Builder,
        convert: Convert,
        emit: Emit<'a>,
    ) -> Self {
        let columns = select.columns.iter().zip(select.schema.fields());
        let builders = columns.map(|(column, field)| builder(column, field)).collect();
        Batcher { builders, bytes: 0, rows: 0, select, convert, emit }
    }

    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        self.bytes += 8 * self.builders.len();
        if self.bytes < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        self.bytes = 0;
        let arrays = self.builders.iter_mut().map(Builder::finish).collect();
        (self.emit)(self.select.batch(arrays, self.convert)?)
    }
}

impl Select {
    /// A batch of arrays as they were received.
    pub fn batch(&self, arrays: Vec<ArrayRef>, convert: Convert) -> Result<RecordBatch> {
        let columns = arrays.into_iter().zip(&self.columns).zip(self.schema.fields());
        let named = columns.map(|((array, column), field)| {
            Ok((field.name(), convert(array, column, field)?, true))
        });
        Ok(RecordBatch::try_from_iter_with_nullable(named.collect::<Result<Vec<_>>>()?)?)
    }
}

/// Gives an array another type, and fails on a value that it can't hold. Text is parsed.
pub(crate) fn cast_exactly(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let cast = |array: &ArrayRef, data_type| {
        cast_with_options(array, data_type, &CastOptions { safe: false, ..CastOptions::default() })
    };
    match (array.data_type(), data_type) {
        (from, to) if from == to => Ok(array.clone()),
        (DataType::Binary, _) => cast_exactly(&cast(array, &DataType::Utf8)?, data_type),
        (DataType::Utf8, DataType::FixedSizeBinary(16)) => {
            let parse = |text: &str| uuid::Uuid::try_parse(text).map(uuid::Uuid::into_bytes);
            let uuids = array.as_string::<i32>().iter().map(|text| text.map(parse).transpose());
            let uuids: Vec<_> = uuids.collect::<Result<_, _>>().map_err(|_| "it is no UUID")?;
            Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                uuids.into_iter(),
                16,
            )?))
        }
        _ => Ok(cast(array, data_type)?),
    }
}
