//! The templates of DATE_FORMAT and STR_TO_DATE.

use std::fmt::Write;

use twill_types::datetime::{DAY_NAMES, MONTH_NAMES};
use twill_types::{Error, Result, datetime};

use super::calendar::{Fields, week, weekday};
use super::moment::{digits, full_year};

/// Takes MySQL's number for it, which is 0 for Monday.
pub fn day_name(weekday: i64) -> &'static str {
    DAY_NAMES[(weekday as usize + 1) % DAY_NAMES.len()]
}

/// A template's characters, each with whether a `%` came before it.
fn items(template: &str) -> Vec<(char, bool)> {
    let (mut all, mut characters) = (Vec::new(), template.chars());
    while let Some(first) = characters.next() {
        match if first == '%' { characters.next() } else { None } {
            Some('T') => all.extend(items("%H:%i:%s")),
            Some('r') => all.extend(items("%h:%i:%s %p")),
            letter => all.push((letter.unwrap_or(first), letter.is_some())),
        }
    }
    all
}

/// `None` if the template asks for what the value lacks, such as the month's name of a time.
pub fn format(template: &str, [year, month, day, hour, minute, second, micros]: Fields) -> Option<String> {
    let days = (month > 0).then(|| datetime::days_from_civil(year, month, day));
    let (mut out, short_hour) = (String::new(), (hour + 11) % 12 + 1);
    for (letter, is_field) in items(template) {
        let (number, width) = match if is_field { letter } else { ' ' } {
            'Y' => (year, 4),
            'y' => (year % 100, 2),
            'm' => (month, 2),
            'c' => (month, 1),
            'd' => (day, 2),
            'e' | 'D' => (day, 1),
            'H' => (hour, 2),
            'k' => (hour, 1),
            'h' | 'I' => (short_hour, 2),
            'l' => (short_hour, 1),
            'i' => (minute, 2),
            's' | 'S' => (second, 2),
            'f' => (micros, 6),
            'j' => (days? - datetime::days_from_civil(year, 1, 1) + 1, 3),
            'w' => ((weekday(days?) + 1) % 7, 1),
            'U' | 'u' | 'V' | 'v' => (week(days?, "UuVv".find(letter)? as i64).1, 2),
            'X' | 'x' => (week(days?, if letter == 'X' { 2 } else { 3 }).0, 4),
            'M' | 'b' | 'W' | 'a' => {
                let name = if matches!(letter, 'W' | 'a') {
                    day_name(weekday(days?))
                } else {
                    MONTH_NAMES[days.map(|_| month)? as usize - 1]
                };
                out += if letter.is_lowercase() { &name[..3] } else { name };
                continue;
            }
            'p' => {
                out += if hour % 24 < 12 { "AM" } else { "PM" };
                continue;
            }
            _ => {
                out.push(letter);
                continue;
            }
        };
        write!(out, "{number:0width$}").ok()?;
        if letter == 'D' {
            out += ["th", "st", "nd", "rd"].get(day as usize % 10).filter(|_| day / 10 != 1).unwrap_or(&"th");
        }
    }
    Some(out).filter(|_| !template.is_empty())
}

/// The fields that the text does not reach are 0.
pub fn read(text: &str, template: &str) -> Result<Option<Fields>> {
    let items = items(template);
    match items.iter().find(|(letter, is_field)| *is_field && "UuVvXx".contains(*letter)) {
        Some((letter, _)) => Err(Error::unsupported(format_args!("%{letter} in STR_TO_DATE"))),
        None => Ok(read_items(text, items)),
    }
}

fn read_items(mut text: &str, items: Vec<(char, bool)>) -> Option<Fields> {
    let (mut fields, mut added_hours, mut is_short_hour, mut day_of_year) = ([0; 7], None, false, None);
    let rest = &mut text;
    let number = |rest: &mut &str, most| digits(rest, most).parse::<i64>().ok();
    let word = |rest: &mut &str, names: &[&str], is_short: bool| {
        let (own, after) =
            rest.split_at(rest.find(|own: char| !own.is_ascii_alphabetic()).unwrap_or(rest.len()));
        *rest = after;
        names
            .iter()
            .position(|name| own.eq_ignore_ascii_case(if is_short { &name[..3] } else { name }))
            .map(|own| own as i64)
    };
    for (letter, is_field) in items {
        *rest = rest.trim_ascii_start();
        match letter {
            _ if rest.is_empty() => break,
            _ if !is_field && letter.is_ascii_whitespace() => {}
            _ if !is_field => *rest = rest.strip_prefix(letter)?,
            'Y' | 'y' => {
                let written = digits(rest, if letter == 'Y' { 4 } else { 2 });
                fields[0] = written
                    .parse()
                    .ok()
                    .map(|year| if written.len() <= 2 { full_year(year) } else { year })?;
            }
            'm' | 'c' => fields[1] = number(rest, 2)?,
            'M' | 'b' => fields[1] = word(rest, &MONTH_NAMES, letter == 'b')? + 1,
            'd' | 'e' => fields[2] = number(rest, 2)?,
            'D' => (fields[2], *rest) = (number(rest, 2)?, rest.get(2..).unwrap_or("")),
            'H' | 'k' | 'h' | 'I' | 'l' => {
                (fields[3], is_short_hour) = (number(rest, 2)?, !matches!(letter, 'H' | 'k'))
            }
            'i' => fields[4] = number(rest, 2)?,
            's' | 'S' => fields[5] = number(rest, 2)?,
            'f' => fields[6] = format!("{:0<6}", digits(rest, 6)).parse().ok()?,
            'p' => added_hours = Some(12 * word(rest, &["AM", "PM"], false).filter(|_| is_short_hour)?),
            'W' | 'a' => _ = word(rest, &DAY_NAMES, letter == 'a')?,
            'w' => _ = number(rest, 1)?,
            'j' => day_of_year = Some(number(rest, 3)?),
            '.' => *rest = rest.trim_start_matches(|own: char| own.is_ascii_punctuation()),
            '@' => *rest = rest.trim_start_matches(char::is_alphabetic),
            '#' => _ = digits(rest, usize::MAX),
            _ => return None,
        }
    }
    if is_short_hour {
        fields[3] = Some(fields[3]).filter(|own| (1..=12).contains(own))? % 12 + added_hours.unwrap_or(0);
    }
    if let Some(day) = day_of_year {
        (fields[0], fields[1], fields[2]) =
            datetime::civil_from_days(datetime::days_from_civil(fields[0], 1, 1) + day - 1);
    }
    (fields[3] < 24 && fields[4] < 60 && fields[5] < 60).then_some(fields)
}
