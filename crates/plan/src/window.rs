//! Window functions and their frames.

use twill_functions::Aggregate;

use crate::{ColumnId, Expr, Plan, SortKey};

/// Adds a column for each call. The input arrives sorted by `partition`, then `order`.
#[derive(Clone, Debug)]
pub struct Window {
    pub input: Plan,
    pub partition: Vec<ColumnId>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

#[derive(Clone, Debug)]
pub struct WindowCall {
    pub output: ColumnId,
    pub function: WindowFunction,
    pub arguments: Vec<ColumnId>,
    pub filter: Option<ColumnId>,
    pub frame: WindowFrame,
}

#[derive(Clone, Copy, Debug)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    /// These two always have all three arguments: value, offset and default.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Aggregate(&'static Aggregate),
}

#[derive(Clone, Debug)]
pub struct WindowFrame {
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
    Unbounded,
    CurrentRow,
    /// A constant `int8` count of rows or groups.
    Preceding(Expr),
    Following(Expr),
    /// RANGE with an offset. `limit` holds each row's sort key moved by the offset, and `key` holds
    /// the sort key in the same type. Where they are NULL the bound is the row's peers.
    Value {
        key: ColumnId,
        limit: ColumnId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

impl WindowFunction {
    pub const NAMED: [(&'static str, Self); 11] = [
        ("row_number", Self::RowNumber),
        ("rank", Self::Rank),
        ("dense_rank", Self::DenseRank),
        ("percent_rank", Self::PercentRank),
        ("cume_dist", Self::CumeDist),
        ("ntile", Self::Ntile),
        ("lag", Self::Lag),
        ("lead", Self::Lead),
        ("first_value", Self::FirstValue),
        ("last_value", Self::LastValue),
        ("nth_value", Self::NthValue),
    ];

    pub fn name(&self) -> &'static str {
        if let Self::Aggregate(aggregate) = self {
            return aggregate.signature.name;
        }
        let same = |other: &Self| std::mem::discriminant(self) == std::mem::discriminant(other);
        Self::NAMED.iter().find(|(_, function)| same(function)).map_or("", |(name, _)| name)
    }
}
