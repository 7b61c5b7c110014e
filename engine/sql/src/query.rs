//! A planned query over some sources.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::FunctionRegistry;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::StreamExt;
use tabdelta_core::{Options, Place, ReadError, Source};
use tokio::runtime::Runtime;

use crate::coercion::{Coercion, ordered_by_value};
use crate::input::{Copy, Input, Partition};
use crate::names::Names;
use crate::{explain, functions};

pub(crate) struct Query {
    frame: DataFrame,
    pub schema: SchemaRef,
    pub inputs: Vec<Arc<Input>>,
    /// Only `Drop` takes it.
    runtime: Option<Runtime>,
}

impl Query {
    /// Plans the query, and reads no row.
    pub fn plan(
        sql: &str,
        sources: Vec<(String, Arc<dyn Source>)>,
        options: &Options,
    ) -> Result<Query> {
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let (context, schemas) = (
            context(options)?,
            sources.iter().map(|(_, source)| source.schema()).collect::<Vec<_>>(),
        );
        let mut names = Names::of(schemas.iter().map(|schema| &**schema));
        let (mut inputs, mut tables) = (Vec::new(), Vec::new());
        for (name, source) in sources {
            let schema = Arc::new(names.inner(&source.schema()));
            let input = Arc::new(Input {
                source,
                schema: schema.clone(),
                copy: Mutex::new(Copy::Unneeded),
                failure: Mutex::default(),
                options: options.clone(),
            });
            let table = StreamingTable::try_new(schema, vec![Arc::new(Partition(input.clone()))])?;
            tables.push(name.to_lowercase());
            context.register_table(
                datafusion::common::TableReference::bare(name.to_lowercase()),
                Arc::new(table),
            )?;
            inputs.push(input);
        }
        let statement = match <[_; 1]>::try_from(names.parser(sql)?.parse_statements()?) {
            Ok([query @ ast::Statement::Query(_)]) => Statement::Statement(query.into()),
            _ => return Err(DataFusionError::Plan("it must be one SELECT".into())),
        };
        let plan =
            ordered_by_value(runtime.block_on(context.state().statement_to_plan(statement))?)?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        // Many mistakes of type show only in the later steps, which also settle the result's types.
        let frame = DataFrame::new(context.state(), plan.clone());
        let physical = runtime.block_on(frame.clone().create_physical_plan())?;
        for (input, table) in inputs.iter().zip(&tables) {
            if !input.source.is_repeatable() && scans(&plan, table)? > 1 {
                *input.copy.lock().unwrap_or_else(PoisonError::into_inner) = Copy::Needed;
            }
        }
        let fields: Vec<Field> = physical
            .schema()
            .fields()
            .iter()
            .map(|field| outer_field(field, &names, &schemas))
            .collect();
        Ok(Query { frame, schema: Arc::new(Schema::new(fields)), inputs, runtime: Some(runtime) })
    }

    /// Runs it, as far as the batches are taken.
    pub fn run(
        &self,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, ReadError>> + Send, ReadError> {
        let runtime = self.runtime.as_ref().ok_or("the query has ended")?;
        let mut stream = runtime
            .block_on(self.frame.clone().execute_stream())
            .map_err(|error| self.failed(error))?;
        Ok(std::iter::from_fn(move || {
            let batch = runtime.block_on(stream.next())?.map_err(|error| self.failed(error));
            Some(batch.and_then(|batch| {
                Ok(RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())?)
            }))
        }))
    }

    fn failed(&self, error: DataFusionError) -> ReadError {
        let of_input = self.inputs.iter().enumerate().find_map(|(at, input)| {
            let ReadError { place, cause } =
                input.failure.lock().unwrap_or_else(PoisonError::into_inner).take()?;
            let place = if at == 0 {
                place
            } else {
                Some(Place::File(input.source.name().into(), place.map(Box::new)))
            };
            Some(ReadError { place, cause })
        });
        of_input.unwrap_or_else(|| explain(error).into())
    }
}

impl Drop for Query {
    /// A failed job must not wait for an input's slow server.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub(crate) fn context(options: &Options) -> Result<SessionContext> {
    // With one partition, sums of floats and the order of rows are the same on every run.
    let mut config = SessionConfig::new().with_target_partitions(1);
    let settings = config.options_mut();
    // Otherwise 0.1 would be a float, and so would any decimal that it meets.
    settings.sql_parser.parse_float_as_decimal = true;
    settings.execution.sort_spill_reservation_bytes = options.memory.batch();
    let pool = Arc::new(FairSpillPool::new(options.memory.bytes() / 4));
    let environment =
        RuntimeEnvBuilder::new().with_memory_pool(pool).with_temp_file_path(options.temp_dir());
    let mut context = SessionContext::new_with_config_rt(
        config,
        environment.with_max_temp_directory_size(u64::MAX).build_arc()?,
    );
    functions::register(&context);
    context.register_function_rewrite(Arc::new(Coercion))?;
    context.register_expr_planner(Arc::new(Coercion))?;
    Ok(context)
}

/// How often a plan reads a table. A recursive one may read it any number of times.
fn scans(plan: &LogicalPlan, table: &str) -> Result<usize> {
    let mut count = 0;
    plan.apply_with_subqueries(|node| {
        count += match node {
            LogicalPlan::TableScan(scan) => usize::from(scan.table_name.table() == table),
            LogicalPlan::RecursiveQuery(_) => 2,
            _ => 0,
        };
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}

/// A column keeps what its source said about it only if it keeps its type too.
fn outer_field(field: &Field, names: &Names, inputs: &[SchemaRef]) -> Field {
    let mut own = inputs.iter().flat_map(|schema| schema.fields());
    let is_kept =
        own.any(|own| own.metadata() == field.metadata() && own.data_type() == field.data_type());
    let plain = Field::new(names.outer(field.name()), field.data_type().clone(), true);
    if is_kept { plain.with_metadata(field.metadata().clone()) } else { plain }
}
