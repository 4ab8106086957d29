//! The PostgreSQL wire protocol, versions 3.0 and 3.2: bytes to session calls and back.
//!
//! Each connection has a blocking thread. A round trip costs one read and one write: requests are
//! decoded in place in the input buffer, and results are encoded straight into the output buffer.

mod connection;
mod doorbell;
mod input;
mod login;
mod output;
mod results;

use twill_net::{Protocol, Seat, Socket};
use twill_session::Session;
use twill_session::scram::random_bytes;
use twill_types::{Error, Result};

use crate::connection::Connection;
use crate::input::Input;
use crate::login::Request;
use crate::output::{Encode, Output};

pub struct Postgres;

impl Protocol for Postgres {
    fn serve(&self, seat: &Seat, socket: &Socket) {
        let mut output = Output::new(socket);
        if let Err(error) = converse(seat, socket, &mut output) {
            output.fatal(&seat.parting(error));
        }
    }

    fn refuse(&self, socket: &Socket, error: &Error) {
        Output::new(socket).fatal(error);
    }
}

fn converse<'a>(seat: &Seat, socket: &'a Socket<'a>, output: &mut Output<'a>) -> Result<()> {
    let mut input = Input::new(socket);
    let login = match login::read_request(seat.tls(), &mut input, output)? {
        Request::Login(login) => login,
        Request::Cancel { session, key } => {
            seat.cancel(session, &key);
            return Ok(());
        }
    };
    seat.check_encrypted(socket).map_err(|error| error.hint("Connect with sslmode=require."))?;
    let (instance, judge) = (seat.instance(), |is_right| seat.judge(&login.user, is_right));
    login::authenticate(instance, &login.user, judge, &mut input, output)?;
    let session = Session::open(instance, &login.user, &login.database, &login.settings)?;
    let key = random_bytes::<32>()?[..login.key_bytes].to_vec();
    output.message(b'K', |body| {
        body.put_i32(session.id() as i32);
        body.extend_from_slice(&key);
    });
    seat.enroll(&session, Some(key))?;
    Connection::new(session, output).run(&mut input)
}
