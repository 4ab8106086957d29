//! Runs plans. The [`Executor`] interprets a statement on the row engine, hands the parts marked for it
//! to the column engine, and sends each fragment under a Gather to the [`Shard`]s that have its rows.

mod row;
mod shard;
mod statement;
mod write;

pub use shard::{Fragment, RowChange, Shard};
pub use statement::{Executor, Outcome};
pub use write::{
    IndexLoader, MAX_KEY_BYTES, SortedRun, TableWriter, build_index, check_constraints, describe_key, show,
};
