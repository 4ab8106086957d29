//! How a result's columns are described. A type that MySQL lacks goes out as text.

use twill_session::OutputColumn;
use twill_session::mysql::{Charset, Origin};
use twill_types::Type;
use twill_types::mysql::MysqlType;

use crate::fields::Encode;

/// The protocol's numbers for types.
pub mod code {
    pub const OLD_DECIMAL: u8 = 0;
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const NULL: u8 = 6;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const TINY_BLOB: u8 = 249;
    pub const BLOB: u8 = 252;
    pub const VAR_STRING: u8 = 253;
    pub const STRING: u8 = 254;
}

// A column's flags.
const NOT_NULL: u16 = 1;
const PRIMARY_KEY: u16 = 1 << 1;
const IS_BLOB: u16 = 1 << 4;
const UNSIGNED: u16 = 1 << 5;
const BINARY: u16 = 1 << 7;
const ENUM: u16 = 1 << 8;
const AUTO_INCREMENT: u16 = 1 << 9;
const SET: u16 = 1 << 11;

const BINARY_COLLATION: u16 = 63;
/// In place of a number of decimals.
const FLOATING: u8 = 31;
/// The length that text of no declared length is given.
const UNDECLARED_CHARACTERS: u32 = 16_383;

#[derive(Clone, Copy)]
pub struct Shape {
    pub code: u8,
    /// The most characters that a value takes.
    length: u32,
    decimals: u8,
    flags: u16,
    is_text: bool,
}

impl Shape {
    #[inline]
    pub fn of(ty: Type) -> Self {
        let plain = |code, length| Self { code, length, decimals: 0, flags: 0, is_text: false };
        let text = |code, length| Self { is_text: true, ..plain(code, length) };
        let timed = |code, length, digits: Option<u8>| {
            let decimals = digits.unwrap_or(6);
            Self {
                decimals,
                flags: BINARY,
                ..plain(code, length + u32::from(decimals) + u32::from(decimals > 0))
            }
        };
        match ty {
            Type::Bool => plain(code::TINY, 1),
            Type::Int2 => plain(code::SHORT, 6),
            Type::Int4 => plain(code::LONG, 11),
            Type::Int8 => plain(code::LONGLONG, 20),
            Type::Float4 => Self { decimals: FLOATING, ..plain(code::FLOAT, 12) },
            Type::Float8 => Self { decimals: FLOATING, ..plain(code::DOUBLE, 22) },
            Type::Numeric(digits) => {
                let (precision, scale) =
                    digits.map_or((65, 30), |own| (own.precision, own.scale.clamp(0, 30) as u8));
                Self {
                    decimals: scale,
                    ..plain(code::DECIMAL, u32::from(precision) + 1 + u32::from(scale > 0))
                }
            }
            Type::Date => timed(code::DATE, 10, Some(0)),
            Type::Time(digits) => timed(code::TIME, 10, digits),
            Type::Timestamp(digits) => timed(code::DATETIME, 19, digits),
            Type::TimestampTz(digits) => timed(code::TIMESTAMP, 19, digits),
            Type::Jsonb | Type::Json => Self { flags: IS_BLOB | BINARY, ..plain(code::JSON, u32::MAX) },
            Type::Bytea => Self { flags: IS_BLOB | BINARY, ..plain(code::BLOB, u32::MAX) },
            Type::Char(Some(length)) => text(code::STRING, length),
            Type::Varchar(Some(length)) => text(code::VAR_STRING, length),
            Type::Mysql(own) => {
                let label_lengths = || ty.labels().iter().map(|label| label.1.chars().count() as u32);
                let shape = match own {
                    MysqlType::Integer { is_boolean: true, .. } => plain(code::TINY, 1),
                    MysqlType::Integer { bytes, is_unsigned, .. } => {
                        let kinds = [(code::TINY, 3), (code::SHORT, 5), (code::INT24, 8), (code::LONG, 10)];
                        let kind = kinds.get(usize::from(bytes) - 1);
                        kind.map_or(plain(code::LONGLONG, 20), |(code, digits)| {
                            plain(*code, digits + u32::from(!is_unsigned))
                        })
                    }
                    MysqlType::UnsignedDecimal(_) => {
                        let signed = Self::of(own.plain());
                        Self { length: signed.length - 1, ..signed }
                    }
                    MysqlType::Float { digits: Some((length, decimals)), .. } => {
                        Self { length: length.into(), decimals, ..Self::of(own.plain()) }
                    }
                    MysqlType::Float { .. } => Self::of(own.plain()),
                    MysqlType::Year => plain(code::YEAR, 4),
                    MysqlType::Bit(bits) => plain(code::BIT, bits.into()),
                    MysqlType::Time(digits) => timed(code::TIME, 10, Some(digits)),
                    MysqlType::Text(size) => Self { flags: IS_BLOB, ..text(code::BLOB, size.max_bytes()) },
                    MysqlType::Blob(size) => {
                        Self { flags: IS_BLOB | BINARY, ..plain(code::BLOB, size.max_bytes()) }
                    }
                    MysqlType::Binary(length) => Self { flags: BINARY, ..plain(code::STRING, length) },
                    MysqlType::Varbinary(length) => Self { flags: BINARY, ..plain(code::VAR_STRING, length) },
                    MysqlType::Enum(_) => {
                        Self { flags: ENUM, ..text(code::STRING, label_lengths().max().unwrap_or(0)) }
                    }
                    MysqlType::Set(_) => {
                        let length = label_lengths().map(|length| length + 1).sum::<u32>().saturating_sub(1);
                        Self { flags: SET, ..text(code::STRING, length) }
                    }
                };
                Self { flags: shape.flags | if ty.is_unsigned() { UNSIGNED } else { 0 }, ..shape }
            }
            _ => text(code::VAR_STRING, UNDECLARED_CHARACTERS),
        }
    }
}

#[inline]
pub fn describe(column: &OutputColumn, origin: Option<Origin>, charset: Charset, body: &mut Vec<u8>) {
    let mut shape = Shape::of(column.ty);
    let (database, table, name) =
        origin.as_ref().map_or(("", "", ""), |own| (own.database, &*own.table.name, &*own.column.name));
    let (alias, is_nullable) = column.origin.as_ref().map_or(("", true), |own| (&own.alias, own.is_nullable));
    for name in ["def", database, alias, table, &column.name, name] {
        body.put_sized(|body| {
            let start = body.len();
            body.extend_from_slice(name.as_bytes());
            charset.convert(body, start);
        });
    }
    if let Some(Origin { table, position, column, .. }) = origin {
        let is_key =
            table.primary_key().is_some_and(|key| key.columns.iter().any(|own| own.position == position));
        let flags =
            [(!is_nullable, NOT_NULL), (is_key, PRIMARY_KEY), (column.identity.is_some(), AUTO_INCREMENT)];
        shape.flags |= flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum::<u16>();
    }
    let (collation, width) = if shape.is_text {
        (charset.collation.number, charset.character_bytes)
    } else {
        (BINARY_COLLATION, 1)
    };
    // The length of what follows.
    body.push(12);
    body.put_u16(collation);
    body.put_u32(shape.length.saturating_mul(width));
    body.push(shape.code);
    body.put_u16(shape.flags);
    body.extend([shape.decimals, 0, 0]);
}
