//! The order of a file's text that stands for numbers or dates, where 9 comes before 10.

use arrow_schema::DataType;
use datafusion::error::Result;
use datafusion::functions::expr_fn::substr;
use datafusion::logical_expr::{cast, lit};
use tabdelta_core::Kind;

use super::{Role, Scope, Value};
use crate::kernels::{Manner, RANK_LENGTH, Step};
use crate::types::{Class, NUMBER, instant};

impl Value {
    /// The type in whose order text stands, if not in its own.
    pub(super) fn order(&self) -> Option<DataType> {
        let origins = self.origins.iter().filter(|_| self.class() == Class::Text);
        // Every origin has to be asked, so that it is sampled.
        let kinds: Vec<_> = origins.filter_map(|origin| origin.order()).collect();
        Some(if *kinds.first()? == Kind::Decimal { NUMBER } else { instant(&"UTC".into()) })
    }

    /// The opposite of [`Scope::ranked`].
    pub(super) fn unranked(self) -> Value {
        if self.role != Role::Ranked {
            return self;
        }
        let text = cast(substr(self.expr, lit(RANK_LENGTH as i64 + 1)), DataType::Utf8);
        Value { origins: self.origins, ..Value::computed(text, DataType::Utf8) }
    }
}

impl Scope<'_> {
    /// Text that sorts as a value of the type, and still holds its own spelling, as a postcode must.
    pub(super) fn ranked(&self, text: Value, to: &DataType) -> Value {
        let text = self.read(text);
        let meaning = self.convert_in(text.clone(), to, Manner::TryCast, "UTC".into());
        Value {
            role: Role::Ranked,
            ..Value::of_step(Step::Rank, vec![text, meaning], DataType::Utf8)
        }
    }

    /// For functions that give back the least or the greatest of these values, which have one type.
    pub(super) fn orderable(&self, values: Vec<Value>) -> Vec<Value> {
        let orders: Vec<_> = values.iter().filter_map(Value::order).collect();
        let each = |value: Value| match (value.class(), orders.first()) {
            (Class::Text, Some(to)) => self.ranked(value, to),
            (Class::Interval, _) if !is_duration(&value) => {
                let data_type = value.data_type.clone();
                Value::of_step(Step::Orderable, vec![value], data_type)
            }
            _ => value,
        };
        values.into_iter().map(each).collect()
    }

    /// The value in a form that sorts as it does.
    pub(super) fn sort_key(&self, value: Value) -> Result<Value> {
        match value.order() {
            Some(to) => Ok(self.ranked(value, &to)),
            None => Ok(self.compare(vec![value], true)?.remove(0)),
        }
    }
}

/// Such a column has neither months nor days.
fn is_duration(value: &Value) -> bool {
    value.role == Role::Read && matches!(value.origins[0].field.data_type(), DataType::Duration(_))
}
