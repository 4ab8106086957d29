//! DROP, and what goes with a dropped object.

use twill_catalog::{Column, Object, ObjectId, Table};
use twill_syntax::ast::{ObjectKind, ObjectName};
use twill_txn::TableLock;
use twill_types::{Error, Result, SqlState, error};

use crate::Severity;
use crate::session::State;

fn described(object: &Object) -> String {
    format!("{} {}", object.kind(), object.name())
}

impl State {
    pub(super) fn allow_cascade(&self, cascade: bool, dropped: &str, dependent: &str) -> Result<()> {
        if !cascade {
            return Err(error!(
                DEPENDENT_OBJECTS,
                "cannot drop {dropped} because other objects depend on it"
            )
            .detail(format!("{dependent} depends on {dropped}"))
            .hint("Use DROP ... CASCADE to drop the dependent objects too."));
        }
        self.notify(Severity::Notice, Error::new(SqlState::SUCCESS, format!("drop cascades to {dependent}")));
        Ok(())
    }

    pub(super) fn drop_named(
        &self,
        kind: ObjectKind,
        names: &[ObjectName],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut ids = Vec::new();
        for name in names {
            // A schema's owner may drop whatever is in it.
            let permit = |actor: twill_catalog::Actor, object: &Object| match kind != ObjectKind::Schema
                && actor.owns(object.parent())
            {
                true => Ok(()),
                false => actor.require_owner(object),
            };
            let found = self.find_permitted(kind, name, if_exists, TableLock::Exclusive, &permit);
            match found.map_err(|error| match error.state {
                SqlState::UNDEFINED_TABLE if kind == ObjectKind::Index => {
                    Error::new(SqlState::UNDEFINED_OBJECT, error.to_string())
                }
                _ => error,
            })? {
                Some(Object::Table(table)) if kind == ObjectKind::Index => {
                    self.drop_index(&table, &name.name, cascade)?
                }
                Some(Object::Child(child)) if kind == ObjectKind::Index => {
                    self.drop_child_index(&child, &name.name)?
                }
                found => ids.extend(found.as_ref().map(Object::id)),
            }
        }
        self.drop_objects(ids, cascade)
    }

    pub(crate) fn drop_objects(&self, mut ids: Vec<ObjectId>, cascade: bool) -> Result<()> {
        let mut known: foldhash::HashSet<_> = ids.iter().copied().collect();
        // Tables and composite types that stay, but lose a column, foreign key, default or check.
        let mut affected = Vec::new();
        let mut place = 0;
        while let Some(&id) = ids.get(place) {
            place += 1;
            let owner = self.schema().catalog.get(id).map_or(id, Object::lock_id);
            self.lock(owner, TableLock::Exclusive)?;
            self.lock(id, TableLock::Exclusive)?;
            let schema = self.schema();
            let Some(object) = schema.catalog.get(id) else { continue };
            let is_quiet =
                schema.catalog.get(ids[0]).is_some_and(|first| matches!(first, Object::Database(_)));
            for dependent in schema.catalog.children(id).chain(schema.catalog.dependents(id)) {
                let is_part = dependent.lock_id() == id
                    || matches!(dependent, Object::Policy(policy) if policy.table == id);
                if matches!(dependent, Object::Table(_) | Object::Child(_) | Object::Type(_))
                    && dependent.schema() != id
                    && !is_part
                    && !dependent.as_table().is_some_and(|table| table.parents.contains(&id))
                {
                    affected.push((dependent.id(), described(object)));
                } else if known.insert(dependent.id()) {
                    let is_owned = matches!(dependent, Object::Sequence(_)) && dependent.parent() != id;
                    if !is_owned && !is_part && !is_quiet {
                        self.allow_cascade(cascade, &described(object), &described(dependent))?;
                    }
                    ids.push(dependent.id());
                }
            }
        }
        affected.retain(|(id, _)| !known.contains(id));
        let is_dropped = |id| known.contains(&id);
        for &(id, ref dropped) in &affected {
            let owner = self.schema().catalog.get(id).map_or(id, Object::lock_id);
            self.lock(owner, TableLock::Exclusive)?;
            let Some(table) = self.schema().catalog.get(id).cloned() else { continue };
            self.allow_cascade(cascade, dropped, &format!("part of {}", described(&table)))?;
            match table {
                Object::Type(_) => {}
                Object::Child(_) => self.edit_child(id, |child| {
                    for (_, default) in &mut child.defaults {
                        default.take_if(|sql| is_broken(sql, &is_dropped));
                    }
                }),
                _ => {
                    self.drop_lost_columns(id, &is_dropped)?;
                    self.change_table(id, |table| forget(table, &is_dropped, dropped))?;
                }
            }
        }
        let schema = self.schema();
        ids.iter().for_each(|id| self.remove(*id));
        for (id, _) in affected {
            self.drop_fields(id, &is_dropped)?;
            self.follow_row_type(id)?;
        }
        ids.iter()
            .filter_map(|id| schema.catalog.child(*id))
            .try_for_each(|child| self.drop_part_of(child, cascade))
    }

    fn drop_lost_columns(&self, id: ObjectId, is_dropped: &dyn Fn(ObjectId) -> bool) -> Result<()> {
        loop {
            let table = self.table(id);
            let is_lost = |(_, column): &(usize, &Column)| {
                super::composite::is_lost((column.ty, column.domain), is_dropped)
            };
            let Some((position, _)) = table.live_columns().find(is_lost) else { return Ok(()) };
            self.drop_column(&table, position, true)?;
        }
    }
}

fn is_broken(sql: &twill_catalog::StoredSql, is_dropped: &dyn Fn(ObjectId) -> bool) -> bool {
    sql.bindings.iter().any(|binding| is_dropped(binding.object))
}

fn forget(table: &mut Table, is_dropped: &dyn Fn(ObjectId) -> bool, dropped: &str) -> Result<()> {
    if table.collations().any(|own| is_dropped(own.id())) {
        return Err(Error::unsupported(format_args!(
            "dropping {dropped} while table {} uses it",
            table.name
        ))
        .hint("Change or drop the columns and indexes that have the collation first."));
    }
    table
        .foreign_keys
        .retain(|key| !is_dropped(key.referenced_table) && !key.referenced_child.is_some_and(is_dropped));
    table.checks.retain(|check| !is_broken(&check.condition, is_dropped));
    for column in &mut table.columns {
        if column.default.take_if(|default| is_broken(default, is_dropped)).is_some()
            && column.identity.is_some()
        {
            return Err(error!(
                DEPENDENT_OBJECTS,
                "cannot drop {dropped} because column {} of table {} requires it", column.name, table.name
            ));
        }
    }
    Ok(())
}
