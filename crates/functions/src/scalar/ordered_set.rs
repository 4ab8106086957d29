//! Finishes the ordered-set aggregates, from the list of a group's values and the call's own arguments.

use std::cmp::Ordering;

use twill_types::key::Order;
use twill_types::{Result, Value, bail};

type Percentile = fn(&[Value], f64) -> Result<Value>;

/// Takes the sorted values, and a fraction or an array of them.
pub fn percentiles(arguments: &[Value], find: Percentile) -> Result<Value> {
    let sorted = &arguments[0].as_list().items;
    let one = |fraction: &Value| match *fraction {
        Value::Float(0.0..=1.0) | Value::Null if sorted.is_empty() || fraction.is_null() => Ok(Value::Null),
        Value::Float(fraction @ 0.0..=1.0) => find(sorted, fraction),
        _ => bail!(NUMERIC_OUT_OF_RANGE, "percentile value {} is not between 0 and 1", fraction.as_float()),
    };
    match &arguments[1] {
        Value::List(_) if sorted.is_empty() => Ok(Value::Null),
        Value::List(fractions) => fractions.map(one),
        fraction => one(fraction),
    }
}

pub fn discrete(sorted: &[Value], fraction: f64) -> Result<Value> {
    Ok(sorted[((fraction * sorted.len() as f64).ceil() as usize).saturating_sub(1)].clone())
}

pub fn continuous(sorted: &[Value], fraction: f64) -> Result<Value> {
    let position = fraction * (sorted.len() - 1) as f64;
    Ok(match (&sorted[position.floor() as usize], &sorted[position.ceil() as usize]) {
        (low, _) if position.fract() == 0.0 => low.clone(),
        (Value::Float(low), Value::Float(high)) => Value::Float(low + position.fract() * (high - low)),
        (low, high) => {
            let low = low.as_interval();
            Value::Interval(low.add(high.as_interval().sub(low)?.mul(position.fract())?)?)
        }
    })
}

/// Where one more row would rank. Takes the rows of keys, the function's name, and then for each key the
/// new row's value, whether it descends, and whether NULLs come first.
pub fn hypothetical(arguments: &[Value]) -> Value {
    let (rows, keys) = (&arguments[0].as_list().items, arguments[2..].as_chunks().0);
    let compare = |row: &Value| {
        let mut each = row.as_list().items.iter().zip(keys).map(|(own, [new, descending, nulls_first])| {
            Order { descending: descending.is_true(), nulls_first: nulls_first.is_true() }.compare(own, new)
        });
        each.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    };
    let before = || rows.iter().filter(|row| compare(row).is_lt());
    match arguments[1].as_str() {
        "rank" => Value::Int(before().count() as i64 + 1),
        "dense_rank" => Value::Int(before().collect::<std::collections::BTreeSet<_>>().len() as i64 + 1),
        "percent_rank" => Value::Float(before().count() as f64 / rows.len().max(1) as f64),
        _ => Value::Float(
            (rows.iter().filter(|row| compare(row).is_le()).count() + 1) as f64 / (rows.len() + 1) as f64,
        ),
    }
}
