//! Breaks aggregate calls into running totals, which they share where they can, and makes their results.

use std::rc::Rc;

use twill_functions::{Aggregate, average};
use twill_plan::{AggregateCall, ColumnId};
use twill_types::{Decimal, Error, Result, Type, Value};

use super::state::{Fold, State, Totals};
use crate::batch::Batch;
use crate::shape::{Form, SCALE_BITS, SCALE_MASK, Shape, with_fewer_digits};
use crate::simd;
use crate::vector::{Vector, flip_negative, leading_bytes};

/// A running total over the rows of one feed.
pub struct Tally {
    pub feed: usize,
    kind: TallyKind,
    inputs: Vec<(ColumnId, Shape)>,
}

#[derive(Clone, Copy)]
enum TallyKind {
    /// The rows in which the input, if there is one, is not NULL.
    Count,
    Fold(Fold, Reading),
    Generic(&'static Aggregate),
}

/// Which word a total takes from its input's.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Word,
    Mantissa,
    Scale,
    FloatOrder,
}

/// How a call's result comes from the tallies.
pub struct Finisher {
    kind: FinisherKind,
    total: usize,
    /// Absent if every group has a value.
    count: Option<usize>,
    form: Form,
    ty: Type,
}

enum FinisherKind {
    Total,
    Generic,
    /// With the greatest scale of the addends, where they differ.
    Sum {
        scales: Option<usize>,
        is_average: bool,
    },
    FloatAverage,
    FloatExtreme,
}

impl Tally {
    pub fn start(&self) -> State {
        match self.kind {
            TallyKind::Count => State::Words(Totals::new(Fold::Sum)),
            TallyKind::Fold(fold, _) => State::Words(Totals::new(fold)),
            TallyKind::Generic(function) => State::Generic(function, Vec::new()),
        }
    }

    pub fn update(&self, state: &mut State, groups: &[u32], batch: &Batch) -> Result<()> {
        let inputs: smallvec::SmallVec<[Rc<Vector>; 2]> =
            self.inputs.iter().map(|(id, _)| batch.column(*id)).collect();
        let totals = match state {
            State::Words(totals) => totals,
            State::Generic(function, accumulators) => {
                let mut arguments = Vec::new();
                for row in self.deciding_rows(function, groups, accumulators.len(), &inputs) {
                    arguments.clear();
                    arguments.extend(
                        inputs
                            .iter()
                            .zip(&self.inputs)
                            .map(|(input, (_, shape))| input.value(&shape.form, row)),
                    );
                    if !(function.strict && arguments.first().is_some_and(Value::is_null)) {
                        accumulators[groups[row] as usize]
                            .get_or_insert_with(function.start)
                            .update(&arguments)?;
                    }
                }
                return Ok(());
            }
        };
        let (mut groups, mut words) = (groups, inputs.first().map_or(&[][..], |input| &input.words));
        let present;
        if let Some(nulls) =
            inputs.first().and_then(|input| input.nulls.as_ref()).filter(|nulls| simd::any(nulls))
        {
            let rows = simd::rows_with(nulls, false);
            present = (simd::gather(groups, &rows), simd::gather(words, &rows));
            (groups, words) = (&present.0, &present.1);
        }
        let TallyKind::Fold(_, reading) = self.kind else {
            totals.count(groups);
            return Ok(());
        };
        let magnitude = self.inputs[0].1.bounds.magnitude();
        match reading {
            Reading::Word => totals.update(groups, words, magnitude),
            Reading::Mantissa => {
                totals.update(groups, &simd::map(words, |word| word >> SCALE_BITS), magnitude)
            }
            Reading::Scale => totals.update(groups, &simd::map(words, |word| word & SCALE_MASK), magnitude),
            Reading::FloatOrder => totals.update(groups, &simd::map(words, float_order), magnitude),
        }
    }

    /// The rows that an accumulator must see. For the least or greatest string that is one of each group.
    fn deciding_rows(
        &self,
        function: &Aggregate,
        groups: &[u32],
        group_count: usize,
        inputs: &[Rc<Vector>],
    ) -> Vec<usize> {
        let (name, form) = (function.signature.name, self.inputs.first().map(|(_, shape)| &shape.form));
        let Some(form) = form
            .filter(|form| form.is_text() && matches!(name, "min" | "max") && group_count <= groups.len())
        else {
            return (0..groups.len()).collect();
        };
        let (input, flip) = (&inputs[0], if name == "min" { 0 } else { u64::MAX });
        let mut best = vec![(u64::MAX, None); group_count];
        for (row, start) in input.map_texts(form, |text| leading_bytes(text) ^ flip).into_iter().enumerate() {
            let (best_start, best_row) = &mut best[groups[row] as usize];
            let beats =
                |other| start < *best_start || input.compare(row, input, other, form).is_lt() == (flip == 0);
            if start <= *best_start && !input.is_null(row) && best_row.is_none_or(beats) {
                (*best_start, *best_row) = (start, Some(row));
            }
        }
        best.into_iter().filter_map(|(_, row)| row).collect()
    }
}

/// Unlike a rank, this keeps the sign of a zero.
#[inline(always)]
fn float_order(bits: i64) -> i64 {
    if f64::from_bits(bits as u64).is_nan() { 0x7FF8 << 48 } else { flip_negative(bits) }
}

/// The place of such a tally, which is added unless there is one.
fn share(tallies: &mut Vec<Tally>, feed: usize, kind: TallyKind, inputs: &[(ColumnId, Shape)]) -> usize {
    let is_same = |tally: &Tally| {
        let is_same_kind = match (tally.kind, kind) {
            (TallyKind::Count, TallyKind::Count) => true,
            (TallyKind::Fold(a, a_reading), TallyKind::Fold(b, b_reading)) => {
                (a, a_reading) == (b, b_reading)
            }
            _ => false,
        };
        is_same_kind
            && tally.feed == feed
            && tally.inputs.iter().map(|(id, _)| id).eq(inputs.iter().map(|(id, _)| id))
    };
    tallies.iter().position(is_same).unwrap_or_else(|| {
        tallies.push(Tally { feed, kind, inputs: inputs.to_vec() });
        tallies.len() - 1
    })
}

impl Finisher {
    /// `sees_every_group` says that the feed has at least one row of each.
    pub fn new(
        call: &AggregateCall,
        inputs: &[(ColumnId, Shape)],
        feed: usize,
        sees_every_group: bool,
        tallies: &mut Vec<Tally>,
    ) -> Self {
        let (name, ty) = (call.function.signature.name, call.ty);
        let (form, nullable) =
            inputs.first().map_or((Form::Int, false), |(_, shape)| (shape.form.clone(), shape.nullable));
        let counted = if nullable { inputs } else { &[] };
        let mut fold = |fold, reading| share(tallies, feed, TallyKind::Fold(fold, reading), inputs);
        let extreme = if name == "min" || name == "bool_and" { Fold::Min } else { Fold::Max };
        let is_average = name == "avg";
        let (kind, total) = match (name, &form) {
            ("count", _) => {
                let total = share(tallies, feed, TallyKind::Count, counted);
                return Self { kind: FinisherKind::Total, total, count: None, form: Form::Int, ty };
            }
            ("sum" | "avg", Form::Int | Form::Scaled(_)) if ty.is_number() => {
                (FinisherKind::Sum { scales: None, is_average }, fold(Fold::Sum, Reading::Word))
            }
            ("sum" | "avg", Form::Mixed(_)) => {
                let scales = Some(fold(Fold::Max, Reading::Scale));
                (FinisherKind::Sum { scales, is_average }, fold(Fold::Sum, Reading::Mantissa))
            }
            ("sum", Form::Float) if ty == Type::Float8 => {
                (FinisherKind::Total, fold(Fold::FloatSum, Reading::Word))
            }
            ("avg", Form::Float) => (FinisherKind::FloatAverage, fold(Fold::FloatSum, Reading::Word)),
            ("min" | "max", Form::Float) => (FinisherKind::FloatExtreme, fold(extreme, Reading::FloatOrder)),
            ("min" | "max" | "bool_and" | "bool_or", _) if form.is_ordered() => {
                (FinisherKind::Total, fold(extreme, Reading::Word))
            }
            _ => {
                let total = share(tallies, feed, TallyKind::Generic(call.function), inputs);
                return Self { kind: FinisherKind::Generic, total, count: None, form, ty };
            }
        };
        let count = (is_average || nullable || !sees_every_group)
            .then(|| share(tallies, feed, TallyKind::Count, counted));
        Self { kind, total, count, form, ty }
    }

    pub fn finish(&self, states: &[State]) -> Result<(Vector, Shape)> {
        if let FinisherKind::Generic = self.kind {
            return Ok(Vector::of_values(states[self.total].results()?, self.ty));
        }
        let (totals, counts) =
            (states[self.total].totals(), self.count.map(|count| &states[count].totals().words[..]));
        let nulls =
            counts.filter(|counts| counts.contains(&0)).map(|counts| simd::map(counts, |count| count == 0));
        let (words, form) = match self.kind {
            FinisherKind::Sum { scales: None, is_average: false } if totals.carries.is_empty() => {
                let is_widened = self.form == Form::Int && !self.ty.is_integer();
                (totals.words.clone(), if is_widened { Form::Scaled(0) } else { self.form.clone() })
            }
            FinisherKind::Sum { scales, is_average } => {
                let scales = scales.map(|scales| &states[scales].totals().words[..]);
                let results =
                    (0..totals.words.len()).map(|group| match counts.map_or(1, |counts| counts[group]) {
                        0 => Ok(Value::Null),
                        count => self.exact(
                            totals.exact(group),
                            scales.map(|all| all[group]),
                            is_average.then_some(count),
                        ),
                    });
                return Ok(Vector::of_values(results.collect::<Result<_>>()?, self.ty));
            }
            FinisherKind::FloatAverage => {
                let mean = |sum: i64, count: i64| {
                    ((f64::from_bits(sum as u64) + 0.0) / count as f64).to_bits() as i64
                };
                (simd::zip(&totals.words, counts.unwrap_or_default(), mean), Form::Float)
            }
            FinisherKind::FloatExtreme => (simd::map(&totals.words, flip_negative), Form::Float),
            FinisherKind::Total | FinisherKind::Generic => (totals.words.clone(), self.form.clone()),
        };
        let vector = Vector::new(words, nulls);
        let shape = vector.shape(form);
        Ok((vector, shape))
    }

    fn exact(&self, sum: i128, shown: Option<i64>, divisor: Option<i64>) -> Result<Value> {
        if self.ty.is_integer() {
            return sum.try_into().map(Value::Int).map_err(|_| Error::out_of_range(self.ty));
        }
        let sum = match (&self.form, shown) {
            (&Form::Mixed(scale), Some(shown)) => with_fewer_digits(sum, scale, shown as u16),
            (&Form::Scaled(scale), _) => Decimal::new(sum, scale),
            _ => Decimal::new(sum, 0),
        };
        Ok(Value::Decimal(divisor.map_or_else(|| Ok(sum.clone()), |count| average(&sum, count))?))
    }
}
