//! Units of time, arithmetic in them, and the numbering of weeks.

use twill_types::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use twill_types::{Decimal, Result, bail};

use super::convert::numeric_prefix;
use super::moment::{self, DATETIMES};

const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
const DAY: usize = 2;
const SECOND: usize = 5;
const MICROSECOND: usize = 6;
/// A year and a month are counted in months, and the others in microseconds.
const SIZES: [i64; 7] =
    [12, 1, MICROS_PER_DAY, 3600 * MICROS_PER_SECOND, 60 * MICROS_PER_SECOND, MICROS_PER_SECOND, 1];

/// A run of fields, such as those of `DAY_MINUTE`, or a multiple of one.
#[derive(Clone, Copy)]
pub struct Unit {
    first: usize,
    last: usize,
    multiple: i64,
}

/// From the year to the microsecond.
pub(super) type Fields = [i64; 7];

pub(super) fn fields_of(moment: i64) -> Fields {
    if !datetime::is_finite_timestamp(moment) {
        return [0; 7];
    }
    let mut fields = fields_of_time(moment::time_of(moment));
    (fields[0], fields[1], fields[2]) = datetime::civil_from_days(moment.div_euclid(MICROS_PER_DAY));
    fields
}

/// Leaves out the sign.
pub(super) fn fields_of_time(micros: i64) -> Fields {
    let (seconds, fraction) = (micros.abs() / MICROS_PER_SECOND, micros.abs() % MICROS_PER_SECOND);
    [0, 0, 0, seconds / 3600, seconds / 60 % 60, seconds % 60, fraction]
}

impl Unit {
    pub fn named(name: &str) -> Result<Self> {
        let place = |name| FIELDS.iter().position(|own| *own == name);
        let (first, last, multiple) = match name.trim_start_matches("sql_tsi_") {
            "quarter" => (Some(1), Some(1), 3),
            "week" => (Some(DAY), Some(DAY), 7),
            other if let Some((first, last)) = other.split_once('_') => (place(first), place(last), 1),
            other => (place(other), place(other), 1),
        };
        match first.zip(last) {
            Some((first, last)) if first <= last && (first < DAY) == (last < DAY) => {
                Ok(Self { first, last, multiple })
            }
            _ => bail!(SYNTAX_ERROR, "syntax error at or near \"{name}\""),
        }
    }

    pub fn has_date(self) -> bool {
        self.first <= DAY
    }

    pub fn has_time(self) -> bool {
        self.last > DAY
    }

    /// Whether an amount of it is an integer.
    pub fn is_whole(self) -> bool {
        self.first == self.last && self.first != SECOND
    }

    /// The fractional digits of seconds in an amount that is written with these.
    pub fn fraction(self, written: u8) -> u8 {
        match (self.first, self.last) {
            (_, MICROSECOND) => 6,
            (SECOND, _) => written,
            _ => 0,
        }
    }

    /// In months or microseconds. Fields that are left out are the first ones.
    pub(super) fn amount(self, text: &str) -> Option<i64> {
        if (self.first, self.last) == (SECOND, SECOND) {
            let seconds = Decimal::parse(numeric_prefix(text).0).unwrap_or(0.into());
            return seconds.mul(&MICROS_PER_SECOND.into()).ok()?.trunc(0).ok()?.to_i64();
        }
        let mut parts = text.rsplit(|own: char| !own.is_ascii_digit()).filter(|own| !own.is_empty());
        let mut total = 0_i64;
        for (field, part) in (self.first..=self.last).rev().zip(&mut parts) {
            let is_fraction = field == MICROSECOND && self.first != field;
            let number: i64 = if is_fraction { format!("{part:0<6}").parse() } else { part.parse() }.ok()?;
            total = total.checked_add(number.checked_mul(SIZES[field] * self.multiple)?)?;
        }
        parts.next().is_none().then_some(if text.trim_ascii_start().starts_with('-') {
            -total
        } else {
            total
        })
    }

    /// A day that the new month lacks becomes its last.
    pub(super) fn add(self, moment: i64, amount: i64) -> Option<i64> {
        let [year, month, day, ..] = fields_of(Some(moment).filter(|own| DATETIMES.contains(own))?);
        if self.first >= DAY {
            return moment.checked_add(amount).filter(|own| DATETIMES.contains(own));
        }
        let months = amount.checked_add(year * 12 + month - 1).filter(|own| (0..120_000).contains(own))?;
        let (year, month) = (months / 12, months % 12 + 1);
        Some(
            moment::compose([year, month, day.min(datetime::days_in_month(year, month)), 0, 0, 0])?
                + moment::time_of(moment),
        )
    }

    /// The whole units from one moment to another.
    pub(super) fn between(self, from: i64, to: i64) -> i64 {
        let (early, late) = (fields_of(from.min(to)), fields_of(from.max(to)));
        let months = (late[0] - early[0]) * 12 + late[1] - early[1] - i64::from(late[DAY..] < early[DAY..]);
        let total = if self.first < DAY { months * (to - from).signum() } else { to - from };
        total / (SIZES[self.first] * self.multiple)
    }

    /// Its fields' digits, one after another.
    pub(super) fn extract(self, fields: Fields) -> i64 {
        match self.multiple {
            3 => (fields[1] + 2) / 3,
            7 => week(datetime::days_from_civil(fields[0], fields[1].max(1), fields[2]), 0).1,
            _ => (self.first..=self.last).fold(0, |digits, field| {
                digits * if field == MICROSECOND { 1_000_000 } else { 100 } + fields[field]
            }),
        }
    }
}

/// Monday is 0.
pub(super) fn weekday(days: i64) -> i64 {
    (days + 5).rem_euclid(7)
}

/// The year that a day's week belongs to, and its number. In `mode`, bit 0 starts weeks on Monday, and bit 1
/// gives the days before week 1 to the year before. Week 1 has four days of its year, or else starts in it.
pub(super) fn week(days: i64, mode: i64) -> (i64, i64) {
    let (starts_on_monday, spans_years) = (mode & 1 != 0, mode & 2 != 0);
    let needs_four_days = starts_on_monday != (mode & 4 != 0);
    let first_week = |year| {
        let inside = datetime::days_from_civil(year, 1, if needs_four_days { 4 } else { 7 });
        inside - (weekday(inside) + i64::from(!starts_on_monday)) % 7
    };
    let own = datetime::civil_from_days(days).0;
    let year =
        [own + 1, own, own - 1].into_iter().find(|year| first_week(*year) <= days).filter(|_| spans_years);
    (year.unwrap_or(own), (days - first_week(year.unwrap_or(own))).div_euclid(7) + 1)
}
