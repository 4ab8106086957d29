//! ALTER COLUMN ... TYPE.

use twill_catalog::{ObjectId, Table};
use twill_planner::position_of;
use twill_syntax::ast::{self, AlterTableAction, ColumnChange};
use twill_txn::TableLock;
use twill_types::{Result, bail, error};

use super::alter::check_not_partition_key;
use super::constraint::check_indexable;
use super::foreign_key::check_comparable;
use super::table::check_storable;
use crate::session::State;

impl State {
    /// Rewrites the table once for all of them.
    pub(super) fn change_types(&self, table: &Table, actions: &[&AlterTableAction]) -> Result<()> {
        let (mut changed, mut sources) = (table.clone(), Vec::new());
        for action in actions {
            let AlterTableAction::AlterColumn {
                name,
                change: ColumnChange::Type { type_name, collation, using },
            } = action
            else {
                unreachable!("they are all changes of type")
            };
            let (position, using) = (position_of(table, name)?, using.as_ref().map(|using| &using.node));
            if sources.iter().any(|(earlier, _)| *earlier == position) {
                bail!(FEATURE_NOT_SUPPORTED, "cannot alter type of column \"{name}\" twice");
            }
            self.retype(&mut changed, position, self.locked_declared(type_name)?, collation.as_ref(), using)?;
            sources.push((position, using));
        }
        super::index::retype_expressions(&mut changed)?;
        // The defaults and the checks must bind with the new types too.
        let conversions = self.with_binder(|binder| {
            let exprs = binder.table_exprs(&changed)?;
            let convert = |&(position, using): &(usize, _)| match &changed.columns[position] {
                column if column.generated.is_some() => Ok((position, exprs.defaults[position].clone())),
                column => Ok((position, binder.conversion(table, position, column.ty, using)?)),
            };
            sources.iter().map(convert).collect::<Result<Vec<_>>>()
        })?;
        self.rewrite(changed, &conversions)?;
        sources.into_iter().try_for_each(|(position, _)| {
            self.validate_domains(&self.table(table.id), [position])?;
            self.validate_column(table.id, position)
        })
    }

    /// Changes only the definition.
    fn retype(
        &self,
        table: &mut Table,
        position: usize,
        (ty, domain): twill_planner::Declared,
        collation: Option<&ast::ObjectName>,
        using: Option<&ast::Expr>,
    ) -> Result<()> {
        let column = &table.columns[position];
        check_storable(&column.name, ty)?;
        check_not_partition_key(table, position, "alter", table.indexes.len())?;
        if table.generated_columns().any(|(_, own)| own.sources().contains(&position)) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by a generated column");
        }
        if column.generated.is_some() && using.is_some() {
            bail!(INVALID_COLUMN_DEFINITION, "cannot specify USING when altering type of generated column");
        }
        if let Some(view) = self.views_using(table.id, position).first() {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cannot alter type of a column used by a view or rule"
            )
            .detail(format!("The {} {} uses it.", view.kind(), view.name())));
        }
        if table.indexes.iter().any(|index| index.positions().any(|own| own == position)) {
            check_indexable(ty)?;
        }
        if column.identity.is_some() {
            for sequence in self.owned_sequences(table.id, Some(position)) {
                let name = ast::TypeName {
                    mysql: Default::default(),
                    is_array: false,
                    name: super::sequence::type_name(self.counter_type(ty))?.to_owned(),
                    modifiers: Vec::new(),
                    offset: 0,
                };
                self.change_sequence(sequence.id, &[ast::SequenceOption::As(name)])?;
            }
        }
        (table.columns[position].ty, table.columns[position].domain) = (ty, domain);
        table.set_collation(position, self.declared_collation(collation, (ty, domain))?);
        table.columns[position].set_missing(twill_types::Value::Null);
        Ok(())
    }

    /// Checks the constraints that a column with new values could break, other than those that a rewrite does.
    pub(super) fn validate_column(&self, id: ObjectId, position: usize) -> Result<()> {
        let (table, schema) = (self.table(id), self.schema());
        if !table.checks.is_empty() {
            self.validate_checks(&table)?;
        }
        for child in table.checks.iter().filter_map(|check| check.child) {
            self.validate_checks(&schema.catalog.checked_scope(table.id, child))?;
        }
        let outgoing =
            table.foreign_keys.iter().filter(|key| key.columns.contains(&position)).map(|key| (&table, key));
        let incoming = schema
            .catalog
            .references_to(table.id)
            .filter(|(_, key)| key.referenced_columns.contains(&position));
        for (child, key) in outgoing.chain(incoming) {
            [child.id, key.referenced_table]
                .into_iter()
                .try_for_each(|id| self.lock(id, TableLock::Share))?;
            let parent = self.table(key.referenced_table);
            for (own, referenced) in key.columns.iter().zip(&key.referenced_columns) {
                check_comparable(&key.name, &child.columns[*own], &parent.columns[*referenced])?;
            }
            if !key.not_valid {
                self.validate_foreign_key(child, key)?;
            }
        }
        table.late_keys().try_for_each(|index| self.validate_late_key(&table, index))
    }
}
