//! Typed expressions, plans and the scalar interpreter.
//!
//! Every value that a statement reads or computes has a [`ColumnId`], unique in that statement, and
//! operators refer to values by id rather than by place. So rewrites never renumber anything, and the
//! row engine keeps one [`Frame`] in which each operator sets its own columns. A column that a subtree
//! uses but does not produce is *free*: it belongs to an enclosing operator's current row.
//!
//! Plans carry no dialect. All casts are explicit, and both sides of a comparison share one
//! representation, so `Value`'s own order is the right one.

mod domain;
mod eval;
mod expr;
mod operator;
mod profile;
mod pruning;
mod query;
mod spread;
mod visit;
mod window;
mod write;

pub use domain::DomainRules;
pub use eval::{Flow, Frame, Runtime, Sink};
pub use expr::{CompareOp, Expr, ExprKind, Subquery, SubqueryKind, ValueSet};
pub use operator::{
    Access, AggregateCall, Bound, CteId, Engine, Gather, Join, JoinKind, JoinMethod, LockStrength, LockWait,
    Op, Plan, RowLock, Scan, SortKey, TermSearch,
};
pub use profile::{Measured, Profile};
pub use pruning::{KeyLimit, Partitions};
pub use query::{ColumnId, ColumnInfo, ColumnOrigin, ColumnSet, OutputColumn, Query, ScatteredJoin};
pub use spread::Spread;
pub use window::{FrameBound, FrameExclusion, FrameUnit, Window, WindowCall, WindowFrame, WindowFunction};
pub use write::{CheckConstraint, ConflictUpdate, Delete, Insert, OnConflict, Update, Upsert};
