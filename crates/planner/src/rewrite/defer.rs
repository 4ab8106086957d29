//! Moves projections above joins.
//!
//! That lets the join order see through views, and computes `a / b` only for rows that the join keeps,
//! so that a row which the query excludes cannot make it fail.

use twill_plan::{ColumnId, Expr, Join, JoinKind, Op, Plan};

use super::pushdown::{push_down, see_through_projection};

pub(crate) fn defer_projections(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        let Op::Join(join) = &mut plan.op else { return };
        let mut deferred = Vec::new();
        // An outer join must null its other side's results: `LEFT JOIN (SELECT 1 AS found ...)`.
        for (is_left, is_kept) in [(true, join.kind != JoinKind::Full), (false, join.kind == JoinKind::Inner)]
        {
            while let Some(exprs) = is_kept.then(|| take_projection(join, is_left)).flatten() {
                deferred.push(exprs);
            }
        }
        if !deferred.is_empty() {
            *plan = deferred.into_iter().rfold(push_down(plan.take(), Vec::new()), Plan::project);
        }
    });
}

fn take_projection(join: &mut Join, is_left: bool) -> Option<Vec<(ColumnId, Expr)>> {
    let (side, other) = if is_left { (&mut join.left, &join.right) } else { (&mut join.right, &join.left) };
    let Op::Project { input, exprs } = &mut side.op else { return None };
    let lateral = other.free_columns();
    if exprs.iter().any(|(id, expr)| expr.is_volatile() || expr.has_subquery() || lateral.contains(id)) {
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
