//! Conditions that limit which rows of a table a role sees and writes.

use serde::{Deserialize, Serialize};

use crate::{ObjectId, StoredSql};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub id: ObjectId,
    /// A table or a child. It is the first binding of each condition.
    pub table: ObjectId,
    pub name: String,
    pub command: PolicyCommand,
    /// A row must pass one permissive policy and every other one.
    pub is_permissive: bool,
    pub roles: Vec<ObjectId>,
    /// For rows that exist, and for new ones too if there is no `check`.
    pub using: Option<StoredSql>,
    pub check: Option<StoredSql>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyCommand {
    All,
    Select,
    Insert,
    Update,
    Delete,
}

impl Policy {
    /// Where the names of a table's policies are. No object has this id.
    pub fn namespace(table: ObjectId) -> ObjectId {
        table | 1 << 54
    }

    pub fn conditions(&self) -> impl Iterator<Item = &StoredSql> {
        self.using.iter().chain(&self.check)
    }
}
