//! Types a query's steps, from its tables up.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinConstraint, Spans, plan_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, merge_schema};
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Projection, RecursiveQuery, Subquery,
    TableScan, Union, Values,
};

use super::expression::{exprs, with_name};
use super::{Role, Scope, Value, origins_of};
use crate::correlated::with_bare_keys;
use crate::kernels::Manner;
use crate::origin::Origin;
use crate::session::Session;

/// The tables that a query can scan.
#[derive(Default)]
pub(crate) struct Tables<'a> {
    pub named: Vec<(String, Vec<Origin>)>,
    /// The rows so far of a recursive query, and the tables outside it.
    recursion: Option<(&'a str, &'a Relation, &'a Tables<'a>)>,
}

/// A typed step.
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    /// Each is a reference to one of its columns.
    pub columns: Vec<Value>,
}

impl Relation {
    pub fn of(plan: LogicalPlan, session: &Session, tables: &Tables<'_>) -> Result<Relation> {
        Scope::new(session, tables, DFSchema::empty(), Vec::new()).relation(plan)
    }

    /// `columns` say what each of the plan's is.
    fn new(plan: LogicalPlan, columns: impl IntoIterator<Item = Value>) -> Relation {
        let named = |((qualifier, field), value): ((_, &Arc<Field>), Value)| Value {
            expr: Column::from((qualifier, field)).into(),
            data_type: field.data_type().clone(),
            ..value
        };
        Relation { columns: plan.schema().iter().zip(columns).map(named).collect(), plan }
    }

    /// The same rows, with these values in place of their columns.
    pub fn with_columns(self, values: Vec<Value>) -> Result<Relation> {
        if values.iter().zip(&self.columns).all(|(new, old)| new.expr == old.expr) {
            return Ok(Relation::new(self.plan, values));
        }
        let names = self.plan.schema().columns();
        let named =
            values.iter().zip(names).map(|(value, name)| with_name(value.expr.clone(), name));
        let projection = Projection::try_new(named.collect(), self.plan.into())?;
        Ok(Relation::new(LogicalPlan::Projection(projection), values))
    }

    pub(super) fn into_subquery(self) -> Subquery {
        let outer_ref_columns = self.plan.all_out_ref_exprs();
        Subquery { subquery: self.plan.into(), outer_ref_columns, spans: Spans::new() }
    }
}

impl Tables<'_> {
    pub fn new(named: Vec<(String, Vec<Origin>)>) -> Self {
        Tables { named, recursion: None }
    }
}

impl Scope<'_> {
    pub(super) fn relation_within(&self, subquery: &Subquery) -> Result<Relation> {
        let inner = Scope { outer: Some(self), ..self.over(&[]) };
        inner.relation(subquery.subquery.as_ref().clone())
    }

    /// The scope of a step that has these inputs.
    pub fn over(&self, inputs: &[Relation]) -> Scope<'_> {
        let schema = merge_schema(&inputs.iter().map(|input| &input.plan).collect::<Vec<_>>());
        // Like the schema, this has a name that two inputs share only once.
        let mut columns = inputs.iter().flat_map(|input| &input.columns);
        let find =
            |name: Column| columns.find(|value| value.expr.try_as_col() == Some(&name)).cloned();
        let columns = schema.columns().into_iter().filter_map(find).collect();
        Scope { schema, columns, ..*self }
    }

    fn relation(&self, plan: LogicalPlan) -> Result<Relation> {
        let plan = match plan {
            LogicalPlan::TableScan(scan) => return self.scan(scan, self.tables),
            LogicalPlan::RecursiveQuery(query) => return self.recursion(query),
            LogicalPlan::Values(values) => return self.literal_rows(values),
            LogicalPlan::Subquery(subquery) => {
                let inner = self.relation(Arc::unwrap_or_clone(subquery.subquery))?;
                let columns = inner.columns.clone();
                return Ok(Relation::new(LogicalPlan::Subquery(inner.into_subquery()), columns));
            }
            other => other,
        };
        let (keys, mut inputs) = (grouped_columns(&plan)?, Vec::new());
        let mut plan = plan
            .map_children(|child| {
                let input = self.relation(child)?;
                let key = |value: &Value| match keys.contains(&value.expr) {
                    true => self.read_as_key(value.clone()),
                    false => value.clone(),
                };
                let columns = input.columns.iter().map(key).collect();
                inputs.push(input.with_columns(columns)?);
                Ok(Transformed::yes(inputs[inputs.len() - 1].plan.clone()))
            })?
            .data;
        if let LogicalPlan::Union(_) = plan {
            return self.union(inputs);
        }
        let scope = self.over(&inputs);
        let made = scope.expressions(&mut plan, &inputs)?;
        let has_own_columns = matches!(
            plan,
            LogicalPlan::Projection(_)
                | LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Distinct(Distinct::On(_))
        );
        let plan = with_bare_keys(plan.recompute_schema()?)?;
        if has_own_columns {
            return Ok(Relation::new(plan, made));
        }
        let column = |(qualifier, field): (Option<_>, &Arc<Field>)| {
            let name = Column::from((qualifier, field));
            let is_named = |value: &&Value| {
                value.expr.qualified_name() == (name.relation.clone(), name.name.clone())
            };
            let passed = || scope.schema.maybe_index_of_column(&name).map(|at| &scope.columns[at]);
            match made.iter().find(is_named).or_else(passed) {
                Some(value) if value.data_type == *field.data_type() => value.clone(),
                _ => self.member(name.into(), field),
            }
        };
        let columns: Vec<_> = plan.schema().iter().map(column).collect();
        let relation = Relation::new(plan, columns);
        let columns = relation.columns.iter().cloned().map(Value::unranked).collect();
        relation.with_columns(columns)
    }

    /// Types a step's own expressions in place, and returns those that become columns.
    fn expressions(&self, plan: &mut LogicalPlan, inputs: &[Relation]) -> Result<Vec<Value>> {
        let named = |all: &mut Vec<Expr>, finish: &dyn Fn(Value) -> Value| {
            let values = all.drain(..).map(|expr| self.named(expr, |value| Ok(finish(value))));
            let values = values.collect::<Result<Vec<_>>>()?;
            *all = exprs(values.clone());
            Ok(values)
        };
        let condition =
            |expr: &mut Expr| self.condition(std::mem::take(expr)).map(|typed| *expr = typed);
        match plan {
            LogicalPlan::Projection(step) => return named(&mut step.expr, &|value| value),
            LogicalPlan::Window(step) => return named(&mut step.window_expr, &|value| value),
            LogicalPlan::Aggregate(step) => {
                let key = |value: Value| match value.expr.try_as_col() {
                    Some(_) => value,
                    None => self.read_as_key(value),
                };
                return Ok([
                    named(&mut step.group_expr, &key)?,
                    named(&mut step.aggr_expr, &|value| value)?,
                ]
                .concat());
            }
            LogicalPlan::Distinct(Distinct::On(step)) => {
                for expr in &mut step.on_expr {
                    *expr = self.sort_key(self.value(std::mem::take(expr))?)?.expr;
                }
                step.sort_expr.iter_mut().try_for_each(|order| self.order(order))?;
                return named(&mut step.select_expr, &|value| value);
            }
            LogicalPlan::SubqueryAlias(_) => return Ok(inputs[0].columns.clone()),
            LogicalPlan::Filter(step) => condition(&mut step.predicate)?,
            LogicalPlan::Sort(step) => self.order(&mut step.expr)?,
            LogicalPlan::Join(step) => {
                step.on
                    .iter_mut()
                    .try_for_each(|(left, right)| self.across(inputs, [left, right], false))?;
                step.filter.iter_mut().try_for_each(condition)?;
                step.join_constraint = JoinConstraint::On;
            }
            LogicalPlan::AsOfJoin(step) => {
                step.on
                    .iter_mut()
                    .try_for_each(|(left, right)| self.across(inputs, [left, right], false))?;
                let nearest = &mut *step.match_condition;
                self.across(inputs, [&mut nearest.left, &mut nearest.right], true)?;
                step.join_constraint = JoinConstraint::On;
            }
            LogicalPlan::Limit(step) => {
                for count in step.skip.iter_mut().chain(&mut step.fetch) {
                    **count = self.value(std::mem::take(count))?.expr;
                }
            }
            LogicalPlan::Distinct(_) | LogicalPlan::Unnest(_) | LogicalPlan::EmptyRelation(_) => {}
            _ => return plan_err!("it must be one SELECT"),
        }
        Ok(Vec::new())
    }

    /// A pair of a join's keys. Each has its own input, since the two may have the same names.
    fn across(&self, inputs: &[Relation], pair: [&mut Expr; 2], is_ordered: bool) -> Result<()> {
        let value = |at: usize| self.over(&inputs[at..=at]).value(pair[at].clone());
        let compared = self.compare(vec![value(0)?, value(1)?], is_ordered)?;
        pair.into_iter().zip(compared).for_each(|(expr, value)| *expr = value.expr);
        Ok(())
    }

    fn scan(&self, scan: TableScan, tables: &Tables<'_>) -> Result<Relation> {
        let name = scan.table_name.table();
        Ok(match (tables.recursion, tables.named.iter().find(|(own, _)| own == name)) {
            (Some((own, rows, _)), _) if own == name => {
                let source = Arc::new(CteWorkTable::new(name, rows.plan.schema().inner().clone()));
                let plan = LogicalPlanBuilder::scan(
                    scan.table_name.clone(),
                    provider_as_source(source),
                    None,
                )?;
                return Ok(Relation::new(plan.build()?, rows.columns.clone()));
            }
            (Some((.., outside)), _) => return self.scan(scan, outside),
            (_, Some((_, origins))) => Relation::new(
                LogicalPlan::TableScan(scan),
                origins.iter().cloned().map(Value::carried),
            ),
            _ => {
                let fields = scan.projected_schema.fields().clone();
                let columns = fields.iter().map(|field| self.member(Expr::default(), field));
                Relation::new(LogicalPlan::TableScan(scan), columns)
            }
        })
    }

    /// The branches of one column, in one type, and that column.
    fn branches(&self, values: Vec<Value>) -> Result<(Vec<Value>, Value)> {
        let stored = |value: &Value| {
            let field = &value.origins.first().filter(|_| value.role == Role::Carried)?.field;
            Some((field.data_type().clone(), field.metadata().clone()))
        };
        // Text from several files can be carried together until something reads it.
        let is_carried = stored(&values[0]).is_some()
            && values.iter().all(|value| stored(value) == stored(&values[0]));
        let values = if is_carried { values } else { self.merge(values)? };
        let role = if is_carried { Role::Carried } else { Role::Computed };
        let column = Value { origins: origins_of(&values), role, ..values[0].clone() };
        Ok((values, column))
    }

    fn union(&self, inputs: Vec<Relation>) -> Result<Relation> {
        let (rows, columns) =
            self.stacked(inputs.iter().map(|input| input.columns.clone()).collect())?;
        let plans = inputs
            .into_iter()
            .zip(rows)
            .map(|(input, row)| Ok(input.with_columns(row)?.plan.into()));
        let union = Union::try_new_with_loose_types(plans.collect::<Result<_>>()?)?;
        Ok(Relation::new(LogicalPlan::Union(union), columns))
    }

    /// Gives each column of some rows one type, and says what those columns are.
    fn stacked(&self, mut rows: Vec<Vec<Value>>) -> Result<(Vec<Vec<Value>>, Vec<Value>)> {
        let mut columns = Vec::new();
        for at in 0..rows.first().map_or(0, Vec::len) {
            let (values, column) =
                self.branches(rows.iter().map(|row| row[at].clone()).collect())?;
            rows.iter_mut().zip(values).for_each(|(row, value)| row[at] = value);
            columns.push(column);
        }
        Ok((rows, columns))
    }

    fn literal_rows(&self, Values { schema, values }: Values) -> Result<Relation> {
        let rows = values.into_iter().map(|row| self.values(row)).collect::<Result<_>>()?;
        let (rows, columns) = self.stacked(rows)?;
        let field = |(old, value): (&Arc<Field>, &Value)| {
            Field::new(old.name(), value.data_type.clone(), true)
        };
        let fields: Vec<Field> = schema.fields().iter().zip(&columns).map(field).collect();
        let schema = DFSchema::try_from(Schema::new(fields))?.into();
        let values = rows.into_iter().map(exprs).collect();
        Ok(Relation::new(LogicalPlan::Values(Values { schema, values }), columns))
    }

    /// The first rows give the types, as in PostgreSQL.
    fn recursion(&self, query: RecursiveQuery) -> Result<Relation> {
        let first = self.relation(Arc::unwrap_or_clone(query.static_term))?;
        let read = |value: &Value| {
            let is_narrow = value.data_type.is_signed_integer();
            let to = if is_narrow { &DataType::Int64 } else { value.true_type() };
            Value { role: Role::Computed, ..self.convert(value.clone(), to, Manner::Exact) }
        };
        let columns = first.columns.iter().map(read).collect();
        let first = first.with_columns(columns)?;
        let tables =
            Tables { named: Vec::new(), recursion: Some((&query.name, &first, self.tables)) };
        let later = Scope { tables: &tables, ..self.over(&[]) }
            .relation(Arc::unwrap_or_clone(query.recursive_term))?;
        let pairs = later.columns.iter().zip(&first.columns);
        let columns = pairs
            .map(|(own, first)| self.convert(own.clone(), &first.data_type, Manner::Exact))
            .collect();
        let later = later.with_columns(columns)?.plan.into();
        let plan = RecursiveQuery::try_new(
            query.name.clone(),
            first.plan.clone().into(),
            later,
            query.is_distinct,
        )?;
        Ok(Relation::new(LogicalPlan::RecursiveQuery(plan), first.columns.clone()))
    }
}

/// The columns of its input by which a step tells rows apart.
fn grouped_columns(plan: &LogicalPlan) -> Result<Vec<Expr>> {
    Ok(match plan {
        LogicalPlan::Distinct(Distinct::All(input)) => {
            input.schema().columns().into_iter().map(Expr::from).collect()
        }
        LogicalPlan::Aggregate(step) => {
            grouping_set_to_exprlist(&step.group_expr)?.into_iter().cloned().collect()
        }
        _ => Vec::new(),
    })
}
