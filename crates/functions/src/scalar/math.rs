//! Mathematical functions.

use std::f64::consts::PI;

use twill_types::{Decimal, Error, Result, Type, bail};

use super::arithmetic::{check_float, float_div, float_mul};
use crate::Function;
use crate::define::define;

const RADIANS_PER_DEGREE: f64 = PI / 180.0;
/// The largest number whose factorial is a valid `numeric`.
const MAX_FACTORIAL: i64 = 32_177;

pub fn functions() -> Vec<Function> {
    define! {
        "ceil" | "ceiling"(x: f64) -> f64 = x.ceil();
        "floor"(x: f64) -> f64 = x.floor();
        "round"(x: f64) -> f64 = x.round_ties_even();
        "trunc"(x: f64) -> f64 = x.trunc();
        "sign"(x: f64) -> f64 = f64::from(i8::from(x > 0.0) - i8::from(x < 0.0));
        "sqrt" | "|/"(x: f64) -> f64 = sqrt(x)?;
        "cbrt" | "||/"(x: f64) -> f64 = x.cbrt();
        "exp"(x: f64) -> f64 = check_float(x.exp(), x.is_infinite(), x.is_infinite())?;
        "ln"(x: f64) -> f64 = positive(x)?.ln();
        "log" | "log10"(x: f64) -> f64 = positive(x)?.log10();
        "^" | "pow" | "power"(x: f64, y: f64) -> f64 = power(x, y)?;
        "pi"() -> f64 = PI;
        "degrees"(x: f64) -> f64 = float_div(x, RADIANS_PER_DEGREE)?;
        "radians"(x: f64) -> f64 = float_mul(x, RADIANS_PER_DEGREE)?;
        "sin"(x: f64) -> f64 = within_domain(x, f64::sin)?;
        "cos"(x: f64) -> f64 = within_domain(x, f64::cos)?;
        "tan"(x: f64) -> f64 = within_domain(x, f64::tan)?;
        "cot"(x: f64) -> f64 = within_domain(x, f64::tan)?.recip();
        "asin"(x: f64) -> f64 = within_domain(x, f64::asin)?;
        "acos"(x: f64) -> f64 = within_domain(x, f64::acos)?;
        "atan"(x: f64) -> f64 = x.atan();
        "atan2"(y: f64, x: f64) -> f64 = y.atan2(x);
        "erf"(x: f64) -> f64 = libm::erf(x);
        "erfc"(x: f64) -> f64 = libm::erfc(x);
        "gamma"(x: f64) -> f64 = match libm::tgamma(x) {
            result if result.is_nan() && !x.is_nan() => return Err(Error::out_of_range(Type::Float8)),
            result => check_float(result, x.is_infinite(), false)?,
        };
        "lgamma"(x: f64) -> f64 = check_float(libm::lgamma(x), x.is_infinite(), true)?;
        "sinh"(x: f64) -> f64 = x.sinh();
        "cosh"(x: f64) -> f64 = x.cosh();
        "tanh"(x: f64) -> f64 = x.tanh();
        "asinh"(x: f64) -> f64 = x.asinh();
        "acosh"(x: f64) -> f64 = within_domain(x, f64::acosh)?;
        "atanh"(x: f64) -> f64 = within_domain(x, f64::atanh)?;

        "ceil" | "ceiling"(x: &Decimal) -> Decimal = x.ceil()?;
        "floor"(x: &Decimal) -> Decimal = x.floor()?;
        "round"(x: &Decimal) -> Decimal = x.round(0)?;
        "round"(x: &Decimal, scale: i32) -> Decimal = x.round(scale)?;
        "trunc"(x: &Decimal) -> Decimal = x.trunc(0)?;
        "trunc"(x: &Decimal, scale: i32) -> Decimal = x.trunc(scale)?;
        "sign"(x: &Decimal) -> Decimal =
            if x.is_nan() { Decimal::NAN } else { i64::from(x.class().signum()).into() };
        "sqrt"(x: &Decimal) -> Decimal = x.sqrt()?;
        "exp"(x: &Decimal) -> Decimal = x.exp()?;
        "ln"(x: &Decimal) -> Decimal = x.ln()?;
        "log" | "log10"(x: &Decimal) -> Decimal = x.log(&10.into())?;
        "log"(base: &Decimal, x: &Decimal) -> Decimal = x.log(base)?;
        "^" | "pow" | "power"(x: &Decimal, y: &Decimal) -> Decimal = x.pow(y)?;
        "div"(a: &Decimal, b: &Decimal) -> Decimal = a.div_whole(b)?;
        "scale"(x: &Decimal) -> Option<i32> = x.is_finite().then(|| x.scale().into());
        "min_scale"(x: &Decimal) -> Option<i32> = x.is_finite().then(|| x.min_scale().into());
        "trim_scale"(x: &Decimal) -> Decimal = x.round(x.min_scale().into())?;
        "factorial"(n: i64) -> Decimal = factorial(n)?;

        "gcd"(a: i32, b: i32) -> i32 = narrow(gcd(a.into(), b.into()), Type::Int4)?;
        "gcd"(a: i64, b: i64) -> i64 = narrow(gcd(a, b), Type::Int8)?;
        "gcd"(a: &Decimal, b: &Decimal) -> Decimal = a.gcd(b);
        "lcm"(a: i32, b: i32) -> i32 = narrow(lcm(a.into(), b.into()), Type::Int4)?;
        "lcm"(a: i64, b: i64) -> i64 = narrow(lcm(a, b), Type::Int8)?;
        "lcm"(a: &Decimal, b: &Decimal) -> Decimal = match a.gcd(b) {
            divisor if divisor.is_zero() => divisor,
            divisor => a.div_whole(&divisor)?.mul(b)?.abs().round(divisor.scale().into())?,
        };

        "width_bucket"(x: f64, low: f64, high: f64, count: i32) -> i32 = {
            let exact = [x, low, high].map(|number| Decimal::from_f64(number, 17));
            width_bucket(exact.each_ref(), count, || {
                let share = (x / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
                Ok(((f64::from(count) * share) as i64).min(i64::from(count) - 1))
            })?
        };
        "width_bucket"(x: &Decimal, low: &Decimal, high: &Decimal, count: i32) -> i32 =
            width_bucket([x, low, high], count, || {
                let index = x.sub(low)?.mul(&i64::from(count).into())?.div_whole(&high.sub(low)?)?;
                index.to_i64().ok_or_else(|| Error::out_of_range(Type::Int4))
            })?;
    }
}

fn sqrt(x: f64) -> Result<f64> {
    if x < 0.0 {
        bail!(INVALID_POWER_ARGUMENT, "cannot take square root of a negative number");
    }
    Ok(x.sqrt())
}

fn positive(x: f64) -> Result<f64> {
    if x <= 0.0 {
        bail!(
            INVALID_LOGARITHM_ARGUMENT,
            "cannot take logarithm of {}",
            if x == 0.0 { "zero" } else { "a negative number" }
        );
    }
    Ok(x)
}

fn power(x: f64, y: f64) -> Result<f64> {
    if x == 0.0 && y < 0.0 {
        bail!(INVALID_POWER_ARGUMENT, "zero raised to a negative power is undefined");
    }
    if x < 0.0 && y.floor() != y && !y.is_nan() {
        bail!(
            INVALID_POWER_ARGUMENT,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    let infinite = x.is_infinite() || y.is_infinite();
    check_float(x.powf(y), infinite, infinite || x == 0.0)
}

pub fn within_domain(x: f64, function: fn(f64) -> f64) -> Result<f64> {
    let result = function(x);
    if result.is_nan() && !x.is_nan() {
        bail!(NUMERIC_OUT_OF_RANGE, "input is out of range");
    }
    Ok(result)
}

fn factorial(n: i64) -> Result<Decimal> {
    match n {
        ..0 => bail!(NUMERIC_OUT_OF_RANGE, "factorial of a negative number is undefined"),
        0..=MAX_FACTORIAL => (2..=n).try_fold(Decimal::ONE, |product, factor| product.mul(&factor.into())),
        _ => Err(Error::out_of_range(Type::NUMERIC)),
    }
}

fn narrow<T: TryFrom<u128>>(number: u128, ty: Type) -> Result<T> {
    number.try_into().map_err(|_| Error::out_of_range(ty))
}

fn gcd(a: i64, b: i64) -> u128 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.into()
}

fn lcm(a: i64, b: i64) -> u128 {
    (i128::from(a) * i128::from(b)).unsigned_abs() / gcd(a, b).max(1)
}

/// `index` counts from 0, and is asked only for a value between the bounds.
fn width_bucket([x, low, high]: [&Decimal; 3], count: i32, index: impl Fn() -> Result<i64>) -> Result<i32> {
    let fault = match () {
        () if count <= 0 => "count must be greater than zero",
        () if x.is_nan() || low.is_nan() || high.is_nan() => {
            "operand, lower bound, and upper bound cannot be NaN"
        }
        () if !low.is_finite() || !high.is_finite() => "lower and upper bounds must be finite",
        () if low == high => "lower bound cannot equal upper bound",
        () if x.cmp(low) == low.cmp(high) => return Ok(0),
        () if x.cmp(high) == low.cmp(high) => return narrow(index()? as u128 + 1, Type::Int4),
        () => return narrow(count as u128 + 1, Type::Int4),
    };
    bail!(INVALID_WIDTH_BUCKET_ARGUMENT, "{fault}")
}
