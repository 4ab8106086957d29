//! Locks on tables and other objects, held until the transaction ends.
//!
//! Each client lists its own locks. Nearly all are the *weak* modes, Read and Write, which never
//! conflict with each other. A weak request adds itself to its client's list and then reads a count
//! of the strong locks and requests that may be on its object. A strong request raises that count and
//! then reads every list. So one of the two always sees the other, and only then is the queue used.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use twill_rowstore::{Claim, Command, Owner};
use twill_types::Result;

use crate::client::Seat;
use crate::waits::{Edges, Obstacle, POLL, Wait};

const COUNTS: usize = 1024;
const MAX_SCANNED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableLock {
    Read,
    Write,
    /// Keeps writers out, as an index build must.
    Share,
    Exclusive,
}

impl TableLock {
    fn is_strong(self) -> bool {
        matches!(self, Self::Share | Self::Exclusive)
    }

    fn conflicts(self, other: Self) -> bool {
        use TableLock::*;
        matches!((self, other), (Exclusive, _) | (_, Exclusive) | (Write, Share) | (Share, Write))
    }

    fn covers(self, other: Self) -> bool {
        self == other || self == Self::Exclusive || other == Self::Read
    }
}

#[derive(Clone)]
struct Entry {
    object: u64,
    mode: TableLock,
    claim: Claim,
}

#[derive(Default)]
#[repr(align(64))]
pub struct Holdings(Mutex<Held>);

#[derive(Default)]
struct Held {
    entries: Vec<Entry>,
    /// Where each object is among the first `indexed` entries. A dump or a restore locks every table.
    places: HashMap<u64, Vec<usize>>,
    indexed: usize,
}

impl Held {
    #[inline]
    fn on(&mut self, object: u64) -> impl Iterator<Item = &Entry> {
        if self.entries.len() > self.indexed + MAX_SCANNED {
            for (place, entry) in self.entries.iter().enumerate().skip(self.indexed) {
                self.places.entry(entry.object).or_default().push(place);
            }
            self.indexed = self.entries.len();
        }
        let places = self.places.get(&object).into_iter().flatten();
        let recent = self.entries[self.indexed..].iter().filter(move |entry| entry.object == object);
        places.map(|place| &self.entries[*place]).chain(recent)
    }

    #[inline]
    fn retain(&mut self, keep: impl FnMut(&Entry) -> bool) {
        let count = self.entries.len();
        self.entries.retain(keep);
        if self.indexed > 0 && self.entries.len() < count {
            (self.places, self.indexed) = Default::default();
        }
    }
}

pub struct TableLocks {
    strong: Box<[AtomicU32]>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    clients: Vec<Weak<Holdings>>,
    /// In order of arrival. A client has at most one.
    requests: Vec<Entry>,
    /// Requests for several objects at once, which give up soon and so stay out of the graph of waits.
    brief: Vec<(Claim, Arc<HashSet<u64>>, TableLock)>,
}

impl Queue {
    /// The locks of other clients on any of the objects that stand in the way of a mode.
    fn holders(&self, client: u64, objects: &HashSet<u64>, mode: TableLock) -> Vec<Claim> {
        let mut holders = Vec::new();
        for holdings in self.clients.iter().filter_map(Weak::upgrade) {
            let held = holdings.0.lock();
            let on_objects = held.entries.iter().filter(|entry| {
                entry.client() != client && objects.contains(&entry.object) && entry.mode.conflicts(mode)
            });
            holders.extend(on_objects.map(|entry| entry.claim.clone()));
        }
        holders
    }
}

impl Default for TableLocks {
    fn default() -> Self {
        Self { strong: (0..COUNTS).map(|_| AtomicU32::new(0)).collect(), queue: Mutex::default() }
    }
}

impl Entry {
    fn client(&self) -> u64 {
        self.claim.owner.client()
    }

    fn blocks(&self, request: &Self) -> bool {
        self.object == request.object
            && self.mode.conflicts(request.mode)
            && self.client() != request.client()
    }
}

/// A lock that is held or waited for.
pub struct ListedLock {
    pub client: u64,
    /// `None` for a row, whose lock is listed only while someone waits for it.
    pub object: Option<(u64, TableLock)>,
    pub is_granted: bool,
    /// The clients that it waits for.
    pub blockers: Vec<u64>,
}

impl crate::Manager {
    pub fn locks(&self) -> Vec<ListedLock> {
        let mut waits = self.waits.blockers();
        let listed = |entry: &Entry, is_granted, blockers| ListedLock {
            client: entry.client(),
            object: Some((entry.object, entry.mode)),
            is_granted,
            blockers,
        };
        let (queue, mut all) = (self.table_locks.queue.lock(), Vec::new());
        for holdings in queue.clients.iter().filter_map(Weak::upgrade) {
            all.extend(holdings.0.lock().entries.iter().map(|entry| listed(entry, true, Vec::new())));
        }
        all.extend(
            queue.requests.iter().filter_map(|own| Some(listed(own, false, waits.remove(&own.client())?))),
        );
        all.extend(waits.into_iter().map(|(client, blockers)| ListedLock {
            client,
            object: None,
            is_granted: false,
            blockers,
        }));
        all
    }
}

impl TableLocks {
    pub fn enroll(&self) -> Arc<Holdings> {
        let (holdings, mut queue) = (Arc::default(), self.queue.lock());
        if queue.clients.len() == queue.clients.capacity() {
            queue.clients.retain(|client| client.strong_count() > 0);
        }
        queue.clients.push(Arc::downgrade(&holdings));
        holdings
    }

    fn strong_count(&self, object: u64) -> &AtomicU32 {
        &self.strong[object as usize % COUNTS]
    }

    /// Returns false if it would have to wait and `nowait` is set.
    #[inline]
    pub(crate) fn acquire(
        &self,
        seat: &Seat,
        (owner, command): (&Arc<Owner>, Command),
        (object, mode): (u64, TableLock),
        nowait: bool,
    ) -> Result<bool> {
        let mut held = seat.holdings.0.lock();
        let is_own = |entry: &&Entry| Arc::ptr_eq(&entry.claim.owner, owner);
        if held.on(object).filter(is_own).any(|entry| entry.mode.covers(mode)) {
            return Ok(true);
        }
        let request = Entry { object, mode, claim: Claim { owner: owner.clone(), command } };
        // The list is locked, so a strong request that raises the count after this finds the entry.
        if !mode.is_strong() && self.strong_count(object).load(SeqCst) == 0 {
            held.entries.push(request);
            return Ok(true);
        }
        // The queue may be waiting for what this client holds.
        let overtakes = held.on(object).next().is_some();
        drop(held);
        self.strong_count(object).fetch_add(mode.is_strong().into(), SeqCst);
        let result = self.stand_in_queue(seat, &request, overtakes, nowait);
        self.queue.lock().requests.retain(|entry| entry.client() != seat.id);
        if !matches!(result, Ok(true)) {
            self.strong_count(object).fetch_sub(mode.is_strong().into(), SeqCst);
        }
        result
    }

    fn stand_in_queue(&self, seat: &Seat, request: &Entry, overtakes: bool, nowait: bool) -> Result<bool> {
        let mut wait: Option<Wait> = None;
        self.queue.lock().requests.push(request.clone());
        loop {
            let (queue, mut edges) = (self.queue.lock(), Edges::new());
            for holdings in queue.clients.iter().filter_map(Weak::upgrade) {
                let mut held = holdings.0.lock();
                let blocking = held.on(request.object).filter(|entry| entry.blocks(request));
                edges.extend(blocking.map(|entry| (Obstacle::TableLock, entry.claim.clone())));
            }
            if !overtakes && !wait.as_ref().is_some_and(|wait| wait.must_overtake) {
                let ahead = queue.requests.iter().take_while(|entry| entry.client() != seat.id);
                let blocking = ahead.filter(|entry| entry.blocks(request));
                edges.extend(blocking.map(|entry| (Obstacle::Queue, entry.claim.clone())));
                for (claim, objects, mode) in &queue.brief {
                    let is_in_its_way =
                        |entry: &Entry| objects.contains(&entry.object) && entry.mode.conflicts(*mode);
                    if is_in_its_way(request) && !seat.holdings.0.lock().entries.iter().any(is_in_its_way) {
                        edges.push((Obstacle::Queue, claim.clone()));
                    }
                }
            }
            if edges.is_empty() {
                seat.holdings.0.lock().entries.push(request.clone());
                return Ok(true);
            }
            drop(queue);
            if nowait {
                return Ok(false);
            }
            wait.get_or_insert_with(|| Wait::new(seat)).sleep(edges)?;
        }
    }

    /// Takes a strong lock on all the objects, or returns false after `patience`.
    pub(crate) fn acquire_briefly(
        &self,
        seat: &Seat,
        claim: &Claim,
        objects: &[u64],
        mode: TableLock,
        patience: Duration,
    ) -> Result<bool> {
        let (start, objects) = (Instant::now(), Arc::new(objects.iter().copied().collect::<HashSet<_>>()));
        objects.iter().for_each(|&object| _ = self.strong_count(object).fetch_add(1, SeqCst));
        self.queue.lock().brief.push((claim.clone(), objects.clone(), mode));
        let result = loop {
            let queue = self.queue.lock();
            let Some(holder) = queue.holders(seat.id, &objects, mode).pop() else {
                let entry = |&object| Entry { object, mode, claim: claim.clone() };
                seat.holdings.0.lock().entries.extend(objects.iter().map(entry));
                break Ok(true);
            };
            drop(queue);
            let (left, interrupt) = (patience.saturating_sub(start.elapsed()), seat.interrupt.check());
            if left.is_zero() || interrupt.is_err() {
                break interrupt.map(|()| false);
            }
            holder.wait(true, left.min(POLL));
        };
        self.queue.lock().brief.retain(|(_, own, _)| !Arc::ptr_eq(own, &objects));
        if !matches!(result, Ok(true)) {
            objects.iter().for_each(|&object| _ = self.strong_count(object).fetch_sub(1, SeqCst));
            claim.owner.wake_waiters();
        }
        result
    }

    pub(crate) fn await_holders(&self, seat: &Seat, objects: &[u64], mode: TableLock) -> Result<()> {
        let mut holders = self.queue.lock().holders(seat.id, &objects.iter().copied().collect(), mode);
        // A lock can pass from one command to another, but command 0 lasts as long as its transaction.
        holders.iter_mut().for_each(|claim| claim.command = 0);
        let mut wait = None;
        loop {
            holders.retain(|claim| claim.holds(true));
            if holders.is_empty() {
                return Ok(());
            }
            let edges = holders.iter().map(|claim| (Obstacle::TableLock, claim.clone())).collect();
            wait.get_or_insert_with(|| Wait::new(seat)).sleep(edges)?;
        }
    }

    /// Gives the locks that an owner took from the command `first` on to a later one.
    pub(crate) fn pass_on(&self, seat: &Seat, owner: &Arc<Owner>, first: Command, heir: Command) {
        for Entry { claim, .. } in seat.holdings.0.lock().entries.iter_mut() {
            if Arc::ptr_eq(&claim.owner, owner) && claim.command >= first {
                claim.command = heir;
            }
        }
    }

    /// Turns the weak locks that an owner took from a command on into Read locks that last until it ends.
    pub(crate) fn keep_for_reading(&self, seat: &Seat, owner: &Arc<Owner>, first: Command) {
        let held = &mut seat.holdings.0.lock().entries;
        let is_own = |entry: &Entry| Arc::ptr_eq(&entry.claim.owner, owner) && !entry.mode.is_strong();
        let mut kept: HashSet<_> = held
            .iter()
            .filter(|entry| is_own(entry) && entry.claim.command < first)
            .map(|entry| entry.object)
            .collect();
        for entry in held.iter_mut().filter(|entry| is_own(entry) && kept.insert(entry.object)) {
            (entry.mode, entry.claim.command) = (TableLock::Read, 0);
        }
    }

    /// Gives up the locks that an owner took from a command on. The owner then wakes the waiters.
    #[inline]
    pub(crate) fn release(&self, seat: &Seat, owner: &Arc<Owner>, first: Command) {
        seat.holdings.0.lock().retain(|entry| {
            let goes = Arc::ptr_eq(&entry.claim.owner, owner) && entry.claim.command >= first;
            if goes && entry.mode.is_strong() {
                self.strong_count(entry.object).fetch_sub(1, SeqCst);
            }
            !goes
        });
    }
}
