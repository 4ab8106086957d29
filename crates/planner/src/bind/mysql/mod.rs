//! MySQL's rules for names, types and functions, which the shared binder reaches from a few places.

mod aggregate;
mod arithmetic;
mod call;
mod coerce;
mod compare;
mod expr;
mod group;
mod variable;
pub(super) mod write;

pub(super) use coerce::is_conversion;
pub(super) use compare::{illegal_mix, prevailing};
pub(super) use expr::wrong_width;
use twill_functions::mysql::Class;
use twill_functions::{Context, Param, Volatility};
use twill_plan::{Expr, ExprKind};
use twill_types::{Collation, Type, Value};

/// A call of the overload that takes the first argument's type, or else of the first.
fn call_of(name: &str, arguments: Vec<Expr>, ty: Type) -> Expr {
    let all = &twill_functions::mysql::functions(name).expect("a built-in function").all;
    let found = all.iter().find(|own| own.signature.params[0] == Param::Exact(arguments[0].ty.base()));
    Expr::new(ExprKind::Call(found.unwrap_or(&all[0]), arguments), ty)
}

fn class(expr: &Expr) -> Class {
    Class::of(expr.ty)
}

fn integer(value: i64) -> Expr {
    Expr::constant(Value::Int(value), Type::Int8)
}

fn text_constant(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::Text)
}

fn collation_constant(collation: Collation) -> Expr {
    Expr::constant(collation.to_value(), Type::Int4)
}

impl super::Session<'_> {
    /// The value of an expression that is made of literals alone.
    fn value_now(&self, expr: &Expr) -> Option<Value> {
        let varies = expr.any(&mut |own| {
            matches!(own.kind, ExprKind::Column(_) | ExprKind::Param(_) | ExprKind::Subquery(_))
                || own.own_volatility() != Volatility::Immutable
        });
        let context = Context::without_host(self.binder.environment);
        (!varies).then(|| expr.eval(&mut Default::default(), &context).ok()).flatten()
    }
}

impl super::Binder<'_> {
    /// The text of a system variable, in MySQL's dialect only.
    pub(super) fn mysql_variable(self, name: &str) -> Option<String> {
        let (value, ty) = self.host.filter(|_| self.dialect.is_mysql())?.session_value(name).ok()?;
        Some(twill_types::text::to_string(&value, ty, &self.environment.style))
    }
}
