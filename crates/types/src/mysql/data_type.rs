//! The types that only MySQL has. Each is a plain type with further limits, as a length is to `varchar`.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::MAX_TIME_MICROS;
use crate::datetime::round_micros;
use crate::{Decimal, DefinitionHandle, Digits, Error, Interval, Result, Type, Value, bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MysqlType {
    /// All but the signed ones of 2, 4 and 8 bytes. `is_boolean` marks `TINYINT(1)`, for drivers.
    Integer {
        bytes: u8,
        is_unsigned: bool,
        is_boolean: bool,
    },
    UnsignedDecimal(Digits),
    /// `digits` are those in all, and those after the point.
    Float {
        is_double: bool,
        digits: Option<(u8, u8)>,
        is_unsigned: bool,
    },
    Year,
    /// Held as the number that its bits spell.
    Bit(u8),
    /// With this many fractional digits. It is a duration, and may be negative.
    Time(u8),
    Text(Size),
    Blob(Size),
    /// Padded with zero bytes.
    Binary(u32),
    Varbinary(u32),
    /// Held as its label. Labels are numbered from 1.
    Enum(DefinitionHandle),
    /// Held as its members in the order of their labels, with commas between them.
    Set(DefinitionHandle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Size {
    Tiny,
    Normal,
    Medium,
    Long,
}

impl Size {
    pub fn max_bytes(self) -> u32 {
        [0xFF, 0xFFFF, 0xFF_FFFF, u32::MAX][self as usize]
    }

    /// The smallest that holds so many bytes.
    pub fn holding(bytes: u64) -> Self {
        let holds = |size: &Self| bytes <= size.max_bytes().into();
        [Self::Tiny, Self::Normal, Self::Medium].into_iter().find(holds).unwrap_or(Self::Long)
    }

    fn prefix(self) -> &'static str {
        ["tiny", "", "medium", "long"][self as usize]
    }
}

impl MysqlType {
    #[inline]
    pub fn plain(self) -> Type {
        match self {
            Self::Integer { bytes: 1, .. } | Self::Year => Type::Int2,
            Self::Integer { bytes: 2 | 3, .. } => Type::Int4,
            Self::Integer { bytes: 4, .. } | Self::Bit(..64) => Type::Int8,
            Self::Integer { .. } | Self::Bit(_) => Type::Numeric(Some(Digits { precision: 20, scale: 0 })),
            Self::UnsignedDecimal(digits) => Type::Numeric(Some(digits)),
            Self::Float { is_double: true, .. } => Type::Float8,
            Self::Float { .. } => Type::Float4,
            Self::Time(_) => Type::INTERVAL,
            Self::Text(_) | Self::Enum(_) | Self::Set(_) => Type::Text,
            Self::Blob(_) | Self::Binary(_) | Self::Varbinary(_) => Type::Bytea,
        }
    }

    /// Takes a value of the plain type's base.
    pub(crate) fn fit(self, value: Value) -> Result<Value> {
        let ty = Type::Mysql(self);
        let out_of_range = || error!(NUMERIC_OUT_OF_RANGE, "{} value is out of range", ty.mysql_name());
        let within = |length: usize, most: u32| match length <= most as usize {
            true => Ok(()),
            false => Err(error!(STRING_TOO_LONG, "value too long for type {}", ty.mysql_name())),
        };
        let value = crate::fit(value, self.plain(), false)?;
        let is_within = |number: i128| ty.integer_range().is_some_and(|range| range.contains(&number));
        match (self, &value) {
            (_, Value::Null) | (Self::Year, Value::Int(0)) => {}
            (Self::UnsignedDecimal(_), Value::Decimal(number)) if !number.is_negative() => {}
            (_, &Value::Int(number)) if is_within(number.into()) => {}
            (_, Value::Decimal(number)) if number.small().is_some_and(|(own, _)| is_within(own)) => {}
            (Self::Float { is_double, digits, is_unsigned }, &Value::Float(mut number)) => {
                let mut limit = f64::INFINITY;
                if let Some((precision, scale)) = digits {
                    let factor = 10_f64.powi(scale.into());
                    number = number.floor() + ((number - number.floor()) * factor).round_ties_even() / factor;
                    limit = 10_f64.powi((precision - scale).into());
                }
                let fits = number.abs() < limit && !(is_unsigned && number < 0.0);
                let number = if is_double { number } else { (number as f32).into() };
                return fits.then_some(Value::Float(number)).ok_or_else(out_of_range);
            }
            (Self::Time(digits), &Value::Interval(own)) => {
                let micros =
                    i64::try_from(own.span()).ok().filter(|all| all.unsigned_abs() <= MAX_TIME_MICROS as u64);
                let micros = micros.ok_or_else(|| Error::out_of_range(Type::TIME))?;
                let micros = micros.signum() * round_micros(micros.abs(), digits);
                return Ok(Value::Interval(Interval { micros, ..Interval::default() }));
            }
            (Self::Text(size), Value::Text(text)) => within(text.len(), size.max_bytes())?,
            (Self::Blob(size), Value::Bytes(bytes)) => within(bytes.len(), size.max_bytes())?,
            (Self::Varbinary(length), Value::Bytes(bytes)) => within(bytes.len(), length)?,
            (Self::Binary(length), Value::Bytes(bytes)) => {
                within(bytes.len(), length)?;
                let padded = bytes.iter().copied().chain(std::iter::repeat(0));
                return Ok(Value::Bytes(padded.take(length as usize).collect()));
            }
            (Self::Enum(_) | Self::Set(_), Value::Text(text)) => {
                let number = ty.number_of_labels(text, &|a, b| a == b);
                return match number.and_then(|number| ty.labels_of_number(number)) {
                    Some(labels) => Ok(Value::text(labels)),
                    None => bail!(INVALID_TEXT, "invalid input value for {}: \"{text}\"", ty.mysql_name()),
                };
            }
            _ => return Err(out_of_range()),
        }
        Ok(value)
    }
}

impl Type {
    pub const UNSIGNED: Self =
        Self::Mysql(MysqlType::Integer { bytes: 8, is_unsigned: true, is_boolean: false });

    /// The type that holds its values, which is itself for all but MySQL's.
    #[inline]
    #[must_use]
    pub fn plain(self) -> Self {
        if let Self::Mysql(own) = self { own.plain() } else { self }
    }

    pub fn mysql_integer(bytes: u8, is_unsigned: bool) -> Self {
        match (bytes, is_unsigned) {
            (2, false) => Self::Int2,
            (4, false) => Self::Int4,
            (8, false) => Self::Int8,
            _ => Self::Mysql(MysqlType::Integer { bytes, is_unsigned, is_boolean: false }),
        }
    }

    pub fn is_unsigned(self) -> bool {
        use MysqlType::*;
        matches!(
            self,
            Self::Mysql(
                Integer { is_unsigned: true, .. }
                    | Float { is_unsigned: true, .. }
                    | UnsignedDecimal(_)
                    | Year
                    | Bit(_)
            )
        )
    }

    /// Of the types that MySQL counts as integers. A year may also be 0.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let (bits, is_unsigned) = match self {
            Self::Bool => (1, true),
            Self::Int2 => (16, false),
            Self::Int4 => (32, false),
            Self::Int8 => (64, false),
            Self::Mysql(MysqlType::Integer { bytes, is_unsigned, .. }) => (bytes * 8, is_unsigned),
            Self::Mysql(MysqlType::Bit(bits)) => (bits, true),
            Self::Mysql(MysqlType::Year) => return Some(1901..=2155),
            _ => return None,
        };
        Some(if is_unsigned { 0..=(1 << bits) - 1 } else { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 })
    }

    /// The place of an ENUM's label, or the bits of a SET's members.
    pub fn number_of_labels(self, text: &str, is_same: &dyn Fn(&str, &str) -> bool) -> Option<u64> {
        let place = |text: &str| {
            let mut labels = self.labels().iter();
            labels
                .clone()
                .position(|own| own.1 == text)
                .or_else(|| labels.position(|own| is_same(&own.1, text)))
        };
        match self {
            Self::Mysql(MysqlType::Set(_)) if text.is_empty() => Some(0),
            Self::Mysql(MysqlType::Set(_)) => {
                text.split(',').try_fold(0, |bits, own| Some(bits | 1 << place(own)?))
            }
            _ => place(text).map(|place| place as u64 + 1),
        }
    }

    /// The inverse.
    pub fn labels_of_number(self, number: u64) -> Option<String> {
        let labels = self.labels();
        if !matches!(self, Self::Mysql(MysqlType::Set(_))) {
            return labels.get(number.checked_sub(1)? as usize).map(|own| own.1.clone());
        }
        let members = labels.iter().enumerate().filter(|(place, _)| number >> place & 1 == 1);
        let members: Vec<_> = members.map(|(_, own)| own.1.as_str()).collect();
        (members.len() == number.count_ones() as usize).then(|| members.join(","))
    }

    /// As MySQL writes it in a table's definition. PostgreSQL's other types go by the nearest.
    pub fn mysql_name(self) -> String {
        let fraction =
            |name: &str, digits| if digits == 0 { name.to_owned() } else { format!("{name}({digits})") };
        let labels = |name: &str| {
            let quoted =
                |own: &(i64, String)| format!("'{}'", own.1.replace('\\', "\\\\").replace('\'', "''"));
            format!("{name}({})", self.labels().iter().map(quoted).collect::<Vec<_>>().join(","))
        };
        let sign = if self.is_unsigned() { " unsigned" } else { "" };
        match self {
            Self::Bool | Self::Mysql(MysqlType::Integer { is_boolean: true, .. }) => {
                format!("tinyint(1){sign}")
            }
            Self::Int2 => "smallint".into(),
            Self::Int4 => "int".into(),
            Self::Int8 | Self::Oid | Self::Xid => "bigint".into(),
            Self::Float4 => "float".into(),
            Self::Float8 => "double".into(),
            Self::Numeric(None) => "decimal(65,30)".into(),
            Self::Numeric(Some(own)) | Self::Mysql(MysqlType::UnsignedDecimal(own)) => {
                format!("decimal({},{}){sign}", own.precision, own.scale)
            }
            Self::Varchar(Some(length)) => format!("varchar({length})"),
            Self::Char(Some(length)) => format!("char({length})"),
            Self::Name => "varchar(64)".into(),
            Self::Uuid => "char(36)".into(),
            Self::Bytea => "longblob".into(),
            Self::Date => "date".into(),
            Self::Time(digits) => fraction("time", digits.unwrap_or(6)),
            Self::Timestamp(digits) => fraction("datetime", digits.unwrap_or(6)),
            Self::TimestampTz(digits) => fraction("timestamp", digits.unwrap_or(6)),
            Self::Json | Self::Jsonb => "json".into(),
            Self::Enum(_) | Self::Mysql(MysqlType::Enum(_)) => labels("enum"),
            Self::Mysql(MysqlType::Set(_)) => labels("set"),
            Self::Mysql(MysqlType::Integer { bytes, .. }) => {
                format!(
                    "{}int{sign}",
                    ["tiny", "small", "medium", ""].get(usize::from(bytes) - 1).unwrap_or(&"big")
                )
            }
            Self::Mysql(MysqlType::Float { digits, .. }) => {
                let digits = digits.map(|(precision, scale)| format!("({precision},{scale})"));
                format!("{}{}{sign}", self.plain().mysql_name(), digits.unwrap_or_default())
            }
            Self::Mysql(MysqlType::Year) => "year".into(),
            Self::Mysql(MysqlType::Bit(bits)) => format!("bit({bits})"),
            Self::Mysql(MysqlType::Time(digits)) => fraction("time", digits),
            Self::Mysql(MysqlType::Text(size)) => format!("{}text", size.prefix()),
            Self::Mysql(MysqlType::Blob(size)) => format!("{}blob", size.prefix()),
            Self::Mysql(MysqlType::Binary(length)) => format!("binary({length})"),
            Self::Mysql(MysqlType::Varbinary(length)) => format!("varbinary({length})"),
            _ => "longtext".into(),
        }
    }

    /// The value of an integer type that is this number, which must be in its range.
    pub fn integer_value(self, number: i128) -> Value {
        match self.plain() {
            Self::Numeric(_) => Value::Decimal(Decimal::new(number, 0)),
            _ => Value::Int(number as i64),
        }
    }
}
