//! A statement's row locks and changes. Each waits for the locks in its way, and a change that is
//! made goes to the transaction's redo.

use twill_rowstore::{Action, Outcome, PartitionId, Request, Strength, Timestamp, View};
use twill_types::{Error, Result};

use crate::Statement;
use crate::waits::{Obstacle, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locked {
    /// Also when the statement has become stale.
    Yes,
    /// Another transaction holds it, and the caller would not wait.
    Busy,
    /// This statement has changed the row already.
    Repeated,
    Missing,
}

/// The parts of a request that vary.
#[derive(Clone, Copy)]
struct Ask<'a> {
    action: Action<'a>,
    strength: Strength,
    known: Option<Option<&'a [u8]>>,
    /// A commit after the snapshot does not make it stale.
    at_latest: bool,
    waits: bool,
}

impl<'a> Ask<'a> {
    fn new(action: Action<'a>) -> Self {
        Self { action, strength: Strength::Update, known: None, at_latest: false, waits: true }
    }
}

impl Statement {
    fn ask(&self, partition: PartitionId, key: &[u8], ask: Ask, probed: &mut Vec<u8>) -> Result<Outcome> {
        let state = self.state();
        state.check_open()?;
        state.seat.store().relieve()?;
        if let Some(fork) = &state.fork {
            fork.check_may_write(partition)?;
        }
        let partition = match (state.seat.partition(partition), ask.action) {
            (Some(partition), _) => partition,
            (None, Action::Insert(_) | Action::Put(_)) => state.seat.create_partition(partition)?,
            (None, _) => return Ok(Outcome::Missing),
        };
        let view =
            if ask.at_latest { View { timestamp: Timestamp::MAX, ..self.view() } } else { self.view() };
        let mut wait = None;
        loop {
            let (mut books, mut newest) = (state.books(), state.depends_on.get());
            let Ask { action, strength, known, .. } = ask;
            let request = Request { view, action, strength, known, marks: &books.marks };
            let outcome = partition.apply(key, &request, &mut newest, probed)?;
            state.depends_on.set(newest);
            if let (Some(fork), Outcome::Blocked(_) | Outcome::Stale) = (&state.fork, &outcome) {
                return Err(fork.give_up());
            }
            match (outcome, action) {
                (Outcome::Blocked(claim), _) if ask.waits => {
                    drop(books);
                    wait.get_or_insert_with(|| Wait::new(&state.seat))
                        .sleep(vec![(Obstacle::RowLock, claim)])?;
                }
                (Outcome::Stale, _) if !self.can_restart => {
                    return Err(state.serialization_failure("concurrent update"));
                }
                (Outcome::Stale, _) => {
                    self.is_stale.set(true);
                    return Ok(Outcome::Stale);
                }
                (outcome @ Outcome::Done { existed }, Action::Delete) => {
                    return books
                        .redo
                        .record(state.seat.store(), &partition, (key, None), existed)
                        .map(|()| outcome);
                }
                (
                    outcome @ Outcome::Done { existed },
                    Action::Insert(value) | Action::Update(value) | Action::Put(value),
                ) => {
                    let change = (key, Some(value));
                    return books
                        .redo
                        .record(state.seat.store(), &partition, change, existed)
                        .map(|()| outcome);
                }
                (outcome, _) => return Ok(outcome),
            }
        }
    }

    fn is_done(&self, partition: PartitionId, key: &[u8], ask: Ask) -> Result<bool> {
        Ok(matches!(self.ask(partition, key, ask, &mut Vec::new())?, Outcome::Done { .. }))
    }

    /// Acts on the newest version, whatever the snapshot.
    pub(crate) fn overwrite(&self, partition: PartitionId, key: &[u8], action: Action) -> Result<bool> {
        self.is_done(partition, key, Ask { at_latest: true, ..Ask::new(action) })
    }

    pub fn lock(
        &self,
        partition: PartitionId,
        key: &[u8],
        strength: Strength,
        waits: bool,
    ) -> Result<Locked> {
        let ask = Ask { strength, waits, ..Ask::new(Action::Lock) };
        Ok(match self.ask(partition, key, ask, &mut Vec::new())? {
            Outcome::Done { .. } | Outcome::Stale => Locked::Yes,
            Outcome::Blocked(_) => Locked::Busy,
            Outcome::Repeated => Locked::Repeated,
            Outcome::Missing | Outcome::Exists { .. } => Locked::Missing,
        })
    }

    /// Changes a row that it sees, or deletes it if there is no `value`. Returns false if it has
    /// changed the row before, or is stale.
    pub fn change(
        &self,
        partition: PartitionId,
        key: &[u8],
        value: Option<&[u8]>,
        strength: Strength,
    ) -> Result<bool> {
        if self.is_stale() {
            return self.lock(partition, key, strength, true).map(|_| false);
        }
        self.is_done(
            partition,
            key,
            Ask { strength, ..Ask::new(value.map_or(Action::Delete, Action::Update)) },
        )
    }

    /// Returns false if the key has a value, whether or not it sees that.
    pub fn insert(&self, partition: PartitionId, key: &[u8], value: &[u8]) -> Result<bool> {
        self.collides(partition, key, Action::Insert(value), &mut Vec::new()).map(|collides| !collides)
    }

    /// Whether an insert would fail. It waits as one does, but writes and locks nothing.
    pub fn is_taken(&self, partition: PartitionId, key: &[u8]) -> Result<bool> {
        self.collides(partition, key, Action::Probe, &mut self.scratch())
    }

    #[inline]
    fn collides(
        &self,
        partition: PartitionId,
        key: &[u8],
        action: Action,
        probed: &mut Vec<u8>,
    ) -> Result<bool> {
        let ask = Ask { at_latest: self.can_restart, ..Ask::new(action) };
        let Outcome::Exists { unseen } = self.ask(partition, key, ask, probed)? else {
            return Ok(false);
        };
        // It found the key free, so no serial order gives a duplicate.
        if unseen && self.with_reads(|reads| reads.covers(partition, key)) == Some(true) {
            return Err(self.state().read_write_conflict());
        }
        self.await_dependencies().map(|()| true)
    }

    /// Tells whether an insert would meet a value, and copies it. Where the snapshot is the
    /// transaction's, a value that it does not see is a serialization failure.
    pub fn probe(&self, partition: PartitionId, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        self.with_reads(|reads| reads.note_key(partition, key));
        match self.ask(
            partition,
            key,
            Ask { at_latest: self.can_restart, ..Ask::new(Action::Probe) },
            value,
        )? {
            Outcome::Exists { unseen: true } => Err(self.state().serialization_failure("concurrent update")),
            outcome => Ok(matches!(outcome, Outcome::Exists { .. })),
        }
    }

    /// Another transaction inserted a key between a probe and an insert.
    pub fn lose_race(&self) -> Result<()> {
        if let Some(fork) = &self.state().fork {
            return Err(fork.give_up());
        }
        self.is_stale.set(self.can_restart);
        if self.can_restart { Ok(()) } else { Err(self.state().serialization_failure("concurrent update")) }
    }

    /// Changes a key whose newest value the caller knows, as it does for an index entry of a row
    /// that it has locked. That takes no read.
    pub fn replace(
        &self,
        partition: PartitionId,
        key: &[u8],
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<()> {
        let action = match (old, new) {
            (None, Some(value)) => Action::Insert(value),
            (Some(_), Some(value)) => Action::Put(value),
            (_, None) => Action::Delete,
        };
        let is_done =
            self.is_done(partition, key, Ask { known: Some(old), at_latest: true, ..Ask::new(action) })?;
        if is_done { Ok(()) } else { Err(Error::internal("an index does not agree with its table")) }
    }

    /// Appends a key that this method has never given for the table, in any of its partitions, unless
    /// that was in a run of the server that committed nothing. Its keys ascend.
    pub fn fresh_key(&self, table: u64, key: &mut Vec<u8>) {
        let seat = &self.state().seat;
        twill_types::key::encode_int(seat.store().opened_at() as i64, key);
        twill_types::key::encode_int(seat.manager.next_serial(table) as i64, key);
    }
}
