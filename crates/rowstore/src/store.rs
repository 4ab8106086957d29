//! The store as a whole: its shards, its memory, its time and its counters. A partition's id says
//! which shard has it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use twill_types::{Error, Result, ShardId, shard_of};

use crate::buffer::{Collector, Hand, Pool};
use crate::record::Record;
use crate::shard::Shard;
use crate::tree::Shared;
use crate::{Partition, PartitionId, Timestamp, Viewer};

#[derive(Clone, Debug)]
pub struct Options {
    /// Without it a folder keeps its count, and a new one has 1. The count can only grow.
    pub shards: Option<usize>,
    /// For the buffer and the base's cache.
    pub memory_bytes: usize,
    /// A checkpoint starts once commits have logged this much, in all shards together.
    pub checkpoint_bytes: u64,
    /// How far behind a checkpoint a feed or the pin can hold the log.
    pub retained_log_bytes: u64,
    pub segment_bytes: u64,
    /// A transaction sends its changes to the log whenever it has this many.
    pub part_bytes: usize,
    /// Once a shard has this many trees in its base, further small partitions share one.
    pub own_trees: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            shards: None,
            memory_bytes: 1 << 30,
            checkpoint_bytes: 256 << 20,
            retained_log_bytes: 1 << 30,
            segment_bytes: 16 << 20,
            part_bytes: 256 << 10,
            own_trees: 32,
        }
    }
}

pub struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) options: Options,
    pub(crate) opened_at: Timestamp,
    pub(crate) shards: Box<[Shard]>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) shared: Shared,
    pub(crate) hand: Mutex<Hand>,
    pub(crate) collector: Mutex<Collector>,
    pub(crate) checkpointing: Mutex<()>,
    /// Of the first log to fail.
    pub(crate) failure: OnceLock<Error>,
    pub(crate) checkpoints: AtomicU64,
    pub(crate) threads: Mutex<Vec<JoinHandle<()>>>,
    pub(crate) stopping: AtomicBool,
    /// Last, so that the folder stays locked until all else is closed.
    pub(crate) _lock: File,
}

impl Store {
    pub fn shard_count(&self) -> usize {
        self.shards.len()
    }

    pub(crate) fn shard(&self, id: ShardId) -> Result<&Shard> {
        self.shards.get(id).ok_or_else(|| Error::internal(format!("there is no shard {id}")))
    }

    /// Creates the partition if it is new.
    pub fn partition(&self, id: PartitionId) -> Result<Arc<Partition>> {
        if let Some(partition) = self.existing(id) {
            return Ok(partition);
        }
        let mut partitions = self.shard(shard_of(id))?.partitions.write();
        Ok(partitions.entry(id).or_insert_with(|| Partition::new(id, self.pool.clone(), None)).clone())
    }

    /// A partition exists from the first write to it until it is dropped.
    pub fn existing(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.shards.get(shard_of(id))?.partitions.read().get(&id).cloned()
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        self.shards.iter().flat_map(Shard::all_partitions).map(|partition| partition.id).collect()
    }

    /// No transaction may be using it. A crash soon afterwards can bring it back, whole or in part.
    pub fn drop_partition(&self, id: PartitionId) -> Result<()> {
        // After a failed sync, the commit that gave it to a table may yet stand.
        self.check_running()?;
        // Gone before its record is in the log, so that no checkpoint lists it and skips the record.
        if let Some(shard) = self.shards.get(shard_of(id)).filter(|shard| shard.discard(id)) {
            Record::Drop(id).append(&shard.log, |_| 0)?;
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.options.memory_bytes
    }

    /// The number of committed rows.
    pub fn row_count(&self, id: PartitionId) -> u64 {
        self.existing(id).map_or(0, |partition| partition.row_count())
    }

    /// How many inserts, updates and deletes have ever been committed.
    pub fn change_count(&self, id: PartitionId) -> u64 {
        self.existing(id).map_or(0, |partition| partition.counts.changes.load(Relaxed))
    }

    /// No snapshot that was taken before this call sees a later commit to the partition.
    pub fn last_commit(&self, id: PartitionId) -> Timestamp {
        self.existing(id).map_or(0, |partition| partition.last_commit())
    }

    /// The newest visible commit.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.pool.clock.now()
    }

    /// The time when the store was opened. It differs from that of every earlier run that committed.
    pub fn opened_at(&self) -> Timestamp {
        self.opened_at
    }

    pub fn oldest_snapshot(&self) -> Timestamp {
        self.pool.clock.horizon().oldest()
    }

    pub fn viewer(&self) -> Arc<Viewer> {
        self.pool.clock.viewer()
    }

    /// Takes a snapshot, which lasts until [`Viewer::unpin`]. With `at_least`, it can include commits
    /// that are in the log but not yet durable.
    #[inline]
    pub fn pin(&self, viewer: &Viewer, at_least: Timestamp) -> Timestamp {
        self.pool.clock.pin(viewer, at_least)
    }

    /// Evicts if the buffer is over its budget. Whoever reads or writes calls it, holding no latch.
    #[inline]
    pub fn relieve(&self) -> Result<()> {
        if !self.pool.is_over_limit() {
            return Ok(());
        }
        let next = |id| {
            let mut shards = self.shards.iter().skip(shard_of(id));
            shards.find_map(|shard| shard.partitions.read().range(id..).next().map(|(_, next)| next.clone()))
        };
        self.hand.lock().evict(&self.pool, next)
    }

    /// Drops every version that no snapshot needs, without waiting for the background thread.
    pub fn collect_garbage(&self) {
        self.collector.lock().run(&self.pool, true);
    }

    pub fn metrics(&self) -> Vec<(&'static str, u64)> {
        let commits = self.shards.iter().flat_map(|shard| &shard.decided).map(|count| count.load(Relaxed));
        let mut metrics = vec![
            ("base_reads", self.pool.base_reads.load(Relaxed)),
            ("buffer_budget_bytes", self.pool.budget_bytes as u64),
            ("buffer_bytes", self.pool.used_bytes() as u64),
            ("buffer_evictions", self.pool.evictions.load(Relaxed)),
            ("buffer_swapped_bytes", self.pool.swapped_bytes()),
            ("checkpoints", self.checkpoints.load(Relaxed)),
            ("commits", commits.sum()),
        ];
        let sums =
            self.shards.iter().map(Shard::sums).reduce(|total, own| {
                std::array::from_fn(|place| (own[place].0, own[place].1 + total[place].1))
            });
        metrics.extend(sums.into_iter().flatten());
        metrics.sort_unstable();
        metrics
    }

    /// `rows` counts index entries too. `commits` are all that changed the shard, and those by phase
    /// are the ones that it decided.
    pub fn shard_metrics(&self, shard: ShardId) -> Vec<(&'static str, u64)> {
        let Some(shard) = self.shards.get(shard) else { return Vec::new() };
        let rows = shard.partitions.read().values().map(|partition| partition.row_count()).sum();
        [("commits", shard.commits.load(Relaxed)), ("rows", rows)].into_iter().chain(shard.sums()).collect()
    }
}
