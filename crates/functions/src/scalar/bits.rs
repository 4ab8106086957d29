//! Bit strings. They are held as text, so the functions on parts of text serve them.

use twill_types::{Result, Text, bail};

use super::bytes::{index, new_bit};
use super::string::{join, overlay, substring};
use crate::Function;
use crate::define::{Bits, VaryingBits, define};

pub fn functions() -> Vec<Function> {
    define! {
        "||"(a: VaryingBits<&str>, b: VaryingBits<&str>) -> VaryingBits<Text> = VaryingBits(join(&[a.0, b.0])?);
        "&"(a: Bits<&str>, b: Bits<&str>) -> Bits<Text> = Bits(and(a.0, b.0)?);
        "|"(a: Bits<&str>, b: Bits<&str>) -> Bits<Text> = Bits(or(a.0, b.0)?);
        "#"(a: Bits<&str>, b: Bits<&str>) -> Bits<Text> = Bits(xor(a.0, b.0)?);
        "~"(bits: Bits<&str>) -> Bits<Text> = Bits(bits.0.chars().map(|bit| digit(bit == '0')).collect());
        "<<"(bits: Bits<&str>, by: i32) -> Bits<Text> = shift_left(bits.0, by.into());
        ">>"(bits: Bits<&str>, by: i32) -> Bits<Text> = shift_left(bits.0, -i64::from(by));
        "length" | "bit_length"(bits: Bits<&str>) -> i32 = bits.0.len() as i32;
        "octet_length"(bits: Bits<&str>) -> i32 = bits.0.len().div_ceil(8) as i32;
        "bit_count"(bits: Bits<&str>) -> i64 = bits.0.matches('1').count() as i64;
        "substring"(bits: Bits<&str>, start: i32) -> Bits<Text> = Bits(substring(bits.0, start, None)?.into());
        "substring"(bits: Bits<&str>, start: i32, count: i32) -> Bits<Text> =
            Bits(substring(bits.0, start, Some(count))?.into());
        "position"(bits: Bits<&str>, part: Bits<&str>) -> i32 =
            bits.0.find(part.0).filter(|_| !bits.0.is_empty()).map_or(0, |at| at as i32 + 1);
        "overlay"(bits: Bits<&str>, part: Bits<&str>, start: i32) -> Bits<Text> =
            Bits(overlay(bits.0, part.0, start, part.0.len() as i32)?);
        "overlay"(bits: Bits<&str>, part: Bits<&str>, start: i32, count: i32) -> Bits<Text> =
            Bits(overlay(bits.0, part.0, start, count)?);
        "get_bit"(bits: Bits<&str>, at: i32) -> i32 = (bits.0.as_bytes()[index(at.into(), bits.0.len())?] & 1).into();
        "set_bit"(bits: Bits<&str>, at: i32, bit: i32) -> Bits<Text> = {
            let at = index(at.into(), bits.0.len())?;
            Bits(join(&[&bits.0[..at], &new_bit(bit)?.to_string(), &bits.0[at + 1..]])?)
        };
    }
}

fn digit(is_set: bool) -> char {
    if is_set { '1' } else { '0' }
}

fn pairwise(a: &str, b: &str, name: &str, combine: fn(bool, bool) -> bool) -> Result<Text> {
    if a.len() != b.len() {
        bail!(LENGTH_MISMATCH, "cannot {name} bit strings of different sizes");
    }
    Ok(a.chars().zip(b.chars()).map(|(a, b)| digit(combine(a == '1', b == '1'))).collect())
}

pub fn and(a: &str, b: &str) -> Result<Text> {
    pairwise(a, b, "AND", |a, b| a & b)
}

pub fn or(a: &str, b: &str) -> Result<Text> {
    pairwise(a, b, "OR", |a, b| a | b)
}

pub fn xor(a: &str, b: &str) -> Result<Text> {
    pairwise(a, b, "XOR", |a, b| a ^ b)
}

fn shift_left(bits: &str, by: i64) -> Bits<Text> {
    let is_set = |at: i64| usize::try_from(at).is_ok_and(|at| bits.as_bytes().get(at) == Some(&b'1'));
    Bits((0..bits.len() as i64).map(|at| digit(is_set(at + by))).collect())
}
