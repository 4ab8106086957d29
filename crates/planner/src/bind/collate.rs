//! Binds COLLATE, and spells out in the plan what a collation does to comparisons and functions.

use twill_catalog::{Binding, Object};
use twill_functions::{Aggregate, COLLATED_EXTREMES};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast::{self, ObjectName};
use twill_types::{Collation, CollationRules, Error, Result, Type, bail, error};

use super::Session;
use super::respell::MentionKind;
use crate::collation::{Derivation, call_under, sort_key};

/// They look for a part of a text or an array by its bytes.
const SEARCHES: [&str; 23] = [
    "~",
    "~*",
    "!~",
    "!~*",
    "~~*",
    "!~~*",
    "^@",
    "@>",
    "<@",
    "&&",
    "strpos",
    "position",
    "replace",
    "split_part",
    "starts_with",
    "string_to_array",
    "string_to_table",
    "array_position",
    "array_positions",
    "array_remove",
    "array_replace",
    "hashtext",
    "hashtextextended",
];

/// What a comparison must tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Equality,
    Order,
}

impl Need {
    pub fn of(symbol: &str) -> Self {
        if matches!(symbol, "=" | "<>") { Self::Equality } else { Self::Order }
    }
}

pub fn check_collatable(ty: Type) -> Result<()> {
    if !ty.is_collatable() {
        bail!(DATATYPE_MISMATCH, "collations are not supported by type {}", ty.base());
    }
    Ok(())
}

impl Session<'_> {
    pub(super) fn collate(&mut self, input: &ast::Expr, name: &ObjectName) -> Result<Expr> {
        let value = self.expr(input).and_then(|value| self.typed(value))?;
        if value.ty == Type::NodeTree {
            return Ok(value);
        }
        check_collatable(value.ty)?;
        let (collation, ty) = (self.collation_named(name)?, value.ty);
        self.columns.1.are_used = true;
        Ok(call_under("COLLATE", vec![value], collation, ty))
    }

    /// Stored text keeps a user's collation by id. No relation's name has an empty part.
    fn collation_named(&mut self, name: &ObjectName) -> Result<Collation> {
        let (written, namespace) = (vec![name.to_string(), String::new()], self.binder.namespace);
        if let Some(place) = self.bindings.iter().position(|binding| binding.written == written) {
            self.mention(name.offset, place, MentionKind::Type);
            let found = namespace.catalog.get(self.bindings[place].object).and_then(Object::as_collation);
            return found.map(|own| own.collation).ok_or_else(|| {
                Error::unsupported(format_args!("inside an index's expression, collation \"{name}\""))
            });
        }
        let collation = namespace.collation(name)?;
        if namespace.catalog.get(collation.id()).is_some_and(|own| own.as_collation().is_some()) {
            let object = collation.id();
            self.bindings.push(Binding {
                written,
                object,
                columns: Vec::new(),
                order: Vec::new(),
                used: Vec::new(),
            });
        }
        Ok(if collation.is_default() { self.default_collation } else { collation })
    }

    /// Whether anything in the statement so far departs from code points and simple case mapping.
    pub(super) fn has_collations(&self) -> bool {
        // Text that is bound only to be printed keeps its own form.
        (self.columns.1.are_used || self.default_collation != Collation::DEFAULT) && self.mentions.is_none()
    }

    /// The one that values are used under together.
    pub(super) fn collation_of<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr> + Clone,
        need: Need,
    ) -> Result<Collation> {
        let any = |test: fn(&Type) -> bool| exprs.clone().into_iter().any(|expr| test(&expr.ty));
        if !self.has_collations() || !any(|ty| ty.contains(&Type::is_string)) {
            return Ok(Collation::DEFAULT);
        }
        self.settled_collation(self.columns.joint_derivation(exprs.clone()), need).map(|found| {
            match found.is_default() && any(|ty| *ty == Type::Name) {
                true => Collation::DEFAULT,
                false => found,
            }
        })
    }

    pub(super) fn settled_collation(&self, derivation: Derivation, need: Need) -> Result<Collation> {
        let name = |own: Collation| {
            self.binder.namespace.catalog.collation_name(own.id()).map_or("", |(_, name)| name)
        };
        match derivation {
            Derivation::Default => Ok(self.default_collation),
            Derivation::Implicit(own) | Derivation::Explicit(own) => Ok(own),
            Derivation::Conflict(a, b) if self.binder.dialect.is_mysql() => super::mysql::prevailing(a, b),
            Derivation::Mismatch(a, b) if self.binder.dialect.is_mysql() => {
                Err(super::mysql::illegal_mix(a, b))
            }
            Derivation::Conflict(a, b)
                if need == Need::Equality && a.is_deterministic() && b.is_deterministic() =>
            {
                Ok(a)
            }
            Derivation::Conflict(a, b) if b == Collation::DEFAULT => match a.is_linguistic() {
                true => Err(Error::unsupported("comparing a row value that has a collated field")),
                false => Ok(a),
            },
            Derivation::Conflict(a, b) => Err(error!(
                INDETERMINATE_COLLATION,
                "could not determine which collation to use: \"{}\" or \"{}\"",
                name(a),
                name(b)
            )
            .hint("Use the COLLATE clause to set the collation explicitly.")),
            Derivation::Mismatch(a, b) => bail!(
                COLLATION_MISMATCH,
                "collation mismatch between explicit collations \"{}\" and \"{}\"",
                name(a),
                name(b)
            ),
        }
    }

    /// The collation whose keys must stand for the values, if their own bytes will not do.
    pub(super) fn key_collation<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr> + Clone,
        need: Need,
    ) -> Result<Option<Collation>> {
        let own = self.collation_of(exprs, need)?;
        Ok(Some(own).filter(|own| own.is_linguistic() && (need == Need::Order || !own.is_deterministic())))
    }

    /// Values of one type, in the form that compares as they should.
    pub(super) fn keyed<const N: usize>(&self, values: [Expr; N], need: Need) -> Result<[Expr; N]> {
        Ok(match self.key_collation(&values, need)? {
            Some(collation) => values.map(|value| sort_key(value, collation)),
            None => values,
        })
    }

    /// Refuses what would search by bytes where equal texts can differ in them.
    pub(super) fn check_searchable(&self, name: &str, arguments: &[Expr]) -> Result<()> {
        let is_search = SEARCHES.contains(&name) || name.starts_with("regexp_") || name.ends_with("~~");
        if self.has_collations() && is_search && self.key_collation(arguments, Need::Equality)?.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "nondeterministic collations are not supported for {name}");
        }
        Ok(())
    }

    /// The form that a call of a function or operator takes under its arguments' collation.
    pub(super) fn under_collation(&mut self, call: Expr) -> Result<Expr> {
        let ExprKind::Call(function, arguments) = &call.kind else { return Ok(call) };
        if !self.has_collations() || !arguments.iter().any(|argument| argument.ty.is_collatable()) {
            return Ok(call);
        }
        let name = function.signature.name;
        let recasing = || {
            let own = self.collation_of(arguments, Need::Order);
            own.map(|own| Some(own).filter(|own| own.get().rules != CollationRules::Simple))
        };
        let under = |own, name: &str| call_under(&name.to_uppercase(), arguments.clone(), own, call.ty);
        Ok(match name {
            "~~" | "like" | "!~~" if let Some(own) = self.key_collation(arguments, Need::Equality)? => {
                super::expr::negated_if(name == "!~~", under(own, "like"))
            }
            _ if let Err(refusal) = self.check_searchable(name, arguments) => return Err(refusal),
            "lower" | "upper" | "initcap" | "casefold" if let Some(own) = recasing()? => under(own, name),
            "~~*" | "!~~*" if let Some(own) = recasing()? => {
                let lower = |side: &Expr| call_under("LOWER", vec![side.clone()], own, Type::Text);
                let sides = arguments.iter().map(lower).collect();
                self.plain_operator(name.trim_end_matches('*'), sides)?
            }
            "least" | "greatest" if let Some(own) = self.key_collation(arguments, Need::Order)? => {
                under(own, name)
            }
            "array_sort" if self.key_collation(arguments, Need::Order)?.is_some() => {
                return Err(Error::unsupported("array_sort under a linguistic collation"));
            }
            _ => call,
        })
    }

    /// The same for an aggregate, which may get another argument.
    pub(super) fn aggregate_under_collation(
        &self,
        function: &'static Aggregate,
        arguments: &mut Vec<Expr>,
        is_distinct: bool,
    ) -> Result<&'static Aggregate> {
        let name = function.signature.name;
        if let Some(place) = ["min", "max"].iter().position(|own| *own == name) {
            let Some(own) = self.key_collation(&arguments[..], Need::Order)? else { return Ok(function) };
            arguments.push(Expr::constant(own.to_value(), Type::Int4));
            return Ok(&COLLATED_EXTREMES[place]);
        }
        let need = match name {
            "rank" | "dense_rank" | "percent_rank" | "cume_dist" => Need::Order,
            _ if name == "mode" || (is_distinct && name != "count") => Need::Equality,
            _ => return Ok(function),
        };
        for argument in arguments {
            if self.key_collation([&*argument], need)?.is_some() {
                return Err(Error::unsupported(format_args!("this use of {name} under that collation")));
            }
        }
        Ok(function)
    }
}
