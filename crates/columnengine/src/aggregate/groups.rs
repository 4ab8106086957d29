//! Numbers the groups that one worker meets.
//!
//! While keys arrive in order, a group is a run of rows and no table is needed. After that, packed keys
//! from a small range index an array, and any others a hash table.

use std::rc::Rc;

use twill_plan::ColumnId;
use twill_types::Result;

use super::state::State;
use crate::batch::Batch;
use crate::key::{KeyCodec, mix};
use crate::pipeline::check_stored_rows;
use crate::simd;
use crate::vector::Vector;

pub struct Grouping {
    pub columns: Vec<ColumnId>,
    /// How many of the leading columns tell groups apart. The others follow from those.
    pub identifying: usize,
    pub codec: KeyCodec,
    /// Keys index an array.
    pub is_direct: bool,
    /// No group has rows in two partitions.
    pub is_settled: bool,
}

/// Some groups, each with its key's word, its key columns and its totals so far.
pub struct Groups {
    pub keys: Vec<i64>,
    pub columns: Vec<Vector>,
    pub states: Vec<State>,
    /// The keys are packed and ascend.
    pub is_sorted: bool,
    /// Where its rows came from, if the grouping is settled.
    pub partition: usize,
}

/// A slot holds a group's number plus one.
pub enum Index {
    Runs,
    Direct(Vec<u32>),
    /// For keys that differ only in their low bits, which index it.
    Window(Vec<u32>),
    Hashed(Vec<u32>),
}

/// Each row's group, and the first row of each new group.
struct Assignment {
    groups: Vec<u32>,
    firsts: Vec<u32>,
}

impl Index {
    pub fn hashed_for(groups: usize) -> Self {
        Self::Hashed(vec![0; (2 * groups).next_power_of_two()])
    }
}

impl Grouping {
    /// `spare` is empty, or a cleared array that an earlier index had.
    pub fn unsorted_index(&self, spare: &mut Vec<u32>) -> Index {
        match self.codec.size {
            Some(_) if !spare.is_empty() => Index::Direct(std::mem::take(spare)),
            Some(size) if self.is_direct => Index::Direct(vec![0; size as usize]),
            _ => Index::hashed_for(0),
        }
    }

    pub fn identify(&self, batch: &Batch) -> (Vec<i64>, Vec<Rc<Vector>>) {
        let columns: Vec<_> = self.columns[..self.identifying].iter().map(|&id| batch.column(id)).collect();
        (self.codec.encode(&columns, batch.len), columns)
    }
}

impl Groups {
    pub fn new(grouping: &Grouping, states: Vec<State>, is_sorted: bool, partition: usize) -> Self {
        Self {
            keys: Vec::new(),
            columns: vec![Vector::default(); grouping.columns.len()],
            states,
            is_sorted,
            partition,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Whether these keys can follow those that are here, as runs.
    pub fn is_continued_by(&self, keys: &[i64]) -> bool {
        self.keys.last().is_none_or(|last| *last <= keys[0])
            && simd::fold(keys, &keys[1..], true, |all, a, b| all & (a <= b))
    }

    /// Gives each row's group, adding those that are new.
    pub fn add_rows(
        &mut self,
        index: &mut Index,
        grouping: &Grouping,
        (keys, columns): (Vec<i64>, Vec<Rc<Vector>>),
        batch: &Batch,
    ) -> Result<Vec<u32>> {
        let columns: Vec<_> = columns.iter().map(|column| &**column).collect();
        let Assignment { groups, firsts } = self.assign(index, grouping, &keys, &columns)?;
        if !firsts.is_empty() {
            for (column, &id) in self.columns.iter_mut().zip(&grouping.columns) {
                column.append(&batch.fetch(id, &firsts));
            }
        }
        Ok(groups)
    }

    pub fn absorb(&mut self, index: &mut Index, grouping: &Grouping, other: Self) -> Result<()> {
        let columns: Vec<_> = other.columns.iter().collect();
        let Assignment { groups, firsts } = self.assign(index, grouping, &other.keys, &columns)?;
        self.columns
            .iter_mut()
            .zip(&other.columns)
            .for_each(|(ours, theirs)| ours.append(&theirs.gather(&firsts)));
        self.merge_totals(&groups, other)
    }

    pub fn merge_totals(&mut self, groups: &[u32], other: Self) -> Result<()> {
        self.states.iter_mut().zip(other.states).try_for_each(|(ours, theirs)| ours.merge(groups, theirs))
    }

    /// Moves some groups out. They must not be used here again.
    pub fn take(&mut self, groups: &[u32]) -> Self {
        Self {
            keys: simd::gather(&self.keys, groups),
            columns: self.columns.iter().map(|column| column.gather(groups)).collect(),
            states: self.states.iter_mut().map(|state| state.take(groups)).collect(),
            is_sorted: false,
            partition: self.partition,
        }
    }

    pub fn pop(&mut self) -> Self {
        let len = self.len() - 1;
        let last = self.take(&[len as u32]);
        self.keys.truncate(len);
        self.columns.iter_mut().for_each(|column| column.truncate(len));
        self.states.iter_mut().for_each(|state| state.resize(len));
        last
    }

    fn assign(
        &mut self,
        index: &mut Index,
        grouping: &Grouping,
        keys: &[i64],
        columns: &[&Vector],
    ) -> Result<Assignment> {
        let known = self.len();
        check_stored_rows(known + keys.len())?;
        let assignment = match index {
            _ if grouping.identifying == 0 => Assignment {
                groups: vec![0; keys.len()],
                firsts: if known == 0 { vec![0] } else { Vec::new() },
            },
            Index::Runs => self.assign_runs(keys),
            Index::Direct(slots) => assign_directly(slots, keys, u32::MAX, known),
            Index::Window(slots) => {
                let mask = slots.len() as u32 - 1;
                assign_directly(slots, keys, mask, known)
            }
            Index::Hashed(slots) => self.assign_by_hash(slots, grouping, keys, columns),
        };
        self.keys.truncate(known);
        self.keys.extend_from_slice(&simd::gather(keys, &assignment.firsts));
        self.states.iter_mut().for_each(|state| state.resize(self.keys.len()));
        Ok(assignment)
    }

    fn assign_runs(&self, keys: &[i64]) -> Assignment {
        let mut is_first = vec![self.keys.last() != keys.first()];
        simd::extend(&mut is_first, &keys[..keys.len() - 1], &keys[1..], |a, b| a != b);
        let mut group = (self.len() as u32).wrapping_sub(1);
        let groups = is_first.iter().map(|&is_first| {
            group = group.wrapping_add(is_first.into());
            group
        });
        Assignment { groups: groups.collect(), firsts: simd::rows_with(&is_first, true) }
    }

    fn assign_by_hash(
        &mut self,
        slots: &mut Vec<u32>,
        grouping: &Grouping,
        keys: &[i64],
        columns: &[&Vector],
    ) -> Assignment {
        let known = self.len();
        if slots.len() < 2 * (known + keys.len()) {
            *slots = vec![0; (3 * (known + keys.len())).next_power_of_two()];
            let last = slots.len() - 1;
            for (&key, number) in self.keys.iter().zip(1..) {
                let mut slot = first_slot(key, last);
                while slots[slot] != 0 {
                    slot = (slot + 1) & last;
                }
                slots[slot] = number;
            }
        }
        let (last, is_packed) = (slots.len() - 1, grouping.codec.size.is_some());
        let mut firsts: Vec<u32> = Vec::new();
        let starts = simd::map(keys, move |key| first_slot(key, last) as u32);
        simd::warm(slots, &starts, |slot| *slot);
        let groups = keys.iter().zip(starts).enumerate().map(|(row, (&key, start))| {
            let mut slot = start as usize;
            while let Some(group) = slots[slot].checked_sub(1) {
                let (place, new) = (group as usize, (columns.iter().copied(), row));
                // The columns of a group that this batch began are still only in the batch.
                let confirms = || match place.checked_sub(known) {
                    Some(recent) => {
                        grouping.codec.confirms(new, (columns.iter().copied(), firsts[recent] as usize))
                    }
                    None => grouping.codec.confirms(new, (&self.columns, place)),
                };
                if self.keys[place] == key && (is_packed || confirms()) {
                    return group;
                }
                slot = (slot + 1) & last;
            }
            firsts.push(row as u32);
            self.keys.push(key);
            slots[slot] = self.keys.len() as u32;
            slots[slot] - 1
        });
        Assignment { groups: groups.collect(), firsts }
    }
}

#[inline(always)]
fn first_slot(key: i64, last: usize) -> usize {
    (mix(key) >> 24) as usize & last
}

fn assign_directly(slots: &mut [u32], keys: &[i64], mask: u32, known: usize) -> Assignment {
    let places = simd::map(keys, move |key| key as u32 & mask);
    let mut groups = simd::gather_with(slots, &places, |slot| slot.wrapping_sub(1));
    let mut firsts = Vec::new();
    for row in simd::rows_where(&groups, |group| group == u32::MAX) {
        let slot = &mut slots[places[row as usize] as usize];
        if *slot == 0 {
            firsts.push(row);
            *slot = (known + firsts.len()) as u32;
        }
        groups[row as usize] = *slot - 1;
    }
    Assignment { groups, firsts }
}
