//! Binds the checks of domains. In a plan, a domain is just its base type.

use twill_catalog::{Domain, DomainCheck, Object, ObjectId, StoredSql};
use twill_plan::{CheckConstraint, Expr, ExprKind};
use twill_syntax::ast::{self, Sourced};
use twill_types::{Result, Type, Value};

use super::scope::{Clause, FromItem};
use super::{Binder, Parameters, Session, Target};
use crate::columns::internal;

impl Binder<'_> {
    pub fn store_domain_check(self, check: &Sourced<ast::Expr>, ty: Type) -> Result<StoredSql> {
        let mut session = Session::new(self, Parameters::None);
        session.domain_check(&check.node, Expr::null(ty))?;
        Ok(self.stored(check.text.clone(), session.bindings))
    }
}

fn value_item(value: Expr) -> FromItem {
    FromItem::of_targets(None, vec![Target { name: "value".into(), expr: value }])
}

impl<'a> Session<'a> {
    /// A domain's check or default, whatever its type.
    pub(super) fn domain_expr(&mut self, source: &ast::Expr, value: Expr) -> Result<Expr> {
        self.in_level(vec![value_item(value)], |this| this.expr(source))
    }

    fn domain_check(&mut self, source: &ast::Expr, value: Expr) -> Result<Expr> {
        self.in_level(vec![value_item(value)], |this| this.condition(Clause::Check, source))
    }

    fn domain(&self, id: ObjectId) -> Option<&'a Domain> {
        self.binder.namespace.catalog.get(id).and_then(Object::as_domain)
    }

    pub(super) fn domain_checks(&mut self, id: ObjectId, value: &Expr) -> Result<Vec<CheckConstraint>> {
        let checks = self.domain(id).into_iter().flat_map(|domain| &domain.checks);
        let bind = |DomainCheck { name, condition: sql, .. }: &DomainCheck| {
            let condition = self.stored_expr(sql, |this, source| this.domain_check(source, value.clone()))?;
            Ok(CheckConstraint { name: name.clone(), condition })
        };
        checks.map(bind).collect()
    }

    /// `None` unless the name is a domain's.
    pub(super) fn domain_cast(&mut self, input: &ast::Expr, name: &ast::TypeName) -> Result<Option<Expr>> {
        let known = self.bound_type(name).and_then(Object::as_domain);
        let Some(domain) = known.or_else(|| self.binder.namespace.domain(name)).filter(|_| !name.is_array)
        else {
            return Ok(None);
        };
        self.bind_type(name, domain.id);
        self.mention_type(name);
        let value = self.expr(input).and_then(|value| self.cast(value, domain.ty))?;
        let checked = self.sharing(vec![value], |this, value| {
            let fail = |what: &str, text: String| {
                internal(
                    what,
                    vec![Expr::constant(Value::text(text), Type::Text), value[0].clone()],
                    domain.ty,
                )
            };
            let mut parts = Vec::new();
            if domain.not_null {
                let message = format!("domain {} does not allow null values", domain.name);
                parts.extend([value[0].clone().null_test(), fail("NULL VIOLATION", message)]);
            }
            for CheckConstraint { name, condition } in this.domain_checks(domain.id, &value[0])? {
                let message =
                    format!("value for domain {} violates check constraint \"{name}\"", domain.name);
                parts.extend([condition.negated(), fail("CHECK VIOLATION", message)]);
            }
            parts.push(value[0].clone());
            Ok(Expr::new(ExprKind::Case(parts), domain.ty))
        });
        checked.map(Some)
    }
}
