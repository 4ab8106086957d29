//! Finds the partitions that may hold the rows which some conditions allow.

use std::ops::Bound::{Excluded, Included};

use smallvec::{SmallVec, smallvec};
use twill_types::key::{self, AFTER_ALL};
use twill_types::{PartitionId, Value};

use super::route::LOWER_HALF;
use super::{Division, Method, PartBound, Partitioning, Placement};

/// Lists of values for several keys are multiplied out only up to this.
const MAX_COMBINATIONS: usize = 4096;

/// What one key may be. The default is anything.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// Here NULL matches NULL.
    pub values: Option<SmallVec<[Value; 1]>>,
    /// Each with whether it is inclusive. Either excludes NULL.
    pub low: Option<(Value, bool)>,
    pub high: Option<(Value, bool)>,
}

type Places = SmallVec<[usize; 4]>;

impl Partitioning {
    /// Takes what each key may be, where those left out may be anything, and visits in order.
    /// A broadcast table gives its first copy. `scratch` is any buffer.
    pub fn prune(&self, allowed: &[Allowed], scratch: &mut Vec<u8>, visit: &mut dyn FnMut(PartitionId)) {
        self.root.prune(allowed, scratch, visit);
    }
}

impl Placement {
    fn prune(&self, allowed: &[Allowed], scratch: &mut Vec<u8>, visit: &mut dyn FnMut(PartitionId)) {
        match self {
            Self::Single(partition) => visit(*partition),
            Self::Broadcast(copies) => visit(copies[0]),
            Self::Divided(division) => {
                let places = division
                    .matching(allowed, scratch)
                    .unwrap_or_else(|| (0..division.parts.len()).collect());
                places
                    .into_iter()
                    .for_each(|place| division.parts[place].placement.prune(allowed, scratch, visit));
            }
        }
    }
}

impl Allowed {
    /// The whole numbers in its range, if there are at most this many.
    fn spelled_out(&self, most: usize) -> Option<Vec<Value>> {
        let (Some((Value::Int(low), has_low)), Some((Value::Int(high), has_high))) = (&self.low, &self.high)
        else {
            return None;
        };
        let (low, high) = (low.checked_add((!has_low).into())?, high.checked_sub((!has_high).into())?);
        (high.checked_sub(low)? < most as i64).then(|| (low..=high).map(Value::Int).collect())
    }
}

impl Division {
    /// Ascending places, or `None` for all.
    fn matching(&self, allowed: &[Allowed], scratch: &mut Vec<u8>) -> Option<Places> {
        let allowed_at = |place: usize| allowed.get(*self.keys.get(place)?);
        let first = allowed_at(0)?;
        let spelled_out = first.spelled_out(if self.is_hashed() { self.parts.len() } else { 0 });
        let mut lists: SmallVec<[&[Value]; 4]> =
            first.values.as_deref().or(spelled_out.as_deref()).into_iter().collect();
        let mut combinations = lists.first().map_or(1, |list| list.len());
        while let Some(list) = allowed_at(lists.len()).and_then(|allowed| allowed.values.as_deref())
            && (list.len() <= 1 || combinations * list.len() <= MAX_COMBINATIONS)
        {
            combinations *= list.len();
            lists.push(list);
        }
        let next = allowed_at(lists.len()).filter(|next| next.low.is_some() || next.high.is_some());
        let is_whole_key = lists.len() == self.keys.len();
        let can_prune = match self.method {
            Method::Hash | Method::Modulus => is_whole_key,
            Method::Key => !lists.is_empty(),
            Method::Range { .. } | Method::List => !lists.is_empty() || next.is_some(),
        };
        if !can_prune {
            return None;
        }
        let mut places: Places = smallvec![];
        for combination in 0..combinations {
            let mut rest = combination;
            let values = lists.iter().map(|list| {
                let value = &list[rest % list.len()];
                rest /= list.len();
                value
            });
            scratch.clear();
            if is_whole_key {
                self.point(values, scratch);
                places.extend(self.find(scratch));
            } else if self.method == Method::Key {
                self.point(values.take(1), scratch);
                let hash = u64::from_be_bytes(*scratch.first_chunk()?);
                places.extend(self.find_hash(hash & !LOWER_HALF)?..=self.find_hash(hash | LOWER_HALF)?);
            } else {
                values.for_each(|value| key::encode(value, self.order(), scratch));
                self.add_overlapping(scratch, next, &mut places);
            }
        }
        places.sort_unstable();
        places.dedup();
        Some(places)
    }

    /// Adds the parts for keys that start with `prefix`, and go on with a value that `next` allows.
    fn add_overlapping(&self, prefix: &[u8], next: Option<&Allowed>, places: &mut Places) {
        let end_at = |bound: Option<&(Value, bool)>, is_high: bool| {
            let mut point = prefix.to_vec();
            bound.inspect(|(value, _)| key::encode(value, self.order(), &mut point));
            point.extend((bound.is_none_or(|(_, inclusive)| *inclusive) == is_high).then_some(AFTER_ALL));
            point
        };
        let start = end_at(next.and_then(|next| next.low.as_ref()), false);
        let end = end_at(next.and_then(|next| next.high.as_ref()), true);
        if start >= end {
            return;
        }
        let (mut covered_to, mut has_gap) = (&start[..], self.keys.len() > 1);
        if self.method == Method::List {
            let listed = self.lookup().listed.range::<[u8], _>((Included(&start[..]), Excluded(&end[..])));
            places.extend(listed.map(|(_, place)| *place));
        } else {
            for place in self.first_range_ending_after(&start)..self.parts.len() {
                match &self.parts[place].bound {
                    PartBound::Range { low, high } if low.key < end => {
                        has_gap |= *low.key > *covered_to;
                        covered_to = &high.key;
                        places.push(place);
                    }
                    _ => break,
                }
            }
        }
        places.extend(self.default_part().filter(|_| has_gap || *covered_to < *end));
    }
}
