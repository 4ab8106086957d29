//! MySQL's variables, and the functions on the session's state.
//!
//! A user variable has the type of its value when the statement is bound. The session drops its plans when that changes.

use twill_plan::Expr;
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::{Error, Result, Type, Value, error};

use crate::bind::Session;
use crate::bind::coerce::type_constant;
use crate::columns::internal;

/// What the session knows each function's value as.
fn variable_of(function: &str) -> Option<&'static str> {
    Some(match function {
        "database" | "schema" => "database()",
        "user" | "session_user" | "system_user" => "user()",
        "current_user" => "current_user()",
        "row_count" => "row_count()",
        "found_rows" => "found_rows()",
        "version" => "@@version",
        "connection_id" => "@@pseudo_thread_id",
        "last_insert_id" => "@@last_insert_id",
        _ => return None,
    })
}

fn lock_parameters(function: &str) -> Option<&'static [Type]> {
    match function {
        "get_lock" => Some(&[Type::Text, Type::Float8]),
        "release_lock" | "is_free_lock" | "is_used_lock" => Some(&[Type::Text]),
        "release_all_locks" => Some(&[]),
        _ => None,
    }
}

fn wrong_count(function: &str) -> Error {
    error!(UNDEFINED_FUNCTION, "wrong number of arguments to {function}").number(1582)
}

impl Session<'_> {
    fn lock_call(&mut self, call: &ast::Call, types: &[Type]) -> Result<Expr> {
        if call.arguments.len() != types.len() {
            return Err(wrong_count(&call.name.name));
        }
        let mut arguments = vec![Expr::constant(Value::text(&call.name.name), Type::Text)];
        for (source, ty) in call.arguments.iter().zip(types) {
            let value = self.expr(source)?;
            arguments.push(self.convert(value, *ty, true)?);
        }
        Ok(internal("NAMED LOCK", arguments, Type::Int8))
    }

    pub(super) fn mysql_session_call(&mut self, call: &ast::Call) -> Result<Option<Expr>> {
        let (function, is_plain) =
            (call.name.name.as_str(), !call.star && !call.distinct && call.over.is_none());
        let (name, value) = match (function, call.arguments.as_slice(), variable_of(function)) {
            ("@" | "@@", [ast::Expr { kind: Ast::String(name), .. }], _) => {
                (format!("{function}{name}"), None)
            }
            ("@ changing", [ast::Expr { kind: Ast::String(name), .. }], _) => (format!("@{name}"), None),
            (":=", [ast::Expr { kind: Ast::String(name), .. }, value], _) => {
                (format!("@{name}"), Some(value))
            }
            ("last_insert_id", [value], Some(name)) if is_plain => (name.to_owned(), Some(value)),
            (_, [], Some(name)) if is_plain => (name.to_owned(), None),
            (_, _, Some(_)) => return Err(wrong_count(function)),
            _ if let Some(types) = lock_parameters(function) => return self.lock_call(call, types).map(Some),
            _ => return Ok(None),
        };
        if self.is_stored && variable_of(function).is_none() {
            return Err(
                error!(FEATURE_NOT_SUPPORTED, "a stored definition cannot use a variable").number(1351)
            );
        }
        let key = Expr::constant(Value::text(&name), Type::Text);
        let Some(value) = value else {
            let host = self.binder.host.ok_or_else(|| Error::unsupported(format_args!("{name} here")))?;
            let (now, ty) = host.session_value(&name)?;
            let assigned = self.assigned_variables.iter().find(|(own, _)| *own == name && now.is_null());
            let ty = assigned.map_or(ty, |(_, ty)| *ty);
            let reader = if function == "@ changing" { "CHANGING VARIABLE" } else { "VARIABLE" };
            return Ok(Some(internal(reader, vec![key, type_constant(ty)], ty)));
        };
        let value = self.expr(value)?;
        let value = if function == ":=" { self.typed(value) } else { self.convert(value, Type::Int8, true) }?;
        let ty = value.ty;
        if ty.is_number() {
            self.assigned_variables.push((name, if ty.is_integer() { Type::Int8 } else { ty.base() }));
        }
        Ok(Some(internal("SET VARIABLE", vec![key, type_constant(ty), value], ty)))
    }
}
