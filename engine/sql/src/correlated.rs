//! DataFusion turns a subquery into a join only where it meets the outer query by a bare column.

use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, ident,
};

/// If the step is a filter that equates a computed value with the outer query's, computes that below it.
pub(crate) fn with_bare_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Filter(filter) = &plan else { return Ok(plan) };
    let (mut conditions, mut keys) =
        (split_conjunction_owned(filter.predicate.clone()), Vec::new());
    for condition in conditions.iter_mut().filter(|condition| condition.contains_outer()) {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
            continue;
        };
        for side in [left, right].into_iter().filter(|side| side.any_column_refs()) {
            if !side.contains_outer() && side.try_as_col().is_none() {
                // DataFusion pulls the key up through the subquery, beside those of any others.
                let name = format!("key {}", side.schema_name());
                let key = std::mem::replace(&mut **side, ident(&name)).alias(name);
                keys.extend((!keys.contains(&key)).then_some(key));
            }
        }
    }
    let Some(condition) = conjunction(conditions).filter(|_| !keys.is_empty()) else {
        return Ok(plan);
    };
    let columns = || plan.schema().columns().into_iter().map(Expr::from);
    LogicalPlanBuilder::from(filter.input.clone())
        .project(columns().chain(keys))?
        .filter(condition)?
        .project(columns())?
        .build()
}
