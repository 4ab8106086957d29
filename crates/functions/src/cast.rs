//! Conversions between types: which exist, and what they do.
//!
//! A cast converts to the target's base type, then fits the result to its length or precision.

use twill_types::datetime::{self, MICROS_PER_DAY, MICROS_PER_SECOND, ZonedTime};
use twill_types::{Decimal, Error, Interval, Result, Type, Value, bail, binary, bits, fit, text};

use crate::scalar::arithmetic::narrow_float;
use crate::{Environment, Volatility};

/// The least that a statement must do to get a cast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// Each converts implicitly to the later ones.
const NUMBERS: [Type; 6] = [Type::Int2, Type::Int4, Type::Int8, Type::NUMERIC, Type::Float4, Type::Float8];
const MOMENTS: [Type; 3] = [Type::Date, Type::TIMESTAMP, Type::TIMESTAMPTZ];
const DURATIONS: [Type; 2] = [Type::TIME, Type::INTERVAL];

pub fn coercion(from: Type, to: Type) -> Option<Coercion> {
    let (from, to) = (from.base(), to.base());
    let along = |ladder: &[Type]| {
        let rank = |ty: Type| ladder.iter().position(|&step| step == ty);
        Some(if rank(from)? < rank(to)? { Coercion::Implicit } else { Coercion::Assignment })
    };
    match (from, to) {
        _ if from == to || from == Type::Unknown || (from.is_string() && to.is_string()) => {
            Some(Coercion::Implicit)
        }
        (Type::SingleChar | Type::NodeTree, Type::Text) => Some(Coercion::Implicit),
        (Type::Text | Type::Varchar(_), Type::Reg(twill_types::Reg::Class)) => Some(Coercion::Implicit),
        (_, Type::SingleChar) if from.is_string() => Some(Coercion::Assignment),
        (Type::SingleChar, Type::Int4) | (Type::Int4, Type::SingleChar) => Some(Coercion::Explicit),
        (Type::Json, Type::Jsonb) | (Type::Jsonb, Type::Json) => Some(Coercion::Assignment),
        (Type::MacAddr, Type::MacAddr8) | (Type::MacAddr8, Type::MacAddr) => Some(Coercion::Implicit),
        (Type::Time(_), Type::TimeTz(_)) => Some(Coercion::Implicit),
        (Type::TimeTz(_), Type::Time(_)) | (Type::TimestampTz(_), Type::TimeTz(_)) => {
            Some(Coercion::Assignment)
        }
        _ if from.is_bits() && to.is_bits() => Some(Coercion::Implicit),
        (Type::Int4 | Type::Int8, Type::Bit(_)) | (Type::Bit(_), Type::Int4 | Type::Int8) => {
            Some(Coercion::Explicit)
        }
        (Type::Int4 | Type::Int8 | Type::Numeric(_), Type::Money) | (Type::Money, Type::Numeric(_)) => {
            Some(Coercion::Assignment)
        }
        (Type::Range(from), Type::Multirange(to)) if from == to => Some(Coercion::Explicit),
        (Type::Cidr, Type::Inet) => Some(Coercion::Implicit),
        (Type::Inet, Type::Cidr) => Some(Coercion::Assignment),
        (Type::Oid, Type::Reg(_)) | (Type::Reg(_), Type::Oid) => Some(Coercion::Implicit),
        _ if from.is_integer() && to.is_oid() => Some(Coercion::Implicit),
        (_, Type::Int4 | Type::Int8) if from.is_oid() => Some(Coercion::Assignment),
        (_, Type::Array(to)) if let Some(from) = from.element() => coercion(from, *to.get()),
        (Type::Record(_), Type::Record(_)) if from.is_anonymous_record() || to.is_anonymous_record() => {
            // Fields convert as in an assignment, which asks for no more than the row's own cast.
            let pairs = from.fields().iter().zip(to.fields());
            let most = pairs
                .map(|(from, to)| coercion(from.1, to.1))
                .try_fold(Coercion::Implicit, |most, own| Some(most.max(own?)));
            most.filter(|_| from.fields().len() == to.fields().len())
        }
        _ if to.is_string() => Some(Coercion::Assignment),
        _ if from.is_string() => Some(Coercion::Explicit),
        (Type::Timestamp(_) | Type::TimestampTz(_), Type::Time(_)) => Some(Coercion::Assignment),
        (Type::Bool, Type::Int4) | (Type::Int4 | Type::Jsonb, Type::Bool) => Some(Coercion::Explicit),
        (Type::Bytea, other) | (other, Type::Bytea) if other.is_integer() => Some(Coercion::Explicit),
        (Type::Jsonb, _) if to.is_number() => Some(Coercion::Explicit),
        _ => along(&NUMBERS).or_else(|| along(&MOMENTS)).or_else(|| along(&DURATIONS)),
    }
}

/// Stable where the clock or the session's style for times can matter. A cast writes floats and bytes in
/// one way, so that it can be indexed: the binder takes care of a session that wants another.
pub fn cast_volatility(from: Type, to: Type) -> Volatility {
    let (from, to) = (from.base(), to.base());
    if [from, to].iter().any(|ty| ty.element().is_some() || !ty.fields().is_empty() || ty.category() == 'R') {
        let is_timed = |ty: Type| ty.contains(&|ty| matches!(ty.category(), 'D' | 'R' | 'T'));
        return if is_timed(from) || is_timed(to) { Volatility::Stable } else { Volatility::Immutable };
    }
    let is_styled = |ty: Type| MOMENTS.contains(&ty) || ty == Type::INTERVAL;
    let reads_time = (from.is_string() || from == Type::Unknown) && (is_styled(to) || to.category() == 'D');
    let writes_time = is_styled(from) && to.is_string();
    let crosses_zones =
        from != to && (from == Type::TIMESTAMPTZ || to == Type::TIMESTAMPTZ || to == Type::TIMETZ);
    if reads_time || writes_time || crosses_zones { Volatility::Stable } else { Volatility::Immutable }
}

/// Whether every value passes unchanged.
pub fn cast_is_noop(from: Type, to: Type) -> bool {
    match (from, to) {
        _ if from == to => true,
        (_, Type::Mysql(_)) => false,
        (Type::Mysql(own), _) => cast_is_noop(own.plain(), to),
        (Type::Int2, Type::Int4 | Type::Int8) | (Type::Int4, Type::Int8) | (Type::Float4, Type::Float8) => {
            true
        }
        (Type::Char(Some(_)), Type::Char(None)) => false,
        (_, Type::Name) => false,
        (Type::Name | Type::SingleChar | Type::NodeTree, Type::Text) => true,
        _ if from.is_oid() && to.is_oid() => true,
        (Type::Array(from), Type::Array(to)) => cast_is_noop(*from.get(), *to.get()),
        (Type::Unknown | Type::Text | Type::Varchar(_) | Type::Char(Some(_)), _)
            if to.is_string() && to == to.base() =>
        {
            true
        }
        (Type::Varchar(Some(a)) | Type::Char(Some(a)), Type::Varchar(Some(b))) => a <= b,
        (Type::Char(Some(a)), Type::Char(Some(b))) => a <= b,
        (Type::Numeric(Some(a)), Type::Numeric(Some(b))) => a.scale == b.scale && a.precision <= b.precision,
        _ => from.base() == to,
    }
}

#[inline]
pub fn cast(value: Value, from: Type, to: Type, explicit: bool, environment: &Environment) -> Result<Value> {
    let converted = match (&value, to) {
        (Value::Null, _) => return Ok(value),
        (_, Type::Mysql(own)) => cast(value, from, own.plain().base(), explicit, environment)?,
        (&Value::Int(number), Type::Int2 | Type::Int4 | Type::Int8) if to != Type::Int4 || !from.is_oid() => {
            return narrow_integer(Some(number), to);
        }
        (&Value::Int(number), Type::Numeric(_)) => {
            Value::Decimal(Decimal::new(number.into(), if from == Type::Money { 2 } else { 0 }))
        }
        (Value::Decimal(_), Type::Numeric(_)) => value,
        _ => convert(value, from.plain(), to, explicit, environment)?,
    };
    fit(converted, to, explicit)
}

fn convert(value: Value, from: Type, to: Type, explicit: bool, environment: &Environment) -> Result<Value> {
    let style = &environment.style;
    let printed = || text::to_string(&value, from, &style.with(style.formats.of_times_only()));
    Ok(match (&value, from, to) {
        (_, Type::Char(Some(_)), Type::Char(None)) => Value::text(printed()),
        (Value::List(list), _, Type::Array(_) | Type::Record(_)) => {
            let mut fields = from.fields().iter().zip(to.fields()).map(|(from, to)| (from.1, to.1));
            list.map(|item| match fields.next().or(from.element().zip(to.element())) {
                Some((from, to)) => cast(item.clone(), from, to, explicit, environment),
                None => bail!(CANNOT_COERCE, "cannot cast type {from} to {to}"),
            })?
        }
        _ if from.base() == to.base() => value,
        (_, Type::Cidr, Type::Inet) | (_, Type::Range(_), Type::Multirange(_)) => value,
        _ if from.is_bits() && to.is_bits() => value,
        (_, Type::Inet, Type::Cidr) => twill_types::Network::of(&value).network().to_value(),
        (_, Type::Inet, _) => Value::text(twill_types::Network::of(&value).text(Type::Cidr)),
        (Value::Text(text), Type::Char(None), _) if to.is_string() => Value::text(text.trim_end_matches(' ')),
        (Value::Text(_), ..) if to.is_string() => value,
        (&Value::Bool(truth), ..) if to.is_string() => Value::text(if truth { "true" } else { "false" }),
        _ if to.is_string() => Value::Text(printed().into()),
        (Value::Jsonb(json), _, Type::Json) => Value::text(json),
        (Value::Jsonb(json), ..) => from_json(json, to, environment)?,
        (Value::Text(digits), Type::Bit(_), _) if digits.len() > to.size() as usize * 8 => {
            return Err(Error::out_of_range(to));
        }
        (Value::Text(digits), Type::Bit(_), _) => {
            let number = bits::to_integer(digits.as_bytes());
            Value::Int(if to == Type::Int4 { (number as i32).into() } else { number })
        }
        (&Value::Int(number), _, Type::Bit(length)) => {
            Value::Text(bits::of_integer(number, length.unwrap_or(1) as usize).collect())
        }
        (&Value::Int(number), _, Type::Money) => narrow_integer(number.checked_mul(100), Type::Int8)?,
        (Value::Decimal(number), _, Type::Money) => from_decimal(&number.mul(&100.into())?, Type::Int8)?,
        (Value::Bytes(bytes), _, Type::MacAddr | Type::MacAddr8) => {
            twill_types::resize_mac_address(bytes, to)?
        }
        (&Value::Int(packed), Type::TimeTz(_), _) => Value::Int(ZonedTime::unpack(packed).time),
        (&Value::Int(time), Type::Time(_), Type::TimeTz(_)) => {
            let today =
                datetime::timestamp_to_date(datetime::to_local(&style.zone, environment.transaction_start));
            let local = today * MICROS_PER_DAY + time;
            let offset = (local - datetime::to_utc(&style.zone, local)?) / MICROS_PER_SECOND;
            Value::Int(ZonedTime { time, offset }.pack())
        }
        (Value::Text(text), Type::SingleChar, Type::Int4) => {
            Value::Int((text::single_char_byte(text) as i8).into())
        }
        (&Value::Int(number), _, Type::SingleChar) => {
            text::single_char(i8::try_from(number).map_err(|_| Error::out_of_range(to))? as u8)
        }
        (&Value::Int(number), Type::Int8, _) if to.is_oid() && u32::try_from(number).is_err() => {
            bail!(NUMERIC_OUT_OF_RANGE, "OID out of range")
        }
        (&Value::Int(number), ..) if to.is_oid() => Value::Int((number as u32).into()),
        (&Value::Int(number), _, Type::Int4) => Value::Int((number as i32).into()),
        (Value::Text(text), ..) => text::parse_at(
            text,
            if from == Type::Unknown { to.for_literal() } else { to.base() },
            style,
            &|| environment.transaction_start,
        )?,
        (&Value::Bool(truth), _, Type::Int4) => Value::Int(truth.into()),
        (&Value::Int(number), Type::Int4, Type::Bool) => Value::Bool(number != 0),
        (&Value::Int(number), _, Type::Float4) => Value::Float((number as f32).into()),
        (&Value::Int(number), _, Type::Float8) => Value::Float(number as f64),
        (Value::Int(_), _, Type::Bytea) => {
            let mut bytes = Vec::new();
            binary::format(&value, from, style, &mut bytes);
            Value::Bytes(bytes.into())
        }
        (Value::Bytes(bytes), ..) if to.is_integer() => {
            let missing =
                (to.size() as usize).checked_sub(bytes.len()).ok_or_else(|| Error::out_of_range(to))?;
            binary::parse(&[&[0; 8][..missing], bytes].concat(), to, style)?
        }
        (&Value::Float(number), ..) => from_float(number, from, to)?,
        (Value::Decimal(number), ..) => from_decimal(number, to)?,
        (&Value::Int(micros), Type::Time(_), Type::Interval(_)) => {
            Value::Interval(Interval { micros, ..Interval::default() })
        }
        (Value::Interval(interval), _, Type::Time(_)) => match interval.infinite_sign() {
            0 => Value::Int(interval.micros.rem_euclid(MICROS_PER_DAY)),
            _ => bail!(DATETIME_OVERFLOW, "cannot convert infinite interval to time"),
        },
        (&Value::Int(moment), ..) if MOMENTS.contains(&from.base()) => {
            from_moment(moment, from, to, environment)?
        }
        _ => bail!(CANNOT_COERCE, "cannot cast type {from} to {to}"),
    })
}

#[inline]
fn narrow_integer(number: Option<i64>, to: Type) -> Result<Value> {
    let fits = |&number: &i64| match to {
        Type::Int2 => i16::try_from(number).is_ok(),
        Type::Int4 => i32::try_from(number).is_ok(),
        _ => true,
    };
    number.filter(fits).map(Value::Int).ok_or_else(|| Error::out_of_range(to))
}

fn from_float(number: f64, from: Type, to: Type) -> Result<Value> {
    Ok(match to {
        Type::Float8 => Value::Float(number),
        Type::Float4 => Value::Float(narrow_float(number)?.into()),
        Type::Numeric(_) => {
            Value::Decimal(Decimal::from_f64(number, if from == Type::Float4 { 6 } else { 15 }))
        }
        _ => narrow_integer(
            i64::try_from(number.round_ties_even() as i128).ok().filter(|_| !number.is_nan()),
            to,
        )?,
    })
}

fn from_decimal(number: &Decimal, to: Type) -> Result<Value> {
    match to {
        Type::Float8 if number.to_f64().is_normal() => Ok(Value::Float(number.to_f64())),
        Type::Float4 | Type::Float8 => Ok(Value::Float(text::parse_float(&number.to_string(), to)?)),
        _ if number.is_nan() => bail!(FEATURE_NOT_SUPPORTED, "cannot convert NaN to {to}"),
        _ if !number.is_finite() => bail!(FEATURE_NOT_SUPPORTED, "cannot convert infinity to {to}"),
        _ => narrow_integer(number.to_i64(), to),
    }
}

/// By way of local time.
fn from_moment(moment: i64, from: Type, to: Type, environment: &Environment) -> Result<Value> {
    let local = match from {
        Type::Date => datetime::date_to_timestamp(moment)?,
        Type::TimestampTz(_) => datetime::to_local(&environment.style.zone, moment),
        _ => moment,
    };
    let finite = datetime::is_finite_timestamp(local);
    Ok(Value::Int(match to {
        Type::Date => datetime::timestamp_to_date(local),
        Type::Time(_) if finite => datetime::split_timestamp(local).1,
        Type::TimeTz(_) if finite => {
            crate::scalar::zoned_time::time_of(moment, &environment.style.zone).pack()
        }
        Type::Time(_) | Type::TimeTz(_) => return Ok(Value::Null),
        Type::TimestampTz(_) => datetime::to_utc(&environment.style.zone, local)?,
        _ if finite => datetime::check_timestamp(local.into())?,
        _ => local,
    }))
}

fn from_json(json: &str, to: Type, environment: &Environment) -> Result<Value> {
    match (json, Decimal::parse(json)) {
        ("null", _) => Ok(Value::Null),
        ("true" | "false", _) if to == Type::Bool => Ok(Value::Bool(json == "true")),
        (_, Ok(number)) if to.is_number() => {
            cast(Value::Decimal(number), Type::NUMERIC, to, true, environment)
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot cast this jsonb value to type {to}"),
    }
}
