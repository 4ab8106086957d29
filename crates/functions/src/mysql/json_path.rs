//! MySQL's JSON paths: what they find in a document, and how they change one.

use twill_types::json::{self, Kind, Node};
use twill_types::{Result, check_size, error};

use super::moment::digits;

const MAX_STEPS: usize = 100;

enum Step {
    Member(String),
    AnyMember,
    /// A negative place counts from the end, where `last` is -1.
    Element(i64),
    Elements(i64, i64),
    /// `**`
    Descendants,
}

pub struct Path(Vec<Step>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Set,
    Insert,
    Replace,
    Append,
    Remove,
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.trim_ascii_start().strip_prefix(token).map(|after| *rest = after.trim_ascii_start()).is_some()
}

fn place(rest: &mut &str) -> Option<i64> {
    let number = |rest: &mut &str| digits(rest, 11).parse::<u32>().ok().map(i64::from);
    if eat(rest, "last") { Some(if eat(rest, "-") { -1 - number(rest)? } else { -1 }) } else { number(rest) }
}

fn step(rest: &mut &str) -> Option<Step> {
    if eat(rest, "**") {
        return rest.starts_with(['.', '[']).then_some(Step::Descendants);
    }
    if eat(rest, "[") {
        let first = if eat(rest, "*") { None } else { Some(place(rest)?) };
        let own = match first {
            None => Step::Elements(0, -1),
            Some(first) if eat(rest, "to") => Step::Elements(first, place(rest)?),
            Some(first) => Step::Element(first),
        };
        return eat(rest, "]").then_some(own);
    }
    if !eat(rest, ".") || eat(rest, "*") {
        return None;
    }
    let mut is_escaped = false;
    let mut ends_string = |own: char| {
        let ends = own == '"' && !is_escaped;
        is_escaped = own == '\\' && !is_escaped;
        ends
    };
    let end = match rest.strip_prefix('"') {
        Some(inside) => inside.find(&mut ends_string)? + 2,
        None => {
            rest.find(|own: char| !own.is_alphanumeric() && !matches!(own, '_' | '$')).unwrap_or(rest.len())
        }
    };
    let name;
    (name, *rest) = rest.split_at(end);
    match name.chars().next()? {
        '"' => Some(Step::Member(Node(&json::canonical(name).ok()?).text().ok()?.into_owned())),
        first => (!first.is_ascii_digit()).then(|| Step::Member(name.to_owned())),
    }
}

/// Anything but an array counts as one that holds it alone.
pub fn as_elements(node: Node<'_>) -> Vec<Node<'_>> {
    if node.kind() == Kind::Array { node.elements().collect() } else { vec![node] }
}

pub fn children(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    node.elements().chain(node.members().map(|(_, value)| value))
}

pub fn members(node: Node<'_>) -> Result<Vec<(String, String)>> {
    node.members().map(|(key, value)| Ok((key.text()?.into_owned(), value.0.to_owned()))).collect()
}

fn add_descendants<'a>(node: Node<'a>, all: &mut Vec<Node<'a>>) {
    all.push(node);
    children(node).for_each(|child| add_descendants(child, all));
}

impl Path {
    pub fn parse(text: &str) -> Result<Self> {
        let (rest, mut steps) = (&mut { text }, Vec::new());
        let mut is_valid = eat(rest, "$");
        while is_valid && !rest.trim_ascii().is_empty() {
            let own = if eat(rest, ".*") { Some(Step::AnyMember) } else { step(rest) };
            is_valid = own.is_some() && steps.len() < MAX_STEPS;
            steps.extend(own);
        }
        let position = text.len() - rest.len();
        let invalid = || {
            error!(
                INVALID_TEXT,
                "Invalid JSON path expression. The error is around character position {position}."
            )
        };
        is_valid.then_some(Self(steps)).ok_or_else(|| invalid().number(3143))
    }

    /// One that names at most one value.
    pub fn parse_single(text: &str) -> Result<Self> {
        let fault = || {
            error!(
                INVALID_TEXT,
                "In this situation, path expressions may not contain the * and ** tokens or an array range."
            )
        };
        Some(Self::parse(text)?).filter(Self::is_single).ok_or_else(|| fault().number(3149))
    }

    pub fn is_single(&self) -> bool {
        self.0.iter().all(|own| matches!(own, Step::Member(_) | Step::Element(_)))
    }

    pub fn find<'a>(&self, root: Node<'a>) -> Vec<Node<'a>> {
        let mut found = vec![root];
        for step in &self.0 {
            let mut next = Vec::new();
            for node in found {
                match *step {
                    Step::Member(ref name) => next.extend(node.only_member(name)),
                    Step::AnyMember => next.extend(node.members().map(|(_, value)| value)),
                    Step::Element(place) if node.kind() == Kind::Array => next.extend(node.element(place)),
                    Step::Element(place) => next.extend(matches!(place, 0 | -1).then_some(node)),
                    Step::Elements(first, last) => {
                        let count = node.elements().count() as i64;
                        let [first, last] = [first, last].map(|own| if own < 0 { own + count } else { own });
                        next.extend(
                            (0..)
                                .zip(node.elements())
                                .filter(|(at, _)| (first..=last).contains(at))
                                .map(|(_, own)| own),
                        );
                    }
                    Step::Descendants => add_descendants(node, &mut next),
                }
            }
            if !self.is_single() {
                let mut seen = std::collections::HashSet::new();
                next.retain(|own| seen.insert(own.0.as_ptr()));
            }
            found = next;
        }
        found
    }

    /// Where the path leads nowhere, the document stays as it is.
    pub fn change(mut self, root: Node, change: Change, new: &str) -> Result<String> {
        check_size(root.0.len() + new.len())?;
        let Some(last) = self.0.pop() else {
            return match change {
                Change::Remove => {
                    Err(error!(INVALID_TEXT, "The path expression '$' is not allowed in this context.")
                        .number(3153))
                }
                _ => Ok(changed(root, change, new)),
            };
        };
        let Some(parent) = self.find(root).pop() else { return Ok(root.0.to_owned()) };
        let adds = matches!(change, Change::Set | Change::Insert);
        let text = match &last {
            Step::Member(name) if parent.kind() == Kind::Object => {
                let mut all = members(parent)?;
                all.retain(|(key, _)| key != name);
                match parent.only_member(name) {
                    Some(old) if change != Change::Remove => {
                        all.push((name.clone(), changed(old, change, new)))
                    }
                    None if adds => all.push((name.clone(), new.to_owned())),
                    _ => {}
                }
                json::object(all)
            }
            &Step::Element(place) => {
                let (old, is_array) = (as_elements(parent), parent.kind() == Kind::Array);
                let mut all: Vec<_> = old.iter().map(|own| own.0.to_owned()).collect();
                match usize::try_from(if place < 0 { place + old.len() as i64 } else { place }) {
                    Ok(0) if !is_array => return Ok(spliced(root, parent, &changed(parent, change, new))),
                    Ok(at) if at < old.len() && change == Change::Remove => _ = all.remove(at),
                    Ok(at) if at < old.len() => all[at] = changed(old[at], change, new),
                    at if adds => all.insert(at.map_or(0, |_| old.len()), new.to_owned()),
                    _ => return Ok(root.0.to_owned()),
                }
                json::array(all.iter().map(String::as_str))
            }
            _ => return Ok(root.0.to_owned()),
        };
        Ok(spliced(root, parent, &text))
    }
}

fn changed(old: Node, change: Change, new: &str) -> String {
    match change {
        Change::Set | Change::Replace => new.to_owned(),
        Change::Append => json::array(as_elements(old).iter().map(|own| own.0).chain([new])),
        Change::Insert | Change::Remove => old.0.to_owned(),
    }
}

/// `part` is a slice of the root's own text.
fn spliced(root: Node, part: Node, new: &str) -> String {
    let start = part.0.as_ptr().addr() - root.0.as_ptr().addr();
    [&root.0[..start], new, &root.0[start + part.0.len()..]].concat()
}
