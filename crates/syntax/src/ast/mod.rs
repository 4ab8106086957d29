//! The syntax tree, shared by all dialects. It says what was written, not what the names mean.
//!
//! Every `offset` is a byte offset into the whole text that was parsed. Valid SQL that Twill lacks
//! has no node here: the parser refuses it by the feature's name.

mod access;
mod collation;
mod ddl;
mod expr;
mod json;
mod mysql;
mod mysql_ddl;
mod partition;
mod query;
mod statement;
mod user_type;

pub use access::*;
pub use collation::*;
pub use ddl::*;
pub use expr::*;
pub use json::*;
pub use mysql::*;
pub use mysql_ddl::*;
pub use partition::*;
pub use query::*;
pub use statement::*;
pub use user_type::*;

/// An identifier. PostgreSQL's is cut to 63 bytes, and folded to lower case unless it was quoted.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub offset: usize,
}

/// `[[database.]schema.]name`
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
    /// ONLY came before it.
    pub only: bool,
    pub offset: usize,
}

/// A tree with the text it came from, for what the catalog stores.
#[derive(Clone, Debug, PartialEq)]
pub struct Sourced<T> {
    pub node: T,
    pub text: String,
}

/// A type under its internal name: `double precision` is `float8`, `char` is `bpchar(1)`, and
/// `timestamp with time zone` is `timestamptz`. `serial` and its kin keep their spelling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TypeName {
    pub name: String,
    pub modifiers: Vec<i32>,
    pub is_array: bool,
    pub offset: usize,
    pub mysql: MysqlTypeName,
}

/// MySQL has no types of the user's, so its parser settles the type.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MysqlTypeName {
    pub ty: Option<twill_types::Type>,
    /// The default collation of the character set, if one was given.
    pub charset: Option<twill_types::Collation>,
    /// BINARY asks for the character set's `_bin` collation.
    pub is_binary: bool,
}

impl MysqlTypeName {
    /// What the type itself says of its collation.
    pub fn collation(self) -> Option<twill_types::Collation> {
        if self.is_binary { Some(self.charset.unwrap_or_default().mysql_bin()) } else { self.charset }
    }
}

/// One entry of an option list, such as `WITH (fillfactor = 100)` or `EXPLAIN (ANALYZE, COSTS off)`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedOption {
    pub name: Name,
    pub value: OptionValue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OptionValue {
    /// Only the name was given.
    Absent,
    /// A word, string or number.
    Text(String),
    List(Vec<Name>),
    Star,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::fmt::Display for ObjectName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for qualifier in self.database.iter().chain(&self.schema) {
            write!(f, "{qualifier}.")?;
        }
        f.write_str(&self.name)
    }
}

impl ObjectName {
    /// The name by which a session knows the schema of its temporary objects, which is where TEMPORARY puts them.
    pub const TEMPORARY_SCHEMA: &str = "pg_temp";

    pub fn is_temporary(&self) -> bool {
        self.schema.as_deref() == Some(Self::TEMPORARY_SCHEMA)
    }
}
