//! Changes to what is said about an object, which move no rows: comments, schemas and the state of constraints.

use std::sync::Arc;

use twill_catalog::{Identity, Index, IndexKind, Object, Table};
use twill_planner::position_of;
use twill_syntax::ast::{self, ColumnChange, CommentTarget, Name, ObjectKind, ObjectName, SequenceOption};
use twill_txn::TableLock;
use twill_types::key::Order;
use twill_types::{Error, Result, bail, error};

use super::constraint::{check_constraint_name, has_constraint, is_constraint, not_null_named, timing_of};
use crate::session::State;

fn missing_constraint(table: &Table, name: &Name) -> Error {
    error!(UNDEFINED_OBJECT, "constraint \"{name}\" of relation \"{}\" does not exist", table.name)
}

fn missing_column(object: &Object, name: &Name) -> Error {
    error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", object.name())
}

fn index_named<'a>(object: &'a mut Object, name: &str) -> Option<&'a mut Index> {
    match object {
        Object::Table(table) => Arc::make_mut(table).indexes.iter_mut().find(|index| index.name == name),
        Object::Child(child) => {
            Arc::make_mut(child).indexes.iter_mut().map(|own| &mut own.index).find(|index| index.name == name)
        }
        _ => None,
    }
}

impl State {
    /// What `ALTER TABLE` finds under a name, since it also takes views, sequences and indexes.
    pub(super) fn actual_kind(&self, kind: ObjectKind, name: &ObjectName) -> Result<ObjectKind> {
        Ok(match self.with_binder(|binder| binder.namespace.find(name).map(|found| found.cloned()))? {
            Some(object) if kind == ObjectKind::Table && object.name() != name.name => ObjectKind::Index,
            Some(Object::View(_)) if kind == ObjectKind::Table => ObjectKind::View,
            Some(Object::Sequence(_)) if kind == ObjectKind::Table => ObjectKind::Sequence,
            _ => kind,
        })
    }

    pub(super) fn comment(&self, target: &CommentTarget, text: Option<String>) -> Result<()> {
        // Readers and writers go on.
        let locked = |kind, name| {
            let found = self.find_locked(kind, name, false, TableLock::Read).map_err(|error| match kind {
                ObjectKind::Index if error.state == twill_types::SqlState::UNDEFINED_OBJECT => {
                    error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
                }
                _ => error,
            })?;
            self.for_amendment(&found.expect("it must exist"))
        };
        let mut object = match target {
            CommentTarget::Object(kind, name) => locked(*kind, name)?,
            CommentTarget::Column(name, _) | CommentTarget::Constraint(name, _) => {
                locked(self.actual_kind(ObjectKind::Table, name)?, name)?
            }
            CommentTarget::Database(name) => self.for_amendment(&self.locking(|binder| {
                let found = binder.namespace.catalog.find(Object::DATABASES, &name.text);
                let found =
                    found.ok_or_else(|| error!(UNDEFINED_DATABASE, "database \"{name}\" does not exist"))?;
                binder.namespace.actor().require_owner(found)?;
                Ok((found.clone(), vec![(found.id(), TableLock::Read)]))
            })?)?,
        };
        let before = object.clone();
        match (target, &mut object) {
            (CommentTarget::Object(ObjectKind::Index, name), object) => {
                index_named(object, &name.name).expect("it holds the name").comment = text
            }
            (CommentTarget::Column(_, name), Object::Table(table)) => {
                let position = position_of(table, name)?;
                Arc::make_mut(table).columns[position].comment = text;
            }
            (CommentTarget::Column(_, name), Object::View(view)) => {
                let position = view
                    .columns
                    .iter()
                    .position(|(own, _)| *own == name.text)
                    .ok_or_else(|| missing_column(&before, name))?;
                let comments = &mut Arc::make_mut(view).column_comments;
                comments.remove(&position);
                comments.extend(text.map(|text| (position, text)));
            }
            (CommentTarget::Constraint(_, name), Object::Table(table))
                if !has_constraint(table, &name.text) =>
            {
                return Err(missing_constraint(table, name));
            }
            (CommentTarget::Constraint(_, name), Object::Table(table)) => {
                let Table { checks, foreign_keys, indexes, .. } = Arc::make_mut(table);
                let checks = checks
                    .iter_mut()
                    .filter(|own| own.child.is_none())
                    .map(|own| (&own.name, &mut own.comment));
                let keys = foreign_keys
                    .iter_mut()
                    .filter(|own| own.child.is_none())
                    .map(|own| (&own.name, &mut own.comment));
                let indexes = indexes
                    .iter_mut()
                    .filter(|own| is_constraint(own))
                    .map(|own| (&own.name, &mut own.constraint_comment));
                let found = checks.chain(keys).chain(indexes).find(|(own, _)| **own == name.text);
                *found.ok_or_else(|| Error::unsupported("a comment on a NOT NULL constraint"))?.1 = text;
            }
            (CommentTarget::Column(..) | CommentTarget::Constraint(..), Object::Child(_)) => {
                return Err(Error::unsupported("a comment on a column or constraint of one partition"));
            }
            (CommentTarget::Column(..) | CommentTarget::Constraint(..), _) => {
                bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", before.name())
            }
            (_, Object::Table(own)) => Arc::make_mut(own).comment = text,
            (_, Object::Child(own)) => Arc::make_mut(own).comment = text,
            (_, Object::View(own)) => Arc::make_mut(own).comment = text,
            (_, Object::Sequence(own)) => Arc::make_mut(own).comment = text,
            (_, Object::Schema(own)) => Arc::make_mut(own).comment = text,
            (_, Object::Database(own)) => Arc::make_mut(own).comment = text,
            _ => unreachable!("no target names these"),
        }
        self.put(object);
        Ok(())
    }

    /// The current definition of an object that is locked for reading, once nobody else can change it.
    fn for_amendment(&self, object: &Object) -> Result<Object> {
        self.lock(crate::schema::job_lock(object.lock_id()), TableLock::Read)?;
        self.lock_definition(object.lock_id())?;
        Ok(self.schema().catalog.get(object.id()).expect("a locked object stays").clone())
    }

    pub(super) fn set_schema(
        &self,
        kind: ObjectKind,
        name: &ObjectName,
        if_exists: bool,
        schema: &Name,
    ) -> Result<()> {
        let kind = self.actual_kind(kind, name)?;
        let Some(object) = self.find_locked(kind, name, if_exists, TableLock::Exclusive)? else {
            return Ok(());
        };
        if kind == ObjectKind::Index {
            bail!(WRONG_OBJECT_TYPE, "cannot change schema of index \"{}\"", name.name);
        }
        if matches!(&object, Object::Sequence(sequence) if sequence.owner.is_some()) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move an owned sequence into another schema");
        }
        let moved = ObjectName { schema: Some(schema.text.clone()), ..name.clone() };
        let target = self.locking(|binder| {
            binder.namespace.target_schema(&moved).map(|id| (id, vec![(id, TableLock::Read)]))
        })?;
        if moved.is_temporary() || self.is_temporary(object.id()) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot move objects into or out of temporary schemas");
        }
        if target == object.parent() {
            return Ok(());
        }
        let sequences = self.owned_sequences(object.id(), None);
        for id in sequences.iter().map(|sequence| sequence.id).chain([object.id()]) {
            self.lock(id, TableLock::Exclusive)?;
            let Some(mut object) = self.schema().catalog.get(id).cloned() else { continue };
            object.names().try_for_each(|name| self.claim_name(target, name, false).map(drop))?;
            *match &mut object {
                Object::Table(own) => &mut Arc::make_mut(own).schema,
                Object::Child(own) => &mut Arc::make_mut(own).schema,
                Object::View(own) => &mut Arc::make_mut(own).schema,
                Object::Sequence(own) => &mut Arc::make_mut(own).schema,
                _ => unreachable!("only relations are in schemas"),
            } = target;
            self.put(object);
        }
        Ok(())
    }

    pub(super) fn rename_view_column(&self, mut object: Object, from: &Name, to: &Name) -> Result<()> {
        let missing = missing_column(&object, from);
        let Object::View(view) = &mut object else { unreachable!("its kind was checked") };
        let position = view.columns.iter().position(|(name, _)| *name == from.text).ok_or(missing)?;
        if view.columns.iter().any(|(name, _)| *name == to.text) {
            bail!(DUPLICATE_COLUMN, "column \"{to}\" of relation \"{}\" already exists", view.name);
        }
        Arc::make_mut(view).columns[position].0.clone_from(&to.text);
        self.put(object);
        Ok(())
    }

    pub(super) fn add_not_null(&self, table: &Table, name: Option<&Name>, column: &Name) -> Result<()> {
        let position = position_of(table, column)?;
        if let Some(name) = name.filter(|name| not_null_named(table, &name.text) != Some(position)) {
            check_constraint_name(table, name)?;
        }
        // A table that is still being defined has no partitions to read.
        if !table.columns[position].not_null && table.clustered().id != 0 {
            self.alter_column(table, position, &ColumnChange::NotNull(true))?;
        }
        self.edit_table(table.id, |table| {
            let column = &mut table.columns[position];
            column.not_null = true;
            column.not_null_name = column.not_null_name.take().or(name.map(|name| name.text.clone()));
        })
    }

    pub(super) fn validate_constraint(&self, table: &Table, name: &Name) -> Result<()> {
        let is_named = |own: &str, child: Option<_>| own == name.text && child.is_none();
        if let Some(place) = table.checks.iter().position(|check| is_named(&check.name, check.child)) {
            self.edit_table(table.id, |table| table.checks[place].not_valid = false)?;
            self.validate_checks(&self.table(table.id))
        } else if let Some(place) = table.foreign_keys.iter().position(|key| is_named(&key.name, key.child)) {
            let key = &table.foreign_keys[place];
            self.lock(key.referenced_table, TableLock::Read)?;
            self.validate_foreign_key(table, key, &self.table(key.referenced_table))?;
            self.edit_table(table.id, |table| table.foreign_keys[place].not_valid = false)
        } else if not_null_named(table, &name.text).is_some() {
            Ok(())
        } else if has_constraint(table, &name.text) {
            bail!(WRONG_OBJECT_TYPE, "cannot validate constraint \"{name}\" of relation \"{}\"", table.name)
        } else {
            Err(missing_constraint(table, name))
        }
    }

    pub(super) fn alter_constraint(&self, table: &Table, name: &Name, timing: ast::Timing) -> Result<()> {
        match table.foreign_keys.iter().position(|key| key.name == name.text && key.child.is_none()) {
            Some(place) => {
                self.edit_table(table.id, |table| table.foreign_keys[place].timing = timing_of(timing))
            }
            None if has_constraint(table, &name.text) => {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "constraint \"{name}\" of relation \"{}\" is not a foreign key constraint",
                    table.name
                )
            }
            None => Err(missing_constraint(table, name)),
        }
    }

    /// `ADD CONSTRAINT ... USING INDEX`. A primary key holds the rows, so for one the table is rewritten.
    pub(super) fn adopt_index(
        &self,
        table: &Table,
        constraint: &ast::Constraint,
        name: &Name,
        kind: IndexKind,
    ) -> Result<()> {
        let Some(place) = table.indexes.iter().position(|index| index.name == name.text) else {
            bail!(UNDEFINED_OBJECT, "index \"{name}\" does not exist")
        };
        let index = &table.indexes[place];
        if is_constraint(index) {
            bail!(OBJECT_NOT_READY, "index \"{name}\" is already associated with a constraint");
        }
        if !index.is_key() || index.columns.iter().any(|column| column.order != Order::default()) {
            return Err(error!(WRONG_OBJECT_TYPE, "cannot create a constraint using index \"{name}\"")
                .detail("It must be unique, on columns in the default order, and not partial."));
        }
        if constraint.timing != ast::Timing::NotDeferrable {
            return Err(Error::unsupported("a deferrable constraint with USING INDEX"));
        }
        let new_name = constraint.name.as_ref().unwrap_or(name);
        check_constraint_name(table, new_name)?;
        if new_name.text != name.text {
            self.claim_name(table.schema, &new_name.text, false)?;
        }
        let adopted = Index { name: new_name.text.clone(), kind, ..index.clone() };
        if kind != IndexKind::Primary {
            return self.edit_table(table.id, |table| table.indexes[place] = adopted);
        }
        let mut rest = table.clone();
        rest.indexes.remove(place);
        self.add_index(&rest, adopted, None, false)
    }

    pub(super) fn set_identity(
        &self,
        table: &Table,
        position: usize,
        always: Option<bool>,
        options: &[SequenceOption],
    ) -> Result<()> {
        self.owned_sequences(table.id, Some(position))
            .iter()
            .try_for_each(|sequence| self.change_sequence(sequence.id, options))?;
        let Some(always) = always else { return Ok(()) };
        self.edit_table(table.id, |table| {
            table.columns[position].identity =
                Some(if always { Identity::Always } else { Identity::ByDefault })
        })
    }
}
