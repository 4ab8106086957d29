//! What is done to a MySQL client's text before it is parsed.

use std::borrow::Cow;
use std::fmt::Write;

use twill_types::mysql::MysqlCollation;
use twill_types::{Dialect, Result, SqlMode, error};

use crate::lexer::{Kind, Lexer, Token};
use crate::literal;

/// Up to the end, or to a fault that the parser will report.
fn tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = Token> {
    let mut lexer = Lexer::new(sql, dialect);
    std::iter::from_fn(move || lexer.next_token().ok().filter(|token| token.kind != Kind::End))
}

/// The first statement, and the text of the others. That is empty unless it has more than space and comments.
#[inline]
pub fn split_first(sql: &str, dialect: Dialect) -> (&str, &str) {
    let is_padding = |character: char| character == ';' || character.is_ascii_whitespace();
    let trimmed = sql.trim_end_matches(is_padding);
    let end = trimmed
        .contains(';')
        .then(|| tokens(trimmed, dialect).find(|token| &sql[token.start..token.end] == ";"));
    let Some(end) = end.flatten() else { return (sql, "") };
    let rest = &trimmed[end.end..];
    let is_blank = Lexer::new(rest, dialect).next_token().is_ok_and(|token| token.kind == Kind::End);
    (&sql[..end.start], if is_blank { "" } else { rest })
}

/// The offset of each `?`.
pub fn parameters(sql: &str, dialect: Dialect) -> Vec<usize> {
    tokens(sql, dialect).filter(|token| token.kind == Kind::Param).map(|token| token.start).collect()
}

/// Whether a statement starts as a query does.
pub fn is_query(sql: &str, dialect: Dialect) -> bool {
    let first = tokens(sql, dialect).next().map_or("", |token| &sql[token.start..token.end]);
    ["select", "with", "table", "("].iter().any(|word| word.eq_ignore_ascii_case(first))
}

/// The milliseconds in `SELECT /*+ MAX_EXECUTION_TIME(n) */`, the one hint that can change an outcome.
#[inline]
pub fn time_hint(sql: &str) -> Option<u32> {
    let (verb, rest) = sql.trim_ascii_start().split_at_checked("select".len())?;
    let hints =
        rest.trim_ascii_start().strip_prefix("/*+").filter(|_| verb.eq_ignore_ascii_case("select"))?;
    let hints = hints.split_once("*/")?.0.to_ascii_lowercase();
    let argument =
        hints.split_once("max_execution_time")?.1.trim_start().strip_prefix('(')?.split_once(')')?.0;
    argument.trim().parse().ok().filter(|milliseconds| *milliseconds > 0)
}

pub fn quoted_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn string_literal(text: &str, dialect: Dialect) -> String {
    let text = text.replace('\'', "''");
    format!(
        "'{}'",
        if dialect.has(SqlMode::NO_BACKSLASH_ESCAPES) { text } else { text.replace('\\', "\\\\") }
    )
}

pub fn bytes_literal(bytes: &[u8]) -> String {
    let mut literal = bytes.iter().fold("x'".to_owned(), |mut literal, byte| {
        let _ = write!(literal, "{byte:02x}");
        literal
    });
    literal.push('\'');
    literal
}

/// Drivers put any bytes between quotes. Where those are not text, the literal becomes a hexadecimal one.
#[inline]
pub fn decode<'a>(
    bytes: &'a [u8],
    reader: Option<&MysqlCollation>,
    dialect: Dialect,
) -> Result<Cow<'a, str>> {
    match str::from_utf8(bytes) {
        Ok(sql) if reader.is_none() || sql.is_ascii() => Ok(sql.into()),
        _ => decode_by_token(bytes, reader, dialect).map(Cow::Owned),
    }
}

/// With no reader, the bytes must be UTF-8.
#[inline]
pub fn text_of<'a>(bytes: &'a [u8], reader: Option<&MysqlCollation>) -> Option<Cow<'a, str>> {
    reader.map_or_else(|| str::from_utf8(bytes).ok().map(Cow::Borrowed), |reader| reader.decode(bytes))
}

#[cold]
fn decode_by_token(bytes: &[u8], reader: Option<&MysqlCollation>, dialect: Dialect) -> Result<String> {
    // The lexer takes any byte beyond ASCII for a letter, so this has the same tokens at the same offsets.
    let plain: String =
        bytes.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { 'z' }).collect();
    let (mut sql, mut done, mut is_binary) = (String::with_capacity(bytes.len()), 0, false);
    let lenient = |part| text_of(part, reader).unwrap_or_else(|| String::from_utf8_lossy(part));
    for Token { kind, start, end } in tokens(&plain, dialect) {
        sql += &lenient(&bytes[done..start]);
        let token = &bytes[start..end];
        match text_of(token, reader).filter(|_| !(is_binary && kind == Kind::String)) {
            Some(text) => sql += &text,
            None if kind == Kind::String => {
                let widened: String = token.iter().copied().map(char::from).collect();
                let content: Vec<_> =
                    literal::string(&widened, dialect)?.chars().map(|own| own as u8).collect();
                sql.extend([" ", &bytes_literal(&content)]);
            }
            None => {
                return Err(error!(INVALID_ENCODING, "a name is not valid in the client's character set")
                    .number(1300));
            }
        }
        (done, is_binary) = (end, token.eq_ignore_ascii_case(b"_binary"));
    }
    Ok(sql + &lenient(&bytes[done..]))
}
