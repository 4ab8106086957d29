//! Turns subqueries into joins, so that they run once instead of once for each row.
//!
//! Nothing is lost where the outer side is small: the join order may still choose a loop join, and
//! push the join's condition back into the subquery to use an index.

use twill_plan::{
    AggregateCall, ColumnId, ColumnSet, CompareOp, Expr, ExprKind, JoinKind, Op, Plan, Subquery, SubqueryKind,
};
use twill_types::{Type, Value};

use super::infer::may_fail;
use crate::columns::{Columns, retyped, substitute};

pub(crate) fn decorrelate(plan: &mut Plan, columns: &mut Columns) {
    separate_copies(plan, columns);
    plan.rewrite(&mut |plan| {
        let (input, mut exprs): (_, Vec<&mut Expr>) = match &mut plan.op {
            // A join would not keep the order.
            Op::Filter { input, .. } | Op::Project { input, .. } if is_sorted(input) => return,
            Op::Filter { input, conditions } => {
                conditions.retain(|condition| !subquery_to_semi_join(input, condition, columns));
                (input, conditions.iter_mut().collect())
            }
            Op::Project { input, exprs } => (input, exprs.iter_mut().map(|(_, expr)| expr).collect()),
            // A lateral subquery's conditions can be its join's.
            Op::Join(join) if join.kind != JoinKind::Full && !join.right.free_columns().is_empty() => {
                pull_up(&mut join.right, &join.left.available_columns(), &mut join.conditions);
                return;
            }
            _ => return,
        };
        for expr in &mut exprs {
            expr.rewrite(&mut |expr| {
                if let ExprKind::Subquery(subquery) = &expr.kind
                    && let Some(result) = subquery_to_grouped_join(input, subquery, columns)
                {
                    *expr = retyped(result, expr.ty);
                }
            });
        }
    });
}

/// The binder copies some expressions. As joins, copies of a subquery would hold each other's columns.
fn separate_copies(plan: &mut Plan, columns: &mut Columns) {
    fn is_copy(plan: &Plan, seen: &mut ColumnSet) -> bool {
        let repeats = plan.defined_columns().into_iter().filter(|id| !seen.insert(**id)).count();
        repeats + plan.inputs().into_iter().filter(|input| is_copy(input, seen)).count() > 0
    }
    let mut seen = ColumnSet::new();
    plan.rewrite(&mut |plan| {
        plan.for_each_subquery_mut(&mut |subquery| {
            if is_copy(&subquery.plan, &mut seen) {
                let mut results = subquery.result_columns().to_vec();
                columns.renumber(&mut subquery.plan, &mut results);
                subquery.result_columns_mut().copy_from_slice(&results);
            }
        });
    });
}

pub(crate) fn is_sorted(plan: &Plan) -> bool {
    match &plan.op {
        Op::Sort { .. } => true,
        Op::Filter { input, .. }
        | Op::Project { input, .. }
        | Op::Limit { input, .. }
        | Op::FirstOfEach { input, .. }
        | Op::Lock { input, .. }
        | Op::With { input, .. } => is_sorted(input),
        _ => false,
    }
}

/// `WHERE [NOT] EXISTS (...)` and `WHERE x [NOT] IN (...)` become semi and anti joins.
///
/// `1 NOT IN (SELECT NULL)` is not true though nothing matches, so NOT IN needs columns without NULLs.
fn subquery_to_semi_join(input: &mut Plan, condition: &Expr, columns: &Columns) -> bool {
    let (kind, test) = match &condition.kind {
        ExprKind::Not(test) => (JoinKind::Anti, &**test),
        _ => (JoinKind::Semi, condition),
    };
    let ExprKind::Subquery(subquery) = &test.kind else { return false };
    if subquery.correlated || condition.is_volatile() {
        return false;
    }
    let outer = input.available_columns();
    let mut conditions = Vec::new();
    match &subquery.kind {
        SubqueryKind::Exists if !subquery.free_columns().is_disjoint(&outer) => {}
        SubqueryKind::Any { left, op, right } => {
            let never_null = |expr: &Expr| expr.as_column().is_some_and(|id| !columns.0[id].nullable);
            conditions.extend(
                left.iter().zip(right).map(|(left, id)| Expr::compare(*op, left.clone(), columns.expr(*id))),
            );
            if kind == JoinKind::Anti && !conditions.iter().flat_map(Expr::children).all(never_null) {
                return false;
            }
        }
        _ => return false,
    }
    let mut inner = subquery.plan.clone();
    strip_irrelevant(&mut inner, matches!(subquery.kind, SubqueryKind::Exists));
    if !pull_up(&mut inner, &outer, &mut conditions) {
        return false;
    }
    *input = input.take().join(kind, inner, conditions);
    true
}

/// Order and duplicates do not matter to EXISTS or IN, nor do results or a positive LIMIT to EXISTS.
fn strip_irrelevant(plan: &mut Plan, only_existence: bool) {
    let is_positive = |count: &Expr| matches!(count.as_constant(), Some(Value::Int(1..)));
    *plan = match &mut plan.op {
        Op::Sort { input, .. } => input.take(),
        Op::Aggregate { input, keys, calls } if !keys.is_empty() && calls.is_empty() => input.take(),
        Op::Project { input, .. } if only_existence => input.take(),
        Op::Limit { input, count: Some(count), offset: None, .. } if only_existence && is_positive(count) => {
            input.take()
        }
        _ => return,
    };
    strip_irrelevant(plan, only_existence);
}

/// Moves the conditions that use `outer` columns out of the plan, and tells whether that freed it.
fn pull_up(plan: &mut Plan, outer: &ColumnSet, pulled: &mut Vec<Expr>) -> bool {
    fn take(plan: &mut Plan, outer: &ColumnSet, pulled: &mut Vec<Expr>) {
        let is_correlated = |condition: &mut Expr| !condition.columns().is_disjoint(outer);
        match &mut plan.op {
            Op::Filter { input, conditions } => {
                take(input, outer, pulled);
                pulled.extend(conditions.extract_if(.., is_correlated));
            }
            Op::Project { input, .. } | Op::Sort { input, .. } => take(input, outer, pulled),
            Op::Join(join) if join.kind != JoinKind::Full => {
                take(&mut join.left, outer, pulled);
                if join.kind == JoinKind::Inner {
                    take(&mut join.right, outer, pulled);
                    pulled.extend(join.conditions.extract_if(.., is_correlated));
                }
            }
            _ => {}
        }
    }
    take(plan, outer, pulled);
    plan.free_columns().is_disjoint(outer)
}

/// A subquery that is tied to the row by equalities is computed for all rows at once, grouped by its
/// side of them, and left-joined. Returns the expression that then stands for it.
///
/// That also computes groups which no row asks for, so `(SELECT sum(1 / x) ...)` must stay as it is.
fn subquery_to_grouped_join(input: &mut Plan, subquery: &Subquery, columns: &mut Columns) -> Option<Expr> {
    let outer = input.available_columns();
    if subquery.correlated || subquery.free_columns().is_disjoint(&outer) || subquery.plan.is_volatile() {
        return None;
    }
    let (mut inner, calls, result) = as_aggregate(subquery, columns)?;
    let mut pulled = Vec::new();
    let is_safe = |expr: &Expr| !fails_on_some_rows(expr) && expr.columns().is_disjoint(&outer);
    if !calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter)).all(is_safe)
        || calls.iter().any(|call| !call.order.is_empty())
        || !pull_up(&mut inner, &outer, &mut pulled)
    {
        return None;
    }
    let mut safe = true;
    inner.walk(&mut |plan| safe &= plan.exprs().into_iter().all(is_safe));
    let own = inner.available_columns();
    let (mut keys, mut projection, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
    for condition in pulled {
        safe &= !fails_on_some_rows(&condition);
        if condition.columns().is_disjoint(&own) {
            conditions.push(condition);
            continue;
        }
        let ExprKind::Compare(CompareOp::Eq, mut pair) = condition.kind else { return None };
        if pair[0].columns().is_disjoint(&own) {
            pair.reverse();
        }
        let [own_side, outer_side] = *pair;
        safe &= own_side.columns().is_subset(&own) && outer_side.columns().is_disjoint(&own);
        let key = columns.materialize(own_side, &mut projection);
        conditions.push(Expr::compare(CompareOp::Eq, outer_side, columns.expr(key)));
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    if !safe || keys.is_empty() {
        return None;
    }
    let result = with_empty_groups(result, &calls)?;
    *input = input.take().join(JoinKind::Left, inner.project(projection).aggregate(keys, calls), conditions);
    Some(result)
}

/// Like [`may_fail`], but trusts exact numbers, which have room for any sum or product of stored ones.
fn fails_on_some_rows(expr: &Expr) -> bool {
    let operands_fail = || expr.children().iter().any(fails_on_some_rows);
    match &expr.kind {
        ExprKind::Call(function, _)
            if expr.ty == Type::NUMERIC && matches!(function.signature.name, "+" | "-" | "*") =>
        {
            operands_fail()
        }
        ExprKind::Call(..) | ExprKind::Cast { .. } | ExprKind::Subquery(_) => may_fail(expr),
        _ => operands_fail(),
    }
}

/// Restates a subquery as rows, aggregates over all of them, and an expression of those.
fn as_aggregate(subquery: &Subquery, columns: &mut Columns) -> Option<(Plan, Vec<AggregateCall>, Expr)> {
    let mut plan = subquery.plan.clone();
    let count = columns.aggregate("count", Vec::new());
    let more_than = |rows| {
        Expr::compare(
            CompareOp::Gt,
            Expr::column(count.output, count.ty),
            Expr::constant(Value::Int(rows), Type::Int8),
        )
    };
    let column = match subquery.kind {
        SubqueryKind::Scalar(column) => column,
        SubqueryKind::Exists => {
            strip_irrelevant(&mut plan, true);
            return Some((plan, vec![count.clone()], more_than(0)));
        }
        SubqueryKind::Any { .. } => return None,
    };
    let mut result = columns.expr(column);
    if let Op::Project { input, exprs } = &mut plan.op {
        substitute(&mut result, exprs);
        plan = input.take();
    }
    if let Op::Aggregate { input, keys, calls } = &mut plan.op
        && keys.is_empty()
    {
        return (!result.has_subquery()).then(|| (input.take(), std::mem::take(calls), result));
    }
    let value = columns.aggregate("any_value", vec![result]);
    let parts = vec![more_than(1), too_many_rows(value.ty, columns), columns.expr(value.output)];
    let result = Expr::new(ExprKind::Case(parts), value.ty);
    Some((plan, vec![count, value], result))
}

/// An expression that fails as a scalar subquery with several rows does.
fn too_many_rows(ty: Type, columns: &mut Columns) -> Expr {
    let column = columns.add("", ty);
    let plan = Plan::new(Op::Values { columns: vec![column], rows: vec![vec![Expr::null(ty)]; 2] });
    let subquery = Subquery { kind: SubqueryKind::Scalar(column), plan, correlated: false };
    Expr::new(ExprKind::Subquery(Box::new(subquery)), ty)
}

/// The join gives NULL for a missing group, where `count` must give 0.
fn with_empty_groups(mut result: Expr, calls: &[AggregateCall]) -> Option<Expr> {
    let mut defaults: Vec<(ColumnId, Expr)> = Vec::new();
    for call in calls {
        let empty = (call.function.start)().finish().ok()?;
        if !empty.is_null() {
            let operands = vec![Expr::column(call.output, call.ty), Expr::constant(empty, call.ty)];
            defaults.push((call.output, Expr::new(ExprKind::Coalesce(operands), call.ty)));
        }
    }
    substitute(&mut result, &defaults);
    Some(result)
}
