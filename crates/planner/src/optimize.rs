//! The optimizer's passes, in order.

use foldhash::{HashMap, HashSet};
use twill_functions::Environment;
use twill_plan::{ColumnId, CteId, Expr, ExprKind, Op, Plan, Query, Scan};
use twill_types::{Result, Value};

use crate::columns::{Columns, rename_in_operator};
use crate::distribute::Distributor;
use crate::physical::{Estimator, Optimizer, is_single_row, rows_read};
use crate::rewrite::{Simplifier, decorrelate, defer_projections, prune, push_down};
use crate::{Bound, StatisticsSource};

/// A plan that costs less than this is not worth making anew for each set of parameters.
const CHEAP: f64 = 300_000.0;
/// A reused plan may read this many rows more than it was made for.
const TOLERATED_ROWS: f64 = 5000.0;

/// The `engine` setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineChoice {
    Auto,
    Row,
    Column,
}

#[derive(Clone, Copy)]
pub struct Planning<'a> {
    pub statistics: &'a dyn StatisticsSource,
    pub environment: &'a Environment,
    pub engine: EngineChoice,
    pub shards: usize,
    /// The values of this execution. Estimates always use them.
    pub params: &'a [Value],
}

#[derive(Debug)]
pub struct Planned {
    pub query: Query,
    /// It takes so little time that planning it again would matter.
    pub is_cheap: bool,
    /// The scans whose size hangs on parameters, each with the rows that it was planned for.
    guards: Vec<(Plan, f64)>,
}

/// With `once`, the plan is right for this execution alone: parameters and the time are folded in.
pub fn optimize(bound: Bound, planning: Planning, once: bool) -> Result<Planned> {
    let Bound { mut plan, mut columns, mut outputs, .. } = bound;
    let Planning { statistics, environment, engine, shards, params } = planning;
    Simplifier { environment, params: once.then_some(params) }.plan(&mut plan)?;
    let aliases = remove_aliases(&mut plan, &columns);
    outputs.iter_mut().for_each(|output| output.id = aliases.get(&output.id).copied().unwrap_or(output.id));
    let wanted = outputs.iter().map(|output| output.id).collect();
    prune(&mut plan, &wanted);
    decorrelate(&mut plan, &mut columns);
    plan.rewrite(&mut |plan| {
        plan.for_each_subquery_mut(&mut |subquery| {
            subquery.plan = push_down(subquery.plan.take(), Vec::new())
        });
        if let Op::With { definition, .. } = &mut plan.op {
            **definition = push_down(definition.take(), Vec::new());
        }
    });
    plan = push_down(plan, Vec::new());
    defer_projections(&mut plan);
    crate::rewrite::remove_needless_barriers(&mut plan);
    mark_correlated(&mut plan);

    let estimator = Estimator::new(&plan, statistics, environment, params);
    let cost = Optimizer::new(estimator, &mut columns, engine).optimize(&mut plan);
    crate::rewrite::remove_barriers(&mut plan);
    let mut scattered_joins = Vec::new();
    if shards > 1 {
        let mut distributor =
            Distributor::new(Estimator::new(&plan, statistics, environment, params), &mut columns);
        distributor.distribute(&mut plan);
        scattered_joins = distributor.scattered;
    }
    prune(&mut plan, &wanted);
    let (mut node_count, mut locks_rows, mut guards) = (0, false, Vec::new());
    plan.rewrite(&mut |plan| {
        (plan.id, node_count) = (node_count, node_count + 1);
        locks_rows |= matches!(plan.op, Op::Lock { .. } | Op::Insert(_) | Op::Update(_) | Op::Delete(_));
        if let Op::Scan(scan) = &plan.op
            && !once
        {
            guards.extend(guard(scan, planning));
        }
    });
    let query = Query { plan, outputs, columns: columns.0, node_count, locks_rows, scattered_joins };
    Ok(Planned { query, is_cheap: cost < CHEAP, guards })
}

impl Planned {
    /// Whether the plan is still a good one with other parameters. It is always a right one.
    pub fn suits(&self, planning: Planning) -> bool {
        self.guards.iter().all(|(scan, planned)| estimate(scan, planning) < planned * 10.0 + TOLERATED_ROWS)
    }
}

fn guard(scan: &Scan, planning: Planning) -> Option<(Plan, f64)> {
    let access = &scan.access;
    let has_param = |expr: &Expr| expr.any(&mut |expr| matches!(expr.kind, ExprKind::Param(_)));
    let mut values = access
        .equal
        .iter()
        .flatten()
        .chain([&access.low, &access.high].into_iter().flatten().map(|bound| &bound.value))
        .chain(access.searches.iter().map(|search| &search.value));
    if is_single_row(scan, access) || !values.any(has_param) {
        return None;
    }
    let index = &scan.table.indexes[access.index];
    let keys = index.positions().filter(|position| index.expression(*position).is_none());
    let columns = keys.chain(index.computed_from()).enumerate().collect();
    let plan = Plan::new(Op::Scan(Box::new(Scan { columns, filter: Vec::new(), ..scan.clone() })));
    let rows = estimate(&plan, planning);
    Some((plan, rows))
}

fn estimate(plan: &Plan, planning: Planning) -> f64 {
    let Op::Scan(scan) = &plan.op else { return 0.0 };
    rows_read(
        &Estimator::new(plan, planning.statistics, planning.environment, planning.params),
        scan,
        &scan.access,
    )
}

/// Replaces columns that only rename another, since a projection would hide a join from the join order.
fn remove_aliases(plan: &mut Plan, columns: &Columns) -> HashMap<ColumnId, ColumnId> {
    let mut aliases = HashMap::default();
    // A write sets its row's columns, which must not be anyone else's.
    let mut written = HashSet::default();
    plan.walk(&mut |plan| {
        written.extend(if let Op::Insert(insert) = &plan.op { &insert.row[..] } else { &[] }.iter().copied())
    });
    plan.rewrite(&mut |plan| {
        rename_in_operator(plan, &|id| aliases.get(&id).copied().unwrap_or(id));
        if let Op::Project { input, exprs } = &mut plan.op
            && exprs.iter().any(|(_, expr)| expr.as_column().is_some())
        {
            let own = input.available_columns();
            exprs.retain(|(id, expr)| {
                let is_alias = |source: &ColumnId| {
                    own.contains(source)
                        && columns.0[*source].ty == columns.0[*id].ty
                        && !written.contains(id)
                };
                expr.as_column().filter(is_alias).map(|source| aliases.insert(*id, source)).is_none()
            });
        }
    });
    aliases
}

/// Finds the subqueries whose rows can change while the statement runs.
fn mark_correlated(plan: &mut Plan) {
    fn scans_any(plan: &Plan, ctes: &HashSet<CteId>) -> bool {
        let (mut scanned, mut defined) = (Vec::new(), Vec::new());
        plan.walk(&mut |plan| match plan.op {
            Op::CteScan { cte, .. } if ctes.contains(&cte) => scanned.push(cte),
            Op::With { cte, .. } | Op::Recursive { cte, .. } => defined.push(cte),
            _ => {}
        });
        scanned.iter().any(|cte| !defined.contains(cte))
    }
    let mut changing = HashSet::default();
    plan.walk(&mut |plan| match &plan.op {
        Op::Recursive { cte, .. } => drop(changing.insert(*cte)),
        Op::With { cte, definition, .. }
            if !definition.free_columns().is_empty() || scans_any(definition, &changing) =>
        {
            changing.insert(*cte);
        }
        _ => {}
    });
    plan.rewrite(&mut |plan| {
        plan.for_each_subquery_mut(&mut |subquery| {
            subquery.correlated |=
                !subquery.free_columns().is_empty() || scans_any(&subquery.plan, &changing);
        });
    });
}
