//! Finds the parts of a physical plan that can run in the shards, and puts a Gather above each.
//!
//! The plan is right without them, since a scan reaches any shard by itself. A *fragment* grows from a
//! scan upwards for as long as each operator needs only rows of one shard. The column engine reads
//! every shard's copies in place, so nothing under it is gathered.

mod partial;
mod scattered;

use twill_catalog::{PartitionKey, Table};
use twill_plan::{
    Engine, Expr, Gather, Join, JoinKind, KeyLimit, Op, Plan, Scan, ScatteredJoin, SortKey, Spread,
};

use crate::columns::{Columns, is_fixed};
use crate::physical::{Estimator, rows_needed, rows_read};

/// A fragment that handles this many rows repays a thread for each shard.
const WORTH_THREADS: f64 = 20_000.0;

pub(crate) struct Distributor<'a> {
    estimator: Estimator<'a>,
    columns: &'a mut Columns,
    pub scattered: Vec<ScatteredJoin>,
}

/// A plan that can run in the shards.
#[derive(Default)]
struct Fragment {
    /// `None` if it gives the same rows on every shard.
    spread: Option<Spread>,
    anchors: Vec<Scan>,
    /// The order that operators above may rely on.
    order: Vec<SortKey>,
    /// Each shard gives a bounded number of rows, or has to hold them all anyway.
    is_bounded: bool,
    /// It is right only on the one shard that has its rows, as `count(*)` would give a row on any.
    is_whole: bool,
    /// It does more than a scan would do in the shards by itself.
    is_worthwhile: bool,
    writes: bool,
    /// Rows handled.
    work: f64,
}

impl Fragment {
    fn is_pinned(&self) -> bool {
        self.spread.as_ref().is_some_and(|spread| spread.pinned_by.is_some())
    }
}

impl<'a> Distributor<'a> {
    pub fn new(estimator: Estimator<'a>, columns: &'a mut Columns) -> Self {
        Self { estimator, columns, scattered: Vec::new() }
    }

    pub fn distribute(&mut self, plan: &mut Plan) {
        if let Some(fragment) = self.fragment(plan, Engine::Row) {
            gather(plan, fragment);
        }
    }

    /// Gathers below `plan`, unless all of it is a fragment.
    fn fragment(&mut self, plan: &mut Plan, engine: Engine) -> Option<Fragment> {
        plan.for_each_subquery_mut(&mut |subquery| self.distribute(&mut subquery.plan));
        let below = if let Op::Engine { engine, .. } = plan.op { engine } else { engine };
        let mut inputs: Vec<_> =
            plan.inputs_mut().into_iter().map(|input| self.fragment(input, below)).collect();
        let can_travel = plan.exprs().into_iter().all(|expr| !expr.needs_host() && !expr.has_subquery());
        if can_travel && let Some(mut fragment) = self.extend(plan, &mut inputs) {
            fragment.work += plan.rows;
            return Some(fragment);
        }
        if let Op::Join(join) = &plan.op {
            self.scattered.extend(scattered::links(join));
        }
        if below == Engine::Column {
            return None;
        }
        if let [Some(input)] = &mut inputs[..]
            && input.spread.is_some()
            && can_travel
            && self.split(plan, input)
        {
            return None;
        }
        for (input, fragment) in plan.inputs_mut().into_iter().zip(inputs) {
            fragment.into_iter().for_each(|fragment| gather(input, fragment));
        }
        None
    }

    /// Takes the inputs' fragments, if the operator can join them.
    fn extend(&self, plan: &Plan, inputs: &mut [Option<Fragment>]) -> Option<Fragment> {
        let input = match (&plan.op, inputs) {
            (Op::Scan(scan), _) => return self.of_scan(scan),
            (Op::Values { .. }, _) => return Some(Fragment::default()),
            (Op::Join(join), [left, right]) => return of_join(join, left, right),
            (_, [input]) => input,
            _ => return None,
        };
        let below = input.as_ref()?;
        let is_settled_by =
            |columns: &[_]| below.spread.as_ref().is_none_or(|spread| spread.is_settled_by(columns));
        let is_local = match &plan.op {
            Op::Filter { .. } | Op::Project { .. } | Op::Sort { .. } => true,
            Op::Aggregate { keys, .. } | Op::FirstOfEach { keys, .. } => is_settled_by(keys),
            Op::Window(window) => is_settled_by(&window.partition),
            Op::Limit { .. } => is_settled_by(&[]),
            Op::Insert(_) | Op::Update(_) | Op::Delete(_) => {
                !plan.op.is_gated()
                    && below.spread.as_ref().is_some_and(|spread| writes_locally(&plan.op, spread))
            }
            _ => false,
        };
        let mut fragment = input.take_if(|_| is_local)?;
        match &plan.op {
            Op::Filter { .. } => {}
            Op::Project { exprs, .. } => fragment.spread.iter_mut().for_each(|spread| spread.project(exprs)),
            Op::Limit { .. } => fragment.is_whole = true,
            Op::Sort { keys, .. } => {
                (fragment.order, fragment.is_bounded, fragment.is_worthwhile) = (keys.clone(), true, true)
            }
            Op::Aggregate { keys, .. } => {
                fragment.is_whole |= keys.is_empty();
                (fragment.order, fragment.is_worthwhile) = (Vec::new(), true);
            }
            Op::Insert(_) | Op::Update(_) | Op::Delete(_) => {
                // Rows that are named by key are locked in key order, as on one shard.
                let names_rows =
                    fragment.is_pinned() || fragment.anchors.iter().any(|scan| !scan.access.equal.is_empty());
                (fragment.order, fragment.writes) = (Vec::new(), true);
                fragment.is_worthwhile |= !names_rows;
            }
            _ => fragment.is_worthwhile = true,
        }
        Some(fragment)
    }

    fn of_scan(&self, scan: &Scan) -> Option<Fragment> {
        if scan.index().is_global() && (scan.locator.is_some() || !scan.is_covered_by(scan.access.index)) {
            return None;
        }
        // A gather merges by columns, and an index's expression is not one yet.
        if scan.access.order.iter().any(|key| scan.columns.iter().all(|(id, _)| *id != key.column)) {
            return None;
        }
        let spread = Spread::of_scan(scan);
        let anchors =
            spread.iter().map(|_| Scan { columns: Vec::new(), filter: Vec::new(), ..scan.clone() }).collect();
        let work = rows_read(&self.estimator, scan, &scan.access);
        let is_worthwhile = work >= WORTH_THREADS && !scan.filter.is_empty();
        Some(Fragment {
            spread,
            anchors,
            order: scan.access.order.clone(),
            work,
            is_worthwhile,
            ..Fragment::default()
        })
    }

    /// Does half of an operator's work in the shards, and gathers between the halves.
    fn split(&mut self, plan: &mut Plan, fragment: &mut Fragment) -> bool {
        if !plan.free_columns().is_empty() {
            return false;
        }
        match &mut plan.op {
            Op::Aggregate { .. } if fragment.order.is_empty() => {
                let whole = |shard_half: &mut Plan| {
                    gather(shard_half, Fragment { is_worthwhile: true, ..std::mem::take(fragment) });
                };
                partial::split_aggregate(plan, self.columns, whole)
            }
            Op::Limit { input, count, offset, ties }
                if ties.is_empty() && !fragment.is_bounded && fragment.is_worthwhile =>
            {
                let Some(needed) = rows_needed(count.as_ref(), offset.as_ref()) else { return false };
                let (rows, share) = (input.rows.min(plan.rows), (plan.rows / input.rows).min(1.0));
                let limit = Op::Limit {
                    input: Box::new(input.take()),
                    count: Some(needed),
                    offset: None,
                    ties: Vec::new(),
                };
                **input = Plan { rows, ..Plan::new(limit) };
                gather(
                    input,
                    Fragment { is_bounded: true, work: fragment.work * share, ..std::mem::take(fragment) },
                );
                true
            }
            _ => false,
        }
    }
}

fn of_join(join: &Join, left: &mut Option<Fragment>, right: &mut Option<Fragment>) -> Option<Fragment> {
    use JoinKind::*;
    let (own, theirs) = (left.as_ref()?, right.as_ref()?);
    let follows_left = matches!(join.kind, Inner | Left | Semi | Anti);
    let follows_right = matches!(join.kind, Inner | Right | RightSemi | RightAnti);
    let is_local = match (&own.spread, &theirs.spread) {
        (None, None) => true,
        (Some(_), None) => follows_left,
        (None, Some(_)) => follows_right && !theirs.is_whole,
        (Some(a), Some(b)) if own.is_whole || theirs.is_whole => follows_left && a.meets(b, &[]),
        (Some(a), Some(b)) => a.meets(b, &join.equal_pairs()),
    };
    let (mut left, mut right) = (left.take_if(|_| is_local)?, right.take()?);
    if left.spread.is_none() || !follows_left {
        // The right side's partitions may hang on the left side's rows, which the Gather has yet to see.
        let limits = right.anchors.iter_mut().flat_map(|scan| &mut scan.access.limits);
        limits.filter(|limit| !limit.exprs().all(is_fixed)).for_each(|limit| *limit = KeyLimit::default());
        right
            .spread
            .iter_mut()
            .for_each(|spread| drop(spread.pinned_by.take_if(|columns| !columns.is_empty())));
        left.anchors.retain(|_| join.kind == Full);
        left.anchors.append(&mut right.anchors);
    }
    let is_whole = left.is_whole && left.spread.is_some();
    let spread = match (left.spread, right.spread) {
        (Some(left), Some(right)) => Some(left.joined(join, right)),
        (left, right) => left.or(right),
    };
    left.order.retain(|_| follows_left);
    Some(Fragment { spread, is_whole, is_worthwhile: true, work: left.work + right.work, ..left })
}

/// Whether a write changes only the partition group that each of its input rows comes from.
fn writes_locally(write: &Op, spread: &Spread) -> bool {
    let adds_keys = !matches!(write, Op::Delete(_));
    let is_local = |table: &Table, changes: &dyn Fn(usize) -> bool| {
        let reaches_out = |place: usize| {
            let (index, facts) = (&table.indexes[place], table.facts(place));
            let mut in_entry = index
                .positions()
                .chain(index.computed_from())
                .chain(facts.covered.iter().copied())
                .chain(table.clustered().positions());
            (index.is_global() || (adds_keys && facts.is_checked_everywhere)) && in_entry.any(changes)
        };
        !matches!(table.partitioning().root, twill_catalog::Placement::Broadcast(_))
            && !(0..table.indexes.len()).any(reaches_out)
    };
    match write {
        Op::Delete(delete) => is_local(&delete.table, &|_| true),
        Op::Update(update) => {
            let assigns = |position| update.assignments.iter().any(|(assigned, _)| *assigned == position);
            !update.table.partitioning().positions().any(assigns) && is_local(&update.table, &assigns)
        }
        Op::Insert(insert) => {
            let (table, partitioning) = (&insert.table, insert.table.partitioning());
            let key = |key: &PartitionKey| match key {
                PartitionKey::Column(position) => {
                    Some(Expr::column(insert.row[*position], table.columns[*position].ty))
                }
                _ => None,
            };
            let target = Spread::by_keys(partitioning.clone(), partitioning.keys.iter().map(key));
            insert.on_conflict.is_none() && is_local(table, &|_| true) && spread.meets(&target, &[])
        }
        _ => false,
    }
}

fn gather(plan: &mut Plan, fragment: Fragment) {
    let is_pinned = fragment.is_pinned();
    let Fragment { anchors, mut order, is_bounded, is_whole, is_worthwhile, writes, work, .. } = fragment;
    let parallel = work >= WORTH_THREADS && !is_pinned;
    // Without threads, merging would have to hold each shard's rows. The scan can merge as it reads.
    let must_stream = !order.is_empty() && !is_bounded && !is_pinned;
    if is_worthwhile && !anchors.is_empty() && (parallel || !must_stream) && plan.free_columns().is_empty() {
        order.retain(|_| !is_pinned);
        let gather = Gather {
            input: plan.take(),
            anchors,
            order,
            needs_one_shard: is_pinned || is_whole,
            parallel,
            writes,
        };
        *plan = Plan { rows: gather.input.rows, ..Plan::new(Op::Gather(Box::new(gather))) };
    }
}
