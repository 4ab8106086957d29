//! Operators that change a table. Each yields a row for every row that it changed, which is what
//! RETURNING projects and the command tag counts. They enforce NOT NULL, CHECK and unique keys. A
//! statement never sees its own changes, and changes a row at most once.
//!
//! MERGE is a stack of them, each with a *gate*: a column that is true for the rows that it acts on. It
//! passes the other rows on untouched, and fails if it meets a row that the statement has changed.

use std::sync::Arc;

use twill_catalog::Table;

use crate::{ColumnId, Expr, Plan};

#[derive(Clone, Debug)]
pub struct Insert {
    pub input: Plan,
    pub table: Arc<Table>,
    /// The input's column for every position in the table, already cast to its type.
    pub row: Vec<ColumnId>,
    /// In terms of `row`.
    pub checks: Vec<CheckConstraint>,
    pub on_conflict: Option<OnConflict>,
    /// The session must hear of each change, as it enforces foreign keys.
    pub observed: bool,
    pub gate: Option<ColumnId>,
    /// Receives the start of the new row's locator, which is its partition.
    pub placed: Option<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct OnConflict {
    /// The unique indexes and exclusion constraints whose conflicts are caught, as places in [`Table::indexes`].
    pub arbiters: Vec<usize>,
    /// `None` is DO NOTHING.
    pub update: Option<ConflictUpdate>,
}

/// The expressions see the proposed row in [`Insert::row`]. Afterwards those columns are set to the
/// updated row, so that the checks and RETURNING apply to it.
#[derive(Clone, Debug)]
pub struct ConflictUpdate {
    /// Receives the conflicting row, position by position.
    pub existing: Vec<ColumnId>,
    pub condition: Option<Expr>,
    pub assignments: Vec<(usize, Expr)>,
    /// The assignments after so many are made only if those have changed the row.
    pub unconditional: usize,
    pub kind: Upsert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upsert {
    /// Every assignment reads the row as it was.
    Together,
    /// ON DUPLICATE KEY UPDATE, where each reads what those before it have set.
    InTurn,
    Replace,
}

#[derive(Clone, Debug)]
pub struct Update {
    pub input: Plan,
    pub table: Arc<Table>,
    pub locator: ColumnId,
    /// Positions with the input's columns that hold their new values, already cast.
    pub assignments: Vec<(usize, ColumnId)>,
    pub checks: Vec<CheckConstraint>,
    pub observed: bool,
    pub gate: Option<ColumnId>,
    pub placed: Option<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct Delete {
    pub input: Plan,
    pub table: Arc<Table>,
    pub locator: ColumnId,
    pub observed: bool,
    pub gate: Option<ColumnId>,
}

/// Refuses a row for which the condition is false.
#[derive(Clone, Debug)]
pub struct CheckConstraint {
    pub name: String,
    pub condition: Expr,
}
