//! Partitions that are relations too, as `PARTITION OF` and `ATTACH PARTITION` make them.
//!
//! A child stores nothing. It names a part of its table, and stands for that table's definition with a
//! slice. Its columns have the table's positions, and its lock is the table's. Checks and foreign keys
//! on one child are kept in the table, marked with the child's id.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Catalog, Index, IndexKind, Object, ObjectId, StoredSql, Table};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Child {
    pub id: ObjectId,
    pub schema: ObjectId,
    pub name: String,
    /// The table at the root, however deep the part is.
    pub table: ObjectId,
    pub part: String,
    /// As in [`Table::order`].
    pub order: Vec<usize>,
    pub indexes: Vec<ChildIndex>,
    pub comment: Option<String>,
    /// By position.
    #[serde(default)]
    pub column_comments: std::collections::BTreeMap<usize, String>,
    #[serde(default)]
    pub tuning: crate::Tuning,
    /// The positions whose default is not the table's.
    pub defaults: Vec<(usize, Option<StoredSql>)>,
}

/// A name for the child's share of one of the table's indexes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildIndex {
    /// It has no content.
    pub index: Index,
    /// It goes when the table's index does.
    pub is_attached: bool,
}

impl Child {
    pub fn path_in(&self, table: &Table) -> Vec<usize> {
        table.partitioning().root.path_to(&self.part).expect("a child goes with its part")
    }
}

impl Index {
    fn computations(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.expressions
            .iter()
            .chain(&self.predicate)
            .map(|own| (own.sql.text.as_str(), &own.sql.bindings[0].used[..]))
    }

    /// Whether it finds, and keeps unique, all that another would.
    pub fn serves(&self, other: &Self) -> bool {
        self.columns == other.columns
            && ((self.method.is_ordered() && other.method.is_ordered())
                || (self.method, &self.operator_classes) == (other.method, &other.operator_classes))
            && self.computations().eq(other.computations())
            && (self.nulls_not_distinct || !other.nulls_not_distinct)
            && (self.kind == IndexKind::Deferrable || other.kind != IndexKind::Deferrable)
            && (other.exclusion.is_none() || self.exclusion == other.exclusion)
            && (self.is_unique() || !other.is_unique())
            && (self.holds_rows() || other.included.iter().all(|position| self.included.contains(position)))
    }
}

impl Table {
    /// Whether some check or foreign key holds for only one of its children.
    pub fn has_child_constraints(&self) -> bool {
        self.checks.iter().any(|check| check.child.is_some())
            || self.foreign_keys.iter().any(|key| key.child.is_some())
    }
}

impl Catalog {
    pub fn child(&self, id: ObjectId) -> Option<&Arc<Child>> {
        self.get(id)?.as_child()
    }

    pub fn children_of(&self, table: ObjectId) -> impl Iterator<Item = &Arc<Child>> {
        self.dependents(table).filter_map(Object::as_child).filter(move |child| child.table == table)
    }

    /// The children that name a part under this path.
    pub fn children_under<'a>(&'a self, table: &Table, path: &[usize]) -> Vec<&'a Arc<Child>> {
        let parts = table.partitioning().root.at(path).parts();
        let names: std::collections::HashSet<_> = parts.iter().map(|(_, part)| &part.name).collect();
        self.children_of(table.id).filter(|child| names.contains(&child.part)).collect()
    }

    /// Whether it is a partitioned table in PostgreSQL's sense, so that ONLY leaves its rows out.
    pub fn has_children(&self, object: &Object) -> bool {
        match object {
            Object::Table(table) => self.children_of(table.id).next().is_some(),
            Object::Child(child) => self
                .table(child.table)
                .is_some_and(|table| !self.children_under(table, &child.path_in(table)).is_empty()),
            _ => false,
        }
    }

    /// The same, or else one that is waiting for its first child.
    pub fn is_partitioned(&self, object: &Object) -> bool {
        let is_bare = |table: &Arc<Table>| {
            let path = object.as_child().map(|child| child.path_in(table)).unwrap_or_default();
            table.partitioning().root.at(&path).division().is_some_and(|division| division.parts.is_empty())
        };
        self.has_children(object) || self.table(object.lock_id()).is_some_and(is_bare)
    }

    /// The definition that the name of a table or a child stands for.
    pub fn rows_of(&self, object: &Object) -> Option<Arc<Table>> {
        let Object::Child(child) = object else { return object.as_table().cloned() };
        let mut table = Table::clone(self.table(child.table)?);
        let partitions = table.partitioning().root.at(&child.path_in(&table)).partitions();
        table.slice = Some(Arc::new(partitions.into_iter().collect()));
        (table.schema, table.name, table.order) = (child.schema, child.name.clone(), child.order.clone());
        child.defaults.iter().for_each(|(position, own)| table.columns[*position].default.clone_from(own));
        for ChildIndex { index: own, .. } in &child.indexes {
            let is_alike = |index: &&mut Index| {
                index.serves(own) && (index.kind == own.kind || index.kind == IndexKind::ForChildren)
            };
            table
                .indexes
                .iter_mut()
                .find(is_alike)
                .into_iter()
                .for_each(|index| index.name.clone_from(&own.name));
        }
        Some(Arc::new(table))
    }

    /// The rows that a constraint holds for: a child's, or else all of the table's.
    pub fn scope(&self, table: ObjectId, child: Option<ObjectId>) -> Arc<Table> {
        self.get(child.unwrap_or(table))
            .and_then(|object| self.rows_of(object))
            .expect("a constraint goes with its table")
    }

    /// A child's rows, with only the checks that are its own.
    pub fn checked_scope(&self, table: ObjectId, child: ObjectId) -> Table {
        let mut rows = Table::clone(&self.scope(table, Some(child)));
        rows.checks.retain_mut(|check| check.child.take() == Some(child));
        rows
    }
}
