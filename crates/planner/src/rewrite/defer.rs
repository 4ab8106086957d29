//! Moves projections above joins.
//!
//! That lets the join order see through views, and computes `a / b` only for rows that the join keeps,
//! so that a row which the query excludes cannot make it fail.

use twill_plan::{ColumnId, Expr, Join, JoinKind, Op, Plan};

use super::infer::is_null_with;
use super::pushdown::{push_down, see_through_projection};

pub(crate) fn defer_projections(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        let Op::Join(join) = &mut plan.op else { return };
        let mut deferred = Vec::new();
        for is_left in [true, false] {
            while let Some(exprs) = take_projection(join, is_left) {
                deferred.push(exprs);
            }
        }
        if !deferred.is_empty() {
            *plan = deferred.into_iter().rfold(push_down(plan.take(), Vec::new()), Plan::project);
        }
    });
}

fn take_projection(join: &mut Join, is_left: bool) -> Option<Vec<(ColumnId, Expr)>> {
    let may_be_nulled = join.kind == JoinKind::Full || (!is_left && join.kind == JoinKind::Left);
    if !is_left && !join.kind.yields_right() {
        return None;
    }
    let (side, other) = if is_left { (&mut join.left, &join.right) } else { (&mut join.right, &join.left) };
    let Op::Project { input, exprs } = &mut side.op else { return None };
    let lateral = other.free_columns();
    if exprs.iter().any(|(id, expr)| expr.is_volatile() || expr.has_subquery() || lateral.contains(id)) {
        return None;
    }
    // An outer join must null its other side's results: `LEFT JOIN (SELECT 1 AS found ...)`.
    let own = input.available_columns();
    if may_be_nulled && !exprs.iter().all(|(_, expr)| is_null_with(expr, &own)) {
        return None;
    }
    let mut conditions = join.conditions.clone();
    if !conditions.iter_mut().all(|condition| see_through_projection(condition, exprs)) {
        return None;
    }
    let exprs = std::mem::take(exprs);
    (join.conditions, *side) = (conditions, input.take());
    Some(exprs)
}
