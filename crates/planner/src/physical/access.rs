//! Chooses how a table is read: by which index, or from its column copy.

use twill_catalog::{Columnar, Index, IndexColumn};
use twill_plan::{Access, Bound, ColumnId, CompareOp, Engine, Expr, ExprKind, Op, Plan, Scan, SortKey};
use twill_types::{Type, Value};

use super::cost::{CROSSING, Cost, Goal, Physical, Rates, SEEK};
use super::estimate::Estimator;
use super::inverted::{searches, share_found};
use super::partial_index::{has_all_rows, predicate_of};
use super::pruning::{in_scan, key_limits, reach};
use super::{Mode, Optimizer, runs_on_columns};
use crate::collation::{collated_call, sort_key, sort_keys};
use crate::rewrite::may_fail;

/// The most key ranges that IN lists on several columns may multiply into.
const MAX_RANGES: usize = 100_000;

/// The rows that one bound on an indexed expression is taken to keep.
const BOUNDED_EXPRESSION_SHARE: f64 = 0.2;

struct Candidate {
    access: Access,
    /// The places of the conditions that it ensures.
    ensured: Vec<usize>,
    cost: Cost,
    ordered: bool,
}

impl Optimizer<'_> {
    /// The best way to read a table in one scan.
    pub(super) fn scan_once(&mut self, mut scan: Box<Scan>, goal: Goal) -> Physical {
        // A scan sets its locator only for the rows that pass its filter.
        if let Some(locator) = scan.locator {
            let later: Vec<_> = scan
                .filter
                .extract_if(.., |condition| condition.any(&mut |expr| expr.as_column() == Some(locator)))
                .collect();
            if !later.is_empty() {
                let physical = self.scan_once(scan, goal);
                let rows = physical.plan.rows;
                return self.filtered(physical, later, rows);
            }
        }
        let mut conditions = std::mem::take(&mut scan.filter);
        let matches: Vec<_> =
            (0..scan.table.indexes.len()).map(|index| match_index(&scan, index, &conditions)).collect();
        // A lookup by key in one partition needs no statistics, and nothing beats it.
        let is_lookup = |access: &Access| {
            is_single_row(&scan, access)
                && (scan.table.slice.is_none() || access.index == 0)
                && access.limits.iter().all(|limit| limit.only_value().is_some())
        };
        let is_usable = |index: usize| has_all_rows(&scan, index, &conditions);
        let by_key = matches.iter().position(|(access, _)| is_lookup(access) && is_usable(access.index));
        let is_single =
            matches.iter().any(|(access, _)| is_single_row(&scan, access) && is_usable(access.index));
        let rows = if is_single { 1.0 } else { self.scan_rows(&scan, &conditions) };
        let whole_table = Access { limits: matches[0].0.limits.clone(), ..Access::default() };
        let candidates = matches
            .into_iter()
            .enumerate()
            .filter(|(index, _)| by_key.is_none_or(|key| key == *index) && is_usable(*index));
        // A global index cannot tell one partition's rows from the others'.
        let candidates = candidates
            .filter(|(index, _)| scan.table.slice.is_none() || !scan.table.indexes[*index].is_global())
            .filter(|(index, (access, _))| {
                scan.table.indexes[*index].method.is_ordered() || !access.searches.is_empty()
            });
        let effort =
            |candidate: &Candidate| goal.effort(candidate.cost, rows, candidate.ordered, Engine::Row);
        let best = candidates
            .map(|(_, (access, ensured))| self.candidate(&scan, access, ensured, conditions.len(), goal))
            .min_by(|a, b| effort(a).total_cmp(&effort(b)))
            .expect("a table has a clustered index");

        let rates = Rates::of(Engine::Column);
        let per_row = rates.scan + rates.expression * (conditions.len() + scan.columns.len()) as f64;
        let cost = || {
            let rows = rows_read(&self.estimator, &scan, &whole_table);
            Cost { startup: rates.setup, total: rates.setup + rows * per_row }
        };
        let on_columns = scan.locator.is_none()
            && scan.table.columnar != Columnar::Off
            && match self.mode {
                Mode::Rows => false,
                // A small table is read as columns too, since they are what the joins above want.
                Mode::Mixed => {
                    let Access { equal, low, high, is_null, index, searches, .. } = &best.access;
                    let is_whole_table = !is_null
                        && searches.is_empty()
                        && scan.table.indexes[*index].predicate.is_none()
                        && equal.is_empty()
                        && low.is_none()
                        && high.is_none()
                        && !best.ordered;
                    is_whole_table
                        || goal.effort(cost(), rows, false, Engine::Column)
                            < effort(&best) + rows.min(goal.rows) * CROSSING
                }
                Mode::Columns => true,
            };
        if on_columns {
            let cost = cost();
            scan.access = whole_table;
            let for_rows = conditions.extract_if(.., |condition| !runs_on_columns(condition)).collect();
            scan.filter = self.in_testing_order(conditions);
            let plan = Plan { rows, ..Plan::new(Op::Scan(scan)) };
            let physical = Physical { plan, cost, engine: Engine::Column, ordered: false, sorted: false };
            return self.filtered(physical, for_rows, rows);
        }
        let rest = conditions.into_iter().enumerate().filter(|(place, _)| !best.ensured.contains(place));
        let rest = rest.map(|(_, condition)| condition).collect();
        scan.filter = if by_key.is_some() { rest } else { self.in_testing_order(rest) };
        scan.access = best.access;
        let plan = Plan { rows, ..Plan::new(Op::Scan(scan)) };
        Physical { plan, cost: best.cost, engine: Engine::Row, ordered: best.ordered, sorted: false }
    }

    fn scan_rows(&self, scan: &Scan, conditions: &[Expr]) -> f64 {
        (self.estimator.table_rows(&scan.table) * self.estimator.selectivity(conditions)).max(1.0)
    }

    /// Cheap and selective conditions go first. Those that can fail keep their order, after the rest,
    /// as `x <> 0 AND 1 / x > 2` relies on.
    fn in_testing_order(&self, conditions: Vec<Expr>) -> Vec<Expr> {
        if conditions.len() < 2 {
            return conditions;
        }
        let column_of = |condition: &Expr| condition.children().first().and_then(Expr::as_column);
        let rank = |condition: &Expr| {
            if may_fail(condition) {
                return f64::from(u8::from(condition.has_subquery())) + 100.0;
            }
            // The bounds of one range rank together.
            let is_bound = |other: &Expr| matches!(&other.kind, ExprKind::Compare(_, pair) if pair[1].as_constant().is_some());
            let together = |other: &&Expr| is_bound(other) && column_of(other) == column_of(condition);
            let share = if is_bound(condition) && conditions.len() < 32 {
                self.estimator.selectivity(conditions.iter().filter(together))
            } else {
                self.estimator.selectivity([condition])
            };
            let is_slow =
                condition.any(&mut |expr| matches!(expr.kind, ExprKind::Call(..) | ExprKind::Or(_)));
            share + f64::from(u8::from(is_slow))
        };
        let ranks: Vec<_> = conditions.iter().map(rank).collect();
        let mut ranked: Vec<_> = ranks.into_iter().zip(conditions).collect();
        ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        ranked.into_iter().map(|(_, condition)| condition).collect()
    }

    fn candidate(
        &self,
        scan: &Scan,
        mut access: Access,
        ensured: Vec<usize>,
        conditions: usize,
        goal: Goal,
    ) -> Candidate {
        let direction = direction_for(scan, &access, goal.order, &self.definitions);
        access.reverse = direction == Some(true);
        if direction.is_some() && !is_single_row(scan, &access) {
            access.order = goal.order.to_vec();
        }
        let rates = Rates::of(Engine::Row);
        let index = &scan.table.indexes[access.index];
        let fetch = if access.index == 0 || (index.is_covering() && scan.is_covered_by(access.index)) {
            0.0
        } else {
            SEEK
        };
        let per_row = rates.scan + fetch + rates.expression * (conditions - ensured.len()) as f64;
        let partitions = reach(&self.estimator, scan, &access).partitions;
        let seeks = access.equal.iter().map(Vec::len).product::<usize>() as f64 * partitions;
        // A merge starts in every partition before it gives a row.
        let startup = if access.order.is_empty() { SEEK } else { SEEK * partitions };
        // On a tie, the index that does more of the filtering stays good as the table grows.
        let total = seeks * SEEK + rows_read(&self.estimator, scan, &access) * per_row - ensured.len() as f64;
        Candidate {
            access,
            ensured,
            cost: Cost { startup: startup.min(total), total },
            ordered: direction.is_some(),
        }
    }
}

pub(crate) fn is_single_row(scan: &Scan, access: &Access) -> bool {
    let index = &scan.table.indexes[access.index];
    index.is_unique()
        && access.equal.len() == index.columns.len()
        && access.equal.iter().all(|values| values.len() == 1)
}

/// The index entries that an access path visits.
pub(crate) fn rows_read(estimator: &Estimator, scan: &Scan, access: &Access) -> f64 {
    let index = &scan.table.indexes[access.index];
    if index.is_unique() && access.equal.len() == index.columns.len() {
        return access.equal.iter().map(Vec::len).product::<usize>() as f64;
    }
    let mut keys = index_keys(scan, index);
    let mut rows = estimator.table_rows(&scan.table) * reach(estimator, scan, access).share;
    if let Some(predicate) = predicate_of(scan, index) {
        rows *= estimator.selectivity(&predicate);
    }
    rows *= access
        .searches
        .iter()
        .map(|search| share_found(estimator, scan, access.index, search))
        .product::<f64>();
    for (values, key) in access.equal.iter().zip(&mut keys) {
        let share = |value: &Expr| match key.as_column() {
            Some(column) => estimator.share_equal(column, estimator.peek(value).as_ref()),
            None => estimator.selectivity([&Expr::compare(CompareOp::Eq, key.clone(), value.clone())]),
        };
        rows *= values.iter().map(share).sum::<f64>().min(1.0);
    }
    let [low, high] =
        [&access.low, &access.high].map(|bound| bound.as_ref().map(|bound| (&bound.value, bound.inclusive)));
    if (access.is_null || low.or(high).is_some())
        && let Some(key) = keys.next()
    {
        rows *= match key.as_column() {
            _ if access.is_null => estimator.selectivity([&key.null_test()]),
            Some(column) => estimator.share_in_range(column, low, high),
            None => [low, high].iter().flatten().map(|_| BOUNDED_EXPRESSION_SHARE).product(),
        };
    }
    rows.max(1.0)
}

/// An index's leading columns and expressions, as far as the scan has what they are made of.
fn index_keys<'a>(scan: &'a Scan, index: &'a Index) -> impl Iterator<Item = Expr> + 'a {
    index.columns.iter().map_while(|column| index_key(scan, index, column))
}

pub(super) fn index_key(scan: &Scan, index: &Index, column: &IndexColumn) -> Option<Expr> {
    let value = match index.expression(column.position) {
        Some(expression) => in_scan(scan, expression)?,
        None => Expr::column(column_at(scan, column.position)?, scan.table.columns[column.position].ty),
    };
    Some(sort_key(value, column.collation))
}

pub(super) fn column_at(scan: &Scan, position: usize) -> Option<ColumnId> {
    scan.columns.iter().find(|(_, own)| *own == position).map(|(id, _)| *id)
}

/// Uses as many of an index's leading columns as the conditions allow.
fn match_index(scan: &Scan, index: usize, conditions: &[Expr]) -> (Access, Vec<usize>) {
    let mut access = Access { index, limits: key_limits(scan, index, conditions), ..Access::default() };
    let (mut ensured, mut ranges) = (Vec::new(), 1);
    if !scan.table.indexes[index].method.is_ordered() {
        return (Access { searches: searches(scan, index, conditions), ..access }, ensured);
    }
    for ref key in index_keys(scan, &scan.table.indexes[index]) {
        let lists =
            conditions.iter().enumerate().filter_map(|(place, c)| Some((place, key_values(scan, c, key)?)));
        let shortest = lists.min_by_key(|(_, values)| values.len());
        if let Some((place, values)) =
            shortest.filter(|(_, values)| ranges == 1 || ranges * values.len() <= MAX_RANGES)
        {
            ranges *= values.len();
            access.equal.push(values);
            // `(a, b) IN ((1, 2), (3, 4))` reads the keys (1, 4) and (3, 2) too.
            let is_exact = !conditions[place].any(&mut |expr| matches!(expr.kind, ExprKind::And(_)));
            ensured.extend(is_exact.then_some(place));
            continue;
        }
        for (place, condition) in conditions.iter().enumerate() {
            ensured.extend(
                note_bound(scan, condition, key, [&mut access.low, &mut access.high]).then_some(place),
            );
        }
        if access.low.is_none()
            && access.high.is_none()
            && let Some([low, high]) =
                conditions.iter().find_map(|condition| like_prefix_range(condition, key))
        {
            (access.low, access.high) = (Some(low), Some(high));
        }
        let is_null_test =
            |condition: &Expr| matches!(&condition.kind, ExprKind::IsNull(input) if is_key(input, key));
        access.is_null = access.low.is_none() && access.high.is_none() && conditions.iter().any(is_null_test);
        break;
    }
    (access, ensured)
}

/// The values that a condition allows an index's key.
fn key_values(scan: &Scan, condition: &Expr, key: &Expr) -> Option<Vec<Expr>> {
    let direct = allowed_values(scan, condition, key).or_else(|| array_values(scan, condition, key));
    direct.or_else(|| {
        // Under a deterministic collation, equality is written on the text itself.
        let (text, collation) = collated_call(key, "SORT KEY").filter(|(_, own)| own.is_deterministic())?;
        let key_of = |value: Expr| match &value.kind {
            ExprKind::Call(function, array) if function.signature.name == "EACH" => {
                let keys = sort_keys(array[0].clone(), collation);
                crate::columns::internal("EACH", vec![keys], Type::Bytea.array())
            }
            _ => sort_key(value, collation),
        };
        Some(key_values(scan, condition, text)?.into_iter().map(key_of).collect())
    })
}

/// Takes a condition as a bound of `key`, if it is one and that bound is still open.
pub(super) fn note_bound(
    scan: &Scan,
    condition: &Expr,
    key: &Expr,
    [low, high]: [&mut Option<Bound>; 2],
) -> bool {
    let Some((op, value)) = comparison_of(scan, condition, key) else { return false };
    let bound = match op {
        CompareOp::Gt | CompareOp::Ge => low,
        CompareOp::Lt | CompareOp::Le => high,
        _ => return false,
    };
    let is_open = bound.is_none();
    bound.get_or_insert_with(|| Bound {
        value: value.clone(),
        inclusive: matches!(op, CompareOp::Ge | CompareOp::Le),
    });
    is_open
}

/// A column is itself under any type that a comparison gives it.
pub(super) fn is_key(expr: &Expr, key: &Expr) -> bool {
    match [expr, key].map(|own| collated_call(own, "SORT KEY")) {
        [Some((expr, a)), Some((key, b))] => a == b && is_key(expr, key),
        _ => key.as_column().map_or_else(|| expr == key, |column| expr.as_column() == Some(column)),
    }
}

/// Reads a condition as `key op value`, where the value is known before the scan starts.
pub(super) fn comparison_of<'e>(
    scan: &Scan,
    condition: &'e Expr,
    key: &Expr,
) -> Option<(CompareOp, &'e Expr)> {
    let ExprKind::Compare(op, pair) = &condition.kind else { return None };
    let (op, value) = match pair.each_ref().map(|side| is_key(side, key)) {
        [true, false] => (*op, &pair[1]),
        [false, true] => (op.flipped(), &pair[0]),
        _ => return None,
    };
    is_known_before(scan, value).then_some((op, value))
}

pub(super) fn is_known_before(scan: &Scan, value: &Expr) -> bool {
    let used = value.columns();
    !scan.columns.iter().any(|(id, _)| used.contains(id)) && !value.is_volatile()
}

pub(super) fn allowed_values(scan: &Scan, condition: &Expr, key: &Expr) -> Option<Vec<Expr>> {
    match &condition.kind {
        ExprKind::InSet(input, set) if is_key(input, key) && !set.values.is_empty() => {
            Some(set.values.iter().map(|value| Expr::constant(value.clone(), input.ty)).collect())
        }
        ExprKind::And(parts) => parts.iter().find_map(|part| allowed_values(scan, part, key)),
        ExprKind::Or(arms) => {
            let lists: Option<Vec<_>> = arms.iter().map(|arm| allowed_values(scan, arm, key)).collect();
            let mut values: Vec<_> = lists?.into_iter().flatten().collect();
            values.dedup();
            Some(values)
        }
        _ => comparison_of(scan, condition, key)
            .filter(|(op, _)| *op == CompareOp::Eq)
            .map(|(_, value)| vec![value.clone()]),
    }
}

/// `key = ANY (array)`, for an array that is known before the scan starts. The NULL beside it matches
/// nothing, and keeps the list from being taken for a single value.
fn array_values(scan: &Scan, condition: &Expr, key: &Expr) -> Option<Vec<Expr>> {
    let (input, array) = crate::columns::equals_any(condition)?;
    let each = crate::columns::internal("EACH", vec![array.clone()], array.ty);
    comparison_of(scan, &Expr::compare(CompareOp::Eq, input.clone(), each.clone()), key)?;
    Some(vec![each, Expr::null(input.ty)])
}

/// `name LIKE 'ab%'` can match only from `ab` up to `ac`.
fn like_prefix_range(condition: &Expr, key: &Expr) -> Option<[Bound; 2]> {
    let ExprKind::Call(function, arguments) = &condition.kind else { return None };
    if function.signature.name != "~~" || !is_key(&arguments[0], key) {
        return None;
    }
    let Value::Text(pattern) = arguments[1].as_constant()? else { return None };
    let prefix = pattern.split(['%', '_', '\\']).next()?;
    let mut after = prefix.to_owned();
    let last = after.pop()?;
    after.push(char::from_u32(u32::from(last) + 1)?);
    let bound =
        |text: &str, inclusive| Bound { value: Expr::constant(Value::text(text), Type::Text), inclusive };
    Some([bound(prefix, true), bound(&after, false)])
}

/// Whether the index must be read backwards to give this order, or `None` if it cannot give it.
fn direction_for(
    scan: &Scan,
    access: &Access,
    order: &[SortKey],
    definitions: &[(ColumnId, Expr)],
) -> Option<bool> {
    if order.is_empty() || is_single_row(scan, access) {
        return (!order.is_empty()).then_some(false);
    }
    let index: &Index = &scan.table.indexes[access.index];
    if !index.method.is_ordered() {
        return None;
    }
    let is_pinned = |place: usize| access.equal.get(place).is_some_and(|values| values.len() == 1);
    let sorts_by =
        |column: &IndexColumn, key: &SortKey| match definitions.iter().find(|(id, _)| *id == key.column) {
            Some((_, value)) => index_key(scan, index, column).is_some_and(|own| is_key(value, &own)),
            None => !column.collation.is_linguistic() && column_at(scan, column.position) == Some(key.column),
        };
    let is_constant = |key: &SortKey| {
        index.columns.iter().enumerate().any(|(place, own)| is_pinned(place) && sorts_by(own, key))
    };
    let mut varying = index.columns.iter().enumerate().filter(|(place, _)| !is_pinned(*place));
    let mut reverse = None;
    for key in order.iter().filter(|key| !is_constant(key)) {
        let Some((place, column)) = varying.next() else {
            // After a whole primary key there are no ties left to order.
            return reverse.filter(|_| access.index == 0);
        };
        let backwards = key.order.descending != column.order.descending;
        let bounded = place < access.equal.len() + usize::from(access.low.is_some() || access.high.is_some());
        let nulls_agree = (key.order.nulls_first != column.order.nulls_first) == backwards
            || bounded
            || scan.table.columns.get(column.position).is_some_and(|column| column.not_null);
        if !sorts_by(column, key) || !nulls_agree || *reverse.get_or_insert(backwards) != backwards {
            return None;
        }
    }
    Some(reverse.unwrap_or(false))
}
