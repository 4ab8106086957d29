//! A client's connection, which is plain until TLS starts on it.
//!
//! The handshake has no step of its own. It goes on inside the reads of the login, under their deadline.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use rustls::ServerConnection;

use crate::Tls;

pub struct Socket<'a> {
    pub tcp: &'a TcpStream,
    tls: OnceCell<Box<RefCell<ServerConnection>>>,
}

impl<'a> Socket<'a> {
    pub fn new(tcp: &'a TcpStream) -> Self {
        Self { tcp, tls: OnceCell::new() }
    }

    /// `early` is what has been read of the handshake already.
    pub(crate) fn start_tls(&self, tls: &Tls, mut early: &[u8]) -> io::Result<()> {
        let connection = ServerConnection::new(tls.config.clone()).map_err(io::Error::other)?;
        let mut connection = self.tls.get_or_init(|| Box::new(RefCell::new(connection))).borrow_mut();
        while !early.is_empty() && connection.read_tls(&mut early)? > 0 {
            connection.process_new_packets().map_err(io::Error::other)?;
        }
        send(&mut connection, self.tcp)
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.get().is_some()
    }

    /// Whether something has been decrypted and not yet read.
    pub fn has_unread(&self) -> bool {
        self.tls.get().is_some_and(|tls| !tls.borrow().wants_read())
    }

    /// Whether something that `write` took has yet to reach the socket. Another `write` goes on with it.
    #[inline]
    pub fn has_unsent(&self) -> bool {
        self.tls.get().is_some_and(|tls| tls.borrow().wants_write())
    }

    /// Waits at most once, and fails with `Interrupted` if that brought no whole record.
    #[inline]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.tls.get() {
            None => { self.tcp }.read(buffer),
            Some(tls) => decrypt(&mut tls.borrow_mut(), self.tcp, buffer),
        }
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self.tls.get() {
            None => { self.tcp }.write(bytes),
            Some(tls) => encrypt(&mut tls.borrow_mut(), self.tcp, bytes),
        }
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        if let Some(tls) = self.tls.get_mut().map(|tls| tls.get_mut()) {
            tls.send_close_notify();
            let _ = send(tls, self.tcp);
        }
    }
}

fn send(tls: &mut ServerConnection, mut tcp: &TcpStream) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(&mut tcp)?;
    }
    Ok(())
}

fn decrypt(tls: &mut ServerConnection, mut tcp: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    if tls.wants_read() {
        tls.read_tls(&mut tcp)?;
        let outcome = tls.process_new_packets().map_err(io::Error::other);
        // The handshake's answer, or the alert that says why it failed.
        send(tls, tcp).and(outcome)?;
    }
    tls.reader().read(buffer).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => ErrorKind::Interrupted.into(),
        _ => error,
    })
}

/// Takes bytes only when all before them are sent, so that a timeout never loses count of any.
fn encrypt(tls: &mut ServerConnection, tcp: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    if tls.is_handshaking() {
        return Err(ErrorKind::NotConnected.into());
    }
    send(tls, tcp)?;
    tls.writer().write(bytes)
}
