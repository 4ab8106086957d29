//! What the buffers of all partitions share: the memory budget, the swap file and the clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Partition;
use super::swap::Swap;
use crate::clock::Clock;

pub struct Pool {
    pub clock: Clock,
    pub budget_bytes: usize,
    used_bytes: AtomicUsize,
    /// Eviction starts here. It is above the budget only while nothing more can be evicted.
    pub(super) limit_bytes: AtomicUsize,
    pub(super) swap: Swap,
    /// The partitions that have leaves for the collector.
    pub(super) untidy: Mutex<Vec<Weak<Partition>>>,
    /// Memory is short, and a checkpoint would free some.
    pub wants_checkpoint: AtomicBool,
    pub base_reads: AtomicU64,
    pub evictions: AtomicU64,
}

impl Pool {
    pub fn new(budget_bytes: usize, swap_path: std::path::PathBuf) -> twill_types::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            clock: Clock::default(),
            budget_bytes,
            used_bytes: 0.into(),
            limit_bytes: budget_bytes.into(),
            swap: Swap::create(swap_path)?,
            untidy: Mutex::default(),
            wants_checkpoint: false.into(),
            base_reads: 0.into(),
            evictions: 0.into(),
        }))
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }

    pub fn swapped_bytes(&self) -> u64 {
        self.swap.used_bytes()
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        self.used_bytes() > self.limit_bytes.load(Relaxed)
    }

    /// Whether reading more than was asked for would push nothing out.
    pub(super) fn is_roomy(&self) -> bool {
        self.used_bytes() < self.budget_bytes / 4 * 3
    }

    /// Changes an amount that was charged before.
    #[inline]
    pub(super) fn recharge(&self, charged: &mut usize, bytes: usize) {
        if *charged != bytes {
            self.used_bytes.fetch_add(bytes.wrapping_sub(*charged), Relaxed);
            *charged = bytes;
        }
    }
}
