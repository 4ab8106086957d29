//! The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), without channel binding.
//!
//! Only a verifier is stored, in PostgreSQL's form: `SCRAM-SHA-256$iterations:salt$stored key:server key`.

use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD as BASE64, BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use twill_types::{Error, Result, error};

pub const MECHANISM: &str = "SCRAM-SHA-256";
const ITERATIONS: u32 = 4096;
/// A user who hashes their own password chooses the count, and must not keep the server busy by that.
const MOST_ITERATIONS_CHECKED: u32 = 1_000_000;
const SALT_BYTES: usize = 16;

type Key = [u8; 32];

pub fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::internal(format!("could not get random bytes: {cause}")))?;
    Ok(bytes)
}

/// Safe in a URL and on a command line.
pub fn random_password() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<18>()?).replace(['-', '_'], "x"))
}

/// Takes the same time wherever the first difference is.
pub fn secrets_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && std::hint::black_box(a.iter().zip(b).fold(0, |difference, (a, b)| difference | (a ^ b))) == 0
}

fn hmac(key: &[u8], message: &[u8]) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

fn xor(a: Key, b: Key) -> Key {
    std::array::from_fn(|index| a[index] ^ b[index])
}

/// What to store for a password.
pub fn verifier(password: &str) -> Result<String> {
    Ok(Verifier::derive(password, random_bytes::<SALT_BYTES>()?.to_vec(), ITERATIONS).to_string())
}

/// For a protocol whose client sends the password itself. An unknown user takes as long as a wrong password.
pub fn is_password(user: &str, stored: Option<&str>, password: &str) -> Result<bool> {
    let known = stored.and_then(Verifier::parse).filter(|own| own.iterations <= MOST_ITERATIONS_CHECKED);
    let Verifier { iterations, salt, stored_key, .. } = known.map_or_else(|| Verifier::decoy(user), Ok)?;
    Ok(secrets_equal(&Verifier::derive(password, salt, iterations).stored_key, &stored_key))
}

/// The same as [`verifier`], but a client may have hashed the password already, as psql's `\password` does.
pub(crate) fn stored_form(password: &str) -> Result<String> {
    if password.len() == 35
        && password.strip_prefix("md5").is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        return Err(Error::unsupported("an MD5 password"));
    }
    if Verifier::parse(password).is_some() { Ok(password.to_owned()) } else { verifier(password) }
}

struct Verifier {
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

impl Verifier {
    fn derive(password: &str, salt: Vec<u8>, iterations: u32) -> Self {
        // As in clients, a password that SASLprep refuses is used as it is.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let first = hmac(password.as_bytes(), &[&salt[..], &1u32.to_be_bytes()].concat());
        let rounds = std::iter::successors(Some(first), |last| Some(hmac(password.as_bytes(), last)));
        let salted = rounds.take(iterations as usize).fold([0; 32], xor);
        let stored_key = Sha256::digest(hmac(&salted, b"Client Key")).into();
        Self { iterations, salt, stored_key, server_key: hmac(&salted, b"Server Key") }
    }

    fn parse(text: &str) -> Option<Self> {
        let [MECHANISM, iterations, salt, stored_key, server_key] =
            text.split(['$', ':']).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (iterations, salt) = (iterations.parse().ok()?, BASE64.decode(salt).ok()?);
        Some(Self {
            iterations,
            salt,
            stored_key: decode_key(stored_key)?,
            server_key: decode_key(server_key)?,
        })
    }

    /// Matches no password, but has a salt that stays the same for the name.
    fn decoy(user: &str) -> Result<Self> {
        static SECRET: OnceLock<Key> = OnceLock::new();
        let (stored_key, fresh) = (random_bytes()?, random_bytes()?);
        let salt = hmac(SECRET.get_or_init(|| fresh), user.as_bytes())[..SALT_BYTES].to_vec();
        Ok(Self { iterations: ITERATIONS, salt, stored_key, server_key: stored_key })
    }
}

impl std::fmt::Display for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [salt, stored_key, server_key] =
            [&self.salt[..], &self.stored_key, &self.server_key].map(|bytes| BASE64.encode(bytes));
        write!(f, "{MECHANISM}${}:{salt}${stored_key}:{server_key}", self.iterations)
    }
}

fn decode_key(text: &str) -> Option<Key> {
    BASE64.decode(text).ok()?.try_into().ok()
}

fn malformed() -> Error {
    error!(PROTOCOL_VIOLATION, "malformed SCRAM message")
}

pub struct Exchange {
    verifier: Verifier,
    client_first: String,
    challenge: String,
    /// How the client's last message must start: its own header, and both nonces.
    expected: String,
}

impl Exchange {
    pub fn start(user: &str, stored: Option<&str>, message: &[u8]) -> Result<Self> {
        let verifier = stored.and_then(Verifier::parse).map_or_else(|| Verifier::decoy(user), Ok)?;
        Self::with_nonce(verifier, message, &BASE64.encode(random_bytes::<18>()?)).ok_or_else(malformed)
    }

    fn with_nonce(verifier: Verifier, message: &[u8], server_nonce: &str) -> Option<Self> {
        let (header @ ("n,," | "y,,"), client_first) = str::from_utf8(message).ok()?.split_at_checked(3)?
        else {
            return None;
        };
        let client_nonce = client_first.strip_prefix("n=")?.split(',').nth(1)?.strip_prefix("r=")?;
        let nonce = format!("r={client_nonce}{server_nonce}");
        Some(Self {
            challenge: format!("{nonce},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations),
            expected: format!("c={},{nonce},", BASE64.encode(header)),
            client_first: client_first.to_owned(),
            verifier,
        })
    }

    pub fn challenge(&self) -> &str {
        &self.challenge
    }

    /// The server's own proof, if the client's is right.
    pub fn finish(&self, message: &[u8]) -> Result<Option<String>> {
        let message = str::from_utf8(message).ok().filter(|message| message.starts_with(&self.expected));
        let (client_last, proof) =
            message.and_then(|message| message.rsplit_once(",p=")).ok_or_else(malformed)?;
        let transcript = [&self.client_first, &self.challenge, client_last].join(",");
        let Verifier { stored_key, server_key, .. } = &self.verifier;
        let client_key =
            xor(decode_key(proof).ok_or_else(malformed)?, hmac(stored_key, transcript.as_bytes()));
        let is_right = secrets_equal(&Sha256::digest(client_key), stored_key);
        Ok(is_right.then(|| format!("v={}", BASE64.encode(hmac(server_key, transcript.as_bytes())))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example in RFC 7677.
    #[test]
    fn accepts_only_the_right_proof() {
        let finish = |password: &str| {
            let stored =
                Verifier::derive(password, BASE64.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap(), ITERATIONS)
                    .to_string();
            let (first, nonce) = (b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO", "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
            let exchange = Exchange::with_nonce(Verifier::parse(&stored).unwrap(), first, nonce).unwrap();
            let last = format!(
                "c=biws,r=rOprNGfwEbeRWgbNEkqO{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
            );
            assert!(exchange.finish(last.replace("k0", "k1").as_bytes()).is_err());
            exchange.finish(last.as_bytes()).unwrap()
        };
        assert_eq!(finish("pencil").unwrap(), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        assert!(finish("pen\u{AD}cil").is_some(), "SASLprep drops a soft hyphen");
        assert_eq!(finish("crayon"), None);
    }
}
