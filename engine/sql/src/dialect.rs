//! Where tabdelta reads SQL's words as PostgreSQL does, and DataFusion does not.

use std::ops::ControlFlow;

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CeilFloorKind, CharacterLength, DateTimeField, ExactNumberInfo, Expr,
    FunctionArguments, SetExpr, TableFactor, TimezoneInfo, UnaryOperator, VisitMut, VisitorMut,
};

use crate::types::{self, NUMBER, TIME, TIMESTAMP, UUID, instant};
use crate::{rows, shared_keys};

/// On the field of a cast to text, the characters that it keeps.
pub(crate) const LENGTH: &str = "length";

#[derive(Debug)]
pub(crate) struct Dialect;

impl TypePlanner for Dialect {
    fn plan_type_field(&self, named: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let field = |data_type| Field::new("", data_type, true);
        let field = match named {
            Timestamp(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            | Datetime(None) => field(TIMESTAMP),
            // Typing gives it its zone.
            Timestamp(None | Some(6), _) => field(instant(&"UTC".into())),
            Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => field(TIME),
            Numeric(ExactNumberInfo::None) | Decimal(ExactNumberInfo::None) => field(NUMBER),
            Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => {
                field(DataType::Float64)
            }
            JSON | JSONB => field(types::JSON),
            Uuid => field(UUID),
            Varchar(Some(length))
            | CharacterVarying(Some(length))
            | Char(Some(length))
            | Character(Some(length))
                if let CharacterLength::IntegerLength { length, .. } = length =>
            {
                field(DataType::Utf8).with_metadata([(LENGTH, length.to_string())])
            }
            _ => return Ok(None),
        };
        Ok(Some(field.into()))
    }
}

impl Dialect {
    /// Leaves typing fewer forms to know.
    pub fn simplify(syntax: &mut impl VisitMut) -> Result<()> {
        syntax.visit(&mut Dialect).break_value().map_or(Ok(()), Err)
    }
}

impl VisitorMut for Dialect {
    type Break = DataFusionError;

    /// `MATERIALIZED` changes no result.
    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        query
            .with
            .iter_mut()
            .flat_map(|with| &mut with.cte_tables)
            .for_each(|cte| cte.materialized = None);
        match &mut *query.body {
            SetExpr::Select(select) => shared_keys::spell_out(select, &mut query.order_by),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        select.selection.iter_mut().chain(&mut select.having).for_each(as_boolean);
        shared_keys::spell_out(select, &mut None)
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                shared_keys::refuse_any(&table_with_joins.joins)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    /// A negation is a product, and so can overflow as one. `FLOOR` and `CEIL` are plain calls.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        const BARE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner }
                if !matches!(**inner, Expr::Value(_)) =>
            {
                let factor = Expr::value(ast::Value::Number("-1".into(), false));
                *expr = Expr::BinaryOp {
                    left: inner.clone(),
                    op: BinaryOperator::Multiply,
                    right: factor.into(),
                };
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr: inner }
            | Expr::IsTrue(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotFalse(inner) => as_boolean(inner),
            Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, left, right } => {
                [left, right].into_iter().for_each(|side| as_boolean(side));
            }
            Expr::Floor { expr: inner, field: BARE } => *expr = call("floor", [*inner.clone()]),
            Expr::Ceil { expr: inner, field: BARE } => *expr = call("ceil", [*inner.clone()]),
            _ => rows::spelled_out(expr).into_iter().for_each(|plain| *expr = plain),
        }
        ControlFlow::Continue(())
    }
}

/// A column that is a condition by itself may be text, which DataFusion would reject unseen.
fn as_boolean(condition: &mut Expr) {
    if let Expr::Identifier(_) | Expr::CompoundIdentifier(_) = condition {
        let (expr, data_type) = (condition.clone().into(), ast::DataType::Boolean);
        *condition = Expr::Cast { kind: ast::CastKind::Cast, expr, data_type, format: None };
    }
}

pub(crate) fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args =
        arguments.into_iter().map(|argument| ast::FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(ast::Function {
        name: ast::Ident::new(name).into(),
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
