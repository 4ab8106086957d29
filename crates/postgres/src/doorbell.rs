//! Lets a connection wait for its client and for notifications at once.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use twill_net::lost;
use twill_session::Session;
use twill_types::Result;

pub struct Doorbell(UnixStream);

impl Doorbell {
    pub fn new(session: &Session) -> Result<Self> {
        let (bell, button) = UnixStream::pair().map_err(lost)?;
        button.set_nonblocking(true).map_err(lost)?;
        // If the write would block, the bell is ringing already.
        session.on_notification(move || drop((&button).write(&[0])));
        Ok(Self(bell))
    }

    /// Waits, and returns false once the socket has something to read or has closed.
    pub fn rings_before(&self, socket: &TcpStream) -> Result<bool> {
        let mut watched = [socket.as_raw_fd(), self.0.as_raw_fd()].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the pointer and count describe `watched`, whose descriptors stay open during the call.
        if unsafe { libc::poll(watched.as_mut_ptr(), 2, -1) } < 0 {
            let cause = io::Error::last_os_error();
            return if cause.kind() == ErrorKind::Interrupted { Ok(true) } else { Err(lost(cause)) };
        }
        if watched[0].revents != 0 {
            return Ok(false);
        }
        (&self.0).read(&mut [0; 64]).map(|_| true).map_err(lost)
    }
}
