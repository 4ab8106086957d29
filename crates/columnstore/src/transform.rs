//! The Transform: reads commits from each shard's log and applies them to that shard's copies.
//!
//! A feed delivers every commit up to some time and perhaps later ones, and none may be applied twice.
//! So a copy that was built with a feed of its own changes over at a time that the shared feed has not
//! reached in any commit: its own feed gives it all up to then, and the shared one all that is later.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use foldhash::HashMap;
use parking_lot::Mutex;
use twill_rowstore::{Drained, Feed, Store};
use twill_types::{PartitionId, ShardId, shard_of};

use crate::changes::Changes;
use crate::chunk::CHUNK_BYTES;
use crate::copy::ColumnCopy;
use crate::store::Shared;

#[derive(Default)]
pub(crate) struct Shard {
    /// Present only while the shard has copies, since it holds the log back.
    pub(crate) follower: Mutex<Option<Follower>>,
    /// The follower's copies have every commit up to this one.
    through: AtomicU64,
}

/// Copies of one shard, and the feed that keeps them fresh.
pub(crate) struct Follower {
    pub(crate) feed: Feed,
    pub(crate) copies: HashMap<PartitionId, Arc<ColumnCopy>>,
    /// No commit that the feed has delivered or vouched for is later.
    newest: u64,
}

#[derive(Default)]
struct Outcome {
    through: u64,
    changes: u64,
    changed: Vec<Arc<ColumnCopy>>,
    /// The partitions whose copies cannot follow the log any further, and must be built again.
    lost: Vec<PartitionId>,
}

struct Target<'a> {
    copy: &'a Arc<ColumnCopy>,
    buffer: Changes,
    is_lost: bool,
}

impl Target<'_> {
    /// Readers cannot see a commit in part, since each waits for `through` to pass its snapshot.
    fn flush(&mut self, horizon: u64) {
        let changes = std::mem::take(&mut self.buffer);
        if changes.len() > 0 && !self.is_lost {
            // A copy built under an ADD COLUMN that was rolled back may misread later rows. No
            // scan accepts such a copy, so all that matters is to survive it.
            let apply = AssertUnwindSafe(|| self.copy.apply(&changes, horizon));
            self.is_lost = catch_unwind(apply).is_err();
        }
    }
}

impl Follower {
    /// Brings the copies up to date with every snapshot that was taken before the call, but leaves out
    /// the commits after `last`. Only the copies that change cost any time.
    fn catch_up(&mut self, rows: &Store, last: u64) -> Outcome {
        let Self { feed, copies, newest } = self;
        let (mut targets, mut outcome, mut buffered) = (HashMap::default(), Outcome::default(), 0);
        let flush = |targets: &mut HashMap<PartitionId, Target>| {
            let horizon = rows.oldest_snapshot();
            targets.values_mut().for_each(|target| target.flush(horizon));
        };
        let drained = feed.drain(&|_| true, &mut |change| {
            *newest = change.timestamp.max(*newest);
            let Some(copy) = copies.get(&change.partition) else { return Ok(()) };
            if copy.joined_at() < change.timestamp && change.timestamp <= last {
                let start = || Target { copy, buffer: Changes::default(), is_lost: false };
                let target = targets.entry(change.partition).or_insert_with(start);
                target.is_lost |= change.row.is_some_and(|row| !copy.can_hold(row));
                target.buffer.push(change.timestamp, change.key, change.row);
                outcome.changes += 1;
                buffered += change.key.len() + change.row.map_or(0, <[u8]>::len);
                if buffered >= CHUNK_BYTES {
                    flush(&mut targets);
                    buffered = 0;
                }
            }
            Ok(())
        });
        let Ok(Drained::Through(through)) = drained else {
            return Outcome { lost: copies.keys().copied().collect(), ..outcome };
        };
        flush(&mut targets);
        (outcome.through, *newest) = (through, through.max(*newest));
        for (partition, target) in targets {
            match target.is_lost {
                true => outcome.lost.push(partition),
                false => outcome.changed.push(target.copy.clone()),
            }
        }
        outcome
    }

    /// For copies that nobody reads yet.
    fn catch_up_alone(&mut self, rows: &Store, last: u64) -> u64 {
        let outcome = self.catch_up(rows, last);
        outcome.lost.iter().for_each(|partition| drop(self.copies.remove(partition)));
        outcome.through
    }
}

impl Shared {
    /// The copy has every commit up to this one.
    pub(crate) fn through(&self, copy: &ColumnCopy) -> u64 {
        // In this order, since the shard goes on without a copy once that is retired.
        let followed = self.shards[shard_of(copy.partition)].through.load(SeqCst);
        copy.joined_at().max(if copy.is_retired.load(SeqCst) { 0 } else { followed })
    }

    /// Runs a shard's Transform, if `is_due` once it is this thread's turn.
    pub(crate) fn transform(&self, shard: ShardId, trigger: &AtomicU64, is_due: impl FnOnce(&Feed) -> bool) {
        let mut slot = self.shards[shard].follower.lock();
        if slot.as_ref().is_some_and(|follower| is_due(&follower.feed)) {
            self.advance(shard, &mut slot);
            trigger.fetch_add(1, Relaxed);
        }
    }

    fn advance(&self, shard: ShardId, slot: &mut Option<Follower>) {
        let Some(follower) = slot else { return };
        let outcome = follower.catch_up(&self.rows, u64::MAX);
        self.counters.transform_changes.fetch_add(outcome.changes, Relaxed);
        outcome.lost.iter().for_each(|&partition| self.retire(slot, partition));
        self.shards[shard].through.fetch_max(outcome.through, SeqCst);
        self.registry.lock().unsettled.extend(outcome.changed.into_iter().map(|copy| (copy.partition, copy)));
    }

    pub(crate) fn remove(&self, partition: PartitionId) {
        if let Some(shard) = self.shards.get(shard_of(partition)) {
            self.retire(&mut shard.follower.lock(), partition);
        }
    }

    fn retire(&self, slot: &mut Option<Follower>, partition: PartitionId) {
        let Some(copy) = slot.as_mut().and_then(|follower| follower.copies.remove(&partition)) else {
            return;
        };
        copy.is_retired.store(true, SeqCst);
        slot.take_if(|follower| follower.copies.is_empty());
        let mut registry = self.registry.lock();
        registry.copies.remove(&partition);
        registry.unsettled.remove(&partition);
        registry.needs_saving = true;
        self.changed.notify_all();
    }

    /// Brings copies of one shard up to date through their own feed, and hands them to the Transform.
    /// Returns how many could follow.
    pub(crate) fn admit(&self, shard: ShardId, copies: Vec<ColumnCopy>, feed: Feed) -> usize {
        let copies = copies.into_iter().map(|copy| (copy.partition, Arc::new(copy))).collect();
        let mut own = Follower { feed, copies, newest: 0 };
        // Most of the way is covered before the shard is held up.
        own.catch_up_alone(&self.rows, u64::MAX);
        let mut slot = self.shards[shard].follower.lock();
        self.advance(shard, &mut slot);
        let joined_at = match &*slot {
            None => own.catch_up_alone(&self.rows, u64::MAX),
            Some(shared) if self.rows.await_commit(shared.newest).is_ok() => {
                own.catch_up_alone(&self.rows, shared.newest);
                shared.newest
            }
            Some(_) => return 0,
        };
        let mut registry = self.registry.lock();
        for (&partition, copy) in &own.copies {
            copy.join_at(joined_at);
            registry.copies.insert(partition, copy.clone());
            registry.unsettled.insert(partition, copy.clone());
            registry.needs_saving |= !copy.restored;
        }
        self.changed.notify_all();
        let count = own.copies.len();
        match &mut *slot {
            Some(shared) => shared.copies.extend(own.copies),
            None => *slot = (count > 0).then_some(own),
        }
        count
    }
}
