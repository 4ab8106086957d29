//! How a table or a global index is cut into partitions, and which shard holds each.
//!
//! ```text
//!   Divided by RANGE (day) ─┬─ "old"    Single(a partition on shard 0)
//!                           └─ "recent" Divided by HASH (buyer) ─┬─ "r0" Single(on shard 1)
//!                                                                └─ "r1" Single(on shard 2)
//! ```
//!
//! Each division turns a row's key into a *point*, which is bytes, and gives the point to one part.
//! A row's points from the root down are its *address*. That stays right however parts are split,
//! merged or moved, so it is what a global index stores.

mod edit;
mod postgres_hash;
mod prune;
mod route;
#[cfg(test)]
mod tests;

use std::any::Any;

use serde::{Deserialize, Serialize};
use twill_types::{Collation, PartitionId, Repr, ShardId, Type, partition_on, shard_of};

pub use prune::Allowed;
pub use route::LOWER_HALF;

use crate::{Derived, ObjectId, StoredSql};

/// For one table or global index, subpartitions included.
pub const MAX_PARTITIONS: usize = 8192;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partitioning {
    /// All that its divisions use, without repeats.
    pub keys: Vec<PartitionKey>,
    pub root: Placement,
    /// Members of one group have the same parts, with the same bounds, on the same shards.
    pub group: Option<ObjectId>,
    /// No clause asked for it, so it follows the primary key and the number of shards.
    pub automatic: bool,
    /// It is flat and hashed, and nobody chose its number of partitions. A new one like it takes its
    /// partitions however they have been split since, and so still joins its group.
    pub is_count_open: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PartitionKey {
    Column(usize),
    Expression(KeyExpression),
    /// The generated key of a table that has no primary key.
    RowKey,
    /// Another key's [`Collation::key`], so that texts which are equal but not identical stay together.
    Collated(Box<Self>, Collation),
}

/// An immutable expression, stored as a check is: the table is its first binding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyExpression {
    pub sql: StoredSql,
    pub ty: Type,
    pub collation: Collation,
    /// For the planner, which knows what a bound expression is.
    #[serde(skip)]
    pub bound: Derived<Box<dyn Any + Send + Sync>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Placement {
    Single(PartitionId),
    /// A copy on each shard from 0 on. Rows are locked in the first. It comes only at the root.
    Broadcast(Vec<PartitionId>),
    Divided(Division),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Division {
    pub method: Method,
    /// Places in [`Partitioning::keys`].
    pub keys: Vec<usize>,
    /// Ranges of values or hashes ascend, and a default comes last.
    pub parts: Vec<Part>,
    /// From INTERVAL. The default part then only holds rows until a range is cut out for them.
    pub steps: Option<Steps>,
    #[serde(skip)]
    lookup: Derived<route::Lookup>,
}

/// New ranges start at the origin plus a whole number of steps, which may be negative.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Steps {
    /// A value of the one key, whose type is held as an integer.
    pub origin: i64,
    pub step: Step,
    /// Where months and days are counted. It is UTC unless the key is a `timestamptz`.
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
pub enum Step {
    /// Of an integer, or the microseconds of a timestamp.
    Number(i64),
    Days(i32),
    Months(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Method {
    Hash,
    /// The first column gives the hash's upper half and all columns its lower half. So rows that share
    /// the first stay together, until a split cuts through them. With one column it is `Hash`.
    Key,
    /// PostgreSQL's hash, for parts with a modulus and a remainder.
    Modulus,
    /// Without `nulls_first`, a key with a NULL is in no range.
    Range {
        nulls_first: bool,
    },
    List,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub bound: PartBound,
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartBound {
    Hashes {
        first: u64,
        last: u64,
    },
    Remainder {
        modulus: u64,
        remainder: u64,
    },
    /// From `low` up to but not including `high`.
    Range {
        low: Point,
        high: Point,
    },
    List(Vec<Point>),
    Default,
}

/// A key as [`Division::point`] gives it. For MINVALUE it ends early, and for MAXVALUE it ends with
/// [`twill_types::key::AFTER_ALL`].
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Point {
    pub key: Vec<u8>,
    /// Its values as SQL literals, with commas between.
    pub text: String,
}

impl PartialEq for Point {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

/// Whether equal values of a type are alike in every way, so that a function cannot tell them apart.
pub fn equals_are_identical(ty: Type) -> bool {
    matches!(ty.repr(), Repr::Bool | Repr::Int | Repr::Text | Repr::Bytes) && ty != Type::Char(None)
}

impl PartitionKey {
    /// The table's columns that it reads.
    pub fn positions(&self) -> &[usize] {
        match self {
            Self::Column(position) => std::slice::from_ref(position),
            Self::Expression(expression) => &expression.sql.bindings[0].used,
            Self::RowKey => &[],
            Self::Collated(key, _) => key.positions(),
        }
    }
}

impl Partitioning {
    pub fn new(keys: Vec<PartitionKey>, root: Placement) -> Self {
        Self { keys, root, group: None, automatic: false, is_count_open: false }
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().flat_map(PartitionKey::positions).copied()
    }

    /// How many leading keys settle a row's partition. That is fewer than all only for `KEY`.
    pub fn deciding_keys(&self) -> usize {
        match &self.root {
            Placement::Divided(division) if division.lookup().first_key_decides => 1,
            Placement::Divided(_) => self.keys.len(),
            _ => 0,
        }
    }
}

impl Placement {
    /// A partition that [`crate::Table::allocate`] will give a number.
    pub fn blank(shard: ShardId) -> Self {
        Self::Single(partition_on(shard, 0))
    }

    pub fn for_each(&self, visit: &mut dyn FnMut(PartitionId)) {
        match self {
            Self::Single(partition) => visit(*partition),
            Self::Broadcast(copies) => copies.iter().copied().for_each(visit),
            Self::Divided(division) => division.parts.iter().for_each(|part| part.placement.for_each(visit)),
        }
    }

    pub fn for_each_mut(&mut self, visit: &mut dyn FnMut(&mut PartitionId)) {
        match self {
            Self::Single(partition) => visit(partition),
            Self::Broadcast(copies) => copies.iter_mut().for_each(visit),
            Self::Divided(division) => {
                division.parts.iter_mut().for_each(|part| part.placement.for_each_mut(visit));
            }
        }
    }

    pub fn partitions(&self) -> Vec<PartitionId> {
        let mut all = Vec::new();
        self.for_each(&mut |partition| all.push(partition));
        all
    }

    /// The parts that are not divided further, with their partitions.
    pub fn leaves(&self) -> Vec<(&Part, PartitionId)> {
        let Self::Divided(division) = self else { return Vec::new() };
        let mut all = Vec::new();
        for part in &division.parts {
            match &part.placement {
                Self::Single(partition) => all.push((part, *partition)),
                divided => all.extend(divided.leaves()),
            }
        }
        all
    }

    /// Replaces each of its partitions with a blank one on the same shard.
    pub fn clear(&mut self) {
        self.for_each_mut(&mut |partition| *partition = partition_on(shard_of(*partition), 0));
    }
}

impl Division {
    pub fn new(method: Method, keys: Vec<usize>, parts: Vec<Part>) -> Self {
        Self { method, keys, parts, steps: None, lookup: Derived::default() }
    }

    /// Equal ranges of hashes, in blank partitions that take the shards in turn from `first_shard` on.
    pub fn even_parts(prefix: &str, count: usize, first_shard: ShardId, shards: usize) -> Vec<Part> {
        // The cuts fall between values of a `KEY`'s first column.
        let cut = |place: usize| (((place as u64) << 32) / count as u64).wrapping_shl(32);
        let part = |place: usize| Part {
            name: format!("{prefix}{place}"),
            bound: PartBound::Hashes { first: cut(place), last: cut(place + 1).wrapping_sub(1) },
            placement: Placement::blank((first_shard + place) % shards),
        };
        (0..count).map(part).collect()
    }

    /// The place of the part that takes what no other does.
    pub fn default_part(&self) -> Option<usize> {
        self.parts.last().filter(|part| part.bound == PartBound::Default).map(|_| self.parts.len() - 1)
    }
}
