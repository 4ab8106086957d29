//! Row policies.

use std::sync::Arc;

use twill_catalog::{Object, ObjectId, Policy, PolicyCommand, Role};
use twill_syntax::ast::{self, Name, ObjectKind, ObjectName, PolicyClauses};
use twill_txn::TableLock;
use twill_types::{Error, Result, bail, error};

use crate::session::State;

fn no_policy(name: &Name, table: &ObjectName) -> Error {
    error!(UNDEFINED_OBJECT, "policy \"{name}\" for table \"{}\" does not exist", table.name)
}

impl State {
    pub fn comment_on_policy(&self, name: &Name, table: &ObjectName, comment: Option<String>) -> Result<()> {
        let policy = self.find_policy(name, table)?.1.ok_or_else(|| no_policy(name, table))?;
        self.put(Object::Policy(Arc::new(Policy { comment, ..policy })));
        Ok(())
    }

    /// A table, locked, and its policy of this name.
    fn find_policy(&self, name: &Name, table: &ObjectName) -> Result<(Object, Option<Policy>)> {
        let table =
            self.find_locked(ObjectKind::Table, table, false, TableLock::Exclusive)?.expect("it must exist");
        let policy = self
            .schema()
            .catalog
            .policies(table.id())
            .find(|own| own.name == name.text)
            .map(|own| Policy::clone(own));
        Ok((table, policy))
    }

    fn table_without_policy(&self, name: &Name, table: &ObjectName) -> Result<Object> {
        match self.find_policy(name, table)? {
            (table, None) => Ok(table),
            _ => bail!(DUPLICATE_OBJECT, "policy \"{name}\" for table \"{}\" already exists", table.name),
        }
    }

    pub(super) fn create_policy(
        &self,
        clauses: &PolicyClauses,
        command: ast::PolicyCommand,
        is_permissive: bool,
    ) -> Result<()> {
        use PolicyCommand::*;
        let table = self.table_without_policy(&clauses.name, &clauses.table)?;
        let policy = Policy {
            id: self.new_id()?,
            table: table.id(),
            name: clauses.name.text.clone(),
            command: [All, Select, Insert, Update, Delete][command as usize],
            is_permissive,
            roles: vec![Role::PUBLIC],
            using: None,
            check: None,
            comment: None,
        };
        self.put_policy(policy, &table, clauses)
    }

    pub(super) fn alter_policy(&self, clauses: &PolicyClauses) -> Result<()> {
        let (table, policy) = self.find_policy(&clauses.name, &clauses.table)?;
        self.put_policy(policy.ok_or_else(|| no_policy(&clauses.name, &clauses.table))?, &table, clauses)
    }

    fn put_policy(&self, mut policy: Policy, table: &Object, clauses: &PolicyClauses) -> Result<()> {
        if clauses.check.is_some() && matches!(policy.command, PolicyCommand::Select | PolicyCommand::Delete)
        {
            bail!(SYNTAX_ERROR, "WITH CHECK cannot be applied to SELECT or DELETE");
        }
        if clauses.using.is_some() && policy.command == PolicyCommand::Insert {
            bail!(SYNTAX_ERROR, "only WITH CHECK expression allowed for INSERT");
        }
        if !clauses.roles.is_empty() {
            policy.roles = self.grantee_ids(&clauses.roles)?;
        }
        for (stored, written) in [(&mut policy.using, &clauses.using), (&mut policy.check, &clauses.check)] {
            if let Some(written) = written {
                *stored = Some(self.store_sql(|binder| binder.store_policy(written, table))?);
            }
        }
        self.put(Object::Policy(Arc::new(policy)));
        Ok(())
    }

    pub(super) fn rename_policy(&self, name: &Name, table: &ObjectName, to: &Name) -> Result<()> {
        let policy = self.find_policy(name, table)?.1.ok_or_else(|| no_policy(name, table))?;
        self.table_without_policy(to, table)?;
        self.put(Object::Policy(Arc::new(Policy { name: to.text.clone(), ..policy })));
        Ok(())
    }

    pub(super) fn drop_policy(&self, name: &Name, table: &ObjectName, if_exists: bool) -> Result<()> {
        if self.find_locked(ObjectKind::Table, table, if_exists, TableLock::Exclusive)?.is_none() {
            return Ok(());
        }
        let Some(policy) = self.find_policy(name, table)?.1 else {
            return self.skip_or_fail(if_exists, no_policy(name, table));
        };
        self.remove(policy.id);
        Ok(())
    }

    /// A policy goes with its last role.
    pub(super) fn remove_from_policy(&self, policy: &Policy, role: ObjectId) -> Result<()> {
        let table = self.schema().catalog.get(policy.table).map_or(policy.table, Object::lock_id);
        self.lock(table, TableLock::Exclusive)?;
        let Some(Object::Policy(mut policy)) = self.schema().catalog.get(policy.id).cloned() else {
            return Ok(());
        };
        Arc::make_mut(&mut policy).roles.retain(|own| *own != role);
        if policy.roles.is_empty() {
            self.remove(policy.id)
        } else {
            self.put(Object::Policy(policy))
        }
        Ok(())
    }
}
