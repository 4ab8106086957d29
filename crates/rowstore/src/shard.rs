//! One shard: a folder with a log, a manifest, a pin and bases, and the partitions that they hold.
//! It shares memory and the clock with the other shards, but nothing durable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use twill_log::{Log, Position};
use twill_types::ShardId;

use crate::tree::Tree;
use crate::{FeedPosition, Partition, PartitionId};

pub(crate) struct Shard {
    pub id: ShardId,
    pub folder: PathBuf,
    pub log: Log,
    pub partitions: RwLock<BTreeMap<PartitionId, Arc<Partition>>>,
    /// The base of its small partitions, and whether that may hold rows of dropped ones.
    pub common_tree: Mutex<Option<Arc<Tree>>>,
    pub has_former_tenants: AtomicBool,
    /// Where each open stream starts in the log.
    pub streams: Mutex<BTreeSet<Position>>,
    /// Where each live feed starts.
    pub log_holds: Mutex<Vec<Weak<AtomicU64>>>,
    pub pin: Mutex<Option<FeedPosition>>,
    /// Held while this shard's decisions are passed on, which keeps them in order.
    pub announcing: Mutex<()>,
    /// The end of the last record here that passes on another shard's decision.
    pub announced: AtomicU64,
    /// What commits have logged since the last checkpoint's cut, and where that was.
    pub unsaved_bytes: AtomicU64,
    pub checkpointed: AtomicU64,
    /// The commits that changed this shard, and those that it decided in one phase and in two.
    pub commits: AtomicU64,
    pub decided: [AtomicU64; 2],
}

impl Shard {
    pub fn all_partitions(&self) -> Vec<Arc<Partition>> {
        self.partitions.read().values().cloned().collect()
    }

    pub fn discard(&self, id: PartitionId) -> bool {
        let removed = self.partitions.write().remove(&id);
        self.has_former_tenants.store(true, SeqCst);
        removed.map(|partition| partition.discard()).is_some()
    }

    /// Whether anything was logged since the last checkpoint.
    pub fn has_news(&self) -> bool {
        self.log.at_end(|end| end > self.checkpointed.load(Relaxed))
    }

    /// The figures that add up over shards.
    pub fn sums(&self) -> [(&'static str, u64); 7] {
        let partitions = self.all_partitions();
        let own = partitions.iter().filter_map(|partition| partition.base()).filter(|base| !base.is_tenant());
        let trees = own.map(|base| base.tree.clone()).chain(self.common_tree.lock().clone());
        [
            ("base_bytes", trees.map(|tree| tree.disk_bytes()).sum()),
            ("commits_one_phase", self.decided[0].load(Relaxed)),
            ("commits_two_phase", self.decided[1].load(Relaxed)),
            ("log_bytes", self.log.durable().saturating_sub(self.log.start())),
            ("log_bytes_written", self.log.durable()),
            ("log_syncs", self.log.sync_count()),
            ("partitions", partitions.len() as u64),
        ]
    }
}
