//! Dates, times and timestamps as integers, on the proleptic Gregorian calendar.
//!
//! A date counts days and a timestamp microseconds, both from 2000-01-01. Years are astronomical,
//! so 1 BC is year 0. The ranges are PostgreSQL's, which are wider than the zone library's.

mod abbreviations;
mod interval_input;
mod interval_output;
mod parse;
mod tokens;
mod unit;
mod write;
mod zone;
mod zoned_time;

use std::time::{SystemTime, UNIX_EPOCH};

pub use abbreviations::{abbreviations, zone_at_local, zone_at_utc, zone_in_value};
pub(crate) use interval_input::parse_interval;
pub(crate) use interval_output::write_interval;
pub(crate) use parse::parse;
pub use unit::Unit;
pub(crate) use write::{write_date, write_padded, write_time, write_timestamp};
pub use zone::{
    abbreviation_at, fixed as fixed_zone, is_summer_at, offset_at, time_zone, time_zone_name, to_local,
    to_utc, zone_names,
};
pub use zoned_time::ZonedTime;

use crate::{Error, Result, Type};

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// 1970-01-01 as a date and as a timestamp.
pub const UNIX_EPOCH_DATE: i64 = -10_957;
pub const UNIX_EPOCH_TIMESTAMP: i64 = UNIX_EPOCH_DATE * MICROS_PER_DAY;
/// Julian day 0, which is 4714-11-24 BC.
pub const MIN_DATE: i64 = -2_451_545;
pub const MIN_TIMESTAMP: i64 = MIN_DATE * MICROS_PER_DAY;
/// The first values that are too large: the years 5874898 and 294277.
pub const END_DATE: i64 = 2_145_031_949;
pub const END_TIMESTAMP: i64 = 9_223_371_331_200_000_000;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const DAY_NAMES: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const DAYS_PER_400_YEARS: i64 = 146_097;
/// From 2000-01-01 to 2000-03-01, where a 400-year cycle starts if years begin in March.
const CYCLE_START: i64 = 60;

/// The clock, as a `timestamptz`.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
        + UNIX_EPOCH_TIMESTAMP
}

/// Year, month and day.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let cycle = (days - CYCLE_START).div_euclid(DAYS_PER_400_YEARS);
    let day = (days - CYCLE_START).rem_euclid(DAYS_PER_400_YEARS) as u32;
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month_from_march = (5 * day + 2) / 153;
    let day = day - (153 * month_from_march + 2) / 5 + 1;
    let (year, month) =
        if month_from_march < 10 { (year, month_from_march + 3) } else { (year + 1, month_from_march - 9) };
    (2000 + cycle * 400 + i64::from(year), month.into(), day.into())
}

#[inline]
pub fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month_from_march) =
        if month > 2 { (year - 2000, month - 3) } else { (year - 2001, month + 9) };
    let (cycle, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * month_from_march + 2) / 5 + day - 1;
    CYCLE_START + cycle * DAYS_PER_400_YEARS + 365 * year + year / 4 - year / 100 + day_of_year
}

#[inline]
pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The date, if there is such a day.
#[inline]
pub fn valid_date(year: i64, month: i64, day: i64) -> Option<i64> {
    let exists = (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day);
    exists.then(|| days_from_civil(year, month, day))
}

/// Sunday is 0.
#[inline]
pub fn day_of_week(days: i64) -> i64 {
    (days + 6).rem_euclid(7)
}

/// The Monday on or before a date.
#[inline]
pub fn start_of_week(days: i64) -> i64 {
    days - (day_of_week(days) + 6) % 7
}

/// The ISO 8601 year and week, which are those of the week's Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = start_of_week(days) + 3;
    let (year, ..) = civil_from_days(thursday);
    (year, (thursday - days_from_civil(year, 1, 1)) / 7 + 1)
}

/// A timestamp's date and time of day.
#[inline]
pub fn split_timestamp(micros: i64) -> (i64, i64) {
    (micros.div_euclid(MICROS_PER_DAY), micros.rem_euclid(MICROS_PER_DAY))
}

/// Hours, minutes and the microseconds left, all with the sign of the input.
#[inline]
pub fn split_time(micros: i64) -> (i64, i64, i64) {
    (micros / MICROS_PER_HOUR, micros % MICROS_PER_HOUR / MICROS_PER_MINUTE, micros % MICROS_PER_MINUTE)
}

#[inline]
pub fn join_timestamp(days: i64, time: i64) -> i128 {
    i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(time)
}

#[inline]
pub fn is_finite_date(days: i64) -> bool {
    days != i32::MIN.into() && days != i32::MAX.into()
}

#[inline]
pub fn is_finite_timestamp(micros: i64) -> bool {
    micros != i64::MIN && micros != i64::MAX
}

#[inline]
pub fn check_date(days: i64) -> Result<i64> {
    if (MIN_DATE..END_DATE).contains(&days) { Ok(days) } else { Err(Error::out_of_range(Type::Date)) }
}

#[inline]
pub fn check_timestamp(micros: i128) -> Result<i64> {
    let in_range = (MIN_TIMESTAMP.into()..END_TIMESTAMP.into()).contains(&micros);
    if in_range { Ok(micros as i64) } else { Err(Error::out_of_range(Type::TIMESTAMP)) }
}

/// Midnight of that day. Infinities stay infinite, here and in the reverse.
#[inline]
pub fn date_to_timestamp(days: i64) -> Result<i64> {
    match days {
        _ if is_finite_date(days) => check_timestamp(join_timestamp(days, 0)),
        ..0 => Ok(i64::MIN),
        _ => Ok(i64::MAX),
    }
}

#[inline]
pub fn timestamp_to_date(micros: i64) -> i64 {
    match micros {
        i64::MIN => i32::MIN.into(),
        i64::MAX => i32::MAX.into(),
        _ => micros.div_euclid(MICROS_PER_DAY),
    }
}

/// Keeps so many digits of the seconds' fraction, rounding half away from zero.
pub fn round_micros(micros: i64, digits: u8) -> i64 {
    let unit = 10i64.pow(6 - u32::from(digits.min(6)));
    micros.saturating_add(micros.signum() * (unit / 2)) / unit * unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calendar_agrees_with_the_zone_library() {
        let origin = jiff::civil::date(2000, 1, 1);
        for days in (MIN_DATE..2_900_000).step_by(97) {
            let date = origin + jiff::Span::new().days(days);
            let (year, month, day) = (date.year().into(), date.month().into(), date.day().into());
            assert_eq!(civil_from_days(days), (year, month, day));
            assert_eq!(valid_date(year, month, day), Some(days));
            assert_eq!(day_of_week(days), date.weekday().to_sunday_zero_offset().into());
            assert_eq!(iso_week(days).1, date.iso_week_date().week().into());
        }
        assert_eq!(civil_from_days(END_DATE), (5_874_898, 1, 1));
    }
}
