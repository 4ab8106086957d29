//! A statement's snapshot, and its reads. It sees the commits up to its timestamp and the earlier
//! commands of its own transaction, but never its own changes.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use twill_rowstore::{Command, PartitionId, Snapshot, Store, Timestamp, View, Visit};
use twill_types::{Error, Interrupt, Result};

use crate::reads::Reads;
use crate::transaction::State;
use crate::{Isolation, Scratch, Transaction};

pub struct Statement {
    transaction: Transaction,
    timestamp: Cell<Timestamp>,
    command: Cell<Command>,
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
        Ok(Self {
            timestamp: timestamp.unwrap_or_else(|| state.seat.store().pin(&state.seat.viewer, 0)).into(),
            command: state.mark().into(),
            can_restart: shared.is_none(),
            is_stale: false.into(),
            transaction,
        })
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
        let start = state.books().redo.mark();
        loop {
            let result = attempt();
            if !self.is_stale.take() || result.as_ref().is_err_and(is_final) {
                return result.or_else(|error| state.await_dependencies().and(Err(error)));
            }
            state.seat.manager.restarts.fetch_add(1, Relaxed);
            state.undo(self.command.get(), &start, true);
            state.unmark(self.command.replace(state.mark()));
            let newer = state.seat.store().pin(&state.seat.viewer, state.depends_on.get());
            state.seat.viewer.unpin(self.timestamp.replace(newer));
        }
    }

    /// Call it before a statement that locked rows shows any to the client.
    #[inline]
    pub fn await_dependencies(&self) -> Result<()> {
        self.state().await_dependencies()
    }

    #[inline]
    pub(crate) fn with_reads<T>(&self, note: impl FnOnce(&mut Reads) -> T) -> Option<T> {
        let is_checked = !self.can_restart && self.state().isolation.get() == Isolation::Serializable;
        if is_checked { self.state().books().reads.as_mut().map(note) } else { None }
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
        seat.partition(partition).get(key, self.view(), value)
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
        let partition = seat.partition(partition);
        let mut cursor = seat.spare_cursors.borrow_mut().pop().unwrap_or_default();
        cursor.open(low, high, reverse);
        let mut wants_more = true;
        while wants_more && partition.advance(&mut cursor, self.view())? {
            seat.interrupt.check()?;
            seat.store().relieve()?;
            let written = self.state().books().redo.length();
            for (key, value) in cursor.rows() {
                wants_more = visit(key, value)?;
                if !wants_more {
                    self.with_reads(|reads| ticket.map(|ticket| reads.stop_at(ticket, key, reverse)));
                    break;
                }
            }
            if self.state().books().redo.length() != written && self.has_written(partition.id()) {
                cursor.keep_caching();
            }
        }
        cursor.close();
        seat.spare_cursors.borrow_mut().push(cursor);
        Ok(wants_more)
    }

    pub fn scan_all(&self, partition: PartitionId, visit: Visit) -> Result<()> {
        self.scan(partition, (&[], None), false, |key, value| visit(key, value).map(|()| true)).map(drop)
    }

    /// Whether its transaction has changed the partition.
    pub fn has_written(&self, partition: PartitionId) -> bool {
        self.state().books().redo.has_written(partition)
    }

    /// Visits in order the keys that it sees changed by its own transaction, with their new values.
    pub fn own_writes(
        &self,
        partition: PartitionId,
        visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        self.state().seat.partition(partition).own_writes(self.view(), visit)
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
        self.state().unmark(self.command.get());
    }
}
