//! SQL types. Several share one representation, so most code below the binder looks only at [`Repr`].

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Definition, DefinitionHandle, MysqlType, Qualifier, TypeHandle, quote_identifier};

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
    /// Held as a [`crate::datetime::ZonedTime`] packs it.
    TimeTz(Option<u8>),
    Interval(Qualifier),
    /// Both are held as text of `0` and `1`, which sorts as they do.
    Bit(Option<u32>),
    Varbit(Option<u32>),
    /// In cents.
    Money,
    /// Held as 6 and 8 bytes.
    MacAddr,
    MacAddr8,
    /// A position in PostgreSQL's log, held with its top bit flipped so that it sorts.
    Lsn,
    /// Held as its binary form.
    Point,
    Jsonb,
    /// Held as the text that was given.
    Json,
    /// Held as its canonical text.
    JsonPath,
    /// The result of a function that is called for its effect, held as empty text.
    Void,
    Oid,
    Xid,
    /// An object's id. On its way to being shown, it is a row of the id and the object's name.
    Reg(Reg),
    /// Text of at most 63 bytes.
    Name,
    /// `"char"`, one byte, held as its text.
    SingleChar,
    NodeTree,
    AclItem,
    /// Held as 16 bytes.
    Uuid,
    /// Of this element type, with any number of dimensions.
    Array(TypeHandle),
    Inet,
    Cidr,
    Range(crate::RangeKind),
    Multirange(crate::RangeKind),
    Int2Vector,
    OidVector,
    Enum(DefinitionHandle),
    /// A composite type, a table's row type, or a `record` whose fields are known.
    Record(DefinitionHandle),
    Mysql(MysqlType),
    /// These three stand in signatures, for the types that a call gives them.
    AnyElement,
    AnyArray,
    AnyRecord,
}

/// The kind of object whose id a `reg*` type holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reg {
    Class,
    Type,
    Proc,
    Procedure,
    Namespace,
    Role,
    Oper,
    Operator,
    Collation,
    Config,
    Dictionary,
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
    /// A list or `jsonb`.
    Nested,
}

impl Type {
    pub const NUMERIC: Self = Self::Numeric(None);
    pub const INTERVAL: Self = Self::Interval(Qualifier::NONE);
    pub const TIME: Self = Self::Time(None);
    pub const TIMETZ: Self = Self::TimeTz(None);
    pub const BIT: Self = Self::Bit(None);
    pub const VARBIT: Self = Self::Varbit(None);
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
            Self::Unknown | Self::Json | Self::JsonPath | Self::Void => Repr::Text,
            Self::Name | Self::SingleChar | Self::NodeTree | Self::AclItem => Repr::Text,
            Self::Oid | Self::Xid | Self::Reg(_) | Self::Enum(_) => Repr::Int,
            Self::Jsonb | Self::Array(_) | Self::Int2Vector | Self::OidVector | Self::Record(_) => {
                Repr::Nested
            }
            Self::Range(_) | Self::AnyElement | Self::AnyArray | Self::AnyRecord => Repr::Nested,
            Self::Bytea | Self::Uuid | Self::Inet | Self::Cidr => Repr::Bytes,
            Self::Interval(_) => Repr::Interval,
            Self::TimeTz(_) | Self::Money | Self::Lsn => Repr::Int,
            Self::Bit(_) | Self::Varbit(_) => Repr::Text,
            Self::MacAddr | Self::MacAddr8 | Self::Point => Repr::Bytes,
            Self::Multirange(_) => Repr::Nested,
            Self::Mysql(own) => own.plain().repr(),
        }
    }

    /// The type without its length or precision.
    #[must_use]
    pub fn base(self) -> Self {
        match self {
            Self::Numeric(_) => Self::NUMERIC,
            Self::Varchar(_) => Self::Varchar(None),
            Self::Char(_) => Self::Char(None),
            Self::Interval(_) => Self::INTERVAL,
            Self::Time(_) => Self::TIME,
            Self::TimeTz(_) => Self::TIMETZ,
            Self::Bit(_) => Self::BIT,
            Self::Varbit(_) => Self::VARBIT,
            Self::Timestamp(_) => Self::TIMESTAMP,
            Self::TimestampTz(_) => Self::TIMESTAMPTZ,
            Self::Mysql(own) => own.plain().base(),
            Self::Array(element) if element.get().modifier() >= 0 => element.get().base().array(),
            other => other,
        }
    }

    /// The type that an untyped literal is read as. An interval's fields say what a bare number means.
    #[must_use]
    pub fn for_literal(self) -> Self {
        if matches!(self, Self::Interval(_)) { self } else { self.base() }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.plain(), Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || matches!(self.plain(), Self::Float4 | Self::Float8 | Self::Numeric(_))
    }

    pub fn is_string(self) -> bool {
        matches!(self.plain(), Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Name)
    }

    /// Whether COLLATE applies to it.
    pub fn is_collatable(self) -> bool {
        self.element().unwrap_or(self).is_string()
    }

    pub fn is_bits(self) -> bool {
        matches!(self, Self::Bit(_) | Self::Varbit(_))
    }

    /// Whether its values can be compared, and so sorted, grouped and used as keys.
    pub fn has_equality(self) -> bool {
        !self.contains(&|ty| matches!(ty, Self::Json | Self::JsonPath | Self::Point))
    }

    pub fn is_oid(self) -> bool {
        matches!(self, Self::Oid | Self::Reg(_))
    }

    /// The array of this type. That of an array is itself.
    #[must_use]
    pub fn array(self) -> Self {
        if matches!(self, Self::Array(_)) { self } else { Self::Array(TypeHandle::new(self.plain())) }
    }

    pub fn element(self) -> Option<Self> {
        match self {
            Self::Array(element) => Some(*element.get()),
            Self::Int2Vector => Some(Self::Int2),
            Self::OidVector => Some(Self::Oid),
            _ => None,
        }
    }

    /// A row type that has no name.
    pub fn record(fields: impl IntoIterator<Item = (impl ToString, Self)>) -> Self {
        Self::Record(DefinitionHandle::new(Definition::record(fields)))
    }

    /// The same, for fields that a statement has chosen.
    pub fn written_record(fields: impl IntoIterator<Item = (impl ToString, Self)>) -> crate::Result<Self> {
        DefinitionHandle::within_limit(Definition::record(fields)).map(Self::Record)
    }

    pub fn is_anonymous_record(self) -> bool {
        matches!(self, Self::Record(_)) && self.oid() == Self::AnyRecord.oid()
    }

    pub fn definition(self) -> Option<&'static Definition> {
        if let Self::Enum(handle) | Self::Record(handle) = self { Some(handle.get()) } else { None }
    }

    pub fn fields(self) -> &'static [(String, Self)] {
        self.definition().map_or(&[], |definition| &definition.fields)
    }

    pub fn labels(self) -> &'static [(i64, String)] {
        if let Self::Mysql(MysqlType::Enum(handle) | MysqlType::Set(handle)) = self {
            return &handle.get().labels;
        }
        self.definition().map_or(&[], |definition| &definition.labels)
    }

    /// Whether the test holds for it, or for an element or field at any depth.
    pub fn contains(self, test: &impl Fn(Self) -> bool) -> bool {
        test(self)
            || self.element().is_some_and(|element| element.contains(test))
            || self.fields().iter().any(|(_, field)| field.contains(test))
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
            Self::TimeTz(n) => write!(f, "time{} with time zone", digits(n)),
            Self::Bit(Some(length)) => write!(f, "bit({length})"),
            Self::Varbit(None) => f.write_str("bit varying"),
            Self::Varbit(Some(length)) => write!(f, "bit varying({length})"),
            Self::Timestamp(n) => write!(f, "timestamp{} without time zone", digits(n)),
            Self::TimestampTz(n) => write!(f, "timestamp{} with time zone", digits(n)),
            Self::Interval(qualifier) => write!(f, "interval{qualifier}"),
            Self::SingleChar => f.write_str("\"char\""),
            Self::Array(element) => write!(f, "{}[]", element.get()),
            Self::Enum(handle) | Self::Record(handle) => f.write_str(&quote_identifier(&handle.get().name)),
            Self::Mysql(own) => own.plain().fmt(f),
            other => f.write_str(other.internal_name()),
        }
    }
}

const _: () = assert!(size_of::<Type>() <= 12 && size_of::<crate::Value>() <= 32);
