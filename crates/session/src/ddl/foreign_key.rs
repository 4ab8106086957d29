//! Defines foreign keys. [`crate::foreign_key`] enforces them.

use twill_catalog::{ForeignKey, Object, ObjectId, Privileges, ReferentialAction, Table};
use twill_planner::position_of;
use twill_syntax::ast::{self, Name};
use twill_txn::TableLock;
use twill_types::{Repr, Result, bail, error};

use super::constraint::{constraint_name, is_key_on, timing_of};
use crate::session::State;

pub(super) fn check_comparable(
    name: &str,
    own: &twill_catalog::Column,
    referenced: &twill_catalog::Column,
) -> Result<()> {
    let collations = [own.collation, referenced.collation];
    if collations[0] != collations[1] && collations.iter().any(|own| !own.is_deterministic()) {
        return Err(error!(COLLATION_MISMATCH, "foreign key constraint \"{name}\" cannot be implemented")
            .detail("If either key column has a nondeterministic collation, both must have the same."));
    }
    let (own, referenced) = (own.ty, referenced.ty);
    let converts = own.base() == referenced.base()
        || (own.is_integer() && referenced.is_integer())
        || (own.repr() == Repr::Float && referenced.repr() == Repr::Float)
        || twill_functions::coercion(own, referenced) == Some(twill_functions::Coercion::Implicit);
    if !converts {
        return Err(error!(DATATYPE_MISMATCH, "foreign key constraint \"{name}\" cannot be implemented")
            .detail(format!(
                "The key columns are of incompatible types: {} and {}.",
                own.base(),
                referenced.base()
            )));
    }
    Ok(())
}

impl State {
    /// With `child`, it holds for only that child, whose rows `table` is.
    pub(super) fn add_foreign_key(
        &self,
        table: &Table,
        child: Option<ObjectId>,
        constraint: &ast::Constraint,
        written: &ast::ForeignKey,
        is_new: bool,
    ) -> Result<()> {
        let permit = |actor: twill_catalog::Actor, parent: &Object| {
            actor.require_on_columns(Privileges::REFERENCES, parent, &[])
        };
        let found =
            self.find_permitted(ast::ObjectKind::Table, &written.table, false, TableLock::Share, &permit)?;
        let found = found.expect("it must exist");
        let parent = self.schema().catalog.rows_of(&found).expect("it is a table or a child");
        if self.is_temporary(table.id) != self.is_temporary(parent.id) {
            bail!(INVALID_TABLE_DEFINITION, "constraints cannot join temporary and permanent tables");
        }
        let is_unlogged = |object: &Object| object.tuning().is_some_and(|own| own.is_unlogged);
        if is_unlogged(&found)
            && !self.schema().catalog.get(child.unwrap_or(table.id)).is_some_and(is_unlogged)
        {
            bail!(
                INVALID_TABLE_DEFINITION,
                "constraints on permanent tables may reference only permanent tables"
            );
        }
        let positions = |table, names: &[Name]| {
            names.iter().map(|name| position_of(table, name)).collect::<Result<Vec<_>>>()
        };
        let columns = positions(table, &written.columns)?;
        let referenced_columns = match parent.declared_primary_key() {
            _ if !written.referenced_columns.is_empty() => positions(&parent, &written.referenced_columns)?,
            Some(key) => key.positions().collect(),
            None => {
                bail!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{}\"", parent.name)
            }
        };
        self.as_actor(|actor| actor.require_on_columns(Privileges::REFERENCES, &found, &referenced_columns))?;
        if !parent.indexes.iter().any(|index| is_key_on(index, &referenced_columns)) {
            if parent.deferrable_keys().any(|index| index.positions().eq(referenced_columns.iter().copied()))
            {
                bail!(
                    OBJECT_NOT_READY,
                    "cannot use a deferrable unique constraint for referenced table \"{}\"",
                    parent.name
                );
            }
            bail!(
                INVALID_FOREIGN_KEY,
                "there is no unique constraint matching given keys for referenced table \"{}\"",
                parent.name
            );
        }
        if columns.len() != referenced_columns.len() {
            bail!(
                INVALID_FOREIGN_KEY,
                "number of referencing and referenced columns for foreign key disagree"
            );
        }
        let name = constraint_name(table, constraint.name.as_ref(), &columns, "fkey")?;
        for (own, referenced) in columns.iter().zip(&referenced_columns) {
            check_comparable(&name, &table.columns[*own], &parent.columns[*referenced])?;
        }
        let [on_delete, on_update] = [written.on_delete, written.on_update].map(|action| {
            use ReferentialAction::*;
            [NoAction, Restrict, Cascade, SetNull, SetDefault][action as usize]
        });
        let set_columns = positions(table, &written.set_columns)?;
        if let Some(stray) = set_columns.iter().find(|position| !columns.contains(position)) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "column \"{}\" referenced in ON DELETE SET action must be part of foreign key",
                table.columns[*stray].name
            );
        }
        let key = ForeignKey {
            name,
            columns,
            referenced_table: parent.id,
            referenced_child: found.as_child().map(|child| child.id),
            referenced_columns,
            match_full: written.match_full,
            on_delete,
            on_update,
            set_columns,
            timing: timing_of(constraint.timing),
            not_valid: constraint.not_enforced || (constraint.not_valid && !is_new),
            not_enforced: constraint.not_enforced,
            comment: None,
            child,
        };
        if !is_new && !key.not_valid {
            self.validate_foreign_key(table, &key)?;
        }
        self.edit_table(table.id, |table| {
            // A table's key takes the place of its children's own.
            table
                .foreign_keys
                .retain(|own| child.is_some() || own.child.is_none() || !own.means_the_same(&key));
            table.foreign_keys.push(key)
        })
    }

    /// Foreign keys are the only triggers that a table has.
    pub(super) fn switch_triggers(&self, object: &Object, which: &ast::Triggers, on: bool) -> Result<()> {
        let table = self.table(object.lock_id());
        let has_keys =
            !table.foreign_keys.is_empty() || self.schema().catalog.references_to(table.id).next().is_some();
        match which {
            ast::Triggers::Named(name) => {
                bail!(UNDEFINED_OBJECT, "trigger \"{name}\" for table \"{}\" does not exist", object.name())
            }
            ast::Triggers::User => Ok(()),
            _ if has_keys && !self.as_actor(|actor| actor.is_superuser()) => {
                bail!(
                    INSUFFICIENT_PRIVILEGE,
                    "permission denied to switch the foreign keys of table \"{}\"",
                    object.name()
                )
            }
            _ if table.skips_foreign_keys != on || !(has_keys || on) => Ok(()),
            _ if object.as_child().is_some() => {
                Err(super::layout::lone("switching triggers", object.name(), &table))
            }
            _ => self.edit_table(table.id, |table| table.skips_foreign_keys = !on),
        }
    }
}
