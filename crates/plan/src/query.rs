//! A whole planned statement and its columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use twill_catalog::{ObjectId, Table};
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
    pub origin: Option<ColumnOrigin>,
}

/// The relation's column that an output shows unchanged.
#[derive(Clone, Debug)]
pub struct ColumnOrigin {
    pub relation: ObjectId,
    pub position: usize,
    /// What the statement calls the relation.
    pub alias: Text,
    pub is_nullable: bool,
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
    pub scattered_joins: Vec<ScatteredJoin>,
}

/// Two columns, each a table and a position, that a join makes equal outside the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScatteredJoin(pub [(ObjectId, usize); 2]);

impl Query {
    /// Its INSERT, UPDATE or DELETE.
    pub fn write(&self) -> Option<&Op> {
        // Only RETURNING and a Gather can stand above a write, and each keeps it as its first input.
        let plans = std::iter::successors(Some(&self.plan), |plan| plan.inputs().first().copied());
        plans.map(|plan| &plan.op).find(|op| matches!(op, Op::Insert(_) | Op::Update(_) | Op::Delete(_)))
    }

    #[inline]
    pub fn for_each_written_table(&self, visit: &mut impl FnMut(&Arc<Table>)) {
        let mut visit = |op: &Op| match op {
            Op::Insert(insert) => visit(&insert.table),
            Op::Update(update) => visit(&update.table),
            Op::Delete(delete) => visit(&delete.table),
            _ => {}
        };
        match self.plan.op {
            _ if !self.locks_rows => {}
            Op::With { .. } => self.plan.walk(&mut |plan| visit(&plan.op)),
            _ => self.write().into_iter().for_each(visit),
        }
    }

    /// Whether it makes changes that the session must hear of.
    pub fn has_observed_write(&self) -> bool {
        match self.write() {
            // There may be several writes under it.
            _ if matches!(self.plan.op, Op::With { .. }) => self.locks_rows,
            Some(write) if write.is_gated() => true,
            Some(Op::Insert(insert)) => insert.observed,
            Some(Op::Update(update)) => update.observed,
            Some(Op::Delete(delete)) => delete.observed,
            _ => false,
        }
    }
}
