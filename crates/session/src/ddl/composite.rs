//! The fields of composite types, and carrying a type's change into all that hold it.

use std::collections::BTreeMap;
use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Table, UserType};
use twill_planner::Purpose;
use twill_syntax::ast::{FieldChange, Name, TypeName};
use twill_txn::TableLock;
use twill_types::{Definition, DefinitionHandle, Error, Result, Type, Value, bail, error};

use super::table::check_storable;
use crate::session::State;

const MAX_TYPE_DEPTH: usize = 100;
const MAX_FIELDS: usize = 1600;

fn depth_of(ty: Type) -> usize {
    1 + ty.element().unwrap_or(ty).fields().iter().map(|(_, field)| depth_of(*field)).max().unwrap_or(0)
}

/// The version of a row type that another type has in it.
fn version_in(ty: Type, id: ObjectId) -> Option<Type> {
    match ty.element() {
        Some(element) => version_in(element, id),
        None if matches!(ty, Type::Record(_)) && ObjectId::from(ty.oid()) == id => Some(ty),
        None => ty.fields().iter().find_map(|(_, field)| version_in(*field, id)),
    }
}

fn remove_field(definition: &mut Definition, place: usize) {
    definition.fields.remove(place);
    definition.domains.retain(|(own, _)| *own != place);
    definition.domains.iter_mut().for_each(|(own, _)| *own -= usize::from(*own > place));
}

fn field_place(definition: &Definition, name: &Name) -> Result<usize> {
    let place = definition.fields.iter().position(|(own, _)| *own == name.text);
    place.ok_or_else(|| {
        error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", definition.name)
    })
}

fn check_nesting(id: ObjectId, field: Type) -> Result<()> {
    if let Some(own) = version_in(field, id) {
        bail!(INVALID_TABLE_DEFINITION, "composite type {own} cannot be made a member of itself");
    }
    if depth_of(field) > MAX_TYPE_DEPTH {
        bail!(PROGRAM_LIMIT_EXCEEDED, "types can be nested at most {MAX_TYPE_DEPTH} levels deep");
    }
    Ok(())
}

impl State {
    pub(super) fn change_field(&self, definition: &mut Definition, change: &FieldChange) -> Result<()> {
        if let FieldChange::Add(name, _) | FieldChange::Rename { to: name, .. } = change
            && field_place(definition, name).is_ok()
        {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        match change {
            FieldChange::Add(..) if definition.fields.len() == MAX_FIELDS => {
                bail!(TOO_MANY_COLUMNS, "types can have at most {MAX_FIELDS} fields")
            }
            FieldChange::Add(name, ty) => {
                definition.fields.push((name.text.clone(), Type::Unknown));
                self.type_field(definition, name, ty)
            }
            FieldChange::Retype(name, ty) => self.type_field(definition, name, ty),
            FieldChange::Drop { name, if_exists } => field_place(definition, name)
                .map(|place| remove_field(definition, place))
                .or_else(|missing| self.skip_or_fail(*if_exists, missing)),
            FieldChange::Rename { from, to } => {
                field_place(definition, from).map(|place| definition.fields[place].0.clone_from(&to.text))
            }
        }
    }

    fn type_field(&self, definition: &mut Definition, name: &Name, written: &TypeName) -> Result<()> {
        let (place, (ty, domain)) = (field_place(definition, name)?, self.locked_declared(written)?);
        check_storable(&name.text, ty)?;
        check_nesting(definition.oid.into(), ty)?;
        if domain.is_some() && self.declared_collation(None, (ty, domain))? != self.default_collation_for(ty)
        {
            return Err(Error::unsupported("a field whose domain has a collation"));
        }
        definition.fields[place].1 = ty;
        definition.domains.retain(|(own, _)| *own != place);
        definition.domains.extend(domain.map(|domain| (place, domain)));
        Ok(())
    }

    fn composite(&self, id: ObjectId) -> Option<(UserType, Definition)> {
        let own = self.schema().catalog.get(id)?.as_type()?.clone();
        let definition = own.ty.definition()?.clone();
        Some((own, definition))
    }

    pub(super) fn alter_field(&self, id: ObjectId, change: &FieldChange) -> Result<()> {
        let (mut own, mut definition) = self.composite(id).expect("a locked type stays");
        self.change_field(&mut definition, change)?;
        if let FieldChange::Rename { from, to } = change
            && let Some(comment) = own.field_comments.remove(&from.text)
        {
            own.field_comments.insert(to.text.clone(), comment);
        }
        own.field_comments.retain(|name, _| definition.fields.iter().any(|(field, _)| field == name));
        let old = own.ty;
        self.put(Object::Type(Arc::new(own)));
        self.replace_type(old, Type::Record(DefinitionHandle::within_limit(definition)?))
    }

    pub(super) fn comment_on_field(&self, id: ObjectId, name: &Name, text: Option<String>) -> Result<()> {
        let (mut own, definition) = self.composite(id).expect("a locked type stays");
        field_place(&definition, name)?;
        own.field_comments.remove(&name.text);
        own.field_comments.extend(text.map(|text| (name.text.clone(), text)));
        self.put(Object::Type(Arc::new(own)));
        Ok(())
    }

    /// Takes out of a composite type the fields whose types are gone.
    pub(super) fn drop_fields(&self, id: ObjectId, is_dropped: &dyn Fn(ObjectId) -> bool) -> Result<()> {
        let Some((own, mut definition)) = self.composite(id) else { return Ok(()) };
        for place in (0..definition.fields.len()).rev() {
            if is_lost((definition.fields[place].1, definition.domain_of(place)), is_dropped) {
                remove_field(&mut definition, place);
            }
        }
        self.replace_type(own.ty, Type::Record(DefinitionHandle::within_limit(definition)?))
    }

    /// Brings what holds a table's row type up to date with the table.
    pub(super) fn follow_row_type(&self, id: ObjectId) -> Result<()> {
        let schema = self.schema();
        let Some(table) = schema.catalog.table(id) else { return Ok(()) };
        table.live_columns().try_for_each(|(_, column)| check_nesting(id, column.ty))?;
        let mut held = schema.catalog.dependents(id).flat_map(Object::held_types);
        match held.find_map(|ty| version_in(ty, id)) {
            Some(old) => self.replace_type(old, table.row_type()?),
            None => Ok(()),
        }
    }

    /// What depends on a type, once nobody else can use it.
    pub(super) fn locked_users(&self, id: ObjectId) -> Result<Vec<Object>> {
        self.locking(|binder| {
            let users: Vec<_> = binder.namespace.catalog.dependents(id).cloned().collect();
            let locks = users.iter().map(|user| (user.lock_id(), TableLock::Exclusive)).collect();
            Ok((users, locks))
        })
    }

    /// A table is rewritten if the type gains or loses a field.
    pub(super) fn replace_type(&self, old: Type, new: Type) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let (id, is_reshaped) = (old.oid().into(), old.fields().len() != new.fields().len());
        let declared = |ty: Type| {
            (
                ty.fields().iter().map(|(_, own)| *own).collect::<Vec<_>>(),
                ty.definition().map(|own| &own.domains),
            )
        };
        let users = self.locked_users(id)?;
        for user in users.iter().chain(self.schema().catalog.get(id).filter(|own| own.as_type().is_some())) {
            let changed = user.with_type_replaced(old, new)?;
            let holds_it = user.held_types().into_iter().any(|ty| version_in(ty, id).is_some());
            match (user, changed) {
                (Object::Table(table), Object::Table(changed)) if is_reshaped && holds_it => {
                    self.reshape_columns(table, Arc::unwrap_or_clone(changed))?
                }
                (Object::Table(table), _) if holds_it && declared(old) != declared(new) => {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "cannot alter type {old} because table \"{}\" uses it",
                        table.name
                    )
                }
                (_, changed) => self.put(changed),
            }
        }
        let keeps_labels = old.labels().iter().all(|label| new.labels().contains(label));
        if keeps_labels && old.fields() == new.fields() { Ok(()) } else { self.check_readers(new) }
    }

    fn reshape_columns(&self, table: &Table, mut changed: Table) -> Result<()> {
        let mut computed = Vec::new();
        for (position, column) in table.live_columns() {
            let new = &mut changed.columns[position];
            if new.ty != column.ty {
                new.set_missing(Value::Null);
                computed.push((position, twill_planner::reshaped(position, column.ty, new.ty)));
                super::alter::check_not_partition_key(table, position, "alter", table.indexes.len())?;
            }
        }
        self.rewrite(changed, &computed)
    }

    /// All whose stored SQL may have values of a type, locked.
    pub(super) fn locked_readers(&self, id: ObjectId) -> Result<Vec<Object>> {
        let mut readers = BTreeMap::new();
        for user in self.locked_users(id)? {
            readers
                .extend(self.locked_users(user.id())?.into_iter().chain([user]).map(|own| (own.id(), own)));
        }
        Ok(readers.into_values().collect())
    }

    /// Stored SQL names fields and labels, so it may not survive their change.
    fn check_readers(&self, ty: Type) -> Result<()> {
        self.locked_readers(ty.oid().into())?.iter().try_for_each(|reader| {
            self.bind_stored(reader).map_err(|fault| {
                Error::unsupported(format_args!(
                    "a change to type {ty} that breaks {} {}",
                    reader.kind(),
                    reader.name()
                ))
                .detail(&fault.message)
                .hint("Drop or change that first.")
            })
        })
    }

    /// Fails if any of an object's SQL does not mean what it did.
    pub(super) fn bind_stored(&self, object: &Object) -> Result<()> {
        self.with_binder(|binder| match (object, binder.namespace.catalog.rows_of(object)) {
            (Object::View(view), _) => binder.check_view(view),
            (Object::Domain(own), _) => {
                let checks = own.checks.iter().map(|check| (&check.condition, false));
                let mut stored = checks.chain(own.default.iter().map(|sql| (sql, true)));
                stored.try_for_each(|(sql, is_default)| {
                    binder.domain_text(sql, own.ty, is_default, false).map(drop)
                })
            }
            (Object::Policy(own), _) => {
                let table = binder.namespace.catalog.scope(own.table, None);
                own.conditions()
                    .try_for_each(|sql| binder.expr_text(sql, &table, Purpose::OverRow, false).map(drop))
            }
            (_, Some(table)) => {
                for key in
                    table.indexes.iter().flat_map(|index| index.expressions.iter().chain(&index.predicate))
                {
                    if twill_planner::key_expression(&table, key)?.ty != key.ty {
                        bail!(DATATYPE_MISMATCH, "the type of an index's key would change");
                    }
                }
                let mut of_children = table.checks.iter().filter(|check| check.child.is_some());
                of_children.try_for_each(|check| {
                    binder.expr_text(&check.condition, &table, Purpose::OverRow, false).map(drop)
                })?;
                binder.table_exprs(&table).map(drop)
            }
            _ => Ok(()),
        })
    }
}

/// Whether a column or field goes with the dropped objects. A row type that holds one only loses a field.
pub(super) fn is_lost((ty, domain): twill_planner::Declared, is_dropped: &dyn Fn(ObjectId) -> bool) -> bool {
    domain.is_some_and(|own| is_dropped(own.id))
        || ty.element().unwrap_or(ty).definition().is_some_and(|own| is_dropped(own.oid.into()))
}
