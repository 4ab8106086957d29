//! Aggregates that keep all of their input.

use twill_types::{List, RangeKind, Result, Type, Value, bail, range};

use super::{Fold, Intersection, State, aggregates};
use crate::define::{Array, Element};
use crate::scalar::subscript::stack;
use crate::{Aggregate, Param};

pub fn all() -> Vec<Aggregate> {
    let mut all = aggregates! {
        "array_agg"(Option<Element>) -> Array = |all: Kept| all.values().map(|items| Array(Value::array(items.to_vec())));
        "array_agg"(Option<&List>) -> Array = |all: Kept| all.values().map(arrays).transpose()?;

        // These get their rows in the order of WITHIN GROUP. The other ordered-set aggregates read the second's list.
        "mode"(Element) -> Element = |all: Kept| all.0.chunk_by(Value::eq).rev().max_by_key(|run| run.len()).map(|run| Element(&run[0]));
        "(within group)"(&Value) -> Value = |all: Kept| Some(Value::array(all.0.clone()));
    };
    all.extend(RangeKind::ALL.into_iter().flat_map(of_ranges));
    all
}

fn of_ranges(kind: RangeKind) -> impl Iterator<Item = Aggregate> {
    [Type::Range(kind), Type::Multirange(kind)].into_iter().flat_map(move |input| {
        let mut pair = aggregates! {
            "range_agg"(&Value) -> Value = |all: Kept| all.values().map(range::union);
            "range_intersect_agg"(&Value) -> Value = |fold: Fold<Intersection>| fold.value().cloned();
        };
        for (aggregate, output) in pair.iter_mut().zip([Type::Multirange(kind), input]) {
            (aggregate.signature.params, aggregate.signature.returns) =
                (vec![Param::Exact(input)], Some(output));
        }
        pair
    })
}

/// Every row's arguments, one after another.
#[derive(Clone, Default)]
pub(super) struct Kept(Vec<Value>);

impl Kept {
    pub(super) fn values(&self) -> Option<&[Value]> {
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
