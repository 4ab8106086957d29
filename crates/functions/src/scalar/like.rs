//! LIKE.
//!
//! The `%` signs cut a pattern into segments. The first must match at the start and the last at the
//! end. Each one between takes its leftmost match, which leaves the most room for the rest, so there
//! is no backtracking.

use memchr::memmem::Finder;
use twill_types::{Result, bail};

use super::PatternCache;
use super::string::lower;
use crate::Function;
use crate::define::{Padded, define};

pub fn functions() -> Vec<Function> {
    define! {
        "~~" | "like"(text: &str, pattern: &str) -> bool = like(text, pattern)?;
        "~~"(text: Padded, pattern: &str) -> bool = like(text.0, pattern)?;
        "~~"(bytes: &[u8], pattern: &[u8]) -> bool = LikePattern::compile(pattern, false)?.matches(bytes);
        "!~~" | "notlike"(text: &str, pattern: &str) -> bool = !like(text, pattern)?;
        "!~~"(text: Padded, pattern: &str) -> bool = !like(text.0, pattern)?;
        "!~~"(bytes: &[u8], pattern: &[u8]) -> bool = !LikePattern::compile(pattern, false)?.matches(bytes);
        "~~*"(text: &str, pattern: &str) -> bool = like(&lower(text), &lower(pattern))?;
        "~~*"(text: Padded, pattern: &str) -> bool = like(&lower(text.0), &lower(pattern))?;
        "!~~*"(text: &str, pattern: &str) -> bool = !like(&lower(text), &lower(pattern))?;
        "!~~*"(text: Padded, pattern: &str) -> bool = !like(&lower(text.0), &lower(pattern))?;
        "like_escape"(pattern: &str, escape: &str) -> String =
            with_backslash_escapes(pattern, escape_character(escape)?);
        "like_escape"(pattern: &[u8], escape: &[u8]) -> Vec<u8> = {
            let widened = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
            with_backslash_escapes(&widened(pattern), escape_character(&widened(escape))?).chars().map(|c| c as u8).collect()
        };
    }
}

fn like(text: &str, pattern: &str) -> Result<bool> {
    thread_local!(static CACHE: PatternCache<(), LikePattern> = const { PatternCache::new() });
    Ok(CACHE.with(|cache| cache.get(pattern, (), || LikePattern::new(pattern)))?.matches(text.as_bytes()))
}

pub fn escape_character(escape: &str) -> Result<Option<char>> {
    if escape.chars().nth(1).is_some() {
        bail!(INVALID_ESCAPE_SEQUENCE, "invalid escape string");
    }
    Ok(escape.chars().next())
}

fn with_backslash_escapes(pattern: &str, escape: Option<char>) -> String {
    let (mut result, mut escaped) = (String::new(), false);
    for character in pattern.chars() {
        let escapes = !escaped && Some(character) == escape;
        if escapes || (character == '\\' && !escaped) {
            result.push('\\');
        }
        result.extend((!escapes).then_some(character));
        escaped = escapes;
    }
    result
}

#[derive(Clone, Debug)]
pub struct LikePattern {
    first: Segment,
    /// Each with a searcher for its leading literal.
    middle: Vec<(Finder<'static>, Segment)>,
    /// Absent if the pattern has no `%`.
    last: Option<Segment>,
    /// Whether `_` is a UTF-8 character rather than a byte.
    utf8: bool,
}

/// Literals, with one `_` before each of `rest`.
#[derive(Clone, Debug, Default)]
struct Segment {
    lead: Vec<u8>,
    rest: Vec<Vec<u8>>,
}

impl LikePattern {
    pub fn new(pattern: &str) -> Result<Self> {
        Self::compile(pattern.as_bytes(), true)
    }

    fn compile(pattern: &[u8], utf8: bool) -> Result<Self> {
        let (mut segments, mut current) = (Vec::new(), Segment::default());
        let mut bytes = pattern.iter().copied();
        while let Some(byte) = bytes.next() {
            match byte {
                b'%' => segments.push(std::mem::take(&mut current)),
                b'_' => current.rest.push(Vec::new()),
                _ => match if byte == b'\\' { bytes.next() } else { Some(byte) } {
                    Some(literal) => current.rest.last_mut().unwrap_or(&mut current.lead).push(literal),
                    None => bail!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character"),
                },
            }
        }
        let mut segments = segments.into_iter();
        let Some(first) = segments.next() else {
            return Ok(Self { first: current, middle: Vec::new(), last: None, utf8 });
        };
        let middle = segments.map(|segment| (Finder::new(&segment.lead).into_owned(), segment)).collect();
        Ok(Self { first, middle, last: Some(current), utf8 })
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.first.lead
    }

    /// Literals that every match contains.
    pub fn literals(&self) -> impl Iterator<Item = &[u8]> {
        let segments =
            [&self.first].into_iter().chain(self.middle.iter().map(|(_, segment)| segment)).chain(&self.last);
        segments.flat_map(|segment| [&segment.lead].into_iter().chain(&segment.rest)).map(Vec::as_slice)
    }

    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        let Some(text) =
            strip_prefix(text, &self.first.lead).and_then(|text| self.after_rest(text, &self.first))
        else {
            return false;
        };
        let Some(last) = &self.last else { return text.is_empty() };
        let between = self.before_suffix(text, last);
        between
            .and_then(|text| self.middle.iter().try_fold(text, |text, next| self.after_first(text, next)))
            .is_some()
    }

    #[inline]
    fn is_boundary(&self, byte: u8) -> bool {
        !self.utf8 || byte & 0xC0 != 0x80
    }

    #[inline]
    fn after_character<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let tail = text.get(1..)?;
        Some(&tail[tail.iter().take_while(|&&byte| !self.is_boundary(byte)).count()..])
    }

    #[inline]
    fn after_rest<'a>(&self, text: &'a [u8], segment: &Segment) -> Option<&'a [u8]> {
        segment.rest.iter().try_fold(text, |text, literal| strip_prefix(self.after_character(text)?, literal))
    }

    #[inline]
    fn before_suffix<'a>(&self, mut text: &'a [u8], segment: &Segment) -> Option<&'a [u8]> {
        for literal in segment.rest.iter().rev() {
            text = strip_suffix(text, literal)?;
            text = &text[..text.iter().rposition(|&byte| self.is_boundary(byte))?];
        }
        strip_suffix(text, &segment.lead)
    }

    #[inline]
    fn after_first<'a>(&self, mut text: &'a [u8], (finder, segment): &(Finder, Segment)) -> Option<&'a [u8]> {
        loop {
            text = &text[finder.find(text)?..];
            if let Some(after) = self.after_rest(&text[segment.lead.len()..], segment) {
                return Some(after);
            }
            text = self.after_character(text)?;
        }
    }
}

// Most patterns have empty ends, which are not worth a call to `memcmp`.
#[inline]
fn strip_prefix<'a>(text: &'a [u8], literal: &[u8]) -> Option<&'a [u8]> {
    if literal.is_empty() { Some(text) } else { text.strip_prefix(literal) }
}

#[inline]
fn strip_suffix<'a>(text: &'a [u8], literal: &[u8]) -> Option<&'a [u8]> {
    if literal.is_empty() { Some(text) } else { text.strip_suffix(literal) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(text: &[char], pattern: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['%', rest @ ..], _) => (0..=text.len()).any(|skip| by_definition(&text[skip..], rest)),
            ([wanted, rest @ ..], [first, text @ ..]) => {
                (wanted == first || *wanted == '_') && by_definition(text, rest)
            }
            _ => false,
        }
    }

    #[test]
    fn matches_by_the_definition() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut random = |alphabet: &[char]| -> Vec<char> {
            (0..rng.usize(0..7)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        for _ in 0..30_000 {
            let (text, pattern) = (random(&['a', 'b', 'é']), random(&['a', 'b', 'é', '%', '%', '_']));
            let compiled = LikePattern::new(&String::from_iter(&pattern)).unwrap();
            let matches = compiled.matches(String::from_iter(&text).as_bytes());
            assert_eq!(matches, by_definition(&text, &pattern), "{text:?} {pattern:?}");
        }
    }
}
