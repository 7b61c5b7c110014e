//! A boolean expression over a table's columns.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion::sql::sqlparser::tokenizer::Token;
use tabdelta_core::{BoxError, Predicate, RowFilter, TableView};

use crate::dialect::Dialect;
use crate::explain;
use crate::names::Names;
use crate::origin::{Origin, learn, learn_orders};
use crate::session::Session;
use crate::typing::{Scope, Tables, Value};

/// A condition in SQL. A row meets it only if it is true, and not if it is NULL.
#[derive(Debug)]
pub struct Condition(pub String);

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl RowFilter for Condition {
    fn bind(&self, table: &TableView<'_>) -> Result<Predicate, BoxError> {
        let origins = Origin::all(table);
        let session = Session::new(table.options).map_err(explain)?;
        let plan = || {
            let columns = origins.iter().cloned().map(Value::carried).collect();
            bind(&session, &self.0, &table.schema, columns).map_err(explain)
        };
        let first = plan()?;
        let predicate = if learn_orders(table, &origins)? { plan()? } else { first };
        learn(table, &origins)?;
        Ok(predicate)
    }

    fn is_steady(&self, table: &TableView<'_>) -> bool {
        let columns = Origin::all(table).into_iter().map(Value::carried).collect();
        Session::new(table.options).is_ok_and(|session| {
            // A mistake in it shows when it is bound for its rows.
            let _ = bind(&session, &self.0, &table.schema, columns);
            !session.is_unsteady.into_inner()
        })
    }
}

/// `columns` say what the schema's are.
pub(crate) fn bind(
    session: &Session,
    sql: &str,
    schema: &Schema,
    columns: Vec<Value>,
) -> Result<Predicate> {
    let (state, mut names) = (session.context.state(), Names::of([schema].into_iter()));
    let (mut parser, all) = (names.parser(sql)?, names.inner(schema));
    let mut expr =
        parser.parse_expr().and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr))?;
    Dialect::simplify(&mut expr)?;
    let (described, tables) = (DFSchema::try_from(all.clone())?, Tables::default());
    let condition =
        state.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &described)?;
    let condition = Scope::new(session, &tables, described, columns).condition(condition)?;
    let mut columns = condition
        .column_refs()
        .into_iter()
        .map(|column| all.index_of(&column.name))
        .collect::<Result<Vec<_>, _>>()?;
    columns.sort_unstable();
    let needed = Arc::new(all.project(&columns)?);
    let described = Arc::new(DFSchema::try_from(needed.clone())?);
    // Some functions, such as coalesce, run only as what they are simplified to.
    let simplifier =
        ExprSimplifier::new(SimplifyContext::builder().with_schema(described.clone()).build());
    let condition = simplifier.simplify(simplifier.coerce(condition, &described)?)?;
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
