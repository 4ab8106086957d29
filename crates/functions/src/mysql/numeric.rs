//! Numeric functions, and the operators that differ from PostgreSQL's. Outside its domain each gives NULL.

use twill_types::{Decimal, Error, Result, Type, bail};

use super::Unsigned;
use crate::Function;
use crate::define::define;
use crate::scalar::arithmetic::float_div;

/// A quotient has four more digits than its dividend. An average has this many more again, which it does not show.
const HIDDEN_DIGITS: u16 = 12;
const ADDED_DIGITS: u16 = 4;
const MAX_SCALE: i64 = 30;

pub fn functions() -> Vec<Function> {
    define! {
        "QUOTIENT"(a: &Decimal, b: &Decimal) -> Option<Decimal> = quotient(a, b, 0)?;
        "AVERAGE"(a: &Decimal, b: &Decimal) -> Option<Decimal> = quotient(a, b, HIDDEN_DIGITS)?;
        "QUOTIENT" | "AVERAGE"(a: f64, b: f64) -> Option<f64> = (b != 0.0).then(|| float_div(a, b)).transpose()?;
        "DIV"(a: &Decimal, b: &Decimal) -> Option<Decimal> = (!b.is_zero()).then(|| a.div_whole(b)).transpose()?;
        "DIV"(a: i64, b: i64) -> Option<i64> =
            (b != 0).then(|| a.checked_div(b).ok_or_else(|| Error::out_of_range(Type::Int8))).transpose()?;
        "MOD"(a: i64, b: i64) -> Option<i64> = (b != 0).then(|| a.wrapping_rem(b));
        "MOD"(a: &Decimal, b: &Decimal) -> Option<Decimal> = (!b.is_zero()).then(|| a.rem(b)).transpose()?;
        "MOD"(a: f64, b: f64) -> Option<f64> = (b != 0.0).then(|| a % b);
        "DIVISOR"(number: &Value) -> Value = match number {
            Value::Int(0) | Value::Float(0.0) => return Err(Error::division_by_zero().number(1365)),
            Value::Decimal(own) if own.is_zero() => return Err(Error::division_by_zero().number(1365)),
            _ => number.clone(),
        };
        "&"(a: Unsigned, b: Unsigned) -> Unsigned = Unsigned(a.0 & b.0);
        "|"(a: Unsigned, b: Unsigned) -> Unsigned = Unsigned(a.0 | b.0);
        "^"(a: Unsigned, b: Unsigned) -> Unsigned = Unsigned(a.0 ^ b.0);
        "~"(a: Unsigned) -> Unsigned = Unsigned(!a.0);
        "<<"(a: Unsigned, bits: Unsigned) -> Unsigned = Unsigned(a.0.unbounded_shl(bits.0.min(64) as u32));
        ">>"(a: Unsigned, bits: Unsigned) -> Unsigned = Unsigned(a.0.unbounded_shr(bits.0.min(64) as u32));
        "bit_count"(a: Unsigned) -> i64 = a.0.count_ones().into();

        "ROUND"(x: &Decimal, digits: i64) -> Decimal = x.round(digits.clamp(-66, MAX_SCALE) as i32)?;
        "ROUND"(x: f64, digits: i64) -> f64 = at_digit(x, digits, f64::round_ties_even);
        "TRUNCATE"(x: &Decimal, digits: i64) -> Decimal = x.trunc(digits.clamp(-66, MAX_SCALE) as i32)?;
        "TRUNCATE"(x: f64, digits: i64) -> f64 = at_digit(x, digits, f64::trunc);
        "sign"(x: f64) -> i64 = i64::from(x > 0.0) - i64::from(x < 0.0);
        "sqrt"(x: f64) -> Option<f64> = (x >= 0.0).then(|| x.sqrt());
        "pow" | "power"(x: f64, y: f64) -> f64 = finite(x.powf(y))?;
        "exp"(x: f64) -> f64 = finite(x.exp())?;
        "ln" | "log"(x: f64) -> Option<f64> = (x > 0.0).then(|| x.ln());
        "log"(base: f64, x: f64) -> Option<f64> = (x > 0.0 && base > 0.0 && base != 1.0).then(|| x.ln() / base.ln());
        "log2"(x: f64) -> Option<f64> = (x > 0.0).then(|| x.log2());
        "log10"(x: f64) -> Option<f64> = (x > 0.0).then(|| x.log10());
        "degrees"(x: f64) -> f64 = finite(x.to_degrees())?;
        "radians"(x: f64) -> f64 = x.to_radians();
        "sin"(x: f64) -> f64 = x.sin();
        "cos"(x: f64) -> f64 = x.cos();
        "tan"(x: f64) -> f64 = x.tan();
        "cot"(x: f64) -> f64 = finite(x.tan().recip())?;
        "asin"(x: f64) -> Option<f64> = (x.abs() <= 1.0).then(|| x.asin());
        "acos"(x: f64) -> Option<f64> = (x.abs() <= 1.0).then(|| x.acos());
        "atan" | "atan2"(x: f64) -> f64 = x.atan();
        "atan" | "atan2"(y: f64, x: f64) -> f64 = y.atan2(x);
        "rand"() [Volatile _] -> f64 = fastrand::f64();
        "interval"(x: Option<f64>, limits: crate::define::Rest<f64>) -> i64 =
            x.map_or(-1, |x| limits.iter().take_while(|limit| limit.is_none_or(|limit| limit <= x)).count() as i64);
        "sleep"(seconds: f64) [Volatile context] -> i64 = {
            if seconds < 0.0 {
                bail!(INVALID_PARAMETER_VALUE, "Incorrect arguments to sleep");
            }
            match (crate::functions("pg_sleep")[0].body)(&[Value::Float(seconds)], context) {
                Err(error) if error.state == twill_types::SqlState::QUERY_CANCELED && context.host()?.absorb_cancel() => 1,
                other => other.map(|_| 0)?,
            }
        };
    }
}

fn finite(number: f64) -> Result<f64> {
    number.is_finite().then_some(number).ok_or_else(|| Error::out_of_range(Type::Float8))
}

fn quotient(a: &Decimal, b: &Decimal, hidden_digits: u16) -> Result<Option<Decimal>> {
    let scale = (a.scale() + ADDED_DIGITS).min(MAX_SCALE as u16) + hidden_digits;
    (!b.is_zero()).then(|| a.div_to_scale(b, scale)).transpose()
}

fn at_digit(x: f64, digits: i64, round: fn(f64) -> f64) -> f64 {
    let factor = 10_f64.powi(digits.unsigned_abs().min(400) as i32);
    match digits < 0 {
        true if factor.is_finite() => {
            Some(round(x / factor) * factor).filter(|own| own.is_finite()).unwrap_or(x)
        }
        true => 0.0,
        false if (x * factor).is_finite() => round(x * factor) / factor,
        false => x,
    }
}
