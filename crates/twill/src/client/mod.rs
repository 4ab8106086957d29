//! A small blocking client for the shell, the demo and the tests.
//!
//! It sends simple queries and hands over results as they arrive, as text, with their column types
//! and command tags. It logs in only by SCRAM, so a wrong server never learns the password.

mod address;
mod transport;

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};

pub use address::Address;
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
pub use transport::Encryption;
use transport::Transport;
use twill_types::Type;

const CHUNK_BYTES: usize = 1 << 16;

#[derive(Debug)]
pub enum Error {
    Server(Box<Report>),
    Io(io::Error),
}

/// An error or a notice from the server.
#[derive(Debug, Default)]
pub struct Report {
    pub severity: String,
    pub state: String,
    pub message: String,
    /// Such as `("HINT", text)`.
    pub notes: Vec<(&'static str, String)>,
    /// In characters, from 1.
    pub position: Option<usize>,
}

pub struct Column {
    pub name: String,
    pub ty: Option<Type>,
}

/// Takes the results of a query. Each method ignores its input by default.
pub trait Receiver {
    fn columns(&mut self, _columns: Vec<Column>) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, _values: &[Option<&str>]) -> io::Result<()> {
        Ok(())
    }

    fn complete(&mut self, _tag: &str) -> io::Result<()> {
        Ok(())
    }

    fn notice(&mut self, _notice: Report) {}

    fn copy_out(&mut self, _data: &[u8]) -> io::Result<()> {
        Ok(())
    }

    /// Appends the next line for COPY FROM STDIN, or returns false at the end.
    fn copy_in(&mut self, _data: &mut Vec<u8>) -> io::Result<bool> {
        Ok(false)
    }
}

pub type Rows = Vec<Vec<Option<String>>>;

impl Receiver for Rows {
    fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        self.push(values.iter().map(|value| value.map(str::to_owned)).collect());
        Ok(())
    }
}

/// A whole result.
#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Rows,
}

impl Receiver for Table {
    fn columns(&mut self, columns: Vec<Column>) -> io::Result<()> {
        self.columns = columns;
        Ok(())
    }

    fn row(&mut self, values: &[Option<&str>]) -> io::Result<()> {
        self.rows.row(values)
    }
}

/// Stops a connection's running statement, from any thread.
#[derive(Clone, Copy)]
pub struct Canceller {
    server: SocketAddr,
    process: i32,
    secret: i32,
}

impl Canceller {
    pub fn cancel(self) -> io::Result<()> {
        let mut request = BytesMut::new();
        frontend::cancel_request(self.process, self.secret, &mut request);
        TcpStream::connect(self.server)?.write_all(&request)
    }
}

pub struct Connection {
    stream: Transport,
    input: BytesMut,
    canceller: Canceller,
    status: u8,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Self, Error> {
        let stream = Transport::open(address)?;
        let canceller = Canceller { server: stream.tcp.peer_addr()?, process: 0, secret: 0 };
        let mut connection = Self { stream, input: BytesMut::new(), canceller, status: b'I' };
        let parameters =
            [("user", address.user.as_str()), ("database", &address.database), ("client_encoding", "UTF8")];
        connection.write(|out| frontend::startup_message(parameters, out))?;
        connection.log_in(address.password.as_deref().unwrap_or(""))?;
        Ok(connection)
    }

    fn log_in(&mut self, password: &str) -> Result<(), Error> {
        let mut scram = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        loop {
            match self.read()? {
                Message::AuthenticationSasl(_) => {
                    self.write(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out))?;
                }
                Message::AuthenticationSaslContinue(challenge) => {
                    scram.update(challenge.data())?;
                    self.write(|out| frontend::sasl_response(scram.message(), out))?;
                }
                Message::AuthenticationSaslFinal(proof) => scram.finish(proof.data())?,
                Message::BackendKeyData(key) => {
                    (self.canceller.process, self.canceller.secret) = (key.process_id(), key.secret_key());
                }
                Message::AuthenticationOk | Message::ParameterStatus(_) | Message::NoticeResponse(_) => {}
                Message::ReadyForQuery(_) => return Ok(()),
                Message::ErrorResponse(body) => {
                    return Err(Error::Server(Box::new(Report::read(body.fields())?)));
                }
                _ => {
                    return Err(
                        io::Error::other("the server asks for a login method other than SCRAM").into()
                    );
                }
            }
        }
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller
    }

    /// `I` when idle, `T` in a transaction and `E` in a failed one.
    pub fn status(&self) -> u8 {
        self.status
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream.tcp
    }

    /// Sends the messages that `encode` makes, in one write.
    pub fn write(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut output = BytesMut::new();
        encode(&mut output)?;
        self.stream.write_all(&output)
    }

    pub fn read(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            let mut chunk = [0; CHUNK_BYTES];
            match self.stream.read(&mut chunk) {
                Ok(0) => {
                    return Err(io::Error::new(
                        io::ErrorKind::UnexpectedEof,
                        "the server closed the connection",
                    ));
                }
                Ok(length) => self.input.extend_from_slice(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub fn send(&mut self, sql: &str) -> io::Result<()> {
        self.write(|out| frontend::query(sql, out))
    }

    /// Reads the whole answer to one [`Self::send`].
    pub fn receive(&mut self, receiver: &mut dyn Receiver) -> Result<(), Error> {
        let mut outcome = Ok(());
        loop {
            let message = match self.read() {
                Ok(message) => message,
                // A fatal error says more than the end of file that follows it.
                Err(error) => return outcome.and(Err(error.into())),
            };
            match message {
                Message::RowDescription(body) => {
                    let columns = body.fields().map(|field| {
                        Ok(Column {
                            name: field.name().into(),
                            ty: Type::from_oid(field.type_oid())
                                .map(|ty| ty.with_modifier(field.type_modifier())),
                        })
                    });
                    receiver.columns(columns.collect()?)?;
                }
                Message::DataRow(body) => {
                    let values = body.ranges().map(|range| {
                        range
                            .map(|range| str::from_utf8(&body.buffer()[range]).map_err(io::Error::other))
                            .transpose()
                    });
                    receiver.row(&values.collect::<Vec<_>>()?)?;
                }
                Message::CommandComplete(body) => receiver.complete(body.tag()?)?,
                Message::CopyData(body) => receiver.copy_out(body.data())?,
                Message::CopyInResponse(_) => self.copy_in(receiver)?,
                Message::NoticeResponse(body) => receiver.notice(Report::read(body.fields())?),
                Message::ErrorResponse(body) => {
                    outcome = Err(Error::Server(Box::new(Report::read(body.fields())?)))
                }
                Message::ReadyForQuery(body) => {
                    self.status = body.status();
                    return outcome;
                }
                _ => {}
            }
        }
    }

    fn copy_in(&mut self, source: &mut dyn Receiver) -> io::Result<()> {
        let (mut data, mut more) = (Vec::new(), true);
        while more {
            more = source.copy_in(&mut data)?;
            if data.len() >= CHUNK_BYTES || !more {
                self.write(|out| frontend::CopyData::new(&data[..]).map(|message| message.write(out)))?;
                data.clear();
            }
        }
        self.write(|out| {
            frontend::copy_done(out);
            Ok(())
        })
    }

    pub fn run(&mut self, sql: &str, receiver: &mut dyn Receiver) -> Result<(), Error> {
        self.send(sql)?;
        self.receive(receiver)
    }

    pub fn query(&mut self, sql: &str) -> Result<Rows, Error> {
        let mut rows = Rows::new();
        self.run(sql, &mut rows).map(|()| rows)
    }
}

impl Report {
    pub fn read(mut fields: ErrorFields) -> io::Result<Self> {
        let mut report = Self::default();
        while let Some(field) = fields.next()? {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'S' => report.severity = text,
                b'C' => report.state = text,
                b'M' => report.message = text,
                b'P' => report.position = text.parse().ok(),
                b'D' => report.notes.push(("DETAIL", text)),
                b'H' => report.notes.push(("HINT", text)),
                b'W' => report.notes.push(("CONTEXT", text)),
                _ => {}
            }
        }
        Ok(report)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Server(report) => write!(f, "{} ({})", report.message, report.state),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
