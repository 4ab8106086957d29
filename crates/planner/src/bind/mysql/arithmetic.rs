//! Arithmetic: in 64 bits on integers, exactly on decimals, and in doubles on anything else.
//!
//! An average has more digits than it shows. It is bound under a cast that rounds it, which further
//! arithmetic takes off its operands and puts on its own result.

use twill_functions::mysql::Class;
use twill_plan::{Expr, ExprKind};
use twill_types::{Error, Result, SqlMode, Type, Value};

use super::super::Session;
use super::coerce::{MAX_SCALE, decimal, scale_of};
use super::{call_of, class, integer};

/// MySQL's `div_precision_increment`.
const QUOTIENT_DIGITS: i16 = 4;

fn is_rounded(expr: &Expr) -> bool {
    matches!((&expr.kind, expr.ty), (ExprKind::Cast { explicit: true, .. }, Type::Numeric(Some(_))))
}

pub(super) fn unrounded(expr: Expr) -> Expr {
    match (is_rounded(&expr), expr.kind) {
        (true, ExprKind::Cast { input, .. }) => *input,
        (_, kind) => Expr::new(kind, expr.ty),
    }
}

/// Gives a decimal result its scale, which it already has if it is exact.
fn shown(result: Expr, scale: Option<i16>, is_exact: bool) -> Expr {
    match scale {
        Some(own) if !is_exact || own > MAX_SCALE => {
            Expr::new(ExprKind::Cast { input: Box::new(result), explicit: true }, decimal(scale))
        }
        _ => Expr::new(result.kind, decimal(scale)),
    }
}

fn is_unsigned(expr: &Expr) -> bool {
    class(expr) == Class::Integer && expr.ty.is_unsigned()
}

impl Session<'_> {
    /// `avg` divides a sum by a count.
    pub(super) fn arithmetic(&mut self, symbol: &str, left: Expr, right: Expr) -> Result<Expr> {
        if matches!(symbol, "&" | "|" | "^" | "<<" | ">>") {
            return self.bitwise(symbol, vec![left, right]);
        }
        let [left, right] = match (&left.kind, &right.kind) {
            (ExprKind::Param(_), _) if left.ty == Type::Unknown => [self.coerce(left, Type::NUMERIC)?, right],
            (_, ExprKind::Param(_)) if right.ty == Type::Unknown => {
                [left, self.coerce(right, Type::NUMERIC)?]
            }
            _ => [left, right],
        };
        let sides = [self.numeric(left)?, self.numeric(right)?];
        let is_whole = sides.iter().all(|side| class(side) == Class::Integer);
        let is_unsigned = match symbol {
            "%" => is_unsigned(&sides[0]),
            "-" if self.binder.dialect.has(SqlMode::NO_UNSIGNED_SUBTRACTION) => false,
            _ => sides.iter().any(is_unsigned),
        };
        let is_narrow = sides.iter().all(|side| side.ty.is_integer()) && (!is_unsigned || symbol == "%");
        let ty = match symbol {
            _ if is_narrow && !matches!(symbol, "/" | "avg") => Type::Int8,
            "div" => Type::NUMERIC,
            _ if sides.iter().any(|side| class(side) == Class::Double) => Type::Float8,
            _ => Type::NUMERIC,
        };
        let (scales, is_exact) =
            (sides.each_ref().map(|side| scale_of(side.ty)), !sides.iter().any(is_rounded));
        let mut operands =
            sides.into_iter().map(|side| self.coerce(unrounded(side), ty)).collect::<Result<Vec<_>>>()?;
        let refuses_zero = self.changes_rows
            && self.is_strict()
            && self.binder.dialect.has(SqlMode::ERROR_FOR_DIVISION_BY_ZERO);
        if refuses_zero && matches!(symbol, "/" | "div" | "%") {
            operands[1] = call_of("DIVISOR", vec![operands[1].take()], ty);
        }
        let result = match symbol {
            "/" => call_of("QUOTIENT", operands, ty),
            "avg" => call_of("AVERAGE", operands, ty),
            "div" => call_of("DIV", operands, ty),
            "%" => call_of("MOD", operands, ty),
            _ => self.plain_operator(symbol, operands)?,
        };
        Ok(match symbol {
            _ if ty != Type::NUMERIC => result,
            "/" | "avg" => shown(
                result,
                scales[0].map(|own| (own + QUOTIENT_DIGITS).min(MAX_SCALE)),
                is_exact && symbol == "/",
            ),
            _ if is_whole || symbol == "div" => {
                self.convert(result, if is_unsigned { Type::UNSIGNED } else { Type::Int8 }, false)?
            }
            "*" => shown(result, scales[0].zip(scales[1]).map(|(a, b)| a + b), is_exact),
            _ => shown(result, scales[0].zip(scales[1]).map(|(a, b)| a.max(b)), is_exact),
        })
    }

    pub(super) fn bitwise(&mut self, symbol: &str, operands: Vec<Expr>) -> Result<Expr> {
        let strings = &operands[..if symbol.len() == 2 { 1 } else { operands.len() }];
        if strings.iter().all(|own| class(own) == Class::Binary)
            && strings.iter().any(|own| own.as_constant().is_none())
        {
            return Err(Error::unsupported(format_args!("operator {symbol} on binary strings")));
        }
        self.mysql_scalar(symbol, operands)
    }

    /// `-` and `abs`.
    pub(super) fn signed(&mut self, name: &str, operand: Expr) -> Result<Expr> {
        let operand = self.numeric(operand)?;
        let (own, scale, is_exact) = (class(&operand), scale_of(operand.ty), !is_rounded(&operand));
        if name == "abs" && operand.ty.is_unsigned() {
            return Ok(operand);
        }
        let is_column = operand.as_constant().is_none();
        let ty = if operand.ty.is_integer() { Type::Int8 } else { operand.ty.base() };
        let operand = self.coerce(unrounded(operand), ty)?;
        let result = self.plain_operator(name, vec![operand])?;
        match own {
            Class::Integer if is_column => self.convert(result, Type::Int8, false),
            _ if ty == Type::NUMERIC => Ok(shown(result, scale, is_exact)),
            _ => Ok(result),
        }
    }

    /// `floor` and `ceil`.
    pub(super) fn whole(&mut self, name: &str, operand: Expr) -> Result<Expr> {
        let operand = unrounded(self.numeric(operand)?);
        if class(&operand) == Class::Integer {
            return Ok(operand);
        }
        let result = self.scalar(name, vec![operand])?;
        Ok(if class(&result) == Class::Decimal { shown(result, Some(0), true) } else { result })
    }

    /// `ROUND` and `TRUNCATE`. A decimal gets no more digits than it had.
    pub(super) fn at_digit(&mut self, name: &str, operand: Expr, digits: Option<Expr>) -> Result<Expr> {
        let operand = self.numeric(operand)?;
        let digits = self.coerce(digits.unwrap_or_else(|| integer(0)), Type::Int8)?;
        let wanted = match digits.columns().is_empty() && !digits.has_subquery() {
            true => self.value_now(&digits).as_ref().filter(|own| !own.is_null()).map(Value::as_int),
            false => None,
        };
        let (own, scale) = (operand.ty, scale_of(operand.ty));
        let ty = if class(&operand) == Class::Double { Type::Float8 } else { Type::NUMERIC };
        let operand = self.coerce(unrounded(operand), ty)?;
        let result = call_of(name, vec![operand, digits], ty);
        match (Class::of(own), wanted) {
            (Class::Double, _) => Ok(result),
            (Class::Integer, _) => {
                self.convert(result, if own.is_unsigned() { Type::UNSIGNED } else { Type::Int8 }, false)
            }
            (_, Some(wanted)) => {
                let scale = wanted.clamp(0, scale.unwrap_or(MAX_SCALE).into()) as i16;
                self.convert(result, decimal(Some(scale)), false)
            }
            _ => self.convert(result, decimal(scale), false),
        }
    }
}
