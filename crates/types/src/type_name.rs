//! How PostgreSQL names and numbers types.

use crate::{Digits, Error, Result, Type, bail, error};

/// Each type with its OID, its internal name and its size in bytes (negative if that varies).
const TYPES: [(Type, u32, &str, i16); 19] = [
    (Type::Int4, 23, "int4", 4),
    (Type::Int8, 20, "int8", 8),
    (Type::Text, 25, "text", -1),
    (Type::NUMERIC, 1700, "numeric", -1),
    (Type::Varchar(None), 1043, "varchar", -1),
    (Type::Char(None), 1042, "bpchar", -1),
    (Type::Bool, 16, "bool", 1),
    (Type::Int2, 21, "int2", 2),
    (Type::Float4, 700, "float4", 4),
    (Type::Float8, 701, "float8", 8),
    (Type::Bytea, 17, "bytea", -1),
    (Type::Date, 1082, "date", 4),
    (Type::TIME, 1083, "time", 8),
    (Type::TIMESTAMP, 1114, "timestamp", 8),
    (Type::TIMESTAMPTZ, 1184, "timestamptz", 8),
    (Type::Interval, 1186, "interval", 16),
    (Type::Jsonb, 3802, "jsonb", -1),
    (Type::Void, 2278, "void", 4),
    (Type::Unknown, 705, "unknown", -2),
];

/// PostgreSQL's other built-in types.
const UNSUPPORTED: &str = "aclitem bit box char cid cidr circle cstring datemultirange daterange inet \
    int2vector int4multirange int4range int8multirange int8range json jsonpath line lseg macaddr macaddr8 \
    money name nummultirange numrange oid oidvector path pg_lsn pg_snapshot point polygon record refcursor \
    regclass regcollation regconfig regdictionary regnamespace regoper regoperator regproc regprocedure \
    regrole regtype tid timetz tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector \
    txid_snapshot uuid varbit xid xid8 xml";

const MAX_LENGTH: i32 = 10_485_760;
const MAX_PRECISION: i32 = 1000;
/// Lengths and precisions are sent with the size of a value's header added.
const HEADER_BYTES: i32 = 4;

impl Type {
    fn entry(self) -> &'static (Type, u32, &'static str, i16) {
        let base = self.base();
        TYPES.iter().find(|entry| entry.0 == base).expect("every type is listed")
    }

    pub fn oid(self) -> u32 {
        self.entry().1
    }

    /// The short name, such as `int4`, which is also the name of a cast's output column.
    pub fn internal_name(self) -> &'static str {
        self.entry().2
    }

    pub fn size(self) -> i16 {
        self.entry().3
    }

    pub fn from_oid(oid: u32) -> Option<Self> {
        TYPES.iter().find(|entry| entry.1 == oid).map(|entry| entry.0)
    }

    /// The length or precision as clients expect it, or -1.
    pub fn modifier(self) -> i32 {
        match self {
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => length as i32 + HEADER_BYTES,
            Self::Numeric(Some(Digits { precision, scale })) => {
                (i32::from(precision) << 16 | i32::from(scale) & 0x7FF) + HEADER_BYTES
            }
            Self::Time(Some(digits)) | Self::Timestamp(Some(digits)) | Self::TimestampTz(Some(digits)) => {
                digits.into()
            }
            _ => -1,
        }
    }

    /// The inverse of [`Self::modifier`]. One that does not suit the type is ignored.
    #[must_use]
    pub fn with_modifier(self, modifier: i32) -> Self {
        let packed = modifier.saturating_sub(HEADER_BYTES);
        let modifiers = match self {
            Self::Numeric(_) => vec![packed >> 16, packed << 21 >> 21],
            Self::Varchar(_) | Self::Char(_) => vec![packed],
            _ => vec![modifier],
        };
        Self::from_name(self.internal_name(), &modifiers).unwrap_or(self)
    }

    /// Takes an internal name, as the parser leaves it.
    pub fn from_name(name: &str, modifiers: &[i32]) -> Result<Self> {
        let Some(&(base, ..)) = TYPES.iter().find(|entry| entry.2 == name) else {
            if UNSUPPORTED.split(' ').any(|known| known == name) {
                return Err(Error::unsupported(format_args!("type {name}")));
            }
            bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist");
        };
        Ok(match (base, modifiers) {
            (_, []) | (Self::Interval, [6]) => base,
            (Self::Varchar(_), &[n]) => Self::Varchar(Some(length("varchar", n)?)),
            (Self::Char(_), &[n]) => Self::Char(Some(length("char", n)?)),
            (Self::Numeric(_), &[precision]) => Self::Numeric(Some(digits(precision, 0)?)),
            (Self::Numeric(_), &[precision, scale]) => Self::Numeric(Some(digits(precision, scale)?)),
            (Self::Time(_), &[n]) => Self::Time(Some(fraction(name, n)?)),
            (Self::Timestamp(_), &[n]) => Self::Timestamp(Some(fraction(name, n)?)),
            (Self::TimestampTz(_), &[n]) => Self::TimestampTz(Some(fraction(name, n)?)),
            (Self::Interval, _) => return Err(Error::unsupported("a precision on type interval")),
            (Self::Numeric(_), _) => bail!(INVALID_PARAMETER_VALUE, "invalid NUMERIC type modifier"),
            (
                Self::Varchar(_) | Self::Char(_) | Self::Time(_) | Self::Timestamp(_) | Self::TimestampTz(_),
                _,
            ) => {
                bail!(INVALID_PARAMETER_VALUE, "invalid type modifier")
            }
            _ => bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{name}\""),
        })
    }
}

fn length(name: &str, length: i32) -> Result<u32> {
    match length {
        ..=0 => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
        1..=MAX_LENGTH => Ok(length as u32),
        _ => bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {MAX_LENGTH}"),
    }
}

fn digits(precision: i32, scale: i32) -> Result<Digits> {
    if !(1..=MAX_PRECISION).contains(&precision) {
        bail!(INVALID_PARAMETER_VALUE, "NUMERIC precision {precision} must be between 1 and {MAX_PRECISION}");
    }
    if !(-MAX_PRECISION..=MAX_PRECISION).contains(&scale) {
        bail!(INVALID_PARAMETER_VALUE, "NUMERIC scale {scale} must be between -1000 and {MAX_PRECISION}");
    }
    Ok(Digits { precision: precision as u16, scale: scale as i16 })
}

fn fraction(name: &str, digits: i32) -> Result<u8> {
    u8::try_from(digits.min(6)).map_err(|_| {
        error!(INVALID_PARAMETER_VALUE, "{}({digits}) precision must not be negative", name.to_uppercase())
    })
}
