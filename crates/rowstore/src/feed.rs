//! Reads committed transactions back from a shard's log, for recovery and for the column store.
//!
//! They come in the order of their last records. For any one key that is timestamp order, but a commit
//! that another shard decided can follow a later one. The parts of a stream after its first are only
//! noted as they pass and are read again at its commit, so memory stays small.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use twill_log::{Log, Position, Reader};
use twill_types::{Error, Result, ShardId};

use crate::codec::Input;
use crate::record::{LoggedChange, Prepared, Record};
use crate::shard::Shard;
use crate::{PartitionId, Store, Timestamp};

/// A place between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedPosition {
    /// The commits from here on are still to come.
    pub(crate) next: Position,
    /// None of those has a part before this.
    pub(crate) start: Position,
}

impl FeedPosition {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.next) << 64 | u128::from(self.start)).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { next: (both >> 64) as u64, start: both as u64 }
    }
}

pub(crate) enum Event<'a> {
    Change(Timestamp, LoggedChange<'a>),
    Drop(PartitionId),
    /// This shard decided that another's stream commits.
    Decision(Timestamp, Prepared),
}

struct Stream {
    /// Most streams are prepared transactions, which have no other.
    first_part: Vec<u8>,
    /// The position and offset of each part that still counts.
    parts: Vec<(Position, u64)>,
}

pub(crate) struct Replay {
    reader: Reader,
    cursor: Position,
    skip_before: Position,
    streams: BTreeMap<Position, Stream>,
    pub last_commit: Timestamp,
}

impl Replay {
    pub fn new(log: &Log, from: FeedPosition) -> Self {
        let (cursor, skip_before) = (from.start, from.next);
        Self { reader: log.reader(), cursor, skip_before, streams: BTreeMap::new(), last_commit: 0 }
    }

    pub fn is_open(&self, stream: Position) -> bool {
        self.streams.contains_key(&stream)
    }

    fn position(&self) -> FeedPosition {
        let start = self.streams.keys().next().copied().unwrap_or(self.cursor);
        FeedPosition { next: self.cursor.max(self.skip_before), start }
    }

    /// Goes on to the end of what is durable. After an error it is before the record that failed.
    pub fn run(&mut self, log: &Log, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let durable = log.durable();
        while self.cursor < durable {
            let found = self.reader.read(self.cursor, durable)?;
            let (is_new, timestamp) = (self.cursor >= self.skip_before, found.stamp);
            let (record, mut decision) = Record::decode(found.payload)?;
            while is_new && !decision.0.is_empty() {
                visit(Event::Decision(timestamp, Prepared::decode(&mut decision)?))?;
            }
            match record {
                Record::Commit(changes) if is_new => deliver(timestamp, changes, &mut visit)?,
                Record::FirstPart(changes) => {
                    let stream = Stream { first_part: changes.to_vec(), parts: vec![(self.cursor, 0)] };
                    self.streams.insert(self.cursor, stream);
                }
                Record::Part { stream, offset, last, changes } => {
                    if let Some(Stream { first_part, parts }) = self.streams.get_mut(&stream) {
                        parts.truncate(parts.partition_point(|&(_, start)| start < offset));
                        parts.push((self.cursor, offset));
                        if last && is_new {
                            let at_hand = [(stream, &first_part[..]), (self.cursor, changes)];
                            deliver_parts(log, timestamp, parts, at_hand, &mut visit)?;
                        }
                    }
                    if last {
                        self.streams.remove(&stream);
                    }
                }
                Record::Abort(stream) => drop(self.streams.remove(&stream)),
                Record::Drop(partition) if is_new => visit(Event::Drop(partition))?,
                Record::Start => self.streams.clear(),
                Record::Commit(_) | Record::Drop(_) => {}
            }
            self.last_commit = self.last_commit.max(timestamp);
            self.cursor = found.end;
        }
        Ok(())
    }
}

fn deliver(timestamp: Timestamp, changes: &[u8], visit: &mut impl FnMut(Event) -> Result<()>) -> Result<()> {
    let mut input = Input(changes);
    while !input.0.is_empty() {
        visit(Event::Change(timestamp, LoggedChange::decode(&mut input)?))?;
    }
    Ok(())
}

fn deliver_parts(
    log: &Log,
    timestamp: Timestamp,
    parts: &[(Position, u64)],
    at_hand: [(Position, &[u8]); 2],
    visit: &mut impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let mut reader = log.reader();
    for (place, &(position, offset)) in parts.iter().enumerate() {
        let changes = match at_hand.iter().find(|(own, _)| *own == position) {
            Some(&(_, changes)) => changes,
            None => match Record::decode(reader.read(position, log.durable())?.payload)?.0 {
                Record::Part { changes, .. } => changes,
                _ => return Err(Error::internal("a part of a transaction has changed in the log")),
            },
        };
        let length = parts.get(place + 1).map_or(changes.len(), |&(_, next)| (next - offset) as usize);
        deliver(timestamp, &changes[..length], visit)?;
    }
    Ok(())
}

/// One change of a committed transaction.
pub struct Change<'a> {
    pub timestamp: Timestamp,
    pub partition: PartitionId,
    pub key: &'a [u8],
    /// `None` for a deletion.
    pub row: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drained {
    /// Every commit up to this one has been delivered. With several shards, some later ones may have too.
    Through(Timestamp),
    /// It fell so far behind that the log was trimmed. What it delivered may end within a commit.
    Overrun,
}

/// Tails a shard's log, and holds back its trimming within [`crate::Options::retained_log_bytes`].
pub struct Feed {
    store: Arc<Store>,
    shard: ShardId,
    replay: Replay,
    hold: Arc<AtomicU64>,
}

impl Store {
    /// A feed of every commit on a shard that a snapshot taken after this call does not see, and
    /// perhaps more.
    pub fn feed(self: &Arc<Self>, shard: ShardId) -> Result<Feed> {
        loop {
            if let Some(feed) = self.feed_at(shard, self.cut(self.shard(shard)?, || ())?.0)? {
                return Ok(feed);
            }
        }
    }

    /// Resumes a feed, unless the log no longer reaches back to it.
    pub fn feed_at(self: &Arc<Self>, shard: ShardId, position: FeedPosition) -> Result<Option<Feed>> {
        let Shard { log, log_holds, .. } = self.shard(shard)?;
        let hold = Arc::new(AtomicU64::new(position.start));
        // Trimming holds this lock too.
        let mut holds = log_holds.lock();
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Arc::downgrade(&hold));
        let reachable = log.start() <= position.start && position.next <= log.durable();
        Ok(reachable.then(|| Feed { store: self.clone(), shard, replay: Replay::new(log, position), hold }))
    }
}

impl Feed {
    /// Delivers the changes to the wanted partitions of at least every commit that is visible now.
    pub fn drain(
        &mut self,
        wanted: &dyn Fn(PartitionId) -> bool,
        visit: &mut dyn FnMut(Change) -> Result<()>,
    ) -> Result<Drained> {
        let (now, shard) = (self.store.now(), &self.store.shards[self.shard]);
        self.store.await_commits_on(shard, now)?;
        let result = self.replay.run(&shard.log, |event| match event {
            Event::Change(timestamp, LoggedChange { partition, key, value, .. }) if wanted(partition) => {
                visit(Change { timestamp, partition, key, row: value })
            }
            _ => Ok(()),
        });
        let start = self.position().start;
        self.hold.store(start, Relaxed);
        // The only log is in timestamp order.
        let through = if self.store.shards.len() == 1 { now.max(self.replay.last_commit) } else { now };
        match result {
            Err(_) if start < shard.log.start() => Ok(Drained::Overrun),
            result => result.map(|()| Drained::Through(through)),
        }
    }

    pub fn position(&self) -> FeedPosition {
        self.replay.position()
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.store.shards[self.shard].log.durable().saturating_sub(self.replay.cursor)
    }
}
