//! `to_date` and `to_timestamp`.
//!
//! Reading is lenient, as in PostgreSQL: any separator matches any other, spaces are skipped, and
//! fields that the text lacks take their lowest value. A number has a fixed width only if another
//! follows it at once.

use std::collections::HashMap;

use twill_types::datetime::*;
use twill_types::{Error, Result, TimeZone, bail, error};

use super::{MOMENT_PATTERNS, Piece, pieces, roman};

pub struct Moment {
    pub days: i64,
    pub time: i64,
    pub zone: Option<TimeZone>,
}

struct Reader<'a> {
    rest: &'a str,
    /// By the name of the pattern that stands for the field.
    fields: HashMap<&'static str, i64>,
    zone: Option<TimeZone>,
    /// Whether the separator before this point was a minus, which an offset then takes as its sign.
    after_minus: bool,
}

pub fn read(text: &str, template: &str) -> Result<Moment> {
    let mut reader = Reader { rest: text, fields: HashMap::new(), zone: None, after_minus: false };
    let mut pieces = pieces(template, MOMENT_PATTERNS)?.to_vec();
    let exact = pieces.iter().any(|piece| matches!(piece, Piece::Pattern("FX", _)));
    pieces.retain(|piece| !matches!(piece, Piece::Pattern("FX" | "TM", _)));
    reader.rest = if exact { text } else { text.trim_start() };
    // Spaces skipped that no separator in the template accounts for. Each stands in for a literal character.
    let mut spare = (text.len() - reader.rest.len()) as i64;
    for (index, &piece) in pieces.iter().enumerate() {
        let before = reader.rest;
        match piece {
            _ if before.trim_start().is_empty() => break,
            Piece::Pattern("FM" | "TH", _) => continue,
            Piece::Pattern(name, _) => {
                let is_free = index > 0 && matches!(pieces[index - 1], Piece::Pattern("FM", _));
                let next = pieces[index + 1..].iter().find(|next| !matches!(next, Piece::Pattern("FM", _)));
                let next_is_digit = match next {
                    Some(Piece::Pattern(next, _)) => width(next).is_some() || *next == "Y,YYY",
                    Some(Piece::Literal(next) | Piece::Quoted(next)) => next.is_ascii_digit(),
                    None => false,
                };
                reader.rest = before.trim_start();
                reader.field(name, next_is_digit && !is_free)?;
                if matches!(next, Some(Piece::Pattern("TH", _))) {
                    reader.rest = reader.rest.get(2..).unwrap_or("");
                }
                let spaced = reader.rest;
                reader.rest = if exact { spaced } else { spaced.trim_start() };
                spare = (spaced.len() - reader.rest.len()) as i64;
            }
            Piece::Literal(character) if !exact && is_separator(character) => {
                reader.rest = before.strip_prefix(is_separator).unwrap_or(before);
                spare -= i64::from(reader.rest.len() == before.len());
            }
            Piece::Literal(_) | Piece::Quoted(_) if spare > 0 => spare -= 1,
            Piece::Literal(_) | Piece::Quoted(_) => {
                reader.rest = before.strip_prefix(|_| true).unwrap_or(before)
            }
        }
        reader.after_minus = before[..before.len() - reader.rest.len()].ends_with('-');
    }
    reader.finish(text)
}

/// As the SQL standard reads: each separator must match, and the text and template must end together.
/// Also tells whether the template has a date, and whether it has a time.
pub fn read_exactly(text: &str, template: &str) -> Result<(Moment, bool, bool)> {
    let mut reader = Reader { rest: text, fields: HashMap::new(), zone: None, after_minus: false };
    let (pieces, mut has_date, mut has_time) = (pieces(template, MOMENT_PATTERNS)?, false, false);
    for (index, &piece) in pieces.iter().enumerate() {
        let before = reader.rest;
        match piece {
            Piece::Pattern("FM" | "FX" | "TM", _) => {}
            Piece::Pattern("TH", _) => reader.rest = before.get(2..).unwrap_or(""),
            Piece::Pattern(name, _) => {
                let next_is_digit = matches!(pieces.get(index + 1), Some(Piece::Pattern(next, _)) if width(next).is_some() && *next != "TZM");
                reader.rest = before.trim_start();
                reader.field(name, next_is_digit)?;
                let is_time = ["HH", "MI", "SS", "MS", "US", "FF", "AM", "PM", "A.M", "P.M"]
                    .iter()
                    .any(|own| name.starts_with(own));
                has_time |= is_time;
                has_date |= !is_time && !name.starts_with("TZ") && name != "OF";
            }
            Piece::Literal(character) if !"-./,':; ".contains(character) => {
                bail!(INVALID_DATETIME_FORMAT, "invalid datetime format separator: \"{character}\"")
            }
            Piece::Literal(character) | Piece::Quoted(character) => {
                let unmatched =
                    || error!(INVALID_DATETIME_FORMAT, "unmatched format character \"{character}\"");
                reader.rest = before.strip_prefix(character).ok_or_else(unmatched)?;
            }
        }
    }
    if !reader.rest.trim_start().is_empty() {
        bail!(INVALID_DATETIME_FORMAT, "trailing characters remain in input string after datetime format");
    }
    Ok((reader.finish(text)?, has_date, has_time))
}

fn is_separator(character: char) -> bool {
    character.is_ascii_punctuation() || character.is_ascii_whitespace()
}

/// The number of digits, for a numeric pattern.
fn width(name: &str) -> Option<usize> {
    Some(match name {
        "D" | "ID" | "I" | "Q" | "W" | "Y" | "J" => 1,
        "CC" | "DD" | "HH" | "HH12" | "HH24" | "IW" | "IY" | "MI" | "MM" | "SS" | "TZM" | "WW" | "YY" => 2,
        "DDD" | "IDDD" | "IYY" | "MS" | "YYY" => 3,
        "IYYY" | "SSSS" | "YYYY" => 4,
        "SSSSS" => 5,
        "US" => 6,
        _ => name.strip_prefix("FF")?.parse().ok()?,
    })
}

impl Reader<'_> {
    fn invalid(&self, name: &str) -> Error {
        error!(
            INVALID_DATETIME_FORMAT,
            "invalid value \"{}\" for \"{name}\"",
            self.rest.split(' ').next().unwrap_or("")
        )
    }

    fn set(&mut self, field: &'static str, value: i64) -> Result<()> {
        if self.fields.insert(field, value).is_some_and(|old| old != value) {
            bail!(INVALID_DATETIME_FORMAT, "conflicting values for \"{field}\" field in formatting string");
        }
        Ok(())
    }

    /// The position of the longest word that comes next.
    fn word<T: AsRef<str>>(&mut self, name: &str, words: &[T]) -> Result<i64> {
        let comes_next =
            |word: &str| self.rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let found = words
            .iter()
            .map(T::as_ref)
            .zip(0..)
            .filter(|(word, _)| comes_next(word))
            .max_by_key(|(word, _)| word.len());
        let (word, index) = found.ok_or_else(|| self.invalid(name))?;
        self.rest = &self.rest[word.len()..];
        Ok(index)
    }

    /// A number, with its count of characters.
    fn number(&mut self, name: &str, fixed_width: Option<usize>) -> Result<(i64, usize)> {
        let sign = usize::from(self.rest.starts_with(['-', '+']));
        let length = sign + self.rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
        if length == sign || fixed_width.is_some_and(|width| length < width || width == sign) {
            return Err(self.invalid(name));
        }
        let (digits, rest) = self.rest.split_at(fixed_width.unwrap_or(length));
        self.rest = rest;
        let number = digits.parse::<i32>().map_err(|_| {
            error!(DATETIME_OVERFLOW, "value for \"{name}\" in source string is out of range")
        })?;
        Ok((number.into(), digits.len()))
    }

    fn field(&mut self, name: &'static str, is_fixed: bool) -> Result<()> {
        let (field, value) = match name {
            "AM" | "PM" => ("PM", self.word(name, &["AM", "PM"])?),
            "A.M." | "P.M." => ("PM", self.word(name, &["A.M.", "P.M."])?),
            "AD" | "BC" => ("BC", self.word(name, &["AD", "BC"])?),
            "A.D." | "B.C." => ("BC", self.word(name, &["A.D.", "B.C."])?),
            "MONTH" => ("MM", self.word(name, &MONTH_NAMES)? + 1),
            "MON" => ("MM", self.word(name, &MONTH_NAMES.map(|month| &month[..3]))? + 1),
            "RM" => ("MM", self.word(name, &(1..=12).map(roman).collect::<Vec<_>>())? + 1),
            "DAY" => ("D", self.word(name, &DAY_NAMES)? + 1),
            "DY" => ("D", self.word(name, &DAY_NAMES.map(|day| &day[..3]))? + 1),
            "TZ" if self.rest.starts_with(char::is_alphabetic) => {
                let (word, rest) = self
                    .rest
                    .split_at(self.rest.find(|c: char| !c.is_alphabetic()).unwrap_or(self.rest.len()));
                (self.zone, self.rest) = (Some(zone_in_value(word).map_err(|_| self.invalid(name))?), rest);
                return Ok(());
            }
            "TZ" | "OF" | "TZH" => return self.offset(name, is_fixed),
            "Y,YYY" => {
                let thousands = self.number(name, None)?.0;
                self.word(name, &[","])?;
                ("YYYY", thousands * 1000 + self.number(name, Some(3))?.0)
            }
            _ => {
                let (number, length) = self.number(name, width(name).filter(|_| is_fixed))?;
                let fraction = |digits: usize| number * 10i64.pow(6 - length.min(digits) as u32);
                match name {
                    "YYYY" | "IYYY" => ("YYYY", number),
                    "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
                        ("YYYY", if length < 4 { nearest_year(number) } else { number })
                    }
                    "HH" => ("HH12", number),
                    "SSSSS" => ("SSSS", number),
                    "MS" => ("MS", fraction(3)),
                    _ if name == "US" || name.starts_with("FF") => {
                        let digits = width(name).unwrap_or(6) as u8;
                        ("US", round_micros(fraction(6), digits))
                    }
                    _ => (name, number),
                }
            }
        };
        if name.starts_with('I') {
            self.set("I", 1)?;
        }
        self.set(field, value)
    }

    fn offset(&mut self, name: &str, is_fixed: bool) -> Result<()> {
        let west = self.rest.starts_with('-') || (self.after_minus && !self.rest.starts_with('+'));
        self.rest = self.rest.strip_prefix(['-', '+']).unwrap_or(self.rest);
        let hours = self.number(name, is_fixed.then_some(2))?.0;
        self.set("west", west.into())?;
        self.set("TZH", hours)?;
        match self.rest.strip_prefix(':').filter(|_| name != "TZH") {
            Some(minutes) => {
                self.rest = minutes;
                self.field("TZM", is_fixed)
            }
            None => Ok(()),
        }
    }

    fn get(&self, field: &str) -> Option<i64> {
        self.fields.get(field).copied()
    }

    fn finish(self, text: &str) -> Result<Moment> {
        if self.get("I").is_some()
            && ["MM", "DD", "DDD", "WW", "W"].iter().any(|field| self.get(field).is_some())
        {
            bail!(INVALID_DATETIME_FORMAT, "invalid combination of date conventions");
        }
        if let Some(hour) = self
            .get("HH12")
            .or(self.get("PM").map(|_| self.get("HH24").unwrap_or(0)))
            .filter(|hour| !(1..=12).contains(hour))
        {
            bail!(INVALID_DATETIME_FORMAT, "hour \"{hour}\" is invalid for the 12-hour clock");
        }
        if self.get("DDD").or(self.get("IDDD")).is_some() && self.get("YYYY").or(self.get("CC")).is_none() {
            bail!(INVALID_DATETIME_FORMAT, "cannot calculate day of year without year information");
        }
        let (hours, minutes) = (self.get("TZH"), self.get("TZM").unwrap_or(0));
        if hours > Some(15) || !(0..60).contains(&minutes) {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT, "time zone displacement out of range: \"{text}\"");
        }
        // A zone's name counts westwards.
        let sign = if self.get("west") == Some(1) { '+' } else { '-' };
        let offset = hours.map(|hours| zone_in_value(&format!("{sign}{hours}:{minutes}"))).transpose()?;
        match (self.days(), self.time()) {
            (Some(days), Some(time)) => Ok(Moment { days, time, zone: self.zone.or(offset) }),
            _ => bail!(DATETIME_OVERFLOW, "date/time field value out of range: \"{text}\""),
        }
    }

    fn days(&self) -> Option<i64> {
        let year = match (self.get("CC"), self.get("YYYY")) {
            (Some(century @ ..0), year) => {
                (century + 1) * 100 - year.map_or(100, |year| (year - 1).rem_euclid(100) + 1)
            }
            (Some(century), year) => {
                (century - 1) * 100 + year.map_or(0, |year| (year - 1).rem_euclid(100)) + 1
            }
            (None, year) => year.unwrap_or(0),
        };
        let year = if self.get("BC") == Some(1) { -year } else { year };
        let year = year + i64::from(year < 0);
        let first_monday = start_of_week(days_from_civil(year, 1, 4));
        let nonzero = |field: &str| self.get(field).filter(|&value| value != 0);
        if let Some(julian) = nonzero("J") {
            Some(julian + MIN_DATE)
        } else if let Some(week) = nonzero("IW") {
            let weekday = nonzero("ID").or(nonzero("D").map(|day| (day + 5) % 7 + 1)).unwrap_or(1);
            Some(first_monday + (week - 1) * 7 + weekday - 1)
        } else if let Some(day) = nonzero("IDDD") {
            Some(first_monday + day - 1)
        } else if let Some(day) =
            nonzero("DDD").or(nonzero("WW").map(|week| week * 7 - 6)).filter(|_| nonzero("DD").is_none())
        {
            Some(days_from_civil(year, 1, day)).filter(|&days| civil_from_days(days).0 == year)
        } else {
            valid_date(
                year,
                nonzero("MM").unwrap_or(1),
                nonzero("DD").or(nonzero("W").map(|week| week * 7 - 6)).unwrap_or(1),
            )
        }
    }

    fn time(&self) -> Option<i64> {
        let below = |field: &str, limit: i64| {
            Some(self.get(field).unwrap_or(0)).filter(|value| (0..limit).contains(value))
        };
        let mut hour = below("HH24", 24)? + self.get("HH12").unwrap_or(0) % 12;
        if let Some(afternoon) = self.get("PM") {
            hour = hour % 12 + afternoon * 12;
        }
        let seconds = (hour * 60 + below("MI", 60)?) * 60 + below("SS", 60)? + below("SSSS", 86_400)?;
        Some(
            seconds * MICROS_PER_SECOND
                + below("MS", MICROS_PER_SECOND)?
                + below("US", MICROS_PER_SECOND + 1)?,
        )
    }
}

/// The year closest to 2020 that ends in these digits.
fn nearest_year(digits: i64) -> i64 {
    digits
        + match digits {
            ..70 | 100..520 => 2000,
            70..100 => 1900,
            _ => 1000,
        }
}
