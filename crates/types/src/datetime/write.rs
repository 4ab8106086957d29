//! Dates and times as text, in each `DateStyle`.

use super::{
    DAY_NAMES, MICROS_PER_HOUR, MICROS_PER_SECOND, MONTH_NAMES, abbreviation_at, civil_from_days,
    day_of_week, is_finite_date, is_finite_timestamp, offset_at, split_time, split_timestamp,
};
use crate::{DateFormat, DateOrder, Formats, TimeZone};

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

pub(super) fn write_infinity(sign: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(if sign < 0 { b"-infinity" } else { b"infinity" });
}

fn write_year(year: i64, out: &mut Vec<u8>) {
    write_padded(if year > 0 { year } else { 1 - year } as u64, 4, out);
}

fn write_era(year: i64, out: &mut Vec<u8>) {
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn write_day((year, month, day): (i64, i64, i64), formats: Formats, out: &mut Vec<u8>) {
    let (separator, day_leads) = match formats.date {
        DateFormat::Iso => {
            write_year(year, out);
            write_field(b'-', month, out);
            return write_field(b'-', day, out);
        }
        DateFormat::German => (b'.', true),
        DateFormat::Sql => (b'/', formats.order == DateOrder::DayFirst),
        DateFormat::Postgres => (b'-', formats.order == DateOrder::DayFirst),
    };
    let (first, second) = if day_leads { (day, month) } else { (month, day) };
    write_padded(first as u64, 2, out);
    write_field(separator, second, out);
    out.push(separator);
    write_year(year, out);
}

pub(crate) fn write_date(days: i64, formats: Formats, out: &mut Vec<u8>) {
    if !is_finite_date(days) {
        return write_infinity(days, out);
    }
    let date = civil_from_days(days);
    write_day(date, formats, out);
    write_era(date.0, out);
}

/// Without any sign.
pub(crate) fn write_time(micros: i64, out: &mut Vec<u8>) {
    let (_, minutes, rest) = split_time((micros % MICROS_PER_HOUR).abs());
    write_padded((micros / MICROS_PER_HOUR).unsigned_abs(), 2, out);
    write_field(b':', minutes, out);
    write_field(b':', rest / MICROS_PER_SECOND, out);
    write_fraction(rest % MICROS_PER_SECOND, out);
}

pub(super) fn write_fraction(micros: i64, out: &mut Vec<u8>) {
    if micros != 0 {
        out.push(b'.');
        write_padded(micros.unsigned_abs(), 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub(super) fn write_offset(seconds_east: i64, out: &mut Vec<u8>) {
    let seconds = seconds_east.abs();
    write_field(if seconds_east < 0 { b'-' } else { b'+' }, seconds / 3600, out);
    if seconds % 3600 != 0 {
        write_field(b':', seconds / 60 % 60, out);
    }
    if seconds % 60 != 0 {
        write_field(b':', seconds % 60, out);
    }
}

pub(crate) fn write_timestamp(micros: i64, zone: Option<&TimeZone>, formats: Formats, out: &mut Vec<u8>) {
    if !is_finite_timestamp(micros) {
        return write_infinity(micros, out);
    }
    let offset = zone.map_or(0, |zone| offset_at(zone, micros));
    let (days, time) = split_timestamp(micros + offset * MICROS_PER_SECOND);
    let date @ (year, month, day) = civil_from_days(days);
    if formats.date == DateFormat::Postgres {
        let (weekday, month) =
            (&DAY_NAMES[day_of_week(days) as usize][..3], &MONTH_NAMES[month as usize - 1][..3]);
        out.extend(match formats.order {
            DateOrder::DayFirst => format!("{weekday} {day:02} {month} ").into_bytes(),
            _ => format!("{weekday} {month} {day:02} ").into_bytes(),
        });
        write_time(time, out);
        out.push(b' ');
        write_year(year, out);
    } else {
        write_day(date, formats, out);
        out.push(b' ');
        write_time(time, out);
    }
    match zone {
        Some(_) if formats.date == DateFormat::Iso => write_offset(offset, out),
        Some(zone) => out.extend(format!(" {}", abbreviation_at(zone, micros)).bytes()),
        None => {}
    }
    write_era(year, out);
}
