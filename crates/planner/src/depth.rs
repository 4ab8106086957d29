//! Bounds how deep a plan gets, since every pass over it recurses.
//!
//! The parser bounds the text, but views, chains of CTEs and subqueries that become joins all add depth.

use twill_plan::{Expr, ExprKind, Plan};
use twill_types::{Result, bail};

const MAX_DEPTH: usize = 4000;

pub(crate) fn check_depth(plan: &Plan) -> Result<()> {
    if !plan_fits(plan, MAX_DEPTH) {
        bail!(STATEMENT_TOO_COMPLEX, "statement is more than {MAX_DEPTH} operators deep");
    }
    Ok(())
}

fn plan_fits(plan: &Plan, room: usize) -> bool {
    // Each subquery may become a join below this operator.
    room.checked_sub(1 + plan.subqueries().len()).is_some_and(|room| {
        plan.exprs().into_iter().all(|expr| expr_fits(expr, room))
            && plan.inputs().into_iter().all(|input| plan_fits(input, room))
    })
}

fn expr_fits(expr: &Expr, room: usize) -> bool {
    room.checked_sub(1).is_some_and(|room| {
        expr.children().iter().all(|child| expr_fits(child, room))
            && !matches!(&expr.kind, ExprKind::Subquery(subquery) if !plan_fits(&subquery.plan, room))
    })
}
