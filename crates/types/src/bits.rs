//! Bit strings, held as text of `0` and `1`.

use crate::{Result, Type, Value, bail, check_size, error};

/// Binary digits, which `b` may precede, or hexadecimal ones after `x`.
pub(crate) fn parse(text: &str) -> Result<Value> {
    let Some(hex) = text.strip_prefix(['x', 'X']) else {
        let digits = text.strip_prefix(['b', 'B']).unwrap_or(text);
        return match digits.chars().find(|digit| !matches!(digit, '0' | '1')) {
            Some(other) => bail!(INVALID_TEXT, "\"{other}\" is not a valid binary digit"),
            None => Ok(Value::text(digits)),
        };
    };
    let mut bits = String::with_capacity(check_size(hex.len() * 4)?);
    for digit in hex.chars() {
        let nibble = digit
            .to_digit(16)
            .ok_or_else(|| error!(INVALID_TEXT, "\"{digit}\" is not a valid hexadecimal digit"))?;
        bits.extend(of_integer(nibble.into(), 4));
    }
    Ok(Value::text(bits))
}

/// The lowest bits of a number. Beyond 64 the sign repeats.
pub fn of_integer(number: i64, length: usize) -> impl Iterator<Item = char> {
    (0..length).rev().map(move |place| if number >> place.min(63) & 1 == 0 { '0' } else { '1' })
}

/// Takes at most 64 bits.
pub fn to_integer(bits: &[u8]) -> i64 {
    bits.iter().fold(0, |number, bit| number << 1 | i64::from(bit & 1))
}

/// An explicit cast cuts or pads on the right, where an assignment refuses.
pub(crate) fn fit(value: Value, ty: Type, explicit: bool) -> Result<Value> {
    let (bits, length) = (value.as_str(), ty.modifier() as usize);
    match ty {
        _ if bits.len() == length => Ok(value),
        Type::Varbit(_) if bits.len() < length => Ok(value),
        _ if explicit => Ok(Value::Text(bits.chars().chain(std::iter::repeat('0')).take(length).collect())),
        Type::Varbit(_) => bail!(STRING_TOO_LONG, "bit string too long for type {ty}"),
        _ => bail!(LENGTH_MISMATCH, "bit string length {} does not match type {ty}", bits.len()),
    }
}

/// The number of bits, then the bits from the top of each byte.
pub(crate) fn write_binary(bits: &str, out: &mut Vec<u8>) {
    out.extend((bits.len() as u32).to_be_bytes());
    out.extend(bits.as_bytes().chunks(8).map(|byte| (to_integer(byte) << (8 - byte.len())) as u8));
}

pub(crate) fn parse_binary(length: i32, input: &mut &[u8]) -> Result<Value> {
    let length = usize::try_from(length)
        .map_err(|_| error!(INVALID_BINARY, "invalid length in external bit string"))?;
    let Some(bytes) = input.split_off(..check_size(length)?.div_ceil(8)) else {
        bail!(PROTOCOL_VIOLATION, "insufficient data left in message");
    };
    Ok(Value::Text(bytes.iter().flat_map(|byte| of_integer((*byte).into(), 8)).take(length).collect()))
}
