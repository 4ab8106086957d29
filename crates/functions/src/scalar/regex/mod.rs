//! Regular expressions and SIMILAR TO, translated to the syntax of a linear-time engine.
//!
//! That engine prefers the first alternative, while POSIX prefers the longest match. So a match's
//! start is found the usual way, and a second, anchored search extends it as far as it can go.
//! Back references and lookaround have no linear-time form, and are refused. So is reading a group
//! that repeats, since the two kinds of engine pick different repetitions.

use std::rc::Rc;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::{Hir, HirKind};
use twill_types::{Error, Result, bail, check_size, error};

use super::PatternCache;
use super::like::escape_character;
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
        "regexp_count"(text: &str, pattern: &str) -> i32 = matches(text, pattern, 1, "")?.count() as i32;
        "regexp_count"(text: &str, pattern: &str, start: i32) -> i32 =
            matches(text, pattern, start, "")?.count() as i32;
        "regexp_count"(text: &str, pattern: &str, start: i32, flags: &str) -> i32 =
            matches(text, pattern, start, flags)?.count() as i32;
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

#[derive(Clone, Copy, Default, PartialEq)]
struct Flags {
    ignore_case: bool,
    by_line: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    fn parse(letters: &str) -> Result<Self> {
        let mut flags = Self::default();
        for letter in letters.chars() {
            match letter {
                'i' | 'c' => flags.ignore_case = letter == 'i',
                'n' | 'm' | 's' => flags.by_line = letter != 's',
                'x' | 't' => flags.expanded = letter == 'x',
                'q' => flags.literal = true,
                'b' | 'e' | 'p' | 'w' => {
                    return Err(Error::unsupported(format_args!("regular expression option \"{letter}\"")));
                }
                _ => bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\""),
            }
        }
        Ok(flags)
    }
}

struct Pattern {
    first: Regex,
    /// Absent if the pattern asks for short matches.
    longest: Option<Regex>,
    has_lazy_part: bool,
    repeated_groups: Vec<usize>,
}

struct Match {
    span: Span,
    groups: Captures,
    pattern: Rc<Pattern>,
}

impl Match {
    fn group(&self, index: usize) -> Result<Option<Span>> {
        if self.pattern.repeated_groups.contains(&index) {
            return Err(Error::unsupported("reading a repeated group of a regular expression"));
        }
        if index > 0 && self.groups.get_match().is_none_or(|own| own.range() != self.span) {
            return Err(Error::unsupported("reading a group where greedy and lazy quantifiers disagree"));
        }
        if index == 0 {
            return Ok(Some(self.span.clone()));
        }
        Ok(self.groups.get_group(index).map(|span| span.range()))
    }
}

fn compile(pattern: &str, letters: &str) -> Result<Rc<Pattern>> {
    thread_local!(static CACHE: PatternCache<Flags, Pattern> = const { PatternCache::new() });
    let flags = Flags::parse(letters)?;
    let build = || {
        let translated =
            if flags.literal { regex_syntax::escape(pattern) } else { translate(pattern, flags.by_line)? };
        let syntax = syntax::Config::new()
            .case_insensitive(flags.ignore_case)
            .multi_line(flags.by_line)
            .dot_matches_new_line(!flags.by_line)
            .ignore_whitespace(flags.expanded);
        let tree = syntax::parse_with(&translated, &syntax).map_err(|fault| invalid(&fault.to_string()))?;
        let build = |kind: MatchKind| {
            let built = Regex::builder().configure(Regex::config().match_kind(kind)).build_from_hir(&tree);
            built.map_err(|_| invalid("regular expression is too complex"))
        };
        let mut shape = Shape::default();
        shape.visit(&tree, false);
        Ok(Pattern {
            first: build(MatchKind::LeftmostFirst)?,
            longest: (shape.is_greedy != Some(false)).then(|| build(MatchKind::All)).transpose()?,
            has_lazy_part: shape.has_lazy_part,
            repeated_groups: shape.repeated_groups,
        })
    };
    CACHE.with(|cache| cache.get(pattern, flags, build))
}

#[derive(Default)]
struct Shape {
    /// The first quantifier or alternation decides this for the whole match.
    is_greedy: Option<bool>,
    has_lazy_part: bool,
    repeated_groups: Vec<usize>,
}

impl Shape {
    /// The library's parser has bounded the depth.
    fn visit(&mut self, tree: &Hir, mut repeats: bool) {
        match tree.kind() {
            HirKind::Repetition(repetition) => {
                self.has_lazy_part |= !repetition.greedy;
                if repetition.max != Some(repetition.min) {
                    self.is_greedy.get_or_insert(repetition.greedy);
                }
                repeats |= repetition.max != Some(1);
            }
            HirKind::Alternation(_) => drop(self.is_greedy.get_or_insert(true)),
            HirKind::Capture(group) if repeats => self.repeated_groups.push(group.index as usize),
            _ => {}
        }
        tree.kind().subs().iter().for_each(|sub| self.visit(sub, repeats));
    }
}

fn invalid(reason: &str) -> Error {
    let reason = reason.rsplit("error: ").next().unwrap_or(reason);
    error!(INVALID_REGULAR_EXPRESSION, "invalid regular expression: {reason}")
}

fn translate(pattern: &str, by_line: bool) -> Result<String> {
    let mut out = String::new();
    let mut rest = pattern.chars();
    let mut in_brackets = false;
    while let Some(character) = rest.next() {
        let ahead = rest.as_str();
        match character {
            '\\' => out.push_str(&translate_escape(rest.next())?),
            '[' if !in_brackets => {
                in_brackets = true;
                let members = ahead.strip_prefix('^');
                out.push_str(if members.is_some() { "[^" } else { "[" });
                let members = members.unwrap_or(ahead);
                out.push_str(if by_line && members.len() < ahead.len() { "\\n" } else { "" });
                out.push_str(if members.starts_with(']') { "\\]" } else { "" });
                rest = members.strip_prefix(']').unwrap_or(members).chars();
            }
            '[' if ahead.starts_with(':') => {
                let (name, after) =
                    ahead[1..].split_once(":]").ok_or_else(|| invalid("brackets [] not balanced"))?;
                out.push_str(&character_class(name)?);
                rest = after.chars();
            }
            '[' if ahead.starts_with(['.', '=']) => {
                return Err(Error::unsupported("a collating element in a regular expression"));
            }
            '[' | '&' | '~' | ' ' | '#' if in_brackets => out.extend(['\\', character]),
            ']' if in_brackets => {
                in_brackets = false;
                out.push(']');
            }
            '{' if !ahead.starts_with(|c: char| c.is_ascii_digit()) => out.push_str("\\{"),
            '(' if !in_brackets
                && ["?=", "?!", "?<=", "?<!"].iter().any(|start| ahead.starts_with(start)) =>
            {
                return Err(Error::unsupported("lookaround in a regular expression"));
            }
            _ => out.push(character),
        }
    }
    Ok(out)
}

fn translate_escape(escaped: Option<char>) -> Result<String> {
    Ok(match escaped {
        Some('m') => "\\b{start}".into(),
        Some('M') => "\\b{end}".into(),
        Some('y') => "\\b".into(),
        Some('Y') => "\\B".into(),
        Some('Z') => "\\z".into(),
        Some('b') => "\\x08".into(),
        Some('B') => "\\\\".into(),
        Some('e') => "\\x1B".into(),
        Some('d') => "[0-9]".into(),
        Some('D') => "[^0-9]".into(),
        Some('0'..='9') => return Err(Error::unsupported("a back reference in a regular expression")),
        Some(same @ ('A' | 'a' | 'f' | 'n' | 'r' | 's' | 'S' | 't' | 'u' | 'U' | 'v' | 'w' | 'W' | 'x')) => {
            format!("\\{same}")
        }
        Some(plain) if !plain.is_ascii_alphabetic() => format!("\\x{{{:x}}}", u32::from(plain)),
        _ => return Err(invalid("invalid escape \\ sequence")),
    })
}

fn character_class(name: &str) -> Result<String> {
    Ok(match name {
        "alpha" => "\\p{Alphabetic}".into(),
        "alnum" => "\\p{Alphabetic}0-9".into(),
        "upper" => "\\p{Uppercase}".into(),
        "lower" => "\\p{Lowercase}".into(),
        "word" => "\\w".into(),
        "ascii" | "blank" | "cntrl" | "digit" | "graph" | "print" | "punct" | "space" | "xdigit" => {
            format!("[:{name}:]")
        }
        _ => return Err(invalid("invalid character class")),
    })
}

/// The regular expression for a SIMILAR TO pattern. Escaped quotes mark the part that SUBSTRING returns.
fn similar(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let is_marked = escape.is_some_and(|escape| pattern.contains(&format!("{escape}\"")));
    let (mut out, mut quotes, mut in_brackets) = (String::from("^(?:"), 0, false);
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some('"') if !in_brackets => {
                    let Some(marker) = ["){1,1}?(", "){1,1}(?:"].get(quotes) else {
                        bail!(
                            INVALID_USE_OF_ESCAPE,
                            "SQL regular expression may not contain more than two \
                             escape-double-quote separators"
                        );
                    };
                    out.push_str(marker);
                    quotes += 1;
                }
                next => out.extend(next.into_iter().flat_map(|next| ['\\', next])),
            },
            '\\' => out.push_str("\\\\"),
            '[' | ']' => {
                in_brackets = character == '[';
                out.push(character);
            }
            _ if in_brackets => out.push(character),
            // The text before the marked part is as short as it can be.
            '%' if is_marked && quotes == 0 => out.push_str(".*?"),
            '*' | '+' | '?' | '}' if is_marked && quotes == 0 => out.extend([character, '?']),
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    Ok(out + ")$")
}

fn is_match(text: &str, pattern: &str, flags: &str) -> Result<bool> {
    Ok(compile(pattern, flags)?.first.is_match(text))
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
) -> Result<impl Iterator<Item = Match> + use<'a>> {
    let (pattern, skipped) = (compile(pattern, flags)?, at_least(1, "start", start)?);
    let mut from = if skipped > 0 && skipped > length(text) { text.len() + 1 } else { offset(text, skipped) };
    Ok(std::iter::from_fn(move || {
        let found = pattern.first.find(Input::new(text).range(text.get(from..).map(|_| from..)?))?;
        let up_to = |end: usize| Input::new(text).range(found.start()..end).anchored(Anchored::Yes);
        let regex = pattern.longest.as_ref().filter(|_| !pattern.has_lazy_part).unwrap_or(&pattern.first);
        let mut groups = regex.create_captures();
        regex.search_captures(&up_to(text.len()), &mut groups);
        let end = match &pattern.longest {
            Some(_) if !pattern.has_lazy_part => groups.get_match()?.end(),
            Some(longest) => longest.find(up_to(text.len()))?.end(),
            None => {
                // A match that ends by some place is found within any later one too.
                let (mut low, mut high) = (found.start(), found.end());
                while low < high {
                    let middle = low.midpoint(high);
                    if pattern.first.is_match(up_to(middle)) { high = middle } else { low = middle + 1 }
                }
                high
            }
        };
        let span = found.start()..end;
        from = span.end
            + if span.is_empty() { text[span.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        Some(Match { span, groups, pattern: pattern.clone() })
    }))
}

/// A group of the `n`th match after `start`. In a pattern without groups, group 1 is the whole match.
fn nth(text: &str, pattern: &str, [start, n, group]: [i32; 3], flags: &str) -> Result<Option<Span>> {
    let (skipped, group) = (at_least(1, "n", n)?, at_least(0, "subexpr", group)?);
    let Some(found) = matches(text, pattern, start, flags)?.nth(skipped) else { return Ok(None) };
    found.group(if group == 1 && found.groups.group_len() == 1 { 0 } else { group })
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

/// The parts between matches. An empty match does not split at either end, or right after another match.
pub fn split<'a>(text: &'a str, pattern: &str, flags: &str) -> Result<Vec<&'a str>> {
    let (mut parts, mut copied) = (Vec::new(), 0);
    for Match { span, .. } in matches(text, pattern, 1, flags)? {
        if span.end > copied && span.start < text.len() {
            parts.push(&text[copied..span.start]);
            copied = span.end;
        }
    }
    parts.push(&text[copied..]);
    Ok(parts)
}
