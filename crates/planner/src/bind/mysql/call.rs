//! Binds calls of MySQL's scalar functions. None of PostgreSQL's is reached unless it is named here.

use twill_functions::mysql::{self, COLLATION, Class, Unit};
use twill_functions::{Function, Param};
use twill_plan::{CompareOp, Expr, ExprKind, WindowFunction};
use twill_syntax::ast;
use twill_types::{Collation, Error, MysqlType, Result, Type, Value, bail, error};

use super::super::Session;
use super::super::coerce::type_constant;
use super::super::collate::Need;
use super::coerce::{decimal, fraction_of};
use super::expr::untyped_if_null;
use super::{call_of, class, collation_constant, integer, text_constant};

/// These are bound here, from other functions.
const COMPOSED: &str = "if ifnull coalesce nullif isnull greatest least field any_value abs floor ceil ceiling round \
    truncate mod binary convert date time pi collation charset";
/// Their literals decide the type of the result.
const TYPED_BY_LITERALS: &str = "round truncate convert time timestamp date_add date_sub adddate subdate timestampadd \
    addtime subtime timediff convert_tz from_unixtime unix_timestamp str_to_date sec_to_time maketime now sysdate \
    current_timestamp localtime localtimestamp utc_timestamp curtime current_time utc_time";

/// It shows six digits, and computes with all.
const PI_TYPE: Type =
    Type::Mysql(MysqlType::Float { is_double: true, digits: Some((8, 6)), is_unsigned: false });

pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

pub(super) fn wrong_count(name: &str) -> Error {
    error!(UNDEFINED_FUNCTION, "Incorrect parameter count in the call to native function '{name}'")
        .number(1582)
}

/// Those that the call gives.
fn written_params(function: &Function) -> &[Param] {
    let all = &function.signature.params[..];
    all.strip_suffix(&[Param::Exact(COLLATION)]).unwrap_or(all)
}

fn param_at(function: &Function, place: usize) -> Param {
    let params = written_params(function);
    params[place.min(params.len() - 1)]
}

impl Session<'_> {
    pub(super) fn mysql_call(&mut self, call: &ast::Call) -> Result<Expr> {
        let name = call.name.name.as_str();
        if let Some(own) = self.mysql_session_call(call)? {
            return Ok(own);
        }
        if let Some(result) = self.mysql_aggregate_call(call) {
            return result;
        }
        match (&call.over, WindowFunction::NAMED.iter().any(|(own, _)| *own == name)) {
            (Some(over), true) => return self.window_call(call, over),
            (None, false) if !call.star && !call.distinct => {}
            _ => bail!(SYNTAX_ERROR, "syntax error in the call of {name}"),
        }
        if name == "grouping" {
            return self.grouping(call);
        }
        let arguments = match is_among(TYPED_BY_LITERALS, name) || name.contains(' ') {
            true => self.without_lifting(|this| this.exprs(&call.arguments)),
            false => self.exprs(&call.arguments),
        };
        self.mysql_function(name, arguments?)
    }

    fn mysql_function(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        match (name, arguments.as_mut_slice()) {
            ("if", [condition, then, otherwise]) => {
                *condition = self.truth(condition.take())?;
                let ty = self.mysql_unify(vec![then, otherwise])?;
                Ok(untyped_if_null(Expr::new(ExprKind::Case(arguments), ty)))
            }
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
                self.scalar("coalesce", arguments).map(untyped_if_null)
            }
            ("nullif", [value, _]) if value.ty == Type::Unknown && value.as_constant().is_some() => {
                Ok(value.take())
            }
            ("nullif", [value, other]) => self.sharing(vec![value.take()], |this, value| {
                let (equal, value) = (
                    this.compare(CompareOp::Eq, value[0].clone(), other.take())?,
                    this.typed(value[0].clone())?,
                );
                let ty = value.ty;
                Ok(Expr::new(ExprKind::Case(vec![equal, Expr::null(ty), value]), ty))
            }),
            ("isnull", [value]) => self.typed(value.take()).map(Expr::null_test),
            ("greatest" | "least", [_, _, ..]) => self.extreme(name, arguments),
            ("field", [_, _, ..]) => self.field_place(arguments),
            ("any_value", [value]) => {
                self.level().loose_columns.extend(value.columns());
                Ok(value.take())
            }
            ("abs", [value]) => self.signed("abs", value.take()),
            ("floor" | "ceil" | "ceiling", [value]) => self.whole(name, value.take()),
            ("round", [value]) => self.at_digit("ROUND", value.take(), None),
            ("round" | "truncate", [value, digits]) => {
                self.at_digit(&name.to_uppercase(), value.take(), Some(digits.take()))
            }
            ("mod", [left, right]) => self.arithmetic("%", left.take(), right.take()),
            ("regexp_substr" | "regexp_instr", [_, _, ..]) | ("regexp_replace", [_, _, _, ..]) => {
                let (required, numbers): (_, &[_]) = match name {
                    "regexp_substr" => (2, &[1, 1]),
                    "regexp_instr" => (2, &[1, 1, 0]),
                    _ => (3, &[1, 0]),
                };
                let defaults = numbers.iter().copied().map(integer).chain([text_constant("")]);
                arguments.extend(defaults.skip(arguments.len() - required));
                self.mysql_scalar(name, arguments)
            }
            ("json_valid", [value])
                if !matches!(class(value), Class::Text | Class::Json | Class::Unknown) =>
            {
                let parts = vec![value.take().null_test(), Expr::null(Type::Bool), Expr::boolean(false)];
                Ok(Expr::new(ExprKind::Case(parts), Type::Bool))
            }
            ("collation" | "charset", [value]) => {
                let own = match class(value) {
                    Class::Text => self.collation_of([&*value], Need::Order)?.as_mysql(),
                    Class::Json => Collation::mysql_default().mysql_bin().as_mysql(),
                    _ => Collation::of_charset("binary")?.as_mysql(),
                };
                let (collation, charset) =
                    own.map_or(("utf8mb4_0900_bin", "utf8mb4"), |own| (own.name, own.charset));
                Ok(text_constant(if name == "charset" { charset } else { collation }))
            }
            ("pi", []) => Ok(Expr::constant(Value::Float(std::f64::consts::PI), PI_TYPE)),
            ("rand", [_]) => Err(Error::unsupported("RAND with a seed")),
            ("format", [_, _, _]) => Err(Error::unsupported("FORMAT with a locale")),
            ("binary", [value]) => self.binary(value.take()),
            ("lower" | "lcase" | "upper" | "ucase", [value]) if class(value) == Class::Binary => {
                self.binary(value.take())
            }
            ("hex", [value]) if class(value).is_number() => self.mysql_scalar("HEX", arguments),
            ("bin" | "oct" | "conv", [value, bases @ ..]) if is_bits(value) => {
                bases.iter_mut().take(1).for_each(|from| *from = integer(10));
                *value = self.coerce(value.take(), Type::NUMERIC)?;
                self.mysql_scalar(name, arguments)
            }
            ("convert", [value, charset]) => self.in_charset(value.take(), charset_of(charset)?),
            ("char using", [charset, _, ..]) => {
                let collation = charset_of(charset)?;
                let bytes = self.mysql_scalar("char", arguments.split_off(1))?;
                self.in_charset(bytes, collation)
            }
            _ if name.starts_with("json_") || name == "member of" => self.json_function(name, arguments),
            _ => self.temporal_function(name, arguments),
        }
    }

    /// NULL if any argument is.
    fn extreme(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        let has = |test: fn(Class) -> bool| arguments.iter().any(|own| test(class(own)));
        if has(|own| own == Class::Json) {
            return Err(Error::unsupported(format_args!("{name} of JSON values")));
        }
        if has(Class::has_date) && has(Class::is_string) {
            let has_time = has(|own| own == Class::Datetime);
            let ty =
                if has_time { Type::Timestamp(arguments.iter().map(fraction_of).max()) } else { Type::Date };
            arguments = arguments.into_iter().map(|own| self.coerce(own, ty)).collect::<Result<_>>()?;
        }
        let ty = self.mysql_unify(arguments.iter_mut().collect())?;
        self.sharing(arguments, |this, values| {
            let has_null = Expr::or(values.iter().cloned().map(Expr::null_test).collect());
            Ok(Expr::new(
                ExprKind::Case(vec![has_null, Expr::null(ty), this.scalar(name, values.to_vec())?]),
                ty,
            ))
        })
    }

    fn field_place(&mut self, mut arguments: Vec<Expr>) -> Result<Expr> {
        let all =
            |test: fn(Class) -> bool| arguments.iter().all(|own| own.ty == Type::Unknown || test(class(own)));
        if !all(Class::is_string) && !all(Class::is_exact) {
            arguments =
                arguments.into_iter().map(|own| self.coerce(own, Type::Float8)).collect::<Result<_>>()?;
        }
        let candidates = arguments.split_off(1);
        self.sharing(arguments, |this, wanted| {
            let mut parts = Vec::new();
            for (place, candidate) in (1..).zip(candidates) {
                parts.extend([this.compare(CompareOp::Eq, wanted[0].clone(), candidate)?, integer(place)]);
            }
            parts.push(integer(0));
            Ok(Expr::new(ExprKind::Case(parts), Type::Int8))
        })
    }

    /// Converts the arguments that are JSON values, as opposed to documents, whose text is parsed.
    fn json_function(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        let values = match name {
            "json_array" => (0..arguments.len()).step_by(1),
            "member of" => (0..1).step_by(1),
            "json_object" if arguments.len().is_multiple_of(2) => (1..arguments.len()).step_by(2),
            "json_set" | "json_insert" | "json_replace" | "json_array_append" if arguments.len() % 2 == 1 => {
                (2..arguments.len()).step_by(2)
            }
            "json_object" | "json_set" | "json_insert" | "json_replace" | "json_array_append" => {
                return Err(wrong_count(name));
            }
            _ => (0..0).step_by(1),
        };
        self.columns.1.are_used = true;
        for place in values {
            arguments[place] = self.json_value(arguments[place].take())?;
        }
        self.mysql_scalar(name, arguments)
    }

    /// A text becomes a JSON string.
    pub(super) fn json_value(&mut self, value: Expr) -> Result<Expr> {
        let value = self.typed(value)?;
        let ty = type_constant(value.ty);
        match class(&value) {
            Class::Json => self.coerce(value, Type::Jsonb),
            _ if matches!(value.ty, Type::TimestampTz(_)) => {
                self.coerce(value, Type::TIMESTAMP).and_then(|own| self.json_value(own))
            }
            _ => Ok(call_of("JSON VALUE", vec![value, ty], Type::Jsonb)),
        }
    }

    /// Settles what MySQL decides before it runs: whether the result has a time, and how many fractional digits.
    fn temporal_function(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        let time = |digits| Type::Mysql(MysqlType::Time(digits));
        let (result, digits) = match (name, arguments.as_mut_slice()) {
            ("date", [value]) => return self.coerce(value.take(), Type::Date),
            ("time", [value]) => return self.coerce(value.clone(), time(fraction_of(value))),
            ("timestamp", [value]) => {
                return self.coerce(value.clone(), Type::Timestamp(Some(fraction_of(value))));
            }
            ("date literal" | "time literal" | "timestamp literal", _) => {
                let kind = name.trim_end_matches(" literal");
                let value = self.temporal_function(kind, arguments)?;
                return match self.value_now(&value).filter(|own| !own.is_null()) {
                    Some(own) => Ok(Expr::constant(own, value.ty)),
                    None => Err(error!(INVALID_DATETIME_FORMAT, "Incorrect {kind} value").number(1525)),
                };
            }
            (
                "now" | "current_timestamp" | "localtime" | "localtimestamp" | "sysdate" | "utc_timestamp",
                [] | [_],
            )
            | ("curtime" | "current_time" | "utc_time", [] | [_]) => {
                let digits = match arguments.first().map(Expr::as_constant) {
                    None => 0,
                    Some(Some(&Value::Int(digits @ 0..=6))) => digits,
                    _ => {
                        return Err(error!(
                            INVALID_PARAMETER_VALUE,
                            "Too-big precision specified for '{name}'. Maximum is 6."
                        )
                        .number(1426));
                    }
                };
                (self.mysql_scalar(name, vec![integer(digits)])?, digits as u8)
            }
            ("adddate" | "subdate", [value, days]) => {
                let name = if name == "adddate" { "date_add" } else { "date_sub" };
                return self.temporal_function(name, vec![value.take(), days.take(), text_constant("day")]);
            }
            ("timestampadd", [unit, amount, value]) => {
                return self.temporal_function("date_add", vec![value.take(), amount.take(), unit.take()]);
            }
            ("date_add" | "date_sub", [value, amount, unit]) => {
                let unit = unit_of(unit)?;
                let own = if value.ty == Type::Unknown { Class::Text } else { class(value) };
                let digits = if own.is_temporal() { fraction_of(value) } else { 0 };
                let digits = digits.max(unit.fraction(fraction_of(amount)));
                let ty = match own {
                    Class::Date if !unit.has_time() => Type::Date,
                    Class::Time if !unit.has_date() => mysql::TIME,
                    _ if own.is_temporal() => Type::TIMESTAMP,
                    _ => Type::Text,
                };
                *value = self.coerce(value.take(), ty)?;
                if unit.is_whole() {
                    *amount = self.coerce(amount.take(), Type::Int8)?;
                }
                *amount = self.coerce(amount.take(), Type::Text)?;
                (self.mysql_scalar(name, arguments)?, digits)
            }
            ("extract" | "timestampdiff", [unit, ..]) => {
                unit_of(unit)?;
                return self.mysql_scalar(name, arguments);
            }
            ("str_to_date", [_, format]) => {
                let fields = match self.value_now(format) {
                    Some(Value::Text(format)) => {
                        format.split('%').skip(1).filter_map(|own| own.chars().next()).collect()
                    }
                    _ => "YHf".to_owned(),
                };
                let has = |letters: &str| fields.contains(|own| letters.contains(own));
                let (has_date, digits) = (has("YyMmbcDdejUuVvXxWwa"), if has("f") { 6 } else { 0 });
                let result = self.mysql_scalar(if has_date { name } else { "STR_TO_TIME" }, arguments)?;
                if has_date && !has("HhIiklprSsTf") {
                    return self.coerce(result, Type::Date);
                }
                (result, digits)
            }
            ("unix_timestamp", [value]) => {
                let digits = fraction_of(value);
                *value = self.coerce(value.take(), Type::TIMESTAMPTZ)?;
                let seconds = self.mysql_scalar(name, arguments)?;
                return self
                    .coerce(seconds, if digits == 0 { Type::Int8 } else { decimal(Some(digits.into())) });
            }
            (_, all) => {
                let counted = if name == "convert_tz" { &all[..all.len().min(1)] } else { all };
                let digits = counted.iter().map(fraction_of).max().unwrap_or(0);
                (self.mysql_scalar(name, arguments)?, digits)
            }
        };
        match result.ty {
            Type::TIMESTAMP => self.convert(result, Type::Timestamp(Some(digits)), false),
            mysql::TIME => self.convert(result, time(digits), false),
            _ => Ok(result),
        }
    }

    /// Calls the overload that takes the most arguments as they are.
    pub(super) fn mysql_scalar(&mut self, name: &str, mut arguments: Vec<Expr>) -> Result<Expr> {
        let Some(overloads) = mysql::functions(name) else {
            return Err(match name {
                _ if is_among(COMPOSED, name) || is_among(TYPED_BY_LITERALS, name) => wrong_count(name),
                _ if mysql::is_known(name) => Error::unsupported(format_args!("function {name}")),
                _ => error!(UNDEFINED_FUNCTION, "FUNCTION {name} does not exist").number(1305),
            });
        };
        let takes_count = |function: &&Function| {
            let count = written_params(function).len();
            count == arguments.len() || (function.signature.variadic && count < arguments.len())
        };
        let likeness = |function: &&Function| {
            let score = |(place, own): (usize, &Expr)| match param_at(function, place) {
                Param::Exact(ty) if Class::of(ty) == class(own) => 3,
                Param::Exact(ty) if Class::of(ty).has_date() && class(own).has_date() => 2,
                _ => 0,
            };
            arguments.iter().enumerate().map(score).sum::<usize>()
        };
        let function = overloads
            .all
            .iter()
            .rev()
            .filter(takes_count)
            .max_by_key(likeness)
            .ok_or_else(|| wrong_count(name))?;
        let is_text = |place: usize| param_at(function, place) == Param::Exact(Type::Text);
        let is_bytewise = overloads.takes_bytes
            && arguments
                .iter()
                .enumerate()
                .any(|(place, own)| is_text(place) && (class(own) == Class::Binary || is_bits(own)));
        for (place, argument) in arguments.iter_mut().enumerate() {
            let value = argument.take();
            *argument = match param_at(function, place) {
                _ if is_bytewise && is_text(place) => {
                    call_of("WIDEN", vec![self.coerce(value, Type::Bytea)?], Type::Text)
                }
                Param::Exact(Type::Jsonb)
                    if !matches!(
                        class(&value),
                        Class::Json | Class::Text | Class::Binary | Class::Unknown
                    ) =>
                {
                    let message = format!(
                        "Invalid data type for JSON data in argument {} to function {name}",
                        place + 1
                    );
                    return Err(error!(DATATYPE_MISMATCH, "{message}").number(3146));
                }
                Param::Exact(ty) if Class::of(ty).is_number() => {
                    self.coerce(super::arithmetic::unrounded(value), ty)?
                }
                Param::Exact(ty) => self.coerce(value, ty)?,
                _ => self.typed(value)?,
            };
        }
        if function.signature.params.last() == Some(&Param::Exact(COLLATION)) {
            let own =
                if is_bytewise { Collation::DEFAULT } else { self.collation_of(&arguments, Need::Equality)? };
            arguments.push(collation_constant(own));
        }
        let ty = function.signature.returns.unwrap_or_else(|| arguments[0].ty);
        let result = Expr::new(ExprKind::Call(function, arguments), ty);
        Ok(if is_bytewise && ty == Type::Text {
            call_of("NARROW", vec![result], Type::Bytea)
        } else {
            result
        })
    }
}

fn is_bits(value: &Expr) -> bool {
    matches!(value.ty, Type::Mysql(MysqlType::Bit(_)))
        || (class(value) == Class::Binary && value.as_constant().is_some())
}

fn keyword(argument: &Expr) -> &str {
    if let Some(Value::Text(word)) = argument.as_constant() { word } else { "" }
}

fn charset_of(argument: &Expr) -> Result<Collation> {
    Collation::of_charset(keyword(argument))
}

fn unit_of(argument: &Expr) -> Result<Unit> {
    Unit::named(keyword(argument))
}
