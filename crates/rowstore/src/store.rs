//! The store as a whole: its partitions, its time and its counters.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use parking_lot::{Mutex, RwLock};
use twill_log::{Log, Position};
use twill_types::Result;

use crate::base::Shared;
use crate::buffer::{Collector, Hand, Pool};
use crate::redo::Record;
use crate::{FeedPosition, Partition, PartitionId, Timestamp, Viewer};

#[derive(Clone, Debug)]
pub struct Options {
    /// For the buffer and the base's cache.
    pub memory_bytes: usize,
    /// A checkpoint starts once commits have logged this much.
    pub checkpoint_bytes: u64,
    /// How far behind a checkpoint a feed or the pin can hold the log.
    pub retained_log_bytes: u64,
    pub segment_bytes: u64,
    /// A transaction sends its changes to the log whenever it has this many.
    pub part_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory_bytes: 1 << 30,
            checkpoint_bytes: 256 << 20,
            retained_log_bytes: 1 << 30,
            segment_bytes: 16 << 20,
            part_bytes: 256 << 10,
        }
    }
}

pub struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) options: Options,
    pub(crate) opened_at: Timestamp,
    pub(crate) log: Log,
    pub(crate) pool: Arc<Pool>,
    pub(crate) shared: Shared,
    pub(crate) partitions: RwLock<BTreeMap<PartitionId, Arc<Partition>>>,
    /// Where each open large transaction starts in the log.
    pub(crate) streams: Mutex<BTreeSet<Position>>,
    /// Where each live feed starts.
    pub(crate) log_holds: Mutex<Vec<Weak<AtomicU64>>>,
    pub(crate) pin: Mutex<Option<FeedPosition>>,
    pub(crate) hand: Mutex<Hand>,
    pub(crate) collector: Mutex<Collector>,
    pub(crate) checkpointing: Mutex<()>,
    /// What commits have logged since the last checkpoint's cut, and where that was.
    pub(crate) unsaved_bytes: AtomicU64,
    pub(crate) checkpointed: AtomicU64,
    pub(crate) checkpoints: AtomicU64,
    pub(crate) threads: Mutex<Vec<JoinHandle<()>>>,
    pub(crate) stopping: AtomicBool,
    /// Last, so that the folder stays locked until all else is closed.
    pub(crate) _lock: File,
}

impl Store {
    /// Creates the partition if it is new.
    pub fn partition(&self, id: PartitionId) -> Arc<Partition> {
        self.existing(id).unwrap_or_else(|| {
            self.partitions
                .write()
                .entry(id)
                .or_insert_with(|| Partition::new(id, self.pool.clone(), None))
                .clone()
        })
    }

    pub(crate) fn existing(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.partitions.read().get(&id).cloned()
    }

    pub(crate) fn all_partitions(&self) -> Vec<Arc<Partition>> {
        self.partitions.read().values().cloned().collect()
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        self.partitions.read().keys().copied().collect()
    }

    /// No transaction may be using it. A crash soon afterwards can bring it back, whole or in part.
    pub fn drop_partition(&self, id: PartitionId) -> Result<()> {
        // Gone before its record is in the log, so that no checkpoint lists it and skips the record.
        if self.discard(id) {
            Record::Drop(id).append(self, |_| 0)?;
        }
        Ok(())
    }

    pub(crate) fn discard(&self, id: PartitionId) -> bool {
        let removed = self.partitions.write().remove(&id);
        removed.map(|partition| partition.discard()).is_some()
    }

    pub fn memory_bytes(&self) -> usize {
        self.options.memory_bytes
    }

    /// The number of committed rows.
    pub fn row_count(&self, id: PartitionId) -> u64 {
        self.existing(id).map_or(0, |partition| (partition.counts.rows.load(Relaxed) as i64).max(0) as u64)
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

    /// Syncs the log up to `end`, and shows the commit at `timestamp`, which lies before that.
    pub fn make_durable(&self, end: Position, timestamp: Timestamp) -> Result<()> {
        self.log.sync(end)?;
        self.pool.clock.show(timestamp);
        Ok(())
    }

    /// Returns once a commit that is in the log is durable and visible.
    #[inline]
    pub fn await_commit(&self, timestamp: Timestamp) -> Result<()> {
        if timestamp == 0 || timestamp <= self.now() { Ok(()) } else { self.cut(|| ()).map(drop) }
    }

    /// Evicts if the buffer is over its budget. Whoever reads or writes calls it, holding no latch.
    #[inline]
    pub fn relieve(&self) -> Result<()> {
        if !self.pool.is_over_limit() {
            return Ok(());
        }
        let next = |id| self.partitions.read().range(id..).next().map(|(_, partition)| partition.clone());
        self.hand.lock().evict(&self.pool, next)
    }

    /// Drops every version that no snapshot needs, without waiting for the background thread.
    pub fn collect_garbage(&self) {
        self.collector.lock().run(&self.pool, true);
    }

    pub fn metrics(&self) -> Vec<(&'static str, u64)> {
        let partitions = self.all_partitions();
        vec![
            ("base_bytes", partitions.iter().filter_map(|p| p.base()).map(|base| base.disk_bytes()).sum()),
            ("base_reads", self.pool.base_reads.load(Relaxed)),
            ("buffer_budget_bytes", self.pool.budget_bytes as u64),
            ("buffer_bytes", self.pool.used_bytes() as u64),
            ("buffer_evictions", self.pool.evictions.load(Relaxed)),
            ("buffer_swapped_bytes", self.pool.swapped_bytes()),
            ("checkpoints", self.checkpoints.load(Relaxed)),
            ("log_bytes", self.log.durable().saturating_sub(self.log.start())),
            ("log_bytes_written", self.log.durable()),
            ("log_syncs", self.log.sync_count()),
            ("partitions", partitions.len() as u64),
        ]
    }
}
