//! What DataFusion's planner must leave for typing to decide.
//!
//! The planner rejects what its own rules can't type, such as text times a number. Such an expression
//! is wrapped as [`Pending`], and so are the aggregates that DataFusion would round or wrap around.

use std::sync::Arc;

use arrow_schema::DataType;
use datafusion::common::{DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::functions::datetime::date_part;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawScalarExpr, RawWindowExpr,
};
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, binary_expr,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pending {
    Operator(Operator),
    Function(Arc<ScalarUDF>),
    /// Takes the zone, and then the time.
    AtTimeZone,
    /// A value that is summed.
    Addend,
    /// The same where it is counted, which needs another name than the query's own count.
    Counted,
    /// Takes the sum of addends.
    Sum,
    /// Takes their sum and their count.
    Average,
    /// A value that an aggregate takes in this type.
    As(DataType),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Wrapper(Pending, Signature);

impl Pending {
    pub fn of(function: &ScalarUDF) -> Option<Pending> {
        function.inner().downcast_ref::<Wrapper>().map(|wrapper| wrapper.0.clone())
    }

    fn call(self, arguments: Vec<Expr>) -> Expr {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        ScalarUDF::from(Wrapper(self, signature)).call(arguments)
    }
}

impl ScalarUDFImpl for Wrapper {
    fn name(&self) -> &str {
        "pending"
    }

    /// A result's column keeps the name that DataFusion would give it.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let name = |at: usize| arguments[at].schema_name().to_string();
        Ok(match &self.0 {
            Pending::Operator(operator) => {
                binary_expr(arguments[0].clone(), *operator, arguments[1].clone())
                    .schema_name()
                    .to_string()
            }
            Pending::Function(function) => function.schema_name(arguments)?,
            Pending::AtTimeZone => format!("{} AT TIME ZONE {}", name(1), name(0)),
            Pending::Counted => format!("addend({})", name(0)),
            Pending::Average => name(0).replacen("sum", "avg", 1),
            Pending::Addend | Pending::Sum | Pending::As(_) => name(0),
        })
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    /// Only a guess, which has to pass the planner's checks.
    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match &self.0 {
            Pending::Addend | Pending::Counted => DataType::Float64,
            Pending::As(own) => own.clone(),
            _ => DataType::Null,
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("an expression was never typed")
    }
}

#[derive(Debug)]
pub(crate) struct Postponer;

impl ExprPlanner for Postponer {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            BinaryOperator::StringConcat => Operator::StringConcat,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let is_list = |side: &Expr| side.get_type(schema).is_ok_and(|own| own.is_nested());
        let is_typed =
            binary_expr(raw.left.clone(), operator, raw.right.clone()).get_type(schema).is_ok();
        Ok(match is_typed || is_list(&raw.left) || is_list(&raw.right) {
            true => PlannerResult::Original(raw),
            false => {
                PlannerResult::Planned(Pending::Operator(operator).call(vec![raw.left, raw.right]))
            }
        })
    }

    fn plan_scalar(
        &self,
        raw: RawScalarExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawScalarExpr>> {
        Ok(match raw.args.is_empty() || raw.func.call(raw.args.clone()).get_type(schema).is_ok() {
            true => PlannerResult::Original(raw),
            false => PlannerResult::Planned(Pending::Function(raw.func).call(raw.args)),
        })
    }

    fn plan_extract(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(Pending::Function(date_part()).call(arguments)))
    }

    fn plan_at_time_zone(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(Pending::AtTimeZone.call(arguments)))
    }

    fn plan_aggregate(&self, mut raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let name = raw.func.name().to_string();
        convert_values(
            &name,
            raw.args.iter_mut().chain(raw.order_by.iter_mut().map(|by| &mut by.expr)),
        );
        let planned = summed(&name, &raw.args, |function, arguments| {
            let RawAggregateExpr { distinct, filter, order_by, null_treatment, .. } = raw.clone();
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                arguments,
                distinct,
                filter,
                order_by,
                null_treatment,
            ))
        });
        Ok(planned.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_window(&self, mut raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let name = raw.func_def.name().to_string();
        convert_values(&name, raw.args.iter_mut());
        let planned = summed(&name, &raw.args, |function, args| {
            let RawWindowExpr {
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
                ..
            } = raw.clone();
            let params = WindowFunctionParams {
                args,
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
            };
            WindowFunction { fun: function.into(), params }.into()
        });
        Ok(planned.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }
}

/// A sum or an average, from the aggregates that `call` makes.
fn summed(
    name: &str,
    arguments: &[Expr],
    call: impl Fn(Arc<AggregateUDF>, Vec<Expr>) -> Expr,
) -> Option<Expr> {
    let of = |function, kind: Pending| call(function, vec![kind.call(arguments.to_vec())]);
    let sum = || of(sum_udaf(), Pending::Addend);
    match (name, arguments.len()) {
        ("sum", 1) => Some(Pending::Sum.call(vec![sum()])),
        ("avg", 1) => Some(Pending::Average.call(vec![sum(), of(count_udaf(), Pending::Counted)])),
        _ => None,
    }
}

/// Statistics are of floats, since DataFusion would cut a median of exact numbers to their scale.
fn convert_values<'a>(name: &str, values: impl Iterator<Item = &'a mut Expr>) {
    const STATISTICS: [&str; 8] =
        ["stddev", "var", "covar", "corr", "regr_", "median", "percentile_cont", "approx_median"];
    let wanted = match name {
        "bool_and" | "bool_or" => DataType::Boolean,
        _ if STATISTICS.iter().any(|start| name.starts_with(start)) => DataType::Float64,
        _ => return,
    };
    for value in values.filter(|value| value.as_literal().is_none()) {
        *value = Pending::As(wanted.clone()).call(vec![std::mem::take(value)]);
    }
}
