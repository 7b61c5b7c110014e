//! Text that is compared with a number is read as a number, to all its places.
//!
//! DataFusion would cast it to the number's own type, so that `'9.54' > 9.5` were false.

use arrow_schema::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

/// It holds every 128-bit decimal.
const EXACT: DataType = DataType::Decimal256(76, 38);

#[derive(Debug)]
pub(crate) struct TextAsNumber;

impl FunctionRewrite for TextAsNumber {
    fn name(&self) -> &str {
        "text_as_number"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        Ok(widen(expr, schema))
    }
}

pub(crate) fn widen(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let compared: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(pair) if pair.op.swap().is_some() && !pair.op.is_numerical_operators() => {
            vec![&mut pair.left, &mut pair.right]
        }
        Expr::Between(range) => vec![&mut range.expr, &mut range.low, &mut range.high],
        Expr::InList(choice) => choice.list.iter_mut().chain([&mut *choice.expr]).collect(),
        Expr::Case(case) => match &mut case.expr {
            Some(value) => case
                .when_then_expr
                .iter_mut()
                .map(|(when, _)| &mut **when)
                .chain([&mut **value])
                .collect(),
            None => Vec::new(),
        },
        _ => Vec::new(),
    };
    let is = |operand: &Expr, test: fn(&DataType) -> bool| {
        operand.get_type(schema).is_ok_and(|found| test(&found))
    };
    let meets_number = compared
        .iter()
        .any(|operand| is(operand, |found| found.is_integer() || found.is_decimal()));
    let mut is_changed = false;
    for text in
        compared.into_iter().filter(|operand| meets_number && is(operand, DataType::is_string))
    {
        (*text, is_changed) = (cast(std::mem::take(text), EXACT), true);
    }
    Transformed::new_transformed(expr, is_changed)
}
