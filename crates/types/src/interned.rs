//! Keeps [`Type`] small and `Copy`: what an array, row or enum type is made of lives in a process-wide
//! table, and the type holds a place in it.
//!
//! Equal contents share a place, so types compare by place. Entries never change or go away: ALTER TYPE
//! makes a new one. Places differ between processes, so a stored type holds the contents.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{LazyLock, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use crate::Type;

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
        let mut places = self.places.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(place) = places.get(&content) {
            return *place;
        }
        let place = places.len() as u32;
        places.insert(self.slot(place).get_or_init(|| Box::leak(Box::new(content))), place);
        place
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
    /// Of an enum, by rising value. A value is its number, and gaps leave room for new labels.
    pub labels: Vec<(i64, String)>,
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
