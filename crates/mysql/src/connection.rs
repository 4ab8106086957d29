//! The command loop of a client that has logged in.

use twill_net::KEPT_BYTES;
use twill_session::mysql::{Login, MysqlSession, Report};
use twill_session::on_deep_stack;
use twill_types::{Error, Result, SqlState, error};

use crate::fields::{Fields, name_of};
use crate::login::{Capabilities, Door};
use crate::packets::Packets;
use crate::results::{MORE_RESULTS, Results};
use crate::statements::Statements;

const QUIT: u8 = 1;
const INIT_DB: u8 = 2;
const QUERY: u8 = 3;
const STATISTICS: u8 = 9;
const PROCESS_KILL: u8 = 12;
const PING: u8 = 14;
const CHANGE_USER: u8 = 17;
const STMT_PREPARE: u8 = 22;
const STMT_EXECUTE: u8 = 23;
const STMT_SEND_LONG_DATA: u8 = 24;
const STMT_CLOSE: u8 = 25;
const STMT_RESET: u8 = 26;
const SET_OPTION: u8 = 27;
const STMT_FETCH: u8 = 28;
const RESET_CONNECTION: u8 = 31;

pub struct Connection {
    statements: Statements,
    session: MysqlSession,
    capabilities: Capabilities,
}

enum Next {
    Command,
    Quit,
    /// A new session takes this one's place.
    Restart(Login),
}

impl Connection {
    /// Returns when the client leaves, or with the error that ends the connection.
    pub fn run(
        door: Door,
        (mut login, mut capabilities): (Login, Capabilities),
        packets: &mut Packets,
    ) -> Result<()> {
        let (mut is_first, mut last_id) = (true, 0);
        loop {
            let session = on_deep_stack(|| MysqlSession::open(door.seat.instance(), &login))?;
            let mut connection = Self { statements: Statements::after(last_id), session, capabilities };
            let outcome = door.seat.enroll(&connection.session, None).and_then(|()| {
                Results::new(&connection.session, packets, capabilities).finish(&Report::default(), 0);
                if std::mem::take(&mut is_first) && capabilities.has(Capabilities::COMPRESS) {
                    packets.start_compression();
                }
                connection.converse(door, &login, packets)
            });
            let outcome = outcome.map_err(|error| connection.session.timed_out().unwrap_or(error));
            (capabilities, last_id) = (connection.capabilities, connection.statements.last_id);
            on_deep_stack(|| {
                drop(connection);
                Ok(())
            })?;
            match outcome? {
                Next::Restart(next) => login = next,
                _ => return Ok(()),
            }
        }
    }

    fn converse(&mut self, door: Door, login: &Login, packets: &mut Packets) -> Result<Next> {
        let mut command = Vec::new();
        loop {
            self.session.start_idling();
            packets.flush()?;
            packets.read_command(&mut command)?;
            self.session.end_idling();
            let next = match command.split_first() {
                Some((&QUIT, _)) => Next::Quit,
                Some((&CHANGE_USER, rest)) => {
                    Next::Restart(door.change_user(login, Fields(rest), packets)?)
                }
                Some((&RESET_CONNECTION, _)) => Next::Restart(self.session.login_again(login)?),
                _ => on_deep_stack(|| self.serve(Fields(&command), packets)).map(|()| Next::Command)?,
            };
            if !matches!(next, Next::Command) {
                return Ok(next);
            }
            command.clear();
            command.shrink_to(KEPT_BYTES);
        }
    }

    /// Fails only with an error that ends the connection.
    fn serve(&mut self, mut fields: Fields, packets: &mut Packets) -> Result<()> {
        let Self { statements, session, capabilities } = self;
        let results = &mut Results::new(session, packets, *capabilities);
        let outcome = match fields.byte().unwrap_or(0) {
            QUERY => query(fields.0, results),
            STMT_EXECUTE => statements.execute(fields, results),
            STMT_PREPARE => statements.prepare(fields, results),
            STMT_FETCH => statements.fetch(fields, results),
            STMT_RESET => statements.reset(fields, results),
            // These two have no answer.
            STMT_SEND_LONG_DATA => return statements.add_long_data(fields),
            STMT_CLOSE => return statements.close(fields, session),
            INIT_DB => name_of(fields.0)
                .and_then(|name| session.use_database(name))
                .map(|done| results.finish(&done, 0)),
            PROCESS_KILL => fields.u32().and_then(|id| session.kill(id)).map(|done| results.finish(&done, 0)),
            PING => {
                results.finish(&Report::default(), 0);
                Ok(())
            }
            STATISTICS => {
                results.packets.write(|body| body.extend(session.statistics().bytes()));
                Ok(())
            }
            SET_OPTION if let Ok(option @ (0 | 1)) = fields.number(2) => {
                capabilities.0 &= !Capabilities::MULTI_STATEMENTS;
                capabilities.0 |= if option == 0 { Capabilities::MULTI_STATEMENTS } else { 0 };
                results.end_rows(0, 0);
                Ok(())
            }
            _ => Err(error!(PROTOCOL_VIOLATION, "Unknown command").number(1047)),
        };
        outcome.or_else(|error| report(error, results))
    }
}

/// The first error ends the text.
fn query(bytes: &[u8], results: &mut Results) -> Result<()> {
    let session = results.session;
    let sql = session.decode(bytes)?;
    let mut rest = &*sql;
    loop {
        let first;
        (first, rest) = session.split_first(rest);
        if !rest.is_empty() && !results.capabilities.has(Capabilities::MULTI_STATEMENTS) {
            return Err(error!(SYNTAX_ERROR, "this connection takes one statement at a time"));
        }
        let done = session.run(first, results)?;
        results.finish(&done, if rest.is_empty() { 0 } else { MORE_RESULTS });
        if rest.is_empty() {
            return Ok(());
        }
        results.packets.flush_if_many(session.interrupt())?;
    }
}

#[cold]
fn report(error: Error, results: &mut Results) -> Result<()> {
    results.fatal.take().map_or(Ok(()), Err)?;
    if matches!(error.state, SqlState::CONNECTION_FAILURE | SqlState::ADMIN_SHUTDOWN) {
        return Err(error);
    }
    results.skip_upload()?;
    results.packets.error(&error, results.session.results_charset());
    Ok(())
}
