//! Enums, composite types and domains.
//!
//! A [`Type`] carries its whole definition, so values are read and shown without the catalog. In return,
//! a change to a type is copied into every object that uses it.

use serde::{Deserialize, Serialize};
use twill_types::{Result, Type};

use crate::{Object, ObjectId, StoredSql};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserType {
    /// Also the type's OID.
    pub id: ObjectId,
    pub schema: ObjectId,
    pub ty: Type,
}

/// A base type with constraints. It shares the namespace of the other types.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    pub ty: Type,
    pub not_null: bool,
    pub default: Option<StoredSql>,
    pub checks: Vec<DomainCheck>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DomainCheck {
    pub id: ObjectId,
    pub name: String,
    /// It calls the value `VALUE`.
    pub condition: StoredSql,
}

impl UserType {
    pub fn namespace(schema: ObjectId) -> ObjectId {
        schema | 1 << 58
    }

    /// The user types that a type is, or has as its element or in its fields.
    pub fn ids_in(ty: Type) -> Vec<ObjectId> {
        let own =
            ty.definition().filter(|_| !ty.is_anonymous_record()).map(|definition| definition.oid.into());
        let parts = ty.element().into_iter().chain(ty.fields().iter().map(|(_, field)| *field));
        parts.flat_map(Self::ids_in).chain(own).collect()
    }
}

impl Object {
    pub fn as_domain(&self) -> Option<&Domain> {
        if let Self::Domain(own) = self { Some(own) } else { None }
    }

    pub fn as_type(&self) -> Option<&UserType> {
        if let Self::Type(own) = self { Some(own) } else { None }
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
