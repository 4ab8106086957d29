//! Escapes that give a character by its number.

use crate::{Error, Result, SqlState, error};

/// The value and count of up to `limit` leading digits.
pub fn digits(text: &[u8], radix: u32, limit: usize) -> (u32, usize) {
    let values = text.iter().take(limit).map_while(|&byte| char::from(byte).to_digit(radix));
    values.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

fn exact_hex(text: &[u8], width: usize) -> Option<(u32, &[u8])> {
    let (value, count) = digits(text, 16, width);
    (count == width).then(|| (value, &text[width..]))
}

/// Gives the number in one escape, and the text after it.
pub type ReadCode = fn(&[u8]) -> Option<(u32, &[u8])>;

/// How one kind of text writes its escapes, and what it reports for a bad one.
pub struct Escapes {
    pub mark: u8,
    pub read: ReadCode,
    pub malformed: SqlState,
    pub out_of_range: SqlState,
}

impl Escapes {
    /// Reads one escape after its mark, or two if they are a surrogate pair.
    pub fn code_point<'a>(&self, text: &'a [u8]) -> Result<(char, &'a [u8])> {
        let (mut code, mut rest) =
            (self.read)(text).ok_or_else(|| Error::new(self.malformed, "invalid Unicode escape"))?;
        if (0xD800..0xDC00).contains(&code)
            && let Some((low @ 0xDC00..0xE000, after)) = rest.strip_prefix(&[self.mark]).and_then(self.read)
        {
            (code, rest) = (0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00), after);
        }
        match char::from_u32(code) {
            Some(character) if code != 0 => Ok((character, rest)),
            _ if (0xD800..0xE000).contains(&code) => {
                Err(error!(SYNTAX_ERROR, "invalid Unicode surrogate pair"))
            }
            _ => Err(Error::new(self.out_of_range, "invalid Unicode escape value")),
        }
    }

    /// Replaces every escape. A doubled mark stands for itself.
    pub fn expand(&self, mut text: &str) -> Result<String> {
        let mut result = String::new();
        while let Some((plain, escape)) = text.split_once(char::from(self.mark)) {
            let (character, rest) = match escape.as_bytes() {
                [first, rest @ ..] if *first == self.mark => (char::from(self.mark), rest),
                other => self.code_point(other)?,
            };
            result.push_str(plain);
            result.push(character);
            text = &escape[escape.len() - rest.len()..];
        }
        Ok(result + text)
    }
}

/// `XXXX` or `+XXXXXX`
pub fn standard_code(text: &[u8]) -> Option<(u32, &[u8])> {
    text.strip_prefix(b"+").map_or_else(|| exact_hex(text, 4), |hex| exact_hex(hex, 6))
}

/// `uXXXX` or `UXXXXXXXX`
pub fn lettered_code(text: &[u8]) -> Option<(u32, &[u8])> {
    match text {
        [b'u', hex @ ..] => exact_hex(hex, 4),
        [b'U', hex @ ..] => exact_hex(hex, 8),
        _ => None,
    }
}
