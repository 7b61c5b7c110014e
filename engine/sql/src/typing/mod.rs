//! Decides the type of every expression, in place of DataFusion, whose own choices round and wrap.
//!
//! A column that is only carried along stays as its source stores it. Wherever a query looks at
//! one, it is first given its true type. Two values that meet are converted, exactly, to a type that
//! holds both. DataFusion then finds nothing left to coerce.

mod aggregates;
mod arithmetic;
mod expression;
mod functions;
mod meeting;
mod order;
mod plan;
mod result;

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};
use tabdelta_core::Tag;

use crate::kernels::{Conversion, Manner, Step, has_conventions};
use crate::origin::Origin;
use crate::session::Session;
use crate::types::{Class, JSON};
pub(crate) use plan::{Relation, Tables};

/// An expression, and what is known of its values.
#[derive(Clone)]
pub(crate) struct Value {
    pub expr: Expr,
    pub data_type: DataType,
    /// The columns that it comes from, whose conventions its text follows.
    pub origins: Vec<Origin>,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The values of its first origin, as that stores them.
    Carried,
    /// The same values in their true type.
    Read,
    Computed,
    /// Text behind a prefix by which it sorts. See [`Scope::ranked`].
    Ranked,
}

/// The columns that an expression can name.
pub(crate) struct Scope<'a> {
    pub session: &'a Session,
    tables: &'a Tables<'a>,
    schema: DFSchema,
    /// One for each of the schema's.
    columns: Vec<Value>,
    /// Those of the query around a subquery.
    outer: Option<&'a Scope<'a>>,
}

impl Value {
    /// A column, which has yet to be given the name by which a step knows it.
    pub fn carried(origin: Origin) -> Value {
        let data_type = origin.field.data_type().clone();
        Value { expr: Expr::default(), data_type, origins: vec![origin], role: Role::Carried }
    }

    fn computed(expr: Expr, data_type: DataType) -> Value {
        Value { expr, data_type, origins: Vec::new(), role: Role::Computed }
    }

    /// The result of a step on some values.
    fn of_step(step: Step, arguments: Vec<Value>, result: DataType) -> Value {
        let origins = origins_of(&arguments);
        let exprs = arguments.into_iter().map(|argument| argument.expr).collect();
        Value { origins, ..Value::computed(step.call(exprs, result.clone()), result) }
    }

    /// Its column, if that has yet to be given its true type.
    fn unread(&self) -> Option<&Origin> {
        self.origins.first().filter(|origin| self.role == Role::Carried && origin.needs_reading())
    }

    fn true_type(&self) -> &DataType {
        self.unread().map_or(&self.data_type, |origin| &origin.true_type)
    }

    fn class(&self) -> Class {
        Class::of(self.true_type())
    }

    /// The value of a cast or a function, whose type no longer depends on what a file holds.
    fn settled(mut self) -> Value {
        self.origins.iter_mut().for_each(|origin| origin.is_open = false);
        self
    }

    fn literal_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }
}

fn origins_of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<Origin> {
    let mut all = Vec::new();
    for origin in values.into_iter().flat_map(|value| &value.origins) {
        all.extend((!all.contains(origin)).then(|| origin.clone()));
    }
    all
}

impl<'a> Scope<'a> {
    pub fn new(
        session: &'a Session,
        tables: &'a Tables<'a>,
        schema: DFSchema,
        columns: Vec<Value>,
    ) -> Self {
        Scope { session, tables, schema, columns, outer: None }
    }

    /// What DataFusion says of an expression whose parts have been typed.
    fn described(&self, expr: Expr, origins: Vec<Origin>) -> Result<Value> {
        let data_type = expr.get_type(&self.schema)?;
        Ok(Value { origins, ..Value::computed(expr, data_type) })
    }

    /// A value from inside a list or a struct, which is stored as its field says.
    fn member(&self, expr: Expr, field: &Field) -> Value {
        let origin = Origin::of(field.clone(), &self.session.options);
        Value { expr, ..Value::carried(origin) }
    }

    /// The value in its true type.
    fn read(&self, value: Value) -> Value {
        let Some(origin) = value.unread().cloned() else { return value };
        let read = match origin.wrapping() {
            Some(tag) => Value::of_step(Step::Unwrap(tag), vec![value], DataType::Utf8),
            None => {
                let zone = self.zone_of([&value]);
                // A dictionary's values are the true ones already.
                let is_packed = matches!(
                    value.data_type,
                    DataType::Dictionary(..) | DataType::RunEndEncoded(..)
                );
                match is_packed || origin.true_type == DataType::Binary {
                    true => self.relaid(value, &origin.true_type),
                    false => self.conversion(value, &origin.true_type, Manner::Exact, zone),
                }
            }
        };
        Value { role: Role::Read, ..read }
    }

    /// The same for a value that is grouped, and then passed on. So it keeps its kind among several.
    fn read_as_key(&self, value: Value) -> Value {
        match value.unread().and_then(Origin::wrapping) {
            Some(Tag::Mixed) => value,
            Some(Tag::JsonValue) => {
                let read = self.conversion(value, &JSON, Manner::Exact, "UTC".into());
                Value { role: Role::Read, ..read }
            }
            // Arrow tells 0 from -0.
            _ if value.data_type.is_floating() => {
                let (to, zone) = (value.true_type().clone(), "UTC".into());
                Value { role: Role::Read, ..self.conversion(value, &to, Manner::Exact, zone) }
            }
            _ => self.read(value),
        }
    }

    /// The zone in which values meet: a column's own, or else the options', an instant's, or UTC.
    fn zone_of<'v>(&self, values: impl IntoIterator<Item = &'v Value> + Clone) -> Arc<str> {
        let given = origins_of(values.clone()).into_iter().find_map(|origin| origin.zone.clone());
        let own = values.into_iter().find_map(|value| match value.true_type() {
            DataType::Timestamp(_, zone) => zone.clone(),
            _ => None,
        });
        given.or(self.session.zone.clone()).or(own).unwrap_or_else(|| "UTC".into())
    }

    fn convert(&self, value: Value, to: &DataType, manner: Manner) -> Value {
        let zone = self.zone_of([&value]);
        self.convert_in(value, to, manner, zone)
    }

    fn convert_in(&self, value: Value, to: &DataType, manner: Manner, zone: Arc<str>) -> Value {
        let wanted = Class::of(to);
        let spelled = value
            .unread()
            .filter(|origin| value.data_type.is_string() && origin.wrapping().is_none());
        let is_direct = match (spelled, value.class(), wanted) {
            (None, ..) => false,
            // Only its text has the zeros at the end of a number, or the order of JSON's members.
            (Some(origin), Class::Decimal, Class::Text) if Tag::of(&origin.field).is_none() => {
                origin.ask(true);
                return self.conversion(value, to, manner, zone);
            }
            (Some(origin), own, Class::Text) => {
                own == Class::Json || Tag::of(&origin.field).is_some()
            }
            (_, own @ (Class::Instant | Class::Float), _)
                if wanted != own && manner != Manner::TryCast =>
            {
                false
            }
            // A cast may round what the true type can't hold, and any time can be compared.
            (_, own, _) => own.is_like(wanted) && manner != Manner::Exact,
        };
        let value = if is_direct { value } else { self.read(value) };
        let is_plain = matches!(manner, Manner::Exact | Manner::Cast | Manner::TryCast);
        match (Class::of(&value.data_type), wanted) {
            (Class::Text, Class::Text) => Value { role: Role::Computed, ..self.relaid(value, to) },
            _ if is_plain && value.data_type == *to => value,
            // DataFusion's optimiser sees through its own casts, and these lose nothing.
            (Class::Null, _) if is_plain => self.relaid(value, to),
            (Class::Integer, _)
                if *to == DataType::Int64 && value.data_type != DataType::UInt64 =>
            {
                self.relaid(value, to)
            }
            _ => self.conversion(value, to, manner, zone),
        }
    }

    /// The same values in another layout.
    fn relaid(&self, value: Value, to: &DataType) -> Value {
        match value.data_type == *to {
            true => value,
            false => Value {
                origins: value.origins,
                ..Value::computed(cast(value.expr, to.clone()), to.clone())
            },
        }
    }

    fn conversion(&self, value: Value, to: &DataType, manner: Manner, zone: Arc<str>) -> Value {
        let wanted = Class::of(to);
        if value.data_type.is_string() && has_conventions(wanted) {
            value.origins.iter().for_each(|origin| origin.ask(wanted.is_number()));
        }
        let (origins, is_number) = (value.origins.clone(), value.class().is_number());
        let conversion = Conversion { to: to.clone(), manner, zone, origins, is_number };
        let result = conversion.result();
        let converted = Value::of_step(Step::Convert(conversion), vec![value], result);
        // What is printed here is spelled plainly.
        if wanted == Class::Text { Value { origins: Vec::new(), ..converted } } else { converted }
    }
}
