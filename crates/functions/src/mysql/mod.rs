//! MySQL's functions and conversions. They have a registry of their own, so neither dialect can reach the
//! other's by name, and in a plan their names start with `mysql.`, so no rewrite takes one for PostgreSQL's.

mod calendar;
mod convert;
mod date;
mod date_format;
mod encode;
pub(crate) mod json;
mod json_path;
mod moment;
mod numeric;
mod search;
mod string;

use std::collections::HashMap;
use std::sync::LazyLock;

use twill_types::{Collation, Decimal, Interval, MysqlType, Type, Value};

pub use crate::aggregate::mysql::aggregate;
use crate::define::{Argument, Output, Parameter};
use crate::{Function, Param};
pub use calendar::Unit;
pub use convert::{Conversion, convert};
pub use moment::{parse_datetime, written_fraction};

pub const PREFIX: &str = "mysql.";
/// The type of a last parameter through which the binder passes the arguments' collation.
pub const COLLATION: Type = Type::Xid;
pub const TIME: Type = Type::Mysql(MysqlType::Time(6));

/// The kinds of value that MySQL's rules tell apart. PostgreSQL's other types count as their text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// NULL, or a parameter that has no type yet.
    Unknown,
    Integer,
    Decimal,
    Double,
    Text,
    Binary,
    Date,
    Datetime,
    Time,
    Json,
}

impl Class {
    #[inline]
    pub fn of(ty: Type) -> Self {
        match ty {
            Type::Unknown => Self::Unknown,
            Type::Bool | Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid | Type::Xid => Self::Integer,
            Type::Mysql(MysqlType::Integer { .. } | MysqlType::Year | MysqlType::Bit(_)) => Self::Integer,
            Type::Time(_) | Type::Mysql(MysqlType::Time(_)) => Self::Time,
            Type::Mysql(own) => Self::of(own.plain()),
            Type::Numeric(_) => Self::Decimal,
            Type::Float4 | Type::Float8 => Self::Double,
            Type::Bytea => Self::Binary,
            Type::Date => Self::Date,
            Type::Timestamp(_) | Type::TimestampTz(_) => Self::Datetime,
            Type::Json | Type::Jsonb => Self::Json,
            _ => Self::Text,
        }
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    pub fn is_number(self) -> bool {
        self.is_exact() || self == Self::Double
    }

    pub fn is_string(self) -> bool {
        matches!(self, Self::Text | Self::Binary)
    }

    pub fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Datetime)
    }

    pub fn is_temporal(self) -> bool {
        self.has_date() || self == Self::Time
    }
}

/// The overloads of one name. Where the arguments favour none, the first is meant.
#[derive(Default)]
pub struct Overloads {
    pub all: Vec<Function>,
    /// It works on binary strings too, given each byte as a character.
    pub takes_bytes: bool,
}

static FUNCTIONS: LazyLock<HashMap<&str, Overloads>> = LazyLock::new(|| {
    let subjects = [
        (convert::functions(), false),
        (numeric::functions(), false),
        (string::functions(), true),
        (search::functions(), true),
        (encode::functions(), false),
        (date::functions(), false),
        (json::functions(), false),
    ];
    let mut named = HashMap::<_, Overloads>::new();
    for (functions, takes_bytes) in subjects {
        for mut function in functions {
            let overloads = named.entry(function.signature.name).or_default();
            function.signature.name = format!("{PREFIX}{}", function.signature.name).leak();
            overloads.all.push(function);
            overloads.takes_bytes = takes_bytes;
        }
    }
    named
});

/// Names in capitals are the binder's own, since the parser leaves a call's in lower case.
pub fn functions(name: &str) -> Option<&'static Overloads> {
    FUNCTIONS.get(name)
}

/// Whether MySQL has a function of that name.
pub fn is_known(name: &str) -> bool {
    name.starts_with("st_")
        || name.starts_with("mbr")
        || include_str!("missing_names.txt").split_ascii_whitespace().any(|known| known == name)
}

/// A `TIME`, in microseconds.
#[derive(Clone, Copy)]
struct Duration(i64);
#[derive(Clone, Copy)]
pub(crate) struct Unsigned(pub u64);
#[derive(Clone, Copy)]
struct Under(Collation);

const fn exactly(ty: Type) -> Parameter {
    Parameter { accepts: Param::Exact(ty), takes_null: false, repeats: false }
}

impl Argument<'_> for Duration {
    const PARAMETER: Parameter = exactly(TIME);

    fn read(values: &[Value]) -> Self {
        Self(values[0].as_interval().micros)
    }
}

impl Output for Duration {
    const TYPE: Option<Type> = Some(TIME);

    fn into_value(self) -> Value {
        let most = twill_types::mysql::MAX_TIME_MICROS;
        Value::Interval(Interval { micros: self.0.clamp(-most, most), ..Interval::default() })
    }
}

impl Argument<'_> for Unsigned {
    const PARAMETER: Parameter = exactly(Type::UNSIGNED);

    fn read(values: &[Value]) -> Self {
        Self(values[0].as_decimal().small().map_or(0, |(number, _)| number as u64))
    }
}

impl Output for Unsigned {
    const TYPE: Option<Type> = Some(Type::UNSIGNED);

    fn into_value(self) -> Value {
        Value::Decimal(Decimal::new(self.0.into(), 0))
    }
}

impl Argument<'_> for Under {
    const PARAMETER: Parameter = exactly(COLLATION);

    fn read(values: &[Value]) -> Self {
        Self(Collation::from_value(&values[0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, Environment};

    const SAMPLES: &str = "0|1|-1|2|7|0.5|-2.5|40|2147483647|9223372036854775807|-9223372036854775808|1e308|1e-300||\
        é%_\\|a,b|%Y-%m-%d %T %j %U %D %f %|day|year_month|hour_microsecond|2031-03-30 02:30|9999-12-31 23:59:59.999999|\
        0000-00-00|0001-01-01|-838:59:59|+05:30|$|$[last]|$.a|$**[0 to 9]|one|all|[1, {\"a\": null}]|{\"a\": [2]}|\"x\"";

    /// Debug builds check for overflow, so this finds unguarded arithmetic.
    #[test]
    fn extreme_arguments_never_panic() {
        let (environment, mut rng) = (Environment::default(), fastrand::Rng::with_seed(6));
        let samples = |param: &Param| -> Vec<Value> {
            let ty = if let Param::Exact(ty) = param { *ty } else { Type::Jsonb };
            let read =
                |text| convert(&Value::text(text), Type::Text, ty, Conversion::Cast, "", &environment).ok();
            match ty {
                COLLATION => Collation::all_mysql().map(|(own, _)| own.to_value()).collect(),
                _ => SAMPLES.split('|').filter_map(read).filter(|value| !value.is_null()).collect(),
            }
        };
        let is_public =
            |name: &str| !matches!(name, "sleep" | "json_object") && !name.contains(char::is_uppercase);
        for function in FUNCTIONS.iter().filter(|(name, _)| is_public(name)).flat_map(|(_, own)| &own.all) {
            let mut pools: Vec<_> = function.signature.params.iter().map(samples).collect();
            pools.extend(function.signature.variadic.then(|| vec![Value::Null]));
            for _ in 0..300 {
                let arguments: Vec<_> =
                    pools.iter().map(|pool| pool[rng.usize(..pool.len())].clone()).collect();
                let _ = (function.body)(&arguments, Context::without_host(&environment));
            }
        }
    }
}
