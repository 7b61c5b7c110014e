//! `INTERSECT ALL` and `EXCEPT ALL`.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, Projection, ident,
};

/// DataFusion plans them as joins that ignore how often a row occurs.
/// Here equal rows are numbered on each side, so that each matches at most one.
pub(crate) fn count_copies(plan: LogicalPlan) -> Result<LogicalPlan> {
    let counted = plan.transform_up_with_subqueries(|step| {
        let join = match step {
            LogicalPlan::Join(join)
                if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                    && join.null_equality == NullEquality::NullEqualsNull
                    && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) =>
            {
                join
            }
            other => return Ok(Transformed::no(other)),
        };
        let numbered = |side: &LogicalPlan, name: &str| {
            let all = side.schema().columns().into_iter().map(Into::into).collect();
            let copy = row_number().partition_by(all).build()?.alias(name);
            LogicalPlanBuilder::from(side.clone()).window([copy])?.build()
        };
        let (columns, mut on) = (join.schema.columns(), join.on.clone());
        on.push((ident("left copy"), ident("right copy")));
        let (left, right) = (
            numbered(&join.left, "left copy")?.into(),
            numbered(&join.right, "right copy")?.into(),
        );
        let joined = LogicalPlan::Join(Join { left, right, on, ..join }).recompute_schema()?;
        let own =
            Projection::try_new(columns.into_iter().map(Into::into).collect(), joined.into())?;
        Ok(Transformed::yes(LogicalPlan::Projection(own)))
    });
    Ok(counted?.data)
}
