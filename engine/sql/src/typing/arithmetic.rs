//! The types of `+`, `-`, `*`, `/` and `%`, and of rounding.

use arrow_schema::{DataType, TimeUnit};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{self, Divide, Minus, Modulo, Multiply, Plus};
use datafusion::scalar::ScalarValue;

use super::{Scope, Value};
use crate::kernels::{Manner, Rounding, Step};
use crate::types::{Class, INTERVAL, NUMBER, TIME, TIMESTAMP, instant, type_name};

impl Scope<'_> {
    pub(super) fn calculate(&self, left: Value, operator: Operator, right: Value) -> Result<Value> {
        use Class::*;
        let beside = [right.class(), left.class()];
        let left = self.operand(left, operator, beside[0], false)?;
        let right = self.operand(right, operator, beside[1], true)?;
        let zone = self.zone_of([&left, &right]);
        // Nanoseconds are kept, and any coarser unit could lose a part of an interval.
        let moment = |value: &Value| match value.data_type {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => value.data_type.clone(),
            DataType::Timestamp(_, Some(_)) => instant(&zone),
            _ => TIMESTAMP,
        };
        let own = [left.data_type.clone(), right.data_type.clone()];
        let (operands, result) = match (left.class(), operator, right.class()) {
            // The next export of a sheet may have fractions where this one has none.
            (Integer, Divide, Integer)
                if left.origins.iter().chain(&right.origins).any(|own| own.is_open) =>
            {
                (own, NUMBER)
            }
            (Integer, _, Integer) => ([DataType::Int64, DataType::Int64], DataType::Int64),
            (Float, _, Float) if own[0] == own[1] => (own.clone(), own[0].clone()),
            (Float, _, Integer | Decimal | Float) | (Integer | Decimal, _, Float) => {
                ([DataType::Float64, DataType::Float64], DataType::Float64)
            }
            (Integer | Decimal, _, Integer | Decimal) => (own, decimal(&left, operator, &right)),
            (Integer | Decimal, Plus, Date)
            | (Interval, Plus, Date | Timestamp | Instant | Time)
            | (Time, Plus, Date)
            | (Integer | Decimal | Float, Multiply, Interval) => {
                return self.calculate(right, operator, left);
            }
            (Date, Plus | Minus, Integer | Decimal) => {
                ([own[0].clone(), DataType::Int64], DataType::Date32)
            }
            (Date, Minus, Date) => (own, DataType::Int64),
            (Date, Plus | Minus, Time) => (own, TIMESTAMP),
            (Date | Timestamp | Instant, Plus | Minus, Interval) => {
                ([moment(&left), INTERVAL], moment(&left))
            }
            (Date | Timestamp, Minus, Date | Timestamp)
            | (Instant, Minus, Instant)
            | (Time, Minus, Time) => (own, INTERVAL),
            (Date | Timestamp | Instant, Minus, Date | Timestamp | Instant) => {
                ([instant(&zone), instant(&zone)], INTERVAL)
            }
            (Time, Plus | Minus, Interval) => ([own[0].clone(), INTERVAL], TIME),
            (Interval, Plus | Minus, Interval) => ([INTERVAL, INTERVAL], INTERVAL),
            (Interval, Multiply | Divide, Integer | Decimal | Float) => {
                ([INTERVAL, DataType::Float64], INTERVAL)
            }
            _ => {
                let [left, right] = own.each_ref().map(type_name);
                return plan_err!("{operator} does not apply to {left} and {right}; cast one");
            }
        };
        let convert = |(value, to): (Value, &DataType)| {
            self.convert_in(value, to, Manner::Exact, zone.clone())
        };
        let operands = [left, right].into_iter().zip(&operands).map(convert).collect();
        Ok(Value::of_step(Step::Calculate(operator), operands, result))
    }

    /// Text and NULL become the kind of value that the other operand calls for.
    fn operand(
        &self,
        value: Value,
        operator: Operator,
        beside: Class,
        is_right: bool,
    ) -> Result<Value> {
        use Class::*;
        let to = match (value.class(), operator, beside) {
            (class, ..) if class > Text => return Ok(self.read(value)),
            (Text, ..) if value.origins.is_empty() && value.literal_text().is_none() => {
                return plan_err!(
                    "{operator} does not apply to text that the query has made; cast it"
                );
            }
            (_, Plus | Minus, Interval) if is_right || value.literal_text().is_some() => INTERVAL,
            (_, Plus | Minus, Interval) => TIMESTAMP,
            (_, Plus, Date) => DataType::Int64,
            (_, Plus, Timestamp | Instant | Time) => INTERVAL,
            (_, Minus, Date) => DataType::Date32,
            (_, Minus, Timestamp) => TIMESTAMP,
            (_, Minus, Instant) => instant(&self.zone_of([&value])),
            (_, Minus, Time) => TIME,
            (_, _, Float) => DataType::Float64,
            (Null, ..) => DataType::Int64,
            _ if value.literal_text().is_some_and(|text| text.parse::<i64>().is_ok()) => {
                DataType::Int64
            }
            _ => NUMBER,
        };
        Ok(self.convert(value, &to, Manner::Exact))
    }

    /// The value in its true type, or if it is text as an exact number.
    pub(super) fn number(&self, value: Value) -> Value {
        match value.class() {
            Class::Text | Class::Null => self.convert(value, &NUMBER, Manner::Exact),
            _ => self.read(value),
        }
    }

    pub(super) fn round(&self, rounding: Rounding, arguments: Vec<Value>) -> Result<Value> {
        let mut arguments = arguments.into_iter();
        let (Some(value), places, None) = (arguments.next(), arguments.next(), arguments.next())
        else {
            return plan_err!("rounding takes a number, and perhaps the places to keep");
        };
        let value = self.number(value);
        let scale = match places.as_ref().map(|places| places.expr.as_literal()) {
            None => Some(0),
            Some(Some(ScalarValue::Int64(Some(places @ ..=30)))) => Some((*places).max(0) as i32),
            _ => None,
        };
        let (digits, own_scale) = value.digits();
        let result = match (value.class(), scale) {
            (Class::Float, _) => value.data_type.clone(),
            (Class::Integer | Class::Decimal, Some(scale)) => DataType::Decimal128(
                (digits - own_scale + 1 + scale).clamp(1, 38) as u8,
                scale as i8,
            ),
            (Class::Integer | Class::Decimal, None) => NUMBER,
            _ => return plan_err!("{} can't be rounded", type_name(&value.data_type)),
        };
        let places = places.map(|places| self.convert(places, &DataType::Int64, Manner::Exact));
        Ok(Value::of_step(
            Step::Round(rounding),
            [value].into_iter().chain(places).collect(),
            result,
        ))
    }
}

/// A type with the scale that the result has, if there is one.
fn decimal(left: &Value, operator: Operator, right: &Value) -> DataType {
    /// With more places, 38 digits would leave too few before the point.
    const MOST_PLACES: i32 = 18;
    let [(left_digits, left_scale), (right_digits, right_scale)] = [left, right].map(Value::digits);
    let wholes = [left_digits - left_scale, right_digits - right_scale];
    let (whole, scale) = match operator {
        Plus | Minus | Modulo => (wholes[0].max(wholes[1]) + 1, left_scale.max(right_scale)),
        Multiply => (wholes[0] + wholes[1], left_scale + right_scale),
        _ => return NUMBER,
    };
    let scale = scale.max(0);
    match whole + scale {
        digits if digits <= 38 || (scale <= MOST_PLACES && left_digits.max(right_digits) <= 38) => {
            DataType::Decimal128(digits.clamp(scale.max(1), 38) as u8, scale as i8)
        }
        _ => NUMBER,
    }
}
