//! Roles, GRANT and REVOKE, and row policies.

use twill_types::{Result, error};

use super::Parser;
use crate::ast::{AccessStatement as Access, *};

const ATTRIBUTES: [&str; 7] =
    ["superuser", "inherit", "createrole", "createdb", "login", "replication", "bypassrls"];
const MEMBERSHIP_OPTIONS: [(&str, usize); 3] = [("admin", 0), ("inherit", 1), ("set", 2)];
const PLURALS: [(&str, GrantKind); 7] = [
    ("tables", GrantKind::Table),
    ("sequences", GrantKind::Sequence),
    ("functions", GrantKind::Function),
    ("procedures", GrantKind::Function),
    ("routines", GrantKind::Function),
    ("types", GrantKind::Type),
    ("schemas", GrantKind::Schema),
];

impl<'a> Parser<'a> {
    /// Takes nothing if another kind of statement comes next.
    pub(super) fn access_statement(&mut self) -> Result<Option<Access>> {
        let start = self.index;
        if !matches!(self.peek(), "create" | "alter" | "drop" | "grant" | "revoke" | "reassign") {
            return Ok(None);
        }
        let verb = self.peek();
        self.advance();
        let noun = self.peek();
        if matches!(verb, "grant" | "revoke") {
            return self.grant(verb == "revoke").map(Some);
        }
        self.advance();
        let found = match (verb, noun) {
            (_, "user") if self.at("mapping for") || self.at("mapping if") => None,
            ("create", "role" | "user" | "group") => {
                let (name, mut options) = (self.label()?, self.role_options()?);
                if noun == "user"
                    && !options.iter().any(|own| matches!(own, RoleOption::Attribute("login", _)))
                {
                    options.push(RoleOption::Attribute("login", true));
                }
                Some(Access::CreateRole { name, options })
            }
            ("alter", "role" | "user" | "group") => Some(self.alter_role()?),
            ("drop", "role" | "user" | "group") => {
                Some(Access::DropRole { if_exists: self.eat("if exists"), names: self.labels()? })
            }
            ("reassign", "owned") => {
                let roles = self.expect("by").and_then(|()| self.labels())?;
                Some(Access::ReassignOwned { roles, to: self.expect("to").and_then(|()| self.label())? })
            }
            ("drop", "owned") => {
                let roles = self.expect("by").and_then(|()| self.labels())?;
                Some(Access::DropOwned { roles, cascade: self.cascade() })
            }
            ("alter", "default") => Some(self.default_grant()?),
            ("create" | "alter" | "drop", "policy") => Some(self.policy(verb)?),
            ("alter", "database" | "tablegroup") => self.security_change(noun)?,
            _ => None,
        };
        if found.is_none() {
            self.index = start;
        }
        Ok(found)
    }

    fn labels(&mut self) -> Result<Vec<Name>> {
        self.list(Self::label)
    }

    fn role_options(&mut self) -> Result<Vec<RoleOption>> {
        self.eat("with");
        let mut options: Vec<RoleOption> = Vec::new();
        while !self.at_end() {
            let (offset, option) = (self.offset(), self.role_option()?);
            let repeats = |earlier: &RoleOption| match (earlier, &option) {
                (RoleOption::Attribute(a, _), RoleOption::Attribute(b, _)) => a == b,
                (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
            };
            if options.iter().any(repeats) {
                return Err(error!(SYNTAX_ERROR, "conflicting or redundant options").at(offset));
            }
            options.push(option);
        }
        Ok(options)
    }

    fn role_option(&mut self) -> Result<RoleOption> {
        let word = self.peek();
        if let Some(name) = ATTRIBUTES.iter().find(|name| **name == word.strip_prefix("no").unwrap_or(word)) {
            self.advance();
            return Ok(RoleOption::Attribute(name, *name == word));
        }
        self.refuse(&["unencrypted password", "sysid"])?;
        Ok(if self.eat("password null") {
            RoleOption::Password(None)
        } else if self.eat("password") || self.eat("encrypted password") {
            // The usual message would quote what was meant as a password.
            let offset = self.offset();
            let unquoted =
                |_| error!(SYNTAX_ERROR, "a password must be a string in single quotes").at(offset);
            RoleOption::Password(Some(self.string().map_err(unquoted)?))
        } else if self.eat("connection limit") {
            RoleOption::ConnectionLimit(self.bigint()?)
        } else if self.eat("valid until") {
            RoleOption::ValidUntil(self.string()?)
        } else if self.eat("in role") || self.eat("in group") {
            RoleOption::InRole(self.labels()?)
        } else if self.eat("role") || self.eat("user") {
            RoleOption::Members(self.labels()?)
        } else {
            self.expect("admin")?;
            RoleOption::Admins(self.labels()?)
        })
    }

    fn alter_role(&mut self) -> Result<Access> {
        let name = if self.eat("all") { None } else { Some(self.label()?) };
        let database = self.after("in database", Self::name)?;
        let Some(name) = name.clone().filter(|_| database.is_none() && !self.at("set") && !self.at("reset"))
        else {
            if name.is_none() && database.is_none() {
                return Err(self.unsupported("a setting for all roles in all databases"));
            }
            return self.login_setting(name, database);
        };
        Ok(if self.eat("rename to") {
            Access::RenameRole { name, to: self.label()? }
        } else if let Some(revoke) = self.choose(&[("add user", false), ("drop user", true)]) {
            Access::Membership {
                revoke,
                roles: vec![name],
                members: self.labels()?,
                options: [None; 3],
                grantor: None,
            }
        } else {
            Access::AlterRole { name, options: self.role_options()? }
        })
    }

    fn login_setting(&mut self, role: Option<Name>, database: Option<Name>) -> Result<Access> {
        if self.eat("reset") {
            return Ok(Access::LoginSetting {
                role,
                database,
                name: self.setting_or_all()?,
                values: Vec::new(),
            });
        }
        self.expect("set")?;
        let StatementKind::Set { name, values, .. } = self.set()? else { return Err(self.unexpected()) };
        Ok(Access::LoginSetting { role, database, name: Some(name), values })
    }

    /// `SET ROLE` and `SET SESSION AUTHORIZATION`, as the settings that they change.
    pub(super) fn set_identity(&mut self) -> Result<Option<StatementKind>> {
        let (start, offset) = (self.index, self.offset());
        let local = !self.at("session authorization") && !self.eat("session") && self.eat("local");
        let name = self.choose(&[("role", "role"), ("session authorization", "session_authorization")]);
        let Some(name) = name.filter(|_| !matches!(self.peek(), "to" | "=" | ".")) else {
            self.index = start;
            return Ok(None);
        };
        let values = if self.eat("default") { Vec::new() } else { vec![self.value()?] };
        Ok(Some(StatementKind::Set { name: Name { text: name.into(), offset }, values, local }))
    }

    fn security_change(&mut self, noun: &str) -> Result<Option<Access>> {
        let name = self.name()?;
        Ok(match (noun, self.after("owner to", Self::label)?) {
            ("database", Some(role)) => Some(Access::DatabaseOwner { name, role }),
            (_, Some(role)) => Some(Access::GroupOwner { name, role }),
            ("database", _) if self.eat("connection limit") || self.eat("with connection limit") => {
                self.eat("=");
                Some(Access::DatabaseLimit { name, limit: self.bigint()? })
            }
            ("database", _) if self.at("set") || self.at("reset") => {
                Some(self.login_setting(None, Some(name))?)
            }
            _ => None,
        })
    }

    fn privileges(&mut self) -> Result<Vec<(Name, Vec<Name>)>> {
        self.list(|parser| {
            let name = parser.label()?;
            let _ = name.text == "all" && parser.eat("privileges");
            Ok((name, parser.optional_names()?))
        })
    }

    fn grantees(&mut self, revoke: bool) -> Result<Vec<Name>> {
        self.expect(if revoke { "from" } else { "to" })?;
        self.list(|parser| {
            parser.eat("group");
            parser.label()
        })
    }

    fn grant_end(
        &mut self,
        revoke: bool,
        option: bool,
        privileges: Vec<(Name, Vec<Name>)>,
        kind: GrantKind,
    ) -> Result<Grant> {
        let grantees = self.grantees(revoke)?;
        let option = option || (!revoke && self.eat("with grant option"));
        let grantor = self.after("granted by", Self::label)?;
        Ok(Grant { revoke, privileges, kind, grantees, option, grantor, cascade: revoke && self.cascade() })
    }

    fn grant(&mut self, revoke: bool) -> Result<Access> {
        let option = revoke && self.eat("grant option for");
        let mut options = [None; 3];
        if revoke && self.peek_at(1) == "option" {
            options[self.expect_one(&MEMBERSHIP_OPTIONS)?] = Some(false);
            self.expect("option for")?;
        }
        let privileges = self.privileges()?;
        if options == [None; 3] && self.eat("on") {
            let (kind, names, whole_schemas) = self.grant_objects()?;
            return Ok(Access::Grant {
                grant: self.grant_end(revoke, option, privileges, kind)?,
                names,
                whole_schemas,
            });
        }
        if option || privileges.iter().any(|(_, columns)| !columns.is_empty()) {
            return Err(self.unexpected());
        }
        let members = self.grantees(revoke)?;
        if !revoke {
            self.list_after("with", |parser| {
                let place = parser.expect_one(&MEMBERSHIP_OPTIONS)?;
                options[place] =
                    Some(parser.expect_one(&[("option", true), ("true", true), ("false", false)])?);
                Ok(())
            })?;
        }
        let grantor = self.after("granted by", Self::label)?;
        let _ = revoke && self.cascade();
        let roles = privileges.into_iter().map(|(name, _)| name).collect();
        Ok(Access::Membership { revoke, roles, members, options, grantor })
    }

    fn grant_objects(&mut self) -> Result<(GrantKind, Vec<ObjectName>, bool)> {
        if self.eat("all") {
            let kind = self.expect_one(&PLURALS[..5])?;
            self.expect("in schema")?;
            return Ok((kind, self.list(Self::object_name)?, true));
        }
        let mut kind = None;
        if !matches!(self.peek_at(1), "to" | "from" | "," | ".") {
            self.refuse(&[
                "function",
                "procedure",
                "routine",
                "language",
                "large object",
                "foreign",
                "tablespace",
                "parameter",
            ])?;
            kind = self.choose(&[
                ("table", GrantKind::Table),
                ("sequence", GrantKind::Sequence),
                ("database", GrantKind::Database),
                ("schema", GrantKind::Schema),
                ("type", GrantKind::Type),
                ("domain", GrantKind::Type),
            ]);
        }
        Ok((kind.unwrap_or(GrantKind::Table), self.list(Self::object_name)?, false))
    }

    fn default_grant(&mut self) -> Result<Access> {
        self.expect("privileges")?;
        let mut schemas = self.list_after("in schema", Self::name)?;
        let roles = if self.eat("for role") || self.eat("for user") { self.labels()? } else { Vec::new() };
        schemas.extend(self.list_after("in schema", Self::name)?);
        let revoke = self.expect_one(&[("grant", false), ("revoke", true)])?;
        let (option, privileges) = (revoke && self.eat("grant option for"), self.privileges()?);
        let kind = self.expect("on").and_then(|()| self.expect_one(&PLURALS))?;
        Ok(Access::DefaultGrant { grant: self.grant_end(revoke, option, privileges, kind)?, roles, schemas })
    }

    fn policy(&mut self, verb: &str) -> Result<Access> {
        let (if_exists, name) = (verb == "drop" && self.eat("if exists"), self.name()?);
        let table = self.expect("on").and_then(|()| self.object_name())?;
        if verb == "drop" {
            self.cascade();
            return Ok(Access::DropPolicy { name, table, if_exists });
        }
        if verb == "alter" {
            return Ok(match self.after("rename to", Self::name)? {
                Some(to) => Access::RenamePolicy { name, table, to },
                None => Access::AlterPolicy(self.policy_clauses(name, table)?),
            });
        }
        let is_permissive = self.eat("as permissive") || !self.eat("as restrictive");
        let command = self.choose(&[
            ("for all", PolicyCommand::All),
            ("for select", PolicyCommand::Select),
            ("for insert", PolicyCommand::Insert),
            ("for update", PolicyCommand::Update),
            ("for delete", PolicyCommand::Delete),
        ]);
        let command = command.unwrap_or(PolicyCommand::All);
        Ok(Access::CreatePolicy { policy: self.policy_clauses(name, table)?, command, is_permissive })
    }

    fn policy_clauses(&mut self, name: Name, table: ObjectName) -> Result<PolicyClauses> {
        let roles = self.list_after("to", Self::label)?;
        let condition = |parser: &mut Self| parser.parenthesized(|parser| parser.sourced(Self::expr));
        Ok(PolicyClauses {
            name,
            table,
            roles,
            using: self.after("using", condition)?,
            check: self.after("with check", condition)?,
        })
    }
}
