//! COMMENT ON.

use std::collections::BTreeMap;
use std::sync::Arc;

use twill_catalog::Object;
use twill_planner::position_of;
use twill_syntax::ast::{CommentTarget, Name, ObjectKind};
use twill_txn::TableLock;
use twill_types::{Error, Result, bail, error};

use super::constraint::{has_constraint, missing_constraint};
use super::not_null::not_null_named;
use super::view::view_position;
use crate::session::State;

fn set_column_comment(comments: &mut BTreeMap<usize, String>, position: usize, text: Option<String>) {
    comments.remove(&position);
    comments.extend(text.map(|text| (position, text)));
}

impl State {
    pub(super) fn comment(&self, target: &CommentTarget, text: Option<String>) -> Result<()> {
        // Readers and writers go on.
        let locked = |kind, name| {
            self.for_amendment(&self.find_locked(kind, name, false, TableLock::Read)?.expect("it must exist"))
        };
        if let CommentTarget::Column(name, field) = target
            && self.with_binder(|binder| binder.namespace.find(name).is_ok_and(|found| found.is_none()))
            && self.with_binder(|binder| {
                binder
                    .namespace
                    .type_object(name.schema.as_deref(), &name.name)
                    .and_then(Object::as_type)
                    .is_some()
            })
            && let Some(own) = self.find_type(name, false, false)?
        {
            return self.comment_on_field(own.id(), field, text);
        }
        let mut object = match target {
            CommentTarget::Object(kind, name) => locked(*kind, name)?,
            CommentTarget::Column(name, _) | CommentTarget::Constraint(name, _) => {
                locked(self.actual_kind(ObjectKind::Table, name)?, name)?
            }
            CommentTarget::Role(name) => return self.comment_on_role(name, text),
            CommentTarget::Policy(table, name) => return self.comment_on_policy(name, table, text),
            CommentTarget::Statistics(name) => {
                return self.change_statistics(name, false, |table, place| {
                    table.statistics[place].comment = text;
                    Ok(())
                });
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
                return self.change_index(object.id(), &name.name, |index| {
                    index.comment = text;
                    Ok(())
                });
            }
            (CommentTarget::Column(_, name), Object::Table(table)) => {
                let position = position_of(table, name)?;
                Arc::make_mut(table).columns[position].comment = text;
            }
            (CommentTarget::Column(_, name), Object::View(view)) => {
                let position = view_position(view, name)?;
                set_column_comment(&mut Arc::make_mut(view).column_comments, position, text);
            }
            (CommentTarget::Column(_, name), Object::Child(child)) => {
                let position = position_of(&self.table(child.table), name)?;
                set_column_comment(&mut Arc::make_mut(child).column_comments, position, text);
            }
            (CommentTarget::Constraint(_, name), Object::Table(_) | Object::Child(_)) => {
                return self.comment_on_constraint(&before, name, text);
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

    fn comment_on_constraint(&self, object: &Object, name: &Name, text: Option<String>) -> Result<()> {
        let (child, rows) = self.own_rows(object);
        if !has_constraint(&rows, &name.text) {
            return Err(missing_constraint(&rows, name));
        }
        if object.indexes().any(|index| index.is_constraint() && index.name == name.text) {
            return self.change_index(object.id(), &name.text, |index| {
                index.constraint_comment = text;
                Ok(())
            });
        }
        self.change_table(rows.id, |table| {
            let not_null = not_null_named(table, &name.text).filter(|_| child.is_none());
            let checks = table.checks.iter_mut().map(|own| (own.child, &own.name, &mut own.comment));
            let keys = table.foreign_keys.iter_mut().map(|own| (own.child, &own.name, &mut own.comment));
            let found = checks
                .chain(keys)
                .find(|(own, known, _)| *own == child && **known == name.text)
                .map(|(.., comment)| comment);
            *found
                .or(not_null.map(|position| &mut table.columns[position].not_null_comment))
                .ok_or_else(|| Error::unsupported("a comment on a constraint that a partition inherits"))? =
                text;
            Ok(())
        })
    }
}
