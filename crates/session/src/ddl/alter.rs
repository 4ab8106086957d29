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

fn is_retyping(action: &Action) -> bool {
    matches!(action, Action::AlterColumn { change: ColumnChange::Type { .. }, .. })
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
        // Changes of type all read the rows as they were.
        for together in actions.chunk_by(|a, b| is_retyping(a) && is_retyping(b)) {
            let action = together[0];
            let object = &self.schema().catalog.get(found.id()).expect("a locked object stays").clone();
            match (object, action) {
                (_, Action::OwnerTo(role)) if kind != ObjectKind::Index => self.give(object.id(), role),
                _ if kind == ObjectKind::Index => self.alter_index(object, &name.name, action),
                (Object::View(view), _) => self.alter_view(view, action),
                (Object::Sequence(_), Action::Tune(tuning @ ast::Tuning::Logged(_))) => {
                    self.tune(object, tuning)
                }
                (Object::Sequence(_), _) => Err(super::unfit_action(&name.name, "sequence")),
                (Object::Table(table), _) => self.alter_family(table, together, name.only),
                _ => self.alter_together(object, together, name.only),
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

    /// Makes one change, or several of type, to a table or a child.
    pub(super) fn alter_together(&self, object: &Object, actions: &[&Action], only: bool) -> Result<()> {
        let only = only && self.schema().catalog.has_children(object);
        if only {
            super::layout::check_only(actions[0])?;
        }
        match object {
            Object::Table(table) if is_retyping(actions[0]) => self.change_types(table, actions),
            _ => self.alter_table(object, actions[0], only),
        }?;
        self.settle_not_nulls(object.lock_id())?;
        self.follow_row_type(object.lock_id())
    }

    fn alter_table(&self, object: &Object, action: &Action, only: bool) -> Result<()> {
        let (id, table) = (object.id(), self.table(object.lock_id()));
        match (action, object.as_child()) {
            (Action::SetOptions(options), _) => self.set_storage_options(object, options),
            (Action::ResetOptions(names), _) => self.reset_storage_options(object, names),
            (Action::Inherit(parent), None) => self.add_parent(&table, parent),
            (Action::NoInherit(parent), None) => self.remove_parent(&table, parent),
            (Action::Inherit(_) | Action::NoInherit(_), Some(_)) => {
                bail!(WRONG_OBJECT_TYPE, "cannot change inheritance of a partition")
            }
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

    fn add_column(&self, table: &Table, definition: &ast::ColumnDefinition) -> Result<()> {
        let mut changed = table.clone();
        self.define_column(&mut changed, definition)?;
        self.define_generated(&mut changed, definition)?;
        self.store_added_column(changed)
    }

    /// Old rows get the last column's default without being touched, unless it differs for each.
    pub(super) fn store_added_column(&self, mut changed: Table) -> Result<()> {
        let (id, position) = (changed.id, changed.columns.len() - 1);
        let default = self.with_binder(|binder| binder.table_exprs(&changed))?.defaults.remove(position);
        if default.needs_host() || changed.columns[position].generated.is_some() {
            return self.rewrite(changed, &[(position, default)]);
        }
        let value = default.eval(&mut Frame::default(), &Context::without_host(&self.environment()))?;
        let must_be_empty = value.is_null() && changed.columns[position].not_null;
        changed.columns[position].set_missing(value);
        self.edit_table(id, |table| *table = changed)?;
        if must_be_empty { self.validate_not_null(&self.table(id), position) } else { Ok(()) }
    }

    pub(super) fn views_using(&self, table: ObjectId, position: usize) -> Vec<Object> {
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
            ColumnChange::Type { .. } => unreachable!("changes of type are made together"),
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
}
