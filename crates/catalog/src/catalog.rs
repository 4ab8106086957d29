//! One version of all definitions, indexed by id, by name and by what they depend on.

use std::sync::Arc;

use imbl::{HashMap, OrdMap, OrdSet};

use crate::group::shapes_of;
use crate::{ForeignKey, Object, ObjectId, Shape, Table};

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    objects: HashMap<ObjectId, Object>,
    /// By namespace. An index's name leads to its table.
    names: HashMap<ObjectId, OrdMap<String, ObjectId>>,
    /// The relation that each index, and each block of ids for a table's parts, belongs to.
    holders: HashMap<ObjectId, ObjectId>,
    /// Pairs of an object and one that depends on it.
    dependents: OrdSet<(ObjectId, ObjectId)>,
    /// Each shape with a group that has it, and a table in that group.
    pub(crate) shapes: OrdSet<(Shape, ObjectId, ObjectId)>,
}

impl Catalog {
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(&id)
    }

    /// The object that has an id, or whose index or part has it.
    pub fn holder(&self, id: ObjectId) -> Option<&Object> {
        match self.get(id) {
            Some(Object::Policy(policy)) => self.get(policy.table),
            found => found.or_else(|| self.get(*self.holders.get(&Table::block_of(id))?)),
        }
    }

    /// For a schema or a relation.
    pub fn database_around(&self, id: ObjectId) -> Option<ObjectId> {
        match self.get(id)? {
            Object::Schema(schema) => Some(schema.database),
            own @ (Object::Table(_) | Object::Child(_) | Object::View(_) | Object::Sequence(_)) => {
                self.database_around(own.parent())
            }
            _ => None,
        }
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    pub fn table(&self, id: ObjectId) -> Option<&Arc<Table>> {
        self.get(id)?.as_table()
    }

    /// The object that holds a name. For an index that is its table, whose own name differs.
    pub fn find(&self, parent: ObjectId, name: &str) -> Option<&Object> {
        self.get(*self.names.get(&parent)?.get(name)?)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    /// The objects in a namespace, by name.
    pub fn children(&self, parent: ObjectId) -> impl Iterator<Item = &Object> {
        let names = self.names.get(&parent).into_iter().flatten();
        names.filter_map(|(name, id)| self.get(*id).filter(|object| object.name() == name))
    }

    pub fn dependents(&self, id: ObjectId) -> impl Iterator<Item = &Object> {
        self.dependents.range((id, 0)..=(id, ObjectId::MAX)).filter_map(|(_, dependent)| self.get(*dependent))
    }

    /// The foreign keys that point at a table, its own included.
    pub fn references_to(&self, id: ObjectId) -> impl Iterator<Item = (&Arc<Table>, &ForeignKey)> {
        let tables = self.table(id).into_iter().chain(self.dependents(id).filter_map(Object::as_table));
        let keys = tables.flat_map(|table| table.foreign_keys.iter().map(move |key| (table, key)));
        keys.filter(move |(_, key)| key.referenced_table == id)
    }

    /// Adds an object, or replaces the one with its id.
    pub fn put(&mut self, object: Object) {
        let id = object.id();
        self.remove(id);
        let names = self.names.entry(object.parent()).or_default();
        for name in object.names() {
            names.insert(name.to_owned(), id);
        }
        for dependency in object.dependencies() {
            self.dependents.insert((dependency, id));
        }
        self.holders.extend(held_ids(&object).map(|held| (held, id)));
        self.shapes.extend(shapes_of(&object));
        self.objects.insert(id, object);
    }

    pub fn remove(&mut self, id: ObjectId) {
        let Some(object) = self.objects.remove(&id) else { return };
        let names = self.names.entry(object.parent()).or_default();
        for name in object.names() {
            // When several changes are applied in turn, another object may have taken the name.
            if names.get(name) == Some(&id) {
                names.remove(name);
            }
        }
        if names.is_empty() {
            self.names.remove(&object.parent());
        }
        for dependency in object.dependencies() {
            self.dependents.remove(&(dependency, id));
        }
        for held in held_ids(&object) {
            if self.holders.get(&held) == Some(&id) {
                self.holders.remove(&held);
            }
        }
        for entry in shapes_of(&object) {
            self.shapes.remove(&entry);
        }
    }
}

fn held_ids(object: &Object) -> impl Iterator<Item = ObjectId> {
    let blocks = object.as_table().into_iter().flat_map(|table| table.part_blocks());
    let statistics = object.as_table().into_iter().flat_map(|table| &table.statistics).map(|own| own.id);
    let constraints = object.as_domain().into_iter().flat_map(|domain| {
        domain.checks.iter().map(|check| check.id).chain(domain.not_null.as_ref().map(|(id, _)| *id))
    });
    let array = object.as_type().map(|own| own.ty.array_oid().into());
    object.indexes().map(|index| index.id).chain(blocks).chain(statistics).chain(constraints).chain(array)
}
