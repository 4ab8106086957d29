//! What a transaction puts in the log, and how it commits.
//!
//! A small transaction is one record. A large one is a *stream*, named by the position of its first
//! part. Each later record says at which offset of the stream's changes it starts, and an offset
//! that goes back drops what followed, which is how a rollback to a savepoint is logged.
//!
//! | Record       | After the kind                | Stamp     |
//! | ------------ | ----------------------------- | --------- |
//! | `Commit`     | changes                       | timestamp |
//! | `FirstPart`  | changes                       |           |
//! | `Part`       | stream, offset, changes       |           |
//! | `LastPart`   | stream, offset, changes       | timestamp |
//! | `Abort`      | stream                        |           |
//! | `Drop`       | partition                     |           |
//! | `Start`      | nothing; ends all streams     |           |
//!
//! A change is its kind, partition and key, and then the value unless it is a deletion.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use smallvec::SmallVec;
use twill_log::{Appended, Position};
use twill_types::{Result, bail};

use crate::codec::{Input, put_bytes, put_number};
use crate::{Owner, Partition, PartitionId, Store, Timestamp};

#[derive(Clone, Copy)]
pub enum Record<'a> {
    Commit(&'a [u8]),
    FirstPart(&'a [u8]),
    Part { stream: Position, offset: u64, changes: &'a [u8], last: bool },
    Abort(Position),
    Drop(PartitionId),
    Start,
}

impl<'a> Record<'a> {
    pub fn append(self, store: &Store, stamp: impl FnOnce(Position) -> u64) -> Result<Appended> {
        let (numbers, changes): (&[u64], &[u8]) = match self {
            Self::Commit(changes) => return store.log.append(&[&[1], changes], stamp),
            Self::FirstPart(changes) => (&[2], changes),
            Self::Part { stream, offset, changes, last } => (&[3 + u64::from(last), stream, offset], changes),
            Self::Abort(stream) => (&[5, stream], &[]),
            Self::Drop(partition) => (&[6, partition], &[]),
            Self::Start => (&[7], &[]),
        };
        let mut front = Vec::new();
        numbers.iter().for_each(|&number| put_number(&mut front, number));
        store.log.append(&[&front, changes], stamp)
    }

    pub fn decode(payload: &'a [u8]) -> Result<Self> {
        let mut input = Input(payload);
        Ok(match input.number()? {
            1 => Self::Commit(input.0),
            2 => Self::FirstPart(input.0),
            kind @ (3 | 4) => Self::Part {
                stream: input.number()?,
                offset: input.number()?,
                changes: input.0,
                last: kind == 4,
            },
            5 => Self::Abort(input.number()?),
            6 => Self::Drop(input.number()?),
            7 => Self::Start,
            kind => bail!(DATA_CORRUPTED, "the log has a record of unknown kind {kind}"),
        })
    }
}

pub struct LoggedChange<'a> {
    pub partition: PartitionId,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
    /// What it adds to the number of rows. The stored kind is one more than this.
    pub growth: i64,
}

impl<'a> LoggedChange<'a> {
    #[inline]
    pub fn decode(input: &mut Input<'a>) -> Result<Self> {
        let (growth, partition, key) = (input.number()? as i64 - 1, input.number()?, input.bytes()?);
        Ok(Self { partition, key, value: if growth < 0 { None } else { Some(input.bytes()?) }, growth })
    }
}

/// The changes of one transaction. It is empty again after [`Redo::commit`] or [`Redo::abandon`].
#[derive(Default)]
pub struct Redo {
    buffer: Vec<u8>,
    stream: Option<Position>,
    /// The offset at which `buffer` starts.
    streamed: u64,
    partitions: Vec<Arc<Partition>>,
    /// For each of `partitions`, the growth and the number of changes.
    tallies: SmallVec<[(i64, u64); 8]>,
}

pub struct RedoMark {
    offset: u64,
    tallies: SmallVec<[(i64, u64); 8]>,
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
        let growth = i64::from(value.is_some()) - i64::from(existed);
        let place =
            self.partitions.iter().rposition(|known| Arc::ptr_eq(known, partition)).unwrap_or_else(|| {
                self.partitions.push(partition.clone());
                self.tallies.push((0, 0));
                self.partitions.len() - 1
            });
        self.tallies[place].0 += growth;
        self.tallies[place].1 += 1;
        put_number(&mut self.buffer, (growth + 1) as u64);
        put_number(&mut self.buffer, partition.id);
        put_bytes(&mut self.buffer, key);
        if let Some(value) = value {
            put_bytes(&mut self.buffer, value);
        }
        if self.buffer.len() >= store.options.part_bytes { self.stream_part(store) } else { Ok(()) }
    }

    fn stream_part(&mut self, store: &Store) -> Result<()> {
        let changes = &self.buffer;
        match self.stream {
            Some(stream) => {
                Record::Part { stream, offset: self.streamed, changes, last: false }.append(store, |_| 0)?;
            }
            None => {
                let register = |position| {
                    store.streams.lock().insert(position);
                    0
                };
                self.stream = Some(Record::FirstPart(changes).append(store, register)?.position);
            }
        }
        self.streamed += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub fn has_written(&self, partition: PartitionId) -> bool {
        self.partitions.iter().any(|known| known.id == partition)
    }

    /// The size of its changes.
    pub fn length(&self) -> u64 {
        self.streamed + self.buffer.len() as u64
    }

    pub fn mark(&self) -> RedoMark {
        RedoMark { offset: self.length(), tallies: SmallVec::from_slice(&self.tallies) }
    }

    pub fn rewind(&mut self, mark: &RedoMark) {
        self.streamed = self.streamed.min(mark.offset);
        self.buffer.truncate((mark.offset - self.streamed) as usize);
        self.partitions.truncate(mark.tallies.len());
        self.tallies.clone_from(&mark.tallies);
    }

    /// Puts the commit in the log, which releases the row locks. It counts as made, and becomes
    /// visible, only with [`Store::make_durable`].
    pub fn commit(&mut self, store: &Store, owner: &Owner) -> Result<Appended> {
        let changes = &self.buffer;
        let record = match self.stream {
            Some(stream) => Record::Part { stream, offset: self.streamed, changes, last: true },
            None => Record::Commit(changes),
        };
        let appended = record.append(store, |_| {
            let timestamp = store.pool.clock.draw();
            for (partition, &(growth, changes)) in self.partitions.iter().zip(&self.tallies) {
                partition.count(timestamp, growth, changes);
            }
            if let Some(stream) = self.stream {
                store.streams.lock().remove(&stream);
            }
            store.unsaved_bytes.fetch_add(self.streamed + changes.len() as u64, Relaxed);
            owner.commit_at(timestamp);
            timestamp
        })?;
        owner.wake_waiters();
        self.stream = None;
        self.abandon(store);
        Ok(appended)
    }

    pub fn abandon(&mut self, store: &Store) {
        if let Some(stream) = self.stream.take() {
            // Without this record, readers of the log forget the stream at the next start.
            let _ = Record::Abort(stream).append(store, |_| 0);
            store.streams.lock().remove(&stream);
        }
        self.buffer.clear();
        self.buffer.shrink_to(16 << 10);
        self.streamed = 0;
        self.partitions.clear();
        self.tallies.clear();
    }
}

impl Partition {
    pub(crate) fn count(&self, timestamp: Timestamp, growth: i64, changes: u64) {
        self.counts.rows.fetch_add(growth as u64, Relaxed);
        self.counts.changes.fetch_add(changes, Relaxed);
        self.counts.last_commit.store(timestamp, SeqCst);
    }
}
