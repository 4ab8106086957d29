//! Counts of bytes: as people write them, and between positions in a log.

use twill_types::{Decimal, Error, Result, Type, bail, error};

use crate::Function;
use crate::define::{Lsn, define};

const UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];

pub fn functions() -> Vec<Function> {
    define! {
        "pg_size_pretty"(bytes: i64) -> String = pretty(&bytes.into())?;
        "pg_size_pretty"(bytes: &Decimal) -> String = pretty(bytes)?;
        "pg_size_bytes"(text: &str) -> i64 = parse(text)?;
        "pg_lsn"(position: &Decimal) -> Lsn = to_lsn(position)?;
        "-" | "pg_wal_lsn_diff"(a: Lsn, b: Lsn) -> Decimal = of_lsn(a).sub(&of_lsn(b))?;
        "+"(at: Lsn, bytes: &Decimal) -> Lsn = to_lsn(&of_lsn(at).add(bytes)?)?;
        "+"(bytes: &Decimal, at: Lsn) -> Lsn = to_lsn(&of_lsn(at).add(bytes)?)?;
        "-"(at: Lsn, bytes: &Decimal) -> Lsn = to_lsn(&of_lsn(at).sub(bytes)?)?;
    }
}

fn pretty(bytes: &Decimal) -> Result<String> {
    if bytes.abs() < (10 * 1024).into() {
        return Ok(format!("{bytes} bytes"));
    }
    // In halves of the unit, for rounding.
    let (mut halves, mut unit) = (bytes.div_whole(&512.into())?, 1);
    while halves.abs() >= (20 * 1024 - 1).into() && unit + 1 < UNITS.len() {
        (halves, unit) = (halves.div_whole(&1024.into())?, unit + 1);
    }
    Ok(format!("{} {}", halves.mul(&Decimal::new(5, 1))?.round(0)?, UNITS[unit]))
}

fn parse(text: &str) -> Result<i64> {
    let number = text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &text.trim()[number.len()..];
    let known = UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit));
    let power = known.or(matches!(unit, "" | "b" | "B").then_some(0));
    let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE \t".contains(&byte));
    match (Decimal::parse(number), power.filter(|_| is_plain)) {
        (Ok(number), Some(power)) => {
            number.mul(&(1 << (10 * power)).into())?.to_i64().ok_or_else(|| Error::out_of_range(Type::Int8))
        }
        (Err(error), _) if error.state == twill_types::SqlState::NUMERIC_OUT_OF_RANGE => Err(error),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid size: \"{text}\""),
    }
}

fn of_lsn(at: Lsn) -> Decimal {
    Decimal::new(at.0.into(), 0)
}

fn to_lsn(position: &Decimal) -> Result<Lsn> {
    if !position.is_finite() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot convert {position} to pg_lsn");
    }
    let whole = position.round(0)?.small().and_then(|(whole, _)| whole.try_into().ok());
    whole.map(Lsn).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "pg_lsn out of range"))
}
