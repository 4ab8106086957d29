//! The clauses and statements that say where rows are kept.

use super::{Constraint, Expr, Name, NamedOption, ObjectName, Sourced};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Layout {
    /// No clause, or REMOVE PARTITIONING.
    #[default]
    Automatic,
    Single {
        shard: Option<i64>,
    },
    Broadcast,
    Divided(Box<PartitionBy>),
}

/// What follows the columns of a new table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    pub on_commit: Option<super::OnCommit>,
    pub is_unlogged: bool,
    pub layout: Layout,
    pub group: Option<Name>,
    pub with: Vec<NamedOption>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionBy {
    pub method: PartitionMethod,
    pub keys: Vec<Sourced<Expr>>,
    pub interval: Option<Expr>,
    pub parts: Parts,
    /// Its parts are the template.
    pub sub: Option<Box<PartitionBy>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionMethod {
    Hash,
    Key,
    Range,
    List,
}

/// A count, a list, both or neither.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    pub count: Option<i64>,
    pub listed: Vec<PartDefinition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartDefinition {
    pub name: Name,
    /// A range of hashes has none.
    pub bound: Option<Bound>,
    pub shard: Option<i64>,
    pub parts: Parts,
}

/// MINVALUE and MAXVALUE arrive as columns of those names.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    LessThan(Vec<Expr>),
    FromTo(Vec<Expr>, Vec<Expr>),
    In(Vec<Vec<Expr>>),
    Remainder { modulus: i64, remainder: i64 },
    Default,
}

/// `CREATE TABLE name PARTITION OF parent`
#[derive(Clone, Debug, PartialEq)]
pub struct CreatePartition {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub parent: ObjectName,
    /// Those that it says more about. They have no types.
    pub columns: Vec<super::ColumnDefinition>,
    pub constraints: Vec<Constraint>,
    pub bound: Bound,
    pub options: TableOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LayoutTarget {
    Table(ObjectName),
    Index(ObjectName),
    Group(Name),
    Database,
}

/// A change that is made within the transaction.
#[derive(Clone, Debug, PartialEq)]
pub enum LayoutChange {
    Add(Vec<PartDefinition>),
    /// To one partition, or else to each.
    AddSubpartitions {
        to: Option<Name>,
        parts: Vec<PartDefinition>,
    },
    Drop(Vec<Name>),
    Truncate(Vec<Name>),
    /// With no name, the table goes back to an automatic group.
    SetGroup(Option<Name>),
    Attach {
        child: ObjectName,
        bound: Bound,
    },
    Detach {
        child: ObjectName,
        concurrently: bool,
    },
    AttachIndex(ObjectName),
}

/// A change that copies rows while they are in use.
#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    /// `at` is empty without AT.
    Split {
        part: Name,
        at: Vec<Expr>,
        into: Option<(Name, Name)>,
    },
    Merge {
        parts: Vec<Name>,
        to: Name,
    },
    Move {
        parts: Vec<Name>,
        shard: i64,
    },
    /// Only for a table, as is `ForceGroup`.
    Repartition(Layout),
    ForceGroup(Name),
    Rebalance,
}

impl Parts {
    pub fn is_unsaid(&self) -> bool {
        self.count.is_none() && self.listed.is_empty()
    }

    /// Whether any of them names its shard.
    pub fn is_pinned(&self) -> bool {
        self.listed.iter().any(PartDefinition::is_pinned)
    }
}

impl PartDefinition {
    pub fn is_pinned(&self) -> bool {
        self.shard.is_some() || self.parts.is_pinned()
    }
}

impl PartitionBy {
    pub fn is_pinned(&self) -> bool {
        self.parts.is_pinned() || self.sub.as_ref().is_some_and(|sub| sub.is_pinned())
    }
}

impl Layout {
    pub fn is_pinned(&self) -> bool {
        match self {
            Self::Single { shard } => shard.is_some(),
            Self::Divided(by) => by.is_pinned(),
            Self::Automatic | Self::Broadcast => false,
        }
    }
}
