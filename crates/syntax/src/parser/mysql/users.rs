//! Users and their privileges. An account is a role, so it is the same from every host.

use twill_types::Result;

use crate::ast::*;
use crate::lexer::Kind;
use crate::parser::Parser;

/// MySQL's privileges that Twill has, under its own names.
const PRIVILEGES: [(&str, &str); 9] = [
    ("all privileges", "all"),
    ("all", "all"),
    ("select", "select"),
    ("insert", "insert"),
    ("update", "update"),
    ("delete", "delete"),
    ("references", "references"),
    ("create", "create"),
    ("usage", "usage"),
];

impl Parser<'_> {
    pub(super) fn user_statement(&mut self) -> Result<Option<MysqlStatement>> {
        self.refuse(&["create role", "drop role", "rename user", "show create user"])?;
        let users = |statements, is_lenient| Some(MysqlStatement::Users { statements, is_lenient });
        Ok(if let Some(is_new) = self.choose(&[("create user", true), ("alter user", false)]) {
            let is_lenient = self.eat(if is_new { "if not exists" } else { "if exists" });
            let accounts = self.list(|parser| Ok((parser.account()?, parser.identification()?)))?;
            let mut shared = self.account_options()?;
            if is_new {
                shared.insert(0, RoleOption::Attribute("login", true));
            }
            let statement = |(name, password): (Name, Option<RoleOption>)| {
                let options = shared.iter().cloned().chain(password).collect();
                if is_new {
                    AccessStatement::CreateRole { name, options }
                } else {
                    AccessStatement::AlterRole { name, options }
                }
            };
            users(accounts.into_iter().map(statement).collect(), is_lenient)
        } else if self.eat("drop user") {
            let if_exists = self.eat("if exists");
            users(vec![AccessStatement::DropRole { names: self.list(Self::account)?, if_exists }], false)
        } else if self.eat("set password") {
            let name = self.account_for()?;
            self.expect("=")?;
            let options = vec![RoleOption::Password(Some(self.string()?))];
            users(vec![AccessStatement::AlterRole { name, options }], false)
        } else if self.eat("show grants") {
            Some(MysqlStatement::ShowGrants(self.account_for()?))
        } else if let Some(revoke) = self.choose(&[("grant", false), ("revoke", true)]) {
            Some(self.mysql_grant(revoke)?)
        } else {
            None
        })
    }

    fn account_for(&mut self) -> Result<Name> {
        let own = Name { text: "current_user".to_owned(), offset: self.offset() };
        Ok(self.after("for", Self::account)?.unwrap_or(own))
    }

    fn account(&mut self) -> Result<Name> {
        let offset = self.offset();
        if self.eat("current_user ( )") || self.eat("current_user") || self.eat("user ( )") {
            return Ok(Name { text: "current_user".to_owned(), offset });
        }
        let text = if self.kind() == Kind::String { self.string()? } else { self.name()?.text };
        // These have meanings of their own among roles.
        if matches!(text.as_str(), "" | "public" | "current_user" | "current_role" | "session_user") {
            return Err(self.unsupported(format_args!("a user named '{text}'")));
        }
        if self.kind() == Kind::Variable && self.variable()? != ("@", "%".to_owned()) {
            return Err(self
                .unsupported("an account for one host")
                .hint("Write 'name'@'%', or only the name."));
        }
        Ok(Name { text, offset })
    }

    fn identification(&mut self) -> Result<Option<RoleOption>> {
        self.after("identified", |parser| {
            if parser
                .after("with", Self::value)?
                .is_some_and(|own| !own.eq_ignore_ascii_case("caching_sha2_password"))
            {
                return Err(parser.unsupported("a plugin other than caching_sha2_password"));
            }
            parser.refuse(&["as", "by random password"])?;
            parser.expect("by")?;
            Ok(RoleOption::Password(Some(parser.string()?)))
        })
    }

    fn account_options(&mut self) -> Result<Vec<RoleOption>> {
        let mut options = Vec::new();
        while !self.at_end() {
            if let Some(may_log_in) = self.choose(&[("account lock", false), ("account unlock", true)]) {
                options.push(RoleOption::Attribute("login", may_log_in));
            } else if self.eat("with max_user_connections") {
                let limit = self.signed_number()?.parse().map_err(|_| self.unexpected())?;
                options.push(RoleOption::ConnectionLimit(if limit == 0 { -1 } else { limit }));
            } else if !self.eat("require none") && !self.eat("password expire never") {
                return Err(if self.is_label() {
                    self.unsupported("this option of an account")
                } else {
                    self.unexpected()
                });
            }
        }
        Ok(options)
    }

    fn mysql_grant(&mut self, revoke: bool) -> Result<MysqlStatement> {
        let mut privileges = self.list(|parser| {
            let (offset, word) = (parser.offset(), parser.peek());
            match parser.choose(&PRIVILEGES).filter(|_| matches!(parser.peek(), "," | "(" | "on")) {
                Some(own) => Ok((Name { text: own.to_owned(), offset }, parser.optional_names()?)),
                None => {
                    Err(parser.unsupported(format_args!("the privilege or role {}", word.to_uppercase())))
                }
            }
        })?;
        // USAGE is MySQL's word for none.
        privileges.retain(|(name, _)| name.text != "usage");
        self.expect("on")?;
        self.refuse(&["function", "procedure"])?;
        self.eat("table");
        let (mut database, mut names) = (None, Vec::new());
        if self.peek_at(1) == "." && self.peek_at(2) == "*" {
            database = if self.eat("*") { None } else { Some(self.name()?.text) };
            self.expect(". *")?;
        } else if self.eat("*") {
            database = Some(String::new());
        } else {
            names.push(self.object_name()?);
        }
        self.expect(if revoke { "from" } else { "to" })?;
        let (grantees, option) = (self.list(Self::account)?, !revoke && self.eat("with grant option"));
        let grant = Grant {
            revoke,
            privileges,
            kind: GrantKind::Table,
            grantees,
            option,
            grantor: None,
            cascade: true,
        };
        if names.is_empty() {
            return Ok(MysqlStatement::WideGrant { grant, database });
        }
        let statements = vec![AccessStatement::Grant { grant, names, whole_schemas: false }];
        Ok(MysqlStatement::Users { statements, is_lenient: false })
    }
}
