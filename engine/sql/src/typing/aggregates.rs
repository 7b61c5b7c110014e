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
use super::{Role, Scope, Value, origins_of};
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
        let (origins, role) = self.arguments(&*call.func, &mut parts.args, parts.distinct)?;
        self.filter(&mut parts.filter)?;
        self.order(&mut parts.order_by)?;
        Ok(Value { role, ..self.described(Expr::AggregateFunction(call), origins)? })
    }

    pub(super) fn window(&self, mut call: WindowFunction) -> Result<Value> {
        let parts = &mut call.params;
        let (origins, role) = match &call.fun {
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
                let key = self.value(std::mem::take(&mut by.expr))?;
                // The ends of a frame may lie beyond any integer of the key's width.
                by.expr = match (key.class(), key.order()) {
                    (Class::Integer, _) => self.convert(key, &INTEGER_SUM, Manner::Exact),
                    (_, Some(to)) => self.convert(key, &to, Manner::Exact),
                    _ => self.read(key),
                }
                .expr;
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
        Ok(Value { role, ..value })
    }

    /// Types them in place, and returns the origins and the role of the result.
    fn arguments(
        &self,
        function: &impl UDFCoercionExt,
        arguments: &mut Vec<Expr>,
        is_distinct: bool,
    ) -> Result<(Vec<Origin>, Role)> {
        let mut values = self.values(std::mem::take(arguments))?;
        let each = |values: Vec<Value>, change: &dyn Fn(Value) -> Value| {
            values.into_iter().map(change).collect()
        };
        values = match function.name() {
            "count" if is_distinct => each(values, &|value| self.read_as_key(value)),
            "count" | "sum" | "grouping" => values,
            "min" | "max" => self.orderable(each(values, &|value| self.read(value))),
            "lag" | "lead" if values.len() == 3 => {
                let offset = values.remove(1);
                let mut merged = self.merge(values)?;
                merged.insert(1, offset);
                merged
            }
            name if PICKING.contains(&name) => each(values, &|value| self.read(value)),
            _ => self.accepted(function, values)?,
        };
        let is_ranked = values.iter().any(|value| value.role == Role::Ranked);
        if !PICKING.contains(&function.name()) {
            values = each(values, &Value::settled);
        }
        let origins = origins_of(&values);
        *arguments = exprs(values);
        Ok((origins, if is_ranked { Role::Ranked } else { Role::Computed }))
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
