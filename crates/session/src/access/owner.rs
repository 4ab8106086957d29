//! OWNER TO, REASSIGN OWNED and DROP OWNED.

use twill_catalog::{Actor, Catalog, Object, ObjectId, Privileges, RoleAttribute};
use twill_syntax::ast::Name;
use twill_types::{Error, Result, bail};

use super::grant::drop_abandoned;
use super::permit;
use crate::session::State;

/// Whether an object is in this database, or is a database.
fn is_in_reach(catalog: &Catalog, id: ObjectId, database: ObjectId) -> bool {
    match catalog.get(id) {
        Some(Object::Database(_)) => true,
        Some(Object::Group(group)) => group.database == database,
        Some(Object::Schema(schema)) => schema.database == database,
        Some(Object::Policy(policy)) => is_in_reach(catalog, policy.table, database),
        Some(object) => is_in_reach(catalog, super::container(object), database),
        None => false,
    }
}

impl State {
    /// A role that the current one may give things to.
    pub fn new_owner(&self, name: &Name) -> Result<ObjectId> {
        let role = self.role_id(name)?;
        if !self.as_actor(|actor| actor.may_become(role)) {
            bail!(INSUFFICIENT_PRIVILEGE, "must be able to SET ROLE \"{name}\"");
        }
        Ok(role)
    }

    pub fn give(&self, id: ObjectId, role: &Name) -> Result<()> {
        let object = self.schema().catalog.get(id).cloned();
        let object = object.ok_or_else(|| Error::unsupported("an owner for an automatic table group"))?;
        self.require_owner(&object)?;
        if self.role_id(role)? == self.schema().catalog.owner(id) {
            return Ok(());
        }
        if matches!(&object, Object::Sequence(sequence) if sequence.owner.is_some()) {
            return Err(Error::unsupported("changing the owner of a sequence that is linked to a table"));
        }
        self.transfer(&object, self.new_owner(role)?)
    }

    /// A table takes its own sequences along.
    fn transfer(&self, object: &Object, owner: ObjectId) -> Result<()> {
        self.as_actor(|actor| match (object, actor.catalog.get(super::container(object))) {
            _ if actor.is_superuser() => Ok(()),
            (Object::Database(_), _) => {
                permit(actor.can(RoleAttribute::CreateDatabase), "change owner of database")
            }
            (Object::Schema(_) | Object::Group(_), _) | (_, None) => {
                self.require(Privileges::CREATE, actor.database)
            }
            (_, Some(schema)) => Actor { role: owner, ..actor }.require(Privileges::CREATE, schema),
        })?;
        let schema = self.schema();
        let sequences =
            schema.catalog.dependents(object.id()).filter(|own| matches!(own, Object::Sequence(_)));
        sequences
            .chain([object])
            .try_for_each(|own| self.edit_access(own.id(), |access| access.set_owner(owner)))
    }

    /// A role whose privileges the current one has, with what it owns, has grants on or is under.
    fn holdings(&self, name: &Name, action: &str) -> Result<(ObjectId, Vec<Object>)> {
        let role = self.role_id(name)?;
        permit(self.as_actor(|actor| actor.inherits(role)), action)?;
        if role < crate::catalog_store::FIRST_USER_ID {
            bail!(
                DEPENDENT_OBJECTS,
                "cannot {action} of role {name} because they are required by the database system"
            );
        }
        let catalog = &self.schema().catalog;
        let held = catalog.dependents(role).filter_map(|dependent| match dependent {
            Object::Access(access) => catalog.get(access.object),
            other => Some(other),
        });
        let is_here =
            |own: &&Object| matches!(own, Object::Role(_)) || is_in_reach(catalog, own.id(), self.database());
        Ok((role, held.filter(is_here).cloned().collect()))
    }

    pub(super) fn reassign_owned(&self, roles: &[Name], to: &Name) -> Result<()> {
        let owner = self.role_id(to)?;
        permit(self.as_actor(|actor| actor.inherits(owner) && actor.may_become(owner)), "reassign objects")?;
        for name in roles {
            let (role, held) = self.holdings(name, "reassign objects")?;
            for object in held.iter().filter(|object| self.schema().catalog.owner(object.id()) == role) {
                self.transfer(object, owner)?;
            }
        }
        Ok(())
    }

    pub(super) fn drop_owned(&self, roles: &[Name], cascade: bool) -> Result<()> {
        let (database, mut dropped) = (self.database(), Vec::new());
        for name in roles {
            let (role, held) = self.holdings(name, "drop objects")?;
            let mut own = self.locked_role(role)?;
            own.default_grants.retain(|grants| grants.database != database);
            self.put_role(own);
            for object in held {
                let is_owned = self.schema().catalog.owner(object.id()) == role;
                match &object {
                    Object::Role(other) => {
                        let mut other = self.locked_role(other.id)?;
                        other.member_of.retain(|own| own.grantor != role);
                        for grants in other.default_grants.iter_mut().filter(|own| own.database == database) {
                            grants.acl.0.retain(|item| item.grantee != role);
                        }
                        other.default_grants.retain(|own| own.schema.is_none() || !own.acl.0.is_empty());
                        self.put_role(other);
                    }
                    Object::Policy(policy) => self.remove_from_policy(policy, role)?,
                    Object::Database(_) if is_owned => {}
                    _ if is_owned => dropped.push(object.id()),
                    _ => self.edit_access(object.id(), |access| {
                        access.acls_mut().for_each(|acl| acl.0.retain(|item| item.grantee != role));
                        drop_abandoned(access);
                    })?,
                }
            }
        }
        self.drop_objects(dropped, cascade)
    }
}
