//! How Arrow columns are stored in Parquet, so that other programs read the same values.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::ConvertedType;
use tabdelta_core::{BoxError, PACKED_INTERVAL};

use crate::leaves::{annotate_intervals, map_arrow_leaves};

/// The schema to store, and the options that go with it. Fails on a type that Parquet can't hold.
pub(super) fn stored_schema(schema: &Schema) -> Result<(SchemaRef, ArrowWriterOptions), BoxError> {
    if let Some(field) = schema.fields().iter().find(|field| !is_storable(field)) {
        let (name, data_type) = (field.name(), field.data_type());
        return Err(format!(
            "Parquet can't hold column {name:?}, of type {data_type}; leave it out with --exclude"
        )
        .into());
    }
    let mut intervals = Vec::new();
    let stored = Schema::new(map_arrow_leaves(schema.fields(), |leaf, field| {
        intervals.extend((field.extension_type_name() == Some(PACKED_INTERVAL)).then_some(leaf));
        // Parquet has no such types, and other programs would take them for plain integers.
        field.clone().with_data_type(match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
            DataType::Date64 => DataType::Date32,
            other => other.clone(),
        })
    }));
    let mut options = ArrowWriterOptions::new();
    if !intervals.is_empty() {
        let annotated = annotate_intervals(
            &ArrowSchemaConverter::new().convert(&stored)?,
            &intervals,
            ConvertedType::INTERVAL,
        )?;
        options = options.with_parquet_schema(annotated).with_skip_arrow_metadata(true);
    }
    Ok((Arc::new(stored), options))
}

fn is_storable(field: &Field) -> bool {
    let mut storable = true;
    map_arrow_leaves(&Fields::from(vec![field.clone()]), |_, leaf| {
        storable &= !matches!(
            leaf.data_type(),
            DataType::Union(..) | DataType::Interval(IntervalUnit::MonthDayNano)
        );
        leaf.clone()
    });
    storable && ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()])).is_ok()
}

/// The column in its stored type, with the very same values.
pub(super) fn stored_column(column: &ArrayRef, stored: &Field) -> Result<ArrayRef, BoxError> {
    if column.data_type() == stored.data_type() {
        return Ok(column.clone());
    }
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let converted = cast_with_options(column, stored.data_type(), &exact).ok();
    converted
        .filter(|converted| {
            cast_with_options(converted, column.data_type(), &exact)
                .is_ok_and(|back| &back == column)
        })
        .ok_or_else(|| {
            format!(
                "column {:?} has a value that Parquet's {} can't hold",
                stored.name(),
                stored.data_type()
            )
            .into()
        })
}
