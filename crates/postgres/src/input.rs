//! Cuts the client's bytes into messages, and messages into fields.
//!
//! A message is a type byte, a length that counts itself, and a body.

use twill_net::{Inbox, Socket, Tls};
use twill_types::{Error, Result, bail, error, text};

use crate::output::Output;

/// For messages that carry SQL or data, and for all others.
const MAX_LARGE_BYTES: usize = (1 << 30) - 1;
const MAX_SMALL_BYTES: usize = 10_000;

pub struct Input<'a> {
    pub inbox: Inbox<'a>,
}

impl<'a> Input<'a> {
    pub fn new(stream: &'a Socket<'a>) -> Self {
        Self { inbox: Inbox::new(stream) }
    }

    /// Answers a request for TLS with a yes.
    pub fn start_tls(&mut self, tls: &Tls, output: &mut Output) -> Result<()> {
        // A client of this protocol waits for the answer, so someone on the way put these there.
        if !self.inbox.unread().is_empty() {
            bail!(PROTOCOL_VIOLATION, "received unencrypted data after SSL request");
        }
        output.byte(b'S');
        output.flush()?;
        self.inbox.start_tls(tls)
    }

    /// The first message has no type byte.
    pub fn startup_packet(&mut self, output: &mut Output) -> Result<Fields<'_>> {
        self.body(0, MAX_SMALL_BYTES, output)
    }

    /// Any error leaves the stream out of step, so it must end the connection.
    #[inline]
    pub fn message(&mut self, output: &mut Output) -> Result<(u8, Fields<'_>)> {
        self.require(1, output)?;
        let kind = self.inbox.unread()[0];
        let limit = match (kind, self.inbox.is_logged_in()) {
            (b'Q' | b'P' | b'B' | b'F' | b'd', true) => MAX_LARGE_BYTES,
            (b'E' | b'D' | b'C' | b'S' | b'H' | b'c' | b'f', true) | (b'p', false) | (b'X', _) => {
                MAX_SMALL_BYTES
            }
            _ => bail!(PROTOCOL_VIOLATION, "invalid frontend message type {kind}"),
        };
        Ok((kind, self.body(1, limit, output)?))
    }

    #[inline]
    fn body(&mut self, skip: usize, limit: usize, output: &mut Output) -> Result<Fields<'_>> {
        self.require(skip + 4, output)?;
        let length = Fields(&self.inbox.unread()[skip..]).i32()? as usize;
        if !(4..=limit).contains(&length) {
            bail!(PROTOCOL_VIOLATION, "invalid message length");
        }
        self.require(skip + length, output)?;
        Ok(Fields(&self.inbox.take(skip + length)[skip + 4..]))
    }

    #[inline]
    pub fn require(&mut self, bytes: usize, output: &mut Output) -> Result<()> {
        self.inbox.require(bytes, &mut output.outbox)
    }
}

/// The unread part of a message's body.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

#[cold]
fn too_short() -> Error {
    error!(PROTOCOL_VIOLATION, "insufficient data left in message")
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(too_short)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| too_short())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        self.array().map(|bytes| u16::from_be_bytes(bytes).into())
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Bytes with their length in front, where -1 is NULL.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.i32()? {
            -1 => Ok(None),
            length => self.bytes(length as usize).map(Some),
        }
    }

    #[inline]
    pub fn string(&mut self) -> Result<&'a str> {
        text::from_utf8(self.terminated()?)
    }

    #[inline]
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = memchr::memchr(0, self.0)
            .ok_or_else(|| error!(PROTOCOL_VIOLATION, "invalid string in message"))?;
        Ok(&self.bytes(length + 1)?[..length])
    }

    #[inline]
    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { bail!(PROTOCOL_VIOLATION, "invalid message format") }
    }
}
