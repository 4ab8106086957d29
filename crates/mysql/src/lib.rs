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

use twill_net::{Protocol, Seat, Socket};
use twill_types::Error;

use crate::connection::Connection;
use crate::login::Door;
use crate::packets::Packets;
use crate::passwords::Passwords;

#[derive(Default)]
pub struct Mysql {
    passwords: Passwords,
}

impl Protocol for Mysql {
    fn serve(&self, seat: &Seat, socket: &Socket) {
        let (mut packets, door) = (Packets::new(socket), Door { seat, socket, passwords: &self.passwords });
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
