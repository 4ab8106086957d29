//! Aggregates that make JSON arrays and objects.

use twill_types::{Result, Value};

use super::aggregates;
use super::collect::Kept;
use crate::Aggregate;
use crate::define::{Json, JsonText, Jsonb};
use crate::json::{Members, canonical, joined_array, without_nulls};

macro_rules! objects {
    ($json:literal, $jsonb:literal, strict: $is_strict:literal, unique: $is_unique:literal) => {
        aggregates! {
            $json(Option<Json>, Option<Json>) -> JsonText = |all: Kept| {
                let members = Members { is_strict: $is_strict, is_unique: $is_unique, is_binary: false };
                all.values().map(|pairs| members.join(pairs, " ")).transpose()?.map(JsonText)
            };
            $jsonb(Option<Json>, Option<Json>) -> Jsonb = |all: Kept| {
                let members = Members { is_strict: $is_strict, is_unique: $is_unique, is_binary: true };
                all.values().map(|pairs| canonical(&members.join(pairs, "")?)).transpose()?
            };
        }
    };
}

pub fn all() -> Vec<Aggregate> {
    let lists = [
        aggregates! {
            "json_agg"(Option<Json>, bool) -> JsonText = |all: Kept| all.values().map(|pairs| array(pairs, false)).transpose()?;
            "json_agg_strict"(Option<Json>, bool) -> JsonText = |all: Kept| all.values().map(|pairs| array(pairs, true)).transpose()?;
            "jsonb_agg"(Option<Json>) -> Jsonb = |all: Kept| all.values().map(|items| canonical(&joined_array(items, ",")?)).transpose()?;
            "jsonb_agg_strict"(Option<Json>) -> Jsonb = |all: Kept|
                all.values().map(|items| canonical(&joined_array(&without_nulls(items), ",")?)).transpose()?;
        },
        objects!("json_object_agg", "jsonb_object_agg", strict: false, unique: false),
        objects!("json_object_agg_strict", "jsonb_object_agg_strict", strict: true, unique: false),
        objects!("json_object_agg_unique", "jsonb_object_agg_unique", strict: false, unique: true),
        objects!("json_object_agg_unique_strict", "jsonb_object_agg_unique_strict", strict: true, unique: true),
    ];
    lists.into_iter().flatten().collect()
}

/// The binder adds to each value whether it is a row or an array, which get a line each.
fn array(pairs: &[Value], is_strict: bool) -> Result<JsonText> {
    let items: Vec<_> =
        pairs.iter().step_by(2).filter(|item| !is_strict || !item.is_null()).cloned().collect();
    joined_array(&items, if pairs[1].is_true() { ", \n " } else { ", " }).map(JsonText)
}
