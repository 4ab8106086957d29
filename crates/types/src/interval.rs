//! A span of months, days and microseconds, which do not convert into each other exactly.
//!
//! The two infinities have every field at its extreme, so they compare as they should.

use crate::datetime::{MICROS_PER_DAY, MICROS_PER_SECOND, Unit};
use crate::{Error, Result, Type};

pub(crate) const DAYS_PER_MONTH: i32 = 30;

#[derive(Clone, Copy, Debug, Default)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

fn overflow() -> Error {
    Error::out_of_range(Type::INTERVAL)
}

#[allow(clippy::should_implement_trait, reason = "these can fail, so they are not the operator traits")]
impl Interval {
    pub const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub const NEG_INFINITY: Self = Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    /// A finite interval from fields that may be too large.
    pub fn new(months: i128, days: i128, micros: i128) -> Result<Self> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Some(Self { months, days, micros }),
            _ => None,
        }
        .filter(|interval| interval.infinite_sign() == 0)
        .ok_or_else(overflow)
    }

    /// The infinity of that sign. Zero stands for infinities that cancel, which is an error.
    pub fn infinity(sign: i64) -> Result<Self> {
        match sign {
            ..0 => Ok(Self::NEG_INFINITY),
            0 => Err(overflow()),
            _ => Ok(Self::INFINITY),
        }
    }

    /// 1 or -1 for the infinities, else 0.
    pub fn infinite_sign(self) -> i64 {
        match (self.months, self.days, self.micros) {
            (i32::MAX, i32::MAX, i64::MAX) => 1,
            (i32::MIN, i32::MIN, i64::MIN) => -1,
            _ => 0,
        }
    }

    /// Months, days and microseconds, with room to compute.
    pub fn wide(self) -> (i128, i128, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    /// What intervals compare and hash by: a month counts as 30 days, and a day as 24 hours.
    pub fn span(self) -> i128 {
        let (months, days, micros) = self.wide();
        (months * i128::from(DAYS_PER_MONTH) + days) * i128::from(MICROS_PER_DAY) + micros
    }

    /// Drops what is smaller than the unit.
    #[must_use]
    pub fn truncate(self, unit: Unit) -> Self {
        match unit.length() {
            _ if self.infinite_sign() != 0 => self,
            (0, 0, micros) => Self { micros: self.micros / micros * micros, ..self },
            (0, ..) => Self { micros: 0, ..self },
            (months, ..) => Self { months: self.months / months as i32 * months as i32, days: 0, micros: 0 },
        }
    }

    pub fn neg(self) -> Result<Self> {
        Self::default().sub(self)
    }

    pub fn add(self, other: Self) -> Result<Self> {
        self.add_signed(other, 1)
    }

    pub fn sub(self, other: Self) -> Result<Self> {
        self.add_signed(other, -1)
    }

    fn add_signed(self, other: Self, sign: i8) -> Result<Self> {
        if self.infinite_sign() != 0 || other.infinite_sign() != 0 {
            return Self::infinity(self.infinite_sign() + i64::from(sign) * other.infinite_sign());
        }
        let (a, b, sign) = (self.wide(), other.wide(), i128::from(sign));
        Self::new(a.0 + sign * b.0, a.1 + sign * b.1, a.2 + sign * b.2)
    }

    pub fn mul(self, factor: f64) -> Result<Self> {
        if self.infinite_sign() != 0 || !factor.is_finite() {
            return Self::infinity(self.span().signum() as i64 * float_sign(factor));
        }
        self.scale(|field| field * factor)
    }

    pub fn div(self, divisor: f64) -> Result<Self> {
        match self.infinite_sign() {
            _ if divisor == 0.0 => Err(Error::division_by_zero()),
            _ if divisor.is_nan() => Err(overflow()),
            0 => self.scale(|field| field / divisor),
            sign => Self::infinity(if divisor.is_finite() { sign * float_sign(divisor) } else { 0 }),
        }
    }

    /// Fractions of months spill into days, and those of days into time, but nothing moves up.
    fn scale(self, apply: impl Fn(f64) -> f64) -> Result<Self> {
        const SECONDS_PER_DAY: f64 = 86_400.0;
        let to_micro = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (apply(self.months.into()), apply(self.days.into()));
        let spilled_days = to_micro(months.fract() * f64::from(DAYS_PER_MONTH));
        let seconds = to_micro((days.fract() + spilled_days.fract()) * SECONDS_PER_DAY);
        let whole_days = days.trunc() + spilled_days.trunc() + (seconds / SECONDS_PER_DAY).trunc();
        let micros = apply(self.micros as f64) + seconds % SECONDS_PER_DAY * MICROS_PER_SECOND as f64;
        if !(months.is_finite() && days.is_finite()) {
            return Err(overflow());
        }
        Self::new(months as i128, whole_days as i128, micros.round_ties_even() as i128)
    }
}

fn float_sign(value: f64) -> i64 {
    i64::from(value > 0.0) - i64::from(value < 0.0)
}
