//! A table that has no rows, under any columns.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::{ReadError, Source, Splits};

/// Stands for a source without rows, whose format has no other way to list its columns.
pub struct Rowless<'a> {
    source: Arc<dyn Source + 'a>,
    schema: SchemaRef,
}

impl<'a> Rowless<'a> {
    /// Its columns have these names, and no type.
    pub fn new(
        source: Arc<dyn Source + 'a>,
        names: impl Iterator<Item = impl Into<String>>,
    ) -> Self {
        let fields: Vec<_> = names.map(|name| Field::new(name, DataType::Null, true)).collect();
        Rowless { source, schema: Arc::new(Schema::new(fields)) }
    }
}

impl Source for Rowless<'_> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, _: &[usize]) -> Result<Splits<'_>, ReadError> {
        Ok(Box::new(std::iter::empty()))
    }

    fn is_repeatable(&self) -> bool {
        true
    }

    fn confirm_intact(&self) -> Result<(), ReadError> {
        self.source.confirm_intact()
    }

    fn row_count(&self) -> Option<u64> {
        Some(0)
    }

    fn empty_is_null(&self) -> bool {
        self.source.empty_is_null()
    }

    fn notes(&self) -> Vec<String> {
        self.source.notes()
    }
}
