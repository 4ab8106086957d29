//! Binds INSERT, UPDATE and DELETE.

use std::sync::Arc;

use twill_catalog::{Identity, Privileges, Table};
use twill_plan::{
    ColumnId, ConflictUpdate, Delete, Expr, Insert, OnConflict, Op, Plan, SubqueryKind, Update, Upsert,
};
use twill_syntax::ast::{self, ConflictAction, ExprKind as Ast, Overriding, QueryBody};
use twill_types::{Error, Result, bail, error};

use super::mysql::write as mysql;
use super::scope::{Clause, FromItem};
use super::select::check_row_lengths;
use super::target::{Named, Rows, Shown};
use super::{Projection, Relation, Session};

/// The positions of the named columns, or of all columns if none is named.
pub fn target_positions(table: &Table, names: &[ast::Name]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Ok(table.listed_positions().collect());
    }
    let mut positions = Vec::new();
    for name in names {
        let position = position_of(table, name)?;
        if positions.contains(&position) {
            return Err(
                error!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once").at(name.offset)
            );
        }
        positions.push(position);
    }
    Ok(positions)
}

/// The target positions that so many values go to.
pub(super) fn fitted(
    positions: &[usize],
    named: &[ast::Name],
    parts: &[ast::InsertedPart],
    count: usize,
) -> Result<Vec<usize>> {
    if count > positions.len().max(parts.len()) {
        bail!(SYNTAX_ERROR, "INSERT has more expressions than target columns");
    }
    if count < named.len().max(parts.len()) {
        bail!(SYNTAX_ERROR, "INSERT has more target columns than expressions");
    }
    Ok(positions[..count.min(positions.len())].to_vec())
}

pub fn position_of(table: &Table, name: &ast::Name) -> Result<usize> {
    let missing = || {
        error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name)
            .at(name.offset)
    };
    table.position(&name.text).ok_or_else(missing)
}

impl<'a> Session<'a> {
    /// Whether changing these positions could break a foreign key, from either end, or a constraint of a child.
    pub(super) fn touches_foreign_key(&self, table: &Table, changes: &dyn Fn(&usize) -> bool) -> bool {
        let mut incoming = self.binder.namespace.catalog.references_to(table.id);
        table.has_child_constraints()
            || table.late_keys().any(|index| {
                index.positions().chain(index.computed_from()).any(|position| changes(&position))
            })
            || table.foreign_keys.iter().any(|key| key.columns.iter().any(changes))
            || incoming
                .any(|(_, key)| key.referenced_child.is_some() || key.referenced_columns.iter().any(changes))
    }

    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Relation> {
        let named = self.named_target(&insert.table, insert.alias.as_ref())?;
        let shown = self.show(named, Rows::Inserted, Privileges::INSERT)?;
        let positions = self.inserted_positions(named, &shown, &insert.columns)?;
        if self.binder.dialect.is_mysql() {
            mysql::check_values(insert, &shown.table, &positions)?;
        }
        let input = self.in_level(Vec::new(), |this| {
            this.generating(&shown.table, &shown.row, |this, given| {
                this.inserted_rows(insert, &shown.table, &positions, given)
            })
        })?;
        let (on_conflict, old) = insert
            .on_conflict
            .as_ref()
            .map(|clause| self.on_conflict(clause, named, &shown))
            .transpose()?
            .unzip();
        let Shown { table, row, mut item, checks: mut of_views, .. } = shown;
        let assignments =
            on_conflict.iter().flat_map(|clause| &clause.update).flat_map(|update| &update.assignments);
        let updated: Vec<_> = assignments.map(|(position, _)| *position).collect();
        let observed = table.checks_new_rows_later()
            || self.touches_foreign_key(&table, &|position| updated.contains(position));
        let (mut checks, placed) =
            (self.checks(&table, &row)?, self.place(named, &insert.returning, &mut item));
        if named.view.is_none() && !insert.returning.items.is_empty() {
            let update = on_conflict.as_ref().and_then(|clause| clause.update.as_ref());
            item.hidden.extend(self.xmax(&table, update.map(|update| &update.existing[..])));
        }
        // A proposed row that meets a conflict is never written, and so need not be in the view.
        if on_conflict.is_none() {
            checks.append(&mut of_views);
        }
        let numbered = table.live_columns().find(|(_, column)| self.is_numbered(column));
        let numbered = numbered.map(|(position, column)| Expr::column(row[position], column.ty));
        let plan = Plan::new(Op::Insert(Box::new(Insert {
            input,
            table,
            row,
            checks,
            on_conflict,
            observed,
            gate: None,
            placed,
        })));
        let plan = plan.filter(of_views.into_iter().map(|check| check.condition).collect());
        let (plan, old) = (self.noting_numbers(plan, numbered)?, old.flatten());
        let versions = if old.as_ref().is_none_or(FromItem::shows_absence) {
            [old.as_ref(), Some(&item)]
        } else {
            [None, None]
        };
        self.in_level(vec![item.clone()], |this| this.returning(plan, &insert.returning, versions))
    }

    /// Whether it is AUTO_INCREMENT to this session.
    fn is_numbered(&self, column: &twill_catalog::Column) -> bool {
        self.binder.dialect.is_mysql() && column.identity == Some(Identity::ByDefault)
    }

    /// A plan that sets every column of `row`.
    pub(super) fn inserted_rows(
        &mut self,
        insert: &ast::Insert,
        table: &Table,
        positions: &[usize],
        row: &[ColumnId],
    ) -> Result<Plan> {
        let fit = |count| fitted(positions, &insert.columns, &insert.parts, count);
        let (mut projection, mut count) = (Vec::new(), 1);
        let (plan, given) = match &insert.source {
            None => (Plan::unit(), Vec::new()),
            Some(ast::Query {
                body: QueryBody::Values(rows),
                with: None,
                limit: None,
                skip: None,
                order_by,
                ..
            }) if order_by.is_empty() => {
                check_row_lengths(rows)?;
                count = rows.len();
                let positions = fit(rows[0].len())?;
                self.level().clause = Clause::Values;
                let rows = rows.iter().map(|row| {
                    let values = self.given_values(row)?;
                    let values = self.gather_parts(&insert.parts, values, table, &positions)?;
                    let value = |((value, position), source): ((_, &usize), &ast::Expr)| {
                        match &table.columns[*position] {
                            column if self.is_numbered(column) => self.through_counter(value, column, count),
                            _ => self.inserted_value(value, table, *position, insert.overriding),
                        }
                        .map_err(|error| error.at(source.offset))
                    };
                    values.into_iter().zip(&positions).zip(row).map(value).collect()
                });
                let rows = rows.collect::<Result<_>>()?;
                (
                    Plan::new(Op::Values {
                        columns: positions.iter().map(|position| row[*position]).collect(),
                        rows,
                    }),
                    positions,
                )
            }
            Some(query) => {
                let relation = self.query(query)?;
                if self.binder.dialect.is_mysql() && relation.outputs.len() != positions.len() {
                    return Err(mysql::miscounted(1));
                }
                let positions = fit(relation.outputs.len())?;
                let values = relation.outputs.into_iter().map(|target| Some(target.expr)).collect();
                for (value, position) in
                    self.gather_parts(&insert.parts, values, table, &positions)?.into_iter().zip(&positions)
                {
                    projection.push((
                        row[*position],
                        self.inserted_value(value, table, *position, insert.overriding)?,
                    ));
                }
                (relation.plan, positions)
            }
        };
        self.need_on_target(Privileges::INSERT, &given);
        for (position, column) in
            table.columns.iter().enumerate().filter(|(position, _)| !given.contains(position))
        {
            let value = if self.is_numbered(column) {
                self.through_counter(None, column, count)
            } else {
                self.default(column)
            };
            projection.push((row[position], value?));
        }
        Ok(plan.project(projection))
    }

    /// DEFAULT gives `None`.
    fn given_value(&mut self, source: &ast::Expr) -> Result<Option<Expr>> {
        (source.kind != Ast::Default).then(|| self.expr(source)).transpose()
    }

    pub(super) fn given_values(&mut self, sources: &[ast::Expr]) -> Result<Vec<Option<Expr>>> {
        sources.iter().map(|source| self.given_value(source)).collect()
    }

    pub(super) fn inserted_value(
        &mut self,
        value: Option<Expr>,
        table: &Table,
        position: usize,
        overriding: Option<Overriding>,
    ) -> Result<Expr> {
        let column = &table.columns[position];
        if self.is_numbered(column) {
            return self.through_counter(value, column, 1);
        }
        let Some(value) = value else { return self.default(column) };
        if column.generated.is_some() {
            return Err(error!(
                GENERATED_ALWAYS,
                "cannot insert a non-DEFAULT value into column \"{}\"", column.name
            )
            .detail(format!("Column \"{}\" is a generated column.", column.name)));
        }
        let value = self.assign(value, column)?;
        match (column.identity, overriding) {
            (Some(_), Some(Overriding::UserValue)) => self.default(column),
            (Some(Identity::Always), None) => Err(error!(
                GENERATED_ALWAYS,
                "cannot insert a non-DEFAULT value into column \"{}\"", column.name
            )
            .detail(format!("Column \"{}\" is an identity column defined as GENERATED ALWAYS.", column.name))
            .hint("Use OVERRIDING SYSTEM VALUE to override.")),
            _ => Ok(value),
        }
    }

    /// With DO UPDATE, also gives the item for the row that was there.
    fn on_conflict(
        &mut self,
        clause: &ast::OnConflict,
        named: Named,
        proposed: &Shown,
    ) -> Result<(OnConflict, Option<FromItem>)> {
        let table = &proposed.table;
        let arbiters = self.arbiters(clause, named, table)?;
        for index in arbiters.iter().map(|place| &table.indexes[*place]).filter(|_| clause.target.is_some()) {
            let keys: Vec<_> = index
                .positions()
                .chain(index.computed_from())
                .filter_map(|position| proposed.row.get(position))
                .collect();
            let read = proposed
                .item
                .columns
                .iter()
                .filter(|column| column.expr.as_column().is_some_and(|id| keys.contains(&&id)));
            read.filter_map(|column| column.source)
                .for_each(|(binding, position)| self.note_read(binding, position));
        }
        let ConflictAction::Update { assignments, filter } = &clause.action else {
            let update =
                (clause.action == ConflictAction::Replace).then(|| self.replacement(named, proposed));
            return Ok((OnConflict { arbiters, update: update.transpose()? }, None));
        };
        let kind = if self.binder.dialect.is_mysql() { Upsert::InTurn } else { Upsert::Together };
        if clause.target.is_none() && kind == Upsert::Together {
            return Err(error!(
                SYNTAX_ERROR,
                "ON CONFLICT DO UPDATE requires inference specification or constraint name"
            )
            .at(clause.offset));
        }
        let existing = self.row_columns(table, named.alias);
        let old = self.show(named, Rows::Given(&existing), Privileges::UPDATE)?;
        let written = self.for_table(named, &old, assignments)?;
        let name = Some(clause.alias.as_ref().map_or("excluded", |alias| &alias.text).into());
        let items = vec![
            old.item.clone(),
            FromItem { name, qualified_only: kind == Upsert::InTurn, ..proposed.item.clone() },
        ];
        self.in_level(items, |this| {
            let mut assignments = Vec::new();
            for together in written.chunks(if kind == Upsert::InTurn { 1 } else { usize::MAX }) {
                assignments.extend(this.assignments(together, table, &existing)?);
            }
            let stamps =
                this.on_update(table, &|position| assignments.iter().any(|(own, _)| *own == position))?;
            let unconditional = if stamps.is_empty() { usize::MAX } else { assignments.len() };
            assignments.extend(stamps);
            if kind == Upsert::InTurn {
                for (position, generated) in table.generated_columns() {
                    assignments
                        .push((position, this.generated(&table.columns[position], generated, &existing)?));
                }
            } else {
                this.regenerate_conflicting(table, &existing, &mut assignments)?;
            }
            let condition =
                filter.as_ref().map(|filter| this.condition(Clause::Where, filter)).transpose()?;
            Ok((
                OnConflict {
                    arbiters,
                    update: Some(ConflictUpdate { existing, condition, assignments, unconditional, kind }),
                },
                Some(old.item),
            ))
        })
    }

    pub(super) fn assignments(
        &mut self,
        assignments: &[ast::Assignment],
        table: &Table,
        old: &[ColumnId],
    ) -> Result<Vec<(usize, Expr)>> {
        self.level().clause = Clause::Set;
        super::part::check_part_count(
            assignments.iter().filter(|own| matches!(own, ast::Assignment::Part(..))).count(),
        )?;
        let (mut values, mut in_parts) = (Vec::new(), Vec::<(&ast::Name, Expr)>::new());
        for assignment in assignments {
            match assignment {
                ast::Assignment::Column(name, source) => values.push((name, self.given_value(source)?)),
                ast::Assignment::Part(name, path, source) => {
                    let earlier = in_parts.extract_if(.., |(own, _)| own.text == name.text).next();
                    let position = position_of(table, name)?;
                    let whole = earlier
                        .map_or(Expr::column(old[position], table.columns[position].ty), |(_, whole)| whole);
                    let value = self.given_value(source)?;
                    in_parts.push((
                        name,
                        self.with_part(whole, path, value).map_err(|error| error.at(name.offset))?,
                    ));
                }
                ast::Assignment::Row(names, sources) => {
                    let fields = self.row_fields(sources)?;
                    if fields.len() != names.len() {
                        bail!(SYNTAX_ERROR, "number of columns does not match number of values");
                    }
                    values.extend(names.iter().zip(fields.into_iter().map(Some)));
                }
                ast::Assignment::Subquery(names, query) => {
                    let Relation { plan, outputs, .. } = self.subquery(query)?;
                    if outputs.len() != names.len() {
                        bail!(SYNTAX_ERROR, "number of columns does not match number of values");
                    }
                    // It is run for each column, which only a volatile function could tell.
                    if names.len() > 1 && plan.is_volatile() {
                        return Err(Error::unsupported("setting several columns from one volatile subquery"));
                    }
                    let fields = outputs.iter().map(|target| {
                        self.subquery_expr(SubqueryKind::Scalar(target.id()), plan.clone(), target.expr.ty)
                    });
                    values.extend(names.iter().zip(fields.map(Some)));
                }
            }
        }
        values.extend(in_parts.into_iter().map(|(name, whole)| (name, Some(whole))));
        let mut bound: Vec<(usize, Expr)> = Vec::new();
        for (name, value) in values {
            let position = position_of(table, name)?;
            let column = &table.columns[position];
            if bound.iter().any(|(known, _)| *known == position) {
                bail!(SYNTAX_ERROR, "multiple assignments to same column \"{name}\"");
            }
            let value = match value {
                None if column.generated.is_some() => continue,
                Some(_) if column.identity == Some(Identity::Always) || column.generated.is_some() => {
                    bail!(GENERATED_ALWAYS, "column \"{name}\" can only be updated to DEFAULT")
                }
                Some(value) if self.is_numbered(column) => self.through_counter(Some(value), column, 0)?,
                Some(value) => self.assign(value, column).map_err(|error| error.at(name.offset))?,
                None => self.default(column)?,
            };
            self.need_on_target(Privileges::UPDATE, &[position]);
            bound.push((position, value));
        }
        Ok(bound)
    }

    /// What UPDATE or DELETE acts on. Unless the statement joins it, it becomes the first item.
    fn target_of<'n>(
        &mut self,
        (table, alias): (&'n ast::ObjectName, Option<&'n ast::Name>),
        others: &[ast::TableRef],
        choice: &ast::RowChoice,
        assignments: &[ast::Assignment],
    ) -> Result<(Named<'n>, Shown)>
    where
        'a: 'n,
    {
        if choice.is_joined {
            return self.joined_target(table, others, &choice.owners, assignments);
        }
        let named = self.named_target(table, alias)?;
        if let Some(owner) = choice.owners.iter().flatten().find(|owner| owner.text != named.alias) {
            bail!(UNDEFINED_COLUMN, "Unknown column of '{owner}' in 'field list'");
        }
        let privilege = if assignments.is_empty() { Privileges::DELETE } else { Privileges::UPDATE };
        let mut old = self.show(named, Rows::Scanned, privilege)?;
        let (plan, _) = old.scan.as_mut().expect("it was scanned");
        *plan = self.joined_tables(Some(plan.take()), others)?;
        self.add_item(old.item.clone())?;
        self.level().items.rotate_right(1);
        Ok((named, old))
    }

    /// The rows of that target that it acts on, and their locator.
    fn rows_to_change(
        &mut self,
        named: Named,
        old: &mut Shown,
        filter: &ast::RowFilter,
        choice: &ast::RowChoice,
    ) -> Result<(Plan, ColumnId)> {
        let (plan, locator) = old.scan.take().expect("it was scanned");
        let plan = match filter {
            ast::RowFilter::Condition(condition) => self.where_clause(plan, condition.as_ref()),
            ast::RowFilter::CurrentOf(_) if named.view.is_some() => {
                Err(Error::unsupported("WHERE CURRENT OF on a view"))
            }
            ast::RowFilter::CurrentOf(_) if !self.heirs.found.is_empty() => {
                Err(Error::unsupported("WHERE CURRENT OF on a table that others inherit from"))
            }
            ast::RowFilter::CurrentOf(cursor) => self.current_of(cursor, plan, &old.table, locator),
        };
        Ok((self.chosen_rows(plan?, choice)?, locator))
    }

    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Relation> {
        self.in_level(Vec::new(), |this| {
            let (named, mut old) = this.target_of(
                (&update.table, update.alias.as_ref()),
                &update.from,
                &update.choice,
                &update.assignments,
            )?;
            let (written, is_mysql) =
                (this.for_table(named, &old, &update.assignments)?, this.binder.dialect.is_mysql());
            let (plan, locator) = this.rows_to_change(named, &mut old, &update.filter, &update.choice)?;
            let (plan, values) = match is_mysql && !update.choice.is_joined {
                true => this.assign_in_turn(plan, &written, &old)?,
                false => (plan, this.assignments(&written, &old.table, &old.row)?),
            };
            let (table, mut projection, mut row) =
                (old.table.clone(), Projection::over(&plan), old.row.clone());
            let mut assignments = Vec::new();
            for (position, value) in values {
                // The new row is checked under its columns' collations, whatever the values had.
                let id = if this.columns.1.are_used && value.ty.is_collatable() {
                    let id = this.column_like("", &table.columns[position]);
                    projection.exprs.push((id, value));
                    id
                } else {
                    projection.add(value, &mut this.columns)
                };
                assignments.push((position, id));
            }
            let is_changed = mysql::is_changed(&table, &old.row, &assignments);
            let stamps = this.stamps(&table, &old.row, &is_changed, &mut assignments)?;
            assignments.iter().for_each(|(position, new)| row[*position] = *new);
            let generated = this.regenerate(&table, &mut row, &mut assignments)?;
            let mut new = this.show(named, Rows::Given(&row), Privileges::UPDATE)?;
            let mut checks = this.checks(&table, &row)?;
            checks.retain(|check| !super::domain::checks_one_of(check, &old.row));
            checks.append(&mut new.checks);
            let observed = this.touches_foreign_key(&table, &|position| {
                assignments.iter().any(|(assigned, _)| assigned == position)
            });
            let (input, placed) = (
                plan.project(projection.exprs).project(stamps).project(generated),
                this.place(named, &update.returning, &mut new.item),
            );
            let plan = Plan::new(Op::Update(Box::new(Update {
                input,
                table,
                locator,
                assignments,
                checks,
                observed,
                gate: None,
                placed,
            })));
            let plan = if is_mysql { mysql::counting_unchanged(plan, is_changed) } else { plan };
            // From here on, the target's names mean the new row.
            this.level().items[0] = new.item.clone();
            this.returning(plan, &update.returning, [Some(&old.item), Some(&new.item)])
        })
    }

    pub(super) fn delete_op(
        &self,
        input: Plan,
        table: &Arc<Table>,
        locator: ColumnId,
        gate: Option<ColumnId>,
    ) -> Op {
        let observed = self.binder.namespace.catalog.references_to(table.id).next().is_some();
        Op::Delete(Box::new(Delete { input, table: table.clone(), locator, observed, gate }))
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Relation> {
        self.in_level(Vec::new(), |this| {
            let (named, mut old) =
                this.target_of((&delete.table, delete.alias.as_ref()), &delete.using, &delete.choice, &[])?;
            let (input, locator) = this.rows_to_change(named, &mut old, &delete.filter, &delete.choice)?;
            let plan = Plan::new(this.delete_op(input, &old.table, locator, None));
            this.returning(plan, &delete.returning, [Some(&old.item), None])
        })
    }
}
