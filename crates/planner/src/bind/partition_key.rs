//! Binds the expressions that tables are partitioned by, and those of indexes.

use twill_catalog::{Catalog, KeyExpression, Object, Table, UserType};
use twill_functions::{Environment, Volatility};
use twill_plan::{Expr, ExprKind};
use twill_syntax::Dialect;
use twill_syntax::ast::{self, Sourced};
use twill_types::{Result, bail};

use super::collate::Need;
use super::scope::Clause;
use super::stored::table_binding;
use super::{Binder, Parameters, Session};
use crate::Namespace;
use crate::rewrite::Simplifier;

impl Binder<'_> {
    pub fn store_partition_key(self, source: &Sourced<ast::Expr>, table: &Table) -> Result<KeyExpression> {
        let mut session = Session::new(self, Parameters::None);
        session.bindings.push(table_binding(vec![table.name.clone()], table));
        let expr = session.partition_key(&source.node, table)?;
        check_immutable(&expr, "partition key expression")?;
        if expr.columns().is_empty() {
            bail!(INVALID_OBJECT_DEFINITION, "cannot use constant expression as partition key");
        }
        Ok(KeyExpression {
            collation: session.collation_of([&expr], Need::Order)?,
            sql: self.stored(source.text.clone(), session.bindings),
            ty: expr.ty,
            bound: Default::default(),
        })
    }
}

fn check_immutable(expr: &Expr, what: &str) -> Result<()> {
    if expr.any(&mut |part| {
        part.own_volatility() != Volatility::Immutable || matches!(part.kind, ExprKind::Subquery(_))
    }) {
        bail!(INVALID_OBJECT_DEFINITION, "functions in {what} must be marked IMMUTABLE");
    }
    Ok(())
}

impl Binder<'_> {
    /// An expression over one row that always gives the same value. `what` names its use in errors.
    pub fn store_row_expression(
        self,
        source: &Sourced<ast::Expr>,
        table: &Table,
        what: &str,
    ) -> Result<KeyExpression> {
        let mut session = Session::new(self, Parameters::None);
        session.bindings.push(table_binding(vec![table.name.clone()], table));
        let row = session.row_columns(table, &table.name);
        let item = session.row_item(0, &table.name, &row);
        let expr = session.in_level(vec![item], |this| {
            this.in_clause(Clause::RowExpression, |this| this.expr(&source.node))
        })?;
        let expr = session.typed(expr)?;
        check_immutable(&expr, what)?;
        let stored = KeyExpression {
            collation: session.collation_of([&expr], Need::Equality)?,
            sql: self.stored(source.text.clone(), session.bindings),
            ty: expr.ty,
            bound: Default::default(),
        };
        // Writers bind it again without a catalog.
        key_expression(table, &stored).map_err(|error| match error.state {
            twill_types::SqlState::UNDEFINED_OBJECT => twill_types::Error::unsupported(format!(
                "in this {what}, a type that no column of the table has"
            )),
            _ => error,
        })?;
        Ok(stored)
    }
}

impl Session<'_> {
    fn partition_key(&mut self, source: &ast::Expr, table: &Table) -> Result<Expr> {
        let row = self.row_columns(table, &table.name);
        let item = self.row_item(0, &self.bindings[0].written[0], &row);
        let expr =
            self.in_level(vec![item], |this| this.in_clause(Clause::PartitionKey, |this| this.expr(source)))?;
        self.typed(expr)
    }
}

/// A key's expression, in which a column's id is its position. It names nothing but the table, so it
/// needs no session.
pub fn key_expression<'a>(table: &Table, key: &'a KeyExpression) -> Result<&'a Expr> {
    let bind = || {
        let (mut expr, _) = bind_key(table, key)?;
        Simplifier { environment: &Environment::default(), params: None }.expr(&mut expr).map(|()| expr)
    };
    let bound = key.bound.get_or_init(|| Box::new(bind())).downcast_ref::<Result<Expr>>();
    bound.expect("only this function fills the slot").as_ref().map_err(Clone::clone)
}

/// The collation that a key has under the table's present columns.
pub fn key_collation(table: &Table, key: &KeyExpression) -> Result<twill_types::Collation> {
    bind_key(table, key)?.1
}

fn bind_key(table: &Table, key: &KeyExpression) -> Result<(Expr, Result<twill_types::Collation>)> {
    let (catalog, environment) = (&types_of(table), &Environment::default());
    let namespace = Namespace {
        catalog,
        database: 0,
        spans_databases: false,
        role: 0,
        row_security: true,
        search_path: &[],
        system_views: &[],
    };
    let binder =
        Binder { namespace, environment, host: None, time_zone_name: "UTC", dialect: Dialect::Postgres };
    Session::new(binder, Parameters::None).in_stored(&key.sql, |this| {
        let expr =
            this.partition_key(&twill_syntax::parse_expr(&key.sql.text, this.binder.dialect)?, table)?;
        let collation = this.collation_of([&expr], Need::Equality);
        Ok((expr, collation))
    })
}

/// The user's types and collations that a table has, which are those that its expressions can name.
fn types_of(table: &Table) -> Catalog {
    let mut catalog = Catalog::default();
    for ty in table.live_columns().map(|(_, column)| column.ty.element().unwrap_or(column.ty)) {
        if let Some(&id) = UserType::ids_in(ty).last().filter(|_| !ty.is_anonymous_record()) {
            catalog.put(Object::Type(UserType::new(id, table.schema, ty).into()));
        }
    }
    for collation in table.collations() {
        let own = twill_catalog::UserCollation {
            schema: table.schema,
            name: collation.id().to_string(),
            collation,
            comment: None,
        };
        catalog.put(Object::Collation(own.into()));
    }
    catalog
}
