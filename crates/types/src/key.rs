//! Order-preserving keys: comparing the bytes compares the values.
//!
//! A key is its columns' encodings in a row. None is a prefix of another, so the encoding of leading
//! columns is a prefix of exactly the keys that have those values. Equal values (1.0 and 1.00) encode
//! alike whatever their declared type, which is why keys are never decoded: values come from the row.
//!
//! | Value    | Bytes                                                                        |
//! | -------- | ---------------------------------------------------------------------------- |
//! | NULL     | `00` when first, `FE` when last                                              |
//! | integer  | `20 + n` for 0 to 199, else a tag giving sign and length, then big-endian    |
//! | float    | `80`, then the bits, flipped so that they sort                               |
//! | decimal  | a class tag, the exponent as an integer, ASCII digits and `00`               |
//! | text     | `80`, the bytes with `00` as `00 FF`, then `00 01`                           |
//! | interval | `80`, then its span in 16 bytes                                              |
//! | list     | `80`, each item and then each dimension after `02`, with `01` after each part |
//! | jsonb    | its sort key, as text                                                        |
//!
//! A descending column has its bytes inverted. No encoding starts with [`AFTER_ALL`].

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::value::canonical_bits;

/// Appended to some leading columns, this sorts after every key that starts with them.
pub const AFTER_ALL: u8 = 0xFF;

const NULL_FIRST: u8 = 0x00;
const NULL_LAST: u8 = 0xFE;
const PRESENT: u8 = 0x80;
const INT_ZERO: u8 = 0x20;
const INT_INLINE: i64 = 200;

/// The default is ascending with NULLs last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Order {
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { descending: !self.descending, nulls_first: !self.nulls_first }
    }

    #[inline]
    pub fn compare(self, a: &Value, b: &Value) -> std::cmp::Ordering {
        let flip = if a.is_null() || b.is_null() { self.nulls_first } else { self.descending };
        if flip { b.cmp(a) } else { a.cmp(b) }
    }
}

/// Appends one column to a key.
#[inline]
pub fn encode(value: &Value, order: Order, out: &mut Vec<u8>) {
    let start = out.len();
    match value {
        Value::Null => return out.push(if order.nulls_first { NULL_FIRST } else { NULL_LAST }),
        Value::Int(value) => encode_int(*value, out),
        Value::Bool(value) => encode_int(i64::from(*value), out),
        Value::Text(text) => encode_bytes(text.as_bytes(), out),
        Value::Bytes(bytes) => encode_bytes(bytes, out),
        Value::Float(value) => {
            let bits = canonical_bits(*value);
            out.push(PRESENT);
            out.extend(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }.to_be_bytes());
        }
        Value::Decimal(decimal) => {
            let class = decimal.class();
            out.push(PRESENT.wrapping_add_signed(class));
            if class.abs() == 1 {
                decimal.with_significand(|digits, exponent| {
                    encode_int(exponent, out);
                    out.extend(digits.bytes().chain([0]));
                });
                if class < 0 {
                    invert(&mut out[start + 1..]);
                }
            }
        }
        Value::List(list) => encode_list(list, out),
        Value::Jsonb(_) => encode_bytes(&value.as_json().sort_key(), out),
        Value::Interval(interval) => {
            out.push(PRESENT);
            out.extend((interval.span() ^ i128::MIN).to_be_bytes());
        }
    }
    if order.descending {
        invert(&mut out[start..]);
    }
}

fn encode_list(list: &crate::List, out: &mut Vec<u8>) {
    out.push(PRESENT);
    for item in &list.items {
        out.push(2);
        encode(item, Order::default(), out);
    }
    out.push(1);
    for dimension in &list.dimensions {
        out.push(2);
        encode_int(dimension.length as i64, out);
        encode_int(dimension.lower.into(), out);
    }
    out.push(1);
}

/// Appends an ascending integer column.
#[inline]
pub fn encode_int(value: i64, out: &mut Vec<u8>) {
    if (0..INT_INLINE).contains(&value) {
        return out.push(INT_ZERO + value as u8);
    }
    let magnitude = if value < 0 { !value } else { value };
    let length = (8 - magnitude.leading_zeros() as u8 / 8).max(1);
    out.push(if value < 0 { INT_ZERO - length } else { INT_ZERO + INT_INLINE as u8 - 1 + length });
    out.extend_from_slice(&value.to_be_bytes()[usize::from(8 - length)..]);
}

/// Appends an ascending text or bytea column.
pub fn encode_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    out.push(PRESENT);
    while let Some(zero) = memchr::memchr(0, bytes) {
        out.extend_from_slice(&bytes[..=zero]);
        out.push(0xFF);
        bytes = &bytes[zero + 1..];
    }
    out.extend_from_slice(bytes);
    out.extend([0, 1]);
}

fn invert(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}
