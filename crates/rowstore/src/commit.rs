//! Commit, in one phase or two.
//!
//! ```text
//!   other shard:  part ─ sync ─┐                        ┌─ last part (not synced)
//!   coordinator:               └─ draw, decision ─ sync ┴─ shown, acknowledged
//! ```
//!
//! With changes on one shard there is only the lower line. Otherwise each other shard is *prepared*:
//! its changes are a durable stream that lacks its last part. The decision is the coordinator's own
//! commit record, with a list of those streams in front. A stream that no decision lists has aborted.
//!
//! Until the draw a prepared transaction is simply running, and no snapshot can include it. From the
//! draw it is *pending* on all its shards at once, and its row locks are gone. It stops being pending
//! only when its last parts are in the other logs, so a later change to one of its keys follows them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use smallvec::SmallVec;
use twill_log::Position;
use twill_types::{Result, ShardId, shard_of};

use crate::clock::Pending;
use crate::record::{Prepared, Record};
use crate::redo::Tally;
use crate::shard::Shard;
use crate::{Owner, Redo, Store, Timestamp};

/// The part of a transaction on a shard that does not coordinate it.
pub struct Branch {
    prepared: Prepared,
    tallies: Vec<Tally>,
}

/// A commit that is in its coordinator's log.
pub struct Logged {
    pub timestamp: Timestamp,
    shard: ShardId,
    end: Position,
}

impl Redo {
    /// The first phase, for a transaction with changes. It picks the coordinator, prepares the other
    /// shards, and waits for the commits up to `depends_on` that the coordinator's sync will not cover.
    pub fn prepare(&mut self, store: &Store, depends_on: Timestamp) -> Result<ShardId> {
        store.check_running()?;
        let largest = self.written_lanes().max_by_key(|(_, lane)| lane.length());
        let coordinator = largest.expect("there are changes").0;
        let mut ends = SmallVec::<[(&Shard, Position); 4]>::new();
        for (shard, lane) in store.shards.iter().zip(&mut self.lanes) {
            if shard.id != coordinator && lane.length() > 0 {
                ends.push((shard, lane.send(shard)?));
            }
        }
        // In turn: a thread for each sync costs more than it saves, and makes the groups smaller.
        ends.into_iter().try_for_each(|(shard, end)| store.sync(shard, end))?;
        store.await_pending(depends_on, |pending| pending.shard != coordinator)?;
        Ok(coordinator)
    }

    fn branches(&self, coordinator: ShardId) -> Option<Arc<[Branch]>> {
        let mut others = self.written_lanes().filter(|&(shard, _)| shard != coordinator).peekable();
        others.peek()?;
        let branches = others.map(|(shard, lane)| Branch {
            prepared: Prepared { shard, stream: lane.stream.expect("it is prepared"), length: lane.length() },
            tallies: self.tallies_on(shard).cloned().collect(),
        });
        Some(branches.collect())
    }

    fn tallies_on(&self, shard: ShardId) -> impl Iterator<Item = &Tally> {
        self.tallies.iter().filter(move |tally| shard_of(tally.partition.id) == shard)
    }

    /// Puts the commit in the coordinator's log, which releases the row locks. It counts as made only
    /// with [`Store::make_durable`].
    pub fn commit(&mut self, store: &Store, coordinator: ShardId, owner: &Owner) -> Result<Logged> {
        let (shard, lane) = (&store.shards[coordinator], &self.lanes[coordinator]);
        let (branches, mut decision) = (self.branches(coordinator), Vec::new());
        branches.iter().flat_map(|all| &**all).for_each(|branch| branch.prepared.encode(&mut decision));
        let changes = &lane.buffer;
        let record = match lane.stream {
            Some(stream) => Record::Part { stream, offset: lane.streamed, changes, last: true },
            None => Record::Commit(changes),
        };
        let appended = record.append_deciding(&shard.log, &decision, |position| {
            shard.count_commit(lane.stream, lane.length(), self.tallies_on(coordinator));
            shard.decided[usize::from(branches.is_some())].fetch_add(1, Relaxed);
            store.pool.clock.draw((coordinator, position), branches, |timestamp| {
                self.tallies
                    .iter()
                    .for_each(|tally| tally.partition.counts.last_commit.store(timestamp, SeqCst));
                owner.commit_at(timestamp);
            })
        })?;
        owner.wake_waiters();
        // Even if the sync fails these streams must not be aborted, as the decision may survive.
        self.lanes.iter_mut().filter(|lane| lane.length() > 0).for_each(|lane| lane.stream = None);
        self.abandon(store);
        Ok(Logged { timestamp: appended.stamp, shard: coordinator, end: appended.end })
    }
}

impl Shard {
    /// Call it under the log's lock, so that a checkpoint's counts agree with its cut.
    fn count_commit<'a>(
        &self,
        stream: Option<Position>,
        bytes: u64,
        tallies: impl Iterator<Item = &'a Tally>,
    ) {
        tallies.for_each(|tally| tally.partition.count(tally.growth, tally.changes));
        if let Some(stream) = stream {
            self.streams.lock().remove(&stream);
        }
        self.unsaved_bytes.fetch_add(bytes, Relaxed);
        self.commits.fetch_add(1, Relaxed);
    }
}

impl Store {
    /// Returns once the commit is durable and in every new snapshot.
    pub fn make_durable(&self, logged: &Logged) -> Result<()> {
        let shard = &self.shards[logged.shard];
        self.sync(shard, logged.end)?;
        if logged.timestamp > self.pool.clock.firm() {
            self.show_durable(shard);
        }
        Ok(())
    }

    /// Returns once every commit up to this one is durable and visible.
    #[inline]
    pub fn await_commit(&self, timestamp: Timestamp) -> Result<()> {
        self.await_pending(timestamp, |_| true)
    }

    /// As [`Self::await_commit`] for the commits that change a shard, which are then durable in its log.
    pub(crate) fn await_commits_on(&self, shard: &Shard, timestamp: Timestamp) -> Result<()> {
        self.await_pending(timestamp, |pending| {
            let mut branches = pending.branches.iter().flat_map(|all| &**all);
            pending.shard == shard.id || branches.any(|branch| branch.prepared.shard == shard.id)
        })?;
        self.sync_announcements(shard)
    }

    pub(crate) fn sync_announcements(&self, shard: &Shard) -> Result<()> {
        self.sync(shard, shard.announced.load(SeqCst))
    }

    #[inline]
    fn await_pending(&self, through: Timestamp, matters: impl Fn(&Pending) -> bool) -> Result<()> {
        let clock = &self.pool.clock;
        while through > 0
            && through > clock.firm()
            && let Some((shard, position)) = clock.last_pending(through, &matters)
        {
            self.sync(&self.shards[shard], position + 1)?;
            self.show_durable(&self.shards[shard]);
        }
        Ok(())
    }

    /// Ends the wait of the commits that a shard has made durable.
    fn show_durable(&self, shard: &Shard) {
        let (clock, durable) = (&self.pool.clock, shard.log.durable());
        if clock.show_unless_branched(shard.id, durable) {
            return;
        }
        let _in_order = shard.announcing.lock();
        for (timestamp, branches) in clock.decisions(shard.id, durable) {
            branches.iter().for_each(|branch| self.announce(branch, timestamp));
        }
        clock.show(shard.id, durable);
    }

    fn announce(&self, Branch { prepared, tallies }: &Branch, timestamp: Timestamp) {
        let shard = &self.shards[prepared.shard];
        let appended = prepared.last_part().append(&shard.log, |_| {
            shard.count_commit(Some(prepared.stream), prepared.length, tallies.iter());
            timestamp
        });
        // If that log has failed, the commit stands all the same. An end that is never reached keeps
        // checkpoints from dropping the decision, and the next start passes it on.
        let end = appended.map_err(|error| self.stop(error)).map_or(Position::MAX, |appended| appended.end);
        shard.announced.fetch_max(end, SeqCst);
    }

    pub(crate) fn sync(&self, shard: &Shard, end: Position) -> Result<()> {
        shard.log.sync(end).map_err(|error| self.stop(error))
    }

    /// A commit in doubt holds back collection and checkpoints everywhere, so no shard may go on.
    fn stop(&self, error: twill_types::Error) -> twill_types::Error {
        self.failure.get_or_init(|| error).clone()
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}
