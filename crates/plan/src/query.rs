//! A whole planned statement and its columns.

use std::collections::BTreeSet;

use twill_types::{Text, Type};

use crate::{Op, Plan};

/// An index into [`Query::columns`] and into the frame.
pub type ColumnId = usize;
pub type ColumnSet = BTreeSet<ColumnId>;

#[derive(Clone, Debug)]
pub struct ColumnInfo {
    /// For EXPLAIN.
    pub name: Text,
    pub ty: Type,
    pub nullable: bool,
}

#[derive(Clone, Debug)]
pub struct OutputColumn {
    pub id: ColumnId,
    pub name: Text,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub plan: Plan,
    /// What the client gets of each row. A write without RETURNING has none, and only counts its rows.
    pub outputs: Vec<OutputColumn>,
    pub columns: Vec<ColumnInfo>,
    /// Every [`Plan::id`], subqueries' too, is below this.
    pub node_count: usize,
    /// It writes or locks rows, so it may wait for another transaction and have to start again.
    pub locks_rows: bool,
}

impl Query {
    /// Whether it makes changes that the session must hear of.
    pub fn has_observed_write(&self) -> bool {
        // RETURNING is all that can stand above a write, and it keeps the write as its first input.
        std::iter::successors(Some(&self.plan), |plan| plan.inputs().first().copied()).any(|plan| match &plan
            .op
        {
            Op::Insert(insert) => insert.observed,
            Op::Update(update) => update.observed,
            Op::Delete(delete) => delete.observed,
            _ => false,
        })
    }
}
