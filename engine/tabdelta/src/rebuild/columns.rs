//! The columns of a rebuilt table, and where each comes from.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};
use tabdelta_core::{
    Spelling, Tag, convert_exactly, find_column, partners, plainly_spelled, read_all,
};

use super::base::Base;
use super::rewrite::unreadable;
use super::rows_of;
use crate::{BoxError, ChangeKind, ChangeSet, Error, Options, Result, Rules, Side, Summary};

pub(super) struct Columns<'a> {
    pub schema: SchemaRef,
    /// Each column's position in the base, and in the changed rows.
    positions: [Vec<Option<usize>>; 2],
    is_text: bool,
    rules: &'a Rules,
    pub options: Options,
}

impl<'a> Columns<'a> {
    pub fn of(
        base: &Base<'_>,
        changes: &'a ChangeSet,
        options: &Options,
        is_text: bool,
    ) -> Result<Self> {
        let Summary { rules, counts, .. } = &changes.manifest().summary;
        let (old, new) = (base.rows.schema(), rows_of(changes, ChangeKind::Updates)?.schema());
        let names: Vec<&str> = new.fields().iter().map(|field| field.name().as_str()).collect();
        let excluded = options
            .exclude
            .iter()
            .map(|name| find_column("--exclude", name, &names, "the change set"));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;
        let columns: Vec<usize> = (0..names.len()).filter(|at| !excluded.contains(at)).collect();
        let in_old = partners(&old, &new, rules);
        if let Some(&at) = columns
            .iter()
            .find(|&&at| in_old[at].is_none() && (counts.unchanged > 0 || rules.is_partial))
        {
            return Err(Error::InvalidOptions(format!(
                "the base lacks the column {:?}, and the change set has it only for changed rows; leave it out with --exclude",
                names[at]
            )));
        }
        // Parquet stores a column that can't be NULL another way, so copying it means keeping it so.
        let is_required = |at: usize| {
            let own = in_old[at].map(|own| old.field(own));
            !is_text
                && own.is_some_and(|own| !own.is_nullable() && stays_as_it_is(own, new.field(at)))
        };
        let mut required: Vec<usize> =
            columns.iter().copied().filter(|&at| is_required(at)).collect();
        for kind in [ChangeKind::Updates, ChangeKind::Inserts] {
            let rows = rows_of(changes, kind)?;
            let mut batches = read_all(rows);
            while required.iter().any(|&at| new.field(at).is_nullable())
                && let Some(batch) = batches.next()
            {
                let batch = batch.map_err(|error| unreadable(error, Side::New, rows))?;
                required.retain(|&at| batch.column(at).logical_null_count() == 0);
            }
        }
        let field = |&at: &usize| {
            Spelling::removed(new.field(at).clone()).with_nullable(!required.contains(&at))
        };
        Ok(Columns {
            schema: Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>())),
            positions: [
                columns.iter().map(|&at| in_old[at]).collect(),
                columns.iter().copied().map(Some).collect(),
            ],
            is_text,
            rules,
            options: options.clone().under(rules),
        })
    }

    /// Each column's position in the base and whether it needs no conversion, if the base has them all.
    pub fn in_base(&self, base: &Schema) -> Option<Vec<(usize, bool)>> {
        let columns = self.positions[0].iter().zip(self.schema.fields());
        columns
            .map(|(at, field)| at.map(|at| (at, stays_as_it_is(base.field(at), field))))
            .collect()
    }

    /// Some of the columns, for batches that have only the base's positions which it also returns.
    pub fn only(&self, some: &[usize]) -> (Self, Vec<usize>) {
        let mut read: Vec<usize> = some.iter().filter_map(|&at| self.positions[0][at]).collect();
        read.sort_unstable();
        let places = some.iter().map(|&at| read.binary_search(&self.positions[0][at]?).ok());
        let fields: Vec<_> = some.iter().map(|&at| self.schema.field(at).clone()).collect();
        let (schema, positions) = (Arc::new(Schema::new(fields)), [places.collect(), Vec::new()]);
        (Columns { schema, positions, options: self.options.clone(), ..*self }, read)
    }

    /// Turns rows of the base, or changed ones, into the rebuilt table's.
    pub fn convert(&self, rows: &RecordBatch, side: Side) -> Result<RecordBatch, BoxError> {
        let Columns { schema, positions, is_text, rules, options } = self;
        conformed(rows, &positions[side as usize], schema, *is_text, rules, options)
    }
}

fn stays_as_it_is(from: &Field, to: &Field) -> bool {
    from.data_type() == to.data_type()
        && Tag::of(from) == Tag::of(to)
        && Spelling::foreign(from).is_none()
}

/// Some of a batch's columns, plainly spelled, in the schema's types or else in their own.
pub(crate) fn conformed(
    batch: &RecordBatch,
    positions: &[Option<usize>],
    schema: &SchemaRef,
    keeps_types: bool,
    rules: &Rules,
    options: &Options,
) -> Result<RecordBatch, BoxError> {
    let column = |(position, to): (&Option<usize>, &Arc<Field>)| {
        let Some(at) = *position else {
            return Ok((to.as_ref().clone(), new_null_array(to.data_type(), batch.num_rows())));
        };
        let (from, array) = (batch.schema_ref().field(at), batch.column(at));
        if keeps_types {
            return Ok((from.clone(), plainly_spelled(from, array)?));
        }
        let converted = convert_exactly(array, from, to, rules.empty_is_null, options);
        Ok((
            to.as_ref().clone(),
            converted.map_err(|cause| {
                format!("column {:?} does not fit its new type: {cause}", to.name())
            })?,
        ))
    };
    let (fields, arrays): (Vec<_>, _) =
        positions.iter().zip(schema.fields()).map(column).collect::<Result<_, BoxError>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}
