//! Kernels for strings that have no dictionary.

use std::sync::Arc;

use foldhash::HashSet;
use memchr::memmem::Finder;
use twill_columnstore::Strings;
use twill_functions::LikePattern;
use twill_plan::{CompareOp, Expr};
use twill_types::{Type, Value};

use super::arithmetic::Choice;
use super::{Kernel, Node};
use crate::shape::{Form, Shape};
use crate::simd;
use crate::vector::{Pool, Vector, leading_bytes};

pub enum TextKernel {
    Compare(CompareOp, Box<[u8]>),
    Member(HashSet<Box<[u8]>>),
    /// Every member is shorter than a word.
    ShortMember(HashSet<u64>),
    Like(Like),
    /// ILIKE. This and the next give up on strings that are not ASCII.
    FoldedLike(Like),
    Recase {
        is_upper: bool,
    },
    Substring {
        start: i32,
        count: Option<i32>,
    },
    Length,
}

pub struct Like {
    pattern: LikePattern,
    /// The longest literal that a match must contain, unless a prefix rejects strings faster.
    needle: Option<Finder<'static>>,
    is_negated: bool,
}

/// `others` are the arguments after the first.
pub(super) fn call(name: &str, text: &Node, others: &[Expr]) -> Option<Choice> {
    use TextKernel::*;
    let constants = others.iter().map(Expr::as_constant).collect::<Option<Vec<_>>>()?;
    let is_negated = name.starts_with('!');
    let (kernel, ty) = match (name, &constants[..]) {
        _ if !text.shape.form.is_text() => return None,
        ("~~" | "!~~", [Value::Text(pattern)]) => (Like(self::Like::new(pattern, is_negated)?), Type::Bool),
        ("~~*" | "!~~*", [Value::Text(pattern)]) if pattern.is_ascii() => {
            (FoldedLike(self::Like::new(&pattern.to_ascii_lowercase(), is_negated)?), Type::Bool)
        }
        ("lower" | "upper", []) => (Recase { is_upper: name == "upper" }, Type::Text),
        ("length" | "char_length" | "character_length", []) => (Length, Type::Int4),
        ("substring" | "substr", [Value::Int(start)]) => {
            (Substring { start: *start as i32, count: None }, Type::Text)
        }
        ("substring" | "substr", [Value::Int(start), Value::Int(count @ 0..)]) => {
            (Substring { start: *start as i32, count: Some(*count as i32) }, Type::Text)
        }
        ("left", [Value::Int(count @ 0..)]) => {
            (Substring { start: 1, count: Some(*count as i32) }, Type::Text)
        }
        _ => return None,
    };
    let (may_give_up, shape) = (matches!(kernel, FoldedLike(_) | Recase { .. }), Shape::of_type(ty));
    let kernel = Kernel::Text(Arc::new(kernel));
    Some(match may_give_up {
        true => Choice::Fallible(kernel, Shape { nullable: text.shape.nullable, ..shape }),
        false => Choice::Infallible(Node::kernel(kernel, vec![text.clone()], shape.form, shape.bounds)),
    })
}

/// A string of under eight bytes with its length, and one other word for all longer ones.
#[inline]
fn short_word(text: &[u8]) -> u64 {
    if text.len() < 8 { leading_bytes(text) | text.len() as u64 } else { u64::MAX }
}

impl TextKernel {
    pub(super) fn member(values: &[Value]) -> Self {
        let texts = values.iter().map(|value| value.as_str().as_bytes());
        match texts.clone().all(|text| text.len() < 8) {
            true => Self::ShortMember(texts.map(short_word).collect()),
            false => Self::Member(texts.map(Box::from).collect()),
        }
    }

    pub(super) fn run(&self, input: &Vector, form: &Form) -> Option<Vector> {
        let nulls = input.nulls.clone();
        let words = match self {
            Self::Compare(op @ (CompareOp::Eq | CompareOp::Ne), other) => {
                let (is_wanted, start) = (*op == CompareOp::Eq, leading_bytes(other));
                let equals = |text: &[u8]| {
                    text.len() == other.len() && leading_bytes(text) == start && *text == **other
                };
                input.map_texts(form, |text| (equals(text) == is_wanted).into())
            }
            Self::Compare(op, other) => {
                let start = leading_bytes(other);
                input.map_texts(form, |text| {
                    op.holds(leading_bytes(text).cmp(&start).then_with(|| text.cmp(other))).into()
                })
            }
            Self::Member(set) => input.map_texts(form, |text| set.contains(text).into()),
            Self::ShortMember(set) => input.map_texts(form, |text| set.contains(&short_word(text)).into()),
            Self::Like(like) => like.test(input, form),
            Self::FoldedLike(like) => like.test(&recase(input, form, false)?, &Form::Text),
            Self::Recase { is_upper } => return recase(input, form, *is_upper),
            Self::Substring { start, count } => {
                let parts = input.map_texts(form, |text| substring(text, *start, *count));
                return Some(Vector::from_texts(parts.into_iter(), nulls));
            }
            Self::Length => input.map_texts(form, length),
        };
        Some(Vector::new(words, nulls))
    }
}

fn recase(input: &Vector, form: &Form, is_upper: bool) -> Option<Vector> {
    let (texts, mut strings) = (input.map_texts(form, |text| text), Strings::default());
    u32::try_from(texts.iter().map(|text| text.len()).sum::<usize>()).ok()?;
    texts.into_iter().for_each(|text| strings.push(text));
    let bytes = Some(strings.text_mut()).filter(|bytes| bytes.is_ascii())?;
    if is_upper {
        bytes.make_ascii_uppercase()
    } else {
        bytes.make_ascii_lowercase()
    }
    Some(
        Vector::new((0..input.len() as i64).collect(), input.nulls.clone())
            .in_pool(Pool::Text(Arc::new(strings))),
    )
}

/// The count is not negative.
#[inline]
fn substring(text: &[u8], start: i32, count: Option<i32>) -> &[u8] {
    let end = count.map_or(usize::MAX, |count| (i64::from(start) - 1 + i64::from(count)).max(0) as usize);
    let head = &text[..end.min(text.len())];
    if head.is_ascii() {
        return &head[(start.max(1) as usize - 1).min(head.len())..];
    }
    let text = str::from_utf8(text).expect("text is UTF-8");
    twill_functions::substring(text, start, count).expect("the count is not negative").as_bytes()
}

fn length(text: &[u8]) -> i64 {
    text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as i64
}

impl Like {
    fn new(pattern: &str, is_negated: bool) -> Option<Self> {
        let pattern = LikePattern::new(pattern).ok()?;
        let longest = pattern.literals().max_by_key(|literal| literal.len());
        let needle = longest.filter(|literal| literal.len() > 2 && pattern.prefix().is_empty());
        Some(Self { needle: needle.map(|literal| Finder::new(literal).into_owned()), pattern, is_negated })
    }

    fn test(&self, vector: &Vector, form: &Form) -> Vec<i64> {
        if let (Some(needle), Some(strings)) = (&self.needle, vector.strings(form)) {
            let places = vector.bounds();
            if !places.is_empty() && places.size() <= 4 * vector.len() as u128 {
                let matches = self.search(needle, strings, places.min as usize, places.max as usize);
                let last = matches.len() as u64 - 1;
                let places = simd::map(&vector.words, move |word| {
                    (word.wrapping_sub(places.min) as u64).min(last) as u32
                });
                return simd::gather_with(&matches, &places, |matches| (matches != self.is_negated).into());
            }
        }
        let first = self.pattern.prefix().first();
        let matches = |text: &[u8]| (first.is_none() || first == text.first()) && self.pattern.matches(text);
        vector.map_texts(form, |text| (matches(text) != self.is_negated).into())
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
