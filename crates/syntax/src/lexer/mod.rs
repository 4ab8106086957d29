//! Finds where each token starts and ends. What a literal means is left to [`crate::literal`].

mod mysql;

use twill_types::{Error, Result, error};

use crate::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or an unquoted name.
    Word,
    QuotedName,
    /// Digits in any radix.
    Integer,
    /// With a point or an exponent.
    Decimal,
    /// In any kind of quotes, including the prefix that names the kind.
    String,
    /// MySQL's `0x1F`, `x'1F'`, `0b10` and `b'10'`.
    Bytes,
    /// MySQL's `@name`, `@'name'` and `@@name`.
    Variable,
    Param,
    Operator,
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

pub struct Lexer<'a> {
    sql: &'a str,
    position: usize,
    /// Up to here lie signs that were cut from the end of an operator. Each is a token of its own.
    signs_end: usize,
    dialect: Dialect,
    /// It is inside one of MySQL's comments that hold code.
    is_in_code_comment: bool,
    /// Where the last name ended, since a dot there does not start a number.
    name_end: usize,
}

#[inline]
fn starts_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

#[inline]
fn is_operator(byte: u8) -> bool {
    matches!(byte, b'+' | b'-' | b'*' | b'/' | b'<' | b'>' | b'=') || is_unusual_operator(byte)
}

/// A character that no operator of standard SQL has.
#[inline]
fn is_unusual_operator(byte: u8) -> bool {
    matches!(byte, b'~' | b'!' | b'@' | b'#' | b'%' | b'^' | b'&' | b'|' | b'`' | b'?')
}

#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// After a closing quote: the length up to and including a quote that continues the string, which
/// needs a line break before it.
pub fn continuation(rest: &[u8]) -> Option<usize> {
    let (mut on_new_line, mut in_comment) = (false, false);
    for (index, &byte) in rest.iter().enumerate() {
        match byte {
            b'\n' | b'\r' => (on_new_line, in_comment) = (true, false),
            _ if in_comment || is_space(byte) => {}
            b'-' if rest.get(index + 1) == Some(&b'-') => in_comment = true,
            _ => return (byte == b'\'' && on_new_line).then_some(index + 1),
        }
    }
    None
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str, dialect: Dialect) -> Self {
        Self { sql, position: 0, signs_end: 0, dialect, is_in_code_comment: false, name_end: usize::MAX - 1 }
    }

    /// Zero at the end.
    #[inline]
    fn at(&self, index: usize) -> u8 {
        self.sql.as_bytes().get(index).copied().unwrap_or(0)
    }

    #[inline]
    fn run(&self, mut index: usize, accept: impl Fn(u8) -> bool) -> usize {
        while index < self.sql.len() && accept(self.at(index)) {
            index += 1;
        }
        index
    }

    #[cold]
    fn fault(&self, message: &str, end: usize) -> Error {
        error!(SYNTAX_ERROR, "{message} at or near \"{}\"", &self.sql[self.position..end]).at(self.position)
    }

    #[inline]
    pub fn next_token(&mut self) -> Result<Token> {
        if self.dialect.is_mysql() {
            return self.next_mysql_token();
        }
        self.skip_space()?;
        let start = self.position;
        let (kind, end) = match (self.at(start), self.at(start + 1)) {
            _ if start == self.sql.len() => (Kind::End, start),
            (b'\'', _) => (Kind::String, self.string_end(start + 1, false)?),
            (b'e' | b'E', b'\'') => (Kind::String, self.string_end(start + 2, true)?),
            (b'n' | b'N' | b'b' | b'B' | b'x' | b'X', b'\'') => {
                (Kind::String, self.string_end(start + 2, false)?)
            }
            (b'u' | b'U', b'&') if self.at(start + 2) == b'\'' => {
                (Kind::String, self.with_escape_clause(self.string_end(start + 3, false)?)?)
            }
            (b'u' | b'U', b'&') if self.at(start + 2) == b'"' => {
                (Kind::QuotedName, self.with_escape_clause(self.name_end(start + 3)?)?)
            }
            (b'"', _) => (Kind::QuotedName, self.name_end(start + 1)?),
            (first, _) if starts_word(first) => (Kind::Word, self.word_end(start)),
            (b'0'..=b'9', _) | (b'.', b'0'..=b'9') => self.number(start)?,
            (b'$', b'0'..=b'9') => {
                (Kind::Param, self.without_junk(self.digits_end(start + 1, 10), "parameter")?)
            }
            (b'$', _) => self.dollar_string(start)?,
            (b':', b':' | b'=') => (Kind::Punctuation, start + 2),
            (first, _) if is_operator(first) => (Kind::Operator, self.operator_end(start)),
            _ => (Kind::Punctuation, start + 1),
        };
        self.position = end;
        Ok(Token { kind, start, end })
    }

    /// After an error, steps past it, unless it is an open quote or comment that more text could close.
    pub fn skip_fault(&mut self) -> bool {
        self.position += match (self.at(self.position), self.at(self.position + 1)) {
            (b'"', b'"') if self.at(self.position + 2) != b'"' => 2,
            (b'0'..=b'9' | b'.', _) | (b'$', b'0'..=b'9') => 1,
            _ => return false,
        };
        true
    }

    #[inline]
    fn skip_space(&mut self) -> Result<()> {
        loop {
            self.position = self.run(self.position, is_space);
            self.position = match (self.at(self.position), self.at(self.position + 1)) {
                (b'-', b'-') => self.run(self.position, |byte| !matches!(byte, b'\n' | b'\r')),
                (b'/', b'*') => self.comment_end()?,
                _ => return Ok(()),
            };
        }
    }

    /// These comments nest.
    fn comment_end(&self) -> Result<usize> {
        let (mut index, mut depth) = (self.position + 2, 1);
        while depth > 0 {
            (index, depth) = match (self.at(index), self.at(index + 1)) {
                _ if index >= self.sql.len() => {
                    return Err(self.fault("unterminated /* comment", self.sql.len()));
                }
                (b'/', b'*') => (index + 2, depth + 1),
                (b'*', b'/') => (index + 2, depth - 1),
                _ => (index + 1, depth),
            };
        }
        Ok(index)
    }

    #[inline]
    fn word_end(&self, start: usize) -> usize {
        self.run(start, |byte| starts_word(byte) || byte.is_ascii_digit() || byte == b'$')
    }

    fn string_end(&self, mut index: usize, backslashes: bool) -> Result<usize> {
        loop {
            index = self.run(index, |byte| byte != b'\'' && !(backslashes && byte == b'\\'));
            index += match (self.at(index), self.at(index + 1)) {
                _ if index >= self.sql.len() => {
                    return Err(self.fault("unterminated quoted string", self.sql.len()));
                }
                (b'\\', _) | (_, b'\'') => 2,
                _ => match continuation(&self.sql.as_bytes()[index + 1..]) {
                    Some(length) => length + 1,
                    None => return Ok(index + 1),
                },
            };
        }
    }

    /// A `UESCAPE 'c'` after `U&` quotes is part of their token.
    fn with_escape_clause(&self, end: usize) -> Result<usize> {
        let word = self.run(end, is_space);
        if !self.sql[word..self.word_end(word)].eq_ignore_ascii_case("uescape") {
            return Ok(end);
        }
        let quote = self.run(self.word_end(word), is_space);
        match self.sql.as_bytes()[quote..] {
            [b'\'', mark, b'\'', ..]
                if mark.is_ascii_graphic() && !mark.is_ascii_hexdigit() && !b"+'\"".contains(&mark) =>
            {
                Ok(quote + 3)
            }
            _ => Err(self.fault("invalid Unicode escape character", quote)),
        }
    }

    fn name_end(&self, start: usize) -> Result<usize> {
        let mut index = start;
        loop {
            index = self.run(index, |byte| byte != b'"');
            match self.at(index + 1) {
                _ if index >= self.sql.len() => {
                    return Err(self.fault("unterminated quoted identifier", index));
                }
                b'"' => index += 2,
                _ if index == start => return Err(self.fault("zero-length delimited identifier", index + 1)),
                _ => return Ok(index + 1),
            }
        }
    }

    fn dollar_string(&self, start: usize) -> Result<(Kind, usize)> {
        let tag_end = self.run(start + 1, |byte| starts_word(byte) || byte.is_ascii_digit());
        if self.at(tag_end) != b'$' {
            return Ok((Kind::Punctuation, start + 1));
        }
        let tag = &self.sql[start..=tag_end];
        let length = self.sql[tag_end + 1..].find(tag);
        let length = length.ok_or_else(|| self.fault("unterminated dollar-quoted string", self.sql.len()))?;
        Ok((Kind::String, start + length + 2 * tag.len()))
    }

    /// Takes an underscore only together with a digit after it.
    #[inline]
    fn digits_end(&self, mut index: usize, radix: u32) -> usize {
        let is_digit = |byte: u8| char::from(byte).is_digit(radix);
        loop {
            index = self.run(index, is_digit);
            if self.at(index) != b'_' || !is_digit(self.at(index + 1)) {
                return index;
            }
            index += 1;
        }
    }

    #[inline]
    fn number(&self, start: usize) -> Result<(Kind, usize)> {
        let radix = match (self.at(start), self.at(start + 1) | 0x20) {
            (b'0', b'x') => 16,
            (b'0', b'o') => 8,
            (b'0', b'b') => 2,
            _ => 10,
        };
        let whole_end = match radix {
            10 => self.digits_end(start, 10),
            _ => Some(self.digits_end(start + 2, radix)).filter(|&end| end > start + 2).unwrap_or(start + 1),
        };
        let mut end = whole_end;
        if radix == 10 && self.at(end) == b'.' && self.at(end + 1) != b'.' {
            end = if self.at(end + 1).is_ascii_digit() { self.digits_end(end + 1, 10) } else { end + 1 };
        }
        if radix == 10 && self.at(end) | 0x20 == b'e' {
            let digits = end + 1 + usize::from(matches!(self.at(end + 1), b'+' | b'-'));
            if self.at(digits).is_ascii_digit() {
                end = self.digits_end(digits, 10);
            }
        }
        let kind = if end == whole_end { Kind::Integer } else { Kind::Decimal };
        Ok((kind, self.without_junk(end, "numeric literal")?))
    }

    #[inline]
    fn without_junk(&self, end: usize, what: &str) -> Result<usize> {
        if starts_word(self.at(end)) {
            return Err(self.fault(&format!("trailing junk after {what}"), self.word_end(end)));
        }
        Ok(end)
    }

    /// An operator stops before a comment. It ends in a sign only if it has an unusual character,
    /// so that `a<-1` compares.
    #[inline]
    fn operator_end(&mut self, start: usize) -> usize {
        let mut end = start + 1;
        if start < self.signs_end {
            return end;
        }
        while is_operator(self.at(end))
            && !matches!((self.at(end), self.at(end + 1)), (b'-', b'-') | (b'/', b'*'))
        {
            end += 1;
        }
        if !self.sql.as_bytes()[start..end].iter().copied().any(is_unusual_operator) {
            self.signs_end = end;
            while end > start + 1 && matches!(self.at(end - 1), b'+' | b'-') {
                end -= 1;
            }
        }
        end
    }
}
