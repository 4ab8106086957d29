//! Statements about roles, privileges and row policies.
//!
//! Where a role is named, `public`, `current_user`, `current_role` and `session_user` arrive as names.

use super::{Expr, Name, ObjectName, Sourced};

#[derive(Clone, Debug, PartialEq)]
pub enum AccessStatement {
    CreateRole {
        name: Name,
        options: Vec<RoleOption>,
    },
    AlterRole {
        name: Name,
        options: Vec<RoleOption>,
    },
    RenameRole {
        name: Name,
        to: Name,
    },
    DropRole {
        names: Vec<Name>,
        if_exists: bool,
    },
    /// `ALTER ROLE|DATABASE ... SET|RESET`. No name is ALL, and no values is DEFAULT.
    LoginSetting {
        role: Option<Name>,
        database: Option<Name>,
        name: Option<Name>,
        values: Vec<String>,
    },
    /// `options` are ADMIN, INHERIT and SET, in that order. A REVOKE with any takes only those.
    Membership {
        revoke: bool,
        roles: Vec<Name>,
        members: Vec<Name>,
        options: [Option<bool>; 3],
        grantor: Option<Name>,
    },
    Grant {
        grant: Grant,
        names: Vec<ObjectName>,
        whole_schemas: bool,
    },
    DefaultGrant {
        grant: Grant,
        roles: Vec<Name>,
        schemas: Vec<Name>,
    },
    DatabaseOwner {
        name: Name,
        role: Name,
    },
    DatabaseLimit {
        name: Name,
        limit: i64,
    },
    GroupOwner {
        name: Name,
        role: Name,
    },
    ReassignOwned {
        roles: Vec<Name>,
        to: Name,
    },
    DropOwned {
        roles: Vec<Name>,
        cascade: bool,
    },
    /// Whether it is enabled or, with `force`, forced.
    CreatePolicy {
        policy: PolicyClauses,
        command: PolicyCommand,
        is_permissive: bool,
    },
    AlterPolicy(PolicyClauses),
    RenamePolicy {
        name: Name,
        table: ObjectName,
        to: Name,
    },
    DropPolicy {
        name: Name,
        table: ObjectName,
        if_exists: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RoleOption {
    /// The word without its NO, such as `login`.
    Attribute(&'static str, bool),
    Password(Option<String>),
    ConnectionLimit(i64),
    ValidUntil(String),
    InRole(Vec<Name>),
    Members(Vec<Name>),
    Admins(Vec<Name>),
}

/// Or a REVOKE.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub revoke: bool,
    /// Each with its columns. ALL arrives as `all`.
    pub privileges: Vec<(Name, Vec<Name>)>,
    pub kind: GrantKind,
    pub grantees: Vec<Name>,
    /// WITH GRANT OPTION, or GRANT OPTION FOR.
    pub option: bool,
    pub grantor: Option<Name>,
    pub cascade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GrantKind {
    Database,
    Schema,
    Table,
    Sequence,
    Function,
    Type,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyClauses {
    pub name: Name,
    pub table: ObjectName,
    pub roles: Vec<Name>,
    pub using: Option<Sourced<Expr>>,
    pub check: Option<Sourced<Expr>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyCommand {
    All,
    Select,
    Insert,
    Update,
    Delete,
}
