//! Binds the SQL standard's JSON constructors and query functions.

use twill_functions::{Coercion, JsonAnswer, JsonPlan, Volatility};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{self, JsonFallback, JsonFunction, JsonKind, JsonReading, JsonWrapper};
use twill_types::{Result, Type, Value, bail, error};

use super::Session;
use super::coerce::{converts, named, type_constant};
use crate::columns::{builtin, integer, internal};

fn text(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::Text)
}

impl Session<'_> {
    pub(super) fn json(&mut self, source: &ast::JsonExpr) -> Result<Expr> {
        let returning = source.returning.as_ref().map(|name| self.resolve_type(name)).transpose()?;
        // With no RETURNING, a constructor gives `jsonb` if it is given any.
        let result_type = |parts: &[Expr]| {
            returning.unwrap_or(if parts.iter().any(|part| part.ty == Type::Jsonb) {
                Type::Jsonb
            } else {
                Type::Json
            })
        };
        let (built, ty) = match &source.kind {
            JsonKind::Is { input, kind, is_unique } => {
                let input = self.expr(input).and_then(|input| self.json_text(input))?;
                return Ok(internal(
                    "IS JSON",
                    vec![input, text(kind), Expr::boolean(*is_unique)],
                    Type::Bool,
                ));
            }
            JsonKind::Query(from, reading) => {
                let (target, path) = (self.json_target(&from.target)?, self.json_path_of(&from.path)?);
                let variables = self.json_variables(&from.passing)?;
                return self.json_reading(target, path, &variables, reading, returning);
            }
            JsonKind::Parse { input, is_unique } => {
                let input = self.expr(input).and_then(|input| self.json_text(input))?;
                let input = self.cast(input, Type::Json)?;
                (
                    if *is_unique { internal("JSON UNIQUE", vec![input], Type::Json) } else { input },
                    Type::Json,
                )
            }
            JsonKind::Formatted(input) => {
                let input = self.expr(input).and_then(|input| self.json_text(input))?;
                return if input.ty == Type::Jsonb { Ok(input) } else { self.cast(input, Type::Json) };
            }
            JsonKind::Scalar(input) => (self.expr(input).and_then(|input| self.json_of(input))?, Type::Json),
            JsonKind::Serialize(input) => {
                let input = self.expr(input).and_then(|input| self.json_text(input))?;
                let ty = returning.unwrap_or(Type::Text);
                if !ty.is_string() && ty != Type::Bytea {
                    bail!(DATATYPE_MISMATCH, "cannot use type {ty} in RETURNING clause of JSON_SERIALIZE()");
                }
                (self.cast(input, Type::Json)?, ty)
            }
            JsonKind::Array { items, is_strict } => {
                let items = self.exprs(items)?;
                let ty = result_type(&items);
                (self.json_constructor("JSON ARRAY", &[*is_strict], items)?, ty)
            }
            JsonKind::Object { members, is_strict, is_unique } => {
                let members = self.exprs(members)?;
                let ty = result_type(&members);
                (
                    self.json_constructor(
                        "JSON OBJECT",
                        &[*is_strict, *is_unique, ty == Type::Jsonb],
                        members,
                    )?,
                    ty,
                )
            }
            JsonKind::ArrayQuery(query) => {
                let (plan, item) = self.only_column(query)?;
                let ty = result_type(std::slice::from_ref(&item));
                let has_lines = Expr::boolean(matches!(item.ty, Type::Array(_) | Type::Record(_)));
                let arguments = vec![self.json_of(item)?, has_lines];
                (
                    self.aggregate_in_order(
                        plan,
                        &twill_functions::aggregates("json_agg_strict")[0],
                        arguments,
                        Type::Json,
                    )?,
                    ty,
                )
            }
            JsonKind::Aggregate(call) => {
                let built = self.call(call)?;
                let ty = returning.unwrap_or(built.ty);
                (built, ty)
            }
        };
        if ty == Type::Bytea {
            return Ok(builtin("convert_to", vec![self.cast(built, Type::Text)?, text("UTF8")]));
        }
        if !converts(built.ty, ty, Coercion::Assignment) {
            bail!(CANNOT_COERCE, "cannot cast type {} to {ty}", built.ty);
        }
        self.convert(built, ty, false)
    }

    fn json_constructor(&mut self, name: &str, flags: &[bool], parts: Vec<Expr>) -> Result<Expr> {
        let flags = flags.iter().map(|flag| Ok(Expr::boolean(*flag)));
        let arguments = flags.chain(parts.into_iter().map(|part| self.json_of(part)));
        Ok(internal(name, arguments.collect::<Result<_>>()?, Type::Json))
    }

    /// A value that is JSON, or text that may be.
    fn json_text(&mut self, input: Expr) -> Result<Expr> {
        match input.ty {
            Type::Json | Type::Jsonb => Ok(input),
            Type::Bytea => Ok(builtin("convert_from", vec![input, text("UTF8")])),
            ty if ty.is_string() || ty == Type::Unknown => self.convert(input, Type::Text, false),
            ty => bail!(DATATYPE_MISMATCH, "cannot use type {ty} as JSON text"),
        }
    }

    pub(super) fn json_target(&mut self, source: &ast::Expr) -> Result<Expr> {
        self.expr(source).and_then(|target| self.cast(target, Type::Jsonb))
    }

    pub(super) fn json_path_of(&mut self, source: &ast::Expr) -> Result<Expr> {
        let path = self.expr(source)?;
        if !converts(path.ty, Type::JsonPath, Coercion::Explicit) {
            bail!(
                DATATYPE_MISMATCH,
                "JSON path expression must be of type jsonpath, not of type {}",
                path.ty
            );
        }
        self.convert(path, Type::JsonPath, true).map_err(|error| error.at(source.offset))
    }

    /// A name, a value and its type for each.
    pub(super) fn json_variables(&mut self, passing: &[(ast::Name, ast::Expr)]) -> Result<Vec<Expr>> {
        let mut arguments = Vec::new();
        for (name, source) in passing {
            let value = named(self.expr(source).and_then(|value| self.typed(value))?);
            let ty = type_constant(value.ty);
            arguments.extend([text(&name.text), value, ty]);
        }
        Ok(arguments)
    }

    pub(super) fn json_reading(
        &mut self,
        target: Expr,
        path: Expr,
        variables: &[Expr],
        reading: &JsonReading,
        returning: Option<Type>,
    ) -> Result<Expr> {
        let is_whole = |ty: Type| matches!(ty, Type::Json | Type::Jsonb | Type::Array(_) | Type::Record(_));
        let by_type = if returning.is_some_and(is_whole) { JsonFunction::Query } else { JsonFunction::Value };
        let function = reading.function.unwrap_or(by_type);
        let (answer, usual) = match (function, reading.wrapper) {
            (JsonFunction::Exists, _) => (JsonAnswer::Exists, Type::Bool),
            (JsonFunction::Value, _) => (JsonAnswer::Scalar, Type::Text),
            (_, JsonWrapper::Unconditional) => (JsonAnswer::Wrapped, Type::Jsonb),
            (_, JsonWrapper::Conditional) => (JsonAnswer::WrappedIfSeveral, Type::Jsonb),
            _ => (if reading.omits_quotes { JsonAnswer::Unquoted } else { JsonAnswer::Single }, Type::Jsonb),
        };
        let ty = returning.unwrap_or(usual);
        let is_error = |fallback: &Option<_>| *fallback == Some(JsonFallback::Error);
        let plan = JsonPlan {
            answer,
            fails_on_empty: is_error(&reading.on_empty),
            fails_on_error: is_error(&reading.on_error),
        };
        let unsaid = (function == JsonFunction::Exists).then_some(&JsonFallback::Truth(false));
        let on_empty = self.json_fallback(reading.on_empty.as_ref(), function, ty)?;
        let on_error = self.json_fallback(reading.on_error.as_ref().or(unsaid), function, ty)?;
        let is_timed = |ty| twill_functions::cast_volatility(Type::Text, ty) > Volatility::Immutable;
        let is_fixed = matches!(&path.kind, ExprKind::Const(Value::Text(path)) if !twill_functions::reads_moments(path))
            && !is_timed(ty)
            && !variables.iter().any(|variable| is_timed(variable.ty));
        let arguments =
            [&[target, path, integer(plan.number()), type_constant(ty), on_empty, on_error], variables]
                .concat();
        if matches!(self.checked(Expr::null(ty), None)?.kind, ExprKind::Checked(..)) {
            return Err(twill_types::Error::unsupported("a SQL/JSON result that has domains in it"));
        }
        Ok(internal(if is_fixed { "JSON QUERY" } else { "JSON QUERY IN ZONE" }, arguments, ty))
    }

    fn json_fallback(
        &mut self,
        fallback: Option<&JsonFallback>,
        function: JsonFunction,
        ty: Type,
    ) -> Result<Expr> {
        let value = match (fallback, function) {
            (None | Some(JsonFallback::Error), _)
            | (Some(JsonFallback::Unknown), JsonFunction::Exists)
            | (Some(JsonFallback::Null), JsonFunction::Value | JsonFunction::Query) => {
                return Ok(Expr::null(ty));
            }
            (Some(JsonFallback::Truth(truth)), JsonFunction::Exists) if ty == Type::Int4 => {
                integer((*truth).into())
            }
            (Some(JsonFallback::Truth(truth)), JsonFunction::Exists) => text(&truth.to_string()),
            (Some(JsonFallback::EmptyArray), JsonFunction::Query) => {
                text(if ty.element().is_some() { "{}" } else { "[]" })
            }
            (Some(JsonFallback::EmptyObject), JsonFunction::Query) => text("{}"),
            (Some(JsonFallback::Default(source)), JsonFunction::Value | JsonFunction::Query) => {
                let value = self.expr(source)?;
                if !value.columns().is_empty() || value.has_subquery() {
                    return Err(error!(
                        DATATYPE_MISMATCH,
                        "DEFAULT expression must not contain column references"
                    )
                    .at(source.offset));
                }
                value
            }
            _ => bail!(SYNTAX_ERROR, "invalid ON EMPTY or ON ERROR behavior"),
        };
        // Any cast will do, but it may not cut the value to fit.
        let value = self.cast(value, ty.base())?;
        self.convert(value, ty, false)
    }
}
