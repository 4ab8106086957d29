//! Every SQL function, operator, cast and aggregate, written once as plain Rust.

mod aggregate;
mod cast;
mod context;
mod define;
mod registry;
mod scalar;
mod series;
mod signature;
mod template;

pub use aggregate::average;
pub use cast::{Coercion, cast, cast_is_noop, cast_volatility, coercion, to_json};
pub use context::{AdvisoryKey, AdvisoryLock, Context, Environment, Host};
pub use registry::{aggregates, functions, is_unsupported, table_functions};
pub use scalar::arithmetic::{float_add, float_div, float_mul, float_sub};
pub use scalar::like::LikePattern;
pub use scalar::string::substring;
pub use signature::{Accumulator, Aggregate, Function, Param, Signature, TableFunction, Volatility};
