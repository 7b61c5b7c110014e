//! Types one expression, from its leaves up.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::left;
use datafusion::logical_expr::expr::{Alias, Exists, InList, InSubquery, SetComparison};
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Cast, Expr, Like, Operator, Subquery, TryCast, binary_expr, lit,
};

use super::{Relation, Role, Scope, Value, origins_of};
use crate::dialect::LENGTH;
use crate::kernels::Manner;
use crate::types::Class;

impl Scope<'_> {
    /// A column is left as it is stored. See [`Scope::read`].
    pub fn value(&self, expr: Expr) -> Result<Value> {
        let boolean = |expr| Ok(Value::computed(expr, DataType::Boolean));
        match expr {
            Expr::Column(column) => {
                Ok(Value { expr: column.clone().into(), ..self.column(&column)? })
            }
            Expr::OuterReferenceColumn(_, column) => {
                let scopes = std::iter::successors(self.outer, |scope| scope.outer);
                let found = scopes.filter_map(|scope| scope.column(&column).ok()).next();
                let found =
                    found.ok_or_else(|| plan_datafusion_err!("no outer query has {column}"))?;
                let field = Field::new(&column.name, found.data_type.clone(), true);
                Ok(Value { expr: Expr::OuterReferenceColumn(field.into(), column), ..found })
            }
            Expr::Alias(Alias { expr, relation, name, .. }) => {
                let value = self.value(*expr)?;
                Ok(Value { expr: value.expr.alias_qualified(relation, name), ..value })
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.operate(self.value(*left)?, op, self.value(*right)?)
            }
            Expr::Cast(Cast { expr, field }) => self.cast(*expr, &field, Manner::Cast),
            Expr::TryCast(TryCast { expr, field }) => self.cast(*expr, &field, Manner::TryCast),
            Expr::Between(Between { expr, negated, low, high }) => {
                let [expr, low, high] = self.compared([*expr, *low, *high], true)?.map(Box::new);
                boolean(Expr::Between(Between { expr, negated, low, high }))
            }
            Expr::InList(InList { expr, list, negated }) => {
                let mut list =
                    exprs(self.compare(self.values([*expr].into_iter().chain(list))?, false)?);
                boolean(list.remove(0).in_list(list, negated))
            }
            Expr::Case(case) => self.case(case),
            Expr::Like(like) => boolean(Expr::Like(self.like(like)?)),
            Expr::SimilarTo(like) => boolean(Expr::SimilarTo(self.like(like)?)),
            // No reading makes or unmakes a NULL, but for blank text.
            Expr::IsNull(inner) => boolean(self.value(*inner)?.expr.is_null()),
            Expr::IsNotNull(inner) => boolean(self.value(*inner)?.expr.is_not_null()),
            Expr::ScalarFunction(call) => self.call(call.func, call.args),
            Expr::AggregateFunction(call) => self.aggregate(call),
            Expr::WindowFunction(call) => self.window(*call),
            Expr::ScalarSubquery(subquery) => {
                let inner = self.relation_within(&subquery)?;
                let value = inner.columns[0].clone();
                Ok(Value { expr: Expr::ScalarSubquery(inner.into_subquery()), ..value })
            }
            Expr::Exists(Exists { subquery, negated }) => {
                let subquery = self.relation_within(&subquery)?.into_subquery();
                boolean(Expr::Exists(Exists { subquery, negated }))
            }
            Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
                let (expr, subquery) = self.against(*expr, &subquery, false)?;
                boolean(Expr::InSubquery(InSubquery { expr, subquery, negated }))
            }
            Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
                let (expr, subquery) = self.against(*expr, &subquery, is_ordered(op))?;
                boolean(Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }))
            }
            // It has no type of its own, and its columns have been read below it.
            Expr::GroupingSet(_) => {
                let sets =
                    expr.map_children(|part| Ok(Transformed::yes(self.named(part, Ok)?.expr)))?;
                Ok(Value::computed(sets.data, DataType::Null))
            }
            other => {
                let read = |part| Ok(Transformed::yes(self.read(self.value(part)?).expr));
                self.described(other.map_children(read)?.data, Vec::new())
            }
        }
    }

    pub(super) fn values(&self, exprs: impl IntoIterator<Item = Expr>) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// An expression that is a column of a result, by whose name later steps know it.
    pub(super) fn named(
        &self,
        expr: Expr,
        finish: impl Fn(Value) -> Result<Value>,
    ) -> Result<Value> {
        let (relation, name) = expr.qualified_name();
        let value = finish(self.value(expr)?)?;
        Ok(Value { expr: with_name(value.expr, Column::new(relation, name)), ..value })
    }

    pub fn condition(&self, expr: Expr) -> Result<Expr> {
        let name = expr.schema_name().to_string();
        let value = self.value(expr)?;
        match value.class() {
            Class::Boolean | Class::Null | Class::Integer | Class::Text => {
                Ok(self.convert(value, &DataType::Boolean, Manner::Exact).expr)
            }
            _ => plan_err!("{name:?} is not true or false"),
        }
    }

    fn column(&self, column: &Column) -> Result<Value> {
        Ok(self.columns[self.schema.index_of_column(column)?].clone())
    }

    pub(super) fn compared<const N: usize>(
        &self,
        all: [Expr; N],
        is_ordered: bool,
    ) -> Result<[Expr; N]> {
        let mut compared = self.compare(self.values(all)?, is_ordered)?.into_iter();
        Ok(std::array::from_fn(|_| compared.next().map(|value| value.expr).unwrap_or_default()))
    }

    pub(super) fn operate(&self, left: Value, operator: Operator, right: Value) -> Result<Value> {
        use Operator::*;
        let mut pair = match operator {
            Plus | Minus | Multiply | Divide | Modulo => {
                return self.calculate(left, operator, right);
            }
            Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom | Lt | LtEq | Gt | GtEq => {
                self.compare(vec![left, right], is_ordered(operator))?
            }
            And | Or => {
                let [left, right] = [left, right].map(|value| self.read(value).expr);
                return Ok(Value::computed(binary_expr(left, operator, right), DataType::Boolean));
            }
            BitwiseAnd | BitwiseOr | BitwiseXor | BitwiseShiftLeft | BitwiseShiftRight => {
                [left, right]
                    .map(|value| self.convert(value, &DataType::Int64, Manner::Exact))
                    .into()
            }
            _ if left.class() == Class::Other || right.class() == Class::Other => {
                vec![self.read(left), self.read(right)]
            }
            _ => vec![self.text(left), self.text(right)],
        };
        let right = pair.remove(1).expr;
        self.described(binary_expr(pair.remove(0).expr, operator, right), Vec::new())
    }

    /// The value as text, in whichever layout it has.
    pub(super) fn text(&self, value: Value) -> Value {
        let layout = Some(value.data_type.clone()).filter(DataType::is_string);
        self.convert(value, &layout.unwrap_or(DataType::Utf8), Manner::Cast)
    }

    fn like(&self, like: Like) -> Result<Like> {
        let text = |expr: Box<Expr>| self.value(*expr).map(|value| Box::new(self.text(value).expr));
        Ok(Like { expr: text(like.expr)?, pattern: text(like.pattern)?, ..like })
    }

    fn cast(&self, expr: Expr, to: &FieldRef, manner: Manner) -> Result<Value> {
        let value = self.value(expr)?;
        let zone = self.zone_of([&value]);
        let data_type = match to.data_type() {
            DataType::Timestamp(unit, Some(_)) => {
                DataType::Timestamp(*unit, Some(Arc::clone(&zone)))
            }
            other => other.clone(),
        };
        let value =
            Value { role: Role::Computed, ..self.convert_in(value, &data_type, manner, zone) }
                .settled();
        match to.metadata().get(LENGTH).and_then(|length| length.parse::<i64>().ok()) {
            Some(length) => self.described(left(value.expr, lit(length)), value.origins),
            None => Ok(value),
        }
    }

    fn case(&self, Case { expr, when_then_expr, else_expr }: Case) -> Result<Value> {
        let (tests, results): (Vec<_>, Vec<_>) =
            when_then_expr.into_iter().map(|(when, then)| (*when, *then)).unzip();
        let (expr, tests) = match expr {
            Some(subject) => {
                let mut all =
                    exprs(self.compare(self.values([*subject].into_iter().chain(tests))?, false)?);
                (Some(Box::new(all.remove(0))), all)
            }
            None => {
                (None, tests.into_iter().map(|test| self.condition(test)).collect::<Result<_>>()?)
            }
        };
        let results =
            self.merge(self.values(results.into_iter().chain(else_expr.map(|last| *last)))?)?;
        let (data_type, origins) = (results[0].data_type.clone(), origins_of(&results));
        let mut results = exprs(results).into_iter().map(Box::new);
        let when_then_expr = tests.into_iter().map(Box::new).zip(results.by_ref()).collect();
        let case = Expr::Case(Case { expr, when_then_expr, else_expr: results.next() });
        Ok(Value { origins, ..Value::computed(case, data_type) })
    }

    /// A value, or a tuple of them, and the subquery that it is compared with.
    fn against(
        &self,
        expr: Expr,
        subquery: &Subquery,
        is_ordered: bool,
    ) -> Result<(Box<Expr>, Subquery)> {
        let inner = self.relation_within(subquery)?;
        let (tuple, parts) = match expr {
            Expr::ScalarFunction(tuple) if inner.columns.len() > 1 => {
                (Some(tuple.func), tuple.args)
            }
            single => (None, vec![single]),
        };
        if parts.len() != inner.columns.len() {
            return plan_err!(
                "a subquery has {} columns where {} are compared",
                inner.columns.len(),
                parts.len()
            );
        }
        let (mut own, mut theirs) = (Vec::new(), Vec::new());
        for (part, column) in parts.into_iter().zip(&inner.columns) {
            let mut pair = self.compare(vec![self.value(part)?, column.clone()], is_ordered)?;
            theirs.extend(pair.pop());
            own.extend(exprs(pair));
        }
        let expr = tuple.map_or_else(|| own[0].clone(), |tuple| tuple.call(own.clone()));
        Ok((expr.into(), Relation::with_columns(inner, theirs)?.into_subquery()))
    }
}

pub(super) fn exprs(values: Vec<Value>) -> Vec<Expr> {
    values.into_iter().map(|value| value.expr).collect()
}

pub(super) fn with_name(expr: Expr, name: Column) -> Expr {
    match expr.qualified_name() == (name.relation.clone(), name.name.clone()) {
        true => expr,
        false => expr.unalias().alias_qualified(name.relation, name.name),
    }
}

fn is_ordered(operator: Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
}
