//! The numbers and strings that packets are made of. Numbers are little-endian.

use twill_types::{Error, Result, error};

/// The unread part of a packet.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

#[cold]
pub fn malformed() -> Error {
    error!(PROTOCOL_VIOLATION, "malformed packet")
}

pub fn name_of(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| error!(INVALID_ENCODING, "a name is not valid UTF-8").number(1300))
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    /// An unsigned number of up to 8 bytes.
    #[inline]
    pub fn number(&mut self, bytes: usize) -> Result<u64> {
        let mut whole = [0; 8];
        whole[..bytes].copy_from_slice(self.bytes(bytes)?);
        Ok(u64::from_le_bytes(whole))
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.bytes(1).map(|bytes| bytes[0])
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.number(4).map(|number| number as u32)
    }

    /// Bytes after their length, whose first byte says how many more it has.
    #[inline]
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let length = match self.byte()? {
            short @ ..=250 => short.into(),
            252 => self.number(2)?,
            253 => self.number(3)?,
            254 => self.number(8)?,
            _ => return Err(malformed()),
        };
        self.bytes(length.try_into().map_err(|_| malformed())?)
    }

    /// Up to a NUL, which clients leave out at the end of a packet.
    pub fn terminated(&mut self) -> &'a [u8] {
        let length = memchr::memchr(0, self.0).unwrap_or(self.0.len());
        let (text, rest) = self.0.split_at(length);
        self.0 = rest.get(1..).unwrap_or_default();
        text
    }
}

pub trait Encode {
    fn put_u16(&mut self, number: u16);
    fn put_u32(&mut self, number: u32);
    /// In as few bytes as [`Fields::sized`] reads a length from.
    fn put_length(&mut self, number: u64);
    fn put_bytes(&mut self, bytes: &[u8]);
    /// The same, for bytes whose length is known only once they are written.
    fn put_sized(&mut self, body: impl FnOnce(&mut Self));
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_u16(&mut self, number: u16) {
        self.extend_from_slice(&number.to_le_bytes());
    }

    #[inline]
    fn put_u32(&mut self, number: u32) {
        self.extend_from_slice(&number.to_le_bytes());
    }

    #[inline]
    fn put_length(&mut self, number: u64) {
        let (mark, bytes) = match number {
            ..=250 => return self.push(number as u8),
            251..=0xFFFF => (252, 2),
            0x1_0000..=0xFF_FFFF => (253, 3),
            _ => (254, 8),
        };
        self.push(mark);
        self.extend_from_slice(&number.to_le_bytes()[..bytes]);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_sized(&mut self, body: impl FnOnce(&mut Self)) {
        let start = self.len();
        self.push(0);
        body(self);
        match self.len() - start - 1 {
            short @ ..=250 => self[start] = short as u8,
            long => {
                let mut length = Vec::new();
                length.put_length(long as u64);
                self.splice(start..=start, length);
            }
        }
    }
}
