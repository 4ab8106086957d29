//! Keeps a user's conditions away from the rows that a policy or a `security_barrier` view hides.
//!
//! `WHERE 1 / (salary - 9000) > 0` would tell of a hidden row by failing. A barrier is a limit that
//! limits nothing, so no rewrite moves anything across it, except the conditions that can reveal nothing.

use twill_plan::{Expr, ExprKind, Op, Plan};

pub(crate) fn barrier(input: Plan) -> Plan {
    Plan::new(Op::Limit { input: Box::new(input), count: None, offset: None, ties: Vec::new() })
}

/// Lets joins use the indexes of guarded tables, if no condition that could still move is a danger.
pub(crate) fn remove_needless_barriers(plan: &mut Plan) {
    let (mut has_barrier, mut is_needed) = (false, false);
    plan.walk(&mut |plan| has_barrier |= matches!(plan.op, Op::Limit { count: None, offset: None, .. }));
    if !has_barrier {
        return;
    }
    plan.walk(&mut |plan| {
        is_needed |= match &plan.op {
            Op::Limit { input, count: None, offset: None, .. } => !matches!(input.op, Op::Scan(_)),
            Op::Filter { conditions, .. } => !conditions.iter().all(is_leakproof),
            Op::Join(join) => !join.conditions.iter().all(is_leakproof),
            _ => false,
        };
    });
    if !is_needed {
        remove_barriers(plan);
    }
}

/// For when the operators have their final order.
pub(crate) fn remove_barriers(plan: &mut Plan) {
    plan.rewrite(&mut |plan| {
        if let Op::Limit { input, count: None, offset: None, .. } = &mut plan.op {
            *plan = input.take();
        }
    });
}

/// Whether no row can make it fail or have an effect.
pub(super) fn is_leakproof(expr: &Expr) -> bool {
    use ExprKind::*;
    let is_harmless = match &expr.kind {
        Const(_) | Column(_) | Param(_) | Compare(..) | Same(_) | And(_) | Or(_) | Not(_) | IsNull(_)
        | InSet(..) => true,
        Cast { input, .. } => {
            (input.ty.is_integer() && expr.ty == twill_types::Type::Int8)
                || (input.ty.is_string() && expr.ty == twill_types::Type::Text)
        }
        _ => false,
    };
    match is_harmless {
        true => expr.children().iter().all(is_leakproof),
        false => expr.columns().is_empty() && !expr.has_subquery() && !expr.is_volatile(),
    }
}
