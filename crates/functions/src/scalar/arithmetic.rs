//! The arithmetic and bit operators. Overflow is an error, for floats too.

use twill_types::{Decimal, Error, Result, Type, error};

use crate::Function;
use crate::define::define;

macro_rules! integer_operators {
    ($int:ty, $sql:expr) => {{
        #[inline]
        fn checked(result: Option<$int>) -> Result<$int> {
            result.ok_or_else(|| Error::out_of_range($sql))
        }
        #[inline]
        fn divisor(number: $int) -> Result<$int> {
            if number == 0 { Err(Error::division_by_zero()) } else { Ok(number) }
        }
        define! {
            "+"(a: $int, b: $int) -> $int = checked(a.checked_add(b))?;
            "-"(a: $int, b: $int) -> $int = checked(a.checked_sub(b))?;
            "*"(a: $int, b: $int) -> $int = checked(a.checked_mul(b))?;
            "/"(a: $int, b: $int) -> $int = checked(a.checked_div(divisor(b)?))?;
            "%" | "mod"(a: $int, b: $int) -> $int = a.wrapping_rem(divisor(b)?);
            "+"(a: $int) -> $int = a;
            "-"(a: $int) -> $int = checked(a.checked_neg())?;
            "@" | "abs"(a: $int) -> $int = checked(a.checked_abs())?;
            "&"(a: $int, b: $int) -> $int = a & b;
            "|"(a: $int, b: $int) -> $int = a | b;
            "#"(a: $int, b: $int) -> $int = a ^ b;
            "~"(a: $int) -> $int = !a;
        }
    }};
}

pub fn functions() -> Vec<Function> {
    let mut list = define! {
        "<<"(a: i16, bits: i32) -> i16 = i32::from(a).wrapping_shl(bits as u32) as i16;
        ">>"(a: i16, bits: i32) -> i16 = i32::from(a).wrapping_shr(bits as u32) as i16;
        "<<"(a: i32, bits: i32) -> i32 = a.wrapping_shl(bits as u32);
        ">>"(a: i32, bits: i32) -> i32 = a.wrapping_shr(bits as u32);
        "<<"(a: i64, bits: i32) -> i64 = a.wrapping_shl(bits as u32);
        ">>"(a: i64, bits: i32) -> i64 = a.wrapping_shr(bits as u32);

        "+"(a: f64, b: f64) -> f64 = float_add(a, b)?;
        "-"(a: f64, b: f64) -> f64 = float_sub(a, b)?;
        "*"(a: f64, b: f64) -> f64 = float_mul(a, b)?;
        "/"(a: f64, b: f64) -> f64 = float_div(a, b)?;
        "+"(a: f64) -> f64 = a;
        "-"(a: f64) -> f64 = -a;
        "@" | "abs"(a: f64) -> f64 = a.abs();

        // A double has enough digits that rounding twice gives the same as computing in floats.
        "+"(a: f32, b: f32) -> f32 = narrow_float(float_add(a.into(), b.into())?)?;
        "-"(a: f32, b: f32) -> f32 = narrow_float(float_sub(a.into(), b.into())?)?;
        "*"(a: f32, b: f32) -> f32 = narrow_float(float_mul(a.into(), b.into())?)?;
        "/"(a: f32, b: f32) -> f32 = narrow_float(float_div(a.into(), b.into())?)?;
        "+"(a: f32) -> f32 = a;
        "-"(a: f32) -> f32 = -a;
        "@" | "abs"(a: f32) -> f32 = a.abs();

        // These make `real + integer` a double.
        "+"(a: f32, b: f64) -> f64 = float_add(a.into(), b)?;
        "-"(a: f32, b: f64) -> f64 = float_sub(a.into(), b)?;
        "*"(a: f32, b: f64) -> f64 = float_mul(a.into(), b)?;
        "/"(a: f32, b: f64) -> f64 = float_div(a.into(), b)?;
        "+"(a: f64, b: f32) -> f64 = float_add(a, b.into())?;
        "-"(a: f64, b: f32) -> f64 = float_sub(a, b.into())?;
        "*"(a: f64, b: f32) -> f64 = float_mul(a, b.into())?;
        "/"(a: f64, b: f32) -> f64 = float_div(a, b.into())?;

        "+"(a: &Decimal, b: &Decimal) -> Decimal = a.add(b)?;
        "-"(a: &Decimal, b: &Decimal) -> Decimal = a.sub(b)?;
        "*"(a: &Decimal, b: &Decimal) -> Decimal = a.mul(b)?;
        "/"(a: &Decimal, b: &Decimal) -> Decimal = a.div(b)?;
        "%" | "mod"(a: &Decimal, b: &Decimal) -> Decimal = a.rem(b)?;
        "+"(a: &Decimal) -> Decimal = a.clone();
        "-"(a: &Decimal) -> Decimal = a.neg();
        "@" | "abs"(a: &Decimal) -> Decimal = a.abs();
    };
    list.extend(integer_operators!(i16, Type::Int2));
    list.extend(integer_operators!(i32, Type::Int4));
    list.extend(integer_operators!(i64, Type::Int8));
    list
}

/// Refuses an infinite or zero result that the operands do not explain.
#[inline]
pub fn check_float(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if result.is_infinite() && !may_be_infinite {
        Err(Error::out_of_range(Type::Float8))
    } else if result == 0.0 && !may_be_zero {
        Err(error!(NUMERIC_OUT_OF_RANGE, "value out of range: underflow"))
    } else {
        Ok(result)
    }
}

#[inline]
pub fn narrow_float(wide: f64) -> Result<f32> {
    Ok(check_float((wide as f32).into(), wide.is_infinite(), wide == 0.0)? as f32)
}

#[inline]
pub fn float_add(a: f64, b: f64) -> Result<f64> {
    check_float(a + b, a.is_infinite() || b.is_infinite(), true)
}

#[inline]
pub fn float_sub(a: f64, b: f64) -> Result<f64> {
    check_float(a - b, a.is_infinite() || b.is_infinite(), true)
}

#[inline]
pub fn float_mul(a: f64, b: f64) -> Result<f64> {
    check_float(a * b, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)
}

#[inline]
pub fn float_div(a: f64, b: f64) -> Result<f64> {
    if b == 0.0 && !a.is_nan() {
        return Err(Error::division_by_zero());
    }
    check_float(a / b, a.is_infinite(), a == 0.0 || b.is_infinite())
}
