//! Chooses among the overloads of a function or operator, by PostgreSQL's rules.

use twill_functions::{Coercion, Param, Signature};
use twill_plan::{Expr, ExprKind};
use twill_types::{Error, Result, Type, Value, bail, error};

use super::Session;
use super::coerce::{Category, category, common_type, converts, is_preferred, named, type_constant};
use crate::columns::{builtin, internal};

pub(super) enum Mismatch {
    None,
    Several,
}

impl Mismatch {
    pub fn of_function(self, name: &str, arguments: &[Expr]) -> Error {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.base().to_string()).collect();
        let call = format!("function {name}({})", types.join(", "));
        let hint = "You might need to add explicit type casts.";
        match self {
            Self::None if twill_functions::is_unsupported(name) => Error::unsupported(call),
            Self::None => error!(UNDEFINED_FUNCTION, "{call} does not exist").hint(hint),
            Self::Several => error!(AMBIGUOUS_FUNCTION, "{call} is not unique").hint(hint),
        }
    }

    pub fn of_operator(self, symbol: &str, types: &[Type]) -> Error {
        let (last, first) = types.split_last().expect("an operator has operands");
        let left = first.first().map(|ty| format!("{} ", ty.base())).unwrap_or_default();
        let (operation, hint) =
            (format!("{left}{symbol} {}", last.base()), "You might need to add explicit type casts.");
        match self {
            Self::None => error!(UNDEFINED_FUNCTION, "operator does not exist: {operation}").hint(hint),
            Self::Several => error!(AMBIGUOUS_FUNCTION, "operator is not unique: {operation}").hint(hint),
        }
    }
}

fn param(signature: &Signature, place: usize) -> Param {
    signature.params[place.min(signature.params.len() - 1)]
}

fn exact_type(signature: &Signature, place: usize) -> Option<Type> {
    if let Param::Exact(ty) = param(signature, place) { Some(ty) } else { None }
}

fn accepts(signature: &Signature, types: &[Type]) -> bool {
    let count = signature.params.len();
    (types.len() == count || (signature.variadic && types.len() > count))
        && types.iter().enumerate().all(|(place, ty)| {
            exact_type(signature, place).is_none_or(|to| match to {
                Type::AnyElement => true,
                Type::AnyArray => *ty == Type::Unknown || ty.element().is_some(),
                _ => converts(*ty, to, Coercion::Implicit),
            })
        })
        && element_type(signature, types).is_some()
}

/// What `anyelement` stands for in a call, if its arguments agree. It is `Unknown` if none says.
fn element_type(signature: &Signature, types: &[Type]) -> Option<Type> {
    let element = |(place, ty): (usize, &Type)| match exact_type(signature, place)? {
        Type::AnyElement => Some(Expr::column(0, *ty)),
        Type::AnyArray => Some(Expr::column(0, ty.element().unwrap_or(*ty))),
        _ => None,
    };
    let all: Vec<_> = types.iter().enumerate().filter_map(element).collect();
    if all.iter().all(|expr| expr.ty == Type::Unknown) {
        return Some(Type::Unknown);
    }
    let ty = common_type(&all.iter().collect::<Vec<_>>(), "").ok()?;
    let is_exact = matches!(signature.name, "@>" | "<@" | "&&");
    let fits = |own: Type| {
        if is_exact && own != Type::Unknown {
            own.base() == ty.base()
        } else {
            converts(own, ty, Coercion::Implicit)
        }
    };
    let needs_array = signature.returns == Some(Type::AnyArray);
    (all.iter().all(|expr| fits(expr.ty)) && !(needs_array && matches!(ty, Type::Array(_)))).then_some(ty)
}

pub(super) fn resolve<T>(
    overloads: &'static [T],
    signature: impl Fn(&T) -> &Signature,
    arguments: &[Expr],
    is_operator: bool,
) -> Result<&'static T, Mismatch> {
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty.base()).collect();
    let mut candidates: Vec<_> =
        overloads.iter().filter(|overload| accepts(signature(overload), &types)).collect();
    let known: Vec<_> = (0..types.len()).filter(|place| types[*place] != Type::Unknown).collect();
    let unknown: Vec<_> = (0..types.len()).filter(|place| types[*place] == Type::Unknown).collect();
    let at = |candidate: &T, place: usize| exact_type(signature(candidate), place);
    // Beside an array, `||` means one of the array operators, and an untyped operand is an array too.
    if is_operator
        && types.iter().any(|ty| ty.element().is_some())
        && overloads.first().is_some_and(|first| signature(first).name == "||")
    {
        candidates.retain(|c| signature(c).returns == Some(Type::AnyArray));
        let arrays = |c: &T| (0..types.len()).filter(|place| at(c, *place) == Some(Type::AnyArray)).count();
        return candidates.into_iter().max_by_key(|c| arrays(c)).ok_or(Mismatch::None);
    }
    if is_operator
        && candidates.iter().any(|c| !signature(c).params.contains(&Param::Exact(Type::AnyArray)))
        && signature(candidates[0]).name == "||"
    {
        candidates.retain(|c| signature(c).returns != Some(Type::AnyArray));
    }
    // An operator first takes an untyped operand to be like the other one.
    if let ([place], true) = (known.as_slice(), is_operator)
        && let Some(alike) =
            candidates.iter().find(|c| (0..types.len()).all(|other| at(c, other) == Some(types[*place])))
    {
        return Ok(alike);
    }
    let mut keep_best = |score: &dyn Fn(&T) -> usize| {
        let best = candidates.iter().map(|candidate| score(candidate)).max();
        candidates.retain(|candidate| Some(score(candidate)) == best);
    };
    let count_known = |candidate: &T, test: &dyn Fn(Type, Type) -> bool| {
        known.iter().filter(|place| at(candidate, **place).is_some_and(|to| test(types[**place], to))).count()
    };
    keep_best(&|candidate| count_known(candidate, &|from, to| from == to));
    keep_best(&|candidate| {
        count_known(candidate, &|from, to| from == to || (is_preferred(to) && category(to) == category(from)))
    });

    // An untyped literal leans to a string, and otherwise needs all candidates to agree on a category.
    let leanings: Option<Vec<_>> = unknown
        .iter()
        .map(|place| {
            let categories: Vec<_> =
                candidates.iter().map(|candidate| at(candidate, *place).map(category)).collect();
            let string = Some(Category::String);
            let chosen = if categories.contains(&string) { string } else { *categories.first()? };
            (chosen == string || categories.iter().all(|other| *other == chosen)).then_some((*place, chosen))
        })
        .collect();
    for (place, chosen) in leanings.into_iter().flatten() {
        let score = |candidate: &T| {
            let ty = at(candidate, place);
            if ty.map(category) == chosen { 1 + usize::from(ty.is_some_and(is_preferred)) } else { 0 }
        };
        let best = candidates.iter().map(|candidate| score(candidate)).max();
        candidates.retain(|candidate| Some(score(candidate)) == best);
    }
    if let Some(first) = known
        .first()
        .filter(|first| candidates.len() > 1 && known.iter().all(|place| types[*place] == types[**first]))
    {
        let alike = vec![types[*first]; types.len()];
        let fitting: Vec<_> =
            candidates.iter().filter(|candidate| accepts(signature(candidate), &alike)).collect();
        if let [only] = fitting[..] {
            return Ok(only);
        }
    }
    match candidates[..] {
        [] => Err(Mismatch::None),
        [only] => Ok(only),
        _ => Err(Mismatch::Several),
    }
}

impl Session<'_> {
    /// Converts arguments for the chosen overload, and returns its result type.
    pub(super) fn pass_arguments(&mut self, signature: &Signature, arguments: &mut [Expr]) -> Result<Type> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        let is_typed =
            |(place, ty): &(usize, &Type)| param(signature, *place) == Param::Typed && **ty != Type::Unknown;
        let typed_fellow = types.iter().enumerate().find(is_typed).map(|(_, ty)| *ty);
        let is_polymorphic = |param: &Param| matches!(param, Param::Exact(Type::AnyElement | Type::AnyArray));
        let element = match signature.params.iter().filter(|param| is_polymorphic(param)).count() {
            0 => typed_fellow.or(types.first().copied()).unwrap_or(Type::Unknown),
            count => match element_type(signature, &types).filter(|ty| *ty != Type::Unknown) {
                Some(ty) => ty,
                None if count > 1 => Type::Text,
                None => bail!(
                    DATATYPE_MISMATCH,
                    "could not determine polymorphic type because input has type unknown"
                ),
            },
        };
        // Padding must not count when elements are compared.
        let element = match (element, signature.name) {
            (Type::Char(_), "@>" | "<@" | "&&" | "array_position" | "array_positions") => Type::Text,
            (Type::Char(None), name @ ("array_remove" | "array_replace")) => {
                return Err(Error::unsupported(format_args!("{name} for type character")));
            }
            _ => element,
        };
        let actual = |ty| match ty {
            Type::AnyElement => element,
            Type::AnyArray => element.array(),
            _ => ty,
        };
        for (place, argument) in arguments.iter_mut().enumerate() {
            let expr = argument.take();
            *argument = match param(signature, place) {
                Param::Exact(ty) => self.convert(expr, actual(ty), false)?,
                Param::Typed
                    if expr.ty == Type::Unknown
                        && let Some(ty) = typed_fellow =>
                {
                    self.convert(expr, ty, false).and_then(|expr| self.with_type(expr))?
                }
                Param::Typed => self.with_type(expr)?,
                Param::Any => self.typed(expr)?,
                Param::Printed => self.printed(expr)?,
                Param::Json => self.json_of(expr)?,
            };
        }
        let first = || if signature.params[0] == Param::Typed { types[0] } else { arguments[0].ty };
        Ok(signature.returns.map_or_else(first, actual))
    }

    pub(super) fn json_of(&mut self, expr: Expr) -> Result<Expr> {
        let function = &twill_functions::functions("to_json")[0];
        Ok(Expr::new(ExprKind::Call(function, vec![self.with_type(expr)?]), Type::Json))
    }

    fn with_type(&mut self, expr: Expr) -> Result<Expr> {
        let expr = named(self.typed(expr)?);
        let (ty, row) = (type_constant(expr.ty), Type::record([("", expr.ty), ("", Type::Int4)]));
        Ok(internal("ROW", vec![expr, ty], row))
    }

    /// The text that a client would see, which a cast gives for all but three types.
    fn printed(&mut self, expr: Expr) -> Result<Expr> {
        match expr.ty {
            Type::Bool => {
                let word = self.convert(expr, Type::Text, true)?;
                Ok(builtin("left", vec![word, Expr::constant(Value::Int(1), Type::Int4)]))
            }
            Type::Inet => Ok(internal("INET TEXT", vec![expr], Type::Text)),
            Type::Char(_) => self.convert(expr, Type::Char(None), false),
            _ => self.convert(expr, Type::Text, true),
        }
    }
}
