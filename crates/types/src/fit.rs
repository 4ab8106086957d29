//! Makes a value respect its type's declared length or precision.

use crate::datetime::{ZonedTime, check_timestamp, is_finite_timestamp, round_micros};
use crate::{Result, Type, Value, bail};

/// The largest text or byte string.
pub const MAX_VALUE_BYTES: usize = (1 << 30) - 5;

/// Call this before allocating a result whose size the user chose.
#[inline]
pub fn check_size(bytes: usize) -> Result<usize> {
    if bytes > MAX_VALUE_BYTES {
        bail!(PROGRAM_LIMIT_EXCEEDED, "requested length too large");
    }
    Ok(bytes)
}

/// Takes a value of `ty`'s base type. Text that is too long is cut if `explicit`, else refused.
#[inline]
pub fn fit(value: Value, ty: Type, explicit: bool) -> Result<Value> {
    Ok(match (ty, &value) {
        (Type::Numeric(Some(digits)), Value::Decimal(number)) => Value::Decimal(number.fit(digits)?),
        (Type::Varchar(Some(_)) | Type::Char(Some(_)) | Type::Name, Value::Text(text)) => {
            let fitted = fit_text(text, ty, explicit)?;
            if fitted.len() == text.len() { value } else { Value::text(fitted) }
        }
        (Type::Time(Some(digits)), &Value::Int(micros)) => Value::Int(round_micros(micros, digits)),
        (Type::Timestamp(Some(digits)) | Type::TimestampTz(Some(digits)), &Value::Int(micros))
            if is_finite_timestamp(micros) =>
        {
            Value::Int(check_timestamp(round_micros(micros, digits).into())?)
        }
        (Type::Interval(qualifier), &Value::Interval(interval)) if ty != Type::INTERVAL => {
            Value::Interval(qualifier.fit(interval)?)
        }
        (Type::TimeTz(Some(digits)), &Value::Int(packed)) => {
            let own = ZonedTime::unpack(packed);
            Value::Int(ZonedTime { time: round_micros(own.time, digits), ..own }.pack())
        }
        (Type::Bit(Some(_)) | Type::Varbit(Some(_)), Value::Text(_)) => {
            crate::bits::fit(value, ty, explicit)?
        }
        (Type::Mysql(own), _) => own.fit(value)?,
        _ => value,
    })
}

#[inline]
pub(crate) fn fit_text(text: &str, ty: Type, explicit: bool) -> Result<&str> {
    match ty {
        Type::Varchar(Some(length)) => cut(text, length, ty, explicit),
        Type::Char(Some(length)) => Ok(cut(text, length, ty, explicit)?.trim_end_matches(' ')),
        Type::Name => Ok(&text[..text.floor_char_boundary(63)]),
        _ => Ok(text),
    }
}

#[inline]
fn cut(text: &str, length: u32, ty: Type, explicit: bool) -> Result<&str> {
    if text.len() <= length as usize {
        return Ok(text);
    }
    let Some((end, _)) = text.char_indices().nth(length as usize) else { return Ok(text) };
    if !explicit && text[end..].bytes().any(|byte| byte != b' ') {
        bail!(STRING_TOO_LONG, "value too long for type {ty}");
    }
    Ok(&text[..end])
}
