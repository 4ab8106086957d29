//! Runs plans. A [`Shard`] takes a whole plan fragment. The local one interprets it on the row
//! engine, which hands the parts marked for it to the column engine.

mod row;
mod shard;
mod write;

pub use shard::{Fragment, LocalShard, Outcome, RowChange, Shard};
pub use write::{MAX_KEY_BYTES, TableWriter, build_index, check_constraints, describe_key};
