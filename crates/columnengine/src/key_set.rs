//! A set of words that many rows are tested against: a bitmap where they are dense, else a Bloom filter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use twill_columnstore::{Bounds, Lane};
use twill_types::Result;

use crate::key::mix;
use crate::simd;
use crate::workers::Workers;

const BLOOM_BITS_PER_KEY: usize = 16;
/// A zone wider than this is not searched for members, since it nearly always has one.
const MAX_SEARCHED_WORDS: usize = 512;

#[derive(Clone, Debug)]
pub struct KeySet {
    pub bounds: Bounds,
    /// A bit for each word from `bounds.min`, and at least one spare. Or a Bloom filter in which a
    /// key sets three bits of one word.
    pub table: Arc<Vec<u32>>,
    pub is_exact: bool,
}

/// Whether a bitmap is worth its size for that many keys.
pub fn is_dense(bounds: Bounds, keys: usize) -> bool {
    let (bits, keys) = (bounds.size(), keys as u128);
    bits < 1 << 31 && (bits <= keys << 7 || bits <= (keys << 17).min(1 << 26))
}

#[inline(always)]
fn bitmap_place(word: i64, min: i64, size: u64) -> (u32, u32) {
    let bit = (word.wrapping_sub(min) as u64).min(size) as u32;
    (bit / 32, 1 << (bit % 32))
}

#[inline(always)]
fn bloom_place(word: i64, last_place: u32) -> (u32, u32) {
    let hash = mix(word);
    let low = (hash >> 17) as u32;
    ((hash >> 32) as u32 & last_place, 1 << (low % 32) | 1 << ((low >> 5) % 32) | 1 << ((low >> 10) % 32))
}

impl KeySet {
    /// Words outside the bounds are left out.
    pub fn new(words: &[i64], bounds: Bounds, workers: Workers) -> Result<Self> {
        let is_exact = is_dense(bounds, words.len());
        let len = match is_exact {
            true => bounds.size() as usize / 32 + 1,
            false => (words.len() * BLOOM_BITS_PER_KEY / 32).next_power_of_two(),
        };
        let (min, size) = (bounds.min, bounds.size() as u64);
        let place = move |word| {
            if is_exact { bitmap_place(word, min, size) } else { bloom_place(word, len as u32 - 1) }
        };
        let members = |rows: std::ops::Range<usize>| {
            words[rows]
                .iter()
                .filter(|&&word| bounds.min <= word && word <= bounds.max)
                .map(|&word| place(word))
        };
        // Locked instructions cost more than a second thread gains, until the set is large.
        if words.len() < 1 << 18 {
            let mut table = vec![0; len];
            members(0..words.len()).for_each(|(place, bits)| table[place as usize] |= bits);
            return Ok(Self { bounds, table: Arc::new(table), is_exact });
        }
        let table: Vec<_> = (0..len).map(|_| AtomicU32::new(0)).collect();
        let add = |(place, bits): (u32, u32)| {
            if table[place as usize].load(Relaxed) & bits != bits {
                table[place as usize].fetch_or(bits, Relaxed);
            }
        };
        workers.for_ranges(words.len(), &|rows| {
            let combine = |(place, bits): (u32, u32), next: (u32, u32)| {
                if next.0 == place {
                    return (place, bits | next.1);
                }
                add((place, bits));
                next
            };
            add(members(rows).fold((0, 0), combine));
        })?;
        Ok(Self { bounds, table: Arc::new(table.into_iter().map(AtomicU32::into_inner).collect()), is_exact })
    }

    /// The words in a bitmap.
    pub fn count(&self) -> usize {
        simd::fold(&self.table, &self.table, 0, |total, word, _| total + word.count_ones() as usize)
    }

    /// It is known to hold every word inside its bounds.
    pub fn is_range(&self) -> bool {
        self.is_exact && self.count() as u128 == self.bounds.size()
    }

    /// False only if no word of the zone is a member.
    pub fn may_intersect(&self, zone: Bounds) -> bool {
        let shared = self.bounds.intersection(zone);
        if shared.is_empty() || !self.is_exact {
            return !shared.is_empty();
        }
        let place = |word: i64| word.abs_diff(self.bounds.min) as usize / 32;
        let words = &self.table[place(shared.min)..=place(shared.max)];
        words.len() > MAX_SEARCHED_WORDS || words.iter().any(|&word| word != 0)
    }

    /// Clears the bit of each `base + lane` that is certainly not a member. Those words lie in `zone`.
    pub fn keep<T: Lane>(&self, lanes: &[T], base: i64, zone: Bounds, mask: &mut [u64]) {
        let word = move |lane: T| base.wrapping_add(lane.widen() as i64);
        let is_near = |word: i64| word.abs_diff(self.bounds.min) < 1 << 31;
        if self.is_exact && is_near(zone.min) && is_near(zone.max) {
            // A distance that fits 32 bits is right in 32-bit arithmetic, which has twice the lanes.
            let (shift, size) = (base.wrapping_sub(self.bounds.min) as u32, self.bounds.size() as u32);
            simd::keep_listed(lanes, mask, &self.table, move |lane| {
                let bit = (lane.widen() as u32).wrapping_add(shift).min(size);
                (bit / 32, 1 << (bit % 32))
            });
        } else if self.is_exact {
            let (min, size) = (self.bounds.min, self.bounds.size() as u64);
            simd::keep_listed(lanes, mask, &self.table, move |lane| bitmap_place(word(lane), min, size));
        } else {
            let last_place = self.table.len() as u32 - 1;
            simd::keep_listed(lanes, mask, &self.table, move |lane| bloom_place(word(lane), last_place));
        }
    }

    /// The places of the words that may be members.
    pub fn select(&self, words: &[i64]) -> Vec<u32> {
        let (mut mask, mut rows) = (simd::full_mask(words.len()), Vec::new());
        self.keep(words, 0, Bounds::ALL, &mut mask);
        simd::push_rows(&mask, 0, &mut rows);
        rows
    }
}
