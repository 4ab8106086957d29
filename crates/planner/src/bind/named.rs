//! Puts named arguments in their places, and fills in the defaults of those that are left out.

use std::borrow::Cow;

use twill_functions::{NamedParameter, Signature};
use twill_syntax::ast::{self, ExprKind as Ast};
use twill_types::{Result, bail};

pub(super) fn has_overload(name: &str, count: usize) -> bool {
    let fits = |signature: &Signature| {
        signature.params.len() == count || (signature.variadic && signature.params.len() < count)
    };
    twill_functions::functions(name).iter().any(|own| fits(&own.signature))
        || twill_functions::table_functions(name).iter().any(|own| fits(&own.signature))
        || twill_functions::aggregates(name).iter().any(|own| fits(&own.signature))
}

pub(super) fn positional(call: &ast::Call) -> Result<Cow<'_, ast::Call>> {
    let name = &call.name.name;
    if call.names.is_empty() && has_overload(name, call.arguments.len()) {
        return Ok(Cow::Borrowed(call));
    }
    let mut names: Vec<_> = call.names.iter().map(|name| &name.text).collect();
    names.sort_unstable();
    if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        bail!(SYNTAX_ERROR, "argument name \"{}\" used more than once", pair[0]);
    }
    match twill_functions::parameter_lists(name).find_map(|list| arranged(call, &list)) {
        Some(arguments) => Ok(Cow::Owned(ast::Call { arguments, names: Vec::new(), ..call.clone() })),
        None if call.names.is_empty() => Ok(Cow::Borrowed(call)),
        None => bail!(UNDEFINED_FUNCTION, "function {name} with these named arguments does not exist"),
    }
}

/// As many arguments as the shortest overload takes that has all of those given.
fn arranged(call: &ast::Call, list: &[NamedParameter]) -> Option<Vec<ast::Expr>> {
    let (unnamed, named) = call.arguments.split_at(call.arguments.len() - call.names.len());
    let mut given: Vec<_> = unnamed.iter().map(Some).collect();
    for (name, value) in call.names.iter().zip(named) {
        let place =
            list.iter().position(|own| own.name == name.text).filter(|place| *place >= unnamed.len())?;
        given.resize(given.len().max(place + 1), None);
        given[place] = Some(value);
    }
    let count = (given.len()..=list.len()).find(|count| has_overload(&call.name.name, *count))?;
    given.resize(count, None);
    let default = |own: &NamedParameter| {
        Some(ast::Expr { kind: Ast::String(own.default?.into()), offset: call.name.offset })
    };
    given.into_iter().zip(list).map(|(value, own)| value.cloned().or_else(|| default(own))).collect()
}
