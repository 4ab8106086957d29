//! Output in the ISO date style and the `postgres` interval style.

use super::{
    MICROS_PER_HOUR, MICROS_PER_SECOND, civil_from_days, is_finite_date, is_finite_timestamp, offset_at,
    split_time, split_timestamp,
};
use crate::{Interval, TimeZone};

pub(crate) fn write_padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

#[inline]
fn write_field(separator: u8, number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&[separator, b'0' + number as u8 / 10, b'0' + number as u8 % 10]);
}

fn write_infinity(sign: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(if sign < 0 { b"-infinity" } else { b"infinity" });
}

/// Writes the date, then `between`, then the era.
fn write_day(days: i64, out: &mut Vec<u8>, between: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = civil_from_days(days);
    write_padded(if year > 0 { year } else { 1 - year } as u64, 4, out);
    write_field(b'-', month, out);
    write_field(b'-', day, out);
    between(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

pub(crate) fn write_date(days: i64, out: &mut Vec<u8>) {
    if is_finite_date(days) { write_day(days, out, |_| {}) } else { write_infinity(days, out) }
}

/// Without any sign.
pub(crate) fn write_time(micros: i64, out: &mut Vec<u8>) {
    let (_, minutes, rest) = split_time((micros % MICROS_PER_HOUR).abs());
    write_padded((micros / MICROS_PER_HOUR).unsigned_abs(), 2, out);
    write_field(b':', minutes, out);
    write_field(b':', rest / MICROS_PER_SECOND, out);
    if rest % MICROS_PER_SECOND != 0 {
        out.push(b'.');
        write_padded((rest % MICROS_PER_SECOND) as u64, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub(crate) fn write_timestamp(micros: i64, zone: Option<&TimeZone>, out: &mut Vec<u8>) {
    if !is_finite_timestamp(micros) {
        return write_infinity(micros, out);
    }
    let offset = zone.map(|zone| offset_at(zone, micros));
    let (days, time) = split_timestamp(micros + offset.unwrap_or(0) * MICROS_PER_SECOND);
    write_day(days, out, |out| {
        out.push(b' ');
        write_time(time, out);
        let Some(offset) = offset else { return };
        let seconds = offset.abs();
        write_field(if offset < 0 { b'-' } else { b'+' }, seconds / 3600, out);
        if seconds % 3600 != 0 {
            write_field(b':', seconds / 60 % 60, out);
        }
        if seconds % 60 != 0 {
            write_field(b':', seconds % 60, out);
        }
    });
}

/// A positive field shows its sign only right after a negative one.
pub(crate) fn write_interval(interval: Interval, out: &mut Vec<u8>) {
    if interval.infinite_sign() != 0 {
        return write_infinity(interval.infinite_sign(), out);
    }
    let start = out.len();
    let mut after_negative = false;
    let mut write_sign = |amount: i64, out: &mut Vec<u8>| {
        out.extend((out.len() > start).then_some(b' '));
        out.extend(if amount < 0 { Some(b'-') } else { after_negative.then_some(b'+') });
        after_negative = amount < 0;
    };
    for (amount, unit) in
        [(interval.months / 12, " year"), (interval.months % 12, " mon"), (interval.days, " day")]
    {
        if amount != 0 {
            write_sign(amount.into(), out);
            write_padded(amount.unsigned_abs().into(), 1, out);
            out.extend_from_slice(unit.as_bytes());
            out.extend((amount != 1).then_some(b's'));
        }
    }
    if interval.micros != 0 || out.len() == start {
        write_sign(interval.micros, out);
        write_time(interval.micros, out);
    }
}
