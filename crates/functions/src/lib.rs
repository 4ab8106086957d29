//! Every SQL function, operator, cast and aggregate, written once as plain Rust.

mod aggregate;
mod cast;
mod collated;
mod context;
mod define;
mod extension;
mod internal;
mod json;
pub mod mysql;
mod named;
mod registry;
mod scalar;
mod series;
mod signature;
mod template;
mod terms;
mod to_json;

pub use aggregate::average;
pub use cast::{Coercion, cast, cast_is_noop, cast_volatility, coercion};
pub use collated::COLLATED_EXTREMES;
pub use context::{AdvisoryKey, AdvisoryLock, Context, Environment, Host};
pub use extension::{EXTENSIONS, Extension, extension_functions};
pub use internal::{IN_STEP, JSON_TABLE, internal};
pub use json::path::standard::{JsonAnswer, JsonPlan, reads_moments};
pub use named::{NamedParameter, parameter_lists};
pub use registry::{
    aggregates, function_number, functions, is_unsupported, signatures, table_function_number,
    table_functions,
};
pub use scalar::arithmetic::{float_add, float_div, float_mul, float_sub};
pub use scalar::like::LikePattern;
pub use scalar::string::substring;
pub use scalar::subscript::OPEN_BOUNDS;
pub use signature::{Accumulator, Aggregate, Function, Param, Signature, TableFunction, Volatility};
pub use terms::{Search, Term, TermClass};
