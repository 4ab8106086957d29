//! Makes and inspects UUIDs.

use twill_types::{Error, Interval, Result, datetime};

use crate::Function;
use crate::define::{TimestampTz, Uuid, define};

pub(crate) const UNIX_EPOCH_MICROS: i64 = -946_684_800_000_000;
/// From 1582-10-15, where the clock of version 1 starts, to 1970.
pub(crate) const GREGORIAN_MICROS: i64 = 12_219_292_800_000_000;

pub fn functions() -> Vec<Function> {
    define! {
        "gen_random_uuid" | "uuidv4"() [Volatile _] -> Uuid = stamped(random()?, 4);
        "uuidv7"() [Volatile _] -> Uuid = ordered(datetime::now())?;
        "uuidv7"(shift: Interval) [Volatile context] -> Uuid =
            ordered(super::datetime::add(datetime::now(), shift, Some(&context.environment.style.zone))?)?;
        "uuid_extract_version"(id: Uuid) -> Option<i16> = version(id.0);
        "uuid_extract_timestamp"(id: Uuid) -> Option<TimestampTz> = match version(id.0) {
            Some(7) => Some((id.0 >> 80) as i64 * 1000),
            Some(1) => {
                let ticks = (id.0 >> 64 & 0xFFF) << 48 | (id.0 >> 80 & 0xFFFF) << 32 | id.0 >> 96;
                Some(ticks as i64 / 10 - GREGORIAN_MICROS)
            }
            _ => None,
        }.map(|micros| TimestampTz(micros + UNIX_EPOCH_MICROS));
    }
}

pub(crate) fn random() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::internal(format!("could not generate random values: {cause}")))?;
    Ok(u128::from_be_bytes(bytes))
}

pub(crate) fn stamped(bits: u128, version: u128) -> Uuid {
    Uuid(bits & !(0xF << 76 | 3 << 62) | version << 76 | 2 << 62)
}

fn version(bits: u128) -> Option<i16> {
    (bits >> 62 & 3 == 2).then_some((bits >> 76 & 0xF) as i16)
}

/// Milliseconds, then 12 bits for the fraction of one, so that later ids sort later.
fn ordered(moment: i64) -> Result<Uuid> {
    let micros = moment.saturating_sub(UNIX_EPOCH_MICROS) as u128;
    Ok(stamped((micros / 1000) << 80 | (micros % 1000 * 4096 / 1000) << 64 | random()? >> 64, 7))
}
