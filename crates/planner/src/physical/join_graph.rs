//! A tree of joins, flattened into relations and the conditions between them.
//!
//! Inner joins may go in any order. The right side of a left, semi or anti join, and a lateral
//! subquery, is a *dependent* relation: it is joined alone, to any set that holds the relations it uses.

use foldhash::HashMap;
use twill_plan::{ColumnId, CompareOp, Expr, ExprKind, JoinKind, Op, Plan};

use super::Optimizer;
use super::cost::{Goal, Physical};
use super::estimate::distinct_among;
use crate::rewrite::{EqualColumns, push_down};

/// One bit for each relation.
pub(super) type Set = u128;

/// How deep a tree is flattened. What lies below is ordered on its own, as one relation.
const MAX_RELATIONS: usize = 100;

const SAMPLING_ERROR: f64 = 3.0;

pub(super) struct Relation {
    pub logical: Plan,
    /// Its best plan when no other relation's columns are given to it.
    pub alone: Physical,
    pub kind: JoinKind,
    /// The conditions of its own join, if that is not an inner one.
    pub on: Vec<Condition>,
    pub requires: Set,
    pub lateral: bool,
    /// Its rows before any filter, and the column sets that are unique in it.
    unfiltered_rows: f64,
    unique_keys: Vec<Vec<ColumnId>>,
}

pub(super) struct Condition {
    pub expr: Expr,
    pub relations: Set,
    /// For an equality, the relations on each side.
    sides: Option<[Set; 2]>,
    selectivity: f64,
    /// For an equality, the distinct values on each side.
    distinct: [f64; 2],
}

/// Columns that inner joins make equal, at most one from each relation.
pub(super) struct Class {
    members: Vec<Member>,
    relations: Set,
}

#[derive(Clone, Copy)]
struct Member {
    relation: usize,
    column: ColumnId,
    distinct: f64,
}

pub(super) struct JoinGraph {
    pub relations: Vec<Relation>,
    conditions: Vec<Condition>,
    classes: Vec<Class>,
    /// Conditions that use no relation.
    pub constant: Vec<Expr>,
}

/// The estimate for joining two sets.
pub(super) struct Joined {
    pub rows: f64,
    /// The pairs that a hash table would bring together.
    pub pairs: f64,
    pub connected: bool,
}

pub(super) type Flattened = Vec<(Plan, JoinKind, Vec<Expr>)>;

fn flatten(plan: Plan, relations: &mut Flattened, conditions: &mut Vec<Expr>, budget: &mut usize) {
    let is_open = |plan: &Plan| matches!(&plan.op, Op::Join(join) if join.kind != JoinKind::Full);
    match plan.op {
        Op::Filter { input, conditions: own }
            if is_open(&input) && *budget > 0 && !own.iter().any(Expr::is_volatile) =>
        {
            flatten(*input, relations, conditions, budget);
            conditions.extend(own);
        }
        Op::Join(join) if is_open(&plan) && *budget > 0 => {
            *budget -= 1;
            flatten(join.left, relations, conditions, budget);
            if join.kind == JoinKind::Inner {
                flatten(join.right, relations, conditions, budget);
                conditions.extend(join.conditions);
            } else {
                relations.push((join.right, join.kind, join.conditions));
            }
        }
        _ => relations.push((plan, JoinKind::Inner, Vec::new())),
    }
}

impl Optimizer<'_> {
    pub(super) fn join_graph(&mut self, plan: Plan) -> JoinGraph {
        let (mut flattened, mut conditions) = (Vec::new(), Vec::new());
        flatten(plan, &mut flattened, &mut conditions, &mut { MAX_RELATIONS });
        self.free_semi_joins(&mut flattened, &mut conditions);
        let mut owners: HashMap<ColumnId, usize> = HashMap::default();
        for (relation, (plan, ..)) in flattened.iter().enumerate() {
            owners.extend(plan.available_columns().into_iter().map(|id| (id, relation)));
        }
        let set_of = |columns: twill_plan::ColumnSet| {
            columns.iter().filter_map(|id| owners.get(id)).fold(0, |set: Set, r| set | 1 << r)
        };

        let mut equal = EqualColumns::default();
        let is_inner =
            |id: &ColumnId| owners.get(id).is_some_and(|relation| flattened[*relation].1 == JoinKind::Inner);
        conditions.retain(|c| {
            EqualColumns::pair(c)
                .filter(|pair| pair.iter().all(is_inner))
                .map(|pair| equal.add(pair))
                .is_none()
        });
        // Two columns of one relation are compared there.
        for class in &mut equal.0 {
            class.sort_by_key(|id| owners[id]);
            class.dedup_by(|id, kept| {
                let together = owners[id] == owners[kept];
                if together {
                    conditions.push(Expr::compare(
                        CompareOp::Eq,
                        self.columns.expr(*kept),
                        self.columns.expr(*id),
                    ));
                }
                together
            });
        }

        let mut graph = JoinGraph {
            relations: Vec::new(),
            conditions: Vec::new(),
            classes: Vec::new(),
            constant: Vec::new(),
        };
        let mut own_conditions = Vec::new();
        for (place, (mut logical, kind, on)) in flattened.into_iter().enumerate() {
            let is_own = |condition: &mut Expr| {
                kind == JoinKind::Inner
                    && set_of(condition.columns()) == 1 << place
                    && !condition.is_volatile()
            };
            let own: Vec<_> = conditions.extract_if(.., is_own).collect();
            if !own.is_empty() {
                logical = push_down(logical, own);
            }
            let uses = set_of(logical.free_columns());
            let requires =
                on.iter().fold(uses, |set, condition| set | set_of(condition.columns())) & !(1 << place);
            let alone = if uses == 0 {
                self.implement(logical.clone(), Goal::ALL)
            } else {
                self.implement_repeated(logical.clone(), Goal::ALL)
            };
            let (unfiltered_rows, unique_keys) = self.keys_of(&logical, alone.plan.rows);
            own_conditions.push(on);
            let on = Vec::new();
            graph.relations.push(Relation {
                logical,
                alone,
                kind,
                on,
                requires,
                lateral: uses != 0,
                unfiltered_rows,
                unique_keys,
            });
        }

        let describe = |graph: &JoinGraph, expr: Expr| {
            let relations = set_of(expr.columns());
            let pair = match &expr.kind {
                ExprKind::Compare(CompareOp::Eq, pair) | ExprKind::Same(pair) if !expr.is_volatile() => {
                    Some(pair)
                }
                _ => None,
            };
            let sides = pair
                .map(|pair| pair.each_ref().map(|side| set_of(side.columns())))
                .filter(|[a, b]| *a != 0 && *b != 0 && a & b == 0);
            let (selectivity, distinct) = match (pair, sides) {
                (Some(pair), Some(sides)) => {
                    let distinct = [0, 1].map(|side| {
                        self.estimator.distinct_results(&pair[side]).min(graph.largest(sides[side]))
                    });
                    (1.0 / distinct[0].max(distinct[1]), distinct)
                }
                // Each side already has what a disjunction implies for it.
                _ if matches!(expr.kind, ExprKind::Or(_)) => (0.5, [1.0; 2]),
                _ => (self.estimator.selectivity([&expr]), [1.0; 2]),
            };
            // A volatile condition must see every joined row.
            let relations = if expr.is_volatile() { graph.all() } else { relations };
            Condition { expr, relations, sides, selectivity, distinct }
        };
        for (place, on) in own_conditions.into_iter().enumerate() {
            graph.relations[place].on = on.into_iter().map(|expr| describe(&graph, expr)).collect();
        }
        let described: Vec<_> = conditions.into_iter().map(|expr| describe(&graph, expr)).collect();
        let (constant, conditions): (Vec<_>, _) =
            described.into_iter().partition(|condition| condition.relations == 0);
        (graph.conditions, graph.constant) =
            (conditions, constant.into_iter().map(|condition| condition.expr).collect());
        for class in equal.0 {
            let member = |column: ColumnId| {
                let relation = owners[&column];
                Member {
                    relation,
                    column,
                    distinct: self.estimator.distinct(column).min(graph.largest(1 << relation)),
                }
            };
            let mut members: Vec<_> = class.iter().copied().map(member).collect();
            // A sample's count of many values is rough, and a column joined to a key most likely has the key's.
            let is_key = |member: &&Member| {
                graph.relations[member.relation].unique_keys.iter().any(|key| *key == [member.column])
            };
            if let Some(key) = members.iter().filter(is_key).map(|member| member.distinct).reduce(f64::max) {
                members
                    .iter_mut()
                    .filter(|member| member.distinct < key * SAMPLING_ERROR)
                    .for_each(|member| member.distinct = member.distinct.min(key));
            }
            graph.classes.push(Class { members, relations: set_of(class.into_iter().collect()) });
        }
        graph
    }

    fn keys_of(&self, plan: &Plan, rows: f64) -> (f64, Vec<Vec<ColumnId>>) {
        match &plan.op {
            Op::Scan(scan) => {
                let id_at =
                    |position| scan.columns.iter().find(|(_, own)| *own == position).map(|(id, _)| *id);
                let unique = scan.table.indexes.iter().filter(|index| index.is_key());
                (
                    self.estimator.table_rows(&scan.table),
                    unique.filter_map(|index| index.positions().map(id_at).collect()).collect(),
                )
            }
            Op::Filter { input, conditions } => {
                self.keys_of(input, rows / self.estimator.selectivity(conditions))
            }
            Op::Project { input, .. } => self.keys_of(input, rows),
            Op::Join(_) | Op::Aggregate { .. } => {
                let known = plan
                    .available_columns()
                    .into_iter()
                    .map(|id| self.estimator.distinct(id))
                    .filter(|d| d.is_finite());
                (known.fold(rows, f64::max), Vec::new())
            }
            _ => (rows, Vec::new()),
        }
    }
}

pub(super) fn members(set: Set) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

impl Relation {
    pub fn is_dependent(&self) -> bool {
        self.kind != JoinKind::Inner || self.lateral
    }
}

impl Class {
    /// The member with the fewest values, which bounds all others that are joined to it.
    fn narrowest(&self, set: Set) -> Option<Member> {
        self.members
            .iter()
            .filter(|member| set >> member.relation & 1 == 1)
            .min_by(|a, b| a.distinct.total_cmp(&b.distinct))
            .copied()
    }
}

impl Condition {
    fn is_key(&self, left: Set, right: Set) -> bool {
        self.sides
            .is_some_and(|[a, b]| (a & !left == 0 && b & !right == 0) || (a & !right == 0 && b & !left == 0))
    }
}

impl JoinGraph {
    pub fn all(&self) -> Set {
        (1 << self.relations.len()) - 1
    }

    fn largest(&self, set: Set) -> f64 {
        members(set).map(|relation| self.relations[relation].unfiltered_rows).fold(1.0, f64::max)
    }

    /// The relation of a set that holds only one.
    pub fn only(&self, set: Set) -> Option<&Relation> {
        set.is_power_of_two().then(|| &self.relations[set.trailing_zeros() as usize])
    }

    pub fn kind(&self, right: Set) -> JoinKind {
        self.only(right).map_or(JoinKind::Inner, |relation| relation.kind)
    }

    pub fn can_join(&self, left: Set, right: Set) -> bool {
        !self.only(left).is_some_and(Relation::is_dependent)
            && self.only(right).is_none_or(|relation| relation.requires & !left == 0)
    }

    fn crossing_classes(&self, left: Set, right: Set) -> impl Iterator<Item = &Class> + Clone {
        self.classes.iter().filter(move |class| class.relations & left != 0 && class.relations & right != 0)
    }

    /// The conditions that can first be tested once the two sets are joined.
    fn new_conditions(&self, left: Set, right: Set) -> impl Iterator<Item = &Condition> {
        let right_is_done = self.kind(right) == JoinKind::Inner;
        self.conditions.iter().filter(move |Condition { relations, .. }| {
            relations & !(left | right) == 0
                && relations & !left != 0
                && (relations & !right != 0 || !right_is_done)
        })
    }

    /// The conditions of the join itself, and those to test on its result.
    pub fn conditions(
        &self,
        left: Set,
        right: Set,
        column: &dyn Fn(ColumnId) -> Expr,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let new = self.new_conditions(left, right).map(|condition| condition.expr.clone());
        if let Some(relation) = self.only(right).filter(|relation| relation.kind != JoinKind::Inner) {
            return (relation.on.iter().map(|condition| condition.expr.clone()).collect(), new.collect());
        }
        let equalities = self.crossing_classes(left, right).filter_map(|class| {
            Some(Expr::compare(
                CompareOp::Eq,
                column(class.narrowest(left)?.column),
                column(class.narrowest(right)?.column),
            ))
        });
        (equalities.chain(new).collect(), Vec::new())
    }

    /// The part of `left` that the conditions of this join use.
    pub fn used_by(&self, left: Set, right: Set) -> Set {
        let classes = self
            .crossing_classes(left, right)
            .filter_map(|class| class.narrowest(left))
            .map(|member| 1 << member.relation);
        let conditions = self.new_conditions(left, right).map(|condition| condition.relations);
        classes
            .chain(conditions)
            .chain(self.only(right).map(|relation| relation.requires))
            .fold(0, |all, set| all | set)
            & left
    }

    pub fn estimate(&self, (left, left_rows): (Set, f64), (right, right_rows): (Set, f64)) -> Joined {
        let dependent = self.only(right).filter(|relation| relation.is_dependent());
        let mut connected = dependent.is_some() || self.crossing_classes(left, right).next().is_some();
        let (mut on_keys, mut others) = (self.class_selectivity(left, right), 1.0);
        let kind = self.kind(right);
        for condition in self.new_conditions(left, right) {
            connected = true;
            *if kind == JoinKind::Inner && condition.is_key(left, right) {
                &mut on_keys
            } else {
                &mut others
            } *= condition.selectivity;
        }
        let Some(relation) = dependent.filter(|_| kind != JoinKind::Inner) else {
            let pairs = left_rows * right_rows * on_keys;
            return Joined { rows: (pairs * others).clamp(1.0, 1e30), pairs, connected };
        };
        let (mut domain, mut right_domain, mut residual) = (1.0, 1.0, 1.0);
        for condition in &relation.on {
            match condition.sides.filter(|_| condition.is_key(left, right)) {
                Some([first, _]) => {
                    domain /= condition.selectivity;
                    right_domain *= condition.distinct[usize::from(first != right)];
                }
                None => residual *= condition.selectivity,
            }
        }
        let domain = domain.min(self.largest(relation.requires | right));
        let pairs = left_rows * right_rows / domain;
        let matched = (distinct_among(f64::min(right_domain, domain), right_rows * residual) / domain
            * residual.sqrt())
        .min(1.0);
        let rows = match kind {
            JoinKind::Semi => left_rows * matched,
            JoinKind::Anti => left_rows * (1.0 - matched).max(0.1),
            _ => left_rows.max(pairs * residual),
        };
        Joined {
            rows: (rows * others).clamp(1.0, 1e30),
            pairs: if kind == JoinKind::Left { pairs } else { pairs.min(left_rows.max(right_rows)) },
            connected,
        }
    }

    /// Columns of a composite key are not independent: together they have no more values than their
    /// table has rows.
    fn class_selectivity(&self, left: Set, right: Set) -> f64 {
        let crossing = self.crossing_classes(left, right);
        let domain = |class: &Class| {
            [left, right]
                .iter()
                .filter_map(|set| class.narrowest(*set))
                .map(|m| m.distinct)
                .fold(1.0, f64::max)
        };
        let independent: f64 = crossing.clone().map(domain).product();
        if crossing.clone().nth(1).is_none() {
            return 1.0 / independent;
        }
        let (mut by_key, mut by_size) = (None::<f64>, None::<f64>);
        for place in members(left | right) {
            let own = crossing.clone().filter(|class| class.relations >> place & 1 == 1);
            if own.clone().nth(1).is_none() {
                continue;
            }
            let relation = &self.relations[place];
            let together: f64 = own.clone().map(domain).product();
            let capped = independent / together * together.min(relation.unfiltered_rows);
            let is_joined = |id: &ColumnId| {
                own.clone().any(|class| class.members.iter().any(|member| member.column == *id))
            };
            if relation.unique_keys.iter().any(|key| key.iter().all(is_joined)) {
                by_key = Some(by_key.map_or(capped, |other| other.max(capped)));
            }
            by_size = Some(by_size.map_or(capped, |other| other.max(capped)));
        }
        1.0 / by_key.or(by_size).unwrap_or(independent)
    }
}
