//! Every SQL function, operator, cast and aggregate, written once as plain Rust.

mod context;
mod signature;

pub use context::{Context, Environment, Host};
pub use signature::{Accumulator, Aggregate, Function, Param, Signature, TableFunction, Volatility};
