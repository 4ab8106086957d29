//! Temporary objects. They are ordinary ones in a schema of their session's own, which goes when the
//! session ends, or at the next start if the server stopped first.

use std::sync::Arc;

use twill_catalog::{Acl, Index, Object, ObjectId, Privileges, Role, Schema, Table};
use twill_planner::TEMPORARY_PREFIX;
use twill_syntax::ast::{ObjectName, OnCommit};
use twill_txn::TableLock;
use twill_types::{Result, bail};

use crate::agenda::Item;
use crate::session::State;

impl State {
    /// The schema's real name, once the session has asked for one.
    pub fn temporary_schema_name(&self) -> Option<String> {
        self.uses_temporary.get().then(|| format!("{TEMPORARY_PREFIX}{}", self.handle.id))
    }

    fn temporary_schema(&self) -> Option<ObjectId> {
        self.schema().catalog.find(self.database(), &self.temporary_schema_name()?).map(Object::id)
    }

    pub fn is_temporary(&self, object: ObjectId) -> bool {
        self.temporary_schema()
            .is_some_and(|schema| self.schema().catalog.get(object).is_some_and(|own| own.parent() == schema))
    }

    /// Makes the schema if a new object's name asks for it.
    pub(super) fn provide_schema_for(&self, name: &ObjectName) -> Result<()> {
        if name.is_temporary() {
            self.check_in_database()?;
            self.require(Privileges::TEMPORARY, self.database())?;
        }
        if name.is_temporary() && self.temporary_schema().is_none() {
            self.uses_temporary.set(true);
            let (name, database) =
                (self.temporary_schema_name().expect("it was just asked for"), self.database());
            let id = self.new_id()?;
            self.put(Object::Schema(Arc::new(Schema { id, database, name, comment: None })));
            // It serves every role that the session takes, and no other session can name it.
            let mut acl = Acl::default();
            acl.grant(Role::PUBLIC, Role::BOOTSTRAP, Privileges::USAGE | Privileges::CREATE, false);
            self.edit_access(id, |access| (access.owner, access.acl) = (Role::BOOTSTRAP, Some(acl)))?;
        }
        Ok(())
    }

    pub(super) fn plan_on_commit(&self, table: &Table, action: OnCommit) -> Result<()> {
        match action {
            _ if !self.is_temporary(table.id) => {
                bail!(INVALID_TABLE_DEFINITION, "ON COMMIT can only be used on temporary tables")
            }
            OnCommit::Drop => self.schedule(Item::Drop(table.id)),
            OnCommit::DeleteRows => self.emptied_at_commit.borrow_mut().push(table.id),
        }
        Ok(())
    }

    pub fn run_on_commit_actions(&self) -> Result<()> {
        let to_drop = |item: &Item| if let Item::Drop(id) = item { Some(*id) } else { None };
        let dropped = self.transaction().agenda.items.iter().filter_map(to_drop).collect();
        self.drop_quietly(dropped)?;
        let (written, schema) = (self.txn().written_partitions(), self.schema());
        for table in self.emptied_at_commit.borrow().iter().filter_map(|id| schema.catalog.table(*id)) {
            if table.row_partitions().iter().any(|partition| written.contains(partition)) {
                self.lock(table.id, TableLock::Exclusive)?;
                let mut emptied = Table::clone(&self.table(table.id));
                emptied.indexes.iter_mut().for_each(Index::clear);
                self.put(Object::Table(self.allocate(emptied, true)?));
            }
        }
        Ok(())
    }

    /// With what depends on them, and no notice of that.
    pub fn drop_quietly(&self, ids: Vec<ObjectId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.forgo_retired();
        let earlier = self.notices.take();
        let result = self.drop_objects(ids, true);
        self.notices.replace(earlier);
        result
    }

    /// A MySQL session may have made some in every database that it has used.
    pub fn drop_temporary(&self) -> Result<()> {
        let (Some(name), catalog) = (self.temporary_schema_name(), &self.schema().catalog) else {
            return Ok(());
        };
        let schemas =
            catalog.children(Object::DATABASES).filter_map(|database| catalog.find(database.id(), &name));
        self.drop_quietly(schemas.map(Object::id).collect())
    }
}
