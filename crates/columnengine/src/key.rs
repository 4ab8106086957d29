//! Turns the key columns of a join or a grouping into one word for each row.
//!
//! Where the columns' bounds allow, the word is the columns as the digits of one number, so it is equal
//! just when they are and sorts as they do. Otherwise it is a hash, and a match must be checked.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use twill_columnstore::Bounds;

use crate::shape::{Form, SCALE_BITS, Shape};
use crate::simd;
use crate::vector::{Vector, float_rank};

/// The word of a row that can match nothing. All other words are at least zero.
pub const NO_KEY: i64 = -1;

#[derive(Clone, Debug)]
pub struct KeyCodec {
    parts: Vec<KeyPart>,
    /// How many words there can be, if keys are packed.
    pub size: Option<u64>,
}

#[derive(Clone, Debug)]
struct KeyPart {
    form: Form,
    bounds: Bounds,
    /// NULL equals NULL, and is the digit after the greatest. Otherwise it matches nothing.
    keeps_null: bool,
}

impl KeyPart {
    fn radix(&self) -> u128 {
        self.bounds.size() + u128::from(self.keeps_null)
    }
}

/// Spreads a word's bits, above all into the high ones.
#[inline(always)]
pub fn mix(word: i64) -> u64 {
    let product = (word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (product ^ product >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

impl KeyCodec {
    /// NULL is a key in the shapes that are nullable.
    pub fn new(shapes: impl IntoIterator<Item = Shape>) -> Self {
        let part =
            |shape: Shape| KeyPart { form: shape.form, bounds: shape.bounds, keeps_null: shape.nullable };
        let parts: Vec<_> = shapes.into_iter().map(part).collect();
        let size = parts.iter().try_fold(1, |size: u64, part| {
            let size = u128::from(size) * part.radix().max(1);
            (part.form.is_exact() && size < 1 << 62).then_some(size as u64)
        });
        Self { parts, size }
    }

    /// A row outside the bounds gets [`NO_KEY`].
    pub fn encode(&self, columns: &[Rc<Vector>], len: usize) -> Vec<i64> {
        let mut keys = None;
        for (part, column) in self.parts.iter().zip(columns) {
            if self.size.is_some() { pack(part, column, &mut keys) } else { hash(part, column, &mut keys) }
        }
        keys.unwrap_or_else(|| vec![0; len])
    }

    /// Whether two rows with the same word have the same key.
    #[inline]
    pub fn confirms<'a>(
        &self,
        (a, a_row): (impl IntoIterator<Item = &'a Vector>, usize),
        (b, b_row): (impl IntoIterator<Item = &'a Vector>, usize),
    ) -> bool {
        self.parts.iter().zip(a).zip(b).all(|((part, a), b)| match (a.is_null(a_row), b.is_null(b_row)) {
            (false, false) => a.compare(a_row, b, b_row, &part.form).is_eq(),
            (a_is_null, b_is_null) => a_is_null == b_is_null,
        })
    }
}

fn pack(part: &KeyPart, column: &Vector, keys: &mut Option<Vec<i64>>) {
    let (min, size, radix) = (part.bounds.min, part.bounds.size() as u64, part.radix() as i64);
    let digit =
        move |word: i64| if (word.wrapping_sub(min) as u64) < size { word.wrapping_sub(min) } else { NO_KEY };
    let append =
        move |key: i64, digit: i64| key.wrapping_mul(radix).wrapping_add(digit) | (key | digit) >> 63;
    match (keys, &column.nulls) {
        (Some(keys), None) => simd::update(keys, &column.words, move |key, word| append(key, digit(word))),
        (keys, None) => *keys = Some(simd::map(&column.words, digit)),
        (keys, Some(nulls)) => {
            let null = if part.keeps_null { size as i64 } else { NO_KEY };
            let digits = simd::zip(
                &column.words,
                nulls,
                move |word, is_null| if is_null { null } else { digit(word) },
            );
            match keys {
                Some(keys) => simd::update(keys, &digits, append),
                None => *keys = Some(digits),
            }
        }
    }
}

fn hash(part: &KeyPart, column: &Vector, keys: &mut Option<Vec<i64>>) {
    let hasher = FixedState::default();
    let mut words = match &part.form {
        Form::Text => column.map_texts(&Form::Text, |text| hasher.hash_one(text) as i64),
        Form::Any => {
            (0..column.len()).map(|row| hasher.hash_one(column.value(&Form::Any, row)) as i64).collect()
        }
        Form::Float => simd::map(&column.words, float_rank),
        Form::Mixed(_) => simd::map(&column.words, |word| word >> SCALE_BITS),
        _ => column.words.clone(),
    };
    let keys = keys.get_or_insert_with(|| vec![0; words.len()]);
    if let Some(nulls) = &column.nulls {
        simd::update(&mut words, nulls, |word, is_null| if is_null { 0x5EED_5EED_5EED } else { word });
        if !part.keeps_null {
            simd::update(keys, nulls, |key, is_null| if is_null { NO_KEY } else { key });
        }
    }
    simd::update(keys, &words, |key, word| (mix(key.rotate_left(29) ^ word) >> 1) as i64 | key >> 63);
}
