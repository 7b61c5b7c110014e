//! The key of an outer `JOIN … USING`, which is that of whichever side has the row.
//!
//! DataFusion takes one side's, and so gives NULL for a row that only the other has.

use std::ops::ControlFlow;

use datafusion::common::plan_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Join, JoinConstraint, JoinOperator, OrderBy, OrderByKind, Query,
    ReplaceSelectElement, ReplaceSelectItem, Select, SelectItem, TableFactor, TableWithJoins,
    VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use crate::dialect::call;

type Outcome = ControlFlow<DataFusionError>;

/// The constraint of a join that shares a key, and may have rows without a left side.
fn shared(join: &Join) -> Option<&JoinConstraint> {
    use JoinOperator::*;
    match &join.join_operator {
        Right(own) | RightOuter(own) | FullOuter(own)
            if matches!(own, JoinConstraint::Using(_) | JoinConstraint::Natural) =>
        {
            Some(own)
        }
        _ => None,
    }
}

fn refusal() -> Outcome {
    ControlFlow::Break(plan_datafusion_err!(
        "a RIGHT or FULL JOIN can have USING only between two named tables; write it with ON"
    ))
}

pub(crate) fn refuse_any(joins: &[Join]) -> Outcome {
    if joins.iter().any(|join| shared(join).is_some()) {
        refusal()
    } else {
        ControlFlow::Continue(())
    }
}

fn name_of(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(alias.name.clone()),
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// Puts `coalesce(a.key, b.key)` wherever a SELECT names such a key without its table.
pub(crate) fn spell_out(select: &mut Select, order: &mut Option<OrderBy>) -> Outcome {
    take_left_keys_in_where(select)?;
    take_left_keys_in_wildcard(select)?;
    let mut keys = Vec::new();
    for from in select.from.iter().filter(|from| refuse_any(&from.joins).is_break()) {
        let tables = name_of(&from.relation).zip(name_of(&from.joins[0].relation));
        let (Some((left, right)), Some(JoinConstraint::Using(names)), 1) =
            (tables, shared(&from.joins[0]), from.joins.len())
        else {
            return refusal();
        };
        for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
            let sides = [&left, &right]
                .map(|table| Expr::CompoundIdentifier(vec![table.clone(), name.clone()]));
            keys.push((name.clone(), call("coalesce", sides)));
        }
    }
    if keys.is_empty() {
        return ControlFlow::Continue(());
    }
    let mut speller = Speller { keys, depth: 0 };
    for item in &mut select.projection {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if speller.key(name).is_some() => {
                *item = SelectItem::ExprWithAlias {
                    alias: name.clone(),
                    expr: Expr::Identifier(name.clone()),
                };
            }
            SelectItem::Wildcard(options) => replace(options, &speller.keys),
            _ => {}
        }
    }
    select.visit(&mut speller)?;
    // A bare name in ORDER BY is first of all a column of the result.
    let is_result = |name: &Ident| {
        let is_named = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value);
        select
            .projection
            .iter()
            .any(|item| is_named(item) || matches!(item, SelectItem::Wildcard(_)))
    };
    if let Some(OrderBy { kind: OrderByKind::Expressions(order), .. }) = order {
        for by in order
            .iter_mut()
            .filter(|by| !matches!(&by.expr, Expr::Identifier(name) if is_result(name)))
        {
            by.visit(&mut speller)?;
        }
    }
    ControlFlow::Continue(())
}

/// Makes `*` give these values for these columns, unless it says otherwise.
fn replace(options: &mut WildcardAdditionalOptions, keys: &[(Ident, Expr)]) {
    for (name, expr) in keys {
        let items =
            &mut options.opt_replace.get_or_insert(ReplaceSelectItem { items: Vec::new() }).items;
        if items.iter().all(|item| item.column_name.value != name.value) {
            items.push(
                ReplaceSelectElement {
                    expr: expr.clone(),
                    column_name: name.clone(),
                    as_keyword: true,
                }
                .into(),
            );
        }
    }
}

/// For `*`, DataFusion takes the key of the table whose name comes first in the alphabet.
fn take_left_keys_in_wildcard(select: &mut Select) -> Outcome {
    let is_in_order = |from: &&TableWithJoins| {
        let tables =
            [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation));
        let names: Option<Vec<_>> = tables.map(|table| Some(name_of(table)?.value)).collect();
        names.is_some_and(|names| names.is_sorted())
    };
    for join in select.from.iter().filter(|from| !is_in_order(from)).flat_map(|from| &from.joins) {
        let (JoinOperator::Left(on) | JoinOperator::LeftOuter(on)) = &join.join_operator else {
            continue;
        };
        for item in &mut select.projection {
            match (on, item) {
                (JoinConstraint::Using(names), SelectItem::Wildcard(options)) => {
                    let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
                    replace(
                        options,
                        &Vec::from_iter(
                            names.map(|name| (name.clone(), Expr::Identifier(name.clone()))),
                        ),
                    );
                }
                (JoinConstraint::Natural, SelectItem::Wildcard(_)) => {
                    return ControlFlow::Break(plan_datafusion_err!(
                        "SELECT * needs USING or ON in place of NATURAL LEFT JOIN"
                    ));
                }
                _ => {}
            }
        }
    }
    ControlFlow::Continue(())
}

/// In any other join the key is the left side's. DataFusion knows that everywhere but in WHERE.
fn take_left_keys_in_where(select: &mut Select) -> Outcome {
    use JoinOperator::*;
    let mut keys = Vec::new();
    for from in select.from.iter().filter(|from| refuse_any(&from.joins).is_continue()) {
        if let Some(Join(first) | Inner(first) | Left(first) | LeftOuter(first)) =
            from.joins.first().map(|join| &join.join_operator)
            && let (JoinConstraint::Using(names), Some(table)) = (first, name_of(&from.relation))
        {
            let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
            keys.extend(names.map(|name| {
                (name.clone(), Expr::CompoundIdentifier(vec![table.clone(), name.clone()]))
            }));
        }
    }
    select.selection.visit(&mut Speller { keys, depth: 0 })
}

struct Speller {
    keys: Vec<(Ident, Expr)>,
    /// Within a subquery, the name is that of its own column.
    depth: usize,
}

impl Speller {
    fn key(&self, name: &Ident) -> Option<&Expr> {
        self.keys
            .iter()
            .find(|(own, _)| self.depth == 0 && own.value == name.value)
            .map(|(_, expr)| expr)
    }
}

impl VisitorMut for Speller {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Outcome {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Outcome {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Outcome {
        if let Expr::Identifier(name) = expr
            && let Some(key) = self.key(name)
        {
            *expr = key.clone();
        }
        ControlFlow::Continue(())
    }
}
