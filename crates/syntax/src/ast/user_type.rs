//! Statements on enum and composite types.

use super::{Expr, Name, ObjectName, Sourced, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub enum TypeDdl {
    CreateEnum { name: ObjectName, labels: Vec<String> },
    CreateComposite { name: ObjectName, fields: Vec<(Name, TypeName)> },
    CreateDomain(Box<CreateDomain>),
    Alter { name: ObjectName, change: TypeChange, is_domain: bool },
    Drop { names: Vec<ObjectName>, if_exists: bool, cascade: bool, is_domain: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeChange {
    /// `neighbor` is another label, and whether the new one goes after it.
    AddLabel {
        label: String,
        if_not_exists: bool,
        neighbor: Option<(bool, String)>,
    },
    RenameLabel {
        from: String,
        to: String,
    },
    Rename(Name),
    Owner(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateDomain {
    pub name: ObjectName,
    pub base: TypeName,
    pub not_null: bool,
    pub default: Option<Sourced<Expr>>,
    pub checks: Vec<(Option<Name>, Sourced<Expr>)>,
}
