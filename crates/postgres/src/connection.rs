//! The message loop of a client that has logged in.
//!
//! A simple query is one message. An extended query is Parse, Bind, Describe and Execute, in any
//! number, up to a Sync, which commits unless a transaction block is open. After an error in one of
//! those, everything up to the Sync is skipped.

use std::collections::HashMap;

use twill_net::KEPT_BYTES;
use twill_session::{Portal, Session, TransactionStatus, on_deep_stack};
use twill_types::{Error, Result, SqlState, Type, Value, bail, binary, error, text};

use crate::doorbell::Doorbell;
use crate::input::{Fields, Input};
use crate::output::{Encode, Output};
use crate::results::{Formats, Results, announced, describe_rows};

struct Open {
    portal: Portal,
    formats: Vec<[u8; 2]>,
}

#[derive(Default)]
struct Portals {
    unnamed: Option<Open>,
    named: HashMap<String, Open>,
    /// The last unnamed portal's buffer, for the next.
    spare_formats: Vec<[u8; 2]>,
}

impl Portals {
    fn get(&mut self, name: &str, session: &Session) -> Result<&mut Open> {
        let open = if name.is_empty() { self.unnamed.as_mut() } else { self.named.get_mut(name) };
        let live = open.filter(|open| session.is_live(&open.portal));
        live.ok_or_else(|| error!(INVALID_CURSOR_NAME, "portal \"{name}\" does not exist"))
    }

    fn close(&mut self, name: &str) {
        if let Some(open) = if name.is_empty() { self.unnamed.take() } else { self.named.remove(name) } {
            self.spare_formats = open.formats;
        }
    }

    fn open(&mut self, name: &str, portal: Portal, formats: Formats) {
        let mut open = Open { portal, formats: std::mem::take(&mut self.spare_formats) };
        formats.0.clone_into(&mut open.formats);
        if name.is_empty() {
            self.unnamed = Some(open);
        } else {
            self.named.insert(name.to_owned(), open);
        }
    }
}

pub struct Connection<'a, 'socket> {
    // Portals go before the session that they run on.
    portals: Portals,
    session: Session,
    output: &'a mut Output<'socket>,
    /// The SQL of the Query or Parse in hand. It is a copy, since COPY reads on while it runs.
    sql: String,
    has_unnamed_statement: bool,
    /// Made when the session first listens.
    doorbell: Option<Doorbell>,
    fatal: Option<Error>,
}

impl<'a, 'socket> Connection<'a, 'socket> {
    pub fn new(session: Session, output: &'a mut Output<'socket>) -> Self {
        Self {
            portals: Portals::default(),
            session,
            output,
            sql: String::new(),
            has_unnamed_statement: false,
            doorbell: None,
            fatal: None,
        }
    }

    fn report_settings(&mut self) {
        self.output.encoding = self.session.encoding();
        self.session.report_settings(&mut |name, value| {
            self.output.message(b'S', |body| {
                body.put_string(name);
                body.put_string(value);
            });
        });
    }

    /// Returns when the client leaves, or with the error that ends the connection.
    pub fn run(mut self, input: &mut Input<'socket>) -> Result<()> {
        let outcome = self.converse(input).map_err(|error| self.session.timed_out().unwrap_or(error));
        let closed = on_deep_stack(|| {
            drop(self);
            Ok(())
        });
        closed.and(outcome)
    }

    fn send_notifications(&mut self) {
        let encoding = self.output.encoding;
        for notification in self.session.take_notifications() {
            self.output.message(b'A', |body| {
                body.put_i32(notification.sender as i32);
                body.put_encoded(&notification.channel, encoding);
                body.put_encoded(&notification.payload, encoding);
            });
        }
    }

    /// Passes notifications on until the client has something to say.
    #[cold]
    fn relay_notifications(&mut self, input: &mut Input<'socket>) -> Result<()> {
        let doorbell = self.doorbell.take().map_or_else(|| Doorbell::new(&self.session), Ok)?;
        while let Some(socket) = input.inbox.idle_socket() {
            self.send_notifications();
            self.output.flush()?;
            if !doorbell.rings_before(socket)? {
                break;
            }
        }
        self.doorbell = Some(doorbell);
        Ok(())
    }

    fn converse(&mut self, input: &mut Input<'socket>) -> Result<()> {
        self.ready()?;
        loop {
            if self.session.awaits_notifications() {
                self.relay_notifications(input)?;
            }
            input.require(1, self.output)?;
            if !on_deep_stack(|| self.serve_request(input))? {
                return Ok(());
            }
        }
    }

    /// Takes messages up to the next Sync or simple query. Returns false if the client leaves.
    fn serve_request(&mut self, input: &mut Input<'socket>) -> Result<bool> {
        let mut skipping = false;
        loop {
            let (kind, mut fields) = input.message(self.output)?;
            self.session.end_idling();
            let outcome = match kind {
                b'X' => return Ok(false),
                b'S' => self.session.sync(),
                _ if skipping => continue,
                b'B' => self.bind(fields),
                b'E' => match read_execute(fields) {
                    Ok((name, max_rows)) => self.execute(&name, max_rows, input),
                    Err(error) => Err(error),
                },
                b'Q' => {
                    self.take_sql(&mut fields).and_then(|()| fields.finish()).and_then(|()| self.query(input))
                }
                b'P' => self.parse(fields),
                b'D' => self.describe(fields),
                b'C' => self.close(fields),
                b'H' => self.output.flush(),
                b'F' => Err(Error::unsupported("the function call protocol")),
                // The rest of a COPY that has failed.
                _ => continue,
            };
            let ends_request = matches!(kind, b'S' | b'Q' | b'F');
            if let Err(error) = outcome {
                self.report(error, matches!(kind, b'Q' | b'P'))?;
                skipping = !ends_request;
            }
            if ends_request {
                return self.ready().map(|()| true);
            }
        }
    }

    #[cold]
    fn report(&mut self, error: Error, has_sql: bool) -> Result<()> {
        self.session.fail();
        if self.fatal.is_some()
            || matches!(error.state, SqlState::CONNECTION_FAILURE | SqlState::ADMIN_SHUTDOWN)
        {
            return Err(self.fatal.take().unwrap_or(error));
        }
        self.output.notices(self.session.take_notices());
        self.output.error(&error, has_sql.then_some(&self.sql));
        Ok(())
    }

    fn ready(&mut self) -> Result<()> {
        self.output.notices(self.session.take_notices());
        if self.session.awaits_notifications() {
            self.send_notifications();
        }
        self.session.start_idling();
        self.report_settings();
        let status = match self.session.status() {
            TransactionStatus::Idle => b'I',
            TransactionStatus::InBlock => b'T',
            TransactionStatus::Failed => b'E',
        };
        self.output.message(b'Z', |body| body.push(status));
        self.output.flush()?;
        if status == b'I' {
            self.portals.named.clear();
        }
        self.sql.clear();
        self.sql.shrink_to(KEPT_BYTES);
        Ok(())
    }

    fn take_sql(&mut self, fields: &mut Fields) -> Result<()> {
        self.session.encoding().decode(fields.terminated()?)?.as_ref().clone_into(&mut self.sql);
        Ok(())
    }

    fn query(&mut self, input: &mut Input<'socket>) -> Result<()> {
        self.portals.close("");
        if std::mem::take(&mut self.has_unnamed_statement) {
            self.session.close_prepared("");
        }
        let Self { session, output, fatal, sql, .. } = self;
        session.query(sql, &mut Results { session, input, output, formats: Formats::default(), fatal })
    }

    fn parse(&mut self, mut fields: Fields) -> Result<()> {
        let name = fields.string()?;
        self.take_sql(&mut fields)?;
        let types =
            (0..fields.count()?).map(|_| parameter_type(fields.i32()? as u32)).collect::<Result<Vec<_>>>()?;
        fields.finish()?;
        self.has_unnamed_statement |= name.is_empty();
        self.session.prepare(name, &self.sql, &types)?;
        self.output.empty_message(b'1');
        Ok(())
    }

    fn bind(&mut self, mut fields: Fields) -> Result<()> {
        let (name, statement) = (fields.string()?, fields.string()?);
        let prepared = self.session.prepared(statement)?;
        let (formats, count, types) = (Formats::read(&mut fields)?, fields.count()?, prepared.parameters());
        if !formats.covers(count) {
            bail!(
                PROTOCOL_VIOLATION,
                "bind message has {} parameter formats but {count} parameters",
                formats.0.len()
            );
        }
        if count != types.len() {
            bail!(
                PROTOCOL_VIOLATION,
                "bind message supplies {count} parameters, but prepared statement \
                 \"{statement}\" requires {}",
                types.len()
            );
        }
        let (style, mut params) = (self.session.style(), Vec::with_capacity(count));
        let encoding = self.session.encoding();
        for (index, &ty) in types.iter().enumerate() {
            let value = match fields.value()? {
                None => Ok(Value::Null),
                Some(bytes) if formats.is_binary(index) && encoding.converts(ty)? => {
                    encoding.decode(bytes).and_then(|text| binary::parse(text.as_bytes(), ty, &style))
                }
                Some(bytes) if formats.is_binary(index) => binary::parse(bytes, ty, &style),
                Some(bytes) => encoding.decode(bytes).and_then(|text| text::parse(&text, ty, &style)),
            };
            params.push(value.map_err(|error| error.context(format!("parameter ${}", index + 1)))?);
        }
        let formats = Formats::read(&mut fields)?;
        fields.finish()?;
        if let Some(columns) = prepared.columns().filter(|columns| !formats.covers(columns.len())) {
            bail!(
                PROTOCOL_VIOLATION,
                "bind message has {} result formats but query has {} columns",
                formats.0.len(),
                columns.len()
            );
        }
        if !name.is_empty()
            && (self.portals.get(name, &self.session).is_ok() || self.session.cursor_columns(name).is_some())
        {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        self.portals.close(name);
        let portal = self.session.bind(prepared, params)?;
        self.portals.open(
            name,
            if name.is_empty() { portal } else { self.session.name_portal(name, portal) },
            formats,
        );
        self.output.empty_message(b'2');
        Ok(())
    }

    fn describe(&mut self, mut fields: Fields) -> Result<()> {
        let (kind, name) = (fields.byte()?, fields.string()?);
        fields.finish()?;
        match kind {
            b'P' => match self.portals.get(name, &self.session) {
                Ok(open) => {
                    describe_rows(self.output, open.portal.prepared().columns(), Formats(&open.formats))
                }
                Err(missing) => describe_rows(
                    self.output,
                    Some(&self.session.cursor_columns(name).ok_or(missing)?),
                    Formats::all(self.session.is_binary_cursor(name)),
                ),
            },
            b'S' => {
                let prepared = self.session.prepared(name)?;
                self.output.message(b't', |body| {
                    body.put_i16(prepared.parameters().len() as i16);
                    prepared.parameters().iter().for_each(|&ty| body.put_i32(announced(ty).oid() as i32));
                });
                describe_rows(self.output, prepared.columns(), Formats::default());
            }
            _ => bail!(PROTOCOL_VIOLATION, "invalid DESCRIBE message subtype {kind}"),
        }
        Ok(())
    }

    fn execute(&mut self, name: &str, max_rows: Option<u64>, input: &mut Input<'socket>) -> Result<()> {
        let Self { session, output, fatal, portals, .. } = self;
        let is_complete = match portals.get(name, session) {
            Ok(Open { portal, formats }) => session.execute(
                portal,
                max_rows,
                &mut Results { session, input, output, formats: Formats(formats), fatal },
            )?,
            Err(missing) if session.cursor_columns(name).is_none() => return Err(missing),
            Err(_) => session.execute_cursor(
                name,
                max_rows,
                &mut Results {
                    session,
                    input,
                    output,
                    formats: Formats::all(session.is_binary_cursor(name)),
                    fatal,
                },
            )?,
        };
        if !is_complete {
            output.empty_message(b's');
        }
        Ok(())
    }

    fn close(&mut self, mut fields: Fields) -> Result<()> {
        let (kind, name) = (fields.byte()?, fields.string()?);
        fields.finish()?;
        match kind {
            b'P' => {
                self.portals.close(name);
                self.session.close_cursor(name);
            }
            b'S' => self.session.close_prepared(name),
            _ => bail!(PROTOCOL_VIOLATION, "invalid CLOSE message subtype {kind}"),
        }
        self.output.empty_message(b'3');
        Ok(())
    }
}

/// The name is copied out of the input, which COPY may need. The usual empty one costs nothing.
fn read_execute(mut fields: Fields) -> Result<(String, Option<u64>)> {
    let (name, max_rows) = (fields.string()?.to_owned(), fields.i32()?);
    fields.finish().map(|()| (name, (max_rows > 0).then_some(max_rows as u64)))
}

fn parameter_type(oid: u32) -> Result<Type> {
    match oid {
        // A type that a user made is inferred from the parameter's use.
        0 | 16_384.. => Ok(Type::Unknown),
        _ => Type::from_oid(oid)
            .ok_or_else(|| Error::unsupported(format_args!("a parameter of type OID {oid}"))),
    }
}
