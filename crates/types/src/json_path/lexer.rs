//! The tokens of a path. Strings and numbers are written as in JavaScript.

use crate::{Decimal, Error, Result, bail, error};

const SYMBOLS: [&str; 28] = [
    "&&", "||", "**", "==", "!=", "<>", "<=", ">=", "<", ">", "!", "$", "@", ".", ",", "?", "(", ")", "[",
    "]", "{", "}", "+", "-", "*", "/", "%", ":",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Symbol(&'static str),
    Word(String),
    String(String),
    Variable(String),
    Number { value: Decimal, is_whole: bool },
}

pub fn syntax_error(place: &str) -> Error {
    error!(SYNTAX_ERROR, "syntax error {place} of jsonpath input")
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '\r' | '\u{c}')
}

fn is_in_word(character: char) -> bool {
    !is_space(character) && !"?%$.[]{}()|&!=<>@#,*:-+/\"".contains(character)
}

struct Lexer<'a> {
    rest: &'a str,
}

pub fn tokens(text: &str) -> Result<Vec<Token>> {
    let (mut lexer, mut tokens) = (Lexer { rest: text }, Vec::new());
    loop {
        lexer.rest = lexer.rest.trim_start_matches(is_space);
        if lexer.eat("/*") {
            lexer.rest = lexer.rest.split_once("*/").ok_or_else(|| syntax_error("in a comment"))?.1;
        } else if lexer.rest.is_empty() {
            return Ok(tokens);
        } else {
            tokens.push(lexer.token()?);
        }
    }
}

impl<'a> Lexer<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> Error {
        match self.rest.chars().next() {
            Some(character) => syntax_error(&format!("at or near \"{character}\"")),
            None => syntax_error("at end"),
        }
    }

    fn next_char(&mut self) -> Result<char> {
        let character = self.rest.chars().next().ok_or_else(|| self.unexpected())?;
        self.rest = &self.rest[character.len_utf8()..];
        Ok(character)
    }

    fn token(&mut self) -> Result<Token> {
        if self.rest.strip_prefix('.').unwrap_or(self.rest).starts_with(|first: char| first.is_ascii_digit())
        {
            return self.number();
        }
        if self.rest.strip_prefix('$').is_some_and(|name| name.starts_with(|c| c == '"' || is_in_word(c))) {
            self.eat("$");
            return if self.eat("\"") { self.quoted() } else { self.text(is_in_word) }.map(Token::Variable);
        }
        if self.eat("\"") {
            return self.quoted().map(Token::String);
        }
        match SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) {
            Some(symbol) => Ok(Token::Symbol(symbol)),
            None if self.rest.starts_with(is_in_word) => self.text(is_in_word).map(Token::Word),
            None => Err(self.unexpected()),
        }
    }

    fn quoted(&mut self) -> Result<String> {
        let text = self.text(|character| character != '"')?;
        self.next_char().map(|_| text)
    }

    fn text(&mut self, continues: fn(char) -> bool) -> Result<String> {
        let mut text = String::new();
        while self.rest.starts_with(continues) {
            text.push(match self.next_char()? {
                '\\' => self.escape()?,
                plain => plain,
            });
        }
        Ok(text)
    }

    fn escape(&mut self) -> Result<char> {
        let code = match self.next_char()? {
            'b' => 8,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            'x' => self.hex(2)?,
            'u' => match self.code_unit()? {
                high @ 0xD800..0xDC00 if self.eat("\\u") => match self.code_unit()? {
                    low @ 0xDC00..0xE000 => 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF),
                    _ => high,
                },
                code => code,
            },
            plain => plain.into(),
        };
        if code == 0 {
            bail!(UNTRANSLATABLE_CHARACTER, "unsupported Unicode escape sequence");
        }
        char::from_u32(code).ok_or_else(|| error!(INVALID_TEXT, "invalid input syntax for type jsonpath"))
    }

    fn code_unit(&mut self) -> Result<u32> {
        if !self.eat("{") {
            return self.hex(4);
        }
        let length = self.rest.find('}').filter(|length| (1..=6).contains(length));
        let code = self.hex(length.ok_or_else(|| self.unexpected())?)?;
        self.next_char().map(|_| code)
    }

    fn hex(&mut self, length: usize) -> Result<u32> {
        (0..length).try_fold(0, |code, _| {
            Ok(code << 4 | self.next_char()?.to_digit(16).ok_or_else(|| syntax_error("in an escape"))?)
        })
    }

    /// Single underscores may stand between digits.
    fn digits(&mut self, radix: u32) -> &'a str {
        let (start, is_digit) = (self.rest, |character: char| character.is_digit(radix));
        while self.rest.starts_with(is_digit) {
            self.rest = &self.rest[1..];
            self.rest =
                self.rest.strip_prefix('_').filter(|rest| rest.starts_with(is_digit)).unwrap_or(self.rest);
        }
        &start[..start.len() - self.rest.len()]
    }

    fn number(&mut self) -> Result<Token> {
        let (start, mut is_whole) = (self.rest, true);
        let prefixes = [("0x", 16), ("0X", 16), ("0o", 8), ("0O", 8), ("0b", 2), ("0B", 2)];
        let mut is_valid = match prefixes.into_iter().find(|(prefix, _)| self.eat(prefix)) {
            Some((_, radix)) => !self.digits(radix).is_empty(),
            None => {
                let mut is_valid = !matches!(self.digits(10).as_bytes(), [b'0', _, ..]);
                if self.eat(".") {
                    self.digits(10);
                    is_whole = false;
                }
                if self.eat("e") || self.eat("E") {
                    let _ = self.eat("+") || self.eat("-");
                    is_valid &= !self.digits(10).is_empty();
                    is_whole = false;
                }
                is_valid
            }
        };
        is_valid &= !self.rest.starts_with(is_in_word);
        let text = &start[..start.len() - self.rest.len()];
        if !is_valid {
            return Err(syntax_error(&format!("after the number \"{text}\"")));
        }
        Ok(Token::Number { value: Decimal::parse(text)?, is_whole })
    }
}
