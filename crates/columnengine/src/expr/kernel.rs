//! The operations that work on whole vectors.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;
use twill_columnstore::Bounds;
use twill_plan::CompareOp;

use super::Node;
use super::text::TextKernel;
use crate::key::KeyCodec;
use crate::key_set::KeySet;
use crate::shape::{SCALE_BITS, SCALE_MASK};
use crate::simd;
use crate::vector::Vector;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Down,
    Up,
    TowardsZero,
    /// Halves go away from zero.
    Nearest,
}

impl Rounding {
    pub(super) fn divide(self, word: i64, divisor: i64) -> i64 {
        let (quotient, remainder) = (word / divisor, word % divisor);
        let goes_on = match self {
            Self::Down => remainder < 0,
            Self::Up => remainder > 0,
            Self::TowardsZero => false,
            Self::Nearest => remainder.abs() >= divisor - remainder.abs(),
        };
        quotient + if goes_on { remainder.signum() } else { 0 }
    }
}

#[derive(Clone)]
pub enum Kernel {
    /// `word * factor + offset`, known not to overflow.
    Affine {
        factor: i64,
        offset: i64,
    },
    /// Adds, subtracts or multiplies, known not to overflow.
    Unchecked(Operator),
    /// Gives up unless every result lies in the bounds.
    Checked(Operator, Bounds),
    /// Gives up unless every result is an ordinary number.
    Float {
        operator: Operator,
        is_single: bool,
    },
    /// Adds, subtracts or multiplies mixed words, known not to overflow. The factors align the mantissas.
    Mixed {
        operator: Operator,
        factors: [i64; 2],
    },
    /// A mixed word without its scale.
    Mantissa,
    /// The divisor is positive.
    Quotient {
        divisor: i64,
        rounding: Rounding,
    },
    Absolute,
    Extreme {
        is_greatest: bool,
    },
    /// One word, never NULL, for all of the inputs.
    Pack(Arc<KeyCodec>),
    /// The word as a float, over a power of ten.
    ToFloat {
        divisor: f64,
    },
    FloatRank,
    Within(Bounds),
    Outside(Bounds),
    CompareWords(CompareOp),
    CompareValues(CompareOp),
    /// The set is exact.
    InBitmap(KeySet),
    InWords(Arc<HashSet<i64>>),
    Text(Arc<TextKernel>),
}

impl Kernel {
    pub(super) fn is_cheap(&self) -> bool {
        use Kernel::*;
        !matches!(self, CompareValues(_) | InWords(_) | Text(_))
    }

    pub(super) fn run(
        &self,
        inputs: &[Node],
        vectors: &[Rc<Vector>],
        nulls: Option<Vec<bool>>,
    ) -> Option<Vector> {
        let (first, form) = (&*vectors[0], &inputs[0].shape.form);
        let (a, b) = (&first.words[..], &vectors[vectors.len() - 1].words[..]);
        let is_present = |row: usize| nulls.as_ref().is_none_or(|nulls| !nulls[row]);
        let words = match *self {
            Self::Affine { factor: 1, offset } => simd::map(a, move |a| a.wrapping_add(offset)),
            Self::Affine { factor, offset } => {
                simd::map(a, move |a| a.wrapping_mul(factor).wrapping_add(offset))
            }
            Self::Unchecked(operator) => wrapping(operator, a, b),
            Self::Checked(operator, bounds) => {
                let result = Vector::new(checked(operator, a, b, nulls.as_deref())?, nulls);
                return bounds.covers(result.bounds()).then_some(result);
            }
            Self::Float { operator, is_single } => float(operator, is_single, a, b, nulls.as_deref())?,
            Self::ToFloat { divisor } => simd::map(a, move |a| (a as f64 / divisor).to_bits() as i64),
            Self::Mixed { operator, factors } => mixed(operator, factors, a, b),
            Self::Mantissa => simd::map(a, |a| a >> SCALE_BITS),
            Self::Quotient { divisor, rounding } => quotients(a, divisor, rounding),
            Self::Absolute => simd::map(a, i64::wrapping_abs),
            Self::Extreme { is_greatest } => vectors[1..].iter().fold(a.to_vec(), |mut best, other| {
                simd::update(&mut best, &other.words, move |a, b| if (b > a) == is_greatest { b } else { a });
                best
            }),
            Self::Pack(ref codec) => return Some(Vector::new(codec.encode(vectors, a.len()), None)),
            Self::FloatRank => simd::map(a, crate::vector::float_rank),
            Self::Within(Bounds { min, max }) => simd::map(a, move |a| i64::from((min <= a) & (a <= max))),
            Self::Outside(Bounds { min, max }) => simd::map(a, move |a| i64::from((a < min) | (max < a))),
            Self::CompareWords(op) => compare_words(op, a, b),
            Self::CompareValues(op) => each_row(a.len(), |row| {
                is_present(row) && op.holds(first.compare(row, &vectors[1], row, form))
            }),
            Self::InBitmap(ref set) => {
                let mut words = vec![0; a.len()];
                set.select(a).into_iter().for_each(|row| words[row as usize] = 1);
                words
            }
            Self::InWords(ref set) => each_row(a.len(), |row| set.contains(&a[row])),
            Self::Text(ref kernel) => return kernel.run(first, form),
        };
        Some(Vector::new(words, nulls))
    }
}

#[inline]
fn each_row<T: Into<i64>>(len: usize, compute: impl Fn(usize) -> T) -> Vec<i64> {
    (0..len).map(|row| compute(row).into()).collect()
}

fn wrapping(operator: Operator, a: &[i64], b: &[i64]) -> Vec<i64> {
    match operator {
        Operator::Add => simd::zip(a, b, i64::wrapping_add),
        Operator::Subtract => simd::zip(a, b, i64::wrapping_sub),
        _ => simd::zip(a, b, i64::wrapping_mul),
    }
}

/// A float quotient of small enough integers cannot be rounded across a whole or a half.
fn quotients(words: &[i64], divisor: i64, rounding: Rounding) -> Vec<i64> {
    const EXACT: u64 = 1 << 50;
    if simd::bounds(words).magnitude() >= EXACT || divisor as u64 >= EXACT {
        return words.iter().map(|&word| rounding.divide(word, divisor)).collect();
    }
    let quotient = move |word: i64| word as f64 / divisor as f64;
    // Adding this leaves a whole number in the low bits, which is faster than a checked conversion.
    let magic = 1.5 * (1u64 << 52) as f64;
    let integer = move |whole: f64| (whole + magic).to_bits() as i64 - magic.to_bits() as i64;
    match rounding {
        Rounding::Down => simd::map(words, move |word| integer(quotient(word).floor())),
        Rounding::Up => simd::map(words, move |word| integer(quotient(word).ceil())),
        Rounding::TowardsZero => simd::map(words, move |word| integer(quotient(word).trunc())),
        Rounding::Nearest => simd::map(words, move |word| integer(quotient(word).round())),
    }
}

fn mixed(operator: Operator, [a_factor, b_factor]: [i64; 2], a: &[i64], b: &[i64]) -> Vec<i64> {
    let aligned =
        |words, factor| simd::map(words, move |word: i64| (word >> SCALE_BITS).wrapping_mul(factor));
    let mut words = wrapping(operator, &aligned(a, a_factor), &aligned(b, b_factor));
    let scales = match operator {
        Operator::Multiply => simd::zip(a, b, |a, b| (a & SCALE_MASK) + (b & SCALE_MASK)),
        _ => simd::zip(a, b, |a, b| (a & SCALE_MASK).max(b & SCALE_MASK)),
    };
    simd::update(&mut words, &scales, |mantissa, scale| mantissa << SCALE_BITS | scale);
    words
}

fn checked(operator: Operator, a: &[i64], b: &[i64], nulls: Option<&[bool]>) -> Option<Vec<i64>> {
    let divide = match operator {
        Operator::Divide => i64::checked_div,
        Operator::Remainder => i64::checked_rem,
        // The batch's own bounds are usually far narrower than its column's.
        _ => {
            let bounds = super::arithmetic::result_bounds(operator, simd::bounds(a), simd::bounds(b));
            return bounds.map(|_| wrapping(operator, a, b));
        }
    };
    let quotient =
        |row: usize| if nulls.is_some_and(|nulls| nulls[row]) { Some(0) } else { divide(a[row], b[row]) };
    (0..a.len()).map(quotient).collect()
}

fn float(
    operator: Operator,
    is_single: bool,
    a: &[i64],
    b: &[i64],
    nulls: Option<&[bool]>,
) -> Option<Vec<i64>> {
    let (number, word) = (|word: i64| f64::from_bits(word as u64), |number: f64| number.to_bits() as i64);
    let mut words = match operator {
        Operator::Add => simd::zip(a, b, move |a, b| word(number(a) + number(b))),
        Operator::Subtract => simd::zip(a, b, move |a, b| word(number(a) - number(b))),
        Operator::Multiply => simd::zip(a, b, move |a, b| word(number(a) * number(b))),
        _ => simd::zip(a, b, move |a, b| word(number(a) / number(b))),
    };
    if is_single {
        words = simd::map(&words, move |result| word((number(result) as f32).into()));
    }
    let scales = matches!(operator, Operator::Multiply | Operator::Divide);
    let is_odd = move |result: i64| !number(result).is_finite() | (scales & (number(result) == 0.0));
    let is_harmless = |row: usize| {
        let is_exact_zero = number(words[row]) == 0.0 && (number(a[row]) == 0.0 || number(b[row]) == 0.0);
        is_exact_zero || nulls.is_some_and(|nulls| nulls[row])
    };
    simd::rows_where(&words, is_odd).into_iter().all(|row| is_harmless(row as usize)).then_some(words)
}

fn compare_words(op: CompareOp, a: &[i64], b: &[i64]) -> Vec<i64> {
    match op {
        CompareOp::Eq => simd::zip(a, b, |a, b| i64::from(a == b)),
        CompareOp::Ne => simd::zip(a, b, |a, b| i64::from(a != b)),
        CompareOp::Lt => simd::zip(a, b, |a, b| i64::from(a < b)),
        CompareOp::Le => simd::zip(a, b, |a, b| i64::from(a <= b)),
        CompareOp::Gt | CompareOp::Ge => compare_words(op.flipped(), b, a),
    }
}
