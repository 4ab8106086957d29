//! What special syntax runs on. SQL cannot name these: the binder checks and converts their arguments,
//! and gives each call its type.

use std::cmp::Ordering;
use std::sync::LazyLock;

use twill_types::datetime::{MICROS_PER_DAY, ZonedTime};
use twill_types::json::Node;
use twill_types::{Decimal, Interval, Result, Type, Value, bail};

use crate::json::{self, path::standard};
use crate::scalar::{ordered_set, subscript};
use crate::signature::Values;
use crate::{Context, Function, Param, Signature, TableFunction, Volatility, registry};

type Body = fn(&[Value], Context) -> Result<Value>;

pub(crate) type Entry = (&'static str, bool, Volatility, Body);

pub(crate) fn signature(name: &'static str) -> Signature {
    Signature { name, params: vec![Param::Any], variadic: true, returns: None }
}

pub(crate) const fn plain(name: &'static str, strict: bool, body: Body) -> Entry {
    (name, strict, Volatility::Immutable, body)
}

static INTERNAL: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let all = [
        plain("ARRAY", false, |items, _| Ok(Value::array(items.to_vec()))),
        plain("ARRAYS", false, |arrays, _| subscript::stack(arrays)),
        plain("ROW", false, |fields, _| Ok(Value::record(fields.to_vec()))),
        plain("FIELD", true, |values, _| Ok(values[0].as_list().items[values[1].as_int() as usize].clone())),
        plain("ELEMENT", true, |values, _| {
            let array = values[0].as_list();
            Ok(subscript::place(&array.dimensions, &values[1..])
                .map_or(Value::Null, |at| array.items[at].clone()))
        }),
        plain("SLICE", true, |values, _| Ok(subscript::slice(values[0].as_list(), &values[1..]))),
        plain("SET ELEMENT", false, |values, _| subscript::assign(&values[0], &values[1], &values[2..])),
        plain("SET SLICE", false, |values, _| subscript::assign_slice(&values[0], &values[1], &values[2..])),
        // After the row and the new value come the field's place, and the number of fields.
        plain("SET FIELD", false, |values, _| {
            let mut fields = if values[0].is_null() { Vec::new() } else { values[0].as_list().items.clone() };
            fields.resize(values[3].as_int() as usize, Value::Null);
            fields[values[2].as_int() as usize] = values[1].clone();
            Ok(Value::record(fields))
        }),
        plain("SET JSON", false, |values, _| set_json(&values[0], &values[1], &values[2].as_list().items)),
        plain("IS JSON", true, standard::is_json),
        plain("JSON UNIQUE", true, |values, _| {
            json::check_unique(values[0].as_json()).map(|()| values[0].clone())
        }),
        // Whether NULLs are left out, and then the elements.
        plain("JSON ARRAY", false, |values, _| {
            let items = if values[0].is_true() { &json::without_nulls(&values[1..]) } else { &values[1..] };
            json::joined_array(items, ", ").map(Value::text)
        }),
        plain("JSON OBJECT", false, |values, _| {
            let [is_strict, is_unique, is_binary] = [0, 1, 2].map(|place| values[place].is_true());
            json::Members { is_strict, is_unique, is_binary }.join(&values[3..], "").map(Value::text)
        }),
        plain("JSON QUERY", false, standard::answer),
        ("JSON QUERY IN ZONE", false, Volatility::Stable, standard::answer),
        ("SPREAD", false, Volatility::Stable, spread),
        plain("INET TEXT", true, |values, _| {
            Ok(Value::text(twill_types::Network::of(&values[0]).text(Type::Inet)))
        }),
        plain("RESHAPE", true, |values, _| {
            reshape(&values[0], Type::from_value(&values[1]), Type::from_value(&values[2]))
        }),
        plain("PERCENTILE_DISC", true, |values, _| ordered_set::percentiles(values, ordered_set::discrete)),
        plain("PERCENTILE_CONT", true, |values, _| ordered_set::percentiles(values, ordered_set::continuous)),
        plain("HYPOTHETICAL", false, |values, _| Ok(ordered_set::hypothetical(values))),
        plain("FRAME OFFSET", false, |values, _| frame_offset(&values[0], Type::from_value(&values[1]))),
        // Gives a value the type that holds it.
        plain("AS HELD", true, |values, _| Ok(values[0].clone())),
        // Marks an array whose elements are each a key to look up.
        plain("EACH", true, |values, _| Ok(values[0].clone())),
        plain("=", true, |values, _| Ok(Value::Bool(values[0] == values[1]))),
        plain("= ANY", false, |values, _| compare_any(values, Ordering::is_eq)),
        plain("<> ANY", false, |values, _| compare_any(values, Ordering::is_ne)),
        plain("< ANY", false, |values, _| compare_any(values, Ordering::is_lt)),
        plain("<= ANY", false, |values, _| compare_any(values, Ordering::is_le)),
        plain("> ANY", false, |values, _| compare_any(values, Ordering::is_gt)),
        plain(">= ANY", false, |values, _| compare_any(values, Ordering::is_ge)),
        // After the operands come an operator's number, and the result that is looked for.
        ("ANY", false, Volatility::Stable, |values, context| {
            let function = registry::function_at(values[2].as_int());
            any(values, |item| Ok((function.body)(&[values[0].clone(), item.clone()], context)? == values[3]))
        }),
        // As text or an array of text, in the session's formats.
        ("STYLED", true, Volatility::Stable, |values, context| {
            let (ty, style) = (Type::from_value(&values[1]), &context.environment.style);
            let print = |value: &Value, ty| match value {
                Value::Null => Value::Null,
                _ => Value::text(twill_types::text::to_string(value, ty, style)),
            };
            match ty.element().filter(|_| values[2].is_true()) {
                Some(element) => values[0].as_list().map(|item| Ok(print(item, element))),
                None => Ok(print(&values[0], ty)),
            }
        }),
        ("CURSOR KEY", true, Volatility::Volatile, |values, context| {
            context.host()?.cursor_key(
                values[0].as_str(),
                values[1].as_int().cast_unsigned(),
                values[2].as_int() as usize,
            )
        }),
        // From a row's locator, the ascending ids of partitions, and the relation that each is in.
        plain("TABLE OID", true, |values, _| {
            let id = values[0].as_bytes().first_chunk().map(|id| Value::Int(i64::from_le_bytes(*id)));
            let place = id.and_then(|id| values[1].as_list().items.binary_search(&id).ok());
            Ok(place.map_or(Value::Null, |place| values[2].as_list().items[place].clone()))
        }),
        ("VARIABLE", true, Volatility::Hosted, variable),
        ("CHANGING VARIABLE", true, Volatility::Volatile, variable),
        ("NAMED LOCK", false, Volatility::Volatile, |values, context| {
            Ok(context.host()?.named_lock(values[0].as_str(), &values[1..])?.map_or(Value::Null, Value::Int))
        }),
        ("SET VARIABLE", false, Volatility::Volatile, |values, context| {
            context.host()?.set_session_value(
                values[0].as_str(),
                values[2].clone(),
                Type::from_value(&values[1]),
            )?;
            Ok(values[2].clone())
        }),
        ("NAMED", true, Volatility::Hosted, |values, context| {
            named(&values[0], Type::from_value(&values[1]), context)
        }),
        ("LOOK UP", true, Volatility::Hosted, |values, context| {
            look_up(&values[0], Type::from_value(&values[1]), context)
        }),
    ];
    let all = all.into_iter().chain(crate::collated::functions());
    all.map(|(name, strict, volatility, body)| Function {
        signature: signature(name),
        volatility,
        strict,
        body,
    })
    .collect()
});

pub fn internal(name: &str) -> &'static Function {
    INTERNAL.iter().find(|function| function.signature.name == name).expect("an internal function")
}

/// Takes a value to a later version of its type, in which rows have gained or lost fields.
fn reshape(value: &Value, from: Type, to: Type) -> Result<Value> {
    match (value, from.element().zip(to.element())) {
        (Value::List(array), Some((from, to))) => array.map(|item| reshape(item, from, to)),
        (Value::List(row), None) if from != to => {
            let field =
                |(name, ty): &(String, Type)| match from.fields().iter().position(|(own, _)| own == name) {
                    Some(place) => reshape(&row.items[place], from.fields()[place].1, *ty),
                    None => Ok(Value::Null),
                };
            to.fields().iter().map(field).collect::<Result<_>>().map(Value::record)
        }
        _ => Ok(value.clone()),
    }
}

fn set_json(old: &Value, new: &Value, path: &[Value]) -> Result<Value> {
    if path.iter().any(Value::is_null) {
        bail!(NULL_NOT_ALLOWED, "jsonb subscript in assignment must not be null");
    }
    if path.len() > twill_types::json::MAX_DEPTH {
        bail!(STATEMENT_TOO_COMPLEX, "too many jsonb subscripts");
    }
    let path: Vec<_> = path.iter().map(Value::as_str).collect();
    let changed =
        json::assign(Some(old.as_json()), &path, if new.is_null() { Node("null") } else { new.as_json() })?;
    // Reading it again holds the result to the limit on depth.
    Ok(Value::Jsonb(json::canonical(&changed)?.0.into()))
}

/// Calls a function with an array's elements as its last arguments. After the others come the array,
/// the type of its elements and the function's number.
fn spread(values: &[Value], context: Context) -> Result<Value> {
    let [fixed @ .., array, element, number] = values else { unreachable!("the binder passes these") };
    let (function, element) = (registry::function_at(number.as_int()), Type::from_value(element));
    let items = match array {
        Value::List(list) => &list.items[..],
        _ if function.signature.name == "format" => &[],
        _ => return Ok(Value::Null),
    };
    let style = &context.environment.style;
    let passed = items.iter().map(|item| match function.signature.params.last() {
        _ if item.is_null() => Value::Null,
        Some(Param::Printed) => Value::text(twill_types::text::to_string(item, element, style)),
        Some(Param::Json) => Value::text(crate::to_json::to_string(item, element, style)),
        _ => item.clone(),
    });
    (function.body)(&fixed.iter().cloned().chain(passed).collect::<Vec<_>>(), context)
}

/// Checks the offset of a RANGE frame. A time of day moves only by an interval's time, and a zoned one
/// by a number in its packed form.
fn frame_offset(offset: &Value, key: Type) -> Result<Value> {
    let offset = match (offset, key) {
        (Value::Null, _) => bail!(NULL_NOT_ALLOWED, "frame offset must not be null"),
        (Value::Interval(span), Type::Time(_)) if span.infinite_sign() == 0 => {
            Value::Interval(Interval { months: 0, days: 0, micros: span.micros.min(MICROS_PER_DAY + 1) })
        }
        (Value::Interval(span), Type::TimeTz(_)) => {
            Value::Decimal(Decimal::new(i128::from(span.micros) * i128::from(ZonedTime::TICK), 0))
        }
        _ => offset.clone(),
    };
    let is_valid = match &offset {
        Value::Float(number) => *number >= 0.0,
        Value::Decimal(number) => !number.is_negative() && !number.is_nan(),
        Value::Interval(span) => span.span() >= 0,
        other => other.as_int() >= 0,
    };
    if !is_valid {
        bail!(INVALID_FRAME_OFFSET, "invalid preceding or following size in window function");
    }
    Ok(offset)
}

fn compare_any(values: &[Value], holds: fn(Ordering) -> bool) -> Result<Value> {
    any(values, |item| Ok(holds(values[0].cmp(item))))
}

/// The three-valued OR of a strict test of a value and each element of an array.
fn any(values: &[Value], test: impl Fn(&Value) -> Result<bool>) -> Result<Value> {
    let Value::List(array) = &values[1] else { return Ok(Value::Null) };
    let mut result = Value::Bool(false);
    for item in &array.items {
        if item.is_null() || values[0].is_null() {
            result = Value::Null;
        } else if test(item)? {
            return Ok(Value::Bool(true));
        }
    }
    Ok(result)
}

/// Pairs each `reg*` id inside a value with its object's name, so that it can be shown without a session.
fn named(value: &Value, ty: Type, context: Context) -> Result<Value> {
    match (value, ty) {
        (&Value::Int(id), Type::Reg(kind)) => {
            let name = if id == 0 { Some("-".to_owned()) } else { context.host()?.object_name(kind, id)? };
            Ok(Value::record(vec![value.clone(), Value::text(name.unwrap_or_else(|| id.to_string()))]))
        }
        (Value::List(list), _) => {
            let mut types = ty.fields().iter().map(|(_, ty)| *ty);
            list.map(|item| named(item, types.next().or(ty.element()).unwrap_or(Type::Unknown), context))
        }
        _ => Ok(value.clone()),
    }
}

/// Reads text, or an array of it, as a `reg*` type or an array of one.
fn look_up(value: &Value, ty: Type, context: Context) -> Result<Value> {
    match (value, ty, ty.element()) {
        (Value::Text(text), Type::Reg(kind), _)
            if text != "-" && !text.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            context.host()?.object_id(kind, text).map(Value::Int)
        }
        (Value::Text(text), _, Some(element)) => {
            twill_types::text::parse_array(text, &|text| look_up(&Value::text(text), element, context))
        }
        (Value::Text(text), ..) => twill_types::text::parse(text, ty, &context.environment.style),
        (Value::List(list), _, Some(element)) => list.map(|item| look_up(item, element, context)),
        _ => Ok(value.clone()),
    }
}

/// Runs set-returning functions in step, and gives a row of their values until all have ended.
/// Each is passed as its number, how many arguments it has, and those.
pub static IN_STEP: LazyLock<TableFunction> =
    LazyLock::new(|| TableFunction { signature: signature("ROWS FROM"), body: in_step });

fn in_step(mut values: &[Value], context: Context) -> Result<Values> {
    let mut sets = Vec::new();
    while let [number, count, rest @ ..] = values {
        let arguments;
        (arguments, values) = rest.split_at(count.as_int() as usize);
        sets.push((registry::table_function_at(number.as_int()).body)(arguments, context)?.fuse());
    }
    Ok(Box::new(std::iter::from_fn(move || {
        let next: Vec<_> = sets.iter_mut().map(Iterator::next).collect();
        next.iter().any(Option::is_some).then(|| {
            next.into_iter()
                .map(|value| value.unwrap_or(Ok(Value::Null)))
                .collect::<Result<_>>()
                .map(Value::record)
        })
    })))
}

pub static JSON_TABLE: LazyLock<TableFunction> =
    LazyLock::new(|| TableFunction { signature: signature("JSON_TABLE"), body: standard::table });

/// Takes a variable's name, and the type that it had when the statement was bound.
fn variable(values: &[Value], context: Context) -> Result<Value> {
    match (context.host()?.session_value(values[0].as_str())?, Type::from_value(&values[1])) {
        ((value, ty), bound) if ty == bound => Ok(value),
        ((value, ty), bound) => crate::cast(value, ty, bound, true, context.environment),
    }
}
