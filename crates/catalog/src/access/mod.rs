//! Who may do what: roles, owners, grants and row policies. Nothing here knows a dialect.
//!
//! An object's owner and grants are an object of their own, [`Access`], so a GRANT neither rewrites a
//! definition nor waits for its readers. Each depends on the roles that it names, which is how DROP ROLE
//! finds them. An [`Actor`] answers for one role.

mod acl;
mod actor;
mod policy;
mod role;

use std::sync::Arc;

pub use acl::{Access, Acl, AclItem, DefaultGrants, Privileges, Securable};
pub use actor::Actor;
pub use policy::{Policy, PolicyCommand};
pub use role::{Membership, Role, RoleAttribute, RoleSetting};

use crate::{Catalog, Object, ObjectId};

impl Catalog {
    pub fn role(&self, id: ObjectId) -> Option<&Arc<Role>> {
        if let Object::Role(role) = self.get(id)? { Some(role) } else { None }
    }

    pub fn role_named(&self, name: &str) -> Option<&Arc<Role>> {
        self.role(self.find(Object::ROLES, name)?.id())
    }

    pub fn roles(&self) -> impl Iterator<Item = &Arc<Role>> {
        self.children(Object::ROLES).filter_map(|object| self.role(object.id()))
    }

    /// Empty for PUBLIC.
    pub fn role_name(&self, id: ObjectId) -> &str {
        self.role(id).map_or("", |role| &role.name)
    }

    pub fn access(&self, object: ObjectId) -> Option<&Arc<Access>> {
        if let Object::Access(access) = self.get(Access::id_for(object))? { Some(access) } else { None }
    }

    pub fn owner(&self, object: ObjectId) -> ObjectId {
        self.access(object).map_or(Role::BOOTSTRAP, |access| access.owner)
    }

    /// By name.
    pub fn policies(&self, table: ObjectId) -> impl Iterator<Item = &Arc<Policy>> {
        self.children(Policy::namespace(table))
            .filter_map(|object| if let Object::Policy(policy) = object { Some(policy) } else { None })
    }
}
