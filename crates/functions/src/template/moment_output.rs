//! `to_char` for timestamps and intervals.

use twill_types::datetime::*;
use twill_types::{Error, Interval, Result, TimeZone, error};

use super::{MOMENT_PATTERNS, Piece, ordinal_suffix, pieces, roman};

const NAME_WIDTH: usize = 9;
const ROMAN_WIDTH: usize = 4;

struct Moment<'a> {
    /// As people count, so negative only in an interval.
    year: i64,
    month: i64,
    day: i64,
    time: i64,
    /// Absent for an interval.
    date: Option<i64>,
    zone: Option<(&'a TimeZone, i64)>,
}

pub fn timestamp(at: i64, zone: Option<&TimeZone>, template: &str) -> Result<Option<String>> {
    if !is_finite_timestamp(at) {
        return Ok(None);
    }
    let (date, time) = split_timestamp(zone.map_or(at, |zone| to_local(zone, at)));
    let (year, month, day) = civil_from_days(date);
    Moment { year: counted(year), month, day, time, date: Some(date), zone: zone.map(|zone| (zone, at)) }
        .write(template)
}

pub fn interval(interval: Interval, template: &str) -> Result<Option<String>> {
    if interval.infinite_sign() != 0 {
        return Ok(None);
    }
    let (months, day) = (i64::from(interval.months), interval.days.into());
    Moment { year: months / 12, month: months % 12, day, time: interval.micros, date: None, zone: None }
        .write(template)
}

fn counted(astronomical_year: i64) -> i64 {
    if astronomical_year > 0 { astronomical_year } else { 1 - astronomical_year }
}

impl Moment<'_> {
    fn write(&self, template: &str) -> Result<Option<String>> {
        let (mut out, mut modifier) = (String::new(), "");
        for piece in pieces(template, MOMENT_PATTERNS)?.iter().copied() {
            match piece {
                Piece::Literal(character) | Piece::Quoted(character) => out.push(character),
                Piece::Pattern(prefix @ ("FM" | "TM"), _) => modifier = prefix,
                Piece::Pattern("FX", _) => {}
                Piece::Pattern("TH", case) => out += &case.apply(ordinal_suffix(&out)),
                Piece::Pattern(name, case) => {
                    let is_compact =
                        modifier == "FM" || (modifier == "TM" && matches!(name, "MONTH" | "DAY"));
                    modifier = "";
                    if self.date.is_none() && (name.starts_with('I') && name != "ID" || name == "J") {
                        return Err(Error::unsupported(format_args!("the pattern {name} for an interval")));
                    }
                    let text = self.field(name, !is_compact);
                    let text = text.ok_or_else(|| {
                        error!(INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
                    });
                    out += &case.apply(text?);
                }
            }
        }
        Ok((!template.is_empty()).then_some(out))
    }

    /// `None` if the pattern needs a calendar, which an interval lacks.
    fn field(&self, name: &str, padded: bool) -> Option<String> {
        let word = |word: &str, width: usize| format!("{word:0$}", if padded { width } else { 0 });
        let dotted = |letters: &str| {
            if name.contains('.') { format!("{}.{}.", &letters[..1], &letters[1..]) } else { letters.into() }
        };
        let month_name = || self.date.map(|_| MONTH_NAMES[self.month as usize - 1]);
        let day_name = || self.date.map(|date| DAY_NAMES[day_of_week(date) as usize]);
        let offset = self.date.map(|_| self.zone.map_or(0, |(zone, at)| offset_at(zone, at) / 60));
        let offset_hours = || {
            offset.map(|minutes| format!("{}{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60))
        };
        Some(match name {
            "AM" | "PM" | "A.M." | "P.M." => {
                dotted(if self.time / MICROS_PER_HOUR % 24 >= 12 { "PM" } else { "AM" })
            }
            "AD" | "BC" | "A.D." | "B.C." => {
                dotted(if civil_from_days(self.date?).0 > 0 { "AD" } else { "BC" })
            }
            "MONTH" => word(month_name()?, NAME_WIDTH),
            "MON" => month_name()?[..3].into(),
            "DAY" => word(day_name()?, NAME_WIDTH),
            "DY" => day_name()?[..3].into(),
            "RM" => match (self.month, self.year) {
                (0, 0) => String::new(),
                (0, year) => word(if year > 0 { "XII" } else { "I" }, ROMAN_WIDTH),
                (month, _) => word(&roman(if month > 0 { month } else { 13 + month }), ROMAN_WIDTH),
            },
            "TZ" => {
                self.date.map(|_| self.zone.map_or(String::new(), |(zone, at)| abbreviation_at(zone, at)))?
            }
            "OF" if offset? % 60 != 0 => format!("{}:{:02}", offset_hours()?, offset?.abs() % 60),
            "OF" | "TZH" => offset_hours()?,
            "TZM" => format!("{:02}", offset?.abs() % 60),
            "Q" if self.month == 0 => String::new(),
            "Y,YYY" => format!("{},{:03}", self.year / 1000, self.year % 1000),
            "MS" | "US" | "FF1" | "FF2" | "FF3" | "FF4" | "FF5" | "FF6" => {
                let digits = name[2..].parse().unwrap_or(if name == "MS" { 3 } else { 6 });
                format!("{:0digits$}", self.time % MICROS_PER_SECOND / 10i64.pow(6 - digits as u32))
            }
            _ => {
                let (number, width) = self.number(name)?;
                format!("{number:00$}", if padded { width + usize::from(number < 0) } else { 0 })
            }
        })
    }

    /// A numeric field with its width.
    fn number(&self, name: &str) -> Option<(i64, usize)> {
        let (hours, minutes, micros) = split_time(self.time);
        let last_digits =
            |year: i64| (if name.len() < 4 { year % 10i64.pow(name.len() as u32) } else { year }, name.len());
        let in_interval = (self.year * 12 + self.month) * 30 + self.day;
        let day_of_year =
            self.date.map_or(in_interval, |date| date - days_from_civil(civil_from_days(date).0, 1, 0));
        let iso_day = || self.date.map(|date| date - start_of_week(date) + 1);
        Some(match name {
            "HH" | "HH12" => (if hours % 12 == 0 { 12 } else { hours % 12 }, 2),
            "HH24" => (hours, 2),
            "MI" => (minutes, 2),
            "SS" => (micros / MICROS_PER_SECOND, 2),
            "SSSS" | "SSSSS" => (self.time / MICROS_PER_SECOND, 0),
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(self.year),
            "IYYY" | "IYY" | "IY" | "I" => last_digits(counted(iso_week(self.date?).0)),
            "CC" if self.date.is_none() => (self.year / 100, 2),
            "CC" => ((self.year + 99) / 100 * if civil_from_days(self.date?).0 > 0 { 1 } else { -1 }, 2),
            "Q" => ((self.month + 2) / 3, 1),
            "MM" => (self.month, 2),
            "WW" => ((day_of_year - 1) / 7 + 1, 2),
            "IW" => (iso_week(self.date?).1, 2),
            "W" => ((self.day - 1) / 7 + 1, 1),
            "DDD" => (day_of_year, 3),
            "IDDD" => ((iso_week(self.date?).1 - 1) * 7 + iso_day()?, 3),
            "DD" => (self.day, 2),
            "D" => (day_of_week(self.date?) + 1, 1),
            "ID" => (iso_day()?, 1),
            _ => (self.date? - MIN_DATE, 0),
        })
    }
}
