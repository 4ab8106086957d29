//! The text of arrays, as in `[0:1]={a,"b c"}`, and of rows, as in `(1,"b c",)`.

use std::iter::Peekable;
use std::str::Chars;

use super::trim_space;
use crate::list::MAX_DIMENSIONS;
use crate::{Dimension, Error, List, Result, Style, Type, Value, bail, error};

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

struct ArrayReader<'a> {
    text: &'a str,
    rest: Peekable<Chars<'a>>,
    /// For each depth, once a list has ended there.
    lengths: [Option<usize>; MAX_DIMENSIONS],
    /// The depth of the elements, once one is seen.
    depth: Option<usize>,
    items: Vec<Value>,
    parse: &'a dyn Fn(&str) -> Result<Value>,
}

impl ArrayReader<'_> {
    fn malformed(&self) -> Error {
        error!(INVALID_TEXT, "malformed array literal: \"{}\"", self.text)
    }

    fn peek(&mut self) -> Option<char> {
        while self.rest.next_if(|c| is_space(*c)).is_some() {}
        self.rest.peek().copied()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.rest.next().is_some()
    }

    fn expect(&mut self, wanted: char) -> Result<()> {
        if self.eat(wanted) { Ok(()) } else { Err(self.malformed()) }
    }

    fn bound(&mut self) -> Result<i32> {
        let digits: String =
            std::iter::from_fn(|| self.rest.next_if(|c| matches!(c, '0'..='9' | '+' | '-'))).collect();
        digits.parse().map_err(|_| match digits.parse::<i128>() {
            Ok(_) => error!(PROGRAM_LIMIT_EXCEEDED, "array bound is out of integer range"),
            Err(_) => self.malformed(),
        })
    }

    fn declared_dimensions(&mut self) -> Result<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        while self.eat('[') {
            let first = self.bound()?;
            let (lower, upper) = if self.eat(':') { (first, self.bound()?) } else { (1, first) };
            self.expect(']')?;
            if upper < lower {
                bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
            }
            dimensions.push(Dimension { length: upper.abs_diff(lower) as usize + 1, lower });
            Dimension::count(&dimensions)?;
        }
        if !dimensions.is_empty() {
            self.expect('=')?;
        }
        Ok(dimensions)
    }

    fn list(&mut self, depth: usize) -> Result<()> {
        self.expect('{')?;
        if depth == MAX_DIMENSIONS {
            Dimension::count(&[Dimension { length: 1, lower: 1 }; MAX_DIMENSIONS + 1])?;
        }
        let mut length = 0;
        while !self.eat('}') {
            if length > 0 {
                self.expect(',')?;
            }
            length += 1;
            if self.peek() == Some('{') {
                self.list(depth + 1)?;
            } else if *self.depth.get_or_insert(depth) == depth {
                let item = self.element()?;
                self.items.push(item);
            } else {
                return Err(self.malformed());
            }
        }
        if *self.lengths[depth].get_or_insert(length) == length { Ok(()) } else { Err(self.malformed()) }
    }

    fn element(&mut self) -> Result<Value> {
        let quoted = self.eat('"');
        // Unquoted spaces at the end are no part of the element.
        let (mut text, mut kept, mut escaped) = (String::new(), 0, false);
        while quoted || !matches!(self.rest.peek(), Some(',' | '}')) {
            match self.rest.next() {
                Some('"') if quoted => return (self.parse)(&text),
                Some('\\') => {
                    text.push(self.rest.next().ok_or_else(|| self.malformed())?);
                    (kept, escaped) = (text.len(), true);
                }
                Some(c) if quoted || !matches!(c, '"' | '{') => {
                    text.push(c);
                    kept = if is_space(c) { kept } else { text.len() };
                }
                _ => return Err(self.malformed()),
            }
        }
        match &text[..kept] {
            "" => Err(self.malformed()),
            text if !escaped && text.eq_ignore_ascii_case("null") => Ok(Value::Null),
            text => (self.parse)(text),
        }
    }
}

pub fn parse_array(text: &str, parse: &dyn Fn(&str) -> Result<Value>) -> Result<Value> {
    let rest = text.chars().peekable();
    let mut reader =
        ArrayReader { text, rest, lengths: [None; MAX_DIMENSIONS], depth: None, items: Vec::new(), parse };
    let declared = reader.declared_dimensions()?;
    reader.list(0)?;
    let found: Vec<_> =
        reader.lengths.iter().flatten().map(|&length| Dimension { length, lower: 1 }).collect();
    let agrees = declared.is_empty() || declared.iter().map(|d| d.length).eq(found.iter().map(|d| d.length));
    if reader.peek().is_some() || !agrees || Dimension::count(&found)? != reader.items.len() {
        return Err(reader.malformed());
    }
    Ok(Value::shaped(reader.items, if declared.is_empty() { found } else { declared }))
}

/// Reads a field of a row or a bound of a range, up to one of `ends`. `Some(None)` is an absent one.
pub(crate) fn field(rest: &mut Peekable<Chars>, ends: &[char]) -> Option<Option<String>> {
    let (mut text, mut quoted) = (None::<String>, false);
    while quoted || !ends.contains(rest.peek()?) {
        let text = text.get_or_insert_default();
        match rest.next()? {
            '\\' => text.push(rest.next()?),
            '"' if quoted && rest.next_if_eq(&'"').is_some() => text.push('"'),
            '"' => quoted = !quoted,
            plain => text.push(plain),
        }
    }
    Some(text)
}

pub(super) fn parse_record(
    text: &str,
    ty: Type,
    parse: &dyn Fn(&str, Type) -> Result<Value>,
) -> Result<Value> {
    let malformed = || error!(INVALID_TEXT, "malformed record literal: \"{text}\"");
    let mut rest = trim_space(text).strip_prefix('(').ok_or_else(malformed)?.chars().peekable();
    let mut values = Vec::new();
    for (_, ty) in ty.fields() {
        if !values.is_empty() && rest.next() != Some(',') {
            return Err(malformed());
        }
        let text = field(&mut rest, &[',', ')']).ok_or_else(malformed)?;
        values.push(text.map_or(Ok(Value::Null), |text| parse(&text, *ty))?);
    }
    if rest.eq([')']) { Ok(Value::record(values)) } else { Err(malformed()) }
}

/// Quotes what was written from `start` on, if it is empty or has a space or one of `special`.
pub(crate) fn quote_from(start: usize, special: &[u8], escape: fn(u8) -> u8, out: &mut Vec<u8>) {
    let is_special =
        |byte: &u8| special.contains(byte) || b"\"\\".contains(byte) || is_space(char::from(*byte));
    if out.len() == start || out[start..].iter().any(is_special) {
        let plain = out.split_off(start);
        out.push(b'"');
        for byte in plain {
            out.extend(matches!(byte, b'"' | b'\\').then(|| escape(byte)));
            out.push(byte);
        }
        out.push(b'"');
    }
}

pub(super) fn write(list: &List, ty: Type, style: &Style, out: &mut Vec<u8>) {
    match (ty, ty.element()) {
        (Type::Array(_), Some(element)) => {
            if list.dimensions.iter().any(|dimension| dimension.lower != 1) {
                out.extend(list.bounds_text().bytes().chain([b'=']));
            }
            write_elements(&list.items, &list.dimensions, element, style, out);
        }
        (_, Some(element)) => {
            for (place, item) in list.items.iter().enumerate() {
                out.extend((place > 0).then_some(b' '));
                super::format(item, element, style, out);
            }
        }
        (Type::Reg(_), _) => out.extend_from_slice(list.items[1].as_str().as_bytes()),
        _ => {
            out.push(b'(');
            for (place, (item, (_, ty))) in list.items.iter().zip(ty.fields()).enumerate() {
                out.extend((place > 0).then_some(b','));
                if !item.is_null() {
                    let start = out.len();
                    super::format(item, *ty, style, out);
                    quote_from(start, b"(),", |byte| byte, out);
                }
            }
            out.push(b')');
        }
    }
}

fn write_elements(items: &[Value], dimensions: &[Dimension], ty: Type, style: &Style, out: &mut Vec<u8>) {
    out.push(b'{');
    if let Some((outer, inner)) = dimensions.split_first() {
        for (place, part) in items.chunks(items.len() / outer.length).enumerate() {
            out.extend((place > 0).then_some(b','));
            let start = out.len();
            if !inner.is_empty() {
                write_elements(part, inner, ty, style, out);
            } else if part[0].is_null() {
                out.extend_from_slice(b"NULL");
            } else {
                super::format(&part[0], ty, style, out);
                let special: &[u8] = if out[start..].eq_ignore_ascii_case(b"null") { b"nN" } else { b"{}," };
                quote_from(start, special, |_| b'\\', out);
            }
        }
    }
    out.push(b'}');
}

impl List {
    /// As in `[1:2][0:4]`.
    pub fn bounds_text(&self) -> String {
        self.dimensions.iter().map(|own| format!("[{}:{}]", own.lower, own.upper())).collect()
    }
}
