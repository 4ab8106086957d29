//! Cuts the stream into packets, and joins those into messages.
//!
//! A packet is a 3-byte length, a number that counts up through one exchange, and a body. A message goes on
//! into the next packet for as long as each is full.

use twill_net::{BATCH_BYTES, Inbox, Outbox, Socket};
use twill_session::mysql::{Charset, Failure, MAX_PACKET_BYTES};
use twill_types::{Error, Interrupt, Result, SqlState, error};

use crate::compression::Compression;
use crate::fields::{Encode, Fields};

pub const FULL_BYTES: usize = 0xFF_FFFF;
const HEADER_BYTES: usize = 4;
const MAX_LOGIN_BYTES: usize = 128 << 10;

pub struct Packets<'a> {
    pub inbox: Inbox<'a>,
    outbox: Outbox<'a>,
    /// Of the next packet, whichever side sends it.
    sequence: u8,
    compression: Option<Box<Compression>>,
}

impl<'a> Packets<'a> {
    pub fn new(socket: &'a Socket<'a>) -> Self {
        Self { inbox: Inbox::new(socket), outbox: Outbox::new(socket), sequence: 0, compression: None }
    }

    pub fn start_compression(&mut self) {
        self.compression = Some(Box::default());
    }

    #[inline]
    pub fn read_command(&mut self, message: &mut Vec<u8>) -> Result<()> {
        message.clear();
        self.sequence = 0;
        self.read(message)
    }

    /// Appends a message. Any error leaves the stream out of step, so it must end the connection.
    #[inline]
    pub fn read(&mut self, message: &mut Vec<u8>) -> Result<()> {
        let limit =
            message.len() + if self.inbox.is_logged_in() { MAX_PACKET_BYTES } else { MAX_LOGIN_BYTES };
        loop {
            let start = message.len();
            self.pull(HEADER_BYTES, message)?;
            let mut header = Fields(&message[start..]);
            let (length, sequence) = (header.number(3)? as usize, header.byte()?);
            message.truncate(start);
            // Clients number the packets inside compressed ones in different ways.
            let is_in_order = sequence == self.sequence || self.compression.is_some();
            self.sequence = sequence.wrapping_add(1);
            if !is_in_order {
                return Err(error!(PROTOCOL_VIOLATION, "packets are out of order").number(1156));
            }
            if start + length > limit {
                return Err(
                    error!(PROTOCOL_VIOLATION, "a message is larger than max_allowed_packet").number(1153)
                );
            }
            self.pull(length, message)?;
            if length < FULL_BYTES {
                return Ok(());
            }
        }
    }

    #[inline]
    fn pull(&mut self, count: usize, into: &mut Vec<u8>) -> Result<()> {
        match &mut self.compression {
            None => pull(&mut self.inbox, &mut self.outbox, count, into),
            Some(compression) => compression.pull(&mut self.inbox, &mut self.outbox, count, into),
        }
    }

    #[inline]
    pub fn write(&mut self, body: impl FnOnce(&mut Vec<u8>)) {
        let sequence = &mut self.sequence;
        let frame = |buffer: &mut Vec<u8>| {
            let start = buffer.len();
            buffer.put_u32(0);
            body(buffer);
            match buffer.len() - start - HEADER_BYTES {
                length @ ..FULL_BYTES => {
                    buffer[start..][..HEADER_BYTES].copy_from_slice(&header(length, sequence))
                }
                _ => split(buffer, start, sequence),
            }
        };
        match &mut self.compression {
            None => self.outbox.append(frame),
            Some(compression) => compression.append(frame),
        }
    }

    /// Follows one of many messages. While the client is not reading, the statement can still be stopped.
    #[inline]
    pub fn flush_if_many(&mut self, interrupt: &Interrupt) -> Result<()> {
        if let Some(compression) = self.compression.as_mut().filter(|own| own.waiting() >= BATCH_BYTES) {
            compression.seal(&mut self.outbox);
        }
        if self.outbox.waiting() < BATCH_BYTES { Ok(()) } else { self.outbox.write(|| interrupt.check()) }
    }

    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        self.compression.iter_mut().for_each(|compression| compression.seal(&mut self.outbox));
        self.outbox.flush()
    }

    #[cold]
    pub fn error(&mut self, error: &Error, charset: Charset) {
        let Failure { number, state, message } = Failure::of(error);
        // Before the greeting, a client does not expect a state.
        let has_state = self.sequence > 0 || self.inbox.is_logged_in();
        self.write(|body| {
            body.push(0xFF);
            body.put_u16(number);
            if has_state {
                body.push(b'#');
                body.extend_from_slice(state.as_bytes());
            }
            let start = body.len();
            body.extend_from_slice(message.as_bytes());
            charset.convert(body, start);
        });
    }

    /// The last words on a connection, which the client may no longer be there to hear.
    pub fn fatal(&mut self, error: &Error) {
        if error.state != SqlState::CONNECTION_FAILURE {
            self.error(error, Charset::default());
            self.compression.iter_mut().for_each(|compression| compression.seal(&mut self.outbox));
            let _ = self.outbox.write(|| Err(error.clone()));
        }
    }
}

/// Appends the next bytes of the stream as they arrive.
#[inline]
pub fn pull(inbox: &mut Inbox, outbox: &mut Outbox, mut count: usize, into: &mut Vec<u8>) -> Result<()> {
    while count > 0 {
        inbox.require(1, outbox)?;
        let bytes = inbox.take(count.min(inbox.unread().len()));
        into.extend_from_slice(bytes);
        count -= bytes.len();
    }
    Ok(())
}

#[inline]
pub fn header(length: usize, sequence: &mut u8) -> [u8; HEADER_BYTES] {
    let [low, middle, high, ..] = length.to_le_bytes();
    [low, middle, high, std::mem::replace(sequence, sequence.wrapping_add(1))]
}

#[cold]
fn split(buffer: &mut Vec<u8>, start: usize, sequence: &mut u8) {
    let whole = buffer.split_off(start);
    let body = &whole[HEADER_BYTES..];
    for part in body.chunks(FULL_BYTES).chain(body.len().is_multiple_of(FULL_BYTES).then_some(&[][..])) {
        buffer.extend_from_slice(&header(part.len(), sequence));
        buffer.extend_from_slice(part);
    }
}
