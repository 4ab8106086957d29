//! Makes JSON arrays and objects, spaced as PostgreSQL's `json` functions space them.

use std::collections::HashSet;

use twill_types::json::{self, Node};
use twill_types::{Result, Value, bail, check_size};

use crate::define::Elements;

fn or_null(value: &Value) -> &str {
    if value.is_null() { "null" } else { value.as_str() }
}

/// Takes JSON texts, and NULLs.
pub fn joined_array(values: &[Value], separator: &str) -> Result<String> {
    let parts: Vec<_> = values.iter().map(or_null).collect();
    check_size(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(format!("[{}]", parts.join(separator)))
}

/// Takes keys and values in turn. `padding` goes inside the braces.
pub fn joined_object(values: &[Value], padding: &str, is_binary: bool) -> Result<String> {
    let (pairs, []) = values.as_chunks() else {
        bail!(INVALID_PARAMETER_VALUE, "argument list must have even number of elements");
    };
    let mut out = format!("{{{padding}");
    for (place, [key, value]) in pairs.iter().enumerate() {
        match key {
            Value::Null if is_binary => bail!(INVALID_PARAMETER_VALUE, "key must not be null"),
            Value::Null => bail!(NULL_NOT_ALLOWED, "null value not allowed for object key"),
            _ => out.push_str(if place > 0 { ", " } else { "" }),
        }
        json::write_string(&json::to_key(Node::new(key.as_str()).0)?, &mut out);
        check_size(out.len() + or_null(value).len())?;
        out.extend([" : ", or_null(value)]);
    }
    Ok(out + padding + "}")
}

pub fn without_nulls(values: &[Value]) -> Vec<Value> {
    values.iter().filter(|value| !value.is_null()).cloned().collect()
}

/// What an object's builder does beyond joining.
#[derive(Clone, Copy)]
pub struct Members {
    /// Leaves out a member whose value is NULL.
    pub is_strict: bool,
    pub is_unique: bool,
    pub is_binary: bool,
}

impl Members {
    /// Takes keys and values in turn. A member that is left out still counts as a duplicate.
    pub fn join(self, values: &[Value], padding: &str) -> Result<String> {
        let mut keys = HashSet::new();
        for key in values.iter().step_by(2).filter(|key| self.is_unique && !key.is_null()) {
            if !keys.insert(json::to_key(Node::new(key.as_str()).0)?) {
                bail!(DUPLICATE_JSON_KEY, "duplicate JSON object key value: {}", key.as_str());
            }
        }
        let kept = values.chunks(2).filter(|pair| !self.is_strict || pair[0].is_null() || !pair[1].is_null());
        joined_object(&kept.flatten().cloned().collect::<Vec<_>>(), padding, self.is_binary)
    }
}

/// At every depth.
pub fn has_unique_keys(node: Node) -> bool {
    let mut keys = HashSet::new();
    node.elements().all(has_unique_keys)
        && node
            .members()
            .all(|(key, value)| keys.insert(key.text().unwrap_or(key.0.into())) && has_unique_keys(value))
}

pub fn check_unique(node: Node) -> Result<()> {
    if has_unique_keys(node) { Ok(()) } else { bail!(DUPLICATE_JSON_KEY, "duplicate JSON object key value") }
}

fn of_texts<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Result<String> {
    let quoted = |text: &str| Value::text(json::quote(text));
    joined_object(&texts.map(|text| text.map_or(Value::Null, quoted)).collect::<Vec<_>>(), "", false)
}

pub fn of_pairs(pairs: &Elements<&str>) -> Result<String> {
    match pairs.0.dimensions[..] {
        [] | [_] if pairs.0.items.len().is_multiple_of(2) => of_texts(pairs.iter()),
        [_, inner] if inner.length == 2 => of_texts(pairs.iter()),
        _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns, or an even number of elements"),
    }
}

pub fn of_lists<'a>(keys: &Elements<'a, &'a str>, values: &Elements<'a, &'a str>) -> Result<String> {
    if keys.0.dimensions.len().max(values.0.dimensions.len()) > 1
        || keys.0.items.len() != values.0.items.len()
    {
        bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
    }
    of_texts(keys.iter().zip(values.iter()).flat_map(<[_; 2]>::from))
}
