//! The similarity of whole texts, from `pg_trgm`.

use std::collections::BTreeSet;

use crate::Function;
use crate::define::define;
use crate::scalar::string::lower;

pub fn functions() -> Vec<Function> {
    define! {
        "similarity"(a: &str, b: &str) -> f32 = {
            let (a, b) = (trigrams(a), trigrams(b));
            let shared = a.intersection(&b).count();
            shared as f32 / (a.len() + b.len() - shared).max(1) as f32
        };
    }
}

/// Each word is padded with two spaces before it and one after.
fn trigrams(text: &str) -> BTreeSet<[char; 3]> {
    let mut all = BTreeSet::new();
    for word in lower(text).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let padded: Vec<_> = "  ".chars().chain(word.chars()).chain([' ']).collect();
        all.extend(padded.array_windows());
    }
    all
}
