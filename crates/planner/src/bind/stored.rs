//! Binds the SQL that the catalog stores: views, defaults and checks.

use std::sync::Arc;

use twill_catalog::{Binding, Catalog, Column, Object, StoredSql, Table};
use twill_functions::Environment;
use twill_plan::{CheckConstraint, ColumnId, Expr, OutputColumn};
use twill_syntax::ast::{self, Sourced};
use twill_types::{Error, Result, Type, bail};

use super::scope::Clause;
use super::{Binder, Parameters, Session};
use crate::rewrite::Simplifier;

const MAX_VIEW_DEPTH: usize = 100;

/// A table's defaults and checks, for writing rows without a plan. A column's id is its position.
pub struct TableExprs {
    /// A generated column's is its expression, which reads the other columns.
    pub defaults: Vec<Expr>,
    pub checks: Vec<CheckConstraint>,
    /// The size of the frame that they need.
    pub column_count: usize,
}

pub(super) fn binding_of(written: Vec<String>, object: &Object, catalog: &Catalog) -> Binding {
    match object {
        Object::Child(child) => Binding {
            object: child.id,
            order: child.order.clone(),
            ..table_binding(written, catalog.table(child.table).expect("a child goes with its table"))
        },
        Object::Table(table) => table_binding(written, table),
        Object::View(view) => {
            let columns = view.columns.iter().map(|(name, _)| Some(name.clone())).collect();
            Binding { written, object: view.id, columns, order: Vec::new(), used: Vec::new() }
        }
        _ => {
            Binding { written, object: object.id(), columns: Vec::new(), order: Vec::new(), used: Vec::new() }
        }
    }
}

pub(super) fn table_binding(written: Vec<String>, table: &Table) -> Binding {
    let columns = table.columns.iter().map(|column| (!column.dropped).then(|| column.name.clone())).collect();
    Binding { written, object: table.id, columns, order: table.order.clone(), used: Vec::new() }
}

/// With the domain that its values are of.
type ViewColumn = (OutputColumn, Option<twill_types::DomainUse>);

impl Binder<'_> {
    pub fn stored(self, text: String, bindings: Vec<Binding>) -> StoredSql {
        StoredSql {
            text,
            bindings,
            grouped_keys: Vec::new(),
            time_zone: self.time_zone_name.to_owned(),
            formats: self.environment.style.formats,
            written_at: self.environment.transaction_start,
            dialect: self.dialect,
            collation: self.default_collation(),
        }
    }

    pub fn store_query(self, query: &Sourced<ast::Query>) -> Result<(StoredSql, Vec<ViewColumn>)> {
        let mut session = Session { is_stored: true, ..Session::new(self, Parameters::None) };
        let relation = session.settled_query(&query.node)?;
        let outputs =
            relation.outputs.iter().map(|own| (own.output(), session.columns.domain_of(&own.expr))).collect();
        let stored = self.stored(query.text.clone(), session.bindings);
        Ok((StoredSql { grouped_keys: session.grouped_keys, ..stored }, outputs))
    }

    /// Fails unless a view's query still gives the columns that it was made with.
    pub fn check_view(self, view: &twill_catalog::View) -> Result<()> {
        let relation = Session::new(self, Parameters::None).in_stored(&view.query, |this| {
            this.settled_query(&twill_syntax::parse_query(&view.query.text, this.binder.dialect)?)
        })?;
        if !relation.outputs.iter().map(|output| output.expr.ty).eq(view.columns.iter().map(|(_, ty)| *ty)) {
            bail!(INVALID_TABLE_DEFINITION, "the columns of view \"{}\" would change", view.name);
        }
        Ok(())
    }

    /// A view's columns, as a table would have them.
    pub fn view_columns(self, view: &twill_catalog::View) -> Result<Vec<Column>> {
        Session::new(self, Parameters::None).in_stored(&view.query, |this| {
            let relation =
                this.settled_query(&twill_syntax::parse_query(&view.query.text, this.binder.dialect)?)?;
            let column = |(place, (name, ty)): (usize, &(String, Type))| {
                let mut column = Column::new(name.clone(), *ty);
                column.domain = view.domains.get(&place).copied();
                if ty.is_collatable() {
                    column.collation =
                        this.collation_of([&relation.outputs[place].expr], super::collate::Need::Order)?;
                }
                Ok(column)
            };
            view.columns.iter().enumerate().map(column).collect()
        })
    }

    pub fn store_default(self, default: &Sourced<ast::Expr>, column: &Column) -> Result<StoredSql> {
        let mut session = Session::new(self, Parameters::None);
        session.default_from(&default.node, column)?;
        Ok(self.stored(default.text.clone(), session.bindings))
    }

    /// The table is the first binding.
    pub fn store_check(self, check: &Sourced<ast::Expr>, table: &Table) -> Result<StoredSql> {
        let mut session = Session::new(self, Parameters::None);
        session.bindings.push(table_binding(vec![table.name.clone()], table));
        let row = session.row_columns(table, &table.name);
        session.check_from(&check.node, &row)?;
        Ok(self.stored(check.text.clone(), session.bindings))
    }

    pub fn table_exprs(self, table: &Table) -> Result<TableExprs> {
        let mut session = Session::new(self, Parameters::None);
        let row = session.row_columns(table, &table.name);
        let mut defaults =
            table.columns.iter().map(|column| session.default(column)).collect::<Result<Vec<_>>>()?;
        for (position, generated) in table.generated_columns() {
            defaults[position] = session.generated(&table.columns[position], generated, &row)?;
        }
        let mut checks = session.checks(table, &row)?;
        let simplifier = Simplifier { environment: self.environment, params: None };
        // An error here belongs to the rows that use the expression, and there may be none.
        for expr in defaults.iter_mut().chain(checks.iter_mut().map(|check| &mut check.condition)) {
            let mut simple = expr.clone();
            if simplifier.expr(&mut simple).is_ok() {
                *expr = simple;
            }
        }
        let mut all = defaults.iter().chain(checks.iter().map(|check| &check.condition));
        if all.any(Expr::has_subquery) {
            return Err(Error::unsupported(
                "a default or check that reuses a volatile or very large operand",
            ));
        }
        Ok(TableExprs { defaults, checks, column_count: session.columns.0.len() })
    }

    /// The new value of a column whose type changes, in terms of the old row.
    pub fn conversion(
        self,
        table: &Table,
        position: usize,
        to: Type,
        using: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let mut session = Session::new(self, Parameters::None);
        session.bindings.push(table_binding(vec![table.name.clone()], table));
        let row = session.row_columns(table, &table.name);
        let item = session.row_item(0, &table.name, &row);
        let value = match using {
            Some(using) => {
                session.in_level(vec![item], |this| this.in_clause(Clause::Check, |this| this.expr(using)))?
            }
            None => session.columns.expr(row[position]),
        };
        session.assign(value, &Column::new(table.columns[position].name.clone(), to))
    }

    /// An argument of EXECUTE.
    pub fn constant(self, source: &ast::Expr, ty: Type) -> Result<Expr> {
        Session::new(self, Parameters::None).default_from(source, &Column::new("parameter".to_owned(), ty))
    }
}

impl<'a> Session<'a> {
    /// Finds a relation, and its place in the bindings.
    pub(super) fn relation(&mut self, name: &ast::ObjectName, writes: bool) -> Result<(&'a Object, usize)> {
        let qualifier =
            name.database.as_ref().filter(|_| self.binder.dialect.is_mysql()).or(name.schema.as_ref());
        let written: Vec<_> = qualifier.into_iter().chain([&name.name]).cloned().collect();
        let namespace = self.binder.namespace;
        let place = match self.bindings.iter().position(|binding| binding.written == written) {
            Some(place) if name.database.is_none() || self.stored_depth > 0 => place,
            _ => {
                self.bindings.push(binding_of(written, namespace.relation(name)?, namespace.catalog));
                self.bindings.len() - 1
            }
        };
        let object = namespace.catalog.get(self.bindings[place].object);
        let object = object.ok_or_else(|| Error::internal(format!("\"{name}\" is gone")))?;
        self.note_relation(object.lock_id(), writes);
        self.note_named(place, writes);
        self.mention(name.offset, place, super::respell::MentionKind::Relation(None));
        Ok((object, place))
    }

    /// The rows of a table or a child. With ONLY, one that has children has none.
    pub(super) fn rows_of(&self, object: &Object, name: &ast::ObjectName) -> Arc<Table> {
        let catalog = self.binder.namespace.catalog;
        let mut table = catalog.rows_of(object).expect("it is a table or a child");
        if name.only && catalog.has_children(object) {
            Arc::make_mut(&mut table).slice = Some(Arc::default());
        }
        table
    }

    /// Binds stored text, which sees its own names and nothing of the statement around it.
    pub(super) fn in_stored<T>(
        &mut self,
        sql: &StoredSql,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.stored_depth >= MAX_VIEW_DEPTH {
            bail!(STATEMENT_TOO_COMPLEX, "views are nested more than {MAX_VIEW_DEPTH} deep");
        }
        let style = sql.style()?;
        let written = Environment {
            style,
            transaction_start: sql.written_at,
            statement_start: sql.written_at,
            interrupt: None,
        };
        let outer = (std::mem::take(&mut self.levels), std::mem::take(&mut self.ctes));
        let bindings = std::mem::replace(&mut self.bindings, sql.bindings.clone());
        let written = self.written.replace(written);
        let named = std::mem::take(&mut self.guard.named);
        let collation = std::mem::replace(&mut self.default_collation, sql.collation);
        let dialect = std::mem::replace(&mut self.binder.dialect, sql.dialect);
        self.stored_depth += 1;
        let result = work(self);
        self.binder.dialect = dialect;
        self.default_collation = collation;
        self.stored_depth -= 1;
        self.guard.named = named;
        ((self.levels, self.ctes), self.bindings, self.written) = (outer, bindings, written);
        result.map_err(Error::without_position)
    }

    pub(super) fn stored_expr(
        &mut self,
        sql: &StoredSql,
        bind: impl FnOnce(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        self.in_stored(sql, |this| bind(this, &twill_syntax::parse_expr(&sql.text, this.binder.dialect)?))
    }

    pub(super) fn default(&mut self, column: &Column) -> Result<Expr> {
        let Some(sql) = column.default.as_ref().or(self.domain_default(column)) else {
            return Ok(Expr::null(column.ty));
        };
        self.stored_expr(sql, |this, source| this.default_from(source, column))
    }

    pub(super) fn default_from(&mut self, source: &ast::Expr, column: &Column) -> Result<Expr> {
        let value =
            self.in_level(Vec::new(), |this| this.in_clause(Clause::Default, |this| this.expr(source)))?;
        self.assign(value, column).map_err(|error| error.at(source.offset))
    }

    /// A table's checks on a row, in the order of their names, as PostgreSQL tests them.
    pub(super) fn checks(&mut self, table: &Table, row: &[ColumnId]) -> Result<Vec<CheckConstraint>> {
        let mut checks = Vec::new();
        // A check on one child is tested once the row's partition is known.
        for check in table.checks.iter().filter(|check| check.child.is_none() && !check.not_enforced) {
            let condition =
                self.stored_expr(&check.condition, |this, source| this.check_from(source, row))?;
            checks.push(CheckConstraint { name: check.name.clone(), condition });
        }
        checks.sort_by(|a, b| a.name.cmp(&b.name));
        for (position, column) in table.live_columns() {
            checks.extend(self.column_check(column, row[position])?);
        }
        Ok(checks)
    }

    fn check_from(&mut self, source: &ast::Expr, row: &[ColumnId]) -> Result<Expr> {
        let item = self.row_item(0, &self.bindings[0].written[0], row);
        self.in_level(vec![item], |this| this.condition(Clause::Check, source))
    }
}
