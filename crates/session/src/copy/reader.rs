//! Cuts COPY data into records, and records into fields.
//!
//! A CSV library will not do: COPY tells NULL from empty text by whether a field was quoted.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};
use twill_types::{Result, bail, error};

use super::options::Format;
use crate::Client;

const MAX_RECORD_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Lf,
    CrLf,
    Cr,
}

pub(super) struct Records<'a> {
    format: &'a Format,
    buffer: Vec<u8>,
    /// Where the record at hand starts, and how far it has been searched for its end.
    start: usize,
    searched: usize,
    quoted: bool,
    /// The first line's, which all must share.
    ending: Option<Ending>,
    exhausted: bool,
    pub line: u64,
}

fn decode(bytes: &[u8]) -> Result<&str> {
    let invalid = |at: usize| {
        error!(INVALID_ENCODING, "invalid byte sequence for encoding \"UTF8\": 0x{:02x}", bytes[at])
            .hint("Save the file as UTF-8, or name its encoding, as in COPY ... (ENCODING 'WIN1252').")
    };
    let text = str::from_utf8(bytes).map_err(|cause| invalid(cause.valid_up_to()))?;
    memchr(0, bytes).map_or(Ok(text), |at| Err(invalid(at)))
}

impl<'a> Records<'a> {
    pub fn new(format: &'a Format) -> Self {
        Self {
            format,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            quoted: false,
            ending: None,
            exhausted: false,
            line: 0,
        }
    }

    /// The next record, with the number of its last line.
    pub fn next(&mut self, client: &mut dyn Client) -> Result<Option<(u64, &str)>> {
        self.line += 1;
        let record = loop {
            if let Some(end) = self.find_end()? {
                break std::mem::replace(&mut self.start, self.searched)..end;
            }
            if self.exhausted {
                if self.start == self.buffer.len() {
                    return Ok(None);
                }
                self.searched = self.buffer.len();
                break std::mem::replace(&mut self.start, self.searched)..self.searched;
            }
            self.buffer.drain(..self.start);
            self.searched -= std::mem::take(&mut self.start);
            if self.buffer.len() > MAX_RECORD_BYTES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "a COPY line cannot be longer than 1 GiB");
            }
            let arrived = self.buffer.len();
            self.exhausted = !client.read_copy(&mut self.buffer)?;
            // The other encodings have one byte for each character, so no piece ends inside one.
            if self.format.encoding != twill_types::Encoding::UTF8 {
                let bytes = self.buffer.split_off(arrived);
                self.buffer.extend(self.format.encoding.decode(&bytes)?.as_bytes());
            }
        };
        if !self.format.csv && self.buffer[record.clone()] == *b"\\." {
            while !self.exhausted {
                self.buffer.clear();
                self.exhausted = !client.read_copy(&mut self.buffer)?;
            }
            (self.start, self.searched) = (self.buffer.len(), self.buffer.len());
            return Ok(None);
        }
        Ok(Some((self.line, decode(&self.buffer[record])?)))
    }

    /// Where the record's text ends, with `searched` after its line ending, or `None` if more is needed.
    fn find_end(&mut self) -> Result<Option<usize>> {
        let Format { csv, quote, escape, .. } = *self.format;
        loop {
            let rest = &self.buffer[self.searched..];
            let found = if self.quoted {
                memchr3(quote, escape, b'\n', rest)
            } else {
                memchr3(if csv { quote } else { b'\\' }, b'\n', b'\r', rest)
            };
            let Some(at) = found.map(|at| self.searched + at) else {
                self.searched = self.buffer.len();
                return Ok(None);
            };
            let (byte, next) = (self.buffer[at], self.buffer.get(at + 1).copied());
            if next.is_none() && !self.exhausted && byte != b'\n' {
                self.searched = at;
                return Ok(None);
            }
            self.searched = at + 1;
            match byte {
                b'\n' if self.quoted => self.line += 1,
                b'\n' => return self.ended(Ending::Lf, at),
                b'\r' if next == Some(b'\n') && self.ending != Some(Ending::Cr) => {
                    self.searched += 1;
                    return self.ended(Ending::CrLf, at);
                }
                b'\r' => return self.ended(Ending::Cr, at),
                _ if !csv => self.searched += usize::from(next.is_some()),
                _ if self.quoted && byte == escape && (next == Some(quote) || next == Some(escape)) => {
                    self.searched += 1
                }
                _ => self.quoted ^= byte == quote,
            }
        }
    }

    fn ended(&mut self, ending: Ending, at: usize) -> Result<Option<usize>> {
        if *self.ending.get_or_insert(ending) == ending {
            return Ok(Some(at));
        }
        let (kind, what) = (
            if self.format.csv { "unquoted" } else { "literal" },
            if ending == Ending::Lf { "newline" } else { "carriage return" },
        );
        Err(error!(BAD_COPY_FORMAT, "{kind} {what} found in data")
            .hint("All lines must end as the first one does."))
    }
}

enum Field {
    Null,
    InRecord(Range<usize>),
    Unescaped(Range<usize>),
}

#[derive(Default)]
pub(super) struct Fields {
    fields: Vec<Field>,
    unescaped: String,
    scratch: Vec<u8>,
}

impl Fields {
    pub fn count(&self) -> usize {
        self.fields.len()
    }

    #[inline]
    pub fn get<'a>(&'a self, place: usize, record: &'a str) -> Option<&'a str> {
        match &self.fields[place] {
            Field::Null => None,
            Field::InRecord(range) => Some(&record[range.clone()]),
            Field::Unescaped(range) => Some(&self.unescaped[range.clone()]),
        }
    }

    pub fn split(&mut self, record: &str, format: &Format) -> Result<()> {
        self.fields.clear();
        self.unescaped.clear();
        let (bytes, special, null) =
            (record.as_bytes(), if format.csv { format.quote } else { b'\\' }, format.null.as_bytes());
        let mut start = 0;
        if memchr(special, bytes).is_none() {
            let mut end_field = |end: usize| {
                self.push_plain(bytes, start..end, format);
                start = end + 1;
            };
            for_each_position(format.delimiter, bytes, &mut end_field);
            end_field(bytes.len());
        }
        while start <= bytes.len() {
            let mut end =
                memchr2(format.delimiter, special, &bytes[start..]).map_or(bytes.len(), |at| start + at);
            let marked = format.default.as_ref().map(|marker| start + marker.len()).filter(|marked| {
                record.get(start..*marked) == format.default.as_deref()
                    && bytes.get(*marked).is_none_or(|next| *next == format.delimiter)
            });
            if marked.is_some() || bytes.get(end) != Some(&special) {
                end = marked.unwrap_or(end);
                self.push_plain(bytes, start..end, format);
            } else {
                self.scratch.clear();
                let unescape = if format.csv { unquote } else { unescape };
                end = start + unescape(&bytes[start..], format, &mut self.scratch)?;
                let is_null = if format.csv {
                    self.scratch == null && self.is_forced(&format.force_null)
                } else {
                    bytes[start..end] == *null
                };
                let from = self.unescaped.len();
                self.unescaped.push_str(if is_null { "" } else { decode(&self.scratch)? });
                self.fields.push(if is_null {
                    Field::Null
                } else {
                    Field::Unescaped(from..self.unescaped.len())
                });
            }
            start = end + 1;
        }
        Ok(())
    }

    /// Whether a field is this text, without quotes.
    pub fn is_marker(&self, place: usize, record: &str, marker: &str) -> bool {
        matches!(&self.fields[place], Field::InRecord(range) if record[range.clone()] == *marker)
    }

    /// Whether an option names the next field's column.
    fn is_forced(&self, columns: &[bool]) -> bool {
        columns.get(self.fields.len()) == Some(&true)
    }

    /// A field without quotes or escapes.
    #[inline]
    fn push_plain(&mut self, record: &[u8], range: Range<usize>, format: &Format) {
        let is_null = range.len() == format.null.len()
            && record[range.clone()].iter().copied().eq(format.null.bytes())
            && !self.is_forced(&format.force_not_null);
        self.fields.push(if is_null { Field::Null } else { Field::InRecord(range) });
    }
}

/// Tests eight bytes at a time. Most fields are too short to repay a call to `memchr` each.
#[inline]
fn for_each_position(wanted: u8, bytes: &[u8], visit: &mut impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7F; 8]);
    let (words, tail) = bytes.as_chunks();
    let mut last = [!wanted; 8];
    last[..tail.len()].copy_from_slice(tail);
    for (index, word) in words.iter().chain([&last]).enumerate() {
        let differences = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([wanted; 8]);
        // Leaves the top bit of each byte that is zero.
        let mut matches = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
        while matches != 0 {
            visit(index * 8 + matches.trailing_zeros() as usize / 8);
            matches &= matches - 1;
        }
    }
}

/// Reads a CSV field in which quotes may open and close anywhere, and returns its length.
fn unquote(bytes: &[u8], format: &Format, out: &mut Vec<u8>) -> Result<usize> {
    let (mut at, mut quoted) = (0, false);
    loop {
        let Some(length) =
            memchr2(format.quote, if quoted { format.escape } else { format.delimiter }, &bytes[at..])
        else {
            out.extend_from_slice(&bytes[at..]);
            return if quoted {
                Err(error!(BAD_COPY_FORMAT, "unterminated CSV quoted field"))
            } else {
                Ok(bytes.len())
            };
        };
        out.extend_from_slice(&bytes[at..at + length]);
        at += length + 1;
        match (bytes[at - 1], bytes.get(at)) {
            (byte, Some(next))
                if quoted && byte == format.escape && [format.quote, format.escape].contains(next) =>
            {
                out.push(*next);
                at += 1;
            }
            (byte, _) if byte == format.quote => quoted = !quoted,
            (byte, _) if quoted => out.push(byte),
            _ => return Ok(at - 1),
        }
    }
}

/// Reads a text field with backslash escapes, and returns its length.
fn unescape(bytes: &[u8], format: &Format, out: &mut Vec<u8>) -> Result<usize> {
    let number = |at: &mut usize, radix: u32, most: usize| {
        let digits = bytes[*at..].iter().take(most).map_while(|byte| char::from(*byte).to_digit(radix));
        digits.inspect(|_| *at += 1).fold(0, |value, digit| value * radix + digit) as u8
    };
    let mut at = 0;
    while let Some(byte) = bytes.get(at).filter(|byte| **byte != format.delimiter) {
        at += 1;
        if *byte != b'\\' {
            out.push(*byte);
            continue;
        }
        let Some(escaped) = bytes.get(at) else { break };
        at += usize::from(!matches!(escaped, b'0'..=b'7'));
        out.push(match escaped {
            b'0'..=b'7' => number(&mut at, 8, 3),
            b'x' if bytes.get(at).is_some_and(u8::is_ascii_hexdigit) => number(&mut at, 16, 2),
            b'.' => bail!(BAD_COPY_FORMAT, "end-of-copy marker is not alone on its line"),
            _ => super::writer::ESCAPES
                .iter()
                .find(|(_, letter)| letter == escaped)
                .map_or(*escaped, |(byte, _)| *byte),
        });
    }
    Ok(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_position_and_no_other() {
        for wanted in [b'\t', b',', b'|'] {
            let near = [wanted, wanted ^ 1, wanted ^ 0x80, 0, wanted, wanted, 0xFF];
            for length in 0..60 {
                let bytes: Vec<_> = near.into_iter().cycle().take(length).collect();
                let mut found = Vec::new();
                for_each_position(wanted, &bytes, &mut |at| found.push(at));
                assert_eq!(found, memchr::memchr_iter(wanted, &bytes).collect::<Vec<_>>());
            }
        }
    }
}
