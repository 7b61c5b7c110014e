//! A `sum` of 64-bit integers that fails where DataFusion's own would wrap around.
//!
//! It is DataFusion's sum of 128-bit decimals, with a cast at each end.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};

const WIDE: DataType = DataType::Decimal128(38, 0);

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CheckedSum(Sum);

/// An accumulator of wide numbers, and the type of its result.
#[derive(Debug)]
struct Widened<A>(A, DataType);

impl CheckedSum {
    pub fn function() -> Arc<AggregateUDF> {
        Arc::new(CheckedSum::default().into())
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(StateFieldsArgs { return_field: wide_field(), ..call })
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Widened::new(call, |call| self.0.accumulator(call))?)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Widened::new(call, |call| self.0.create_sliding_accumulator(call))?)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Widened::new(call, |call| self.0.create_groups_accumulator(call))?)
    }
}

fn wide_field() -> FieldRef {
    Field::new("sum", WIDE, true).into()
}

fn widen(values: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
    Ok([cast(&values[0], &WIDE)?])
}

impl<A> Widened<A> {
    fn new(
        call: AccumulatorArgs,
        make: impl Fn(AccumulatorArgs) -> Result<A>,
    ) -> Result<Box<Self>> {
        let result = call.return_type().clone();
        Ok(Box::new(Widened(make(AccumulatorArgs { return_field: wide_field(), ..call })?, result)))
    }

    fn narrow(&self, sums: &ArrayRef) -> Result<ArrayRef> {
        cast_with_options(sums, &self.1, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|_| {
                exec_datafusion_err!("a sum overflows 64 bits; cast its values to DECIMAL(38, 0)")
            })
    }
}

impl Accumulator for Widened<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(&widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.supports_retract_batch()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.retract_batch(&widen(values)?)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.0.evaluate()?.to_array()?;
        ScalarValue::try_from_array(&self.narrow(&sum)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

impl GroupsAccumulator for Widened<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.0.update_batch(&widen(values)?, groups, filter, group_count)
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let sums = self.0.evaluate(groups)?;
        self.narrow(&sums)
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state(groups)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.0.merge_batch(states, groups, group_count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.0.convert_to_state(&widen(values)?, filter)
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }
}
