//! The bytes that a client has sent. The buffer grows only as they arrive, so a declared length reserves nothing.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use twill_types::Result;

use crate::{Outbox, Socket, Tls, lost};

const BUFFER_BYTES: usize = 16 << 10;
/// A buffer that grew beyond this is given back.
pub const KEPT_BYTES: usize = 1 << 20;
const LOGIN_TIME: Duration = Duration::from_secs(60);

pub struct Inbox<'a> {
    stream: &'a Socket<'a>,
    buffer: Vec<u8>,
    /// The bytes that have arrived but not been taken.
    start: usize,
    end: usize,
    /// Set until the client has logged in.
    deadline: Option<Instant>,
}

impl<'a> Inbox<'a> {
    pub fn new(stream: &'a Socket<'a>) -> Self {
        let deadline = Some(Instant::now() + LOGIN_TIME);
        Self { stream, buffer: vec![0; BUFFER_BYTES], start: 0, end: 0, deadline }
    }

    /// What has arrived and not been taken is read as the start of the handshake.
    pub fn start_tls(&mut self, tls: &Tls) -> Result<()> {
        let stream = self.stream;
        stream.start_tls(tls, self.take(self.end - self.start)).map_err(lost)
    }

    #[inline]
    pub fn is_logged_in(&self) -> bool {
        self.deadline.is_none()
    }

    pub fn end_login(&mut self) -> Result<()> {
        self.deadline = None;
        self.stream.tcp.set_read_timeout(None).map_err(lost)
    }

    /// The socket to wait on, unless something has arrived that has yet to be taken.
    pub fn idle_socket(&self) -> Option<&TcpStream> {
        (self.start == self.end && !self.stream.has_unread()).then_some(self.stream.tcp)
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Takes bytes that [`Self::require`] has waited for.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> &[u8] {
        self.start += bytes;
        &self.buffer[self.start - bytes..self.start]
    }

    #[inline]
    pub fn require(&mut self, bytes: usize, output: &mut Outbox) -> Result<()> {
        if self.end - self.start >= bytes { Ok(()) } else { self.fill(bytes, output) }
    }

    /// Sends what is waiting first, since the client may be waiting for it in turn.
    fn fill(&mut self, bytes: usize, output: &mut Outbox) -> Result<()> {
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
