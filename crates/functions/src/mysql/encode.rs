//! Functions between bytes, numbers and the texts that spell them.

use std::net::{Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::Digest;
use twill_types::{Decimal, Result, Style, Type, Value, error, text};

use super::{Under, Unsigned};
use crate::Function;
use crate::define::{Rest, define};
use crate::scalar::{bytes::CRC32, uuid};

const BASE64_LINE_BYTES: usize = 76;

pub fn functions() -> Vec<Function> {
    define! {
        "length" | "octet_length"(bytes: &[u8]) -> i64 = bytes.len() as i64;
        "length" | "octet_length"(text: &str, under: Under) -> i64 =
            under.0.as_mysql().map_or(text.len(), |own| own.encode(text).len()) as i64;
        "bit_length"(bytes: &[u8]) -> i64 = bytes.len() as i64 * 8;
        "ascii"(bytes: &[u8]) -> i64 = bytes.first().map_or(0, |byte| (*byte).into());
        "ord"(bytes: &[u8]) -> i64 = bytes.first().map_or(0, |byte| (*byte).into());
        "ord"(text: &str, under: Under) -> i64 = {
            let first = &text[..text.ceil_char_boundary(1)];
            let bytes = under.0.as_mysql().map_or(first.as_bytes().into(), |own| own.encode(first));
            bytes.iter().fold(0, |code, byte| code << 8 | i64::from(*byte))
        };
        "char"(codes: Rest<i64>) -> Vec<u8> = codes.iter().flatten().flat_map(|code| {
            (code as u32).to_be_bytes().into_iter().skip(((code as u32).leading_zeros() as usize / 8).min(3))
        }).collect();
        "hex"(bytes: &[u8]) -> String = hex(bytes).to_ascii_uppercase();
        "HEX"(number: Unsigned) -> String = format!("{:X}", number.0);
        "unhex"(digits: &str) -> Option<Vec<u8>> = unhex(&format!("{}{digits}", &"0"[..digits.len() % 2]));
        "bin"(digits: &str) -> Option<String> = rebase(digits, 10, 2);
        "oct"(digits: &str) -> Option<String> = rebase(digits, 10, 8);
        "conv"(digits: &str, from: i64, to: i64) -> Option<String> = rebase(digits, from, to);
        "to_base64"(bytes: &[u8]) -> String =
            bytes.chunks(BASE64_LINE_BYTES / 4 * 3).map(|line| STANDARD.encode(line)).collect::<Vec<_>>().join("\n");
        "from_base64"(digits: &str) -> Option<Vec<u8>> = STANDARD.decode(digits.replace([' ', '\n', '\r', '\t'], "")).ok();
        "md5"(bytes: &[u8]) -> String = hex(&md5::Md5::digest(bytes));
        "sha" | "sha1"(bytes: &[u8]) -> String = hex(&sha1::Sha1::digest(bytes));
        "sha2"(bytes: &[u8], bits: i64) -> Option<String> = match bits {
            224 => Some(hex(&sha2::Sha224::digest(bytes))),
            0 | 256 => Some(hex(&sha2::Sha256::digest(bytes))),
            384 => Some(hex(&sha2::Sha384::digest(bytes))),
            512 => Some(hex(&sha2::Sha512::digest(bytes))),
            _ => None,
        };
        "crc32"(bytes: &[u8]) -> i64 = CRC32.checksum(bytes).into();
        "format"(number: &Decimal, digits: i64) -> String = grouped(&number.round(digits.clamp(0, 30) as i32)?.to_string());
        "soundex"(text: &str) -> String = soundex(text);

        "uuid"() [Volatile _] -> String = uuid_text(&uuid::stamped(uuid::random()?, 4).into_value());
        // The server reads no files for its clients.
        "load_file"(_name: &str) -> Option<Vec<u8>> = None;
        "is_uuid"(text: &str) -> bool = uuid_bytes(text, false).is_ok();
        "uuid_to_bin"(text: &str) -> Vec<u8> = uuid_bytes(text, false)?;
        "uuid_to_bin"(text: &str, swaps: i64) -> Vec<u8> = uuid_bytes(text, swaps != 0)?;
        "bin_to_uuid"(bytes: &[u8]) -> String = uuid_of(bytes, false)?;
        "bin_to_uuid"(bytes: &[u8], swaps: i64) -> String = uuid_of(bytes, swaps != 0)?;
        "inet_aton"(text: &str) -> Option<i64> = {
            let parts = text.split('.').map(|part| part.parse::<u8>().ok().map(i64::from)).collect::<Option<Vec<_>>>();
            parts.as_deref().filter(|parts| parts.len() <= 4).and_then(<[i64]>::split_last).map(|(last, first)| {
                first.iter().zip([24, 16, 8]).fold(*last, |address, (part, shift)| address | part << shift)
            })
        };
        "inet_ntoa"(address: i64) -> Option<String> = u32::try_from(address).ok().map(|own| Ipv4Addr::from(own).to_string());
        "is_ipv4"(text: &str) -> bool = text.parse::<Ipv4Addr>().is_ok();
        "is_ipv6"(text: &str) -> bool = text.parse::<Ipv6Addr>().is_ok();
    }
}

fn hex(bytes: &[u8]) -> String {
    let mut digits = Vec::new();
    text::write_hex(bytes, &mut digits);
    digits.into_iter().map(char::from).collect()
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    text::parse_hex(digits).ok().filter(|bytes| bytes.len() * 2 == digits.len())
}

/// A negative base means a signed number.
fn rebase(digits: &str, from: i64, to: i64) -> Option<String> {
    let radix = |base: i64| u32::try_from(base.unsigned_abs()).ok().filter(|own| (2..=36).contains(own));
    let (from_radix, to_radix) = (radix(from).filter(|_| !digits.is_empty())?, u64::from(radix(to)?));
    let digits = digits.trim_ascii_start();
    let values =
        digits.strip_prefix(['-', '+']).unwrap_or(digits).chars().map_while(|own| own.to_digit(from_radix));
    let size =
        values.fold(0_u64, |sum, own| sum.saturating_mul(from_radix.into()).saturating_add(own.into()));
    let size = if from < 0 { size.min(i64::MAX as u64 + u64::from(digits.starts_with('-'))) } else { size };
    let number = if digits.starts_with('-') { size.wrapping_neg() } else { size };
    let is_negative = to < 0 && (number as i64) < 0;
    let size = if is_negative { number.wrapping_neg() } else { number };
    let rests = std::iter::successors(Some(size), |rest| Some(rest / to_radix).filter(|rest| *rest > 0));
    let spelled = rests
        .filter_map(|rest| char::from_digit((rest % to_radix) as u32, 36))
        .chain(is_negative.then_some('-'));
    Some(spelled.collect::<Vec<_>>().iter().rev().map(char::to_ascii_uppercase).collect())
}

fn grouped(number: &str) -> String {
    let (start, end) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    let comma = |at: usize| (at > start && at < end && (end - at).is_multiple_of(3)).then_some(',');
    number.char_indices().flat_map(|(at, own)| comma(at).into_iter().chain([own])).collect()
}

fn soundex(text: &str) -> String {
    let code = |own: char| {
        if own.is_ascii() { b"01230120022455012623010202"[(own as u8 - b'A') as usize] } else { b'0' }
    };
    let mut letters = text.chars().filter(|own| own.is_alphabetic()).map(|own| own.to_ascii_uppercase());
    let Some(first) = letters.next() else { return String::new() };
    let mut codes: Vec<_> =
        std::iter::once(code(first)).chain(letters.map(code).filter(|own| *own != b'0')).collect();
    codes.dedup();
    format!("{first}{:0<3}", String::from_utf8_lossy(&codes[1..]))
}

fn uuid_text(value: &Value) -> String {
    text::to_string(value, Type::Uuid, &Style::DEFAULT)
}

/// Swapping puts the slowest part of a version 1 UUID's time first.
fn uuid_bytes(text: &str, swaps: bool) -> Result<Vec<u8>> {
    let digits = text.strip_prefix('{').and_then(|own| own.strip_suffix('}')).unwrap_or(text);
    let has_dashes = digits.len() == 36 && [8, 13, 18, 23].iter().all(|at| digits.as_bytes()[*at] == b'-');
    match unhex(&digits.replace('-', "")).filter(|own| own.len() == 16 && (has_dashes || text.len() == 32)) {
        Some(own) if swaps => Ok([&own[6..8], &own[4..6], &own[..4], &own[8..]].concat()),
        Some(own) => Ok(own),
        None => Err(error!(INVALID_TEXT, "Incorrect string value for function uuid_to_bin").number(1411)),
    }
}

fn uuid_of(own: &[u8], swaps: bool) -> Result<String> {
    if own.len() != 16 {
        return Err(error!(INVALID_TEXT, "Incorrect string value for function bin_to_uuid").number(1411));
    }
    let bytes = if swaps { [&own[4..8], &own[2..4], &own[..2], &own[8..]].concat() } else { own.to_vec() };
    Ok(uuid_text(&Value::Bytes(bytes.into())))
}
