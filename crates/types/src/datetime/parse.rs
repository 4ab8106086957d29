//! Reads dates, times and timestamps.
//!
//! Plain ISO 8601 takes a fast path. Other input is split into tokens, each of which fills the
//! fields that it can only mean, and `DateStyle` settles an order that is in doubt.

use jiff::tz::Offset;

use super::abbreviations::zone_of_word;
use super::tokens::{
    Fault, Parsed, Token, clock, fraction_to_micros, small_integer, split_fraction, tokenize,
};
use super::{
    DAY_NAMES, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, MIN_DATE, MONTH_NAMES,
    UNIX_EPOCH_TIMESTAMP, ZonedTime, check_date, check_timestamp, civil_from_days, days_from_civil,
    join_timestamp, split_timestamp, timestamp_to_date, to_local, to_utc, valid_date, zone,
};
use crate::{DateOrder, Error, Result, Style, TimeZone, Type, error};

/// A local date and time, with the zone that the text gave.
struct Local {
    days: i64,
    time: i64,
    zone: Option<TimeZone>,
}

pub(crate) fn parse(text: &str, ty: Type, style: &Style, now: &dyn Fn() -> i64) -> Result<i64> {
    let result = match parse_iso(text.as_bytes()).filter(|_| !matches!(ty, Type::Time(_) | Type::TimeTz(_))) {
        Some(local) => local.to_value(ty, &style.zone),
        None => parse_any(&text.to_ascii_lowercase(), ty, style, now),
    };
    result.map_err(|fault| explain(fault, ty, text))
}

#[cold]
fn explain(fault: Fault, ty: Type, text: &str) -> Error {
    let is_zoned = matches!(ty, Type::TimestampTz(_) | Type::TimeTz(_));
    let name = if is_zoned { ty.base().to_string() } else { ty.internal_name().to_owned() };
    match fault {
        Fault::Syntax => error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {name}: \"{text}\""),
        Fault::FieldOverflow => error!(DATETIME_OVERFLOW, "date/time field value out of range: \"{text}\""),
        Fault::ZoneOverflow => {
            error!(INVALID_TIME_ZONE_DISPLACEMENT, "time zone displacement out of range: \"{text}\"")
        }
        Fault::UnknownZone(zone) => error!(INVALID_PARAMETER_VALUE, "time zone \"{zone}\" not recognized"),
        Fault::OutOfRange => error!(DATETIME_OVERFLOW, "{}: \"{text}\"", Error::out_of_range(ty)),
    }
}

/// Stays finite, however far out of range.
#[inline]
fn local_micros(days: i64, time: i64) -> i64 {
    join_timestamp(days, time).clamp((i64::MIN + 1).into(), (i64::MAX - 1).into()) as i64
}

impl Local {
    #[inline]
    fn to_value(&self, ty: Type, session_zone: &TimeZone) -> Parsed<i64> {
        match ty {
            Type::Date => check_date(self.days),
            Type::Time(_) => Ok(self.time),
            Type::TimeTz(_) => {
                let local = local_micros(self.days, self.time);
                let utc = to_utc(self.zone.as_ref().unwrap_or(session_zone), local);
                utc.map(|utc| ZonedTime { time: self.time, offset: (local - utc) / MICROS_PER_SECOND }.pack())
            }
            Type::Timestamp(_) => check_timestamp(join_timestamp(self.days, self.time)),
            _ => to_utc(self.zone.as_ref().unwrap_or(session_zone), local_micros(self.days, self.time)),
        }
        .map_err(|_| Fault::OutOfRange)
    }
}

/// `YYYY-MM-DD[ HH:MM:SS[.ffffff][Z|+HH[:MM]]]`
#[inline]
fn parse_iso(text: &[u8]) -> Option<Local> {
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0')))
    };
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.split_first_chunk()? else { return None };
    let year = number(&date[..4]).filter(|&year| year > 0)?;
    let days = valid_date(year, number(&date[5..7])?, number(&date[8..])?)?;
    if rest.is_empty() {
        return Some(Local { days, time: 0, zone: None });
    }
    let (time @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], mut rest) = rest.split_first_chunk()? else {
        return None;
    };
    let below = |limit: i64, digits: &[u8]| number(digits).filter(|&value| value < limit);
    let seconds = (below(24, &time[1..3])? * 60 + below(60, &time[4..6])?) * 60 + below(60, &time[7..])?;
    let mut time = seconds * MICROS_PER_SECOND;
    if let [b'.', fraction @ ..] = rest {
        let count = fraction.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
        time += number(&fraction[..count])? * 10i64.pow(6 - count as u32);
        rest = &fraction[count..];
    }
    let (sign, minutes) = match *rest {
        [] => return Some(Local { days, time, zone: None }),
        [b'Z'] => (b'+', 0),
        [sign @ (b'+' | b'-'), a, b] => (sign, below(16, &[a, b])? * 60),
        [sign @ (b'+' | b'-'), a, b, b':', c, d] => (sign, below(16, &[a, b])? * 60 + below(60, &[c, d])?),
        _ => return None,
    };
    Some(Local { days, time, zone: Some(offset_zone(sign == b'-', minutes * 60)) })
}

fn offset_zone(west: bool, seconds: i64) -> TimeZone {
    let offset = Offset::from_seconds(if west { -seconds } else { seconds } as i32);
    TimeZone::fixed(offset.expect("the offset is under 16 hours"))
}

fn parse_any(text: &str, ty: Type, style: &Style, now: &dyn Fn() -> i64) -> Parsed<i64> {
    let zone = &style.zone;
    let tokens = tokenize(text, |word| {
        matches!(word, "t" | "j" | "jd" | "am" | "pm" | "bc" | "ad") || month(word).is_some()
    })?;
    let time_only = matches!(ty, Type::Time(_) | Type::TimeTz(_));
    let special = match tokens[..] {
        [Token::Word("infinity") | Token::Signed(false, "infinity")] => Some(i64::MAX),
        [Token::Signed(true, "infinity")] => Some(i64::MIN),
        [Token::Word("epoch")] => Some(UNIX_EPOCH_TIMESTAMP),
        _ => None,
    };
    if let Some(micros) = special.filter(|_| !time_only) {
        return Ok(if ty == Type::Date { timestamp_to_date(micros) } else { micros });
    }
    if let (Type::TimestampTz(_), [Token::Word("now")]) = (ty, &tokens[..]) {
        return Ok(now());
    }
    let mut fields = Fields { time_only, order: style.formats.order, ..Fields::default() };
    for (index, &token) in tokens.iter().enumerate() {
        match token {
            Token::Word(word) => fields.word(word, || split_timestamp(to_local(zone, now())))?,
            Token::Clock(text) => fields.set_time(clock(text, false)?)?,
            Token::Signed(west, text) => fields.offset(west, text)?,
            Token::Number(text) => fields.number(text)?,
            Token::Joined(text) => fields.joined(text, index == 0 && tokens.len() > 1)?,
        }
    }
    if time_only && !fields.has_date() {
        // Without a date, a zone whose offset changes does not say which it means.
        if fields.zone.as_ref().is_some_and(|zone| zone.preceding(jiff::Timestamp::MAX).next().is_some()) {
            return Err(Fault::Syntax);
        }
        fields.today = timestamp_to_date(to_local(zone, now()));
    }
    fields.finish(zone)?.to_value(ty, zone)
}

fn month(word: &str) -> Option<i64> {
    let word = if word == "sept" { "sep" } else { word };
    MONTH_NAMES.iter().position(|name| is_name(word, name)).map(|index| index as i64 + 1)
}

/// The whole name, or its first three letters.
fn is_name(word: &str, name: &str) -> bool {
    word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3])
}

fn set<T>(field: &mut Option<T>, value: T) -> Parsed<()> {
    if field.replace(value).is_some() { Err(Fault::Syntax) } else { Ok(()) }
}

/// A letter that says what the next token is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Prefix {
    Time,
    Julian,
}

#[derive(Default)]
struct Fields<'a> {
    order: DateOrder,
    time_only: bool,
    today: i64,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// The date came whole, so its year is astronomical already.
    exact_year: bool,
    short_year: bool,
    named_month: bool,
    before_christ: Option<bool>,
    time: Option<i64>,
    afternoon: Option<bool>,
    zone: Option<TimeZone>,
    /// A zone's name or abbreviation, whose meaning may depend on the date.
    zone_word: Option<&'a str>,
    prefix: Option<Prefix>,
}

impl<'a> Fields<'a> {
    fn has_date(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn set_date(&mut self, days: i64) -> Parsed<()> {
        let (year, month, day) = civil_from_days(days);
        self.exact_year = true;
        set(&mut self.year, year)?;
        set(&mut self.month, month)?;
        set(&mut self.day, day)
    }

    fn set_time(&mut self, micros: i128) -> Parsed<()> {
        if self.prefix.take() == Some(Prefix::Julian) {
            return Err(Fault::Syntax);
        }
        if micros > MICROS_PER_DAY.into() {
            return Err(Fault::FieldOverflow);
        }
        set(&mut self.time, micros as i64)
    }

    fn set_year(&mut self, digits: &str) -> Parsed<()> {
        self.short_year = digits.len() <= 2;
        set(&mut self.year, small_integer(digits)?)
    }

    fn set_named_month(&mut self, month: i64) -> Parsed<()> {
        // In "8 jan 1999" the 8 was taken for the month.
        if !self.named_month && self.day.is_none() && matches!(self.month, Some(1..=31)) {
            self.day = self.month.take();
        }
        self.named_month = true;
        set(&mut self.month, month)
    }

    fn word(&mut self, word: &'a str, now: impl Fn() -> (i64, i64)) -> Parsed<()> {
        match word {
            "now" => self.set_date(now().0).and_then(|()| self.set_time(now().1.into())),
            "today" => self.set_date(now().0),
            "tomorrow" => self.set_date(now().0 + 1),
            "yesterday" => self.set_date(now().0 - 1),
            "allballs" => self.set_time(0).and_then(|()| set(&mut self.zone, TimeZone::UTC)),
            "am" | "pm" => set(&mut self.afternoon, word == "pm"),
            "ad" | "bc" => set(&mut self.before_christ, word == "bc"),
            "t" if self.has_date() || self.time_only => set(&mut self.prefix, Prefix::Time),
            "j" | "jd" | "julian" => set(&mut self.prefix, Prefix::Julian),
            "at" | "on" | "tues" | "weds" | "thur" | "thurs" => Ok(()),
            _ if DAY_NAMES.iter().any(|name| is_name(word, name)) => Ok(()),
            _ => match month(word) {
                Some(month) => self.set_named_month(month),
                None => set(&mut self.zone_word, word),
            },
        }
    }

    /// `h`, `hhmm`, `h:m` or `h:m:s`
    fn offset(&mut self, west: bool, text: &str) -> Parsed<()> {
        let parts = text.trim_end_matches(':').split(':').map(small_integer).collect::<Parsed<Vec<_>>>()?;
        let (hours, minutes, seconds) = match parts[..] {
            [packed] if text.len() > 2 && !text.contains(':') => (packed / 100, packed % 100, 0),
            [hours] => (hours, 0, 0),
            [hours, minutes] => (hours, minutes, 0),
            [hours, minutes, seconds] => (hours, minutes, seconds),
            _ => return Err(Fault::Syntax),
        };
        if hours > 15 || minutes > 59 || seconds > 59 {
            return Err(Fault::ZoneOverflow);
        }
        set(&mut self.zone, offset_zone(west, (hours * 60 + minutes) * 60 + seconds))
    }

    fn joined(&mut self, text: &str, leads: bool) -> Parsed<()> {
        let date_is_past = self.month.is_some() && self.day.is_some() || self.time_only && !leads;
        if self.prefix.is_none() && !date_is_past {
            return self.date(text);
        }
        if !text.starts_with(|c: char| c.is_ascii_digit()) {
            return set(
                &mut self.zone,
                zone::named(text).ok_or_else(|| Fault::UnknownZone(text.to_owned()))?,
            );
        }
        let (number, offset) = text.split_once('-').ok_or(Fault::Syntax)?;
        self.offset(true, offset)?;
        if self.prefix == Some(Prefix::Julian) { self.number(number) } else { self.packed(number) }
    }

    fn date(&mut self, text: &str) -> Parsed<()> {
        let parts = || text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.starts_with(|c: char| c.is_ascii_alphabetic());
        for word in parts().filter(is_word) {
            self.set_named_month(month(word).ok_or(Fault::Syntax)?)?;
        }
        parts().filter(|part| !is_word(part)).try_for_each(|digits| self.date_part(digits))?;
        if self.has_date() { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn number(&mut self, text: &str) -> Parsed<()> {
        let (whole, fraction) = split_fraction(text)?;
        let has_point = whole.len() < text.len();
        if self.prefix.take_if(|prefix| *prefix == Prefix::Julian).is_some() {
            self.set_date(small_integer(whole)? + MIN_DATE)?;
            return if has_point {
                self.set_time((fraction * MICROS_PER_DAY as f64) as i128)
            } else {
                Ok(())
            };
        }
        let no_date = self.year.is_none() && self.month.is_none() && self.day.is_none();
        if self.time_only || self.prefix.is_some() {
            self.packed(text)
        } else if has_point && no_date {
            self.date(text)
        } else if has_point || (text.len() >= 6 && (no_date || self.time.is_none())) {
            self.packed(text)
        } else {
            self.date_part(text)
        }
    }

    /// A lone number, which is whichever part of the date comes next.
    fn date_part(&mut self, digits: &str) -> Parsed<()> {
        let (value, long) = (small_integer(digits)?, digits.len() >= 3);
        let takes_year = long || self.order == DateOrder::YearFirst;
        match (self.year.is_some(), self.month.is_some(), self.day.is_some()) {
            (true, false, false) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.day_of_year, self.month, self.day) = (Some(value), Some(1), Some(1));
                Ok(())
            }
            (false, false, false) if takes_year => self.set_year(digits),
            (false, false, false) if self.order == DateOrder::DayFirst => set(&mut self.day, value),
            (false, true, false) if takes_year && self.named_month => self.set_year(digits),
            // In "8 jan 1999" the 8 was taken for the year.
            (true, true, false) if long && self.named_month && self.short_year => {
                self.day = self.year.take();
                self.set_year(digits)
            }
            (false, true, true) => self.set_year(digits),
            (_, false, _) => set(&mut self.month, value),
            (_, true, false) => set(&mut self.day, value),
            (true, true, true) => self.packed(digits),
        }
    }

    /// `yyyymmdd`, `yymmdd`, `hhmmss[.f]` or `hhmm`
    fn packed(&mut self, text: &str) -> Parsed<()> {
        let (digits, fraction) = split_fraction(text)?;
        if !self.time_only && !self.has_date() && digits.len() == text.len() && digits.len() >= 6 {
            let (year, rest) = digits.split_at(digits.len() - 4);
            self.set_year(year)?;
            set(&mut self.month, small_integer(&rest[..2])?)?;
            return set(&mut self.day, small_integer(&rest[2..])?);
        }
        let packed = match digits.len() {
            6 => small_integer(digits)?,
            4 => small_integer(digits)? * 100,
            _ => return Err(Fault::Syntax),
        };
        let (hours, minutes, seconds) = (packed / 10_000, packed / 100 % 100, packed % 100);
        if minutes > 59 || seconds > 60 {
            return Err(Fault::FieldOverflow);
        }
        let whole = hours * MICROS_PER_HOUR + minutes * MICROS_PER_MINUTE + seconds * MICROS_PER_SECOND;
        self.set_time((whole + fraction_to_micros(fraction)).into())
    }

    fn astronomical_year(&self, year: i64) -> Parsed<i64> {
        match year {
            _ if self.exact_year => Ok(year),
            1.. if self.before_christ == Some(true) => Ok(1 - year),
            _ if self.before_christ == Some(true) => Err(Fault::FieldOverflow),
            ..70 if self.short_year => Ok(year + 2000),
            _ if self.short_year => Ok(year + 1900),
            0 => Err(Fault::FieldOverflow),
            _ => Ok(year),
        }
    }

    fn finish(mut self, session_zone: &TimeZone) -> Parsed<Local> {
        let days = match (self.year, self.month, self.day) {
            _ if self.prefix.is_some() || (self.time_only && self.time.is_none()) => {
                return Err(Fault::Syntax);
            }
            (Some(year), Some(month), Some(day)) => match (self.astronomical_year(year)?, self.day_of_year) {
                (year, Some(day_of_year)) => days_from_civil(year, 1, day_of_year),
                (year, None) => valid_date(year, month, day).ok_or(Fault::FieldOverflow)?,
            },
            (None, None, None) if self.time_only => self.today,
            (_, Some(0 | 13..), _) | (_, _, Some(0 | 32..)) => return Err(Fault::FieldOverflow),
            _ => return Err(Fault::Syntax),
        };
        let mut time = self.time.unwrap_or(0);
        if let Some(afternoon) = self.afternoon {
            const HALF_DAY: i64 = 12 * MICROS_PER_HOUR;
            if time >= HALF_DAY + MICROS_PER_HOUR {
                return Err(Fault::FieldOverflow);
            }
            time = time % HALF_DAY + i64::from(afternoon) * HALF_DAY;
        }
        if let Some(word) = self.zone_word {
            let zone = zone_of_word(word, session_zone, local_micros(days, time));
            set(&mut self.zone, zone.ok_or(Fault::Syntax)?)?;
        }
        Ok(Local { days, time, zone: self.zone })
    }
}
