//! A query that only filters rows and computes columns. It runs on each batch by itself, and so on
//! every thread.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::{FilterExec, batch_filter};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::streaming::StreamingTableExec;

pub(crate) struct PerBatch {
    /// The table's columns that it reads, in the table's order. There is at least one.
    pub columns: Vec<usize>,
    /// Where those have each column of the plan's scan, and the scan's schema.
    scanned: (Vec<usize>, SchemaRef),
    steps: Vec<Step>,
}

enum Step {
    Filter(Arc<dyn PhysicalExpr>),
    Pick(Vec<usize>),
    Compute(Vec<Arc<dyn PhysicalExpr>>, SchemaRef),
}

impl PerBatch {
    /// There is none if the plan has any other kind of step.
    pub fn of(plan: &Arc<dyn ExecutionPlan>) -> Option<PerBatch> {
        if let Some(scan) = plan.downcast_ref::<StreamingTableExec>() {
            let all = || (0..scan.partition_schema().fields().len()).collect();
            let wanted: Vec<usize> = scan.projection().as_deref().map_or_else(all, Vec::from);
            let mut columns = if wanted.is_empty() { vec![0] } else { wanted.clone() };
            columns.sort_unstable();
            columns.dedup();
            let places =
                wanted.iter().map(|column| columns.partition_point(|other| other < column));
            let scanned = (places.collect(), plan.schema());
            return scan.limit().is_none().then_some(PerBatch {
                columns,
                scanned,
                steps: Vec::new(),
            });
        }
        let [input] = plan.children()[..] else { return None };
        let mut query = PerBatch::of(input).filter(|_| plan.fetch().is_none())?;
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            query.steps.push(Step::Filter(filter.predicate().clone()));
            query.steps.extend(filter.projection().as_ref().map(|kept| Step::Pick(kept.to_vec())));
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let columns = projection.expr().iter().map(|column| column.expr.clone());
            query.steps.push(Step::Compute(columns.collect(), plan.schema()));
        } else {
            plan.downcast_ref::<CooperativeExec>()?;
        }
        Some(query)
    }

    /// Whether each row of the table gives one.
    pub fn keeps_all_rows(&self) -> bool {
        !self.steps.iter().any(|step| matches!(step, Step::Filter(_)))
    }

    /// Takes a batch of its columns, with their declared types.
    pub fn run(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let batch = |schema: &SchemaRef, columns, like: &RecordBatch| {
            let count = RecordBatchOptions::new().with_row_count(Some(like.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), columns, &count)
        };
        let (places, schema) = &self.scanned;
        let scanned =
            batch(schema, places.iter().map(|&at| rows.column(at).clone()).collect(), rows)?;
        self.steps.iter().try_fold(scanned, |rows, step| match step {
            Step::Filter(condition) => batch_filter(&rows, condition),
            Step::Pick(columns) => Ok(rows.project(columns)?),
            // A constant may be an error only where a row needs it.
            Step::Compute(_, schema) if rows.num_rows() == 0 => {
                Ok(RecordBatch::new_empty(schema.clone()))
            }
            Step::Compute(columns, schema) => {
                let arrays = columns
                    .iter()
                    .map(|column| column.evaluate(&rows)?.into_array(rows.num_rows()));
                Ok(batch(schema, arrays.collect::<Result<_>>()?, &rows)?)
            }
        })
    }
}
