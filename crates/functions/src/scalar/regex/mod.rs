//! The functions for regular expressions and SIMILAR TO, on engines that do not backtrack.
//!
//! The library prefers the first alternative, while PostgreSQL prefers the longest or shortest match.
//! So it only finds where a match starts, and [`tree`] decides the end and the groups. With a lookaround
//! [`scan`] finds the starts, and with a back reference [`search`] tries each.

mod class;
mod nfa;
mod scan;
mod search;
mod similar;
mod syntax;
mod tree;

use std::rc::Rc;

use regex_automata::Input;
use regex_automata::meta::Regex;
use twill_types::{Result, bail, check_size};

use self::scan::{Lookaround, Subject};
use self::search::{Search, Way};
use self::similar::similar;
use self::syntax::{Flags, Parsed};
use super::PatternCache;
use super::string::{length, offset};
use crate::define::{Padded, define};
use crate::{Context, Function};

pub fn functions() -> Vec<Function> {
    define! {
        "~" | "regexp_like"(text: &str, pattern: &str) [Immutable context] -> bool = is_match(context, text, pattern, "")?;
        "~"(text: Padded, pattern: &str) [Immutable context] -> bool = is_match(context, text.0, pattern, "")?;
        "!~"(text: &str, pattern: &str) [Immutable context] -> bool = !is_match(context, text, pattern, "")?;
        "!~"(text: Padded, pattern: &str) [Immutable context] -> bool = !is_match(context, text.0, pattern, "")?;
        "~*"(text: &str, pattern: &str) [Immutable context] -> bool = is_match(context, text, pattern, "i")?;
        "~*"(text: Padded, pattern: &str) [Immutable context] -> bool = is_match(context, text.0, pattern, "i")?;
        "!~*"(text: &str, pattern: &str) [Immutable context] -> bool = !is_match(context, text, pattern, "i")?;
        "!~*"(text: Padded, pattern: &str) [Immutable context] -> bool = !is_match(context, text.0, pattern, "i")?;
        "regexp_like"(text: &str, pattern: &str, flags: &str) [Immutable context] -> bool = is_match(context, text, pattern, flags)?;
        "substring"(text: &str, pattern: &str) [Immutable context] -> Option<&str> = part(context, text, pattern, [1, 1, 1], "")?;
        "substring"(text: &str, pattern: &str, escape: &str) [Immutable context] -> Option<&str> =
            part(context, text, &similar(pattern, escape)?, [1, 1, 1], "")?;
        "similar_to_escape"(pattern: &str) -> String = similar(pattern, "\\")?;
        "similar_to_escape"(pattern: &str, escape: &str) -> String = similar(pattern, escape)?;
        "regexp_replace"(text: &str, pattern: &str, to: &str) [Immutable context] -> String =
            replace(context, text, pattern, to, 1, None, "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, flags: &str) [Immutable context] -> String =
            replace(context, text, pattern, to, 1, None, flags)?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32) [Immutable context] -> String =
            replace(context, text, pattern, to, start, None, "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32, n: i32) [Immutable context] -> String =
            replace(context, text, pattern, to, start, Some(n), "")?;
        "regexp_replace"(text: &str, pattern: &str, to: &str, start: i32, n: i32, flags: &str) [Immutable context] -> String =
            replace(context, text, pattern, to, start, Some(n), flags)?;
        "regexp_match"(text: &str, pattern: &str) [Immutable context] -> Option<Vec<Option<&str>>> = groups(context, text, pattern, "", false)?.pop();
        "regexp_match"(text: &str, pattern: &str, flags: &str) [Immutable context] -> Option<Vec<Option<&str>>> =
            groups(context, text, pattern, flags, false)?.pop();
        "regexp_split_to_array"(text: &str, pattern: &str) [Immutable context] -> Vec<Option<&str>> =
            split(context, text, pattern, "")?.into_iter().map(Some).collect();
        "regexp_split_to_array"(text: &str, pattern: &str, flags: &str) [Immutable context] -> Vec<Option<&str>> =
            split(context, text, pattern, flags)?.into_iter().map(Some).collect();
        "regexp_count"(text: &str, pattern: &str) [Immutable context] -> i32 = count(context, text, pattern, 1, "")?;
        "regexp_count"(text: &str, pattern: &str, start: i32) [Immutable context] -> i32 =
            count(context, text, pattern, start, "")?;
        "regexp_count"(text: &str, pattern: &str, start: i32, flags: &str) [Immutable context] -> i32 =
            count(context, text, pattern, start, flags)?;
        "regexp_substr"(text: &str, pattern: &str) [Immutable context] -> Option<&str> = part(context, text, pattern, [1, 1, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32) [Immutable context] -> Option<&str> =
            part(context, text, pattern, [start, 1, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32) [Immutable context] -> Option<&str> =
            part(context, text, pattern, [start, n, 0], "")?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, flags: &str) [Immutable context] -> Option<&str> =
            part(context, text, pattern, [start, n, 0], flags)?;
        "regexp_substr"(text: &str, pattern: &str, start: i32, n: i32, flags: &str, group: i32) [Immutable context]
            -> Option<&str> = part(context, text, pattern, [start, n, group], flags)?;
        "regexp_instr"(text: &str, pattern: &str) [Immutable context] -> i32 = position(context, text, pattern, [1, 1, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32) [Immutable context] -> i32 =
            position(context, text, pattern, [start, 1, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32) [Immutable context] -> i32 =
            position(context, text, pattern, [start, n, 0], 0, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32) [Immutable context] -> i32 =
            position(context, text, pattern, [start, n, 0], end, "")?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, flags: &str) [Immutable context] -> i32 =
            position(context, text, pattern, [start, n, 0], end, flags)?;
        "regexp_instr"(text: &str, pattern: &str, start: i32, n: i32, end: i32, flags: &str, group: i32) [Immutable context]
            -> i32 = position(context, text, pattern, [start, n, group], end, flags)?;
    }
}

type Span = std::ops::Range<usize>;

struct Pattern {
    finder: Finder,
    parsed: Parsed,
}

enum Finder {
    Library(Regex),
    /// The whole pattern as a lookahead, which holds wherever a match may start.
    Candidates(Box<Lookaround>),
}

struct Match<'a> {
    subject: Rc<Subject<'a>>,
    span: Span,
    pattern: Rc<Pattern>,
    /// Present if finding the match took finding its groups.
    way: Option<Way>,
}

impl Match<'_> {
    fn group(&self, index: usize) -> Result<Option<Span>> {
        match &self.way {
            _ if index == 0 => Ok(Some(self.span.clone())),
            Some(way) => Ok(way.group(index)),
            None => self.pattern.parsed.tree.find_group(&self.subject, self.span.clone(), index),
        }
    }
}

fn compile(pattern: &str, letters: &str) -> Result<Rc<Pattern>> {
    thread_local!(static CACHE: PatternCache<Flags, Pattern> = const { PatternCache::new() });
    let flags = Flags::default().with(letters)?;
    let build = || {
        let parsed = syntax::parse(pattern, flags)?;
        let is_regular = parsed.lookarounds.is_empty() && !parsed.tree.has_reference();
        let finder =
            match is_regular.then(|| Regex::builder().build_from_hir(&parsed.tree.hir).ok()).flatten() {
                Some(library) => Finder::Library(library),
                None => Finder::Candidates(Lookaround::new(parsed.tree.hir.clone(), false, false).into()),
            };
        Ok(Pattern { finder, parsed })
    };
    CACHE.with(|cache| cache.get(pattern, flags, build))
}

pub fn is_match(context: Context, text: &str, pattern: &str, flags: &str) -> Result<bool> {
    match &compile(pattern, flags)?.finder {
        Finder::Library(library) => Ok(library.is_match(text)),
        Finder::Candidates(_) => Ok(matches(context, text, pattern, 1, flags)?.next().transpose()?.is_some()),
    }
}

fn at_least(minimum: i32, name: &str, value: i32) -> Result<usize> {
    if value < minimum {
        bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {value}");
    }
    Ok((value - minimum) as usize)
}

/// Successive matches with their groups, from a character position.
fn matches<'a>(
    context: Context<'a>,
    text: &'a str,
    pattern: &str,
    start: i32,
    flags: &str,
) -> Result<impl Iterator<Item = Result<Match<'a>>> + use<'a>> {
    let (pattern, skipped) = (compile(pattern, flags)?, at_least(1, "start", start)?);
    let subject = Rc::new(Subject::new(text, &pattern.parsed.lookarounds, context)?);
    let candidates =
        if let Finder::Candidates(whole) = &pattern.finder { whole.places(&subject)? } else { Vec::new() };
    let mut from = if skipped > 0 && skipped > length(text) { text.len() + 1 } else { offset(text, skipped) };
    Ok(std::iter::from_fn(move || {
        loop {
            let start = match &pattern.finder {
                Finder::Library(library) => {
                    library.find(Input::new(text).range(text.get(from..).map(|_| from..)?))?.start()
                }
                Finder::Candidates(_) => {
                    (from..=text.len()).find(|place| candidates[*place] && text.is_char_boundary(*place))?
                }
            };
            let found = match_at(&pattern, &subject, start).transpose();
            from = match &found {
                Some(Ok(found)) if !found.span.is_empty() => found.span.end,
                Some(Err(_)) => usize::MAX,
                _ => start + text[start..].chars().next().map_or(1, char::len_utf8),
            };
            if found.is_some() {
                return found;
            }
        }
    }))
}

fn match_at<'a>(pattern: &Rc<Pattern>, subject: &Rc<Subject<'a>>, start: usize) -> Result<Option<Match<'a>>> {
    let Parsed { tree, groups, ignore_case, .. } = &pattern.parsed;
    let (end, way) = if tree.has_reference() {
        let best =
            Search { subject, groups, ignore_case: *ignore_case }.ways(tree, start)?.into_iter().next();
        (best.as_ref().map(|way| way.end), best)
    } else {
        (tree.end(subject, start..subject.text.len(), |_| true)?, None)
    };
    Ok(end.map(|end| Match { subject: subject.clone(), span: start..end, pattern: pattern.clone(), way }))
}

/// Passes over so many matches, but not over an error.
fn after<T>(skipped: usize, all: impl Iterator<Item = Result<T>>) -> impl Iterator<Item = Result<T>> {
    all.enumerate().filter(move |(place, found)| *place >= skipped || found.is_err()).map(|(_, found)| found)
}

fn count(context: Context, text: &str, pattern: &str, start: i32, flags: &str) -> Result<i32> {
    matches(context, text, pattern, start, flags)?.try_fold(0, |count, found| found.map(|_| count + 1))
}

/// A group of the `n`th match after `start`. In a pattern without groups, group 1 is the whole match.
fn nth(
    context: Context,
    text: &str,
    pattern: &str,
    [start, n, group]: [i32; 3],
    flags: &str,
) -> Result<Option<Span>> {
    let (skipped, group) = (at_least(1, "n", n)?, at_least(0, "subexpr", group)?);
    let Some(found) = after(skipped, matches(context, text, pattern, start, flags)?).next().transpose()?
    else {
        return Ok(None);
    };
    found.group(if group == 1 && found.pattern.parsed.groups.is_empty() { 0 } else { group })
}

pub fn part<'a>(
    context: Context<'a>,
    text: &'a str,
    pattern: &str,
    which: [i32; 3],
    flags: &str,
) -> Result<Option<&'a str>> {
    Ok(nth(context, text, pattern, which, flags)?.map(|span| &text[span]))
}

/// With `end` 1, the position after the match.
pub fn position(
    context: Context,
    text: &str,
    pattern: &str,
    which: [i32; 3],
    end: i32,
    flags: &str,
) -> Result<i32> {
    if !matches!(end, 0 | 1) {
        bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"endoption\": {end}");
    }
    let offset =
        nth(context, text, pattern, which, flags)?.map(|span| if end == 1 { span.end } else { span.start });
    Ok(offset.map_or(0, |offset| length(&text[..offset]) as i32 + 1))
}

/// Replaces the `n`th match, or all of them for 0 or the flag `g`.
pub fn replace(
    context: Context,
    text: &str,
    pattern: &str,
    replacement: &str,
    start: i32,
    n: Option<i32>,
    flags: &str,
) -> Result<String> {
    let n = at_least(0, "n", n.unwrap_or(i32::from(!flags.contains('g'))))?;
    let all = matches(context, text, pattern, start, &flags.replace('g', ""))?;
    let (mut out, mut copied) = (String::new(), 0);
    for found in after(n.saturating_sub(1), all).take(if n == 0 { usize::MAX } else { 1 }) {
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
    context: Context<'a>,
    text: &'a str,
    pattern: &str,
    flags: &str,
    allows_all: bool,
) -> Result<Vec<Vec<Option<&'a str>>>> {
    let all = matches(context, text, pattern, 1, &flags.replace('g', if allows_all { "" } else { "g" }))?;
    let of_match = |found: Match| {
        let count = found.pattern.parsed.groups.len();
        (count.min(1)..=count).map(|index| Ok(found.group(index)?.map(|span| &text[span]))).collect()
    };
    all.take(if flags.contains('g') { usize::MAX } else { 1 }).map(|found| of_match(found?)).collect()
}

/// The parts between matches. An empty match does not split at either end, or right after another match.
pub fn split<'a>(context: Context<'a>, text: &'a str, pattern: &str, flags: &str) -> Result<Vec<&'a str>> {
    let (mut parts, mut copied) = (Vec::new(), 0);
    for found in matches(context, text, pattern, 1, flags)? {
        let span = found?.span;
        if span.end > copied && span.start < text.len() {
            parts.push(&text[copied..span.start]);
            copied = span.end;
        }
    }
    parts.push(&text[copied..]);
    Ok(parts)
}
