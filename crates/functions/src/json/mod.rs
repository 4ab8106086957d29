//! Functions on `json` and `jsonb`. Both are held as text, so most bodies serve both.

mod build;
mod edit;
pub mod path;
mod populate;
mod read;

pub use build::{Members, check_unique, has_unique_keys, joined_array, joined_object, without_nulls};
pub use edit::assign;

use twill_types::json::{self, Kind, Node};
use twill_types::{Result, Type, Value, bail};

use crate::define::{Binary, Elements, Json, JsonText, Jsonb, Rest, Textual, Typed, define};
use crate::series::{listed, table_functions};
use crate::{Function, TableFunction, to_json};

fn binary(node: Node) -> Jsonb {
    Jsonb(node.0.to_owned())
}

fn textual(node: Node) -> JsonText {
    JsonText(node.0.to_owned())
}

/// What reads either type. `$same` makes a result of the argument's type.
macro_rules! readers {
    ($input:ident, $output:ty, $same:ident, $type_of:literal, $length:literal, $path:literal, $path_text:literal, $field:literal, $field_text:literal, $element:literal, $element_text:literal) => {
        define! {
            "->" | $field(value: $input, key: &str) -> Option<$output> = value.member(key).map($same);
            "->" | $element(value: $input, index: i32) -> Option<$output> = value.element(index).map($same);
            "->>" | $field_text(value: $input, key: &str) -> Option<String> = read::text(value.member(key))?;
            "->>" | $element_text(value: $input, index: i32) -> Option<String> = read::text(value.element(index))?;
            "#>"(value: $input, path: Elements<&str>) -> Option<$output> = read::follow(value.0, path.iter()).map($same);
            "#>>"(value: $input, path: Elements<&str>) -> Option<String> = read::text(read::follow(value.0, path.iter()))?;
            $path(value: Option<$input>, path: Rest<&str>) -> Option<$output> =
                value.and_then(|value| read::follow(value.0, path.iter())).map($same);
            $path_text(value: Option<$input>, path: Rest<&str>) -> Option<String> =
                read::text(value.and_then(|value| read::follow(value.0, path.iter())))?;
            $type_of(value: $input) -> &str = read::kind_name(value.0);
            $length(value: $input) -> i32 = read::of_kind(value.0, Kind::Array, "get array length of")?.elements().count() as i32;
        }
    };
}

impl<'a> Textual<'a> {
    fn member(&self, key: &str) -> Option<Node<'a>> {
        self.0.member(key)
    }

    fn element(&self, index: i32) -> Option<Node<'a>> {
        self.0.element(index.into())
    }
}

impl<'a> Binary<'a> {
    fn member(&self, key: &str) -> Option<Node<'a>> {
        self.0.only_member(key)
    }

    /// Here a scalar is its own only element.
    fn element(&self, index: i32) -> Option<Node<'a>> {
        if self.0.is_scalar() {
            matches!(index, 0 | -1).then_some(self.0)
        } else {
            self.0.element(index.into())
        }
    }
}

pub fn functions() -> Vec<Function> {
    let own = define! {
        "to_json"(value: Typed) [Stable context] -> Option<JsonText> = converted(value, false, context);
        "to_jsonb"(value: Json) -> Jsonb = canonical(value.0)?;
        "row_to_json"(row: Typed) [Stable context] -> Option<JsonText> = converted(a_row(row)?, false, context);
        "row_to_json"(row: Typed, pretty: bool) [Stable context] -> Option<JsonText> = converted(a_row(row)?, pretty, context);
        "array_to_json"(array: Typed) [Stable context] -> Option<JsonText> = converted(an_array(array)?, false, context);
        "array_to_json"(array: Typed, pretty: bool) [Stable context] -> Option<JsonText> = converted(an_array(array)?, pretty, context);
        "json_build_array"() -> JsonText = JsonText(joined_array(&[], "")?);
        "json_build_array"(values: Rest<Json>) -> JsonText = JsonText(joined_array(values.0, ", ")?);
        "jsonb_build_array"() -> Jsonb = canonical("[]")?;
        "jsonb_build_array"(values: Rest<Json>) -> Jsonb = canonical(&joined_array(values.0, ",")?)?;
        "json_build_object"() -> JsonText = JsonText(joined_object(&[], "", false)?);
        "json_build_object"(values: Rest<Json>) -> JsonText = JsonText(joined_object(values.0, "", false)?);
        "jsonb_build_object"() -> Jsonb = canonical("{}")?;
        "jsonb_build_object"(values: Rest<Json>) -> Jsonb = canonical(&joined_object(values.0, "", true)?)?;
        "json_object"(pairs: Elements<&str>) -> JsonText = JsonText(build::of_pairs(&pairs)?);
        "json_object"(keys: Elements<&str>, values: Elements<&str>) -> JsonText = JsonText(build::of_lists(&keys, &values)?);
        "jsonb_object"(pairs: Elements<&str>) -> Jsonb = canonical(&build::of_pairs(&pairs)?)?;
        "jsonb_object"(keys: Elements<&str>, values: Elements<&str>) -> Jsonb = canonical(&build::of_lists(&keys, &values)?)?;

        "@>" | "jsonb_contains"(a: Binary, b: Binary) -> bool = read::contains(a.0, b.0);
        "<@" | "jsonb_contained"(a: Binary, b: Binary) -> bool = read::contains(b.0, a.0);
        "?" | "jsonb_exists"(value: Binary, key: &str) -> bool = read::has(value.0, key);
        "?|" | "jsonb_exists_any"(value: Binary, keys: Elements<&str>) -> bool = keys.iter().flatten().any(|key| read::has(value.0, key));
        "?&" | "jsonb_exists_all"(value: Binary, keys: Elements<&str>) -> bool = keys.iter().flatten().all(|key| read::has(value.0, key));

        "||" | "jsonb_concat"(a: Binary, b: Binary) -> Jsonb = Jsonb(edit::concatenate(a.0, b.0)?);
        "-" | "jsonb_delete"(value: Binary, key: &str) -> Jsonb = Jsonb(edit::without_keys(value.0, &[key])?);
        "-" | "jsonb_delete"(value: Binary, keys: Elements<&str>) -> Jsonb =
            Jsonb(edit::without_keys(value.0, &keys.iter().flatten().collect::<Vec<_>>())?);
        "-" | "jsonb_delete"(value: Binary, index: i32) -> Jsonb = {
            let array = read::of_kind(value.0, Kind::Array, "delete by index from")?;
            Jsonb(edit::at_path(array, &[Some(&index.to_string())], edit::Change::Delete)?)
        };
        "#-" | "jsonb_delete_path"(value: Binary, path: Elements<&str>) -> Jsonb = changed(value, &path, edit::Change::Delete)?;
        "jsonb_set"(value: Binary, path: Elements<&str>, new: Binary) -> Jsonb =
            changed(value, &path, edit::Change::Set { new: new.0, creates: true })?;
        "jsonb_set"(value: Binary, path: Elements<&str>, new: Binary, creates: bool) -> Jsonb =
            changed(value, &path, edit::Change::Set { new: new.0, creates })?;
        "jsonb_set_lax"(value: Option<Binary>, path: Option<Elements<&str>>, new: Option<Binary>, creates: Option<bool>, treatment: Option<&str>)
            -> Option<Jsonb> = match (value, path, creates) {
            (Some(value), Some(path), Some(creates)) => Some(set_lax(value, &path, new, creates, treatment)?),
            _ => None,
        };
        "jsonb_insert"(value: Binary, path: Elements<&str>, new: Binary) -> Jsonb =
            changed(value, &path, edit::Change::Insert { new: new.0, after: false })?;
        "jsonb_insert"(value: Binary, path: Elements<&str>, new: Binary, after: bool) -> Jsonb =
            changed(value, &path, edit::Change::Insert { new: new.0, after })?;
        "json_strip_nulls"(value: Textual) -> JsonText = JsonText(edit::without_nulls(value.0, false));
        "json_strip_nulls"(value: Textual, in_arrays: bool) -> JsonText = JsonText(edit::without_nulls(value.0, in_arrays));
        "jsonb_strip_nulls"(value: Binary) -> Jsonb = canonical(&edit::without_nulls(value.0, false))?;
        "jsonb_strip_nulls"(value: Binary, in_arrays: bool) -> Jsonb = canonical(&edit::without_nulls(value.0, in_arrays))?;
        "jsonb_pretty"(value: Binary) -> String = edit::pretty(value.0, "\n")?;

        "json_populate_record"(base: Typed, value: Option<Textual>) [Stable context] -> Value =
            populate::record(base, value.map(|value| value.0), context.environment)?;
        "jsonb_populate_record"(base: Typed, value: Option<Binary>) [Stable context] -> Value =
            populate::record(base, value.map(|value| value.0), context.environment)?;
        "jsonb_populate_record_valid"(base: Typed, value: Option<Binary>) [Stable context] -> bool = {
            populate::record(base, None, context.environment)?;
            populate::record(base, value.map(|value| value.0), context.environment).is_ok()
        };
    };
    let lists = [
        own,
        path::functions(),
        readers!(
            Textual,
            JsonText,
            textual,
            "json_typeof",
            "json_array_length",
            "json_extract_path",
            "json_extract_path_text",
            "json_object_field",
            "json_object_field_text",
            "json_array_element",
            "json_array_element_text"
        ),
        readers!(
            Binary,
            Jsonb,
            binary,
            "jsonb_typeof",
            "jsonb_array_length",
            "jsonb_extract_path",
            "jsonb_extract_path_text",
            "jsonb_object_field",
            "jsonb_object_field_text",
            "jsonb_array_element",
            "jsonb_array_element_text"
        ),
    ];
    lists.into_iter().flatten().collect()
}

macro_rules! expanders {
    ($input:ident, $output:ty, $same:ident, $elements:literal, $texts:literal, $keys:literal, $each:literal, $each_text:literal, $records:literal) => {
        table_functions! {
            $elements(value: $input) -> $output = listed(read::elements(value.0)?.map($same));
            $texts(value: $input) -> String =
                listed(read::elements(value.0)?.map(|item| read::text(Some(item))).collect::<Result<Vec<_>>>()?);
            $keys(value: $input) -> String = listed(read::members(value.0)?.into_iter().map(|(key, _)| key));
            $each(value: $input) -> $output = listed(read::members(value.0)?.into_iter().map(|(key, own)| pair(key, $same(own))));
            $each_text(value: $input) -> String = {
                let pairs = read::members(value.0)?.into_iter().map(|(key, own)| Ok(pair(key, read::text(Some(own))?)));
                listed(pairs.collect::<Result<Vec<_>>>()?)
            };
            $records(base: Typed, value: $input) [context] -> Value = {
                populate::record(base, None, context.environment)?;
                let rows = read::elements(value.0)?.map(|item| populate::record(base, Some(item), context.environment));
                listed(rows.collect::<Result<Vec<_>>>()?)
            };
        }
    };
}

pub fn table_functions() -> Vec<TableFunction> {
    let lists = [
        path::table_functions(),
        expanders!(
            Textual,
            JsonText,
            textual,
            "json_array_elements",
            "json_array_elements_text",
            "json_object_keys",
            "json_each",
            "json_each_text",
            "json_populate_recordset"
        ),
        expanders!(
            Binary,
            Jsonb,
            binary,
            "jsonb_array_elements",
            "jsonb_array_elements_text",
            "jsonb_object_keys",
            "jsonb_each",
            "jsonb_each_text",
            "jsonb_populate_recordset"
        ),
    ];
    let mut all: Vec<_> = lists.into_iter().flatten().collect();
    for function in all.iter_mut().filter(|function| function.signature.name.contains("_each")) {
        let returns = &mut function.signature.returns;
        *returns = returns.map(|value| Type::record([("key", Type::Text), ("value", value)]));
    }
    all
}

fn pair(key: String, value: impl crate::define::Output) -> Value {
    Value::record(vec![Value::text(key), value.into_value()])
}

pub fn canonical(text: &str) -> Result<Jsonb> {
    json::canonical(text).map(Jsonb)
}

fn changed(value: Binary, path: &Elements<&str>, change: edit::Change) -> Result<Jsonb> {
    if path.0.dimensions.len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    if value.0.is_scalar() {
        bail!(INVALID_PARAMETER_VALUE, "cannot change a path in a scalar");
    }
    // Reading it again holds the result to the limit on depth.
    canonical(&edit::at_path(value.0, &path.iter().collect::<Vec<_>>(), change)?)
}

fn set_lax(
    value: Binary,
    path: &Elements<&str>,
    new: Option<Binary>,
    creates: bool,
    treatment: Option<&str>,
) -> Result<Jsonb> {
    let change = match (new, treatment) {
        (Some(new), Some(_)) => edit::Change::Set { new: new.0, creates },
        (None, Some("use_json_null")) => edit::Change::Set { new: Node("null"), creates },
        (None, Some("delete_key")) => edit::Change::Delete,
        (None, Some("return_target")) => return Ok(binary(value.0)),
        (None, Some("raise_exception")) => bail!(NULL_NOT_ALLOWED, "JSON value must not be null"),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \"raise_exception\""
        ),
    };
    changed(value, path, change)
}

fn a_row(value: Typed) -> Result<Typed> {
    match value.1 {
        Type::Record(_) => Ok(value),
        other => bail!(UNDEFINED_FUNCTION, "function row_to_json({other}) does not exist"),
    }
}

fn an_array(value: Typed) -> Result<Typed> {
    match value.1.element() {
        Some(_) => Ok(value),
        None => bail!(UNDEFINED_FUNCTION, "function array_to_json({}) does not exist", value.1),
    }
}

fn converted(Typed(value, ty): Typed, pretty: bool, context: crate::Context) -> Option<JsonText> {
    let mut out = String::new();
    to_json::write(value, ty, &context.environment.style, if pretty { ",\n " } else { "," }, &mut out);
    (!value.is_null()).then_some(JsonText(out))
}
