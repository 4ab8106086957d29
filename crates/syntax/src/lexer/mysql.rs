//! MySQL's tokens and comments.

use twill_types::{Result, SqlMode};

use super::{Kind, Lexer, Token, is_space, starts_word};

/// `/*!NNNNN ... */` is code for a server of that version or later.
const VERSION: u32 = 80_400;
const LONG_OPERATORS: [&str; 12] = ["<=>", "->>", "<=", ">=", "<>", "!=", "<<", ">>", "&&", "||", ":=", "->"];

#[inline]
fn in_word(byte: u8) -> bool {
    starts_word(byte) || byte.is_ascii_digit() || byte == b'$'
}

impl Lexer<'_> {
    #[inline]
    pub(super) fn next_mysql_token(&mut self) -> Result<Token> {
        self.skip_mysql_space()?;
        let start = self.position;
        let follows_dot = start == self.name_end + 1 && self.at(self.name_end) == b'.';
        let (kind, end) = match (self.at(start), self.at(start + 1)) {
            _ if start == self.sql.len() => (Kind::End, start),
            (first, _) if follows_dot && in_word(first) => (Kind::Word, self.run(start, in_word)),
            (b'`', _) => (Kind::QuotedName, self.quoted_end(start, false)?),
            (b'"', _) if self.dialect.has(SqlMode::ANSI_QUOTES) => {
                (Kind::QuotedName, self.quoted_end(start, false)?)
            }
            (b'\'' | b'"', _) => (Kind::String, self.quoted_end(start, true)?),
            (b'n' | b'N', b'\'') => (Kind::String, self.quoted_end(start + 1, true)?),
            (b'b' | b'B' | b'x' | b'X', b'\'') => (Kind::Bytes, self.quoted_end(start + 1, false)?),
            (b'.', b'0'..=b'9') if start != self.name_end => self.mysql_number(start),
            (b'0'..=b'9', _) => self.mysql_number(start),
            (first, _) if in_word(first) => (Kind::Word, self.run(start, in_word)),
            (b'@', b'\'' | b'"' | b'`') => (Kind::Variable, self.quoted_end(start + 1, false)?),
            (b'@', second) => {
                let name = start + 1 + usize::from(second == b'@');
                (Kind::Variable, self.run(name, |byte| in_word(byte) || byte == b'.'))
            }
            (b'?', _) => (Kind::Param, start + 1),
            (b'(' | b')' | b',' | b'.' | b';', _) => (Kind::Punctuation, start + 1),
            (first, _) => match LONG_OPERATORS.iter().find(|own| self.sql[start..].starts_with(**own)) {
                Some(own) => (Kind::Operator, start + own.len()),
                None if b"+-*/%<>=!~^&|".contains(&first) => (Kind::Operator, start + 1),
                None => (Kind::Punctuation, start + 1),
            },
        };
        if matches!(kind, Kind::Word | Kind::QuotedName) {
            self.name_end = end;
        }
        self.position = end;
        Ok(Token { kind, start, end })
    }

    #[inline]
    fn skip_mysql_space(&mut self) -> Result<()> {
        loop {
            let at = self.run(self.position, is_space);
            self.position = at;
            self.position = match (self.at(at), self.at(at + 1)) {
                (b'-', b'-') if self.at(at + 2) <= b' ' => self.run(at, |byte| byte != b'\n'),
                (b'#', _) => self.run(at, |byte| byte != b'\n'),
                (b'*', b'/') if std::mem::take(&mut self.is_in_code_comment) => at + 2,
                (b'/', b'*') => self.mysql_comment(at)?,
                _ => return Ok(()),
            };
        }
    }

    /// Where reading goes on: at the code in the comment, or after it.
    fn mysql_comment(&mut self, start: usize) -> Result<usize> {
        if self.at(start + 2) == b'!' {
            let digits_end = self.run(start + 3, |byte| byte.is_ascii_digit());
            let version =
                self.sql[start + 3..digits_end].parse::<u32>().ok().filter(|_| digits_end - start >= 8);
            if version.is_none_or(|version| version <= VERSION) {
                self.is_in_code_comment = true;
                return Ok(if version.is_some() { digits_end } else { start + 3 });
            }
        }
        let length = self.sql[start + 2..].find("*/");
        Ok(start + 4 + length.ok_or_else(|| self.fault("unterminated /* comment", self.sql.len()))?)
    }

    fn quoted_end(&self, open: usize, is_string: bool) -> Result<usize> {
        let (quote, escapes) = (self.at(open), is_string && !self.dialect.has(SqlMode::NO_BACKSLASH_ESCAPES));
        let mut index = open + 1;
        loop {
            index = self.run(index, |byte| byte != quote && !(escapes && byte == b'\\'));
            if index >= self.sql.len() {
                return Err(self.fault("unterminated quotes", self.sql.len()));
            }
            if self.at(index) == quote && self.at(index + 1) != quote {
                return Ok(index + 1);
            }
            index += 2;
        }
    }

    /// Digits that run on into letters are a name.
    #[inline]
    fn mysql_number(&self, start: usize) -> (Kind, usize) {
        let digits_end = |from| self.run(from, |byte| byte.is_ascii_digit());
        let whole_end = digits_end(start);
        let mut end = if self.at(whole_end) == b'.' { digits_end(whole_end + 1) } else { whole_end };
        let exponent = end + 1 + usize::from(matches!(self.at(end + 1), b'+' | b'-'));
        if self.at(end) | 0x20 == b'e' && self.at(exponent).is_ascii_digit() {
            end = digits_end(exponent);
        }
        if end > whole_end || !in_word(self.at(end)) {
            return (if end > whole_end { Kind::Decimal } else { Kind::Integer }, end);
        }
        let end = self.run(start, in_word);
        let is_bytes = match &self.sql.as_bytes()[start..end] {
            [b'0', b'x', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit),
            [b'0', b'b', digits @ ..] => {
                !digits.is_empty() && digits.iter().all(|digit| matches!(digit, b'0' | b'1'))
            }
            _ => false,
        };
        (if is_bytes { Kind::Bytes } else { Kind::Word }, end)
    }
}
