//! Byte strings, their encodings as text, and digests.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use base64::prelude::BASE64_STANDARD;
use crc::Crc;
use md5::{Digest, Md5};
use twill_types::{Encoding, Error, Result, Type, bail, check_size, error, lookup3, text};

use super::string::{overlay_end, substring_range};
use crate::Function;
use crate::define::define;

const BASE64_LINE_BYTES: usize = 57;
static LENIENT_BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
pub static CRC32: Crc<u32> = Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
static CRC32C: Crc<u32> = Crc::<u32>::new(&crc::CRC_32_ISCSI);

pub fn functions() -> Vec<Function> {
    define! {
        "||"(a: &[u8], b: &[u8]) -> Vec<u8> = join(&[a, b])?;
        "length" | "octet_length"(bytes: &[u8]) -> i32 = bytes.len() as i32;
        "hashtext"(text: &str) -> i32 = lookup3::hash(text.as_bytes(), 0) as i32;
        "hashtextextended"(text: &str, seed: i64) -> i64 = lookup3::hash(text.as_bytes(), seed.cast_unsigned()).cast_signed();
        "bit_length"(bytes: &[u8]) -> i32 = bit_length(bytes)?;
        "bit_count"(bytes: &[u8]) -> i64 = bytes.iter().map(|byte| i64::from(byte.count_ones())).sum();
        "substring" | "substr"(bytes: &[u8], start: i32) -> &[u8] = substring(bytes, start, None)?;
        "substring" | "substr"(bytes: &[u8], start: i32, count: i32) -> &[u8] =
            substring(bytes, start, Some(count))?;
        "position"(bytes: &[u8], part: &[u8]) -> i32 =
            memchr::memmem::find(bytes, part).map_or(0, |at| at as i32 + 1);
        "overlay"(bytes: &[u8], part: &[u8], start: i32) -> Vec<u8> =
            overlay(bytes, part, start, part.len() as i32)?;
        "overlay"(bytes: &[u8], part: &[u8], start: i32, count: i32) -> Vec<u8> =
            overlay(bytes, part, start, count)?;
        "btrim"(bytes: &[u8], set: &[u8]) -> &[u8] = trim_start(trim_end(bytes, set), set);
        "ltrim"(bytes: &[u8], set: &[u8]) -> &[u8] = trim_start(bytes, set);
        "rtrim"(bytes: &[u8], set: &[u8]) -> &[u8] = trim_end(bytes, set);
        "reverse"(bytes: &[u8]) -> Vec<u8> = bytes.iter().rev().copied().collect();
        "get_byte"(bytes: &[u8], at: i32) -> i32 = bytes[index(at.into(), bytes.len())?].into();
        "get_bit"(bytes: &[u8], at: i64) -> i32 =
            (bytes[index(at, bytes.len() * 8)? / 8] >> (at % 8) & 1).into();
        "set_byte"(bytes: &[u8], at: i32, byte: i32) -> Vec<u8> = {
            let mut changed = bytes.to_vec();
            changed[index(at.into(), bytes.len())?] = byte as u8;
            changed
        };
        "encode"(bytes: &[u8], encoding: &str) -> String = encode(bytes, encoding)?;
        "decode"(encoded: &str, encoding: &str) -> Vec<u8> = decode(encoded, encoding)?;
        "convert_to"(string: &str, encoding: &str) -> &[u8] = &Encoding::named(encoding)?.encode(string)?;
        "convert_from"(bytes: &[u8], encoding: &str) -> &str = &Encoding::named(encoding)?.decode(bytes)?;
        "convert"(bytes: &[u8], from: &str, to: &str) -> &[u8] =
            &Encoding::named(to)?.encode(&Encoding::named(from)?.decode(bytes)?)?;
        "length"(bytes: &[u8], encoding: &str) -> i32 = Encoding::named(encoding)?.decode(bytes)?.chars().count() as i32;
        "crc32"(bytes: &[u8]) -> i64 = CRC32.checksum(bytes).into();
        "crc32c"(bytes: &[u8]) -> i64 = CRC32C.checksum(bytes).into();
        "set_bit"(bytes: &[u8], at: i64, bit: i32) -> Vec<u8> = {
            let (mut changed, at) = (bytes.to_vec(), index(at, bytes.len() * 8)?);
            changed[at / 8] = changed[at / 8] & !(1 << (at % 8)) | new_bit(bit)? << (at % 8);
            changed
        };
        "md5"(string: &str) -> String = encode(&Md5::digest(string), "hex")?;
        "md5"(bytes: &[u8]) -> String = encode(&Md5::digest(bytes), "hex")?;
        "sha224"(bytes: &[u8]) -> &[u8] = &sha2::Sha224::digest(bytes);
        "sha256"(bytes: &[u8]) -> &[u8] = &sha2::Sha256::digest(bytes);
        "sha384"(bytes: &[u8]) -> &[u8] = &sha2::Sha384::digest(bytes);
        "sha512"(bytes: &[u8]) -> &[u8] = &sha2::Sha512::digest(bytes);
    }
}

pub fn bit_length(bytes: &[u8]) -> Result<i32> {
    i32::try_from(bytes.len() * 8).map_err(|_| Error::out_of_range(Type::Int4))
}

fn join(parts: &[&[u8]]) -> Result<Vec<u8>> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat())
}

fn substring(bytes: &[u8], start: i32, count: Option<i32>) -> Result<&[u8]> {
    let range = substring_range(start, count)?;
    Ok(&bytes[range.start.min(bytes.len())..range.end.min(bytes.len())])
}

fn overlay(bytes: &[u8], part: &[u8], start: i32, count: i32) -> Result<Vec<u8>> {
    let head = substring(bytes, 1, Some(start.saturating_sub(1)))?;
    join(&[head, part, substring(bytes, overlay_end(start, count)?, None)?])
}

fn trim_start<'a>(bytes: &'a [u8], set: &[u8]) -> &'a [u8] {
    &bytes[bytes.iter().take_while(|byte| set.contains(byte)).count()..]
}

fn trim_end<'a>(bytes: &'a [u8], set: &[u8]) -> &'a [u8] {
    &bytes[..bytes.iter().rposition(|byte| !set.contains(byte)).map_or(0, |last| last + 1)]
}

pub fn new_bit(bit: i32) -> Result<u8> {
    if matches!(bit, 0 | 1) {
        Ok(bit as u8)
    } else {
        bail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1")
    }
}

pub fn index(at: i64, length: usize) -> Result<usize> {
    let index = usize::try_from(at).ok().filter(|&index| index < length);
    index.ok_or_else(|| {
        error!(ARRAY_SUBSCRIPT_ERROR, "index {at} out of valid range, 0..{}", length as i64 - 1)
    })
}

fn encode(bytes: &[u8], encoding: &str) -> Result<String> {
    let mut out = Vec::new();
    match encoding.to_ascii_lowercase().as_str() {
        "hex" => check_size(bytes.len() * 2).map(|_| text::write_hex(bytes, &mut out))?,
        "base64" => {
            for line in bytes.chunks(BASE64_LINE_BYTES) {
                out.extend(BASE64_STANDARD.encode(line).bytes());
                out.extend((line.len() == BASE64_LINE_BYTES).then_some(b'\n'));
                check_size(out.len())?;
            }
        }
        "escape" => {
            for part in bytes.chunks(1 << 16) {
                text::write_escaped(part, |byte| matches!(byte, 1..128), &mut out);
                check_size(out.len())?;
            }
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{encoding}\""),
    }
    Ok(String::from_utf8(out).expect("every encoding is ASCII"))
}

fn decode(encoded: &str, encoding: &str) -> Result<Vec<u8>> {
    match encoding.to_ascii_lowercase().as_str() {
        "hex" => text::parse_hex(encoded),
        "escape" => text::parse_escaped(encoded),
        "base64" => {
            // Padding may end a piece in the middle, where several texts were joined.
            let (compact, mut bytes) = (encoded.replace([' ', '\t', '\n', '\r'], ""), Vec::new());
            let mut rest = compact.as_bytes();
            while !rest.is_empty() {
                let end =
                    memchr::memchr(b'=', rest).map_or(rest.len(), |at| (at / 4 * 4 + 4).min(rest.len()));
                LENIENT_BASE64.decode_vec(&rest[..end], &mut bytes).map_err(|fault| {
                    error!(INVALID_PARAMETER_VALUE, "invalid base64 sequence").detail(fault.to_string())
                })?;
                rest = &rest[end..];
            }
            Ok(bytes)
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{encoding}\""),
    }
}
