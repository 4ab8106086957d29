//! Enums, composite types and domains.
//!
//! A [`Type`] carries its whole definition, so values are read and shown without the catalog. In return,
//! a change to a type is copied into every object that uses it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twill_types::{Collation, DERIVED_ARRAY, Definition, DefinitionHandle, DomainUse, Result, Type};

use crate::{Object, ObjectId, StoredSql, Table};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserType {
    /// Also the type's OID.
    pub id: ObjectId,
    pub schema: ObjectId,
    pub ty: Type,
    pub comment: Option<String>,
    /// By the field's name.
    #[serde(default)]
    pub field_comments: BTreeMap<String, String>,
}

/// A base type with constraints. It shares the namespace of the other types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    /// Under all the domains that it builds on, the first of which is `base`.
    pub ty: Type,
    pub base: Option<DomainUse>,
    #[serde(default)]
    pub collation: Collation,
    pub comment: Option<String>,
    /// The constraint's id and name.
    pub not_null: Option<(ObjectId, String)>,
    pub default: Option<StoredSql>,
    pub checks: Vec<DomainCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DomainCheck {
    pub id: ObjectId,
    pub name: String,
    /// It calls the value `VALUE`.
    pub condition: StoredSql,
    #[serde(default)]
    pub not_valid: bool,
    pub comment: Option<String>,
}

impl Table {
    pub fn row_type(&self) -> Result<Type> {
        let columns = || self.live_columns().map(|(_, column)| column);
        let definition = Definition {
            oid: self.id as u32,
            array_oid: (self.id | DERIVED_ARRAY) as u32,
            name: self.name.clone(),
            domains: columns()
                .enumerate()
                .filter_map(|(place, column)| Some((place, column.domain?)))
                .collect(),
            ..Definition::record(columns().map(|column| (&column.name, column.ty)))
        };
        DefinitionHandle::within_limit(definition).map(Type::Record)
    }
}

impl UserType {
    pub fn new(id: ObjectId, schema: ObjectId, ty: Type) -> Self {
        Self { id, schema, ty, comment: None, field_comments: BTreeMap::new() }
    }

    pub fn namespace(schema: ObjectId) -> ObjectId {
        schema | 1 << 58
    }

    /// The user types, domains and tables that a type is, or has as its element or in its fields.
    pub fn ids_in(ty: Type) -> Vec<ObjectId> {
        let own =
            ty.definition().filter(|_| !ty.is_anonymous_record()).map(|definition| definition.oid.into());
        let parts = ty.element().into_iter().chain(ty.fields().iter().map(|(_, field)| *field));
        let domains = ty.definition().into_iter().flat_map(|own| &own.domains).map(|(_, domain)| domain.id);
        parts.flat_map(Self::ids_in).chain(domains).chain(own).collect()
    }
}

impl Object {
    pub fn as_domain(&self) -> Option<&Domain> {
        if let Self::Domain(own) = self { Some(own) } else { None }
    }

    pub fn as_type(&self) -> Option<&UserType> {
        if let Self::Type(own) = self { Some(own) } else { None }
    }

    /// The types of its columns, or the one that it is or builds on.
    pub fn held_types(&self) -> Vec<Type> {
        match self {
            Self::Table(table) => table.live_columns().map(|(_, column)| column.ty).collect(),
            Self::View(view) => view.columns.iter().map(|(_, ty)| *ty).collect(),
            Self::Type(own) => vec![own.ty],
            Self::Domain(own) => vec![own.ty],
            _ => Vec::new(),
        }
    }

    /// Of an object that is in one.
    pub fn schema(&self) -> ObjectId {
        match self {
            Self::Type(own) => own.schema,
            Self::Domain(own) => own.schema,
            Self::Collation(own) => own.schema,
            Self::Extension(own) => own.schema,
            _ => self.parent(),
        }
    }

    /// Works on the stored form, which reaches every place that holds a type. Quotes inside strings are
    /// escaped there, so no name or SQL text can match.
    pub fn with_type_replaced(&self, old: Type, new: Type) -> Result<Self> {
        let [old, new] = [old, new].map(|ty| serde_json::to_string(&ty).expect("a type is plain data"));
        Self::decode(String::from_utf8_lossy(&self.encode()).replace(&old, &new).as_bytes())
    }
}
