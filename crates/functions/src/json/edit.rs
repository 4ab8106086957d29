//! Makes changed copies of JSON values.

use twill_types::json::{self, Kind, Node};
use twill_types::{Result, bail, check_size, error};

use super::read::members;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Delete,
    Set { new: Node<'a>, creates: bool },
    Insert { new: Node<'a>, after: bool },
}

fn owned_members(node: Node) -> Result<Vec<(String, String)>> {
    Ok(members(node)?.into_iter().map(|(key, value)| (key, value.0.to_owned())).collect())
}

/// Two objects merge. Anything else is joined as an array.
pub fn concatenate(a: Node, b: Node) -> Result<String> {
    check_size(a.0.len() + b.0.len())?;
    if a.kind() == Kind::Object && b.kind() == Kind::Object {
        return Ok(json::object([owned_members(a)?, owned_members(b)?].concat()));
    }
    let items = [a, b]
        .into_iter()
        .flat_map(|node| node.elements().chain((node.kind() != Kind::Array).then_some(node)));
    Ok(json::array(items.map(|item| item.0)))
}

pub fn without_keys(node: Node, keys: &[&str]) -> Result<String> {
    Ok(match node.kind() {
        Kind::Object => json::object(
            owned_members(node)?.into_iter().filter(|(key, _)| !keys.contains(&&**key)).collect(),
        ),
        Kind::Array => json::array(
            node.elements().filter(|item| !keys.iter().any(|key| item.is_string(key))).map(|item| item.0),
        ),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    })
}

/// Nothing changes unless all steps but the last exist.
pub fn at_path(node: Node, path: &[Option<&str>], change: Change) -> Result<String> {
    let Some((step, rest)) = path.split_first() else { return Ok(node.0.to_owned()) };
    let step = step.ok_or_else(|| error!(NULL_NOT_ALLOWED, "a path element is null"))?;
    if node.kind() == Kind::Object {
        let mut all = owned_members(node)?;
        match (all.iter().position(|(key, _)| key == step), rest, change) {
            (Some(place), [_, ..], _) => all[place].1 = at_path(Node(&all[place].1), rest, change)?,
            (Some(place), [], Change::Delete) => _ = all.remove(place),
            (Some(place), [], Change::Set { new, .. }) => all[place].1 = new.0.to_owned(),
            (Some(_), [], Change::Insert { .. }) => {
                bail!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
            }
            (None, [], Change::Set { new, creates: true } | Change::Insert { new, .. }) => {
                all.push((step.to_owned(), new.0.to_owned()))
            }
            (None, ..) => {}
        }
        return Ok(json::object(all));
    }
    let mut all: Vec<_> = node.elements().map(|item| item.0.to_owned()).collect();
    if node.is_scalar()
        || (node.0 == "[]" && matches!(change, Change::Delete | Change::Set { creates: false, .. }))
    {
        return Ok(node.0.to_owned());
    }
    let index = step
        .trim_ascii_start()
        .parse::<i32>()
        .map_err(|_| error!(INVALID_TEXT, "path element is not an integer: \"{step}\""))?;
    let place =
        if index < 0 { all.len().checked_sub(index.unsigned_abs() as usize) } else { Some(index as usize) };
    match (place.filter(|place| *place < all.len()), rest, change) {
        (Some(place), [_, ..], _) => all[place] = at_path(Node(&all[place]), rest, change)?,
        (Some(place), [], Change::Delete) => _ = all.remove(place),
        (Some(place), [], Change::Set { new, .. }) => all[place] = new.0.to_owned(),
        (Some(place), [], Change::Insert { new, after }) => {
            all.insert(place + usize::from(after), new.0.to_owned())
        }
        (None, [], Change::Set { new, creates: true } | Change::Insert { new, .. }) => {
            all.insert(if index < 0 { 0 } else { all.len() }, new.0.to_owned())
        }
        (None, ..) => {}
    }
    Ok(json::array(all.iter().map(String::as_str)))
}

/// Sets what subscripts name. It makes the containers on the way, and fills an array's gaps with nulls.
pub fn assign(node: Option<Node>, path: &[&str], new: Node) -> Result<String> {
    let Some((step, rest)) = path.split_first() else { return Ok(new.0.to_owned()) };
    let index = step.trim_ascii_start().parse::<i32>();
    let container = node.unwrap_or(Node(if index.is_ok() { "[]" } else { "{}" }));
    if container.is_scalar() {
        return Err(error!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
            .detail("The path assumes key is a composite object, but it is a scalar value."));
    }
    if container.kind() == Kind::Object {
        let mut all = owned_members(container)?;
        all.push(((*step).to_owned(), assign(container.member(step), rest, new)?));
        return Ok(json::object(all));
    }
    let index = index.map_err(|_| error!(INVALID_TEXT, "path element is not an integer: \"{step}\""))?;
    let mut all: Vec<_> = container.elements().map(|item| item.0).collect();
    let place = match usize::try_from(index) {
        Ok(place) => place,
        Err(_) if node.is_none() => 0,
        Err(_) => (all.len().checked_sub(index.unsigned_abs() as usize))
            .ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "path element is out of range: {index}"))?,
    };
    let item = assign(all.get(place).map(|old| Node(old)), rest, new)?;
    check_size(place * size_of::<&str>() + item.len())?;
    all.resize(all.len().max(place + 1), "null");
    all[place] = &item;
    Ok(json::array(all))
}

pub fn without_nulls(node: Node, in_arrays: bool) -> String {
    let elements = node.elements().filter(|item| !in_arrays || item.kind() != Kind::Null);
    let members = node.members().filter(|(_, value)| value.kind() != Kind::Null);
    let parts = elements.map(|item| without_nulls(item, in_arrays));
    let parts =
        parts.chain(members.map(|(key, value)| format!("{}:{}", key.0, without_nulls(value, in_arrays))));
    enclosed(node, &parts.collect::<Vec<_>>().join(","))
}

/// `line` starts a new line at the value's own depth.
pub fn pretty(node: Node, line: &str) -> Result<String> {
    let (inner, mut out) = (format!("{line}    "), String::new());
    let members = node.members().map(|(key, value)| (format!("{}: ", key.0), value));
    for (label, value) in node.elements().map(|item| (String::new(), item)).chain(members) {
        out.extend([if out.is_empty() { "" } else { "," }, &inner, &label, &pretty(value, &inner)?]);
        check_size(out.len())?;
    }
    Ok(enclosed(node, &(out + line)))
}

/// A container with a new inside. A scalar stays as it is.
fn enclosed(node: Node, inside: &str) -> String {
    match node.kind() {
        Kind::Array => format!("[{inside}]"),
        Kind::Object => format!("{{{inside}}}"),
        _ => node.0.to_owned(),
    }
}
