//! Comparisons of several values at once, as in `(a, b) < (1, 2)` or `a = ANY (ARRAY[1, 2])`.
//!
//! DataFusion would compare them as structs and lists, in which NULL is a value like any other.

use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or,
};
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator};

/// The same condition from comparisons of single values, if it is one of these.
pub(crate) fn spelled_out(expr: &Expr) -> Option<Expr> {
    match expr {
        Expr::BinaryOp { left, op, right } => compared(&pairs(left, right)?, op),
        Expr::IsDistinctFrom(left, right) => each(&pairs(left, right)?, &Or, Expr::IsDistinctFrom),
        Expr::IsNotDistinctFrom(left, right) => {
            each(&pairs(left, right)?, &And, Expr::IsNotDistinctFrom)
        }
        Expr::InList { expr, list, negated } => {
            let equal = list.iter().map(|row| compared(&pairs(expr, row)?, &Eq));
            let any = joined(&equal.collect::<Option<Vec<_>>>()?, &Or)?;
            Some(if *negated {
                Expr::UnaryOp { op: UnaryOperator::Not, expr: any.into() }
            } else {
                any
            })
        }
        Expr::AnyOp { left, compare_op, right, .. } => against_items(left, compare_op, right, &Or),
        Expr::AllOp { left, compare_op, right } => against_items(left, compare_op, right, &And),
        _ => None,
    }
}

type Pair<'a> = (&'a Expr, &'a Expr);

fn pairs<'a>(left: &'a Expr, right: &'a Expr) -> Option<Vec<Pair<'a>>> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    (left.len() == right.len()).then(|| left.iter().zip(right).collect())
}

fn binary(left: &Expr, op: &BinaryOperator, right: &Expr) -> Expr {
    Expr::BinaryOp { left: left.clone().into(), op: op.clone(), right: right.clone().into() }
}

/// By halves, so that a long list makes no deep tree.
fn joined(conditions: &[Expr], by: &BinaryOperator) -> Option<Expr> {
    match conditions.split_at(conditions.len() / 2) {
        ([], only) => only.first().cloned(),
        (left, right) => Some(binary(&joined(left, by)?, by, &joined(right, by)?)),
    }
}

fn each(
    pairs: &[Pair<'_>],
    by: &BinaryOperator,
    test: impl Fn(Box<Expr>, Box<Expr>) -> Expr,
) -> Option<Expr> {
    let tests = pairs.iter().map(|&(left, right)| test(left.clone().into(), right.clone().into()));
    joined(&tests.collect::<Vec<_>>(), by)
}

fn compared(pairs: &[Pair<'_>], op: &BinaryOperator) -> Option<Expr> {
    let test = |left, right| Expr::BinaryOp { left, op: op.clone(), right };
    match (op, pairs) {
        (Eq, _) | (Lt | LtEq | Gt | GtEq, [_]) => each(pairs, &And, test),
        (NotEq, _) => each(pairs, &Or, test),
        (Lt | LtEq | Gt | GtEq, [(left, right), rest @ ..]) => {
            let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
            let later = binary(&binary(left, &Eq, right), &And, &compared(rest, op)?);
            Some(binary(&binary(left, &strict, right), &Or, &later))
        }
        _ => None,
    }
}

fn against_items(
    value: &Expr,
    op: &BinaryOperator,
    list: &Expr,
    by: &BinaryOperator,
) -> Option<Expr> {
    let Expr::Array(list) = list else { return None };
    joined(&Vec::from_iter(list.elem.iter().map(|item| binary(value, op, item))), by)
}
