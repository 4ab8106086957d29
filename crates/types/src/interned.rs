//! Keeps [`Type`] small and `Copy`: what an array, row or enum type is made of lives in a process-wide
//! table, and the type holds a place in it.
//!
//! Equal contents share a place, so types compare by place. Entries never change or go away: ALTER TYPE
//! makes a new one. Places differ between processes, so a stored type holds the contents.
//!
//! What users can vary without end, such as the names of a row's fields, comes in through
//! [`DefinitionHandle::within_limit`], which bounds the table.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use crate::{Result, Type, error};

const MAX_DEFINITION_BYTES: usize = 256 << 20;

static DEFINITION_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Chunk `n` has `2^n` entries, so reading takes no lock.
struct Table<T: 'static> {
    chunks: [OnceLock<Box<[OnceLock<&'static T>]>>; 32],
    places: Mutex<HashMap<&'static T, u32>>,
}

impl<T: Eq + Hash> Table<T> {
    fn new(first: impl IntoIterator<Item = T>) -> Self {
        let table = Self { chunks: [const { OnceLock::new() }; 32], places: Mutex::default() };
        first.into_iter().for_each(|content| _ = table.place_of(content));
        table
    }

    fn slot(&self, place: u32) -> &OnceLock<&'static T> {
        let chunk = (place + 1).ilog2();
        let slots =
            self.chunks[chunk as usize].get_or_init(|| (0..1 << chunk).map(|_| OnceLock::new()).collect());
        &slots[(place + 1 - (1 << chunk)) as usize]
    }

    fn place_of(&self, content: T) -> u32 {
        self.place_if(content, |_| true).expect("it is admitted")
    }

    /// `admits` is asked only about what is new.
    fn place_if(&self, content: T, admits: impl FnOnce(&T) -> bool) -> Option<u32> {
        let mut places = self.places.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(place) = places.get(&content) {
            return Some(*place);
        }
        let place = admits(&content).then_some(places.len() as u32)?;
        places.insert(self.slot(place).get_or_init(|| Box::leak(Box::new(content))), place);
        Some(place)
    }
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($content:ty) in $table:ident = $first:expr) => {
        static $table: LazyLock<Table<$content>> = LazyLock::new(|| Table::new($first));

        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            pub fn new(content: $content) -> Self {
                Self($table.place_of(content))
            }

            pub fn get(self) -> &'static $content {
                $table.slot(self.0).get().expect("a handle comes from its table")
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.get().fmt(f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.get().serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Deserialize::deserialize(deserializer).map(Self::new)
            }
        }
    };
}

handle! {
    /// Stands for a type.
    TypeHandle(Type) in TYPES = [
        Type::Text, Type::Oid, Type::Int2, Type::Int4, Type::Name, Type::SingleChar, Type::AclItem, Type::Float8
    ]
}
handle! {
    /// Stands for the definition of a row or enum type.
    DefinitionHandle(Definition) in DEFINITIONS = []
}

handle! {
    /// Stands for the definition of a collation.
    Collation(crate::CollationDefinition) in COLLATIONS = [crate::CollationDefinition::initial()]
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Definition {
    pub oid: u32,
    pub array_oid: u32,
    pub name: String,
    /// Of a row type.
    pub fields: Vec<(String, Type)>,
    /// The fields that were declared with a domain, by place. Their types above are the bases.
    #[serde(default)]
    pub domains: Vec<(usize, DomainUse)>,
    /// Of an enum, by rising value. A value is its number, and gaps leave room for new labels.
    pub labels: Vec<(i64, String)>,
}

/// Says that a value was declared as a domain, or as an array of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DomainUse {
    pub id: u64,
    pub is_array: bool,
}

/// Set in the id of the array of a domain or of a table's row type.
pub const DERIVED_ARRAY: u64 = 1 << 30;

impl DomainUse {
    pub fn oid(self) -> u64 {
        if self.is_array { self.id | DERIVED_ARRAY } else { self.id }
    }
}

impl Definition {
    /// Of a row type that has no name.
    pub fn record(fields: impl IntoIterator<Item = (impl ToString, Type)>) -> Self {
        let fields = fields.into_iter().map(|(name, ty)| (name.to_string(), ty)).collect();
        Self { oid: 2249, array_oid: 2287, name: "record".to_owned(), fields, ..Self::default() }
    }

    pub fn domain_of(&self, field: usize) -> Option<DomainUse> {
        self.domains.iter().find(|(place, _)| *place == field).map(|(_, domain)| *domain)
    }

    /// About what it takes in the table.
    fn bytes(&self) -> usize {
        let names =
            self.fields.iter().map(|(name, _)| name).chain(self.labels.iter().map(|(_, label)| label));
        2 * size_of::<Self>() + names.map(|name| name.len() + 2 * size_of::<String>()).sum::<usize>()
    }
}

impl DefinitionHandle {
    pub fn within_limit(definition: Definition) -> Result<Self> {
        let admits =
            |new: &Definition| DEFINITION_BYTES.fetch_add(new.bytes(), Relaxed) < MAX_DEFINITION_BYTES;
        DEFINITIONS.place_if(definition, admits).map(Self).ok_or_else(|| {
            error!(PROGRAM_LIMIT_EXCEEDED, "too many different row and enum types have been used")
                .detail("Each distinct list of field names and types is kept until the server restarts.")
        })
    }
}

impl Type {
    pub const TEXT_ARRAY: Self = Self::Array(TypeHandle(0));
    pub const OID_ARRAY: Self = Self::Array(TypeHandle(1));
    pub const INT2_ARRAY: Self = Self::Array(TypeHandle(2));
    pub const INT4_ARRAY: Self = Self::Array(TypeHandle(3));
    pub const NAME_ARRAY: Self = Self::Array(TypeHandle(4));
    pub const SINGLE_CHAR_ARRAY: Self = Self::Array(TypeHandle(5));
    pub const ACL_ARRAY: Self = Self::Array(TypeHandle(6));
    pub const FLOAT8_ARRAY: Self = Self::Array(TypeHandle(7));

    /// The type as a value, for a function that must know its argument's. It is never stored.
    pub fn to_value(self) -> crate::Value {
        crate::Value::Int(TypeHandle::new(self).0.into())
    }

    pub fn from_value(value: &crate::Value) -> Self {
        *TypeHandle(value.as_int() as u32).get()
    }
}
