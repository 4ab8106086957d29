//! Binds calls of the functions that extensions bring.

use twill_catalog::{Binding, Extension, Object};
use twill_plan::{Expr, ExprKind};
use twill_syntax::ast;
use twill_types::Result;

use super::Session;
use super::overload::resolve;
use super::respell::MentionKind;

impl Session<'_> {
    /// `None` unless the name leads to an extension's schema.
    pub(super) fn extension_call(&mut self, call: &ast::Call) -> Result<Option<Expr>> {
        let name = &call.name;
        let Some((extension, overloads)) = twill_functions::extension_functions(&name.name) else {
            return Ok(None);
        };
        let is_built_in = name.schema.is_none() && !twill_functions::functions(&name.name).is_empty();
        // Stored text keeps the extension by id. No other name has two empty parts.
        let written = vec![name.name.clone(), String::new(), String::new()];
        match self.bindings.iter().position(|binding| binding.written == written) {
            _ if is_built_in => return Ok(None),
            Some(place) => self.mention(name.offset, place, MentionKind::Function),
            None => {
                let namespace = self.binder.namespace;
                let found = namespace.catalog.find(Extension::namespace(namespace.database), extension.name);
                let schemas = name.schema.as_ref().map_or(namespace.search_path, std::slice::from_ref);
                let is_reached = |own: &&Object| {
                    schemas.iter().any(|name| namespace.usable_schema(name) == Some(own.schema()))
                };
                let Some(object) = found.filter(is_reached).map(Object::id) else { return Ok(None) };
                self.bindings.push(Binding {
                    written,
                    object,
                    columns: Vec::new(),
                    order: Vec::new(),
                    used: Vec::new(),
                });
            }
        }
        let mut arguments = self.exprs(&call.arguments)?;
        let function = resolve(overloads, |function| &function.signature, &arguments, false)
            .map_err(|mismatch| mismatch.of_function(&name.name, &arguments))?;
        let ty = self.pass_arguments(&function.signature, &mut arguments)?;
        Ok(Some(Expr::new(ExprKind::Call(function, arguments), ty)))
    }
}
