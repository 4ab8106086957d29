//! What an inverted index knows of a type: the terms that a value is filed under, and the terms that a
//! row must have to pass a test.
//!
//! A search may find rows that fail the test, which is always made again, but never misses one that
//! passes. Terms are stored, so a class must never change how it makes them.

mod json;

use twill_types::key::{self, Order};
use twill_types::{Result, Type, Value};
use xxhash_rust::xxh3::xxh3_64;

use crate::scalar::string::lower;

pub type Term = Vec<u8>;

/// A longer term keeps this much of its start, and a hash of the whole.
const MAX_TERM_BYTES: usize = 64;

/// Filed for an array with no elements, which every array contains.
const EMPTY_ARRAY: Term = Vec::new();

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Search {
    Term(Term),
    /// With no parts, it finds every row.
    All(Vec<Search>),
    Any(Vec<Search>),
}

impl Search {
    pub const EVERYTHING: Self = Self::All(Vec::new());
    pub const NOTHING: Self = Self::Any(Vec::new());

    fn distinct(parts: impl IntoIterator<Item = Self>, neutral: &Self) -> Vec<Self> {
        let mut parts: Vec<_> = parts.into_iter().filter(|part| part != neutral).collect();
        parts.sort_unstable();
        parts.dedup();
        parts
    }

    fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::All(Self::distinct(parts, &Self::EVERYTHING))
    }

    fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = Self::distinct(parts, &Self::NOTHING);
        if parts.contains(&Self::EVERYTHING) { Self::EVERYTHING } else { Self::Any(parts) }
    }
}

/// An operator class of the method `gin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermClass {
    /// Each element.
    Array,
    /// Each scalar with the keys that lead to it.
    JsonPaths,
    /// Those, and the keys and strings at the top.
    Json,
    /// Each run of three characters, in lower case.
    Trigrams,
    /// The value itself, so that a plain column can narrow a search of the others.
    Whole,
}

impl TermClass {
    /// With no name, the type's default class.
    pub fn of(ty: Type, name: Option<&str>) -> Option<Self> {
        match (ty, name) {
            (Type::Array(_), None | Some("array_ops")) if ty.has_equality() => Some(Self::Array),
            (Type::Jsonb, None | Some("jsonb_ops")) => Some(Self::Json),
            (Type::Jsonb, Some("jsonb_path_ops")) => Some(Self::JsonPaths),
            (Type::Text | Type::Varchar(_), Some("gin_trgm_ops")) => Some(Self::Trigrams),
            (Type::Array(_) | Type::Jsonb, _) | (_, Some("gin_trgm_ops")) => None,
            _ => ty.has_equality().then_some(Self::Whole),
        }
    }

    /// In any order, and perhaps repeated.
    pub fn terms(self, value: &Value) -> Vec<Term> {
        match self {
            _ if value.is_null() => Vec::new(),
            Self::Array if value.as_list().items.is_empty() => vec![EMPTY_ARRAY],
            Self::Array => elements(value).collect(),
            Self::Json | Self::JsonPaths => json::terms(value.as_json(), self == Self::Json),
            Self::Trigrams => trigrams(value.as_str()),
            Self::Whole => vec![element(value)],
        }
    }

    /// Whether it helps with a function of two arguments, one of which is indexed.
    pub fn answers(self, function: &str, is_on_left: bool) -> bool {
        matches!(
            (self, operator(function, is_on_left)),
            (Self::Array, "@>" | "<@" | "&&" | "has")
                | (Self::Json | Self::JsonPaths, "@>" | "@?" | "@@")
                | (Self::Json, "?" | "?|" | "?&")
                | (Self::Trigrams, "~~" | "~~*")
                | (Self::Whole, "=")
        )
    }

    /// Takes a function that it [answers](Self::answers), and the other argument.
    pub fn search(self, function: &str, is_on_left: bool, other: &Value) -> Result<Search> {
        Ok(match (self, operator(function, is_on_left)) {
            _ if other.is_null() => Search::NOTHING,
            (Self::Array, "has") | (Self::Whole, _) => Search::Term(element(other)),
            (Self::Array, "@>") => Search::all(elements(other).map(Search::Term)),
            (Self::Array, "&&") => Search::any(elements(other).map(Search::Term)),
            (Self::Array, _) => Search::any(elements(other).chain([EMPTY_ARRAY]).map(Search::Term)),
            (Self::Json | Self::JsonPaths, operator) => json::search(operator, other, self == Self::Json)?,
            (Self::Trigrams, _) => {
                Search::all(other.as_str().split(['%', '_', '\\']).flat_map(trigrams).map(Search::Term))
            }
        })
    }
}

/// The operator that a call stands for, with the indexed value on its left.
fn operator(function: &str, is_on_left: bool) -> &str {
    match (function, is_on_left) {
        ("jsonb_contains", true) | ("<@" | "jsonb_contained", false) => "@>",
        ("@>", false) => "<@",
        ("= ANY", false) => "has",
        ("jsonb_exists", true) => "?",
        ("jsonb_exists_any", true) => "?|",
        ("jsonb_exists_all", true) => "?&",
        (_, true) | ("&&", _) => function,
        _ => "",
    }
}

fn shortened(mut term: Term) -> Term {
    if term.len() > MAX_TERM_BYTES {
        let hash = xxh3_64(&term);
        term.truncate(MAX_TERM_BYTES);
        term.extend(hash.to_be_bytes());
    }
    term
}

fn element(value: &Value) -> Term {
    let mut term = Vec::new();
    key::encode(value, Order::default(), &mut term);
    shortened(term)
}

fn elements(array: &Value) -> impl Iterator<Item = Term> {
    array.as_list().items.iter().map(element)
}

fn trigrams(text: &str) -> Vec<Term> {
    let characters: Vec<_> = lower(text).chars().collect();
    characters.windows(3).map(|run| String::from_iter(run).into_bytes()).collect()
}
