//! Tells MySQL's statements apart by their first words.

use twill_types::Result;

use crate::ast::{MysqlStatement, StatementKind};
use crate::parser::Parser;

/// How MySQL's other statements start.
const UNSUPPORTED: &[&str] = &[
    "binlog",
    "cache index",
    "call",
    "change",
    "clone",
    "get diagnostics",
    "get current",
    "get stacked",
    "handler",
    "help",
    "import table",
    "install",
    "load index",
    "load xml",
    "lock instance",
    "purge",
    "reset",
    "resignal",
    "restart",
    "set default role",
    "set role",
    "set resource group",
    "shutdown",
    "signal",
    "start replica",
    "stop",
    "uninstall",
    "xa",
];
/// PostgreSQL's, which would bring its meaning along.
const FOREIGN: [&str; 14] = [
    "abort", "close", "cluster", "comment", "copy", "declare", "discard", "end", "fetch", "listen", "merge",
    "move", "notify", "unlisten",
];

impl Parser<'_> {
    /// `None` leaves the statement to the rules that both dialects share.
    pub(in crate::parser) fn mysql_statement(&mut self) -> Result<Option<StatementKind>> {
        if FOREIGN.contains(&self.peek()) {
            return Err(self.unexpected());
        }
        self.refuse(UNSUPPORTED)?;
        if self.eat("load data") {
            return self.load_data().map(|load| Some(own(MysqlStatement::LoadData(load))));
        }
        if let Some(statement) = self.user_statement()? {
            return Ok(Some(own(statement)));
        }
        if let Some(statement) = self.session_statement()? {
            return Ok(Some(own(statement)));
        }
        Ok(self.show_schema()?.map(own))
    }
}

pub(super) fn own(statement: MysqlStatement) -> StatementKind {
    StatementKind::Mysql(Box::new(statement))
}
