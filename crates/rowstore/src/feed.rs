//! Reads committed transactions back from the log, for recovery and for the column store.
//!
//! Timestamps are drawn in log order, so that is the order in which they come. The parts of a large
//! transaction are only noted as they pass and are read again at its commit, so memory stays small.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use twill_log::{Log, Position, Reader};
use twill_types::{Error, Result};

use crate::codec::Input;
use crate::redo::{LoggedChange, Record};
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
}

pub(crate) struct Replay {
    reader: Reader,
    cursor: Position,
    skip_before: Position,
    /// The position and offset of each part that still counts, by stream.
    streams: BTreeMap<Position, Vec<(Position, u64)>>,
    pub last_commit: Timestamp,
}

impl Replay {
    pub fn new(log: &Log, from: FeedPosition) -> Self {
        let (cursor, skip_before) = (from.start, from.next);
        Self { reader: log.reader(), cursor, skip_before, streams: BTreeMap::new(), last_commit: 0 }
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
            match Record::decode(found.payload)? {
                Record::Commit(changes) if is_new => deliver(timestamp, changes, &mut visit)?,
                Record::FirstPart(_) => drop(self.streams.insert(self.cursor, vec![(self.cursor, 0)])),
                Record::Part { stream, offset, last, .. } => {
                    if let Some(parts) = self.streams.get_mut(&stream) {
                        parts.truncate(parts.partition_point(|&(_, start)| start < offset));
                        parts.push((self.cursor, offset));
                        if last && is_new {
                            deliver_parts(log, timestamp, parts, &mut visit)?;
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
    visit: &mut impl FnMut(Event) -> Result<()>,
) -> Result<()> {
    let mut reader = log.reader();
    for (place, &(position, offset)) in parts.iter().enumerate() {
        let record = Record::decode(reader.read(position, log.durable())?.payload)?;
        let (Record::FirstPart(changes) | Record::Part { changes, .. }) = record else {
            return Err(Error::internal("a part of a transaction has changed in the log"));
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
    /// Every commit up to this one has been delivered.
    Through(Timestamp),
    /// It fell so far behind that the log was trimmed. What it delivered may end within a commit.
    Overrun,
}

/// Tails the log, and holds back its trimming within [`crate::Options::retained_log_bytes`].
pub struct Feed {
    store: Arc<Store>,
    replay: Replay,
    hold: Arc<AtomicU64>,
}

impl Store {
    /// A feed of every commit that a snapshot taken after this call does not see, and perhaps more.
    pub fn feed(self: &Arc<Self>) -> Result<Feed> {
        loop {
            if let Some(feed) = self.feed_at(self.cut(|| ())?.0)? {
                return Ok(feed);
            }
        }
    }

    /// Resumes a feed, unless the log no longer reaches back to it.
    pub fn feed_at(self: &Arc<Self>, position: FeedPosition) -> Result<Option<Feed>> {
        let hold = Arc::new(AtomicU64::new(position.start));
        // Trimming holds this lock too.
        let mut holds = self.log_holds.lock();
        holds.retain(|hold| hold.strong_count() > 0);
        holds.push(Arc::downgrade(&hold));
        let reachable = self.log.start() <= position.start && position.next <= self.log.durable();
        Ok(reachable.then(|| Feed { store: self.clone(), replay: Replay::new(&self.log, position), hold }))
    }
}

impl Feed {
    /// Delivers the changes to the wanted partitions of at least every commit that is visible now.
    pub fn drain(
        &mut self,
        wanted: &dyn Fn(PartitionId) -> bool,
        visit: &mut dyn FnMut(Change) -> Result<()>,
    ) -> Result<Drained> {
        let now = self.store.now();
        let result = self.replay.run(&self.store.log, |event| match event {
            Event::Change(timestamp, LoggedChange { partition, key, value, .. }) if wanted(partition) => {
                visit(Change { timestamp, partition, key, row: value })
            }
            _ => Ok(()),
        });
        let start = self.position().start;
        self.hold.store(start, Relaxed);
        match result {
            Err(_) if start < self.store.log.start() => Ok(Drained::Overrun),
            result => result.map(|()| Drained::Through(now.max(self.replay.last_commit))),
        }
    }

    pub fn position(&self) -> FeedPosition {
        self.replay.position()
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.store.log.durable().saturating_sub(self.replay.cursor)
    }
}
