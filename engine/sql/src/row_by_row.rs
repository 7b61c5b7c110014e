//! Whether a query gives each row's result from that row alone, so that it can run on a few of them.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// For each of the result's columns, the table's column that it is, if it only passes one on.
/// `None` unless the plan makes at most one row of each row of one table.
pub(crate) fn passed_columns(plan: &LogicalPlan) -> Option<Vec<Option<usize>>> {
    let has_subquery =
        plan.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)).ok()? == TreeNodeRecursion::Stop;
    match plan {
        _ if has_subquery => None,
        LogicalPlan::TableScan(_) => Some((0..plan.schema().fields().len()).map(Some).collect()),
        LogicalPlan::Filter(filter) => passed_columns(&filter.input),
        LogicalPlan::SubqueryAlias(alias) => passed_columns(&alias.input),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => passed_columns(&sort.input),
        LogicalPlan::Projection(projection) => {
            let below = passed_columns(&projection.input)?;
            let passed = |expr: &Expr| match expr.clone().unalias() {
                Expr::Column(column) => {
                    below[projection.input.schema().maybe_index_of_column(&column)?]
                }
                _ => None,
            };
            Some(projection.expr.iter().map(passed).collect())
        }
        _ => None,
    }
}
