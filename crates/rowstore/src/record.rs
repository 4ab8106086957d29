//! The records that the store puts in a shard's log.
//!
//! A small transaction on one shard is one record. Any other is a *stream*, named by the position of
//! its first part. Each later record says at which offset of the stream's changes it starts, and an
//! offset that goes back drops what followed, which is how a rollback to a savepoint is logged.
//!
//! | Record       | After the kind                               | Stamp     |
//! | ------------ | -------------------------------------------- | --------- |
//! | `Commit`     | changes                                      | timestamp |
//! | `FirstPart`  | changes                                      |           |
//! | `Part`       | stream, offset, changes                      |           |
//! | `LastPart`   | stream, offset, changes                      | timestamp |
//! | `Abort`      | stream                                       |           |
//! | `Drop`       | partition                                    |           |
//! | `Start`      | nothing; ends all streams                    |           |
//! | `Decision`   | other shards' streams, `Commit` or `LastPart` | timestamp |
//!
//! A change is its kind, partition and key, and then the value unless it is a deletion.

use twill_log::{Appended, Log, Position};
use twill_types::{Result, ShardId, bail};

use crate::PartitionId;
use crate::codec::{Input, put_bytes, put_number};

const DECISION: u8 = 8;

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
    pub fn append(self, log: &Log, stamp: impl FnOnce(Position) -> u64) -> Result<Appended> {
        self.append_deciding(log, &[], stamp)
    }

    /// `decision` lists the [`Prepared`] streams that commit with it.
    pub fn append_deciding(
        self,
        log: &Log,
        decision: &[u8],
        stamp: impl FnOnce(Position) -> u64,
    ) -> Result<Appended> {
        let (numbers, changes): (&[u64], &[u8]) = match self {
            Self::Commit(changes) if decision.is_empty() => return log.append(&[&[1], changes], stamp),
            Self::Commit(changes) => (&[1], changes),
            Self::FirstPart(changes) => (&[2], changes),
            Self::Part { stream, offset, changes, last } => (&[3 + u64::from(last), stream, offset], changes),
            Self::Abort(stream) => (&[5, stream], &[]),
            Self::Drop(partition) => (&[6, partition], &[]),
            Self::Start => (&[7], &[]),
        };
        let mut front = Vec::new();
        if !decision.is_empty() {
            front.push(DECISION);
            put_bytes(&mut front, decision);
        }
        numbers.iter().for_each(|&number| put_number(&mut front, number));
        log.append(&[&front, changes], stamp)
    }

    /// Also returns the decision, which is empty for most.
    pub fn decode(payload: &'a [u8]) -> Result<(Self, Input<'a>)> {
        let mut input = Input(payload.strip_prefix(&[DECISION]).unwrap_or(payload));
        let decision = if input.0.len() < payload.len() { input.bytes()? } else { &[] };
        Ok((Self::decode_plain(input)?, Input(decision)))
    }

    fn decode_plain(mut input: Input<'a>) -> Result<Self> {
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

/// A durable stream that waits for the decision of another shard.
#[derive(Clone, Copy)]
pub struct Prepared {
    pub shard: ShardId,
    pub stream: Position,
    pub length: u64,
}

impl Prepared {
    pub fn encode(self, out: &mut Vec<u8>) {
        [self.shard as u64, self.stream, self.length].into_iter().for_each(|number| put_number(out, number));
    }

    pub fn decode(input: &mut Input) -> Result<Self> {
        Ok(Self { shard: input.number()? as ShardId, stream: input.number()?, length: input.number()? })
    }

    /// The record that commits it.
    pub fn last_part(self) -> Record<'static> {
        Record::Part { stream: self.stream, offset: self.length, changes: &[], last: true }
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
