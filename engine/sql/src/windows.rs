//! Window functions that need the whole of a partition, within the memory budget.
//!
//! DataFusion holds the whole table for those. This works through a few partitions at a time. It holds
//! only the columns that the functions read, while the rows themselves wait in a temporary file.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::{concat, concat_batches};
use datafusion::common::resources_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{
    AggregateWindowExpr, PlainAggregateWindowExpr, SlidingAggregateWindowExpr,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use tabdelta_core::{Options, Rows, compact_batch};

/// What a function's result takes for each row, with the values that it is built from.
const RESULT_BYTES: usize = 16;

#[derive(Clone, Debug)]
struct BoundedWindows {
    windows: WindowAggExec,
    options: Options,
}

pub(crate) fn within_budget(
    plan: Arc<dyn ExecutionPlan>,
    options: &Options,
) -> Result<Arc<dyn ExecutionPlan>> {
    let replaced =
        plan.transform_up(|step| {
            Ok(match step.downcast_ref::<WindowAggExec>().cloned() {
                Some(windows) => {
                    Transformed::yes(
                        Arc::new(BoundedWindows { windows, options: options.clone() }) as _
                    )
                }
                None => Transformed::no(step),
            })
        });
    Ok(replaced?.data)
}

/// Rows whose partitions may not all be whole yet.
struct Waiting {
    rows: Rows,
    /// The same rows, with NULL in the columns that no function reads.
    needed: Vec<RecordBatch>,
    bytes: usize,
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

fn external(cause: tabdelta_core::Error) -> DataFusionError {
    DataFusionError::External(cause.into())
}

impl BoundedWindows {
    fn waiting(&self) -> Waiting {
        Waiting {
            rows: Rows::new("", self.windows.input().schema(), false, &self.options),
            needed: Vec::new(),
            bytes: 0,
        }
    }

    fn needed_schema(&self) -> SchemaRef {
        let mut needed = HashSet::new();
        for window in self.windows.window_expr() {
            let (all, any) = (window.all_expressions(), window.as_any());
            let plain =
                any.downcast_ref::<PlainAggregateWindowExpr>().and_then(|own| own.filter_expr());
            let sliding =
                any.downcast_ref::<SlidingAggregateWindowExpr>().and_then(|own| own.filter_expr());
            let read = all
                .args
                .iter()
                .chain(&all.partition_by_exprs)
                .chain(&all.order_by_exprs)
                .chain(plain)
                .chain(sliding);
            needed.extend(read.flat_map(collect_columns).map(|column| column.index()));
        }
        let field = |(at, field): (usize, &Arc<Field>)| match needed.contains(&at) {
            true => field.clone(),
            false => Field::new(field.name(), DataType::Null, true).into(),
        };
        Arc::new(Schema::new(
            self.windows
                .input()
                .schema()
                .fields()
                .iter()
                .enumerate()
                .map(field)
                .collect::<Vec<_>>(),
        ))
    }

    fn partitions(&self, rows: &RecordBatch) -> Result<Vec<std::ops::Range<usize>>> {
        let keys = self.windows.partition_by_sort_keys()?;
        let keys =
            keys.iter().map(|key| key.evaluate_to_sort_column(rows)).collect::<Result<Vec<_>>>()?;
        evaluate_partition_ranges(rows.num_rows(), &keys)
    }

    fn add(&self, waiting: &mut Waiting, rows: RecordBatch, needed: &SchemaRef) -> Result<()> {
        let rows = compact_batch(&rows)?;
        let column = |(array, field): (&ArrayRef, &Arc<Field>)| match field.data_type() {
            DataType::Null => Arc::new(NullArray::new(array.len())),
            _ => array.clone(),
        };
        let columns = rows.columns().iter().zip(needed.fields()).map(column).collect();
        let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let needed = RecordBatch::try_new_with_options(needed.clone(), columns, &count)?;
        waiting.bytes += 2 * needed.get_array_memory_size()
            + rows.num_rows() * RESULT_BYTES * self.windows.window_expr().len();
        if waiting.bytes > self.options.memory.bytes() / 4 {
            return resources_err!("the values of one partition of a window");
        }
        waiting.needed.push(needed);
        // A count of all rows may have no column at all.
        if rows.num_columns() > 0 { waiting.rows.push(rows).map_err(external) } else { Ok(()) }
    }

    /// The rows of whole partitions, with the functions' results after their own columns.
    fn finish(&self, Waiting { rows, needed, .. }: Waiting) -> Result<Batches> {
        let Some(schema) = needed.first().map(RecordBatch::schema) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let all = concat_batches(&schema, &needed)?;
        drop(needed);
        let (partitions, mut results) = (self.partitions(&all)?, Vec::new());
        for window in self.windows.window_expr() {
            let parts =
                partitions.iter().map(|part| window.evaluate(&all.slice(part.start, part.len())));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            results.push(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        }
        let (schema, mut done) = (self.schema(), 0);
        if all.num_columns() == 0 {
            return Ok(Box::new(std::iter::once(Ok(RecordBatch::try_new(schema, results)?))));
        }
        Ok(Box::new((0..).map_while(move |at| rows.batch(at).map_err(external).transpose()).map(
            move |batch| {
                let batch = batch?;
                let own = results.iter().map(|result| result.slice(done, batch.num_rows()));
                let columns = batch.columns().iter().cloned().chain(own).collect();
                done += batch.num_rows();
                Ok(RecordBatch::try_new(schema.clone(), columns)?)
            },
        )))
    }

    /// Takes the next batch, or `None` at the end, and gives the rows that are then complete.
    fn take(
        &self,
        waiting: &mut Waiting,
        batch: Option<RecordBatch>,
        needed: &SchemaRef,
    ) -> Result<Batches> {
        let Some(batch) = batch else {
            return self.finish(std::mem::replace(waiting, self.waiting()));
        };
        let mut complete: Batches = Box::new(std::iter::empty());
        if batch.num_rows() == 0 {
            return Ok(complete);
        }
        let last = self.partitions(&batch)?.last().map_or(0, |last| last.start);
        if last > 0 {
            self.add(waiting, batch.slice(0, last), needed)?;
            complete = self.take(waiting, None, needed)?;
        }
        self.add(waiting, batch.slice(last, batch.num_rows() - last), needed).map(|()| complete)
    }
}

impl DisplayAs for BoundedWindows {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.windows.fmt_as(format, f)
    }
}

impl ExecutionPlan for BoundedWindows {
    fn name(&self) -> &str {
        "BoundedWindows"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.windows.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.windows.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.windows.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let windows =
            WindowAggExec::try_new(self.windows.window_expr().to_vec(), children.remove(0), false)?;
        Ok(Arc::new(BoundedWindows { windows, options: self.options.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (own, needed, mut waiting) = (self.clone(), self.needed_schema(), self.waiting());
        let input = self.windows.input().execute(partition, context)?;
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        let complete =
            batches.map(move |batch| own.take(&mut waiting, batch?, &needed).map(stream::iter));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), complete.try_flatten())))
    }
}
