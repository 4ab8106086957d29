//! A transaction as others see it.
//!
//! Every version and lock names its owner and the command that made it, and takes its standing from
//! the owner. So commit, rollback and rollback to a savepoint touch no row.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::Timestamp;

/// Counts the statements of a transaction.
pub type Command = u32;

const RUNNING: u64 = u64::MAX;
const ABORTED: u64 = u64::MAX - 1;

/// PostgreSQL's row lock modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl Strength {
    pub(crate) const ALL: [Self; 4] = [Self::KeyShare, Self::Share, Self::NoKeyUpdate, Self::Update];

    /// The table of conflicts is a triangle.
    pub(crate) fn conflicts(self, other: Self) -> bool {
        self as u8 + other as u8 >= Self::Update as u8
    }
}

pub struct Owner {
    client: u64,
    /// `RUNNING`, `ABORTED` or the commit timestamp.
    state: AtomicU64,
    ended: AtomicBool,
    has_undone: AtomicBool,
    /// Ascending and disjoint.
    undone: Mutex<Vec<Undone>>,
    changed: Condvar,
}

struct Undone {
    first: Command,
    last: Command,
    keeps_locks: bool,
}

/// What has become of a command. The versions of a `void` one count only as locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Running { void: bool },
    Committed { at: Timestamp, void: bool },
    Gone,
}

/// One command of one transaction, as the holder of a version or lock.
#[derive(Clone)]
pub struct Claim {
    pub owner: Arc<Owner>,
    pub command: Command,
}

impl Owner {
    /// `client` names the thread of work that runs it, for the search for deadlocks.
    pub fn new(client: u64) -> Arc<Self> {
        Arc::new(Self {
            client,
            state: RUNNING.into(),
            ended: false.into(),
            has_undone: false.into(),
            undone: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub fn client(&self) -> u64 {
        self.client
    }

    /// Takes back the commands from `first` to `last`, which is the newest.
    pub fn undo(&self, first: Command, last: Command, keeps_locks: bool) {
        let mut undone = self.undone.lock();
        let covered = undone.partition_point(|range| range.first < first);
        undone.truncate(covered);
        undone.push(Undone { first, last, keeps_locks });
        self.has_undone.store(true, Release);
        self.changed.notify_all();
    }

    pub(crate) fn commit_at(&self, timestamp: Timestamp) {
        self.state.store(timestamp, Release);
    }

    /// Gives up all that it holds. Unless it has committed, its versions vanish.
    pub fn end(&self) {
        if self.state.load(Acquire) == RUNNING {
            self.state.store(ABORTED, Release);
        }
        self.ended.store(true, Release);
        self.wake_waiters();
    }

    pub fn wake_waiters(&self) {
        drop(self.undone.lock());
        self.changed.notify_all();
    }

    fn fate_given(&self, state: u64, undone: &[Undone], command: Command) -> Fate {
        let next = undone.get(undone.partition_point(|range| range.last < command));
        let range = next.filter(|range| range.first <= command);
        match state {
            ABORTED => Fate::Gone,
            _ if range.is_some_and(|range| !range.keeps_locks) => Fate::Gone,
            RUNNING => Fate::Running { void: range.is_some() },
            at => Fate::Committed { at, void: range.is_some() },
        }
    }
}

impl Claim {
    #[inline]
    pub(crate) fn fate(&self) -> Fate {
        // The state is read first: whoever sees the commit sees every undo before it.
        let state = self.owner.state.load(Acquire);
        if self.owner.has_undone.load(Acquire) {
            self.owner.fate_given(state, &self.owner.undone.lock(), self.command)
        } else {
            self.owner.fate_given(state, &[], self.command)
        }
    }

    fn holds_given(&self, undone: &[Undone], until_end: bool) -> bool {
        match self.owner.fate_given(self.owner.state.load(Acquire), undone, self.command) {
            Fate::Running { .. } => true,
            Fate::Committed { .. } => until_end && !self.owner.ended.load(Acquire),
            Fate::Gone => false,
        }
    }

    /// Whether its locks stand. Row locks go with the commit record, and others last `until_end`.
    pub fn holds(&self, until_end: bool) -> bool {
        self.holds_given(&self.owner.undone.lock(), until_end)
    }

    /// Sleeps until its locks may have gone, or for `patience`.
    pub fn wait(&self, until_end: bool, patience: Duration) {
        let mut undone = self.owner.undone.lock();
        if self.holds_given(&undone, until_end) {
            self.owner.changed.wait_for(&mut undone, patience);
        }
    }
}
