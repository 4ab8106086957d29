//! Statements on enum and composite types.

use super::{Name, ObjectName, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub enum TypeDdl {
    CreateEnum { name: ObjectName, labels: Vec<String> },
    CreateComposite { name: ObjectName, fields: Vec<(Name, TypeName)> },
    Alter { name: ObjectName, change: TypeChange },
    Drop { names: Vec<ObjectName>, if_exists: bool, cascade: bool },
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
