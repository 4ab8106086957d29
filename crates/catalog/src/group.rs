//! Table groups: the tables and global indexes whose matching partitions share a shard.
//!
//! A group's layout is that of any member. Only a named group is stored. An automatic one is just the
//! id that its members share, so it ends with the last of them, whoever else is joining or leaving.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twill_types::{ShardId, Type, shard_of};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    Catalog, Home, Method, Object, ObjectId, PartBound, PartitionKey, Partitioning, Placement, Table,
};

const AUTOMATIC_PREFIX: &str = "auto_";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableGroup {
    pub id: ObjectId,
    pub database: ObjectId,
    pub name: String,
}

/// A digest of what the members of a group have in common, apart from their shards.
pub type Shape = u128;

/// A table's rows, or one of its global indexes.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub table: &'a Arc<Table>,
    /// In [`Table::indexes`].
    pub place: usize,
}

impl TableGroup {
    /// Where the names of a database's groups are. No object has this id.
    pub fn namespace(database: ObjectId) -> ObjectId {
        database | 1 << 61
    }

    /// The id in a name of the form that automatic groups have.
    pub fn automatic_id(name: &str) -> Option<ObjectId> {
        name.strip_prefix(AUTOMATIC_PREFIX)?.parse().ok()
    }
}

impl<'a> Member<'a> {
    pub fn partitioning(self) -> &'a Arc<Partitioning> {
        self.table.partitioning_of(&self.table.indexes[self.place])
    }

    pub fn shape(self) -> Shape {
        self.table.shape_of(self.partitioning())
    }
}

impl Placement {
    /// Of each partition in turn.
    pub fn shards(&self) -> Vec<ShardId> {
        self.partitions().into_iter().map(shard_of).collect()
    }
}

/// Types of one family give equal values the same point.
fn family(ty: Type) -> Type {
    match ty {
        _ if ty.is_integer() => Type::Int8,
        _ if ty.is_string() => Type::Text,
        Type::Float4 => Type::Float8,
        _ => ty.base(),
    }
}

impl Table {
    pub fn key_type(&self, key: &PartitionKey) -> Type {
        match key {
            PartitionKey::Column(position) => self.columns[*position].ty,
            PartitionKey::Expression(expression) => expression.ty,
            PartitionKey::RowKey | PartitionKey::Collated(..) => Type::Bytea,
        }
    }

    /// Those of its rows and its global indexes, with their places in [`Self::indexes`].
    pub fn partitionings(&self) -> impl Iterator<Item = (usize, &Arc<Partitioning>)> {
        self.indexes.iter().enumerate().filter_map(|(place, index)| match &index.home {
            Home::Own(partitioning) => Some((place, partitioning)),
            Home::Local(_) => None,
        })
    }

    /// Covers methods, keys, type families and bounds. Of a `KEY` with no subpartitions only the first
    /// key counts, since that is what places a row.
    pub fn shape_of(&self, partitioning: &Partitioning) -> Shape {
        self.digest(partitioning, true)
    }

    /// The shape without its bounds, if the number of partitions was left open.
    pub fn open_shape_of(&self, partitioning: &Partitioning) -> Option<Shape> {
        (partitioning.is_count_open && partitioning.root.flat_hashes().is_some())
            .then(|| self.digest(partitioning, false))
    }

    fn digest(&self, partitioning: &Partitioning, with_bounds: bool) -> Shape {
        use std::hash::Hash;
        let (mut digest, mut pending) = (Xxh3::new(), vec![&partitioning.root]);
        let is_flat_key = partitioning.root.flat_hashes().is_some_and(|root| root.method == Method::Key);
        let counted = if is_flat_key { 1 } else { usize::MAX };
        while let Some(placement) = pending.pop() {
            std::mem::discriminant(placement).hash(&mut digest);
            let Placement::Divided(division) = placement else { continue };
            let keys = division.keys.iter().take(counted);
            let keys: Vec<_> =
                keys.map(|key| (key, family(self.key_type(&partitioning.keys[*key])))).collect();
            let parts = if with_bounds { &division.parts[..] } else { &[] };
            (division.method, keys, &division.steps, parts.len()).hash(&mut digest);
            for part in parts {
                std::mem::discriminant(&part.bound).hash(&mut digest);
                match &part.bound {
                    PartBound::Hashes { first, .. } => first.hash(&mut digest),
                    PartBound::Remainder { modulus, remainder } => (modulus, remainder).hash(&mut digest),
                    PartBound::Range { low, high } => (&low.key, &high.key).hash(&mut digest),
                    PartBound::List(points) => {
                        let mut keys: Vec<_> = points.iter().map(|point| &point.key).collect();
                        keys.sort_unstable();
                        keys.hash(&mut digest);
                    }
                    PartBound::Default => {}
                }
                pending.push(&part.placement);
            }
        }
        digest.digest128()
    }
}

impl Catalog {
    pub fn is_named_group(&self, group: ObjectId) -> bool {
        matches!(self.get(group), Some(Object::Group(_)))
    }

    pub fn group_name(&self, group: ObjectId) -> String {
        self.get(group).map_or_else(|| format!("{AUTOMATIC_PREFIX}{group}"), |named| named.name().to_owned())
    }

    pub fn find_group(&self, database: ObjectId, name: &str) -> Option<ObjectId> {
        let is_here = |group: &ObjectId| {
            self.group_name(*group) == name
                && self
                    .members(*group)
                    .next()
                    .is_some_and(|member| self.database_of(member.table) == database)
        };
        let named = self.find(TableGroup::namespace(database), name).map(Object::id);
        named.or_else(|| TableGroup::automatic_id(name).filter(is_here))
    }

    /// Oldest first, and with the named ones that are empty.
    pub fn groups(&self, database: ObjectId) -> Vec<ObjectId> {
        let tables = self.children(database).flat_map(|schema| self.children(schema.id()));
        let used = tables.filter_map(Object::as_table).flat_map(|table| table.partitionings());
        let named = self.children(TableGroup::namespace(database)).map(Object::id);
        let all: std::collections::BTreeSet<_> = used.filter_map(|(_, own)| own.group).chain(named).collect();
        all.into_iter().collect()
    }

    pub fn members(&self, group: ObjectId) -> impl Iterator<Item = Member<'_>> {
        self.dependents(group).filter_map(Object::as_table).flat_map(move |table| {
            let own = table.partitionings().filter(move |(_, own)| own.group == Some(group));
            own.map(move |(place, _)| Member { table, place })
        })
    }

    /// The automatic groups of a database that have a shape, oldest first.
    pub fn groups_shaped(&self, database: ObjectId, shape: Shape) -> impl Iterator<Item = ObjectId> {
        let first_from = move |group: ObjectId| {
            self.shapes.range((shape, group, 0)..=(shape, ObjectId::MAX, ObjectId::MAX)).next().copied()
        };
        std::iter::successors(first_from(0), move |(_, group, _)| first_from(group + 1))
            .filter(move |(_, _, table)| {
                self.table(*table).is_some_and(|table| self.database_of(table) == database)
            })
            .map(|(_, group, _)| group)
            .filter(|group| !self.is_named_group(*group))
    }

    pub fn database_of(&self, table: &Table) -> ObjectId {
        self.get(table.schema).map_or(0, Object::parent)
    }
}

/// An object's entries in the catalog's index of shapes.
pub(crate) fn shapes_of(object: &Object) -> impl Iterator<Item = (Shape, ObjectId, ObjectId)> {
    object.as_table().into_iter().flat_map(|table| {
        let grouped = table.partitionings().filter_map(|(_, own)| Some((own, own.group?)));
        grouped.flat_map(move |(own, group)| {
            [table.shape_of(own)]
                .into_iter()
                .chain(table.open_shape_of(own))
                .map(move |shape| (shape, group, table.id))
        })
    })
}
