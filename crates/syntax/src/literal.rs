//! What the text of a literal or quoted name stands for. The lexer has already found it well formed.

use std::borrow::Cow;

use twill_types::{Decimal, Error, Result, SqlState, error, text};

use crate::lexer::continuation;

/// In decimal, without underscores.
pub fn number(token: &str) -> Result<Cow<'_, str>> {
    Ok(match token.as_bytes() {
        [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..] => Decimal::parse(token)?.to_string().into(),
        bytes if bytes.contains(&b'_') => token.replace('_', "").into(),
        _ => token.into(),
    })
}

pub fn quoted_name(token: &str) -> Result<String> {
    let (prefix, body) = token[..token.len() - 1].split_once('"').unwrap_or_default();
    let name = body.replace("\"\"", "\"");
    if prefix.is_empty() { Ok(name) } else { unicode_escapes(&name) }
}

pub fn string(token: &str) -> Result<Cow<'_, str>> {
    if let Some(rest) = token.strip_prefix('$') {
        let tag_length = rest.find('$').unwrap_or(0) + 2;
        return Ok(token[tag_length..token.len() - tag_length].into());
    }
    let (prefix, body) = token[..token.len() - 1].split_once('\'').unwrap_or_default();
    match prefix {
        "e" | "E" => unquote(body, true),
        "u&" | "U&" => Ok(unicode_escapes(&unquote(body, false)?)?.into()),
        "b" | "B" | "x" | "X" => Err(Error::unsupported("a bit string")),
        _ => unquote(body, false),
    }
}

fn unquote(body: &str, backslashes: bool) -> Result<Cow<'_, str>> {
    let is_special = |byte: u8| byte == b'\'' || (backslashes && byte == b'\\');
    if !body.bytes().any(is_special) {
        return Ok(body.into());
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(body.len()), body.as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        rest = match (first, continuation(if first == b'\'' { after } else { b"" })) {
            (b'\'', Some(length)) => &after[length..],
            (b'\\', _) if backslashes => backslash_escape(after, &mut bytes)?,
            _ => {
                bytes.push(first);
                &after[usize::from(first == b'\'')..]
            }
        };
    }
    Ok(text::from_utf8(&bytes)?.to_owned().into())
}

/// The value and count of up to `limit` leading digits.
fn digits(text: &[u8], radix: u32, limit: usize) -> (u32, usize) {
    let values = text.iter().take(limit).map_while(|&byte| char::from(byte).to_digit(radix));
    values.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

fn backslash_escape<'a>(rest: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8]> {
    let (byte, length) = match (rest[0], digits(&rest[1..], 16, 2)) {
        (b'b', _) => (8, 1),
        (b'f', _) => (12, 1),
        (b'n', _) => (10, 1),
        (b'r', _) => (13, 1),
        (b't', _) => (9, 1),
        (b'v', _) => (11, 1),
        (b'0'..=b'7', _) => digits(rest, 8, 3),
        (b'x', (value, count @ 1..)) => (value, count + 1),
        (b'u' | b'U', _) => {
            let (character, after) =
                code_point(rest, SqlState::INVALID_ESCAPE_SEQUENCE, |text| match text {
                    [b'u', hex @ ..] => exact_hex(hex, 4),
                    [b'U', hex @ ..] => exact_hex(hex, 8),
                    _ => None,
                })?;
            out.extend(character.encode_utf8(&mut [0; 4]).bytes());
            return Ok(after);
        }
        (other, _) => (other.into(), 1),
    };
    out.push(byte as u8);
    Ok(&rest[length..])
}

fn exact_hex(text: &[u8], width: usize) -> Option<(u32, &[u8])> {
    let (value, count) = digits(text, 16, width);
    (count == width).then(|| (value, &text[width..]))
}

/// Gives the number in one escape, and the text after it.
type ReadCode = fn(&[u8]) -> Option<(u32, &[u8])>;

/// Reads one escape after its backslash, or two if they are a surrogate pair.
fn code_point(text: &[u8], malformed: SqlState, read: ReadCode) -> Result<(char, &[u8])> {
    let (mut code, mut rest) = read(text).ok_or_else(|| Error::new(malformed, "invalid Unicode escape"))?;
    if (0xD800..0xDC00).contains(&code)
        && let Some((low @ 0xDC00..0xE000, after)) = rest.strip_prefix(b"\\").and_then(read)
    {
        (code, rest) = (0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00), after);
    }
    let character = char::from_u32(code).filter(|&character| character != '\0');
    Ok((character.ok_or_else(|| error!(SYNTAX_ERROR, "invalid Unicode escape value"))?, rest))
}

/// The `\XXXX` and `\+XXXXXX` of `U&` quotes.
fn unicode_escapes(mut body: &str) -> Result<String> {
    let mut result = String::new();
    while let Some((plain, escape)) = body.split_once('\\') {
        let (character, rest) = code_point(escape.as_bytes(), SqlState::SYNTAX_ERROR, |text| match text {
            [b'\\', rest @ ..] => Some((b'\\'.into(), rest)),
            [b'+', hex @ ..] => exact_hex(hex, 6),
            hex => exact_hex(hex, 4),
        })?;
        result.push_str(plain);
        result.push(character);
        body = &escape[escape.len() - rest.len()..];
    }
    Ok(result + body)
}
