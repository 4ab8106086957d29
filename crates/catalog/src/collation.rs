//! The collations that users define, and those that columns and keys follow.

use serde::{Deserialize, Serialize};
use twill_types::{Collation, CollationDefinition};

use crate::{Catalog, Object, ObjectId, Table};

/// Whatever uses it holds a copy of its definition, which never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserCollation {
    pub schema: ObjectId,
    pub name: String,
    pub collation: Collation,
    pub comment: Option<String>,
}

impl UserCollation {
    pub fn namespace(schema: ObjectId) -> ObjectId {
        schema | 1 << 55
    }
}

impl Object {
    pub fn as_collation(&self) -> Option<&UserCollation> {
        if let Self::Collation(own) = self { Some(own) } else { None }
    }
}

impl Catalog {
    pub fn default_collation(&self, database: ObjectId) -> Collation {
        if let Some(Object::Database(own)) = self.get(database) { own.collation } else { Collation::DEFAULT }
    }

    /// With its schema, unless it is built in.
    pub fn collation_name(&self, id: ObjectId) -> Option<(Option<ObjectId>, &str)> {
        match self.get(id).and_then(Object::as_collation) {
            Some(own) => Some((Some(own.schema), &own.name)),
            None => {
                CollationDefinition::built_in().find(|(_, own)| own.id == id).map(|(name, _)| (None, name))
            }
        }
    }
}

impl Table {
    /// The keys that followed the column's collation follow the new one.
    pub fn set_collation(&mut self, position: usize, collation: Collation) {
        let (old, is_text) = (self.columns[position].collation, self.columns[position].ty.is_collatable());
        self.columns[position].collation = collation;
        for index in &mut self.indexes {
            for (place, key) in
                index.columns.iter_mut().enumerate().filter(|(_, key)| key.position == position)
            {
                let is_bytewise =
                    index.operator_classes.get(&place).is_some_and(|own| own.ends_with("_pattern_ops"));
                if (key.collation == old && !is_bytewise) || !is_text {
                    key.collation = collation;
                }
            }
        }
    }

    /// Those of its columns and keys, other than the default.
    pub fn collations(&self) -> impl Iterator<Item = Collation> {
        let of_keys = self.indexes.iter().flat_map(|index| &index.columns).map(|column| column.collation);
        self.live_columns().map(|(_, column)| column.collation).chain(of_keys).filter(|own| !own.is_default())
    }
}
