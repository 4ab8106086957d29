//! Functions and operators on ranges. Each body serves every range type.

use twill_types::range::{Cut, between, cuts, inclusion};
use twill_types::{RangeKind, Result, Type, Value, bail};

use crate::{Context, Function, Param, Signature, Volatility};

type Body = fn(&[Value], Context) -> Result<Value>;
type Cuts<'a> = (&'a Cut, &'a Cut);

pub fn functions() -> Vec<Function> {
    let constructors: [Body; 6] = [make::<0>, make::<1>, make::<2>, make::<3>, make::<4>, make::<5>];
    let mut all = Vec::new();
    for (kind, constructor) in RangeKind::ALL.into_iter().zip(constructors) {
        let (range, element) = (Type::Range(kind), kind.element());
        let mut add = |name, params: &[Type], returns, body: Body| {
            let params = params.iter().copied().map(Param::Exact).collect();
            let signature = Signature { name, params, variadic: false, returns: Some(returns) };
            all.push(Function {
                signature,
                volatility: Volatility::Immutable,
                strict: name != range.internal_name(),
                body,
            });
        };
        add(range.internal_name(), &[element, element], range, constructor);
        add(range.internal_name(), &[element, element, Type::Text], range, constructor);
        add("lower", &[range], element, |v, _| Ok(cuts(&v[0]).map_or(Value::Null, |own| own.0[1].clone())));
        add("upper", &[range], element, |v, _| Ok(cuts(&v[0]).map_or(Value::Null, |own| own.1[1].clone())));
        add("isempty", &[range], Type::Bool, |v, _| Ok(Value::Bool(cuts(&v[0]).is_none())));
        add("lower_inc", &[range], Type::Bool, |v, _| test(&v[0], |own| inclusion(own)[0]));
        add("upper_inc", &[range], Type::Bool, |v, _| test(&v[0], |own| inclusion(own)[1]));
        add("lower_inf", &[range], Type::Bool, |v, _| test(&v[0], |own| own.0[1].is_null()));
        add("upper_inf", &[range], Type::Bool, |v, _| test(&v[0], |own| own.1[1].is_null()));
        add("@>", &[range, element], Type::Bool, |v, _| has(&v[0], &v[1]));
        add("<@", &[element, range], Type::Bool, |v, _| has(&v[1], &v[0]));
        let pair = &[range, range];
        add("@>", pair, Type::Bool, |v, _| covers(&v[0], &v[1]));
        add("<@", pair, Type::Bool, |v, _| covers(&v[1], &v[0]));
        add("&&", pair, Type::Bool, |v, _| relate(v, |a, b| a.0 < b.1 && b.0 < a.1));
        add("<<", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 <= b.0));
        add(">>", pair, Type::Bool, |v, _| relate(v, |a, b| a.0 >= b.1));
        add("&<", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 <= b.1));
        add("&>", pair, Type::Bool, |v, _| relate(v, |a, b| a.0 >= b.0));
        add("-|-", pair, Type::Bool, |v, _| relate(v, |a, b| a.1 == b.0 || b.1 == a.0));
        add("range_merge", pair, range, |v, _| union(v, true));
        add("+", pair, range, |v, _| union(v, false));
        add("-", pair, range, |v, _| difference(v));
        add("*", pair, range, |v, _| {
            Ok(both(v)
                .map_or_else(|| Value::record(Vec::new()), |(a, b)| between(a.0.max(b.0), a.1.min(b.1))))
        });
    }
    all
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

fn has(range: &Value, item: &Value) -> Result<Value> {
    let before = &[Value::Int(0), item.clone(), Value::Bool(false)];
    test(range, |own| own.0 <= before && before < own.1)
}

fn covers(outer: &Value, inner: &Value) -> Result<Value> {
    cuts(inner).map_or(Ok(Value::Bool(true)), |inner| test(outer, |own| own.0 <= inner.0 && inner.1 <= own.1))
}

fn union(values: &[Value], fills_gap: bool) -> Result<Value> {
    let Some((a, b)) = both(values) else { return Ok((&values[0]).max(&values[1]).clone()) };
    if !fills_gap && (a.1 < b.0 || b.1 < a.0) {
        bail!(DATA_EXCEPTION, "result of range union would not be contiguous");
    }
    Ok(between(a.0.min(b.0), a.1.max(b.1)))
}

fn difference(values: &[Value]) -> Result<Value> {
    Ok(match both(values) {
        None => values[0].clone(),
        Some((a, b)) if a.0 < b.0 && b.1 < a.1 => {
            bail!(DATA_EXCEPTION, "result of range difference would not be contiguous")
        }
        Some((a, b)) if a.0 < b.0 => between(a.0, a.1.min(b.0)),
        Some((a, b)) => between(a.0.max(b.1), a.1),
    })
}
