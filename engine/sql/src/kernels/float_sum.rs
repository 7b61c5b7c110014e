//! The sum of the floats in a moving frame. DataFusion subtracts the values that leave it, after which
//! a large one has swallowed its neighbours for good.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType::Float64;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

#[derive(Debug, Default)]
struct Frame(VecDeque<Option<f64>>);

pub(crate) fn sliding_float_sum() -> Arc<AggregateUDF> {
    Arc::new(create_udaf(
        "sliding_sum",
        vec![Float64],
        Arc::new(Float64),
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::new(Frame::default()))),
        Arc::new(vec![Float64]),
    ))
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.extend(values[0].as_primitive::<Float64Type>());
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.drain(..values[0].len().min(self.0.len()));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.0.iter().flatten().copied().reduce(|sum, next| sum + next)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Option<f64>>()
    }
}
