//! Estimates how many rows pass a condition, and how many distinct values a column has.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use foldhash::HashMap;
use twill_catalog::Table;
use twill_functions::{Context, Environment};
use twill_plan::{ColumnId, CompareOp, Expr, ExprKind, Frame, Op, Plan, Scan};
use twill_types::{Type, Value};

use crate::columns::{is_fixed, rename};
use crate::statistics::{ColumnStatistics, StatisticsSource, TableStatistics};

const UNKNOWN_EQUALITY: f64 = 0.01;
const UNKNOWN_CONDITION: f64 = 0.3;
const UNKNOWN_RANGE: f64 = 0.02;
/// The rows that a search is taken to find where nothing is known of its value.
pub(super) const UNKNOWN_SEARCH: f64 = 0.005;
/// A table that is empty now will not stay so, and its plans should not suit only that.
const MIN_TABLE_ROWS: f64 = 10.0;
/// Of a system view's column that is not a key, such as a kind, a schema or a type.
const DESCRIBED_VALUES: f64 = 10.0;
/// How many sampled values a condition such as LIKE is tried on.
const TRIED_VALUES: usize = 256;

struct ScannedTable {
    table: Arc<Table>,
    rows: f64,
    /// Fetched on first use, so that a lookup by key never waits for a sample.
    statistics: OnceCell<Arc<TableStatistics>>,
    /// Its conditions that compare a column with values.
    filter: Vec<Expr>,
}

enum Origin {
    Stored {
        scan: usize,
        position: usize,
    },
    Computed(Expr),
    /// A system view's column, with this many distinct values.
    Described(f64),
}

pub(crate) struct Estimator<'a> {
    source: &'a dyn StatisticsSource,
    environment: &'a Environment,
    params: &'a [Value],
    scans: Vec<ScannedTable>,
    origins: HashMap<ColumnId, Origin>,
    known_distinct: RefCell<HashMap<ColumnId, f64>>,
}

/// `column op value`, where the value does not depend on the column's own row.
struct Restriction<'e> {
    column: ColumnId,
    op: CompareOp,
    value: &'e Expr,
}

impl<'a> Estimator<'a> {
    pub fn new(
        plan: &Plan,
        source: &'a dyn StatisticsSource,
        environment: &'a Environment,
        params: &'a [Value],
    ) -> Self {
        let mut estimator = Self {
            source,
            environment,
            params,
            scans: Vec::new(),
            origins: HashMap::default(),
            known_distinct: RefCell::default(),
        };
        plan.walk(&mut |plan| match &plan.op {
            Op::Scan(scan) => estimator.add_scan(scan),
            Op::SystemView { columns, key_places, .. } => {
                let distinct = |place| if key_places.contains(&place) { plan.rows } else { DESCRIBED_VALUES };
                estimator.origins.extend(
                    columns.iter().enumerate().map(|(place, id)| (*id, Origin::Described(distinct(place)))),
                );
            }
            Op::Project { exprs, .. } => {
                let simple = exprs.iter().filter(|(_, expr)| !expr.has_subquery());
                estimator.origins.extend(simple.map(|(id, expr)| (*id, Origin::Computed(expr.clone()))));
            }
            _ => {}
        });
        estimator
    }

    fn add_scan(&mut self, scan: &Scan) {
        let origin = |position| Origin::Stored { scan: self.scans.len(), position };
        self.origins.extend(scan.columns.iter().map(|(id, position)| (*id, origin(*position))));
        let is_list = |c: &Expr| matches!(&c.kind, ExprKind::InSet(input, _) if input.as_column().is_some());
        let filter = scan.filter.iter().filter(|c| restriction(c).is_some() || is_list(c));
        self.scans.push(ScannedTable {
            table: scan.table.clone(),
            rows: self.table_rows(&scan.table),
            statistics: OnceCell::new(),
            filter: filter.filter(|condition| !condition.has_subquery()).cloned().collect(),
        });
    }

    pub fn table_rows(&self, table: &Table) -> f64 {
        self.source.rows(table).max(MIN_TABLE_ROWS)
    }

    fn stored(&self, id: ColumnId) -> Option<(usize, usize)> {
        if let Origin::Stored { scan, position } = self.origins.get(&id)? {
            Some((*scan, *position))
        } else {
            None
        }
    }

    fn statistics(&self, id: ColumnId) -> Option<&ColumnStatistics> {
        let (scan, position) = self.stored(id)?;
        let scan = &self.scans[scan];
        let table = scan.statistics.get_or_init(|| self.source.statistics(&scan.table));
        table.columns.get(position).filter(|column| !column.values.is_empty())
    }

    /// The value that a fixed expression has in this execution.
    pub fn peek(&self, expr: &Expr) -> Option<Value> {
        let frame = || Frame { columns: Vec::new(), params: self.params.to_vec() };
        match &expr.kind {
            ExprKind::Const(value) => Some(value.clone()),
            ExprKind::Param(number) => self.params.get(*number).cloned(),
            _ if is_fixed(expr) => expr.eval(&mut frame(), &Context::without_host(self.environment)).ok(),
            _ => None,
        }
    }

    /// How many values the column can take, given its scan's conditions on that column alone.
    /// Infinite if nothing is known.
    pub fn distinct(&self, id: ColumnId) -> f64 {
        if let Some(known) = self.known_distinct.borrow().get(&id) {
            return *known;
        }
        let distinct = match self.origins.get(&id) {
            Some(Origin::Stored { scan, .. }) => {
                let scan = &self.scans[*scan];
                let all = self.statistics(id).map_or(scan.rows, |column| column.distinct);
                let own = scan.filter.iter().filter(|condition| condition.columns().iter().eq([&id]));
                (all * self.selectivity(own)).max(1.0)
            }
            Some(Origin::Computed(expr)) => self.distinct_results(expr),
            Some(Origin::Described(distinct)) => *distinct,
            None => f64::INFINITY,
        };
        self.known_distinct.borrow_mut().insert(id, distinct);
        distinct
    }

    pub fn distinct_results(&self, expr: &Expr) -> f64 {
        let columns = expr.columns();
        match columns.first() {
            _ if expr.ty == Type::Bool => 2.0,
            Some(id) if columns.len() == 1 && expr.as_column().is_none() => {
                let bound = self.distinct(*id);
                let Some(mut results) = self.try_on_sample(expr, *id) else { return bound };
                let tried = results.len();
                results.sort_unstable();
                results.dedup();
                if results.len() * 2 < tried { bound.min(results.len() as f64) } else { bound }
            }
            _ => columns.iter().map(|id| self.distinct(*id)).product(),
        }
    }

    /// The groups that `rows` rows form. One table's columns have no more combinations than it has rows.
    pub fn groups(&self, keys: &[ColumnId], rows: f64) -> f64 {
        let mut by_scan: HashMap<Option<usize>, f64> = HashMap::default();
        for key in keys {
            let distinct = Some(self.distinct(*key)).filter(|distinct| distinct.is_finite());
            *by_scan.entry(self.stored(*key).map(|(scan, _)| scan)).or_insert(1.0) *=
                distinct.unwrap_or(rows.sqrt());
        }
        let capped = by_scan
            .iter()
            .map(|(scan, product)| scan.map_or(*product, |scan| product.min(self.scans[scan].rows)));
        distinct_among(capped.product(), rows)
    }

    /// The share of rows that pass all the conditions.
    pub fn selectivity<'e>(&self, conditions: impl IntoIterator<Item = &'e Expr>) -> f64 {
        let mut share = 1.0;
        // The two bounds of a range are far from independent.
        let mut ranges: Vec<(ColumnId, [Option<Restriction>; 2])> = Vec::new();
        for condition in conditions {
            match restriction(condition) {
                Some(bound) if !matches!(bound.op, CompareOp::Eq | CompareOp::Ne) => {
                    let place =
                        ranges.iter().position(|(column, _)| *column == bound.column).unwrap_or_else(|| {
                            ranges.push((bound.column, [None, None]));
                            ranges.len() - 1
                        });
                    let side = usize::from(matches!(bound.op, CompareOp::Lt | CompareOp::Le));
                    ranges[place].1[side] = Some(bound);
                }
                _ => share *= self.share(condition),
            }
        }
        for (column, bounds) in ranges {
            let [low, high] =
                bounds.map(|bound| bound.map(|b| (b.value, matches!(b.op, CompareOp::Le | CompareOp::Ge))));
            share *= self.share_in_range(column, low, high);
        }
        share
    }

    pub fn share_in_range(
        &self,
        column: ColumnId,
        low: Option<(&Expr, bool)>,
        high: Option<(&Expr, bool)>,
    ) -> f64 {
        let unknown = if low.is_some() && high.is_some() { UNKNOWN_RANGE } else { UNKNOWN_CONDITION };
        let known = [low, high]
            .map(|bound| bound.map(|(expr, inclusive)| self.peek(expr).map(|value| (value, inclusive))));
        match self.statistics(column) {
            Some(statistics) if known.iter().flatten().all(Option::is_some) => {
                let [low, high] = known
                    .each_ref()
                    .map(|bound| bound.as_ref()?.as_ref().map(|(value, inclusive)| (value, *inclusive)));
                statistics.share_between(low, high)
            }
            _ => unknown,
        }
    }

    pub fn share_equal(&self, column: ColumnId, value: Option<&Value>) -> f64 {
        self.statistics(column).map_or(UNKNOWN_EQUALITY, |statistics| statistics.share_equal(value))
    }

    fn share(&self, condition: &Expr) -> f64 {
        if let Some(Restriction { column, op: op @ (CompareOp::Eq | CompareOp::Ne), value }) =
            restriction(condition)
        {
            let equal = self.share_equal(column, self.peek(value).as_ref());
            return if op == CompareOp::Eq { equal } else { 1.0 - equal };
        }
        let share = match &condition.kind {
            ExprKind::And(operands) => self.selectivity(operands),
            ExprKind::Or(arms) => 1.0 - arms.iter().map(|arm| 1.0 - self.selectivity([arm])).product::<f64>(),
            ExprKind::Not(input) => 1.0 - self.selectivity([&**input]),
            ExprKind::IsNull(input) => input
                .as_column()
                .and_then(|id| self.statistics(id))
                .map_or(0.1, |column| column.null_fraction),
            ExprKind::InSet(input, set) if let Some(column) = input.as_column() => {
                set.values.iter().map(|value| self.share_equal(column, Some(value))).sum()
            }
            _ => self.share_by_trial(condition).unwrap_or_else(|| match &condition.kind {
                ExprKind::Compare(CompareOp::Eq, pair) | ExprKind::Same(pair) => {
                    let known = pair
                        .iter()
                        .map(|side| self.distinct_results(side))
                        .filter(|distinct| distinct.is_finite() && *distinct > 1.0);
                    known.reduce(f64::max).map_or(UNKNOWN_EQUALITY, f64::recip)
                }
                ExprKind::Compare(CompareOp::Ne, _) => 1.0 - UNKNOWN_EQUALITY,
                ExprKind::Call(function, _)
                    if matches!(function.signature.name, "@>" | "<@" | "&&" | "?") =>
                {
                    UNKNOWN_SEARCH
                }
                _ => UNKNOWN_CONDITION,
            }),
        };
        share.clamp(1e-9, 1.0)
    }

    pub(super) fn share_by_trial(&self, condition: &Expr) -> Option<f64> {
        let columns = condition.columns();
        let results = self.try_on_sample(condition, *columns.first().filter(|_| columns.len() == 1)?)?;
        let passed = results.iter().filter(|result| result.is_true()).count();
        Some((passed as f64).max(0.3) / results.len() as f64)
    }

    /// Evaluates an expression of one column on that column's sampled values.
    fn try_on_sample(&self, expr: &Expr, column: ColumnId) -> Option<Vec<Value>> {
        // Text that a function builds can be huge, and must not be built hundreds of times for a guess.
        let builds_text = |expr: &Expr| matches!(expr.kind, ExprKind::Call(function, _) if matches!(function.signature.name, "repeat" | "lpad" | "rpad"));
        if expr.has_subquery() || expr.needs_host() || expr.any(&mut |expr| builds_text(expr)) {
            return None;
        }
        let values = &self.statistics(column)?.values;
        let mut expr = expr.clone();
        rename(&mut expr, &|_| 0);
        let mut frame = Frame { columns: vec![Value::Null], params: self.params.to_vec() };
        let results = values.iter().step_by(values.len().div_ceil(TRIED_VALUES)).map(|value| {
            frame.columns[0] = value.clone();
            expr.eval(&mut frame, &Context::without_host(self.environment)).ok()
        });
        results.collect()
    }
}

fn restriction(condition: &Expr) -> Option<Restriction<'_>> {
    let ExprKind::Compare(op, pair) = &condition.kind else { return None };
    let [left, right] = &**pair;
    let is_value = |expr: &Expr| expr.columns().is_empty();
    match (left.as_column(), right.as_column()) {
        (Some(column), None) if is_value(right) => Some(Restriction { column, op: *op, value: right }),
        (None, Some(column)) if is_value(left) => Some(Restriction { column, op: op.flipped(), value: left }),
        _ => None,
    }
}

/// The distinct values among `rows` even draws from `domain`.
pub(super) fn distinct_among(domain: f64, rows: f64) -> f64 {
    if domain > rows * 1e6 { rows } else { (-domain * (-rows / domain).exp_m1()).clamp(1.0, rows.max(1.0)) }
}
