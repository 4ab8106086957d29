//! Statements on collations.

use super::{Name, NamedOption, ObjectName};

#[derive(Clone, Debug, PartialEq)]
pub enum CollationDdl {
    Create { name: ObjectName, if_not_exists: bool, from: Option<ObjectName>, options: Vec<NamedOption> },
    Alter { name: ObjectName, change: CollationChange },
    Drop { names: Vec<ObjectName>, if_exists: bool, cascade: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum CollationChange {
    Rename(Name),
    Owner(Name),
    Schema(Name),
    Comment(Option<String>),
    RefreshVersion,
}
