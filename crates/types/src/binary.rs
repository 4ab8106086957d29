//! The binary form of every type in PostgreSQL's protocol. Numbers are big-endian.

use num_bigint::BigInt;

use crate::datetime::{self, MICROS_PER_DAY, ZonedTime};
use crate::{Decimal, Dimension, Error, Interval, List, Result, Style, Type, Value, bail, error, fit, text};

const JSONB_VERSION: u8 = 1;

// The sign field of a numeric.
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;

/// Reads a value, and applies the type's length or precision as an assignment does.
pub fn parse(mut bytes: &[u8], ty: Type, style: &Style) -> Result<Value> {
    let input = &mut bytes;
    let value = match ty {
        Type::Mysql(own) => return own.fit(parse(input, own.plain(), style)?),
        Type::Bool => Value::Bool(take(input)? != [0]),
        Type::Int2 => Value::Int(i16::from_be_bytes(take(input)?).into()),
        Type::Int4 => Value::Int(i32::from_be_bytes(take(input)?).into()),
        Type::Int8 => Value::Int(i64::from_be_bytes(take(input)?)),
        Type::Float4 => Value::Float(f32::from_be_bytes(take(input)?).into()),
        Type::Float8 => Value::Float(f64::from_be_bytes(take(input)?)),
        Type::Numeric(_) => Value::Decimal(parse_numeric(input)?),
        Type::Date => Value::Int(match i32::from_be_bytes(take(input)?).into() {
            days if datetime::is_finite_date(days) => datetime::check_date(days)?,
            infinite => infinite,
        }),
        Type::Time(_) => Value::Int(match i64::from_be_bytes(take(input)?) {
            micros @ 0..=MICROS_PER_DAY => micros,
            _ => return Err(Error::out_of_range(ty)),
        }),
        Type::Timestamp(_) | Type::TimestampTz(_) => Value::Int(match i64::from_be_bytes(take(input)?) {
            micros if datetime::is_finite_timestamp(micros) => datetime::check_timestamp(micros.into())?,
            infinite => infinite,
        }),
        Type::Interval(_) => Value::Interval(Interval {
            micros: i64::from_be_bytes(take(input)?),
            days: i32::from_be_bytes(take(input)?),
            months: i32::from_be_bytes(take(input)?),
        }),
        Type::TimeTz(_) => {
            Value::Int(ZonedTime::new(i64::from_be_bytes(take(input)?), -i64::from(take_int(input)?))?.pack())
        }
        Type::Bit(_) | Type::Varbit(_) => crate::bits::parse_binary(take_int(input)?, input)?,
        Type::Money => Value::Int(i64::from_be_bytes(take(input)?)),
        Type::Lsn => Value::Int(i64::from_be_bytes(take(input)?) ^ i64::MIN),
        Type::MacAddr => Value::Bytes(take::<6>(input)?.into()),
        Type::MacAddr8 => return crate::resize_mac_address(bytes, ty),
        Type::Point => Value::Bytes(take::<16>(input)?.into()),
        Type::Multirange(kind) => {
            let ranges = (0..take_int(input)?).map(|_| match parse_item(input, Type::Range(kind), style)? {
                Value::Null => bail!(INVALID_BINARY, "multirange values cannot contain null members"),
                range => Ok(range),
            });
            crate::range::union(&ranges.collect::<Result<Vec<_>>>()?)
        }
        Type::Bytea => return Ok(Value::Bytes(bytes.into())),
        Type::Jsonb | Type::JsonPath if take(input)? != [JSONB_VERSION] => {
            bail!(INVALID_BINARY, "unsupported {ty} version number")
        }
        Type::Oid | Type::Xid | Type::Reg(_) => Value::Int(u32::from_be_bytes(take(input)?).into()),
        Type::SingleChar => text::single_char(u8::from_be_bytes(take(input)?)),
        Type::Inet | Type::Cidr => return crate::Network::parse_binary(bytes, ty),
        Type::Range(kind) => parse_range(input, kind, style)?,
        Type::Uuid => Value::Bytes(take::<16>(input)?.into()),
        Type::Record(_) if !ty.is_anonymous_record() => parse_record(input, ty, style)?,
        _ if let Some(element) = ty.element() => parse_array(input, element, style)?,
        Type::Record(_) | Type::AnyRecord => return text::parse("", ty, style),
        _ => {
            return text::parse(text::from_utf8(bytes)?, ty, style);
        }
    };
    if !bytes.is_empty() {
        bail!(INVALID_BINARY, "incorrect binary data format");
    }
    fit(value, ty, false)
}

/// Appends a value's bytes. NULL has none.
pub fn format(value: &Value, ty: Type, style: &Style, out: &mut Vec<u8>) {
    let ty = ty.plain();
    match value {
        Value::Null => {}
        &Value::Bool(truth) => out.push(truth.into()),
        &Value::Int(number) => match ty {
            Type::Int2 => out.extend((number as i16).to_be_bytes()),
            Type::TimeTz(_) => {
                let ZonedTime { time, offset } = ZonedTime::unpack(number);
                out.extend(time.to_be_bytes().into_iter().chain((-offset as i32).to_be_bytes()));
            }
            Type::Lsn => out.extend((number ^ i64::MIN).to_be_bytes()),
            Type::Enum(_) => text::format(value, ty, style, out),
            Type::Int4 | Type::Date | Type::Oid | Type::Xid | Type::Reg(_) => {
                out.extend((number as i32).to_be_bytes())
            }
            _ => out.extend(number.to_be_bytes()),
        },
        &Value::Float(number) if ty == Type::Float4 => out.extend((number as f32).to_be_bytes()),
        Value::Float(number) => out.extend(number.to_be_bytes()),
        Value::Decimal(number) => write_numeric(number, out),
        Value::List(_) if let Type::Range(kind) = ty => write_range(value, kind, style, out),
        Value::Bytes(_) if matches!(ty, Type::Inet | Type::Cidr) => {
            crate::Network::of(value).write_binary(ty, out)
        }
        Value::List(_) if let Type::Multirange(kind) = ty => {
            out.extend((crate::range::parts(value).len() as u32).to_be_bytes());
            crate::range::ranges(value).for_each(|range| write_item(&range, Type::Range(kind), style, out));
        }
        Value::Text(bits) if ty.is_bits() => crate::bits::write_binary(bits, out),
        Value::List(list) => write_list(list, ty, style, out),
        Value::Text(text) if ty == Type::SingleChar => out.push(text::single_char_byte(text)),
        Value::Text(_) | Value::Jsonb(_) => {
            out.extend(matches!(ty, Type::Jsonb | Type::JsonPath).then_some(JSONB_VERSION));
            text::format(value, ty, style, out);
        }
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Interval(interval) => {
            out.extend(interval.micros.to_be_bytes());
            out.extend(interval.days.to_be_bytes());
            out.extend(interval.months.to_be_bytes());
        }
    }
}

#[inline]
fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let (head, rest) = input
        .split_first_chunk()
        .ok_or_else(|| error!(PROTOCOL_VIOLATION, "insufficient data left in message"))?;
    *input = rest;
    Ok(*head)
}

fn take_int(input: &mut &[u8]) -> Result<i32> {
    take(input).map(i32::from_be_bytes)
}

/// An element or field: its length, which is -1 for NULL, and its bytes.
fn parse_item(input: &mut &[u8], ty: Type, style: &Style) -> Result<Value> {
    match take_int(input)? {
        -1 => Ok(Value::Null),
        length => match usize::try_from(length).ok().and_then(|length| input.split_off(..length)) {
            Some(bytes) => parse(bytes, ty, style),
            None => bail!(INVALID_BINARY, "insufficient data left in message"),
        },
    }
}

fn check_oid(input: &mut &[u8], ty: Type) -> Result<()> {
    match Type::from_oid(take_int(input)? as u32) {
        Some(found) if found != ty.base() && ty.definition().is_none() => {
            bail!(DATATYPE_MISMATCH, "binary data has type {found} instead of expected {}", ty.base())
        }
        _ => Ok(()),
    }
}

/// The number of dimensions, whether there is a NULL, the element type, each dimension, and the elements.
fn parse_array(input: &mut &[u8], element: Type, style: &Style) -> Result<Value> {
    let (depth @ 0.., 0..=1) = (take_int(input)?, take_int(input)?) else {
        bail!(INVALID_BINARY, "invalid array header");
    };
    check_oid(input, element)?;
    let dimension = |_| Ok(Dimension { length: take_int(input)? as u32 as usize, lower: take_int(input)? });
    let dimensions = (0..depth).map(dimension).collect::<Result<Vec<_>>>()?;
    let items = (0..Dimension::count(&dimensions)?).map(|_| parse_item(input, element, style));
    Ok(Value::shaped(items.collect::<Result<_>>()?, dimensions))
}

/// The number of fields, then each with its type.
fn parse_record(input: &mut &[u8], ty: Type, style: &Style) -> Result<Value> {
    let (count, expected) = (take_int(input)?, ty.fields().len());
    if count != expected as i32 {
        bail!(DATATYPE_MISMATCH, "wrong number of columns: {count}, expected {expected}");
    }
    let field = |(_, ty): &(_, Type)| check_oid(input, *ty).and_then(|()| parse_item(input, *ty, style));
    ty.fields().iter().map(field).collect::<Result<_>>().map(Value::record)
}

/// A byte of flags, then the bounds that there are. Its bits say: empty, each bound included, each end open.
fn parse_range(input: &mut &[u8], kind: crate::RangeKind, style: &Style) -> Result<Value> {
    let [flags] = take(input)?;
    if flags & 1 != 0 {
        return Ok(Value::record(Vec::new()));
    }
    let mut bound = |side: u8| {
        let value =
            if flags & 8 << side == 0 { parse_item(input, kind.element(), style) } else { Ok(Value::Null) };
        value.map(|value| (value, flags & 2 << side != 0))
    };
    kind.make(bound(0)?, bound(1)?)
}

fn write_range(range: &Value, kind: crate::RangeKind, style: &Style, out: &mut Vec<u8>) {
    let Some(cuts) = crate::range::cuts(range) else { return out.push(1) };
    let bounds = [&cuts.0[1], &cuts.1[1]];
    let flags = [crate::range::inclusion(cuts), bounds.map(Value::is_null)].concat();
    out.push(flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag)) << 1);
    bounds
        .into_iter()
        .filter(|bound| !bound.is_null())
        .for_each(|bound| write_item(bound, kind.element(), style, out));
}

fn write_item(item: &Value, ty: Type, style: &Style, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend((-1_i32).to_be_bytes());
    if !item.is_null() {
        format(item, ty, style, out);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

fn write_list(list: &List, ty: Type, style: &Style, out: &mut Vec<u8>) {
    if let Some(element) = ty.element() {
        let header =
            [list.dimensions.len() as u32, list.items.iter().any(Value::is_null).into(), element.oid()];
        let bounds = list.dimensions.iter().flat_map(|own| [own.length as u32, own.lower as u32]);
        out.extend(header.into_iter().chain(bounds).flat_map(u32::to_be_bytes));
        list.items.iter().for_each(|item| write_item(item, element, style, out));
    } else if let Type::Reg(_) = ty {
        format(&list.items[0], ty, style, out);
    } else {
        out.extend((list.items.len() as u32).to_be_bytes());
        for (item, (_, ty)) in list.items.iter().zip(ty.fields()) {
            out.extend(ty.oid().to_be_bytes());
            write_item(item, *ty, style, out);
        }
    }
}

/// A count, the weight of the first digit, the sign and the scale, then digits in base 10,000.
fn parse_numeric(input: &mut &[u8]) -> Result<Decimal> {
    let mut word = || take(input).map(u16::from_be_bytes);
    let (count, weight, sign, scale) = (word()?, word()? as i16, word()?, word()?);
    let invalid = |part: &str| error!(INVALID_BINARY, "invalid {part} in external \"numeric\" value");
    if scale > 0x3FFF {
        return Err(invalid("scale"));
    }
    let mut digit =
        || word().and_then(|digit| if digit < 10_000 { Ok(digit) } else { Err(invalid("digit")) });
    let exponent = (i64::from(weight) + 1 - i64::from(count)) * 4;
    let magnitude = if count <= 9 && exponent <= 0 && exponent > -10_000 {
        let mantissa =
            (0..count).try_fold(0, |sum, _| digit().map(|digit| sum * 10_000 + i128::from(digit)))?;
        Decimal::new(mantissa, -exponent as u16)
    } else {
        let mantissa =
            (0..count).try_fold(BigInt::ZERO, |sum, _| digit().map(|digit| sum * 10_000 + digit))?;
        let (digits, ten) = (exponent + i64::from(scale), BigInt::from(10));
        let factor = ten.pow(digits.unsigned_abs() as u32);
        Decimal::from_big(if digits < 0 { mantissa / factor } else { mantissa * factor }, scale)
    };
    match sign {
        POSITIVE => magnitude.trunc(scale.into()),
        NEGATIVE => magnitude.neg().trunc(scale.into()),
        NAN => Ok(Decimal::NAN),
        INFINITY => Ok(Decimal::INFINITY),
        NEGATIVE_INFINITY => Ok(Decimal::NEG_INFINITY),
        _ => Err(invalid("sign")),
    }
}

fn write_numeric(number: &Decimal, out: &mut Vec<u8>) {
    let sign =
        [NEGATIVE_INFINITY, NEGATIVE, POSITIVE, POSITIVE, INFINITY, NAN][(number.class() + 2) as usize];
    number.with_significand(|digits, exponent| {
        let exponent = if digits.is_empty() { 4 } else { exponent };
        let leading_zeros = (-exponent).rem_euclid(4) as usize;
        let count = (leading_zeros + digits.len()).div_ceil(4);
        let weight = (exponent - 1).div_euclid(4);
        out.extend(
            [count as u16, weight as u16, sign, number.scale()].iter().flat_map(|word| word.to_be_bytes()),
        );
        let mut padded = std::iter::repeat_n(b'0', leading_zeros).chain(digits.bytes());
        for _ in 0..count {
            let group = (0..4).fold(0, |sum, _| sum * 10 + u16::from(padded.next().unwrap_or(b'0') - b'0'));
            out.extend(group.to_be_bytes());
        }
    });
}
