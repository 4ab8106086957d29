//! Finds and tests the parts of a JSON value.

use std::collections::{HashMap, HashSet};

use twill_types::json::{Kind, Node};
use twill_types::{Result, bail};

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
    node.is_string(key) || node.member(key).is_some() || node.elements().any(|item| item.is_string(key))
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
        Kind::Object => {
            let members: HashMap<_, _> = outer.members().map(|(key, value)| (key.0, value)).collect();
            inner.members().all(|(key, value)| members.get(key.0).is_some_and(|own| holds(*own, value)))
        }
        Kind::Array => {
            let (scalars, others): (Vec<_>, Vec<_>) = outer.elements().partition(|item| item.is_scalar());
            let scalars: HashSet<_> = scalars.into_iter().map(Node::sort_key).collect();
            inner.elements().all(|item| {
                if item.is_scalar() {
                    scalars.contains(&item.sort_key())
                } else {
                    others.iter().any(|own| holds(*own, item))
                }
            })
        }
        kind => outer.0 == inner.0 || (kind == Kind::Number && outer.sort_key() == inner.sort_key()),
    }
}
