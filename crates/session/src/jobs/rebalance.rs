//! REBALANCE: spreads tables over shards that were added, then evens out each group by size and load.

use std::collections::BTreeSet;

use foldhash::HashMap;
use parking_lot::Mutex;
use twill_catalog::{MAX_PARTITIONS, ObjectId, PartBound, Placement, Table};
use twill_rowstore::Store;
use twill_syntax::ast::{Layout, LayoutTarget, ObjectKind};
use twill_txn::TableLock;
use twill_types::{PartitionId, Result, ShardId, partition_on};

use super::Task;
use super::group::{Group, NewPart};
use super::recut::{hash_cuts, hash_of, hash_pieces};
use crate::session::State;
use crate::system_views::relations;

const ACTION: &str = "REBALANCE";
/// Rows and writes are counted as if this many more were spread evenly, so a few do not move anything.
const EVEN_PRIOR: f64 = 1000.0;
/// A range of hashes is split once it weighs this many times a shard's share.
const TOO_HEAVY: f64 = 1.25;
/// Shards that differ by less than this part of their share are level.
const LEVEL: f64 = 0.1;

/// Each partition's count of changes at start-up or at its table's last job. Its load is what came since.
#[derive(Default)]
pub(crate) struct Load(Mutex<HashMap<PartitionId, u64>>);

impl Load {
    pub fn restart(&self, store: &Store, partitions: Vec<PartitionId>) {
        self.0
            .lock()
            .extend(partitions.into_iter().map(|partition| (partition, store.change_count(partition))));
    }

    pub fn forget(&self, partition: PartitionId) {
        self.0.lock().remove(&partition);
    }

    fn of(&self, store: &Store, partition: PartitionId) -> u64 {
        store.change_count(partition).saturating_sub(self.0.lock().get(&partition).copied().unwrap_or(0))
    }
}

impl State {
    /// Each table or group is a job that commits by itself.
    pub(super) fn rebalance(&self, target: &LayoutTarget) -> Result<()> {
        let schema = self.schema();
        let mut named_group = None;
        let tables: BTreeSet<ObjectId> = match target {
            LayoutTarget::Table(name) | LayoutTarget::Index(name) => {
                [self.job_table(ObjectKind::Table, name)?].into()
            }
            LayoutTarget::Group(name) => {
                let group = *named_group.insert(self.lock_group(name)?);
                self.schema().catalog.members(group).map(|member| member.table.id).collect()
            }
            LayoutTarget::Database => relations(&schema.catalog, self.database())
                .filter_map(|(_, relation)| Some(relation.as_table()?.id))
                .collect(),
        };
        for &table in &tables {
            self.in_own_transaction(|| self.spread(table))?;
            self.in_own_transaction(|| self.add_intervals(table).map(drop))?;
        }
        let schema = self.schema();
        let used = tables
            .iter()
            .filter_map(|table| schema.catalog.table(*table))
            .flat_map(|table| table.partitionings());
        let groups: BTreeSet<_> = used
            .filter_map(|(_, own)| own.group)
            .filter(|group| named_group.is_none_or(|named| named == *group))
            .collect();
        groups.into_iter().try_for_each(|id| {
            self.in_own_transaction(|| {
                let Some(mut group) =
                    self.group_with_id(id)?.filter(|group| group.root().division().is_some())
                else {
                    return Ok(());
                };
                self.level(&mut group)?;
                self.apply(ACTION, group, false).map(drop)
            })
        })
    }

    fn in_own_transaction(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.lock(self.database(), TableLock::Read)?;
        work().and_then(|()| self.commit())
    }

    /// Does for a table what its creation would have done with this many shards.
    fn spread(&self, id: ObjectId) -> Result<()> {
        self.lock_for_job(id)?;
        let (schema, shards) = (self.schema(), self.instance.store.shard_count());
        let Some(mut table) = schema.catalog.table(id).map(|table| Table::clone(table)) else {
            return Ok(());
        };
        let own = table.partitioning_mut();
        match &mut own.root {
            Placement::Single(_) if own.automatic && own.group.is_none() && shards > 1 => {
                self.lay_out(&mut table, &Layout::Automatic)?;
                self.refill(ACTION, table)
            }
            Placement::Broadcast(copies) if copies.len() < shards => {
                copies.extend((copies.len()..shards).map(|shard| partition_on(shard, 0)));
                let task = Task {
                    action: ACTION,
                    target: &table.name.clone(),
                    lock: TableLock::Exclusive,
                    is_optional: false,
                };
                self.change_online(task, vec![table]).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Each partition group's share of the whole: half by rows, and half by writes.
    fn weights(&self, group: &Group) -> Vec<f64> {
        let (store, leaves) = (&self.instance.store, group.root().leaves());
        let even = |bound: &PartBound| match bound {
            PartBound::Hashes { first, last } if group.root().flat_hashes().is_some() => {
                (last - first) as f64 / u64::MAX as f64
            }
            _ => 1.0 / leaves.len() as f64,
        };
        let shares = |count: &dyn Fn(PartitionId) -> u64| {
            let mut counts: Vec<_> = leaves.iter().map(|(part, _)| EVEN_PRIOR * even(&part.bound)).collect();
            for partitions in group.partitions(&[]) {
                counts
                    .iter_mut()
                    .zip(partitions)
                    .for_each(|(sum, partition)| *sum += count(partition) as f64);
            }
            let total: f64 = counts.iter().sum();
            (counts.into_iter().map(|count| count / total).collect::<Vec<_>>(), total - EVEN_PRIOR)
        };
        let (size, _) = shares(&|partition| store.row_count(partition));
        let (load, writes) = shares(&|partition| self.instance.load.of(store, partition));
        // A group that is hardly written goes by its size.
        let trust = 0.5 * writes / (writes + EVEN_PRIOR);
        size.into_iter().zip(load).map(|(size, load)| size * (1.0 - trust) + load * trust).collect()
    }

    fn level(&self, group: &mut Group) -> Result<()> {
        let shards = self.instance.store.shard_count();
        let (mut weights, share) = (self.weights(group), 1.0 / shards as f64);
        let parts = group.root().flat_hashes().map_or(0, |division| division.parts.len());
        // From the last, so that the places of the others stay what they are in the stored layout.
        for place in (0..parts).rev() {
            let (weight, PartBound::Hashes { first, last }) =
                (weights[place], group.division(&[]).parts[place].bound.clone())
            else {
                continue;
            };
            if weight <= TOO_HEAVY * share || weights.len() + shards > MAX_PARTITIONS {
                continue;
            }
            let hashes: Vec<_> =
                self.sample(group, &[], &[place])?.iter().map(|sample| hash_of(&sample.point)).collect();
            let cuts = hash_cuts(
                (first, last),
                &hashes,
                ((weight / share).round() as usize).max(2),
                TOO_HEAVY * share / weight,
            );
            let (mut added, mut counts) = (Vec::new(), Vec::new());
            for (piece, bound) in
                hash_pieces((first, last), &cuts).into_iter().enumerate().filter(|_| !cuts.is_empty())
            {
                let name = (piece > 0).then(|| group.next_name(&added));
                added.push(NewPart { name, bound, shard: None });
                counts.push(
                    1 + hashes.iter().filter(|hash| cuts.partition_point(|cut| cut <= hash) == piece).count(),
                );
            }
            if !added.is_empty() {
                group.replace(&[], &[place], &added)?;
                let total = counts.iter().sum::<usize>() as f64;
                weights.splice(place..=place, counts.into_iter().map(|count| weight * count as f64 / total));
            }
        }
        let leaves = group.root().parts().into_iter().filter(|(_, part)| part.placement.division().is_none());
        let paths: Vec<_> = leaves.map(|(path, _)| path).collect();
        for (path, shard) in paths.iter().zip(levelled(&weights, group.root().shards(), shards)) {
            group.move_part(path, shard);
        }
        Ok(())
    }
}

/// Moves one partition at a time to the lightest shard, from the heaviest that gains by it.
fn levelled(weights: &[f64], mut homes: Vec<ShardId>, shards: usize) -> Vec<ShardId> {
    let mut totals = vec![0.0; shards];
    weights.iter().zip(&homes).for_each(|(weight, shard)| totals[*shard] += weight);
    let least_gain = LEVEL / shards as f64;
    for _ in 0..2 * weights.len() {
        let lightest =
            (0..shards).min_by(|a, b| totals[*a].total_cmp(&totals[*b])).expect("there is a shard");
        let gap = |place: usize| totals[homes[place]] - totals[lightest];
        // What the move takes off the sum of the squares of the totals.
        let gain = |place: usize| weights[place] * (gap(place) - weights[place]);
        let worthwhile = (0..weights.len()).filter(|place| gap(*place) - weights[*place] > least_gain);
        let Some(best) = worthwhile.max_by(|a, b| gain(*a).total_cmp(&gain(*b))) else { break };
        totals[homes[best]] -= weights[best];
        totals[lightest] += weights[best];
        homes[best] = lightest;
    }
    homes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levelling_leaves_no_shard_heavier_than_it_need_be_and_then_rests() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (shards, count) = (random.usize(1..9), random.usize(1..60));
            let sizes: Vec<_> = (0..count).map(|_| random.f64().powi(3)).collect();
            let weights: Vec<_> = sizes.iter().map(|size| size / sizes.iter().sum::<f64>()).collect();
            let homes =
                levelled(&weights, (0..count).map(|_| random.usize(..shards.div_ceil(2))).collect(), shards);
            let total = |shard| {
                weights
                    .iter()
                    .zip(&homes)
                    .filter(|(_, home)| **home == shard)
                    .map(|(weight, _)| weight)
                    .sum::<f64>()
            };
            let heaviest = weights.iter().copied().fold(0.0, f64::max);
            assert!(
                (0..shards).all(|shard| total(shard) <= (1.0 + LEVEL) / shards as f64 + heaviest),
                "seed {seed}"
            );
            assert_eq!(levelled(&weights, homes.clone(), shards), homes, "seed {seed}");
        }
    }
}
