//! The catalog entries of functions. An operator is a function named by its symbol.

use std::any::Any;

use twill_types::{Result, Type, Value};

use crate::Context;

/// What an argument accepts. The binder converts it, so a body never asks for an argument's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    Exact(Type),
    /// Any type, as it is.
    Any,
    /// Any type, as the text that a client would see.
    Printed,
    /// Any type, as JSON.
    Json,
    /// Any type, as a row of the value and its type.
    Typed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volatility {
    Immutable,
    /// Depends on the [`crate::Environment`], so it is fixed within a statement.
    Stable,
    /// Fixed within a statement too, but it needs the [`crate::Host`]. Only the session's thread runs it.
    Hosted,
    /// May differ at each call, and may need the host too.
    Volatile,
}

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: &'static str,
    pub params: Vec<Param>,
    /// The last parameter may repeat.
    pub variadic: bool,
    /// `None` means the type of the first argument.
    pub returns: Option<Type>,
}

#[derive(Debug)]
pub struct Function {
    pub signature: Signature,
    pub volatility: Volatility,
    /// A NULL argument gives NULL, without a call to the body.
    pub strict: bool,
    pub body: fn(&[Value], Context) -> Result<Value>,
}

#[derive(Debug)]
pub struct Aggregate {
    pub signature: Signature,
    /// Rows whose first argument is NULL are skipped, without a call to the accumulator.
    pub strict: bool,
    pub start: fn() -> Box<dyn Accumulator>,
}

pub trait Accumulator: Any + Send {
    fn update(&mut self, arguments: &[Value]) -> Result<()>;
    /// Takes in the rows of another accumulator of the same aggregate.
    fn merge(&mut self, other: Box<dyn Accumulator>) -> Result<()>;
    /// A sliding window merges copies of partial results.
    fn duplicate(&self) -> Box<dyn Accumulator>;
    /// The result so far. A window calls this between updates.
    fn finish(&self) -> Result<Value>;
}

/// A function that returns a set of values, and none if an argument is NULL.
#[derive(Debug)]
pub struct TableFunction {
    pub signature: Signature,
    pub body: fn(&[Value], Context) -> Result<Values>,
}

pub type Values = Box<dyn Iterator<Item = Result<Value>>>;
