//! Searches a join graph for the cheapest order and methods: exhaustively while it is small, and
//! greedily beyond that.

use std::rc::Rc;

use foldhash::HashMap;
use twill_plan::{Engine, JoinKind, Op, Plan};

use super::cost::{Cost, Goal, Physical, Rates};
use super::join_graph::{JoinGraph, Set, members};
use super::{Mode, Optimizer};
use crate::rewrite::push_down;

const MAX_EXHAUSTIVE: usize = 10;
/// Planning a relation anew for each loop join multiplies with nesting, so it is kept to small ones.
const MAX_LOOKUP_OPERATORS: usize = 12;

/// A way to produce a set of relations.
struct Node {
    set: Set,
    rows: f64,
    cost: f64,
    step: Step,
}

enum Step {
    Relation(Rc<Physical>),
    Hash {
        left: Rc<Node>,
        right: Rc<Node>,
        build_left: bool,
    },
    /// The right relation is run for each left row, with the join's conditions pushed into it.
    Loop {
        left: Rc<Node>,
        right: Set,
        lookup: Rc<Physical>,
    },
}

struct Search<'s, 'a> {
    optimizer: &'s mut Optimizer<'a>,
    graph: JoinGraph,
    /// By the relation, and the relations whose columns it is given.
    lookups: HashMap<(Set, Set), Option<Rc<Physical>>>,
}

impl Node {
    fn relation(place: usize, physical: Physical) -> Rc<Self> {
        Rc::new(Self {
            set: 1 << place,
            rows: physical.plan.rows,
            cost: physical.cost.total,
            step: Step::Relation(Rc::new(physical)),
        })
    }
}

impl Optimizer<'_> {
    pub(super) fn order_joins(&mut self, plan: Plan, goal: Goal) -> Physical {
        let graph = self.join_graph(plan);
        let leaves: Vec<_> = graph
            .relations
            .iter()
            .enumerate()
            .map(|(place, r)| Node::relation(place, r.alone.clone()))
            .collect();
        let mut search = Search { optimizer: self, graph, lookups: HashMap::default() };
        let is_small = leaves.len() <= MAX_EXHAUSTIVE;
        let best = if is_small { search.exhaustive(&leaves) } else { None }
            .unwrap_or_else(|| search.greedy(leaves.clone()));
        let mut best = search.build(&best);
        if is_small && goal.rows < best.plan.rows && search.optimizer.mode != Mode::Columns {
            let effort = |plan: &Physical| goal.effort(plan.cost, plan.plan.rows, plan.ordered, plan.engine);
            for first in 0..leaves.len() {
                if let Some(chain) =
                    search.loop_chain(first, &leaves, goal).filter(|chain| effort(chain) < effort(&best))
                {
                    best = chain;
                }
            }
        }
        let (constant, rows) = (std::mem::take(&mut search.graph.constant), best.plan.rows);
        self.filtered(best, constant, rows)
    }
}

impl Search<'_, '_> {
    /// Finds the best plan for every connected set, smaller sets first.
    fn exhaustive(&mut self, leaves: &[Rc<Node>]) -> Option<Rc<Node>> {
        let all = self.graph.all() as usize;
        let mut best: Vec<Option<Rc<Node>>> = vec![None; all + 1];
        for leaf in leaves {
            best[leaf.set as usize] = Some(leaf.clone());
        }
        for set in (1..=all).filter(|set| !set.is_power_of_two()) {
            let mut cheapest: Option<Node> = None;
            let parts = std::iter::successors(Some(set), |part| Some(part.checked_sub(1)? & set))
                .skip(1)
                .take_while(|part| *part != 0);
            for part in parts {
                let (Some(left), Some(right)) = (&best[part], &best[set ^ part]) else { continue };
                // A set has one size, or plans would win by underestimating it.
                let rows = cheapest.as_ref().map(|node| node.rows);
                if let Some(node) = self.join(left, right, rows, false)
                    && cheapest.as_ref().is_none_or(|other| node.cost < other.cost)
                {
                    cheapest = Some(node);
                }
            }
            best[set] = cheapest.map(Rc::new);
        }
        best.pop().flatten()
    }

    /// Keeps making the cheapest join, and a cross product only when there is no other.
    fn greedy(&mut self, mut nodes: Vec<Rc<Node>>) -> Rc<Node> {
        let mut known: HashMap<(Set, Set, bool), Option<Rc<Node>>> = HashMap::default();
        while nodes.len() > 1 {
            let cheapest = [false, true].into_iter().find_map(|cross| {
                let pairs = nodes.iter().flat_map(|left| nodes.iter().map(move |right| (left, right)));
                let joins =
                    pairs.filter(|(left, right)| left.set != right.set).filter_map(|(left, right)| {
                        known
                            .entry((left.set, right.set, cross))
                            .or_insert_with(|| self.join(left, right, None, cross).map(Rc::new))
                            .clone()
                    });
                joins.min_by(|a, b| {
                    (a.rows, a.cost).partial_cmp(&(b.rows, b.cost)).unwrap_or(std::cmp::Ordering::Equal)
                })
            });
            let joined = cheapest.expect("the order in which the query was written is always possible");
            nodes.retain(|node| node.set & joined.set == 0);
            nodes.push(joined);
        }
        nodes.remove(0)
    }

    /// Loop joins alone, which keep the first relation's order and can stop after a few rows.
    fn loop_chain(&mut self, first: usize, leaves: &[Rc<Node>], goal: Goal) -> Option<Physical> {
        let relation = Some(&self.graph.relations[first]).filter(|relation| !relation.is_dependent())?;
        // A unique key leaves no ties in its own relation, but a join brings them back.
        let own = relation.logical.available_columns();
        goal.order.iter().all(|key| own.contains(&key.column)).then_some(())?;
        let start = self.optimizer.implement_repeated(relation.logical.clone(), goal);
        let mut chain = (start.ordered || goal.order.is_empty()).then(|| Node::relation(first, start))?;
        while chain.set != self.graph.all() {
            let next = members(self.graph.all() & !chain.set).filter_map(|place| {
                let right = &leaves[place];
                self.graph.can_join(chain.set, right.set).then_some(())?;
                let rows = self.graph.estimate((chain.set, chain.rows), (right.set, right.rows)).rows;
                self.loop_join(&chain, right.set, rows)
            });
            chain = Rc::new(next.min_by(|a, b| a.cost.total_cmp(&b.cost))?);
        }
        Some(self.build(&chain))
    }

    fn join(&mut self, left: &Rc<Node>, right: &Rc<Node>, rows: Option<f64>, cross: bool) -> Option<Node> {
        if !self.graph.can_join(left.set, right.set) {
            return None;
        }
        let joined = self.graph.estimate((left.set, left.rows), (right.set, right.rows));
        if !joined.connected && !cross {
            return None;
        }
        let rows = rows.unwrap_or(joined.rows);
        let lateral = self.graph.only(right.set).is_some_and(|relation| relation.lateral);
        let on_rows = self.optimizer.mode == Mode::Rows;
        let by_loop = if on_rows || lateral { self.loop_join(left, right.set, rows) } else { None };
        if lateral {
            return by_loop;
        }
        let rates = Rates::of(if on_rows { Engine::Row } else { Engine::Column });
        let build_left = left.rows < right.rows;
        let (build, probe) =
            rates.hash_join(left.rows.max(right.rows), left.rows.min(right.rows), rows.max(joined.pairs));
        let cost = left.cost + right.cost + build + probe;
        let by_hash = || Node {
            set: left.set | right.set,
            rows,
            cost,
            step: Step::Hash { left: left.clone(), right: right.clone(), build_left },
        };
        Some(by_loop.filter(|node| node.cost <= cost).unwrap_or_else(by_hash))
    }

    fn loop_join(&mut self, left: &Rc<Node>, right: Set, rows: f64) -> Option<Node> {
        let relation = self.graph.only(right)?;
        let key = (right, self.graph.used_by(left.set, right));
        let lookup = self.lookups.entry(key).or_insert_with(|| {
            (relation.lateral || is_worth_a_lookup(&relation.logical)).then(|| {
                let (conditions, _) =
                    self.graph.conditions(left.set, right, &|id| self.optimizer.columns.expr(id));
                let rows = if relation.kind.yields_right() { f64::INFINITY } else { 1.0 };
                let plan = push_down(relation.logical.clone(), conditions);
                let mut lookup = self.optimizer.implement_repeated(plan, Goal { order: &[], rows });
                // A row with no match reads everything, so a first match is not as near as it seems.
                let total = (lookup.cost.of_first(rows, lookup.plan.rows) + lookup.cost.total) / 2.0;
                lookup.cost = Cost { total, ..lookup.cost };
                Rc::new(lookup)
            })
        });
        let lookup = lookup.clone()?;
        let cost = left.cost + left.rows * lookup.cost.total + rows * Rates::of(Engine::Row).emit;
        Some(Node {
            set: left.set | right,
            rows,
            cost,
            step: Step::Loop { left: left.clone(), right, lookup },
        })
    }

    fn build(&mut self, node: &Node) -> Physical {
        let (left, right) = match &node.step {
            Step::Relation(physical) => return Physical::clone(physical),
            Step::Hash { left, right, .. } => (left, right.set),
            Step::Loop { left, right, .. } => (left, *right),
        };
        let kind = self.graph.kind(right);
        let (conditions, afterwards) =
            self.graph.conditions(left.set, right, &|id| self.optimizer.columns.expr(id));
        let left = self.build(left);
        let joined = match &node.step {
            Step::Hash { right, build_left, .. } => {
                let right = self.build(right);
                let (kind, probe, build) =
                    if *build_left { (kind.flipped(), right, left) } else { (kind, left, right) };
                self.optimizer.hash_join(kind, probe, build, conditions, node.rows)
            }
            Step::Loop { lookup, .. } => {
                let join = Plan::unit().join(kind, Plan::unit(), Vec::new());
                self.optimizer.assemble(join, vec![left, Physical::clone(lookup)], node.rows)
            }
            Step::Relation(_) => unreachable!("a relation has no inputs"),
        };
        self.optimizer.filtered(joined, afterwards, node.rows)
    }
}

/// Whether a relation could use an index for the join, and gives the same rows however often it is run.
fn is_worth_a_lookup(plan: &Plan) -> bool {
    let (mut operators, mut has_index, mut is_plain) = (0, false, true);
    plan.walk(&mut |plan| {
        operators += 1;
        match &plan.op {
            Op::Scan(scan) => has_index |= scan.table.named_indexes().next().is_some(),
            Op::SystemView { key_places, .. } => has_index |= !key_places.is_empty(),
            Op::Join(join) => is_plain &= join.kind != JoinKind::Full,
            Op::Filter { .. } | Op::Project { .. } | Op::Aggregate { .. } | Op::Append { .. } => {}
            _ => is_plain = false,
        }
    });
    has_index && is_plain && operators <= MAX_LOOKUP_OPERATORS && !plan.is_volatile()
}
