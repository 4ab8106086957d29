//! Functions that list an enum's values.

use twill_types::{Result, Type, Value, bail, error};

use crate::Function;
use crate::define::{Array, Typed, define};

pub fn functions() -> Vec<Function> {
    define! {
        "enum_first"(sample: Typed) [Stable _] -> Value = present(values(sample)?.next(), sample)?;
        "enum_last"(sample: Typed) [Stable _] -> Value = present(values(sample)?.next_back(), sample)?;
        "enum_range"(sample: Typed) [Stable _] -> Array = Array(Value::array(values(sample)?.collect()));
        // An end that is NULL is open, and NULL sorts last.
        "enum_range"(low: Typed, high: Typed) [Stable _] -> Array = Array(Value::array(
            values(low)?.filter(|value| (low.0.is_null() || value >= low.0) && value <= high.0).collect(),
        ));
    }
}

fn values(Typed(_, ty): Typed) -> Result<impl DoubleEndedIterator<Item = Value> + use<>> {
    if !matches!(ty, Type::Enum(_)) {
        bail!(UNDEFINED_FUNCTION, "type {ty} is not an enum");
    }
    Ok(ty.labels().iter().map(|(number, _)| Value::Int(*number)))
}

fn present(value: Option<Value>, Typed(_, ty): Typed) -> Result<Value> {
    value.ok_or_else(|| error!(OBJECT_NOT_READY, "enum {ty} contains no values"))
}
