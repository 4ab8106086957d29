//! The lists of time zones and of their abbreviations, as they stand now.

use twill_types::datetime::{
    MICROS_PER_SECOND, abbreviation_at, abbreviations, is_summer_at, offset_at, zone_names,
};
use twill_types::{Interval, Result, Type, Value};

use super::datetime::zone;
use crate::signature::Values;
use crate::{Context, Signature, TableFunction};

const FIELDS: [(&str, Type); 4] =
    [("name", Type::Text), ("abbrev", Type::Text), ("utc_offset", Type::INTERVAL), ("is_dst", Type::Bool)];

pub fn table_functions() -> Vec<TableFunction> {
    let signature = |name, fields: &[(&str, Type)]| Signature {
        name,
        params: Vec::new(),
        variadic: false,
        returns: Some(Type::record(fields.iter().copied())),
    };
    vec![
        TableFunction { signature: signature("pg_timezone_names", &FIELDS), body: names },
        TableFunction { signature: signature("pg_timezone_abbrevs", &FIELDS[1..]), body: abbreviated },
    ]
}

fn describe(abbreviation: String, seconds_east: i64, is_summer: bool) -> Vec<Value> {
    let offset = Interval { micros: seconds_east * MICROS_PER_SECOND, ..Interval::default() };
    vec![Value::text(abbreviation), Value::Interval(offset), Value::Bool(is_summer)]
}

fn names(_: &[Value], context: Context) -> Result<Values> {
    let now = context.environment.transaction_start;
    Ok(Box::new(zone_names().map(move |(name, zone)| {
        let rest = describe(abbreviation_at(&zone, now), offset_at(&zone, now), is_summer_at(&zone, now));
        Ok(Value::record([vec![Value::text(name)], rest].concat()))
    })))
}

fn abbreviated(_: &[Value], context: Context) -> Result<Values> {
    let all = abbreviations(zone(context), context.environment.transaction_start).into_iter();
    Ok(Box::new(
        all.map(|(word, seconds, is_summer)| Ok(Value::record(describe(word, seconds.into(), is_summer)))),
    ))
}
