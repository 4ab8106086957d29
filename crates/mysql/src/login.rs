//! From the greeting to a known user: capabilities, TLS and `caching_sha2_password`.

use twill_net::{Seat, Socket, Tls};
use twill_session::mysql::{Charset, Login, VERSION};
use twill_session::scram::{is_password, random_bytes};
use twill_types::{Error, Result, error};

use crate::fields::{Encode, Fields, name_of};
use crate::packets::Packets;
use crate::passwords::Passwords;
use crate::results::AUTOCOMMIT;

const PROTOCOL_VERSION: u8 = 10;
const PLUGIN: &[u8] = b"caching_sha2_password";
const NONCE_BYTES: usize = 20;
const MAX_PASSWORD_BYTES: usize = 1024;

// What the two sides say during the check of a password.
const MORE: u8 = 1;
const WANTS_KEY: u8 = 2;
const WAS_CACHED: u8 = 3;
const WANTS_PASSWORD: u8 = 4;
const SWITCH: u8 = 0xFE;

/// What both sides can do.
#[derive(Clone, Copy)]
pub struct Capabilities(pub u32);

impl Capabilities {
    const FOUND_ROWS: u32 = 1 << 1;
    const WITH_DATABASE: u32 = 1 << 3;
    pub const COMPRESS: u32 = 1 << 5;
    pub const LOCAL_FILES: u32 = 1 << 7;
    const PROTOCOL_41: u32 = 1 << 9;
    const TLS: u32 = 1 << 11;
    pub const MULTI_STATEMENTS: u32 = 1 << 16;
    const PLUGINS: u32 = 1 << 19;
    const LONG_ANSWER: u32 = 1 << 21;
    pub const NO_EOF: u32 = 1 << 24;
    /// Long passwords and flags, interactive clients, transactions, secure logins, multiple results of both
    /// kinds, and connection attributes. None of them changes what the server does.
    const HABITS: u32 = 1 | 1 << 2 | 1 << 10 | 1 << 13 | 1 << 15 | 1 << 17 | 1 << 18 | 1 << 20;

    fn offered() -> u32 {
        let results =
            Self::FOUND_ROWS | Self::COMPRESS | Self::LOCAL_FILES | Self::MULTI_STATEMENTS | Self::NO_EOF;
        let login = Self::WITH_DATABASE | Self::PROTOCOL_41 | Self::PLUGINS | Self::LONG_ANSWER;
        Self::HABITS | results | login | Self::TLS
    }

    #[inline]
    pub fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }
}

#[derive(Clone, Copy)]
pub struct Door<'a> {
    pub seat: &'a Seat,
    pub socket: &'a Socket<'a>,
    pub passwords: &'a Passwords,
    pub tls: &'a Tls,
}

type Nonce = [u8; NONCE_BYTES];

/// Some clients read it as text.
fn new_nonce() -> Result<Nonce> {
    Ok(random_bytes::<NONCE_BYTES>()?.map(|byte| b'0' + byte % 64))
}

fn read(packets: &mut Packets) -> Result<Vec<u8>> {
    let mut message = Vec::new();
    packets.read(&mut message).map(|()| message)
}

fn database_in(fields: &mut Fields) -> Result<Option<String>> {
    Ok(Some(name_of(fields.terminated())?.to_owned()).filter(|name| !name.is_empty()))
}

impl Door<'_> {
    pub fn log_in(self, packets: &mut Packets) -> Result<(Login, Capabilities)> {
        let (id, nonce) = (self.seat.instance().reserve_session_id(), new_nonce()?);
        let offered = Capabilities::offered();
        packets.write(|body| {
            body.push(PROTOCOL_VERSION);
            body.extend(VERSION.bytes().chain([0]));
            body.put_u32(id);
            body.extend(nonce[..8].iter().chain(&[0]));
            body.put_u16(offered as u16);
            body.push(Charset::default().collation.number as u8);
            body.put_u16(AUTOCOMMIT);
            body.put_u16((offered >> 16) as u16);
            body.push(NONCE_BYTES as u8 + 1);
            body.extend([&[0; 10], &nonce[8..], &[0], PLUGIN, &[0]].concat());
        });
        let mut message = read(packets)?;
        if Capabilities(Fields(&message).u32()?).has(Capabilities::TLS) {
            packets.inbox.start_tls(self.tls)?;
            message = read(packets)?;
        }
        self.seat.check_encrypted(self.socket).map_err(|error| error.number(3159))?;
        let (login, capabilities, scramble) = read_answer(Fields(&message), id, offered)
            .map_err(|error| if error.number.is_some() { error } else { error.number(1043) })?;
        match scramble {
            Some(scramble) => self.check_password(&login.user, &nonce, scramble, packets),
            None => self.ask_again(&login.user, packets),
        }?;
        packets.inbox.end_login().map(|()| (login, capabilities))
    }

    /// The answer in the request is to the first nonce, so the client is asked for another.
    pub fn change_user(self, before: &Login, mut fields: Fields, packets: &mut Packets) -> Result<Login> {
        let (user, length) = (name_of(fields.terminated())?.to_owned(), fields.byte()?);
        fields.bytes(length.into())?;
        let database = database_in(&mut fields)?;
        let collation = fields.number(2).map_or(before.collation, |id| id as u16);
        self.ask_again(&user, packets).map(|()| Login { user, database, collation, ..*before })
    }

    fn ask_again(self, user: &str, packets: &mut Packets) -> Result<()> {
        let nonce = new_nonce()?;
        packets.write(|body| body.extend([&[SWITCH], PLUGIN, &[0], &nonce, &[0]].concat()));
        self.check_password(user, &nonce, &read(packets)?, packets)
    }

    /// An unknown user goes through the same steps as a wrong password, and gets the same error.
    fn check_password(self, user: &str, nonce: &Nonce, scramble: &[u8], packets: &mut Packets) -> Result<()> {
        if matches!(scramble, [] | [0]) {
            return Err(self.denied(user, "NO"));
        }
        let verifier = self.seat.instance().verifier(user);
        let cached =
            verifier.as_ref().and_then(|own| self.passwords.check_scramble(user, own, nonce, scramble));
        if cached.is_some_and(|is_right| self.seat.passes_shortcut(user, is_right)) {
            self.seat.judge(user, true)?;
            packets.write(|body| body.extend([MORE, WAS_CACHED]));
            return Ok(());
        }
        let sent = self.read_password(nonce, packets)?;
        let password = sent.strip_suffix(&[0]).filter(|own| own.len() <= MAX_PASSWORD_BYTES);
        let password = password.and_then(|own| str::from_utf8(own).ok()).unwrap_or_default();
        let is_right = is_password(user, verifier.as_deref(), password)? && !password.is_empty();
        self.seat.judge(user, is_right)?;
        let verifier = verifier.filter(|_| is_right).ok_or_else(|| self.denied(user, "YES"))?;
        self.passwords.remember(user, verifier, password);
        Ok(())
    }

    fn read_password(self, nonce: &Nonce, packets: &mut Packets) -> Result<Vec<u8>> {
        packets.write(|body| body.extend([MORE, WANTS_PASSWORD]));
        let mut message = read(packets)?;
        if message == [WANTS_KEY] {
            let key = self.passwords.public_key()?;
            packets.write(|body| body.extend([MORE].into_iter().chain(key.bytes())));
            message = read(packets)?;
        } else if self.socket.is_encrypted() {
            return Ok(message);
        }
        self.passwords.decrypt(&message, nonce)
    }

    fn denied(self, user: &str, used: &str) -> Error {
        let host = self.seat.client.ip();
        error!(INVALID_PASSWORD, "Access denied for user '{user}'@'{host}' (using password: {used})")
    }
}

/// The scramble is absent if the client began with another way to log in.
fn read_answer(
    mut fields: Fields<'_>,
    id: u32,
    offered: u32,
) -> Result<(Login, Capabilities, Option<&[u8]>)> {
    let capabilities = Capabilities(fields.u32()? & offered);
    if !capabilities.has(Capabilities::PROTOCOL_41) || !capabilities.has(Capabilities::PLUGINS) {
        return Err(
            error!(INVALID_AUTHORIZATION, "the client must support caching_sha2_password").number(1251)
        );
    }
    let (_largest_packet, collation, _reserved) = (fields.u32()?, fields.byte()?.into(), fields.bytes(23)?);
    let user = name_of(fields.terminated())?.to_owned();
    let scramble = if capabilities.has(Capabilities::LONG_ANSWER) {
        fields.sized()
    } else {
        fields.byte().and_then(|length| fields.bytes(length.into()))
    }?;
    let database =
        if capabilities.has(Capabilities::WITH_DATABASE) { database_in(&mut fields)? } else { None };
    let login = Login {
        id,
        user,
        database,
        collation,
        counts_found_rows: capabilities.has(Capabilities::FOUND_ROWS),
    };
    Ok((login, capabilities, (fields.terminated() == PLUGIN).then_some(scramble)))
}
