//! Finds the rows of a join's right side by key.
//!
//! A probe first tests the set of keys. Where that is a bitmap, the number of set bits before a key is its
//! slot, so there is no hashing and a sorted probe reads memory in order. Otherwise the slot is a hash.
//! Each slot heads a chain of rows.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use twill_columnstore::Bounds;
use twill_types::Result;

use crate::key::{KeyCodec, NO_KEY, mix};
use crate::key_set::KeySet;
use crate::shape::Shape;
use crate::simd;
use crate::vector::Vector;
use crate::workers::Workers;

pub const NO_ROW: u32 = u32::MAX;
/// Below this, one thread with plain stores is faster than several with locked ones.
const PARALLEL_ROWS: usize = 1 << 17;

pub struct JoinTable {
    pub codec: Arc<KeyCodec>,
    pub set: KeySet,
    /// For a bitmap, the set bits before each of its words.
    ranks: Vec<u32>,
    /// Empty if each row is its own slot.
    heads: Vec<AtomicU32>,
    /// Empty if no slot has more than one row.
    links: Vec<AtomicU32>,
    keys: Vec<i64>,
    /// The key columns, if keys are hashes.
    columns: Vec<Vector>,
}

impl JoinTable {
    /// `known` is the set of the only column's words, if it has been made. Without `needs_rows`, the
    /// table may be no more than its set.
    pub fn new(
        columns: Vec<Rc<Vector>>,
        shapes: Vec<Shape>,
        len: usize,
        known: Option<&KeySet>,
        needs_rows: bool,
        workers: Workers,
    ) -> Result<Self> {
        let codec = Arc::new(KeyCodec::new(shapes));
        let keys = codec.encode(&columns, len);
        let bounds = Bounds::new(0, codec.size.map_or(i64::MAX, |size| size as i64 - 1));
        let set = match known.filter(|set| set.is_exact && set.bounds.size() == bounds.size()) {
            Some(set) => KeySet { bounds, ..set.clone() },
            None => KeySet::new(&keys, bounds, workers)?,
        };
        let columns = columns.into_iter().filter(|_| codec.size.is_none()).map(Rc::unwrap_or_clone).collect();
        let mut table =
            Self { codec, set, ranks: Vec::new(), heads: Vec::new(), links: Vec::new(), keys, columns };
        if needs_rows || !table.set.is_exact {
            table.link_rows(workers)?;
        }
        Ok(table)
    }

    fn link_rows(&mut self, workers: Workers) -> Result<()> {
        let (len, no_rows) = (self.keys.len(), |len| (0..len).map(|_| AtomicU32::new(NO_ROW)).collect());
        let mut slots = (2 * len).next_power_of_two();
        let mut is_unique = false;
        if self.set.is_exact {
            let (mut ranks, mut total) = (simd::map(&self.set.table, u32::count_ones), 0);
            ranks.iter_mut().for_each(|rank| total += std::mem::replace(rank, total));
            (self.ranks, slots) = (ranks, total as usize);
            is_unique = slots == len;
            if is_unique && self.keys.is_sorted() {
                return Ok(());
            }
        }
        self.heads = no_rows(slots);
        self.links = no_rows(if is_unique { 0 } else { len });
        let is_shared = len >= PARALLEL_ROWS && !is_unique;
        let link = |rows: std::ops::Range<usize>| {
            for row in rows.rev().filter(|&row| self.keys[row] != NO_KEY) {
                let head = &self.heads[self.slot(self.keys[row])];
                if is_shared {
                    self.links[row].store(head.swap(row as u32, Relaxed), Relaxed);
                    continue;
                }
                if !is_unique {
                    self.links[row].store(head.load(Relaxed), Relaxed);
                }
                head.store(row as u32, Relaxed);
            }
        };
        if is_shared || is_unique {
            return workers.for_ranges(len, &link);
        }
        link(0..len);
        Ok(())
    }

    #[inline(always)]
    fn slot(&self, key: i64) -> usize {
        if self.set.is_exact {
            let place = key as usize / 32;
            (self.ranks[place] + (self.set.table[place] & ((1 << (key % 32)) - 1)).count_ones()) as usize
        } else {
            (mix(key) >> 32) as usize & (self.heads.len() - 1)
        }
    }

    /// The first row of the chain of each of these keys, which have passed the set.
    pub fn heads(&self, keys: &[i64], rows: &[u32]) -> Vec<u32> {
        let slots = simd::map(rows, |row| self.slot(keys[row as usize]) as u32);
        if self.heads.is_empty() {
            return slots;
        }
        let heads = simd::map(&slots, |slot| self.heads[slot as usize].load(Relaxed));
        simd::warm(&self.links, &heads, |link| link.load(Relaxed));
        if !self.set.is_exact {
            simd::warm(&self.keys, &heads, |key| *key as u32);
        }
        heads
    }

    /// Every key that passes the set matches the head of its chain and nothing else.
    pub fn is_unique(&self) -> bool {
        self.set.is_exact && self.links.is_empty()
    }

    #[inline]
    pub fn after(&self, row: u32) -> u32 {
        self.links[row as usize].load(Relaxed)
    }

    /// Whether a row of a chain has the key of a probing row.
    #[inline]
    pub fn matches(&self, row: u32, key: i64, columns: &[Rc<Vector>], probing_row: u32) -> bool {
        let theirs = (columns.iter().map(|column| &**column), probing_row as usize);
        self.set.is_exact
            || (self.keys[row as usize] == key
                && (self.codec.size.is_some() || self.codec.confirms((&self.columns, row as usize), theirs)))
    }
}
