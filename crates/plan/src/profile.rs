//! What each operator did, for EXPLAIN ANALYZE.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Counters by [`crate::Plan::id`]. Any thread may add to them.
#[derive(Debug)]
pub struct Profile(Vec<[AtomicU64; 4]>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    pub runs: u64,
    pub rows: u64,
    /// With its inputs, and without the operators above it.
    pub time: Duration,
}

impl Profile {
    pub fn new(node_count: usize) -> Self {
        Self((0..node_count).map(|_| Default::default()).collect())
    }

    pub fn add(&self, node: usize, measured: Measured) {
        for (counter, amount) in
            self.0[node].iter().zip([measured.runs, measured.rows, measured.time.as_nanos() as u64])
        {
            counter.fetch_add(amount, Relaxed);
        }
    }

    /// Notes that the column engine ran a join or a grouping on this many partitions, one by one.
    pub fn set_partitions(&self, node: usize, count: usize) {
        self.0[node][3].store(count as u64, Relaxed);
    }

    pub fn partitions(&self, node: usize) -> Option<u64> {
        Some(self.0[node][3].load(Relaxed)).filter(|count| *count > 0)
    }

    pub fn get(&self, node: usize) -> Measured {
        let [runs, rows, nanos, _] = self.0[node].each_ref().map(|counter| counter.load(Relaxed));
        Measured { runs, rows, time: Duration::from_nanos(nanos) }
    }
}
