//! Functions and operators on ranges and multiranges. Each body serves every element type.

use twill_types::range::{self, Cut, between, cuts, inclusion, parts};
use twill_types::{RangeKind, Result, Type, Value, bail};

use crate::{Context, Function, Param, Signature, TableFunction, Volatility};

type Body = fn(&[Value], Context) -> Result<Value>;
type Cuts<'a> = (&'a Cut, &'a Cut);

pub fn functions() -> Vec<Function> {
    let constructors: [Body; 6] = [make::<0>, make::<1>, make::<2>, make::<3>, make::<4>, make::<5>];
    let mut all = Vec::new();
    for (kind, constructor) in RangeKind::ALL.into_iter().zip(constructors) {
        let (range, many, element) = (Type::Range(kind), Type::Multirange(kind), kind.element());
        let mut add = |name, params: &[Type], returns: Type, body: Body| {
            let builds = name == returns.internal_name();
            let variadic = builds && params == [range];
            let params = params.iter().copied().map(Param::Exact).collect();
            let signature = Signature { name, params, variadic, returns: Some(returns) };
            all.push(Function { signature, volatility: Volatility::Immutable, strict: !builds, body });
        };
        add(range.internal_name(), &[element, element], range, constructor);
        add(range.internal_name(), &[element, element, Type::Text], range, constructor);
        add(many.internal_name(), &[], many, gather);
        add(many.internal_name(), &[range], many, gather);
        add("multirange", &[range], many, gather);
        for own in [range, many] {
            add("lower", &[own], element, |v, _| Ok(cuts(&v[0]).map_or(Value::Null, |own| own.0[1].clone())));
            add("upper", &[own], element, |v, _| Ok(cuts(&v[0]).map_or(Value::Null, |own| own.1[1].clone())));
            add("isempty", &[own], Type::Bool, |v, _| Ok(Value::Bool(cuts(&v[0]).is_none())));
            add("lower_inc", &[own], Type::Bool, |v, _| test(&v[0], |own| inclusion(own)[0]));
            add("upper_inc", &[own], Type::Bool, |v, _| test(&v[0], |own| inclusion(own)[1]));
            add("lower_inf", &[own], Type::Bool, |v, _| test(&v[0], |own| own.0[1].is_null()));
            add("upper_inf", &[own], Type::Bool, |v, _| test(&v[0], |own| own.1[1].is_null()));
            add("@>", &[own, element], Type::Bool, |v, _| has(&v[0], &v[1]));
            add("<@", &[element, own], Type::Bool, |v, _| has(&v[1], &v[0]));
            for pair in &[[own, range], [own, many]] {
                add("@>", pair, Type::Bool, |v, _| covers(&v[0], &v[1]));
                add("<@", pair, Type::Bool, |v, _| covers(&v[1], &v[0]));
                add("&&", pair, Type::Bool, |v, _| {
                    Ok(Value::Bool(shared(parts(&v[0]), parts(&v[1])).next().is_some()))
                });
                add("<<", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 <= b.0));
                add(">>", pair, Type::Bool, |v, _| relate(v, |a, b| a.0 >= b.1));
                add("&<", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 <= b.1));
                add("&>", pair, Type::Bool, |v, _| relate(v, |a, b| a.0 >= b.0));
                add("-|-", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 == b.0 || b.1 == a.0));
            }
            add("*", &[own, own], own, |v, _| Ok(intersection(&v[0], &v[1])));
        }
        add("range_merge", &[range, range], range, |v, _| Ok(hull(&range::union(v))));
        add("range_merge", &[many], range, |v, _| Ok(hull(&v[0])));
        add("+", &[range, range], range, |v, _| contiguous(range::union(v), "union"));
        add("-", &[range, range], range, |v, _| contiguous(difference(&v[0], &v[1]), "difference"));
        add("+", &[many, many], many, |v, _| Ok(range::union(v)));
        add("-", &[many, many], many, |v, _| Ok(difference(&v[0], &v[1])));
    }
    all
}

pub fn table_functions() -> Vec<TableFunction> {
    let unnest = |kind| TableFunction {
        signature: Signature {
            name: "unnest",
            params: vec![Param::Exact(Type::Multirange(kind))],
            variadic: false,
            returns: Some(Type::Range(kind)),
        },
        body: |values, _| {
            crate::series::listed(values.iter().filter(|value| !value.is_null()).flat_map(range::ranges))
        },
    };
    RangeKind::ALL.map(unnest).into()
}

fn gather(ranges: &[Value], _: Context) -> Result<Value> {
    match ranges {
        [Value::Null] => Ok(Value::Null),
        _ if ranges.iter().any(Value::is_null) => {
            bail!(NULL_NOT_ALLOWED, "multirange values cannot contain null members")
        }
        _ => Ok(range::union(ranges)),
    }
}

fn make<const KIND: usize>(values: &[Value], _: Context) -> Result<Value> {
    if values.get(2).is_some_and(Value::is_null) {
        bail!(DATA_EXCEPTION, "range constructor flags argument must not be null");
    }
    let [open @ (b'[' | b'('), close @ (b']' | b')')] = values.get(2).map_or("[)", Value::as_str).as_bytes()
    else {
        bail!(SYNTAX_ERROR, "invalid range bound flags");
    };
    RangeKind::ALL[KIND].make((values[0].clone(), *open == b'['), (values[1].clone(), *close == b']'))
}

fn both(values: &[Value]) -> Option<(Cuts<'_>, Cuts<'_>)> {
    cuts(&values[0]).zip(cuts(&values[1]))
}

fn test(range: &Value, holds: impl Fn(Cuts) -> bool) -> Result<Value> {
    Ok(Value::Bool(cuts(range).is_some_and(holds)))
}

fn relate(values: &[Value], holds: fn(Cuts, Cuts) -> bool) -> Result<Value> {
    Ok(Value::Bool(both(values).is_some_and(|(a, b)| holds(a, b))))
}

fn has(value: &Value, item: &Value) -> Result<Value> {
    let (before, all) = ([Value::Int(0), item.clone(), Value::Bool(false)], parts(value));
    let next = all.get(all.partition_point(|[_, upper]| *upper <= before));
    Ok(Value::Bool(next.is_some_and(|[lower, _]| *lower <= before)))
}

/// The stretches that lie in both lists, in order.
fn shared<'a>(mut a: &'a [[Cut; 2]], mut b: &'a [[Cut; 2]]) -> impl Iterator<Item = [&'a Cut; 2]> {
    let candidates = std::iter::from_fn(move || {
        let ([a_lower, a_upper], [b_lower, b_upper]) = (a.first()?, b.first()?);
        if a_upper < b_upper { &mut a } else { &mut b }.split_off_first();
        Some([a_lower.max(b_lower), a_upper.min(b_upper)])
    });
    candidates.filter(|[lower, upper]| lower < upper)
}

fn covers(outer: &Value, inner: &Value) -> Result<Value> {
    Ok(Value::Bool(shared(parts(outer), parts(inner)).eq(parts(inner).iter().map(<[Cut; 2]>::each_ref))))
}

fn joined<'a>(parts: impl Iterator<Item = [&'a Cut; 2]>) -> Value {
    Value::record(parts.flatten().flatten().cloned().collect())
}

pub fn intersection(a: &Value, b: &Value) -> Value {
    joined(shared(parts(a), parts(b)))
}

/// The cuts of `b`, between the two open ends, bound its gaps.
fn difference(a: &Value, b: &Value) -> Value {
    let [first, last] = [-1, 1].map(|end| [[Value::Int(end), Value::Null, Value::Bool(false)]]);
    let gaps = [&first, parts(b).as_flattened(), &last].concat();
    joined(shared(parts(a), gaps.as_chunks().0))
}

fn hull(value: &Value) -> Value {
    cuts(value).map_or_else(|| value.clone(), |(lower, upper)| between(lower, upper))
}

fn contiguous(result: Value, operation: &str) -> Result<Value> {
    if parts(&result).len() > 1 {
        bail!(DATA_EXCEPTION, "result of range {operation} would not be contiguous");
    }
    Ok(result)
}
