//! Finds the rows of a join's right side by key.
//!
//! A probe first tests the set of keys. Where that is a bitmap, the number of set bits before a key is its
//! slot, so there is no hashing and a sorted probe reads memory in order. Otherwise the slot is a hash.
//! Each slot heads a chain of rows.
//!
//! Partitions share no key, so workers can link one each without locked instructions. Hashed keys then
//! get a region of slots for each partition. A bitmap stays whole, since each partition's would be as
//! large as all.

use std::ops::Range;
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

/// A partition's place, and its rows.
pub type PartitionRows = (usize, Range<usize>);

pub struct JoinTable {
    pub codec: Arc<KeyCodec>,
    pub set: KeySet,
    /// For a bitmap, the set bits before each of its words.
    ranks: Vec<u32>,
    /// Empty if each row is its own slot.
    heads: Vec<AtomicU32>,
    /// The hashed slots of each partition, a power of two of them. Empty if all share all.
    regions: Vec<Range<usize>>,
    /// Empty if no slot has more than one row.
    links: Vec<AtomicU32>,
    keys: Vec<i64>,
    /// The key columns, if keys are hashes.
    columns: Vec<Vector>,
}

impl JoinTable {
    /// `known` is the set of the only column's words, if it has been made. Until [`Self::link_rows`], the
    /// table is no more than its set.
    pub fn new(
        columns: Vec<Rc<Vector>>,
        shapes: Vec<Shape>,
        len: usize,
        known: Option<&KeySet>,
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
        let (ranks, heads, regions, links) = Default::default();
        Ok(Self { codec, set, ranks, heads, regions, links, keys, columns })
    }

    /// With `partitions`, a probing row finds only those of its own partition.
    pub fn link_rows(&mut self, partitions: Option<&[PartitionRows]>, workers: Workers) -> Result<()> {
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
        } else if let Some(partitions) = partitions {
            // Those that have no rows share the first slot, which stays empty.
            slots = 1;
            for (place, rows) in partitions {
                self.regions.resize(*place, 0..1);
                self.regions.push(slots..slots + (2 * rows.len()).next_power_of_two());
                slots = self.regions[*place].end;
            }
        }
        self.heads = no_rows(slots);
        self.links = no_rows(if is_unique { 0 } else { len });
        // One partition with most of the rows is better shared between workers.
        let is_even =
            |all: &&[PartitionRows]| all.iter().all(|(_, rows)| rows.len() <= (len / 2).max(PARALLEL_ROWS));
        let is_shared = len >= PARALLEL_ROWS && !is_unique && partitions.filter(is_even).is_none();
        let link = |partition: usize, rows: Range<usize>| {
            let region = self.region(partition);
            for row in rows.rev().filter(|&row| self.keys[row] != NO_KEY) {
                let head = &self.heads[self.slot(self.keys[row], &region)];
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
        match partitions {
            Some(partitions) if is_even(&partitions) => {
                let link = |(partition, rows)| {
                    link(partition, rows);
                    Ok(())
                };
                workers.map(partitions.to_vec(), len / 4, link).map(drop)
            }
            _ => partitions.unwrap_or(&[(0, 0..len)]).iter().try_for_each(|(partition, rows)| {
                if is_shared || is_unique {
                    let link =
                        |own: Range<usize>| link(*partition, rows.start + own.start..rows.start + own.end);
                    return workers.for_ranges(rows.len(), &link);
                }
                link(*partition, rows.clone());
                Ok(())
            }),
        }
    }

    fn region(&self, partition: usize) -> Range<usize> {
        match self.regions.get(partition) {
            _ if self.regions.is_empty() => 0..self.heads.len(),
            region => region.cloned().unwrap_or(0..1),
        }
    }

    #[inline(always)]
    fn slot(&self, key: i64, region: &Range<usize>) -> usize {
        if self.set.is_exact {
            let place = key as usize / 32;
            (self.ranks[place] + (self.set.table[place] & ((1 << (key % 32)) - 1)).count_ones()) as usize
        } else {
            region.start + ((mix(key) >> 32) as usize & (region.end - region.start - 1))
        }
    }

    /// The first row of the chain of each of these keys, which have passed the set.
    pub fn heads(&self, partition: usize, keys: &[i64], rows: &[u32]) -> Vec<u32> {
        let region = self.region(partition);
        let slots = simd::map(rows, |row| self.slot(keys[row as usize], &region) as u32);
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
