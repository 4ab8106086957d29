//! How PostgreSQL names and numbers types.

use crate::{Digits, Error, Qualifier, RangeKind, Reg, Result, Type, bail, error};

/// A type as `pg_type` lists it. Its array, if it has one, is named `_` and its own name.
#[derive(Debug)]
pub struct BuiltInType {
    pub ty: Type,
    pub oid: u32,
    pub name: &'static str,
    /// In bytes, and negative if that varies.
    pub size: i16,
    pub category: char,
    /// 0 if it has no array.
    pub array_oid: u32,
}

const fn built_in(
    ty: Type,
    oid: u32,
    name: &'static str,
    size: i16,
    category: char,
    array_oid: u32,
) -> BuiltInType {
    BuiltInType { ty, oid, name, size, category, array_oid }
}

pub static BUILT_IN_TYPES: &[BuiltInType] = &[
    built_in(Type::Int4, 23, "int4", 4, 'N', 1007),
    built_in(Type::Int8, 20, "int8", 8, 'N', 1016),
    built_in(Type::Text, 25, "text", -1, 'S', 1009),
    built_in(Type::NUMERIC, 1700, "numeric", -1, 'N', 1231),
    built_in(Type::Varchar(None), 1043, "varchar", -1, 'S', 1015),
    built_in(Type::Char(None), 1042, "bpchar", -1, 'S', 1014),
    built_in(Type::Bool, 16, "bool", 1, 'B', 1000),
    built_in(Type::Int2, 21, "int2", 2, 'N', 1005),
    built_in(Type::Float4, 700, "float4", 4, 'N', 1021),
    built_in(Type::Float8, 701, "float8", 8, 'N', 1022),
    built_in(Type::Bytea, 17, "bytea", -1, 'U', 1001),
    built_in(Type::Date, 1082, "date", 4, 'D', 1182),
    built_in(Type::TIME, 1083, "time", 8, 'D', 1183),
    built_in(Type::TIMESTAMP, 1114, "timestamp", 8, 'D', 1115),
    built_in(Type::TIMESTAMPTZ, 1184, "timestamptz", 8, 'D', 1185),
    built_in(Type::INTERVAL, 1186, "interval", 16, 'T', 1187),
    built_in(Type::Jsonb, 3802, "jsonb", -1, 'U', 3807),
    built_in(Type::Json, 114, "json", -1, 'U', 199),
    built_in(Type::JsonPath, 4072, "jsonpath", -1, 'U', 4073),
    built_in(Type::Uuid, 2950, "uuid", 16, 'U', 2951),
    built_in(Type::Oid, 26, "oid", 4, 'N', 1028),
    built_in(Type::Name, 19, "name", 64, 'S', 1003),
    built_in(Type::SingleChar, 18, "char", 1, 'Z', 1002),
    built_in(Type::Xid, 28, "xid", 4, 'U', 1011),
    built_in(Type::NodeTree, 194, "pg_node_tree", -1, 'Z', 0),
    built_in(Type::AclItem, 1033, "aclitem", 16, 'U', 1034),
    built_in(Type::Int2Vector, 22, "int2vector", -1, 'A', 1006),
    built_in(Type::OidVector, 30, "oidvector", -1, 'A', 1013),
    built_in(Type::Reg(Reg::Class), 2205, "regclass", 4, 'N', 2210),
    built_in(Type::Reg(Reg::Type), 2206, "regtype", 4, 'N', 2211),
    built_in(Type::Reg(Reg::Proc), 24, "regproc", 4, 'N', 1008),
    built_in(Type::Reg(Reg::Procedure), 2202, "regprocedure", 4, 'N', 2207),
    built_in(Type::Reg(Reg::Namespace), 4089, "regnamespace", 4, 'N', 4090),
    built_in(Type::Reg(Reg::Role), 4096, "regrole", 4, 'N', 4097),
    built_in(Type::Reg(Reg::Oper), 2203, "regoper", 4, 'N', 2208),
    built_in(Type::Reg(Reg::Operator), 2204, "regoperator", 4, 'N', 2209),
    built_in(Type::Reg(Reg::Collation), 4191, "regcollation", 4, 'N', 4192),
    built_in(Type::Reg(Reg::Config), 3734, "regconfig", 4, 'N', 3735),
    built_in(Type::Reg(Reg::Dictionary), 3769, "regdictionary", 4, 'N', 3770),
    built_in(Type::Inet, 869, "inet", -1, 'I', 1041),
    built_in(Type::Cidr, 650, "cidr", -1, 'I', 651),
    built_in(Type::Range(RangeKind::Int4), 3904, "int4range", -1, 'R', 3905),
    built_in(Type::Range(RangeKind::Int8), 3926, "int8range", -1, 'R', 3927),
    built_in(Type::Range(RangeKind::Numeric), 3906, "numrange", -1, 'R', 3907),
    built_in(Type::Range(RangeKind::Date), 3912, "daterange", -1, 'R', 3913),
    built_in(Type::Range(RangeKind::Timestamp), 3908, "tsrange", -1, 'R', 3909),
    built_in(Type::Range(RangeKind::TimestampTz), 3910, "tstzrange", -1, 'R', 3911),
    built_in(Type::Multirange(RangeKind::Int4), 4451, "int4multirange", -1, 'R', 6150),
    built_in(Type::Multirange(RangeKind::Int8), 4536, "int8multirange", -1, 'R', 6157),
    built_in(Type::Multirange(RangeKind::Numeric), 4532, "nummultirange", -1, 'R', 6151),
    built_in(Type::Multirange(RangeKind::Date), 4535, "datemultirange", -1, 'R', 6155),
    built_in(Type::Multirange(RangeKind::Timestamp), 4533, "tsmultirange", -1, 'R', 6152),
    built_in(Type::Multirange(RangeKind::TimestampTz), 4534, "tstzmultirange", -1, 'R', 6153),
    built_in(Type::TIMETZ, 1266, "timetz", 12, 'D', 1270),
    built_in(Type::BIT, 1560, "bit", -1, 'V', 1561),
    built_in(Type::VARBIT, 1562, "varbit", -1, 'V', 1563),
    built_in(Type::Money, 790, "money", 8, 'N', 791),
    built_in(Type::MacAddr, 829, "macaddr", 6, 'U', 1040),
    built_in(Type::MacAddr8, 774, "macaddr8", 8, 'U', 775),
    built_in(Type::Lsn, 3220, "pg_lsn", 8, 'U', 3221),
    built_in(Type::Point, 600, "point", 16, 'G', 1017),
    built_in(Type::Void, 2278, "void", 4, 'P', 0),
    built_in(Type::Unknown, 705, "unknown", -2, 'X', 0),
    built_in(Type::AnyRecord, 2249, "record", -1, 'P', 2287),
    built_in(Type::AnyElement, 2283, "anyelement", 4, 'P', 0),
    built_in(Type::AnyArray, 2277, "anyarray", -1, 'P', 0),
];

/// PostgreSQL's other built-in types.
const UNSUPPORTED: &str = "box cid circle cstring line lseg path pg_snapshot polygon refcursor \
    tid tsquery tsvector txid_snapshot xid8 xml";

const MAX_LENGTH: i32 = 10_485_760;
const MAX_PRECISION: i32 = 1000;
/// Lengths and precisions are sent with the size of a value's header added.
const HEADER_BYTES: i32 = 4;

impl Type {
    fn entry(self) -> Option<&'static BuiltInType> {
        let base = self.base();
        BUILT_IN_TYPES.iter().find(|entry| entry.ty == base)
    }

    pub fn oid(self) -> u32 {
        match self {
            Self::Array(element) => element.get().array_oid(),
            Self::Enum(handle) | Self::Record(handle) => handle.get().oid,
            _ => self.entry().map_or(0, |entry| entry.oid),
        }
    }

    /// 0 if there is no array of this type.
    pub fn array_oid(self) -> u32 {
        let defined = self.definition().map(|definition| definition.array_oid);
        defined.or_else(|| Some(self.entry()?.array_oid)).unwrap_or(0)
    }

    /// The short name, such as `int4`. For an array it is the element's.
    pub fn internal_name(self) -> &'static str {
        match self {
            Self::Array(element) => element.get().internal_name(),
            Self::Enum(handle) | Self::Record(handle) => &handle.get().name,
            _ => self.entry().map_or("", |entry| entry.name),
        }
    }

    pub fn size(self) -> i16 {
        self.entry().map_or(if matches!(self, Self::Enum(_)) { 4 } else { -1 }, |entry| entry.size)
    }

    /// The letter in `pg_type.typcategory`.
    pub fn category(self) -> char {
        match self {
            Self::Array(_) => 'A',
            Self::Enum(_) => 'E',
            _ => self.entry().map_or('C', |entry| entry.category),
        }
    }

    /// Knows the built-in types and their arrays.
    pub fn from_oid(oid: u32) -> Option<Self> {
        let entry =
            BUILT_IN_TYPES.iter().find(|entry| entry.oid == oid || (entry.array_oid == oid && oid != 0))?;
        Some(if entry.oid == oid { entry.ty } else { entry.ty.array() })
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
            Self::TimeTz(Some(digits)) => digits.into(),
            Self::Bit(Some(length)) | Self::Varbit(Some(length)) => length as i32,
            Self::Interval(qualifier) => qualifier.modifier(),
            Self::Array(element) => element.get().modifier(),
            Self::Mysql(own) => own.plain().modifier(),
            _ => -1,
        }
    }

    /// The inverse of [`Self::modifier`]. One that does not suit the type is ignored.
    #[must_use]
    pub fn with_modifier(self, modifier: i32) -> Self {
        let packed = modifier.saturating_sub(HEADER_BYTES);
        let modifiers = match self {
            Self::Array(element) => return element.get().with_modifier(modifier).array(),
            Self::Numeric(_) => vec![packed >> 16, packed << 21 >> 21],
            Self::Varchar(_) | Self::Char(_) => vec![packed],
            Self::Interval(_) if modifier & 0xFFFF == 0xFFFF => vec![modifier >> 16],
            Self::Interval(_) => vec![modifier >> 16, modifier & 0xFFFF],
            _ => vec![modifier],
        };
        Self::from_name(self.internal_name(), &modifiers).unwrap_or(self)
    }

    /// Takes an internal name, as the parser leaves it.
    pub fn from_name(name: &str, modifiers: &[i32]) -> Result<Self> {
        let named = |name| BUILT_IN_TYPES.iter().find(|entry| entry.name == name);
        let Some(&BuiltInType { ty: base, .. }) = named(name) else {
            if let Some(element) = name.strip_prefix('_').and_then(named).filter(|entry| entry.array_oid != 0)
            {
                return Self::from_name(element.name, modifiers).map(Self::array);
            }
            if UNSUPPORTED.split(' ').any(|known| known == name) {
                return Err(Error::unsupported(format_args!("type {name}")));
            }
            bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist");
        };
        Ok(match (base, modifiers) {
            (_, []) => base,
            (Self::Varchar(_), &[n]) => Self::Varchar(Some(length("varchar", n, MAX_LENGTH)?)),
            (Self::Char(_), &[n]) => Self::Char(Some(length("char", n, MAX_LENGTH)?)),
            (Self::Bit(_), &[n]) => Self::Bit(Some(length(name, n, MAX_LENGTH * 8)?)),
            (Self::Varbit(_), &[n]) => Self::Varbit(Some(length(name, n, MAX_LENGTH * 8)?)),
            (Self::TimeTz(_), &[n]) => Self::TimeTz(Some(fraction(name, n)?)),
            (Self::Numeric(_), &[precision]) => Self::Numeric(Some(digits(precision, 0)?)),
            (Self::Numeric(_), &[precision, scale]) => Self::Numeric(Some(digits(precision, scale)?)),
            (Self::Time(_), &[n]) => Self::Time(Some(fraction(name, n)?)),
            (Self::Timestamp(_), &[n]) => Self::Timestamp(Some(fraction(name, n)?)),
            (Self::TimestampTz(_), &[n]) => Self::TimestampTz(Some(fraction(name, n)?)),
            (Self::Interval(_), &[mask, ref digits @ ..]) => {
                let precision = digits.first().map(|n| fraction(name, *n)).transpose()?;
                match Qualifier::new(mask, precision).filter(|_| digits.len() < 2) {
                    Some(qualifier) => Self::Interval(qualifier),
                    None => bail!(INVALID_PARAMETER_VALUE, "invalid INTERVAL type modifier"),
                }
            }
            (Self::Numeric(_), _) => bail!(INVALID_PARAMETER_VALUE, "invalid NUMERIC type modifier"),
            (_, [first, _, ..]) if Self::from_name(name, &[*first]).is_ok() => {
                bail!(INVALID_PARAMETER_VALUE, "invalid type modifier")
            }
            _ => bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{name}\""),
        })
    }
}

fn length(name: &str, length: i32, most: i32) -> Result<u32> {
    match length {
        ..=0 => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
        _ if length <= most => Ok(length as u32),
        _ => bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {most}"),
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
