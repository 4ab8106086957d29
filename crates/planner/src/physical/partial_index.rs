//! Proves that a partial index has every row that a scan's conditions keep.
//!
//! A proof may be missed but is never wrong. It uses no parameter's value, so it holds for a reused plan.

use twill_catalog::Index;
use twill_plan::{CompareOp, Expr, ExprKind, Scan};
use twill_types::Value;

use super::access::{allowed_values, comparison_of};
use super::pruning::in_scan;

/// The parts of the predicate, all of which hold for an indexed row.
pub(super) fn predicate_of(scan: &Scan, index: &Index) -> Option<Vec<Expr>> {
    let predicate = in_scan(scan, index.predicate.as_ref()?)?;
    Some(if let ExprKind::And(parts) = predicate.kind { parts } else { vec![predicate] })
}

pub(super) fn has_all_rows(scan: &Scan, place: usize, conditions: &[Expr]) -> bool {
    let index = &scan.table.indexes[place];
    let follows = |part: &Expr| conditions.iter().any(|condition| implies(scan, condition, part));
    index.predicate.is_none() || predicate_of(scan, index).is_some_and(|parts| parts.iter().all(follows))
}

/// Whether `wanted` is true for every row for which `known` is.
fn implies(scan: &Scan, known: &Expr, wanted: &Expr) -> bool {
    let only_values = |key: &Expr, test: &dyn Fn(&Value) -> bool| {
        allowed_values(scan, known, key).is_some_and(|values| {
            values.iter().all(|value| value.as_constant().is_some_and(|value| value.is_null() || test(value)))
        })
    };
    match (&known.kind, &wanted.kind) {
        _ if known == wanted => true,
        (ExprKind::Or(arms), _) => arms.iter().all(|arm| implies(scan, arm, wanted)),
        (_, ExprKind::And(parts)) => parts.iter().all(|part| implies(scan, known, part)),
        (ExprKind::And(parts), _) => parts.iter().any(|part| implies(scan, part, wanted)),
        (_, ExprKind::Or(arms)) => arms.iter().any(|arm| implies(scan, known, arm)),
        (_, ExprKind::Not(test)) => matches!(&test.kind, ExprKind::IsNull(key)
            if comparison_of(scan, known, key).is_some() || allowed_values(scan, known, key).is_some()),
        (_, ExprKind::InSet(key, set)) => only_values(key, &|value| set.test(value).is_true()),
        (_, ExprKind::Compare(op, pair)) => {
            let Some(limit) = pair[1].as_constant().filter(|limit| !limit.is_null()) else { return false };
            let is_tighter = |(own, bound): (CompareOp, &Expr)| {
                use CompareOp::*;
                let same_side = matches!((own, op), (Lt | Le, Lt | Le) | (Gt | Ge, Gt | Ge));
                same_side
                    && bound
                        .as_constant()
                        .is_some_and(|bound| op.holds(bound.cmp(limit)) || (bound == limit && own == *op))
            };
            only_values(&pair[0], &|value| op.holds(value.cmp(limit)))
                || comparison_of(scan, known, &pair[0]).is_some_and(is_tighter)
        }
        _ => false,
    }
}
