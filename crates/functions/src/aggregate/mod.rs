//! Aggregates. Each is a [`State`] that takes rows and other states, and a function that finishes it,
//! so that several aggregates can share one state.

mod collect;
mod json;
pub mod mysql;
mod statistics;

use std::any::Any;

use twill_types::{Decimal, Error, Interval, Result, Text, Type, Value, check_size};

use crate::define::{Bits, Money};
use crate::scalar::arithmetic::{float_add, narrow_float};
use crate::scalar::{bits, money, range};
use crate::{Accumulator, Aggregate};

trait State: Clone + Default + Send + 'static {
    fn update(&mut self, arguments: &[Value]) -> Result<()>;
    /// `later` has seen rows that follow this state's.
    fn merge(&mut self, later: Self) -> Result<()>;
}

struct Running<S> {
    state: S,
    finish: fn(&S) -> Result<Value>,
}

impl<S: State> Accumulator for Running<S> {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        self.state.update(arguments)
    }

    fn merge(&mut self, other: Box<dyn Accumulator>) -> Result<()> {
        let other = (other as Box<dyn Any>).downcast::<Self>();
        self.state.merge(other.map_err(|_| Error::internal("merged different aggregates"))?.state)
    }

    fn duplicate(&self) -> Box<dyn Accumulator> {
        Box::new(Self { state: self.state.clone(), finish: self.finish })
    }

    fn finish(&self) -> Result<Value> {
        (self.finish)(&self.state)
    }
}

/// Like `define!`, with the state in place of arguments. Only `Option` parameters see NULL.
macro_rules! aggregates {
    ($($($name:literal)|+ ($($ty:ty),*) -> $output:ty = |$state:ident: $state_type:ty| $finish:expr;)*) => {{
        use $crate::define::{Argument, Output, Parameter, signature};
        let mut list = Vec::new();
        $({
            fn finish($state: &$state_type) -> Result<Value> {
                Ok(<Option<$output> as Output>::into_value($finish))
            }
            let parameters: &[Parameter] = &[$(<$ty as Argument>::PARAMETER),*];
            list.extend([$($name),+].map(|name| Aggregate {
                signature: signature::<$output>(name, parameters),
                strict: parameters.first().is_some_and(|first| !first.takes_null),
                start: || Box::new($crate::aggregate::Running { state: <$state_type>::default(), finish }),
            }));
        })*
        list
    }};
}
use aggregates;

macro_rules! integer_aggregates {
    ($int:ty) => {
        aggregates! {
            "avg"($int) -> Decimal = |sum: Sum<i128>|
                sum.then(|&total, count| average(&Decimal::new(total, 0), count))?;
            "bit_and"($int) -> $int = |fold: Fold<And>| fold.value().map(|bits| bits.as_int() as $int);
            "bit_or"($int) -> $int = |fold: Fold<Or>| fold.value().map(|bits| bits.as_int() as $int);
            "bit_xor"($int) -> $int = |fold: Fold<Xor>| fold.value().map(|bits| bits.as_int() as $int);
        }
    };
}

pub fn all() -> Vec<Aggregate> {
    let general = aggregates! {
        "count"() -> i64 = |count: Count| Some(count.0);
        "count"(&Value) -> i64 = |count: Count| Some(count.0);
        "min"(&Value) -> Value = |fold: Fold<Least>| fold.value().cloned();
        "max"(&Value) -> Value = |fold: Fold<Greatest>| fold.value().cloned();
        "any_value"(&Value) -> Value = |fold: Fold<First>| fold.value().cloned();
        "bool_and" | "every"(bool) -> bool = |fold: Fold<Least>| fold.value().map(Value::as_bool);
        "bool_or"(bool) -> bool = |fold: Fold<Greatest>| fold.value().map(Value::as_bool);

        "sum"(i16) -> i64 = |sum: Sum<i128>| sum.then(|&total, _| to_bigint(total))?;
        "sum"(i32) -> i64 = |sum: Sum<i128>| sum.then(|&total, _| to_bigint(total))?;
        "sum"(i64) -> Decimal = |sum: Sum<i128>| sum.total.map(|total| Decimal::new(total, 0));
        "sum"(&Decimal) -> Decimal = |sum: Sum<Decimal>| sum.total.clone();
        "sum"(f32) -> f32 = |sum: Sum<f32>| sum.total;
        "sum"(f64) -> f64 = |sum: Sum<f64>| sum.total;
        "sum"(Interval) -> Interval = |sum: Sum<Interval>| sum.total;
        "sum"(Money) -> Money = |sum: Sum<i128>| sum.then(|&total, _| money::checked(total.try_into().ok()))?;
        "bit_and"(Bits<&str>) -> Bits<Text> = |fold: Fold<BitsAnd>| fold.value().map(|bits| Bits(bits.as_str().into()));
        "bit_or"(Bits<&str>) -> Bits<Text> = |fold: Fold<BitsOr>| fold.value().map(|bits| Bits(bits.as_str().into()));
        "bit_xor"(Bits<&str>) -> Bits<Text> = |fold: Fold<BitsXor>| fold.value().map(|bits| Bits(bits.as_str().into()));
        "avg"(&Decimal) -> Decimal = |sum: Sum<Decimal>| sum.then(average)?;
        "avg"(f32) -> f64 = |sum: Sum<f64>| sum.total.map(|total| total / sum.count as f64);
        "avg"(f64) -> f64 = |sum: Sum<f64>| sum.total.map(|total| total / sum.count as f64);
        "avg"(Interval) -> Interval = |sum: Sum<Interval>| sum.then(|total, count| total.div(count as f64))?;

        "string_agg"(&str, Option<&str>) -> String = |joined: Joined|
            joined.bytes().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        "string_agg"(&[u8], Option<&[u8]>) -> Vec<u8> = |joined: Joined| joined.bytes().map(<[u8]>::to_vec);
    };
    let lists = [
        general,
        integer_aggregates!(i16),
        integer_aggregates!(i32),
        integer_aggregates!(i64),
        statistics::all(),
        collect::all(),
        json::all(),
    ];
    lists.into_iter().flatten().collect()
}

/// `avg` of integers and decimals, from their sum and a count above zero.
#[inline]
pub fn average(sum: &Decimal, count: i64) -> Result<Decimal> {
    sum.div(&count.into())
}

fn to_bigint(total: i128) -> Result<i64> {
    total.try_into().map_err(|_| Error::out_of_range(Type::Int8))
}

#[derive(Clone, Default)]
struct Count(i64);

impl State for Count {
    fn update(&mut self, _: &[Value]) -> Result<()> {
        self.merge(Self(1))
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        self.0 += later.0;
        Ok(())
    }
}

trait Addend: Clone + Sized + Send + 'static {
    fn read(value: &Value) -> Self;
    fn plus(&self, other: &Self) -> Result<Self>;
}

macro_rules! addends {
    ($($ty:ty: |$value:ident| $read:expr, |$a:ident, $b:ident| $plus:expr;)*) => {
        $(impl Addend for $ty {
            fn read($value: &Value) -> Self {
                $read
            }

            fn plus(&self, $b: &Self) -> Result<Self> {
                let $a = self;
                $plus
            }
        })*
    };
}

addends! {
    i128: |value| value.as_int().into(), |a, b| Ok(a + b);
    f32: |value| value.as_float() as f32, |a, b| narrow_float(f64::from(*a) + f64::from(*b));
    f64: |value| value.as_float(), |a, b| float_add(*a, *b);
    Decimal: |value| value.as_decimal().clone(), |a, b| a.add(b);
    Interval: |value| value.as_interval(), |a, b| a.add(*b);
}

#[derive(Clone)]
struct Sum<T> {
    total: Option<T>,
    count: i64,
}

impl<T> Default for Sum<T> {
    fn default() -> Self {
        Self { total: None, count: 0 }
    }
}

impl<T> Sum<T> {
    fn then<R>(&self, finish: impl FnOnce(&T, i64) -> Result<R>) -> Result<Option<R>> {
        self.total.as_ref().map(|total| finish(total, self.count)).transpose()
    }
}

impl<T: Addend> State for Sum<T> {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        self.merge(Self { total: Some(T::read(&arguments[0])), count: 1 })
    }

    #[inline]
    fn merge(&mut self, later: Self) -> Result<()> {
        self.count += later.count;
        match (&mut self.total, later.total) {
            (Some(total), Some(more)) => *total = total.plus(&more)?,
            (_, None) => {}
            (None, first) => self.total = first,
        }
        Ok(())
    }
}

trait Combine: Clone + Default + Send + 'static {
    /// The new value, unless the old one stays.
    fn combine(old: &Value, next: &Value) -> Result<Option<Value>>;
}

macro_rules! combiners {
    ($($name:ident: |$old:pat_param, $next:pat_param| $result:expr;)*) => {
        $(#[derive(Clone, Default)]
        struct $name;

        impl Combine for $name {
            fn combine($old: &Value, $next: &Value) -> Result<Option<Value>> {
                Ok($result)
            }
        })*
    };
}

combiners! {
    Least: |old, next| (next <= old).then(|| next.clone());
    Greatest: |old, next| (next >= old).then(|| next.clone());
    First: |_, _| None;
    BitsAnd: |old, next| Some(Value::Text(bits::and(old.as_str(), next.as_str())?));
    BitsOr: |old, next| Some(Value::Text(bits::or(old.as_str(), next.as_str())?));
    BitsXor: |old, next| Some(Value::Text(bits::xor(old.as_str(), next.as_str())?));
    Intersection: |old, next| Some(range::intersection(old, next));
    And: |old, next| Some(Value::Int(old.as_int() & next.as_int()));
    Or: |old, next| Some(Value::Int(old.as_int() | next.as_int()));
    Xor: |old, next| Some(Value::Int(old.as_int() ^ next.as_int()));
}

/// One value that stands for all rows so far, or NULL before the first.
#[derive(Clone, Default)]
struct Fold<C>(Value, std::marker::PhantomData<C>);

impl<C> Fold<C> {
    fn value(&self) -> Option<&Value> {
        (!self.0.is_null()).then_some(&self.0)
    }
}

impl<C: Combine> State for Fold<C> {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        let next = &arguments[0];
        if let Some(value) =
            self.value().map_or_else(|| Ok(Some(next.clone())), |old| C::combine(old, next))?
        {
            self.0 = value;
        }
        Ok(())
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        if later.0.is_null() { Ok(()) } else { self.update(&[later.0]) }
    }
}

/// Every row's separator and value. The first separator is kept, since a merge may need it.
#[derive(Clone, Default)]
struct Joined {
    bytes: Vec<u8>,
    first_separator_bytes: Option<usize>,
}

impl Joined {
    fn push(&mut self, separator: &[u8], value: &[u8]) -> Result<()> {
        check_size(self.bytes.len() + separator.len() + value.len())?;
        self.first_separator_bytes.get_or_insert(separator.len());
        self.bytes.extend_from_slice(separator);
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    fn bytes(&self) -> Option<&[u8]> {
        Some(&self.bytes[self.first_separator_bytes?..])
    }
}

fn bytes_or<'a>(value: &'a Value, for_null: &'a [u8]) -> &'a [u8] {
    match value {
        Value::Null => for_null,
        Value::Bytes(bytes) => bytes,
        text => text.as_str().as_bytes(),
    }
}

impl State for Joined {
    fn update(&mut self, arguments: &[Value]) -> Result<()> {
        self.push(bytes_or(&arguments[1], b""), bytes_or(&arguments[0], b""))
    }

    fn merge(&mut self, later: Self) -> Result<()> {
        let Some((separator, rest)) = later.first_separator_bytes.map(|length| later.bytes.split_at(length))
        else {
            return Ok(());
        };
        self.push(separator, rest)
    }
}

#[cfg(test)]
mod tests {
    use twill_types::{Style, text};

    use super::*;
    use crate::Param;

    #[test]
    fn merging_halves_equals_one_pass() {
        let mut rng = fastrand::Rng::with_seed(6);
        for aggregate in all() {
            let mut value = |param: &Param| {
                let ty = match *param {
                    Param::Exact(Type::AnyArray) => return Value::array(vec![Value::Int(rng.i64(..))]),
                    Param::Exact(ty) if ty != Type::AnyElement => ty,
                    _ => Type::Text,
                };
                let number = rng.u8(..if matches!(ty, Type::Bool | Type::BIT) { 2 } else { 100 });
                let bounds = format!("[{number}0001111,)");
                let forms = [
                    number.to_string(),
                    format!("{{{bounds}}}"),
                    bounds,
                    "empty".to_owned(),
                    "{}".to_owned(),
                ];
                forms.iter().find_map(|form| text::parse(form, ty, &Style::DEFAULT).ok()).unwrap()
            };
            let rows: Vec<Vec<_>> =
                (0..8).map(|_| aggregate.signature.params.iter().map(&mut value).collect()).collect();
            let run = |rows: &[Vec<Value>]| {
                let mut accumulator = (aggregate.start)();
                rows.iter().for_each(|row| accumulator.update(row).unwrap());
                accumulator
            };
            for split in 0..=rows.len() {
                let mut merged = run(&rows[..split]);
                merged.merge(run(&rows[split..])).unwrap();
                // Random keys may repeat, which some aggregates refuse.
                match (merged.finish().ok(), run(&rows).finish().ok()) {
                    (Some(Value::Float(a)), Some(Value::Float(b))) => {
                        assert!((a - b).abs() < 1e-9, "{aggregate:?}")
                    }
                    (a, b) => assert_eq!(a, b, "{aggregate:?}"),
                }
            }
        }
    }
}
