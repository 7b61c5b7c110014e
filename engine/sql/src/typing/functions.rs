//! Types the call of a scalar function.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::datetime::{date_part, to_timestamp_micros};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, ScalarUDF, Volatility, lit};
use datafusion::scalar::ScalarValue;

use super::expression::exprs;
use super::{Role, Scope, Value, origins_of};
use crate::kernels::{Manner, Rounding, Step};
use crate::pending::Pending;
use crate::types::{Class, INTERVAL, TIME, TIMESTAMP, instant, item_of, type_name};

type StandIn<'a> = &'a dyn Fn(&Value) -> Option<DataType>;

/// After these, a value is still the one that its file has.
const TRIMMING: [&str; 3] = ["btrim", "ltrim", "rtrim"];

/// Whether a function's text is spelled as the query says, and no longer as its file does.
fn respells(name: &str, arguments: &[Value]) -> bool {
    let touches_marks =
        |value: &Value| value.literal_text().is_none_or(|text| text.contains(['.', ',', '/', '-']));
    match name {
        "replace" | "regexp_replace" | "translate" => arguments.iter().skip(1).any(touches_marks),
        _ => matches!(name, "concat" | "concat_ws" | "to_char"),
    }
}

impl Scope<'_> {
    pub(super) fn call(&self, function: Arc<ScalarUDF>, arguments: Vec<Expr>) -> Result<Value> {
        let mut values = self.values(arguments)?;
        match Pending::of(&function) {
            None => self.function(function, values),
            Some(Pending::Function(function)) => self.function(function, values),
            Some(Pending::Operator(operator)) => {
                let right = values.remove(1);
                self.operate(values.remove(0), operator, right)
            }
            Some(Pending::AtTimeZone) => self.at_time_zone(values.remove(1), &values[0]),
            Some(Pending::Addend | Pending::Counted) => self.addend(values.remove(0)),
            Some(Pending::Sum) => Ok(self.total(values.remove(0))),
            Some(Pending::Average) => self.average(values.remove(0), values.remove(0)),
            Some(Pending::As(to)) => Ok(self.convert(values.remove(0), &to, Manner::Exact)),
        }
    }

    fn function(&self, function: Arc<ScalarUDF>, mut values: Vec<Value>) -> Result<Value> {
        let is_unsteady = function.signature().volatility != Volatility::Immutable;
        self.session.is_unsteady.fetch_or(is_unsteady, Relaxed);
        let call = |values: Vec<Value>| {
            let origins = origins_of(&values);
            self.described(function.call(exprs(values)), origins)
        };
        let now = |to: &DataType| {
            let zone = self.zone_of([]);
            let now = ScalarValue::TimestampMicrosecond(Some(self.session.now), Some(zone.clone()));
            Ok(self.convert_in(Value::computed(lit(now), instant(&zone)), to, Manner::Cast, zone))
        };
        match (function.name(), values.len()) {
            (name @ ("to_char" | "to_date" | "to_timestamp"), 2..)
                if let Some(pattern) =
                    values[1].literal_text().filter(|own| !own.contains('%')) =>
            {
                plan_err!("{name} takes a strftime pattern, such as '%Y-%m-%d', not {pattern:?}")
            }
            ("now", 0) => now(&instant(&self.zone_of([]))),
            ("current_date", 0) => now(&DataType::Date32),
            ("current_time", 0) => now(&TIME),
            ("coalesce" | "nvl" | "nullif", 1..) => {
                let values = self.merge(values)?;
                Ok(Value { data_type: values[0].data_type.clone(), ..call(values)? })
            }
            ("greatest" | "least", 1..) => {
                let values = self.orderable(self.merge(values)?);
                let is_ranked = values[0].role == Role::Ranked;
                let result = call(values)?;
                Ok(if is_ranked {
                    Value { role: Role::Ranked, ..result }.unranked()
                } else {
                    result
                })
            }
            ("make_array", 1..) => {
                let items = self.merge(values)?.into_iter().map(|item| match item.class() {
                    Class::Json | Class::Uuid => self.text(item),
                    _ => item,
                });
                call(items.collect())
            }
            (
                "array_has" | "array_append" | "array_prepend" | "array_position"
                | "array_positions" | "array_remove" | "array_remove_all",
                2,
            ) if let [Some(item), None] | [None, Some(item)] =
                [0, 1].map(|at| item_of(values[at].true_type()))
                && Class::of(item.data_type()) > Class::Text =>
            {
                call(self.merge_with_items(values)?)
            }
            ("nvl2", 3) => {
                let results = self.merge(values.split_off(1))?;
                call([values, results].concat())
            }
            ("round", _) => self.round(Rounding::Nearest, values),
            ("trunc", _) => self.round(Rounding::TowardZero, values),
            ("floor", _) => self.round(Rounding::Floor, values),
            ("ceil", _) => self.round(Rounding::Ceiling, values),
            ("abs", 1) => {
                let value = self.number(values.remove(0));
                let is_narrow =
                    value.class() == Class::Integer && value.data_type != DataType::UInt64;
                call(vec![if is_narrow {
                    self.convert(value, &DataType::Int64, Manner::Exact)
                } else {
                    value
                }])
            }
            (
                "power" | "exp" | "ln" | "log" | "log2" | "log10" | "sqrt" | "cbrt" | "sinh"
                | "cosh",
                _,
            ) => {
                let float = |value| self.convert(value, &DataType::Float64, Manner::Exact);
                let result = call(values.into_iter().map(float).collect())?;
                Ok(Value::of_step(Step::Finite, vec![result], DataType::Float64))
            }
            ("date_part", 2) => self.date_part(values.remove(1), values.remove(0)),
            ("date_trunc", 2) if let Some(unit) = values[0].literal_text() => {
                let step = Step::Truncate(unit.into());
                let value = self.moment(values.remove(1));
                let result = match value.class() {
                    Class::Date => TIMESTAMP,
                    Class::Timestamp | Class::Instant | Class::Time => value.data_type.clone(),
                    _ => {
                        return plan_err!(
                            "date_trunc does not apply to {}",
                            type_name(&value.data_type)
                        );
                    }
                };
                Ok(Value::of_step(step, vec![self.convert(value, &result, Manner::Exact)], result))
            }
            ("to_date", 1) if values[0].class() != Class::Integer => {
                Ok(self.convert(values.remove(0), &DataType::Date32, Manner::Cast))
            }
            ("to_timestamp", 1) if values[0].class() == Class::Integer => {
                Ok(self.convert(values.remove(0), &instant(&self.zone_of([])), Manner::Cast))
            }
            ("to_timestamp", 1) if values[0].class().is_number() => {
                let seconds = call(vec![self.read(values.remove(0))])?;
                Ok(self.convert(seconds, &instant(&self.zone_of([])), Manner::Cast))
            }
            ("to_timestamp", 1) => Ok(self.convert(values.remove(0), &TIMESTAMP, Manner::Cast)),
            ("to_timestamp", _) => self.function(
                to_timestamp_micros(self.session.context.state().config_options()),
                values,
            ),
            ("encrypt", 1) => {
                // Its text is part of what is stored, so Arrow's own spelling of each type stays.
                let value = values.remove(0);
                let is_own =
                    Class::of(&value.data_type) == value.class() || value.class() == Class::Other;
                let is_printed =
                    matches!(value.class(), Class::Uuid | Class::Json | Class::Decimal);
                call(vec![if is_own && is_printed { self.text(value) } else { value }])
            }
            ("concat" | "concat_ws", _)
                if values.iter().all(|value| value.class() != Class::Other) =>
            {
                let joined = call(values.into_iter().map(|value| self.text(value)).collect())?;
                Ok(Value { origins: Vec::new(), ..joined })
            }
            (name, _) => {
                let is_respelled = respells(name, &values);
                if name == "regexp_replace" && values.len() > 2 {
                    let given = self.text(values[2].clone());
                    values[2] = Value::of_step(Step::Replacement, vec![given], DataType::Utf8);
                } else if name == "array_to_string"
                    && values.first().is_some_and(|list| item_of(list.true_type()).is_some())
                {
                    values[0] = self.convert(
                        values[0].clone(),
                        &DataType::new_list(DataType::Utf8, true),
                        Manner::Cast,
                    );
                }
                let looks_inside = values.iter().any(|value| value.data_type.is_nested());
                let result = call(self.accepted(&*function, values)?)?;
                Ok(match result.expr.to_field(&self.schema)?.1 {
                    field if looks_inside && !field.data_type().is_nested() => {
                        self.member(result.expr, &field)
                    }
                    _ if is_respelled => Value { origins: Vec::new(), ..result },
                    _ if TRIMMING.contains(&name) => result,
                    _ => result.settled(),
                })
            }
        }
    }

    /// The values in the types that one of DataFusion's functions takes.
    pub(super) fn accepted(
        &self,
        function: &impl UDFCoercionExt,
        values: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let is_loose = |value: &Value| value.class() == Class::Text && !value.origins.is_empty();
        // If the true types won't do, a column may stand for another.
        let stand_ins: [StandIn<'_>; 6] = [
            &|value| matches!(value.class(), Class::Json | Class::Uuid).then_some(DataType::Utf8),
            &|value| value.data_type.is_string().then(|| value.data_type.clone()),
            &|value| (value.class() == Class::Decimal).then_some(DataType::Int64),
            &|value| is_loose(value).then_some(DataType::Float64),
            &|value| is_loose(value).then_some(DataType::Int64),
            &|value| is_loose(value).then_some(TIMESTAMP),
        ];
        let mut attempts = stand_ins.iter().map(|stand_in| {
            let field = |value: &Value| {
                Arc::new(Field::new("", stand_in(value).unwrap_or(value.true_type().clone()), true))
            };
            fields_with_udf(&values.iter().map(field).collect::<Vec<FieldRef>>(), function)
        });
        let wanted = attempts.find_map(Result::ok).ok_or_else(|| {
            let types: Vec<_> = values.iter().map(|value| type_name(value.true_type())).collect();
            plan_datafusion_err!(
                "{} does not apply to ({}). Cast a value, or declare a column of text with --type",
                function.name(),
                types.join(", ")
            )
        })?;
        let convert = |(value, to): (Value, FieldRef)| match value.expr.as_literal() {
            // Some functions have to see a literal, and DataFusion casts those itself.
            Some(_) if value.class() == Class::of(to.data_type()) => value,
            _ => self.convert(value, to.data_type(), Manner::Exact),
        };
        Ok(values.into_iter().zip(wanted).map(convert).collect())
    }

    /// The value in its true type, or if it is text as a timestamp.
    fn moment(&self, value: Value) -> Value {
        match value.class() {
            Class::Text | Class::Null => self.convert(value, &TIMESTAMP, Manner::Exact),
            _ => self.read(value),
        }
    }

    /// A part is an exact number, so that a second keeps its fraction, and a quotient its own.
    fn date_part(&self, value: Value, unit: Value) -> Result<Value> {
        let Some(name) =
            unit.literal_text().map(|name| name.trim_matches(['\'', '"']).to_lowercase())
        else {
            return plan_err!("the part of a date must be a literal");
        };
        let value = self.moment(value);
        let part = |name: &str, value: Value| {
            let part = self.described(date_part().call(vec![lit(name), value.expr]), Vec::new())?;
            Ok(self.convert(part, &DataType::Decimal128(10, 0), Manner::Exact))
        };
        match name.trim_end_matches('s') {
            "epoch" => self.epoch(value),
            "second" => self.shifted(part("microsecond", value)?, 6),
            "millisecond" => self.shifted(part("microsecond", value)?, 3),
            _ => part(&name, value),
        }
    }

    /// The seconds have six places, as in PostgreSQL, unless there are nanoseconds at hand.
    fn epoch(&self, value: Value) -> Result<Value> {
        use {DataType::*, TimeUnit::Nanosecond};
        let is_fine = self.columns.iter().chain([&value]).any(|value| {
            matches!(
                value.data_type,
                Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond)
            )
        });
        let to = if value.class() == Class::Interval { INTERVAL } else { value.data_type.clone() };
        let seconds = self.shifted(self.convert(value, &to, Manner::Epoch), 9)?;
        Ok(if is_fine { seconds } else { self.convert(seconds, &Decimal128(29, 6), Manner::Exact) })
    }

    /// Moves a number's point to the left.
    fn shifted(&self, count: Value, places: i8) -> Result<Value> {
        let unit = ScalarValue::Decimal128(Some(1), places as u8, places);
        let unit = Value::computed(lit(unit.clone()), unit.data_type());
        self.calculate(count, Operator::Multiply, unit)
    }

    /// An instant becomes the time that the zone's clocks showed, and such a time its instant.
    fn at_time_zone(&self, value: Value, zone: &Value) -> Result<Value> {
        let zone: Arc<str> = zone.literal_text().unwrap_or_default().into();
        if zone.starts_with(['+', '-']) || zone.parse::<tabdelta_core::Zone>().is_err() {
            return plan_err!("AT TIME ZONE takes a name such as UTC or Europe/Oslo, not {zone:?}");
        }
        let unit = match value.true_type() {
            DataType::Timestamp(TimeUnit::Nanosecond, _) => TimeUnit::Nanosecond,
            _ => TimeUnit::Microsecond,
        };
        let to =
            DataType::Timestamp(unit, (value.class() != Class::Instant).then(|| self.zone_of([])));
        let manner =
            if value.class() == Class::Text { Manner::WithoutOffset } else { Manner::Cast };
        Ok(self.convert_in(value, &to, manner, zone))
    }
}
