//! The three walks that keep the buffer small: collecting old versions, evicting, and saving.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use twill_types::Result;

use super::directory::Seek;
use super::leaf::{Content, Leaf};
use super::tidy::{SAVE_DONE, SAVE_FAILED, SAVE_RUNNING};
use super::{Partition, Pool};
use crate::PartitionId;
use crate::base::Changes;
use crate::clock::Horizon;

/// Tidies the leaves that writers have listed. One that an open transaction or snapshot still holds
/// is deferred, and those are visited seldom enough to cost about 2% of a core however many they are.
#[derive(Default)]
pub struct Collector {
    deferred: Vec<(Arc<Partition>, Vec<Arc<Leaf>>)>,
    due: Option<Instant>,
}

impl Collector {
    /// Returns whether there were listed leaves. `thorough` visits the deferred ones in any case.
    pub fn run(&mut self, pool: &Pool, thorough: bool) -> bool {
        let horizon = pool.clock.horizon();
        let start = Instant::now();
        if thorough || self.due.is_none_or(|due| due <= start) {
            for (partition, leaves) in std::mem::take(&mut self.deferred) {
                self.visit(partition, leaves, &horizon, |content| content.deferred = false);
            }
            self.due =
                Some(start + (start.elapsed() * 50).clamp(Duration::from_millis(50), Duration::from_secs(2)));
        }
        let partitions = std::mem::take(&mut *pool.untidy.lock());
        for partition in partitions.iter().filter_map(std::sync::Weak::upgrade) {
            let leaves = std::mem::take(&mut *partition.untidy.lock());
            self.visit(partition, leaves, &horizon, |content| content.listed = false);
        }
        !partitions.is_empty()
    }

    fn visit(
        &mut self,
        partition: Arc<Partition>,
        mut leaves: Vec<Arc<Leaf>>,
        horizon: &Horizon,
        unlist: fn(&mut Content),
    ) {
        leaves.retain(|leaf| {
            let mut content = leaf.content.write();
            unlist(&mut content);
            if content.retired || content.swapped.is_some() {
                return false;
            }
            if content.page.would_gain_from_tidying(horizon) {
                partition.tidy(&mut content, horizon);
                partition.merge_if_small(leaf, &mut content);
                partition.charge(&mut content);
            }
            !content.page.authors.is_empty() && !std::mem::replace(&mut content.deferred, true)
        });
        if !leaves.is_empty() {
            self.deferred.push((partition, leaves));
        }
    }
}

/// The hand of the eviction clock, which goes round all leaves of all partitions.
#[derive(Default)]
pub struct Hand {
    partition: PartitionId,
    key: Box<[u8]>,
}

impl Hand {
    /// Evicts until memory is a little under the budget. `next` gives the partition with the lowest
    /// id that is not below its argument.
    pub fn evict(&mut self, pool: &Pool, next: impl Fn(PartitionId) -> Option<Arc<Partition>>) -> Result<()> {
        let step = (pool.budget_bytes / 32).min(1 << 20);
        let (horizon, mut laps, mut result) = (pool.clock.horizon(), 0, Ok(()));
        while pool.used_bytes() > pool.budget_bytes - step && laps < 3 && result.is_ok() {
            let Some(partition) = next(self.partition) else {
                (*self, laps) = (Self::default(), laps + 1);
                continue;
            };
            if partition.id != self.partition {
                *self = Self { partition: partition.id, key: Box::default() };
            }
            let passed = partition.with_latched(Seek::At(&self.key), |leaf, content| {
                let high = content.high.clone();
                if !leaf.referenced.swap(false, Relaxed) {
                    result = partition.evict(leaf, content, &horizon);
                }
                Ok(high)
            });
            match (passed, partition.id.checked_add(1)) {
                (Ok(Some(high)), _) => self.key = high,
                (_, Some(id)) => *self = Self { partition: id, key: Box::default() },
                (_, None) => (*self, laps) = (Self::default(), laps + 1),
            }
        }
        // What cannot be evicted must not make every operation go round again.
        let used = pool.used_bytes();
        pool.limit_bytes.store(pool.budget_bytes.max(used + if laps < 3 { 0 } else { used / 8 }), Relaxed);
        result
    }
}

impl Partition {
    fn tidy(&self, content: &mut Content, horizon: &Horizon) {
        content.page.tidy(horizon, content.complete, &self.landmarks);
    }

    fn evict(&self, leaf: &Arc<Leaf>, content: &mut Content, horizon: &Horizon) -> Result<()> {
        if content.swapped.is_none() && content.page.would_gain_from_tidying(horizon) {
            self.tidy(content, horizon);
        }
        if content.page.is_clean() {
            if let Some(extent) = content.swapped.take() {
                self.pool.swap.free(extent);
            }
            self.pool.evictions.fetch_add(u64::from(!content.page.slots.is_empty()), Relaxed);
            (content.page, content.complete) = (Default::default(), false);
            self.merge_if_small(leaf, content);
            return Ok(());
        }
        if content.page.needs_saving() {
            self.pool.wants_checkpoint.store(true, Relaxed);
        }
        if !content.page.slots.is_empty() {
            content.swapped = Some(self.pool.swap.write(&content.page.image())?);
            content.page.drop_rows();
        }
        Ok(())
    }

    /// What the base lacks of the leaf at `low`, from there on, and where the next leaf starts.
    pub(crate) fn start_saving(&self, low: &[u8], save: &Save) -> Result<(Changes, Option<Box<[u8]>>)> {
        self.with_latched(Seek::At(low), |_, content| {
            if !content.page.needs_saving() {
                return Ok((Changes::default(), content.high.clone()));
            }
            self.swap_in(content)?;
            self.tidy(content, &self.pool.clock.recent_horizon());
            Ok((content.page.start_saving(low, self.pool.clock.firm(), &save.0), content.high.clone()))
        })
    }
}

/// One write to a base, whose outcome the pages in it look up.
pub struct Save(Arc<AtomicU8>);

impl Save {
    pub fn start() -> Self {
        Self(Arc::new(SAVE_RUNNING.into()))
    }

    pub fn finish(self, is_done: bool) {
        self.0.store(if is_done { SAVE_DONE } else { SAVE_FAILED }, Release);
    }
}
