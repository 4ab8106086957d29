//! A uniform sample of a partition's keys, kept as they come and go.
//!
//! A key is a landmark when its hash ends in enough zero bits. When there are too many, one more bit
//! is asked for. They give samples and split points without a scan, also for rows that are on disk.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

const FEWEST_ZERO_BITS: u32 = 5;
const MOST_LANDMARKS: usize = 8192;

#[derive(Default)]
pub struct Landmarks {
    extra_bits: AtomicU32,
    keys: Mutex<BTreeSet<Box<[u8]>>>,
}

impl Landmarks {
    #[inline]
    fn qualifies(&self, key: &[u8]) -> bool {
        let hash = foldhash::quality::FixedState::with_seed(0).hash_one(key);
        hash.trailing_zeros() >= FEWEST_ZERO_BITS + self.extra_bits.load(Relaxed)
    }

    #[inline]
    pub fn note(&self, key: &[u8]) {
        if self.qualifies(key) {
            let mut keys = self.keys.lock();
            keys.insert(key.into());
            if keys.len() > MOST_LANDMARKS {
                self.extra_bits.fetch_add(1, Relaxed);
                keys.retain(|key| self.qualifies(key));
            }
        }
    }

    pub fn forget(&self, key: &[u8]) {
        if self.qualifies(key) {
            self.keys.lock().remove(key);
        }
    }

    pub fn extra_bits(&self) -> u32 {
        self.extra_bits.load(Relaxed)
    }

    /// In ascending order.
    pub fn keys(&self) -> Vec<Box<[u8]>> {
        self.keys.lock().iter().cloned().collect()
    }

    pub fn restore(&self, extra_bits: u32, keys: Vec<Box<[u8]>>) {
        self.extra_bits.store(extra_bits, Relaxed);
        *self.keys.lock() = keys.into_iter().collect();
    }
}
