//! Translates PostgreSQL's regular expressions and SIMILAR TO patterns to the library's syntax.
//!
//! Back references and lookaround have no form that runs in linear time, and are refused.

use regex_syntax::ast::Ast;
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::hir::translate::TranslatorBuilder;
use twill_types::{Error, Result, bail, error};

use super::tree::{Builder, Node};
use crate::scalar::like::escape_character;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Flags {
    ignore_case: bool,
    /// Whether `.` and `[^...]` stop at a line's end, and whether `^` and `$` match there.
    by_line: bool,
    anchors_lines: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    pub fn with(self, letters: &str) -> Result<Self> {
        let mut flags = self;
        for letter in letters.chars() {
            match letter {
                'i' | 'c' => flags.ignore_case = letter == 'i',
                'n' | 'm' | 's' | 'p' | 'w' => {
                    flags.by_line = !matches!(letter, 's' | 'w');
                    flags.anchors_lines = !matches!(letter, 's' | 'p');
                }
                'x' | 't' => flags.expanded = letter == 'x',
                'q' => flags.literal = true,
                'b' | 'e' => {
                    return Err(Error::unsupported(format_args!("regular expression option \"{letter}\"")));
                }
                _ => bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{letter}\""),
            }
        }
        Ok(flags)
    }
}

/// The tree, and the number of groups.
pub fn parse(mut pattern: &str, mut flags: Flags) -> Result<(Node, usize)> {
    let options =
        pattern.strip_prefix("(?").filter(|rest| rest.starts_with(char::is_alphabetic) && !flags.literal);
    if let Some(options) = options {
        let known =
            |(letters, _): &(&str, &str)| letters.chars().all(|letter| "bceimnpqstwx".contains(letter));
        let (letters, rest) =
            options.split_once(')').filter(known).ok_or_else(|| invalid("invalid embedded option"))?;
        (pattern, flags) = (rest, flags.with(letters)?);
    }
    let text = if flags.literal { regex_syntax::escape(pattern) } else { translate(pattern, flags.by_line)? };
    let ast = ParserBuilder::new().ignore_whitespace(flags.expanded && !flags.literal).build().parse(&text);
    let mut translator = TranslatorBuilder::new();
    translator
        .case_insensitive(flags.ignore_case)
        .multi_line(flags.anchors_lines)
        .dot_matches_new_line(!flags.by_line);
    let leaf =
        |ast: &Ast| translator.build().translate("", ast).map_err(|fault| invalid(&fault.kind().to_string()));
    let mut builder = Builder { leaf: &leaf, groups: 0 };
    Ok((builder.node(&ast.map_err(|fault| invalid(&fault.kind().to_string()))?)?, builder.groups))
}

pub fn too_complex() -> Error {
    invalid("regular expression is too complex")
}

pub fn invalid(reason: &str) -> Error {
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
            '(' if !in_brackets && ahead.starts_with("?#") => {
                return Err(Error::unsupported("a comment in a regular expression"));
            }
            '(' if !in_brackets && ahead.starts_with('?') && !ahead.starts_with("?:") => {
                return Err(invalid("quantifier operand invalid"));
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
pub fn similar(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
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
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    Ok(out + ")$")
}
