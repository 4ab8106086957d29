//! The expressions that MySQL reads otherwise than PostgreSQL does.

use twill_functions::LikePattern;
use twill_functions::mysql::Class;
use twill_plan::{CompareOp, Expr, ExprKind};
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::mysql::Weights;
use twill_types::{Collation, Decimal, Digits, Result, SqlMode, Type, Value, error};

use super::super::Session;
use super::super::collate::Need;
use super::super::compare::compare_op;
use super::{call_of, class, collation_constant, text_constant};
use crate::collation::{call_under, sort_key};

const MAX_DIGITS: usize = 65;

fn number(digits: &str) -> Result<Expr> {
    if let Ok(value) = digits.parse::<i64>() {
        let ty = if i32::try_from(value).is_ok() { Type::Int4 } else { Type::Int8 };
        return Ok(Expr::constant(Value::Int(value), ty));
    }
    if digits.contains(['e', 'E']) || digits.len() > 2 * MAX_DIGITS {
        let value = digits.parse::<f64>().ok().filter(|own| own.is_finite());
        let illegal = || {
            error!(NUMERIC_OUT_OF_RANGE, "Illegal double '{digits}' value found during parsing").number(1367)
        };
        return Ok(Expr::constant(Value::Float(value.ok_or_else(illegal)?), Type::Float8));
    }
    let value = Decimal::parse(digits)?;
    let precision = digits.bytes().filter(u8::is_ascii_digit).count() as u16;
    let ty = match digits.parse::<u64>() {
        Ok(_) => Type::UNSIGNED,
        Err(_) => Type::Numeric(Some(Digits { precision, scale: value.scale() as i16 })),
    };
    Ok(Expr::constant(Value::Decimal(value), ty))
}

/// NULL keeps having no type, so that it does not make text of what it is later combined with.
pub(super) fn untyped_if_null(expr: Expr) -> Expr {
    let is_null = |own: &Expr| own.as_constant().is_some_and(Value::is_null);
    let is_always_null = match &expr.kind {
        ExprKind::Case(parts) => parts.iter().skip(1).step_by(2).chain(parts.last()).all(is_null),
        ExprKind::Coalesce(parts) => parts.iter().all(is_null),
        _ => false,
    };
    if is_always_null && expr.ty == Type::Text { Expr::null(Type::Unknown) } else { expr }
}

impl Session<'_> {
    /// `None` leaves it to the shared rules.
    pub(in crate::bind) fn mysql_expr(&mut self, source: &ast::Expr) -> Option<Result<Expr>> {
        Some(match &source.kind {
            Ast::Number(digits) => number(digits).map(|literal| self.lifted_number(literal, source.offset)),
            Ast::String(text) => Ok(self.lift(text_constant(text), source.offset)),
            Ast::Unary(symbol, input) => match &input.kind {
                Ast::Number(digits) if symbol == "-" && digits == "9223372036854775808" => {
                    number(&format!("-{digits}"))
                }
                _ if symbol == "-" => self.expr(input).and_then(|operand| self.signed("-", operand)),
                _ => self.expr(input).and_then(|operand| self.bitwise("~", vec![operand])),
            },
            Ast::Binary(symbol, left, right) if compare_op(symbol).is_none() => {
                self.infix(symbol, left, right)
            }
            Ast::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref()).map(untyped_if_null)
            }
            Ast::Cast(input, name) => self.mysql_cast(input, name),
            Ast::Call(call) => self.mysql_call(call),
            Ast::Collate(input, name) => self.mysql_collate(input, &name.name),
            Ast::Row(_) => Err(wrong_width(1)),
            _ => return None,
        })
    }

    /// Another statement of the same form may have a literal of another scale.
    fn lifted_number(&mut self, literal: Expr, offset: usize) -> Expr {
        if literal.ty == Type::UNSIGNED {
            return literal;
        }
        let lifted = self.lift(Expr::new(literal.kind.clone(), literal.ty.base()), offset);
        if lifted.as_constant().is_some() { literal } else { lifted }
    }

    fn infix(&mut self, symbol: &str, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        let left = self.expr(left)?;
        if symbol == "~~" {
            return self.like(left, right);
        }
        let right = self.expr(right)?;
        match symbol {
            "xor" => Ok(Expr::compare(CompareOp::Ne, self.truth(left)?, self.truth(right)?)),
            _ => self.arithmetic(symbol, left, right),
        }
    }

    fn mysql_collate(&mut self, input: &ast::Expr, name: &str) -> Result<Expr> {
        let (value, collation) = (self.expr(input)?, Collation::mysql(name)?);
        let charset = |own: Collation| own.as_mysql().map_or("utf8mb4", |own| own.charset);
        let own = match class(&value) {
            Class::Binary => "binary",
            Class::Text if !value.columns().is_empty() => {
                charset(self.collation_of([&value], Need::Equality)?)
            }
            _ if name == "binary" => "utf8mb4",
            _ => charset(collation),
        };
        if own != charset(collation) {
            let message = format!("COLLATION '{name}' is not valid for CHARACTER SET '{own}'");
            return Err(error!(COLLATION_MISMATCH, "{message}").number(1253));
        }
        if own == "binary" {
            return Ok(value);
        }
        self.columns.1.are_used = true;
        Ok(call_under("COLLATE", vec![self.coerce(value, Type::Text)?], collation, Type::Text))
    }

    fn like(&mut self, text: Expr, pattern: &ast::Expr) -> Result<Expr> {
        let mut pattern = match &pattern.kind {
            Ast::Call(call) if call.name.name == "like_escape" && call.arguments.len() == 2 => {
                let parts = self.without_lifting(|this| this.exprs(&call.arguments))?;
                if matches!(parts[1].as_constant(), Some(Value::Text(escape)) if escape.chars().count() > 1) {
                    return Err(error!(INVALID_ESCAPE_SEQUENCE, "Incorrect arguments to ESCAPE").number(1210));
                }
                let ty = if class(&parts[0]) == Class::Binary { Type::Bytea } else { Type::Text };
                let parts = parts.into_iter().map(|part| self.coerce(part, ty)).collect::<Result<_>>()?;
                self.scalar("like_escape", parts)?
            }
            _ => {
                let pattern = self.without_lifting(|this| this.expr(pattern))?;
                match self.binder.dialect.has(SqlMode::NO_BACKSLASH_ESCAPES) && class(&pattern) == Class::Text
                {
                    true => self.scalar("like_escape", vec![pattern, text_constant("")])?,
                    false => pattern,
                }
            }
        };
        if class(&text) == Class::Binary || class(&pattern) == Class::Binary {
            return self.mysql_scalar("LIKE", vec![text, pattern]);
        }
        let text = self.coerce(text, Type::Text)?;
        pattern = self.coerce(pattern, Type::Text)?;
        let collation = self.collation_of([&text, &pattern], Need::Equality)?;
        if collation.as_mysql().is_none() {
            return self.operator("~~", vec![text, pattern]);
        }
        let range = self.prefix_range(&text, &pattern, collation);
        let matches = call_of("LIKE", vec![text, pattern, collation_constant(collation)], Type::Bool);
        Ok(Expr::and(range.into_iter().flatten().chain([matches]).collect()))
    }

    /// Conditions on an indexed column's key that follow from a pattern's first characters.
    fn prefix_range(&self, text: &Expr, pattern: &Expr, collation: Collation) -> Option<[Expr; 2]> {
        let column = if let ExprKind::Cast { input, .. } = &text.kind { input } else { text }.as_column()?;
        let is_of = |(object, ids, _): &(_, Vec<_>, _)| {
            let table =
                self.binder.namespace.catalog.table(*object).zip(ids.iter().position(|id| *id == column));
            table.is_some_and(|(table, position)| table.indexes.iter().any(|index| index.uses(position)))
        };
        let rules =
            collation.as_mysql().filter(|_| collation.is_linguistic() && self.origins.iter().any(is_of))?;
        let Value::Text(pattern) = self.value_now(pattern)? else { return None };
        let compiled = LikePattern::new(&pattern)
            .ok()
            .filter(|_| !matches!(rules.weights, Weights::Accents | Weights::Case))?;
        let prefix = str::from_utf8(compiled.prefix()).ok()?;
        let prefix =
            prefix[..prefix.find(|own: char| !own.is_ascii()).unwrap_or(prefix.len())].trim_end_matches(' ');
        let mut low = Vec::new();
        rules.write_weights(prefix, &mut low);
        let mut high = low.clone();
        *high.last_mut()? = low.last()?.checked_add(1)?;
        Some([(CompareOp::Ge, low), (CompareOp::Lt, high)].map(|(op, bound)| {
            Expr::compare(
                op,
                sort_key(text.clone(), collation),
                Expr::constant(Value::Bytes(bound.into()), Type::Bytea),
            )
        }))
    }
}

pub(in crate::bind) fn wrong_width(columns: usize) -> twill_types::Error {
    error!(CARDINALITY_VIOLATION, "Operand should contain {columns} column(s)").number(1241)
}
