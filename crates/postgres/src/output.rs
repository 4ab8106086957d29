//! Frames the server's messages.

use twill_net::{BATCH_BYTES, Outbox, Socket};
use twill_session::{Notice, Severity};
use twill_types::{Encoding, Error, Interrupt, Result, SqlState, bail};

pub struct Output<'a> {
    pub outbox: Outbox<'a>,
    pub encoding: Encoding,
}

pub trait Encode {
    fn put_i16(&mut self, number: i16);
    fn put_i32(&mut self, number: i32);
    fn put_string(&mut self, text: &str);
    /// A name or a message, with `?` for what the encoding lacks.
    fn put_encoded(&mut self, text: &str, encoding: Encoding);
    /// Writes a length and then `body`. The length is the body's plus `extra`.
    fn put_sized(&mut self, extra: usize, body: impl FnOnce(&mut Self));
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_i16(&mut self, number: i16) {
        self.extend_from_slice(&number.to_be_bytes());
    }

    #[inline]
    fn put_i32(&mut self, number: i32) {
        self.extend_from_slice(&number.to_be_bytes());
    }

    fn put_string(&mut self, text: &str) {
        self.extend(text.bytes().filter(|&byte| byte != 0).chain([0]));
    }

    fn put_encoded(&mut self, text: &str, encoding: Encoding) {
        if encoding == Encoding::UTF8 {
            return self.put_string(text);
        }
        for character in text.chars().filter(|character| *character != '\0') {
            self.push(encoding.encode(character.encode_utf8(&mut [0; 4])).map_or(b'?', |bytes| bytes[0]));
        }
        self.push(0);
    }

    #[inline]
    fn put_sized(&mut self, extra: usize, body: impl FnOnce(&mut Self)) {
        self.put_i32(0);
        let start = self.len();
        body(self);
        let length = (self.len() - start + extra) as i32;
        self[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

impl<'a> Output<'a> {
    pub fn new(stream: &'a Socket<'a>) -> Self {
        Self { outbox: Outbox::new(stream), encoding: Encoding::UTF8 }
    }

    /// The one reply that is not a message: the answer to a request for encryption.
    pub fn byte(&mut self, byte: u8) {
        self.outbox.append(|buffer| buffer.push(byte));
    }

    #[inline]
    pub fn message(&mut self, kind: u8, body: impl FnOnce(&mut Vec<u8>)) {
        self.outbox.append(|buffer| {
            buffer.push(kind);
            buffer.put_sized(4, body);
        });
    }

    #[inline]
    pub fn empty_message(&mut self, kind: u8) {
        self.message(kind, |_| {});
    }

    /// One of many messages. While the client is not reading, the statement can still be stopped.
    #[inline]
    pub fn stream_message(
        &mut self,
        kind: u8,
        interrupt: &Interrupt,
        body: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let start = self.outbox.waiting();
        self.message(kind, body);
        if self.outbox.waiting() < BATCH_BYTES {
            return Ok(());
        }
        if self.outbox.waiting() - start > i32::MAX as usize {
            self.outbox.append(|buffer| buffer.truncate(start));
            bail!(PROGRAM_LIMIT_EXCEEDED, "row is too large to send");
        }
        self.outbox.write(|| interrupt.check())
    }

    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        self.outbox.flush()
    }

    #[inline]
    pub fn notices(&mut self, notices: Vec<Notice>) {
        for Notice { severity, content } in notices {
            self.report(
                b'N',
                if severity == Severity::Warning { "WARNING" } else { "NOTICE" },
                &content,
                None,
            );
        }
    }

    /// `sql` is the text that the error's position refers to.
    pub fn error(&mut self, error: &Error, sql: Option<&str>) {
        self.report(b'E', "ERROR", error, sql);
    }

    /// The last words on a connection, which the client may no longer be there to hear.
    pub fn fatal(&mut self, error: &Error) {
        if error.state != SqlState::CONNECTION_FAILURE {
            self.report(b'E', "FATAL", error, None);
            let _ = self.outbox.write(|| Err(error.clone()));
        }
    }

    fn report(&mut self, kind: u8, severity: &str, error: &Error, sql: Option<&str>) {
        let before = sql.zip(error.position).and_then(|(sql, offset)| sql.get(..offset));
        let position = before.map(|before| (before.chars().count() + 1).to_string());
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(error.state.0)),
            (b'M', Some(&error.message)),
            (b'D', error.detail.as_deref()),
            (b'H', error.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', error.context.as_deref()),
            (b't', error.table.as_deref()),
            (b'c', error.column.as_deref()),
            (b'n', error.constraint.as_deref()),
            (b'R', error.routine.as_deref()),
        ];
        let encoding = self.encoding;
        self.message(kind, |body| {
            for (code, text) in fields.into_iter().filter_map(|(code, text)| Some((code, text?))) {
                body.push(code);
                body.put_encoded(text, encoding);
            }
            body.push(0);
        });
    }
}
