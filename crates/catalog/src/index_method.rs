//! What USING says of an index.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexMethod {
    #[default]
    BTree,
    /// A B-tree all the same.
    Hash,
    /// Inverted: it has an entry for each term of a value.
    Gin,
    /// These three have no entries, and no plan uses them.
    Gist,
    SpGist,
    Brin,
}

impl IndexMethod {
    /// Each with its name and its id in `pg_am`.
    pub const ALL: [(Self, &str, u32); 6] = [
        (Self::BTree, "btree", 403),
        (Self::Hash, "hash", 405),
        (Self::Gin, "gin", 2742),
        (Self::Gist, "gist", 783),
        (Self::SpGist, "spgist", 4000),
        (Self::Brin, "brin", 3580),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, own, _)| *own == name).map(|(method, ..)| method)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn oid(self) -> u32 {
        Self::ALL[self as usize].2
    }

    /// Whether it has one entry for a row, in the order of its columns.
    #[inline]
    pub fn is_ordered(self) -> bool {
        matches!(self, Self::BTree | Self::Hash)
    }
}
