//! Intervals as text, in each `IntervalStyle`.

use super::write::{write_fraction, write_infinity, write_padded, write_time};
use super::{MICROS_PER_SECOND, split_time};
use crate::{Interval, IntervalFormat};

pub(crate) fn write_interval(interval: Interval, format: IntervalFormat, out: &mut Vec<u8>) {
    if interval.infinite_sign() != 0 {
        return write_infinity(interval.infinite_sign(), out);
    }
    match format {
        IntervalFormat::Postgres => plain(interval, out),
        IntervalFormat::Verbose => verbose(fields(interval), out),
        IntervalFormat::SqlStandard => standard(interval, out),
        IntervalFormat::Iso => iso(fields(interval), out),
    }
}

const UNITS: [&str; 5] = [" year", " mon", " day", " hour", " min"];

/// The amounts of [`UNITS`], and the microseconds left.
fn fields(interval: Interval) -> ([i64; 5], i64) {
    let (months, (hours, minutes, micros)) = (i64::from(interval.months), split_time(interval.micros));
    ([months / 12, months % 12, interval.days.into(), hours, minutes], micros)
}

fn write_amount(amount: i64, unit: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(amount).as_bytes());
    out.extend_from_slice(unit.as_bytes());
    out.extend((amount != 1).then_some(b's'));
}

fn write_seconds(micros: i64, out: &mut Vec<u8>) {
    out.extend((micros < 0).then_some(b'-'));
    write_padded((micros / MICROS_PER_SECOND).unsigned_abs(), 1, out);
    write_fraction(micros % MICROS_PER_SECOND, out);
}

/// `1 year -2 days +03:00:00`. A positive field shows its sign only right after a negative one.
fn plain(interval: Interval, out: &mut Vec<u8>) {
    let start = out.len();
    let mut after_negative = false;
    let mut separate = |amount: i64, out: &mut Vec<u8>| {
        out.extend((out.len() > start).then_some(b' '));
        out.extend((amount > 0 && after_negative).then_some(b'+'));
        after_negative = amount < 0;
    };
    for (amount, unit) in fields(interval).0.into_iter().zip(UNITS).take(3).filter(|(amount, _)| *amount != 0)
    {
        separate(amount, out);
        write_amount(amount, unit, out);
    }
    if interval.micros != 0 || out.len() == start {
        separate(interval.micros, out);
        out.extend((interval.micros < 0).then_some(b'-'));
        write_time(interval.micros, out);
    }
}

/// `@ 1 year -2 days ago`. The first field is positive, and `ago` negates them all.
fn verbose((amounts, micros): ([i64; 5], i64), out: &mut Vec<u8>) {
    let sign = amounts.into_iter().find(|amount| *amount != 0).unwrap_or(micros).signum();
    out.extend_from_slice(if sign == 0 { b"@ 0" } else { b"@" });
    for (amount, unit) in amounts.into_iter().zip(UNITS).filter(|(amount, _)| *amount != 0) {
        out.push(b' ');
        write_amount(amount * sign, unit, out);
    }
    if micros != 0 {
        out.push(b' ');
        write_seconds(micros * sign, out);
        out.extend_from_slice(if micros.abs() == MICROS_PER_SECOND { b" sec" } else { b" secs" });
    }
    out.extend_from_slice(if sign < 0 { b" ago" } else { b"" });
}

/// `1-2` or `3 4:05:06` under one sign. What the standard cannot say has all three parts, each signed.
fn standard(interval: Interval, out: &mut Vec<u8>) {
    let [years, months, days, ..] = fields(interval).0.map(i64::abs);
    let signs = [interval.months.signum().into(), interval.days.signum().into(), interval.micros.signum()];
    let [month_sign, day_sign, time_sign] = signs.map(|sign| if sign < 0 { '-' } else { '+' });
    let minus = if signs.contains(&-1) { "-" } else { "" };
    let before_time = match signs {
        [0, 0, 0] => return out.push(b'0'),
        [_, 0, 0] => return out.extend(format!("{minus}{years}-{months}").bytes()),
        [0, 0, _] => minus.to_owned(),
        [0, day, time] if day != -time => format!("{minus}{days} "),
        _ => format!("{month_sign}{years}-{months} {day_sign}{days} {time_sign}"),
    };
    out.extend(before_time.bytes());
    let start = out.len();
    write_time(interval.micros, out);
    if out[start] == b'0' {
        out.remove(start);
    }
}

/// `P1Y-2DT3H`
fn iso((amounts, micros): ([i64; 5], i64), out: &mut Vec<u8>) {
    let is_zero = amounts == [0; 5] && micros == 0;
    let has_time = amounts[3..] != [0; 2] || micros != 0 || is_zero;
    out.push(b'P');
    for (amount, letter) in amounts.into_iter().zip("YMDHM".chars()) {
        out.extend((letter == 'H' && has_time).then_some(b'T'));
        if amount != 0 {
            out.extend(format!("{amount}{letter}").bytes());
        }
    }
    if micros != 0 || is_zero {
        write_seconds(micros, out);
        out.push(b'S');
    }
}
