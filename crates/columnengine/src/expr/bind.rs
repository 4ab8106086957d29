//! Replaces what is fixed for one run of a plan by its value: parameters, subqueries, and whatever
//! is computed from constants alone.

use std::sync::Arc;

use foldhash::HashSet;
use twill_plan::{CompareOp, Expr, ExprKind, Flow, Frame, Subquery, SubqueryKind, ValueSet};
use twill_types::{Error, Result, Type, Value};

use crate::RowEngine;

/// An expression in which `Param(n)` stands for a constant that raised `errors[n]`, and the only
/// subqueries are comparisons of several columns.
pub(super) struct Bound {
    pub(super) expr: Expr,
    pub(super) errors: Vec<Error>,
}

pub(super) fn bind(expr: &Expr, host: &dyn RowEngine, frame: &mut Frame) -> Bound {
    let (mut expr, mut errors) = (expr.clone(), Vec::new());
    expr.rewrite(&mut |expr| {
        let result = match &expr.kind {
            ExprKind::Const(_) | ExprKind::Column(_) => return,
            _ if expr.children().iter().all(|child| child.as_constant().is_some()) => {
                expr.eval(frame, host).map(|value| Expr::constant(value, expr.ty))
            }
            ExprKind::Subquery(subquery) => match &subquery.kind {
                SubqueryKind::Any { left, op, .. } if left.len() == 1 => {
                    rows_of(subquery, host, frame).map(|rows| any(left[0].clone(), *op, rows.concat()))
                }
                _ => return,
            },
            _ => return,
        };
        *expr = result.unwrap_or_else(|error| {
            errors.push(error);
            Expr::new(ExprKind::Param(errors.len() - 1), expr.ty)
        });
    });
    Bound { expr, errors }
}

pub(super) fn rows_of(
    subquery: &Subquery,
    host: &dyn RowEngine,
    frame: &mut Frame,
) -> Result<Vec<Vec<Value>>> {
    let mut rows = Vec::new();
    host.run(&subquery.plan, frame, &mut |frame| {
        rows.push(subquery.result_columns().iter().map(|&id| frame.columns[id].clone()).collect());
        Ok(Flow::More)
    })?;
    Ok(rows)
}

/// `left op ANY (values)`. An inequality holds for some value just when it does for the least or greatest.
fn any(left: Expr, op: CompareOp, values: Vec<Value>) -> Expr {
    let set = ValueSet::new(values);
    let (Some(least), Some(greatest), false) = (set.values.first(), set.values.last(), op == CompareOp::Eq)
    else {
        return Expr::new(ExprKind::InSet(Box::new(left), Arc::new(set)), Type::Bool);
    };
    let test = |value: &Value| Expr::compare(op, left.clone(), Expr::constant(value.clone(), left.ty));
    Expr::or(
        [test(least), test(greatest)]
            .into_iter()
            .chain(set.has_null.then(|| Expr::null(Type::Bool)))
            .collect(),
    )
}

/// The right side of `(a, b) IN (SELECT ...)`.
pub struct RowSet {
    complete: HashSet<Vec<Value>>,
    with_nulls: HashSet<Vec<Value>>,
}

impl RowSet {
    pub(super) fn new(rows: Vec<Vec<Value>>) -> Self {
        let (with_nulls, complete) = rows.into_iter().partition(|row| row.iter().any(Value::is_null));
        Self { complete, with_nulls }
    }

    pub(super) fn test(&self, row: &[Value]) -> Value {
        let might_equal =
            |other: &Vec<Value>| row.iter().zip(other).all(|(a, b)| a.is_null() || b.is_null() || a == b);
        if self.complete.contains(row) {
            Value::Bool(true)
        } else if self.with_nulls.iter().any(might_equal)
            || (row.iter().any(Value::is_null) && self.complete.iter().any(might_equal))
        {
            Value::Null
        } else {
            Value::Bool(false)
        }
    }
}
