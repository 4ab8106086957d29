//! Writes rows as COPY's lines.

use twill_types::{Style, Type, Value, text};

use super::options::Format;

/// The text format's control characters, each with the letter that follows the backslash.
pub(super) const ESCAPES: [(u8, u8); 6] =
    [(8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (11, b'v')];

pub(super) struct Line<'a> {
    format: &'a Format,
    columns: usize,
    line: Vec<u8>,
    field: Vec<u8>,
}

impl<'a> Line<'a> {
    pub fn new(format: &'a Format, columns: usize) -> Self {
        Self { format, columns, line: Vec::new(), field: Vec::new() }
    }

    pub fn header(&mut self, names: &[&str]) -> &[u8] {
        let names: Vec<_> = names.iter().map(Value::text).collect();
        self.write(names.iter().map(|name| (name, Type::Text)), &Style::DEFAULT, &[])
    }

    pub fn row<'v>(&mut self, values: impl Iterator<Item = (&'v Value, Type)>, style: &Style) -> &[u8] {
        self.write(values, style, &self.format.force_quote)
    }

    fn write<'v>(
        &mut self,
        values: impl Iterator<Item = (&'v Value, Type)>,
        style: &Style,
        force_quote: &[bool],
    ) -> &[u8] {
        self.line.clear();
        for (place, (value, ty)) in values.enumerate() {
            self.line.extend((place > 0).then_some(self.format.delimiter));
            if value.is_null() {
                self.line.extend_from_slice(self.format.null.as_bytes());
                continue;
            }
            self.field.clear();
            text::format(value, ty, style, &mut self.field);
            if self.format.csv { self.quoted(force_quote.get(place) == Some(&true)) } else { self.escaped() }
        }
        self.line.push(b'\n');
        &self.line
    }

    fn quoted(&mut self, always: bool) {
        let Format { delimiter, quote, escape, .. } = *self.format;
        let could_be_misread =
            self.field == self.format.null.as_bytes() || (self.columns == 1 && self.field == b"\\.");
        if !always
            && !could_be_misread
            && !self.field.iter().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(byte))
        {
            return self.line.extend_from_slice(&self.field);
        }
        self.line.push(quote);
        for byte in &self.field {
            self.line.extend([quote, escape].contains(byte).then_some(escape));
            self.line.push(*byte);
        }
        self.line.push(quote);
    }

    fn escaped(&mut self) {
        let is_special = |byte: &u8| *byte < b' ' || *byte == b'\\' || *byte == self.format.delimiter;
        for run in self.field.split_inclusive(is_special) {
            let (last, plain) = run.split_last().expect("a run is not empty");
            self.line.extend_from_slice(plain);
            match ESCAPES.iter().find(|(byte, _)| byte == last) {
                Some((_, letter)) => self.line.extend([b'\\', *letter]),
                None if *last == b'\\' || *last == self.format.delimiter => self.line.extend([b'\\', *last]),
                None => self.line.push(*last),
            }
        }
    }
}
