//! Which partitions a scan reads. That is worked out each time it starts, so parameters and the rows
//! of an outer loop prune as constants do.

use std::sync::Arc;

use smallvec::SmallVec;
use twill_catalog::{Allowed, Index, Partitioning, Placement};
use twill_types::{PartitionId, ShardId, shard_of};

use crate::{Bound, Expr, Frame, Runtime, Scan};

/// What a scan's conditions say of one partition key. The scan still tests those conditions.
/// The expressions are not volatile, and have no subqueries.
#[derive(Clone, Debug, Default)]
pub struct KeyLimit {
    /// The key in terms of the scan's columns, if it had them all. This is only compared, never run.
    pub key: Option<Expr>,
    /// Here NULL matches NULL.
    pub values: Option<Vec<Expr>>,
    pub low: Option<Bound>,
    pub high: Option<Bound>,
}

pub type Partitions = SmallVec<[PartitionId; 4]>;

impl KeyLimit {
    pub fn only_value(&self) -> Option<&Expr> {
        if let [only] = self.values.as_deref()? { Some(only) } else { None }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.values
            .iter()
            .flatten()
            .chain([&self.low, &self.high].into_iter().flatten().map(|bound| &bound.value))
    }

    /// An expression that fails rules nothing out. Its error is for the condition to raise, if a row gets there.
    #[inline]
    fn allowed(&self, frame: &mut Frame, runtime: &dyn Runtime) -> Allowed {
        let mut value = |expr: &Expr| expr.eval(frame, runtime).ok();
        let values = self.values.as_ref().and_then(|values| values.iter().map(&mut value).collect());
        let mut bound = |bound: &Option<Bound>| {
            bound.as_ref().and_then(|bound| Some((value(&bound.value)?, bound.inclusive)))
        };
        Allowed { values, low: bound(&self.low), high: bound(&self.high) }
    }
}

impl Scan {
    #[inline]
    pub fn index(&self) -> &Index {
        &self.table.indexes[self.access.index]
    }

    #[inline]
    pub fn partitioning(&self) -> &Arc<Partitioning> {
        self.table.partitioning_of(self.index())
    }

    /// Whether its index's entries hold every column that it reads.
    #[inline]
    pub fn is_covered_by(&self, index: usize) -> bool {
        let covered = &self.table.facts(index).covered;
        self.columns.iter().all(|(_, position)| covered.contains(position))
    }

    #[inline]
    pub fn allowed(&self, frame: &mut Frame, runtime: &dyn Runtime) -> SmallVec<[Allowed; 1]> {
        self.access.limits.iter().map(|limit| limit.allowed(frame, runtime)).collect()
    }

    /// Those of [`Self::partitioning`] that may hold its rows, on one shard or on all. A broadcast table
    /// gives the shard's copy, unless its rows are to be locked. `scratch` is any buffer.
    #[inline]
    pub fn partitions(
        &self,
        allowed: &[Allowed],
        shard: Option<ShardId>,
        scratch: &mut Vec<u8>,
    ) -> Partitions {
        let (partitioning, mut found) = (self.partitioning(), Partitions::new());
        if let Placement::Broadcast(copies) = &partitioning.root {
            let own = shard.filter(|_| self.locator.is_none()).and_then(|shard| copies.get(shard));
            found.push(*own.unwrap_or(&copies[0]));
            return found;
        }
        partitioning.prune(allowed, scratch, &mut |partition| {
            if shard.is_none_or(|shard| shard == shard_of(partition)) && self.table.reaches(partition) {
                found.push(partition);
            }
        });
        found
    }
}
