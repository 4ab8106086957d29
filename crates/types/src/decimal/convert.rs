//! Decimals to and from text, integers and floats.

use std::fmt;

use num_bigint::BigInt;
use num_traits::Zero;

use super::arithmetic::{MAX_SCALE, MAX_WHOLE_DIGITS, shift};
use super::{Decimal, Form};
use crate::text::{digits_in_radix, invalid_syntax, split_radix, split_sign, trim_space};
use crate::{Digits, Error, Result, Type};

impl Decimal {
    #[inline]
    pub fn parse(text: &str) -> Result<Self> {
        match Self::parse_plain(text) {
            Some((mantissa, scale)) => Ok(Self::new(mantissa.into(), scale)),
            None => Self::parse_any(text),
        }
    }

    /// Parses and fits. Loaded data mostly needs no rounding, and then stays in 64 bits.
    #[inline]
    pub(crate) fn parse_declared(text: &str, digits: Digits) -> Result<Self> {
        let exact = Self::parse_plain(text).and_then(|(mantissa, scale)| {
            let power = |exponent: i32| {
                i64::try_from(*Self::POWERS_OF_TEN.get(usize::try_from(exponent).ok()?)?).ok()
            };
            let scaled = mantissa.checked_mul(power(i32::from(digits.scale) - i32::from(scale))?)?;
            (scaled.abs() < power(digits.precision.min(18).into())?).then_some(scaled)
        });
        match exact {
            Some(mantissa) => Ok(Self::new(mantissa.into(), digits.scale as u16)),
            None => Self::parse(text)?.fit(digits),
        }
    }

    /// Up to 18 characters of `digits[.digits]`, after any sign.
    #[inline]
    fn parse_plain(text: &str) -> Option<(i64, u16)> {
        let (negative, body) = split_sign(text);
        if body.len() > 18 || !body.as_bytes().first()?.is_ascii_digit() {
            return None;
        }
        let (mut mantissa, mut scale) = (0i64, None);
        for (index, byte) in body.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((body.len() - index - 1) as u16),
                _ => return None,
            }
        }
        Some((if negative { -mantissa } else { mantissa }, scale.unwrap_or(0)))
    }

    fn parse_any(text: &str) -> Result<Self> {
        let invalid = || invalid_syntax(Type::NUMERIC, text);
        let trimmed = trim_space(text);
        let (negative, body) = split_sign(trimmed);
        let magnitude = match split_radix(body) {
            _ if trimmed.eq_ignore_ascii_case("nan") => Self::NAN,
            _ if body.eq_ignore_ascii_case("inf") || body.eq_ignore_ascii_case("infinity") => Self::INFINITY,
            (10, _) => Self::parse_scientific(body).ok_or_else(invalid)??,
            (radix, rest) => {
                let digits: Vec<u8> = digits_in_radix(rest, radix).ok_or_else(invalid)?.collect();
                Self::checked(from_digits(&digits, radix), 0)?
            }
        };
        Ok(if negative { magnitude.neg() } else { magnitude })
    }

    /// `None` is bad syntax.
    fn parse_scientific(text: &str) -> Option<Result<Self>> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (exponent_negative, exponent) = split_sign(exponent);
        let exponent =
            digits_in_radix(exponent, 10)?.fold(0, |sum, d| (sum * 10 + i64::from(d)).min(1 << 40));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let part = |text: &str| match text {
            "" => Some(Vec::new()),
            _ => digits_in_radix(text, 10).map(Iterator::collect),
        };
        let (mut digits, fraction) = (part(whole)?, part(fraction)?);
        let scale = fraction.len() as i64 + if exponent_negative { exponent } else { -exponent };
        digits.extend(fraction);
        if digits.is_empty() {
            return None;
        }
        let significant = &digits[digits.iter().take_while(|&&digit| digit == 0).count()..];
        let too_large = !significant.is_empty() && significant.len() as i64 - scale > MAX_WHOLE_DIGITS;
        if too_large || scale > MAX_SCALE || exponent > i64::from(i32::MAX / 2) {
            return Some(Err(Error::out_of_range(Type::NUMERIC)));
        }
        let mantissa = from_digits(significant, 10);
        let mantissa = if mantissa.is_zero() { mantissa } else { shift(mantissa, (-scale).max(0)) };
        Some(Ok(Self::from_big(mantissa, scale.max(0) as u16)))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let mut finite = |digits: &str, scale: u16| {
            let (digits, scale) = (digits.as_bytes(), usize::from(scale));
            if self.is_negative() {
                out.push(b'-');
            }
            let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
            if scale > 0 {
                out.push(b'.');
                out.resize(out.len() + scale - fraction.len(), b'0');
                out.extend_from_slice(fraction);
            }
        };
        match &self.0 {
            Form::Small(mantissa, scale) => match u64::try_from({ mantissa.0 }.unsigned_abs()) {
                Ok(narrow) => finite(itoa::Buffer::new().format(narrow), *scale),
                Err(_) => finite(itoa::Buffer::new().format({ mantissa.0 }.unsigned_abs()), *scale),
            },
            Form::Big(mantissa, scale) => finite(&mantissa.magnitude().to_string(), *scale),
            Form::Infinity => out.extend_from_slice(b"Infinity"),
            Form::NegativeInfinity => out.extend_from_slice(b"-Infinity"),
            Form::NaN => out.extend_from_slice(b"NaN"),
        }
    }

    /// Rounds half away from zero. `None` if the result is not finite or does not fit.
    pub fn to_i64(&self) -> Option<i64> {
        self.round(0).ok()?.small()?.0.try_into().ok()
    }

    /// The nearest float, which is zero or infinite for a number outside the range of floats.
    #[inline]
    pub fn to_f64(&self) -> f64 {
        match self.small() {
            // Both operands are exact, so the one division rounds correctly.
            Some((mantissa, scale @ ..=18)) if mantissa.unsigned_abs() < 1 << 53 => {
                mantissa as i64 as f64 / Self::POWERS_OF_TEN[usize::from(scale)] as i64 as f64
            }
            _ => self.to_string().parse().expect("a decimal's text is a float's too"),
        }
    }

    /// Keeps so many significant digits, without trailing zeros.
    pub fn from_f64(value: f64, significant_digits: usize) -> Self {
        let text = format!("{value:.*e}", significant_digits - 1);
        let exact = Self::parse(&text).and_then(|number| number.round(number.min_scale().into()));
        exact.expect("every float is in range")
    }
}

fn from_digits(digits: &[u8], radix: u32) -> BigInt {
    BigInt::from_radix_be(num_bigint::Sign::Plus, digits, radix).unwrap_or_default()
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_to_a_declared_type_equals_parsing_then_fitting() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let text = Decimal::new((rng.i64(..) >> rng.u32(0..64)).into(), rng.u16(0..6)).to_string();
            let digits = Digits { precision: rng.u16(1..25), scale: rng.i16(-2..8) };
            let outcome = |result: Result<Decimal>| result.ok().map(|number| number.to_string());
            let expected = outcome(Decimal::parse(&text).unwrap().fit(digits));
            assert_eq!(outcome(Decimal::parse_declared(&text, digits)), expected, "{text} {digits:?}");
        }
    }
}
