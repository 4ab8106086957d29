//! Aggregates that keep all of their input.

use twill_types::{List, Result, Value, bail};

use super::{State, aggregates};
use crate::Aggregate;
use crate::define::{Array, Element};
use crate::scalar::subscript::stack;

pub fn all() -> Vec<Aggregate> {
    aggregates! {
        "array_agg"(Option<Element>) -> Array = |all: Kept| all.values().map(|items| Array(Value::array(items.to_vec())));
        "array_agg"(Option<&List>) -> Array = |all: Kept| all.values().map(arrays).transpose()?;
    }
}

/// Every row's arguments, one after another.
#[derive(Clone, Default)]
struct Kept(Vec<Value>);

impl Kept {
    fn values(&self) -> Option<&[Value]> {
        (!self.0.is_empty()).then_some(&self.0)
    }
}

impl State for Kept {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        self.0.extend_from_slice(arguments);
        Ok(())
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        self.0.extend(later.0);
        Ok(())
    }
}

fn arrays(arrays: &[Value]) -> Result<Array> {
    if arrays.iter().any(Value::is_null) {
        bail!(NULL_NOT_ALLOWED, "cannot accumulate null arrays");
    }
    if arrays[0].as_list().items.is_empty() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays");
    }
    stack(arrays).map(Array)
}
