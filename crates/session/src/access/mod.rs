//! Access control: the statements that change it, and the checks for statements that have no plan.
//!
//! Queries and writes are checked when they are bound, and a change of role or of the catalog makes
//! them be bound again. DDL finds its object with `find_locked`, which demands ownership, or its schema
//! with `target_schema`, which demands CREATE.

mod activity;
mod grant;
mod identity;
mod inquire;
mod owner;
mod policy;
mod role;

use std::sync::Arc;

pub(crate) use activity::{SESSIONS, Tracker};
pub(crate) use identity::{Identity, login_settings};
use twill_catalog::{Access, Actor, Object, ObjectId, Privileges, Role, RoleAttribute, Securable};
use twill_syntax::ast::{AccessStatement, Ddl, LayoutTarget, Name};
use twill_types::{Error, Result, SqlState, bail, error};

use crate::session::State;
use crate::system_views::relations;

fn command_of(statement: &AccessStatement) -> &'static str {
    use AccessStatement::*;
    match statement {
        CreateRole { .. } => "CREATE ROLE",
        LoginSetting { role: None, .. } | DatabaseOwner { .. } | DatabaseLimit { .. } => "ALTER DATABASE",
        AlterRole { .. } | RenameRole { .. } | LoginSetting { .. } => "ALTER ROLE",
        DropRole { .. } => "DROP ROLE",
        Membership { revoke: true, .. } => "REVOKE ROLE",
        Membership { .. } => "GRANT ROLE",
        Grant { grant, .. } if grant.revoke => "REVOKE",
        Grant { .. } => "GRANT",
        DefaultGrant { .. } => "ALTER DEFAULT PRIVILEGES",
        GroupOwner { .. } => "ALTER TABLEGROUP",
        ReassignOwned { .. } => "REASSIGN OWNED",
        DropOwned { .. } => "DROP OWNED",
        CreatePolicy { .. } => "CREATE POLICY",
        AlterPolicy(_) | RenamePolicy { .. } => "ALTER POLICY",
        DropPolicy { .. } => "DROP POLICY",
    }
}

fn permit(is_allowed: bool, action: impl std::fmt::Display) -> Result<()> {
    if is_allowed { Ok(()) } else { bail!(INSUFFICIENT_PRIVILEGE, "permission denied to {action}") }
}

/// The schema of what is in one, since a type's name is in a namespace beside it.
fn container(object: &Object) -> ObjectId {
    object
        .as_type()
        .map(|own| own.schema)
        .or(object.as_domain().map(|own| own.schema))
        .unwrap_or(object.parent())
}

fn no_role(name: &str) -> Error {
    error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist")
}

impl State {
    pub fn run_access(&self, statement: &AccessStatement) -> Result<&'static str> {
        use AccessStatement::*;
        let command = command_of(statement);
        self.check_writable(command)?;
        self.forgo_retired();
        self.lock(self.database(), twill_txn::TableLock::Read)?;
        match statement {
            CreateRole { name, options } => self.create_role(name, options),
            AlterRole { name, options } => self.alter_role(name, options),
            RenameRole { name, to } => self.rename_role(name, to),
            DropRole { names, if_exists } => {
                names.iter().try_for_each(|name| self.drop_role(name, *if_exists))
            }
            LoginSetting { role, database, name, values } => {
                self.as_actor(|actor| {
                    name.iter().try_for_each(|name| crate::settings::check_may_set(actor, &name.text))
                })?;
                self.set_for_logins(role.as_ref(), database.as_ref(), name.as_ref(), values)
            }
            Membership { revoke, roles, members, options, grantor } => {
                self.change_memberships(*revoke, roles, members, *options, grantor.as_ref())
            }
            Grant { grant, names, whole_schemas } => self.grant(grant, names, *whole_schemas),
            DefaultGrant { grant, roles, schemas } => self.grant_by_default(grant, roles, schemas),
            DatabaseOwner { name, role } => self.give(self.database_named(&name.text)?.id(), role),
            DatabaseLimit { name, limit } => {
                let (database, limit) = (self.database_named(&name.text)?, role::connection_limit(*limit)?);
                self.require_owner(&database)?;
                self.edit_access(database.id(), |access| access.connection_limit = limit)
            }
            GroupOwner { name, role } => {
                let group = self.schema().catalog.find_group(self.database(), &name.text);
                let missing = || error!(UNDEFINED_OBJECT, "table group \"{name}\" does not exist");
                self.give(group.ok_or_else(missing)?, role)
            }
            ReassignOwned { roles, to } => self.reassign_owned(roles, to),
            DropOwned { roles, cascade } => self.drop_owned(roles, *cascade),
            CreatePolicy { policy, command, is_permissive } => {
                self.create_policy(policy, *command, *is_permissive)
            }
            AlterPolicy(policy) => self.alter_policy(policy),
            RenamePolicy { name, table, to } => self.rename_policy(name, table, to),
            DropPolicy { name, table, if_exists } => self.drop_policy(name, table, *if_exists),
        }?;
        Ok(command)
    }

    /// Asks something of the current role.
    pub fn as_actor<T>(&self, ask: impl FnOnce(Actor) -> T) -> T {
        let (schema, role) = (self.schema(), self.settings.borrow().identity.role);
        ask(Actor { catalog: &schema.catalog, database: self.database(), role })
    }

    pub fn require_owner(&self, object: &Object) -> Result<()> {
        self.as_actor(|actor| actor.require_owner(object))
    }

    pub fn require(&self, wanted: Privileges, object: ObjectId) -> Result<()> {
        self.as_actor(|actor| {
            actor.catalog.get(object).map_or(Ok(()), |object| actor.require(wanted, object))
        })
    }

    fn database_named(&self, name: &str) -> Result<Object> {
        let found = self.schema().catalog.find(Object::DATABASES, name).cloned();
        found.ok_or_else(|| error!(UNDEFINED_DATABASE, "database \"{name}\" does not exist"))
    }

    fn schema_named(&self, name: &str) -> Result<Object> {
        let found = self.schema().catalog.find(self.database(), name).cloned();
        found.ok_or_else(|| error!(UNDEFINED_SCHEMA, "schema \"{name}\" does not exist"))
    }

    /// Finds a role, and keeps it from being dropped.
    pub fn role_id(&self, name: &Name) -> Result<ObjectId> {
        let identity = self.settings.borrow().identity;
        let id = match name.text.as_str() {
            "current_user" | "current_role" => Some(identity.role),
            "session_user" => Some(identity.session),
            name => self.schema().catalog.role_named(name).map(|role| role.id),
        };
        let id = id.ok_or_else(|| no_role(&name.text))?;
        self.lock(id, twill_txn::TableLock::Read)?;
        self.schema().catalog.role(id).map(|role| role.id).ok_or_else(|| no_role(&name.text))
    }

    fn grantee_ids(&self, names: &[Name]) -> Result<Vec<ObjectId>> {
        names
            .iter()
            .map(|name| if name.text == "public" { Ok(Role::PUBLIC) } else { self.role_id(name) })
            .collect()
    }

    /// Waits for other changes to an object's grants, and gives the latest.
    fn locked_access(&self, id: ObjectId) -> Result<Access> {
        self.lock_definition(Access::id_for(id))?;
        let catalog = &self.schema().catalog;
        if catalog.get(id).is_none() {
            bail!(UNDEFINED_OBJECT, "the object was dropped by another transaction");
        }
        Ok(catalog
            .access(id)
            .map_or_else(|| Access::new(id, Role::BOOTSTRAP), |access| Access::clone(access)))
    }

    pub fn edit_access(&self, id: ObjectId, edit: impl FnOnce(&mut Access)) -> Result<()> {
        let mut access = self.locked_access(id)?;
        edit(&mut access);
        self.put(Object::Access(Arc::new(access)));
        Ok(())
    }

    /// The checks for DDL whose object is neither in a schema nor found by `find_locked`.
    pub fn authorize(&self, ddl: &Ddl) -> Result<()> {
        let database = self.database();
        self.lock(self.settings().identity.role, twill_txn::TableLock::Read)?;
        self.as_actor(|actor| {
            let catalog = actor.catalog;
            if catalog.role(actor.role).is_none() {
                bail!(UNDEFINED_OBJECT, "the current role has been dropped");
            }
            let owner_of =
                |object: Option<&Object>| object.map_or(Ok(()), |object| actor.require_owner(object));
            let group = |name: &Name| catalog.find_group(database, &name.text);
            match ddl {
                Ddl::CreateDatabase { .. }
                | Ddl::Mysql(twill_syntax::ast::MysqlDdl::CreateDatabase { .. }) => {
                    permit(actor.can(RoleAttribute::CreateDatabase), "create database")
                }
                Ddl::DropDatabase { name, .. } => owner_of(catalog.find(Object::DATABASES, &name.text)),
                Ddl::CreateSchema { .. } | Ddl::CreateTableGroup { .. } => {
                    self.require(Privileges::CREATE, database)
                }
                Ddl::DropTableGroup { name, .. } => owner_of(group(name).and_then(|id| catalog.get(id))),
                Ddl::Job { target, .. } | Ddl::AlterLayout { target, .. } => match target {
                    LayoutTarget::Database => owner_of(catalog.get(database)),
                    LayoutTarget::Group(name) => {
                        let mut members = group(name).into_iter().flat_map(|id| catalog.members(id));
                        members.try_for_each(|member| owner_of(catalog.get(member.table.id)))
                    }
                    _ => Ok(()),
                },
                _ => Ok(()),
            }
        })
    }

    /// ANALYZE and VACUUM pass over the other tables, and warn of those that were named.
    pub fn may_maintain(&self, table: &Object, is_named: bool) -> bool {
        let may = self.as_actor(|actor| {
            Securable::of(table) != Securable::Table
                || actor.may(Privileges::MAINTAIN, table)
                || actor.owns(actor.database)
        });
        if !may && is_named {
            self.notify(
                crate::Severity::Warning,
                error!(WARNING, "permission denied to analyze \"{}\", skipping it", table.name()),
            );
        }
        may
    }

    pub fn authorize_checkpoint(&self) -> Result<()> {
        permit(self.as_actor(|actor| actor.inherits(Role::CHECKPOINT)), "execute CHECKPOINT command")
    }

    /// These `sys` views tell of every table's values, statements or sizes.
    pub fn authorize_system_view(&self, name: &str) -> Result<()> {
        if matches!(name, "jobs" | "advice" | "table_groups")
            && !self.as_actor(|actor| actor.inherits(Role::READ_ALL_STATS))
        {
            return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied for view {name}")
                .hint("Members of pg_read_all_stats may read it."));
        }
        Ok(())
    }

    /// Whether the current role may know a table's bounds and row counts.
    pub fn may_inspect(&self, table: ObjectId) -> bool {
        self.as_actor(|actor| {
            actor.inherits(Role::READ_ALL_STATS)
                || actor.catalog.get(table).is_some_and(|table| actor.sees_all_of(table))
        })
    }

    /// Takes the stored values out of a constraint's error, unless the role could have read them.
    #[cold]
    pub fn redact(&self, error: Error) -> Error {
        if !error.state.0.starts_with("23") || error.detail.is_none() {
            return error;
        }
        let may_read = self.as_actor(|actor| {
            let catalog = actor.catalog;
            let schemas = catalog.children(actor.database);
            // The error has no schema, so every table of its name counts.
            let mut tables: Vec<_> = match &error.table {
                _ if actor.is_superuser() => return true,
                Some(name) => schemas.filter_map(|schema| catalog.find(schema.id(), name)).collect(),
                None => Vec::new(),
            };
            if tables.is_empty() {
                tables.extend(
                    relations(catalog, actor.database)
                        .map(|(_, own)| own)
                        .filter(|own| own.kind() == "table"),
                );
            }
            let roots: Vec<_> = tables.iter().filter_map(|table| catalog.table(table.lock_id())).collect();
            let keys = roots.iter().flat_map(|table| &table.foreign_keys);
            let keys = keys.filter(|_| {
                [SqlState::FOREIGN_KEY_VIOLATION, SqlState::RESTRICT_VIOLATION].contains(&error.state)
            });
            let others = keys.map(|key| key.referenced_table).chain(roots.iter().map(|table| table.id));
            tables
                .iter()
                .copied()
                .chain(others.filter_map(|id| catalog.get(id)))
                .all(|table| actor.sees_all_of(table))
        });
        if may_read { error } else { error.without_detail() }
    }
}
