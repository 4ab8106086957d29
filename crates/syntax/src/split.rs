//! Finds where statements end in a script that arrives a piece at a time.

use crate::Dialect;
use crate::lexer::{Kind, Lexer};

/// Remembers how far it has read, so a long statement is not read again for each of its lines.
#[derive(Debug, Default)]
pub struct Splitter {
    dialect: Dialect,
    /// The start of the last whole token, which more text might extend.
    resume: usize,
    open_parentheses: usize,
}

impl Splitter {
    /// The length of the first statement with its semicolon, if that has arrived. Until then, each
    /// call must be given the same text with more at its end.
    pub fn statement_length(&mut self, text: &str) -> Option<usize> {
        let base = self.resume;
        let mut lexer = Lexer::new(&text[base..], self.dialect);
        loop {
            let token = match lexer.next_token() {
                Ok(token) if token.kind != Kind::End => token,
                Err(_) if lexer.skip_fault() => continue,
                _ => return None,
            };
            self.resume = base + if token.kind == Kind::Punctuation { token.end } else { token.start };
            match &text[base + token.start..base + token.end] {
                "(" => self.open_parentheses += 1,
                ")" => self.open_parentheses = self.open_parentheses.saturating_sub(1),
                ";" if self.open_parentheses == 0 => return Some(std::mem::take(&mut self.resume)),
                _ => {}
            }
        }
    }

    /// Whether the text holds nothing but space and finished comments.
    pub fn is_blank(&self, text: &str) -> bool {
        Lexer::new(text, self.dialect).next_token().is_ok_and(|token| token.kind == Kind::End)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_only_at_a_semicolon_of_its_own() {
        let (mut splitter, mut text) = (Splitter::default(), String::new());
        for line in ["select 1x, \"\", ';\n", ";' /* ;\n", "*/ (;) $$;\n", "$$ -- ;\n"] {
            text += line;
            assert_eq!(splitter.statement_length(&text), None);
        }
        assert_eq!(splitter.statement_length(&format!("{text}; select")), Some(text.len() + 1));
    }
}
