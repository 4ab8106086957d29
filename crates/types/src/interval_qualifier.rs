//! What a declared `interval` keeps, as in `interval day to second(2)`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::datetime::{Unit, round_micros};
use crate::{Error, Interval, Result, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Qualifier {
    /// PostgreSQL's bits for the fields, which clients see in the type's modifier.
    mask: u16,
    digits: Option<u8>,
}

impl Qualifier {
    pub const ALL_FIELDS: u16 = 0x7FFF;
    pub const NONE: Self = Self { mask: Self::ALL_FIELDS, digits: None };
    /// Each spelling with its mask, longer ones first.
    pub const FIELDS: [(&str, u16); 13] = [
        ("year to month", 0x6),
        ("day to hour", 0x408),
        ("day to minute", 0xC08),
        ("day to second", 0x1C08),
        ("hour to minute", 0xC00),
        ("hour to second", 0x1C00),
        ("minute to second", 0x1800),
        ("year", 0x4),
        ("month", 0x2),
        ("day", 0x8),
        ("hour", 0x400),
        ("minute", 0x800),
        ("second", 0x1000),
    ];

    pub(crate) fn new(mask: i32, digits: Option<u8>) -> Option<Self> {
        let own = Self { mask: mask.try_into().ok()?, digits };
        (own.mask == Self::ALL_FIELDS || own.spelling().is_some()).then_some(own)
    }

    fn spelling(self) -> Option<&'static str> {
        Self::FIELDS.iter().find(|(_, mask)| *mask == self.mask).map(|(words, _)| *words)
    }

    /// The first field and the last.
    pub(crate) fn fields(self) -> (Unit, Unit) {
        let units = |words: &str| {
            let (first, last) = words.split_once(" to ").unwrap_or((words, words));
            Unit::from_name(first).zip(Unit::from_name(last))
        };
        self.spelling().and_then(units).unwrap_or((Unit::Year, Unit::Second))
    }

    pub(crate) fn modifier(self) -> i32 {
        if self == Self::NONE {
            -1
        } else {
            i32::from(self.mask) << 16 | self.digits.map_or(0xFFFF, i32::from)
        }
    }

    /// Drops the fields after the last, or if that is seconds, rounds their fraction.
    pub(crate) fn fit(self, interval: Interval) -> Result<Interval> {
        match (self.fields().1, self.digits) {
            (Unit::Second, Some(digits)) if interval.infinite_sign() == 0 => {
                let half = 10i64.pow(6 - u32::from(digits)) / 2 * interval.micros.signum();
                interval.micros.checked_add(half).ok_or_else(|| Error::out_of_range(Type::INTERVAL))?;
                Ok(Interval { micros: round_micros(interval.micros, digits), ..interval })
            }
            (Unit::Second, _) => Ok(interval),
            (last, _) => Ok(interval.truncate(last)),
        }
    }
}

impl fmt::Display for Qualifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelling().map_or(Ok(()), |words| write!(f, " {words}"))?;
        self.digits.map_or(Ok(()), |digits| write!(f, "({digits})"))
    }
}
