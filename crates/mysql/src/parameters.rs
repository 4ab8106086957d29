//! Reads the binary values of a prepared statement's parameters.

use twill_session::mysql::MysqlSession;
use twill_types::datetime::{self, MICROS_PER_DAY};
use twill_types::{Decimal, Result, Type, Value, bail};

use crate::columns::code;
use crate::fields::{Fields, malformed};

const UNSIGNED: u8 = 0x80;

/// The type of a string or a NULL is left to the statement.
pub type Argument = (Value, Type);

#[inline]
pub fn read([code, flags]: [u8; 2], fields: &mut Fields, session: &MysqlSession) -> Result<Argument> {
    let mut integer = |bytes: usize| {
        let (number, spare_bits) = (fields.number(bytes)?, 64 - 8 * bytes);
        Ok(match i64::try_from(number) {
            _ if flags & UNSIGNED == 0 => {
                (Value::Int((number << spare_bits).cast_signed() >> spare_bits), Type::Int8)
            }
            Ok(number) => (Value::Int(number), Type::Int8),
            Err(_) => (Value::Decimal(Decimal::new(number.into(), 0)), Type::NUMERIC),
        })
    };
    match code {
        code::NULL => Ok((Value::Null, Type::Unknown)),
        code::TINY => integer(1),
        code::SHORT | code::YEAR => integer(2),
        code::LONG | code::INT24 => integer(4),
        code::LONGLONG => integer(8),
        code::FLOAT => double(f32::from_bits(fields.u32()?).into()),
        code::DOUBLE => double(f64::from_bits(fields.number(8)?)),
        code::DECIMAL | code::OLD_DECIMAL => {
            let digits = fields.sized()?;
            let is_plain =
                digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E'));
            let number =
                str::from_utf8(digits).ok().filter(|_| is_plain).and_then(|text| Decimal::parse(text).ok());
            Ok(number
                .map_or_else(|| string(code, digits, session), |own| (Value::Decimal(own), Type::NUMERIC)))
        }
        code::DATE | code::DATETIME | code::TIMESTAMP => moment(Fields(fields.sized()?), code == code::DATE),
        code::TIME => duration(Fields(fields.sized()?)),
        code::VARCHAR | code::BIT | code::JSON.. => Ok(string(code, fields.sized()?, session)),
        _ => Err(malformed()),
    }
}

#[inline]
pub fn string(code: u8, bytes: &[u8], session: &MysqlSession) -> Argument {
    match (!matches!(code, code::TINY_BLOB..=code::BLOB)).then(|| session.text_of(bytes)).flatten() {
        Some(text) => (Value::text(text), Type::Unknown),
        None => (Value::Bytes(bytes.into()), Type::Bytea),
    }
}

fn double(number: f64) -> Result<Argument> {
    if !number.is_finite() {
        bail!(NUMERIC_OUT_OF_RANGE, "a parameter of type DOUBLE is out of range");
    }
    Ok((Value::Float(number), Type::Float8))
}

/// A client leaves out the last parts of a date or a time if they are 0.
fn parts<const N: usize>(mut fields: Fields, sizes: [usize; N]) -> Result<[i64; N]> {
    let parts = sizes.map(|size| fields.number(size).unwrap_or(0).cast_signed());
    if fields.0.is_empty() { Ok(parts) } else { Err(malformed()) }
}

/// One that is not in the calendar is a string, so that the statement treats it as it would that literal.
fn moment(fields: Fields, is_date: bool) -> Result<Argument> {
    let [year, month, day, hour, minute, second, micros] = parts(fields, [2, 1, 1, 1, 1, 1, 4])?;
    let is_valid = year <= 9999 && hour < 24 && minute < 60 && second < 60 && micros < 1_000_000;
    Ok(match datetime::valid_date(year, month, day).filter(|_| is_valid) {
        Some(days) if is_date => (Value::Int(days), Type::Date),
        Some(days) => {
            let time = ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros;
            (Value::Int(days * MICROS_PER_DAY + time), Type::Timestamp(Some(if micros == 0 { 0 } else { 6 })))
        }
        None => {
            let text = format!("{year:04}-{month:02}-{day:02} {}", clock(hour, minute, second, micros));
            (Value::text(text), Type::Unknown)
        }
    })
}

fn duration(fields: Fields) -> Result<Argument> {
    let [is_negative, days, hour, minute, second, micros] = parts(fields, [1, 4, 1, 1, 1, 4])?;
    let sign = if is_negative == 0 { "" } else { "-" };
    Ok((Value::text(format!("{sign}{}", clock(days * 24 + hour, minute, second, micros))), Type::Unknown))
}

fn clock(hour: i64, minute: i64, second: i64, micros: i64) -> String {
    let fraction = if micros == 0 { String::new() } else { format!(".{micros:06}") };
    format!("{hour:02}:{minute:02}:{second:02}{fraction}")
}
