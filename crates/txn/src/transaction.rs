//! A transaction's life: begin, savepoints, commit and rollback.
//!
//! Row locks go as the commit record enters the log, before it is synced. Whoever then takes such a
//! lock *depends* on that commit, and waits for its sync before taking another snapshot or telling the
//! client what it saw. If its own commit record goes to the same log, that needs no extra wait,
//! and if it goes to another log, it waits for that sync first.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use twill_rowstore::{Action, Claim, Command, Owner, PartitionId, Redo, RedoMark, Timestamp, Visit};
use twill_types::{Error, Result, bail, error};

use crate::client::Seat;
use crate::forks::Fork;
use crate::reads::Reads;
use crate::{Statement, TableLock};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// A handle. Dropping the last one, statements and savepoints included, rolls back.
#[derive(Clone)]
pub struct Transaction(pub(crate) Rc<State>);

pub(crate) struct State {
    pub seat: Rc<Seat>,
    pub owner: Arc<Owner>,
    pub isolation: Cell<Isolation>,
    has_started: Cell<bool>,
    pub has_ended: Cell<bool>,
    /// Pinned, from the first statement of the higher levels.
    snapshot: Cell<Option<Timestamp>>,
    last_command: Cell<Command>,
    /// It may have seen any commit up to this one before that was durable.
    pub depends_on: Cell<Timestamp>,
    /// Present if it only stands in for the transaction on another thread.
    pub fork: Option<Box<Fork>>,
    /// Never borrowed while a caller's code runs. Absent only while it is dropped.
    books: RefCell<Option<Box<Books>>>,
}

/// The parts whose buffers are worth passing on to the next transaction.
#[derive(Default)]
pub(crate) struct Books {
    pub redo: Redo,
    /// The commands of the live statements and savepoints, ascending.
    pub marks: Vec<Command>,
    /// Shared with forks.
    pub reads: Option<Arc<Mutex<Reads>>>,
}

/// Dropping it releases it.
pub struct Savepoint {
    transaction: Transaction,
    command: Command,
    redo: RedoMark,
}

impl State {
    #[inline]
    pub fn books(&self) -> std::cell::RefMut<'_, Books> {
        std::cell::RefMut::map(self.books.borrow_mut(), |books| {
            &mut **books.as_mut().expect("it is not being dropped")
        })
    }

    /// Starts a command that can be read as or returned to, until [`Self::unmark`].
    #[inline]
    pub fn mark(&self) -> (Command, RedoMark) {
        let command = self.last_command.get().saturating_add(1);
        self.last_command.set(command);
        let mut books = self.books();
        books.marks.push(command);
        (command, books.redo.mark())
    }

    #[inline]
    pub fn unmark(&self, command: Command) {
        let Books { marks, redo, .. } = &mut *self.books();
        if let Some(place) = marks.iter().rposition(|&mark| mark == command) {
            marks.remove(place);
        }
        if marks.is_empty() {
            redo.forget_marks();
        }
    }

    /// Takes back the commands from `first` on, apart from their table locks.
    pub fn undo(&self, first: Command, redo: RedoMark, keeps_locks: bool) {
        if !self.has_ended.get() {
            let last = self.last_command.get();
            self.owner.undo(first, last, keeps_locks);
            self.last_command.set(last.saturating_add(1));
            self.books().redo.rewind(redo);
        }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.has_ended.get() {
            return Err(Error::internal("the transaction has ended"));
        }
        if self.last_command.get() == Command::MAX {
            bail!(PROGRAM_LIMIT_EXCEEDED, "cannot have more than 2^32-2 commands in a transaction");
        }
        Ok(())
    }

    #[inline]
    pub fn await_dependencies(&self) -> Result<()> {
        self.seat.store().await_commit(self.depends_on.get())
    }

    /// Waits for the commit that it lost to, so that a retry sees it.
    pub fn serialization_failure(&self, reason: &str) -> Error {
        self.seat.manager.serialization_failures.fetch_add(1, Relaxed);
        let failure = error!(SERIALIZATION_FAILURE, "could not serialize access due to {reason}");
        self.seat.store().await_commit(Timestamp::MAX).err().unwrap_or(failure)
    }

    pub fn read_write_conflict(&self) -> Error {
        self.serialization_failure("read/write dependencies among transactions")
            .hint("The transaction might succeed if retried.")
    }

    fn make_durable(&self) -> Result<Timestamp> {
        self.check_open()?;
        let (store, mut books) = (self.seat.store(), self.books());
        if books.redo.is_empty() {
            return self.await_dependencies().map(|()| store.now());
        }
        let coordinator = books.redo.prepare(store, self.depends_on.get())?;
        // Prepared transactions need no special care: each is checked against all that drew before it.
        let mut validating = None;
        if let (Some(reads), Some(snapshot)) = (&books.reads, self.snapshot.get()) {
            validating = Some(self.seat.manager.validating.lock());
            if reads.lock().changed_since(&self.seat, snapshot)? {
                drop(validating);
                return Err(self.read_write_conflict());
            }
        }
        let logged = books.redo.commit(store, coordinator, &self.owner)?;
        drop(validating);
        store.make_durable(&logged)?;
        Ok(logged.timestamp)
    }

    fn end(&self) {
        if !self.has_ended.replace(true) && self.fork.is_none() {
            self.seat.manager.table_locks.release(&self.seat, &self.owner, 0);
            self.owner.end();
            let mut books = self.books();
            books.redo.abandon(self.seat.store());
            books.reads = None;
            if let Some(snapshot) = self.snapshot.get() {
                self.seat.viewer.unpin(snapshot);
            }
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.end();
        self.seat.spare_books.set(self.books.take());
    }
}

impl Transaction {
    pub(crate) fn begin(seat: Rc<Seat>, isolation: Isolation) -> Self {
        Self::new(Owner::new(seat.id), seat, isolation, None)
    }

    #[inline]
    pub(crate) fn new(
        owner: Arc<Owner>,
        seat: Rc<Seat>,
        isolation: Isolation,
        fork: Option<Box<Fork>>,
    ) -> Self {
        Self(Rc::new(State {
            owner,
            fork,
            isolation: isolation.into(),
            has_started: false.into(),
            has_ended: false.into(),
            snapshot: None.into(),
            last_command: 0.into(),
            depends_on: 0.into(),
            books: RefCell::new(Some(seat.spare_books.take().unwrap_or_default())),
            seat,
        }))
    }

    pub fn isolation(&self) -> Isolation {
        self.0.isolation.get()
    }

    /// Returns false if it is too late, as a statement has run at another level.
    pub fn set_isolation(&self, isolation: Isolation) -> bool {
        if !self.0.has_started.get() {
            self.0.isolation.set(isolation);
        }
        self.isolation() == isolation
    }

    /// Absent at READ COMMITTED, and before the first statement.
    pub fn snapshot_timestamp(&self) -> Option<Timestamp> {
        self.0.snapshot.get()
    }

    pub fn has_writes(&self) -> bool {
        !self.0.books().redo.is_empty()
    }

    pub fn change_count(&self) -> u64 {
        self.0.books().redo.recorded()
    }

    /// Whether its commit would take two phases.
    #[inline]
    pub fn spans_shards(&self) -> bool {
        self.0.books().redo.spans_shards()
    }

    /// Visits the values that it has written and not yet sent to a log, while `visit` returns true.
    pub fn for_each_recent_write(&self, visit: &mut dyn FnMut(PartitionId, &[u8]) -> bool) {
        self.0.books().redo.for_each_unsent(visit);
    }

    /// The partitions that it has changed so far.
    pub fn written_partitions(&self) -> Vec<PartitionId> {
        self.0.books().redo.partitions().collect()
    }

    /// Takes Share or Exclusive on all the objects at once, or on none if that takes longer than `patience`.
    /// Meanwhile it holds back new requests for them, except from those who hold one already. It is
    /// never part of a deadlock, since it gives up by itself.
    pub fn lock_tables_briefly(&self, objects: &[u64], mode: TableLock, patience: Duration) -> Result<bool> {
        let state = &*self.0;
        state.check_open()?;
        let claim = Claim { owner: state.owner.clone(), command: state.last_command.get() };
        state.seat.manager.table_locks.acquire_briefly(&state.seat, &claim, objects, mode, patience)
    }

    /// Waits, holding nobody back, for the others whose locks on the objects now conflict with a mode.
    pub fn await_table_holders(&self, objects: &[u64], mode: TableLock) -> Result<()> {
        self.0.seat.manager.table_locks.await_holders(&self.0.seat, objects, mode)
    }

    /// Returns false if it would have to wait and `nowait` is set.
    #[inline]
    pub fn lock_table(&self, object: u64, mode: TableLock, nowait: bool) -> Result<bool> {
        let state = &*self.0;
        state.check_open()?;
        let claim = (&state.owner, state.last_command.get());
        state.seat.manager.table_locks.acquire(&state.seat, claim, (object, mode), nowait)
    }

    /// A statement at the snapshot that the isolation level calls for.
    #[inline]
    pub fn statement(&self) -> Result<Statement> {
        let state = &*self.0;
        if !state.has_started.get() && self.isolation() != Isolation::ReadCommitted {
            state.check_open()?;
            state.await_dependencies()?;
            state.snapshot.set(Some(state.seat.store().pin(&state.seat.viewer, 0)));
            state.books().reads = (self.isolation() == Isolation::Serializable).then(Arc::default);
        }
        state.has_started.set(true);
        Statement::start(self.clone(), state.snapshot.get())
    }

    /// A statement that behaves as at READ COMMITTED, and does not start the transaction's snapshot.
    pub fn latest_statement(&self) -> Result<Statement> {
        Statement::start(self.clone(), None)
    }

    pub fn savepoint(&self) -> Savepoint {
        let (command, redo) = self.0.mark();
        Savepoint { transaction: self.clone(), command, redo }
    }

    /// Undoes the changes and frees the locks since a savepoint. Later savepoints must not be used again.
    pub fn rollback_to(&self, savepoint: &Savepoint) {
        let (state, locks) = (&*self.0, &self.0.seat.manager.table_locks);
        // Its reads are still to be checked, which takes the tables' rows to stay in their partitions.
        if state.books().reads.is_some() {
            locks.keep_for_reading(&state.seat, &state.owner, savepoint.command);
        }
        locks.release(&state.seat, &state.owner, savepoint.command);
        state.undo(savepoint.command, savepoint.redo, false);
    }

    /// Ends the transaction, by rolling back if there is an error. `publish` runs once the commit is
    /// durable and visible, while the table locks are still held.
    pub fn commit(&self, publish: impl FnOnce(Timestamp)) -> Result<Timestamp> {
        let result = self.0.make_durable().inspect(|&timestamp| publish(timestamp));
        self.0.end();
        result
    }

    pub fn rollback(&self) {
        self.0.end();
    }

    /// This and the four below each run as a [`Self::latest_statement`].
    pub fn get(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        Ok(self.latest_statement()?.get(partition, key, &mut value)?.then_some(value))
    }

    /// Locks the key if it has a value.
    pub fn get_for_update(&self, partition: PartitionId, key: &[u8]) -> Result<Option<Vec<u8>>> {
        loop {
            let is_locked = self.latest_statement()?.overwrite(partition, key, Action::Lock)?;
            let value = self.get(partition, key)?;
            if is_locked || value.is_none() {
                return Ok(value);
            }
        }
    }

    pub fn put(&self, partition: PartitionId, key: &[u8], value: &[u8]) -> Result<()> {
        self.latest_statement()?.overwrite(partition, key, Action::Put(value)).map(drop)
    }

    pub fn delete(&self, partition: PartitionId, key: &[u8]) -> Result<()> {
        self.latest_statement()?.overwrite(partition, key, Action::Delete).map(drop)
    }

    pub fn scan(&self, partition: PartitionId, visit: Visit) -> Result<()> {
        self.latest_statement()?.scan_all(partition, visit)
    }
}

impl Drop for Savepoint {
    fn drop(&mut self) {
        self.transaction.0.unmark(self.command);
    }
}
