//! Arithmetic with PostgreSQL's result scales. Each operation tries `i128` first.
//!
//! Sums keep the larger scale and products add the scales. A quotient gets at least 16 significant
//! digits, estimated in base 10,000 as PostgreSQL does, since the estimate shows in the result.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Signed;

use super::{Decimal, Form};
use crate::{Digits, Error, Result, Type, error};

pub(super) const MAX_WHOLE_DIGITS: i64 = 131_072;
pub(super) const MAX_SCALE: i64 = 16_383;
/// Inexact results have at least this many significant digits, and at most this scale.
const MIN_SIGNIFICANT_DIGITS: i64 = 16;
pub(super) const MAX_INEXACT_SCALE: u16 = 1000;

pub(super) fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent as u32)
}

#[inline]
fn raise(mantissa: i128, digits: u16) -> Option<i128> {
    multiply(mantissa, *Decimal::POWERS_OF_TEN.get(usize::from(digits))?)
}

/// A checked `i128` product is slow, and factors that fit 64 bits need no check.
#[inline]
fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// Rounds half away from zero.
#[inline]
fn divide_small(a: i128, b: i128) -> Option<i128> {
    let quotient = a.checked_div(b)?;
    let rest = (a - quotient * b).unsigned_abs();
    Some(if rest >= b.unsigned_abs() - rest { quotient + a.signum() * b.signum() } else { quotient })
}

pub(super) fn divide_big(a: &BigInt, b: &BigInt) -> BigInt {
    let (quotient, rest) = a.div_rem(b);
    if rest.magnitude() * 2u8 >= *b.magnitude() { quotient + a.signum() * b.signum() } else { quotient }
}

/// Multiplies by a power of ten, rounding if that is negative.
pub(super) fn shift(mantissa: BigInt, digits: i64) -> BigInt {
    match digits {
        0 => mantissa,
        1.. => mantissa * power_of_ten(digits),
        _ => divide_big(&mantissa, &power_of_ten(-digits)),
    }
}

/// The scale of an inexact result whose leading digit is estimated at `10^weight`.
pub(super) fn inexact_scale(weight: i64, at_least: u16) -> u16 {
    (MIN_SIGNIFICANT_DIGITS - weight).max(at_least.into()).min(MAX_INEXACT_SCALE.into()) as u16
}

#[allow(clippy::should_implement_trait, reason = "these can fail, so they are not the operator traits")]
impl Decimal {
    /// Refuses a number with more digits before the point than PostgreSQL allows.
    pub(super) fn checked(mantissa: BigInt, scale: u16) -> Result<Self> {
        let limit = MAX_WHOLE_DIGITS + i64::from(scale);
        let surely_fits = mantissa.bits() as f64 * std::f64::consts::LOG10_2 < limit as f64 - 1.0;
        if !surely_fits && mantissa.abs() >= power_of_ten(limit) {
            return Err(Error::out_of_range(Type::NUMERIC));
        }
        Ok(Self::from_big(mantissa, scale))
    }

    /// The infinity with the sign of `sign`, or NaN for zero.
    fn infinity(sign: i8) -> Self {
        match sign {
            ..0 => Self::NEG_INFINITY,
            0 => Self::NAN,
            _ => Self::INFINITY,
        }
    }

    #[inline]
    fn aligned_small(&self, other: &Self) -> Option<(i128, i128, u16)> {
        let ((a, a_scale), (b, b_scale)) = (self.small()?, other.small()?);
        if a_scale == b_scale {
            return Some((a, b, a_scale));
        }
        let scale = a_scale.max(b_scale);
        Some((raise(a, scale - a_scale)?, raise(b, scale - b_scale)?, scale))
    }

    fn aligned_big(&self, other: &Self) -> Option<(BigInt, BigInt, u16)> {
        let ((a, a_scale), (b, b_scale)) = (self.big()?, other.big()?);
        let scale = a_scale.max(b_scale);
        Some((shift(a, (scale - a_scale).into()), shift(b, (scale - b_scale).into()), scale))
    }

    #[must_use]
    pub fn neg(&self) -> Self {
        match &self.0 {
            Form::Small(mantissa, scale) => match { mantissa.0 }.checked_neg() {
                Some(negated) => Self::new(negated, *scale),
                None => Self::from_big(-BigInt::from(mantissa.0), *scale),
            },
            Form::Big(mantissa, scale) => Self::from_big(-mantissa.as_ref(), *scale),
            Form::Infinity => Self::NEG_INFINITY,
            Form::NegativeInfinity => Self::INFINITY,
            Form::NaN => Self::NAN,
        }
    }

    #[must_use]
    pub fn abs(&self) -> Self {
        if self.is_negative() { self.neg() } else { self.clone() }
    }

    #[inline]
    pub fn add(&self, other: &Self) -> Result<Self> {
        match self.aligned_small(other).and_then(|(a, b, scale)| Some((a.checked_add(b)?, scale))) {
            Some((sum, scale)) => Ok(Self::new(sum, scale)),
            None => self.add_slowly(other),
        }
    }

    #[inline]
    pub fn sub(&self, other: &Self) -> Result<Self> {
        match self.aligned_small(other).and_then(|(a, b, scale)| Some((a.checked_sub(b)?, scale))) {
            Some((difference, scale)) => Ok(Self::new(difference, scale)),
            None => self.add_slowly(&other.neg()),
        }
    }

    fn add_slowly(&self, other: &Self) -> Result<Self> {
        match self.aligned_big(other) {
            Some((a, b, scale)) => Self::checked(a + b, scale),
            None if self.is_nan() || other.is_nan() => Ok(Self::NAN),
            None => Ok(Self::infinity(self.class() + other.class())),
        }
    }

    #[inline]
    pub fn mul(&self, other: &Self) -> Result<Self> {
        if let (Some((a, a_scale)), Some((b, b_scale))) = (self.small(), other.small())
            && let Some(product) = multiply(a, b)
            && i64::from(a_scale + b_scale) <= MAX_SCALE
        {
            return Ok(Self::new(product, a_scale + b_scale));
        }
        self.mul_slowly(other)
    }

    /// `self * factor + addend` with no limit on its digits, for a step on the way to a result.
    pub fn mul_add_exact(&self, factor: &Self, addend: &Self) -> Result<Self> {
        let ordinary = self.mul(factor).and_then(|product| product.add(addend));
        if ordinary.is_ok() && i64::from(self.scale() + factor.scale()) <= MAX_SCALE {
            return ordinary;
        }
        let (Some((a, a_scale)), Some((b, b_scale))) = (self.big(), factor.big()) else { return ordinary };
        let aligned = Self::from_big(a * b, a_scale + b_scale).aligned_big(addend);
        Ok(aligned.map_or_else(|| addend.clone(), |(a, b, scale)| Self::from_big(a + b, scale)))
    }

    fn mul_slowly(&self, other: &Self) -> Result<Self> {
        match (self.big(), other.big()) {
            (Some((a, a_scale)), Some((b, b_scale))) => {
                let exact = i64::from(a_scale + b_scale);
                let scale = exact.min(MAX_SCALE);
                Self::checked(shift(a * b, scale - exact), scale as u16)
            }
            _ if self.is_nan() || other.is_nan() => Ok(Self::NAN),
            _ => Ok(Self::infinity(self.class() * other.class())),
        }
    }

    /// The position and value of the first digit in base 10,000.
    pub(super) fn leading_group(&self) -> (i64, u32) {
        self.with_significand(|digits, exponent| {
            if digits.is_empty() {
                return (0, 0);
            }
            let width = (exponent - 1).rem_euclid(4) as usize + 1;
            let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(width);
            (
                (exponent - 1).div_euclid(4),
                padded.fold(0, |group, digit| group * 10 + u32::from(digit - b'0')),
            )
        })
    }

    pub fn div(&self, other: &Self) -> Result<Self> {
        self.div_to_scale(other, self.quotient_scale(other))
    }

    pub fn quotient_scale(&self, other: &Self) -> u16 {
        let ((a_weight, a_group), (b_weight, b_group)) = (self.leading_group(), other.leading_group());
        let weight = a_weight - b_weight - i64::from(a_group <= b_group);
        inexact_scale(weight * 4, self.scale().max(other.scale()))
    }

    pub fn div_to_scale(&self, other: &Self, scale: u16) -> Result<Self> {
        let digits = i64::from(scale) + i64::from(other.scale()) - i64::from(self.scale());
        if let (Some((a, _)), Some((b, _)), Ok(digits)) = (self.small(), other.small(), u16::try_from(digits))
            && let Some(quotient) = raise(a, digits).and_then(|a| divide_small(a, b))
        {
            return Ok(Self::new(quotient, scale));
        }
        match (self.big(), other.big()) {
            (Some((a, _)), Some((b, _))) if !other.is_zero() => {
                Self::checked(divide_big(&shift(a, digits.max(0)), &shift(b, (-digits).max(0))), scale)
            }
            _ => self.div_special(other),
        }
    }

    fn div_special(&self, other: &Self) -> Result<Self> {
        Ok(match (self.is_finite(), other.is_finite()) {
            _ if self.is_nan() || other.is_nan() => Self::NAN,
            _ if other.is_zero() => return Err(Error::division_by_zero()),
            (true, _) => Self::ZERO,
            (false, true) => Self::infinity(self.class() * other.class()),
            (false, false) => Self::NAN,
        })
    }

    /// The quotient, cut to a whole number.
    pub fn div_whole(&self, other: &Self) -> Result<Self> {
        match self.aligned_big(other) {
            Some((a, b, _)) if !other.is_zero() => Self::checked(a / b, 0),
            _ => self.div_special(other),
        }
    }

    pub fn rem(&self, other: &Self) -> Result<Self> {
        if let Some((a, b, scale)) = self.aligned_small(other)
            && let Some(rest) = a.checked_rem(b)
        {
            return Ok(Self::new(rest, scale));
        }
        Ok(match self.aligned_big(other) {
            _ if self.is_nan() || other.is_nan() => Self::NAN,
            _ if other.is_zero() => return Err(Error::division_by_zero()),
            Some((a, b, scale)) => Self::from_big(a % b, scale),
            None if self.is_finite() => self.clone(),
            None => Self::NAN,
        })
    }

    pub fn gcd(&self, other: &Self) -> Self {
        self.aligned_big(other).map_or(Self::NAN, |(a, b, scale)| Self::from_big(a.gcd(&b), scale))
    }

    /// Rounds half away from zero. A negative scale rounds to tens, hundreds and so on.
    #[inline]
    pub fn round(&self, scale: i32) -> Result<Self> {
        self.rescale(scale, divide_small, divide_big)
    }

    pub fn trunc(&self, scale: i32) -> Result<Self> {
        self.rescale(scale, i128::checked_div, |a, b| a / b)
    }

    pub fn floor(&self) -> Result<Self> {
        self.rescale(0, i128::checked_div_euclid, BigInt::div_floor)
    }

    pub fn ceil(&self) -> Result<Self> {
        Ok(self.neg().floor()?.neg())
    }

    #[inline]
    fn rescale(
        &self,
        scale: i32,
        small: impl Fn(i128, i128) -> Option<i128>,
        big: fn(&BigInt, &BigInt) -> BigInt,
    ) -> Result<Self> {
        if let (Some((mantissa, old)), Ok(new @ ..=MAX_INEXACT_SCALE)) = (self.small(), u16::try_from(scale))
        {
            let result = match new.checked_sub(old) {
                Some(digits) => raise(mantissa, digits),
                None => raise(1, old - new).and_then(|divisor| small(mantissa, divisor)),
            };
            if let Some(mantissa) = result {
                return Ok(Self::new(mantissa, new));
            }
        }
        self.rescale_slowly(i64::from(scale).clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE), big)
    }

    fn rescale_slowly(&self, scale: i64, divide: fn(&BigInt, &BigInt) -> BigInt) -> Result<Self> {
        let Some((mantissa, old)) = self.big() else { return Ok(self.clone()) };
        let digits = scale - i64::from(old);
        let scaled =
            if digits >= 0 { shift(mantissa, digits) } else { divide(&mantissa, &power_of_ten(-digits)) };
        Self::checked(shift(scaled, (-scale).max(0)), scale.max(0) as u16)
    }

    /// The smallest scale that loses nothing.
    pub fn min_scale(&self) -> u16 {
        self.with_significand(|digits, exponent| match digits {
            "" => 0,
            _ => (digits.len() as i64 - exponent).max(0) as u16,
        })
    }

    /// Rounds to a declared scale, and refuses what then exceeds the precision.
    #[inline]
    pub fn fit(&self, digits: Digits) -> Result<Self> {
        let rounded = self.round(digits.scale.into())?;
        let whole_digits = i64::from(digits.precision) - i64::from(digits.scale);
        let limit = Self::POWERS_OF_TEN.get(usize::from(digits.precision));
        let fits = match (rounded.small(), limit) {
            (Some((mantissa, _)), Some(&limit)) if digits.scale >= 0 => {
                mantissa.unsigned_abs() < limit as u128
            }
            _ if !rounded.is_finite() => rounded.is_nan(),
            _ => rounded.with_significand(|text, exponent| text.is_empty() || exponent <= whole_digits),
        };
        if fits { Ok(rounded) } else { Err(field_overflow(digits, whole_digits, rounded.is_finite())) }
    }
}

#[cold]
fn field_overflow(Digits { precision, scale }: Digits, whole_digits: i64, finite: bool) -> Error {
    let rule = match whole_digits {
        _ if !finite => "cannot hold an infinite value".to_owned(),
        0 => "must round to an absolute value less than 1".to_owned(),
        _ => format!("must round to an absolute value less than 10^{whole_digits}"),
    };
    error!(NUMERIC_OUT_OF_RANGE, "numeric field overflow")
        .detail(format!("A field with precision {precision}, scale {scale} {rule}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng) -> Decimal {
        Decimal::new(rng.i128(..) >> rng.u32(0..128), rng.u16(0..30))
    }

    #[test]
    fn fast_paths_agree_with_big_integers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (a, b) = (random(&mut rng), random(&mut rng));
            let same =
                |x: Result<Decimal>, y: Result<Decimal>| assert_eq!(x.unwrap().big(), y.unwrap().big());
            same(a.add(&b), a.add_slowly(&b));
            same(a.sub(&b), a.add_slowly(&b.neg()));
            same(a.mul(&b), a.mul_slowly(&b));
            let scale = rng.i32(0..40);
            same(a.round(scale), a.rescale_slowly(scale.into(), divide_big));
            if !b.is_zero() {
                let whole = a.div_whole(&b).unwrap();
                assert_eq!(whole.mul(&b).unwrap().add(&a.rem(&b).unwrap()).unwrap(), a);
                let quotient = a.div(&b).unwrap();
                same(a.div_to_scale(&b, 300).unwrap().round(quotient.scale().into()), Ok(quotient));
            }
        }
    }
}
