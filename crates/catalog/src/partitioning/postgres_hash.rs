//! The hash by which PostgreSQL fills `MODULUS ... REMAINDER` partitions, which its dumps rely on.

use twill_types::{Decimal, Value};

const SEED: u64 = 0x7A5B_2236_7996_DCFD;

/// NULLs are left out.
pub fn of_key<'a>(values: impl IntoIterator<Item = &'a Value>) -> u64 {
    values.into_iter().filter_map(of_value).fold(0, |all, hash| {
        all ^ hash.wrapping_add(0x49A0_F4DD_15E5_A8E3).wrapping_add(all << 54).wrapping_add(all >> 7)
    })
}

fn of_value(value: &Value) -> Option<u64> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(value) => of_int((*value).into()),
        Value::Int(value) => of_int(*value),
        Value::Interval(interval) => of_int(interval.span() as i64),
        Value::Float(0.0) => SEED,
        Value::Float(value) => of_bytes(&if value.is_nan() { f64::NAN } else { *value }.to_le_bytes()),
        Value::Decimal(decimal) => of_decimal(decimal),
        Value::Text(text) => of_bytes(text.as_bytes()),
        Value::Bytes(bytes) => of_bytes(bytes),
        Value::List(list) => list
            .items
            .iter()
            .fold(1, |all: u64, item| all.wrapping_mul(31).wrapping_add(of_value(item).unwrap_or(0))),
        Value::Jsonb(_) => of_bytes(&value.as_json().sort_key()),
    })
}

/// The upper half is folded in so that a number hashes alike in every width.
fn of_int(value: i64) -> u64 {
    let upper = (if value < 0 { !value } else { value } >> 32) as u32;
    of_bytes(&(value as u32 ^ upper).to_le_bytes())
}

/// Hashes the digits in base 10,000, and the power of the first.
fn of_decimal(decimal: &Decimal) -> u64 {
    match decimal.class().abs() {
        0 => SEED - 1,
        1 => decimal.with_significand(|digits, exponent| {
            let power = exponent - 1;
            let mut padded = vec![0; 3 - power.rem_euclid(4) as usize];
            padded.extend(digits.bytes().map(|digit| u16::from(digit - b'0')));
            padded.resize(padded.len().next_multiple_of(4), 0);
            let groups = padded.chunks(4).map(|group| group.iter().fold(0, |all, digit| all * 10 + digit));
            of_bytes(&groups.flat_map(u16::to_le_bytes).collect::<Vec<_>>()) ^ power.div_euclid(4) as u64
        }),
        _ => SEED,
    }
}

fn of_bytes(bytes: &[u8]) -> u64 {
    twill_types::lookup3::hash(bytes, SEED)
}
