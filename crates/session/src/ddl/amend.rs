//! Changes to what is said about an object, which move no rows: its schema, and the state of its constraints.

use std::sync::Arc;

use twill_catalog::{Identity, Index, IndexKind, Object, ObjectId, Table, Timing};
use twill_syntax::ast::{self, Name, ObjectKind, ObjectName, SequenceOption};
use twill_txn::TableLock;
use twill_types::key::Order;
use twill_types::{Error, Result, bail, error};

use super::constraint::{check_constraint_name, has_constraint, missing_constraint, timing_of};
use super::not_null::not_null_named;
use crate::session::State;

/// One of a table's constraints, by its place among those of its kind.
enum Found {
    Check(usize),
    ForeignKey(usize),
    NotNull(usize),
    Index,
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

    pub(super) fn change_index(
        &self,
        holder: ObjectId,
        name: &str,
        change: impl FnOnce(&mut Index) -> Result<()>,
    ) -> Result<()> {
        self.change_object(holder, |object| {
            change(
                object.indexes_mut().into_iter().find(|index| index.name == name).expect("it holds the name"),
            )
        })
    }

    /// A constraint of a table, or one that a child has for itself. `inherited` is the error for any other that a child has.
    fn find_constraint(&self, object: &Object, name: &Name, inherited: Error) -> Result<Found> {
        let (table, (child, rows)) = (self.table(object.lock_id()), self.own_rows(object));
        let is_it = |own: &str, scope| own == name.text && scope == child;
        let found = (table.checks.iter().position(|check| is_it(&check.name, check.child)).map(Found::Check))
            .or(table.foreign_keys.iter().position(|key| is_it(&key.name, key.child)).map(Found::ForeignKey))
            .or(not_null_named(&table, &name.text).filter(|_| child.is_none()).map(Found::NotNull))
            .or(object
                .indexes()
                .any(|index| index.is_constraint() && index.name == name.text)
                .then_some(Found::Index));
        found.ok_or_else(|| {
            if has_constraint(&rows, &name.text) { inherited } else { missing_constraint(&rows, name) }
        })
    }

    pub(super) fn validate_constraint(&self, object: &Object, name: &Name) -> Result<()> {
        let table = self.table(object.lock_id());
        let not_enforced = || error!(OBJECT_NOT_READY, "cannot validate NOT ENFORCED constraint");
        match self.find_constraint(
            object,
            name,
            Error::unsupported("validating one partition's share of a constraint"),
        )? {
            Found::Check(place) if table.checks[place].not_enforced => Err(not_enforced()),
            Found::ForeignKey(place) if table.foreign_keys[place].not_enforced => Err(not_enforced()),
            Found::Check(place) if table.checks[place].not_valid => {
                self.edit_table(table.id, |table| table.checks[place].not_valid = false)?;
                self.validate_checks_of(table.id, table.checks[place].child)
            }
            Found::ForeignKey(place) => {
                self.lock(table.foreign_keys[place].referenced_table, TableLock::Read)?;
                self.validate_foreign_key(&table, &table.foreign_keys[place])?;
                self.edit_table(table.id, |table| table.foreign_keys[place].not_valid = false)
            }
            Found::Check(_) | Found::NotNull(_) => Ok(()),
            Found::Index => bail!(
                WRONG_OBJECT_TYPE,
                "cannot validate constraint \"{name}\" of relation \"{}\"",
                object.name()
            ),
        }
    }

    pub(super) fn alter_constraint(
        &self,
        object: &Object,
        name: &Name,
        change: ast::ConstraintAttributes,
    ) -> Result<()> {
        let (id, subject) =
            (object.lock_id(), format!("constraint \"{name}\" of relation \"{}\"", object.name()));
        let is_of_key = change.timing.is_some() || change.enforced.is_some();
        match (
            self.find_constraint(object, name, error!(OBJECT_NOT_READY, "cannot alter inherited {subject}"))?,
            change.inherit,
        ) {
            (Found::ForeignKey(place), None) => {
                let before = self.table(id).foreign_keys[place].clone();
                self.lock(before.referenced_table, TableLock::Share)?;
                self.edit_table(id, |table| {
                    let key = &mut table.foreign_keys[place];
                    key.timing = change.timing.map_or(key.timing, timing_of);
                    key.not_enforced = change.enforced.map_or(key.not_enforced, |enforced| !enforced);
                    key.not_valid |= key.not_enforced;
                })?;
                if before.not_enforced && change.enforced == Some(true) {
                    self.validate_constraint(object, name)
                } else {
                    Ok(())
                }
            }
            (Found::NotNull(position), Some(inherit)) if !is_of_key => {
                self.edit_table(id, |table| table.columns[position].not_null_no_inherit = !inherit)
            }
            (Found::ForeignKey(_), _) => bail!(WRONG_OBJECT_TYPE, "{subject} is not a not-null constraint"),
            _ => bail!(WRONG_OBJECT_TYPE, "{subject} is not a foreign key constraint"),
        }
    }

    pub(super) fn rename_constraint(&self, object: &Object, from: &Name, to: &Name) -> Result<()> {
        let inherited = error!(INVALID_TABLE_DEFINITION, "cannot rename inherited constraint \"{from}\"");
        let (id, found, name) =
            (object.lock_id(), self.find_constraint(object, from, inherited)?, to.text.clone());
        if matches!(found, Found::Index) {
            self.claim_name(object.parent(), &name, false)?;
        }
        check_constraint_name(&self.own_rows(object).1, to)?;
        match found {
            Found::Check(place) => self.edit_table(id, |table| table.checks[place].name = name),
            Found::ForeignKey(place) => self.edit_table(id, |table| table.foreign_keys[place].name = name),
            Found::NotNull(position) => {
                self.edit_table(id, |table| table.columns[position].not_null_name = Some(name))
            }
            Found::Index => self.change_index(object.id(), &from.text, |index| {
                index.name = name;
                Ok(())
            }),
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
        if index.is_constraint() {
            bail!(OBJECT_NOT_READY, "index \"{name}\" is already associated with a constraint");
        }
        if !index.is_key() || index.columns.iter().any(|column| column.order != Order::default()) {
            return Err(error!(WRONG_OBJECT_TYPE, "cannot create a constraint using index \"{name}\"")
                .detail("It must be unique, on columns in the default order, and not partial."));
        }
        let new_name = constraint.name.as_ref().unwrap_or(name);
        check_constraint_name(table, new_name)?;
        if new_name.text != name.text {
            self.claim_name(table.schema, &new_name.text, false)?;
        }
        let mut adopted = Index {
            name: new_name.text.clone(),
            kind,
            timing: timing_of(constraint.timing),
            ..index.clone()
        };
        if adopted.timing != Timing::NotDeferrable {
            // Its entries are stored in another form.
            self.drop_index(table, &name.text, false)?;
            (adopted.kind, adopted.is_deferrable_primary) =
                (IndexKind::Deferrable, kind == IndexKind::Primary);
            adopted.clear();
            return self.add_index(&self.table(table.id), adopted, None, false);
        }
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
