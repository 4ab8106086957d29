//! Aggregates that keep all of their input.

use twill_types::{Interval, List, Result, Value, bail};

use super::{State, aggregates};
use crate::Aggregate;
use crate::define::{Array, Element, Elements};
use crate::scalar::subscript::stack;

pub fn all() -> Vec<Aggregate> {
    aggregates! {
        "array_agg"(Option<Element>) -> Array = |all: Kept| all.values().map(|items| Array(Value::array(items.to_vec())));
        "array_agg"(Option<&List>) -> Array = |all: Kept| all.values().map(arrays).transpose()?;

        // These get their rows sorted, with what WITHIN GROUP orders by as the first argument.
        "mode"(Element) -> Element = |all: Kept| all.0.chunk_by(Value::eq).rev().max_by_key(|run| run.len()).map(|run| Element(&run[0]));
        "percentile_disc"(Element, f64) -> Element = |all: Kept| all.percentiles(discrete)?.as_ref().map(Element);
        "percentile_disc"(Element, Elements<f64>) -> Array = |all: Kept| all.percentiles(discrete)?.map(Array);
        "percentile_cont"(f64, f64) -> f64 = |all: Kept| all.percentiles(continuous)?.map(|value| value.as_float());
        "percentile_cont"(Interval, f64) -> Interval = |all: Kept| all.percentiles(continuous)?.map(|value| value.as_interval());
        "percentile_cont"(f64, Elements<f64>) -> Vec<Option<f64>> = |all: Kept| all.percentiles(continuous)?.map(|list| {
            list.as_list().items.iter().map(|item| (!item.is_null()).then(|| item.as_float())).collect()
        });
    }
}

/// Every row's arguments, one after another.
#[derive(Clone, Default)]
pub(super) struct Kept(Vec<Value>);

impl Kept {
    /// Each row is a value, and the fraction or array of fractions that is asked for.
    fn percentiles(&self, find: fn(&[[Value; 2]], f64) -> Result<Value>) -> Result<Option<Value>> {
        let rows = self.0.as_chunks().0;
        let one = |fraction: &Value| match *fraction {
            Value::Float(fraction @ 0.0..=1.0) => find(rows, fraction),
            Value::Float(other) => {
                bail!(NUMERIC_OUT_OF_RANGE, "percentile value {other} is not between 0 and 1")
            }
            _ => Ok(Value::Null),
        };
        match rows.first() {
            None | Some([_, Value::Null]) => Ok(None),
            Some([_, Value::List(fractions)]) => fractions.map(one).map(Some),
            Some([_, fraction]) => one(fraction).map(Some),
        }
    }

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

fn discrete(rows: &[[Value; 2]], fraction: f64) -> Result<Value> {
    Ok(rows[((fraction * rows.len() as f64).ceil() as usize).saturating_sub(1)][0].clone())
}

fn continuous(rows: &[[Value; 2]], fraction: f64) -> Result<Value> {
    let position = fraction * (rows.len() - 1) as f64;
    Ok(match (&rows[position.floor() as usize][0], &rows[position.ceil() as usize][0]) {
        (low, _) if position.fract() == 0.0 => low.clone(),
        (Value::Float(low), Value::Float(high)) => Value::Float(low + position.fract() * (high - low)),
        (low, high) => {
            let low = low.as_interval();
            Value::Interval(low.add(high.as_interval().sub(low)?.mul(position.fract())?)?)
        }
    })
}
