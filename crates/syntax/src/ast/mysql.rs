//! The statements that only MySQL has. Names of variables arrive in lower case.

use super::{AccessStatement, Expr, Name, ObjectName, RowStatement, Transaction};

#[derive(Clone, Debug, PartialEq)]
pub enum MysqlStatement {
    Use(Name),
    /// The query has a column for each assignment. `SET NAMES` assigns `@@names`, and `SET CHARACTER SET`
    /// assigns `@@character set`.
    Set(Vec<VariableAssignment>, RowStatement),
    /// The variables have their `@`.
    SelectInto(RowStatement, Vec<String>),
    /// Runs a query for its effects.
    Do(RowStatement),
    /// With `snapshot`, a START TRANSACTION takes that at once.
    Transaction {
        command: Transaction,
        snapshot: bool,
    },
    Kill {
        session: RowStatement,
        only_query: bool,
    },
    /// Each with whether it is for writing. UNLOCK TABLES has none.
    LockTables(Vec<(ObjectName, bool)>),
    /// Of caches and logs that Twill does not have.
    Flush,
    /// The query gives the statement's text.
    Prepare(Name, RowStatement),
    /// The variables have their `@`.
    Execute(Name, Vec<String>),
    Deallocate(Name),
    /// One for each user. A lenient one has IF EXISTS or IF NOT EXISTS.
    Users {
        statements: Vec<AccessStatement>,
        is_lenient: bool,
    },
    /// `GRANT` or `REVOKE` on `db.*`, where the name is empty for `*`, or with no name on `*.*`.
    WideGrant {
        grant: super::Grant,
        database: Option<String>,
    },
    ShowGrants(Name),
    LoadData(LoadData),
    /// `SHOW COUNT(*) WARNINGS` is a query that leaves the warnings as they are.
    ShowCount(RowStatement),
    ShowSchema {
        subject: super::SchemaSubject,
        filter: Option<SessionFilter>,
    },
    ShowSession {
        subject: SessionSubject,
        filter: Option<SessionFilter>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct VariableAssignment {
    /// With its `@` or `@@`, and any scope after that.
    pub variable: String,
    pub is_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionSubject {
    Variables { is_global: bool },
    Status,
    Warnings { only_errors: bool },
    Processes { is_full: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionFilter {
    Like(String),
    /// The text of a condition.
    Where(String),
    /// The count, and how many rows to skip.
    Limit(Expr, Option<Expr>),
}

/// Always from the client.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadData {
    pub file: String,
    pub table: ObjectName,
    pub replaces: bool,
    pub charset: Option<String>,
    pub layout: FileLayout,
    pub skipped_lines: u64,
    /// Where each field goes. None means the table's columns.
    pub targets: Vec<LoadTarget>,
    /// Each with its expression's text.
    pub assignments: Vec<(Name, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileLayout {
    /// Neither end is empty.
    pub field_end: Vec<u8>,
    pub line_end: Vec<u8>,
    pub line_start: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LoadTarget {
    Column(String),
    Variable(String),
}

impl MysqlStatement {
    /// Whether it ends the open transaction before it runs, and commits by itself.
    pub fn commits(&self) -> bool {
        match self {
            Self::LockTables(tables) => !tables.is_empty(),
            _ => matches!(self, Self::Flush | Self::Users { .. } | Self::WideGrant { .. }),
        }
    }
}
