//! The text form of every type, as PostgreSQL reads and writes it.

mod bytes;
mod identifier;
mod list;
mod number;
pub mod unicode;

pub use crate::mysql::format_mysql;
pub use bytes::{parse_escaped, parse_hex, write_escaped, write_hex};
pub use identifier::{single_char, single_char_byte};
pub use list::parse_array;
pub(crate) use list::{field, quote_from};
pub(crate) use number::{digits_in_radix, split_radix, split_sign};
pub use number::{parse_float, parse_integer};

use crate::fit::fit_text;
use crate::{Decimal, Error, Result, Style, Type, Value, bail, datetime, error, fit, json};

/// Reads a value, and applies the type's length or precision as an assignment does.
#[inline]
pub fn parse(text: &str, ty: Type, style: &Style) -> Result<Value> {
    parse_at(text, ty, style, &datetime::now)
}

/// The same, with the clock that words such as `today` refer to.
#[inline]
pub fn parse_at(text: &str, ty: Type, style: &Style, now: &dyn Fn() -> i64) -> Result<Value> {
    Ok(match ty {
        Type::Int2 | Type::Int4 | Type::Int8 => Value::Int(parse_integer(text, ty)?),
        Type::Text | Type::Unknown | Type::Varchar(_) | Type::Char(_) | Type::Name => {
            Value::text(fit_text(text, ty, false)?)
        }
        Type::Numeric(None) => Value::Decimal(Decimal::parse(text)?),
        Type::Numeric(Some(digits)) => Value::Decimal(Decimal::parse_declared(text, digits)?),
        Type::Float4 | Type::Float8 => Value::Float(parse_float(text, ty)?),
        Type::Bool => Value::Bool(parse_bool(text).ok_or_else(|| invalid_syntax(ty, text))?),
        Type::Date | Type::Time(_) | Type::TimeTz(_) | Type::Timestamp(_) | Type::TimestampTz(_) => {
            fit(Value::Int(datetime::parse(text, ty, style, now)?), ty, false)?
        }
        Type::Interval(qualifier) => {
            let interval = datetime::parse_interval(text, qualifier.fields(), style.formats.interval)?;
            fit(Value::Interval(interval), ty, false)?
        }
        Type::Bytea => match text.strip_prefix("\\x") {
            Some(hex) => Value::Bytes(parse_hex(hex)?.into()),
            None => Value::Bytes(parse_escaped(text)?.into()),
        },
        _ => parse_uncommon(text, ty, style, now)?,
    })
}

fn parse_uncommon(text: &str, ty: Type, style: &Style, now: &dyn Fn() -> i64) -> Result<Value> {
    let part = |text: &str, ty| parse_at(text, ty, style, now);
    Ok(match ty {
        Type::Mysql(own) => own.fit(part(text, own.plain())?)?,
        Type::Jsonb => Value::Jsonb(json::canonical(text)?.into()),
        Type::Json => json::check(text).map(|()| Value::text(text))?,
        Type::JsonPath => Value::text(crate::json_path::canonical(text)?),
        Type::Void => Value::text(""),
        Type::NodeTree | Type::AclItem => Value::text(text),
        Type::Reg(_) if text == "-" => Value::Int(0),
        Type::Reg(_) if !text.bytes().all(|byte| byte.is_ascii_digit()) => {
            return Err(Error::unsupported(format_args!("a name as input for type {ty} here")));
        }
        Type::Oid | Type::Xid | Type::Reg(_) => identifier::parse_oid(text, ty)?,
        Type::SingleChar => single_char(single_char_byte(text)),
        Type::Inet | Type::Cidr => crate::Network::parse(text, ty)?,
        Type::Range(kind) => crate::range::parse(text, kind, &|text| part(text, kind.element()))?,
        Type::Multirange(kind) => crate::range::parse_many(text, kind, &|text| part(text, kind.element()))?,
        Type::Bit(_) | Type::Varbit(_) => fit(crate::bits::parse(text)?, ty, false)?,
        Type::Money => Value::Int(crate::money::parse(text)?),
        Type::MacAddr | Type::MacAddr8 => crate::mac_address::parse(text, ty)?,
        Type::Lsn => identifier::parse_lsn(text)?,
        Type::Point => crate::Point::parse(text)?.to_value(),
        Type::Uuid => identifier::parse_uuid(text)?,
        Type::Enum(_) => identifier::parse_label(text, ty)?,
        Type::Array(element) => parse_array(text, &|text| part(text, *element.get()))?,
        _ if let Some(element) = ty.element() => Value::vector(
            text.split_ascii_whitespace().map(|text| part(text, element)).collect::<Result<_>>()?,
        ),
        Type::Record(_) if !ty.is_anonymous_record() => list::parse_record(text, ty, &part)?,
        Type::Record(_) | Type::AnyRecord => {
            bail!(FEATURE_NOT_SUPPORTED, "input of anonymous composite types is not implemented")
        }
        _ => bail!(FEATURE_NOT_SUPPORTED, "cannot accept a value of type {ty}"),
    })
}

/// Whether the text, read as a date or time, may mean something else later.
pub fn depends_on_clock(text: &str) -> bool {
    let relative =
        |word: &str| ["now", "today", "tomorrow", "yesterday"].iter().any(|w| word.eq_ignore_ascii_case(w));
    text.split(|c: char| !c.is_ascii_alphabetic()).any(relative)
}

/// Appends a value's text. NULL has none.
pub fn format(value: &Value, ty: Type, style: &Style, out: &mut Vec<u8>) {
    match value {
        Value::Null => {}
        &Value::Int(number) => match ty {
            Type::Date => datetime::write_date(number, style.formats, out),
            Type::Time(_) => datetime::write_time(number, out),
            Type::Timestamp(_) => datetime::write_timestamp(number, None, style.formats, out),
            Type::TimestampTz(_) => datetime::write_timestamp(number, Some(&style.zone), style.formats, out),
            Type::TimeTz(_) => datetime::ZonedTime::unpack(number).write(out),
            Type::Money => crate::money::write(number, out),
            Type::Lsn => identifier::write_lsn(number, out),
            Type::Enum(_) => out.extend_from_slice(identifier::label(number, ty).as_bytes()),
            _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        },
        Value::Text(text) => {
            out.extend_from_slice(text.as_bytes());
            if let Type::Char(Some(length)) = ty {
                out.resize(out.len() + (length as usize).saturating_sub(text.chars().count()), b' ');
            }
        }
        Value::Decimal(number) => number.write(out),
        &Value::Float(number) => {
            number::write_float(number, ty.plain(), style.formats.dropped_float_digits, out)
        }
        &Value::Bool(truth) => out.push(if truth { b't' } else { b'f' }),
        Value::List(_) if let Type::Range(kind) = ty => crate::range::write(value, kind, style, out),
        Value::Bytes(_) if matches!(ty, Type::Inet | Type::Cidr) => {
            out.extend(crate::Network::of(value).text(ty).bytes())
        }
        Value::List(_) if let Type::Multirange(kind) = ty => {
            crate::range::write_many(value, kind, style, out)
        }
        Value::Bytes(bytes) if matches!(ty, Type::MacAddr | Type::MacAddr8) => {
            crate::mac_address::write(bytes, out)
        }
        Value::Bytes(_) if ty == Type::Point => crate::Point::of(value).write(style, out),
        Value::List(items) => list::write(items, ty, style, out),
        Value::Jsonb(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) if ty == Type::Uuid => identifier::write_uuid(bytes, out),
        Value::Bytes(bytes) if style.formats.escapes_bytes => {
            write_escaped(bytes, |byte| matches!(byte, b' '..=b'~'), out)
        }
        Value::Bytes(bytes) => {
            out.extend_from_slice(b"\\x");
            write_hex(bytes, out);
        }
        &Value::Interval(interval) => datetime::write_interval(interval, style.formats.interval, out),
    }
}

pub fn to_string(value: &Value, ty: Type, style: &Style) -> String {
    let mut out = Vec::new();
    format(value, ty, style, &mut out);
    String::from_utf8(out).expect("every text form is UTF-8")
}

/// Checks bytes from a client: text is UTF-8 without NUL.
#[inline]
pub fn from_utf8(bytes: &[u8]) -> Result<&str> {
    let position = match (str::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => return Ok(text),
        (Ok(_), Some(position)) => position,
        (Err(error), _) => error.valid_up_to(),
    };
    let width = (bytes[position].leading_ones() as usize).clamp(1, 4);
    let shown: Vec<_> = bytes[position..].iter().take(width).map(|byte| format!("0x{byte:02x}")).collect();
    bail!(INVALID_ENCODING, "invalid byte sequence for encoding \"UTF8\": {}", shown.join(" "))
}

/// Takes any unambiguous prefix of true, false, yes, no, on and off, and also 1 and 0.
pub fn parse_bool(text: &str) -> Option<bool> {
    const WORDS: [(&str, bool); 8] = [
        ("true", true),
        ("false", false),
        ("yes", true),
        ("no", false),
        ("on", true),
        ("off", false),
        ("1", true),
        ("0", false),
    ];
    let text = trim_space(text);
    let mut matches =
        WORDS.iter().filter(|(word, _)| word.get(..text.len()).is_some_and(|p| p.eq_ignore_ascii_case(text)));
    matches.next().filter(|_| matches.next().is_none()).map(|&(_, truth)| truth)
}

pub(crate) fn trim_space(text: &str) -> &str {
    text.trim_matches(|c| matches!(c, ' ' | '\t'..='\r'))
}

#[cold]
pub(crate) fn invalid_syntax(ty: Type, text: &str) -> Error {
    error!(INVALID_TEXT, "invalid input syntax for type {ty}: \"{text}\"")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Interval, binary};

    #[test]
    fn text_and_binary_forms_round_trip() {
        let mut rng = fastrand::Rng::with_seed(2);
        let style = Style::in_zone(datetime::time_zone("America/St_Johns").unwrap());
        for _ in 0..3000 {
            let timestamp =
                rng.i64(datetime::MIN_TIMESTAMP / 2..datetime::END_TIMESTAMP / 2) >> rng.u32(0..20);
            let interval = Interval { months: rng.i32(..) >> 20, days: rng.i32(-2..3), micros: timestamp };
            let cases = [
                (Type::Int8, Value::Int(rng.i64(..) >> rng.u32(0..64))),
                (Type::Float8, Value::Float(f64::from_bits(rng.u64(..) & !(1 << 52)))),
                (Type::Float4, Value::Float(f32::from_bits(rng.u32(..) & !(1 << 23)).into())),
                (
                    Type::NUMERIC,
                    Value::Decimal(Decimal::new(rng.i128(..) >> rng.u32(0..128), rng.u16(0..50))),
                ),
                (Type::Date, Value::Int(rng.i64(-2_451_545..3_000_000))),
                (Type::TIME, Value::Int(rng.i64(0..=datetime::MICROS_PER_DAY))),
                (Type::TIMESTAMP, Value::Int(timestamp)),
                (Type::TIMESTAMPTZ, Value::Int(timestamp)),
                (Type::INTERVAL, Value::Interval(interval)),
                (Type::Bytea, Value::Bytes((0..rng.usize(0..5)).map(|_| rng.u8(..)).collect())),
                (
                    Type::Inet,
                    crate::Network {
                        width: 128,
                        prefix: rng.u8(..=128),
                        address: rng.u128(..) >> rng.u32(..128),
                    }
                    .to_value(),
                ),
                (
                    Type::Range(crate::RangeKind::Timestamp),
                    crate::RangeKind::Timestamp
                        .make((Value::Int(timestamp), rng.bool()), (Value::Null, false))
                        .unwrap(),
                ),
                (
                    Type::TIMETZ,
                    Value::Int(
                        datetime::ZonedTime {
                            time: rng.i64(0..=datetime::MICROS_PER_DAY),
                            offset: rng.i64(-57_599..57_600),
                        }
                        .pack(),
                    ),
                ),
                (Type::VARBIT, Value::Text(crate::bits::of_integer(rng.i64(..), rng.usize(..70)).collect())),
                (Type::Money, Value::Int(rng.i64(..) >> rng.u32(0..64))),
                (Type::Lsn, Value::Int(rng.i64(..))),
                (Type::MacAddr8, Value::Bytes(rng.u64(..).to_le_bytes().into())),
                (Type::Point, crate::Point(rng.f64(), -rng.f64()).to_value()),
                (Type::Uuid, Value::Bytes(rng.u128(..).to_le_bytes().into())),
                (
                    Type::TEXT_ARRAY,
                    Value::array_from(
                        rng.i32(-1..3),
                        (0..rng.usize(..4))
                            .map(|_| {
                                let texts = ["", "null", " a", "{,}", "\"\\", "é"];
                                texts.get(rng.usize(..7)).map_or(Value::Null, Value::text)
                            })
                            .collect(),
                    ),
                ),
            ];
            for (ty, value) in cases {
                let mut stored = Vec::new();
                crate::list::encode(&value, &mut stored);
                assert!(crate::list::decode(&mut &stored[..]).is_identical(&value), "{value:?}");
                let text = to_string(&value, ty, &style);
                assert!(parse(&text, ty, &style).unwrap().is_identical(&value), "{ty} {text}");
                let mut bytes = Vec::new();
                binary::format(&value, ty, &style, &mut bytes);
                assert!(binary::parse(&bytes, ty, &style).unwrap().is_identical(&value), "{ty} {text}");
            }
        }
    }

    #[test]
    fn no_input_panics() {
        let pieces = "0|1|12|99|2031|9999999999|99999999999999999999|-|+|.|:|/| | |e|T|P|J|Z|_|x|é|jan|bc|\
            pm|day|ago|year|S|\\|{|}|,|]|[|\"|u|infinity|today|utc";
        let pieces: Vec<_> = pieces.split('|').collect();
        let types = [Type::Int4, Type::NUMERIC, Type::Date, Type::TIME, Type::TIMESTAMPTZ, Type::INTERVAL];
        let mut rng = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(0..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            for ty in types.into_iter().chain([
                Type::Bytea,
                Type::Jsonb,
                Type::Float4,
                Type::TEXT_ARRAY,
                Type::Uuid,
                Type::TIMETZ,
                Type::VARBIT,
                Type::Money,
                Type::MacAddr8,
                Type::Point,
                Type::Multirange(crate::RangeKind::Int4),
            ]) {
                accepted += usize::from(parse(&text, ty, &Style::DEFAULT).is_ok());
                accepted += usize::from(binary::parse(text.as_bytes(), ty, &Style::DEFAULT).is_ok());
            }
        }
        assert!(accepted > 0);
    }
}
