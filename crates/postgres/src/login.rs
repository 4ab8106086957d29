//! From the first packet to a known user: encryption requests, versions, options and the password.

use twill_session::Instance;
use twill_types::{Error, Result, bail, error};

use crate::input::{Fields, Input};
use crate::output::{Encode, Output};
use twill_session::scram::{Exchange, MECHANISM};

/// Versions are a major and a minor number. These special ones make other requests.
const CANCEL: (usize, usize) = (1234, 5678);
const TLS: (usize, usize) = (1234, 5679);
const GSS: (usize, usize) = (1234, 5680);
const MAJOR: usize = 3;
const NEWEST_MINOR: usize = 2;

// The kinds of authentication message.
const ACCEPTED: i32 = 0;
const SASL_START: i32 = 10;
const SASL_CONTINUE: i32 = 11;
const SASL_FINAL: i32 = 12;

pub enum Request {
    Login(Login),
    Cancel { session: u32, key: Vec<u8> },
}

#[derive(Default)]
pub struct Login {
    pub user: String,
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// The size of the cancel key that the client's version allows.
    pub key_bytes: usize,
}

pub fn read_request(tls: Option<&twill_net::Tls>, input: &mut Input, output: &mut Output) -> Result<Request> {
    let mut answered = Vec::new();
    loop {
        let mut fields = input.startup_packet(output)?;
        match (fields.count()?, fields.count()?) {
            CANCEL => return Ok(Request::Cancel { session: fields.i32()? as u32, key: fields.0.to_vec() }),
            version @ (TLS | GSS) if !answered.contains(&version) => {
                answered.push(version);
                match tls.filter(|_| version == TLS) {
                    Some(tls) => {
                        input.start_tls(tls, output)?;
                        answered.push(GSS);
                    }
                    None => output.byte(b'N'),
                }
            }
            (MAJOR, minor) => return read_login(minor, fields, output).map(Request::Login),
            (major, minor) => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.{NEWEST_MINOR}"
                )
            }
        }
    }
}

fn read_login(minor: usize, mut fields: Fields, output: &mut Output) -> Result<Login> {
    let (mut login, mut extensions) =
        (Login { key_bytes: if minor < 2 { 4 } else { 32 }, ..Login::default() }, Vec::new());
    while let name = fields.string()?
        && !name.is_empty()
    {
        let value = fields.string()?;
        match name {
            "user" => login.user = value.to_owned(),
            "database" => login.database = value.to_owned(),
            "options" => read_options(value, &mut login.settings)?,
            "replication" if twill_types::text::parse_bool(value) == Some(false) => {}
            "replication" => return Err(Error::unsupported("the replication protocol")),
            _ if name.starts_with("_pq_.") => extensions.push(name),
            _ => login.settings.push((name.to_owned(), value.to_owned())),
        }
    }
    fields.finish()?;
    if minor > NEWEST_MINOR || !extensions.is_empty() {
        output.message(b'v', |body| {
            body.put_i32((MAJOR << 16 | minor.min(NEWEST_MINOR)) as i32);
            body.put_i32(extensions.len() as i32);
            extensions.iter().for_each(|name| body.put_string(name));
        });
    }
    if login.user.is_empty() {
        bail!(INVALID_AUTHORIZATION, "no user name specified in startup packet");
    }
    if login.database.is_empty() {
        login.database = login.user.clone();
    }
    Ok(login)
}

/// `-c name=value` and `--name=value`, where a backslash protects a space.
fn read_options(text: &str, settings: &mut Vec<(String, String)>) -> Result<()> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    let mut words = words.iter().chain([&word]).map(String::as_str).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let setting =
            if word == "-c" { words.next() } else { word.strip_prefix("--").or(word.strip_prefix("-c")) };
        let Some((name, value)) = setting.and_then(|setting| setting.split_once('=')) else {
            bail!(SYNTAX_ERROR, "invalid command-line argument for server process: {word}");
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(())
}

/// An unknown user goes through the same steps as a wrong password, and gets the same error. `judge` hears
/// whether the password was right, and may refuse the login either way.
pub fn authenticate(
    instance: &Instance,
    user: &str,
    judge: impl FnOnce(bool) -> Result<()>,
    input: &mut Input,
    output: &mut Output,
) -> Result<()> {
    let send = |output: &mut Output, kind: i32, data: &str| {
        output.message(b'R', |body| {
            body.put_i32(kind);
            body.extend_from_slice(data.as_bytes());
        });
    };
    send(output, SASL_START, &format!("{MECHANISM}\0\0"));
    let mut fields = response(input, output)?;
    if fields.string()? != MECHANISM {
        bail!(PROTOCOL_VIOLATION, "client selected an invalid SASL authentication mechanism");
    }
    let exchange =
        Exchange::start(user, instance.verifier(user).as_deref(), fields.value()?.unwrap_or_default())?;
    send(output, SASL_CONTINUE, exchange.challenge());
    let proof = exchange.finish(response(input, output)?.0)?;
    judge(proof.is_some())?;
    let proof = proof
        .ok_or_else(|| error!(INVALID_PASSWORD, "password authentication failed for user \"{user}\""))?;
    send(output, SASL_FINAL, &proof);
    send(output, ACCEPTED, "");
    input.inbox.end_login()
}

fn response<'a>(input: &'a mut Input, output: &mut Output) -> Result<Fields<'a>> {
    match input.message(output)? {
        (b'p', fields) => Ok(fields),
        _ => bail!(CONNECTION_FAILURE, "the client left before logging in"),
    }
}
