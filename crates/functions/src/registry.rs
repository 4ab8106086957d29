//! Finds the overloads of a name. The binder chooses among them.

use std::sync::LazyLock;

use crate::{Aggregate, Function, Signature, TableFunction, aggregate, scalar, series};

/// Entries sorted by name.
struct Registry<T> {
    entries: Vec<T>,
    signature: fn(&T) -> &Signature,
}

impl<T> Registry<T> {
    fn new(mut entries: Vec<T>, signature: fn(&T) -> &Signature) -> Self {
        entries.sort_by_key(|entry| signature(entry).name);
        Self { entries, signature }
    }

    fn named(&self, name: &str) -> &[T] {
        let rest = &self.entries[self.entries.partition_point(|entry| (self.signature)(entry).name < name)..];
        &rest[..rest.partition_point(|entry| (self.signature)(entry).name == name)]
    }
}

static FUNCTIONS: LazyLock<Registry<Function>> =
    LazyLock::new(|| Registry::new(scalar::all(), |f| &f.signature));
static AGGREGATES: LazyLock<Registry<Aggregate>> =
    LazyLock::new(|| Registry::new(aggregate::all(), |f| &f.signature));
static TABLE_FUNCTIONS: LazyLock<Registry<TableFunction>> = LazyLock::new(|| {
    Registry::new(series::all().into_iter().chain(crate::json::table_functions()).collect(), |f| &f.signature)
});

pub fn functions(name: &str) -> &'static [Function] {
    FUNCTIONS.named(name)
}

pub fn aggregates(name: &str) -> &'static [Aggregate] {
    AGGREGATES.named(name)
}

pub fn table_functions(name: &str) -> &'static [TableFunction] {
    TABLE_FUNCTIONS.named(name)
}

/// Every overload, with its letter in `pg_proc.prokind`, whether it returns a set, and its volatility.
pub fn signatures() -> impl Iterator<Item = (&'static Signature, char, bool, crate::Volatility)> {
    let immutable = crate::Volatility::Immutable;
    let scalars =
        FUNCTIONS.entries.iter().map(|function| (&function.signature, 'f', false, function.volatility));
    scalars
        .chain(AGGREGATES.entries.iter().map(move |function| (&function.signature, 'a', false, immutable)))
        .chain(
            TABLE_FUNCTIONS.entries.iter().map(move |function| (&function.signature, 'f', true, immutable)),
        )
}

/// Lets one function be passed to another. The number is never stored.
pub fn function_number(function: &Function) -> i32 {
    FUNCTIONS.entries.element_offset(function).expect("a registered function") as i32
}

pub fn table_function_number(function: &TableFunction) -> i32 {
    TABLE_FUNCTIONS.entries.element_offset(function).expect("a registered function") as i32
}

pub(crate) fn function_at(number: i64) -> &'static Function {
    &FUNCTIONS.entries[number as usize]
}

pub(crate) fn table_function_at(number: i64) -> &'static TableFunction {
    &TABLE_FUNCTIONS.entries[number as usize]
}

/// Whether a call that finds no overload is of a function that PostgreSQL has, and so is refused, not unknown.
pub fn is_unsupported(name: &str) -> bool {
    let is_here =
        !(functions(name).is_empty() && aggregates(name).is_empty() && table_functions(name).is_empty());
    !is_here && include_str!("postgres_names.txt").split_ascii_whitespace().any(|known| known == name)
}

#[cfg(test)]
mod tests {
    use twill_types::{Type, Value, text};

    use super::*;
    use crate::{Context, Environment, Param, cast};

    const SAMPLES: &str = "0|1|-1|2|7|0.5|-2.5|32767|-32768|2147483647|-2147483648|9223372036854775807|\
        -9223372036854775808|1e308|1e-300|NaN|infinity|-infinity||é%_\\|(a|b)*|%2$s %L|year|week|epoch|\
        utc|hex|base64|FMDay YYYY-MM-DD HH24|S99,990.9|t|\\x00ff|4714-11-24 BC|294276-12-31 23:59:59|\
        5874897-12-31|2031-03-30 02:30|24:00|178000000 years|-2147483648 days|9223372036854775807 us|\
        {}|{1,NULL,-1}|{{1,2},{3,4}}|[-3:-2]={0,1}|[1, {\"a\": null}]|{\"a\": {\"0\": []}}|$.**[last].size() + 1|strict $.a ? (@ > $b)|10.0.0.0/8|::1|[1,5)|(,)|empty|0101|12:00+05|08:00:2b:01:02:03|(1,2)|0/1|{[1,2),[4,)}|0190a6d2-3c4e-7abc-8def-0123456789ab";

    fn samples(ty: Type) -> Vec<Value> {
        SAMPLES
            .split('|')
            .filter_map(|sample| text::parse(sample, ty, &twill_types::Style::DEFAULT).ok())
            .collect()
    }

    /// Debug builds check for overflow, so this finds unguarded arithmetic.
    #[test]
    fn extreme_arguments_never_panic() {
        let environment = Environment {
            style: twill_types::Style::in_zone(twill_types::datetime::time_zone("Asia/Tokyo").unwrap()),
            ..Environment::default()
        };
        let mut rng = fastrand::Rng::with_seed(4);
        for function in FUNCTIONS.entries.iter().filter(|own| !own.signature.name.starts_with("pg_sleep")) {
            let Signature { params, returns, .. } = &function.signature;
            let typed = |value| Value::record(vec![value, Type::INT4_ARRAY.to_value()]);
            let pool = |param: &Param| match *param {
                Param::Exact(Type::AnyArray) => samples(Type::INT4_ARRAY),
                Param::Exact(Type::AnyElement) => samples(Type::Int4),
                Param::Exact(ty) => samples(ty),
                Param::Json => samples(Type::Json),
                Param::Typed => samples(Type::INT4_ARRAY).into_iter().map(typed).collect(),
                Param::Any | Param::Printed => samples(Type::Text),
            };
            let mut pools: Vec<_> = params.iter().map(pool).collect();
            if !function.strict {
                let nullable = pools.iter_mut().zip(params).filter(|(_, param)| **param != Param::Typed);
                nullable.for_each(|(pool, _)| pool.push(Value::Null));
            }
            let is_slow = params.contains(&Param::Exact(Type::NUMERIC));
            for _ in 0..if is_slow { 40 } else { 300 } {
                let arguments: Vec<_> =
                    pools.iter().map(|pool| pool[rng.usize(..pool.len())].clone()).collect();
                if let Ok(value) = (function.body)(&arguments, Context::without_host(&environment)) {
                    assert!(
                        cast(value, returns.unwrap_or(Type::Text), Type::Text, true, &environment).is_ok()
                    );
                }
            }
        }
    }

    #[test]
    fn overloads_are_distinct() {
        for function in &FUNCTIONS.entries {
            let same = |other: &&Function| other.signature.params == function.signature.params;
            assert_eq!(functions(function.signature.name).iter().filter(same).count(), 1, "{function:?}");
        }
    }
}
