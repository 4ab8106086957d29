//! Reads from a scan's conditions what its partition keys may be, and estimates what that saves.

use twill_catalog::{Division, KeyExpression, PartitionKey, Placement, equals_are_identical};
use twill_plan::{Access, Expr, ExprKind, KeyLimit, Scan};

use super::Estimator;
use super::access::{allowed_values, column_at, note_bound};
use crate::bind::key_expression;
use crate::columns::retyped;

/// One for each deciding key of an index's partitioning.
pub(super) fn key_limits(scan: &Scan, index: usize, conditions: &[Expr]) -> Vec<KeyLimit> {
    let partitioning = scan.table.partitioning_of(&scan.table.indexes[index]);
    let conditions: Vec<_> =
        conditions.iter().filter(|condition| !condition.has_subquery() && !condition.needs_host()).collect();
    let column =
        |position: usize| Some(Expr::column(column_at(scan, position)?, scan.table.columns[position].ty));
    let limit = |key: &PartitionKey| match key {
        PartitionKey::RowKey => KeyLimit::default(),
        PartitionKey::Collated(key, collation) => {
            let value = match &**key {
                PartitionKey::Column(position) => column(*position),
                PartitionKey::Expression(expression) => in_scan(scan, expression),
                _ => None,
            };
            limit_of(scan, value.map(|value| crate::collation::sort_key(value, *collation)), &conditions)
        }
        PartitionKey::Column(position) => limit_of(scan, column(*position), &conditions),
        PartitionKey::Expression(expression) => {
            // Writes report it if the expression no longer binds.
            let Ok(expr) = key_expression(&scan.table, expression) else { return KeyLimit::default() };
            let mut limit = limit_of(scan, with_columns(expr, &column), &conditions);
            if limit.values.is_none() {
                let known = |position: &usize| {
                    let column = column(*position).filter(|column| equals_are_identical(column.ty));
                    Some((*position, limit_of(scan, column, &conditions).values?))
                };
                let lists: Option<Vec<_>> = key.positions().iter().map(known).collect();
                limit.values = lists.and_then(|lists| computed_values(expr, &lists));
            }
            limit
        }
    };
    partitioning.keys[..partitioning.deciding_keys()].iter().map(limit).collect()
}

fn limit_of(scan: &Scan, key: Option<Expr>, conditions: &[&Expr]) -> KeyLimit {
    let Some(key) = key else { return KeyLimit::default() };
    let lists = conditions.iter().filter_map(|condition| match &condition.kind {
        ExprKind::IsNull(input) if **input == key => Some(vec![Expr::null(key.ty)]),
        _ => allowed_values(scan, condition, &key),
    });
    let mut limit = KeyLimit { values: lists.min_by_key(Vec::len), ..KeyLimit::default() };
    for condition in conditions.iter().filter(|_| limit.values.is_none()) {
        note_bound(scan, condition, &key, [&mut limit.low, &mut limit.high]);
    }
    KeyLimit { key: Some(key), ..limit }
}

/// A stored expression in terms of a scan's columns, if it has them all.
pub(super) fn in_scan(scan: &Scan, stored: &KeyExpression) -> Option<Expr> {
    let column =
        |position: usize| Some(Expr::column(column_at(scan, position)?, scan.table.columns[position].ty));
    with_columns(key_expression(&scan.table, stored).ok()?, &column)
}

/// An expression over positions, with something else in place of each.
fn with_columns(expr: &Expr, replacement: &dyn Fn(usize) -> Option<Expr>) -> Option<Expr> {
    let (mut expr, mut is_whole) = (expr.clone(), true);
    expr.rewrite(&mut |part| match part.as_column().map(replacement) {
        Some(Some(found)) => *part = retyped(found, part.ty),
        Some(None) => is_whole = false,
        None => {}
    });
    is_whole.then_some(expr)
}

/// From `id IN (3, 14)`, the values of `id % 10`. Only one of the positions may have several values.
fn computed_values(expr: &Expr, lists: &[(usize, Vec<Expr>)]) -> Option<Vec<Expr>> {
    if lists.iter().filter(|(_, values)| values.len() != 1).count() > 1 {
        return None;
    }
    let value = |choice: usize| {
        with_columns(expr, &|position| {
            let (_, values) = lists.iter().find(|(own, _)| *own == position)?;
            Some(values[choice % values.len()].clone())
        })
    };
    (0..lists.iter().map(|(_, values)| values.len()).product()).map(value).collect()
}

/// What pruning leaves of an index.
pub(super) struct Reach {
    /// The partitions in which each of the access path's key ranges is looked for.
    pub partitions: f64,
    /// The share of the rows that they hold, beyond what the access path itself rules out.
    pub share: f64,
}

pub(super) fn reach(estimator: &Estimator, scan: &Scan, access: &Access) -> Reach {
    let index = &scan.table.indexes[access.index];
    let partitioning = scan.table.partitioning_of(index);
    let Placement::Divided(division) = &partitioning.root else {
        return Reach { partitions: 1.0, share: 1.0 };
    };
    let used = access.equal.len() + usize::from(access.low.is_some() || access.high.is_some());
    let is_in_access = |key: &PartitionKey| matches!(key, PartitionKey::Column(own) if index.positions().take(used).any(|p| p == *own));
    let mut reach = Reach { partitions: 1.0, share: 1.0 };
    // Subpartitions are taken to be alike.
    let below = division
        .parts
        .first()
        .and_then(|part| if let Placement::Divided(below) = &part.placement { Some(below) } else { None });
    for division in [division].into_iter().chain(below) {
        let count = division.parts.len().max(1) as f64;
        let kept = parts_kept(estimator, division, access).clamp(1.0, count);
        if is_in_access(&partitioning.keys[division.keys[0]]) && kept < count {
            let is_listed = access.limits.get(division.keys[0]).is_some_and(|limit| limit.values.is_some());
            reach.partitions *= if is_listed { 1.0 } else { kept };
        } else {
            reach.partitions *= kept;
            reach.share *= kept / count;
        }
    }
    reach
}

fn parts_kept(estimator: &Estimator, division: &Division, access: &Access) -> f64 {
    let count = division.parts.len() as f64;
    let limits: Vec<_> = division.keys.iter().filter_map(|key| access.limits.get(*key)).collect();
    let listed: Vec<_> =
        limits.iter().map_while(|limit| limit.values.as_ref()).map(|values| values.len() as f64).collect();
    if !listed.is_empty() && (listed.len() == limits.len() || !division.is_hashed()) {
        return listed.iter().product();
    }
    match limits.first() {
        Some(KeyLimit { key: Some(key), low, high, .. })
            if !division.is_hashed() && (low.is_some() || high.is_some()) =>
        {
            let [low, high] =
                [low, high].map(|bound| bound.as_ref().map(|bound| (&bound.value, bound.inclusive)));
            1.0 + count * key.as_column().map_or(0.5, |column| estimator.share_in_range(column, low, high))
        }
        _ => count,
    }
}
