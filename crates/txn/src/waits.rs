//! Waiting for locks, and finding deadlocks.
//!
//! A client about to sleep adds its edges to the graph and looks for a cycle, all under one mutex.
//! If it closes one it is the victim, and takes its edges out before anyone else can look. An edge
//! counts only while the claim behind it still holds, so a waiter that has yet to wake misleads nobody.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use twill_rowstore::Claim;
use twill_types::{Result, bail, error};

use crate::client::Seat;

/// How often a sleeper looks for an interrupt.
pub const POLL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    RowLock,
    TableLock,
    /// An earlier request for a table lock, which may be overtaken to avoid a deadlock.
    Queue,
}

pub type Edges = Vec<(Obstacle, Claim)>;

#[derive(Default)]
pub struct WaitGraph {
    edges: Mutex<HashMap<u64, Edges>>,
    pub waits: AtomicU64,
    pub deadlocks: AtomicU64,
}

impl WaitGraph {
    /// Each waiting client, with those that it waits for.
    pub fn blockers(&self) -> HashMap<u64, Vec<u64>> {
        let clients = |edges: &Edges| edges.iter().map(|(_, claim)| claim.owner.client()).collect();
        self.edges.lock().iter().map(|(waiter, edges)| (*waiter, clients(edges))).collect()
    }
}

/// One wait for one lock, in as many sleeps as it takes.
pub struct Wait<'a> {
    seat: &'a Seat,
    start: Instant,
    /// The queue that it stands in waits for it.
    pub must_overtake: bool,
}

impl<'a> Wait<'a> {
    pub fn new(seat: &'a Seat) -> Self {
        seat.manager.waits.waits.fetch_add(1, Relaxed);
        Self { seat, start: Instant::now(), must_overtake: false }
    }

    /// Sleeps until it is worth asking for the lock again.
    pub fn sleep(&mut self, edges: Edges) -> Result<()> {
        self.seat.interrupt.check()?;
        let left =
            self.seat.lock_timeout.get().map_or(POLL, |limit| limit.saturating_sub(self.start.elapsed()));
        if left.is_zero() {
            bail!(LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout");
        }
        let (obstacle, claim) = edges[0].clone();
        let only_queued = edges.iter().all(|(obstacle, _)| *obstacle == Obstacle::Queue);
        let waits = &self.seat.manager.waits;
        let mut graph = waits.edges.lock();
        graph.insert(self.seat.id, edges);
        if is_on_cycle(&graph, self.seat.id, only_queued) {
            graph.remove(&self.seat.id);
            if only_queued {
                self.must_overtake = true;
                return Ok(());
            }
            waits.deadlocks.fetch_add(1, Relaxed);
            return Err(error!(DEADLOCK_DETECTED, "deadlock detected")
                .detail("This transaction waited for a lock whose holder was waiting for it in turn.")
                .hint("Run the transaction again."));
        }
        drop(graph);
        claim.wait(obstacle != Obstacle::RowLock, left.min(POLL));
        Ok(())
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.seat.manager.waits.edges.lock().remove(&self.seat.id);
    }
}

fn is_on_cycle(graph: &HashMap<u64, Edges>, client: u64, through_queues: bool) -> bool {
    let (mut pending, mut seen) = (vec![client], HashSet::default());
    while let Some(waiter) = pending.pop() {
        for (obstacle, claim) in graph.get(&waiter).into_iter().flatten() {
            let holder = claim.owner.client();
            if (through_queues || *obstacle != Obstacle::Queue) && claim.holds(*obstacle != Obstacle::RowLock)
            {
                if holder == client {
                    return true;
                }
                pending.extend(seen.insert(holder).then_some(holder));
            }
        }
    }
    false
}
