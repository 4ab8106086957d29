//! Scalar expressions.
//!
//! Special syntax arrives as plain calls and operators: `TRIM(x)` calls `btrim`, `CURRENT_DATE` calls
//! `current_date`, and `LIKE` is `~~`. Each call has the name that PostgreSQL gives its output column.

use super::{Name, ObjectName, OrderItem, Query, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    /// Where an error points: at the operator if there is one, else at the first token.
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Null,
    Bool(bool),
    /// An unsigned literal in decimal, without underscores. A minus sign is a unary operator.
    Number(String),
    String(String),
    /// MySQL's hexadecimal and binary literals.
    Bytes(Vec<u8>),
    /// `$1` is 1.
    Param(usize),
    /// The keyword, which only VALUES and SET accept.
    Default,
    /// One to four names.
    Column(Vec<Name>),
    /// `*` or `t.*`, with the names before the star.
    Star(Vec<Name>),
    /// A prefix operator, by symbol.
    Unary(String, Box<Expr>),
    /// An infix operator, by symbol. Comparisons are here too, with `!=` spelled `<>`.
    Binary(String, Box<Expr>, Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Is {
        input: Box<Expr>,
        test: IsTest,
        negated: bool,
    },
    /// `IS [NOT] DISTINCT FROM`
    Distinct {
        left: Box<Expr>,
        right: Box<Expr>,
        negated: bool,
    },
    Between {
        input: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
        symmetric: bool,
    },
    /// `IN (list)`.
    InList {
        input: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    /// `left op ANY|ALL (query)`. `IN (query)` is `= ANY`, and `NOT IN` is that under `Not`.
    Quantified {
        left: Box<Expr>,
        op: String,
        all: bool,
        query: Box<Query>,
    },
    /// `left op ANY|ALL (array)`
    QuantifiedArray {
        left: Box<Expr>,
        op: String,
        all: bool,
        array: Box<Expr>,
    },
    Array(Vec<Expr>),
    ArrayQuery(Box<Query>),
    Subscripted(Box<Expr>, Vec<Subscript>),
    Json(Box<super::JsonExpr>),
    /// `(row).name`, or with no name `(row).*`.
    Field(Box<Expr>, Option<Name>),
    Exists(Box<Query>),
    Subquery(Box<Query>),
    /// `(a, b)` or `ROW(a)`.
    Row(Vec<Expr>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// `CAST`, `::`, and a typed literal such as `date '2031-04-02'`.
    Cast(Box<Expr>, TypeName),
    /// Also `coalesce`, `nullif`, `greatest`, `least` and `grouping`.
    Call(Box<Call>),
    Collate(Box<Expr>, Box<super::ObjectName>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Expr),
    Slice(Option<Expr>, Option<Expr>),
}

/// A step from a column to the part of it that is assigned.
#[derive(Clone, Debug, PartialEq)]
pub enum Accessor {
    Subscripts(Vec<Subscript>),
    Field(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsTest {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: ObjectName,
    pub arguments: Vec<Expr>,
    /// The names that the last arguments were given.
    pub names: Vec<Name>,
    /// It is a `json_` aggregate that gives way to its `jsonb_` twin if an argument is `jsonb`.
    pub follows_jsonb: bool,
    /// `count(*)`, which has no arguments.
    pub star: bool,
    /// VARIADIC came before the last argument.
    pub variadic: bool,
    pub distinct: bool,
    pub order_by: Vec<OrderItem>,
    /// The order came from WITHIN GROUP.
    pub within_group: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "it lives inside a boxed call")]
pub enum Over {
    /// `OVER w`
    Named(Name),
    Spec(WindowSpec),
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowSpec {
    /// The window that this one extends: `(w ORDER BY x)`.
    pub base: Option<Name>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
    pub offset: usize,
}

/// The parser has refused bounds that are in the wrong order.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}
