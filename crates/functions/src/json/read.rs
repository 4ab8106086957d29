//! Finds and tests the parts of a JSON value.

use std::collections::HashSet;

use twill_types::json::{Kind, Node};
use twill_types::{Result, bail};

/// To look for more elements than this, an array is hashed.
const MOST_SCANS: usize = 8;

pub fn kind_name(node: Node) -> &'static str {
    ["null", "string", "number", "boolean", "array", "object"][node.kind() as usize]
}

pub fn of_kind<'a>(node: Node<'a>, kind: Kind, action: &str) -> Result<Node<'a>> {
    match node.kind() {
        own if own == kind => Ok(node),
        _ if node.is_scalar() => bail!(INVALID_PARAMETER_VALUE, "cannot {action} a scalar"),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot {action} an {}", kind_name(node)),
    }
}

pub fn elements(node: Node<'_>) -> Result<impl Iterator<Item = Node<'_>>> {
    of_kind(node, Kind::Array, "extract elements from").map(Node::elements)
}

pub fn members(node: Node<'_>) -> Result<Vec<(String, Node<'_>)>> {
    let object = of_kind(node, Kind::Object, "extract keys from")?;
    object.members().map(|(key, value)| Ok((key.text()?.into_owned(), value))).collect()
}

/// JSON's null becomes SQL's.
pub fn text(node: Option<Node>) -> Result<Option<String>> {
    node.filter(|node| node.kind() != Kind::Null).map(|node| Ok(node.text()?.into_owned())).transpose()
}

pub fn follow<'a, 'p>(start: Node<'a>, mut path: impl Iterator<Item = Option<&'p str>>) -> Option<Node<'a>> {
    path.try_fold(start, |node, step| match node.kind() {
        Kind::Array => node.element(step?.trim_ascii_start().parse::<i32>().ok()?.into()),
        _ => node.member(step?),
    })
}

pub fn has(node: Node, key: &str) -> bool {
    node.is_string(key) || node.only_member(key).is_some() || node.elements().any(|item| item.is_string(key))
}

/// At the top, and only there, an array also contains a bare scalar.
pub fn contains(outer: Node, inner: Node) -> bool {
    match outer.kind() {
        Kind::Array if inner.is_scalar() => outer.elements().any(|item| holds(item, inner)),
        _ => holds(outer, inner),
    }
}

fn holds(outer: Node, inner: Node) -> bool {
    match inner.kind() {
        kind if kind != outer.kind() => false,
        // Both have their keys in one order.
        Kind::Object => {
            let mut members = outer.members();
            inner.members().all(|(key, value)| {
                members.find(|(own, _)| own.0 == key.0).is_some_and(|(_, own)| holds(own, value))
            })
        }
        Kind::Array if inner.elements().nth(MOST_SCANS).is_none() => {
            inner.elements().all(|item| outer.elements().any(|own| holds(own, item)))
        }
        Kind::Array => {
            let (scalars, others): (Vec<_>, Vec<_>) = outer.elements().partition(|item| item.is_scalar());
            let scalars: HashSet<_> = scalars.into_iter().map(Node::sort_key).collect();
            // Items are often in the same order, so each search starts where the last one ended.
            let mut start = 0;
            inner.elements().all(|item| {
                if item.is_scalar() {
                    scalars.contains(&item.sort_key())
                } else {
                    let found =
                        (start..others.len()).chain(0..start).find(|place| holds(others[*place], item));
                    found.map(|place| start = place).is_some()
                }
            })
        }
        Kind::Number => without_zeros(outer.0) == without_zeros(inner.0),
        _ => outer.0 == inner.0,
    }
}

/// Equal canonical numbers differ only in the zeros that end a fraction.
fn without_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
