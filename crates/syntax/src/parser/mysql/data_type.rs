//! MySQL's type names, for columns and for CAST.

use twill_types::mysql::Size;
use twill_types::{
    Collation, Definition, DefinitionHandle, Digits, Error, MysqlType, Result, SqlMode, Type, error,
};

use crate::ast::{MysqlTypeName, TypeName};
use crate::lexer::Kind;
use crate::literal;
use crate::parser::Parser;

const MAX_PRECISION: u32 = 65;
const MAX_SCALE: u32 = 30;
const MAX_VARYING_BYTES: u32 = 65_535;
const MAX_LABELS: usize = 65_535;
const MAX_MEMBERS: usize = 64;
const SPATIAL: &str = "geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection vector";

#[derive(Clone, Copy)]
enum Family {
    Integer(u8),
    Boolean,
    Decimal,
    Float,
    Double,
    Real,
    Bit,
    Year,
    Time,
    Datetime,
    Timestamp,
    Char,
    Varchar,
    Binary,
    Varbinary,
    Text(Size),
    Blob(Size),
    Enum,
    Set,
    Fixed(Type),
}

/// Longer phrases come first.
#[rustfmt::skip]
const NAMES: [(&str, Family); 53] = {
    use Family::*;
    [
        ("int", Integer(4)), ("integer", Integer(4)), ("int4", Integer(4)), ("tinyint", Integer(1)),
        ("int1", Integer(1)), ("smallint", Integer(2)), ("int2", Integer(2)), ("mediumint", Integer(3)),
        ("middleint", Integer(3)), ("int3", Integer(3)), ("bigint", Integer(8)), ("int8", Integer(8)),
        ("bool", Boolean), ("boolean", Boolean), ("decimal", Decimal), ("dec", Decimal), ("numeric", Decimal),
        ("fixed", Decimal), ("float", Float), ("float4", Float), ("double precision", Double),
        ("double", Double), ("float8", Double), ("real", Real), ("bit", Bit), ("year", Year), ("time", Time),
        ("datetime", Datetime), ("timestamp", Timestamp), ("date", Fixed(Type::Date)),
        ("json", Fixed(Type::Jsonb)), ("varchar", Varchar), ("varcharacter", Varchar), ("char varying", Varchar),
        ("character varying", Varchar), ("char", Char), ("character", Char), ("binary", Binary),
        ("varbinary", Varbinary), ("tinytext", Text(Size::Tiny)), ("text", Text(Size::Normal)),
        ("mediumtext", Text(Size::Medium)), ("longtext", Text(Size::Long)), ("tinyblob", Blob(Size::Tiny)),
        ("blob", Blob(Size::Normal)), ("mediumblob", Blob(Size::Medium)), ("longblob", Blob(Size::Long)),
        ("long varbinary", Blob(Size::Medium)), ("long varchar", Text(Size::Medium)), ("long", Text(Size::Medium)),
        ("enum", Enum), ("set", Set), ("serial", Fixed(Type::UNSIGNED)),
    ]
};
const NATIONAL: [(&str, Family); 4] = [
    ("nchar varchar", Family::Varchar),
    ("nchar varying", Family::Varchar),
    ("nvarchar", Family::Varchar),
    ("nchar", Family::Char),
];

fn at_most(number: u32, most: u32, what: &str, error_number: u16) -> Result<u32> {
    let fault = || error!(INVALID_COLUMN_DEFINITION, "{what} {number} is too big. Maximum is {most}.");
    (number <= most).then_some(number).ok_or_else(|| fault().number(error_number))
}

fn digits(precision: u32, scale: u32, most: u32) -> Result<(u8, u8)> {
    at_most(scale, MAX_SCALE, "Scale", 1425)?;
    at_most(precision, most, "Precision", if most == MAX_PRECISION { 1426 } else { 1439 })?;
    at_most(scale, precision, "Scale", 1427).map(|_| (precision as u8, scale as u8))
}

impl Parser<'_> {
    /// SERIAL keeps its name, for the rest of what it means.
    pub(in crate::parser) fn mysql_column_type(&mut self) -> Result<TypeName> {
        let (offset, name) = (self.offset(), self.peek());
        if SPATIAL.split(' ').any(|other| other == name) {
            return Err(self.unsupported(format_args!("type {name}")));
        }
        let (is_national, national) = (self.eat("national"), self.choose(&NATIONAL));
        let family = national.map_or_else(|| self.expect_one(&NAMES), Ok)?;
        let mut own = MysqlTypeName::default();
        if is_national || national.is_some() {
            own.charset = Some(Collation::of_charset("utf8mb3")?);
        }
        own.ty = Some(self.type_of_family(family, &mut own).map_err(|error| error.at(offset))?);
        let name =
            if name == "serial" { name.to_owned() } else { own.ty.map(Type::mysql_name).unwrap_or_default() };
        Ok(TypeName { name, offset, mysql: own, ..TypeName::default() })
    }

    pub(super) fn mysql_cast_type(&mut self) -> Result<TypeName> {
        let (offset, mut own) = (self.offset(), MysqlTypeName::default());
        let ty = if let Some(ty) = self.choose(&[("signed", Type::Int8), ("unsigned", Type::UNSIGNED)]) {
            self.choose(&[("integer", ()), ("int", ())]);
            ty
        } else if let Some(is_binary) =
            self.choose(&[("char", false), ("character", false), ("nchar", false), ("binary", true)])
        {
            let length = self.length()?;
            match (is_binary || self.charset(&mut own)?, length) {
                (false, length) => length.map_or(Type::Text, |length| Type::Varchar(Some(length))),
                (true, None) => Type::Bytea,
                (true, Some(length)) => {
                    Type::Mysql(MysqlType::Binary(at_most(length, 1 << 26, "Length", 1439)?))
                }
            }
        } else if matches!(
            self.peek(),
            "decimal" | "dec" | "double" | "float" | "real" | "date" | "datetime" | "time" | "year" | "json"
        ) || SPATIAL.split(' ').any(|other| other == self.peek())
        {
            self.mysql_column_type()?.mysql.ty.unwrap_or(Type::Unknown)
        } else {
            return Err(self.unexpected());
        };
        self.refuse(&["array"])?;
        own.ty = Some(ty);
        Ok(TypeName { name: ty.mysql_name(), offset, mysql: own, ..TypeName::default() })
    }

    fn size(&mut self) -> Result<u32> {
        match self.kind() {
            Kind::Integer => Ok(self.advance().parse().unwrap_or(u32::MAX)),
            _ => Err(self.unexpected()),
        }
    }

    fn length(&mut self) -> Result<Option<u32>> {
        self.at("(").then(|| self.parenthesized(Self::size)).transpose()
    }

    fn precision(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let both = |parser: &mut Self| Ok((parser.size()?, parser.after(",", Self::size)?));
        self.at("(").then(|| self.parenthesized(both)).transpose()
    }

    fn fraction(&mut self) -> Result<u8> {
        Ok(at_most(self.length()?.unwrap_or(0), 6, "Precision", 1426)? as u8)
    }

    fn is_unsigned(&mut self) -> Result<bool> {
        let mut is_unsigned = false;
        while let Some(own) = self.choose(&[("unsigned", true), ("signed", false)]) {
            is_unsigned |= own;
        }
        self.refuse(&["zerofill"]).map(|()| is_unsigned)
    }

    /// True if the character set is `binary`, which makes another type of it.
    fn charset(&mut self, own: &mut MysqlTypeName) -> Result<bool> {
        loop {
            if self.eat("binary") {
                own.is_binary = true;
            } else if let Some(name) =
                self.choose(&[("ascii", "latin1"), ("unicode", "ucs2"), ("byte", "binary")])
            {
                own.charset = Some(Collation::of_charset(name)?);
            } else if self.eat("character set") || self.eat("char set") || self.eat("charset") {
                let name = if self.eat("binary") { "binary".to_owned() } else { self.value()? };
                own.charset = Some(Collation::of_charset(&name)?);
            } else {
                let is_bytes = |own: &mut Collation| own.as_mysql().is_some_and(|own| own.name == "binary");
                return Ok(own.charset.take_if(is_bytes).is_some());
            }
        }
    }

    fn type_of_family(&mut self, family: Family, own: &mut MysqlTypeName) -> Result<Type> {
        let boolean =
            |is_unsigned| Type::Mysql(MysqlType::Integer { bytes: 1, is_unsigned, is_boolean: true });
        Ok(match family {
            Family::Fixed(ty) => ty,
            Family::Boolean => boolean(false),
            Family::Integer(bytes) => {
                let width = at_most(self.length()?.unwrap_or(0), 255, "Display width", 1439)?;
                match (bytes, width, self.is_unsigned()?) {
                    (1, 1, false) => boolean(false),
                    (.., is_unsigned) => Type::mysql_integer(bytes, is_unsigned),
                }
            }
            Family::Decimal => {
                let given = self.precision()?.filter(|given| !matches!(given, (0, None | Some(0))));
                let (precision, scale) = given.unwrap_or((10, None));
                let (precision, scale) = digits(precision, scale.unwrap_or(0), MAX_PRECISION)?;
                let digits = Digits { precision: precision.into(), scale: scale.into() };
                match self.is_unsigned()? {
                    true => Type::Mysql(MysqlType::UnsignedDecimal(digits)),
                    false => Type::Numeric(Some(digits)),
                }
            }
            Family::Real if self.dialect.has(SqlMode::REAL_AS_FLOAT) => self.float_type(false)?,
            Family::Float => self.float_type(false)?,
            Family::Double | Family::Real => self.float_type(true)?,
            Family::Bit => match self.length()?.unwrap_or(1) {
                0 => {
                    return Err(
                        error!(INVALID_COLUMN_DEFINITION, "Invalid size for a BIT column.").number(3013)
                    );
                }
                bits => Type::Mysql(MysqlType::Bit(at_most(bits, 64, "Display width", 1439)? as u8)),
            },
            Family::Year if self.length()?.is_none_or(|width| width == 4) => {
                self.is_unsigned().map(|_| Type::Mysql(MysqlType::Year))?
            }
            Family::Year => {
                return Err(error!(INVALID_COLUMN_DEFINITION, "Invalid display width.").number(1818));
            }
            Family::Time => Type::Mysql(MysqlType::Time(self.fraction()?)),
            Family::Datetime => Type::Timestamp(Some(self.fraction()?)),
            Family::Timestamp => Type::TimestampTz(Some(self.fraction()?)),
            Family::Char | Family::Binary => {
                let length = at_most(self.length()?.unwrap_or(1), 255, "Column length", 1074)?;
                match matches!(family, Family::Binary) || self.charset(own)? {
                    true => Type::Mysql(MysqlType::Binary(length)),
                    false => Type::Char(Some(length)),
                }
            }
            Family::Varchar | Family::Varbinary => {
                let length =
                    at_most(self.parenthesized(Self::size)?, MAX_VARYING_BYTES, "Column length", 1074)?;
                match matches!(family, Family::Varbinary) || self.charset(own)? {
                    true => Type::Mysql(MysqlType::Varbinary(length)),
                    false => Type::Varchar(Some(length)),
                }
            }
            Family::Text(size) | Family::Blob(size) => {
                let length = if size == Size::Normal { self.length()?.filter(|own| *own > 0) } else { None };
                let holding =
                    |width: u64| length.map_or(size, |length| Size::holding(width * u64::from(length)));
                match matches!(family, Family::Blob(_)) || self.charset(own)? {
                    true => Type::Mysql(MysqlType::Blob(holding(1))),
                    false => Type::Mysql(MysqlType::Text(holding(4))),
                }
            }
            Family::Enum | Family::Set => {
                let ty = self.labelled_type(matches!(family, Family::Set))?;
                if self.charset(own)? {
                    own.charset = Some(Collation::of_charset("binary")?);
                }
                ty
            }
        })
    }

    fn float_type(&mut self, is_double: bool) -> Result<Type> {
        let (is_double, digits) = match self.precision()? {
            None => (is_double, None),
            Some((precision, Some(scale))) => (is_double, Some(digits(precision, scale, 255)?)),
            Some((bits, None)) if !is_double => (at_most(bits, 53, "Precision", 1063)? > 24, None),
            Some(_) => return Err(self.unexpected()),
        };
        let own = MysqlType::Float { is_double, digits, is_unsigned: self.is_unsigned()? };
        Ok(if digits.is_some() || Type::Mysql(own).is_unsigned() { Type::Mysql(own) } else { own.plain() })
    }

    fn labelled_type(&mut self, is_set: bool) -> Result<Type> {
        let labels = self.parenthesized_list(|parser| match parser.kind() {
            Kind::Bytes => literal::bytes(parser.advance())
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .ok_or_else(|| Error::unsupported("a label that is not UTF-8")),
            _ => parser.string(),
        })?;
        let fault =
            |number, message: String| Err(error!(INVALID_COLUMN_DEFINITION, "{message}").number(number));
        if labels.len() > if is_set { MAX_MEMBERS } else { MAX_LABELS } {
            return fault(if is_set { 1097 } else { 3504 }, "Too many values for a column".to_owned());
        }
        let labels: Vec<_> =
            (1..).zip(labels.iter().map(|own| own.trim_end_matches(' ').to_owned())).collect();
        let mut seen = std::collections::HashSet::new();
        for (_, label) in &labels {
            if is_set && label.contains(',') {
                return fault(1367, format!("Illegal set '{label}' value found during parsing"));
            }
            if !seen.insert(label) {
                return fault(1291, format!("Column has duplicated value '{label}'"));
            }
        }
        let handle = DefinitionHandle::within_limit(Definition { labels, ..Definition::default() })?;
        Ok(Type::Mysql(if is_set { MysqlType::Set(handle) } else { MysqlType::Enum(handle) }))
    }
}
