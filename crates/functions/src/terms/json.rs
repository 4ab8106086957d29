//! The terms of `jsonb`. A scalar's term is a hash of it and of the keys that lead to it. Arrays on the
//! way leave no mark, so the term is the same however lax mode or containment reaches the scalar.

use twill_types::json::{Node, quote};
use twill_types::json_path::{Predicate, Step, Term as Path};
use twill_types::{Result, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Search, Term, shortened};
use crate::json::path::compile;

/// A hash of the keys that lead somewhere.
#[derive(Clone, Copy, Default)]
struct Place(u64);

impl Place {
    /// Takes the key as canonical JSON.
    fn under(self, key: &str) -> Self {
        Self(xxh3_64_with_seed(key.as_bytes(), self.0))
    }

    fn holding(self, scalar: Node) -> Term {
        [&[0][..], &xxh3_64_with_seed(&scalar.sort_key(), self.0).to_be_bytes()].concat()
    }

    fn add_scalars(self, node: Node, out: &mut Vec<Term>) {
        out.extend(node.is_scalar().then(|| self.holding(node)));
        node.elements().for_each(|item| self.add_scalars(item, out));
        node.members().for_each(|(key, value)| self.under(key.0).add_scalars(value, out));
    }
}

/// Takes canonical JSON, whose quote keeps it apart from the terms of scalars.
fn key_term(key: &str) -> Term {
    shortened(key.into())
}

pub fn terms(node: Node, has_keys: bool) -> Vec<Term> {
    let mut terms = Vec::new();
    Place::default().add_scalars(node, &mut terms);
    if has_keys {
        let top = node.members().map(|(key, _)| key).chain(node.elements()).chain([node]);
        terms.extend(top.filter(|own| own.0.starts_with('"')).map(|own| key_term(own.0)));
    }
    terms
}

pub fn search(operator: &str, other: &Value, has_keys: bool) -> Result<Search> {
    let key = |key: &Value| Search::Term(key_term(&quote(key.as_str())));
    let keys = || other.as_list().items.iter().filter(|own| !own.is_null()).map(key);
    Ok(match operator {
        "?" => key(other),
        "?|" => Search::any(keys()),
        "?&" => Search::all(keys()),
        // A key is seldom rarer than the scalars under it.
        "@>" => match terms(other.as_json(), false) {
            none if none.is_empty() => {
                Search::all(terms(other.as_json(), has_keys).into_iter().map(Search::Term))
            }
            scalars => Search::all(scalars.into_iter().map(Search::Term)),
        },
        "@?" => reach(&compile(other.as_str())?.term, None).1,
        _ => match &compile(other.as_str())?.term {
            Path::Predicate(predicate) => holds(predicate, None),
            path => equals(path, None, Node("true")),
        },
    })
}

/// Where a path's items are, if that is known, and what a document has if the path finds any.
/// `current` is where `@` is.
fn reach(path: &Path, current: Option<Place>) -> (Option<Place>, Search) {
    match path {
        Path::Root => (Some(Place::default()), Search::EVERYTHING),
        Path::Current => (current, Search::EVERYTHING),
        Path::Path(start, steps) => {
            let (mut place, first) = reach(start, current);
            let mut needs = vec![first];
            for step in steps {
                match step {
                    Step::Key(key) => place = place.map(|place| place.under(&quote(key))),
                    Step::AnyElement | Step::Elements(_) => {}
                    Step::Filter(condition) => needs.push(holds(condition, place)),
                    _ => place = None,
                }
            }
            (place, Search::all(needs))
        }
        _ => (None, Search::EVERYTHING),
    }
}

fn equals(path: &Path, current: Option<Place>, scalar: Node) -> Search {
    let (place, needs) = reach(path, current);
    Search::all(place.map(|place| Search::Term(place.holding(scalar))).into_iter().chain([needs]))
}

/// What a document has if the predicate is true.
fn holds(predicate: &Predicate, current: Option<Place>) -> Search {
    match predicate {
        Predicate::And(pair) => Search::all(pair.iter().map(|part| holds(part, current))),
        Predicate::Or(pair) => Search::any(pair.iter().map(|part| holds(part, current))),
        Predicate::Exists(path) => reach(path, current).1,
        Predicate::Compare("==", [path, Path::Literal(scalar)] | [Path::Literal(scalar), path]) => {
            equals(path, current, Node(scalar))
        }
        _ => Search::EVERYTHING,
    }
}
