//! SQL types. Several share one representation, so most code below the binder looks only at [`Repr`].

use std::fmt;

use serde::{Deserialize, Serialize};

/// The `(precision, scale)` of a declared `numeric`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digits {
    pub precision: u16,
    pub scale: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// A quoted literal, NULL or parameter whose context has yet to give it a type.
    Unknown,
    Bool,
    Int2,
    Int4,
    Int8,
    /// Held as the `f64` that equals the `f32`.
    Float4,
    Float8,
    Numeric(Option<Digits>),
    Text,
    Varchar(Option<u32>),
    /// `Char(Some(n))` is held without trailing spaces and padded on output, so it compares and
    /// hashes as plain text. `Char(None)` keeps its spaces, and is cast to text to be compared.
    Char(Option<u32>),
    Bytea,
    /// Days since 2000-01-01. The ends of `i32` are the infinities.
    Date,
    /// Microseconds since midnight. Here and below, the number is the declared fractional digits.
    Time(Option<u8>),
    /// Microseconds since 2000-01-01. The ends of `i64` are the infinities.
    Timestamp(Option<u8>),
    TimestampTz(Option<u8>),
    Interval,
    /// Held as its canonical text. Queries can return it, but not store or compare it.
    Jsonb,
    /// The result of a function that is called for its effect, held as empty text.
    Void,
}

/// Which variant of [`crate::Value`] holds a type's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repr {
    Bool,
    Int,
    Float,
    Decimal,
    Text,
    Bytes,
    Interval,
}

impl Type {
    pub const NUMERIC: Self = Self::Numeric(None);
    pub const TIME: Self = Self::Time(None);
    pub const TIMESTAMP: Self = Self::Timestamp(None);
    pub const TIMESTAMPTZ: Self = Self::TimestampTz(None);

    pub fn repr(self) -> Repr {
        match self {
            Self::Bool => Repr::Bool,
            Self::Int2 | Self::Int4 | Self::Int8 => Repr::Int,
            Self::Date | Self::Time(_) | Self::Timestamp(_) | Self::TimestampTz(_) => Repr::Int,
            Self::Float4 | Self::Float8 => Repr::Float,
            Self::Numeric(_) => Repr::Decimal,
            Self::Text | Self::Varchar(_) | Self::Char(_) => Repr::Text,
            Self::Unknown | Self::Jsonb | Self::Void => Repr::Text,
            Self::Bytea => Repr::Bytes,
            Self::Interval => Repr::Interval,
        }
    }

    /// The type without its length or precision.
    #[must_use]
    pub fn base(self) -> Self {
        match self {
            Self::Numeric(_) => Self::NUMERIC,
            Self::Varchar(_) => Self::Varchar(None),
            Self::Char(_) => Self::Char(None),
            Self::Time(_) => Self::TIME,
            Self::Timestamp(_) => Self::TIMESTAMP,
            Self::TimestampTz(_) => Self::TIMESTAMPTZ,
            other => other,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || matches!(self, Self::Float4 | Self::Float8 | Self::Numeric(_))
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = |digits: Option<u8>| digits.map(|n| format!("({n})")).unwrap_or_default();
        match *self {
            Self::Unknown => f.write_str("unknown"),
            Self::Bool => f.write_str("boolean"),
            Self::Int2 => f.write_str("smallint"),
            Self::Int4 => f.write_str("integer"),
            Self::Int8 => f.write_str("bigint"),
            Self::Float4 => f.write_str("real"),
            Self::Float8 => f.write_str("double precision"),
            Self::Numeric(None) => f.write_str("numeric"),
            Self::Numeric(Some(Digits { precision, scale })) => write!(f, "numeric({precision},{scale})"),
            Self::Text => f.write_str("text"),
            Self::Varchar(None) => f.write_str("character varying"),
            Self::Varchar(Some(length)) => write!(f, "character varying({length})"),
            Self::Char(None) => f.write_str("character"),
            Self::Char(Some(length)) => write!(f, "character({length})"),
            Self::Bytea => f.write_str("bytea"),
            Self::Date => f.write_str("date"),
            Self::Time(n) => write!(f, "time{} without time zone", digits(n)),
            Self::Timestamp(n) => write!(f, "timestamp{} without time zone", digits(n)),
            Self::TimestampTz(n) => write!(f, "timestamp{} with time zone", digits(n)),
            Self::Interval => f.write_str("interval"),
            Self::Jsonb => f.write_str("jsonb"),
            Self::Void => f.write_str("void"),
        }
    }
}
