//! How the rows of a plan are spread over partitions, which decides what can run a partition at a time.

use std::sync::Arc;

use twill_catalog::{Partitioning, Placement, equals_are_identical};
use twill_types::shard_of;

use crate::{ColumnId, ColumnSet, CompareOp, Expr, ExprKind, Join, JoinKind, JoinMethod, Scan};

/// Each row belongs to the partition of `partitioning` that its keys lead to.
#[derive(Clone, Debug)]
pub struct Spread {
    pub partitioning: Arc<Partitioning>,
    /// For each deciding key, expressions that equal it in every row.
    keys: Vec<Vec<Expr>>,
    /// Present if all rows are in one partition, with the outer columns that say which.
    pub pinned_by: Option<ColumnSet>,
}

impl Spread {
    /// `None` for a broadcast table.
    pub fn of_scan(scan: &Scan) -> Option<Self> {
        let partitioning = scan.partitioning().clone();
        let limits = || (0..partitioning.deciding_keys()).map(|key| scan.access.limits.get(key));
        let keys = limits().map(|limit| {
            limit.iter().flat_map(|limit| limit.key.iter().chain(limit.only_value())).cloned().collect()
        });
        let values: Option<Vec<_>> = limits().map(|limit| limit?.only_value()).collect();
        let pinned_by = values.map(|values| values.into_iter().flat_map(Expr::columns).collect());
        let keys = keys.collect();
        (!matches!(partitioning.root, Placement::Broadcast(_))).then_some(Self {
            partitioning,
            keys,
            pinned_by,
        })
    }

    /// The spread of rows that are about to be stored, given their keys.
    pub fn by_keys(partitioning: Arc<Partitioning>, keys: impl Iterator<Item = Option<Expr>>) -> Self {
        let keys = keys.take(partitioning.deciding_keys()).map(Vec::from_iter).collect();
        Self { partitioning, keys, pinned_by: None }
    }

    pub fn project(&mut self, exprs: &[(ColumnId, Expr)]) {
        for equal in &mut self.keys {
            let copies = exprs.iter().filter(|(_, expr)| equal.iter().any(|key| is_same(key, expr, &[])));
            let copies: Vec<_> = copies.map(|(id, expr)| Expr::column(*id, expr.ty)).collect();
            equal.extend(copies);
        }
    }

    /// Whether rows that are equal in these columns are always in one partition.
    pub fn is_settled_by(&self, columns: &[ColumnId]) -> bool {
        let follows = |key: &Expr| match key.as_column() {
            Some(id) => columns.contains(&id),
            None => !key.any(&mut |part| {
                part.as_column().is_some_and(|id| !columns.contains(&id) || !equals_are_identical(part.ty))
            }),
        };
        self.pinned_by.is_some() || self.keys.iter().all(|equal| equal.iter().any(follows))
    }

    /// Whether a row here and a row there are in the same partition group whenever each pair of
    /// columns is equal. Tables with one partition need only share a shard.
    pub fn meets(&self, other: &Self, pairs: &[[ColumnId; 2]]) -> bool {
        let (own, theirs) = (&self.partitioning, &other.partitioning);
        if let (Placement::Single(own), Placement::Single(theirs)) = (&own.root, &theirs.root) {
            return shard_of(*own) == shard_of(*theirs);
        }
        let share_a_key = |(own, theirs): (&Vec<Expr>, &Vec<Expr>)| {
            own.iter().any(|a| theirs.iter().any(|b| is_same(a, b, pairs)))
        };
        (Arc::ptr_eq(own, theirs) || own.group.is_some_and(|group| theirs.group == Some(group)))
            && self.keys.len() == other.keys.len()
            && self.keys.iter().zip(&other.keys).all(share_a_key)
    }

    /// The spread of a join whose sides meet.
    #[must_use]
    pub fn joined(mut self, join: &Join, right: Self) -> Self {
        match join.kind {
            JoinKind::Left | JoinKind::Semi | JoinKind::Anti => {}
            JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti => return right,
            JoinKind::Full => {
                self.keys.iter_mut().for_each(Vec::clear);
                self.pinned_by.take_if(|_| !self.keys.is_empty());
            }
            JoinKind::Inner => {
                self.keys.iter_mut().zip(right.keys).for_each(|(equal, more)| equal.extend(more));
                self.pinned_by = self.pinned_by.or(right.pinned_by.filter(ColumnSet::is_empty));
            }
        }
        self
    }
}

impl Join {
    /// The columns that its keys and conditions make equal.
    pub fn equal_pairs(&self) -> Vec<[ColumnId; 2]> {
        let pair = |condition: &Expr| match &condition.kind {
            ExprKind::Compare(CompareOp::Eq, pair) | ExprKind::Same(pair) => {
                Some([pair[0].as_column()?, pair[1].as_column()?])
            }
            _ => None,
        };
        let mut pairs: Vec<_> = self.conditions.iter().filter_map(pair).collect();
        if let JoinMethod::Hash { left_keys, right_keys, .. } = &self.method {
            pairs.extend(left_keys.iter().zip(right_keys).map(|(left, right)| [*left, *right]));
        }
        pairs
    }
}

/// Whether two expressions are equal wherever each pair of columns is.
fn is_same(a: &Expr, b: &Expr, pairs: &[[ColumnId; 2]]) -> bool {
    let is_paired = |a, b| a == b || pairs.contains(&[a, b]) || pairs.contains(&[b, a]);
    match (&a.kind, &b.kind) {
        (ExprKind::Column(a), ExprKind::Column(b)) => is_paired(*a, *b),
        (ExprKind::Const(a), ExprKind::Const(b)) => a == b,
        _ => {
            let (own, mut renamed) = (a.columns(), b.clone());
            renamed.rewrite(&mut |part| {
                if let (ExprKind::Column(id), true) = (&mut part.kind, equals_are_identical(part.ty)) {
                    *id = own.iter().copied().find(|own| is_paired(*own, *id)).unwrap_or(*id);
                }
            });
            *a == renamed
        }
    }
}
