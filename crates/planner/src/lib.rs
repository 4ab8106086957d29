//! Tree to typed plan, then to the cheapest physical plan.
//!
//! [`Binder::bind`] settles names and types. [`optimize`] rewrites the result (`rewrite`) and chooses
//! indexes, join orders and engines by cost (`physical`).

mod bind;
mod collation;
mod columns;
mod depth;
mod distribute;
mod explain;
mod explain_partitions;
mod namespace;
mod optimize;
mod physical;
mod rewrite;
mod statistics;

pub use bind::{
    Binder, Bound, Parameters, Purpose, TableExprs, check_collatable, key_collation, key_expression,
    only_source, position_of, reshaped, resolve_type, target_positions,
};
pub use explain::{ExplainOptions, explain};
pub use namespace::{Declared, Namespace, SystemView, TEMPORARY_PREFIX, no_database, unknown_database};
pub use optimize::{EngineChoice, Planned, Planning, optimize};
pub use statistics::{StatisticsSource, TableStatistics};
