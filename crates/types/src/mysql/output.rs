//! The text of values, as MySQL writes it.

use std::io::Write;

use super::MysqlType;
use crate::datetime::{self, MICROS_PER_SECOND, write_padded};
use crate::{Style, Type, Value, text};

/// A `FLOAT` shows no more digits than this.
const FLOAT_DIGITS: usize = 6;

/// Appends a value's text, or a binary string's own bytes. NULL has none.
pub fn format_mysql(value: &Value, ty: Type, style: &Style, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Text(text), _) => out.extend_from_slice(text.as_bytes()),
        (&Value::Bool(truth), _) => out.push(b'0' + u8::from(truth)),
        (&Value::Int(days), Type::Date) => write_date(days, out),
        (&Value::Int(micros), Type::Time(digits)) => write_time(micros, digits, out),
        (&Value::Int(micros), Type::Timestamp(digits)) => write_datetime(micros, digits, out),
        (&Value::Int(micros), Type::TimestampTz(digits)) => {
            write_datetime(datetime::to_local(&style.zone, micros), digits, out)
        }
        (Value::Interval(own), Type::Mysql(MysqlType::Time(digits))) => {
            write_time(own.micros, Some(digits), out)
        }
        (Value::Int(0), Type::Mysql(MysqlType::Year)) => out.extend(b"0000"),
        (Value::Int(_) | Value::Decimal(_), Type::Mysql(MysqlType::Bit(bits))) => {
            let number = match value {
                Value::Decimal(own) => own.small().map_or(0, |(number, _)| number as u64),
                _ => value.as_int() as u64,
            };
            out.extend(&number.to_be_bytes()[8 - usize::from(bits.div_ceil(8))..]);
        }
        (Value::Float(number), Type::Mysql(MysqlType::Float { digits: Some((_, scale)), .. })) => {
            _ = write!(out, "{number:.*}", usize::from(scale))
        }
        (Value::Float(number), _) if ty.plain() == Type::Float4 => {
            write_double(format!("{number:.*e}", FLOAT_DIGITS - 1).parse().unwrap_or(*number), out)
        }
        (&Value::Float(number), _) => write_double(number, out),
        (Value::Bytes(bytes), _) if ty.plain() == Type::Bytea => out.extend_from_slice(bytes),
        _ => text::format(value, ty, style, out),
    }
}

/// With the fewest digits that read back as the same number.
pub fn write_double(number: f64, out: &mut Vec<u8>) {
    let is_long = |size: f64| size < 1e16 && size.fract() != 0.0;
    _ = match number.abs() {
        size if size == 0.0 || (1e-15..1e15).contains(&size) || (size > 1.0 && is_long(size)) => {
            write!(out, "{number}")
        }
        _ => write!(out, "{number:e}"),
    }
}

fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = match datetime::is_finite_date(days) {
        true => datetime::civil_from_days(days),
        false if days < 0 => (0, 0, 0),
        false => (9999, 12, 31),
    };
    out.extend((year < 0).then_some(b'-'));
    write_fields([year.abs(), month, day], 4, b'-', out);
}

fn write_datetime(micros: i64, digits: Option<u8>, out: &mut Vec<u8>) {
    let is_finite = datetime::is_finite_timestamp(micros);
    write_date(datetime::timestamp_to_date(micros), out);
    out.push(b' ');
    write_time(if is_finite { datetime::split_timestamp(micros).1 } else { 0 }, digits, out);
}

/// With no declared digits, a fraction shows only if there is one.
fn write_time(micros: i64, digits: Option<u8>, out: &mut Vec<u8>) {
    out.extend((micros < 0).then_some(b'-'));
    let (seconds, fraction) = (micros.abs() / MICROS_PER_SECOND, micros.abs() % MICROS_PER_SECOND);
    write_fields([seconds / 3600, seconds / 60 % 60, seconds % 60], 2, b':', out);
    let digits = digits.unwrap_or(if fraction == 0 { 0 } else { 6 });
    if digits > 0 {
        out.push(b'.');
        write_padded(fraction as u64 / 10_u64.pow(6 - u32::from(digits)), digits.into(), out);
    }
}

fn write_fields([first, rest @ ..]: [i64; 3], width: usize, separator: u8, out: &mut Vec<u8>) {
    write_padded(first as u64, width, out);
    for field in rest {
        out.push(separator);
        write_padded(field as u64, 2, out);
    }
}
