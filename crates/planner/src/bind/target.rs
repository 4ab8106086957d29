//! What a write names: a table, or a view that only picks columns and rows of one, or of another such view.
//!
//! A write through a view is the table's, with the rights of the view's owner. The view's text is bound over
//! a row of the table to give the statement its names, once for each version of the row that it can see.

use std::borrow::Cow;
use std::sync::Arc;

use twill_catalog::{CheckOption, Object, Privileges, Table, View};
use twill_plan::{CheckConstraint, ColumnId, Expr, ExprKind, Op, Plan};
use twill_syntax::ast::{self, Assignment, Name, QueryBody, TableRef};
use twill_types::{Error, Result, Type, Value, bail, error};

use super::from::TableItem;
use super::scope::{Clause, FromItem, ScopeColumn};
use super::write::target_positions;
use super::{Binder, Session};

#[derive(Clone, Copy)]
pub(super) struct Named<'n> {
    pub name: &'n ast::ObjectName,
    pub alias: &'n str,
    pub binding: usize,
    pub view: Option<&'n View>,
}

/// What to bind a target over.
#[derive(Clone, Copy)]
pub(super) enum Rows<'r> {
    Scanned,
    Inserted,
    Given(&'r [ColumnId]),
}

/// A row of the table, as the target shows it.
pub(super) struct Shown {
    /// With the views' defaults in place of its own.
    pub table: Arc<Table>,
    pub row: Vec<ColumnId>,
    /// The scan, with the views' conditions, and its locator.
    pub scan: Option<(Plan, ColumnId)>,
    pub item: FromItem,
    /// What CHECK OPTION asks of a new row.
    pub checks: Vec<CheckConstraint>,
}

fn not_updatable(view: &View) -> Error {
    error!(OBJECT_NOT_READY, "cannot write to view \"{}\"", view.name)
        .detail("Only a view that selects from a single table or view, without WITH, DISTINCT, grouping, windows, set operations or LIMIT, is automatically updatable.")
}

/// The one relation that a query picks rows from, if it does no more than that.
pub fn only_source(query: &ast::Query) -> Option<(&ast::Select, &ast::ObjectName, Option<&ast::Alias>)> {
    let QueryBody::Select(select) = &query.body else { return None };
    let [TableRef::Table { name, alias }] = &select.from[..] else { return None };
    let is_plain = query.with.is_none()
        && query.limit.is_none()
        && query.skip.is_none()
        && select.distinct.is_none()
        && select.group_by.is_empty()
        && select.having.is_none();
    is_plain.then_some((select, name, alias.as_ref()))
}

/// It raises its own error, and unlike a table's check it refuses NULL.
fn view_check(view: &View, condition: Expr) -> CheckConstraint {
    let refuse = &twill_functions::functions("check option violation")[0];
    let refusal = Expr::new(
        ExprKind::Call(refuse, vec![Expr::constant(Value::text(&view.name), Type::Text)]),
        Type::Bool,
    );
    CheckConstraint {
        name: String::new(),
        condition: Expr::new(ExprKind::Case(vec![condition, Expr::boolean(true), refusal]), Type::Bool),
    }
}

impl Shown {
    fn position(&self, column: &ScopeColumn) -> Option<usize> {
        self.row.iter().position(|id| column.expr.as_column() == Some(*id))
    }

    /// The positions in the view and in the table of a column that is written.
    fn target(&self, view: &View, name: &Name) -> Result<(usize, usize)> {
        let Some(place) = self.item.columns.iter().position(|column| column.name == name.text) else {
            return Err(error!(
                UNDEFINED_COLUMN,
                "column \"{name}\" of relation \"{}\" does not exist", view.name
            )
            .at(name.offset));
        };
        match self.position(&self.item.columns[place]) {
            Some(position) => Ok((place, position)),
            None => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot write to column \"{name}\" of view \"{}\"", view.name)
            }
        }
    }
}

impl Binder<'_> {
    /// Whether each of a view's columns can be written. `None` if the view cannot be at all.
    pub fn updatable_columns(self, view: &Object) -> Option<Vec<bool>> {
        let (mut session, name) = (Session::new(self, super::Parameters::None), view.name().to_owned());
        session.bindings.push(super::stored::binding_of(vec![name.clone()], view, self.namespace.catalog));
        let name = ast::ObjectName { database: None, schema: None, name, offset: 0, only: false };
        let named = session.named_target(&name, None).ok()?;
        let shown = session.show(named, Rows::Inserted, Privileges::INSERT).ok()?;
        Some(shown.item.columns.iter().map(|column| shown.position(column).is_some()).collect())
    }
}

impl<'a> Session<'a> {
    pub(super) fn named_target<'n>(
        &mut self,
        name: &'n ast::ObjectName,
        alias: Option<&'n Name>,
    ) -> Result<Named<'n>>
    where
        'a: 'n,
    {
        let (view, binding) = match self.relation(name, true)? {
            (Object::Table(_) | Object::Child(_), binding) => (None, binding),
            (Object::View(view), binding) => (Some(&**view), binding),
            (object, _) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", object.name()),
        };
        Ok(Named { name, alias: alias.map_or(&name.name, |alias| &alias.text), binding, view })
    }

    /// The views on the way need `privilege`. The table's own needs follow from the finished plan.
    pub(super) fn show(&mut self, named: Named, rows: Rows, privilege: Privileges) -> Result<Shown> {
        self.show_under(named, rows, privilege, false)
    }

    /// `is_checked` says that a view above has CASCADED CHECK OPTION.
    fn show_under(
        &mut self,
        named: Named,
        rows: Rows,
        privilege: Privileges,
        is_checked: bool,
    ) -> Result<Shown> {
        let Named { view: Some(view), binding, alias, .. } = named else {
            return self.show_table(named, rows);
        };
        self.need(binding, privilege, None);
        let (mut shown, exprs) = self.in_view(view, |this| {
            let query = twill_syntax::parse_query(&view.query.text, this.binder.dialect)?;
            let (select, name, alias) = only_source(&query)
                .filter(|(_, name, _)| this.binder.namespace.system_view(name).is_none())
                .ok_or_else(|| not_updatable(view))?;
            let inner =
                this.named_target(name, alias.map(|alias| &alias.name)).map_err(|_| not_updatable(view))?;
            // Which of an inner view's columns are written is not followed, so all must be allowed.
            for place in 0..inner.view.map_or(0, |inner| inner.columns.len()) {
                this.need(inner.binding, privilege, Some(place).filter(|_| privilege != Privileges::DELETE));
            }
            let mut shown = this.show_under(
                inner,
                rows,
                privilege,
                is_checked || view.check_option == Some(CheckOption::Cascaded),
            )?;
            let item = std::mem::take(&mut shown.item).aliased(alias)?;
            this.in_level(vec![item], |this| {
                match (&select.filter, &mut shown.scan) {
                    (Some(filter), Some((plan, _))) => {
                        *plan = plan.take().filter(vec![this.condition(Clause::Where, filter)?])
                    }
                    (Some(filter), None) if is_checked || view.check_option.is_some() => {
                        shown.checks.push(view_check(view, this.condition(Clause::Where, filter)?))
                    }
                    _ => {}
                }
                // This clause refuses aggregates, windows and functions that return sets.
                let targets = this
                    .in_clause(Clause::Returning, |this| this.select_list(&select.items))
                    .map_err(|_| not_updatable(view))?;
                let exprs: Result<Vec<_>> =
                    targets.into_iter().map(|target| this.typed(target.expr)).collect();
                Ok((shown, exprs?))
            })
        })?;
        if let Some((plan, _)) = &mut shown.scan {
            *plan = self.guard_rows_of(view.id, plan.take());
        }
        let columns =
            self.bindings[binding].listed().zip(exprs).map(|((position, name), expr): (_, Expr)| {
                ScopeColumn { name: name.into(), expr, source: Some((binding, position)) }
            });
        shown.item = FromItem { name: Some(alias.into()), columns: columns.collect(), ..FromItem::default() };
        for (place, (_, default)) in &view.defaults {
            if let Some(position) = shown.item.columns.get(*place).and_then(|column| shown.position(column)) {
                let column = &mut Arc::make_mut(&mut shown.table).columns[position];
                if column.identity.is_some() || column.generated.is_some() {
                    return Err(Error::unsupported("a view's default for an identity or generated column"));
                }
                column.default = Some(default.clone());
            }
        }
        Ok(shown)
    }

    fn show_table(&mut self, Named { name, alias, binding, .. }: Named, rows: Rows) -> Result<Shown> {
        let object = self.binder.namespace.catalog.get(self.bindings[binding].object);
        let (named, heir) =
            (self.rows_of(object.expect("it was just found"), name), self.heirs.current.clone());
        let table = heir.clone().unwrap_or_else(|| named.clone());
        let row = match rows {
            Rows::Scanned => {
                self.find_heirs(&named, name)?;
                let TableItem { plan, item, locator } =
                    self.table_item(&named, heir.as_ref(), binding, alias);
                let Op::Scan(scan) = &plan.op else { unreachable!("a table is read by a scan") };
                // The locator fills in for the dropped columns.
                let mut row = vec![locator; table.columns.len()];
                scan.columns.iter().for_each(|(id, position)| row[*position] = *id);
                return Ok(Shown { row, table, scan: Some((plan, locator)), item, checks: Vec::new() });
            }
            Rows::Inserted => {
                let row = self.row_columns(&table, alias);
                self.note_origin(binding, alias, row.clone());
                self.note_insert(binding, &row);
                row
            }
            Rows::Given(row) => row.to_vec(),
        };
        let item =
            self.row_item(binding, alias, &super::inheritance::as_inherited(&named, heir.as_ref(), &row));
        Ok(Shown { item, table, row, scan: None, checks: Vec::new() })
    }

    /// The table's positions for the columns that an insert names, or else for all that it can fill.
    pub(super) fn inserted_positions(
        &mut self,
        named: Named,
        shown: &Shown,
        names: &[Name],
    ) -> Result<Vec<usize>> {
        let spelled = |name| self.spelled(shown, name);
        let names: Cow<_> =
            if self.binder.dialect.is_mysql() { names.iter().map(spelled).collect() } else { names.into() };
        let Some(view) = named.view else { return target_positions(&shown.table, &names) };
        let targets: Vec<_> = match &*names {
            [] => shown.item.columns.iter().map_while(|column| shown.position(column)).enumerate().collect(),
            names => names.iter().map(|name| shown.target(view, name)).collect::<Result<_>>()?,
        };
        let mut positions = Vec::new();
        for (place, position) in targets {
            if positions.contains(&position) {
                bail!(
                    SYNTAX_ERROR,
                    "multiple assignments to same column \"{}\"",
                    shown.table.columns[position].name
                );
            }
            self.need(named.binding, Privileges::INSERT, Some(place));
            positions.push(position);
        }
        Ok(positions)
    }

    /// The same assignments, to the table's own names.
    pub(super) fn for_table<'w>(
        &mut self,
        named: Named,
        shown: &Shown,
        written: &'w [Assignment],
    ) -> Result<Cow<'w, [Assignment]>> {
        if named.view.is_none() && !self.binder.dialect.is_mysql() {
            return Ok(written.into());
        }
        let mut assignments = written.to_vec();
        for assignment in &mut assignments {
            let names = match assignment {
                Assignment::Column(name, _) | Assignment::Part(name, ..) => std::slice::from_mut(name),
                Assignment::Subquery(names, _) | Assignment::Row(names, _) => &mut names[..],
            };
            for name in names {
                *name = self.spelled(shown, name);
                let Some(view) = named.view else { continue };
                let (place, position) = shown.target(view, name)?;
                self.need(named.binding, Privileges::UPDATE, Some(place));
                name.text.clone_from(&shown.table.columns[position].name);
            }
        }
        Ok(assignments.into())
    }
}
