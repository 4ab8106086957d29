//! Binds the constraints of domains. In a plan a domain is just its base type, and a value is checked
//! where it is cast, read from JSON or written to a table.

use std::sync::Arc;

use twill_catalog::{Column, Domain, Object, ObjectId, StoredSql};
use twill_plan::{CheckConstraint, ColumnId, DomainRules, Expr, ExprKind, SubqueryKind};
use twill_syntax::ast::{self, Sourced};
use twill_types::{DomainUse, Error, Result, Type};

use super::coerce::type_constant;
use super::scope::{Clause, FromItem};
use super::{Binder, Parameters, Session, Target};
use crate::collation::{Derivation, call_under};
use crate::columns::{Columns, internal, rename};

/// Whether constraints that are NOT VALID count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    New,
    Stored,
}

impl Binder<'_> {
    pub fn store_domain_check(self, check: &Sourced<ast::Expr>, ty: Type) -> Result<StoredSql> {
        let mut session = Session::new(self, Parameters::None);
        session.domain_check(&check.node, Expr::null(ty))?;
        Ok(self.stored(check.text.clone(), session.bindings))
    }

    /// What the values that a column already holds must meet.
    pub fn stored_rules(self, ty: Type, domain: Option<DomainUse>) -> Result<DomainRules> {
        Session::new(self, Parameters::None).rules(ty, domain, Rows::Stored)
    }
}

/// A column's value after its type's rows have gained or lost fields.
pub fn reshaped(position: usize, from: Type, to: Type) -> Expr {
    internal("RESHAPE", vec![Expr::column(position, from), type_constant(from), type_constant(to)], to)
}

fn value_item(value: Expr) -> FromItem {
    FromItem::of_targets(None, vec![Target { name: "value".into(), expr: value }])
}

/// Whether a check of [`Session::column_check`] is about one of these columns.
pub(super) fn checks_one_of(check: &CheckConstraint, columns: &[ColumnId]) -> bool {
    check.name.is_empty() && check.condition.columns().iter().all(|id| columns.contains(id))
}

impl<'a> Session<'a> {
    pub(super) fn domain_check(&mut self, source: &ast::Expr, value: Expr) -> Result<Expr> {
        self.in_level(vec![value_item(value)], |this| this.condition(Clause::Check, source))
    }

    fn domain(&self, id: ObjectId) -> Option<&'a Domain> {
        self.binder.namespace.catalog.get(id).and_then(Object::as_domain)
    }

    pub(super) fn domain_default(&self, column: &Column) -> Option<&'a StoredSql> {
        self.domain(column.domain.filter(|own| !own.is_array && column.generated.is_none())?.id)?
            .default
            .as_ref()
    }

    fn rules(&mut self, ty: Type, declared: Option<DomainUse>, rows: Rows) -> Result<DomainRules> {
        let mut rules = DomainRules::default();
        if let Some(domain) = declared.filter(|own| !own.is_array).and_then(|own| self.domain(own.id)) {
            rules = self.rules(ty, domain.base, rows)?;
            (rules.name, rules.not_null) = (domain.name.clone(), rules.not_null || domain.not_null.is_some());
            for check in domain.checks.iter().filter(|check| rows == Rows::New || !check.not_valid) {
                let value = self.columns.add("VALUE", ty);
                if !domain.collation.is_default() {
                    self.columns.set_derivation(value, Derivation::Implicit(domain.collation));
                }
                let mut condition = self.stored_expr(&check.condition, |this, source| {
                    this.domain_check(source, Expr::column(value, ty))
                })?;
                if condition.has_subquery() {
                    return Err(Error::unsupported("a check that reuses a volatile or very large operand"));
                }
                rename(&mut condition, &|_| 0);
                rules.checks.push(CheckConstraint { name: check.name.clone(), condition });
            }
        } else if let Some(element) = ty.element() {
            let own = self.rules(element, declared.map(|own| DomainUse { is_array: false, ..own }), rows)?;
            rules.elements = (!own.is_empty()).then(|| Box::new(own));
        } else if let Some(definition) = ty.definition() {
            for (place, (_, field)) in definition.fields.iter().enumerate() {
                let own = self.rules(*field, definition.domain_of(place), rows)?;
                rules.fields.extend((!own.is_empty()).then_some((place, own)));
            }
        }
        Ok(DomainRules { domain: declared, ..rules })
    }

    /// Holds a value to a domain, and to those of its type's fields.
    pub(super) fn checked(&mut self, value: Expr, domain: Option<DomainUse>) -> Result<Expr> {
        let (rules, ty) = (self.rules(value.ty, domain, Rows::New)?, value.ty);
        if rules.is_empty() && domain.is_none() {
            return Ok(value);
        }
        Ok(Expr::new(ExprKind::Checked(Box::new(value), Arc::new(rules)), ty))
    }

    pub(super) fn cast_to_domain(&mut self, value: Expr, domain: Option<DomainUse>) -> Result<Expr> {
        let (ty, value) = (value.ty, self.checked(value, domain)?);
        match domain.and_then(|own| self.domain(own.id)).map(|own| own.collation) {
            Some(collation) if !collation.is_default() => {
                self.columns.1.are_used = true;
                Ok(call_under("COLLATE", vec![value], collation, ty))
            }
            _ => Ok(value),
        }
    }

    /// It raises its own error, and so has no name.
    pub(super) fn column_check(&mut self, column: &Column, id: ColumnId) -> Result<Option<CheckConstraint>> {
        let value = self.checked(self.columns.expr(id), column.domain)?;
        let has_rules = matches!(&value.kind, ExprKind::Checked(_, rules) if !rules.is_empty());
        let passes = ExprKind::Case(vec![value.null_test(), Expr::null(Type::Bool), Expr::boolean(true)]);
        Ok(has_rules
            .then(|| CheckConstraint { name: String::new(), condition: Expr::new(passes, Type::Bool) }))
    }
}

impl Columns {
    /// The domain that a value is known to be of.
    pub fn domain_of(&self, value: &Expr) -> Option<DomainUse> {
        let shared = |values: &[Expr]| {
            let first = self.domain_of(values.first()?);
            first.filter(|_| values[1..].iter().all(|other| self.domain_of(other) == first))
        };
        match &value.kind {
            ExprKind::Checked(_, rules) => rules.domain,
            ExprKind::Column(id) => self.2.get(id).copied(),
            ExprKind::Coalesce(values) => shared(values),
            ExprKind::Subquery(own) if let SubqueryKind::Scalar(id) = own.kind => self.2.get(&id).copied(),
            ExprKind::Call(function, operands) => match function.signature.name {
                "COLLATE" => self.domain_of(&operands[0]),
                "FIELD" => {
                    operands[0].ty.definition()?.domain_of(operands[1].as_constant()?.as_int() as usize)
                }
                "ARRAY" => shared(operands).map(|own| DomainUse { is_array: true, ..own }),
                "ELEMENT" => self
                    .domain_of(&operands[0])
                    .filter(|own| own.is_array)
                    .map(|own| DomainUse { is_array: false, ..own }),
                _ => None,
            },
            _ => None,
        }
    }
}
