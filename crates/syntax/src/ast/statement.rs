//! Whole statements, and those that steer a session.

use std::ops::Range;

use super::{Ddl, Expr, Name, NamedOption, ObjectName, RowStatement, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    /// From its first token to its last, without the semicolon.
    pub range: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Rows(RowStatement),
    Ddl(Box<Ddl>),
    Access(Box<super::AccessStatement>),
    Mysql(Box<super::MysqlStatement>),
    Transaction(Transaction),
    Copy(Box<CopyStatement>),
    /// `EXPLAIN ANALYZE VERBOSE` arrives as options too.
    Explain {
        options: Vec<NamedOption>,
        statement: Box<Statement>,
    },
    /// No tables means all.
    Analyze(Vec<ObjectName>),
    Vacuum {
        tables: Vec<ObjectName>,
        analyze: bool,
    },
    Checkpoint,
    Declare(Box<Declare>),
    /// MOVE is the same without the rows.
    Fetch {
        cursor: Name,
        motion: Motion,
        returns_rows: bool,
    },
    Close(Option<Name>),
    Lock {
        tables: Vec<ObjectName>,
        mode: LockMode,
        nowait: bool,
    },
    Listen(Name),
    Unlisten(Option<Name>),
    Notify {
        channel: Name,
        payload: String,
    },
    /// No names means all.
    SetConstraints {
        names: Vec<ObjectName>,
        deferred: bool,
    },
    /// No values means DEFAULT. Special forms arrive under their setting's name: `SET TIME ZONE` is
    /// `timezone`, `SET NAMES` is `client_encoding`, and `SET SCHEMA` is `search_path`.
    Set {
        name: Name,
        values: Vec<String>,
        local: bool,
    },
    /// Here and below, `None` is ALL.
    Show(Option<Name>),
    ShowTopology(ObjectName),
    Reset(Option<Name>),
    Deallocate(Option<Name>),
    Discard(Discard),
    Prepare {
        name: Name,
        types: Vec<TypeName>,
        statement: Box<Statement>,
    },
    Execute {
        name: Name,
        arguments: Vec<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transaction {
    /// `start` is for the spelling START TRANSACTION, which has a command tag of its own.
    Begin {
        modes: TransactionModes,
        start: bool,
    },
    Commit {
        chain: bool,
    },
    Rollback {
        chain: bool,
    },
    Savepoint(Name),
    Release(Name),
    RollbackTo(Name),
    /// `SET TRANSACTION`
    Set(TransactionModes),
    /// `SET SESSION CHARACTERISTICS AS TRANSACTION`
    SetDefault(TransactionModes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: Option<IsolationLevel>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temporary,
}

/// Always to or from the client. The old option syntax arrives in the new one's terms, so `CSV` is
/// `format csv` and `FORCE NOT NULL a` is `force_not_null (a)`.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyStatement {
    pub direction: CopyDirection,
    /// It names a table and no columns.
    pub is_whole_table: bool,
    pub names_table: bool,
    pub options: Vec<NamedOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyDirection {
    From {
        table: ObjectName,
        columns: Vec<Name>,
    },
    /// `COPY t (a, b) TO` arrives as `SELECT a, b FROM t`.
    To(RowStatement),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declare {
    pub name: Name,
    /// Whether it said SCROLL or NO SCROLL, if either.
    pub scroll: Option<bool>,
    pub hold: bool,
    pub binary: bool,
    pub query: RowStatement,
}

/// Negative numbers count backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    /// Over so many rows. ALL is the largest number.
    Through(i64),
    Absolute(i64),
    Relative(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}
