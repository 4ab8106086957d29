//! Finds the conditions that an inverted index helps with, and estimates the rows that they find.

use twill_functions::{Function, Search};
use twill_plan::{CompareOp, Expr, ExprKind, Scan, TermSearch};
use twill_types::Type;

use super::access::{comparison_of, index_key, is_key, is_known_before};
use super::estimate::{Estimator, UNKNOWN_SEARCH};

pub(super) fn searches(scan: &Scan, place: usize, conditions: &[Expr]) -> Vec<TermSearch> {
    let (index, mut searches) = (&scan.table.indexes[place], Vec::new());
    for (column, own) in index.columns.iter().enumerate() {
        let (Some(class), Some(key)) = (index.term_class(&scan.table, column), index_key(scan, index, own))
        else {
            continue;
        };
        for condition in conditions {
            if let Some((function, is_on_left, value)) = test_of(scan, condition, &key)
                && class.answers(function.signature.name, is_on_left)
            {
                searches.push(TermSearch { column, class, function, is_on_left, value: value.clone() });
            }
        }
    }
    searches
}

/// Reads a condition as a call with `key`, which may be on the left, and a value.
fn test_of<'e>(scan: &Scan, condition: &'e Expr, key: &Expr) -> Option<(&'static Function, bool, &'e Expr)> {
    if let Some((CompareOp::Eq, value)) = comparison_of(scan, condition, key) {
        return Some((twill_functions::internal("="), true, value));
    }
    let ExprKind::Call(function, operands) = &condition.kind else { return None };
    let [left, right] = &operands[..] else { return None };
    let (is_on_left, value) =
        if is_key(left, key) { (true, right) } else { is_key(right, key).then_some((false, left))? };
    is_known_before(scan, value).then_some((*function, is_on_left, value))
}

pub(super) fn share_found(estimator: &Estimator, scan: &Scan, place: usize, search: &TermSearch) -> f64 {
    let index = &scan.table.indexes[place];
    let key = index_key(scan, index, &index.columns[search.column]);
    let (Some(key), Some(value)) = (key, estimator.peek(&search.value)) else { return UNKNOWN_SEARCH };
    if search.terms(&value).is_ok_and(|terms| terms == Search::EVERYTHING) {
        return 1.0;
    }
    let value = Expr::constant(value, search.value.ty);
    let operands = if search.is_on_left { vec![key, value] } else { vec![value, key] };
    let test = Expr::new(ExprKind::Call(search.function, operands), Type::Bool);
    estimator.share_by_trial(&test).unwrap_or(UNKNOWN_SEARCH)
}
