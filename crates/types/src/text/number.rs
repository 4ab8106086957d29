//! Integers and floats as text.

use super::{invalid_syntax, trim_space};
use crate::{Result, Type, bail};

#[inline]
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    match text.as_bytes().first() {
        Some(b'-') => (true, &text[1..]),
        Some(b'+') => (false, &text[1..]),
        _ => (false, text),
    }
}

/// Takes off `0x`, `0o` or `0b`, with the one underscore that may follow.
pub(crate) fn split_radix(text: &str) -> (u32, &str) {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return (10, text),
    };
    (radix, text[2..].strip_prefix('_').unwrap_or(&text[2..]))
}

/// The values of one or more digits, which single underscores may separate.
pub(crate) fn digits_in_radix(text: &str, radix: u32) -> Option<impl Iterator<Item = u8>> {
    let valid = text.split('_').all(|group| !group.is_empty() && group.chars().all(|c| c.is_digit(radix)));
    valid.then(|| text.chars().filter_map(move |c| c.to_digit(radix)).map(|digit| digit as u8))
}

#[inline]
pub fn parse_integer(text: &str, ty: Type) -> Result<i64> {
    let value = match text.parse::<i64>() {
        Ok(value) => value.into(),
        Err(_) => parse_unusual_integer(text).ok_or_else(|| invalid_syntax(ty, text))?,
    };
    let fits = match ty {
        Type::Int2 => i16::try_from(value).is_ok(),
        Type::Int4 => i32::try_from(value).is_ok(),
        _ => i64::try_from(value).is_ok(),
    };
    if !fits {
        bail!(NUMERIC_OUT_OF_RANGE, "value \"{text}\" is out of range for type {ty}");
    }
    Ok(value as i64)
}

/// Saturates well beyond 64 bits.
fn parse_unusual_integer(text: &str) -> Option<i128> {
    let (negative, body) = split_sign(trim_space(text));
    let (radix, body) = split_radix(body);
    let digits = digits_in_radix(body, radix)?;
    let magnitude = digits.fold(0, |sum, digit| (sum * i128::from(radix) + i128::from(digit)).min(1 << 70));
    Some(if negative { -magnitude } else { magnitude })
}

pub fn parse_float(text: &str, ty: Type) -> Result<f64> {
    let body = trim_space(text);
    let parsed = if ty == Type::Float4 { body.parse::<f32>().map(f64::from) } else { body.parse() };
    let value = parsed.map_err(|_| invalid_syntax(ty, text))?;
    if value == 0.0 || value.is_infinite() {
        let mut significand = body.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
        if significand.any(|byte| matches!(byte, b'1'..=b'9')) {
            bail!(NUMERIC_OUT_OF_RANGE, "\"{body}\" is out of range for type {ty}");
        }
    }
    Ok(value)
}

/// With an exponent outside the everyday range. Unless digits are dropped, the shortest text that reads back exactly.
pub(super) fn write_float(value: f64, ty: Type, dropped_digits: Option<u8>, out: &mut Vec<u8>) {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    let value = value.abs();
    if value == 0.0 || value.is_infinite() {
        return out.extend_from_slice(if value == 0.0 { b"0" } else { b"Infinity" });
    }
    let sure_digits = if ty == Type::Float4 { f32::DIGITS } else { f64::DIGITS } as i32;
    let plain_digits = (sure_digits - i32::from(dropped_digits.unwrap_or(0))).max(1);
    let (significand, power) = match dropped_digits {
        None => shortest_digits(value, ty),
        Some(_) => decompose(&format!("{value:.*e}", plain_digits as usize - 1)),
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(significand).as_bytes();
    let exponent = power + digits.len() as i32 - 1;
    let mut with_point = |whole: &[u8], zeros: i32, fraction: &[u8]| {
        out.extend_from_slice(whole);
        out.extend((!fraction.is_empty()).then_some(b'.'));
        out.resize(out.len() + zeros as usize, b'0');
        out.extend_from_slice(fraction);
    };
    if !(-4..plain_digits).contains(&exponent) {
        with_point(&digits[..1], 0, &digits[1..]);
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        crate::datetime::write_padded(exponent.unsigned_abs().into(), 2, out);
    } else if exponent < 0 {
        with_point(b"0", -exponent - 1, digits);
    } else {
        let (whole, fraction) = digits.split_at(digits.len().min(exponent as usize + 1));
        with_point(whole, power.max(0), fraction);
    }
}

/// PostgreSQL adds digits rather than print a number halfway between two floats, such as 1e23.
fn shortest_digits(value: f64, ty: Type) -> (u64, i32) {
    let mut buffer = ryu::Buffer::new();
    let (text, bits) = match ty {
        Type::Float4 => (buffer.format_finite(value as f32), f32::MANTISSA_DIGITS),
        _ => (buffer.format_finite(value), f64::MANTISSA_DIGITS),
    };
    // Such a number needs exactly one bit more than the float has.
    let is_halfway = |&(significand, power): &(u64, i32)| {
        let scaled = (0..=23).contains(&power).then(|| u128::from(significand) * 5u128.pow(power as u32));
        scaled.is_some_and(|scaled| (scaled >> scaled.trailing_zeros()).ilog2() == bits)
    };
    let shortest = decompose(text);
    if !is_halfway(&shortest) {
        return shortest;
    }
    let mut longer =
        (shortest.0.ilog10() as usize + 1..17).map(|decimals| decompose(&format!("{value:.decimals$e}")));
    longer.find(|digits| !is_halfway(digits)).unwrap_or(shortest)
}

/// Reads a positive float's text as `significand * 10^power`, without trailing zeros.
fn decompose(text: &str) -> (u64, i32) {
    let (number, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let fraction_digits = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let mut power = exponent.parse().unwrap_or(0) - fraction_digits as i32;
    let mut significand =
        number.bytes().filter(u8::is_ascii_digit).fold(0, |sum, d| sum * 10 + u64::from(d - b'0'));
    while significand.is_multiple_of(10) {
        significand /= 10;
        power += 1;
    }
    (significand, power)
}
