//! Enough of a MySQL client to run the SQL files, on Twill and on MySQL, and to send any packet.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use rsa::pkcs8::DecodePublicKey;
use sha2::{Digest, Sha256};
use twill::client::{Address, Error, Receiver, Report};

use crate::harness::PATIENCE;

/// With a database, local files, protocol 4.1, several statements and results, and plugins.
const CAPABILITIES: u32 = 1 | 1 << 3 | 1 << 7 | 1 << 9 | 1 << 15 | 1 << 16 | 1 << 17 | 1 << 19;
const FULL_BYTES: usize = 0xFF_FFFF;
const MORE_RESULTS: u8 = 8;

pub struct MysqlConnection {
    pub stream: BufReader<TcpStream>,
    sequence: u8,
    pub id: u32,
    /// The server knew the password from an earlier login.
    pub was_cached: bool,
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

/// Takes a length-encoded number. `None` is NULL.
fn length(bytes: &mut &[u8]) -> Option<usize> {
    let size = match *bytes.split_off_first().unwrap() {
        251 => return None,
        short @ ..251 => return Some(short.into()),
        mark => [2, 3, 8][usize::from(mark - 252)],
    };
    Some(bytes.split_off(..size).unwrap().iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

/// Bytes that are not text show in hexadecimal.
fn shown(bytes: &[u8]) -> String {
    let text = str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains(|own: char| own.is_control() && !own.is_whitespace()));
    text.map_or_else(
        || bytes.iter().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02X}")),
        str::to_owned,
    )
}

impl MysqlConnection {
    /// Stops before the greeting.
    pub fn dial(address: &Address) -> Self {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).unwrap();
        Self { stream: BufReader::new(stream), sequence: 0, id: 0, was_cached: false }
    }

    pub fn open(address: &Address) -> Result<Self, Error> {
        let mut connection = Self::dial(address);
        let greeting = connection.read()?;
        let rest = &greeting[greeting.iter().position(|byte| *byte == 0).unwrap() + 1..];
        connection.id = u32::from_le_bytes(*rest.first_chunk().unwrap());
        let (nonce, password) =
            ([&rest[4..12], &rest[31..43]].concat(), address.password.clone().unwrap_or_default());
        let once = Sha256::digest(&password);
        let scramble =
            xor(&once, &Sha256::new().chain_update(Sha256::digest(once)).chain_update(&nonce).finalize());
        let (user, database) =
            (format!("{}\0", address.user), format!("{}\0caching_sha2_password\0", address.database));
        let head = [&CAPABILITIES.to_le_bytes()[..], &[0, 0, 0, 1, 255], &[0; 23]].concat();
        connection.write(&[&head, user.as_bytes(), &[32], &scramble, database.as_bytes()].concat())?;
        connection.was_cached = connection.read()? == [1, 3];
        if !connection.was_cached {
            connection.write(&[2])?;
            let key = rsa::PublicKey::from_public_key_pem(str::from_utf8(&connection.read()?[1..]).unwrap())
                .unwrap();
            connection.write(
                &key.oaep_encrypt::<sha1::Sha1>(&xor(format!("{password}\0").as_bytes(), &nonce)).unwrap(),
            )?;
        }
        connection.read().map(|_| connection)
    }

    pub fn write(&mut self, message: &[u8]) -> io::Result<()> {
        for part in
            message.chunks(FULL_BYTES).chain(message.len().is_multiple_of(FULL_BYTES).then_some(&[][..]))
        {
            self.stream
                .get_mut()
                .write_all(&[&part.len().to_le_bytes()[..3], &[self.sequence], part].concat())?;
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(())
    }

    pub fn command(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        self.sequence = 0;
        self.write(&[&[kind], body].concat())
    }

    /// An error has its number in place of a state.
    pub fn read(&mut self) -> Result<Vec<u8>, Error> {
        let mut message = Vec::new();
        loop {
            let mut header = [0; 4];
            self.stream.read_exact(&mut header)?;
            self.sequence = std::mem::take(&mut header[3]).wrapping_add(1);
            let (start, size) = (message.len(), u32::from_le_bytes(header) as usize);
            message.resize(start + size, 0);
            self.stream.read_exact(&mut message[start..])?;
            if size < FULL_BYTES {
                break;
            }
        }
        let [0xFF, low, high, text @ ..] = &message[..] else { return Ok(message) };
        let (state, message) =
            (u16::from_le_bytes([*low, *high]).to_string(), String::from_utf8_lossy(text).into());
        Err(Error::Server(Box::new(Report { state, message, ..Report::default() })))
    }

    /// The messages up to an EOF, and the low byte of its status.
    pub fn read_list(&mut self) -> Result<(Vec<Vec<u8>>, u8), Error> {
        let mut all = Vec::new();
        loop {
            let message = self.read()?;
            match message[..] {
                [0xFE, _, _, status, _] => return Ok((all, status)),
                _ => all.push(message),
            }
        }
    }

    pub fn send(&mut self, sql: &str) -> io::Result<()> {
        self.command(3, sql.as_bytes())
    }

    /// A statement with no rows has `ok` and its count for a tag.
    pub fn receive(&mut self, receiver: &mut dyn Receiver) -> Result<(), Error> {
        loop {
            let status = match &self.read()?[..] {
                [0, rest @ ..] => {
                    let rest = &mut { rest };
                    let (affected, _insert_id) = (length(rest).unwrap(), length(rest));
                    receiver.complete(&format!("ok {affected}"))?;
                    rest[0]
                }
                [0xFB, ..] => {
                    let mut file = Vec::new();
                    while receiver.copy_in(&mut file)? {}
                    // Small pieces end in the middle of anything.
                    file.chunks(7).chain([&[][..]]).try_for_each(|piece| self.write(piece))?;
                    continue;
                }
                _ => self.receive_rows(receiver)?,
            };
            if status & MORE_RESULTS == 0 {
                return Ok(());
            }
        }
    }

    fn receive_rows(&mut self, receiver: &mut dyn Receiver) -> Result<u8, Error> {
        let ((columns, _), (rows, status)) = (self.read_list()?, self.read_list()?);
        receiver.columns(Vec::new())?;
        for row in rows {
            let rest = &mut &row[..];
            let values: Vec<_> = columns
                .iter()
                .map(|_| length(rest).map(|size| shown(rest.split_off(..size).unwrap())))
                .collect();
            receiver.row(&values.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        }
        receiver.complete("")?;
        Ok(status)
    }

    /// Rows as `a|b` on a line each, or the error's number.
    pub fn answer(&mut self, sql: &str) -> String {
        let mut rows = twill::client::Rows::new();
        self.send(sql).unwrap();
        crate::harness::shown(sql, self.receive(&mut rows).map(|()| rows))
    }
}
