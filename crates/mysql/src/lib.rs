//! The MySQL wire protocol: bytes to session calls and back.
//!
//! A round trip costs one read and one write, and results are encoded straight into the output buffer.

mod columns;
mod compression;
mod connection;
mod fields;
mod login;
mod packets;
mod parameters;
mod passwords;
mod results;
mod statements;

use twill_net::{Protocol, Seat, Socket, Tls};
use twill_session::Instance;
use twill_types::Error;

use crate::connection::Connection;
use crate::login::Door;
use crate::packets::Packets;
use crate::passwords::Passwords;

pub struct Mysql {
    passwords: Passwords,
    /// Offered where TLS is not required, since many clients have no other way to send a password.
    spare_tls: Tls,
}

impl Mysql {
    pub fn new() -> std::io::Result<Self> {
        let [certificate, key] = Tls::generate(vec!["localhost".to_owned()])?;
        Ok(Self {
            passwords: Passwords::default(),
            spare_tls: Tls::new(certificate.as_bytes(), key.as_bytes())?,
        })
    }

    /// Makes even a user's first login quick. The password must be the one that is stored.
    pub fn expect_password(&self, instance: &Instance, user: &str, password: &str) {
        if let Some(verifier) = instance.verifier(user) {
            self.passwords.remember(user, verifier, password);
        }
    }
}

impl Protocol for Mysql {
    fn serve(&self, seat: &Seat, socket: &Socket) {
        let (mut packets, door) = (
            Packets::new(socket),
            Door { seat, socket, passwords: &self.passwords, tls: seat.tls().unwrap_or(&self.spare_tls) },
        );
        if let Err(error) =
            door.log_in(&mut packets).and_then(|login| Connection::run(door, login, &mut packets))
        {
            packets.fatal(&seat.parting(error));
        }
    }

    fn refuse(&self, socket: &Socket, error: &Error) {
        Packets::new(socket).fatal(error);
    }
}
