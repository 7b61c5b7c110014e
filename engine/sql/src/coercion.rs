//! Where DataFusion's own coercions would give a wrong answer without a word.
//!
//! It casts text to a number's own type, so that `'9.54' > 9.5` is false. It knows nothing of the
//! numbers that travel as text, or of a file's conventions. And its integers wrap around.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ExprSchema, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    AggregateUDF, Case, Cast, Distinct, DistinctOn, Expr, ExprSchemable, LogicalPlan, Operator,
    Sort, SortExpr, TryCast, WindowFunctionDefinition, cast, lit,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use regex::Regex;
use tabdelta_core::{Kind, Options, Side, Spelling, Tag, declared};

use crate::kernels::Kernel;
use crate::sum::CheckedSum;

/// It holds every 128-bit decimal.
const EXACT: DataType = DataType::Decimal256(76, 38);

/// What is known of a text file's column, in its field's metadata for as long as a query runs.
const NOTES: [&str; 3] = ["tabdelta:sql_numbers", "tabdelta:sql_dates", "tabdelta:sql_is_number"];

static ISO_DATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\d($|[T ]\d\d:)").unwrap());

/// A column of text with the conventions that the options, or its change set, give it.
pub(crate) fn annotated(mut field: Field, side: Side, options: &Options) -> Field {
    let [numbers, dates] = [true, false].map(|is_number| {
        Spelling::of(&field)
            .or(options.reading[side as usize].spelling(field.name(), is_number).cloned())
            .unwrap_or(Spelling::Plain)
    });
    let is_number = is_numeric_kind(options.kind_of(field.name(), false));
    if field.data_type().is_string() && Tag::of(&field).is_none() {
        for (name, note) in
            NOTES.into_iter().zip([numbers.to_string(), dates.to_string(), is_number.to_string()])
        {
            field.metadata_mut().insert(name.to_string(), note);
        }
    }
    field
}

pub(crate) fn unannotated(mut field: Field) -> Field {
    for note in NOTES {
        field.metadata_mut().remove(note);
    }
    field
}

fn is_numeric_kind(kind: Option<Kind>) -> bool {
    matches!(kind, Some(Kind::Integer | Kind::Decimal | Kind::Float))
}

#[derive(Debug)]
pub(crate) struct Coercion;

impl FunctionRewrite for Coercion {
    fn name(&self) -> &str {
        "coercion"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        coerce(expr, schema)
    }
}

impl ExprPlanner for Coercion {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let kernel = match expr.op {
            BinaryOperator::Plus => Kernel::Add,
            BinaryOperator::Minus => Kernel::Subtract,
            BinaryOperator::Multiply => Kernel::Multiply,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        // With UInt64, DataFusion turns to decimals, which it does check.
        let fits = |operand: &Expr| {
            operand
                .get_type(schema)
                .is_ok_and(|found| found.is_integer() && found != DataType::UInt64)
        };
        Ok(match fits(&expr.left) && fits(&expr.right) {
            true => PlannerResult::Planned(kernel.call(
                [expr.left, expr.right].map(|operand| cast(operand, DataType::Int64)).into(),
            )),
            false => PlannerResult::Original(expr),
        })
    }
}

struct Operands<'a>(&'a DFSchema);

impl Operands<'_> {
    fn field(&self, operand: &Expr) -> Option<&FieldRef> {
        self.0.field_from_column(operand.try_as_col()?).ok()
    }

    fn has_type(&self, operand: &Expr, test: impl Fn(&DataType) -> bool) -> bool {
        operand.get_type(self.0).is_ok_and(|found| test(&found))
    }

    fn note(&self, operand: &Expr, at: usize) -> Option<&str> {
        self.field(operand)?.metadata().get(NOTES[at]).map(String::as_str)
    }

    fn is_number_as_text(&self, operand: &Expr) -> bool {
        let is_number = |field: &FieldRef| {
            matches!(Tag::of(field), Some(Tag::Number | Tag::Numeral | Tag::Float))
                || is_numeric_kind(declared(field))
        };
        self.field(operand).is_some_and(is_number) || self.note(operand, 2) == Some("true")
    }

    /// Makes an operand ready to be read as this type. Returns whether that took a change.
    fn prepare(&self, operand: &mut Expr, wanted: &DataType) -> bool {
        let spelling = self
            .note(operand, usize::from(wanted.is_temporal()))
            .filter(|name| *name != Spelling::Plain.to_string());
        *operand = match spelling {
            Some(name) if wanted.is_numeric() || wanted.is_temporal() => {
                Kernel::Plain.call(vec![operand.clone(), lit(name)])
            }
            _ if wanted.is_string()
                && self.field(operand).is_some_and(|field| Tag::of(field) == Some(Tag::Uuid)) =>
            {
                Kernel::UuidText.call(vec![operand.clone()])
            }
            _ => return false,
        };
        true
    }

    fn compare(&self, operands: Vec<&mut Expr>, is_ordered: bool) -> bool {
        let any = |test: &dyn Fn(&Expr) -> bool| operands.iter().any(|operand| test(operand));
        let is_date = |operand: &Expr| {
            operand
                .as_literal()
                .and_then(|text| text.try_as_str()?)
                .is_some_and(|text| ISO_DATE.is_match(text))
        };
        let has_dates = |operand: &Expr| {
            self.note(operand, 1)
                .is_some_and(|name| is_ordered || name != Spelling::Plain.to_string())
        };
        let time = DataType::Timestamp(TimeUnit::Microsecond, None);
        let (wanted, is_cast) = match () {
            _ if any(&|operand| self.has_type(operand, DataType::is_floating)) => {
                (DataType::Float64, false)
            }
            _ if any(&|operand| {
                self.has_type(operand, DataType::is_numeric) || self.is_number_as_text(operand)
            }) =>
            {
                (EXACT, true)
            }
            _ if any(&|operand| self.has_type(operand, DataType::is_temporal)) => (time, false),
            _ if any(&is_date) && any(&has_dates) => (time, true),
            _ if any(&|operand| self.has_type(operand, DataType::is_string)) => {
                (DataType::Utf8, false)
            }
            _ => return false,
        };
        let mut is_changed = false;
        for operand in operands {
            is_changed |= self.prepare(operand, &wanted);
            if is_cast && self.has_type(operand, DataType::is_string) {
                (*operand, is_changed) = (cast(std::mem::take(operand), wanted.clone()), true);
            }
        }
        is_changed
    }

    /// `others` are expressions that must stay equal to those of the order.
    fn order_by_value(&self, order: &mut [SortExpr], others: &mut [Expr]) -> bool {
        let (mut is_changed, operands) =
            (false, order.iter_mut().map(|by| &mut by.expr).chain(others));
        for operand in operands.filter(|operand| self.is_number_as_text(operand)) {
            self.prepare(operand, &EXACT);
            (*operand, is_changed) = (cast(std::mem::take(operand), EXACT), true);
        }
        is_changed
    }

    /// The same for an aggregate of groups and of a window.
    fn aggregate(&self, function: &mut Arc<AggregateUDF>, arguments: &[Expr]) -> Result<bool> {
        match function.name() {
            "min" | "max" => self.refuse_to_order(arguments.iter()),
            "sum" if arguments.iter().any(|value| self.has_type(value, DataType::is_integer)) => {
                *function = CheckedSum::function();
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn refuse_to_order<'e>(&self, mut operands: impl Iterator<Item = &'e Expr>) -> Result<bool> {
        match operands.find(|operand| self.is_number_as_text(operand)) {
            Some(numbers) => plan_err!(
                "the numbers of {numbers} would be put in order as text; cast them to DECIMAL or DOUBLE"
            ),
            None => Ok(false),
        }
    }
}

/// ORDER BY is a step of the plan, which a rewrite of expressions does not recognise.
pub(crate) fn ordered_by_value(plan: LogicalPlan) -> Result<LogicalPlan> {
    let ordered = plan.transform_up_with_subqueries(|mut step| {
        let is_changed = match &mut step {
            LogicalPlan::Sort(Sort { expr, input, .. }) => {
                Operands(input.schema()).order_by_value(expr, &mut [])
            }
            LogicalPlan::Distinct(Distinct::On(DistinctOn {
                sort_expr: Some(order),
                on_expr,
                input,
                ..
            })) => Operands(input.schema()).order_by_value(order, on_expr),
            _ => false,
        };
        Ok(Transformed::new_transformed(step, is_changed))
    });
    Ok(ordered?.data)
}

pub(crate) fn coerce(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::*;
    let operands = Operands(schema);
    let is_changed = match &mut expr {
        Expr::BinaryExpr(pair)
            if matches!(
                pair.op,
                Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom | Lt | LtEq | Gt | GtEq
            ) =>
        {
            operands.compare(
                vec![&mut pair.left, &mut pair.right],
                matches!(pair.op, Lt | LtEq | Gt | GtEq),
            )
        }
        Expr::Between(range) => {
            operands.compare(vec![&mut range.expr, &mut range.low, &mut range.high], true)
        }
        Expr::InList(choice) => {
            operands.compare(choice.list.iter_mut().chain([&mut *choice.expr]).collect(), false)
        }
        Expr::Case(Case { expr: Some(value), when_then_expr, .. }) => operands.compare(
            when_then_expr.iter_mut().map(|(when, _)| &mut **when).chain([&mut **value]).collect(),
            false,
        ),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            operands.prepare(expr, field.data_type())
        }
        Expr::ScalarFunction(call) if call.name() == "encrypt" => {
            call.args.iter_mut().any(|value| operands.prepare(value, &DataType::Utf8))
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "greatest" | "least") => {
            operands.refuse_to_order(call.args.iter())?
        }
        Expr::AggregateFunction(call) => {
            operands.order_by_value(&mut call.params.order_by, &mut [])
                | operands.aggregate(&mut call.func, &call.params.args)?
        }
        Expr::WindowFunction(call) => {
            operands.refuse_to_order(call.params.order_by.iter().map(|order| &order.expr))?;
            match &mut call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => {
                    operands.aggregate(function, &call.params.args)?
                }
                WindowFunctionDefinition::WindowUDF(_) => false,
            }
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, is_changed))
}
