//! Commit timestamps, and the register of the snapshots that are in use.
//!
//! A commit draws its timestamp as its record enters the log, and the clock *shows* it once the
//! record is durable. A snapshot is the time that the clock shows, so it never meets a commit whose
//! outcome is open, and never waits.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

pub type Timestamp = u64;

/// How old a horizon may be for the writers that tidy a hot leaf.
const HORIZON_LIFE: Duration = Duration::from_micros(500);

#[derive(Default)]
pub struct Clock {
    drawn: AtomicU64,
    shown: AtomicU64,
    viewers: Mutex<Vec<Weak<Viewer>>>,
    recent: Mutex<Option<(Instant, Arc<Horizon>)>>,
}

/// The snapshots of one connection, which thus share no cache line with another's.
#[derive(Default)]
#[repr(align(64))]
pub struct Viewer(Mutex<SmallVec<[Timestamp; 4]>>);

/// Every snapshot that exists or will exist is in `older`, or is at least `now`.
pub struct Horizon {
    pub now: Timestamp,
    older: Vec<Timestamp>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        self.shown.load(SeqCst)
    }

    pub fn last_drawn(&self) -> Timestamp {
        self.drawn.load(Relaxed)
    }

    /// Call it under the log's lock.
    pub fn draw(&self) -> Timestamp {
        self.drawn.fetch_add(1, Relaxed) + 1
    }

    /// Every commit up to `timestamp` is durable.
    pub fn show(&self, timestamp: Timestamp) {
        self.shown.fetch_max(timestamp, SeqCst);
    }

    pub fn recover(&self, timestamp: Timestamp) {
        self.drawn.fetch_max(timestamp, Relaxed);
        self.show(timestamp);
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
        let (now, mut older) = (self.now(), Vec::new());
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
