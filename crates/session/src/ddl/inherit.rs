//! INHERITS, and the changes to a table that reach its heirs.
//!
//! An heir has a copy of each of its parents' columns and checks, under the same name. Plans rely on the
//! columns, so a change that would leave one out of step is made to the whole family, or refused.

use std::sync::Arc;

use twill_catalog::{Check, Column, Generated, Object, ObjectId, Table};
use twill_planner::Purpose;
use twill_syntax::ast::{
    self, AlterTableAction as Action, ColumnChange, ConstraintKind, ObjectKind, ObjectName,
};
use twill_txn::TableLock;
use twill_types::{Result, bail};

use super::constraint::has_constraint;
use super::like::Positions;
use super::not_null::not_null_named;
use super::table::push_column;
use crate::session::State;

fn check_alike(own: &Column, other: &Column) -> Result<()> {
    if (own.ty, own.domain) != (other.ty, other.domain) {
        bail!(
            DATATYPE_MISMATCH,
            "inherited column \"{}\" has a type conflict: {} versus {}",
            own.name,
            own.ty,
            other.ty
        );
    }
    if own.collation != other.collation {
        bail!(COLLATION_MISMATCH, "inherited column \"{}\" has a collation conflict", own.name);
    }
    Ok(())
}

/// Joins an inherited column with another parent's, or with the table's own.
pub(super) fn merge_column(inherited: &mut Column, other: Column) -> Result<()> {
    check_alike(inherited, &other)?;
    if inherited.generated.is_some() && other.default.is_some() {
        bail!(
            INVALID_COLUMN_DEFINITION,
            "column \"{}\" inherits from generated column but specifies default",
            other.name
        );
    }
    inherited.not_null |= other.not_null;
    inherited.is_only_inherited = other.is_only_inherited;
    inherited.default = other.default.or(inherited.default.take());
    Ok(())
}

/// What an heir gets of a column. An identity stays behind.
fn passed_on(own: &Column, positions: &Positions) -> Column {
    let mut column = Column::new(own.name.clone(), own.ty);
    (column.domain, column.collation, column.is_only_inherited) = (own.domain, own.collation, true);
    column.not_null = own.passes_on_not_null();
    column.default = own.default.clone().filter(|_| own.identity.is_none());
    column.generated = own
        .generated
        .as_ref()
        .map(|own| Generated { sql: positions.sql(&own.sql), is_virtual: own.is_virtual });
    column
}

impl State {
    fn find_parent(&self, table: &Table, name: &ObjectName) -> Result<Arc<Table>> {
        let found =
            self.find_locked(ObjectKind::Table, name, false, TableLock::Exclusive)?.expect("it must exist");
        let Some(parent) = found.as_table().filter(|_| !self.schema().catalog.is_partitioned(&found)) else {
            bail!(WRONG_OBJECT_TYPE, "cannot inherit from partition or partitioned table \"{}\"", name.name)
        };
        if self.is_temporary(parent.id) && !self.is_temporary(table.id) {
            bail!(WRONG_OBJECT_TYPE, "cannot inherit from temporary relation \"{}\"", parent.name);
        }
        if parent.id == table.id
            || self.schema().catalog.descendants_of(table.id).iter().any(|own| own.id == parent.id)
        {
            bail!(DUPLICATE_TABLE, "circular inheritance not allowed");
        }
        if table.parents.contains(&parent.id) {
            bail!(DUPLICATE_TABLE, "relation \"{}\" would be inherited from more than once", parent.name);
        }
        Ok(parent.clone())
    }

    /// Gives a new table its parents' columns, before its own.
    pub(super) fn inherit_columns(&self, table: &mut Table, create: &ast::CreateTable) -> Result<()> {
        if !create.inherits.is_empty() && matches!(create.options.layout, ast::Layout::Divided(_)) {
            bail!(INVALID_OBJECT_DEFINITION, "cannot create partitioned table as inheritance child");
        }
        for name in &create.inherits {
            let parent = self.find_parent(table, name)?;
            let positions = Positions::by_name(&parent, table);
            for position in parent.listed_positions() {
                let column = passed_on(&parent.columns[position], &positions);
                let earlier = table.column(&column.name).and_then(|own| own.default.as_ref());
                let is_settled =
                    |own: &ast::ColumnDefinition| own.name.text == column.name && own.default.is_some();
                if earlier
                    .zip(column.default.as_ref())
                    .is_some_and(|(a, b)| !super::layout::is_same_text(&a.text, &b.text))
                    && !create.columns.iter().any(is_settled)
                {
                    bail!(
                        INVALID_COLUMN_DEFINITION,
                        "column \"{}\" inherits conflicting default values",
                        column.name
                    );
                }
                push_column(table, column)?;
            }
            table.parents.push(parent.id);
        }
        Ok(())
    }

    fn is_same_check(
        &self,
        (table, own): (&Table, &Check),
        (parent, other): (&Table, &Check),
    ) -> Result<bool> {
        let text = |table, check: &Check| {
            self.with_binder(|binder| binder.expr_text(&check.condition, table, Purpose::OverRow, false))
        };
        Ok(text(table, own)? == text(parent, other)?)
    }

    /// Gives a table what it lacks of a parent's columns and constraints.
    pub(super) fn follow_parent(&self, id: ObjectId, parent: &Table) -> Result<()> {
        // One that is still being created has no partitions to read.
        let has_rows = self.table(id).clustered().id != 0;
        for (_, column) in parent.live_columns() {
            let table = self.table(id);
            match table.position(&column.name) {
                Some(position) => {
                    check_alike(&table.columns[position], column)?;
                    if column.passes_on_not_null() && !table.columns[position].not_null {
                        self.set_not_null(&table, position, true)?;
                    }
                }
                None => {
                    let mut changed = Table::clone(&table);
                    push_column(&mut changed, passed_on(column, &Positions::by_name(parent, &table)))?;
                    self.store_added_column(changed)?;
                }
            }
        }
        let mut table = Table::clone(&self.table(id));
        for (_, column) in parent.live_columns().filter(|(_, column)| column.passes_on_not_null()) {
            let name = column.not_null_name.clone().filter(|name| !has_constraint(&table, name));
            let position = table.position(&column.name).expect("it has been added");
            let own = &mut table.columns[position];
            if own.not_null_no_inherit {
                bail!(
                    DATATYPE_MISMATCH,
                    "cannot define not-null constraint with NO INHERIT on inherited column \"{}\"",
                    own.name
                );
            }
            own.not_null_name = own.not_null_name.take().or(name);
        }
        let (positions, mut is_unchecked) = (Positions::by_name(parent, &table), false);
        for check in parent.passed_checks() {
            match table.checks.iter().position(|own| own.name == check.name) {
                Some(place) if table.checks[place].no_inherit => {
                    bail!(
                        INVALID_OBJECT_DEFINITION,
                        "constraint \"{}\" conflicts with non-inherited constraint on relation \"{}\"",
                        check.name,
                        table.name
                    )
                }
                Some(place) if self.is_same_check((&table, &table.checks[place]), (parent, check))? => {
                    let own = &mut table.checks[place];
                    is_unchecked |= own.not_valid && !check.not_valid;
                    own.not_valid &= check.not_valid;
                    own.not_enforced &= check.not_enforced;
                }
                _ if has_constraint(&table, &check.name) => {
                    bail!(
                        DUPLICATE_OBJECT,
                        "constraint \"{}\" for relation \"{}\" already exists",
                        check.name,
                        table.name
                    )
                }
                _ => {
                    is_unchecked = true;
                    table.checks.push(Check {
                        condition: positions.sql(&check.condition),
                        is_only_inherited: true,
                        comment: None,
                        ..check.clone()
                    });
                }
            }
        }
        self.edit_table(id, |own| *own = table)?;
        if has_rows && is_unchecked { self.validate_checks(&self.table(id)) } else { Ok(()) }
    }

    /// Drops, or with `keeps` makes its own, what a table had only from parents that no longer give it.
    fn release(&self, id: ObjectId, keeps: bool, cascade: bool) -> Result<()> {
        let (table, schema) = (self.table(id), self.schema());
        self.edit_table(id, |own| {
            own.checks.retain_mut(|check| {
                let is_orphan =
                    check.is_only_inherited && schema.catalog.givers_of_check(&table, &check.name) == 0;
                check.is_only_inherited &= !is_orphan;
                keeps || !is_orphan
            })
        })?;
        for (position, column) in table.live_columns() {
            match column.is_only_inherited && schema.catalog.givers_of_column(&table, &column.name) == 0 {
                true if keeps => {
                    self.edit_table(id, |own| own.columns[position].is_only_inherited = false)?
                }
                true if !self.table(id).columns[position].dropped => {
                    self.drop_column(&self.table(id), position, cascade)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn add_parent(&self, table: &Table, name: &ObjectName) -> Result<()> {
        if self.schema().catalog.is_partitioned(&Object::Table(self.table(table.id))) {
            bail!(WRONG_OBJECT_TYPE, "cannot change inheritance of partitioned table");
        }
        let parent = self.find_parent(table, name)?;
        for (_, column) in parent.live_columns() {
            let name = &column.name;
            let Some(own) = table.column(name) else {
                bail!(DATATYPE_MISMATCH, "child table is missing column \"{name}\"")
            };
            check_alike(own, column)?;
            if (column.passes_on_not_null() && !own.not_null)
                || column.generated.is_some() != own.generated.is_some()
            {
                bail!(
                    DATATYPE_MISMATCH,
                    "column \"{name}\" in child table \"{}\" must be NOT NULL or generated as its parent's is",
                    table.name
                );
            }
        }
        for check in parent.passed_checks() {
            let own = table.checks.iter().find(|own| own.name == check.name);
            if !own.map_or(Ok(false), |own| self.is_same_check((table, own), (&parent, check)))? {
                bail!(DATATYPE_MISMATCH, "child table is missing constraint \"{}\"", check.name);
            }
        }
        self.edit_table(table.id, |table| table.parents.push(parent.id))?;
        self.follow_parent(table.id, &parent)
    }

    pub(super) fn remove_parent(&self, table: &Table, name: &ObjectName) -> Result<()> {
        let parent = self.locking(|binder| {
            binder.namespace.relation(name).map(|own| (own.id(), vec![(own.lock_id(), TableLock::Read)]))
        })?;
        if !table.parents.contains(&parent) {
            bail!(
                UNDEFINED_TABLE,
                "relation \"{}\" is not a parent of relation \"{}\"",
                name.name,
                table.name
            );
        }
        self.edit_table(table.id, |table| table.parents.retain(|own| *own != parent))?;
        self.release(table.id, true, false)
    }

    /// Refuses a change to what a table has from a parent that is not being changed too.
    fn check_not_inherited(&self, table: &Table, action: &Action, family: &[ObjectId]) -> Result<()> {
        let catalog = &self.schema().catalog;
        let mut table = table.clone();
        table.parents.retain(|parent| !family.contains(parent));
        let (name, givers) = match action {
            Action::DropColumn { name, .. }
            | Action::RenameColumn { from: name, .. }
            | Action::AlterColumn { name, change: ColumnChange::Type { .. } } => {
                (name, catalog.givers_of_column(&table, &name.text))
            }
            Action::AlterColumn { name, change: ColumnChange::NotNull(false) } => {
                (name, catalog.givers_of_not_null(&table, &name.text))
            }
            Action::DropConstraint { name, .. } | Action::RenameConstraint { from: name, .. } => {
                match not_null_named(&table, &name.text) {
                    Some(position) => {
                        (name, catalog.givers_of_not_null(&table, &table.columns[position].name))
                    }
                    None => (name, catalog.givers_of_check(&table, &name.text)),
                }
            }
            _ => return Ok(()),
        };
        if givers > 0 {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change \"{name}\" of relation \"{}\", which is inherited",
                table.name
            );
        }
        Ok(())
    }

    /// A table's descendants, locked, each after its parents.
    fn locked_descendants(&self, id: ObjectId) -> Result<Vec<ObjectId>> {
        let mut waiting = self.locking(|binder| {
            let ids: Vec<_> =
                binder.namespace.catalog.descendants_of(id).iter().map(|heir| heir.id).collect();
            Ok((ids.clone(), ids.into_iter().map(|id| (id, TableLock::Exclusive)).collect()))
        })?;
        let mut ordered = Vec::new();
        while !waiting.is_empty() {
            let unready: foldhash::HashSet<_> = waiting.iter().copied().collect();
            ordered.extend(
                waiting.extract_if(.., |id| {
                    self.table(*id).parents.iter().all(|parent| !unready.contains(parent))
                }),
            );
        }
        Ok(ordered)
    }

    /// Makes one change, or several of type, to a table, and then what follows from that to its heirs.
    pub(super) fn alter_family(&self, table: &Arc<Table>, actions: &[&Action], only: bool) -> Result<()> {
        let (action, schema) = (actions[0], self.schema());
        if !table.parents.is_empty() {
            actions.iter().try_for_each(|action| self.check_not_inherited(table, action, &[]))?;
        }
        let is_passed = |name: &ast::Name| table.passed_checks().any(|check| check.name == name.text);
        // Whether heirs must have the change, and whether it is simply made again for each.
        let (is_required, is_repeated) = match action {
            Action::AddColumn { .. } => (true, false),
            Action::AddConstraint(own) => {
                (matches!(own.kind, ConstraintKind::Check(_)) && !own.no_inherit, false)
            }
            Action::RenameColumn { .. } | Action::AlterColumn { change: ColumnChange::Type { .. }, .. } => {
                (true, true)
            }
            Action::RenameConstraint { from, .. } => (is_passed(from), is_passed(from)),
            Action::AlterColumn {
                change:
                    ColumnChange::Default(_)
                    | ColumnChange::SetExpression(_)
                    | ColumnChange::DropExpression { .. },
                ..
            }
            | Action::TuneColumn(..) => (false, true),
            Action::AlterColumn { change: ColumnChange::NotNull(_), .. }
            | Action::DropColumn { .. }
            | Action::DropConstraint { .. }
            | Action::ValidateConstraint(_)
            | Action::AlterConstraint { .. } => (false, false),
            _ => return self.alter_together(&Object::Table(table.clone()), actions, only),
        };
        let heirs = self.locked_descendants(table.id)?;
        if !heirs.is_empty() && only && is_required {
            bail!(INVALID_TABLE_DEFINITION, "the change must be made to child tables too");
        }
        if !heirs.is_empty()
            && matches!(action, Action::AddColumn { column, .. } if column.identity.is_some())
        {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot recursively add identity column to table that has child tables"
            );
        }
        self.alter_together(&Object::Table(table.clone()), actions, only)?;
        if heirs.is_empty() {
            return Ok(());
        }
        if only {
            self.edit_table(table.id, |own| {
                for (column, before) in own.columns.iter_mut().zip(&table.columns) {
                    column.not_null_no_inherit |= column.not_null && !before.not_null;
                }
            })?;
            return schema.catalog.heirs_of(table.id).try_for_each(|heir| self.release(heir.id, true, false));
        }
        let (family, after) = ([&heirs[..], &[table.id]].concat(), self.table(table.id));
        let freed: Vec<_> = table
            .columns
            .iter()
            .zip(&after.columns)
            .filter(|(before, after)| before.not_null && !after.not_null && !after.dropped)
            .map(|(own, _)| &own.name)
            .collect();
        for id in heirs {
            let heir = self.table(id);
            self.require_owner(&Object::Table(heir.clone()))?;
            if is_repeated {
                actions.iter().try_for_each(|action| self.check_not_inherited(&heir, action, &family))?;
                self.alter_together(&Object::Table(heir), actions, true)?;
                continue;
            }
            self.release(id, false, matches!(action, Action::DropColumn { cascade: true, .. }))?;
            for position in freed.iter().filter_map(|name| heir.position(name)) {
                let column = &heir.columns[position];
                let is_in_key = heir.declared_primary_key().is_some_and(|key| key.uses(position));
                if column.is_only_inherited
                    && !is_in_key
                    && self.schema().catalog.givers_of_not_null(&heir, &column.name) == 0
                {
                    self.set_not_null(&self.table(id), position, false)?;
                }
            }
            heir.parents
                .iter()
                .filter(|parent| family.contains(parent))
                .try_for_each(|parent| self.follow_parent(id, &self.table(*parent)))?;
            self.settle_not_nulls(id)?;
            self.follow_row_type(id)?;
        }
        Ok(())
    }
}
