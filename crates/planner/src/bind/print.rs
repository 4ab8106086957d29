//! Prints a bound expression in the form that PostgreSQL gives it, which tools compare and parse.
//! `None` means that some part has no such form here.

use twill_catalog::Table;
use twill_plan::{Expr, ExprKind};
use twill_types::{Type, Value, quote_identifier, text};

use super::Binder;

/// Functions that SQL writes as keywords.
const KEYWORDS: [&str; 8] = [
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "current_user",
    "session_user",
    "current_role",
];

#[derive(Clone, Copy)]
pub(super) struct Printer<'a> {
    pub binder: Binder<'a>,
    /// With none, the only column is a domain's value.
    pub table: Option<&'a Table>,
    pub pretty: bool,
}

/// How tightly a text holds together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Or,
    And,
    Not,
    Comparison,
    Operator,
    Sum,
    Product,
    Whole,
}

impl Printer<'_> {
    pub fn whole(self, expr: &Expr) -> Option<String> {
        self.within(expr, Level::Or)
    }

    /// The conversion to the column's type goes without saying.
    pub fn default(self, expr: &Expr) -> Option<String> {
        match &expr.kind {
            ExprKind::Cast { input, explicit: false } => self.default(input),
            ExprKind::Const(value @ (Value::Int(0..) | Value::Decimal(_) | Value::Float(_)))
                if expr.ty.is_number() =>
            {
                let digits = self.digits(value, expr.ty);
                if digits.starts_with(|first: char| first.is_ascii_digit()) {
                    Some(digits)
                } else {
                    self.whole(expr)
                }
            }
            _ => self.whole(expr),
        }
    }

    fn within(self, expr: &Expr, least: Level) -> Option<String> {
        let (text, level) = self.bare(expr)?;
        Some(if level < least || (level < Level::Whole && !self.pretty) { format!("({text})") } else { text })
    }

    fn list(self, exprs: &[Expr], least: Level, separator: &str) -> Option<String> {
        Some(exprs.iter().map(|expr| self.within(expr, least)).collect::<Option<Vec<_>>>()?.join(separator))
    }

    fn digits(self, value: &Value, ty: Type) -> String {
        text::to_string(value, ty, &self.binder.environment.style)
    }

    fn cast(self, text: String, is_whole: bool, ty: Type) -> String {
        let ty = self.binder.type_text(ty);
        if self.pretty && is_whole { format!("{text}::{ty}") } else { format!("({text})::{ty}") }
    }

    fn constant(self, value: &Value, ty: Type) -> String {
        let shown = if value.is_null() {
            return format!("NULL::{}", self.binder.type_text(ty));
        } else {
            self.digits(value, ty.base())
        };
        let is_unsigned = ty.is_number() && shown.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        match value {
            Value::Bool(truth) => truth.to_string(),
            _ if is_unsigned && (ty == Type::Int4 || (ty == Type::NUMERIC && shown.contains('.'))) => shown,
            _ if is_unsigned && (ty != Type::Int8 || shown.parse::<i32>().is_ok()) => {
                self.cast(shown, true, ty)
            }
            _ => format!("'{}'::{}", shown.replace('\'', "''"), self.binder.type_text(ty.for_literal())),
        }
    }

    /// Leaves out the last arguments, if the binder would put them back.
    fn without_defaults<'e>(self, name: &str, mut arguments: &'e [Expr]) -> &'e [Expr] {
        let Some(list) = twill_functions::parameter_lists(name).next() else { return arguments };
        while let [rest @ .., last] = arguments
            && let (Some(value), Some(default)) =
                (last.as_constant(), list.get(rest.len()).and_then(|own| own.default))
            && !super::named::has_overload(name, rest.len())
            && text::parse(default, last.ty, &self.binder.environment.style).is_ok_and(|own| own == *value)
        {
            arguments = rest;
        }
        arguments
    }

    fn bare(self, expr: &Expr) -> Option<(String, Level)> {
        let infix = |operands: &[Expr], symbol: &str, level: Level, next: Level| {
            let first = self.within(&operands[0], if level > Level::Operator { level } else { next })?;
            Some((format!("{first} {symbol} {}", self.within(&operands[1], next)?), level))
        };
        let whole = |text: String| Some((text, Level::Whole));
        match &expr.kind {
            // Its number would mean something else in another database.
            ExprKind::Const(_) if super::coerce::has_reg(expr.ty) => None,
            ExprKind::Const(value) => whole(self.constant(value, expr.ty)),
            ExprKind::Column(position) => {
                let Some(table) = self.table else { return whole("VALUE".to_owned()) };
                let column = table.columns.get(*position)?;
                let name = quote_identifier(&column.name).into_owned();
                whole(if matches!(column.ty, Type::Varchar(_)) && expr.ty == Type::Text {
                    self.cast(name, true, expr.ty)
                } else {
                    name
                })
            }
            ExprKind::Compare(op, pair) => infix(&pair[..], op.symbol(), Level::Comparison, Level::Operator),
            ExprKind::And(operands) => Some((self.list(operands, Level::Not, " AND ")?, Level::And)),
            ExprKind::Or(operands) => Some((self.list(operands, Level::And, " OR ")?, Level::Or)),
            ExprKind::IsNull(input) => {
                Some((format!("{} IS NULL", self.within(input, Level::Operator)?), Level::Comparison))
            }
            ExprKind::Not(input) => match &input.kind {
                ExprKind::IsNull(input) => {
                    Some((format!("{} IS NOT NULL", self.within(input, Level::Operator)?), Level::Comparison))
                }
                ExprKind::Same(pair) => {
                    infix(&pair[..], "IS DISTINCT FROM", Level::Comparison, Level::Operator)
                }
                _ => Some((format!("NOT {}", self.within(input, Level::Not)?), Level::Not)),
            },
            ExprKind::Coalesce(operands) => {
                whole(format!("COALESCE({})", self.list(operands, Level::Or, ", ")?))
            }
            ExprKind::Cast { input, explicit: false } if input.ty.base() == expr.ty => self.bare(input),
            ExprKind::Cast { input, .. } => {
                let is_whole = self.bare(input)?.1 == Level::Whole;
                whole(self.cast(self.whole(input)?, is_whole, expr.ty))
            }
            ExprKind::Call(function, arguments) => match (function.signature.name, &arguments[..]) {
                ("nextval", [Expr { kind: ExprKind::Const(Value::Text(id)), .. }]) => {
                    let sequence = self.binder.namespace.catalog.get(id.parse().ok()?)?;
                    whole(format!(
                        "nextval('{}'::regclass)",
                        self.binder.spelled(sequence.parent(), sequence.name()).replace('\'', "''")
                    ))
                }
                (name, []) if KEYWORDS.contains(&name) => whole(name.to_uppercase()),
                (name, _) if name.starts_with(char::is_alphabetic) => {
                    let given = self.without_defaults(name, arguments);
                    whole(format!("{}({})", quote_identifier(name), self.list(given, Level::Or, ", ")?))
                }
                (symbol, [only]) => {
                    Some((format!("{symbol} {}", self.within(only, Level::Whole)?), Level::Operator))
                }
                (symbol @ ("+" | "-"), [_, _]) => infix(arguments, symbol, Level::Sum, Level::Product),
                (symbol @ ("*" | "/" | "%"), [_, _]) => {
                    infix(arguments, symbol, Level::Product, Level::Whole)
                }
                (symbol, [_, _]) => infix(arguments, symbol, Level::Operator, Level::Whole),
                _ => None,
            },
            _ => None,
        }
    }
}
