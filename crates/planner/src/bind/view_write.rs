//! Writes through a view that only picks columns and rows of one table, or of another such view.
//!
//! The write is the table's, with the rights of the view's owner. The view's text is bound over a row of
//! the table to give the statement its names: once over the old row, and again over the new for RETURNING.

use std::sync::Arc;

use twill_catalog::{CheckOption, Object, Privileges, Table, View};
use twill_plan::{CheckConstraint, ColumnId, Expr, ExprKind, Insert, Op, Plan};
use twill_syntax::ast::{self, Assignment, Name, QueryBody, TableRef};
use twill_types::{Error, Result, Type, Value, bail, error};

use super::from::TableItem;
use super::scope::{Clause, FromItem, ScopeColumn};
use super::{Relation, Session};

/// A view, and its place in the bindings.
pub(super) type Named<'a> = (&'a View, usize);

/// What to bind a view over.
#[derive(Clone, Copy)]
enum Rows<'r> {
    Scanned,
    Inserted,
    Given(&'r [ColumnId]),
}

/// A row of the table, as a view shows it.
struct Shown {
    table: Arc<Table>,
    row: Vec<ColumnId>,
    /// The scan, with the views' conditions, and its locator.
    scan: Option<(Plan, ColumnId)>,
    item: FromItem,
    /// What CHECK OPTION asks of a new row.
    checks: Vec<CheckConstraint>,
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

impl<'a> Session<'a> {
    pub(super) fn target_view(&mut self, name: &ast::ObjectName) -> Result<Option<Named<'a>>> {
        Ok(match self.relation(name, true)? {
            (Object::View(view), binding) => Some((view, binding)),
            _ => None,
        })
    }

    /// `is_checked` says that a view above has CASCADED CHECK OPTION.
    fn show(
        &mut self,
        (view, binding): Named,
        alias: &str,
        rows: Rows,
        privilege: Privileges,
        is_checked: bool,
    ) -> Result<Shown> {
        if self.binder.namespace.catalog.access(view.id).is_some_and(|access| access.security_barrier) {
            return Err(Error::unsupported("writing to a view with security_barrier"));
        }
        self.need(binding, privilege, None);
        let (mut shown, exprs) = self.in_view(view, |this| {
            let query = twill_syntax::parse_query(&view.query.text, this.binder.dialect)?;
            let (select, name, alias) = only_source(&query).ok_or_else(|| not_updatable(view))?;
            let own_alias = alias.map_or(&name.name, |alias| &alias.name.text);
            let mut shown = match this.target_view(name)? {
                Some(inner) => {
                    // Which of the inner view's columns are written is not followed, so all must be allowed.
                    (0..inner.0.columns.len()).for_each(|place| {
                        this.need(inner.1, privilege, Some(place).filter(|_| privilege != Privileges::DELETE))
                    });
                    this.show(
                        inner,
                        own_alias,
                        rows,
                        privilege,
                        is_checked || view.check_option == Some(CheckOption::Cascaded),
                    )?
                }
                None => this.show_table(name, own_alias, rows)?,
            };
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
        let columns =
            self.bindings[binding].listed().zip(exprs).map(|((position, name), expr): (_, Expr)| {
                ScopeColumn { name: name.into(), expr, source: Some((binding, position)) }
            });
        shown.item = FromItem { name: Some(alias.into()), columns: columns.collect(), ..FromItem::default() };
        Ok(shown)
    }

    fn show_table(&mut self, name: &ast::ObjectName, alias: &str, rows: Rows) -> Result<Shown> {
        let (table, binding) = self.target_table(name)?;
        let row = match rows {
            Rows::Scanned => {
                let TableItem { plan, item, locator } = self.table_item(&table, binding, alias);
                let Op::Scan(scan) = &plan.op else { unreachable!("a table is read by a scan") };
                // The view may be older than some of the columns.
                let mut row = vec![locator; table.columns.len()];
                scan.columns.iter().for_each(|(id, position)| row[*position] = *id);
                return Ok(Shown { row, table, scan: Some((plan, locator)), item, checks: Vec::new() });
            }
            Rows::Inserted => {
                let row = self.row_columns(&table, alias);
                self.note_insert(binding, &row);
                row
            }
            Rows::Given(row) => row.to_vec(),
        };
        Ok(Shown { item: self.row_item(binding, alias, &row), table, row, scan: None, checks: Vec::new() })
    }

    pub(super) fn insert_through(&mut self, named: Named, insert: &ast::Insert) -> Result<Relation> {
        if insert.on_conflict.is_some() {
            return Err(Error::unsupported("ON CONFLICT on a view"));
        }
        let alias = insert.alias.as_ref().map_or(&insert.table.name, |alias| &alias.text);
        let shown = self.show(named, alias, Rows::Inserted, Privileges::INSERT, false)?;
        let targets: Vec<_> = match &insert.columns[..] {
            [] => shown.item.columns.iter().map_while(|column| shown.position(column)).enumerate().collect(),
            names => names.iter().map(|name| shown.target(named.0, name)).collect::<Result<_>>()?,
        };
        let Shown { table, row, item, checks: view_checks, .. } = shown;
        let mut positions = Vec::new();
        for (place, position) in targets {
            if positions.contains(&position) {
                bail!(
                    SYNTAX_ERROR,
                    "multiple assignments to same column \"{}\"",
                    table.columns[position].name
                );
            }
            self.need(named.1, Privileges::INSERT, Some(place));
            positions.push(position);
        }
        let input = self.in_level(Vec::new(), |this| {
            this.generating(&table, &row, |this, given| this.inserted_rows(insert, &table, &positions, given))
        })?;
        let (checks, observed) =
            ([self.checks(&table, &row)?, view_checks].concat(), table.checks_new_rows_later());
        let plan = Plan::new(Op::Insert(Box::new(Insert {
            input,
            table,
            row,
            checks,
            on_conflict: None,
            observed,
            gate: None,
        })));
        self.in_level(vec![item], |this| this.returning(plan, &insert.returning, named.1, [None, None]))
    }

    pub(super) fn update_through(&mut self, named: Named, update: &ast::Update) -> Result<Relation> {
        let alias = update.alias.as_ref().map_or(&update.table.name, |alias| &alias.text);
        let shown = self.show(named, alias, Rows::Scanned, Privileges::UPDATE, false)?;
        let mut assignments = update.assignments.clone();
        for assignment in &mut assignments {
            let names = match assignment {
                Assignment::Column(name, _) | Assignment::Part(name, ..) => std::slice::from_mut(name),
                Assignment::Subquery(names, _) => &mut names[..],
            };
            for name in names {
                let (place, position) = shown.target(named.0, name)?;
                self.need(named.1, Privileges::UPDATE, Some(place));
                name.text.clone_from(&shown.table.columns[position].name);
            }
        }
        let Shown { table, row, scan, item, .. } = shown;
        let (plan, locator) = scan.expect("it was scanned");
        self.in_level(Vec::new(), |this| {
            let (plan, _) =
                this.rows_to_change(TableItem { plan, item, locator }, &update.from, update.filter.as_ref())?;
            let (mut plan, new) = this.update_plan(plan, &table, locator, &row, &assignments)?;
            let Shown { item, checks, .. } =
                this.show(named, alias, Rows::Given(&new), Privileges::UPDATE, false)?;
            if let Op::Update(update) = &mut plan.op {
                update.checks.extend(checks);
            }
            this.level().items[0] = item;
            this.returning(plan, &update.returning, named.1, [None, None])
        })
    }

    pub(super) fn delete_through(&mut self, named: Named, delete: &ast::Delete) -> Result<Relation> {
        let alias = delete.alias.as_ref().map_or(&delete.table.name, |alias| &alias.text);
        let Shown { table, scan, item, .. } =
            self.show(named, alias, Rows::Scanned, Privileges::DELETE, false)?;
        let (plan, locator) = scan.expect("it was scanned");
        self.in_level(Vec::new(), |this| {
            let (plan, _) = this.rows_to_change(
                TableItem { plan, item, locator },
                &delete.using,
                delete.filter.as_ref(),
            )?;
            this.returning(this.delete_plan(plan, &table, locator), &delete.returning, named.1, [None, None])
        })
    }
}
