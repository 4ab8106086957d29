//! The text of the types that identify things: `oid`, `uuid`, `"char"`, `pg_lsn` and enums.

use super::{invalid_syntax, parse_hex, parse_integer, write_hex};
use crate::{Result, SqlState, Type, Value, bail};

/// A negative number stands for the one with the same 32 bits.
pub(super) fn parse_oid(text: &str, ty: Type) -> Result<Value> {
    match parse_integer(text, Type::Int8) {
        Ok(number @ -0x8000_0000..=0xFFFF_FFFF) => Ok(Value::Int((number as u32).into())),
        Err(error) if error.state == SqlState::INVALID_TEXT => Err(invalid_syntax(ty, text)),
        _ => bail!(NUMERIC_OUT_OF_RANGE, "value \"{text}\" is out of range for type {ty}"),
    }
}

/// A hyphen may follow any group of four digits.
pub(super) fn parse_uuid(text: &str) -> Result<Value> {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let is_group = |group: &str| {
        !group.is_empty()
            && group.len().is_multiple_of(4)
            && group.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let digits = inner.replace('-', "");
    if digits.len() != 32 || !inner.split('-').all(is_group) {
        return Err(invalid_syntax(Type::Uuid, text));
    }
    Ok(Value::Bytes(parse_hex(&digits)?.into()))
}

pub(super) fn write_uuid(bytes: &[u8], out: &mut Vec<u8>) {
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        out.extend((group.start > 0).then_some(b'-'));
        write_hex(&bytes[group], out);
    }
}

/// A `"char"` is held as its text: nothing for 0, and an octal escape beyond ASCII.
pub fn single_char(byte: u8) -> Value {
    match byte {
        0 => Value::text(""),
        1..0x80 => Value::text(char::from(byte).to_string()),
        _ => Value::text(format!("\\{byte:o}")),
    }
}

pub fn single_char_byte(text: &str) -> u8 {
    let octal = text.strip_prefix('\\').filter(|digits| digits.len() == 3);
    octal.and_then(|digits| u8::from_str_radix(digits, 8).ok()).or(text.bytes().next()).unwrap_or(0)
}

pub(super) fn parse_label(text: &str, ty: Type) -> Result<Value> {
    match ty.labels().iter().find(|(_, label)| label == text) {
        Some((number, _)) => Ok(Value::Int(*number)),
        None => bail!(INVALID_TEXT, "invalid input value for enum {ty}: \"{text}\""),
    }
}

pub(super) fn label(number: i64, ty: Type) -> &'static str {
    let labels = ty.labels();
    labels.binary_search_by_key(&number, |(own, _)| *own).map_or("", |place| &labels[place].1)
}

/// Two halves in hexadecimal, as in `16/B374D848`.
pub(super) fn parse_lsn(text: &str) -> Result<Value> {
    let half = |digits: &str| {
        u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 8 && !digits.starts_with('+'))
    };
    let halves = text.split_once('/').and_then(|(high, low)| half(high).zip(half(low)));
    let (high, low) = halves.ok_or_else(|| invalid_syntax(Type::Lsn, text))?;
    Ok(Value::Int((i64::from(high) << 32 | i64::from(low)) ^ i64::MIN))
}

pub(super) fn write_lsn(held: i64, out: &mut Vec<u8>) {
    out.extend(format!("{:X}/{:X}", ((held ^ i64::MIN) >> 32) as u32, held as u32).bytes());
}
