//! COPY's binary format: a signature, then each row as a count of fields and the fields with their
//! lengths, then a count of -1.

use twill_types::{Result, Style, Type, Value, bail, binary, error};

use crate::Client;

const SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";
pub(super) const TRAILER: [u8; 2] = (-1i16).to_be_bytes();
const MAX_FIELD_BYTES: i32 = 1 << 30;

/// The signature, no flags and no extension.
pub(super) fn header() -> Vec<u8> {
    [&SIGNATURE[..], &[0; 8]].concat()
}

pub(super) fn append_row<'v>(
    values: impl ExactSizeIterator<Item = (&'v Value, Type)>,
    style: &Style,
    out: &mut Vec<u8>,
) {
    out.extend((values.len() as i16).to_be_bytes());
    for (value, ty) in values {
        out.extend((-1i32).to_be_bytes());
        if !value.is_null() {
            let start = out.len();
            binary::format(value, ty, style, out);
            let length = (out.len() - start) as i32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    buffer: Vec<u8>,
    start: usize,
    exhausted: bool,
}

impl Reader {
    /// Reads until so many bytes are at hand, or the data ends.
    fn has(&mut self, count: usize, client: &mut dyn Client) -> Result<bool> {
        while self.buffer.len() - self.start < count && !self.exhausted {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.exhausted = !client.read_copy(&mut self.buffer)?;
        }
        Ok(self.buffer.len() - self.start >= count)
    }

    fn take(&mut self, count: usize, client: &mut dyn Client) -> Result<&[u8]> {
        if !self.has(count, client)? {
            bail!(BAD_COPY_FORMAT, "unexpected EOF in COPY data");
        }
        self.start += count;
        Ok(&self.buffer[self.start - count..self.start])
    }

    fn array<const N: usize>(&mut self, client: &mut dyn Client) -> Result<[u8; N]> {
        Ok(self.take(N, client)?.try_into().expect("it has that length"))
    }

    pub fn read_header(&mut self, client: &mut dyn Client) -> Result<()> {
        if !self.has(SIGNATURE.len(), client)? || self.array(client)? != *SIGNATURE {
            bail!(BAD_COPY_FORMAT, "COPY file signature not recognized");
        }
        if u32::from_be_bytes(self.array(client)?) >> 16 != 0 {
            bail!(BAD_COPY_FORMAT, "unrecognized critical flags in COPY file header");
        }
        match i32::from_be_bytes(self.array(client)?) {
            length @ 0..=MAX_FIELD_BYTES => self.take(length as usize, client).map(drop),
            _ => bail!(BAD_COPY_FORMAT, "invalid COPY file header (wrong length)"),
        }
    }

    /// Returns false at the end of the data.
    pub fn start_row(&mut self, expected: usize, client: &mut dyn Client) -> Result<bool> {
        if !self.has(1, client)? {
            return Ok(false);
        }
        match i16::from_be_bytes(self.array(client)?) {
            -1 if self.has(1, client)? => bail!(BAD_COPY_FORMAT, "received copy data after EOF marker"),
            -1 => Ok(false),
            count if usize::try_from(count) == Ok(expected) => Ok(true),
            count => bail!(BAD_COPY_FORMAT, "row field count is {count}, expected {expected}"),
        }
    }

    pub fn field(&mut self, ty: Type, style: &Style, client: &mut dyn Client) -> Result<Value> {
        match i32::from_be_bytes(self.array(client)?) {
            -1 => Ok(Value::Null),
            length @ 0..=MAX_FIELD_BYTES => binary::parse(self.take(length as usize, client)?, ty, style),
            _ => Err(error!(BAD_COPY_FORMAT, "invalid field size")),
        }
    }
}
