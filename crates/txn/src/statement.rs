//! A statement's snapshot, and its reads. It sees the commits up to its timestamp and the earlier
//! commands of its own transaction, but never its own changes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use twill_rowstore::{
    Command, Cursor, Partition, PartitionId, RedoMark, Snapshot, Store, Timestamp, View, Visit,
};
use twill_types::{Error, Interrupt, Result};

use crate::reads::Reads;
use crate::transaction::State;
use crate::{Isolation, Scratch, Transaction};

pub struct Statement {
    transaction: Transaction,
    timestamp: Cell<Timestamp>,
    command: Cell<Command>,
    /// Where its changes start.
    redo: Cell<RedoMark>,
    /// It started again for the sake of commits up to this one, and reads those without waiting.
    pub(crate) tolerates: Cell<Timestamp>,
    /// Its snapshot is its own, so it can start again at another.
    pub(crate) can_restart: bool,
    pub(crate) is_stale: Cell<bool>,
}

impl Statement {
    #[inline]
    pub(crate) fn start(transaction: Transaction, shared: Option<Timestamp>) -> Result<Self> {
        let state = &*transaction.0;
        state.check_open()?;
        state.await_dependencies()?;
        let timestamp = shared.inspect(|&shared| state.seat.viewer.pin(shared));
        let (command, redo) = state.mark();
        Ok(Self {
            timestamp: timestamp.unwrap_or_else(|| state.seat.store().pin(&state.seat.viewer, 0)).into(),
            command: command.into(),
            redo: redo.into(),
            tolerates: 0.into(),
            can_restart: shared.is_none(),
            is_stale: false.into(),
            transaction,
        })
    }

    /// The twin, in a fork, of a statement on another thread.
    pub(crate) fn twin(
        transaction: Transaction,
        (timestamp, command): (Timestamp, Command),
        can_restart: bool,
    ) -> Self {
        transaction.0.seat.viewer.pin(timestamp);
        let redo = transaction.0.books().redo.mark().into();
        Self {
            transaction,
            timestamp: timestamp.into(),
            command: command.into(),
            redo,
            tolerates: 0.into(),
            can_restart,
            is_stale: false.into(),
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.transaction.0
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View {
            timestamp: self.timestamp.get(),
            owner: Some(&self.state().owner),
            command: self.command.get(),
        }
    }

    pub fn timestamp(&self) -> Timestamp {
        self.timestamp.get()
    }

    pub fn store(&self) -> &Arc<Store> {
        self.state().seat.store()
    }

    #[inline]
    pub fn interrupt(&self) -> &Arc<Interrupt> {
        &self.state().seat.interrupt
    }

    #[inline]
    pub fn scratch(&self) -> Scratch<'_> {
        self.state().seat.scratch()
    }

    /// The committed part of what it sees, for other threads.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let seat = &self.state().seat;
        seat.store().await_commit(self.timestamp())?;
        Ok(Snapshot::share(seat.store(), &seat.viewer, self.timestamp()))
    }

    /// It met a row that changed after its snapshot. What it does from here on will be undone, and
    /// serves only to collect locks.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.is_stale.get()
    }

    /// Calls `attempt` until it ends without being stale. Each retry has a newer snapshot and keeps
    /// the locks of the earlier ones, so no row can make it stale twice.
    pub fn until_current<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let state = self.state();

        loop {
            let result = attempt();
            if !self.is_stale.take() || result.as_ref().is_err_and(is_final) {
                return result.or_else(|error| state.await_dependencies().and(Err(error)));
            }
            state.seat.manager.restarts.fetch_add(1, Relaxed);
            self.start_over(true);
            self.tolerates.set(state.depends_on.get());
            let newer = state.seat.store().pin(&state.seat.viewer, state.depends_on.get());
            state.seat.viewer.unpin(self.timestamp.replace(newer));
        }
    }

    /// Undoes its changes, and goes on as a new command. Its table locks stay.
    pub(crate) fn start_over(&self, keeps_row_locks: bool) {
        let (state, old) = (self.state(), self.command.get());
        state.undo(old, self.redo.get(), keeps_row_locks);
        let (command, redo) = state.mark();
        state.seat.manager.table_locks.pass_on(&state.seat, &state.owner, old, command);
        self.command.set(command);
        self.redo.set(redo);
        state.unmark(old);
    }

    /// Waits for a commit that a read saw, so that no crash can take back what it returns.
    #[inline]
    fn await_seen(&self, pending: Timestamp) -> Result<()> {
        if pending > self.tolerates.get() { self.store().await_commit(pending) } else { Ok(()) }
    }

    /// Moves a cursor to its next batch. Returns false at the end.
    #[inline]
    pub(crate) fn advance(&self, partition: &Partition, cursor: &mut Cursor) -> Result<bool> {
        if !partition.advance(cursor, self.view())? {
            return Ok(false);
        }
        self.interrupt().check()?;
        self.store().relieve()?;
        self.await_seen(cursor.pending()).map(|()| true)
    }

    /// Call it before a statement that locked rows shows any to the client.
    #[inline]
    pub fn await_dependencies(&self) -> Result<()> {
        self.state().await_dependencies()
    }

    #[inline]
    pub(crate) fn with_reads<T>(&self, note: impl FnOnce(&mut Reads) -> T) -> Option<T> {
        let is_checked = !self.can_restart && self.state().isolation.get() == Isolation::Serializable;
        if is_checked {
            self.state().books().reads.as_ref().map(|reads| note(&mut reads.lock()))
        } else {
            None
        }
    }

    /// For SERIALIZABLE, when the partition is read by other means.
    pub fn note_full_read(&self, partition: PartitionId) {
        self.with_reads(|reads| reads.note_whole(partition));
    }

    /// Replaces `value` with the key's, and tells whether it has one.
    #[inline]
    pub fn get(&self, partition: PartitionId, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let seat = &self.state().seat;
        self.with_reads(|reads| reads.note_key(partition, key));
        seat.store().relieve()?;
        let (Some(partition), mut pending) = (seat.partition(partition), 0) else { return Ok(false) };
        let exists = partition.get(key, self.view(), value, &mut pending)?;
        self.await_seen(pending).map(|()| exists)
    }

    /// Visits the keys from `low` up to but not including `high` until `visit` returns false, and
    /// tells whether it came to the end.
    pub fn scan(
        &self,
        partition: PartitionId,
        (low, high): (&[u8], Option<&[u8]>),
        reverse: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<bool> {
        let seat = &self.state().seat;
        let ticket = self.with_reads(|reads| reads.note_range(partition, low, high)).flatten();
        let Some(partition) = seat.partition(partition) else { return Ok(true) };
        let mut cursor = seat.cursor();
        cursor.open(low, high, reverse);
        let mut wants_more = true;
        while wants_more && self.advance(&partition, &mut cursor)? {
            let written = self.state().books().redo.recorded();
            for (key, value) in cursor.rows() {
                wants_more = visit(key, value)?;
                if !wants_more {
                    self.with_reads(|reads| ticket.map(|ticket| reads.stop_at(ticket, key, reverse)));
                    break;
                }
            }
            if self.state().books().redo.recorded() != written && self.has_written(partition.id()) {
                cursor.keep_caching();
            }
        }
        seat.put_back(cursor);
        Ok(wants_more)
    }

    pub fn scan_all(&self, partition: PartitionId, visit: Visit) -> Result<()> {
        self.scan(partition, (&[], None), false, |key, value| visit(key, value).map(|()| true)).map(drop)
    }

    /// Whether its transaction has changed the partition.
    pub fn has_written(&self, partition: PartitionId) -> bool {
        let state = self.state();
        state.books().redo.has_written(partition)
            || state.fork.as_ref().is_some_and(|fork| fork.written.contains(&partition))
    }

    /// Visits in order the keys that it sees changed by its own transaction, with their new values.
    pub fn own_writes(
        &self,
        partition: PartitionId,
        visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        self.state()
            .seat
            .partition(partition)
            .map_or(Ok(()), |partition| partition.own_writes(self.view(), visit))
    }
}

/// Whether an error stands whatever the statement had read: one of a lock, an interrupt or the system.
fn is_final(error: &Error) -> bool {
    matches!(&error.state.0[..2], "40" | "53" | "55" | "57" | "58" | "XX")
}

impl Drop for Statement {
    #[inline]
    fn drop(&mut self) {
        self.state().seat.viewer.unpin(self.timestamp.get());
        if self.state().fork.is_none() {
            self.state().unmark(self.command.get());
        }
    }
}
