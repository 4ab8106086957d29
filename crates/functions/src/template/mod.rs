//! `to_char` and its inverses. A template is a run of patterns, with literal text between them.

mod moment_input;
mod moment_output;
mod number;
mod number_output;

use std::rc::Rc;

use twill_types::datetime::{check_date, check_timestamp, join_timestamp, to_utc};
use twill_types::{Decimal, Interval, Result};

pub use self::moment_input::read_exactly;
pub use self::moment_output::timestamp as moment_text;
use self::number_output::Number;
use crate::Function;
use crate::define::{Date, Timestamp, TimestampTz, define};
use crate::scalar::PatternCache;
use crate::scalar::datetime::zone;

pub fn functions() -> Vec<Function> {
    define! {
        "to_char"(at: Timestamp, template: &str) -> Option<String> =
            moment_output::timestamp(at.0, None, template)?;
        "to_char"(at: TimestampTz, template: &str) [Stable context] -> Option<String> =
            moment_output::timestamp(at.0, Some(zone(context)), template)?;
        "to_char"(interval: Interval, template: &str) -> Option<String> =
            moment_output::interval(interval, template)?;
        "to_date"(text: &str, template: &str) -> Date =
            Date(check_date(moment_input::read(text, template)?.days)?);
        "to_timestamp"(text: &str, template: &str) [Stable context] -> TimestampTz = {
            let moment = moment_input::read(text, template)?;
            let local = check_timestamp(join_timestamp(moment.days, moment.time))?;
            TimestampTz(to_utc(moment.zone.as_ref().unwrap_or(zone(context)), local)?)
        };
        "to_char"(number: i32, template: &str) -> String =
            number_output::write(Number::Int(number), template)?;
        "to_char"(number: i64, template: &str) -> String =
            number_output::write(Number::BigInt(number), template)?;
        "to_char"(number: &Decimal, template: &str) -> String =
            number_output::write(Number::Decimal(number), template)?;
        "to_char"(number: f32, template: &str) -> String =
            number_output::write(Number::Real(number), template)?;
        "to_char"(number: f64, template: &str) -> String =
            number_output::write(Number::Double(number), template)?;
        "to_number"(text: &str, template: &str) -> Option<Decimal> = number::read(text, template)?;
    }
}

/// Longer patterns come before those that they start with.
const MOMENT_PATTERNS: &str = "A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FM FX \
    HH24 HH12 HH IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF P.M. PM Q RM SSSSS SSSS SS TM TZH TZM \
    TZ US WW W Y,YYY YYYY YYY YY Y";

#[derive(Clone, Copy)]
enum Piece {
    Pattern(&'static str, Case),
    Literal(char),
    Quoted(char),
}

/// How a template spells a pattern, which its output follows.
#[derive(Clone, Copy)]
enum Case {
    Upper,
    Lower,
    /// Only for the names of months and days.
    Capitalized,
}

impl Case {
    /// `None` unless `text` starts with the pattern.
    fn of(name: &str, text: &str) -> Option<Self> {
        let text = text.get(..name.len()).filter(|text| text.eq_ignore_ascii_case(name))?;
        match text.rfind(char::is_uppercase) {
            _ if text == name => Some(Self::Upper),
            None => Some(Self::Lower),
            Some(0) if matches!(name, "MONTH" | "MON" | "DAY" | "DY") => Some(Self::Capitalized),
            Some(_) => None,
        }
    }

    fn apply(self, text: impl Into<String>) -> String {
        let mut text = text.into();
        match self {
            Self::Upper => text.make_ascii_uppercase(),
            Self::Lower => text.make_ascii_lowercase(),
            Self::Capitalized => {}
        }
        text
    }
}

fn pieces(template: &str, patterns: &'static str) -> Result<Rc<Vec<Piece>>> {
    thread_local!(static CACHE: PatternCache<&'static str, Vec<Piece>> = const { PatternCache::new() });
    CACHE.with(|cache| cache.get(template, patterns, || Ok(split(template, patterns))))
}

fn split(template: &str, patterns: &'static str) -> Vec<Piece> {
    let (mut pieces, mut rest, mut quoted) = (Vec::new(), template.chars(), false);
    loop {
        let ahead = rest.as_str();
        let follows_pattern =
            matches!(pieces.last(), Some(Piece::Pattern(name, _)) if !matches!(*name, "TH" | "FM" | "TM"));
        let mut names = follows_pattern.then_some("TH").into_iter().chain(patterns.split(' '));
        if !quoted && let Some((name, case)) = names.find_map(|name| Some((name, Case::of(name, ahead)?))) {
            pieces.push(Piece::Pattern(name, case));
            rest = ahead[name.len()..].chars();
            continue;
        }
        match rest.next() {
            None => return pieces,
            Some('"') => quoted = !quoted,
            Some('\\') if quoted || rest.as_str().starts_with('"') => {
                pieces.push(Piece::Quoted(rest.next().unwrap_or('\\')))
            }
            Some(character) if quoted => pieces.push(Piece::Quoted(character)),
            Some(character) => pieces.push(Piece::Literal(character)),
        }
    }
}

/// The English suffix for the number that `text` ends with.
fn ordinal_suffix(text: &str) -> &'static str {
    match text.as_bytes() {
        [.., b'1', b'0'..=b'9'] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        [.., b'0'..=b'9'] => "th",
        _ => "",
    }
}

fn roman(mut number: i64) -> String {
    const VALUES: [i64; 13] = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, letters) in VALUES.into_iter().zip("M CM D CD C XC L XL X IX V IV I".split(' ')) {
        text += &letters.repeat((number / value) as usize);
        number %= value;
    }
    text
}
