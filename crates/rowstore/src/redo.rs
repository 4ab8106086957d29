//! What a transaction has changed, on its way to the logs.
//!
//! Each shard's changes gather in a *lane*, and go to its log early if there are many. Each partition
//! has a *tally*. The first change to a partition after a mark puts the old state of its tally and
//! lane in a journal, so a mark costs nothing and going back costs what was done since.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use twill_log::Position;
use twill_types::{Error, Result, ShardId, shard_of};

use crate::codec::{Input, put_bytes, put_number};
use crate::record::LoggedChange;
use crate::record::Record;
use crate::shard::Shard;
use crate::{Partition, PartitionId, Store};

/// How many entries the lists keep room for between transactions.
const SPARE_ENTRIES: usize = 64;

/// The changes of one transaction. It is empty again after [`Redo::commit`] or [`Redo::abandon`].
#[derive(Default)]
pub struct Redo {
    /// By shard.
    pub(crate) lanes: Vec<Lane>,
    pub(crate) tallies: Vec<Tally>,
    places: HashMap<PartitionId, usize>,
    journal: Vec<Entry>,
    /// How many entries came before those in `journal`, and before the last mark.
    forgotten: u64,
    marked: u64,
    recorded: u64,
}

#[derive(Default)]
pub(crate) struct Lane {
    pub buffer: Vec<u8>,
    pub stream: Option<Position>,
    /// The offset at which `buffer` starts.
    pub streamed: u64,
    /// Another thread has its content.
    is_lent: bool,
}

#[derive(Clone)]
pub(crate) struct Tally {
    pub partition: Arc<Partition>,
    pub growth: i64,
    pub changes: u64,
    /// The number of its last entry in the journal, counted from 1.
    entry: u64,
}

struct Entry {
    place: usize,
    growth: i64,
    changes: u64,
    lane_length: u64,
}

#[derive(Clone, Copy)]
pub struct RedoMark(u64);

impl Lane {
    pub fn length(&self) -> u64 {
        self.streamed + self.buffer.len() as u64
    }

    /// Appends the buffer to the log as a part, and returns where that ends.
    pub fn send(&mut self, shard: &Shard) -> Result<Position> {
        let changes = &self.buffer;
        let appended = match self.stream {
            Some(stream) => {
                Record::Part { stream, offset: self.streamed, changes, last: false }.append(&shard.log, |_| 0)
            }
            None => Record::FirstPart(changes).append(&shard.log, |position| {
                shard.streams.lock().insert(position);
                0
            }),
        }?;
        self.stream.get_or_insert(appended.position);
        self.streamed += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(appended.end)
    }
}

impl Redo {
    /// Notes a change that was made in the buffer. `existed` tells whether the key had a value.
    #[inline]
    pub fn record(
        &mut self,
        store: &Store,
        partition: &Arc<Partition>,
        (key, value): (&[u8], Option<&[u8]>),
        existed: bool,
    ) -> Result<()> {
        let (shard, growth) = (shard_of(partition.id), i64::from(value.is_some()) - i64::from(existed));
        let lane_length = self.lane(shard)?.length();
        self.add(partition, growth, 1, lane_length);
        let lane = &mut self.lanes[shard];
        put_number(&mut lane.buffer, (growth + 1) as u64);
        put_number(&mut lane.buffer, partition.id);
        put_bytes(&mut lane.buffer, key);
        if let Some(value) = value {
            put_bytes(&mut lane.buffer, value);
        }
        if lane.buffer.len() >= store.options.part_bytes {
            lane.send(&store.shards[shard])?;
        }
        Ok(())
    }

    #[inline]
    fn lane(&mut self, shard: ShardId) -> Result<&mut Lane> {
        if self.lanes.len() <= shard {
            self.lanes.resize_with(shard + 1, Lane::default);
        }
        let lane = Some(&mut self.lanes[shard]).filter(|lane| !lane.is_lent);
        lane.ok_or_else(|| Error::internal("two threads of a statement write to one shard"))
    }

    #[inline]
    fn add(&mut self, partition: &Arc<Partition>, growth: i64, changes: u64, lane_length: u64) {
        let place = *self.places.entry(partition.id).or_insert_with(|| {
            self.tallies.push(Tally { partition: partition.clone(), growth: 0, changes: 0, entry: 0 });
            self.tallies.len() - 1
        });
        let tally = &mut self.tallies[place];
        if tally.entry <= self.marked {
            self.journal.push(Entry { place, growth: tally.growth, changes: tally.changes, lane_length });
            tally.entry = self.forgotten + self.journal.len() as u64;
        }
        tally.growth += growth;
        tally.changes += changes;
        self.recorded += changes;
    }

    pub(crate) fn written_lanes(&self) -> impl Iterator<Item = (ShardId, &Lane)> {
        self.lanes.iter().enumerate().filter(|(_, lane)| lane.length() > 0)
    }

    pub fn spans_shards(&self) -> bool {
        self.written_lanes().nth(1).is_some()
    }

    /// Visits new values, and leaves a shard's others once `visit` returns false.
    pub fn for_each_unsent(&self, visit: &mut dyn FnMut(PartitionId, &[u8]) -> bool) {
        for lane in &self.lanes {
            let mut input = Input(&lane.buffer);
            while !input.0.is_empty()
                && let Ok(change) = LoggedChange::decode(&mut input)
                && change.value.is_none_or(|value| visit(change.partition, value))
            {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tallies.is_empty()
    }

    pub fn has_written(&self, partition: PartitionId) -> bool {
        self.places.contains_key(&partition)
    }

    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.tallies.iter().map(|tally| tally.partition.id)
    }

    /// Grows with every change.
    pub fn recorded(&self) -> u64 {
        self.recorded
    }

    #[inline]
    pub fn mark(&mut self) -> RedoMark {
        self.marked = self.forgotten + self.journal.len() as u64;
        RedoMark(self.marked)
    }

    /// None of the marks so far will be gone back to.
    #[inline]
    pub fn forget_marks(&mut self) {
        self.forgotten += self.journal.len() as u64;
        self.journal.clear();
    }

    pub fn rewind(&mut self, mark: RedoMark) {
        let kept = (mark.0.saturating_sub(self.forgotten) as usize).min(self.journal.len());
        for Entry { place, growth, changes, lane_length } in self.journal.drain(kept..).rev() {
            let tally = &mut self.tallies[place];
            (tally.growth, tally.changes, tally.entry) = (growth, changes, 0);
            let lane = &mut self.lanes[shard_of(tally.partition.id)];
            lane.streamed = lane.streamed.min(lane_length);
            lane.buffer.truncate((lane_length - lane.streamed) as usize);
            if changes == 0 {
                self.places.remove(&tally.partition.id);
                self.tallies.truncate(place);
            }
        }
        self.mark();
    }

    pub fn is_lending(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_lent)
    }

    /// A redo in which another thread goes on with one shard's changes, until [`Self::take_back`].
    pub fn lend(&mut self, shard: ShardId) -> Result<Self> {
        let mut loan = Self::default();
        *loan.lane(shard)? = std::mem::replace(self.lane(shard)?, Lane { is_lent: true, ..Lane::default() });
        Ok(loan)
    }

    pub fn take_back(&mut self, shard: ShardId, mut loan: Self) {
        self.lanes[shard] = std::mem::take(&mut loan.lanes[shard]);
        let Some(first) = loan.journal.first() else { return };
        for tally in &loan.tallies {
            self.add(&tally.partition, tally.growth, tally.changes, first.lane_length);
        }
    }

    pub fn abandon(&mut self, store: &Store) {
        for (lane, shard) in self.lanes.iter_mut().zip(&store.shards) {
            if let Some(stream) = lane.stream.take() {
                // Without this record, readers of the log forget the stream at the next start.
                let _ = Record::Abort(stream).append(&shard.log, |_| 0);
                shard.streams.lock().remove(&stream);
            }
            lane.buffer.clear();
            lane.buffer.shrink_to(16 << 10);
            lane.streamed = 0;
        }
        if self.recorded > 0 {
            self.forget_marks();
            self.tallies.clear();
            self.places.clear();
            self.journal.shrink_to(SPARE_ENTRIES);
            self.tallies.shrink_to(SPARE_ENTRIES);
            self.places.shrink_to(SPARE_ENTRIES);
            self.recorded = 0;
        }
    }
}

impl Partition {
    pub(crate) fn count(&self, growth: i64, changes: u64) {
        self.counts.rows.fetch_add(growth as u64, Relaxed);
        self.counts.changes.fetch_add(changes, Relaxed);
    }

    pub(crate) fn row_count(&self) -> u64 {
        (self.counts.rows.load(Relaxed) as i64).max(0) as u64
    }
}
