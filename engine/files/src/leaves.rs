//! Rewrites the leaves of a schema. Arrow's and Parquet's are visited in the same order, so the
//! nth leaf of one is the nth of the other.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// Replaces each field that has no children with `change` of its number and itself.
pub(crate) fn map_arrow_leaves(
    fields: &Fields,
    mut change: impl FnMut(usize, &Field) -> Field,
) -> Fields {
    let mut count = 0;
    let mut numbered = |leaf: &Field| {
        count += 1;
        change(count - 1, leaf)
    };
    fields.iter().map(|field| map_field(field, &mut numbered)).collect()
}

fn map_field(field: &Field, change: &mut dyn FnMut(&Field) -> Field) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Struct(members) => Struct(members.iter().map(|member| map_field(member, change)).collect()),
        List(item) => List(map_field(item, change)),
        LargeList(item) => LargeList(map_field(item, change)),
        ListView(item) => ListView(map_field(item, change)),
        LargeListView(item) => LargeListView(map_field(item, change)),
        FixedSizeList(item, size) => FixedSizeList(map_field(item, change), *size),
        Map(entry, sorted) => Map(map_field(entry, change), *sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(ends.clone(), map_field(values, change)),
        Dictionary(key, values) => {
            let values = map_field(&field.clone().with_data_type(values.as_ref().clone()), change);
            Dictionary(key.clone(), Box::new(values.data_type().clone()))
        }
        _ => return Arc::new(change(field)),
    };
    Arc::new(field.clone().with_data_type(data_type))
}

/// Gives the numbered leaves, which are 12-byte binaries, the INTERVAL annotation or none.
pub(crate) fn annotate_intervals(
    schema: &SchemaDescriptor,
    leaves: &[usize],
    annotation: ConvertedType,
) -> Result<SchemaDescriptor> {
    fn rebuild(
        node: &TypePtr,
        count: &mut usize,
        leaves: &[usize],
        annotation: ConvertedType,
    ) -> Result<TypePtr> {
        let info = node.get_basic_info();
        if let Type::GroupType { basic_info, fields } = node.as_ref() {
            let fields = fields
                .iter()
                .map(|field| rebuild(field, count, leaves, annotation))
                .collect::<Result<_>>()?;
            return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
        }
        *count += 1;
        if !leaves.contains(&(*count - 1)) {
            return Ok(node.clone());
        }
        let leaf = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(12)
            .with_repetition(info.repetition())
            .with_id(info.has_id().then(|| info.id()))
            .with_converted_type(annotation);
        Ok(Arc::new(leaf.build()?))
    }
    Ok(SchemaDescriptor::new(rebuild(&schema.root_schema_ptr(), &mut 0, leaves, annotation)?))
}
