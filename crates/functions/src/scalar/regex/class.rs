//! The parts of a pattern that stand for one character: escapes and bracketed sets.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use twill_types::text::unicode::{digits, lettered_code};
use twill_types::{Error, Result};

use super::syntax::invalid;

/// The classes of the `C.UTF-8` locale, in the library's syntax.
const NAMED: [(&str, &str); 14] = [
    ("alpha", r"\p{Alphabetic}"),
    ("alnum", r"[\p{Alphabetic}0-9]"),
    ("word", r"[\p{Alphabetic}0-9_]"),
    ("upper", r"\p{Uppercase}"),
    ("lower", r"\p{Lowercase}"),
    ("digit", "[0-9]"),
    ("xdigit", "[0-9a-fA-F]"),
    ("ascii", r"[\x00-\x7F]"),
    ("blank", r"[ \t]"),
    ("space", r"\p{White_Space}"),
    ("cntrl", r"\p{Cc}"),
    ("punct", r"[[\p{P}\p{S}]--\p{Alphabetic}]"),
    ("graph", r"[^\p{Cc}\p{Cn}\p{White_Space}]"),
    ("print", r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]"),
];

pub enum Escape {
    Code(u32),
    Class(ClassUnicode),
    /// To a group, counting from 1.
    Reference(usize),
}

pub fn take(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

/// Leaves out the codes that are not characters.
pub fn range(first: u32, last: u32) -> ClassUnicode {
    let parts = [(first, last.min(0xD7FF)), (first.max(0xE000), last.min(char::MAX.into()))];
    let characters =
        |(first, last)| Some(ClassUnicodeRange::new(char::from_u32(first)?, char::from_u32(last)?));
    ClassUnicode::new(parts.into_iter().filter(|(first, last)| first <= last).filter_map(characters))
}

pub fn complement(members: ClassUnicode) -> ClassUnicode {
    let mut all = ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)]);
    all.difference(&members);
    all
}

fn named(name: &str) -> Result<ClassUnicode> {
    let parsed =
        NAMED.iter().find(|(known, _)| *known == name).and_then(|(_, set)| regex_syntax::parse(set).ok());
    match parsed.map(regex_syntax::hir::Hir::into_kind) {
        Some(HirKind::Class(Class::Unicode(members))) => Ok(members),
        _ => Err(invalid("invalid character class")),
    }
}

/// From after the backslash. Several digits are a reference only if there are so many groups, and otherwise octal.
pub fn escape(rest: &mut &str, groups: usize) -> Result<Escape> {
    let bad = || invalid("invalid escape \\ sequence");
    let whole = *rest;
    let (code, length) = match take(rest).ok_or_else(bad)? {
        letter @ ('d' | 's' | 'w' | 'D' | 'S' | 'W') => {
            let members = named(match letter {
                'd' | 'D' => "digit",
                's' | 'S' => "space",
                _ => "word",
            })?;
            return Ok(Escape::Class(if letter.is_uppercase() { complement(members) } else { members }));
        }
        'c' => return take(rest).map(|letter| Escape::Code(u32::from(letter) & 0x1F)).ok_or_else(bad),
        'u' | 'U' => lettered_code(whole.as_bytes())
            .map(|(code, after)| (code, whole.len() - after.len()))
            .ok_or_else(bad)?,
        'x' => {
            let count = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
            (u32::from_str_radix(&rest[..count], 16).map_err(|_| bad())?, count + 1)
        }
        first @ '0'..='9' => match (digits(whole.as_bytes(), 10, 9), digits(whole.as_bytes(), 8, 3)) {
            ((index, count), _) if first != '0' && (count == 1 || index as usize <= groups) => {
                *rest = &whole[count..];
                return Ok(Escape::Reference(index as usize));
            }
            (_, (_, 0)) => return Err(bad()),
            (_, (code @ 0x100.., _)) => (code >> 3, 2),
            (_, octal) => octal,
        },
        letter if letter.is_ascii_alphabetic() => {
            (b"\x07\x08\\\x1B\x0C\n\r\t\x0B"["abBefnrtv".find(letter).ok_or_else(bad)?].into(), 1)
        }
        plain => (plain.into(), plain.len_utf8()),
    };
    *rest = &whole[length..];
    if code < i32::MAX as u32 { Ok(Escape::Code(code)) } else { Err(bad()) }
}

fn unclosed() -> Error {
    invalid("brackets [] not balanced")
}

fn member(rest: &mut &str, ignore_case: bool) -> Result<Escape> {
    match take(rest).ok_or_else(unclosed)? {
        '\\' => escape(rest, 0),
        '[' if rest.starts_with([':', '.', '=']) => {
            let kind = &rest[..1];
            let (name, after) = rest[1..].split_once(&format!("{kind}]")).ok_or_else(unclosed)?;
            *rest = after;
            match (kind, name.parse::<char>()) {
                (":", _) => {
                    named(if ignore_case && matches!(name, "upper" | "lower") { "alpha" } else { name })
                        .map(Escape::Class)
                }
                (".", Ok(only)) => Ok(Escape::Code(only.into())),
                (_, Ok(only)) => Ok(Escape::Class(range(only.into(), only.into()))),
                _ if name.is_empty() => Err(invalid("invalid collating element")),
                _ => Err(Error::unsupported("a named collating element in a regular expression")),
            }
        }
        plain => Ok(Escape::Code(plain.into())),
    }
}

/// From after `[` or `[^`. A bracket that comes first is a member, as is a hyphen that comes first or last.
pub fn bracketed(rest: &mut &str, ignore_case: bool) -> Result<ClassUnicode> {
    let (mut ranges, start) = (Vec::new(), rest.len());
    let joins = |rest: &str| rest.starts_with('-') && !rest.starts_with("-]");
    let bad_range = || invalid("invalid character range");
    while rest.len() == start || !rest.starts_with(']') {
        if rest.len() < start && joins(rest) {
            return Err(bad_range());
        }
        let members = match member(rest, ignore_case)? {
            Escape::Code(first) if joins(rest) => {
                take(rest);
                match member(rest, ignore_case)? {
                    Escape::Code(last) if first <= last => range(first, last),
                    _ => return Err(bad_range()),
                }
            }
            Escape::Code(code) => range(code, code),
            Escape::Class(members) => members,
            Escape::Reference(_) => return Err(invalid("invalid escape \\ sequence")),
        };
        ranges.extend(members.iter());
    }
    take(rest);
    Ok(ClassUnicode::new(ranges))
}
