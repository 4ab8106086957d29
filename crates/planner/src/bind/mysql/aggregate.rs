//! Binds MySQL's aggregates, alone or over a window.

use twill_functions::mysql::{self, Class};
use twill_functions::{Aggregate, Param};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::{Error, Result, Type, bail};

use super::super::Session;
use super::call::is_among;
use super::coerce::{decimal, scale_of};
use super::{call_of, class, integer};
use crate::columns::internal;

const NAMES: &str = "count sum avg min max group_concat std stddev stddev_pop stddev_samp variance var_pop var_samp \
    bit_and bit_or bit_xor json_arrayagg json_objectagg";
/// GROUP_CONCAT with DISTINCT, which the aggregate sees to itself.
const DISTINCT_CONCAT: &str = "group_concat distinct";

/// PostgreSQL's aggregate of that name for exactly this type.
fn shared(name: &str, ty: Option<Type>) -> &'static Aggregate {
    let takes = |own: &&Aggregate| match (own.signature.params.first(), ty) {
        (Some(Param::Exact(own)), Some(ty)) => *own == ty,
        (param, ty) => param.is_some() == ty.is_some(),
    };
    twill_functions::aggregates(name).iter().find(takes).expect("a built-in aggregate")
}

fn renamed(call: &ast::Call, name: &str) -> ast::Call {
    ast::Call { name: ast::ObjectName { name: name.to_owned(), ..call.name.clone() }, ..call.clone() }
}

impl Session<'_> {
    pub(super) fn mysql_aggregate_call(&mut self, call: &ast::Call) -> Option<Result<Expr>> {
        is_among(NAMES, &call.name.name).then(|| match call.name.name.as_str() {
            "avg" => {
                let sum = self.aggregated(&renamed(call, "sum"))?;
                let count = self.aggregated(&renamed(call, "count"))?;
                self.arithmetic(if scale_of(sum.ty).is_some() { "avg" } else { "/" }, sum, count)
            }
            "group_concat" => self.group_concat(call),
            _ => self.aggregated(call),
        })
    }

    fn aggregated(&mut self, call: &ast::Call) -> Result<Expr> {
        let prefers_aliases = std::mem::replace(&mut self.level().prefers_aliases, false);
        let result = match &call.over {
            Some(over) => self.window_call(call, over),
            None => self.aggregate(|this| this.aggregate_call(call)),
        };
        self.level().prefers_aliases = prefers_aliases;
        result
    }

    fn group_concat(&mut self, call: &ast::Call) -> Result<Expr> {
        if call.over.is_some() {
            return Err(Error::unsupported("group_concat as a window function"));
        }
        let mut own = ast::Call {
            distinct: false,
            ..renamed(call, if call.distinct { DISTINCT_CONCAT } else { "group_concat" })
        };
        let values = &call.arguments[..call.arguments.len() - 1];
        for item in &mut own.order_by {
            if let Ast::Number(digits) = &item.expr.kind
                && let Ok(place) = digits.parse::<usize>()
            {
                let Some(value) = place.checked_sub(1).and_then(|place| values.get(place)) else {
                    bail!(UNDEFINED_COLUMN, "Unknown column '{place}' in 'order clause'")
                };
                item.expr = value.clone();
            }
        }
        if call.distinct && call.order_by.is_empty() {
            let ascending = |expr: &ast::Expr| ast::OrderItem {
                expr: expr.clone(),
                descending: false,
                nulls_first: true,
            };
            own.order_by = values.iter().map(ascending).collect();
        }
        let joined = self.aggregated(&own)?;
        let name =
            ast::Expr { kind: Ast::String("group_concat_max_len".into()), offset: call.name.offset + 1 };
        let most = self.mysql_call(&ast::Call {
            arguments: vec![name],
            order_by: Vec::new(),
            distinct: false,
            ..renamed(call, "@@")
        })?;
        Ok(call_of("CUT", vec![joined, self.coerce(most, Type::Int8)?], Type::Text))
    }

    /// A value that is the same for rows that DISTINCT takes as one, and NULL if any part is.
    fn distinct_key(&mut self, values: Vec<Expr>) -> Result<Expr> {
        let keys = values.into_iter().map(|value| self.comparable(value)).collect::<Result<Vec<_>>>()?;
        let has_null = Expr::or(keys.iter().cloned().map(Expr::null_test).collect());
        let ty = Type::written_record(
            keys.iter().map(|key| ("", if key.ty.is_string() { Type::Bytea } else { key.ty })),
        )?;
        let keys = keys
            .into_iter()
            .zip(ty.fields())
            .map(|(key, (_, ty))| self.coerce(key, *ty))
            .collect::<Result<_>>()?;
        Ok(Expr::new(ExprKind::Case(vec![has_null, Expr::null(ty), internal("ROW", keys, ty)]), ty))
    }

    /// Chooses the function and converts its arguments.
    pub(in crate::bind) fn mysql_aggregate(
        &mut self,
        call: &ast::Call,
        arguments: &mut Vec<Expr>,
    ) -> Result<(&'static Aggregate, Type)> {
        let own = |name| mysql::aggregate(name).expect("a built-in aggregate");
        let name = call.name.name.as_str();
        Ok(match (name, arguments.as_mut_slice()) {
            ("count", []) if call.star && !call.distinct => (shared(name, None), Type::Int8),
            ("count", [_, _, ..]) if call.distinct => {
                *arguments = vec![self.distinct_key(std::mem::take(arguments))?];
                (shared(name, Some(Type::Unknown)), Type::Int8)
            }
            ("count" | "min" | "max", [value]) => {
                *value = self.typed(value.take())?;
                let ty = if name == "count" {
                    Type::Int8
                } else if value.ty.labels().is_empty() {
                    value.ty
                } else {
                    Type::Text
                };
                (self.aggregate_under_collation(shared(name, Some(value.ty)), arguments, false)?, ty)
            }
            ("sum", [value]) => {
                let number = self.numeric(value.take())?;
                let result =
                    if class(&number) == Class::Double { Type::Float8 } else { decimal(scale_of(number.ty)) };
                let ty = if number.ty.is_integer() { Type::Int8 } else { result.base() };
                *value = self.coerce(number, ty)?;
                (shared(name, Some(ty)), result)
            }
            ("group_concat" | DISTINCT_CONCAT, [values @ .., _]) if !values.is_empty() => {
                if values.iter().any(|value| class(value) == Class::Binary) {
                    return Err(Error::unsupported("group_concat of binary strings"));
                }
                let values = values.to_vec();
                let separator = self.coerce(arguments.pop().expect("it was matched"), Type::Text)?;
                *arguments = vec![self.mysql_scalar("concat", values.clone())?, separator];
                if name == DISTINCT_CONCAT {
                    arguments.push(self.distinct_key(values)?);
                }
                (
                    if name == DISTINCT_CONCAT {
                        own("group_concat")
                    } else {
                        shared("string_agg", Some(Type::Text))
                    },
                    Type::Text,
                )
            }
            _ if call.distinct => bail!(SYNTAX_ERROR, "syntax error in the call of {name}"),
            ("bit_and" | "bit_or" | "bit_xor", [value]) => {
                *value = self.bitwise("|", vec![value.take(), integer(0)])?;
                (own(name), Type::UNSIGNED)
            }
            ("json_arrayagg", [value]) => {
                *value = self.json_value(value.take())?;
                (own(name), Type::Jsonb)
            }
            ("json_objectagg", [key, value]) => {
                (*key, *value) = (self.coerce(key.take(), Type::Text)?, self.json_value(value.take())?);
                (own(name), Type::Jsonb)
            }
            (_, [value]) if name.starts_with("std") || name.starts_with("var") => {
                *value = self.coerce(value.take(), Type::Float8)?;
                let name = match name {
                    "std" | "stddev" => "stddev_pop",
                    "variance" => "var_pop",
                    other => other,
                };
                (shared(name, Some(Type::Float8)), Type::Float8)
            }
            _ => bail!(SYNTAX_ERROR, "syntax error in the call of {name}"),
        })
    }
}
