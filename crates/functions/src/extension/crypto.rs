//! The digests, random bytes and password hashes of `pgcrypto`.

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use twill_types::{Error, Result, bail, error};

use crate::Function;
use crate::define::{Uuid, define};
use crate::scalar::uuid::{random, stamped};

const SALT_DIGITS: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::BCRYPT,
    general_purpose::NO_PAD.with_decode_allow_trailing_bits(true),
);
const MAX_RANDOM_BYTES: i32 = 1024;
/// Each step doubles a time in which the statement cannot be canceled. This one takes seconds.
const MAX_COST: u32 = 16;

pub fn functions() -> Vec<Function> {
    define! {
        "digest"(data: &str, method: &str) -> Vec<u8> = hash(method, data.as_bytes(), None)?;
        "digest"(data: &[u8], method: &str) -> Vec<u8> = hash(method, data, None)?;
        "hmac"(data: &str, key: &str, method: &str) -> Vec<u8> = hash(method, data.as_bytes(), Some(key.as_bytes()))?;
        "hmac"(data: &[u8], key: &[u8], method: &str) -> Vec<u8> = hash(method, data, Some(key))?;
        "gen_random_uuid"() [Volatile _] -> Uuid = stamped(random()?, 4);
        "gen_random_bytes"(count: i32) [Volatile _] -> Vec<u8> = {
            if !(1..=MAX_RANDOM_BYTES).contains(&count) {
                bail!(EXTERNAL_ROUTINE_INVOCATION, "Length not in range");
            }
            let words = (0..(count as usize).div_ceil(16)).map(|_| random()).collect::<Result<Vec<_>>>()?;
            words.into_iter().flat_map(u128::to_le_bytes).take(count as usize).collect()
        };
        "gen_salt"(method: &str) [Volatile _] -> String = salt(method, 6)?;
        "gen_salt"(method: &str, cost: i32) [Volatile _] -> String = salt(method, cost)?;
        "crypt"(password: &str, salt: &str) -> String = crypt(password, salt)?;
    }
}

fn hash(method: &str, data: &[u8], key: Option<&[u8]>) -> Result<Vec<u8>> {
    fn with<D: Digest + EagerHash>(data: &[u8], key: Option<&[u8]>) -> Vec<u8> {
        match key.map(Hmac::<D>::new_from_slice) {
            Some(keyed) => {
                keyed.expect("any length is a key").chain_update(data).finalize().into_bytes().to_vec()
            }
            None => D::digest(data).to_vec(),
        }
    }
    Ok(match method.to_ascii_lowercase().as_str() {
        "md5" => with::<Md5>(data, key),
        "sha1" => with::<Sha1>(data, key),
        "sha224" => with::<Sha224>(data, key),
        "sha256" => with::<Sha256>(data, key),
        "sha384" => with::<Sha384>(data, key),
        "sha512" => with::<Sha512>(data, key),
        _ => bail!(INVALID_PARAMETER_VALUE, "Cannot use \"{method}\": No such hash algorithm"),
    })
}

fn checked_cost(cost: i32) -> Result<u32> {
    let cost = u32::try_from(cost).ok().filter(|cost| (4..=MAX_COST).contains(cost));
    cost.ok_or_else(|| {
        error!(INVALID_PARAMETER_VALUE, "the cost of a password hash must be from 4 to {MAX_COST}")
    })
}

fn salt(method: &str, cost: i32) -> Result<String> {
    if method != "bf" {
        return Err(Error::unsupported("a password hash other than 'bf'"));
    }
    Ok(format!("$2a${:02}${}", checked_cost(cost)?, SALT_DIGITS.encode(random()?.to_le_bytes())))
}

fn crypt(password: &str, salt: &str) -> Result<String> {
    let Some(rest) = salt.strip_prefix("$2a$") else {
        return Err(Error::unsupported("a password hash other than 'bf'"));
    };
    let parts = || {
        let (cost, rest) = rest.split_once('$')?;
        Some((cost.parse().ok()?, SALT_DIGITS.decode(rest.get(..22)?).ok()?.try_into().ok()?))
    };
    let (cost, salt) = parts().ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "invalid salt"))?;
    let hashed = bcrypt::hash_with_salt(password, checked_cost(cost)?, salt);
    Ok(hashed.map_err(|cause| Error::internal(cause.to_string()))?.format_for_version(bcrypt::Version::TwoA))
}
