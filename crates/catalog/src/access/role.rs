//! Roles, which serve as both users and groups.

use serde::{Deserialize, Serialize};

use super::DefaultGrants;
use crate::ObjectId;

#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    pub id: ObjectId,
    pub name: String,
    /// The SCRAM verifier. No view may show it, since passwords can be tried against it.
    pub verifier: Option<String>,
    pub attributes: Vec<RoleAttribute>,
    pub connection_limit: Option<u32>,
    /// The `timestamptz` at which the password stops working.
    pub valid_until: Option<i64>,
    pub member_of: Vec<Membership>,
    pub settings: Vec<RoleSetting>,
    /// For the objects that it creates.
    pub default_grants: Vec<DefaultGrants>,
    /// From MySQL's `ON db.*`: on a schema and all that it will ever hold, or with no id on every `public` one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wide_grants: Vec<(Option<ObjectId>, crate::Privileges)>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RoleAttribute {
    Superuser,
    Inherit,
    CreateRole,
    CreateDatabase,
    Login,
    Replication,
    BypassRowSecurity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub role: ObjectId,
    pub grantor: ObjectId,
    /// The member may grant the role, use its privileges, and become it.
    pub admin: bool,
    pub inherit: bool,
    pub set: bool,
}

/// A setting that a login starts with, in one database or in all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoleSetting {
    pub database: Option<ObjectId>,
    pub name: String,
    pub value: String,
}

impl Role {
    /// As a grantee, every role.
    pub const PUBLIC: ObjectId = 0;
    /// The first superuser. This id and those below are PostgreSQL's.
    pub const BOOTSTRAP: ObjectId = 10;
    pub const MONITOR: ObjectId = 3373;
    pub const READ_ALL_STATS: ObjectId = 3375;
    pub const SIGNAL_BACKEND: ObjectId = 4200;
    pub const CHECKPOINT: ObjectId = 4544;
    /// Its one member is the owner of the current database.
    pub const DATABASE_OWNER: ObjectId = 6171;
    pub const READ_ALL_DATA: ObjectId = 6181;
    pub const WRITE_ALL_DATA: ObjectId = 6182;
    pub const MAINTAIN: ObjectId = 6337;

    pub fn new(id: ObjectId, name: String) -> Self {
        Self {
            id,
            name,
            verifier: None,
            attributes: vec![RoleAttribute::Inherit],
            connection_limit: None,
            valid_until: None,
            member_of: Vec::new(),
            settings: Vec::new(),
            default_grants: Vec::new(),
            wide_grants: Vec::new(),
            comment: None,
        }
    }

    /// The roles of a new instance.
    pub fn built_in(superuser: &str) -> Vec<Self> {
        use RoleAttribute::*;
        let attributes =
            vec![Superuser, Inherit, CreateRole, CreateDatabase, Login, Replication, BypassRowSecurity];
        let stats = Membership {
            role: Self::READ_ALL_STATS,
            grantor: Self::BOOTSTRAP,
            admin: false,
            inherit: true,
            set: true,
        };
        let named = |id, name: &str| Self::new(id, name.to_owned());
        vec![
            Self { attributes, ..named(Self::BOOTSTRAP, superuser) },
            Self { member_of: vec![stats], ..named(Self::MONITOR, "pg_monitor") },
            named(Self::READ_ALL_STATS, "pg_read_all_stats"),
            named(Self::SIGNAL_BACKEND, "pg_signal_backend"),
            named(Self::CHECKPOINT, "pg_checkpoint"),
            named(Self::DATABASE_OWNER, "pg_database_owner"),
            named(Self::READ_ALL_DATA, "pg_read_all_data"),
            named(Self::WRITE_ALL_DATA, "pg_write_all_data"),
            named(Self::MAINTAIN, "pg_maintain"),
        ]
    }

    pub fn has(&self, attribute: RoleAttribute) -> bool {
        self.attributes.contains(&attribute)
    }

    /// The roles that its memberships and default grants name.
    pub(crate) fn named_roles(&self) -> Vec<ObjectId> {
        let grantees = self.default_grants.iter().flat_map(|own| &own.acl.0).map(|item| item.grantee);
        self.member_of.iter().flat_map(|own| [own.role, own.grantor]).chain(grantees).collect()
    }
}

impl std::fmt::Debug for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Role").field("id", &self.id).field("name", &self.name).finish_non_exhaustive()
    }
}
