//! ALTER TABLE.

use twill_catalog::{Column, Object, ObjectId, Table};
use twill_functions::Context;
use twill_plan::Frame;
use twill_planner::position_of;
use twill_syntax::ast::{
    self, AlterTableAction as Action, ColumnChange, ConstraintKind, Name, ObjectKind, ObjectName,
};
use twill_txn::TableLock;
use twill_types::{Error, Result, bail, error};

use super::constraint::check_indexable;
use super::foreign_key::check_comparable;
use super::table::check_storable;
use super::tune::{reset_options, set_index_options, statistics_target};
use crate::session::State;

/// A statement's actions run in PostgreSQL's order, which tools rely on, and not as written.
fn turn_of(action: &Action) -> u8 {
    use ColumnChange::*;
    match action {
        Action::DropColumn { .. } | Action::DropConstraint { .. } => 0,
        Action::AlterColumn { change, .. } => match change {
            Default(None) | NotNull(false) | DropIdentity { .. } | DropExpression { .. } => 0,
            Type { .. } => 1,
            SetExpression(_) => 3,
            NotNull(true) => 4,
            Default(Some(_)) | AddIdentity(_) => 6,
            SetIdentity { .. } => 7,
        },
        Action::AddColumn { .. } => 2,
        Action::AddConstraint(constraint) => match constraint.kind {
            ConstraintKind::NotNull(_) => 4,
            ConstraintKind::Check(_) | ConstraintKind::ForeignKey(_) => 6,
            _ => 5,
        },
        _ => 7,
    }
}

fn duplicate_column(table: &Table, name: &Name) -> Error {
    error!(DUPLICATE_COLUMN, "column \"{name}\" of relation \"{}\" already exists", table.name)
}

/// Refuses to change a column that a clause named, for the table or for one of its first `indexes`.
pub(super) fn check_not_partition_key(
    table: &Table,
    position: usize,
    verb: &str,
    indexes: usize,
) -> Result<()> {
    let mut given = table.partitionings().filter(|(place, own)| *place < indexes && !own.automatic);
    let Some((place, _)) = given.find(|(_, own)| own.positions().any(|key| key == position)) else {
        return Ok(());
    };
    let (relation, remedy) = match place {
        0 => (&table.name, "Partition the table by other columns first."),
        _ => (&table.indexes[place].name, "Drop the index first."),
    };
    Err(error!(
        INVALID_TABLE_DEFINITION,
        "cannot {verb} column \"{}\" because it is part of the partition key of relation \"{relation}\"",
        table.columns[position].name
    )
    .hint(remedy))
}

impl State {
    /// ALTER TABLE, VIEW, INDEX or SEQUENCE. The first takes any of the four.
    pub(super) fn alter_relation(
        &self,
        kind: ObjectKind,
        name: &ObjectName,
        if_exists: bool,
        actions: &[Action],
    ) -> Result<()> {
        let kind = self.actual_kind(kind, name)?;
        let mode =
            if matches!(actions, [Action::OwnerTo(_)]) { TableLock::Read } else { TableLock::Exclusive };
        let Some(found) = self.find_locked(kind, name, if_exists, mode)? else { return Ok(()) };
        let mut actions: Vec<_> = actions.iter().collect();
        actions.sort_by_key(|action| turn_of(action));
        let only = name.only && self.schema().catalog.has_children(&found);
        for action in actions {
            let object = &self.schema().catalog.get(found.id()).expect("a locked object stays").clone();
            match (object, action) {
                (_, Action::OwnerTo(role)) if kind != ObjectKind::Index => self.give(object.id(), role),
                _ if kind == ObjectKind::Index => self.alter_index(object, &name.name, action),
                (Object::View(view), _) => self.alter_view(view, action),
                (Object::Sequence(_), Action::Tune(tuning @ ast::Tuning::Logged(_))) => {
                    self.tune(object, tuning)
                }
                (Object::Sequence(_), _) => Err(super::unfit_action(&name.name, "sequence")),
                _ => self
                    .alter_table(object, action, only)
                    .and_then(|()| self.settle_not_nulls(object.lock_id()))
                    .and_then(|()| self.follow_row_type(object.lock_id())),
            }?;
        }
        Ok(())
    }

    fn alter_index(&self, holder: &Object, name: &str, action: &Action) -> Result<()> {
        self.change_index(holder.id(), name, |index| match action {
            Action::SetOptions(options) => set_index_options(index, options),
            Action::ResetOptions(names) => {
                reset_options(&mut index.tuning.options, names);
                Ok(())
            }
            Action::TuneColumn(_, ast::ColumnTuning::Statistics(target)) => {
                statistics_target(*target).map(drop)
            }
            // An index has its table's owner.
            Action::OwnerTo(role) => self.role_id(role).map(drop),
            Action::Tune(ast::Tuning::Nothing) => Ok(()),
            _ => Err(super::unfit_action(name, "index")),
        })
    }

    /// For a table or a child.
    pub(super) fn alter_table(&self, object: &Object, action: &Action, only: bool) -> Result<()> {
        if only {
            super::layout::check_only(action)?;
        }
        let (id, table) = (object.id(), self.table(object.lock_id()));
        match (action, object.as_child()) {
            (Action::SetOptions(options), _) => self.set_storage_options(object, options),
            (Action::ResetOptions(names), _) => self.reset_storage_options(object, names),
            (Action::Tune(tuning), _) => self.tune(object, tuning),
            (Action::TuneColumn(name, tuning), _) => self.tune_column(id, &table, name, tuning),
            (Action::Triggers { which, on }, _) => self.switch_triggers(object, which, *on),
            (Action::RowSecurity { force, on }, _) => self.edit_access(id, |access| {
                *if *force { &mut access.forces_row_security } else { &mut access.row_security } = *on;
            }),
            (Action::ValidateConstraint(name), _) => self.validate_constraint(object, name),
            (Action::AlterConstraint { name, change }, _) => self.alter_constraint(object, name, *change),
            (Action::RenameConstraint { from, to }, _) => self.rename_constraint(object, from, to),
            (Action::AddConstraint(constraint), _)
                if constraint.no_inherit && self.schema().catalog.is_partitioned(object) =>
            {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "cannot add NO INHERIT constraint to partitioned table \"{}\"",
                    object.name()
                )
            }
            (_, Some(child)) => self.alter_child(child, action, only),
            (
                Action::AlterColumn {
                    name,
                    change: change @ (ColumnChange::Default(_) | ColumnChange::AddIdentity(_)),
                },
                _,
            ) => {
                self.settle_child_defaults(
                    &table,
                    position_of(&table, name)?,
                    only && matches!(change, ColumnChange::Default(_)),
                );
                self.reshape(id, action)
            }
            _ => self.reshape(id, action),
        }
    }

    /// Changes the columns or constraints of a whole table.
    fn reshape(&self, id: ObjectId, action: &Action) -> Result<()> {
        let table = self.table(id);
        match action {
            Action::AddColumn { column, if_not_exists, .. }
                if table.position(&column.name.text).is_some() =>
            {
                self.skip_or_fail(*if_not_exists, duplicate_column(&table, &column.name))
            }
            Action::AddColumn { column, constraints, .. } => {
                self.add_column(&table, column)?;
                self.validate_domains(&self.table(id), [table.columns.len()])?;
                self.tune_new_column(id, column)?;
                self.add_constraints(id, constraints, false)
            }
            Action::DropColumn { name, if_exists, cascade } => match position_of(&table, name) {
                Ok(position) => self.drop_column(&table, position, *cascade),
                Err(missing) => self.skip_or_fail(*if_exists, missing),
            },
            Action::AlterColumn { name, change } => {
                self.alter_column(&table, position_of(&table, name)?, change)
            }
            Action::AddConstraint(constraint) => self.add_constraint(id, constraint, false),
            Action::DropConstraint { name, if_exists, cascade } => {
                self.drop_constraint(id, name, *if_exists, *cascade)
            }
            Action::RenameColumn { from, to } => {
                let position = position_of(&table, from)?;
                if table.position(&to.text).is_some() {
                    return Err(duplicate_column(&table, to));
                }
                self.edit_table(id, |table| table.columns[position].name.clone_from(&to.text))
            }
            _ => unreachable!("the other actions are the same for a child"),
        }
    }

    /// Old rows get the default without being touched, unless it differs for each.
    fn add_column(&self, table: &Table, definition: &ast::ColumnDefinition) -> Result<()> {
        let (mut changed, position) = (table.clone(), table.columns.len());
        self.define_column(&mut changed, definition)?;
        self.define_generated(&mut changed, definition)?;
        let default = self.with_binder(|binder| binder.table_exprs(&changed))?.defaults.remove(position);
        if default.needs_host() || definition.generated.is_some() {
            return self.rewrite(changed, &[(position, default)]);
        }
        let value = default.eval(&mut Frame::default(), &Context::without_host(&self.environment()))?;
        let must_be_empty = value.is_null() && changed.columns[position].not_null;
        changed.columns[position].set_missing(value);
        self.edit_table(table.id, |table| *table = changed)?;
        if must_be_empty { self.validate_not_null(&self.table(table.id), position) } else { Ok(()) }
    }

    fn views_using(&self, table: ObjectId, position: usize) -> Vec<Object> {
        let schema = self.schema();
        let relations = schema.catalog.children_of(table).map(|child| child.id).chain([table]);
        let views = relations.flat_map(|id| {
            schema.catalog.dependents(id).filter(move |object| match object {
                Object::View(view) => view.query.uses(id, Some(position)),
                Object::Policy(policy) => policy.conditions().any(|sql| sql.uses(id, Some(position))),
                _ => false,
            })
        });
        let views: std::collections::BTreeMap<_, _> = views.map(|view| (view.id(), view.clone())).collect();
        views.into_values().collect()
    }

    pub(super) fn drop_column(&self, table: &Table, position: usize, cascade: bool) -> Result<()> {
        check_not_partition_key(table, position, "drop", 1)?;
        let schema = self.schema();
        for id in schema.catalog.children_of(table.id).map(|child| child.id).chain([table.id]) {
            if schema.catalog.access(id).is_some_and(|access| access.columns.contains_key(&position)) {
                self.edit_access(id, |access| drop(access.columns.remove(&position)))?;
            }
        }
        if let Some((dependent, _)) =
            table.generated_columns().find(|(_, own)| own.sources().contains(&position))
        {
            let describe =
                |position: usize| format!("column {} of table {}", table.columns[position].name, table.name);
            self.allow_cascade(cascade, &describe(position), &describe(dependent))?;
            self.drop_column(table, dependent, cascade)?;
            return self.drop_column(&self.table(table.id), position, cascade);
        }
        let views = self.views_using(table.id, position);
        for view in &views {
            self.allow_cascade(
                cascade,
                &format!("column {} of table {}", table.columns[position].name, table.name),
                &format!("{} {}", view.kind(), view.name()),
            )?;
        }
        self.change_table(table.id, |table| {
            let id = table.id;
            table.checks.retain(|check| !check.condition.uses(id, Some(position)));
            table.foreign_keys.retain(|key| !key.columns.contains(&position));
            table.statistics.retain(|own| !own.uses(position));
            table.tuning.columns.remove(&position);
            Ok(())
        })?;
        for child in self.schema().catalog.children_of(table.id) {
            self.edit_child(child.id, |child| {
                child.indexes.retain(|own| !own.index.uses(position));
                child.defaults.retain(|(own, _)| *own != position);
                child.column_comments.remove(&position);
                child.tuning.columns.remove(&position);
            });
        }
        self.drop_indexes(table.id, &|index| index.uses(position), cascade)?;
        self.change_table(table.id, |table| {
            let column = &mut table.columns[position];
            *column = Column::new(String::new(), column.ty);
            column.dropped = true;
            Ok(())
        })?;
        let sequences = self.owned_sequences(table.id, Some(position));
        self.drop_objects(
            views.iter().map(Object::id).chain(sequences.iter().map(|sequence| sequence.id)).collect(),
            cascade,
        )
    }

    pub(super) fn alter_column(&self, table: &Table, position: usize, change: &ColumnChange) -> Result<()> {
        let column = &table.columns[position];
        let subject = format!("column \"{}\" of relation \"{}\"", column.name, table.name);
        let update = |change: &dyn Fn(&mut Column)| {
            self.edit_table(table.id, |table| change(&mut table.columns[position]))
        };
        match change {
            ColumnChange::Default(_) | ColumnChange::NotNull(false) if column.identity.is_some() => {
                bail!(SYNTAX_ERROR, "{subject} is an identity column")
            }
            ColumnChange::Default(_) | ColumnChange::AddIdentity(_) if column.generated.is_some() => {
                bail!(SYNTAX_ERROR, "{subject} is a generated column")
            }
            ColumnChange::SetExpression(_) | ColumnChange::DropExpression { .. }
                if column.generated.is_none() =>
            {
                let skips = matches!(change, ColumnChange::DropExpression { if_exists: true });
                self.skip_or_fail(skips, error!(OBJECT_NOT_READY, "{subject} is not a generated column"))
            }
            ColumnChange::SetExpression(source) => self.set_expression(table, position, source),
            ColumnChange::DropExpression { .. } => update(&|column| column.generated = None),
            ColumnChange::Default(default) => {
                let default = default
                    .as_ref()
                    .map(|default| self.store_sql(|binder| binder.store_default(default, column)))
                    .transpose()?;
                update(&|column| column.default.clone_from(&default))
            }
            ColumnChange::NotNull(not_null) => self.set_not_null(table, position, *not_null),
            ColumnChange::Type { type_name, collation, using } => self.change_type(
                table,
                position,
                self.locked_declared(type_name)?,
                collation.as_ref(),
                using.as_ref().map(|using| &using.node),
            ),
            ColumnChange::AddIdentity(_) if !column.ty.is_integer() => {
                super::sequence::type_name(column.ty).map(drop)
            }
            ColumnChange::AddIdentity(_) if !column.not_null => {
                bail!(OBJECT_NOT_READY, "{subject} must be declared NOT NULL before identity can be added")
            }
            ColumnChange::AddIdentity(_) if column.default.is_some() => {
                bail!(OBJECT_NOT_READY, "{subject} already has a default value or an identity")
            }
            ColumnChange::AddIdentity(identity) => {
                self.change_table(table.id, |table| self.add_identity(table, position, identity))
            }
            ColumnChange::SetIdentity { .. } if column.identity.is_none() => {
                bail!(OBJECT_NOT_READY, "{subject} is not an identity column")
            }
            ColumnChange::SetIdentity { always, options } => {
                self.set_identity(table, position, *always, options)
            }
            ColumnChange::DropIdentity { if_exists } if column.identity.is_none() => {
                self.skip_or_fail(*if_exists, error!(OBJECT_NOT_READY, "{subject} is not an identity column"))
            }
            ColumnChange::DropIdentity { .. } => {
                update(&|column| (column.identity, column.default) = (None, None))?;
                self.drop_objects(
                    self.owned_sequences(table.id, Some(position))
                        .iter()
                        .map(|sequence| sequence.id)
                        .collect(),
                    false,
                )
            }
        }
    }

    fn change_type(
        &self,
        table: &Table,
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
                    is_array: false,
                    name: super::sequence::type_name(ty)?.to_owned(),
                    modifiers: Vec::new(),
                    offset: 0,
                };
                self.change_sequence(sequence.id, &[ast::SequenceOption::As(name)])?;
            }
        }
        let mut changed = table.clone();
        changed.columns[position].ty = ty;
        changed.columns[position].domain = domain;
        changed.set_collation(position, self.declared_collation(collation, (ty, domain))?);
        changed.columns[position].set_missing(twill_types::Value::Null);
        super::index::retype_expressions(&mut changed)?;
        // The default and the checks must bind with the new type too.
        let conversion = self.with_binder(|binder| {
            let mut exprs = binder.table_exprs(&changed)?;
            if column.generated.is_some() {
                Ok(exprs.defaults.remove(position))
            } else {
                binder.conversion(table, position, ty, using)
            }
        })?;
        self.rewrite(changed, &[(position, conversion)])?;

        self.validate_domains(&self.table(table.id), [position])?;
        self.validate_column(table.id, position)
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
