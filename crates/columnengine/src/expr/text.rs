//! Kernels for strings that have no dictionary.

use std::sync::Arc;

use memchr::memmem::Finder;
use twill_columnstore::{Bounds, Strings};
use twill_functions::LikePattern;
use twill_plan::Expr;
use twill_types::Value;

use super::{Kernel, Node};
use crate::shape::Form;
use crate::simd;
use crate::vector::Vector;

pub struct Like {
    pattern: LikePattern,
    /// The longest literal that a match must contain, unless a prefix rejects strings faster.
    needle: Option<Finder<'static>>,
}

/// `others` are the arguments after the first.
pub(super) fn call(name: &str, text: &Node, others: &[Expr]) -> Option<Node> {
    let constants = others.iter().map(Expr::as_constant).collect::<Option<Vec<_>>>()?;
    let inputs = text.shape.form.is_text().then(|| vec![text.clone()])?;
    let (start, count) = match (name, &constants[..]) {
        ("~~" | "!~~", [Value::Text(pattern)]) => {
            let test = Node::test(Kernel::Like(Arc::new(Like::new(pattern)?)), inputs);
            return Some(if name == "~~" { test } else { test.negated() });
        }
        ("length" | "char_length" | "character_length", []) => {
            return Some(Node::kernel(Kernel::Length, inputs, Form::Int, Bounds::new(0, i32::MAX.into())));
        }
        ("substring" | "substr", [Value::Int(start)]) => (*start as i32, None),
        ("substring" | "substr", [Value::Int(start), Value::Int(count @ 0..)]) => {
            (*start as i32, Some(*count as i32))
        }
        ("left", [Value::Int(count @ 0..)]) => (1, Some(*count as i32)),
        _ => return None,
    };
    Some(Node::kernel(Kernel::Substring { start, count }, inputs, Form::Text, Bounds::ALL))
}

/// The count is not negative.
#[inline]
pub(super) fn substring(text: &[u8], start: i32, count: Option<i32>) -> &[u8] {
    let end = count.map_or(usize::MAX, |count| (i64::from(start) - 1 + i64::from(count)).max(0) as usize);
    let head = &text[..end.min(text.len())];
    if head.is_ascii() {
        return &head[(start.max(1) as usize - 1).min(head.len())..];
    }
    let text = str::from_utf8(text).expect("text is UTF-8");
    twill_functions::substring(text, start, count).expect("the count is not negative").as_bytes()
}

pub(super) fn length(text: &[u8]) -> i64 {
    text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as i64
}

impl Like {
    fn new(pattern: &str) -> Option<Self> {
        let pattern = LikePattern::new(pattern).ok()?;
        let longest = pattern.literals().max_by_key(|literal| literal.len());
        let needle = longest.filter(|literal| literal.len() > 2 && pattern.prefix().is_empty());
        Some(Self { needle: needle.map(|literal| Finder::new(literal).into_owned()), pattern })
    }

    pub(super) fn test(&self, vector: &Vector, form: &Form) -> Vec<i64> {
        let strings =
            if let Form::Codes(dictionary) = form { Some(&**dictionary) } else { vector.only_strings() };
        if let (Some(needle), Some(strings)) = (&self.needle, strings) {
            let places = vector.bounds();
            if !places.is_empty() && places.size() <= 4 * vector.len() as u128 {
                let matches = self.search(needle, strings, places.min as usize, places.max as usize);
                let last = matches.len() as u64 - 1;
                let places = simd::map(&vector.words, move |word| {
                    (word.wrapping_sub(places.min) as u64).min(last) as u32
                });
                return simd::gather_with(&matches, &places, i64::from);
            }
        }
        let matches = |row| !vector.is_null(row) && self.pattern.matches(vector.text(form, row));
        (0..vector.len()).map(|row| matches(row).into()).collect()
    }

    /// Searches neighbouring strings as one text, and tries the pattern only where the needle is.
    fn search(&self, needle: &Finder, strings: &Strings, first: usize, last: usize) -> Vec<bool> {
        let offsets = &strings.offsets()[first..=last + 1];
        let text = &strings.text()[..offsets[offsets.len() - 1] as usize];
        let (mut matches, mut place) = (vec![false; offsets.len() - 1], 0);
        while let Some(distance) = needle.find(&text[offsets[place] as usize..]) {
            let found = offsets[place] + distance as u32;
            place += offsets[place + 1..].iter().take_while(|&&end| end <= found).count();
            matches[place] = self.pattern.matches(strings.get(first + place));
            place += 1;
        }
        matches
    }
}
