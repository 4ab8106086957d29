//! Finds parts by name, and keeps a changed division in order.
//!
//! A *path* is the places of the parts from the root down. Members of a group may name their parts
//! differently, but a path means the same in each.

use std::collections::BTreeMap;

use twill_types::{Error, Result, bail, error};

use super::{Division, Method, Part, PartBound, PartitionKey, Partitioning, Placement};
use crate::Derived;

impl Placement {
    pub fn division(&self) -> Option<&Division> {
        if let Self::Divided(division) = self { Some(division) } else { None }
    }

    /// Forgets what the division had derived, so that it may be changed.
    pub fn division_mut(&mut self) -> Option<&mut Division> {
        let Self::Divided(division) = self else { return None };
        division.lookup = Derived::default();
        Some(division)
    }

    /// Its division, if that is by `HASH` or `KEY` with no subpartitions.
    pub fn flat_hashes(&self) -> Option<&Division> {
        self.division().filter(|division| {
            matches!(division.method, Method::Hash | Method::Key)
                && division.parts.iter().all(|part| part.placement.division().is_none())
        })
    }

    /// Every part with its path, each before the parts under it.
    pub fn parts(&self) -> Vec<(Vec<usize>, &Part)> {
        let mut all = Vec::new();
        for (place, part) in self.division().into_iter().flat_map(|division| &division.parts).enumerate() {
            all.push((vec![place], part));
            all.extend(
                part.placement.parts().into_iter().map(|(path, part)| ([&[place], &*path].concat(), part)),
            );
        }
        all
    }

    pub fn path_to(&self, name: &str) -> Option<Vec<usize>> {
        self.division()?.parts.iter().enumerate().find_map(|(place, part)| match part.name == name {
            true => Some(vec![place]),
            false => part.placement.path_to(name).map(|rest| [&[place], &*rest].concat()),
        })
    }

    pub fn at(&self, path: &[usize]) -> &Self {
        if path.is_empty() { self } else { &self.part(path).placement }
    }

    pub fn at_mut(&mut self, path: &[usize]) -> &mut Self {
        if path.is_empty() { self } else { &mut self.part_mut(path).placement }
    }

    pub fn part(&self, path: &[usize]) -> &Part {
        let (last, above) = path.split_last().expect("the root is no part");
        &self.at(above).division().expect("a path leads through divisions").parts[*last]
    }

    pub fn part_mut(&mut self, path: &[usize]) -> &mut Part {
        let (last, above) = path.split_last().expect("the root is no part");
        &mut self.at_mut(above).division_mut().expect("a path leads through divisions").parts[*last]
    }

    pub fn for_each_division_mut(&mut self, visit: &mut dyn FnMut(&mut Division)) {
        if let Some(division) = self.division_mut() {
            visit(division);
            division.parts.iter_mut().for_each(|part| part.placement.for_each_division_mut(visit));
        }
    }
}

impl Part {
    /// Its placement with no content, for a new part whose name its own parts then start with.
    pub fn blank_copy(&self, name: &str) -> Placement {
        let (mut placement, prefix) = (self.placement.clone(), format!("{}_", self.name));
        placement.clear();
        placement.for_each_division_mut(&mut |division| {
            for part in division.parts.iter_mut().filter(|_| name != self.name) {
                part.name = format!("{name}_{}", part.name.strip_prefix(&prefix).unwrap_or(&part.name));
            }
        });
        placement
    }
}

impl PartitionKey {
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Column(own), Self::Column(other)) => own == other,
            (Self::Expression(own), Self::Expression(written)) => {
                own.sql.text == written.sql.text && self.positions() == other.positions()
            }
            (Self::RowKey, Self::RowKey) => true,
            (Self::Collated(own, a), Self::Collated(other, b)) => a == b && own.is_same(other),
            _ => false,
        }
    }

    /// The key that hashes alike all the values that a collation takes as equal.
    #[must_use]
    pub fn under(self, collation: twill_types::Collation) -> Self {
        if collation.is_deterministic() { self } else { Self::Collated(Box::new(self), collation) }
    }

    pub fn uncollated(&self) -> &Self {
        if let Self::Collated(key, _) = self { key } else { self }
    }

    /// Its place among some keys, to which it is added if it is new.
    pub fn place_in(self, keys: &mut Vec<Self>) -> usize {
        keys.iter().position(|known| known.is_same(&self)).unwrap_or_else(|| {
            keys.push(self);
            keys.len() - 1
        })
    }
}

impl Partitioning {
    /// Keeps only the keys that a division uses, in the order of their first use.
    pub fn tidy_keys(&mut self) {
        let (old, keys) = (std::mem::take(&mut self.keys), &mut self.keys);
        self.root.for_each_division_mut(&mut |division| {
            division.keys.iter_mut().for_each(|key| *key = old[*key].clone().place_in(keys));
        });
    }
}

impl Division {
    /// Puts the parts in order, and refuses any that overlap. The later of two gets the blame.
    pub fn settle(&mut self) -> Result<()> {
        self.lookup = Derived::default();
        let order = |a: &Part, b: &Part| a.bound.start().cmp(&b.bound.start());
        let mut places: Vec<_> = (0..self.parts.len()).collect();
        places.sort_by(|a, b| order(&self.parts[*a], &self.parts[*b]));
        let (mut listed, mut remainders) = (BTreeMap::new(), BTreeMap::<u64, BTreeMap<u64, usize>>::new());
        for (rank, &place) in places.iter().enumerate() {
            let previous = rank.checked_sub(1).map(|rank| places[rank]);
            let clash = match &self.parts[place].bound {
                PartBound::Hashes { .. } => None,
                PartBound::Range { low, .. } => previous.filter(|previous| {
                    matches!(&self.parts[*previous].bound, PartBound::Range { high, .. } if high.key > low.key)
                }),
                PartBound::List(points) => {
                    points.iter().find_map(|point| listed.insert(&point.key, place).filter(|other| *other != place))
                }
                PartBound::Remainder { modulus, remainder } => {
                    if remainders.keys().next_back().is_some_and(|smaller| modulus % smaller != 0) {
                        bail!(
                            INVALID_OBJECT_DEFINITION,
                            "every hash partition modulus must be a factor of the next larger modulus"
                        );
                    }
                    let clash = remainders.iter().find_map(|(smaller, taken)| taken.get(&(remainder % smaller)).copied());
                    remainders.entry(*modulus).or_default().insert(*remainder, place);
                    clash
                }
                PartBound::Default => previous.filter(|previous| self.parts[*previous].bound == PartBound::Default),
            };
            if let Some(other) = clash {
                return Err(overlap(&self.parts[place.max(other)], &self.parts[place.min(other)]));
            }
        }
        self.parts.sort_by(order);
        Ok(())
    }
}

fn overlap(new: &Part, old: &Part) -> Error {
    let clash = match new.bound {
        PartBound::Default => "conflicts with existing default",
        _ => "would overlap",
    };
    error!(INVALID_OBJECT_DEFINITION, "partition \"{}\" {clash} partition \"{}\"", new.name, old.name)
}

impl PartBound {
    /// What parts are ordered by.
    fn start(&self) -> (bool, u64, u64, &[u8]) {
        match self {
            Self::Hashes { first, .. } => (false, *first, 0, &[]),
            Self::Remainder { modulus, remainder } => (false, *modulus, *remainder, &[]),
            Self::Range { low, .. } => (false, 0, 0, &low.key),
            Self::List(points) => (false, 0, 0, points.iter().map(|point| &*point.key).min().unwrap_or(&[])),
            Self::Default => (true, 0, 0, &[]),
        }
    }
}

impl std::fmt::Display for PartBound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Hashes { first, last } => write!(f, "HASHES {first:016x} TO {last:016x}"),
            Self::Remainder { modulus, remainder } => {
                write!(f, "WITH (MODULUS {modulus}, REMAINDER {remainder})")
            }
            Self::Range { low, high } => write!(f, "FROM ({}) TO ({})", low.text, high.text),
            Self::List(points) => {
                // Only a text of several values has a comma outside its quotes.
                let is_row = |text: &str| text.split('\'').step_by(2).any(|unquoted| unquoted.contains(','));
                let texts = points.iter().map(|point| match is_row(&point.text) {
                    true => format!("({})", point.text),
                    false => point.text.clone(),
                });
                write!(f, "IN ({})", texts.collect::<Vec<_>>().join(", "))
            }
            Self::Default => f.write_str("DEFAULT"),
        }
    }
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hash | Self::Modulus => "hash",
            Self::Key => "key",
            Self::Range { .. } => "range",
            Self::List => "list",
        }
    }
}
