//! The SQL standard's JSON syntax.

use super::{Call, Expr, Name, Query, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub struct JsonExpr {
    /// The keyword, which also names the output column.
    pub name: String,
    pub kind: JsonKind,
    pub returning: Option<TypeName>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JsonKind {
    /// `kind` is `value`, `scalar`, `array` or `object`.
    Is {
        input: Expr,
        kind: &'static str,
        is_unique: bool,
    },
    /// `JSON(text)`
    Parse {
        input: Expr,
        is_unique: bool,
    },
    /// `value FORMAT JSON`
    Formatted(Expr),
    Scalar(Expr),
    Serialize(Expr),
    /// `is_strict` is ABSENT ON NULL.
    Array {
        items: Vec<Expr>,
        is_strict: bool,
    },
    ArrayQuery(Query),
    /// Keys and values in turn.
    Object {
        members: Vec<Expr>,
        is_strict: bool,
        is_unique: bool,
    },
    /// The aggregate that does the same.
    Aggregate(Box<Call>),
    Query(JsonSource, JsonReading),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonSource {
    pub target: Expr,
    pub path: Expr,
    pub passing: Vec<(Name, Expr)>,
}

/// What becomes of the items that a path finds.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonReading {
    /// A column of JSON_TABLE may leave that to its type.
    pub function: Option<JsonFunction>,
    pub wrapper: JsonWrapper,
    pub omits_quotes: bool,
    pub on_empty: Option<JsonFallback>,
    pub on_error: Option<JsonFallback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonFunction {
    Exists,
    Value,
    Query,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonWrapper {
    Without,
    Conditional,
    Unconditional,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JsonFallback {
    Error,
    Null,
    Unknown,
    Truth(bool),
    EmptyArray,
    EmptyObject,
    Default(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonTable {
    pub source: JsonSource,
    pub path_name: Option<Name>,
    pub columns: Vec<JsonColumn>,
    pub fails_on_error: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JsonColumn {
    Ordinality(Name),
    Read { name: Name, ty: TypeName, path: Option<Expr>, reading: Box<JsonReading> },
    Nested { path: Expr, name: Option<Name>, columns: Vec<JsonColumn> },
}
