//! Finds the conditions that an inverted index helps with, and estimates the rows that they find.

use twill_functions::Search;
use twill_plan::{Expr, ExprKind, Scan, TermSearch};
use twill_types::Type;

use super::access::{index_key, is_key, is_known_before};
use super::estimate::Estimator;

/// The rows that a search is taken to find where nothing is known of its value.
const UNKNOWN_SEARCH: f64 = 0.005;

pub(super) fn searches(scan: &Scan, place: usize, conditions: &[Expr]) -> Vec<TermSearch> {
    let (index, mut searches) = (&scan.table.indexes[place], Vec::new());
    for (column, own) in index.columns.iter().enumerate() {
        let (Some(class), Some(key)) = (index.term_class(&scan.table, column), index_key(scan, index, own))
        else {
            continue;
        };
        for condition in conditions {
            if let ExprKind::Call(function, operands) = &condition.kind
                && let [left, right] = &operands[..]
                && let Some((is_on_left, value)) = [(true, left, right), (false, right, left)]
                    .into_iter()
                    .find_map(|(is_on_left, own, value)| is_key(own, &key).then_some((is_on_left, value)))
                && class.answers(function.signature.name, is_on_left)
                && is_known_before(scan, value)
            {
                searches.push(TermSearch { column, class, function, is_on_left, value: value.clone() });
            }
        }
    }
    searches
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
