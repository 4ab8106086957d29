//! Exact numbers: `mantissa / 10^scale`, where the scale is also the number of digits shown.
//!
//! A mantissa that fits `i128` is always held inline, and only a larger one is on the heap.

mod arithmetic;
mod convert;
mod math;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

#[derive(Clone, Debug)]
pub struct Decimal(Form);

#[derive(Clone, Debug)]
enum Form {
    NegativeInfinity,
    Small(Mantissa, u16),
    Big(Arc<BigInt>, u16),
    Infinity,
    NaN,
}

/// Aligned to 8 bytes, which keeps a `Value` small.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(8))]
struct Mantissa(i128);

impl Decimal {
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);
    pub const NAN: Self = Self(Form::NaN);
    pub const INFINITY: Self = Self(Form::Infinity);
    pub const NEG_INFINITY: Self = Self(Form::NegativeInfinity);

    /// Every power of ten that fits `i128`.
    pub const POWERS_OF_TEN: [i128; 39] = {
        let mut powers = [1; 39];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };

    #[inline]
    pub const fn new(mantissa: i128, scale: u16) -> Self {
        Self(Form::Small(Mantissa(mantissa), scale))
    }

    pub fn from_big(mantissa: BigInt, scale: u16) -> Self {
        match mantissa.to_i128() {
            Some(small) => Self::new(small, scale),
            None => Self(Form::Big(Arc::new(mantissa), scale)),
        }
    }

    /// The mantissa and scale, if the number is finite and the mantissa fits.
    #[inline]
    pub fn small(&self) -> Option<(i128, u16)> {
        match self.0 {
            Form::Small(mantissa, scale) => Some((mantissa.0, scale)),
            _ => None,
        }
    }

    /// The mantissa and scale of any finite number.
    pub fn big(&self) -> Option<(BigInt, u16)> {
        match &self.0 {
            Form::Small(mantissa, scale) => Some((BigInt::from(mantissa.0), *scale)),
            Form::Big(mantissa, scale) => Some((BigInt::clone(mantissa), *scale)),
            _ => None,
        }
    }

    pub fn scale(&self) -> u16 {
        match self.0 {
            Form::Small(_, scale) | Form::Big(_, scale) => scale,
            _ => 0,
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self.0, Form::NaN)
    }

    pub fn is_finite(&self) -> bool {
        matches!(self.0, Form::Small(..) | Form::Big(..))
    }

    pub fn is_zero(&self) -> bool {
        self.class() == 0
    }

    pub fn is_negative(&self) -> bool {
        self.class() < 0
    }

    /// Orders the kinds of number: -infinity, negative, zero, positive, infinity, NaN.
    pub fn class(&self) -> i8 {
        match &self.0 {
            Form::NegativeInfinity => -2,
            Form::Small(mantissa, _) => { mantissa.0 }.signum() as i8,
            Form::Big(mantissa, _) => 1 - 2 * i8::from(mantissa.is_negative()),
            Form::Infinity => 2,
            Form::NaN => 3,
        }
    }

    /// Calls `visit` with the magnitude as `0.digits * 10^exponent`, without trailing zeros, which
    /// is the same for all equal numbers. Zero and the special values have no digits.
    pub fn with_significand<T>(&self, visit: impl FnOnce(&str, i64) -> T) -> T {
        let finish =
            |digits: &str| visit(digits.trim_end_matches('0'), digits.len() as i64 - i64::from(self.scale()));
        match &self.0 {
            Form::Small(mantissa, _) => finish(itoa::Buffer::new().format({ mantissa.0 }.unsigned_abs())),
            Form::Big(mantissa, _) => finish(&mantissa.magnitude().to_string()),
            _ => finish(""),
        }
    }

    fn compare_unaligned(&self, other: &Self) -> Ordering {
        let class = self.class();
        if class != other.class() || class.abs() != 1 {
            return class.cmp(&other.class());
        }
        let magnitude = self.with_significand(|a, a_exponent| {
            other.with_significand(|b, b_exponent| (a_exponent, a).cmp(&(b_exponent, b)))
        });
        if class < 0 { magnitude.reverse() } else { magnitude }
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(value: i64) -> Self {
        Self::new(value.into(), 0)
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Some((a, a_scale)), Some((b, b_scale))) = (self.small(), other.small()) {
            let raise =
                |mantissa: i128, by: u16| mantissa.checked_mul(*Self::POWERS_OF_TEN.get(usize::from(by))?);
            let aligned = match a_scale.cmp(&b_scale) {
                Ordering::Equal => Some((a, b)),
                Ordering::Less => raise(a, b_scale - a_scale).map(|a| (a, b)),
                Ordering::Greater => raise(b, a_scale - b_scale).map(|b| (a, b)),
            };
            if let Some((a, b)) = aligned {
                return a.cmp(&b);
            }
        }
        self.compare_unaligned(other)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.class().hash(state);
        self.with_significand(|digits, exponent| {
            (digits, if digits.is_empty() { 0 } else { exponent }).hash(state)
        });
    }
}
