//! NOT NULL constraints.
//!
//! One that holds for every row is a flag on its column, which plans rely on. One that is NOT VALID, or
//! one child's, is a check until that changes.

use twill_catalog::{Check, ObjectId, Table};
use twill_planner::position_of;
use twill_syntax::ast::{self, ConstraintKind, Name, Sourced};
use twill_types::{Error, Result, Type, bail, error, quote_identifier};

use super::choose_name;
use super::constraint::{check_constraint_name, has_constraint};
use crate::session::State;

pub(super) fn not_null_named(table: &Table, name: &str) -> Option<usize> {
    table
        .live_columns()
        .find(|(_, column)| column.not_null_name.as_deref() == Some(name))
        .map(|(position, _)| position)
}

pub(super) fn contains_nulls(table: &Table, position: usize) -> Error {
    let column = &table.columns[position].name;
    error!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{}\" contains null values", table.name)
        .table(&table.name)
        .column(column)
}

/// Refuses NO INHERIT for a new table's column that has another reason to be NOT NULL.
pub(super) fn check_agreement(create: &ast::CreateTable) -> Result<()> {
    let is_on = |constraint: &ast::Constraint, column: &Name| match &constraint.kind {
        ConstraintKind::NotNull(own) => own.text == column.text,
        ConstraintKind::PrimaryKey(names) => names.iter().any(|own| own.text == column.text),
        _ => false,
    };
    for constraint in create.constraints.iter().filter(|constraint| constraint.no_inherit) {
        let ConstraintKind::NotNull(column) = &constraint.kind else { continue };
        let is_counted = |own: &ast::ColumnDefinition| {
            own.identity.is_some() || super::table::serial_type(&own.type_name).is_some()
        };
        if create.constraints.iter().any(|other| !other.no_inherit && is_on(other, column))
            || create.columns.iter().any(|own| own.name.text == column.text && is_counted(own))
        {
            bail!(
                SYNTAX_ERROR,
                "conflicting NO INHERIT declarations for not-null constraints on column \"{column}\""
            );
        }
    }
    Ok(())
}

impl State {
    /// With `child`, it holds for only that child, whose rows `table` is.
    pub(super) fn add_not_null(
        &self,
        table: &Table,
        child: Option<ObjectId>,
        constraint: &ast::Constraint,
        column: &Name,
        is_new: bool,
    ) -> Result<()> {
        let (position, name) = (position_of(table, column)?, constraint.name.as_ref());
        let check = table
            .checks
            .iter()
            .find(|check| check.child.is_none() && check.not_null_position() == Some(position));
        let known = table.columns[position].not_null_name.as_ref().or(check.map(|check| &check.name));
        match (known, name) {
            (Some(_), _) if child.is_some() => return Ok(()),
            (Some(known), Some(name)) if *known != name.text && is_new => {
                bail!(SYNTAX_ERROR, "conflicting not-null constraint names \"{known}\" and \"{name}\"")
            }
            (Some(known), Some(name)) if *known != name.text => {
                bail!(OBJECT_NOT_READY, "column \"{column}\" already has the not-null constraint \"{known}\"")
            }
            (Some(known), _)
                if !is_new
                    && check.map_or(table.columns[position].not_null_no_inherit, |own| own.no_inherit)
                        != constraint.no_inherit =>
            {
                bail!(OBJECT_NOT_READY, "cannot change NO INHERIT status of NOT NULL constraint \"{known}\"")
            }
            (Some(known), _) if check.is_some() && !constraint.not_valid => {
                bail!(
                    OBJECT_NOT_READY,
                    "incompatible NOT VALID constraint \"{known}\" on relation \"{}\"",
                    table.name
                )
            }
            (Some(_), _) => return Ok(()),
            (None, name) => name.map_or(Ok(()), |name| check_constraint_name(table, name))?,
        }
        if child.is_some() || (constraint.not_valid && !is_new) {
            return self.add_not_null_check(table, child, constraint, position);
        }
        if !is_new && !table.columns[position].not_null {
            self.validate_not_null(table, position)?;
        }
        self.edit_table(table.id, |table| {
            let column = &mut table.columns[position];
            (column.not_null, column.not_null_no_inherit) = (true, constraint.no_inherit);
            column.not_null_name = name.map(|name| name.text.clone());
        })
    }

    fn add_not_null_check(
        &self,
        table: &Table,
        child: Option<ObjectId>,
        constraint: &ast::Constraint,
        position: usize,
    ) -> Result<()> {
        let column = &table.columns[position];
        // IS NOT NULL would test a row's fields.
        let test = if matches!(column.ty, Type::Record(_)) { "IS DISTINCT FROM NULL" } else { "IS NOT NULL" };
        let text = format!("{} {test}", quote_identifier(&column.name));
        let condition =
            Sourced { node: twill_syntax::parse_expr(&text, twill_syntax::Dialect::Postgres)?, text };
        self.add_check(table, child, constraint, &condition, false)
    }

    pub(super) fn validate_not_null(&self, table: &Table, position: usize) -> Result<()> {
        self.for_each_row(table, 0, &mut |frame, _| match frame.columns[position].is_null() {
            true => Err(contains_nulls(table, position)),
            false => Ok(()),
        })
    }

    pub(super) fn set_not_null(&self, table: &Table, position: usize, not_null: bool) -> Result<()> {
        let column = &table.columns[position];
        let is_in = |index: &twill_catalog::Index| index.positions().any(|own| own == position);
        if not_null && !column.not_null {
            self.validate_not_null(table, position)?;
        } else if !not_null && table.declared_primary_key().is_some_and(is_in) {
            bail!(INVALID_TABLE_DEFINITION, "column \"{}\" is in a primary key", column.name);
        } else if !not_null
            && table.indexes.iter().any(|index| index.tuning.is_replica_identity && is_in(index))
        {
            bail!(
                INVALID_TABLE_DEFINITION,
                "column \"{}\" is in index used as replica identity",
                column.name
            );
        }
        self.edit_table(table.id, |table| {
            let column = &mut table.columns[position];
            column.not_null = not_null;
            if !not_null {
                (column.not_null_name, column.not_null_comment, column.not_null_no_inherit) =
                    (None, None, false);
                table
                    .checks
                    .retain(|check| check.child.is_some() || check.not_null_position() != Some(position));
            }
        })
    }

    /// Runs after a change to a table. Makes flags of the checks that now hold for every row, and names the new flags.
    pub(super) fn settle_not_nulls(&self, id: ObjectId) -> Result<()> {
        let table = self.table(id);
        let holds = |check: &Check| {
            check.not_null_position().is_some_and(|position| {
                check.child.is_none() && (!check.not_valid || table.columns[position].not_null)
            })
        };
        let is_unnamed = |column: &twill_catalog::Column| column.not_null && column.not_null_name.is_none();
        if !table.checks.iter().any(holds) && !table.columns.iter().any(is_unnamed) {
            return Ok(());
        }
        self.change_table(id, |table| {
            for check in table.checks.extract_if(.., |check| holds(check)) {
                let column = &mut table.columns[check.not_null_position().expect("it is a NOT NULL")];
                (column.not_null, column.not_null_no_inherit) = (true, check.no_inherit);
                (column.not_null_name, column.not_null_comment) = (Some(check.name), check.comment);
            }
            for position in 0..table.columns.len() {
                if is_unnamed(&table.columns[position]) {
                    let name =
                        choose_name(&table.name, &[&table.columns[position].name], "not_null", |name| {
                            Ok(!has_constraint(table, name))
                        })?;
                    table.columns[position].not_null_name = Some(name);
                }
            }
            Ok(())
        })
    }
}
