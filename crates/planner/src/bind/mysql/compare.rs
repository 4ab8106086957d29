//! The type in which MySQL compares two values, and the collation.
//!
//! Where one side is fixed for the statement, that side is converted to the other's type, so an index serves.

use twill_functions::mysql::{self, Class};
use twill_plan::Expr;
use twill_types::mysql::Weights;
use twill_types::{Collation, MysqlType, Result, Type, error};

use super::super::Session;
use super::arithmetic::unrounded;
use super::{call_of, class, integer};
use crate::columns::is_fixed;

/// Which way a value on the right of this operator may be rounded to the left side's type.
fn rounding_side(symbol: &str) -> Option<i64> {
    match symbol {
        "=" | "<>" => Some(0),
        "<" | ">=" => Some(1),
        "<=" | ">" => Some(-1),
        _ => None,
    }
}

fn comparison_type(left: &Expr, right: &Expr) -> Type {
    let sides = [left, right];
    let either = |test: &dyn Fn(&Expr) -> bool| sides.iter().any(|side| test(side));
    let both = |test: &dyn Fn(&Expr) -> bool| sides.iter().all(|side| side.ty == Type::Unknown || test(side));
    let is_hexadecimal = |side: &Expr| class(side) == Class::Binary && side.as_constant().is_some();
    let is_zoned = |side: &Expr| matches!(side.ty, Type::TimestampTz(_));
    if either(&|side| class(side) == Class::Json) {
        Type::Jsonb
    } else if both(&|side| class(side).is_string()) {
        if either(&|side| class(side) == Class::Binary) { Type::Bytea } else { Type::Text }
    } else if both(&|side| side.ty == Type::Bool) {
        Type::Bool
    } else if both(&|side| class(side) == Class::Integer && !matches!(side.ty.plain(), Type::Numeric(_))) {
        if either(&|side| !matches!(side.ty.plain(), Type::Int2 | Type::Int4)) {
            Type::Int8
        } else {
            Type::Int4
        }
    } else if both(&|side| class(side).is_exact() || is_hexadecimal(side)) {
        Type::NUMERIC
    } else if both(&|side| class(side) == Class::Date) {
        Type::Date
    } else if either(&|side| class(side).has_date())
        && both(&|side| !class(side).is_number() || is_fixed(side))
    {
        if either(&is_zoned) && both(&|side| is_zoned(side) || is_fixed(side)) {
            Type::TIMESTAMPTZ
        } else {
            Type::TIMESTAMP
        }
    } else if either(&|side| class(side) == Class::Time)
        && both(&|side| !class(side).is_number() || is_fixed(side))
    {
        mysql::TIME
    } else if either(&|side| class(side).is_exact() && !is_fixed(side))
        && either(&|side| class(side) == Class::Text && is_fixed(side))
    {
        Type::NUMERIC
    } else {
        Type::Float8
    }
}

impl Session<'_> {
    pub(in crate::bind) fn mysql_align(
        &mut self,
        symbol: &str,
        left: Expr,
        right: Expr,
    ) -> Result<[Expr; 2]> {
        let (ty, side) = (comparison_type(&left, &right), rounding_side(symbol));
        if is_fixed(&left) && !is_fixed(&right) {
            self.align_as(ty, side.map(|side| -side), right, left).map(|[right, left]| [left, right])
        } else {
            self.align_as(ty, side, left, right)
        }
    }

    /// If only one is fixed, it is `other`.
    fn align_as(&mut self, ty: Type, side: Option<i64>, own: Expr, mut other: Expr) -> Result<[Expr; 2]> {
        if own.ty == Type::Mysql(MysqlType::Year) && is_fixed(&other) && class(&other) == Class::Integer {
            other = call_of("YEAR", vec![self.coerce(other, Type::Int8)?], Type::Int8);
            return self.align_as(Type::Int8, side, crate::columns::retyped(own, Type::Int2), other);
        }
        if Class::of(ty).has_date() && other.ty == Type::Text && is_fixed(&other) {
            other = call_of("DATE TEXT", vec![other], Type::Text);
        }
        let bound = match ty {
            Type::NUMERIC if own.ty.is_integer() => Some(("BOUND", Type::Int8)),
            Type::TIMESTAMP if own.ty == Type::Date => Some(("DATE BOUND", Type::Date)),
            _ => None,
        };
        if let Some(((name, narrow), side)) = bound.zip(side).filter(|_| is_fixed(&other)) {
            let other = self.coerce(unrounded(other), ty)?;
            return Ok([self.coerce(own, narrow)?, call_of(name, vec![other, integer(side)], narrow)]);
        }
        let mut convert = |side: Expr| match ty {
            Type::Jsonb => self.json_value(side),
            _ => self.coerce(unrounded(side), ty),
        };
        Ok([convert(own)?, convert(other)?])
    }
}

/// Of two columns' collations: the larger character set's, or within one set the binary one.
pub(in crate::bind) fn prevailing(a: Collation, b: Collation) -> Result<Collation> {
    let rank = |collation: Collation| {
        let own = collation.as_mysql()?;
        let size =
            ["ascii", "latin1", "utf8mb3", "utf8mb4", "binary"].iter().position(|name| *name == own.charset);
        Some((size, own.weights == Weights::CodePoints))
    };
    match rank(a).cmp(&rank(b)) {
        std::cmp::Ordering::Equal => Err(illegal_mix(a, b)),
        order => Ok(if order.is_gt() { a } else { b }),
    }
}

pub(in crate::bind) fn illegal_mix(a: Collation, b: Collation) -> twill_types::Error {
    let [a, b] = [a, b].map(|own| own.as_mysql().map_or(own.get().locale.as_str(), |own| own.name));
    error!(COLLATION_MISMATCH, "Illegal mix of collations ({a}) and ({b})").number(1267)
}
