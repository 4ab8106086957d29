//! The hash by which PostgreSQL fills `MODULUS ... REMAINDER` partitions, which its dumps rely on.
//! It is Bob Jenkins's lookup3, with PostgreSQL's seed and its own way to end.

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
    let mut state = [0x9E37_79B9_u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    add(&mut state, [(SEED >> 32) as u32, SEED as u32, 0]);
    mix(&mut state);
    let words = |block: &[u8; 12]| std::array::from_fn(|word| u32::from_le_bytes(block.as_chunks().0[word]));
    let (blocks, rest) = bytes.as_chunks();
    for block in blocks {
        add(&mut state, words(block));
        mix(&mut state);
    }
    let mut last = [0; 12];
    last[..rest.len()].copy_from_slice(rest);
    let [first, second, third] = words(&last);
    add(&mut state, [first, second, third << 8]);
    for (round, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (target, source) = ((round + 2) % 3, state[(round + 1) % 3]);
        state[target] = (state[target] ^ source).wrapping_sub(source.rotate_left(bits));
    }
    u64::from(state[1]) << 32 | u64::from(state[2])
}

fn add(state: &mut [u32; 3], words: [u32; 3]) {
    state.iter_mut().zip(words).for_each(|(sum, word)| *sum = sum.wrapping_add(word));
}

fn mix(state: &mut [u32; 3]) {
    for (round, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
        let [target, next, source] = [0, 1, 2].map(|step| (round + step) % 3);
        state[target] = state[target].wrapping_sub(state[source]) ^ state[source].rotate_left(bits);
        state[source] = state[source].wrapping_add(state[next]);
    }
}
