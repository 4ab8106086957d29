//! Collects the server's messages until the client needs them or there are many.

use std::io::{self, ErrorKind};

use twill_types::{Error, Result, error};

use crate::{KEPT_BYTES, Socket};

/// A long result goes out in writes of about this size.
pub const BATCH_BYTES: usize = 64 << 10;

pub struct Outbox<'a> {
    stream: &'a Socket<'a>,
    buffer: Vec<u8>,
    /// The length of the whole messages. A panic may have left part of another after them.
    whole: usize,
}

#[cold]
pub fn lost(cause: io::Error) -> Error {
    error!(CONNECTION_FAILURE, "connection to client lost: {cause}")
}

impl<'a> Outbox<'a> {
    pub fn new(stream: &'a Socket<'a>) -> Self {
        Self { stream, buffer: Vec::new(), whole: 0 }
    }

    /// How many bytes wait to be sent.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.whole
    }

    /// Keeps what `message` adds, unless it panics.
    #[inline]
    pub fn append<T>(&mut self, message: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.buffer.truncate(self.whole);
        let outcome = message(&mut self.buffer);
        self.whole = self.buffer.len();
        outcome
    }

    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        if self.whole == 0 { Ok(()) } else { self.write(|| Ok(())) }
    }

    /// Asks `keep_waiting` each time that the socket's write timeout passes. What is unsent stays.
    pub fn write(&mut self, keep_waiting: impl Fn() -> Result<()>) -> Result<()> {
        let (mut sent, mut outcome) = (0, Ok(()));
        while (sent < self.whole || self.stream.has_unsent()) && outcome.is_ok() {
            match self.stream.write(&self.buffer[sent..self.whole]) {
                Ok(count) => sent += count,
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => {
                        outcome = keep_waiting()
                    }
                    _ => outcome = Err(lost(error)),
                },
            }
        }
        self.buffer.drain(..sent);
        self.whole -= sent;
        self.buffer.shrink_to(KEPT_BYTES);
        outcome
    }
}
