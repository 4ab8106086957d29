//! Chooses among the overloads of a function or operator, by PostgreSQL's rules.

use twill_functions::{Coercion, Param, Signature};
use twill_plan::Expr;
use twill_types::{Error, Result, Type, Value, error};

use super::Session;
use super::coerce::{Category, category, converts, is_preferred};
use crate::columns::builtin;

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
            exact_type(signature, place).is_none_or(|to| converts(*ty, to, Coercion::Implicit))
        })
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
        for (place, argument) in arguments.iter_mut().enumerate() {
            let expr = argument.take();
            *argument = match param(signature, place) {
                Param::Exact(ty) => self.convert(expr, ty, false)?,
                Param::Any => self.typed(expr)?,
                Param::Printed => self.printed(expr)?,
                Param::Json => {
                    let expr = self.typed(expr)?;
                    self.convert(expr, Type::Jsonb, false)?
                }
            };
        }
        Ok(signature.returns.unwrap_or_else(|| arguments[0].ty))
    }

    /// The text that a client would see, which a cast gives for all but two types.
    fn printed(&mut self, expr: Expr) -> Result<Expr> {
        match expr.ty {
            Type::Bool => {
                let word = self.convert(expr, Type::Text, true)?;
                Ok(builtin("left", vec![word, Expr::constant(Value::Int(1), Type::Int4)]))
            }
            Type::Char(_) => self.convert(expr, Type::Char(None), false),
            _ => self.convert(expr, Type::Text, true),
        }
    }
}
