//! The functions for regular expressions and SIMILAR TO, on an engine that does not backtrack.
//!
//! That engine prefers the first alternative, while PostgreSQL prefers the longest or shortest match.
//! So it only finds where a match starts, and [`tree`] decides the end and the groups.

mod scan;
mod syntax;
mod tree;

use std::rc::Rc;

use regex_automata::Input;
use regex_automata::meta::Regex;
use twill_types::{Result, bail, check_size};

use self::syntax::{Flags, similar};
use self::tree::Node;
use super::PatternCache;
use super::string::{length, offset};
use crate::Function;
use crate::define::{Padded, define};

pub fn functions() -> Vec<Function> {
    define! {
        "~" | "regexp_like"(text: &str, pattern: &str) -> bool = is_match(text, pattern, "")?;
        "~"(text: Padded, pattern: &str) -> bool = is_match(text.0, pattern, "")?;
        "!~"(text: &str, pattern: &str) -> bool = !is_match(text, pattern, "")?;
        "!~"(text: Padded, pattern: &str) -> bool = !is_match(text.0, pattern, "")?;
        "~*"(text: &str, pattern: &str) -> bool = is_match(text, pattern, "i")?;
        "~*"(text: Padded, pattern: &str) -> bool = is_match(text.0, pattern, "i")?;
        "!~*"(text: &str, pattern: &str) -> bool = !is_match(text, pattern, "i")?;
        "!~*"(text: Padded, pattern: &str) -> bool = !is_match(text.0, pattern, "i")?;
        "regexp_like"(text: &str, pattern: &str, flags: &str) -> bool = is_match(text, pattern, flags)?;
        "substring"(text: &str, pattern: &str) -> Option<&str> = part(text, pattern, [1, 1, 1], "")?;
        "substring"(text: &str, pattern: &str, escape: &str) -> Option<&str> =
            part(text, &similar(pattern, escape)?, [1, 1, 1], "")?;
        "similar_to_escape"(pattern: &str) -> String = similar(pattern, "\\")?;
        "similar_to_escape"(pattern: &str, escape: &str) -> String = similar(pattern, escape)?;
        "regexp_replace"(text: &str, pattern: &str, to: &str) -> String =
            replace(text, pattern, to, 1, None, "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, flags: &str) -> String =
            replace(text, pattern, to, 1, None, flags)?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32) -> String =
            replace(text, pattern, to, start, None, "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32, n: i32) -> String =
            replace(text, pattern, to, start, Some(n), "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32, n: i32, flags: &str) -> String =
            replace(text, pattern, to, start, Some(n), flags)?;
        "regexp_match"(text: &str, pattern: &str) -> Option<Vec<Option<&str>>> = groups(text, pattern, "", false)?.pop();
        "regexp_match"(text: &str, pattern: &str, flags: &str) -> Option<Vec<Option<&str>>> =
            groups(text, pattern, flags, false)?.pop();
        "regexp_split_to_array"(text: &str, pattern: &str) -> Vec<Option<&str>> =
            split(text, pattern, "")?.into_iter().map(Some).collect();
        "regexp_split_to_array"(text: &str, pattern: &str, flags: &str) -> Vec<Option<&str>> =
            split(text, pattern, flags)?.into_iter().map(Some).collect();
        "regexp_count"(text: &str, pattern: &str) -> i32 = count(text, pattern, 1, "")?;
        "regexp_count"(text: &str, pattern: &str, start: i32) -> i32 =
            count(text, pattern, start, "")?;
        "regexp_count"(text: &str, pattern: &str, start: i32, flags: &str) -> i32 =
            count(text, pattern, start, flags)?;
        "regexp_substr"(text: &str, pattern: &str) -> Option<&str> = part(text, pattern, [1, 1, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32) -> Option<&str> =
            part(text, pattern, [start, 1, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32) -> Option<&str> =
            part(text, pattern, [start, n, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, flags: &str) -> Option<&str> =
            part(text, pattern, [start, n, 0], flags)?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, flags: &str, group: i32)
            -> Option<&str> = part(text, pattern, [start, n, group], flags)?;
        "regexp_instr"(text: &str, pattern: &str) -> i32 = position(text, pattern, [1, 1, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32) -> i32 =
            position(text, pattern, [start, 1, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32) -> i32 =
            position(text, pattern, [start, n, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32) -> i32 =
            position(text, pattern, [start, n, 0], end, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, flags: &str) -> i32 =
            position(text, pattern, [start, n, 0], end, flags)?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, flags: &str, group: i32)
            -> i32 = position(text, pattern, [start, n, group], end, flags)?;
    }
}

type Span = std::ops::Range<usize>;

struct Pattern {
    finder: Regex,
    tree: Node,
    groups: usize,
}

struct Match<'a> {
    text: &'a str,
    span: Span,
    pattern: Rc<Pattern>,
}

impl Match<'_> {
    fn group(&self, index: usize) -> Result<Option<Span>> {
        let span = self.span.clone();
        if index == 0 { Ok(Some(span)) } else { self.pattern.tree.group(self.text, span, index) }
    }
}

fn compile(pattern: &str, letters: &str) -> Result<Rc<Pattern>> {
    thread_local!(static CACHE: PatternCache<Flags, Pattern> = const { PatternCache::new() });
    let flags = Flags::default().with(letters)?;
    let build = || {
        let (tree, groups) = syntax::parse(pattern, flags)?;
        let finder = Regex::builder().build_from_hir(&tree.hir).map_err(|_| syntax::too_complex())?;
        Ok(Pattern { finder, tree, groups })
    };
    CACHE.with(|cache| cache.get(pattern, flags, build))
}

pub fn is_match(text: &str, pattern: &str, flags: &str) -> Result<bool> {
    Ok(compile(pattern, flags)?.finder.is_match(text))
}

fn at_least(minimum: i32, name: &str, value: i32) -> Result<usize> {
    if value < minimum {
        bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {value}");
    }
    Ok((value - minimum) as usize)
}

/// Successive matches with their groups, from a character position.
fn matches<'a>(
    text: &'a str,
    pattern: &str,
    start: i32,
    flags: &str,
) -> Result<impl Iterator<Item = Result<Match<'a>>> + use<'a>> {
    let (pattern, skipped) = (compile(pattern, flags)?, at_least(1, "start", start)?);
    let mut from = if skipped > 0 && skipped > length(text) { text.len() + 1 } else { offset(text, skipped) };
    Ok(std::iter::from_fn(move || {
        let found = pattern.finder.find(Input::new(text).range(text.get(from..).map(|_| from..)?))?;
        let end = match pattern.tree.end(text, found.start()..text.len(), |_| true) {
            Ok(end) => end?,
            Err(error) => {
                from = usize::MAX;
                return Some(Err(error));
            }
        };
        let span = found.start()..end;
        from = span.end
            + if span.is_empty() { text[span.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        Some(Ok(Match { text, span, pattern: pattern.clone() }))
    }))
}

fn count(text: &str, pattern: &str, start: i32, flags: &str) -> Result<i32> {
    matches(text, pattern, start, flags)?.try_fold(0, |count, found| found.map(|_| count + 1))
}

/// A group of the `n`th match after `start`. In a pattern without groups, group 1 is the whole match.
fn nth(text: &str, pattern: &str, [start, n, group]: [i32; 3], flags: &str) -> Result<Option<Span>> {
    let (skipped, group) = (at_least(1, "n", n)?, at_least(0, "subexpr", group)?);
    let Some(found) = matches(text, pattern, start, flags)?.nth(skipped).transpose()? else {
        return Ok(None);
    };
    found.group(if group == 1 && found.pattern.groups == 0 { 0 } else { group })
}

fn part<'a>(text: &'a str, pattern: &str, which: [i32; 3], flags: &str) -> Result<Option<&'a str>> {
    Ok(nth(text, pattern, which, flags)?.map(|span| &text[span]))
}

/// With `end` 1, the position after the match.
fn position(text: &str, pattern: &str, which: [i32; 3], end: i32, flags: &str) -> Result<i32> {
    if !matches!(end, 0 | 1) {
        bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"endoption\": {end}");
    }
    let offset = nth(text, pattern, which, flags)?.map(|span| if end == 1 { span.end } else { span.start });
    Ok(offset.map_or(0, |offset| length(&text[..offset]) as i32 + 1))
}

/// Replaces the `n`th match, or all of them for 0 or the flag `g`.
fn replace(
    text: &str,
    pattern: &str,
    replacement: &str,
    start: i32,
    n: Option<i32>,
    flags: &str,
) -> Result<String> {
    let n = at_least(0, "n", n.unwrap_or(i32::from(!flags.contains('g'))))?;
    let all = matches(text, pattern, start, &flags.replace('g', ""))?;
    let (mut out, mut copied) = (String::new(), 0);
    for found in all.skip(n.saturating_sub(1)).take(if n == 0 { usize::MAX } else { 1 }) {
        let found = found?;
        out.push_str(&text[copied..found.span.start]);
        copied = found.span.end;
        let mut rest = replacement;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let group = |index: u8| found.group(index.into()).map(|span| span.map_or("", |span| &text[span]));
            let (inserted, used) = match escaped.as_bytes().first() {
                Some(digit @ b'1'..=b'9') => (group(digit - b'0')?, 1),
                Some(b'&') => (group(0)?, 1),
                next => ("\\", usize::from(next == Some(&b'\\'))),
            };
            check_size(out.len() + inserted.len())?;
            out.extend([plain, inserted]);
            rest = &escaped[used..];
        }
        check_size(out.len() + rest.len())?;
        out.push_str(rest);
    }
    Ok(out + &text[copied..])
}

/// The groups of the first match, or of each if the flag `g` is allowed and given.
pub fn groups<'a>(
    text: &'a str,
    pattern: &str,
    flags: &str,
    allows_all: bool,
) -> Result<Vec<Vec<Option<&'a str>>>> {
    let all = matches(text, pattern, 1, &flags.replace('g', if allows_all { "" } else { "g" }))?;
    let of_match = |found: Match| {
        let count = found.pattern.groups;
        (count.min(1)..=count).map(|index| Ok(found.group(index)?.map(|span| &text[span]))).collect()
    };
    all.take(if flags.contains('g') { usize::MAX } else { 1 }).map(|found| of_match(found?)).collect()
}

/// The parts between matches. An empty match does not split at either end, or right after another match.
pub fn split<'a>(text: &'a str, pattern: &str, flags: &str) -> Result<Vec<&'a str>> {
    let (mut parts, mut copied) = (Vec::new(), 0);
    for found in matches(text, pattern, 1, flags)? {
        let span = found?.span;
        if span.end > copied && span.start < text.len() {
            parts.push(&text[copied..span.start]);
            copied = span.end;
        }
    }
    parts.push(&text[copied..]);
    Ok(parts)
}
