//! Statements on enums, composite types and domains.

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
    SetSchema(Name),
    /// On the type, or on one of a domain's constraints.
    Comment {
        constraint: Option<Name>,
        text: Option<String>,
    },
    Fields(Vec<FieldChange>),
    Domain(Box<DomainChange>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldChange {
    Add(Name, TypeName),
    Drop { name: Name, if_exists: bool },
    Retype(Name, TypeName),
    Rename { from: Name, to: Name },
}

#[derive(Clone, Debug, PartialEq)]
pub enum DomainChange {
    Default(Option<Sourced<Expr>>),
    AddNotNull(Option<Name>),
    DropNotNull,
    AddCheck { name: Option<Name>, condition: Sourced<Expr>, not_valid: bool },
    DropCheck { name: Name, if_exists: bool },
    RenameCheck { from: Name, to: Name },
    Validate(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateDomain {
    pub name: ObjectName,
    pub base: TypeName,
    pub collation: Option<ObjectName>,
    /// With the name that it was given.
    pub not_null: Option<Option<Name>>,
    pub default: Option<Sourced<Expr>>,
    pub checks: Vec<(Option<Name>, Sourced<Expr>)>,
}
