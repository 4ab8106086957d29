//! MySQL's rules for converting between types. Any value converts to any type, wherever that is needed.
//!
//! A cast of the plan's own serves where it does the same, since the optimizer and the column engine know it.

use twill_catalog::Column;
use twill_functions::cast_is_noop;
use twill_functions::mysql::{self, Class, Conversion, written_fraction};
use twill_plan::{CompareOp, Expr, ExprKind};
use twill_syntax::ast;
use twill_types::{Collation, Decimal, Digits, MysqlType, Result, SqlMode, Type, Value};

use super::super::coerce::{named, type_constant};
use super::super::{Relation, Session, Target};
use super::{call_of, class, collation_constant, integer, text_constant};
use crate::collation::{Derivation, call_under};

pub(super) const MAX_SCALE: i16 = 30;

/// The type of a computed decimal.
pub(super) fn decimal(scale: Option<i16>) -> Type {
    Type::Numeric(scale.map(|scale| Digits { precision: 65, scale: scale.clamp(0, MAX_SCALE) }))
}

/// The digits after the point, where every value of an exact type has as many.
pub(super) fn scale_of(ty: Type) -> Option<i16> {
    if let Type::Numeric(digits) = ty.plain() { digits.map(|own| own.scale.max(0)) } else { Some(0) }
}

/// The fractional digits that a value has as a time.
pub(super) fn fraction_of(expr: &Expr) -> u8 {
    match (expr.ty, expr.as_constant()) {
        (Type::Timestamp(digits) | Type::TimestampTz(digits) | Type::Time(digits), _) => digits.unwrap_or(6),
        (Type::Mysql(MysqlType::Time(digits)), _) => digits,
        (_, Some(Value::Text(text))) => written_fraction(text),
        (Type::Date | Type::Unknown, _) => 0,
        (ty, _) if class(expr).is_exact() => scale_of(ty).map_or(6, |scale| scale.min(6) as u8),
        _ => 6,
    }
}

/// The parser's hexadecimal literals are the only constants of bytes. Beside a number, one is a number.
fn as_hexadecimal(expr: &Expr) -> Option<Expr> {
    let Value::Bytes(bytes) = expr.as_constant()? else { return None };
    let number = bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte));
    Some(Expr::constant(Value::Decimal(Decimal::new(number.into(), 0)), Type::UNSIGNED))
}

fn has_plain_cast(from: Type, to: Type) -> bool {
    let is_bits = matches!(from, Type::Mysql(MysqlType::Bit(_)));
    match (Class::of(from), to) {
        _ if from == Type::Bool || from.is_oid() => to == Type::Int4,
        (Class::Integer | Class::Decimal, Type::NUMERIC | Type::Float8) => !matches!(from, Type::Xid),
        (Class::Date | Class::Datetime, Type::Date | Type::TIMESTAMP | Type::TIMESTAMPTZ) => true,
        (Class::Text, Type::Text) => true,
        (own, _) => own == Class::of(to) && (!is_bits || to.is_integer()) && cast_is_noop(from, to),
    }
}

/// The type that CASE, UNION and their like give to all of their inputs.
fn common_type(exprs: &[&mut Expr]) -> Type {
    let typed = || exprs.iter().filter(|expr| expr.ty != Type::Unknown);
    let all = |test: &dyn Fn(Class) -> bool| typed().all(|expr| test(class(expr)));
    let any = |test: &dyn Fn(Type) -> bool| typed().any(|expr| test(expr.ty));
    let fraction = || typed().map(|expr| fraction_of(expr)).max().unwrap_or(0);
    let Some(first) = typed().next().map(|expr| expr.ty) else { return Type::Text };
    let is_wide = any(&|ty| matches!(ty.plain(), Type::Numeric(_)));
    if !any(&|ty| ty != first) && first.labels().is_empty() {
        first
    } else if all(&|own| own == Class::Integer) && !is_wide {
        if any(&|ty| ty.plain() == Type::Int8) { Type::Int8 } else { Type::Int4 }
    } else if all(&|own| own == Class::Integer) && !any(&|ty| !ty.is_unsigned()) {
        Type::UNSIGNED
    } else if all(&Class::is_exact) {
        decimal(typed().try_fold(0, |most, expr| Some(scale_of(expr.ty)?.max(most))))
    } else if all(&Class::is_number) {
        Type::Float8
    } else if all(&|own| own == Class::Time) {
        Type::Mysql(MysqlType::Time(fraction()))
    } else if !any(&|ty| !matches!(ty, Type::TimestampTz(_))) {
        Type::TimestampTz(Some(fraction()))
    } else if all(&Class::is_temporal) {
        Type::Timestamp(Some(fraction()))
    } else if all(&|own| own == Class::Json) {
        Type::Jsonb
    } else if any(&|ty| Class::of(ty) == Class::Binary || matches!(ty, Type::Mysql(MysqlType::Bit(_)))) {
        Type::Bytea
    } else {
        Type::Text
    }
}

impl Session<'_> {
    /// Converts an operand or an argument.
    pub(in crate::bind) fn coerce(&mut self, expr: Expr, to: Type) -> Result<Expr> {
        self.coerce_as(expr, to, Conversion::Operand, "")
    }

    fn coerce_as(&mut self, mut expr: Expr, to: Type, how: Conversion, column: &str) -> Result<Expr> {
        if expr.ty == Type::Unknown {
            if expr.as_constant().is_some_and(Value::is_null) {
                return Ok(Expr::null(to));
            }
            expr = match expr.kind {
                ExprKind::Param(number) if self.parameters[number] == Type::Unknown => {
                    self.convert(expr, if Class::of(to).is_number() { to.base() } else { Type::Text }, false)?
                }
                _ => self.typed(expr)?,
            };
        }
        if Class::of(to).is_number()
            && let Some(number) = as_hexadecimal(&expr)
        {
            expr = number;
        }
        if expr.ty == Type::Bool && to != Type::Bool && Class::of(to).is_number() {
            expr = self.convert(expr, Type::Int4, false)?;
        }
        if expr.ty == to || has_plain_cast(expr.ty, to) {
            return self.convert(expr, to, false);
        }
        if Class::of(to) == Class::Binary && class(&expr) == Class::Text {
            let collation = self.collation_of([&expr], super::super::collate::Need::Equality)?;
            if collation.as_mysql().is_some_and(|own| own.charset == "latin1") {
                let text = self.coerce(expr, Type::Text)?;
                expr = call_of("ENCODE", vec![text, collation_constant(collation)], Type::Bytea);
            }
        }
        let from = expr.ty;
        self.columns.1.are_used |= Class::of(from) == Class::Json;
        let how = match how {
            Conversion::Operand if self.changes_rows && self.is_strict() => Conversion::CheckedOperand,
            Conversion::Cast if self.changes_rows && self.is_strict() => Conversion::CheckedCast,
            other => other,
        };
        let is_zoned = [from, to].iter().any(|ty| matches!(ty, Type::TimestampTz(_)))
            || (Class::of(from) == Class::Time && Class::of(to).has_date());
        let details = [type_constant(from), type_constant(to), integer(how as i64), text_constant(column)];
        let arguments = std::iter::once(named(expr)).chain(details).collect();
        Ok(call_of(if is_zoned { "CONVERT IN ZONE" } else { "CONVERT" }, arguments, to))
    }

    /// The value as arithmetic takes it: an integer, a decimal or a double.
    pub(super) fn numeric(&mut self, expr: Expr) -> Result<Expr> {
        let to = match (class(&expr), expr.ty) {
            (_, Type::Bool) => Type::Int4,
            (_, Type::Oid | Type::Xid) => Type::Int8,
            (Class::Integer | Class::Decimal, _) => return Ok(expr),
            (Class::Binary, _) if expr.as_constant().is_some() => Type::UNSIGNED,
            (own, _) if own.is_temporal() => match fraction_of(&expr) {
                0 => Type::Int8,
                digits => decimal(Some(digits.into())),
            },
            _ => Type::Float8,
        };
        self.coerce(expr, to)
    }

    /// Any number but 0 is true.
    pub(in crate::bind) fn truth(&mut self, expr: Expr) -> Result<Expr> {
        if expr.ty == Type::Bool || expr.as_constant().is_some_and(Value::is_null) {
            return self.coerce(expr, Type::Bool);
        }
        let number = self.numeric(expr)?;
        self.compare(CompareOp::Ne, number, integer(0))
    }

    pub(in crate::bind) fn mysql_unify(&mut self, mut exprs: Vec<&mut Expr>) -> Result<Type> {
        let ty = common_type(&exprs);
        for expr in &mut exprs {
            **expr = match class(expr).is_exact() && Class::of(ty) == Class::Decimal {
                true => self.numeric(expr.take()).and_then(|number| self.convert(number, ty, false))?,
                false => self.coerce(expr.take(), ty)?,
            };
        }
        Ok(ty)
    }

    pub(super) fn mysql_cast(&mut self, input: &ast::Expr, name: &ast::TypeName) -> Result<Expr> {
        let (mut value, to) = (self.expr(input)?, self.resolve_type(name)?);
        if Class::of(to).is_number() {
            value = super::arithmetic::unrounded(value);
        }
        if Class::of(to) != Class::Text {
            return self.coerce_as(value, to, Conversion::Cast, "");
        }
        let text = self.in_charset(value, name.mysql.collation().unwrap_or(self.default_collation))?;
        self.coerce_as(text, to, Conversion::Cast, "")
    }

    /// CONVERT ... USING, which reads bytes as that character set's, and replaces what it lacks by `?`.
    pub(super) fn in_charset(&mut self, value: Expr, collation: Collation) -> Result<Expr> {
        let (under, charset) = (collation_constant(collation), collation.as_mysql().map(|own| own.charset));
        // A literal with an introducer still yields to a column's collation.
        let is_literal = value.columns().is_empty() && self.columns.derivation(&value) == Derivation::Default;
        let text = match (class(&value), charset) {
            (_, Some("binary")) => return self.binary(value),
            (Class::Binary, _) => {
                call_of("DECODE", vec![self.coerce(value, Type::Bytea)?, under], Type::Text)
            }
            (_, Some("utf8mb4")) => self.coerce(value, Type::Text)?,
            _ => call_of("TRANSCODE", vec![self.coerce(value, Type::Text)?, under], Type::Text),
        };
        let has_it =
            self.columns.derivation(&text) == Derivation::Default && collation == self.default_collation;
        if has_it || (is_literal && collation.as_mysql().is_some_and(|own| own.is_default)) {
            return Ok(text);
        }
        self.columns.1.are_used = true;
        Ok(call_under("COLLATE", vec![text], collation, Type::Text))
    }

    /// Never a constant, which would be taken for a hexadecimal literal.
    pub(super) fn binary(&mut self, value: Expr) -> Result<Expr> {
        let input = Box::new(self.coerce(value, Type::Bytea)?);
        Ok(Expr::new(ExprKind::Cast { input, explicit: true }, Type::Bytea))
    }

    pub(super) fn is_strict(&self) -> bool {
        !self.is_lenient
            && self.binder.dialect.has(SqlMode::STRICT_TRANS_TABLES.with(SqlMode::STRICT_ALL_TABLES))
    }

    pub(in crate::bind) fn mysql_assign(&mut self, mut expr: Expr, column: &Column) -> Result<Expr> {
        let how = match (self.is_strict(), self.binder.dialect.has(SqlMode::NO_ZERO_DATE)) {
            (false, _) => Conversion::Lenient,
            (true, false) => Conversion::Strict,
            (true, true) => Conversion::StrictDates,
        };
        if Class::of(column.ty).is_number() {
            expr = super::arithmetic::unrounded(expr);
        }
        if let Some(own) = column.collation.as_mysql().filter(|own| own.charset != "utf8mb4")
            && class(&expr).is_string()
            && self.columns.derivation(&expr) != Derivation::Implicit(column.collation)
        {
            let under = collation_constant(column.collation);
            expr = match class(&expr) {
                Class::Binary if own.charset == "latin1" => self.in_charset(expr, column.collation)?,
                _ => {
                    let text = self.coerce_as(expr, Type::Text, how, &column.name)?;
                    match self.is_strict() {
                        true => call_of(
                            "REPRESENTABLE",
                            vec![text, text_constant(&column.name), under],
                            Type::Text,
                        ),
                        false => call_of("TRANSCODE", vec![text, under], Type::Text),
                    }
                }
            };
        }
        self.coerce_as(expr, column.ty, how, &column.name)
    }

    /// The first part of a recursive query settles the types, and a computed integer has 64 bits.
    pub(in crate::bind) fn mysql_anchor(&mut self, mut first: Relation) -> Result<Relation> {
        for Target { expr, .. } in &mut first.outputs {
            match expr.ty {
                Type::Bool | Type::Int2 | Type::Int4 => *expr = self.coerce(expr.take(), Type::Int8)?,
                ty if !ty.labels().is_empty() => *expr = self.coerce(expr.take(), Type::Text)?,
                _ => {}
            }
        }
        Ok(self.project_outputs(first))
    }

    pub(in crate::bind) fn mysql_step(&mut self, first: &[Target], step: &mut [Target]) -> Result<()> {
        let how = if self.is_strict() { Conversion::Strict } else { Conversion::Lenient };
        for (first, own) in first.iter().zip(step) {
            own.expr = self.coerce_as(own.expr.take(), first.expr.ty, how, &first.name)?;
        }
        Ok(())
    }

    /// Where IF or CASE goes straight to the client, each of its results shows its own scale.
    pub(in crate::bind) fn keep_own_scales(&mut self, select: &ast::Select, targets: &mut [Target]) {
        let is_sent =
            self.levels.len() == 1 && !self.changes_rows && !self.is_stored && self.stored_depth == 0;
        if !is_sent || select.distinct.is_some() || !select.group_by.is_empty() {
            return;
        }
        for Target { expr, .. } in targets.iter_mut().filter(|own| class(&own.expr) == Class::Decimal) {
            let ExprKind::Case(parts) = &mut expr.kind else { continue };
            let last = parts.len() - 1;
            for (_, result) in
                parts.iter_mut().enumerate().filter(|(place, _)| place % 2 == 1 || *place == last)
            {
                if matches!(&result.kind, ExprKind::Cast { input, explicit: false } if scale_of(input.ty).is_some())
                {
                    result.ty = Type::NUMERIC;
                } else {
                    *result = Expr::new(
                        ExprKind::Cast { input: Box::new(result.take()), explicit: false },
                        Type::NUMERIC,
                    );
                }
            }
            expr.ty = Type::NUMERIC;
        }
    }

    /// ENUM and SET sort by their numbers.
    pub(in crate::bind) fn mysql_sortable(&mut self, expr: Expr) -> Result<Expr> {
        match expr.ty {
            Type::Mysql(MysqlType::Enum(_)) => self.coerce(expr, Type::Int4),
            Type::Mysql(MysqlType::Set(_)) => self.coerce(expr, Type::UNSIGNED),
            _ => Ok(expr),
        }
    }
}

/// Whether a call only changes the form of its first argument, so that a literal there may be a parameter.
pub(in crate::bind) fn is_conversion(expr: &Expr) -> bool {
    let ExprKind::Call(function, _) = &expr.kind else { return false };
    let own = function.signature.name.strip_prefix(mysql::PREFIX);
    function.signature.name == "SORT KEY"
        || matches!(
            own,
            Some("CONVERT" | "CONVERT IN ZONE" | "BOUND" | "DATE BOUND" | "DATE TEXT" | "REPRESENTABLE")
        )
}
