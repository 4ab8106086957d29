//! What one running total holds for each group.

use twill_functions::{Accumulator, Aggregate, float_add};
use twill_types::{Result, Value};

use crate::simd;

/// Up to this many groups, a vector pass for each is faster than one pass that scatters.
const FEW_GROUPS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    FloatSum,
    Min,
    Max,
}

pub enum State {
    Words(Totals),
    /// A group's accumulator is made when it is first needed.
    Generic(&'static Aggregate, Vec<Option<Box<dyn Accumulator>>>),
}

pub struct Totals {
    fold: Fold,
    pub words: Vec<i64>,
    /// The multiples of 2^64 that sums have lost. It is only as long as it needs to be.
    pub carries: Vec<i64>,
}

impl Totals {
    pub fn new(fold: Fold) -> Self {
        Self { fold, words: Vec::new(), carries: Vec::new() }
    }

    pub fn exact(&self, group: usize) -> i128 {
        i128::from(self.words[group]) + (i128::from(self.carries.get(group).copied().unwrap_or(0)) << 64)
    }

    #[cold]
    fn carry(carries: &mut Vec<i64>, group: usize, amount: i64) {
        carries.resize(carries.len().max(group + 1), 0);
        carries[group] += amount;
    }

    pub fn count(&mut self, groups: &[u32]) {
        match &mut self.words[..] {
            [only] => *only += groups.len() as i64,
            few if few.len() <= 2 * FEW_GROUPS => {
                for (total, wanted) in few.iter_mut().zip(0..) {
                    *total += i64::from(simd::fold(groups, groups, 0, move |n, group, _| {
                        n + u32::from(group == wanted)
                    }));
                }
            }
            many => groups.iter().for_each(|&group| many[group as usize] += 1),
        }
    }

    /// No word's absolute value is above `magnitude`.
    pub fn update(&mut self, groups: &[u32], words: &[i64], magnitude: u64) -> Result<()> {
        let (totals, pairs) = (&mut self.words[..], groups.iter().map(|&group| group as usize).zip(words));
        match self.fold {
            Fold::Sum
                if totals.len() <= FEW_GROUPS && magnitude < i64::MAX as u64 / (words.len() as u64 + 1) =>
            {
                let sum = |wanted: u32| match totals.len() {
                    1 => simd::fold(words, words, 0i64, |sum, word, _| sum.wrapping_add(word)),
                    _ => simd::fold(words, groups, 0i64, move |sum, word, group| {
                        sum.wrapping_add(if group == wanted { word } else { 0 })
                    }),
                };
                let all = &[0, 1, 2, 3, 4, 5][..totals.len()];
                let sums: smallvec::SmallVec<[i64; FEW_GROUPS]> =
                    all.iter().map(|&group| sum(group)).collect();
                return self.update(all, &sums, u64::MAX);
            }
            Fold::Sum => {
                for (group, &word) in pairs {
                    let overflowed;
                    (totals[group], overflowed) = totals[group].overflowing_add(word);
                    if overflowed {
                        Self::carry(&mut self.carries, group, word.signum());
                    }
                }
            }
            Fold::FloatSum => {
                for (group, &word) in pairs {
                    let (total, addend) = (f64::from_bits(totals[group] as u64), f64::from_bits(word as u64));
                    if (total + addend).is_infinite() {
                        float_add(total, addend)?;
                    }
                    totals[group] = (total + addend).to_bits() as i64;
                }
            }
            Fold::Min if totals.len() == 1 => totals[0] = totals[0].min(simd::bounds(words).min),
            Fold::Max if totals.len() == 1 => totals[0] = totals[0].max(simd::bounds(words).max),
            Fold::Min => pairs.for_each(|(group, &word)| totals[group] = totals[group].min(word)),
            Fold::Max => pairs.for_each(|(group, &word)| totals[group] = totals[group].max(word)),
        }
        Ok(())
    }
}

impl State {
    pub fn resize(&mut self, groups: usize) {
        match self {
            Self::Words(totals) => {
                let start = match totals.fold {
                    Fold::Sum => 0,
                    Fold::FloatSum => (-0.0f64).to_bits() as i64,
                    Fold::Min => i64::MAX,
                    Fold::Max => i64::MIN,
                };
                totals.words.resize(groups, start);
                totals.carries.truncate(groups);
            }
            Self::Generic(_, accumulators) => accumulators.resize_with(groups, || None),
        }
    }

    pub fn totals(&self) -> &Totals {
        let Self::Words(totals) = self else { unreachable!("the state holds words") };
        totals
    }

    /// Moves some groups out. They must not be used here again.
    pub fn take(&mut self, groups: &[u32]) -> Self {
        match self {
            Self::Words(totals) => {
                let carry = |&group: &u32| totals.carries.get(group as usize).copied().unwrap_or(0);
                let carries =
                    if totals.carries.is_empty() { Vec::new() } else { groups.iter().map(carry).collect() };
                Self::Words(Totals { fold: totals.fold, words: simd::gather(&totals.words, groups), carries })
            }
            Self::Generic(function, all) => {
                Self::Generic(function, groups.iter().map(|&group| all[group as usize].take()).collect())
            }
        }
    }

    /// Adds each group of `other` to the one that `groups` names for it.
    pub fn merge(&mut self, groups: &[u32], other: Self) -> Result<()> {
        match (self, other) {
            (Self::Words(ours), Self::Words(theirs)) => {
                for (&group, &amount) in groups.iter().zip(&theirs.carries) {
                    Totals::carry(&mut ours.carries, group as usize, amount);
                }
                ours.update(groups, &theirs.words, u64::MAX)
            }
            (Self::Generic(_, ours), Self::Generic(_, theirs)) => {
                for (&group, theirs) in groups.iter().zip(theirs) {
                    match (&mut ours[group as usize], theirs) {
                        (Some(ours), Some(theirs)) => ours.merge(theirs)?,
                        (ours, theirs) => *ours = ours.take().or(theirs),
                    }
                }
                Ok(())
            }
            _ => unreachable!("states of one total are of one kind"),
        }
    }

    pub fn results(&self) -> Result<Vec<Value>> {
        let Self::Generic(function, accumulators) = self else {
            unreachable!("the state holds accumulators")
        };
        let finish = |slot: &Option<Box<dyn Accumulator>>| match slot {
            Some(accumulator) => accumulator.finish(),
            None => (function.start)().finish(),
        };
        accumulators.iter().map(finish).collect()
    }
}
