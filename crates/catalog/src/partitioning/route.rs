//! Finds the one partition for a row.

use std::collections::BTreeMap;

use twill_types::key::{self, AFTER_ALL, Order};
use twill_types::{PartitionId, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{Division, Method, PartBound, Partitioning, Placement, postgres_hash};

/// The half of a `KEY` hash that the columns after the first have a say in.
pub const LOWER_HALF: u64 = u32::MAX as u64;
/// The point of a key with a NULL, which is above every range.
const IN_NO_RANGE: [u8; 2] = [AFTER_ALL; 2];

#[derive(Debug, Default)]
pub(super) struct Lookup {
    /// Where each range of hashes starts, packed so that a search touches little memory.
    pub first_hashes: Vec<u64>,
    pub listed: BTreeMap<Vec<u8>, usize>,
    /// By modulus and remainder.
    remainders: BTreeMap<u64, BTreeMap<u64, usize>>,
    pub first_key_decides: bool,
}

impl Partitioning {
    /// Takes a value for each of its keys, and appends their address. A broadcast table gives its first copy.
    #[inline]
    pub fn route(&self, values: &[Value], address: &mut Vec<u8>) -> Option<PartitionId> {
        self.descend(|division| {
            let length_bytes = if division.is_hashed() { 0 } else { size_of::<u32>() };
            let start = address.len() + length_bytes;
            address.resize(start, 0);
            division.point(division.keys.iter().map(|key| &values[*key]), address);
            let length = (address.len() - start) as u32;
            address[start - length_bytes..start].copy_from_slice(&length.to_le_bytes()[..length_bytes]);
            division.find(&address[start..])
        })
    }

    /// The partition that now has an address which [`Self::route`] gave.
    #[inline]
    pub fn locate(&self, mut address: &[u8]) -> Option<PartitionId> {
        self.descend(|division| {
            let length = match division.is_hashed() {
                true => size_of::<u64>(),
                false => u32::from_le_bytes(address.split_off(..size_of::<u32>())?.try_into().ok()?) as usize,
            };
            division.find(address.split_off(..length)?)
        })
    }

    #[inline]
    fn descend(&self, mut choose: impl FnMut(&Division) -> Option<usize>) -> Option<PartitionId> {
        let mut placement = &self.root;
        loop {
            match placement {
                Placement::Single(partition) => return Some(*partition),
                Placement::Broadcast(copies) => return copies.first().copied(),
                Placement::Divided(division) => placement = &division.parts[choose(division)?].placement,
            }
        }
    }
}

impl Division {
    pub fn is_hashed(&self) -> bool {
        matches!(self.method, Method::Hash | Method::Key | Method::Modulus)
    }

    /// Appends the point of a key. A hash is 8 bytes, big-endian.
    #[inline]
    pub fn point<'a>(&self, values: impl IntoIterator<Item = &'a Value>, out: &mut Vec<u8>) {
        if self.method == Method::Modulus {
            return out.extend(postgres_hash::of_key(values).to_be_bytes());
        }
        let (start, mut first_end, mut has_null) = (out.len(), None, false);
        for value in values {
            key::encode(value, self.order(), out);
            first_end.get_or_insert(out.len());
            has_null |= value.is_null();
        }
        match self.method {
            Method::Hash | Method::Key => {
                let mut hash = xxh3_64(&out[start..]);
                if let Some(end) = first_end.filter(|end| self.method == Method::Key && *end < out.len()) {
                    hash = xxh3_64(&out[start..end]) & !LOWER_HALF | hash & LOWER_HALF;
                }
                out.truncate(start);
                out.extend(hash.to_be_bytes());
            }
            Method::Range { nulls_first: false } if has_null => {
                out.truncate(start);
                out.extend(IN_NO_RANGE);
            }
            _ => {}
        }
    }

    pub(super) fn order(&self) -> Order {
        Order { descending: false, nulls_first: self.method == Method::Range { nulls_first: true } }
    }

    /// The place of the part that holds a point.
    #[inline]
    pub fn find(&self, point: &[u8]) -> Option<usize> {
        let hash = || point.try_into().ok().map(u64::from_be_bytes);
        let found = match self.method {
            Method::Hash | Method::Key => self.find_hash(hash()?),
            Method::Modulus => {
                let (hash, mut moduli) = (hash()?, self.lookup().remainders.iter());
                moduli.find_map(|(modulus, parts)| parts.get(&(hash % modulus)).copied())
            }
            Method::List => self.lookup().listed.get(point).copied(),
            Method::Range { .. } => {
                let place = self.first_range_ending_after(point);
                let bound = self.parts.get(place).map(|part| &part.bound);
                matches!(bound, Some(PartBound::Range { low, .. }) if *low.key <= *point).then_some(place)
            }
        };
        found.or_else(|| self.default_part())
    }

    #[inline]
    pub(super) fn find_hash(&self, hash: u64) -> Option<usize> {
        self.lookup().first_hashes.partition_point(|first| *first <= hash).checked_sub(1)
    }

    pub(super) fn first_range_ending_after(&self, point: &[u8]) -> usize {
        self.parts.partition_point(
            |part| matches!(&part.bound, PartBound::Range { high, .. } if *high.key <= *point),
        )
    }

    /// Call this only on a finished definition, since the result is kept.
    #[inline]
    pub(super) fn lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| {
            let mut lookup = Lookup { first_key_decides: self.method == Method::Key, ..Lookup::default() };
            for (place, part) in self.parts.iter().enumerate() {
                lookup.first_key_decides &= matches!(part.placement, Placement::Single(_));
                match &part.bound {
                    PartBound::Hashes { first, .. } => {
                        lookup.first_hashes.push(*first);
                        lookup.first_key_decides &= first & LOWER_HALF == 0;
                    }
                    PartBound::Remainder { modulus, remainder } => {
                        lookup.remainders.entry(*modulus).or_default().insert(*remainder, place);
                    }
                    PartBound::List(points) => {
                        lookup.listed.extend(points.iter().map(|point| (point.key.clone(), place)))
                    }
                    PartBound::Range { .. } | PartBound::Default => {}
                }
            }
            lookup
        })
    }
}
