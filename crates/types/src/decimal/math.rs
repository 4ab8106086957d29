//! Roots, logarithms and powers.
//!
//! Each function picks PostgreSQL's result scale from an estimate of the result's size, computes
//! in fixed point with guard digits beyond that scale, and rounds once.

use std::f64::consts::{LN_10, LOG10_2, LOG10_E};

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::Decimal;
use super::arithmetic::{
    MAX_INEXACT_SCALE, MAX_WHOLE_DIGITS, divide_big, inexact_scale, power_of_ten, shift,
};
use crate::{Error, Result, Type, bail};

const GUARD_DIGITS: i64 = 30;
/// Beyond this, `exp` overflows or is zero.
const MAX_EXP_ARGUMENT: f64 = 6000.0;
const VANISHED: Decimal = Decimal::new(0, MAX_INEXACT_SCALE);

impl Decimal {
    /// The number times `10^digits`. It must be finite.
    fn fixed(&self, digits: i64) -> BigInt {
        let (mantissa, scale) = self.big().expect("special values are handled first");
        shift(mantissa, digits - i64::from(scale))
    }

    fn from_fixed(value: BigInt, digits: i64, scale: u16) -> Result<Self> {
        Self::checked(shift(value, i64::from(scale) - digits), scale)
    }

    /// Close to `log10(|self|)`, also where the number is beyond floats.
    fn log10_estimate(&self) -> f64 {
        self.with_significand(|digits, exponent| {
            let (first, rest) = digits[..digits.len().min(16)].split_at(1);
            format!("{first}.{rest}").parse::<f64>().map_or(0.0, f64::log10) + (exponent - 1) as f64
        })
    }

    pub fn sqrt(&self) -> Result<Self> {
        self.sqrt_to_scale(inexact_scale(self.leading_group().0 * 2 + 1, self.scale()))
    }

    pub fn sqrt_to_scale(&self, scale: u16) -> Result<Self> {
        if self.is_negative() {
            bail!(INVALID_POWER_ARGUMENT, "cannot take square root of a negative number");
        }
        if !self.is_finite() {
            return Ok(self.clone());
        }
        let digits = i64::from(scale.max(self.scale())) + 1;
        Self::from_fixed(self.fixed(digits * 2).sqrt(), digits, scale)
    }

    pub fn exp(&self) -> Result<Self> {
        if !self.is_finite() {
            return Ok(if self.is_negative() { Self::ZERO } else { self.clone() });
        }
        let estimate = self.to_f64();
        let scale = inexact_scale((estimate * LOG10_E).clamp(-2000.0, 2000.0) as i64, self.scale());
        exp_to_scale(estimate, scale, |digits| self.fixed(digits))
    }

    fn check_logarithm(&self) -> Result<()> {
        match self.class() {
            ..0 => bail!(INVALID_LOGARITHM_ARGUMENT, "cannot take logarithm of a negative number"),
            0 => bail!(INVALID_LOGARITHM_ARGUMENT, "cannot take logarithm of zero"),
            _ => Ok(()),
        }
    }

    /// The position of the leading digit of the logarithm.
    fn ln_weight(&self) -> Result<i64> {
        let distance = self.sub(&Self::ONE)?.abs();
        Ok(if distance.is_zero() {
            0
        } else if distance <= Self::new(1, 1) {
            distance.with_significand(|_, exponent| exponent - 1)
        } else {
            (self.log10_estimate() * LN_10).abs().log10() as i64
        })
    }

    fn ln_fixed(&self, digits: i64) -> BigInt {
        let exponent = self.log10_estimate().round() as i64;
        let reduced = ln_near_one(self.fixed(digits - exponent), digits);
        if exponent == 0 {
            reduced
        } else {
            reduced + ln_near_one(power_of_ten(digits + 1), digits) * exponent
        }
    }

    pub fn ln(&self) -> Result<Self> {
        self.check_logarithm()?;
        if !self.is_finite() {
            return Ok(self.clone());
        }
        let scale = inexact_scale(self.ln_weight()?, self.scale());
        let digits = i64::from(scale) + GUARD_DIGITS;
        Self::from_fixed(self.ln_fixed(digits), digits, scale)
    }

    pub fn log(&self, base: &Self) -> Result<Self> {
        if self.is_nan() || base.is_nan() {
            return Ok(Self::NAN);
        }
        base.check_logarithm()?;
        self.check_logarithm()?;
        match (self.is_finite(), base.is_finite()) {
            (false, false) => return Ok(Self::NAN),
            (true, false) => return Ok(Self::ZERO),
            (false, true) => return Ok(Self::INFINITY),
            (true, true) => {}
        }
        let (weight, base_weight) = (self.ln_weight()?, base.ln_weight()?);
        let scale = inexact_scale(weight - base_weight, self.scale().max(base.scale()));
        let digits = i64::from(scale) + GUARD_DIGITS + (-2 * base_weight).max(0);
        let divisor = base.ln_fixed(digits);
        if divisor.is_zero() {
            return Err(Error::division_by_zero());
        }
        Self::checked(divide_big(&shift(self.ln_fixed(digits), scale.into()), &divisor), scale)
    }

    pub fn pow(&self, exponent: &Self) -> Result<Self> {
        if self.is_nan() || exponent.is_nan() {
            return Ok(if exponent.is_zero() || *self == Self::ONE { Self::ONE } else { Self::NAN });
        }
        if self.is_zero() && exponent.is_negative() {
            bail!(INVALID_POWER_ARGUMENT, "zero raised to a negative power is undefined");
        }
        let is_whole = exponent.min_scale() == 0;
        if self.is_negative() && !is_whole {
            bail!(
                INVALID_POWER_ARGUMENT,
                "a negative number raised to a non-integer power yields a complex result"
            );
        }
        let (base, at_least) = (self.abs(), self.scale().max(exponent.scale()));
        let magnitude = match exponent.to_i64().and_then(|whole| i32::try_from(whole).ok()) {
            _ if !base.is_finite() || !exponent.is_finite() => base.pow_infinite(exponent),
            Some(whole) if is_whole => base.pow_whole(whole, at_least)?,
            _ if base.is_zero() => Self::new(0, inexact_scale(0, 0)),
            _ => base.pow_by_logarithm(exponent, at_least)?,
        };
        let negative = self.is_negative() && exponent.is_finite() && exponent.fixed(0).is_odd();
        Ok(if negative { magnitude.neg() } else { magnitude })
    }

    fn pow_infinite(&self, exponent: &Self) -> Self {
        if exponent.is_zero() || *self == Self::ONE {
            Self::ONE
        } else if (*self > Self::ONE) != exponent.is_negative() {
            Self::INFINITY
        } else {
            Self::ZERO
        }
    }

    fn pow_by_logarithm(&self, exponent: &Self, at_least: u16) -> Result<Self> {
        let exponent_digits = exponent.with_significand(|_, digits| digits.max(0));
        let product = |digits: i64| {
            let wide = digits + exponent_digits;
            shift(self.ln_fixed(wide) * exponent.fixed(digits + GUARD_DIGITS), -wide - GUARD_DIGITS)
        };
        // No base is close enough to 1 for a longer exponent to give a result in range.
        let estimate = match self.ln_weight()? + exponent_digits {
            _ if *self == Self::ONE => return Self::ONE.round(inexact_scale(0, at_least).into()),
            8.. if (*self > Self::ONE) != exponent.is_negative() => f64::INFINITY,
            8.. => f64::NEG_INFINITY,
            _ => Self::from_big(product(GUARD_DIGITS), GUARD_DIGITS as u16).to_f64(),
        };
        exp_to_scale(estimate, inexact_scale((estimate * LOG10_E).max(-2000.0) as i64, at_least), product)
    }

    /// By repeated squaring, keeping only the digits that can reach the result.
    fn pow_whole(&self, exponent: i32, at_least: u16) -> Result<Self> {
        let weight = if self.is_zero() { 0.0 } else { self.log10_estimate() * f64::from(exponent) };
        if weight > MAX_WHOLE_DIGITS as f64 {
            return Err(Error::out_of_range(Type::NUMERIC));
        }
        if weight + 1.0 < -f64::from(MAX_INEXACT_SCALE) {
            return Ok(VANISHED);
        }
        let scale = inexact_scale(weight as i64, at_least);
        let kept_digits = i64::from(scale) + (weight as i64).max(0) + GUARD_DIGITS;
        let multiply = |(a, a_scale): &(BigInt, i64), (b, b_scale): &(BigInt, i64)| {
            let product = a * b;
            let excess = ((product.bits() as f64 * LOG10_2) as i64 - kept_digits).max(0);
            (shift(product, -excess), a_scale + b_scale - excess)
        };
        let mut square = (self.fixed(self.scale().into()), i64::from(self.scale()));
        let mut result = (BigInt::one(), 0);
        let mut rest = exponent.unsigned_abs();
        while rest > 0 {
            if rest % 2 == 1 {
                result = multiply(&result, &square);
            }
            rest /= 2;
            if rest > 0 {
                square = multiply(&square, &square);
            }
        }
        let (mantissa, digits) = result;
        if exponent >= 0 {
            return Self::from_fixed(mantissa, digits, scale);
        }
        let digits = digits + i64::from(scale);
        Self::checked(divide_big(&power_of_ten(digits.max(0)), &shift(mantissa, (-digits).max(0))), scale)
    }
}

/// Square roots bring the argument close to 1, where the series of `2 * atanh` converges fast.
fn ln_near_one(mut value: BigInt, digits: i64) -> BigInt {
    const ROOTS: usize = 8;
    let one = power_of_ten(digits);
    for _ in 0..ROOTS {
        value = (value * &one).sqrt();
    }
    let mut term = (&value - &one) * &one / (&value + &one);
    let ratio = &term * &term / &one;
    let (mut sum, mut odd) = (BigInt::zero(), 1u32);
    while !term.is_zero() {
        sum += &term / odd;
        term = term * &ratio / &one;
        odd += 2;
    }
    sum << (ROOTS + 1)
}

/// `argument` gives the exponent in fixed point, to as many digits as it is asked for.
fn exp_to_scale(estimate: f64, scale: u16, argument: impl FnOnce(i64) -> BigInt) -> Result<Decimal> {
    if estimate >= MAX_EXP_ARGUMENT {
        return Err(Error::out_of_range(Type::NUMERIC));
    }
    if estimate <= -MAX_EXP_ARGUMENT {
        return Ok(VANISHED);
    }
    let digits = i64::from(scale) + (estimate * LOG10_E).max(0.0) as i64 + GUARD_DIGITS;
    let (one, argument) = (power_of_ten(digits), argument(digits));
    let halvings = (estimate.abs() + 1.0).log2().to_usize().unwrap_or(0) + 8;
    let small = argument.abs() >> halvings;
    let (mut sum, mut term, mut index) = (BigInt::zero(), one.clone(), 0u32);
    while !term.is_zero() {
        sum += &term;
        index += 1;
        term = term * &small / &one / index;
    }
    for _ in 0..halvings {
        sum = &sum * &sum / &one;
    }
    Decimal::from_fixed(if argument.is_negative() { &one * &one / sum } else { sum }, digits, scale)
}
