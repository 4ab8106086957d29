//! What one role may do in one database.

use twill_types::{Error, Result, error};

use super::{Acl, AclItem, Membership, Privileges, Role, RoleAttribute, Securable};
use crate::{Catalog, Object, ObjectId};

#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub catalog: &'a Catalog,
    pub database: ObjectId,
    pub role: ObjectId,
}

impl Actor<'_> {
    /// Attributes are never inherited, but a superuser has the effect of each.
    pub fn can(self, attribute: RoleAttribute) -> bool {
        self.catalog
            .role(self.role)
            .is_some_and(|role| role.has(RoleAttribute::Superuser) || role.has(attribute))
    }

    pub fn is_superuser(self) -> bool {
        self.can(RoleAttribute::Superuser)
    }

    /// Itself and then, nearest first, the roles that a chain of such memberships leads to.
    pub fn reach(self, follows: impl Fn(&Membership) -> bool) -> Vec<ObjectId> {
        let (mut roles, mut place) = (vec![self.role], 0);
        let database_owner = self.catalog.owner(self.database);
        while let Some(&id) = roles.get(place) {
            place += 1;
            let granted = self.catalog.role(id).into_iter().flat_map(|role| &role.member_of);
            let implied = (id == database_owner).then_some(Role::DATABASE_OWNER);
            for role in granted.filter(|own| follows(own)).map(|own| own.role).chain(implied) {
                if !roles.contains(&role) {
                    roles.push(role);
                }
            }
        }
        roles
    }

    pub fn inherited(self) -> Vec<ObjectId> {
        self.reach(|own| own.inherit)
    }

    /// Whether it has another role's privileges without becoming it.
    pub fn inherits(self, role: ObjectId) -> bool {
        self.is_superuser() || role == Role::PUBLIC || self.inherited().contains(&role)
    }

    pub fn is_member(self, role: ObjectId) -> bool {
        self.is_superuser() || self.reach(|_| true).contains(&role)
    }

    pub fn may_become(self, role: ObjectId) -> bool {
        self.is_superuser() || self.reach(|own| own.set).contains(&role)
    }

    /// The first of these roles that holds the admin option on another.
    pub fn admin_among(self, holders: Vec<ObjectId>, role: ObjectId) -> Option<ObjectId> {
        holders.into_iter().find(|holder| {
            let granted = self.catalog.role(*holder).into_iter().flat_map(|holder| &holder.member_of);
            granted.into_iter().any(|own| own.role == role && own.admin)
        })
    }

    pub fn administers(self, role: ObjectId) -> bool {
        self.is_superuser() || self.admin_among(self.reach(|_| true), role).is_some()
    }

    /// A session may reach into other databases, where owning its own counts for nothing.
    fn beside(self, object: ObjectId) -> Self {
        Self { database: self.catalog.database_around(object).unwrap_or(self.database), ..self }
    }

    pub fn owns(self, object: ObjectId) -> bool {
        self.beside(object).inherits(self.catalog.owner(object))
    }

    fn sum(self, acl: &Acl, part: fn(&AclItem) -> Privileges) -> Privileges {
        let roles = self.inherited();
        let own = acl.0.iter().filter(|item| item.grantee == Role::PUBLIC || roles.contains(&item.grantee));
        own.fold(Privileges::NONE, |sum, item| sum | part(item))
    }

    fn granted(self, object: &Object, column: Option<usize>, part: fn(&AclItem) -> Privileges) -> Privileges {
        let (access, actor) = (self.catalog.access(object.id()), self.beside(object.id()));
        let whole = match access.and_then(|access| access.acl.as_ref()) {
            Some(acl) => actor.sum(acl, part),
            None => actor.sum(&Securable::of(object).initial_acl(self.catalog.owner(object.id())), part),
        };
        let own = access.zip(column).and_then(|(access, column)| access.columns.get(&column));
        own.map_or(whole, |acl| whole | actor.sum(acl, part))
    }

    /// On an object or, counting those too, on one of its columns.
    pub fn privileges(self, object: &Object, column: Option<usize>) -> Privileges {
        use Privileges as P;
        let kind = Securable::of(object);
        if self.is_superuser() {
            return kind.privileges();
        }
        let implied = |role| match (role, kind) {
            (Role::READ_ALL_DATA | Role::WRITE_ALL_DATA, Securable::Schema) => P::USAGE,
            (Role::READ_ALL_DATA, _) => P::SELECT,
            (Role::WRITE_ALL_DATA, _) => P::INSERT | P::UPDATE | P::DELETE,
            (Role::MAINTAIN, _) => P::MAINTAIN,
            _ => P::NONE,
        };
        let granted = self.granted(object, column, |item| item.privileges);
        let all = self.inherited().into_iter().map(|role| implied(role) | self.wide_privileges(role, object));
        all.fold(granted, |sum, own| sum | own) & kind.privileges()
    }

    fn wide_privileges(self, role: ObjectId, object: &Object) -> Privileges {
        let schema =
            if let Object::Schema(_) = object { Some(object) } else { self.catalog.get(object.parent()) };
        let Some(Object::Schema(schema)) = schema else { return Privileges::NONE };
        let grants = self.catalog.role(role).into_iter().flat_map(|role| &role.wide_grants);
        let own = grants.filter(|(place, _)| place.map_or(schema.name == "public", |id| id == schema.id));
        own.fold(Privileges::NONE, |sum, (_, privileges)| sum | *privileges)
    }

    pub fn grantable(self, object: &Object, column: Option<usize>) -> Privileges {
        match self.owns(object.id()) {
            true => Securable::of(object).privileges(),
            false => self.granted(object, column, |item| item.grantable),
        }
    }

    /// Whether it has any of these on the object as a whole.
    pub fn may(self, wanted: Privileges, object: &Object) -> bool {
        self.privileges(object, None).intersects(wanted)
    }

    /// Whether it has one of these on each column or, if none is given, on any.
    pub fn may_on_columns(self, wanted: Privileges, object: &Object, columns: &[usize]) -> bool {
        let has = |column: &usize| self.privileges(object, Some(*column)).intersects(wanted);
        let mut granted = self.catalog.access(object.id()).into_iter().flat_map(|own| own.columns.keys());
        self.may(wanted, object)
            || if columns.is_empty() { granted.any(has) } else { columns.iter().all(has) }
    }

    pub fn require(self, wanted: Privileges, object: &Object) -> Result<()> {
        if self.may(wanted, object) { Ok(()) } else { Err(object.denied()) }
    }

    pub fn require_on_columns(self, wanted: Privileges, object: &Object, columns: &[usize]) -> Result<()> {
        if self.may_on_columns(wanted, object, columns) { Ok(()) } else { Err(object.denied()) }
    }

    pub fn require_owner(self, object: &Object) -> Result<()> {
        match self.owns(object.id()) {
            true => Ok(()),
            false => {
                Err(error!(INSUFFICIENT_PRIVILEGE, "must be owner of {} {}", object.kind(), object.name()))
            }
        }
    }

    /// Whether a table's policies hold for it.
    pub fn is_under_policies(self, table: ObjectId) -> bool {
        self.catalog.access(table).is_some_and(|access| {
            access.row_security
                && !self.can(RoleAttribute::BypassRowSecurity)
                && (access.forces_row_security || !self.owns(table))
        })
    }

    /// Whether nothing in a table is hidden from it, so that it may be shown values and counts.
    pub fn sees_all_of(self, table: &Object) -> bool {
        self.may(Privileges::SELECT, table) && !self.is_under_policies(table.id())
    }
}

impl Object {
    pub fn denied(&self) -> Error {
        error!(INSUFFICIENT_PRIVILEGE, "permission denied for {} {}", self.kind(), self.name())
    }
}
