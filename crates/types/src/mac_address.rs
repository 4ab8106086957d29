//! `macaddr` and `macaddr8`.

use crate::text::{invalid_syntax, parse_hex, trim_space, write_hex};
use crate::{Result, Type, Value, bail};

/// What an address of six bytes gains in its middle to have eight.
const FILLER: [u8; 2] = [0xFF, 0xFE];

pub fn resize_mac_address(bytes: &[u8], to: Type) -> Result<Value> {
    Ok(Value::Bytes(match (bytes.len(), to) {
        (6, Type::MacAddr8) => [&bytes[..3], &FILLER, &bytes[3..]].concat().into(),
        (8, Type::MacAddr) if bytes[3..5] == FILLER => [&bytes[..3], &bytes[5..]].concat().into(),
        (8, Type::MacAddr) => bail!(NUMERIC_OUT_OF_RANGE, "macaddr8 data out of range to convert to macaddr"),
        (6 | 8, _) => bytes.into(),
        _ => bail!(INVALID_BINARY, "incorrect binary data format"),
    }))
}

/// Hexadecimal bytes, in groups that one kind of mark separates.
pub(crate) fn parse(text: &str, ty: Type) -> Result<Value> {
    let body = trim_space(text);
    let separator = body.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
    let groups: Vec<_> = body.split(separator).take(9).collect();
    let lengths: Vec<_> = groups.iter().map(|group| group.len()).collect();
    let is_laid_out = match (&lengths[..], separator) {
        _ if ty == Type::MacAddr8 => lengths.iter().all(|length| *length > 0 && length % 2 == 0),
        ([12], _) | ([6, 6], ':' | '-') | ([4, 4, 4], '.' | '-') => true,
        (_, ':' | '-') => lengths.len() == 6 && lengths.iter().all(|length| matches!(length, 1 | 2)),
        _ => false,
    };
    let digits: String = groups.iter().map(|group| format!("{group:0>2}")).collect();
    match parse_hex(&digits) {
        Ok(bytes) if is_laid_out && bytes.len() * 2 == digits.len() && matches!(bytes.len(), 6 | 8) => {
            resize_mac_address(&bytes, ty)
        }
        _ => Err(invalid_syntax(ty, text)),
    }
}

pub(crate) fn write(bytes: &[u8], out: &mut Vec<u8>) {
    for (place, byte) in bytes.iter().enumerate() {
        out.extend((place > 0).then_some(b':'));
        write_hex(&[*byte], out);
    }
}
