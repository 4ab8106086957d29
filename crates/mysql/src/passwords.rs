//! What `caching_sha2_password` keeps in memory: the digests that make a login quick, and an RSA key.
//!
//! A user's first login sends the password itself, which is checked against the stored SCRAM verifier. A
//! digest counts only while that verifier stays the same, so a change of password ends it.

use std::collections::HashMap;
use std::sync::OnceLock;

use crypto_common::getrandom::SysRng;
use parking_lot::RwLock;
use rsa::PrivateKey;
use rsa::pkcs8::{EncodePublicKey, LineEnding};
use sha2::{Digest, Sha256};
use twill_session::scram::secrets_equal;
use twill_types::{Error, Result};

const KEY_BITS: usize = 2048;

#[derive(Default)]
pub struct Passwords {
    known: RwLock<HashMap<String, Known>>,
    /// Made when a client without TLS first needs it.
    key: OnceLock<Result<PrivateKey, String>>,
}

struct Known {
    verifier: String,
    /// SHA-256 of the SHA-256 of the password.
    digest: [u8; 32],
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

impl Passwords {
    /// Whether a client's answer to a nonce is right, if that can be told without the password.
    pub fn check_scramble(&self, user: &str, verifier: &str, nonce: &[u8], scramble: &[u8]) -> Option<bool> {
        let digest = self.known.read().get(user).filter(|known| known.verifier == verifier)?.digest;
        let mask = Sha256::new().chain_update(digest).chain_update(nonce).finalize();
        Some(secrets_equal(&Sha256::digest(xor(scramble, &mask)), &digest))
    }

    pub fn remember(&self, user: &str, verifier: String, password: &str) {
        let digest = Sha256::digest(Sha256::digest(password)).into();
        self.known.write().insert(user.to_owned(), Known { verifier, digest });
    }

    fn key(&self) -> Result<&PrivateKey> {
        let key = self
            .key
            .get_or_init(|| PrivateKey::new(&mut SysRng, KEY_BITS).map_err(|cause| cause.to_string()));
        key.as_ref().map_err(|cause| Error::internal(format!("could not make an RSA key: {cause}")))
    }

    /// In PEM form.
    pub fn public_key(&self) -> Result<String> {
        let text = self.key()?.to_public_key().to_public_key_pem(LineEnding::LF);
        text.map_err(|cause| Error::internal(format!("could not write the RSA key: {cause}")))
    }

    /// A message that does not decrypt is an empty password, so that it fails as a wrong one does.
    pub fn decrypt(&self, message: &[u8], nonce: &[u8]) -> Result<Vec<u8>> {
        Ok(xor(&self.key()?.oaep_decrypt::<sha1::Sha1>(message).unwrap_or_default(), nonce))
    }
}
