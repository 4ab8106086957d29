//! Rewrites of the logical plan that are worth making whatever the data.

mod barrier;
mod decorrelate;
mod defer;
mod infer;
mod prune;
mod pushdown;
mod simplify;

pub(crate) use barrier::{barrier, remove_barriers, remove_needless_barriers};
pub(crate) use decorrelate::{decorrelate, is_sorted};
pub(crate) use defer::defer_projections;
pub(crate) use infer::{EqualColumns, may_fail};
pub(crate) use prune::prune;
pub(crate) use pushdown::push_down;
pub(crate) use simplify::Simplifier;
