//! Cuts the client's bytes into messages, and messages into fields.
//!
//! A message is a type byte, a length that counts itself, and a body. The buffer grows only as
//! bytes arrive, so a declared length reserves nothing.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Instant;

use twill_types::{Error, Result, bail, error, text};

use crate::output::{Output, lost};
use crate::socket::Socket;

const BUFFER_BYTES: usize = 16 << 10;
/// A buffer that grew beyond this is given back.
pub const KEPT_BYTES: usize = 1 << 20;
/// For messages that carry SQL or data, and for all others.
const MAX_LARGE_BYTES: usize = (1 << 30) - 1;
const MAX_SMALL_BYTES: usize = 10_000;

pub struct Input<'a> {
    stream: &'a Socket<'a>,
    buffer: Vec<u8>,
    /// The bytes that have arrived but not been taken.
    start: usize,
    end: usize,
    /// Set until the client has logged in.
    deadline: Option<Instant>,
}

impl<'a> Input<'a> {
    pub fn new(stream: &'a Socket<'a>, login_deadline: Instant) -> Self {
        Self { stream, buffer: vec![0; BUFFER_BYTES], start: 0, end: 0, deadline: Some(login_deadline) }
    }

    /// Answers a request for TLS with a yes.
    pub fn start_tls(&mut self, tls: &crate::Tls, output: &mut Output) -> Result<()> {
        // Anyone on the way could have put these there, and they would pass for encrypted.
        if self.start != self.end {
            bail!(PROTOCOL_VIOLATION, "received unencrypted data after SSL request");
        }
        output.byte(b'S');
        output.flush()?;
        self.stream.start_tls(tls).map_err(lost)
    }

    pub fn end_login(&mut self) -> Result<()> {
        self.deadline = None;
        self.stream.tcp.set_read_timeout(None).map_err(lost)
    }

    /// The socket to wait on, unless something has arrived that has yet to be taken.
    pub fn idle_socket(&self) -> Option<&TcpStream> {
        (self.start == self.end && !self.stream.has_unread()).then_some(self.stream.tcp)
    }

    /// The first message has no type byte.
    pub fn startup_packet(&mut self, output: &mut Output) -> Result<Fields<'_>> {
        self.body(0, MAX_SMALL_BYTES, output)
    }

    /// Any error leaves the stream out of step, so it must end the connection.
    #[inline]
    pub fn message(&mut self, output: &mut Output) -> Result<(u8, Fields<'_>)> {
        self.require(1, output)?;
        let kind = self.buffer[self.start];
        let limit = match (kind, self.deadline.is_none()) {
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
        let length = Fields(&self.buffer[self.start + skip..]).i32()? as usize;
        if !(4..=limit).contains(&length) {
            bail!(PROTOCOL_VIOLATION, "invalid message length");
        }
        self.require(skip + length, output)?;
        self.start += skip + length;
        Ok(Fields(&self.buffer[self.start - (length - 4)..self.start]))
    }

    #[inline]
    pub fn require(&mut self, bytes: usize, output: &mut Output) -> Result<()> {
        if self.end - self.start >= bytes { Ok(()) } else { self.fill(bytes, output) }
    }

    /// Sends what is waiting first, since the client may be waiting for it in turn.
    fn fill(&mut self, bytes: usize, output: &mut Output) -> Result<()> {
        output.flush()?;
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() > KEPT_BYTES && bytes <= BUFFER_BYTES {
            self.buffer = self.buffer[..BUFFER_BYTES].to_vec();
        }
        while self.end < bytes {
            if self.end == self.buffer.len() {
                self.buffer.resize((self.end * 2).min(bytes + BUFFER_BYTES), 0);
            }
            if let Some(deadline) = self.deadline {
                // A zero timeout is refused, which ends a login that is out of time.
                self.stream
                    .tcp
                    .set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))
                    .map_err(lost)?;
            }
            match self.stream.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Err(lost(ErrorKind::UnexpectedEof.into())),
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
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
