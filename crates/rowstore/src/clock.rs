//! Commit timestamps, and the register of the snapshots that are in use.
//!
//! A commit draws its timestamp as its record enters a log, and is *pending* until that is durable.
//! The clock *shows* the newest commit that has stopped pending, and a snapshot is the time shown.
//!
//! ```text
//!   shard 0:  5 durable             7 durable
//!   shard 1:             6 pending             8 pending
//!             ^ firm                ^ shown    ^ drawn
//! ```
//!
//! Logs sync independently, so a snapshot can include a pending commit, and a reader that meets one of
//! its rows waits. With one shard that never happens.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use twill_log::Position;
use twill_types::ShardId;

use crate::commit::Branch;

pub type Timestamp = u64;

/// How old a horizon may be for the writers that tidy a hot leaf.
const HORIZON_LIFE: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Clock {
    shown: AtomicU64,
    firm: AtomicU64,
    ledger: Mutex<Ledger>,
    viewers: Mutex<Vec<Weak<Viewer>>>,
    recent: Mutex<Option<(Instant, Arc<Horizon>)>>,
}

/// On a cache line of its own, as readers touch only the times.
#[derive(Default)]
#[repr(align(64))]
struct Ledger {
    drawn: Timestamp,
    /// In timestamp order.
    pending: VecDeque<Pending>,
}

pub struct Pending {
    timestamp: Timestamp,
    /// Where its deciding record is.
    pub shard: ShardId,
    position: Position,
    pub branches: Option<Arc<[Branch]>>,
}

impl Pending {
    fn is_before(&self, shard: ShardId, durable: Position) -> bool {
        self.shard == shard && self.position < durable
    }
}

/// The snapshots of one connection, which thus share no cache line with another's.
#[derive(Default)]
#[repr(align(64))]
pub struct Viewer(Mutex<SmallVec<[Timestamp; 4]>>);

/// Every snapshot that exists or will exist is in `older`, or is at least `now`, which is firm.
pub struct Horizon {
    pub now: Timestamp,
    older: Vec<Timestamp>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.shown.load(SeqCst)
    }

    /// Every commit up to this time is durable.
    #[inline]
    pub fn firm(&self) -> Timestamp {
        self.firm.load(SeqCst)
    }

    pub fn last_drawn(&self) -> Timestamp {
        self.ledger.lock().drawn
    }

    /// Call it under the lock of the log that takes the record. `publish` runs before a later
    /// timestamp can be drawn, so no snapshot includes a commit whose rows still look uncommitted.
    pub fn draw(
        &self,
        (shard, position): (ShardId, Position),
        branches: Option<Arc<[Branch]>>,
        publish: impl FnOnce(Timestamp),
    ) -> Timestamp {
        let mut ledger = self.ledger.lock();
        ledger.drawn += 1;
        let timestamp = ledger.drawn;
        ledger.pending.push_back(Pending { timestamp, shard, position, branches });
        publish(timestamp);
        timestamp
    }

    /// Raises `newest` to a commit if that is pending.
    #[inline]
    pub fn note_if_pending(&self, at: Timestamp, newest: &mut Timestamp) {
        if at > *newest
            && at > self.firm()
            && self.ledger.lock().pending.binary_search_by_key(&at, |pending| pending.timestamp).is_ok()
        {
            *newest = at;
        }
    }

    /// The record of the newest pending commit up to `through` that matters.
    pub fn last_pending(
        &self,
        through: Timestamp,
        matters: &dyn Fn(&Pending) -> bool,
    ) -> Option<(ShardId, Position)> {
        let ledger = self.ledger.lock();
        let last = ledger.pending.iter().rfind(|pending| pending.timestamp <= through && matters(pending))?;
        Some((last.shard, last.position))
    }

    /// The pending two-phase commits that a shard's log has before `durable`.
    pub fn decisions(&self, shard: ShardId, durable: Position) -> Vec<(Timestamp, Arc<[Branch]>)> {
        let ledger = self.ledger.lock();
        let covered = ledger.pending.iter().filter(|pending| pending.is_before(shard, durable));
        covered.filter_map(|pending| Some((pending.timestamp, pending.branches.clone()?))).collect()
    }

    /// The commits that a shard's log has before `durable` stop pending.
    pub fn show(&self, shard: ShardId, durable: Position) {
        self.show_in(&mut self.ledger.lock(), shard, durable);
    }

    /// As [`Self::show`], but does nothing and returns false if one of them has two phases.
    pub fn show_unless_branched(&self, shard: ShardId, durable: Position) -> bool {
        let mut ledger = self.ledger.lock();
        if ledger
            .pending
            .iter()
            .any(|pending| pending.branches.is_some() && pending.is_before(shard, durable))
        {
            return false;
        }
        self.show_in(&mut ledger, shard, durable);
        true
    }

    fn show_in(&self, ledger: &mut Ledger, shard: ShardId, durable: Position) {
        let Some(newest) = ledger.pending.iter().rfind(|pending| pending.is_before(shard, durable)) else {
            return;
        };
        self.shown.fetch_max(newest.timestamp, SeqCst);
        ledger.pending.retain(|pending| !pending.is_before(shard, durable));
        self.firm.store(ledger.pending.front().map_or(ledger.drawn, |oldest| oldest.timestamp - 1), SeqCst);
    }

    /// Only while nothing is pending.
    pub fn recover(&self, timestamp: Timestamp) {
        let mut ledger = self.ledger.lock();
        ledger.drawn = ledger.drawn.max(timestamp);
        self.shown.store(ledger.drawn, SeqCst);
        self.firm.store(ledger.drawn, SeqCst);
    }

    pub fn viewer(&self) -> Arc<Viewer> {
        let viewer = Arc::default();
        self.viewers.lock().push(Arc::downgrade(&viewer));
        viewer
    }

    /// Takes a snapshot. The time is read under the viewer's lock, and a horizon reads the time
    /// before it takes that lock, so one that misses this snapshot has a `now` no later than it.
    pub fn pin(&self, viewer: &Viewer, at_least: Timestamp) -> Timestamp {
        let mut pins = viewer.0.lock();
        let timestamp = self.now().max(at_least);
        pins.push(timestamp);
        timestamp
    }

    pub fn horizon(&self) -> Horizon {
        let (now, mut older) = (self.firm(), Vec::new());
        self.viewers.lock().retain(|viewer| {
            let Some(viewer) = viewer.upgrade() else { return false };
            older.extend(viewer.0.lock().iter().filter(|&&pin| pin < now));
            true
        });
        older.sort_unstable();
        Horizon { now, older }
    }

    pub fn recent_horizon(&self) -> Arc<Horizon> {
        let mut recent = self.recent.lock();
        recent.take_if(|(taken, _)| taken.elapsed() > HORIZON_LIFE);
        recent.get_or_insert_with(|| (Instant::now(), Arc::new(self.horizon()))).1.clone()
    }
}

impl Viewer {
    /// Holds once more a timestamp that this viewer holds already.
    pub fn pin(&self, timestamp: Timestamp) {
        self.0.lock().push(timestamp);
    }

    pub fn unpin(&self, timestamp: Timestamp) {
        let mut pins = self.0.lock();
        let place = pins.iter().rposition(|&pin| pin == timestamp).expect("the timestamp is pinned");
        pins.swap_remove(place);
    }
}

impl Horizon {
    pub fn oldest(&self) -> Timestamp {
        self.older.first().copied().unwrap_or(self.now)
    }

    /// Whether a snapshot could see a version that lived from `born` until `replaced`.
    pub fn needs(&self, born: Timestamp, replaced: Timestamp) -> bool {
        let next = self.older.get(self.older.partition_point(|&pin| pin < born));
        replaced > self.now || next.is_some_and(|&pin| pin < replaced)
    }
}
