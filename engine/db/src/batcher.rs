//! Collects a server's rows into Arrow batches.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, ByteArrayType};
use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Schema};

use crate::Result;
use crate::column::Column;
use crate::connection::{Emit, Select};

/// A batch ends at whichever of these it reaches first.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;

/// One column, in the form in which a driver hands it over.
pub(crate) enum Builder {
    Boolean(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    UInt64(UInt64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder),
    Text(StringBuilder),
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
        fn renew_bytes<T: ByteArrayType>(builder: &mut GenericByteBuilder<T>) -> ArrayRef {
            let room = (builder.values_slice().len() * 9 / 8).min(BATCH_BYTES);
            Arc::new(
                std::mem::replace(builder, GenericByteBuilder::with_capacity(builder.len(), room))
                    .finish(),
            )
        }
        match self {
            Builder::Boolean(builder) => Arc::new(builder.finish()),
            Builder::Int16(builder) => renew(builder),
            Builder::Int32(builder) => renew(builder),
            Builder::Int64(builder) => renew(builder),
            Builder::UInt64(builder) => renew(builder),
            Builder::Float32(builder) => renew(builder),
            Builder::Float64(builder) => renew(builder),
            Builder::Decimal(builder) => renew(builder),
            Builder::Text(builder) => renew_bytes(builder),
            Builder::Bytes(builder) => renew_bytes(builder),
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

/// Gives a finished builder's array the type of its field.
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
        if self.rows < BATCH_ROWS && self.bytes < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        self.bytes = 0;
        let fields = self.select.schema.fields();
        let columns = self.builders.iter_mut().zip(&self.select.columns).zip(fields);
        let arrays: Vec<ArrayRef> = columns
            .map(|((builder, column), field)| (self.convert)(builder.finish(), column, field))
            .collect::<Result<_>>()?;
        let fields = fields
            .iter()
            .zip(&arrays)
            .map(|(field, array)| Field::new(field.name(), array.data_type().clone(), true));
        (self.emit)(RecordBatch::try_new(
            Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            arrays,
        )?)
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
