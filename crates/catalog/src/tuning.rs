//! What PostgreSQL lets a user say about a relation's heap, estimates and replication.
//!
//! None of it changes an answer. It is kept so that schema tools read back what they wrote.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{KeyExpression, Object, ObjectId};

/// Names with their values, in the order that they were set.
pub type Options = Vec<(String, String)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tuning {
    /// It was declared UNLOGGED, and is logged all the same.
    pub is_unlogged: bool,
    pub options: Options,
    pub replica_identity: ReplicaIdentity,
    /// By position.
    pub columns: BTreeMap<usize, ColumnTuning>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaIdentity {
    #[default]
    Default,
    Nothing,
    Full,
    /// The one with [`IndexTuning::is_replica_identity`].
    Index,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnTuning {
    pub statistics: Option<i64>,
    /// The letters that `pg_attribute` shows.
    pub storage: Option<String>,
    pub compression: Option<String>,
    pub options: Options,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexTuning {
    pub options: Options,
    pub is_clustered: bool,
    pub is_replica_identity: bool,
}

/// From CREATE STATISTICS. It is in its table's schema, and has its table's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistics {
    pub id: ObjectId,
    pub name: String,
    /// As written. Empty for all.
    pub kinds: Vec<String>,
    /// Ascending.
    pub positions: Vec<usize>,
    pub expressions: Vec<KeyExpression>,
    pub target: Option<i64>,
    pub comment: Option<String>,
}

impl Statistics {
    pub fn uses(&self, position: usize) -> bool {
        self.positions.contains(&position)
            || self.expressions.iter().any(|own| own.sql.bindings[0].used.contains(&position))
    }
}

impl Object {
    pub fn tuning(&self) -> Option<&Tuning> {
        match self {
            Self::Table(own) => Some(&own.tuning),
            Self::Child(own) => Some(&own.tuning),
            Self::View(own) => Some(&own.tuning),
            Self::Sequence(own) => Some(&own.tuning),
            _ => None,
        }
    }

    pub fn tuning_mut(&mut self) -> Option<&mut Tuning> {
        match self {
            Self::Table(own) => Some(&mut Arc::make_mut(own).tuning),
            Self::Child(own) => Some(&mut Arc::make_mut(own).tuning),
            Self::View(own) => Some(&mut Arc::make_mut(own).tuning),
            Self::Sequence(own) => Some(&mut Arc::make_mut(own).tuning),
            _ => None,
        }
    }
}
