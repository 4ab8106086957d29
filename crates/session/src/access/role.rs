//! Creating, changing and dropping roles, and their memberships.

use std::sync::Arc;

use twill_catalog::{Actor, Membership, Object, ObjectId, Role, RoleAttribute, RoleSetting};
use twill_syntax::ast::{Name, RoleOption};
use twill_txn::TableLock;
use twill_types::{Error, Result, SqlState, Type, bail, error, text};

use super::{no_role, permit};
use crate::session::State;
use crate::{Severity, scram};

/// One lock for all memberships, so that two transactions cannot each add half of a cycle.
const MEMBERSHIPS: ObjectId = Object::ROLES;

fn attribute_named(name: &str) -> RoleAttribute {
    match name {
        "superuser" => RoleAttribute::Superuser,
        "createrole" => RoleAttribute::CreateRole,
        "createdb" => RoleAttribute::CreateDatabase,
        "login" => RoleAttribute::Login,
        "replication" => RoleAttribute::Replication,
        "bypassrls" => RoleAttribute::BypassRowSecurity,
        _ => RoleAttribute::Inherit,
    }
}

pub(super) fn connection_limit(limit: i64) -> Result<Option<u32>> {
    match i32::try_from(limit) {
        Ok(limit @ -1..) => Ok(u32::try_from(limit).ok()),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {limit}"),
    }
}

fn check_not_reserved(name: &str) -> Result<()> {
    if name.starts_with("pg_")
        || ["public", "none", "current_user", "current_role", "session_user"].contains(&name)
    {
        bail!(RESERVED_NAME, "role name \"{name}\" is reserved");
    }
    Ok(())
}

fn manages(actor: Actor, role: &Role) -> bool {
    actor.is_superuser()
        || (!role.has(RoleAttribute::Superuser)
            && actor.can(RoleAttribute::CreateRole)
            && actor.administers(role.id))
}

impl State {
    /// Waits for other changes to a role, and gives the latest.
    pub fn locked_role(&self, id: ObjectId) -> Result<Role> {
        self.lock_definition(id)?;
        self.schema().catalog.role(id).map(|role| Role::clone(role)).ok_or_else(|| no_role(&id.to_string()))
    }

    pub fn put_role(&self, role: Role) {
        self.put(Object::Role(Arc::new(role)));
    }

    pub fn comment_on_role(&self, name: &Name, comment: Option<String>) -> Result<()> {
        let role = self.locked_role(self.role_id(name)?)?;
        permit(self.as_actor(|actor| manages(actor, &role)), "comment on role")?;
        self.put_role(Role { comment, ..role });
        Ok(())
    }

    fn claim_role_name(&self, name: &Name) -> Result<()> {
        check_not_reserved(&name.text)?;
        if !self.reserve_name(Object::ROLES, &name.text)? {
            bail!(DUPLICATE_OBJECT, "role \"{name}\" already exists");
        }
        Ok(())
    }

    pub(super) fn create_role(&self, name: &Name, options: &[RoleOption]) -> Result<()> {
        permit(self.as_actor(|actor| actor.can(RoleAttribute::CreateRole)), "create role")?;
        self.claim_role_name(name)?;
        let mut role = Role::new(self.new_id()?, name.text.clone());
        options.iter().try_for_each(|option| self.apply_option(&mut role, option, true))?;
        let id = role.id;
        self.put_role(role);
        if let Some(creator) = self.as_actor(|actor| (!actor.is_superuser()).then_some(actor.role)) {
            let mut creator = self.locked_role(creator)?;
            creator.member_of.push(Membership {
                role: id,
                grantor: Role::BOOTSTRAP,
                admin: true,
                inherit: false,
                set: false,
            });
            self.put_role(creator);
        }
        let own = std::slice::from_ref(name);
        options.iter().try_for_each(|option| match option {
            RoleOption::InRole(roles) => self.change_memberships(false, roles, own, [None; 3], None),
            RoleOption::Members(members) => self.change_memberships(false, own, members, [None; 3], None),
            RoleOption::Admins(members) => {
                self.change_memberships(false, own, members, [Some(true), None, None], None)
            }
            _ => Ok(()),
        })
    }

    fn apply_option(&self, role: &mut Role, option: &RoleOption, is_new: bool) -> Result<()> {
        match option {
            RoleOption::Attribute(name, on) => {
                let attribute = attribute_named(name);
                // No role hands out a power that it lacks.
                let is_free =
                    matches!(attribute, RoleAttribute::Inherit | RoleAttribute::Login) || (is_new && !on);
                permit(
                    is_free || self.as_actor(|actor| actor.can(attribute)),
                    if is_new { "create role" } else { "alter role" },
                )?;
                if role.id == Role::BOOTSTRAP && attribute == RoleAttribute::Superuser && !on {
                    bail!(FEATURE_NOT_SUPPORTED, "the bootstrap superuser must have the SUPERUSER attribute");
                }
                role.attributes.retain(|own| *own != attribute);
                role.attributes.extend(on.then_some(attribute));
            }
            RoleOption::Password(password) => {
                let password = password.as_deref().filter(|password| !password.is_empty());
                role.verifier = password.map(scram::stored_form).transpose()?;
            }
            RoleOption::ConnectionLimit(limit) => role.connection_limit = connection_limit(*limit)?,
            RoleOption::ValidUntil(time) => {
                role.valid_until =
                    Some(text::parse(time, Type::TIMESTAMPTZ, &self.settings().style)?.as_int());
            }
            _ if is_new => {}
            _ => bail!(SYNTAX_ERROR, "ALTER ROLE cannot change memberships"),
        }
        Ok(())
    }

    pub(super) fn alter_role(&self, name: &Name, options: &[RoleOption]) -> Result<()> {
        let mut role = self.locked_role(self.role_id(name)?)?;
        check_not_reserved(&role.name)?;
        let is_password = options.iter().all(|option| matches!(option, RoleOption::Password(_)));
        permit(
            self.as_actor(|actor| manages(actor, &role) || (is_password && actor.role == role.id)),
            "alter role",
        )?;
        options.iter().try_for_each(|option| self.apply_option(&mut role, option, false))?;
        self.put_role(role);
        Ok(())
    }

    pub(super) fn rename_role(&self, name: &Name, to: &Name) -> Result<()> {
        let role = self.locked_role(self.role_id(name)?)?;
        check_not_reserved(&role.name)?;
        if self.settings().identity.includes(role.id) || role.id == Role::BOOTSTRAP {
            bail!(FEATURE_NOT_SUPPORTED, "the current user and the bootstrap superuser cannot be renamed");
        }
        permit(self.as_actor(|actor| manages(actor, &role)), "rename role")?;
        self.claim_role_name(to)?;
        self.put_role(Role { name: to.text.clone(), ..role });
        Ok(())
    }

    pub(super) fn drop_role(&self, name: &Name, if_exists: bool) -> Result<()> {
        permit(self.as_actor(|actor| actor.can(RoleAttribute::CreateRole)), "drop role")?;
        let Some(role) = self.schema().catalog.role_named(&name.text).cloned() else {
            return self.skip_or_fail(if_exists, no_role(&name.text));
        };
        if self.settings().identity.includes(role.id) {
            bail!(OBJECT_IN_USE, "current user cannot be dropped");
        }
        permit(self.as_actor(|actor| manages(actor, &role)), "drop role")?;
        if role.id < crate::catalog_store::FIRST_USER_ID {
            bail!(DEPENDENT_OBJECTS, "cannot drop role {name} because it is required by the database system");
        }
        self.lock(role.id, TableLock::Exclusive)?;
        self.lock_definition(MEMBERSHIPS)?;
        let (role, schema) = (self.locked_role(role.id)?, self.schema());
        let in_use = |reason: String| {
            Err(error!(
                DEPENDENT_OBJECTS,
                "role \"{name}\" cannot be dropped because some objects depend on it"
            )
            .detail(reason)
            .hint("Use REASSIGN OWNED and DROP OWNED in each database first."))
        };
        // Those for a schema or database that has gone mean nothing.
        let is_live = |own: &twill_catalog::DefaultGrants| {
            schema.catalog.get(own.schema.unwrap_or(own.database)).is_some()
        };
        if role.default_grants.iter().any(is_live) {
            return in_use("owner of default privileges".into());
        }
        for dependent in schema.catalog.dependents(role.id) {
            match dependent {
                Object::Role(other) => {
                    let mut other = self.locked_role(other.id)?;
                    other.member_of.retain(|own| own.role != role.id);
                    other.default_grants.retain(is_live);
                    if Object::Role(Arc::new(other.clone())).dependencies().contains(&role.id) {
                        return in_use(format!("privileges that concern role {}", other.name));
                    }
                    self.put_role(other);
                }
                // MySQL's users take their privileges with them.
                Object::Access(access) if self.dialect().is_mysql() && access.owner != role.id => {
                    self.edit_access(access.object, |access| {
                        access.acls_mut().for_each(|acl| acl.0.retain(|item| item.grantee != role.id));
                        super::grant::drop_abandoned(access);
                    })?;
                }
                Object::Access(access) => {
                    let Some(object) = schema.catalog.get(access.object) else { continue };
                    let relation = if access.owner == role.id { "owner of" } else { "privileges for" };
                    return in_use(format!("{relation} {} {}", object.kind(), object.name()));
                }
                other => return in_use(format!("target of {} {}", other.kind(), other.name())),
            }
        }
        self.remove(role.id);
        Ok(())
    }

    pub(super) fn change_memberships(
        &self,
        revoke: bool,
        roles: &[Name],
        members: &[Name],
        options: [Option<bool>; 3],
        grantor: Option<&Name>,
    ) -> Result<()> {
        let ids = |names: &[Name]| names.iter().map(|name| self.role_id(name)).collect::<Result<Vec<_>>>();
        let (roles, members, named) =
            (ids(roles)?, ids(members)?, grantor.map(|name| self.role_id(name)).transpose()?);
        self.lock_definition(MEMBERSHIPS)?;
        for role in roles {
            let grantor = self.as_actor(|actor| {
                let is_plain =
                    actor.catalog.role(role).is_some_and(|role| !role.has(RoleAttribute::Superuser));
                match named {
                    _ if actor.is_superuser() => Some(named.unwrap_or(Role::BOOTSTRAP)),
                    _ if !is_plain => None,
                    Some(named) => actor.admin_among(vec![named], role).filter(|_| actor.inherits(named)),
                    None => actor.admin_among(actor.inherited(), role),
                }
            });
            let Some(grantor) = grantor else {
                let verb = if revoke { "revoke" } else { "grant" };
                return permit(
                    false,
                    format_args!("{verb} role \"{}\"", self.schema().catalog.role_name(role)),
                );
            };
            members
                .iter()
                .try_for_each(|member| self.change_membership(revoke, role, *member, options, grantor))?;
        }
        Ok(())
    }

    fn change_membership(
        &self,
        revoke: bool,
        role: ObjectId,
        member: ObjectId,
        options: [Option<bool>; 3],
        grantor: ObjectId,
    ) -> Result<()> {
        let (mut member, schema) = (self.locked_role(member)?, self.schema());
        let name = schema.catalog.role_name(role);
        let place = member.member_of.iter().position(|own| (own.role, own.grantor) == (role, grantor));
        let place = match place {
            Some(place) => place,
            None if revoke => {
                self.notify(
                    Severity::Warning,
                    error!(
                        WARNING,
                        "role \"{}\" has not been granted membership in role \"{name}\" by this grantor",
                        member.name
                    ),
                );
                return Ok(());
            }
            None if role == Role::DATABASE_OWNER || member.id == Role::DATABASE_OWNER => {
                return Err(Error::unsupported("an explicit membership of pg_database_owner"));
            }
            None if self.as_actor(|actor| Actor { role, ..actor }.reach(|_| true).contains(&member.id)) => {
                bail!(INVALID_GRANT_OPERATION, "role \"{name}\" is a member of role \"{}\"", member.name)
            }
            None => {
                let inherit = member.has(RoleAttribute::Inherit);
                member.member_of.push(Membership { role, grantor, admin: false, inherit, set: true });
                member.member_of.len() - 1
            }
        };
        let own = &mut member.member_of[place];
        let had_admin = own.admin;
        for (flag, option) in [&mut own.admin, &mut own.inherit, &mut own.set].into_iter().zip(options) {
            *flag = option.unwrap_or(*flag);
        }
        if revoke && options == [None; 3] {
            member.member_of.remove(place);
        }
        let loses_admin = had_admin && !member.member_of.iter().any(|own| own.role == role && own.admin);
        let is_passed_on = |other: &Arc<Role>| {
            other.id != member.id
                && other.member_of.iter().any(|own| (own.role, own.grantor) == (role, member.id))
        };
        if loses_admin && schema.catalog.roles().any(is_passed_on) {
            return Err(Error::new(SqlState::DEPENDENT_OBJECTS, "dependent privileges exist")
                .hint("First revoke the memberships that this role granted, with GRANTED BY."));
        }
        self.put_role(member);
        Ok(())
    }

    pub(super) fn set_for_logins(
        &self,
        role: Option<&Name>,
        database: Option<&Name>,
        name: Option<&Name>,
        values: &[String],
    ) -> Result<()> {
        let database = database.map(|name| self.database_named(&name.text)).transpose()?;
        let name = name.map(|name| name.text.to_ascii_lowercase());
        let is_replaced = |own: &str| name.as_deref().is_none_or(|name| name == own);
        let mut new = None;
        if let Some(name) = &name
            && let Some(value) = crate::command::setting_text(name, values)?
        {
            if super::Identity::is_setting(name) {
                return Err(Error::unsupported(format_args!("{name} as a setting for logins")));
            }
            crate::settings::Settings::clone(&self.settings()).set(name, &value, "")?;
            new = Some((name.clone(), value));
        }
        if let Some(role) = role {
            let mut role = self.locked_role(self.role_id(role)?)?;
            permit(self.as_actor(|actor| actor.role == role.id || manages(actor, &role)), "alter role")?;
            let database = database.as_ref().map(Object::id);
            role.settings.retain(|own| own.database != database || !is_replaced(&own.name));
            role.settings.extend(new.map(|(name, value)| RoleSetting { database, name, value }));
            self.put_role(role);
        } else if let Some(database) = database {
            self.require_owner(&database)?;
            self.edit_access(database.id(), |access| {
                access.settings.retain(|(own, _)| !is_replaced(own));
                access.settings.extend(new);
            })?;
        }
        Ok(())
    }
}
