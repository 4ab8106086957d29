//! The SQL/JSON path language as a tree. A `jsonpath` value is held as its canonical text, which reads
//! back as the same tree.

mod lexer;
mod parser;
mod print;

pub use parser::parse;

use crate::Result;

/// The level that `.**{last}` names.
pub const LAST_LEVEL: u32 = u32::MAX;

#[derive(Debug)]
pub struct JsonPath {
    /// Otherwise arrays are wrapped and unwrapped as needed, and what is missing is no error.
    pub is_strict: bool,
    pub term: Term,
}

#[derive(Debug)]
pub enum Term {
    /// A scalar, as canonical JSON.
    Literal(String),
    Root,
    Current,
    Last,
    Variable(String),
    Path(Box<Term>, Vec<Step>),
    Signed(&'static str, Box<Term>),
    Arithmetic(&'static str, Box<[Term; 2]>),
    Predicate(Box<Predicate>),
}

#[derive(Debug)]
pub enum Predicate {
    Compare(&'static str, [Term; 2]),
    StartsWith([Term; 2]),
    LikeRegex { input: Term, pattern: String, flags: String },
    Exists(Term),
    And(Box<[Predicate; 2]>),
    Or(Box<[Predicate; 2]>),
    Not(Box<Predicate>),
    IsUnknown(Box<Predicate>),
}

#[derive(Debug)]
pub enum Step {
    Key(String),
    AnyKey,
    AnyElement,
    /// Places, or ranges of them.
    Elements(Vec<(Term, Option<Term>)>),
    /// From one level down to another. The item itself is at 0.
    Descendants(u32, u32),
    Filter(Predicate),
    /// With its whole-number arguments.
    Method(&'static str, Vec<i64>),
    /// With a template.
    Datetime(String),
}

pub fn canonical(text: &str) -> Result<String> {
    parse(text).map(|path| path.to_string())
}
