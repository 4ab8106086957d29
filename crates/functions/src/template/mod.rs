//! `to_char` and its inverses. A template is a run of patterns, with literal text between them.

mod moment_input;
mod moment_output;
mod number;

use twill_types::datetime::{check_date, check_timestamp, join_timestamp, to_utc};
use twill_types::{Decimal, Interval};

use crate::Function;
use crate::define::{Date, Timestamp, TimestampTz, define};
use crate::scalar::datetime::zone;

pub fn functions() -> Vec<Function> {
    define! {
        "to_char"(at: Timestamp, template: &str) -> Option<String> = moment_output::timestamp(at.0, None, template)?;
        "to_char"(at: TimestampTz, template: &str) [Stable context] -> Option<String> =
            moment_output::timestamp(at.0, Some(zone(context)), template)?;
        "to_char"(interval: Interval, template: &str) -> Option<String> = moment_output::interval(interval, template)?;
        "to_date"(text: &str, template: &str) -> Date = Date(check_date(moment_input::read(text, template)?.days)?);
        "to_timestamp"(text: &str, template: &str) [Stable context] -> TimestampTz = {
            let moment = moment_input::read(text, template)?;
            let local = check_timestamp(join_timestamp(moment.days, moment.time))?;
            TimestampTz(to_utc(moment.zone.as_ref().unwrap_or(zone(context)), local)?)
        };
        "to_char"(number: i32, template: &str) -> String = number::write(&i64::from(number).into(), template, None)?;
        "to_char"(number: i64, template: &str) -> String = number::write(&number.into(), template, None)?;
        "to_char"(number: &Decimal, template: &str) -> String = number::write(number, template, None)?;
        "to_char"(number: f32, template: &str) -> String = number::write(&Decimal::from_f64(number.into(), 60), template, Some(6))?;
        "to_char"(number: f64, template: &str) -> String = number::write(&Decimal::from_f64(number, 60), template, Some(15))?;
        "to_number"(text: &str, template: &str) -> Option<Decimal> = number::read(text, template)?;
    }
}

/// Longer patterns come before those that they start with.
const MOMENT_PATTERNS: &str = "A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FM FX HH24 HH12 HH \
    IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF P.M. PM Q RM SSSSS SSSS SS TM TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y";

#[derive(Clone, Copy, PartialEq)]
enum Piece<'a> {
    /// The pattern's name, and how the template spells it.
    Pattern(&'static str, &'a str),
    Literal(char),
    Quoted(char),
}

/// A pattern is in capitals or in lower case. Names of months and days may also be capitalized.
fn pieces<'a>(template: &'a str, patterns: &'static str) -> Vec<Piece<'a>> {
    let (mut pieces, mut rest, mut quoted) = (Vec::new(), template.chars(), false);
    loop {
        let ahead = rest.as_str();
        let spelled = |name: &'static str| {
            let text = ahead.get(..name.len()).filter(|text| text.eq_ignore_ascii_case(name))?;
            let lower_from = usize::from(matches!(name, "MONTH" | "MON" | "DAY" | "DY"));
            (text == name || !text[lower_from..].contains(char::is_uppercase)).then_some((name, text))
        };
        let follows_pattern = matches!(pieces.last(), Some(Piece::Pattern(..)));
        let mut names = follows_pattern.then_some("TH").into_iter().chain(patterns.split(' '));
        if !quoted && let Some((name, text)) = names.find_map(spelled) {
            pieces.push(Piece::Pattern(name, text));
            rest = ahead[name.len()..].chars();
            continue;
        }
        match rest.next() {
            None => return pieces,
            Some('"') => quoted = !quoted,
            Some('\\') if quoted || rest.as_str().starts_with('"') => {
                pieces.push(Piece::Quoted(rest.next().unwrap_or('\\')))
            }
            Some(character) => {
                pieces.push(if quoted { Piece::Quoted(character) } else { Piece::Literal(character) })
            }
        }
    }
}

/// `text` in the case of a pattern's spelling: all capitals, none, or as it is.
fn in_case_of(spelling: &str, text: &str) -> String {
    match (spelling.contains(char::is_uppercase), spelling.contains(char::is_lowercase)) {
        (true, true) => text.to_owned(),
        (true, false) => text.to_uppercase(),
        (false, _) => text.to_lowercase(),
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
