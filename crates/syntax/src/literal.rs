//! What the text of a literal or quoted name stands for. The lexer has already found it well formed.

use std::borrow::Cow;

use twill_types::text::unicode::{Escapes, digits, lettered_code, standard_code};
use twill_types::{Decimal, Dialect, Result, SqlMode, SqlState, text};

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
    if let Some(body) = token.strip_prefix('`') {
        return Ok(body[..body.len() - 1].replace("``", "`"));
    }
    let (token, escapes) = unicode_escapes(token);
    let (prefix, body) = token[..token.len() - 1].split_once('"').unwrap_or_default();
    let name = body.replace("\"\"", "\"");
    if prefix.is_empty() { Ok(name) } else { escapes.expand(&name) }
}

/// MySQL's hexadecimal and binary literals. `None` if a digit is wrong.
pub fn bytes(token: &str) -> Option<Vec<u8>> {
    let (is_quoted, is_hex) = (token.ends_with('\''), token[..2].contains(['x', 'X']));
    let digits = token[2..].trim_end_matches('\'').as_bytes();
    let (radix, width) = if is_hex { (16, 2) } else { (2, 8) };
    if is_hex && is_quoted && !digits.len().is_multiple_of(2) {
        return None;
    }
    let byte = |digits: &[u8]| {
        digits.iter().try_fold(0, |byte, own| Some(byte * radix + char::from(*own).to_digit(radix)?))
    };
    digits.rchunks(width).rev().map(|digits| byte(digits).map(|byte| byte as u8)).collect()
}

fn mysql_string(token: &str, has_escapes: bool) -> Cow<'_, str> {
    let token = token.trim_start_matches(['n', 'N']);
    let (quote, body) = (char::from(token.as_bytes()[0]), &token[1..token.len() - 1]);
    if !body.contains([quote, '\\']) {
        return body.into();
    }
    let (mut text, mut characters) = (String::with_capacity(body.len()), body.chars());
    while let Some(first) = characters.next() {
        let is_pair = first == quote || (first == '\\' && has_escapes);
        match characters.by_ref().take(is_pair.into()).next() {
            None => text.push(first),
            // LIKE needs these as they are.
            Some(wildcard @ ('%' | '_')) => text.extend(['\\', wildcard]),
            Some(second) => text
                .push("0bnrtZ".find(second).map_or(second, |place| char::from(b"\0\x08\n\r\t\x1A"[place]))),
        }
    }
    text.into()
}

pub fn string(token: &str, dialect: Dialect) -> Result<Cow<'_, str>> {
    if dialect.is_mysql() {
        return Ok(mysql_string(token, !dialect.has(SqlMode::NO_BACKSLASH_ESCAPES)));
    }
    if let Some(rest) = token.strip_prefix('$') {
        let tag_length = rest.find('$').unwrap_or(0) + 2;
        return Ok(token[tag_length..token.len() - tag_length].into());
    }
    let (prefix, body) = token[..token.len() - 1].split_once('\'').unwrap_or_default();
    match prefix {
        "e" | "E" => unquote(body, true),
        "u&" | "U&" => {
            let (token, escapes) = unicode_escapes(token);
            Ok(escapes.expand(&unquote(&token[3..token.len() - 1], false)?)?.into())
        }
        "b" | "B" | "x" | "X" => Ok(format!("{prefix}{}", unquote(body, false)?).into()),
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
            let (malformed, out_of_range) = (SqlState::INVALID_ESCAPE_SEQUENCE, SqlState::SYNTAX_ERROR);
            let (character, after) =
                Escapes { mark: b'\\', read: lettered_code, malformed, out_of_range }.code_point(rest)?;
            out.extend(character.encode_utf8(&mut [0; 4]).bytes());
            return Ok(after);
        }
        (other, _) => (other.into(), 1),
    };
    out.push(byte as u8);
    Ok(&rest[length..])
}

/// A token in `U&` quotes without its UESCAPE clause, and the escapes that it uses.
fn unicode_escapes(token: &str) -> (&str, Escapes) {
    let clause = || {
        let [.., b'\'', mark, b'\''] = *token.as_bytes() else { return None };
        let before = token[..token.len() - 3].trim_end();
        let (quoted, word) = before.split_at_checked(before.len().checked_sub("uescape".len())?)?;
        (word.eq_ignore_ascii_case("uescape") && token.starts_with(['u', 'U']))
            .then(|| (quoted.trim_end(), mark))
    };
    let (quoted, mark) = clause().unwrap_or((token, b'\\'));
    (
        quoted,
        Escapes {
            mark,
            read: standard_code,
            malformed: SqlState::SYNTAX_ERROR,
            out_of_range: SqlState::SYNTAX_ERROR,
        },
    )
}
