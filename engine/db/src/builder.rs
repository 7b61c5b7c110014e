//! Collects a server's rows into Arrow batches.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::types::{ArrowPrimitiveType, ByteArrayType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};

use crate::error::Result;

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
    schema: SchemaRef,
    /// Gives a finished builder's array the type of its field.
    convert: fn(ArrayRef, &Field) -> Result<ArrayRef>,
    emit: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        schema: &SchemaRef,
        builder: impl Fn(&Field) -> Builder,
        convert: fn(ArrayRef, &Field) -> Result<ArrayRef>,
        emit: &'a mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Self {
        let builders = schema.fields().iter().map(|field| builder(field)).collect();
        Batcher { builders, bytes: 0, rows: 0, schema: schema.clone(), convert, emit }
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
        let columns = self.builders.iter_mut().zip(self.schema.fields());
        let arrays: Vec<ArrayRef> = columns
            .map(|(builder, field)| (self.convert)(builder.finish(), field))
            .collect::<Result<_>>()?;
        let fields = self
            .schema
            .fields()
            .iter()
            .zip(&arrays)
            .map(|(field, array)| Field::new(field.name(), array.data_type().clone(), true));
        (self.emit)(RecordBatch::try_new(
            Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            arrays,
        )?)
    }
}
