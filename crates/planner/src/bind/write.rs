//! Binds INSERT, UPDATE and DELETE.

use std::sync::Arc;

use twill_catalog::{Identity, Object, Privileges, Table};
use twill_plan::{
    ColumnId, ConflictUpdate, Delete, Expr, Insert, OnConflict, Op, Plan, SubqueryKind, Update,
};
use twill_syntax::ast::{self, ConflictAction, ExprKind as Ast, Overriding, QueryBody};
use twill_types::{Error, Result, bail, error};

use super::from::TableItem;
use super::scope::{Clause, FromItem, Lockable};
use super::select::check_row_lengths;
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

impl FromItem {
    /// A table's columns by position, with `filler` for those that are dropped.
    pub(super) fn row(&self, table: &Table, filler: ColumnId) -> Vec<ColumnId> {
        let mut row = vec![filler; table.columns.len()];
        for column in &self.columns {
            let (_, position) = column.source.expect("a table's column has a position");
            row[position] = column.expr.as_column().expect("a table's column is a column");
        }
        row
    }
}

impl Session<'_> {
    pub(super) fn target_table(&mut self, name: &ast::ObjectName) -> Result<(Arc<Table>, usize)> {
        match self.relation(name, true)? {
            (object @ (Object::Table(_) | Object::Child(_)), binding) => {
                Ok((self.rows_of(object, name), binding))
            }
            (Object::View(_), _) => Err(Error::unsupported("MERGE into a view").at(name.offset)),
            (object, _) => bail!(WRONG_OBJECT_TYPE, "cannot change sequence \"{}\"", object.name()),
        }
    }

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

    /// `old` and `new` are the row's columns by position, where it has such a version.
    pub(super) fn returning(
        &mut self,
        plan: Plan,
        items: &[ast::SelectItem],
        binding: usize,
        [old, new]: [Option<&[ColumnId]>; 2],
    ) -> Result<Relation> {
        for (name, row) in [("old", old), ("new", new)] {
            if items.is_empty()
                || old.or(new).is_none()
                || self.level().items.iter().any(|item| item.name.as_deref() == Some(name))
            {
                continue;
            }
            let mut item = FromItem {
                qualified_only: true,
                ..self.row_item(binding, name, row.or(old).or(new).unwrap_or_default())
            };
            if row.is_none() {
                item.columns.iter_mut().for_each(|column| column.expr = Expr::null(column.expr.ty));
            }
            self.level().items.push(item);
        }
        let mut outputs = self.in_clause(Clause::Returning, |this| this.select_list(items))?;
        for target in &mut outputs {
            target.expr = self.typed(target.expr.take())?;
        }
        Ok(self.project_outputs(Relation { plan, outputs, lockable: Lockable::default() }))
    }

    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Relation> {
        if let Some(view) = self.target_view(&insert.table)? {
            return self.insert_through(view, insert);
        }
        let (ref table, binding) = self.target_table(&insert.table)?;
        let alias = insert.alias.as_ref().map_or(&insert.table.name, |alias| &alias.text);
        let row = self.row_columns(table, alias);
        self.note_origin(binding, row.clone());
        self.note_insert(binding, &row);
        let input = self.in_level(Vec::new(), |this| {
            this.generating(table, &row, |this, given| {
                this.inserted_rows(insert, table, &target_positions(table, &insert.columns)?, given)
            })
        })?;
        let on_conflict = insert
            .on_conflict
            .as_ref()
            .map(|clause| self.on_conflict(clause, table, binding, alias, &row))
            .transpose()?;
        let assignments =
            on_conflict.iter().flat_map(|clause| &clause.update).flat_map(|update| &update.assignments);
        let updated: Vec<_> = assignments.map(|(position, _)| *position).collect();
        let observed = table.checks_new_rows_later()
            || self.touches_foreign_key(table, &|position| updated.contains(position));
        let (checks, item) = (self.checks(table, &row)?, self.row_item(binding, alias, &row));
        let old = on_conflict.as_ref().and_then(|clause| Some(clause.update.as_ref()?.existing.clone()));
        let new = row.clone();
        let plan = Plan::new(Op::Insert(Box::new(Insert {
            input,
            table: table.clone(),
            row,
            checks,
            on_conflict,
            observed,
            gate: None,
        })));
        self.in_level(vec![item], |this| {
            this.returning(plan, &insert.returning, binding, [old.as_deref(), Some(&new)])
        })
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
        let mut projection = Vec::new();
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
                let positions = fit(rows[0].len())?;
                self.level().clause = Clause::Values;
                let rows = rows.iter().map(|row| {
                    let values = self.given_values(row)?;
                    let values = self.gather_parts(&insert.parts, values, table, &positions)?;
                    let value = |((value, position), source): ((_, &usize), &ast::Expr)| {
                        self.inserted_value(value, table, *position, insert.overriding)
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
            projection.push((row[position], self.default(column)?));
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

    fn on_conflict(
        &mut self,
        clause: &ast::OnConflict,
        table: &Table,
        binding: usize,
        alias: &str,
        proposed: &[ColumnId],
    ) -> Result<OnConflict> {
        let arbiters = self.arbiters(clause, table, alias)?;
        if clause.target.is_some() {
            let indexes = arbiters.iter().map(|place| &table.indexes[*place]);
            let keys = indexes.flat_map(|index| {
                (0..table.columns.len())
                    .filter(|position| index.uses(*position) && !index.included.contains(position))
            });
            keys.for_each(|position| self.note_read(binding, position));
        }
        let ConflictAction::Update { assignments, filter } = &clause.action else {
            return Ok(OnConflict { arbiters, update: None });
        };
        if clause.target.is_none() {
            return Err(error!(
                SYNTAX_ERROR,
                "ON CONFLICT DO UPDATE requires inference specification or constraint name"
            )
            .at(clause.offset));
        }
        let existing = self.row_columns(table, alias);
        let items =
            vec![self.row_item(binding, alias, &existing), self.row_item(binding, "excluded", proposed)];
        self.in_level(items, |this| {
            let mut assignments = this.assignments(assignments, table, &existing)?;
            this.regenerate_conflicting(table, &existing, &mut assignments)?;
            let condition =
                filter.as_ref().map(|filter| this.condition(Clause::Where, filter)).transpose()?;
            Ok(OnConflict { arbiters, update: Some(ConflictUpdate { existing, condition, assignments }) })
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
                Some(value) => self.assign(value, column).map_err(|error| error.at(name.offset))?,
                None => self.default(column)?,
            };
            self.need_on_target(Privileges::UPDATE, &[position]);
            bound.push((position, value));
        }
        Ok(bound)
    }

    /// The rows that UPDATE or DELETE acts on, and their locator.
    pub(super) fn rows_to_change(
        &mut self,
        TableItem { plan, item, locator }: TableItem,
        others: &[ast::TableRef],
        filter: Option<&ast::Expr>,
    ) -> Result<(Plan, ColumnId)> {
        let plan = self.joined_tables(Some(plan), others)?;
        self.add_item(item)?;
        self.level().items.rotate_right(1);
        Ok((self.where_clause(plan, filter)?, locator))
    }

    /// Also gives the new row's columns, by position.
    pub(super) fn update_plan(
        &mut self,
        plan: Plan,
        table: &Arc<Table>,
        locator: ColumnId,
        old: &[ColumnId],
        written: &[ast::Assignment],
    ) -> Result<(Plan, Vec<ColumnId>)> {
        let (mut projection, mut row) = (Projection::over(&plan), old.to_vec());
        let values = self.assignments(written, table, old)?.into_iter();
        let mut assignments: Vec<_> =
            values.map(|(position, value)| (position, projection.add(value, &mut self.columns))).collect();
        assignments.iter().for_each(|(position, new)| row[*position] = *new);
        let generated = self.regenerate(table, &mut row, &mut assignments)?;
        let mut checks = self.checks(table, &row)?;
        checks.retain(|check| !super::domain::checks_one_of(check, old));
        let observed = self.touches_foreign_key(table, &|position| {
            assignments.iter().any(|(assigned, _)| assigned == position)
        });
        let input = plan.project(projection.exprs).project(generated);
        let update =
            Update { input, table: table.clone(), locator, assignments, checks, observed, gate: None };
        Ok((Plan::new(Op::Update(Box::new(update))), row))
    }

    pub(super) fn delete_plan(&self, input: Plan, table: &Arc<Table>, locator: ColumnId) -> Plan {
        let observed = self.binder.namespace.catalog.references_to(table.id).next().is_some();
        Plan::new(Op::Delete(Box::new(Delete { input, table: table.clone(), locator, observed, gate: None })))
    }

    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Relation> {
        if let Some(view) = self.target_view(&update.table)? {
            return self.update_through(view, update);
        }
        let (ref table, binding) = self.target_table(&update.table)?;
        let alias = update.alias.as_ref().map_or(&update.table.name, |alias| &alias.text);
        self.in_level(Vec::new(), |this| {
            let scan = this.table_item(table, binding, alias);
            let (plan, locator) = this.rows_to_change(scan, &update.from, update.filter.as_ref())?;
            let old = this.level().items[0].row(table, locator);
            let (plan, row) = this.update_plan(plan, table, locator, &old, &update.assignments)?;
            // From here on, the table's names mean the new row.
            for column in &mut this.level().items[0].columns {
                column.expr = Expr::column(
                    row[column.source.expect("a table's column has a position").1],
                    column.expr.ty,
                );
            }
            this.returning(plan, &update.returning, binding, [Some(&old), Some(&row)])
        })
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Relation> {
        if let Some(view) = self.target_view(&delete.table)? {
            return self.delete_through(view, delete);
        }
        let (ref table, binding) = self.target_table(&delete.table)?;
        let alias = delete.alias.as_ref().map_or(&delete.table.name, |alias| &alias.text);
        self.in_level(Vec::new(), |this| {
            let scan = this.table_item(table, binding, alias);
            let (input, locator) = this.rows_to_change(scan, &delete.using, delete.filter.as_ref())?;
            let plan = this.delete_plan(input, table, locator);
            let old = this.level().items[0].row(table, locator);
            this.returning(plan, &delete.returning, binding, [Some(&old), None])
        })
    }
}
