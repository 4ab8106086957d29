//! Where MySQL's writes depart from PostgreSQL's.

use twill_catalog::{Column, Privileges, Table};
use twill_plan::{ColumnId, ConflictUpdate, Expr, ExprKind, Op, Plan, SortKey, Upsert};
use twill_syntax::ast::{self, Assignment, Name, QueryBody};
use twill_types::{Error, Result, Type, Value, error};

use crate::bind::Session;
use crate::bind::scope::{Clause, FromItem, Lockable};
use crate::bind::target::{Named, Shown};

fn internal(name: &str, arguments: Vec<Expr>, ty: Type) -> Expr {
    Expr::new(ExprKind::Call(&twill_functions::functions(name)[0], arguments), ty)
}

/// Whether any of these columns has another value than before, byte for byte.
pub(in crate::bind) fn is_changed(
    table: &Table,
    old: &[ColumnId],
    assignments: &[(usize, ColumnId)],
) -> Expr {
    let differs = |&(position, new): &(usize, ColumnId)| match table.columns[position].ty {
        ty if !ty.has_equality() => Expr::boolean(true),
        ty => {
            let same = Expr::new(
                ExprKind::Same(Box::new([old[position], new].map(|id| Expr::column(id, ty)))),
                Type::Bool,
            );
            Expr::new(ExprKind::Not(Box::new(same)), Type::Bool)
        }
    };
    Expr::new(ExprKind::Or(assignments.iter().map(differs).collect()), Type::Bool)
}

/// Lets every row of an update through, and tells the session of those that stay as they were.
pub(in crate::bind) fn counting_unchanged(update: Plan, is_changed: Expr) -> Plan {
    let noted = internal("note unchanged", Vec::new(), Type::Bool);
    update.filter(vec![Expr::new(ExprKind::Case(vec![is_changed, Expr::boolean(true), noted]), Type::Bool)])
}

/// MySQL wants a value for each column that it is to fill, or none at all, and one for each that has no default.
pub(in crate::bind) fn check_values(insert: &ast::Insert, table: &Table, positions: &[usize]) -> Result<()> {
    let Some(ast::Query { body: QueryBody::Values(rows), .. }) = &insert.source else { return Ok(()) };
    let given = if insert.columns.is_empty() && rows[0].is_empty() { &[] } else { positions };
    if let Some(place) = rows.iter().position(|row| row.len() != given.len()) {
        return Err(miscounted(place + 1));
    }
    let needs_value = |column: &Column| {
        column.not_null && column.default.is_none() && column.generated.is_none() && column.domain.is_none()
    };
    match table.live_columns().find(|(position, column)| needs_value(column) && !given.contains(position)) {
        Some((_, column)) => {
            Err(error!(NOT_NULL_VIOLATION, "Field '{}' doesn't have a default value", column.name)
                .number(1364))
        }
        None => Ok(()),
    }
}

pub(in crate::bind) fn miscounted(row: usize) -> Error {
    error!(SYNTAX_ERROR, "Column count doesn't match value count at row {row}").number(1136)
}

impl<'a> Session<'a> {
    /// A column's name as the target spells it.
    pub(in crate::bind) fn spelled(&self, shown: &Shown, name: &Name) -> Name {
        let found =
            shown.item.columns.iter().find(|own| self.binder.dialect.is_same_name(&own.name, &name.text));
        Name {
            text: found.map_or_else(|| name.text.clone(), |own| own.name.to_string()),
            offset: name.offset,
        }
    }

    /// Puts a value for an AUTO_INCREMENT column through its counter. `None` is the column's default.
    /// An update has no `rows` to number.
    pub(in crate::bind) fn through_counter(
        &mut self,
        value: Option<Expr>,
        column: &Column,
        rows: usize,
    ) -> Result<Expr> {
        let given = match value {
            Some(value) => {
                self.assign(value, column).and_then(|value| self.convert(value, Type::Int8, false))?
            }
            None => Expr::null(Type::Int8),
        };
        let mut default = self.default(column)?;
        default.rewrite(&mut |part| {
            if let ExprKind::Call(function, arguments) = &part.kind
                && function.signature.name == "nextval"
            {
                let rows = Expr::constant(Value::Int(rows as i64), Type::Int8);
                *part =
                    internal("auto increment", vec![arguments[0].clone(), given.clone(), rows], Type::Int8);
            }
        });
        Ok(default)
    }

    /// Lets every row of an insert through, and tells the session its AUTO_INCREMENT value.
    pub(in crate::bind) fn noting_numbers(&mut self, insert: Plan, numbered: Option<Expr>) -> Result<Plan> {
        let number = numbered.map(|own| self.convert(own, Type::Int8, false)).transpose()?;
        Ok(insert
            .filter(number.into_iter().map(|own| internal("note number", vec![own], Type::Bool)).collect()))
    }

    /// REPLACE, as an update of every column. Only a foreign key could tell that from a delete.
    pub(in crate::bind) fn replacement(&mut self, named: Named, proposed: &Shown) -> Result<ConflictUpdate> {
        let table = &proposed.table;
        if named.view.is_some() || self.binder.namespace.catalog.references_to(table.id).next().is_some() {
            return Err(Error::unsupported("REPLACE on a view or on a table that a foreign key refers to"));
        }
        self.need(named.binding, Privileges::DELETE, None);
        let assignments: Vec<_> = table
            .live_columns()
            .map(|(position, column)| (position, Expr::column(proposed.row[position], column.ty)))
            .collect();
        let existing = self.row_columns(table, named.alias);
        Ok(ConflictUpdate {
            existing,
            condition: None,
            unconditional: assignments.len(),
            assignments,
            kind: Upsert::Replace,
        })
    }

    /// Binds an update's assignments so that each reads what those before it have set.
    pub(in crate::bind) fn assign_in_turn(
        &mut self,
        mut plan: Plan,
        written: &[Assignment],
        old: &Shown,
    ) -> Result<(Plan, Vec<(usize, Expr)>)> {
        let (mut row, mut values) = (old.row.clone(), Vec::<(usize, Expr)>::new());
        for (place, assignment) in written.iter().enumerate() {
            let Some((position, value)) =
                self.assignments(std::slice::from_ref(assignment), &old.table, &row)?.pop()
            else {
                continue;
            };
            values.retain(|(earlier, _)| *earlier != position);
            if place + 1 == written.len() {
                values.push((position, value));
                break;
            }
            let (column, was) = (&old.table.columns[position], row[position]);
            row[position] = self.column_like("", column);
            plan = plan.project(vec![(row[position], value)]);
            let new = Expr::column(row[position], column.ty);
            for shown in &mut self.level().items[0].columns {
                shown.expr.rewrite(&mut |part| {
                    if part.as_column() == Some(was) {
                        *part = new.clone();
                    }
                });
            }
            values.push((position, new));
        }
        Ok((plan, values))
    }

    /// The values of the ON UPDATE columns that a statement does not set itself.
    pub(in crate::bind) fn on_update(
        &mut self,
        table: &Table,
        is_assigned: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<(usize, Expr)>> {
        let columns = table.live_columns().filter(|(position, _)| !is_assigned(*position));
        let stamped =
            columns.filter_map(|(position, column)| Some((position, column, column.on_update.as_ref()?)));
        stamped
            .map(|(position, column, sql)| {
                Ok((position, self.stored_expr(sql, |this, source| this.default_from(source, column))?))
            })
            .collect()
    }

    /// Adds those to an update's assignments, for the rows that change, and gives what computes them.
    pub(in crate::bind) fn stamps(
        &mut self,
        table: &Table,
        old: &[ColumnId],
        is_changed: &Expr,
        assignments: &mut Vec<(usize, ColumnId)>,
    ) -> Result<Vec<(ColumnId, Expr)>> {
        let mut projection = Vec::new();
        for (position, now) in
            self.on_update(table, &|position| assignments.iter().any(|(own, _)| *own == position))?
        {
            let ty = table.columns[position].ty;
            let value =
                Expr::new(ExprKind::Case(vec![is_changed.clone(), now, Expr::column(old[position], ty)]), ty);
            assignments.push((position, self.columns.materialize(value, &mut projection)));
        }
        Ok(projection)
    }

    /// ORDER BY and LIMIT.
    pub(in crate::bind) fn chosen_rows(&mut self, plan: Plan, choice: &ast::RowChoice) -> Result<Plan> {
        let (mut keys, mut projection) = (Vec::new(), Vec::new());
        for item in &choice.order_by {
            let key = self.in_clause(Clause::Where, |this| this.expr(&item.expr))?;
            let key = self.typed(key).and_then(|key| self.sortable(key))?;
            keys.push(SortKey {
                column: self.columns.materialize(key, &mut projection),
                order: crate::bind::call::order_of(item),
            });
        }
        let plan = plan.project(projection).sort(keys);
        let Some(limit) = &choice.limit else { return Ok(plan) };
        let count = Some(self.count(Clause::Limit, limit)?);
        Ok(Plan::new(Op::Limit { input: Box::new(plan), count, offset: None, ties: Vec::new() }))
    }

    /// Reads the tables of a statement that joins its target, and finds the target among them.
    pub(in crate::bind) fn joined_target<'n>(
        &mut self,
        name: &'n ast::ObjectName,
        tables: &[ast::TableRef],
        owners: &[Option<Name>],
        assignments: &[Assignment],
    ) -> Result<(Named<'n>, Shown)>
    where
        'a: 'n,
    {
        let (plan, dialect) = (self.joined_tables(None, tables)?, self.binder.dialect);
        let items = &mut self.level().items;
        let mut places = owners.iter().enumerate().map(|(place, owner)| {
            let is_meant = |item: &FromItem| match (owner, assignments.get(place)) {
                (Some(owner), _) => item.name.as_deref() == Some(&owner.text),
                (_, Some(Assignment::Column(name, _))) => {
                    !item.is_join
                        && item.columns.iter().any(|own| dialect.is_same_name(&own.name, &name.text))
                }
                _ => false,
            };
            match items
                .iter()
                .enumerate()
                .filter(|(_, item)| is_meant(item))
                .map(|(place, _)| place)
                .collect::<Vec<_>>()[..]
            {
                [place] => Ok(place),
                [] if assignments.is_empty() => {
                    Err(error!(UNDEFINED_TABLE, "Unknown table '{}' in MULTI DELETE", name.name).number(1109))
                }
                [] => Err(error!(UNDEFINED_COLUMN, "Unknown column in 'field list'")),
                _ => Err(error!(AMBIGUOUS_COLUMN, "Column in field list is ambiguous")),
            }
        });
        let place = places.next().expect("a statement has a target")?;
        if places.collect::<Result<Vec<_>>>()?.iter().any(|other| *other != place) {
            return Err(Error::unsupported("updating several tables in one statement"));
        }
        let item = items[place].clone();
        let binding = item.columns.first().and_then(|column| column.source).map(|(binding, _)| binding);
        let is_table =
            |binding: &usize| self.binder.namespace.catalog.table(self.bindings[*binding].object).is_some();
        let (Lockable::Rows(rows), Some(binding)) = (&item.lockable, binding.filter(is_table)) else {
            return Err(Error::unsupported("changing a joined view or subquery"));
        };
        let (table, locator) = rows[0].clone();
        let mut row = vec![locator; table.columns.len()];
        for column in &item.columns {
            if let (Some((_, position)), Some(id)) = (column.source, column.expr.as_column()) {
                row[position] = id;
            }
        }
        let is_absent = Expr::new(ExprKind::IsNull(Box::new(Expr::column(locator, Type::Bytea))), Type::Bool);
        let is_there = item.is_optional.then(|| Expr::new(ExprKind::Not(Box::new(is_absent)), Type::Bool));
        let scan = Some((plan.filter(is_there.into_iter().collect()), locator));
        Ok((
            Named { name, alias: &name.name, binding, view: None },
            Shown { table, row, scan, item, checks: Vec::new() },
        ))
    }
}
