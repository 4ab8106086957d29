//! Functions that return a set. A series is computed as it is read, so its length costs no memory.

use std::cmp::Ordering;

use twill_types::{Decimal, Interval, List, Result, TimeZone, Value, bail};

use crate::TableFunction;
use crate::define::{Element, Output, Timestamp, TimestampTz};
use crate::scalar::{array, datetime, regex};
use crate::signature::Values;

macro_rules! table_functions {
    ($($name:literal($($argument:ident: $ty:ty),*) $([$context:ident])? -> $output:ty = $body:expr;)*) => {{
        use $crate::define::{Argument, read_arguments, signature};
        vec![$(TableFunction {
            signature: signature::<$output>($name, &[$(<$ty as Argument>::PARAMETER),*]),
            body: |values, _context| {
                let takes_null: &[bool] = &[$(<$ty as Argument>::PARAMETER.takes_null),*];
                if values.iter().zip(takes_null).any(|(value, takes_null)| value.is_null() && !takes_null) {
                    return Ok(Box::new(std::iter::empty()));
                }
                read_arguments!(values, 0; $($argument: $ty,)*);
                $(let $context = _context;)?
                $body
            },
        }),*]
    }};
}
pub(crate) use table_functions;

pub fn all() -> Vec<TableFunction> {
    let mut all = general();
    all.extend(crate::scalar::catalog::table_functions());
    all.extend(crate::scalar::range::table_functions());
    all.extend(crate::scalar::zones::table_functions());
    all
}

fn general() -> Vec<TableFunction> {
    table_functions! {
        "generate_series"(start: i32, stop: i32) -> i32 = integers(start.into(), stop.into(), 1);
        "generate_series"(start: i32, stop: i32, step: i32) -> i32 =
            integers(start.into(), stop.into(), step.into());
        "generate_series"(start: i64, stop: i64) -> i64 = integers(start, stop, 1);
        "generate_series"(start: i64, stop: i64, step: i64) -> i64 = integers(start, stop, step);
        "generate_series"(start: &Decimal, stop: &Decimal) -> Decimal = decimals(start, stop, Decimal::ONE);
        "generate_series"(start: &Decimal, stop: &Decimal, step: &Decimal) -> Decimal =
            decimals(start, stop, step.clone());
        "generate_series"(start: Timestamp, stop: Timestamp, step: Interval) -> Timestamp =
            timestamps(start.0, stop.0, step, None);
        "generate_series"(start: TimestampTz, stop: TimestampTz, step: Interval) [context] -> TimestampTz =
            timestamps(start.0, stop.0, step, Some(datetime::zone(context).clone()));
        "generate_series"(start: TimestampTz, stop: TimestampTz, step: Interval, zone: &str) -> TimestampTz =
            timestamps(start.0, stop.0, step, Some(twill_types::datetime::zone_in_value(zone)?));
        "unnest"(array: &List) -> Element = listed(array.items.iter().cloned());
        "generate_subscripts"(array: &List, n: i32) -> i32 = subscripts(array, n, false);
        "generate_subscripts"(array: &List, n: i32, reverse: bool) -> i32 = subscripts(array, n, reverse);
        "string_to_table"(text: &str, separator: Option<&str>) -> String = listed(array::split(text, separator, None));
        "string_to_table"(text: &str, separator: Option<&str>, null: Option<&str>) -> String =
            listed(array::split(text, separator, null));
        "regexp_matches"(text: &str, pattern: &str) [context] -> Vec<Option<&str>> = listed(regex::groups(context, text, pattern, "", true)?);
        "regexp_matches"(text: &str, pattern: &str, flags: &str) [context] -> Vec<Option<&str>> =
            listed(regex::groups(context, text, pattern, flags, true)?);
        "regexp_split_to_table"(text: &str, pattern: &str) [context] -> String =
            listed(regex::split(context, text, pattern, "")?);
        "regexp_split_to_table"(text: &str, pattern: &str, flags: &str) [context] -> String =
            listed(regex::split(context, text, pattern, flags)?);
    }
}

pub fn listed(items: impl IntoIterator<Item = impl Output>) -> Result<Values> {
    Ok(Box::new(items.into_iter().map(|item| Ok(item.into_value())).collect::<Vec<_>>().into_iter()))
}

fn subscripts(array: &List, n: i32, reverse: bool) -> Result<Values> {
    let (lower, upper) = array::dimension(array, n).map_or((1, 0), |own| (own.lower.into(), own.upper()));
    if reverse { integers(upper, lower, -1) } else { integers(lower, upper, 1) }
}

/// `direction` is the step's sign. `next` gives `None` where the type's range ends.
fn series<T: Ord + 'static>(
    start: T,
    stop: T,
    direction: Ordering,
    next: impl Fn(&T) -> Option<Result<T>> + 'static,
    to_value: impl Fn(T) -> Value + 'static,
) -> Result<Values> {
    if direction.is_eq() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
    }
    let all = std::iter::successors(Some(Ok(start)), move |last| next(last.as_ref().ok()?));
    let wanted = all.take_while(move |item| !item.as_ref().is_ok_and(|item| item.cmp(&stop) == direction));
    Ok(Box::new(wanted.map(move |item| item.map(&to_value))))
}

fn integers(start: i64, stop: i64, step: i64) -> Result<Values> {
    series(start, stop, step.cmp(&0), move |last| last.checked_add(step).map(Ok), Value::Int)
}

fn decimals(start: &Decimal, stop: &Decimal, step: Decimal) -> Result<Values> {
    for (name, number) in [("start value", start), ("stop value", stop), ("step size", &step)] {
        if !number.is_finite() {
            bail!(
                INVALID_PARAMETER_VALUE,
                "{name} cannot be {}",
                if number.is_nan() { "NaN" } else { "infinity" }
            );
        }
    }
    series(
        start.clone(),
        stop.clone(),
        step.class().cmp(&0),
        move |last| last.add(&step).ok().map(Ok),
        Value::Decimal,
    )
}

fn timestamps(start: i64, stop: i64, step: Interval, zone: Option<TimeZone>) -> Result<Values> {
    if step.infinite_sign() != 0 {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot be infinite");
    }
    series(
        start,
        stop,
        step.span().cmp(&0),
        move |&last| Some(datetime::add(last, step, zone.as_ref())),
        Value::Int,
    )
}
