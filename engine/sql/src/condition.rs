//! A boolean expression over a table's columns.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::session_state::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion::sql::sqlparser::tokenizer::Token;
use tabdelta_core::{BoxError, Options, Predicate, RowFilter};

use crate::coercion::coerce;
use crate::explain;
use crate::names::Names;
use crate::query::context;

/// A condition in SQL. A row meets it only if it is true, and not if it is NULL.
#[derive(Debug)]
pub struct Condition(pub String);

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl RowFilter for Condition {
    fn bind(&self, schema: &Schema) -> Result<Predicate, BoxError> {
        context(&Options::default())
            .and_then(|context| bind(&context.state(), &self.0, schema))
            .map_err(explain)
    }
}

fn bind(state: &SessionState, sql: &str, schema: &Schema) -> Result<Predicate> {
    let mut names = Names::of([schema].into_iter());
    let (mut parser, all) = (names.parser(sql)?, names.inner(schema));
    let expr =
        parser.parse_expr().and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr))?;
    let condition = state.create_logical_expr_from_sql_expr(
        ExprWithAlias { expr, alias: None },
        &DFSchema::try_from(all.clone())?,
    )?;
    let mut columns = condition
        .column_refs()
        .into_iter()
        .map(|column| all.index_of(&column.name))
        .collect::<Result<Vec<_>, _>>()?;
    columns.sort_unstable();
    let needed = Arc::new(all.project(&columns)?);
    let described = DFSchema::try_from(needed.clone())?;
    let condition = condition.transform_up(|part| coerce(part, &described))?.data;
    if condition.get_type(&described)? != DataType::Boolean {
        return Err(DataFusionError::Plan(format!("{sql:?} is not true or false")));
    }
    let condition = state.create_physical_expr(condition, &described)?;
    let test = move |rows: &RecordBatch| {
        let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let rows =
            RecordBatch::try_new_with_options(needed.clone(), rows.columns().to_vec(), &count)?;
        let met = condition
            .evaluate(&rows)
            .and_then(|met| met.into_array(rows.num_rows()))
            .map_err(explain)?;
        Ok(met.nulls().map_or(met.as_boolean().values().clone(), |valid| {
            met.as_boolean().values() & valid.inner()
        }))
    };
    Ok(Predicate { columns, test: Box::new(test) })
}
