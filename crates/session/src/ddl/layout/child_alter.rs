//! ALTER TABLE and CREATE INDEX on one child.
//!
//! Its checks and foreign keys hold for exactly its rows. Its plain indexes are served by an index on
//! the whole table, which changes no answer. A unique key must be one that the table has too.

use twill_catalog::{Child, ChildIndex, Index, IndexKind, Object, ObjectId, Table};
use twill_planner::position_of;
use twill_syntax::ast::{
    self, AlterTableAction as Action, ColumnChange, ConstraintKind, Name, ObjectKind, ObjectName,
};
use twill_txn::TableLock;

use twill_types::{Error, Result, SqlState, bail, error};

use crate::ddl::constraint::{has_constraint, missing_constraint};
use crate::session::State;

pub(in crate::ddl) fn lone(what: &str, child: &str, table: &Table) -> Error {
    Error::unsupported(format!("{what} on one partition"))
        .detail(format!("Table \"{child}\" would have it, and table \"{}\" does not.", table.name))
        .hint("Put it on the partitioned table first, or leave it out.")
}

/// Refuses a unique key that the table does not enforce.
pub(super) fn check_served(table: &Table, child: &str, index: &Index) -> Result<()> {
    if (index.is_unique() || index.is_constraint()) && !table.named_indexes().any(|own| own.serves(index)) {
        return Err(lone("a unique key", child, table));
    }
    Ok(())
}

/// Refuses ONLY for the changes that PostgreSQL cannot make without the children.
pub(in crate::ddl) fn check_only(action: &Action) -> Result<()> {
    let problem = match action {
        Action::AddColumn { .. } => "column must be added to child tables too",
        Action::AlterColumn {
            change: ColumnChange::SetIdentity { .. } | ColumnChange::DropIdentity { .. },
            ..
        } => "cannot change identity column of only the partitioned table",
        Action::DropColumn { .. } => {
            "cannot drop column from only the partitioned table when partitions exist"
        }
        Action::RenameColumn { .. } | Action::AlterColumn { change: ColumnChange::Type { .. }, .. } => {
            "inherited column must be changed in child tables too"
        }
        Action::AddConstraint(ast::Constraint { kind: ConstraintKind::Check(_), .. }) => {
            "constraint must be added to child tables too"
        }
        Action::AddConstraint(ast::Constraint { kind: ConstraintKind::ForeignKey(_), .. }) => {
            bail!(WRONG_OBJECT_TYPE, "cannot use ONLY for foreign key on partitioned table")
        }
        _ => return Ok(()),
    };
    Err(error!(INVALID_TABLE_DEFINITION, "{problem}").hint("Do not specify the ONLY keyword."))
}

impl State {
    /// The child's rows under its name, with the constraints that it has or inherits.
    fn seen_by(&self, child: &Child) -> Table {
        let mut rows = Table::clone(&self.schema().catalog.scope(child.table, Some(child.id)));
        rows.checks.retain_mut(|check| check.child.take().is_none_or(|own| own == child.id));
        rows.foreign_keys.retain_mut(|key| key.child.take().is_none_or(|own| own == child.id));
        rows.indexes.truncate(1);
        rows.indexes[0].name.clear();
        rows.indexes.extend(child.indexes.iter().map(|own| own.index.clone()));
        rows
    }

    /// The same for a table or a child, with the id of the latter.
    pub(in crate::ddl) fn own_rows(&self, object: &Object) -> (Option<ObjectId>, std::sync::Arc<Table>) {
        match object.as_child() {
            Some(child) => (Some(child.id), self.seen_by(child).into()),
            None => (None, self.table(object.id())),
        }
    }

    pub(in crate::ddl) fn alter_child(&self, child: &Child, action: &Action, only: bool) -> Result<()> {
        let table = self.table(child.table);
        let inherited = |verb: &str, name: &Name| {
            position_of(&table, name)?;
            bail!(INVALID_TABLE_DEFINITION, "cannot {verb} inherited column \"{name}\"")
        };
        match action {
            Action::AddColumn { .. } => bail!(WRONG_OBJECT_TYPE, "cannot add column to a partition"),
            Action::DropColumn { name, .. } => inherited("drop", name),
            Action::RenameColumn { from, .. } => inherited("rename", from),
            Action::AlterColumn { name, change } => {
                let position = position_of(&table, name)?;
                let column = &table.columns[position];
                match change {
                    ColumnChange::Default(_) | ColumnChange::NotNull(false) if column.identity.is_some() => {
                        bail!(
                            SYNTAX_ERROR,
                            "column \"{name}\" of relation \"{}\" is an identity column",
                            child.name
                        )
                    }
                    ColumnChange::NotNull(true) => self.add_child_not_null(child.id, name),
                    ColumnChange::NotNull(false) if column.not_null => bail!(
                        INVALID_TABLE_DEFINITION,
                        "column \"{name}\" is marked NOT NULL in parent table"
                    ),
                    ColumnChange::NotNull(false) => self.edit_table(table.id, |table| {
                        table.checks.retain(|check| {
                            check.child != Some(child.id) || check.not_null_position() != Some(position)
                        })
                    }),
                    ColumnChange::Default(default) => {
                        let store = |default| self.store_sql(|binder| binder.store_default(default, column));
                        let (default, schema) = (default.as_ref().map(store).transpose()?, self.schema());
                        let below = if only {
                            Vec::new()
                        } else {
                            schema.catalog.children_under(&table, &child.path_in(&table))
                        };
                        for id in below.iter().map(|own| own.id).chain([child.id]) {
                            self.edit_child(id, |child| {
                                child.defaults.retain(|(own, _)| *own != position);
                                child.defaults.push((position, default.clone()));
                            });
                        }
                        Ok(())
                    }
                    _ => inherited("alter", name),
                }
            }
            Action::AddConstraint(constraint) => self.add_child_constraint(child.id, constraint),
            Action::DropConstraint { name, if_exists, .. } => {
                self.drop_child_constraint(child, name, *if_exists)
            }
            _ => unreachable!("the other actions are the same for a table"),
        }
    }

    pub(super) fn add_child_not_null(&self, id: ObjectId, column: &Name) -> Result<()> {
        self.add_child_constraint(
            id,
            &ast::Constraint::new(None, ConstraintKind::NotNull(column.clone()), column.offset),
        )
    }

    /// Runs before a table's default changes. With `only` its children keep theirs, and else they follow.
    pub(in crate::ddl) fn settle_child_defaults(&self, table: &Table, position: usize, only: bool) {
        for child in self.schema().catalog.children_of(table.id) {
            match (child.defaults.iter().position(|(own, _)| *own == position), only) {
                (None, true) => self.edit_child(child.id, |child| {
                    child.defaults.push((position, table.columns[position].default.clone()))
                }),
                (Some(place), false) => self.edit_child(child.id, |child| drop(child.defaults.remove(place))),
                _ => {}
            }
        }
    }

    pub(super) fn add_child_constraint(&self, id: ObjectId, constraint: &ast::Constraint) -> Result<()> {
        let (child, name) = (self.child(id), constraint.name.as_ref());
        let rows = self.seen_by(&child);
        let (names, kind) = match &constraint.kind {
            ConstraintKind::Check(condition) => {
                return self.add_check(&rows, Some(id), constraint, condition, false);
            }
            ConstraintKind::ForeignKey(key) => {
                return self.add_foreign_key(&rows, Some(id), constraint, key, false);
            }
            ConstraintKind::NotNull(column) => {
                return self.add_not_null(&rows, Some(id), constraint, column, false);
            }
            ConstraintKind::Exclude(exclude) => {
                self.claim_key_name(&rows, name)?;
                return self.add_child_index(id, self.exclusion_index(&rows, constraint, exclude)?);
            }
            _ if constraint.key.index.is_some() => {
                return Err(Error::unsupported("USING INDEX on one partition"));
            }
            ConstraintKind::PrimaryKey(_) if child.indexes.iter().any(|own| own.index.is_primary()) => {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "multiple primary keys for table \"{}\" are not allowed",
                    child.name
                )
            }
            ConstraintKind::PrimaryKey(names) => (names, IndexKind::Primary),
            ConstraintKind::Unique(names) => (names, IndexKind::UniqueConstraint),
        };
        self.claim_key_name(&rows, name)?;
        self.add_child_index(id, crate::ddl::constraint::key_index(&rows, constraint, names, kind)?)
    }

    pub(in crate::ddl) fn add_child_index(&self, id: ObjectId, mut index: Index) -> Result<()> {
        let child = self.child(id);
        check_served(&self.table(child.table), &child.name, &index)?;
        self.name_index(&self.seen_by(&child), &mut index)?;
        for position in index.positions().filter(|_| index.is_primary()) {
            self.add_child_not_null(
                id,
                &Name { text: self.table(child.table).columns[position].name.clone(), offset: 0 },
            )?;
        }
        index.id = self.new_id()?;
        self.edit_child(id, |child| child.indexes.push(ChildIndex { index, is_attached: false }));
        self.tidy_children(child.table, false)
    }

    fn drop_child_constraint(&self, child: &Child, name: &Name, if_exists: bool) -> Result<()> {
        if !has_constraint(&self.seen_by(child), &name.text) {
            return self.skip_or_fail(if_exists, missing_constraint(&self.seen_by(child), name));
        }
        let key = child.indexes.iter().find(|own| own.index.name == name.text && own.index.is_constraint());
        if key.map_or_else(|| has_constraint(&self.table(child.table), &name.text), |key| key.is_attached) {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot drop inherited constraint \"{name}\" of relation \"{}\"",
                child.name
            );
        }
        if key.is_some() {
            self.edit_child(child.id, |child| child.indexes.retain(|own| own.index.name != name.text));
        }
        self.edit_table(child.table, |table| table.remove_constraint(Some(child.id), &name.text))
    }

    pub(in crate::ddl) fn drop_child_index(&self, child: &Child, name: &str) -> Result<()> {
        if child
            .indexes
            .iter()
            .any(|own| own.index.name == name && (own.is_attached || own.index.is_constraint()))
        {
            return Err(error!(
                DEPENDENT_OBJECTS,
                "cannot drop index {name} because another index or a constraint requires it"
            )
            .hint("Drop the partitioned table's index, or the constraint, instead."));
        }
        self.edit_child(child.id, |child| child.indexes.retain(|own| own.index.name != name));
        self.tidy_children(child.table, false)
    }

    /// The table's index has covered the child from the start, so this only ties their names.
    pub(super) fn attach_index(&self, parent: &ObjectName, name: &ObjectName) -> Result<()> {
        let find = |name| {
            self.find_locked(ObjectKind::Index, name, false, TableLock::Exclusive)
                .map(|found| found.expect("it must exist"))
        };
        let (above, below) = (find(parent)?, find(name)?);
        let index = |object: &Object, name: &ObjectName| {
            object.indexes().find(|index| index.name == name.name).cloned().expect("it holds the name")
        };
        let refusal = |code, detail: &str| {
            Err(Error::new(
                code,
                format!("cannot attach index \"{}\" as a partition of index \"{}\"", name.name, parent.name),
            )
            .detail(detail))
        };
        let (whole, own) = (index(&above, parent), index(&below, name));
        if below.as_child().is_none() || below.id() == above.id() || below.lock_id() != above.lock_id() {
            return refusal(SqlState::OBJECT_NOT_READY, "It is not an index on a partition of that table.");
        }
        let is_rival = |other: &ChildIndex| {
            other.is_attached
                && other.index.name != own.name
                && other.index.serves(&whole)
                && other.index.kind == whole.kind
        };
        if above.as_child().is_none()
            && !whole.serves(&own)
            && self.child(below.id()).indexes.iter().any(is_rival)
        {
            return refusal(
                SqlState::OBJECT_NOT_READY,
                "Another index is already attached for that partition.",
            );
        }
        if !whole.serves(&own) || whole.is_unique() != own.is_unique() {
            return refusal(SqlState::INVALID_OBJECT_DEFINITION, "The index definitions do not match.");
        }
        // Between two children's indexes there is nothing to tie until the upper one is the table's.
        let is_attached = self.table(above.lock_id()).named_indexes().any(|index| index.serves(&own));
        self.edit_child(below.id(), |child| {
            child
                .indexes
                .iter_mut()
                .filter(|own| own.index.name == name.name)
                .for_each(|own| own.is_attached = is_attached);
        });
        Ok(())
    }
}
