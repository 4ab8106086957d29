//! Whole statements, and those that steer a session.

use twill_types::Result;
use twill_types::text::parse_bool;

use super::Parser;
use crate::ast::*;
use crate::lexer::Kind;

/// How PostgreSQL's other statements start.
const UNSUPPORTED: &[&str] = &[
    "call",
    "commit prepared",
    "do",
    "import foreign schema",
    "load",
    "refresh materialized view",
    "rollback prepared",
    "security label",
    "set transaction snapshot",
];

/// Settings that have a phrase of their own.
const SETTING_PHRASES: [(&str, &str); 3] = [
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.kind() == Kind::End {
                return Ok(statements);
            }
            statements.push(self.statement()?);
            if !self.at_end() {
                return Err(self.unexpected());
            }
        }
    }

    pub(super) fn at_end(&self) -> bool {
        matches!(self.peek(), "" | ";")
    }

    fn statement(&mut self) -> Result<Statement> {
        let start = self.offset();
        let kind = self.statement_kind()?;
        Ok(Statement { kind, range: start..self.previous_end() })
    }

    fn at_rows(&self) -> bool {
        matches!(
            self.peek(),
            "select" | "insert" | "update" | "delete" | "merge" | "with" | "values" | "table" | "("
        ) || (self.dialect.is_mysql() && self.at("replace"))
    }

    pub(super) fn statement_kind(&mut self) -> Result<StatementKind> {
        if self.at_rows() {
            return self.rows_or_select_into();
        }
        if self.dialect.is_mysql()
            && let Some(kind) = self.mysql_statement()?
        {
            return Ok(kind);
        }
        if let Some(access) = self.access_statement()? {
            return Ok(StatementKind::Access(Box::new(access)));
        }
        if self.dialect.is_mysql()
            && let Some(own) = self.mysql_ddl()?
        {
            return Ok(ddl(own));
        }
        self.refuse(UNSUPPORTED)?;
        if let Some(transaction) = self.transaction()? {
            return Ok(StatementKind::Transaction(transaction));
        }
        let rule: fn(&mut Self) -> Result<StatementKind> = match self.peek() {
            "create" => |parser| parser.create().map(ddl),
            "alter" => |parser| parser.alter().map(ddl),
            "drop" => |parser| parser.drop().map(ddl),
            "truncate" => |parser| parser.truncate().map(ddl),
            "reindex" => |parser| parser.reindex().map(ddl),
            "cluster" => |parser| parser.cluster().map(ddl),
            "rebalance" => |parser| parser.rebalance().map(ddl),
            "copy" => |parser| Ok(StatementKind::Copy(Box::new(parser.copy()?))),
            "explain" => Self::explain,
            "analyze" | "analyse" => |parser| Ok(StatementKind::Analyze(parser.maintenance()?.0)),
            "vacuum" => |parser| {
                parser.maintenance().map(|(tables, analyze)| StatementKind::Vacuum { tables, analyze })
            },
            "checkpoint" => |_| Ok(StatementKind::Checkpoint),
            "comment" => |parser| parser.comment().map(ddl),
            "declare" => Self::declare,
            "fetch" => |parser| parser.fetch_rows(true),
            "move" => |parser| parser.fetch_rows(false),
            "close" => |parser| parser.name_unless("all").map(StatementKind::Close),
            "lock" => Self::lock_tables,
            "listen" => |parser| parser.name().map(StatementKind::Listen),
            "unlisten" => |parser| parser.name_unless("*").map(StatementKind::Unlisten),
            "notify" => Self::notify,
            "set" if self.at("set constraints") => Self::set_constraints,
            "set" => Self::set,
            "show" if self.at("show topology from") => |parser| {
                parser.expect("topology from")?;
                parser.object_name().map(StatementKind::ShowTopology)
            },
            "show" => |parser| parser.setting_or_all().map(StatementKind::Show),
            "reset" => |parser| parser.setting_or_all().map(StatementKind::Reset),
            "discard" => Self::discard,
            "prepare" => Self::prepare,
            "execute" => Self::execute,
            "deallocate" => Self::deallocate,
            _ => return Err(self.unexpected()),
        };
        self.advance();
        rule(self)
    }

    fn rows_or_select_into(&mut self) -> Result<StatementKind> {
        self.accepts_into = true;
        let statement = self.row_statement()?;
        self.accepts_into = false;
        if self.dialect.is_mysql() {
            return self.rows_or_variables(statement);
        }
        Ok(match (statement, self.into.take()) {
            (RowStatement::Query(query), Some((name, temporary, is_unlogged))) => {
                ddl(Ddl::CreateTableAs(CreateTableAs {
                    name: super::table::placed(name, temporary)?,
                    if_not_exists: false,
                    columns: Vec::new(),
                    options: TableOptions { is_unlogged, ..TableOptions::default() },
                    source: TableSource::Query(query),
                    with_data: true,
                }))
            }
            (statement, _) => StatementKind::Rows(statement),
        })
    }

    pub(super) fn transaction(&mut self) -> Result<Option<Transaction>> {
        if self.eat("set transaction")
            || self.eat("set local transaction")
            || self.eat("set session transaction")
        {
            return Ok(Some(Transaction::Set(self.required_modes()?)));
        }
        if self.eat("set session characteristics") {
            self.expect("as transaction")?;
            return Ok(Some(Transaction::SetDefault(self.required_modes()?)));
        }
        let verb = self.peek();
        if !matches!(
            verb,
            "begin" | "start" | "commit" | "end" | "rollback" | "abort" | "savepoint" | "release"
        ) {
            return Ok(None);
        }
        self.advance();
        match verb {
            "savepoint" => return Ok(Some(Transaction::Savepoint(self.name()?))),
            "release" => return Ok(Some(Transaction::Release(self.savepoint_name()?))),
            "start" => self.expect("transaction")?,
            _ => _ = self.eat("work") || self.eat("transaction"),
        }
        Ok(Some(match verb {
            "begin" | "start" => Transaction::Begin { modes: self.modes()?, start: verb == "start" },
            "rollback" if self.eat("to") => Transaction::RollbackTo(self.savepoint_name()?),
            "commit" | "end" => Transaction::Commit { chain: self.chains() },
            _ => Transaction::Rollback { chain: self.chains() },
        }))
    }

    fn chains(&mut self) -> bool {
        !self.eat("and no chain") && self.eat("and chain")
    }

    /// Skips a noise word, unless it is itself the name.
    fn name_after(&mut self, noise: &str) -> Result<Name> {
        if !matches!(self.peek_at(1), "" | ";") {
            self.eat(noise);
        }
        self.name()
    }

    fn savepoint_name(&mut self) -> Result<Name> {
        self.name_after("savepoint")
    }

    pub(super) fn required_modes(&mut self) -> Result<TransactionModes> {
        if self.at_end() { Err(self.unexpected()) } else { self.modes() }
    }

    fn modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        while !self.at_end() {
            if modes != TransactionModes::default() {
                self.eat(",");
            }
            if let Some(read_only) = self.choose(&[("read only", true), ("read write", false)]) {
                modes.read_only = Some(read_only);
            } else if let Some(deferrable) = self.choose(&[("deferrable", true), ("not deferrable", false)]) {
                modes.deferrable = Some(deferrable);
            } else {
                self.expect("isolation level")?;
                modes.isolation = Some(self.expect_one(&[
                    ("read uncommitted", IsolationLevel::ReadUncommitted),
                    ("read committed", IsolationLevel::ReadCommitted),
                    ("repeatable read", IsolationLevel::RepeatableRead),
                    ("serializable", IsolationLevel::Serializable),
                ])?);
            }
        }
        Ok(modes)
    }

    fn explain(&mut self) -> Result<StatementKind> {
        let has_list =
            self.at("(") && !matches!(self.peek_at(1), "select" | "with" | "values" | "table" | "(");
        let mut options =
            if has_list { self.options()? } else { self.flags(&["analyze", "analyse", "verbose"])? };
        for option in options.iter_mut().filter(|option| option.name.text == "analyse") {
            option.name.text = "analyze".into();
        }
        if !self.at_rows() && !matches!(self.peek(), "execute" | "create" | "declare" | "refresh") {
            return Err(self.unexpected());
        }
        Ok(StatementKind::Explain { options, statement: Box::new(self.statement()?) })
    }

    /// Options in the old style: bare words, in this order.
    fn flags(&mut self, words: &[&str]) -> Result<Vec<NamedOption>> {
        let mut options = Vec::new();
        for word in words {
            if self.at(word) {
                options.push(NamedOption { name: self.label()?, value: OptionValue::Absent });
            }
        }
        Ok(options)
    }

    /// The tables of VACUUM or ANALYZE, and whether it has the option ANALYZE. The other options
    /// and the column lists only tune work that Twill does by itself.
    fn maintenance(&mut self) -> Result<(Vec<ObjectName>, bool)> {
        let options = if self.at("(") {
            self.options()?
        } else {
            self.flags(&["full", "freeze", "verbose", "analyze", "analyse"])?
        };
        let analyze = options.iter().any(|option| {
            let is_off = matches!(&option.value, OptionValue::Text(text) if parse_bool(text) == Some(false));
            matches!(option.name.text.as_str(), "analyze" | "analyse") && !is_off
        });
        let table =
            |parser: &mut Self| parser.relation().and_then(|name| parser.optional_names().map(|_| name));
        Ok((if self.at_end() { Vec::new() } else { self.list(table)? }, analyze))
    }

    pub(super) fn set(&mut self) -> Result<StatementKind> {
        if let Some(set) = self.set_identity()? {
            return Ok(set);
        }
        let is_scope = !matches!(self.peek_at(1), "=" | "to" | ".");
        let local = is_scope && self.choose(&[("local", true), ("session", false)]).unwrap_or(false);
        let offset = self.offset();
        let phrases = [("time zone", "timezone"), ("names", "client_encoding"), ("schema", "search_path")];
        let name = match self.choose(&phrases) {
            Some(name) => Name { text: name.into(), offset },
            None => self
                .setting_name()
                .and_then(|name| self.expect_one(&[("to", ()), ("=", ())]).map(|()| name))?,
        };
        if name.text == "timezone" && self.eat("interval") {
            let offset = self.string()?;
            let unit = if !self.eat("hour to minute") && self.eat("hour") && !offset.contains(':') {
                " hours"
            } else {
                ""
            };
            return Ok(StatementKind::Set {
                name,
                values: vec![format!("INTERVAL '{offset}{unit}'")],
                local,
            });
        }
        let is_default = self.eat("default") || (name.text == "timezone" && self.eat("local"));
        Ok(StatementKind::Set {
            name,
            values: if is_default { Vec::new() } else { self.list(Self::value)? },
            local,
        })
    }

    pub(super) fn setting_or_all(&mut self) -> Result<Option<Name>> {
        let offset = self.offset();
        match self.choose(&SETTING_PHRASES) {
            Some(name) => Ok(Some(Name { text: name.into(), offset })),
            None if self.eat("all") => Ok(None),
            None => self.setting_name().map(Some),
        }
    }

    fn discard(&mut self) -> Result<StatementKind> {
        Ok(StatementKind::Discard(self.expect_one(&[
            ("all", Discard::All),
            ("plans", Discard::Plans),
            ("sequences", Discard::Sequences),
            ("temporary", Discard::Temporary),
            ("temp", Discard::Temporary),
        ])?))
    }

    fn prepare(&mut self) -> Result<StatementKind> {
        if self.at("transaction") && self.token_at(1).kind == Kind::String {
            return Err(self.unsupported("PREPARE TRANSACTION"));
        }
        let name = self.name()?;
        let types = if self.at("(") { self.parenthesized_list(Self::type_name)? } else { Vec::new() };
        self.expect("as")?;
        if !self.at_rows() {
            return Err(self.unexpected());
        }
        Ok(StatementKind::Prepare { name, types, statement: Box::new(self.statement()?) })
    }

    fn execute(&mut self) -> Result<StatementKind> {
        Ok(StatementKind::Execute { name: self.name()?, arguments: self.execute_arguments()? })
    }

    pub(super) fn execute_arguments(&mut self) -> Result<Vec<Expr>> {
        if self.at("(") { self.parenthesized_list(Self::expr) } else { Ok(Vec::new()) }
    }

    fn deallocate(&mut self) -> Result<StatementKind> {
        let all = self.eat("all") || self.eat("prepare all");
        Ok(StatementKind::Deallocate((!all).then(|| self.name_after("prepare")).transpose()?))
    }
}

fn ddl(statement: Ddl) -> StatementKind {
    StatementKind::Ddl(Box::new(statement))
}
