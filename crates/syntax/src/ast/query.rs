//! Queries, and the statements that change rows.

use super::{Call, Expr, Name, ObjectName, WindowSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    /// Also from `FETCH FIRST`. `LIMIT ALL` is a NULL.
    pub limit: Option<Expr>,
    pub with_ties: bool,
    /// The OFFSET clause.
    pub skip: Option<Expr>,
    pub locks: Vec<Locking>,
    /// For a subquery in an expression, a hash of its tokens. The same one may be written again in GROUP BY.
    pub spelling: Option<[u64; 2]>,
    /// It is the query of a cursor, which WHERE CURRENT OF may name.
    pub is_cursor: bool,
    pub offset: usize,
}

/// Parentheses leave no trace: `(SELECT a FROM t) ORDER BY b` is one query, as in PostgreSQL.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    /// Also `TABLE t`, as `SELECT * FROM t`.
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    SetOperation {
        op: SetOperator,
        all: bool,
        left: Box<Query>,
        right: Box<Query>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub struct With {
    pub recursive: bool,
    /// Each comes after the others that it reads.
    pub tables: Vec<CommonTable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommonTable {
    pub name: Name,
    pub columns: Vec<Name>,
    pub materialized: Option<bool>,
    pub statement: RowStatement,
    pub search: Option<Search>,
    pub cycle: Option<Cycle>,
}

/// `SEARCH DEPTH|BREADTH FIRST BY columns SET order`
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub is_breadth_first: bool,
    pub columns: Vec<Name>,
    pub order: Name,
}

/// `CYCLE columns SET mark [TO found DEFAULT otherwise] USING path`
#[derive(Clone, Debug, PartialEq)]
pub struct Cycle {
    pub columns: Vec<Name>,
    pub mark: Name,
    pub values: Option<Box<[Expr; 2]>>,
    pub path: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Returning {
    /// Other names for `old` and `new`.
    pub aliases: [Option<Name>; 2],
    pub items: Vec<SelectItem>,
}

/// The WHERE of UPDATE or DELETE.
#[derive(Clone, Debug, PartialEq)]
pub enum RowFilter {
    Condition(Option<Expr>),
    CurrentOf(Name),
}

/// What can be planned: a statement that reads or changes rows.
#[derive(Clone, Debug, PartialEq)]
pub enum RowStatement {
    Query(Box<Query>),
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Merge(Box<Merge>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    /// An empty list is plain DISTINCT, and any other is DISTINCT ON.
    pub distinct: Option<Vec<Expr>>,
    pub items: Vec<SelectItem>,
    pub from: Vec<TableRef>,
    pub filter: Option<Expr>,
    pub group_by: Vec<GroupItem>,
    /// `GROUP BY DISTINCT`, which drops repeated grouping sets.
    pub group_distinct: bool,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, WindowSpec)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SelectItem {
    pub expr: Expr,
    pub alias: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupItem {
    /// Expressions that go in or out together: `a`, `(a, b)` or `()`.
    Set(Vec<Expr>),
    Rollup(Vec<Vec<Expr>>),
    Cube(Vec<Vec<Expr>>),
    GroupingSets(Vec<GroupItem>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderItem {
    pub expr: Expr,
    pub descending: bool,
    /// As written, or else the default, which equals `descending`.
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Locking {
    pub strength: LockStrength,
    /// Empty for all tables.
    pub of: Vec<Name>,
    pub wait: LockWait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Wait,
    SkipLocked,
    NoWait,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableRef {
    Table {
        name: ObjectName,
        alias: Option<Alias>,
    },
    Subquery {
        query: Box<Query>,
        lateral: bool,
        alias: Option<Alias>,
    },
    Json {
        table: Box<super::JsonTable>,
        alias: Option<Alias>,
    },
    /// Always lateral, with or without the keyword.
    Function {
        /// There are several in ROWS FROM.
        calls: Vec<FromCall>,
        ordinality: bool,
        alias: Option<Alias>,
    },
    Join(Box<Join>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FromCall {
    pub call: Box<Call>,
    /// What a function that returns `record` is to give.
    pub columns: Vec<(Name, super::TypeName)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub left: TableRef,
    pub right: TableRef,
    pub condition: JoinCondition,
    /// `(a JOIN b ON ...) AS alias`
    pub alias: Option<Alias>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCondition {
    Cross,
    Natural,
    On(Expr),
    Using { columns: Vec<Name>, alias: Option<Name> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub with: Option<With>,
    pub table: ObjectName,
    pub alias: Option<Name>,
    pub columns: Vec<Name>,
    pub parts: Vec<InsertedPart>,
    pub overriding: Option<Overriding>,
    /// `None` for DEFAULT VALUES.
    pub source: Option<Query>,
    pub on_conflict: Option<OnConflict>,
    pub returning: Returning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OnConflict {
    pub target: Option<ConflictTarget>,
    pub action: ConflictAction,
    /// In MySQL, the name of the proposed row.
    pub alias: Option<Name>,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConflictTarget {
    Columns(Vec<super::IndexColumn>, Option<Expr>),
    Constraint(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConflictAction {
    Nothing,
    Update {
        assignments: Vec<Assignment>,
        filter: Option<Expr>,
    },
    /// MySQL's REPLACE.
    Replace,
}

/// Where one value of an inserted row goes. These are listed only if some value fills just part of a column.
#[derive(Clone, Debug, PartialEq)]
pub struct InsertedPart {
    /// A place among the statement's columns.
    pub column: usize,
    pub path: Vec<super::Accessor>,
}

/// `SET (a, b) = (1, 2)` arrives as two plain assignments.
#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    Column(Name, Expr),
    /// `SET a[1].b = x`
    Part(Name, Vec<super::Accessor>, Expr),
    /// `SET (a, b) = (SELECT ...)`
    Subquery(Vec<Name>, Box<Query>),
    /// `SET (a, b) = ROW(t.*)`, whose values cannot be counted yet.
    Row(Vec<Name>, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub with: Option<With>,
    pub table: ObjectName,
    pub alias: Option<Name>,
    pub assignments: Vec<Assignment>,
    pub from: Vec<TableRef>,
    pub filter: RowFilter,
    pub choice: RowChoice,
    pub returning: Returning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Delete {
    pub with: Option<With>,
    pub table: ObjectName,
    pub alias: Option<Name>,
    pub using: Vec<TableRef>,
    pub filter: RowFilter,
    pub choice: RowChoice,
    pub returning: Returning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Merge {
    pub with: Option<With>,
    pub table: ObjectName,
    pub alias: Option<Name>,
    pub source: TableRef,
    pub on: Expr,
    /// The parser has refused one that could never be reached.
    pub clauses: Vec<MergeClause>,
    pub returning: Returning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MergeClause {
    pub kind: MatchKind,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchKind {
    Matched,
    /// NOT MATCHED [BY TARGET]
    OnlyInSource,
    /// NOT MATCHED BY SOURCE
    OnlyInTarget,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MergeAction {
    Nothing,
    Delete,
    Update(Vec<Assignment>),
    /// No values means DEFAULT VALUES.
    Insert {
        columns: Vec<Name>,
        parts: Vec<InsertedPart>,
        overriding: Option<Overriding>,
        values: Vec<Expr>,
    },
}

/// What MySQL's UPDATE and DELETE say besides.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowChoice {
    pub order_by: Vec<OrderItem>,
    pub limit: Option<Expr>,
    /// The target is one of the tables that it reads, and only `owners` say which.
    pub is_joined: bool,
    /// The table that is named with each assignment, or that rows are deleted from.
    pub owners: Vec<Option<Name>>,
}
