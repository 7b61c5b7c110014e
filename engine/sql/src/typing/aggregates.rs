//! Types aggregates and window functions.
//!
//! DataFusion's sums wrap around. So values are summed in a type that no table can fill, and the
//! total is then narrowed, or divided by the count.

use arrow_schema::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::type_coercion::functions::UDFCoercionExt;
use datafusion::logical_expr::{
    Expr, Operator, SortExpr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};

use super::expression::exprs;
use super::{Scope, Value, origins_of};
use crate::kernels::{Manner, Step, sliding_float_sum};
use crate::origin::Origin;
use crate::types::{Class, NUMBER, digits_of, type_name};

/// DataFusion gives a sum ten more digits than its values have.
const INTEGER_ADDEND: DataType = DataType::Decimal128(20, 0);
const INTEGER_SUM: DataType = DataType::Decimal128(30, 0);

/// These give one of their values, whatever its type.
const PICKING: [&str; 8] =
    ["min", "max", "first_value", "last_value", "nth_value", "any_value", "lag", "lead"];

impl Scope<'_> {
    pub(super) fn aggregate(&self, mut call: AggregateFunction) -> Result<Value> {
        let parts = &mut call.params;
        let origins = self.arguments(&*call.func, &mut parts.args, parts.distinct)?;
        self.filter(&mut parts.filter)?;
        self.order(&mut parts.order_by)?;
        self.described(Expr::AggregateFunction(call), origins)
    }

    pub(super) fn window(&self, mut call: WindowFunction) -> Result<Value> {
        let parts = &mut call.params;
        let origins = match &call.fun {
            WindowFunctionDefinition::AggregateUDF(own) => {
                self.arguments(&**own, &mut parts.args, parts.distinct)
            }
            WindowFunctionDefinition::WindowUDF(own) => {
                self.arguments(&**own, &mut parts.args, false)
            }
        }?;
        let keys = self.values(std::mem::take(&mut parts.partition_by))?;
        parts.partition_by = keys.into_iter().map(|key| self.read_as_key(key).expr).collect();
        self.filter(&mut parts.filter)?;
        let frame = &parts.window_frame;
        let has_distance = [&frame.start_bound, &frame.end_bound]
            .iter()
            .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
        if frame.units == WindowFrameUnits::Range && has_distance {
            for by in &mut parts.order_by {
                by.expr = self.read(self.value(std::mem::take(&mut by.expr))?).expr;
            }
        } else {
            self.order(&mut parts.order_by)?;
        }
        let moves = !parts.window_frame.start_bound.is_unbounded() && !parts.distinct;
        let mut value = self.described(call.clone().into(), origins)?;
        if moves && call.fun.name() == "sum" && value.data_type.is_floating() {
            call.fun = sliding_float_sum().into();
            value.expr = call.into();
        }
        Ok(value)
    }

    /// Types them in place, and returns their origins.
    fn arguments(
        &self,
        function: &impl UDFCoercionExt,
        arguments: &mut Vec<Expr>,
        is_distinct: bool,
    ) -> Result<Vec<Origin>> {
        let mut values = self.values(std::mem::take(arguments))?;
        let each = |values: Vec<Value>, change: &dyn Fn(Value) -> Value| {
            values.into_iter().map(change).collect()
        };
        values = match function.name() {
            "count" if is_distinct => each(values, &|value| self.read_as_key(value)),
            "count" | "sum" | "grouping" => values,
            "min" | "max" => each(values, &|value| self.orderable(self.read(value))),
            "lag" | "lead" if values.len() == 3 => {
                let offset = values.remove(1);
                let mut merged = self.merge(values)?;
                merged.insert(1, offset);
                merged
            }
            name if PICKING.contains(&name) => each(values, &|value| self.read(value)),
            _ => self.accepted(function, values)?,
        };
        let origins = origins_of(&values);
        *arguments = exprs(values);
        Ok(origins)
    }

    fn filter(&self, filter: &mut Option<Box<Expr>>) -> Result<()> {
        *filter = filter.take().map(|filter| self.condition(*filter)).transpose()?.map(Box::new);
        Ok(())
    }

    pub(super) fn order(&self, order: &mut [SortExpr]) -> Result<()> {
        order.iter_mut().try_for_each(|by| {
            by.expr = self.sort_key(self.value(std::mem::take(&mut by.expr))?)?.expr;
            Ok(())
        })
    }

    /// For functions that give back the least or the greatest of their values.
    pub(super) fn orderable(&self, value: Value) -> Value {
        let data_type = value.data_type.clone();
        match value.class() {
            Class::Interval => Value::of_step(Step::Orderable, vec![value], data_type),
            _ => value,
        }
    }

    pub(super) fn addend(&self, value: Value) -> Result<Value> {
        let value = self.number(value);
        let (digits, scale) = digits_of(&value.data_type);
        // As in PostgreSQL, the sum of a column of 64 bits is a decimal.
        let is_wide = value
            .origins
            .iter()
            .any(|origin| matches!(origin.true_type, DataType::Int64 | DataType::UInt64));
        let to = match value.class() {
            Class::Integer if !is_wide => INTEGER_ADDEND,
            Class::Integer | Class::Decimal if digits <= 28 => {
                DataType::Decimal128(28, scale as i8)
            }
            Class::Decimal => DataType::Decimal256(66, scale as i8),
            Class::Float => DataType::Float64,
            Class::Interval => return Ok(value),
            _ => return plan_err!("{} can't be summed", type_name(&value.data_type)),
        };
        Ok(self.convert(value, &to, Manner::Exact))
    }

    pub(super) fn total(&self, sum: Value) -> Value {
        let sum = Value { origins: Vec::new(), ..sum };
        match sum.data_type {
            INTEGER_SUM => self.convert(sum, &DataType::Int64, Manner::Exact),
            DataType::Decimal256(_, scale @ ..=18) => {
                self.convert(sum, &DataType::Decimal128(38, scale), Manner::Exact)
            }
            DataType::Float64 => Value::of_step(Step::Finite, vec![sum], DataType::Float64),
            _ => sum,
        }
    }

    pub(super) fn average(&self, sum: Value, count: Value) -> Result<Value> {
        let sum = match sum.class() {
            Class::Integer => self.convert(sum, &NUMBER, Manner::Exact),
            Class::Float => self.total(sum),
            _ => sum,
        };
        self.calculate(sum, Operator::Divide, count)
    }
}
