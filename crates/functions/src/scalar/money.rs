//! Arithmetic on `money`. Division by an integer truncates, and a float's result is rounded to even.

use twill_types::{Error, Result, Type};

use crate::define::{Money, define};
use crate::{Function, float_div, float_mul};

pub fn functions() -> Vec<Function> {
    define! {
        "+"(a: Money, b: Money) -> Money = checked(a.0.checked_add(b.0))?;
        "-"(a: Money, b: Money) -> Money = checked(a.0.checked_sub(b.0))?;
        "*"(amount: Money, factor: f64) -> Money = rounded(float_mul(amount.0 as f64, factor)?)?;
        "*"(factor: f64, amount: Money) -> Money = rounded(float_mul(amount.0 as f64, factor)?)?;
        "/"(amount: Money, divisor: f64) -> Money = rounded(float_div(amount.0 as f64, divisor)?)?;
        "*"(amount: Money, factor: i64) -> Money = checked(amount.0.checked_mul(factor))?;
        "*"(factor: i64, amount: Money) -> Money = checked(amount.0.checked_mul(factor))?;
        "/"(amount: Money, divisor: i64) -> Money = divided(amount, divisor)?;
        "*"(amount: Money, factor: i32) -> Money = checked(amount.0.checked_mul(factor.into()))?;
        "*"(factor: i32, amount: Money) -> Money = checked(amount.0.checked_mul(factor.into()))?;
        "/"(amount: Money, divisor: i32) -> Money = divided(amount, divisor.into())?;
        "/"(amount: Money, divisor: i16) -> Money = divided(amount, divisor.into())?;
        "/"(a: Money, b: Money) -> f64 = float_div(a.0 as f64, b.0 as f64)?;
    }
}

pub fn checked(cents: Option<i64>) -> Result<Money> {
    cents.map(Money).ok_or_else(|| Error::out_of_range(Type::Money))
}

fn rounded(cents: f64) -> Result<Money> {
    checked(i64::try_from(cents.round_ties_even() as i128).ok().filter(|_| !cents.is_nan()))
}

fn divided(amount: Money, divisor: i64) -> Result<Money> {
    if divisor == 0 { Err(Error::division_by_zero()) } else { checked(amount.0.checked_div(divisor)) }
}
