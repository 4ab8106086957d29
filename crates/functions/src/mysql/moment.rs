//! Reads dates and times as MySQL does. Each reader also tells whether it took all of the text.

use std::ops::Range;

use twill_types::TimeZone;
use twill_types::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use twill_types::mysql::ZERO_TIMESTAMP;

/// 1970-01-01
pub const EPOCH: i64 = -946_684_800 * MICROS_PER_SECOND;
/// What a `TIMESTAMP` column holds.
pub const TIMESTAMPS: Range<i64> = EPOCH + MICROS_PER_SECOND..EPOCH + (1 << 31) * MICROS_PER_SECOND;
/// The years 0 to 9999.
pub const DATETIMES: Range<i64> = -730_485 * MICROS_PER_DAY..2_921_940 * MICROS_PER_DAY;

/// Takes up to `most` digits from the front.
pub(super) fn digits<'t>(text: &mut &'t str, most: usize) -> &'t str {
    let (taken, rest) = text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    *text = rest;
    taken
}

fn eat(text: &mut &str, character: char) -> bool {
    text.strip_prefix(character).map(|rest| *text = rest).is_some()
}

/// Microseconds, from a point and its digits.
fn fraction(text: &mut &str) -> i64 {
    let all = if eat(text, '.') { digits(text, usize::MAX) } else { "" };
    let tenths = all
        .bytes()
        .chain(std::iter::repeat(b'0'))
        .take(7)
        .fold(0, |sum, own| sum * 10 + i64::from(own - b'0'));
    (tenths + 5) / 10
}

/// How many fractional digits a time was written with.
pub fn written_fraction(text: &str) -> u8 {
    let is_of_seconds = |before: &str| before.contains(':') || !before.contains(['.', '-', '/']);
    let after = text.rsplit_once('.').filter(|(before, _)| is_of_seconds(before.trim_start_matches('-')));
    after.map_or(0, |(_, mut after)| digits(&mut after, 6).len() as u8)
}

pub(super) fn full_year(year: i64) -> i64 {
    year + if year < 70 { 2000 } else { 1900 }
}

pub(super) fn seconds_of(hour: i64, minute: i64, second: i64) -> i64 {
    (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND
}

pub(super) fn compose([year, month, day, hour, minute, second]: [i64; 6]) -> Option<i64> {
    let is_valid = year <= 9999 && (1..=12).contains(&month) && hour < 24 && minute < 60 && second < 60;
    (is_valid && (1..=datetime::days_in_month(year, month)).contains(&day)).then(|| {
        datetime::days_from_civil(year, month, day) * MICROS_PER_DAY + seconds_of(hour, minute, second)
    })
}

/// Halves go up, also before the year 2000.
pub(super) fn rounded(moment: i64, digits: u8) -> i64 {
    let step = 10_i64.pow(6 - u32::from(digits));
    if datetime::is_finite_timestamp(moment) { (moment + step / 2).div_euclid(step) * step } else { moment }
}

pub(super) fn time_of(moment: i64) -> i64 {
    if datetime::is_finite_timestamp(moment) { moment.rem_euclid(MICROS_PER_DAY) } else { 0 }
}

/// `+05:30`, in microseconds.
pub(super) fn parse_offset(text: &str) -> Option<i64> {
    let (hour, minute) = text.strip_prefix(['+', '-'])?.split_once(':')?;
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok().filter(|own| *own < 60)?);
    let size = Some(seconds_of(hour.into(), minute.into(), 0)).filter(|own| *own <= seconds_of(14, 0, 0))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Gives the local time in `zone` if the text has an offset of its own.
pub fn parse_datetime(text: &str, zone: &TimeZone) -> Option<(i64, bool)> {
    let rest = &mut text.trim_ascii();
    let length = rest.bytes().take_while(u8::is_ascii_digit).count();
    let is_packed = length > 4 || length == rest.len();
    let year_digits = if !is_packed || matches!(length, 4 | 8 | 14..) { 4 } else { 2 };
    let (mut fields, mut count, mut has_short_year) = ([0; 6], 0, false);
    while count < 6 {
        let mut ahead = *rest;
        let is_gap = |own: char| own.is_ascii_punctuation() || (count == 3 && matches!(own, ' ' | 'T'));
        if count > 0 && (!is_packed || count == 3) {
            ahead = ahead.trim_start_matches(is_gap);
        }
        let field = digits(
            &mut ahead,
            if count == 0 {
                year_digits
            } else if is_packed {
                2
            } else {
                6
            },
        );
        let Ok(number) = field.parse() else { break };
        has_short_year |= count == 0 && field.len() == 2;
        (fields[count], *rest) = (number, ahead);
        count += 1;
    }
    let micros = if count == 6 { fraction(rest) } else { 0 };
    if count >= 3 && fields == [0; 6] && micros == 0 {
        return Some((ZERO_TIMESTAMP, rest.is_empty()));
    }
    if has_short_year {
        fields[0] = full_year(fields[0]);
    }
    let local = Some(compose(fields)? + micros).filter(|own| DATETIMES.contains(own))?;
    Some(match parse_offset(rest) {
        Some(offset) => (datetime::to_local(zone, local - offset), true),
        None => (local, rest.is_empty()),
    })
}

/// A number has lost its leading zeros.
pub(super) fn datetime_of_number(digits: &str) -> Option<(i64, bool)> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let width = [6, 8, 12, 14].into_iter().find(|width| whole.len() <= *width && !whole.starts_with('-'))?;
    let fraction = if width > 8 { format!(".{fraction}") } else { String::new() };
    parse_datetime(&format!("{whole:0>width$}{fraction}"), &TimeZone::UTC)
}

/// The result may be beyond what a `TIME` holds.
pub(super) fn parse_time(text: &str, zone: &TimeZone) -> Option<(i64, bool)> {
    let rest = &mut text.trim_ascii();
    if may_have_date(rest)
        && let Some((moment, is_whole)) = parse_datetime(rest, zone)
    {
        return Some((time_of(moment), is_whole));
    }
    let sign = if eat(rest, '-') { -1 } else { 1 };
    let number = |rest: &mut &str| digits(rest, 10).parse::<u32>().ok().map(i64::from);
    let first = if rest.starts_with(['.', ':']) { 0 } else { number(rest)? };
    let has_days =
        rest.strip_prefix(' ').is_some_and(|after| after.starts_with(|own: char| own.is_ascii_digit()));
    let (hour, minute, second) = if has_days || rest.starts_with(':') {
        let hour = if has_days && eat(rest, ' ') { first * 24 + number(rest)? } else { first };
        let mut next = || if eat(rest, ':') { number(rest).unwrap_or(0) } else { 0 };
        (hour, next(), next())
    } else {
        (first / 10_000, first / 100 % 100, first % 100)
    };
    let micros = (minute < 60 && second < 60).then(|| seconds_of(hour.min(10_000), minute, second))?;
    Some((sign * (micros + fraction(rest)), rest.is_empty()))
}

/// Where a time is expected, a shorter text is never a date.
pub(super) fn may_have_date(text: &str) -> bool {
    text.split('.').next().is_some_and(|whole| whole.len() >= 12)
}
