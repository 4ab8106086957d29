//! A statement's literal-free form, by which plain text finds its cached plan.
//!
//! The key holds every token followed by a zero byte, with a literal replaced by its class. Two texts
//! with the same key parse to the same tree, apart from offsets and what comes from literals.

use std::borrow::Cow;

use twill_types::Result;

use crate::lexer::{Kind, Lexer};
use crate::{Dialect, literal};

/// The type that a literal starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralClass {
    Int4 = 1,
    Int8,
    /// A larger integer, or one with a point or an exponent.
    Number,
    String,
    /// In MySQL, a number with an exponent.
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Literal {
    pub class: LiteralClass,
    /// The same as that of its expression in the tree.
    pub offset: usize,
    pub end: usize,
    dialect: Dialect,
}

impl Literal {
    /// What the tree would hold: a number in plain decimal, or a string's contents.
    #[inline]
    pub fn text<'a>(&self, sql: &'a str) -> Result<Cow<'a, str>> {
        let token = &sql[self.offset..self.end];
        let text = if self.class == LiteralClass::String {
            literal::string(token, self.dialect)
        } else {
            literal::number(token)
        };
        text.map_err(|error| error.at(self.offset))
    }
}

/// Replaces the contents of `key` and `literals`. False if the text is not one statement, or does not lex.
pub fn fingerprint(sql: &str, dialect: Dialect, key: &mut Vec<u8>, literals: &mut Vec<Literal>) -> bool {
    key.clear();
    literals.clear();
    let (mut lexer, mut ended, mut previous_end) = (Lexer::new(sql, dialect), false, 0);
    while let Ok(token) = lexer.next_token() {
        let text = &sql.as_bytes()[token.start..token.end];
        let class = match (token.kind, text) {
            (Kind::End, _) => return !key.is_empty(),
            (Kind::Punctuation, b";") => {
                ended = true;
                continue;
            }
            _ if ended => return false,
            (Kind::Integer, _) => Some(integer_class(&sql[token.start..token.end])),
            (Kind::Decimal, _) if dialect.is_mysql() && text.iter().any(|byte| byte | 0x20 == b'e') => {
                Some(LiteralClass::Float)
            }
            (Kind::Decimal, _) => Some(LiteralClass::Number),
            (Kind::String, _) => {
                // These prefixes give the string a type.
                key.extend(
                    Some(text[0].to_ascii_lowercase()).filter(|prefix| matches!(prefix, b'n' | b'b' | b'x')),
                );
                Some(LiteralClass::String)
            }
            _ => None,
        };
        // MySQL names a result's column by its text, spaces included.
        let gap = &sql.as_bytes()[std::mem::replace(&mut previous_end, token.end)..token.start];
        if dialect.is_mysql() && gap.iter().all(u8::is_ascii_whitespace) {
            key.extend_from_slice(gap);
        }
        match class {
            Some(class) => {
                key.push(class as u8);
                literals.push(Literal { class, offset: token.start, end: token.end, dialect });
            }
            None if text[0].is_ascii_control() => return false,
            None => key.extend_from_slice(text),
        }
        key.push(0);
    }
    false
}

#[inline]
fn integer_class(token: &str) -> LiteralClass {
    // Nine characters hold no more than 32 bits in any radix.
    if token.len() <= 9 {
        return LiteralClass::Int4;
    }
    match literal::number(token).ok().and_then(|decimal| decimal.parse::<i64>().ok()) {
        Some(value) if value <= i32::MAX.into() => LiteralClass::Int4,
        Some(_) => LiteralClass::Int8,
        None => LiteralClass::Number,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(sql: &str) -> Option<(Vec<u8>, Vec<String>)> {
        let (mut key, mut literals) = (Vec::new(), Vec::new());
        fingerprint(sql, Dialect::Postgres, &mut key, &mut literals)
            .then(|| (key, literals.iter().map(|literal| literal.text(sql).unwrap().into_owned()).collect()))
    }

    #[test]
    fn only_literals_of_one_class_share_a_key() {
        let (key, literals) = of("select 0x1_0, 'it''s', 1e3 -- note\n;").unwrap();
        assert_eq!(literals, ["16", "it's", "1e3"]);
        assert_eq!(of("select 7,$a$x$a$,  2.5").unwrap().0, key);
        for other in ["select 2147483648, '', 1.0", "select 1, N'', 1.0", "select 1, \"x\", 1.0"] {
            assert_ne!(of(other).unwrap().0, key);
        }
    }

    #[test]
    fn refuses_all_but_one_statement() {
        for sql in ["", ";", "select 1; select 2", "select 'open", "select \u{1}"] {
            assert_eq!(of(sql), None);
        }
    }
}
