//! The canonical text of `jsonb`: one space after each comma and colon, numbers without exponents,
//! and object keys distinct and sorted by length, then bytes.

use std::fmt::Write;

pub use crate::json_view::{Kind, Node};
use crate::{Decimal, Error, Result, bail, error};

pub const MAX_DEPTH: usize = 1000;

pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\0'..' ' => _ = write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out.push('"');
}

pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    write_string(text, &mut out);
    out
}

/// Takes elements that are canonical already.
pub fn array<'a>(elements: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", elements.into_iter().collect::<Vec<_>>().join(", "))
}

/// Takes plain keys and canonical values. The last value for a key wins.
pub fn object<T: AsRef<str>>(mut members: Vec<(T, T)>) -> String {
    members.reverse();
    members.sort_by(|(a, _), (b, _)| (a.as_ref().len(), a.as_ref()).cmp(&(b.as_ref().len(), b.as_ref())));
    members.dedup_by(|(a, _), (b, _)| a.as_ref() == b.as_ref());
    let mut out = String::from("{");
    for (index, (key, value)) in members.iter().enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        write_string(key.as_ref(), &mut out);
        out.push_str(": ");
        out.push_str(value.as_ref());
    }
    out + "}"
}

pub fn canonical(text: &str) -> Result<String> {
    Reader { rest: text, only_checks: false }.whole()
}

/// Checks the text of a `json` value, which may hold numbers and escapes that `jsonb` cannot.
pub fn check(text: &str) -> Result<()> {
    Reader { rest: text, only_checks: true }.whole().map(drop)
}

pub(crate) fn unquote(text: &str) -> Result<String> {
    Reader { rest: text, only_checks: false }.string()
}

/// The text that a scalar has as an object's key.
pub fn to_key(value: &str) -> Result<String> {
    match value.as_bytes().first() {
        Some(b'"') => unquote(value),
        Some(b'[' | b'{') => {
            bail!(INVALID_PARAMETER_VALUE, "key value must be scalar, not array, composite, or json")
        }
        _ => Ok(value.to_owned()),
    }
}

fn invalid() -> Error {
    error!(INVALID_TEXT, "invalid input syntax for type json")
}

struct Reader<'a> {
    rest: &'a str,
    only_checks: bool,
}

impl<'a> Reader<'a> {
    fn whole(mut self) -> Result<String> {
        let value = self.value(0)?;
        if self.skip_space().is_empty() { Ok(value) } else { Err(invalid()) }
    }

    fn skip_space(&mut self) -> &'a str {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(invalid()) }
    }

    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<String> {
        if depth > MAX_DEPTH {
            bail!(STATEMENT_TOO_COMPLEX, "JSON is nested more than {MAX_DEPTH} levels deep");
        }
        if self.eat("[") {
            Ok(array(self.list("]", |reader| reader.value(depth + 1))?.iter().map(String::as_str)))
        } else if self.eat("{") {
            Ok(object(self.list("}", |reader| {
                let key = reader.string()?;
                reader.expect(":")?;
                Ok((key, reader.value(depth + 1)?))
            })?))
        } else if self.rest.starts_with('"') {
            Ok(quote(&self.string()?))
        } else if let Some(word) = ["true", "false", "null"].into_iter().find(|word| self.eat(word)) {
            Ok(word.to_owned())
        } else {
            self.number()
        }
    }

    fn number(&mut self) -> Result<String> {
        let length = self.rest.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        let starts_well = match text.strip_prefix('-').unwrap_or(text).as_bytes() {
            [b'0', b'0'..=b'9', ..] => false,
            unsigned => unsigned.first().is_some_and(u8::is_ascii_digit),
        };
        if !starts_well || text.split_once('.').is_some_and(|(_, after)| !after.starts_with(char::is_numeric))
        {
            return Err(invalid());
        }
        if text.parse::<f64>().is_err() {
            return Err(invalid());
        }
        Ok(if self.only_checks { String::new() } else { Decimal::parse(text)?.to_string() })
    }

    fn next_char(&mut self) -> Result<char> {
        let character = self.rest.chars().next().ok_or_else(invalid)?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn string(&mut self) -> Result<String> {
        self.expect("\"")?;
        let mut text = String::new();
        loop {
            text.push(match self.next_char()? {
                '"' => return Ok(text),
                '\0'..' ' => return Err(invalid()),
                '\\' => match self.next_char()? {
                    'b' => '\u{8}',
                    'f' => '\u{c}',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'u' => self.unicode_escape()?,
                    plain @ ('"' | '\\' | '/') => plain,
                    _ => return Err(invalid()),
                },
                plain => plain,
            });
        }
    }

    fn code_unit(&mut self) -> Result<u16> {
        (0..4)
            .try_fold(0, |unit, _| Ok(unit << 4 | self.next_char()?.to_digit(16).ok_or_else(invalid)? as u16))
    }

    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        if self.only_checks {
            return Ok(char::REPLACEMENT_CHARACTER);
        }
        if first == 0 {
            bail!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence");
        }
        let paired = (0xD800..0xDC00).contains(&first) && self.rest.starts_with("\\u") && self.eat("\\u");
        let second = if paired { self.code_unit()? } else { 0 };
        char::decode_utf16([first, second]).next().and_then(Result::ok).ok_or_else(invalid)
    }
}
