//! Which words SQL reserves, and so which names need quotes.

use std::borrow::Cow;

/// Where a word may serve as a name without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reservation {
    Free,
    /// For tables and columns, but not for functions or types.
    ColumnName,
    /// For functions and types only.
    FunctionName,
    Reserved,
}

impl Reservation {
    /// Takes a word in lower case.
    #[rustfmt::skip]
    pub fn of(word: &str) -> Self {
        match word {
            "all" | "analyse" | "analyze" | "and" | "any" | "array" | "as" | "asc" | "asymmetric" | "both"
            | "case" | "cast" | "check" | "collate" | "column" | "constraint" | "create" | "current_catalog"
            | "current_date" | "current_role" | "current_time" | "current_timestamp" | "current_user"
            | "default" | "deferrable" | "desc" | "distinct" | "do" | "else" | "end" | "except" | "false"
            | "fetch" | "for" | "foreign" | "from" | "grant" | "group" | "having" | "in" | "initially"
            | "intersect" | "into" | "lateral" | "leading" | "limit" | "localtime" | "localtimestamp" | "not"
            | "null" | "offset" | "on" | "only" | "or" | "order" | "placing" | "primary" | "references"
            | "returning" | "select" | "session_user" | "some" | "symmetric" | "system_user" | "table"
            | "then" | "to" | "trailing" | "true" | "union" | "unique" | "user" | "using" | "variadic"
            | "when" | "where" | "window" | "with" => Self::Reserved,
            "authorization" | "binary" | "collation" | "concurrently" | "cross" | "current_schema" | "freeze"
            | "full" | "ilike" | "inner" | "is" | "isnull" | "join" | "left" | "like" | "natural" | "notnull"
            | "outer" | "overlaps" | "right" | "similar" | "tablesample" | "verbose" => Self::FunctionName,
            "between" | "bigint" | "bit" | "boolean" | "char" | "character" | "coalesce" | "dec" | "decimal"
            | "exists" | "extract" | "float" | "greatest" | "grouping" | "inout" | "int" | "integer"
            | "interval" | "json" | "least" | "national" | "nchar" | "none" | "normalize" | "nullif"
            | "numeric" | "out" | "overlay" | "position" | "precision" | "real" | "row" | "setof" | "smallint"
            | "substring" | "time" | "timestamp" | "treat" | "trim" | "values"
            | "varchar" => Self::ColumnName,
            _ => Self::Free,
        }
    }
}

/// A name as SQL text, in quotes if it needs them.
pub fn quote_identifier(name: &str) -> Cow<'_, str> {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && Reservation::of(name) == Reservation::Free;
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}
