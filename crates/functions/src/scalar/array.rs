//! Functions and operators on arrays of any type.

use twill_types::{Dimension, Error, List, Result, Style, Type, Value, bail, error, text};

use super::string::join;
use crate::Function;
use crate::define::{Array, Element, Elements, Typed, define};

pub fn functions() -> Vec<Function> {
    define! {
        "array_ndims"(array: &List) -> Option<i32> = Some(array.dimensions.len() as i32).filter(|n| *n > 0);
        "array_dims"(array: &List) -> Option<String> = Some(array.bounds_text()).filter(|text| !text.is_empty());
        "array_length"(array: &List, n: i32) -> Option<i32> = dimension(array, n).map(|own| own.length as i32);
        "array_lower"(array: &List, n: i32) -> Option<i32> = dimension(array, n).map(|own| own.lower);
        "array_upper"(array: &List, n: i32) -> Option<i32> = dimension(array, n).map(|own| own.upper() as i32);
        "cardinality"(array: &List) -> i32 = array.items.len() as i32;
        "||" | "array_cat"(a: Option<&List>, b: Option<&List>) -> Array = Array(concatenate(a, b)?);
        "||" | "array_append"(array: Option<&List>, item: Option<Element>) -> Array = push(array, item, true)?;
        "||" | "array_prepend"(item: Option<Element>, array: Option<&List>) -> Array = push(array, item, false)?;
        "@>"(a: &List, b: &List) -> bool = found_in(a, b).all(|found| found);
        "<@"(a: &List, b: &List) -> bool = found_in(b, a).all(|found| found);
        "&&"(a: &List, b: &List) -> bool = found_in(a, b).any(|found| found);
        "array_position"(array: Option<&List>, item: Option<Element>) -> Option<i32> =
            positions(array, item)?.and_then(|mut all| all.next());
        "array_position"(array: Option<&List>, item: Option<Element>, start: Option<i32>) -> Option<i32> = {
            let start = start.ok_or_else(|| error!(NULL_NOT_ALLOWED, "initial position must not be null"));
            positions(array, item)?.map(|mut all| start.map(|start| all.find(|at| *at >= start))).transpose()?.flatten()
        };
        "array_positions"(array: Option<&List>, item: Option<Element>) -> Option<Vec<i32>> =
            positions(array, item)?.map(Iterator::collect);
        "array_remove"(array: Option<&List>, item: Option<Element>) -> Option<Array> =
            array.map(|array| remove(array, or_null(item))).transpose()?;
        "array_replace"(array: Option<&List>, old: Option<Element>, new: Option<Element>) -> Option<Array> = {
            let (old, new) = (or_null(old), or_null(new));
            array.map(|array| array.map(|item| Ok(if item == old { new } else { item }.clone()))).transpose()?.map(Array)
        };
        "array_reverse"(array: &List) -> Array = rearrange(array, |parts| parts.reverse());
        "array_sort"(array: &List) -> Array = sort(array, false, false);
        "array_sort"(array: &List, descending: bool) -> Array = sort(array, descending, descending);
        "array_sort"(array: &List, descending: bool, nulls_first: bool) -> Array = sort(array, descending, nulls_first);
        "array_shuffle"(array: &List) [Volatile _] -> Array = rearrange(array, |parts| fastrand::shuffle(parts));
        "array_sample"(array: &List, n: i32) [Volatile _] -> Array = {
            let n = within_length(array, n, "sample size", twill_types::SqlState::INVALID_PARAMETER_VALUE)?;
            leading(rearrange(array, |parts| fastrand::shuffle(parts)).0.as_list(), n)?
        };
        "trim_array"(array: &List, n: i32) -> Array = {
            let n = within_length(array, n, "number of elements to trim", twill_types::SqlState::ARRAY_SUBSCRIPT_ERROR)?;
            leading(array, dimension(array, 1).map_or(0, |own| own.length) - n)?
        };
        "array_fill"(item: Option<Element>, lengths: Option<Elements<i32>>) -> Array = fill(item, &[lengths])?;
        "array_fill"(item: Option<Element>, lengths: Option<Elements<i32>>, lowers: Option<Elements<i32>>) -> Array =
            fill(item, &[lengths, lowers])?;
        "array_to_string"(array: Typed, separator: &str) [Stable context] -> Option<String> =
            to_string(array, separator, None, &context.environment.style)?;
        "array_to_string"(array: Typed, separator: Option<&str>, null: Option<&str>) [Stable context] -> Option<String> =
            separator.map(|separator| to_string(array, separator, null, &context.environment.style)).transpose()?.flatten();
        "string_to_array"(text: Option<&str>, separator: Option<&str>) -> Option<Vec<Option<&str>>> =
            text.map(|text| split(text, separator, None));
        "string_to_array"(text: Option<&str>, separator: Option<&str>, null: Option<&str>) -> Option<Vec<Option<&str>>> =
            text.map(|text| split(text, separator, null));
        "width_bucket"(item: Element, thresholds: &List) -> i32 = {
            if thresholds.dimensions.len() > 1 {
                bail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
            }
            if thresholds.items.iter().any(Value::is_null) {
                bail!(NULL_NOT_ALLOWED, "thresholds array must not contain NULLs");
            }
            thresholds.items.partition_point(|threshold| threshold <= item.0) as i32
        };
    }
}

fn or_null(item: Option<Element<'_>>) -> &Value {
    item.map_or(&Value::Null, |item| item.0)
}

pub fn dimension(array: &List, n: i32) -> Option<Dimension> {
    array.dimensions.get((n as usize).wrapping_sub(1)).copied()
}

fn lower_bound(array: &List) -> i32 {
    dimension(array, 1).map_or(1, |own| own.lower)
}

fn checked(items: Vec<Value>, dimensions: Vec<Dimension>) -> Result<Value> {
    Dimension::count(&dimensions).map(|_| Value::shaped(items, dimensions))
}

fn push(array: Option<&List>, item: Option<Element>, at_end: bool) -> Result<Array> {
    let mut items = array.map(|array| array.items.clone()).unwrap_or_default();
    if array.is_some_and(|array| array.dimensions.len() > 1) {
        bail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array");
    }
    items.insert(if at_end { items.len() } else { 0 }, or_null(item).clone());
    let dimension = Dimension { length: items.len(), lower: array.map_or(1, lower_bound) };
    checked(items, vec![dimension]).map(Array)
}

fn concatenate(a: Option<&List>, b: Option<&List>) -> Result<Value> {
    let (a, b) = match (a, b) {
        (None, None) => return Ok(Value::Null),
        (Some(a), Some(b)) if !a.items.is_empty() && !b.items.is_empty() => (a, b),
        (Some(only), _) if !only.items.is_empty() => return Ok(Value::List(only.clone().into())),
        (_, Some(only)) | (Some(only), None) => return Ok(Value::List(only.clone().into())),
    };
    let (outer, inner) = if a.dimensions.len() >= b.dimensions.len() { (a, b) } else { (b, a) };
    let mut dimensions = outer.dimensions.clone();
    dimensions[0].length += match &dimensions[1..] {
        rest if *rest == inner.dimensions[1..] => inner.dimensions[0].length,
        rest if *rest == inner.dimensions => 1,
        _ => bail!(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays"),
    };
    checked([&a.items[..], &b.items].concat(), dimensions)
}

/// Whether each item of `wanted` is in `array`. NULL never is.
fn found_in<'a>(array: &'a List, wanted: &'a List) -> impl Iterator<Item = bool> {
    const MOST_SCANS: usize = 8;
    let sorted = (wanted.items.len() > MOST_SCANS)
        .then(|| array.items.iter().collect::<std::collections::BTreeSet<_>>());
    wanted.items.iter().map(move |item| {
        !item.is_null()
            && sorted.as_ref().map_or_else(|| array.items.contains(item), |set| set.contains(item))
    })
}

fn positions<'a>(
    array: Option<&'a List>,
    item: Option<Element<'a>>,
) -> Result<Option<impl Iterator<Item = i32>>> {
    let (Some(array), item) = (array, or_null(item)) else { return Ok(None) };
    if array.dimensions.len() > 1 {
        return Err(Error::unsupported("searching for elements in multidimensional arrays"));
    }
    Ok(Some(
        array.items.iter().zip(lower_bound(array)..).filter(move |(own, _)| *own == item).map(|(_, at)| at),
    ))
}

fn remove(array: &List, item: &Value) -> Result<Array> {
    if array.dimensions.len() > 1 {
        return Err(Error::unsupported("removing elements from multidimensional arrays"));
    }
    Ok(Array(Value::array_from(
        lower_bound(array),
        array.items.iter().filter(|own| *own != item).cloned().collect(),
    )))
}

/// Reorders along the first dimension.
fn rearrange(array: &List, change: impl FnOnce(&mut [&[Value]])) -> Array {
    let width = dimension(array, 1).map_or(1, |own| array.items.len() / own.length);
    let mut parts: Vec<_> = array.items.chunks(width).collect();
    change(&mut parts);
    Array(Value::shaped(parts.concat(), array.dimensions.clone()))
}

fn sort(array: &List, descending: bool, nulls_first: bool) -> Array {
    let order = twill_types::key::Order { descending, nulls_first };
    rearrange(array, |parts| {
        parts.sort_by(|a, b| match array.dimensions.len() {
            1 => order.compare(&a[0], &b[0]),
            _ if descending => b.cmp(a),
            _ => a.cmp(b),
        })
    })
}

fn within_length(array: &List, n: i32, what: &str, state: twill_types::SqlState) -> Result<usize> {
    let length = dimension(array, 1).map_or(0, |own| own.length);
    let within = usize::try_from(n).ok().filter(|n| *n <= length);
    within.ok_or_else(|| Error::new(state, format!("{what} must be between 0 and {length}")))
}

fn leading(array: &List, n: usize) -> Result<Array> {
    let first = i64::from(lower_bound(array));
    Ok(Array(super::subscript::slice(array, &[Value::Int(first), Value::Int(first + n as i64 - 1)])))
}

/// Takes the lengths, and perhaps the lower bounds.
fn fill(item: Option<Element>, shape: &[Option<Elements<i32>>]) -> Result<Array> {
    let mut lists = Vec::new();
    for list in shape {
        let Some(list) = list else {
            bail!(NULL_NOT_ALLOWED, "dimension array or low bound array cannot be null")
        };
        let numbers: Option<Vec<_>> = list.iter().collect();
        lists.push(numbers.ok_or_else(|| error!(NULL_NOT_ALLOWED, "dimension values cannot be null"))?);
        if list.0.dimensions.len() > 1 || list.0.items.len() != lists[0].len() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
        }
    }
    let dimension = |(place, length): (usize, &i32)| Dimension {
        length: *length as usize,
        lower: lists.get(1).map_or(1, |lowers| lowers[place]),
    };
    let dimensions: Vec<_> = lists[0].iter().enumerate().map(dimension).collect();
    Ok(Array(Value::shaped(vec![or_null(item).clone(); Dimension::count(&dimensions)?], dimensions)))
}

fn to_string(
    Typed(array, ty): Typed,
    separator: &str,
    null: Option<&str>,
    style: &Style,
) -> Result<Option<String>> {
    let Some(element) = ty.element() else {
        bail!(UNDEFINED_FUNCTION, "function array_to_string({}, {}) does not exist", ty.base(), Type::Text);
    };
    let Value::List(array) = array else { return Ok(None) };
    let print = |item: &Value| match item {
        Value::Null => null.map(str::to_owned),
        _ => Some(text::to_string(item, element, style)),
    };
    let parts: Vec<_> = array.items.iter().filter_map(print).collect();
    Ok(Some(join(&parts.iter().flat_map(|part| [separator, part]).skip(1).collect::<Vec<_>>())?.into()))
}

/// With no separator, each character is a part.
pub fn split<'a>(text: &'a str, separator: Option<&str>, null: Option<&str>) -> Vec<Option<&'a str>> {
    let parts = match separator {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).collect(),
        Some("") => vec![text],
        Some(separator) => text.split(separator).collect(),
    };
    parts.into_iter().map(|part| (Some(part) != null).then_some(part)).collect()
}
